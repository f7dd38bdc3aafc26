// Fixed-point arithmetic that gives the bits of TFLite's reference kernels.
#pragma once

#include "ir/ops.h"

// x / 2^bits, with halves rounded away from zero.
static inline int64_t shift_rounding(int64_t x, int bits) {
  int64_t half = ((int64_t)1 << bits) >> 1;
  return x < 0 ? -((half - x) >> bits) : (x + half) >> bits;
}

// The high half of the doubled product rounds half up, and the shift after it half away from zero.
static inline int64_t fixed_point_multiply(int32_t x, FixedPoint scale) {
  int32_t shifted = (int32_t)((uint32_t)x << max_int(scale.shift, 0));
  int64_t high = ((int64_t)shifted * scale.multiplier + (1 << 30)) >> 31;
  return shift_rounding(high, (int)max_int(-scale.shift, 0));
}

// A layer norm takes 16-bit x to (x 2^FIXED_NORM_BITS - mean) inverse_deviation.
#define FIXED_NORM_BITS 10
typedef struct FixedNorm {
  int32_t mean;
  FixedPoint inverse_deviation;
} FixedNorm;

// For `count` numbers, at least one. The scale of the norm's result decides what stands in for a
// variance that rounds to zero.
FixedNorm fixed_point_norm(int64_t total, uint64_t squares, int64_t count, double scale);

// Of a 16-bit number with `bits` bits of fraction, from 9 to 15. Results have 15.
int fixed_point_sigmoid(int x, int bits);
int fixed_point_tanh(int x, int bits);
