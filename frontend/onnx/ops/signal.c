// Fourier transforms, their windows, and the mel scale.
#include "frontend/common/signal.h"
#include "frontend/onnx/families.h"

#include <math.h>

static Value *as_size(Builder *builder, Value *scalar) {
  return build_reshape(builder, build_cast(builder, scalar, DTYPE_I64), INTS(1));
}

// The axis may be known only at run time, so the signal is seen as [before, length, after, parts].
static void import_dft(OnnxNode *node) {
  Builder *builder = node->builder;
  bool inverse = onnx_flag(node, "inverse", false);
  bool one_sided = onnx_flag(node, "onesided", false);
  Value *x = node->inputs[0];
  Value *axis = node->inputs[2]
                    ? as_size(builder, node->inputs[2])
                    : build_size(builder, node->opset < 20 ? onnx_int(node, "axis", 1) : -2);
  Value *shape = build_shape(builder, x);
  Value *before = build_slice_between(builder, shape, 0, build_size(builder, 0), axis);
  Value *after = build_slice_between(builder, shape, 0, build_with_scalar(builder, OP_ADD, axis, 1),
                                     build_size(builder, -1));
  Value *length = build_gather(builder, shape, axis, 0);
  Value *lines = BUILD_RESHAPE(
      builder, x, build_reduce(builder, REDUCE_PRODUCT, before, INTS(0), true), length,
      build_reduce(builder, REDUCE_PRODUCT, after, INTS(0), true), build_dim(builder, x, -1));
  lines = build_transpose(builder, lines, INTS(0, 2, 1, 3));
  if (node->inputs[1])
    length = as_size(builder, node->inputs[1]);
  else if (inverse && one_sided)
    length = build_with_scalar(builder, OP_MUL, build_with_scalar(builder, OP_SUB, length, 1), 2);
  lines = inverse && one_sided ? build_inverse_real_fourier(builder, lines, length)
                               : build_fourier(builder, lines, length, inverse, one_sided);
  lines = build_transpose(builder, lines, INTS(0, 2, 1, 3));
  node->outputs[0] = BUILD_RESHAPE(builder, lines, before, build_dim(builder, lines, 1), after,
                                   build_dim(builder, lines, 3));
}

static void import_stft(OnnxNode *node) {
  Builder *builder = node->builder;
  bool one_sided = onnx_flag(node, "onesided", true);
  Value *x = node->inputs[0];
  Value *window = node->inputs[2];
  if (x->type.rank == 2) // PyTorch leaves out the last axis of a real signal
    x = build_unsqueeze(builder, x, INTS(2));
  if (!window)
    window =
        build_fill(builder, x->type.dtype, 1,
                   node->inputs[3] ? as_size(builder, node->inputs[3]) : build_dim(builder, x, 1));
  else if (node->inputs[3])
    window = build_binary(builder, OP_RESHAPE, window, as_size(builder, node->inputs[3]));
  node->outputs[0] =
      build_short_time_fourier(builder, x, window, as_size(builder, node->inputs[1]), one_sided);
}

static Value *affine(Builder *builder, Value *x, double scale, double offset) {
  return build_activation(builder, x, (Activation){FUNCTION_AFFINE, scale, offset});
}

// constant - first cos(angle) + second cos(2 angle), over one turn.
static void build_cosine_window(OnnxNode *node, double constant, double first, double second) {
  Builder *builder = node->builder;
  Value *size = build_as_scalar(builder, build_cast(builder, node->inputs[0], DTYPE_F64));
  Value *period = build_with_scalar(builder, OP_SUB, size, !onnx_flag(node, "periodic", true));
  Value *turns = build_binary(builder, OP_DIV,
                              build_cast(builder, build_iota(builder, size), DTYPE_F64), period);
  Value *once = build_unary(builder, OP_COS, affine(builder, turns, 2 * M_PI, 0));
  Value *twice = build_unary(builder, OP_COS, affine(builder, turns, 4 * M_PI, 0));
  Value *window = build_binary(builder, OP_ADD, affine(builder, once, -first, constant),
                               affine(builder, twice, second, 0));
  node->outputs[0] =
      build_cast(builder, window, onnx_dtype_attribute(node, "output_datatype", DTYPE_F32));
}

