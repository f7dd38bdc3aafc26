// Vectors of complex numbers.
#pragma once

#include "kernels/cpu/vector/vector.h"

typedef struct {
  Vector real, imaginary;
} Pair;

// `root` is a real and an imaginary part.
INLINE Pair turned(Pair z, const float *root) {
  return (Pair){z.real * root[0] - z.imaginary * root[1], z.real * root[1] + z.imaginary * root[0]};
}

INLINE Pair pair_sum(Pair a, Pair b) {
  return (Pair){a.real + b.real, a.imaginary + b.imaginary};
}

INLINE Pair pair_difference(Pair a, Pair b) {
  return (Pair){a.real - b.real, a.imaginary - b.imaginary};
}

// The same sample of a signal for each lane.
INLINE Vector load_lanes(const float *const *signals, int64_t sample) {
  Vector value = {0};
  UNROLL
  for (int lane = 0; lane < LANES; lane++)
    value[lane] = signals[lane][sample];
  return value;
}
