// What rules ask about values and nodes. Each answer is false where it cannot be proved.
#pragma once

#include "ir/builder.h"

// True if `operand` broadcasts to `shape` without widening it or raising its rank.
bool broadcasts_into(const Type *operand, const Type *shape);

// True for a constant tensor whose elements can be read. The value may be absent.
bool is_plain_constant(const Value *value);
// True for a constant whose elements all equal `number`.
bool is_filled_with(const Value *value, double number);
// True for a constant that broadcasts into `shape` and varies along its last axis at most.
bool is_channel_constant(const Value *value, const Type *shape);

// True for a matmul, conv or conv_transpose. The node may be NULL.
bool is_linear(const Node *node);
Activation linear_activation(const Node *linear);
// The axis of the weights, of rank 2 or more, that counts the result's channels.
int linear_output_axis(const Node *linear);
// A copy of the node on other LINEAR_ operands, with another activation. It keeps the origin.
Value *build_linear_like(Builder *builder, const Node *linear, Value *const *operands,
                         Activation activation);

// A copy of a node with one result and a fixed number of operands, on another first operand.
// NULL `attributes` keeps the node's.
Value *build_on_input(Builder *builder, const Node *node, const void *attributes, Value *input);

// For a node of that operator; false unless the rank and the lists are known.
bool known_slice_ranges(const Node *slice, SliceRanges *ranges);
bool known_pad_amounts(const Node *pad, Dim *before, Dim *after);
bool known_reduce_axes(const Node *reduce, unsigned *mask);

// Reshapes x to the dimensions of `target` with a constant list, or returns NULL. An open dimension
// must be x's at that position, or the one that is worked out.
Value *build_constant_reshape(Builder *builder, Value *x, const Type *target);

// True if no window lies wholly in the padding.
bool pool_always_sees_input(const PoolAttributes *pool);

// True for a conv with one group, whose kernel is a single cell and which has no padding.
bool is_pointwise_conv(const Node *node);

// True for a matmul or conv that applies one matrix to each row of channels. The node may be NULL.
bool is_row_product(const Node *node);

// True for f32 and f64, in which folding constants together loses nothing that matters.
bool is_wide_float(DType dtype);
