// ONNX Runtime's quantised operators, as their float forms between dequantize and quantize.
#include "frontend/onnx/families.h"

#include <inttypes.h>

// The input at `first`, which its scale and zero point follow.
static Value *real_input(OnnxNode *node, int first) {
  Value **inputs = node->inputs + first;
  if (!inputs[0] || !inputs[1])
    return onnx_refuse(node, "input %d is missing", inputs[0] ? first + 1 : first);
  return onnx_dequantized(node->builder, inputs[0], inputs[1], inputs[2], -1);
}

// The output, with the scale at input `first` and the zero point after it.
static void finish(OnnxNode *node, Value *result, int first) {
  Value **inputs = node->inputs + first;
  node->outputs[0] = inputs[0] ? onnx_quantized(node->builder, result, inputs[0], inputs[1],
                                                node->inputs[0]->type.dtype)
                               : onnx_refuse(node, "input %d is missing", first);
}

static void import_binary(OnnxNode *node) {
  Value *a = real_input(node, 0);
  finish(node, build_binary(node->builder, (Op)node->variant, a, real_input(node, 3)), 6);
}

static void import_activation(OnnxNode *node) {
  Activation activation = {(Function)node->variant};
  if (activation.function == FUNCTION_LEAKY_RELU)
    activation.alpha = onnx_float(node, "alpha", 0.01);
  finish(node, build_activation(node->builder, real_input(node, 0), activation), 3);
}

static void import_softmax(OnnxNode *node) {
  int64_t axis = onnx_int(node, "axis", -1);
  int64_t opset = onnx_required_int(node, "opset");
  finish(node, onnx_build_softmax(node, ONNX_SOFTMAX, real_input(node, 0), axis, opset), 3);
}

enum { LOCAL, GLOBAL };

static void import_average_pool(OnnxNode *node) {
  Builder *builder = node->builder;
  bool channels_last = onnx_flag(node, "channels_last", false);
  Value *x = real_input(node, 0);
  if (channels_last)
    x = build_move_axis(builder, x, -1, 1);
  x = node->variant == GLOBAL ? onnx_reduce_spatial(builder, REDUCE_MEAN, x)
                              : onnx_build_average_pool(node, x);
  finish(node, channels_last ? build_move_axis(builder, x, 1, -1) : x, 3);
}

static void import_reduce_mean(OnnxNode *node) {
  Ints axes = onnx_ints(node, "axes");
  ReduceAttributes mean = {REDUCE_MEAN, onnx_flag(node, "keepdims", true)};
  Value *listed = axes.count ? build_ints(node->builder, axes) : NULL;
  finish(node, BUILD(node->builder, OP_REDUCE, &mean, real_input(node, 0), listed), 3);
}

static void import_concat(OnnxNode *node) {
  int count = (node->input_count - 2) / 3;
  Value **parts = onnx_values(node, count);
  if (node->input_count != 2 + 3 * count)
    onnx_refuse(node, "needs a scale and a zero point for each input");
  for (int i = 0; i < count; i++)
    parts[i] = real_input(node, 2 + 3 * i);
  finish(node, build_concat(node->builder, parts, count, onnx_required_int(node, "axis")), 0);
}

static void import_where(OnnxNode *node) {
  Value *if_true = real_input(node, 1);
  finish(node, build_select(node->builder, node->inputs[0], if_true, real_input(node, 4)), 7);
}

// The bias is in the units of the integer product. Without an output scale the result is f32.
static void import_gemm(OnnxNode *node) {
  enum { A_SCALE = 1, B = 3, B_SCALE, B_ZERO, BIAS, Y_SCALE };
  Builder *builder = node->builder;
  Value **inputs = node->inputs;
  Value *a = real_input(node, 0);
  Value *b = onnx_dequantized(builder, inputs[B], inputs[B_SCALE], inputs[B_ZERO],
                              onnx_flag(node, "transB", false) ? 0 : 1);
  Value *bias = NULL;
  if (inputs[BIAS])
    bias = build_binary(builder, OP_MUL, build_cast(builder, inputs[BIAS], DTYPE_F32),
                        build_binary(builder, OP_MUL, inputs[A_SCALE], inputs[B_SCALE]));
  node->outputs[0] = onnx_build_gemm(node, a, b, bias, onnx_float(node, "alpha", 1));
  if (inputs[Y_SCALE])
    finish(node, node->outputs[0], Y_SCALE);
}

