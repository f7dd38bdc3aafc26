// Operators that slide over images. Convolutions and pools are always channels-last,
// [batch, spatial..., channels]; a frontend wraps other layouts in transposes.
#pragma once

#include "ir/ops/elementwise.h"

// With "same" padding the output has ceil(input / stride) cells, or input * stride if transposed.
// The odd cell of padding goes to the end (upper) or the start (lower).
typedef enum { PADDING_EXPLICIT, PADDING_SAME_UPPER, PADDING_SAME_LOWER } Padding;

// Empty strides and dilations are ones, and empty pads zeros.
typedef struct Window {
  Ints strides, dilations;
  Ints pads; // every start, then every end
  Padding padding;
} Window;

// The operands are those of ir/ops/linear.h. For conv and conv_transpose alike, weights are
// [output channels, input channels / groups, kernel...]. conv_transpose adds input cell i times
// kernel cell k to output cell i * stride + k * dilation - start pad; its pads may be negative.
typedef struct ConvAttributes {
  Window window;
  int64_t groups; // 0 means 1
  Activation activation;
  Ints output_padding; // conv_transpose: more cells at the end of each axis
  Ints output_size;    // conv_transpose: if given, padding is "same" padding that reaches this size
  bool fast_algorithms; // conv: an OpenCL device may transform plain weights, which rounds
                        // differently
} ConvAttributes;

// max_pool_indices gives, as i64, each maximum's row-major position among the spatial cells.
typedef struct PoolAttributes {
  Ints kernel;
  Window window;
  bool ceil_mode; // a last, partial window counts if it starts before the end padding
  // average_pool only: padding counts in the divisor, though ceil_mode's overhang never does.
  bool count_padding;
  Activation activation; // average_pool of floats only
} PoolAttributes;

typedef enum { RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_CUBIC } ResizeMode;
extern const char *const resize_mode_names[];

typedef enum {
  COORDINATES_HALF_PIXEL,
  COORDINATES_HALF_PIXEL_SYMMETRIC,
  COORDINATES_PYTORCH_HALF_PIXEL,
  COORDINATES_ALIGN_CORNERS,
  COORDINATES_ASYMMETRIC,
  COORDINATES_TF_HALF_PIXEL_FOR_NN,
  COORDINATES_TF_CROP_AND_RESIZE,
} Coordinates;

typedef enum { NEAREST_HALF_DOWN, NEAREST_HALF_UP, NEAREST_FLOOR, NEAREST_CEIL } Nearest;
typedef enum { ASPECT_STRETCH, ASPECT_NOT_LARGER, ASPECT_NOT_SMALLER } Aspect;

// resize(x, scales?, sizes?, region?) is ONNX's Resize, in any layout. Exactly one of scales and
// sizes is present, with an entry for each of `axes`; empty `axes` means all.
typedef struct ResizeAttributes {
  Ints axes;
  ResizeMode mode;
  Coordinates coordinates;
  Nearest nearest;
  Aspect aspect;
  bool antialias, exclude_outside;
  double cubic_coefficient, extrapolation;
} ResizeAttributes;

enum { RESIZE_INPUT, RESIZE_SCALES, RESIZE_SIZES, RESIZE_REGION };

// clang-format off
#define WINDOW_OPERATORS(X) \
  X(CONV, conv, conv, 2, 4, 1, conv, 0) \
  X(CONV_TRANSPOSE, conv_transpose, conv, 2, 4, 1, conv, 0) \
  X(MAX_POOL, max_pool, pool, 1, 1, 1, pool, 0) \
  X(MAX_POOL_INDICES, max_pool_indices, pool, 1, 1, 1, pool, 0) \
  X(AVERAGE_POOL, average_pool, pool, 1, 1, 1, pool, 0) \
  X(RESIZE, resize, resize, 1, 4, 1, resize, SHAPE_OPERAND(1) | SHAPE_OPERAND(2) | SHAPE_OPERAND(3))
// clang-format on

// One spatial axis of a convolution or pool, with every default and padding mode worked out.
typedef struct WindowAxis {
  int64_t input, output, kernel, stride, dilation, pad_start, pad_end;
} WindowAxis;

typedef struct Node Node;

// For a valid conv, conv_transpose or pool node and static types. `weights` is NULL for a pool.
// Fills one entry for each spatial axis.
void window_axes(const Node *node, const Type *input, const Type *weights, WindowAxis *axes);
