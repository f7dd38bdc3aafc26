// What the steps that hold a depthwise convolution share with each other and with the compiler.
#pragma once

#include "ir/graph.h"
#include "ir/packing.h"
#include "kernels/cpu/window/depthwise.h"

// True for a conv over one or two axes with a group for each of several input channels, and static
// weights that are not empty.
bool conv_is_depthwise(const Node *node, const Type *weights);

Packing depthwise_packing(const Type *weights);

DepthwiseAxis depthwise_axis(WindowAxis axis);

// The axes and the number of output channels, for static types. One axis is seen as one row.
Depthwise depthwise_shape(const Node *node, const Type *input, const Type *weights);

// The input cells, padding included, under some neighbouring results.
static inline int64_t depthwise_reach(const DepthwiseAxis *axis, int64_t results) {
  return (results - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1;
}

// The part of the input that those results read.
static inline Span depthwise_cells_read(const DepthwiseAxis *axis, Span results) {
  int64_t first = results.begin * axis->stride - axis->pad_start;
  return (Span){clamp_int(first, 0, axis->input),
                clamp_int(first + depthwise_reach(axis, span_length(results)), 0, axis->input)};
}
