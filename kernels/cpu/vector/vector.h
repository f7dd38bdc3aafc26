// The thin layer under every kernel: float vectors of the instruction set being built for.
// Arithmetic and comparisons are C's operators; `a * b + c` is fused where the CPU can.
#pragma once

#include "kernels/cpu/isa.h"

#include <stdint.h>
#include <string.h>

#if defined(BUILD_AVX512)
#include <immintrin.h>
#define LANES 16
#define VECTOR_REGISTERS 32
#elif defined(BUILD_AVX2)
#include <immintrin.h>
#define LANES 8
#define VECTOR_REGISTERS 16
#elif defined(BUILD_NEON)
#include <arm_neon.h>
#define LANES 4
#define VECTOR_REGISTERS 32
#elif defined(GENERIC_AS_AVX512) // tests AVX-512's loop structure on any CPU
#define LANES 16
#define VECTOR_REGISTERS 32
#else
#define LANES 4
#define VECTOR_REGISTERS 16
#if defined(__SSE2__)
#define BUILD_SSE
#include <emmintrin.h>
#endif
#endif

#define CACHE_LINE 64 // bytes

#define INLINE static inline __attribute__((always_inline))
// For loops of a constant count. GCC 12 hands the request of one that can run only once to the loop
// around it.
#ifdef ROLLED_LOOPS // instrumented code takes minutes to compile once it is unrolled
#define UNROLL
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

typedef float Vector __attribute__((vector_size(LANES * 4)));
// Also the result of a comparison: all ones or all zeros in each lane.
typedef int32_t IntVector __attribute__((vector_size(LANES * 4)));
typedef float UnalignedVector __attribute__((vector_size(LANES * 4), aligned(4), may_alias));

INLINE Vector vector_splat(float value) {
  return value - (Vector){0};
}

INLINE Vector vector_load(const float *source) {
  return *(const UnalignedVector *)source;
}

INLINE void vector_store(float *target, Vector value) {
  *(UnalignedVector *)target = value;
}

// Keeps the compiler from moving the work on a vector past this point, or merging it with what
// follows.
#if defined(BUILD_AVX2) || defined(BUILD_AVX512)
#define PIN(vector) __asm__ volatile("" : "+v"(vector))
#else
#define PIN(vector) ((void)0)
#endif

#if defined(BUILD_AVX2)
INLINE __m256i first_lanes(int count) {
  return (__m256i)((IntVector){0, 1, 2, 3, 4, 5, 6, 7} < count);
}
#endif

// Without masks, a part of a vector takes several branches, which would double the code of a tile.
#if defined(BUILD_AVX512) || defined(BUILD_AVX2)
#define INLINE_IF_MASKED INLINE
#else
#define INLINE_IF_MASKED static __attribute__((noinline, unused))
#endif

// The first `count` lanes, from 0 to LANES; the rest are zero, and their memory is not touched.
INLINE_IF_MASKED Vector vector_load_part(const float *source, int count) {
#if defined(BUILD_AVX512)
  return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), source);
#elif defined(BUILD_AVX2)
  return _mm256_maskload_ps(source, first_lanes(count));
#else
  Vector value = {0};
  UNROLL
  for (int lane = 0; lane < LANES; lane++)
    if (lane < count)
      value[lane] = source[lane];
  return value;
#endif
}

INLINE_IF_MASKED void vector_store_part(float *target, Vector value, int count) {
#if defined(BUILD_AVX512)
  _mm512_mask_storeu_ps(target, (__mmask16)((1U << count) - 1), value);
#elif defined(BUILD_AVX2)
  _mm256_maskstore_ps(target, first_lanes(count), value);
#else
  UNROLL
  for (int lane = 0; lane < LANES; lane++)
    if (lane < count)
      target[lane] = value[lane];
#endif
}

// As the two above, but with a plain load or store where `count` is LANES or more.
INLINE Vector vector_load_some(const float *source, int64_t count) {
  return count >= LANES ? vector_load(source) : vector_load_part(source, (int)count);
}

INLINE void vector_store_some(float *target, Vector value, int64_t count) {
  if (count >= LANES)
    vector_store(target, value);
  else
    vector_store_part(target, value, (int)count);
}

INLINE Vector vector_select(IntVector condition, Vector if_true, Vector if_false) {
#if defined(BUILD_AVX2)
  return _mm256_blendv_ps(if_false, if_true, (__m256)condition);
#else
  return (Vector)((condition & (IntVector)if_true) | (~condition & (IntVector)if_false));
#endif
}

// The larger of the two. A NaN in `value` passes through; `bound` must not be NaN.
INLINE Vector vector_at_least(Vector value, Vector bound) {
#if defined(BUILD_AVX512)
  return _mm512_max_ps(bound, value);
#elif defined(BUILD_AVX2)
  return _mm256_max_ps(bound, value);
#elif defined(BUILD_NEON)
  return vmaxq_f32(bound, value);
#elif defined(BUILD_SSE)
  return _mm_max_ps(bound, value);
#else
  return vector_select(value < bound, bound, value);
#endif
}

INLINE Vector vector_at_most(Vector value, Vector bound) {
#if defined(BUILD_AVX512)
  return _mm512_min_ps(bound, value);
#elif defined(BUILD_AVX2)
  return _mm256_min_ps(bound, value);
#elif defined(BUILD_NEON)
  return vminq_f32(bound, value);
#elif defined(BUILD_SSE)
  return _mm_min_ps(bound, value);
#else
  return vector_select(value > bound, bound, value);
#endif
}

INLINE float vector_sum(Vector value) {
  UNROLL
  for (int width = LANES / 2; width > 0; width /= 2) {
    UNROLL
    for (int lane = 0; lane < width; lane++)
      value[lane] += value[lane + width];
  }
  return value[0];
}
