// Which rows and columns can be paired, and the powers of two that bring them to like norms.
#pragma once

#include "kernels/cpu/vector/math.h"

// Scales and their products stay normal floats for mean squares between these.
#define LEAST_SQUARE 0x1p-100F
#define GREATEST_SQUARE 0x1p100F
// This lets the error grow by a factor of 16 at most.
#define LEAST_WEIGHTED_SHARE 0x1p-8F

// A power of two within a factor of the square root of 2 from the root of each mean square.
INLINE Vector rough_root(Vector square) {
  IntVector halved = (((IntVector)square >> FLOAT_FRACTION_BITS) + FLOAT_EXPONENT_BIAS + 1) >> 1;
  return (Vector)(halved << FLOAT_FRACTION_BITS);
}

INLINE IntVector is_in_range(Vector square) {
  return (square >= LEAST_SQUARE) & (square <= GREATEST_SQUARE);
}

INLINE IntVector is_plain_column(Vector norm) {
  return ~is_in_range(norm * norm) & (norm != 0);
}

// The scales of a vector of columns with these norms, and what undoes them: 0 for a column that
// is all zeros or must be multiplied plainly. False if there is one of the second kind.
INLINE bool find_column_scales(Vector norm, Vector *scale, Vector *unscale) {
  IntVector usable = is_in_range(norm * norm);
  Vector root = vector_select(usable, rough_root(norm * norm), vector_splat(1));
  *scale = 1 / root;
  *unscale = (Vector)((IntVector)root & usable);
  return !vector_any(is_plain_column(norm));
}

static inline bool is_all_zero(const float *source, int64_t depth) {
  IntVector any = {0};
  for (int64_t k = 0; k < depth; k += LANES)
    any |= vector_load_some(source + k, depth - k) != 0;
  return !vector_any(any);
}

#if defined(BUILD_AVX2)
// The sums of each of four vectors' lower half, and then those of its upper half.
INLINE Vector sum_halves(const Vector parts[4]) {
  return _mm256_hadd_ps(_mm256_hadd_ps(parts[0], parts[1]), _mm256_hadd_ps(parts[2], parts[3]));
}

// The sum of each vector.
INLINE Vector sum_each(const Vector parts[LANES]) {
  Vector low = sum_halves(parts);
  Vector high = sum_halves(parts + 4);
  return _mm256_permute2f128_ps(low, high, 0x20) + _mm256_permute2f128_ps(low, high, 0x31);
}
#endif
