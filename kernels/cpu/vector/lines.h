// Walking along one row of floats, for the kernels of lines and of attention.
#pragma once

#include "kernels/cpu/lines/lines.h"
#include "kernels/cpu/vector/math.h"

// Floats are added up in runs of at most this many vectors, and the runs in double precision.
#define SUM_RUN 64

INLINE float fold_identity(Fold fold) {
  return fold == FOLD_SUM ? 0 : fold == FOLD_PRODUCT ? 1 : fold == FOLD_MAX ? -INFINITY : INFINITY;
}

INLINE Vector fold_vectors(Fold fold, Vector a, Vector b) {
  if (fold == FOLD_MAX || fold == FOLD_MIN)
    return fold == FOLD_MAX ? vector_max(a, b) : vector_min(a, b);
  return fold == FOLD_SUM ? a + b : a * b;
}

INLINE IntVector lane_numbers(void) {
  IntVector numbers;
  UNROLL
  for (int lane = 0; lane < LANES; lane++)
    numbers[lane] = lane;
  return numbers;
}

// Lanes from `count` on become `filler`.
INLINE Vector vector_fill_rest(Vector x, int count, float filler) {
  return count == LANES ? x : vector_select(lane_numbers() < count, x, vector_splat(filler));
}

// Each lane trades places with the one whose number differs by the bit `distance`.
INLINE Vector vector_exchange(Vector x, int distance) {
#if defined(__clang__)
  Vector exchanged;
  UNROLL
  for (int lane = 0; lane < LANES; lane++)
    exchanged[lane] = x[lane ^ distance];
  return exchanged;
#else
  return __builtin_shuffle(x, lane_numbers() ^ distance);
#endif
}

INLINE float fold_lanes(Fold fold, Vector x) {
  UNROLL
  for (int distance = LANES / 2; distance > 0; distance /= 2)
    x = fold_vectors(fold, x, vector_exchange(x, distance));
  return x[0];
}

// What is done to each element before it is folded.
typedef enum {
  TERM_PLAIN,
  TERM_OFFSET,
  TERM_SQUARED_OFFSET,
  TERM_EXP_OFFSET,
  TERM_EXP_BELOW, // the same, but 0 for an element that is not below the origin
} Term;

INLINE Vector term_of(Term term, Vector x, Vector origin) {
  if (term == TERM_EXP_BELOW)
    return vector_select(x < origin, vector_exp(x - origin), (Vector){0});
  if (term == TERM_PLAIN)
    return x;
  x -= origin;
  return term == TERM_OFFSET ? x : term == TERM_SQUARED_OFFSET ? x * x : vector_exp_bounded(x);
}

// The terms are also stored, unless `kept` is NULL.
INLINE float fold_run(Fold fold, Term term, const float *row, int64_t count, float origin,
                      float *kept) {
  enum { CHAINS = 4 };
  Vector parts[CHAINS];
  UNROLL
  for (int j = 0; j < CHAINS; j++)
    parts[j] = vector_splat(fold_identity(fold));
  int64_t i = 0;
  for (; i + CHAINS * LANES <= count; i += CHAINS * LANES) {
    UNROLL
    for (int j = 0; j < CHAINS; j++) {
      Vector x = term_of(term, vector_load(row + i + j * LANES), vector_splat(origin));
      if (kept)
        vector_store(kept + i + j * LANES, x);
      parts[j] = fold_vectors(fold, parts[j], x);
    }
  }
  Vector total = fold_vectors(fold, fold_vectors(fold, parts[0], parts[1]),
                              fold_vectors(fold, parts[2], parts[3]));
  for (; i < count; i += LANES) {
    int lanes = (int)min_int(count - i, LANES);
    Vector x = term_of(term, vector_load_some(row + i, lanes), vector_splat(origin));
    if (kept)
      vector_store_some(kept + i, x, lanes);
    total = fold_vectors(fold, total, vector_fill_rest(x, lanes, fold_identity(fold)));
  }
  return fold_lanes(fold, total);
}

INLINE double row_sum(Term term, const float *row, int64_t count, float origin, float *kept) {
  const int64_t run = SUM_RUN * 4 * LANES;
  double sum = 0;
  for (int64_t i = 0; i < count; i += run)
    sum +=
        fold_run(FOLD_SUM, term, row + i, min_int(count - i, run), origin, kept ? kept + i : NULL);
  return sum;
}

// These two may miss a NaN, which is enough where the row is then offset by the result.
INLINE float peak_of_lanes(Vector x) {
  UNROLL
  for (int distance = LANES / 2; distance > 0; distance /= 2)
    x = vector_at_least(x, vector_exchange(x, distance));
  return x[0];
}

INLINE float row_peak(const float *row, int64_t count) {
  Vector even = vector_splat(-INFINITY);
  Vector odd = even;
  int64_t i = 0;
  for (; i + 2 * LANES <= count; i += 2 * LANES) {
    even = vector_at_least(even, vector_load(row + i));
    odd = vector_at_least(odd, vector_load(row + i + LANES));
  }
  for (; i < count; i += LANES) {
    int lanes = (int)min_int(count - i, LANES);
    even =
        vector_at_least(even, vector_fill_rest(vector_load_some(row + i, lanes), lanes, -INFINITY));
  }
  return peak_of_lanes(vector_at_least(even, odd));
}

// target = (source - origin) * factor + shift
INLINE void row_rescale(float *target, const float *source, int64_t count, float origin,
                        float factor, float shift) {
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES)
    vector_store(target + i, (vector_load(source + i) - origin) * factor + shift);
  if (i < count)
    vector_store_part(target + i,
                      (vector_load_part(source + i, (int)(count - i)) - origin) * factor + shift,
                      (int)(count - i));
}

INLINE void scale_vector(float *target, const float *source, int64_t at, int lanes, float mean,
                         float factor, const float *scale, const float *bias) {
  Vector x = (vector_load_some(source + at, lanes) - mean) * factor;
  if (scale)
    x *= vector_load_some(scale + at, lanes);
  if (bias)
    x += vector_load_some(bias + at, lanes);
  vector_store_some(target + at, x, lanes);
}

INLINE void scale_and_shift(float *target, const float *source, int64_t count, float mean,
                            float factor, const float *scale, const float *bias) {
  int64_t i = 0;
  for (; scale && bias && i + LANES <= count; i += LANES)
    scale_vector(target, source, i, LANES, mean, factor, scale, bias);
  for (; i < count; i += LANES)
    scale_vector(target, source, i, (int)min_int(count - i, LANES), mean, factor, scale, bias);
}
