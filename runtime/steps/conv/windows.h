// Convolution as a matrix product that copies nothing: each result pixel is a row, and a table
// points to the input pixels of its window.
#pragma once

#include "kernels/cpu/matrix/matrix.h"
#include "runtime/step.h"

#define CONV_AXES 3

// A conv or conv_transpose step. Missing spatial axes come first, and have length 1.
typedef struct ConvShape {
  WindowAxis axes[CONV_AXES];
  int64_t images, groups;
  int64_t channels, columns;                // of the input and of the result, in one group
  int64_t image_stride, strides[CONV_AXES]; // of the input
} ConvShape;

// The part of a StepKind that all convolutions share.
#define CONV_OPERANDS                                                                              \
  .operand_layouts = {LAYOUT_UNIT_STRIDE, LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_ROWS},                \
  .result_layout = LAYOUT_ROWS, .packed_operands = BIT(LINEAR_WEIGHTS)

// True if the step is an `op` with a ConvShape, an input that is not empty, and a usual epilogue.
bool conv_accepts(const Step *step, Op op);

// The strides are meaningful from `bind` on.
ConvShape conv_shape(const Step *step);

int64_t conv_pixels(const ConvShape *shape);
int64_t conv_taps(const ConvShape *shape);
bool conv_is_pointwise(const ConvShape *shape);

typedef struct Windows {
  ConvShape shape; // dilations and pads may be negative
  // Few channels make short segments, so a whole line of the window is one where it can be. Lines
  // that reach into the padding are then copied.
  bool joins_lines;
  int64_t segments, depth;
  int64_t row_bytes; // the scratch that each row needs
  const float *zeros;
} Windows;

Windows windows_plan(const ConvShape *shape, bool may_join_lines, Arena *arena);

// The rows to which a block should be held, for the sake of its scratch.
int64_t windows_most_rows(const Windows *windows);

// Sets the product's segments and depth for its rows, which start at result pixel `first`.
void windows_point(const Windows *windows, const float *input, int64_t first, void *scratch,
                   MatrixProduct *product);
