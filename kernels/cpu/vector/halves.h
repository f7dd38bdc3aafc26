// Vectors of floats from and to f16 and bf16 in memory. Stores round to nearest even.
#pragma once

#include "kernels/cpu/vector/math.h"

typedef uint16_t Halves __attribute__((vector_size(LANES * 2), aligned(2), may_alias));

INLINE Vector load_bf16(const void *source) {
#if defined(BUILD_AVX512)
  return (Vector)((BitsVector)_mm512_cvtepu16_epi32(_mm256_loadu_si256(source)) << 16);
#elif defined(BUILD_AVX2)
  return (Vector)((BitsVector)_mm256_cvtepu16_epi32(_mm_loadu_si128(source)) << 16);
#elif defined(BUILD_NEON)
  return (Vector)vshll_n_u16(vld1_u16(source), 16);
#else
  return (Vector)(__builtin_convertvector(*(const Halves *)source, BitsVector) << 16);
#endif
}

INLINE void store_bf16(void *target, Vector x) {
  BitsVector bits = (BitsVector)x;
  Vector rounded = (Vector)(bits + 0x7fff + (bits >> 16 & 1));
  bits = (BitsVector)vector_select(vector_is_nan(x), vector_splat(NAN), rounded);
  *(Halves *)target = __builtin_convertvector(bits >> 16, Halves);
}

INLINE Vector load_f16(const void *source) {
#if defined(BUILD_AVX512)
  return _mm512_cvtph_ps(_mm256_loadu_si256(source));
#elif defined(BUILD_AVX2)
  return _mm256_cvtph_ps(_mm_loadu_si128(source));
#elif defined(BUILD_NEON)
  return vcvt_f32_f16(vld1_f16(source));
#else
  // Moves the fields into place, then corrects the exponent's bias.
  BitsVector bits = (BitsVector)load_bf16(source);
  Vector x = (Vector)((bits & 0x80000000U) | (bits & 0x7fff0000U) >> 3) * 0x1p112F;
  return (Vector)((IntVector)x | ((vector_abs(x) >= 0x1p16F) & 0x7f800000));
#endif
}

INLINE void store_f16(void *target, Vector x) {
#if defined(BUILD_AVX512)
  _mm256_storeu_si256(target, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(BUILD_AVX2)
  _mm_storeu_si128(target, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(BUILD_NEON)
  vst1_f16(target, vcvt_f16_f32(x));
#else
  // Adding 2^13 times the leading bit rounds the magnitude, and leaves its significand in the low
  // bits of the sum.
  Vector magnitude = vector_at_most(vector_abs(x), vector_splat(0x1p16F));
  Vector smallest_normal = vector_splat(0x1p-14F);
  BitsVector leading = (BitsVector)vector_at_least(magnitude, smallest_normal) & 0x7f800000U;
  Vector rounder = (Vector)leading * 0x1p13F;
  BitsVector bits = ((leading - (BitsVector)smallest_normal) >> 13) +
                    ((BitsVector)(magnitude + rounder) - (BitsVector)rounder);
  bits = (bits & 0x7fff) | ((BitsVector)vector_is_nan(x) & 0x7e00) | ((BitsVector)x >> 16 & 0x8000);
  *(Halves *)target = __builtin_convertvector(bits, Halves);
#endif
}
