// GGUF's block formats. Each decoder takes u8[blocks, bytes] to f32[blocks, elements].
#include "frontend/onnx/families.h"

#include <string.h>

typedef struct {
  Builder *builder;
  Value *bytes;
} Blocks;

static Value *bytes_at(Blocks blocks, int offset, int count) {
  return build_slice(blocks.builder, blocks.bytes, 1, offset, offset + count);
}

static Value *as_floats(Blocks blocks, Value *x) {
  return build_cast(blocks.builder, x, DTYPE_F32);
}

// `count` neighbouring numbers of a type.
static Value *numbers_at(Blocks blocks, int offset, int count, DType dtype) {
  Builder *builder = blocks.builder;
  int size = (int)dtype_size(dtype);
  Value *bytes = bytes_at(blocks, offset, count * size);
  if (size > 1)
    bytes = build_split_last(builder, bytes, build_size(builder, count), build_size(builder, size));
  return as_floats(blocks, BUILD(builder, OP_BITCAST, &(CastAttributes){dtype}, bytes));
}

static Value *half_at(Blocks blocks, int offset) {
  return numbers_at(blocks, offset, 1, DTYPE_F16);
}

// Each run of `run` bytes gives the lowest fields of all its bytes, then the next, and so on.
static Value *fields_at(Blocks blocks, int offset, int count, int bits, int run) {
  Builder *builder = blocks.builder;
  Value *runs =
      build_split_last(builder, bytes_at(blocks, offset, count), NULL, build_size(builder, run));
  return as_floats(blocks, build_merge_last(builder, onnx_bit_fields(builder, runs, bits, -2)));
}

static Value *join_fields(Blocks blocks, Value *low, int low_bits, Value *high) {
  return build_binary(blocks.builder, OP_ADD, low,
                      build_with_scalar(blocks.builder, OP_MUL, high, 1 << low_bits));
}

static Value *less(Blocks blocks, Value *codes, int centre) {
  return build_with_scalar(blocks.builder, OP_SUB, codes, centre);
}

static Value *times(Blocks blocks, int scale_offset, Value *codes) {
  return build_binary(blocks.builder, OP_MUL, half_at(blocks, scale_offset), codes);
}

// Each of the `operands` serves an equal run of x.
static Value *by_runs(Blocks blocks, Op op, Value *x, Value *operands) {
  Builder *builder = blocks.builder;
  x = build_split_last(builder, x, build_dim(builder, operands, 1), NULL);
  return build_merge_last(
      builder, build_binary(builder, op, x, build_unsqueeze(builder, operands, INTS(2))));
}

static Value *look_up(Blocks blocks, Ints codebook, Value *codes) {
  Builder *builder = blocks.builder;
  return build_gather(builder, as_floats(blocks, build_ints(builder, codebook)),
                      build_cast(builder, codes, DTYPE_I32), 0);
}

static Value *nibbles_at(Blocks blocks, int offset) {
  return fields_at(blocks, offset, 16, 4, 16);
}

static Value *five_bits_at(Blocks blocks, int offset) {
  return join_fields(blocks, nibbles_at(blocks, offset + 4), 4, fields_at(blocks, offset, 4, 1, 1));
}

static Value *with_minimum(Blocks blocks, Value *codes) {
  return build_binary(blocks.builder, OP_ADD, times(blocks, 0, codes), half_at(blocks, 2));
}

static Value *decode_q1_0(Blocks blocks) {
  Value *bits = fields_at(blocks, 2, 16, 1, 1);
  return times(blocks, 0, look_up(blocks, INTS(-1, 1), bits));
}

static Value *decode_q2_0(Blocks blocks) {
  return times(blocks, 0, less(blocks, fields_at(blocks, 2, 16, 2, 1), 1));
}

static Value *decode_q4_0(Blocks blocks) {
  return times(blocks, 0, less(blocks, nibbles_at(blocks, 2), 8));
}

static Value *decode_q4_1(Blocks blocks) {
  return with_minimum(blocks, nibbles_at(blocks, 4));
}

static Value *decode_q5_0(Blocks blocks) {
  return times(blocks, 0, less(blocks, five_bits_at(blocks, 2), 16));
}

static Value *decode_q5_1(Blocks blocks) {
  return with_minimum(blocks, five_bits_at(blocks, 4));
}

static Value *decode_q8_0(Blocks blocks) {
  return times(blocks, 0, numbers_at(blocks, 2, 32, DTYPE_I8));
}

