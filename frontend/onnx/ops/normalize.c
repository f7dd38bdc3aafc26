// Normalisation layers.
#include "frontend/common/image.h"
#include "frontend/onnx/families.h"

static Value *mean_square(Builder *builder, Value *x, Ints axes) {
  return build_reduce(builder, REDUCE_MEAN, build_binary(builder, OP_MUL, x, x), axes, true);
}

static Value *moving_average(Builder *builder, Value *old, Value *current, double momentum) {
  current = build_with_scalar(builder, OP_MUL, build_cast(builder, current, old->type.dtype),
                              1 - momentum);
  return build_binary(builder, OP_ADD, build_with_scalar(builder, OP_MUL, old, momentum), current);
}

// In training mode the statistics are those of the batch, and the running ones are updated.
static void use_batch_statistics(OnnxNode *node, Value **operands, double momentum) {
  Builder *builder = node->builder;
  int64_t storage[MAX_RANK];
  Ints axes = axes_between(storage, 1, required_rank(node->builder, operands[0], 2));
  storage[0] = 0;
  Value *mean = build_reduce(builder, REDUCE_MEAN, operands[0], axes, true);
  Value *variance = mean_square(builder, build_binary(builder, OP_SUB, operands[0], mean), axes);
  operands[3] = build_squeeze(builder, mean, axes);
  operands[4] = build_squeeze(builder, variance, axes);
  node->outputs[1] = moving_average(builder, node->inputs[3], operands[3], momentum);
  node->outputs[2] = moving_average(builder, node->inputs[4], operands[4], momentum);
}

static void import_batch_norm(OnnxNode *node) {
  Builder *builder = node->builder;
  BatchNormAttributes norm = {1, onnx_float(node, "epsilon", 1e-5)};
  double momentum = onnx_float(node, "momentum", 0.9);
  // Without `spatial`, each cell of an image has statistics of its own.
  bool spatial = node->opset >= 9 || onnx_flag(node, "spatial", true);
  if (node->opset < 7)
    onnx_has(node, "is_test"); // training is told by the further outputs, which are refused
  Value *x = node->inputs[0];
  bool flatten = !spatial && node->inputs[1]->type.rank != 1;
  Value *operands[5] = {flatten ? onnx_flatten(node, x, 1) : x};
  if (x->type.rank == 1)
    operands[0] = build_unsqueeze(builder, x, INTS(1));
  for (int i = 1; i < 5; i++) {
    operands[i] = build_cast(builder, node->inputs[i], x->type.dtype);
    operands[i] = flatten ? build_reshape(builder, operands[i], INTS(-1)) : operands[i];
  }
  if (onnx_flag(node, "training_mode", false))
    use_batch_statistics(node, operands, momentum);
  Value *result = build_value(builder, OP_BATCH_NORM, &norm, operands, 5);
  node->outputs[0] = operands[0] == x ? result : build_reshape_like(builder, result, x);
}

static void import_instance_norm(OnnxNode *node) {
  Builder *builder = node->builder;
  double epsilon = onnx_float(node, "epsilon", 1e-5);
  Value *x = node->inputs[0];
  // Where the rank is unknown, the spatial axes are merged into one.
  Value *rows = x->type.rank == RANK_UNKNOWN ? build_reshape(builder, x, INTS(0, 0, -1)) : x;
  int rank = required_rank(node->builder, rows, 3);
  int64_t storage[MAX_RANK];
  NormalizeAttributes norm = {axes_between(storage, 2, rank), epsilon};
  Value *scale = build_along_axis(builder, node->inputs[1], 1, rank);
  Value *bias = build_along_axis(builder, node->inputs[2], 1, rank);
  Value *result = BUILD(builder, OP_NORMALIZE, &norm, rows, scale, bias);
  node->outputs[0] = rows == x ? result : build_reshape_like(builder, result, x);
}

// Before opset 21, scale and bias had an entry for each group instead of each channel.
static void import_group_norm(OnnxNode *node) {
  Builder *builder = node->builder;
  NormalizeAttributes norm = {INTS(2), onnx_float(node, "epsilon", 1e-5)};
  int64_t groups = onnx_size(node, "num_groups");
  onnx_has(node, "stash_type"); // statistics are never computed in less than f32
  Value *x = node->inputs[0];
  bool by_group = node->opset < 21 && type_dim(&node->inputs[1]->type, 0) == groups;
  int rank = by_group ? 3 : required_rank(node->builder, x, 2);
  Value *result =
      BUILD(builder, OP_NORMALIZE, &norm, build_reshape(builder, x, INTS(0, groups, -1)));
  if (!by_group)
    result = build_reshape_like(builder, result, x);
  result =
      build_binary(builder, OP_MUL, result, build_along_axis(builder, node->inputs[1], 1, rank));
  result =
      build_binary(builder, OP_ADD, result, build_along_axis(builder, node->inputs[2], 1, rank));
  node->outputs[0] = by_group ? build_reshape_like(builder, result, x) : result;
}