static Value *rounded_to_bytes(Builder *builder, Value *x) {
  Value *parts[3];
  onnx_build_dynamic_quantize(builder, x, parts);
  return onnx_dequantized(builder, parts[QUANTIZE_INPUT], parts[QUANTIZE_SCALE],
                          parts[QUANTIZE_ZERO_POINT], 0);
}

static void import_dynamic_matmul(OnnxNode *node) {
  Builder *builder = node->builder;
  Value **inputs = node->inputs;
  Value *rounded = rounded_to_bytes(builder, inputs[0]);
  Value *b = onnx_dequantized_matrix(builder, inputs[1], inputs[2], inputs[3], -1);
  node->outputs[0] = BUILD(builder, OP_MATMUL, NULL, rounded, b, inputs[4]);
}

static void import_matmul_to_float(OnnxNode *node) {
  enum { A, B, A_SCALE, B_SCALE, A_ZERO, B_ZERO, BIAS };
  Builder *builder = node->builder;
  Value **inputs = node->inputs;
  Value *a = onnx_dequantized_matrix(builder, inputs[A], inputs[A_SCALE], inputs[A_ZERO], -1);
  Value *b = onnx_dequantized_matrix(builder, inputs[B], inputs[B_SCALE], inputs[B_ZERO], -1);
  node->outputs[0] = BUILD(builder, OP_MATMUL, NULL, a, b, inputs[BIAS]);
}

// The first `count` codes of each of the rows that the bytes of `packed` make.
static Value *row_codes(Builder *builder, Value *packed, int64_t rows, int64_t count, int bits) {
  Value *codes = onnx_bit_fields(builder, build_reshape(builder, packed, INTS(rows, -1)), bits, -1);
  return build_cast(builder, build_slice(builder, codes, 1, 0, count),
                    bits == 2   ? DTYPE_U2
                    : bits == 4 ? DTYPE_U4
                                : DTYPE_U8);
}

static void import_matmul_bits(OnnxNode *node) {
  enum { A, B, SCALES, ZERO_POINTS, GROUPS, BIAS };
  Builder *builder = node->builder;
  Value **inputs = node->inputs;
  int64_t depth = onnx_size(node, "K");
  int64_t rows = onnx_size(node, "N");
  int64_t bits = onnx_int(node, "bits", 4);
  QuantizeAttributes blocks = {DTYPE_F32, 1, onnx_size(node, "block_size")};
  onnx_has(node, "accuracy_level"); // allows less precision, and does not ask for it
  if (onnx_flag(node, "weight_prepacked", false))
    onnx_refuse(node, "prepacked weights are not supported");
  if (bits != 2 && bits != 4 && bits != 8) {
    onnx_refuse(node, "weights of %" PRId64 " bits are not supported", bits);
    return;
  }
  int64_t count = divide_up(depth, blocks.block_size);
  Value *codes = row_codes(builder, inputs[B], rows, depth, (int)bits);
  Value *zero_points = inputs[ZERO_POINTS];
  if (!zero_points)
    zero_points = build_scalar(builder, codes->type.dtype, 1 << (bits - 1));
  else if (zero_points->type.dtype == DTYPE_U8)
    zero_points = row_codes(builder, zero_points, rows, count, (int)bits);
  else
    zero_points = build_reshape(builder, zero_points, INTS(rows, count));
  Value *scales = build_reshape(builder, inputs[SCALES], INTS(rows, count));
  if (inputs[GROUPS]) { // each step of the depth names its block
    Value *groups = build_slice(builder, inputs[GROUPS], 0, 0, depth);
    blocks.block_size = 1;
    scales = build_gather(builder, scales, groups, 1);
    zero_points = inputs[ZERO_POINTS] ? build_gather(builder, zero_points, groups, 1) : zero_points;
  }
  Value *weights = BUILD(builder, OP_DEQUANTIZE, &blocks, codes, scales, zero_points);
  node->outputs[0] = BUILD(builder, OP_MATMUL, &(MatmulAttributes){.transpose_weights = true},
                           inputs[A], weights, inputs[BIAS]);
}

