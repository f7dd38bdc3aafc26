// Batch norm in all its forms, and local response normalisation.
#include "frontend/common/image.h"
#include "frontend/common/shapes.h"
#include "frontend/tensorflow/families.h"

enum { INPUT, SCALE, OFFSET, MEAN, VARIANCE };

static Value *batch_norm(Builder *builder, Value **operands, BatchNormAttributes norm) {
  DType dtype = operands[INPUT]->type.dtype;
  operands[INPUT] = build_cast(builder, operands[INPUT], operands[MEAN]->type.dtype);
  return build_cast(builder, build_value(builder, OP_BATCH_NORM, &norm, operands, 5), dtype);
}

// Replaces the mean and variance by those of the batch.
static void measure_batch(TfNode *node, bool channels_first) {
  Builder *builder = node->builder;
  Value *x = build_cast(builder, node->inputs[INPUT], node->inputs[SCALE]->type.dtype);
  x = channels_first ? build_move_axis(builder, x, 1, -1) : x;
  x = BUILD_RESHAPE(builder, x, build_size(builder, -1), build_dim(builder, x, -1));
  node->inputs[MEAN] = build_reduce(builder, REDUCE_MEAN, x, INTS(0), false);
  Value *centred = build_binary(builder, OP_SUB, x, node->inputs[MEAN]);
  node->inputs[VARIANCE] = build_reduce(
      builder, REDUCE_MEAN, build_binary(builder, OP_MUL, centred, centred), INTS(0), false);
}

// Keras's layer norm uses the training form. Its running statistics are not computed.
static void import_fused_batch_norm(TfNode *node) {
  tf_ignore(node, "exponential_avg_factor");
  bool first = tf_channels_first(node);
  BatchNormAttributes norm = {first ? 1 : -1, tf_float(node, "epsilon", 1e-4)};
  if (tf_flag(node, "is_training", true)) {
    measure_batch(node, first);
  } else {
    node->outputs[1] = node->inputs[MEAN];
    node->outputs[2] = node->inputs[VARIANCE];
  }
  node->outputs[0] = batch_norm(node->builder, node->inputs, norm);
}

static void import_global_batch_norm(TfNode *node) {
  Builder *builder = node->builder;
  Value **inputs = node->inputs;
  Value *scale =
      tf_flag(node, "scale_after_normalization", false)
          ? inputs[4]
          : build_fill(builder, inputs[1]->type.dtype, 1, build_shape(builder, inputs[1]));
  Value *operands[] = {inputs[0], scale, inputs[3], inputs[1], inputs[2]};
  node->outputs[0] = batch_norm(builder, operands,
                                (BatchNormAttributes){-1, tf_float(node, "variance_epsilon", 0)});
}

static void import_response_norm(TfNode *node) {
  int64_t radius =
      tf_find_attribute(node->vertex, "depth_radius") ? tf_size(node, "depth_radius", 0) : 5;
  ResponseNorm norm = {radius, radius, tf_float(node, "bias", 1), tf_float(node, "alpha", 1),
                       tf_float(node, "beta", 0.5)};
  node->outputs[0] =
      build_response_norm(node->builder, tf_with_rank(node->builder, node->inputs[0], 4), &norm);
}

#define NORM_RESULTS "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"

const TfOperator tf_normalize_operators[] = {
    {"BatchNormWithGlobalNormalization", import_global_batch_norm, 5},
    {"FusedBatchNorm", import_fused_batch_norm, 5, 0, 0, NORM_RESULTS},
    {"FusedBatchNormV2", import_fused_batch_norm, 5, 0, 0, NORM_RESULTS},
    {"FusedBatchNormV3", import_fused_batch_norm, 5, 0, 0, NORM_RESULTS},
    {"LRN", import_response_norm, 1},
    {0},
};
