// Small codes packed into bytes or words.
#include "frontend/onnx/families.h"

Value *onnx_bit_fields(Builder *builder, Value *bytes, int bits, int64_t axis) {
  Value *fields[8];
  bytes = build_unsqueeze(builder, bytes, INTS(axis));
  for (int i = 0; i < 8 / bits; i++)
    fields[i] = build_with_scalar(builder, OP_AND,
                                  build_with_scalar(builder, OP_SHIFT_RIGHT, bytes, i * bits),
                                  (1 << bits) - 1);
  return build_merge_last(builder, build_concat(builder, fields, 8 / bits, axis));
}

// `count` digits of base `radix` make a number, the least significant first.
typedef struct {
  int64_t radix;
  int count;
} Digits;

static Value *place_values(Builder *builder, Digits digits) {
  int64_t values[64] = {1};
  for (int i = 1; i < digits.count; i++)
    values[i] = values[i - 1] * digits.radix;
  return build_ints(builder, (Ints){values, digits.count});
}

// Both work along the last axis. A last, incomplete number is filled up with zeros.
static Value *join_digits(Builder *builder, Value *x, Digits digits) {
  Value *length = build_dim(builder, x, -1);
  Value *missing =
      build_with_scalar(builder, OP_MOD, build_unary(builder, OP_NEG, length), digits.count);
  x = build_pad_axis(builder, x, -1, build_size(builder, 0), missing, NULL);
  x = build_split_last(builder, x, NULL, build_size(builder, digits.count));
  return build_reduce(builder, REDUCE_SUM,
                      build_binary(builder, OP_MUL, x, place_values(builder, digits)), INTS(-1),
                      false);
}

static Value *split_digits(Builder *builder, Value *x, Digits digits) {
  x = build_binary(builder, OP_DIV, build_unsqueeze(builder, x, INTS(-1)),
                   place_values(builder, digits));
  return build_merge_last(builder,
                          build_binary(builder, OP_MOD, x, build_int(builder, digits.radix)));
}

// How codes form a group, and how that group's number is written in bits.
static void read_grouping(OnnxNode *node, Digits *codes, Digits *bits) {
  bool plain = onnx_has(node, "bits");
  int64_t radix =
      plain ? (int64_t)1 << min_int(onnx_size(node, "bits"), 9) : onnx_size(node, "radix");
  int64_t count = plain ? 1 : onnx_size(node, "group_size");
  int64_t numbers = 1;
  bool valid = radix >= 2 && radix <= 256;
  for (int64_t i = 0; valid && i < count; i++)
    valid = checked_multiply(numbers, radix, &numbers);
  if (!valid)
    onnx_refuse(node, "its bits, radix or group_size are out of range");
  *codes = valid ? (Digits){radix, (int)count} : (Digits){2, 1};
  *bits = (Digits){2, valid ? 64 - __builtin_clzll((uint64_t)numbers - 1) : 1};
}

enum { PACK, UNPACK };

static void import_packing(OnnxNode *node) {
  Builder *builder = node->builder;
  Digits codes;
  Digits bits;
  read_grouping(node, &codes, &bits);
  Value *x = node->inputs[0];
  DType word =
      node->variant == PACK ? onnx_dtype_attribute(node, "output_type", DTYPE_U8) : x->type.dtype;
  if (word != DTYPE_U8 && word != DTYPE_U32)
    builder_fail(builder, "words must be u8 or u32");
  Digits word_bits = {2, word == DTYPE_U32 ? 32 : 8};
  int axis = onnx_axis(node, onnx_int(node, "axis", -1), required_rank(node->builder, x, 1));
  x = build_cast(builder, build_move_axis(builder, x, axis, -1), DTYPE_I64);
  if (node->variant == PACK) {
    x = join_digits(builder, split_digits(builder, join_digits(builder, x, codes), bits),
                    word_bits);
  } else {
    x = split_digits(builder, join_digits(builder, split_digits(builder, x, word_bits), bits),
                     codes);
    x = build_gather(builder, x, build_iota(builder, node->inputs[1]), -1);
  }
  node->outputs[0] = build_move_axis(
      builder, build_cast(builder, x, node->variant == PACK ? word : DTYPE_U8), -1, axis);
}

const OnnxOperator onnx_packed_operators[] = {
    {"DequantizePacked", onnx_import_dequantize_packed, 1, 1, 1},
    {"Pack", import_packing, 1, 1, 1, PACK},
    {"Unpack", import_packing, 2, 2, 1, UNPACK},
    {0},
};
