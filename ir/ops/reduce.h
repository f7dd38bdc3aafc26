// Reductions, and the operators that scale by one.
#pragma once

#include "ir/attributes.h"

// On bool, max is "any" and min is "all".
typedef enum { REDUCE_SUM, REDUCE_MEAN, REDUCE_PRODUCT, REDUCE_MAX, REDUCE_MIN } Reduction;

// reduce(x, axes?). Absent axes mean all of them; an empty list means none.
typedef struct ReduceAttributes {
  Reduction reduction;
  bool keep_dims;
} ReduceAttributes;

// arg_max(x) is i64, and keeps `axis` as a dimension of 1.
typedef struct ArgMaxAttributes {
  int64_t axis;
  bool smallest, last; // `last` takes the last of equal values instead of the first
} ArgMaxAttributes;

// accumulate(x, axis) is the running sum or product along the axis, which is a scalar.
typedef struct AccumulateAttributes {
  Reduction reduction;
  bool exclusive, reverse;
} AccumulateAttributes;

typedef struct SoftmaxAttributes {
  int64_t axis;
  bool log;
} SoftmaxAttributes;

// normalize(x, scale?, bias?) is (x - mean) / sqrt(variance + epsilon) * scale + bias, with mean
// and variance over `axes`: layer, instance and group norm. scale and bias broadcast to x's shape.
typedef struct NormalizeAttributes {
  Ints axes;
  double epsilon;
  bool rms; // the mean is taken as zero
} NormalizeAttributes;

// batch_norm(x, scale, bias, mean, variance) takes vectors along `axis`.
typedef struct BatchNormAttributes {
  int64_t axis;
  double epsilon;
} BatchNormAttributes;

// clang-format off
#define REDUCE_OPERATORS(X) \
  X(REDUCE, reduce, reduce, 1, 2, 1, reduce, SHAPE_OPERAND(1)) \
  X(ARG_MAX, arg_max, arg_max, 1, 1, 1, arg_max, TRAIT_PERMUTABLE) \
  X(ACCUMULATE, accumulate, accumulate, 2, 2, 1, accumulate, 0) \
  X(SOFTMAX, softmax, softmax, 1, 1, 1, softmax, TRAIT_PERMUTABLE) \
  X(NORMALIZE, normalize, normalize, 1, 3, 1, normalize, TRAIT_PERMUTABLE) \
  X(BATCH_NORM, batch_norm, batch_norm, 5, 5, 1, batch_norm, 0)
// clang-format on

typedef struct Inference Inference;

// The axes that a reduce with known rank and axes covers, one bit each.
MUST_USE Status reduce_axes(const Inference *inference, unsigned *mask);