void onnx_build_norm_statistics(OnnxNode *node, Value *x, const NormalizeAttributes *norm,
                                Value **mean, Value **inverse_deviation) {
  Builder *builder = node->builder;
  x = build_cast(builder, x, DTYPE_F32);
  *mean = build_reduce(builder, REDUCE_MEAN, x, norm->axes, true);
  Value *centred = norm->rms ? x : build_binary(builder, OP_SUB, x, *mean);
  Value *variance = mean_square(builder, centred, norm->axes);
  *inverse_deviation =
      build_unary(builder, OP_RSQRT, build_with_scalar(builder, OP_ADD, variance, norm->epsilon));
}

enum { LAYER_NORM, RMS_NORM, SIMPLIFIED_LAYER_NORM };

static void import_layer_norm(OnnxNode *node) {
  Builder *builder = node->builder;
  NormalizeAttributes norm = {.epsilon = onnx_float(node, "epsilon", 1e-5),
                              .rms = node->variant != LAYER_NORM};
  DType statistics = onnx_dtype_attribute(node, "stash_type", DTYPE_F32);
  int64_t axis = onnx_int(node, "axis", -1);
  Value *scale = node->inputs[1];
  Value *x = build_cast(builder, node->inputs[0], scale->type.dtype);
  int rank =
      axis < 0 && x->type.rank == RANK_UNKNOWN ? MAX_RANK : required_rank(node->builder, x, 1);
  int64_t storage[MAX_RANK];
  norm.axes = axes_between(storage, onnx_axis(node, axis, rank) - rank, 0);
  node->outputs[0] =
      BUILD(builder, OP_NORMALIZE, &norm, x, scale, norm.rms ? NULL : node->inputs[2]);
  if (node->output_count < 2)
    return;
  Value *mean;
  Value *inverse_deviation;
  onnx_build_norm_statistics(node, x, &norm, &mean, &inverse_deviation);
  node->outputs[1] = build_cast(builder, mean, statistics);
  node->outputs[norm.rms ? 1 : 2] = build_cast(builder, inverse_deviation, statistics);
}

static void import_mean_variance_norm(OnnxNode *node) {
  Builder *builder = node->builder;
  Ints axes = onnx_has(node, "axes") ? onnx_ints(node, "axes") : INTS(0, 2, 3);
  Value *x = node->inputs[0];
  Value *centred =
      build_binary(builder, OP_SUB, x, build_reduce(builder, REDUCE_MEAN, x, axes, true));
  Value *deviation = build_unary(builder, OP_SQRT, mean_square(builder, centred, axes));
  deviation = build_with_scalar(builder, OP_ADD, deviation, onnx_float(node, "epsilon", 1e-9));
  node->outputs[0] = build_binary(builder, OP_DIV, centred, deviation);
}

// A slice of zeros stays zeros.
static void import_lp_norm(OnnxNode *node) {
  Builder *builder = node->builder;
  int64_t power = onnx_int(node, "p", 2);
  if (power != 1 && power != 2)
    onnx_refuse(node, "p must be 1 or 2");
  Value *x = node->inputs[0];
  Value *terms = power == 1 ? build_unary(builder, OP_ABS, x) : build_binary(builder, OP_MUL, x, x);
  Value *norm = build_reduce(builder, REDUCE_SUM, terms, INTS(onnx_int(node, "axis", -1)), true);
  if (power == 2)
    norm = build_unary(builder, OP_SQRT, norm);
  norm = build_select(builder, build_with_scalar(builder, OP_EQUAL, norm, 0),
                      build_scalar(builder, x->type.dtype, 1), norm);
  node->outputs[0] = build_binary(builder, OP_DIV, x, norm);
}

static void import_lrn(OnnxNode *node) {
  Builder *builder = node->builder;
  int64_t size = onnx_size(node, "size");
  ResponseNorm norm = {(size - 1) / 2, size / 2, onnx_float(node, "bias", 1),
                       onnx_float(node, "alpha", 1e-4) / (double)size,
                       onnx_float(node, "beta", 0.75)};
  int rank = required_rank(node->builder, node->inputs[0], 2);
  Value *x = build_channels_last(builder, node->inputs[0], rank);
  node->outputs[0] = build_channels_first(builder, build_response_norm(builder, x, &norm), rank);
}

const OnnxOperator onnx_normalize_operators[] = {
    {"BatchNormalization", import_batch_norm, 5, 5, 3},
    {"GroupNormalization", import_group_norm, 3, 3, 1, 0, WIDENED},
    {"InstanceNormalization", import_instance_norm, 3, 3, 1},
    {"LRN", import_lrn, 1, 1, 1, 0, WIDENED},
    {"LayerNormalization", import_layer_norm, 2, 3, 3, LAYER_NORM},
    {"LpNormalization", import_lp_norm, 1, 1, 1, 0, WIDENED},
    {"MeanVarianceNormalization", import_mean_variance_norm, 1, 1, 1, 0, WIDENED},
    {"RMSNormalization", import_layer_norm, 2, 2, 1, RMS_NORM},
    {"SimplifiedLayerNormalization", import_layer_norm, 2, 2, 2, SIMPLIFIED_LAYER_NORM},
    {0},
};
