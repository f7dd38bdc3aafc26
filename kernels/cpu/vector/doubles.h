// Elementary functions of f64, each within a few units in the last place.
#pragma once

#include "kernels/cpu/vector/math.h"

#define DOUBLE_LANES (LANES / 2)
#define DOUBLE_FRACTION_BITS 52
#define DOUBLE_EXPONENT_BIAS 1023

typedef double Doubles __attribute__((vector_size(sizeof(Vector))));
typedef uint64_t DoubleBits __attribute__((vector_size(sizeof(Vector))));

// `condition` is a comparison of doubles.
#define DOUBLES_SELECT(condition, if_true, if_false)                                               \
  ((Doubles)vector_select((IntVector)(condition), (Vector)(if_true), (Vector)(if_false)))

INLINE Doubles doubles_from_floats(const float *source) {
  Doubles x;
  UNROLL
  for (int lane = 0; lane < DOUBLE_LANES; lane++)
    x[lane] = source[lane];
  return x;
}

INLINE void doubles_to_floats(float *target, Doubles x) {
  typedef float Half __attribute__((vector_size(sizeof(Vector) / 2), aligned(4), may_alias));
  *(Half *)target = __builtin_convertvector(x, Half);
}

INLINE Doubles doubles_clamp(Doubles x, double low, double high) {
  x = DOUBLES_SELECT(x < low, low + (Doubles){0}, x);
  return DOUBLES_SELECT(x > high, high + (Doubles){0}, x);
}

// Returns e^r - 1, where x = n ln 2 + r. `power` is 2^(n + offset), which must be a normal number.
INLINE Doubles doubles_exp_parts(Doubles x, Doubles offset, Doubles *power) {
  const double ln2_high = 0x1.62e42feep-1;
  const double ln2_low = 0x1.a39ef35793c76p-33;
  Doubles rounder = offset + (DOUBLE_ROUNDER + DOUBLE_EXPONENT_BIAS);
  Doubles shifted = x * M_LOG2E + rounder;
  *power = (Doubles)((DoubleBits)shifted << DOUBLE_FRACTION_BITS);
  Doubles multiple = shifted - rounder;
  Doubles r = x - multiple * ln2_high - multiple * ln2_low;
  // Taylor's series, two terms at a time.
  Doubles square = r * r;
  Doubles sum = {0};
  double factorial = 6227020800; // of 13
  UNROLL
  for (int n = 13; n > 1; factorial /= n * (n - 1), n -= 2)
    sum = sum * square + (r * (1 / factorial) + n / factorial);
  return r + square * sum;
}

// Scaling in two steps reaches both the subnormal and the largest numbers.
INLINE Doubles doubles_exp(Doubles x) {
  const Doubles zero = {0};
  Doubles power;
  Doubles part = doubles_exp_parts(doubles_clamp(x, -750, 710),
                                   DOUBLES_SELECT(x < 0, zero + 64, zero - 64), &power);
  return (part + 1) * power * DOUBLES_SELECT(x < 0, zero + 0x1p-64, zero + 0x1p64);
}

INLINE Doubles doubles_sigmoid(Doubles x) {
  Doubles e = doubles_exp((Doubles)((DoubleBits)x | 1ULL << 63));
  return DOUBLES_SELECT(x < 0, e, (Doubles){0} + 1) / (1 + e);
}

INLINE Doubles doubles_tanh(Doubles x) {
  Doubles power;
  Doubles part = doubles_exp_parts(2 * doubles_clamp(x, -20, 20), (Doubles){0}, &power);
  Doubles growth = power * part + (power - 1);
  return (Doubles)((DoubleBits)(growth / (growth + 2)) | ((DoubleBits)x & 1ULL << 63));
}