static Value *decode_q8_1(Blocks blocks) {
  return times(blocks, 0, numbers_at(blocks, 4, 32, DTYPE_I8));
}

static Value *decode_q8_k(Blocks blocks) {
  return build_binary(blocks.builder, OP_MUL, numbers_at(blocks, 0, 1, DTYPE_F32),
                      numbers_at(blocks, 4, 256, DTYPE_I8));
}

// The first half of `factors` goes with the f16 at `offset` and scales the runs of codes. The other
// half goes with the next f16, and is taken off.
static Value *with_factors(Blocks blocks, Value *codes, Value *factors, int count, int offset) {
  Value *scales = times(blocks, offset, build_slice(blocks.builder, factors, 1, 0, count));
  Value *minimums =
      times(blocks, offset + 2, build_slice(blocks.builder, factors, 1, count, 2 * count));
  return by_runs(blocks, OP_SUB, by_runs(blocks, OP_MUL, codes, scales), minimums);
}

static Value *decode_q2_k(Blocks blocks) {
  return with_factors(blocks, fields_at(blocks, 16, 64, 2, 32), nibbles_at(blocks, 0), 16, 80);
}

static Value *decode_q3_k(Blocks blocks) {
  Value *codes =
      join_fields(blocks, fields_at(blocks, 32, 64, 2, 32), 2, fields_at(blocks, 0, 32, 1, 32));
  Value *factors =
      join_fields(blocks, fields_at(blocks, 96, 8, 4, 8), 4, fields_at(blocks, 104, 4, 2, 4));
  return by_runs(blocks, OP_MUL, less(blocks, codes, 4),
                 times(blocks, 108, less(blocks, factors, 32)));
}

// Sixteen of them. Eight bytes hold the first four of each half, and the top bits of the others.
static Value *six_bit_factors(Blocks blocks) {
  Builder *builder = blocks.builder;
  Value *bytes = bytes_at(blocks, 4, 8);
  Value *tops = as_floats(blocks, build_with_scalar(builder, OP_SHIFT_RIGHT, bytes, 6));
  Value *early = as_floats(blocks, build_with_scalar(builder, OP_AND, bytes, 63));
  Value *late = join_fields(blocks, fields_at(blocks, 12, 4, 4, 4), 4, tops);
  return build_gather(
      builder, BUILD_CONCAT(builder, 1, early, late),
      build_ints(builder, INTS(0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15)), 1);
}

static Value *decode_q4_k(Blocks blocks) {
  return with_factors(blocks, fields_at(blocks, 16, 128, 4, 32), six_bit_factors(blocks), 8, 0);
}

static Value *decode_q5_k(Blocks blocks) {
  Value *codes =
      join_fields(blocks, fields_at(blocks, 48, 128, 4, 32), 4, fields_at(blocks, 16, 32, 1, 32));
  return with_factors(blocks, codes, six_bit_factors(blocks), 8, 0);
}

static Value *decode_q6_k(Blocks blocks) {
  Value *codes =
      join_fields(blocks, fields_at(blocks, 0, 128, 4, 64), 4, fields_at(blocks, 128, 64, 2, 32));
  return by_runs(blocks, OP_MUL, less(blocks, codes, 32),
                 times(blocks, 208, numbers_at(blocks, 192, 16, DTYPE_I8)));
}

static Value *nonlinear(Blocks blocks, Value *codes) {
  return look_up(blocks,
                 INTS(-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113),
                 codes);
}

static Value *decode_iq4_nl(Blocks blocks) {
  return times(blocks, 0, nonlinear(blocks, nibbles_at(blocks, 2)));
}

static Value *decode_iq4_xs(Blocks blocks) {
  Value *factors =
      join_fields(blocks, fields_at(blocks, 4, 4, 4, 1), 4, fields_at(blocks, 2, 2, 2, 1));
  return by_runs(blocks, OP_MUL, nonlinear(blocks, fields_at(blocks, 8, 128, 4, 16)),
                 times(blocks, 0, less(blocks, factors, 32)));
}

// Each byte is a fraction of 256, whose digits in base 3 are the codes.
static Value *ternary_at(Blocks blocks, int offset, int count, Ints powers) {
  Builder *builder = blocks.builder;
  Value *bytes = build_unsqueeze(builder, bytes_at(blocks, offset, count), INTS(1));
  Value *shifted = build_binary(builder, OP_MUL, build_cast(builder, bytes, DTYPE_I64),
                                build_unsqueeze(builder, build_ints(builder, powers), INTS(1)));
  Value *tripled =
      build_with_scalar(builder, OP_MUL, build_with_scalar(builder, OP_AND, shifted, 255), 3);
  return as_floats(blocks,
                   build_merge_last(builder, build_with_scalar(builder, OP_DIV, tripled, 256)));
}

