#include "passes/integer/movement.h"

#include "passes/common/order.h"
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/integer/quantized.h"

bool only_picks_elements(const Node *node) {
  switch (node->op) {
  case OP_TRANSPOSE:
  case OP_SLICE:
  case OP_SPLIT:
  case OP_GATHER:
  case OP_TILE:
  case OP_PAD:
    return true;
  case OP_MAX_POOL:
    return pool_always_sees_input(node->attributes);
  case OP_RESIZE: {
    const ResizeAttributes *resize = node->attributes;
    return resize->mode == RESIZE_NEAREST && resize->coordinates != COORDINATES_TF_CROP_AND_RESIZE;
  }
  default:
    return op_has(node->op, TRAIT_RESHAPES);
  }
}

// The constant of a pad, as the byte that stands for exactly that number; or NULL.
static Value *build_filler(Builder *builder, const Node *pad) {
  Quantized grid;
  double filler = 0;
  if (!read_quantized(pad->operands[0], OP_DEQUANTIZE, &grid) ||
      (pad->operands[2] && !value_scalar(pad->operands[2], &filler)) || filler != 0)
    return NULL;
  return build_scalar(builder, grid.dtype, (double)grid.zero_point);
}

// Weights with a scale for each channel.
static bool transpose_constant(Builder *builder, Node *node) {
  const Node *dequantize = value_producer(node->operands[0], OP_DEQUANTIZE);
  Order order;
  if (!dequantize || !is_plain_constant(dequantize->operands[0]) || !node_as_order(node, &order))
    return false;
  QuantizeAttributes moved = *(const QuantizeAttributes *)dequantize->attributes;
  if (moved.block_size || moved.axis < -order.rank || moved.axis >= order.rank)
    return false;
  moved.axis = order_inverse(&order).axes[(moved.axis + order.rank) % order.rank];
  return replace_result(node,
                        build_on_input(builder, dequantize, &moved,
                                       build_ordered(builder, dequantize->operands[0], &order)));
}

bool sink_dequantize(Builder *builder, Node *node) {
  if (!only_picks_elements(node) && node->op != OP_SHAPE)
    return false;
  const Node *dequantize = uniform_dequantize(node->operands[0]);
  if (!dequantize)
    return transpose_constant(builder, node);
  Value *operands[LSTM_OPERAND_COUNT] = {dequantize->operands[QUANTIZE_INPUT]};
  for (int i = 1; i < node->operand_count; i++)
    operands[i] = node->operands[i];
  double scale = 0;
  if (node->op == OP_MAX_POOL && !(value_scalar(dequantize->operands[1], &scale) && scale > 0))
    return false;
  if (node->op == OP_PAD && !(operands[2] = build_filler(builder, node)))
    return false;
  Value **results = ARENA_ARRAY(builder->module->arena, Value *, (size_t)node->result_count);
  build_node(builder, node->op, node->attributes, operands, node->operand_count, results,
             node->result_count);
  for (int i = 0; i < node->result_count && node->op != OP_SHAPE; i++)
    results[i] = build_on_input(builder, dequantize, NULL, results[i]);
  return replace_results(node, results);
}

bool hoist_quantize(Builder *builder, Node *quantize) {
  const Node *node = private_producer(quantize->operands[QUANTIZE_INPUT]);
  if (!node)
    return false;
  bool is_concat = node->op == OP_CONCAT;
  bool keeps_all = node->op == OP_MAX_POOL || node->op == OP_TRANSPOSE || node->op == OP_RESIZE ||
                   op_has(node->op, TRAIT_RESHAPES);
  // What split-phases leaves of a transposed convolution.
  bool trims = node->op == OP_SLICE && (value_producer(node->operands[0], OP_RESHAPE) ||
                                        value_producer(node->operands[0], OP_SLICE));
  if (!is_concat &&
      !((keeps_all || trims) && only_picks_elements(node) && private_producer(node->operands[0])))
    return false;
  Value **operands = ARENA_ARRAY(builder->module->arena, Value *, (size_t)node->operand_count);
  for (int i = 0; i < node->operand_count; i++)
    operands[i] = is_concat || i == 0 ? build_on_input(builder, quantize, NULL, node->operands[i])
                                      : node->operands[i];
  builder->origin = node->origin;
  return replace_result(
      quantize, build_value(builder, node->op, node->attributes, operands, node->operand_count));
}
