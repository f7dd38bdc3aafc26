// Operators on quantised bytes, u8 or i8, which the pass fuse-integer makes. Sums are exact in 32
// bits. Every float operation below is one rounded operation in f32, so all CPUs agree.
#pragma once

#include "ir/ops/quantize.h"
#include "ir/ops/window.h"

// A number v becomes clip(round(v) + zero_point, low, high), of type `to`.
typedef struct IntegerResult {
  DType to;
  Rounding rounding;
  int64_t zero_point, low, high;
} IntegerResult;

// An element q stands for (q - zero_point) * scale, in steps of the result.
typedef struct IntegerTerm {
  double scale;
  int64_t zero_point;
} IntegerTerm;

// integer_matmul takes an input [..., depth] and weights [columns, depth]; integer_conv takes those
// of conv. Weights are i8. `scales` (f64) and `weight_zeros` (i8) have an entry for each column.
//   sum = product(input - input_zero, weights - weight_zeros), to which padding adds nothing.
//
// With a result of f32, it is activation(sum * (input_scale * scales) + bias + residual), as in
// ir/ops/linear.h. input_zero and input_scale then have the input's leading dimensions: none, or
// one for each image of a convolution, or one for each row of a matrix.
//
// With a result of bytes, bias is i32, input_zero is a scalar and there is no input_scale.
// The result is (sum + bias) * scales, which ROUNDING_FIXED_POINT works out as TFLite does.
// With a residual, of bytes and of the result's shape, that product is first rounded and clipped to
// `product_low` and `product_high`; the result is product * product_scale + the residual's term.
//
// integer_matmul may also give the sums themselves, as i32. Of the epilogue it then has only a
// bias.
typedef struct IntegerLinearAttributes {
  ConvAttributes conv; // integer_matmul has only the activation
  IntegerResult result;
  int64_t product_low, product_high;
  double product_scale;
  IntegerTerm residual;
  bool small_weights; // promises that none is beyond INTEGER_SMALL_WEIGHT, in either direction
} IntegerLinearAttributes;

// The first four operands are the LINEAR_ ones.
enum {
  INTEGER_SCALES = 4,
  INTEGER_WEIGHT_ZEROS,
  INTEGER_INPUT_ZERO,
  INTEGER_INPUT_SCALE,
  INTEGER_OPERAND_COUNT,
};

// integer_add(a, b) and integer_mul(a, b) combine the two terms, which broadcast.
// integer_batch_matmul(a, b) is matmul's product of two terms with at least two axes each. Its sums
// are scaled as those of integer_matmul, by the product of the two scales.
typedef struct IntegerBinaryAttributes {
  IntegerTerm a, b;
  IntegerResult result;
} IntegerBinaryAttributes;

// integer_average_pool(x) is (sum(x - zero_point) / count) * scale.
typedef struct IntegerPoolAttributes {
  PoolAttributes pool;
  IntegerTerm input;
  IntegerResult result;
} IntegerPoolAttributes;

// lookup(x, table) takes the element of a table of 256 bytes that x's bits number.
//
// quantize_dynamic(x) gives u8 elements, an f32 scale and a u8 zero point, as ONNX's
// DynamicQuantizeLinear, for each index of x's first `leading_axes` axes. The range always includes
// zero, and zeros alone get a scale of 1.
typedef struct QuantizeDynamicAttributes {
  int64_t leading_axes;
} QuantizeDynamicAttributes;

// clang-format off
#define INTEGER_OPERATORS(X) \
  X(INTEGER_MATMUL, integer_matmul, integer_linear, 2, INTEGER_OPERAND_COUNT, 1, integer_linear, 0) \
  X(INTEGER_CONV, integer_conv, integer_linear, 2, INTEGER_OPERAND_COUNT, 1, integer_linear, 0) \
  X(INTEGER_BATCH_MATMUL, integer_batch_matmul, integer_batches, 2, 2, 1, integer_binary, 0) \
  X(INTEGER_ADD, integer_add, integer_binary, 2, 2, 1, integer_binary, 0) \
  X(INTEGER_MUL, integer_mul, integer_binary, 2, 2, 1, integer_binary, 0) \
  X(INTEGER_AVERAGE_POOL, integer_average_pool, integer_pool, 1, 1, 1, integer_pool, 0) \
  X(LOOKUP, lookup, lookup, 2, 2, 1, no, 0) \
  X(QUANTIZE_DYNAMIC, quantize_dynamic, quantize_dynamic, 1, 1, 3, quantize_dynamic, 0)
// clang-format on

#define LOOKUP_ENTRIES 256
// Two products of such a weight and an unsigned byte fit 16 bits.
#define INTEGER_SMALL_WEIGHT 64
// With more depth, a sum of products of bytes could overflow 32 bits.
#define INTEGER_MOST_DEPTH 32768
// Bounds `product_low` and `product_high`, so that f32 holds them with room for rounding.
#define INTEGER_LARGEST_PRODUCT (1 << 21)

static inline bool dtype_is_byte(DType dtype) {
  return dtype == DTYPE_U8 || dtype == DTYPE_I8;
}

// The matmul, conv or average_pool that has the geometry of an integer node. It is in no graph.
Node integer_plain_node(const Node *node);

// A scale as TFLite holds it: multiplier * 2^(shift - 31), with a shift from -31 to 30.
typedef struct FixedPoint {
  int32_t multiplier, shift;
} FixedPoint;

FixedPoint fixed_point_from_scale(double scale);
