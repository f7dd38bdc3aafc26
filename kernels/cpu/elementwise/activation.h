// Functions of one number, applied to rows of floats.
#pragma once

#include "kernels/cpu/isa.h"

#include <stdint.h>

// Each means what the operator of its name does (ir/ops/elementwise.h). relu is a clip.
// clang-format off
#define CURVES(X) \
  X(IDENTITY) X(CLIP) X(AFFINE) X(ABS) X(NEG) X(SIGN) X(FLOOR) X(CEIL) X(ROUND) \
  X(SQRT) X(RSQRT) X(RECIPROCAL) X(EXP) X(EXPM1) X(LOG) X(LOG1P) X(ERF) \
  X(SIN) X(COS) X(TAN) X(ASIN) X(ACOS) X(ATAN) X(SINH) X(COSH) X(TANH) X(ASINH) X(ACOSH) X(ATANH) \
  X(LEAKY_RELU) X(SIGMOID) X(HARD_SIGMOID) X(HARD_SWISH) X(ELU) X(SILU) X(GELU) X(GELU_TANH) \
  X(SOFTPLUS) X(SOFTSIGN) X(MISH) X(SCALED_TANH) X(THRESHOLD) X(SCALED_HARD_SWISH)
// clang-format on

#define CURVE_ENUMERATOR(id) CURVE_##id,
typedef enum { CURVES(CURVE_ENUMERATOR) } CurveKind;

typedef struct Curve {
  CurveKind kind;
  float alpha, beta;
} Curve;

typedef struct ActivationKernels {
  // `target` may be `source`.
  void (*apply)(const Curve *curve, const float *source, float *target, int64_t count);
  // In place, on rows that are `stride` elements apart.
  void (*apply_rows)(const Curve *curve, float *data, int64_t rows, int64_t count, int64_t stride);
} ActivationKernels;

ISA_DECLARE(ActivationKernels, activation_kernels);
