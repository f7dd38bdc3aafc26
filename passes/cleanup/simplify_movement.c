// The clean-up of operators that only move elements.
//
//   transpose(transpose(x)), reshape(squeeze(x))        =>   one of them, or x
//   reshape(x, concat(gather(shape(x), 0), 12, 32))     =>   reshape(x, [0, 12, 32])
//   reshape(matmul(reshape(x, [-1, k]), w), [a, b, n])  =>   matmul(x, w)
//   a slice, pad, gather, tile or pool that does nothing  =>   x
#include "ir/infer.h"
#include "passes/cleanup/simplify.h"
#include "passes/common/order.h"
#include "passes/common/query.h"

static bool keeps_shape(const Node *node) {
  return type_same_shape(&node->operands[0]->type, &node->results[0]->type);
}

static const Node *reshaping_producer(const Value *value) {
  return value->node && op_has(value->node->op, TRAIT_RESHAPES) ? value->node : NULL;
}

// Exporters flatten the leading axes around a product, which treats them all alike anyway.
static bool unflatten_matmul(Builder *builder, Node *node) {
  const Node *matmul = private_producer(node->operands[0]);
  if (!matmul || matmul->op != OP_MATMUL || matmul->operands[LINEAR_RESIDUAL] ||
      matmul->operands[LINEAR_WEIGHTS]->type.rank != 2 ||
      ((const MatmulAttributes *)matmul->attributes)->transpose_input)
    return false;
  const Node *flatten = reshaping_producer(matmul->operands[LINEAR_INPUT]);
  if (!flatten || flatten->operands[0]->type.rank < 1)
    return false;
  Value *x = flatten->operands[0];
  Type product = x->type;
  product.dims[product.rank - 1] = type_dim(&matmul->results[0]->type, -1);
  return dim_same(type_dim(&x->type, -1), type_dim(&flatten->results[0]->type, -1)) &&
         type_same_shape(&product, &node->results[0]->type) &&
         replace_result(node, build_on_input(builder, matmul, NULL, x));
}

// True for a reshape whose list gives the same shape whatever the operand's dimensions are.
static bool lists_own_dims(const Node *node) {
  if (node->op != OP_RESHAPE)
    return false;
  if (!((const ReshapeAttributes *)node->attributes)->copy_zeros)
    return true;
  Fact shape = fact_of_value(node->operands[1]);
  int rank = node->results[0]->type.rank;
  for (int axis = 0; axis < rank; axis++)
    if (fact_element(&shape, axis) == 0 || fact_element(&shape, axis) == DIM_UNKNOWN)
      return false;
  return rank != RANK_UNKNOWN;
}

static bool simplify_reshape(Builder *builder, Node *node) {
  const Type *target = &node->results[0]->type;
  if (keeps_shape(node))
    return replace_result(node, node->operands[0]);
  const Node *inner = reshaping_producer(node->operands[0]);
  Value *simpler = NULL;
  if (inner && type_same_shape(&inner->operands[0]->type, target))
    simpler = inner->operands[0];
  else if (inner)
    simpler = build_constant_reshape(builder, inner->operands[0], target);
  if (!simpler && node->op == OP_RESHAPE && !node->operands[1]->constant)
    simpler = build_constant_reshape(builder, node->operands[0], target);
  if (!simpler && inner && lists_own_dims(node))
    simpler = build_binary(builder, OP_RESHAPE, inner->operands[0], node->operands[1]);
  return simpler ? replace_result(node, simpler) : unflatten_matmul(builder, node);
}

static bool simplify_transpose(Builder *builder, Node *node) {
  Order order;
  Order first;
  const Node *inner = node->operands[0]->node;
  if (!node_as_order(node, &order))
    return false;
  if (!node_as_order(inner, &first))
    return order_is_identity(&order) && replace_result(node, node->operands[0]);
  Order both = order_compose(&first, &order);
  return replace_result(node, build_ordered(builder, inner->operands[0], &both));
}

// Asking for a shape must not keep a transpose alive.
static bool simplify_shape(Builder *builder, Node *node) {
  Order order;
  const Node *transpose = node->operands[0]->node;
  if (!node_as_order(transpose, &order))
    return false;
  Value *shape = build_unary(builder, OP_SHAPE, transpose->operands[0]);
  Value *axes = build_ints(builder, (Ints){order.axes, order.rank});
  return replace_result(node, build_binary(builder, OP_GATHER, shape, axes));
}

static bool gathers_in_order(const Node *node) {
  const Value *indices = node->operands[1];
  if (!is_plain_constant(indices) || indices->type.rank != 1)
    return false;
  for (int64_t i = 0; i < indices->type.dims[0]; i++)
    if (tensor_get_int(indices->constant, i) != i)
      return false;
  return ((const GatherAttributes *)node->attributes)->batch_dims == 0;
}

static bool does_nothing(const Node *node) {
  const PoolAttributes *pool = node->attributes;
  switch (node->op) {
  case OP_CONCAT:
    return node->operand_count == 1;
  case OP_SPLIT:
    return node->result_count == 1;
  case OP_SLICE:
    return keeps_shape(node) && (!node->operands[4] || is_filled_with(node->operands[4], 1));
  case OP_PAD:
    return is_filled_with(node->operands[1], 0);
  case OP_GATHER:
    return keeps_shape(node) && gathers_in_order(node);
  case OP_BROADCAST:
  case OP_TILE:
    return keeps_shape(node);
  case OP_MAX_POOL:
  case OP_AVERAGE_POOL:
    return ints_all_equal(pool->kernel, 1) && ints_all_equal(pool->window.strides, 1) &&
           ints_all_equal(pool->window.pads, 0) && pool->activation.function == FUNCTION_IDENTITY;
  default:
    return false;
  }
}

// As in a roll by nothing.
static bool drop_empty_half(Node *concat) {
  for (int side = 0; concat->operand_count == 2 && side < 2; side++)
    if (type_count(&concat->operands[1 - side]->type) == 0 &&
        type_count(&concat->operands[side]->type) != 0 &&
        type_same_shape(&concat->operands[side]->type, &concat->results[0]->type))
      return replace_result(concat, concat->operands[side]);
  return false;
}

bool simplify_movement(Builder *builder, Node *node) {
  if (op_has(node->op, TRAIT_RESHAPES))
    return simplify_reshape(builder, node);
  if (node->op == OP_TRANSPOSE)
    return simplify_transpose(builder, node);
  if (node->op == OP_SHAPE)
    return simplify_shape(builder, node);
  if (node->op == OP_CONCAT && drop_empty_half(node))
    return true;
  return does_nothing(node) && replace_result(node, node->operands[0]);
}
