#include "ir/fusion.h"
#include "runtime/steps/conv/bottleneck.h"
#include "runtime/steps/elementwise/curve.h"
#include "runtime/steps/matrix/weights.h"

// True for a conv over `input` whose weights are packed constants, and whose bias is a constant.
static bool read_stage(const Node *node, const Value *input, const float **weights,
                       Epilogue *epilogue) {
  if (node->op != OP_CONV || node->operands[LINEAR_INPUT] != input)
    return false;
  const Tensor *filters = node->operands[LINEAR_WEIGHTS]->constant;
  const Value *bias = node->operands[LINEAR_BIAS];
  if (!filters || !filters->packing || (bias && (!bias->constant || bias->constant->packing)))
    return false;
  *weights = filters->data;
  epilogue->bias = bias ? bias->constant->data : NULL;
  return curve_from_activation(((const ConvAttributes *)node->attributes)->activation,
                               &epilogue->curve);
}

static bool read_pointwise(const FusionTypes *types, const Node *node, const Value *input,
                           Pointwise *pointwise) {
  Pointwise found = {0};
  if (!read_stage(node, input, &found.weights, &found.epilogue))
    return false;
  const Tensor *weights = node->operands[LINEAR_WEIGHTS]->constant;
  AxisOrder order;
  Packing packing = conv_packing(node, &weights->type, order);
  if (packing.groups != 1 || !packing_equals(weights->packing, &packing) ||
      tensor_count(weights) == 0)
    return false;
  WindowAxis axes[2];
  window_axes(node, fusion_type_of(types, input), &weights->type, axes);
  for (int i = 0; i < 2; i++)
    if (axes[i].kernel != 1 || axes[i].stride != 1 || axes[i].pad_start || axes[i].pad_end)
      return false;
  found.packed = weights;
  found.columns = weights->type.dims[0];
  found.depth = weights->type.dims[1];
  *pointwise = found;
  return true;
}

static bool read_depthwise(const FusionTypes *types, const Node *node, const Value *input,
                           Depthwise *depthwise) {
  if (node->op != OP_CONV || node->operands[LINEAR_RESIDUAL])
    return false;
  const Value *weights = node->operands[LINEAR_WEIGHTS];
  const Type *type = fusion_type_of(types, input);
  if (node->operands[LINEAR_INPUT] != input || !conv_is_depthwise(node, &weights->type) ||
      weights->type.dims[0] != type_dim(type, -1) || !weights->constant)
    return false;
  *depthwise = depthwise_shape(node, type, &weights->type);
  Packing packing = depthwise_packing(&weights->type);
  return read_stage(node, input, &depthwise->weights, &depthwise->epilogue) &&
         packing_equals(weights->constant->packing, &packing);
}

static bool read_residual(const Step *step, const FusionTypes *types, const Node *project,
                          Bottleneck *bottleneck) {
  const Value *residual = project->operands[LINEAR_RESIDUAL];
  if (!residual)
    return true;
  if (residual->constant || residual->node)
    return false;
  bottleneck->residual = residual->index;
  Type product = *fusion_type_of(types, project->operands[LINEAR_INPUT]);
  product.dims[3] = bottleneck->project.columns;
  return type_same_shape(&step->operands[residual->index]->type, &product);
}

static bool read_region(const Step *step, const FusionTypes *types, Bottleneck *bottleneck) {
  const Graph *region = step->node->regions[0];
  const Node *node = region->first;
  const Value *value = region->parameters[0];
  if (read_pointwise(types, node, value, &bottleneck->expand)) {
    if (node->operands[LINEAR_RESIDUAL])
      return false;
    value = node->results[0];
    node = node->next;
  }
  if (!read_depthwise(types, node, value, &bottleneck->depthwise))
    return false;
  value = node->results[0];
  node = node->next;
  if (read_pointwise(types, node, value, &bottleneck->project)) {
    if (!read_residual(step, types, node, bottleneck))
      return false;
    value = node->results[0];
    node = node->next;
  }
  return node == region->yield && node->operand_count == 1 && node->operands[0] == value;
}

bool bottleneck_read(const Step *step, Bottleneck *bottleneck) {
  if (step->node->op != OP_FUSION || step->node->regions[0]->first->op != OP_CONV)
    return false;
  const Type *input = &step->operands[0]->type;
  if (!step_is_all(step, DTYPE_F32) || input->rank != 4 || type_count(input) == 0)
    return false;
  FusionTypes types;
  Status status = fusion_types(step->inference, &types);
  status_free(status);
  *bottleneck = (Bottleneck){.images = input->dims[0], .residual = -1};
  return !status && read_region(step, &types, bottleneck);
}
