// Orders of axes, as a transpose takes them: axis i of its result is axis `axes[i]` of its operand.
#pragma once

#include "ir/builder.h"

typedef struct Order {
  int rank;
  int64_t axes[MAX_RANK];
} Order;

Order order_identity(int rank);
Order order_inverse(const Order *order);
// One transpose that does `first` and then `second`.
Order order_compose(const Order *first, const Order *second);
// Leaves out the operand's axes that have a bit in `dropped`, and renumbers the others.
Order order_without(const Order *order, unsigned dropped);

bool order_equal(const Order *a, const Order *b);
bool order_is_identity(const Order *order);
// True if the two orders of a tensor differ only in where its dimensions of 1 stand.
bool order_same_memory(const Order *a, const Order *b, const Type *type);

Type order_apply(const Order *order, const Type *type);

// False unless the node, which may be NULL, is a transpose of an operand of known rank.
bool node_as_order(const Node *node, Order *order);

Value *build_ordered(Builder *builder, Value *x, const Order *order);
