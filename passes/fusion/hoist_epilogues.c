// Moves an activation, scale or shift up to the convolutions or matrix products that can absorb it.
//
//   relu(concat(conv(a), conv(b)))     =>   concat(relu(conv(a)), relu(conv(b)))
//   relu(max_pool(conv(x)))            =>   max_pool(relu(conv(x)))
//   add(reshape(matmul(x, w)), bias)   =>   reshape(add(matmul(x, w), bias))
#include "passes/common/channel_lines.h"
#include "passes/common/pieces.h"
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"

// Real epilogues are shorter: bias, scale, shift.
enum { LONGEST_EPILOGUE = 4 };

// True if only per-channel arithmetic stands between a linear node and the value's one user.
static bool ends_epilogue(const Value *value) {
  for (int length = 0; value && length <= LONGEST_EPILOGUE; length++) {
    const Node *node = private_producer(value);
    if (is_linear(node))
      return linear_activation(node).function == FUNCTION_IDENTITY;
    value = channel_line_input(node);
  }
  return false;
}

// A copy of the node that works on x instead of `moved`, whose channels from `first` on are x's.
static Value *build_on_channels(Builder *builder, const Node *node, const Value *moved, Value *x,
                                int64_t first) {
  Value *operands[5];
  for (int i = 0; i < node->operand_count; i++) {
    Value *operand = node->operands[i];
    if (operand == moved)
      operand = x;
    else if (type_count(&operand->type) == 1 && node->op != OP_BATCH_NORM)
      operand = build_reshape(builder, operand, (Ints){0});
    else
      operand = build_slice(builder, build_reshape(builder, operand, INTS(-1)), 0, first,
                            first + type_dim(&x->type, -1));
    operands[i] = operand;
  }
  BatchNormAttributes norm = {.axis = -1};
  if (node->op == OP_BATCH_NORM)
    norm.epsilon = ((const BatchNormAttributes *)node->attributes)->epsilon;
  return build_value(builder, node->op, node->op == OP_BATCH_NORM ? &norm : node->attributes,
                     operands, node->operand_count);
}

static bool hoist_over_concat(Builder *builder, Node *node, const Node *concat) {
  const Value *whole = concat->results[0];
  for (int i = 0; i < concat->operand_count; i++)
    if (!ends_epilogue(concat->operands[i]) ||
        !dim_is_known(type_dim(&concat->operands[i]->type, -1)))
      return false;
  Value **parts = ARENA_ARRAY(builder->module->arena, Value *, (size_t)concat->operand_count);
  int64_t first = 0;
  for (int i = 0; i < concat->operand_count; i++) {
    parts[i] = build_on_channels(builder, node, whole, concat->operands[i], first);
    if (split_concat_axis(concat) == whole->type.rank - 1)
      first += type_dim(&concat->operands[i]->type, -1);
  }
  builder->origin = concat->origin;
  return replace_result(
      node, build_value(builder, OP_CONCAT, concat->attributes, parts, concat->operand_count));
}

// Only functions that never decrease, and that cost less than a pass over the pool's result.
static bool commutes_with_maximum(Activation activation, const Node *pool) {
  return pool->op == OP_MAX_POOL && pool_always_sees_input(pool->attributes) &&
         (activation.function == FUNCTION_RELU || activation.function == FUNCTION_CLIP ||
          (activation.function == FUNCTION_LEAKY_RELU && activation.alpha > 0));
}

static bool hoist(Builder *builder, Node *node, void *context) {
  (void)context;
  Activation activation = {0};
  const Value *moved =
      node_as_activation(node, &activation) ? node->operands[0] : channel_line_input(node);
  const Node *move = private_producer(moved);
  if (!move || !move->operand_count || !ends_epilogue(move->operands[0]))
    return false;
  if (move->op == OP_CONCAT)
    return hoist_over_concat(builder, node, move);
  Value *x = move->operands[0];
  bool keeps_channels =
      x->type.rank > 0 && dim_same(type_dim(&x->type, -1), type_dim(&moved->type, -1));
  bool commutes = op_has(move->op, TRAIT_RESHAPES) ? node->operand_count == 1 || keeps_channels
                                                   : commutes_with_maximum(activation, move);
  if (!commutes)
    return false;
  Value *hoisted = build_on_channels(builder, node, moved, x, 0);
  return replace_result(node, build_on_input(builder, move, NULL, hoisted));
}

Status hoist_epilogues(Module *module, const PassOptions *options) {
  (void)options;
  return rewrite_module(module, hoist, NULL);
}