// Weights that come from a dequantize are stored as bytes.
static Value *hidden_weights(Builder *builder, Value *codes, Value *scales, Value *zero_points) {
  Value *rows =
      BUILD_RESHAPE(builder, codes, build_size(builder, -1), build_dim(builder, codes, 2));
  rows = onnx_dequantized(builder, rows, build_reshape(builder, scales, INTS(-1)),
                          build_reshape(builder, zero_points, INTS(-1)), 0);
  return BUILD_RESHAPE(builder, rows, build_dims(builder, codes, 0, 3));
}

// Its weights are [directions, inputs, gates], with a scale and zero point for each direction or
// each gate. The input is rounded to bytes; the hidden state keeps at least 16 bits.
static void import_dynamic_lstm(OnnxNode *node) {
  enum { X, W, R, W_SCALE = 8, W_ZERO, R_SCALE, R_ZERO };
  Builder *builder = node->builder;
  Value **inputs = node->inputs;
  for (int i = W; i <= R; i++)
    inputs[i] = build_transpose(builder, inputs[i], INTS(0, 2, 1));
  Value *gates =
      BUILD_CONCAT(builder, 0, build_dims(builder, inputs[R], 0, 2), build_size(builder, 1));
  for (int i = W_SCALE; i <= R_ZERO; i++) {
    if (!inputs[i]) {
      onnx_refuse(node, "its weights need scales and zero points");
      return;
    }
    inputs[i] = BUILD(builder, OP_BROADCAST, NULL,
                      build_reshape(builder, inputs[i], INTS(0, -1, 1)), gates);
  }
  inputs[R] = hidden_weights(builder, inputs[R], inputs[R_SCALE], inputs[R_ZERO]);
  inputs[X] = rounded_to_bytes(builder, inputs[X]);
  onnx_build_recurrent(node, OP_LSTM);
}

const OnnxOperator onnx_microsoft_quantized_operators[] = {
    {"DequantizeLinear", onnx_import_quantize, 2, 3, 1, OP_DEQUANTIZE},
    {"DynamicQuantizeLSTM", import_dynamic_lstm, 3, 12, 3},
    {"DynamicQuantizeMatMul", import_dynamic_matmul, 3, 5, 1},
    {"MatMulIntegerToFloat", import_matmul_to_float, 4, 7, 1},
    {"MatMulNBits", import_matmul_bits, 3, 6, 1, 0, WIDENED},
    {"QGemm", import_gemm, 6, 9, 1},
    {"QLinearAdd", import_binary, 2, 8, 1, OP_ADD},
    {"QLinearAveragePool", import_average_pool, 2, 5, 1, LOCAL},
    {"QLinearConcat", import_concat, 5, VARIADIC, 1},
    {"QLinearConv", onnx_import_qlinear_conv, 8, 9, 1},
    {"QLinearGlobalAveragePool", import_average_pool, 2, 5, 1, GLOBAL},
    {"QLinearLeakyRelu", import_activation, 2, 5, 1, FUNCTION_LEAKY_RELU},
    {"QLinearMul", import_binary, 2, 8, 1, OP_MUL},
    {"QLinearReduceMean", import_reduce_mean, 2, 5, 1},
    {"QLinearSigmoid", import_activation, 2, 5, 1, FUNCTION_SIGMOID},
    {"QLinearSoftmax", import_softmax, 2, 5, 1},
    {"QLinearWhere", import_where, 9, 9, 1},
    {"QuantizeLinear", onnx_import_quantize, 2, 3, 1, OP_QUANTIZE},
    {0},
};
