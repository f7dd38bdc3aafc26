// TFLite's multiplication by a fixed-point scale.
#pragma once

#include "kernels/cpu/vector/bytes.h"

// A multiplier and its shift, for each lane.
typedef struct {
  IntVector multiplier, left, right, mask;
} FixedScale;

INLINE FixedScale fixed_scale(IntVector multiplier, IntVector shift) {
  IntVector right = -shift & (shift < 0);
  return (FixedScale){multiplier, shift + right, right,
                      (IntVector)((((BitsVector){0} + 1) << (BitsVector)right) - 1)};
}

// (a * b + 2^30) >> 31, for b >= 0.
INLINE IntVector doubled_high_half(IntVector a, IntVector b) {
#if defined(BUILD_AVX512)
  __m512i half = _mm512_set1_epi64(1 << 30);
  __m512i even = _mm512_mul_epi32((__m512i)a, (__m512i)b) + half;
  __m512i odd =
      _mm512_mul_epi32(_mm512_srli_epi64((__m512i)a, 32), _mm512_srli_epi64((__m512i)b, 32)) + half;
  return (IntVector)_mm512_mask_blend_epi32(0xaaaa, _mm512_srli_epi64(even, 31),
                                            _mm512_slli_epi64(odd, 1));
#elif defined(BUILD_AVX2)
  __m256i half = _mm256_set1_epi64x(1 << 30);
  __m256i even = _mm256_mul_epi32((__m256i)a, (__m256i)b) + half;
  __m256i odd =
      _mm256_mul_epi32(_mm256_srli_epi64((__m256i)a, 32), _mm256_srli_epi64((__m256i)b, 32)) + half;
  return (IntVector)_mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd),
                                       0xaa);
#elif defined(BUILD_NEON)
  return vqrdmulhq_s32(a, b);
#else
  for (int lane = 0; lane < LANES; lane++)
    a[lane] = (int32_t)(((int64_t)a[lane] * b[lane] + (1 << 30)) >> 31);
  return a;
#endif
}

INLINE IntVector multiply_fixed(IntVector sum, const FixedScale *scale) {
  IntVector high =
      doubled_high_half((IntVector)((BitsVector)sum << (BitsVector)scale->left), scale->multiplier);
  return (high >> scale->right) - ((high & scale->mask) > (scale->mask >> 1) - (high >> 31));
}

typedef uint64_t LongVector __attribute__((vector_size(LANES * 4)));

// A scale whose shift is negative, for which the two roundings can be done as one.
typedef struct {
  IntVector multipliers[2]; // x86 multiplies the even lanes, and then the odd ones
  LongVector halves[2];
  IntVector shift;
} ShrinkingScale;

INLINE ShrinkingScale shrinking_scale(IntVector multiplier, IntVector shift) {
  // The high half of a product is still to be shifted right by this.
  IntVector rest = ~shift & (shift < 0);
  LongVector halves = (LongVector)(((BitsVector){0} + 1) << (BitsVector)rest);
  return (ShrinkingScale){
      {multiplier, (IntVector)((LongVector)multiplier >> 32)},
      {((halves & UINT32_MAX) << 31) + (1 << 30), (halves >> 32 << 31) + (1 << 30)},
      rest};
}

// As `multiply_fixed`. Unless it `minds_negatives`, a result below zero may be one too high.
INLINE IntVector multiply_shrinking(IntVector sum, const ShrinkingScale *scale,
                                    bool minds_negatives) {
#if defined(BUILD_NEON)
  IntVector high = vqrdmulhq_s32(sum, scale->multipliers[0]);
  return vrshlq_s32(minds_negatives ? high + (high >> 31) : high, ~scale->shift);
#else
  LongVector products[] = {(LongVector)sum, (LongVector)sum >> 32};
  UNROLL
  for (int i = 0; i < 2; i++) {
    LongVector lanes = products[i];
#if defined(BUILD_AVX512)
    products[i] = (LongVector)_mm512_mul_epi32((__m512i)lanes, (__m512i)scale->multipliers[i]);
#elif defined(BUILD_AVX2)
    products[i] = (LongVector)_mm256_mul_epi32((__m256i)lanes, (__m256i)scale->multipliers[i]);
#else
    for (int lane = 0; lane < LANES; lane += 2)
      products[i][lane / 2] = (uint64_t)((int64_t)sum[lane + i] * scale->multipliers[i][lane]);
#endif
    products[i] += minds_negatives ? scale->halves[i] - (lanes & BIT(31)) : scale->halves[i];
  }
#if defined(BUILD_AVX2)
  return (IntVector)_mm256_srav_epi32(
      _mm256_blend_epi32((__m256i)(products[0] >> 32), (__m256i)products[1], 0xaa),
      (__m256i)scale->shift);
#else
  return (IntVector)(products[0] >> 32 | (products[1] & ~(uint64_t)UINT32_MAX)) >> scale->shift;
#endif
#endif
}