static void import_hann(OnnxNode *node) {
  build_cosine_window(node, 0.5, 0.5, 0);
}

static void import_blackman(OnnxNode *node) {
  build_cosine_window(node, 0.42, 0.5, 0.08);
}

static void import_hamming(OnnxNode *node) {
  if (node->opset < 29)
    build_cosine_window(node, 25.0 / 46, 21.0 / 46, 0);
  else
    build_cosine_window(node, onnx_float(node, "alpha", 0.54), onnx_float(node, "beta", 0.46), 0);
}

enum { MEL_BANDS, MEL_DFT_LENGTH, MEL_SAMPLE_RATE, MEL_LOWEST, MEL_HIGHEST, MEL_INPUTS };
#define MEL_CORNER_HERTZ 700

// The spectrum's bins at which the triangles start, peak and end: evenly spaced in log(1 + f/700).
static Value *mel_edges(Builder *builder, Value *const *inputs) {
  Value *low = build_unary(
      builder, OP_LOG1P, build_with_scalar(builder, OP_DIV, inputs[MEL_LOWEST], MEL_CORNER_HERTZ));
  Value *high = build_unary(
      builder, OP_LOG1P, build_with_scalar(builder, OP_DIV, inputs[MEL_HIGHEST], MEL_CORNER_HERTZ));
  Value *count = build_with_scalar(builder, OP_ADD, inputs[MEL_BANDS], 2);
  Value *step = build_binary(builder, OP_DIV, build_binary(builder, OP_SUB, high, low), count);
  Value *mels = build_binary(builder, OP_MUL,
                             build_cast(builder, build_iota(builder, count), DTYPE_F64), step);
  Value *hertz =
      affine(builder, build_unary(builder, OP_EXPM1, build_binary(builder, OP_ADD, mels, low)),
             MEL_CORNER_HERTZ, 0);
  Value *scaled = build_binary(builder, OP_MUL, hertz,
                               build_with_scalar(builder, OP_ADD, inputs[MEL_DFT_LENGTH], 1));
  return build_unary(builder, OP_FLOOR,
                     build_binary(builder, OP_DIV, scaled, inputs[MEL_SAMPLE_RATE]));
}

static void import_mel_weights(OnnxNode *node) {
  Builder *builder = node->builder;
  Value *inputs[MEL_INPUTS];
  for (int i = 0; i < MEL_INPUTS; i++)
    inputs[i] = build_as_scalar(builder, build_cast(builder, node->inputs[i], DTYPE_F64));
  Value *edges = mel_edges(builder, inputs);
  Value *peaks = build_slice(builder, edges, 0, 1, -1);
  Value *bins = build_iota(builder, affine(builder, inputs[MEL_DFT_LENGTH], 0.5, 1));
  bins = build_unsqueeze(builder, build_cast(builder, bins, DTYPE_F64), INTS(1));
  Value *feet = build_select(builder, build_binary(builder, OP_LESS, bins, peaks),
                             build_slice(builder, edges, 0, 0, -2),
                             build_slice(builder, edges, 0, 2, INT64_MAX));
  Value *width = build_unary(builder, OP_ABS, build_binary(builder, OP_SUB, feet, peaks));
  Value *distance = build_unary(builder, OP_ABS, build_binary(builder, OP_SUB, bins, peaks));
  Value *descent =
      build_binary(builder, OP_DIV, distance, build_with_scalar(builder, OP_MAX, width, 1));
  Value *weights = build_unary(builder, OP_RELU, affine(builder, descent, -1, 1));
  node->outputs[0] =
      build_cast(builder, weights, onnx_dtype_attribute(node, "output_datatype", DTYPE_F32));
}

const OnnxOperator onnx_signal_operators[] = {
    {"BlackmanWindow", import_blackman, 1, 1, 1},
    {"DFT", import_dft, 1, 3, 1, 0, WIDENED},
    {"HammingWindow", import_hamming, 1, 1, 1},
    {"HannWindow", import_hann, 1, 1, 1},
    {"MelWeightMatrix", import_mel_weights, 5, 5, 1},
    {"STFT", import_stft, 2, 4, 1, 0, WIDENED},
    {0},
};
