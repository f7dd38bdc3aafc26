// How one node can work on transposed operands, and so give transposed results.
#pragma once

#include "passes/common/order.h"

typedef struct LayoutPlan {
  Order operands, results;
} LayoutPlan;

// True for the operands that a plan transposes; the others hold axes, scales and the like.
bool layout_moves_operand(const Node *node, int index);

// Plans to take the operands in the order `offered`, which has the highest rank among them, or as
// near to it as the node allows. False if the node knows only its own order.
bool layout_plan(const Node *node, const Order *offered, LayoutPlan *plan);

// The order in which a plan takes one operand, which may have a lower rank and be broadcast.
Order layout_operand_order(const LayoutPlan *plan, const Value *operand);

// Builds the node's planned form on transposes of its operands. The results stay transposed.
void layout_build(Builder *builder, const Node *node, const LayoutPlan *plan, Value **results);

// The two halves of the above for operators with TRAIT_RESHAPES. `x` is already transposed.
bool layout_plan_reshape(const Node *node, const Order *offered, LayoutPlan *plan);
Value *layout_build_reshape(Builder *builder, const Node *node, const LayoutPlan *plan, Value *x);
