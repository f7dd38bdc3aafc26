// Sigmoid and tanh are quotients of e^-|x|. Numbers have 15 bits of fraction unless said otherwise,
// and 1 is the largest of them.
#include "interp/fixed_point.h"

#include <math.h>

#define ONE INT16_MAX

static int saturate(int64_t x) {
  return (int)clamp_int(x, INT16_MIN, INT16_MAX);
}

// Halves round up.
static int times(int a, int b) {
  return (a * b + (1 << 14)) >> 15;
}

// e^-x for x in (0, 1/4], by five terms of its series around 1/8.
static int small_decay(int x) {
  enum { EIGHTH = 4096, THIRD = 10923, DECAY_OF_EIGHTH = 28918 };
  int offset = EIGHTH - x;
  int square = times(offset, offset);
  int high_terms = (int)shift_rounding(times(square, square), 2) + times(square, offset);
  int series = offset + (int)shift_rounding(times(high_terms, THIRD) + square, 1);
  return saturate(DECAY_OF_EIGHTH + times(DECAY_OF_EIGHTH, series));
}

// e^-x for a positive x with `bits` of fraction. Each bit of its whole quarters is one more factor:
// e^-1/4, e^-1/2, e^-1 and so on.
static int decay(int x, int bits) {
  static const int factors[] = {25520, 19875, 12055, 4435, 600, 11};
  int quarters = (x - 1) >> (bits - 2);
  if (quarters >> COUNT_OF(factors))
    return 0;
  int result = small_decay((x - (quarters << (bits - 2))) << (15 - bits));
  for (int i = 0; i < COUNT_OF(factors); i++)
    result = quarters >> i & 1 ? times(result, factors[i]) : result;
  return result;
}

// 2 / (1 + x) with 13 bits of fraction, by three Newton steps from the line 48/17 - 32/17 mean.
static int reciprocal_of_mean(int x) {
  enum { INTERCEPT = 23130, SLOPE = -15420 };
  int mean = (x + ONE + 1) / 2;
  int estimate = INTERCEPT + times(mean, SLOPE);
  for (int step = 0; step < 3; step++)
    estimate += 4 * times(estimate, (1 << 13) - times(mean, estimate));
  return estimate;
}

int fixed_point_sigmoid(int x, int bits) {
  if (x == 0)
    return 1 << 14;
  int upper = saturate(2L * reciprocal_of_mean(decay(x < 0 ? -x : x, bits)));
  return x < 0 ? ONE - upper : upper;
}

int fixed_point_tanh(int x, int bits) {
  if (x == 0)
    return 0;
  int upper = saturate(4L * (reciprocal_of_mean(decay(x < 0 ? -x : x, bits - 1)) - (1 << 13)));
  return x < 0 ? -upper : upper;
}

static int64_t wide_times(int64_t a, int64_t b) {
  return (a * b + (1 << 30)) >> 31;
}

// 1 / sqrt(x), and 1 for an x below 1. Powers of four bring x to [1/4, 1) with 28 bits of fraction,
// where five Newton steps start from 1.
static FixedPoint inverse_root(int32_t x) {
  enum { WIDE_ONE = 1 << 28, ROOT_OF_HALF = 1518500250 };
  if (x <= 1)
    return (FixedPoint){INT32_MAX};
  int shift = -11;
  for (; x >= 2 * WIDE_ONE; x /= 4)
    shift--;
  for (; x < WIDE_ONE / 2; x *= 4)
    shift++;
  int64_t half = shift_rounding(x / 2, 1);
  int64_t root = WIDE_ONE;
  for (int step = 0; step < 5; step++) {
    int64_t cube = 64 * wide_times(wide_times(root, root), root);
    root = 8 * (wide_times(3L * WIDE_ONE / 2, root) - wide_times(half, cube));
  }
  root = wide_times(root, ROOT_OF_HALF) << max_int(shift, 0);
  return (FixedPoint){(int32_t)root, (int32_t)min_int(shift, 0)};
}

FixedNorm fixed_point_norm(int64_t total, uint64_t squares, int64_t count, double scale) {
  enum { UNIT = 1 << FIXED_NORM_BITS, SQUARED_UNIT = UNIT * UNIT, RESULT_BITS = 12 };
  int64_t mean = total / count * UNIT + total % count * UNIT / count;
  int64_t variance = ((int64_t)squares * (SQUARED_UNIT / count) - mean * mean) / SQUARED_UNIT;
  if (variance < 1)
    variance = (int64_t)fmin(fmax(ldexp(scale, -RESULT_BITS) * 10000, 1), INT32_MAX);
  return (FixedNorm){(int32_t)mean, inverse_root((int32_t)variance)};
}
