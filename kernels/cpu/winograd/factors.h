// The constant factors of a Cook-Toom transform. NEON multiplies by one lane of a register, so four
// factors share one, and all stay in registers. Indexes must be constants.
#pragma once

#include "kernels/cpu/matrix/tile.h"

#define MOST_FACTORS 112

// NEON's multiply-add overwrites its sum, so a sum that starts from a value in use takes a copy.
#if defined(BUILD_NEON)
#define OVERWRITES_SUM true
#else
#define OVERWRITES_SUM false
#endif

typedef struct Factors {
  float values[MOST_FACTORS];
  Vector lanes[MOST_FACTORS / LANES];
} Factors;

// Call it once the first `count` values are set.
INLINE void factors_load(Factors *factors, int count) {
#if defined(BUILD_NEON)
  UNROLL
  for (int i = 0; i < MOST_FACTORS / LANES; i++) {
    if (i * LANES >= count)
      break;
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
      factors->lanes[i][lane] = i * LANES + lane < count ? factors->values[i * LANES + lane] : 0;
  }
#else
  (void)factors, (void)count;
#endif
}

INLINE Vector factors_times(const Factors *factors, int index, Vector x) {
#if defined(BUILD_NEON)
  if (factors->values[index] == 1)
    return x;
#define TIMES_LANE(lane)                                                                           \
  __asm__ volatile("fmul %0.4s, %1.4s, %2.s[" #lane "]"                                            \
                   : "=w"(x)                                                                       \
                   : "w"(x), "w"(factors->lanes[index / LANES]))
  if (index % LANES == 0)
    TIMES_LANE(0);
  else if (index % LANES == 1)
    TIMES_LANE(1);
  else if (index % LANES == 2)
    TIMES_LANE(2);
  else
    TIMES_LANE(3);
  return x;
#else
  return factors->values[index] * x;
#endif
}

INLINE Vector factors_add(const Factors *factors, int index, Vector x, Vector sum) {
#if defined(BUILD_NEON)
  if (factors->values[index] != 1 && factors->values[index] != -1)
    return add_product_by_lane(sum, x, factors->lanes[index / LANES], index % LANES);
#endif
  return sum + factors->values[index] * x;
}