static Value *decode_tq1_0(Blocks blocks) {
  Value *first = ternary_at(blocks, 0, 32, INTS(1, 3, 9, 27, 81));
  Value *second = ternary_at(blocks, 32, 16, INTS(1, 3, 9, 27, 81));
  Value *last = ternary_at(blocks, 48, 4, INTS(1, 3, 9, 27));
  return times(blocks, 52, less(blocks, BUILD_CONCAT(blocks.builder, 1, first, second, last), 1));
}

static Value *decode_tq2_0(Blocks blocks) {
  return times(blocks, 64, less(blocks, fields_at(blocks, 0, 64, 2, 32), 1));
}

static Value *doubled_fp4(Blocks blocks, Value *codes) {
  return look_up(blocks, INTS(0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12), codes);
}

static Value *decode_mxfp4(Blocks blocks) {
  Builder *builder = blocks.builder;
  Value *exponent = build_cast(builder, bytes_at(blocks, 0, 1), DTYPE_F64);
  Value *scale = build_binary(builder, OP_POW, build_scalar(builder, DTYPE_F64, 2),
                              less(blocks, exponent, 128));
  return build_binary(builder, OP_MUL, as_floats(blocks, scale),
                      doubled_fp4(blocks, nibbles_at(blocks, 1)));
}

// Its scales are f8e4m3fn without the sign. Where that type has its NaNs, they have 0 and 480.
static Value *decode_nvfp4(Blocks blocks) {
  Builder *builder = blocks.builder;
  Value *scales = build_unary(builder, OP_ABS, numbers_at(blocks, 0, 4, DTYPE_F8E4M3FN));
  Value *codes = as_floats(blocks, bytes_at(blocks, 0, 4));
  scales = build_select(builder, build_with_scalar(builder, OP_EQUAL, codes, 0x7f),
                        build_scalar(builder, DTYPE_F32, 0), scales);
  scales = build_select(builder, build_with_scalar(builder, OP_EQUAL, codes, 0xff),
                        build_scalar(builder, DTYPE_F32, 480), scales);
  return by_runs(blocks, OP_MUL, doubled_fp4(blocks, fields_at(blocks, 4, 32, 4, 8)),
                 build_with_scalar(builder, OP_MUL, scales, 0.5));
}

#define FORMAT(name, bytes)                                                                        \
  { "gguf:" #name, bytes, decode_##name }
static const struct {
  const char *name;
  int bytes;
  Value *(*decode)(Blocks blocks);
} formats[] = {
    FORMAT(q1_0, 18),   FORMAT(q2_0, 18),    FORMAT(q4_0, 18),  FORMAT(q4_1, 20),
    FORMAT(q5_0, 22),   FORMAT(q5_1, 24),    FORMAT(q8_0, 34),  FORMAT(q8_1, 36),
    FORMAT(q2_k, 84),   FORMAT(q3_k, 110),   FORMAT(q4_k, 144), FORMAT(q5_k, 176),
    FORMAT(q6_k, 210),  FORMAT(q8_k, 292),   FORMAT(tq1_0, 54), FORMAT(tq2_0, 66),
    FORMAT(iq4_nl, 18), FORMAT(iq4_xs, 136), FORMAT(mxfp4, 17), FORMAT(nvfp4, 36),
};

void onnx_import_dequantize_packed(OnnxNode *node) {
  Builder *builder = node->builder;
  const char *name = onnx_string(node, "format", "");
  Value *shape = build_ints(builder, onnx_ints(node, "shape"));
  DType dtype = onnx_dtype_attribute(node, "output_dtype", DTYPE_F32);
  for (int i = 0; i < COUNT_OF(formats); i++) {
    if (strcmp(formats[i].name, name) != 0)
      continue;
    Value *bytes =
        build_split_last(builder, node->inputs[0], NULL, build_size(builder, formats[i].bytes));
    Value *values = formats[i].decode((Blocks){builder, bytes});
    node->outputs[0] = build_cast(builder, build_binary(builder, OP_RESHAPE, values, shape), dtype);
    return;
  }
  onnx_refuse(node, "format \"%s\" is not supported", name);
}
