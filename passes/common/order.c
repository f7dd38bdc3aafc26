#include "passes/common/order.h"

static Ints as_ints(const Order *order) {
  return (Ints){order->axes, order->rank};
}

Order order_identity(int rank) {
  Order order = {rank};
  for (int i = 0; i < rank; i++)
    order.axes[i] = i;
  return order;
}

Order order_inverse(const Order *order) {
  Order inverse = {order->rank};
  for (int i = 0; i < order->rank; i++)
    inverse.axes[order->axes[i]] = i;
  return inverse;
}

Order order_compose(const Order *first, const Order *second) {
  Order both = {second->rank};
  for (int i = 0; i < second->rank; i++)
    both.axes[i] = first->axes[second->axes[i]];
  return both;
}

Order order_without(const Order *order, unsigned dropped) {
  Order rest = {0};
  for (int i = 0; i < order->rank; i++) {
    int64_t axis = order->axes[i];
    if (!(dropped & BIT(axis)))
      rest.axes[rest.rank++] = axis - __builtin_popcount(dropped & (BIT(axis) - 1));
  }
  return rest;
}

bool order_equal(const Order *a, const Order *b) {
  return ints_equal(as_ints(a), as_ints(b));
}

bool order_is_identity(const Order *order) {
  Order identity = order_identity(order->rank);
  return order_equal(order, &identity);
}

bool order_same_memory(const Order *a, const Order *b, const Type *type) {
  unsigned ones = 0;
  for (int axis = 0; axis < type->rank; axis++)
    ones |= type->dims[axis] == 1 ? BIT(axis) : 0;
  Order rest_of_a = order_without(a, ones);
  Order rest_of_b = order_without(b, ones);
  return order_equal(&rest_of_a, &rest_of_b);
}

Type order_apply(const Order *order, const Type *type) {
  Type ordered = *type;
  for (int i = 0; i < order->rank; i++)
    ordered.dims[i] = type->dims[order->axes[i]];
  return ordered;
}

bool node_as_order(const Node *node, Order *order) {
  if (!node || node->op != OP_TRANSPOSE || node->operands[0]->type.rank == RANK_UNKNOWN)
    return false;
  Ints axes = ((const TransposeAttributes *)node->attributes)->order;
  int rank = order->rank = node->operands[0]->type.rank;
  for (int i = 0; i < rank; i++)
    order->axes[i] = (ints_at(axes, i, rank - 1 - i) + rank) % rank;
  return true;
}

Value *build_ordered(Builder *builder, Value *x, const Order *order) {
  return build_transpose(builder, x, as_ints(order));
}
