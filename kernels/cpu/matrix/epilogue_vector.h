// The epilogue inside a kernel. Bias, residual and clipping happen in registers:
//
//   Clamp clamp = epilogue_clamp(epilogue);
//   for each vector of the block:
//     vector_store_some(target, epilogue_vector(epilogue, clamp, sum, row, column, count), count);
//   epilogue_finish(epilogue, block, stride, rows, columns);
#pragma once

#include "kernels/cpu/matrix/epilogue.h"
#include "kernels/cpu/vector/vector.h"

#include <math.h>
#include <stdbool.h>

// Hides a pointer's origin. Otherwise the compiler keeps every multiple of a stride, on the stack.
INLINE float *opaque(const float *pointer) {
  __asm__ volatile("" : "+r"(pointer));
  return (float *)pointer;
}

typedef struct Clamp {
  Vector low, high;
} Clamp;

// Infinite bounds unless the curve is a clip.
INLINE Clamp epilogue_clamp(const Epilogue *epilogue) {
  bool clips = epilogue->curve.kind == CURVE_CLIP;
  return (Clamp){vector_splat(clips ? epilogue->curve.alpha : -INFINITY),
                 vector_splat(clips ? epilogue->curve.beta : INFINITY)};
}

INLINE Vector clamp_apply(Clamp clamp, Vector value) {
  return vector_at_most(vector_at_least(value, clamp.low), clamp.high);
}

// As clamp_apply. Zen 3 stalls for some 25 cycles on a tile's stores, unless each sum has passed
// through both bounds, one sum after the other; so tiles clamp even where the bounds are infinite.
INLINE Vector clamp_in_turn(Clamp clamp, Vector value) {
#if defined(BUILD_AVX2)
  __asm__ volatile("vmaxps %0, %1, %0\nvminps %0, %2, %0"
                   : "+x"(value)
                   : "x"(clamp.low), "x"(clamp.high));
  return value;
#else
  return clamp_apply(clamp, value);
#endif
}

// The bias of `count` columns, or zeros.
INLINE Vector epilogue_bias(const Epilogue *epilogue, int64_t column, int count) {
  return epilogue->bias ? vector_load_some(epilogue->bias + column, count) : (Vector){0};
}

// For a sum that already holds the bias: adds the residual, and clips.
INLINE Vector epilogue_after_bias(const Epilogue *epilogue, Clamp clamp, Vector sum, int64_t row,
                                  int64_t column, int count) {
  if (epilogue->residual)
    sum += vector_load_some(epilogue->residual + row * epilogue->residual_stride + column, count);
  return clamp_apply(clamp, sum);
}

INLINE Vector epilogue_vector(const Epilogue *epilogue, Clamp clamp, Vector sum, int64_t row,
                              int64_t column, int count) {
  sum += epilogue_bias(epilogue, column, count);
  return epilogue_after_bias(epilogue, clamp, sum, row, column, count);
}

// Applies any curve but a clip to a stored block, which should still be in the cache.
INLINE void epilogue_finish(const Epilogue *epilogue, float *block, int64_t stride, int64_t rows,
                            int64_t columns) {
  if (epilogue_needs_finish(epilogue))
    ISA_NAME(activation_kernels).apply_rows(&epilogue->curve, block, rows, columns, stride);
}
