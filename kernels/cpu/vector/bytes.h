// Moves groups of 16 bytes to and from vectors of 32-bit lanes, and rounds floats to bytes.
#pragma once

#include "kernels/cpu/integer/integer.h"
#include "kernels/cpu/vector/math.h"

#define GROUP 16
#define GROUP_VECTORS (GROUP / LANES)
#define FOR_EACH_PART(part) UNROLL for (int part = 0; (part) < GROUP_VECTORS; (part)++)

typedef uint8_t ByteVector __attribute__((vector_size(GROUP)));
// Unsigned, so that they wrap around.
typedef uint16_t Shorts __attribute__((vector_size(LANES * 4)));
typedef int32_t UnalignedIntVector __attribute__((vector_size(LANES * 4), aligned(1), may_alias));

typedef struct Words {
  IntVector parts[GROUP_VECTORS];
} Words;

INLINE IntVector ints_load(const void *source) {
  return *(const UnalignedIntVector *)source;
}

INLINE void ints_store(void *target, IntVector value) {
  *(UnalignedIntVector *)target = value;
}

// These wrap around.
INLINE IntVector ints_add(IntVector a, IntVector b) {
  return (IntVector)((BitsVector)a + (BitsVector)b);
}

INLINE IntVector ints_times(IntVector a, int32_t factor) {
  return (IntVector)((BitsVector)a * (uint32_t)factor);
}

INLINE Vector ints_to_floats(IntVector value) {
  return __builtin_convertvector(value, Vector);
}

INLINE IntVector ints_clamp(IntVector value, int32_t low, int32_t high) {
#if defined(BUILD_AVX512)
  return (IntVector)_mm512_min_epi32(_mm512_max_epi32((__m512i)value, _mm512_set1_epi32(low)),
                                     _mm512_set1_epi32(high));
#elif defined(BUILD_AVX2)
  return (IntVector)_mm256_min_epi32(_mm256_max_epi32((__m256i)value, _mm256_set1_epi32(low)),
                                     _mm256_set1_epi32(high));
#elif defined(BUILD_NEON)
  return vminq_s32(vmaxq_s32(value, vdupq_n_s32(low)), vdupq_n_s32(high));
#else
  return (value & (value >= low) & (value <= high)) | (low & (value < low)) |
         (high & (value > high));
#endif
}

// The first `count` bytes, or all if it is GROUP or more.
INLINE ByteVector bytes_load(const uint8_t *source, int64_t count) {
  ByteVector bytes = {0};
  if (count >= GROUP) {
    memcpy(&bytes, source, GROUP);
    return bytes;
  }
#if defined(BUILD_AVX512)
  return (ByteVector)_mm_maskz_loadu_epi8((__mmask16)(BIT(count) - 1), source);
#else
  uint64_t half = 0;
  uint64_t rest = 0;
  for (int64_t i = count - 1; i >= (count & 8); i--)
    rest = rest << 8 | source[i];
  if (count & 8)
    memcpy(&half, source, 8);
  typedef uint64_t Halves __attribute__((vector_size(GROUP)));
  return (ByteVector)(Halves){count & 8 ? half : rest, count & 8 ? rest : 0};
#endif
}

INLINE void bytes_store(uint8_t *target, ByteVector bytes, int64_t count) {
  if (count >= GROUP) {
    memcpy(target, &bytes, GROUP);
    return;
  }
#if defined(BUILD_AVX512)
  _mm_mask_storeu_epi8(target, (__mmask16)(BIT(count) - 1), (__m128i)bytes);
#else
  typedef uint64_t Halves __attribute__((vector_size(GROUP)));
  uint64_t rest = ((Halves)bytes)[0];
  if (count & 8) {
    memcpy(target, &rest, 8);
    rest = ((Halves)bytes)[1];
  }
  for (int64_t i = count & 8; i < count; i++, rest >>= 8)
    target[i] = (uint8_t)rest;
#endif
}

INLINE Words bytes_widen(ByteVector bytes) {
#if defined(BUILD_AVX512)
  return (Words){{(IntVector)_mm512_cvtepu8_epi32((__m128i)bytes)}};
#elif defined(BUILD_AVX2)
  return (Words){{(IntVector)_mm256_cvtepu8_epi32((__m128i)bytes),
                  (IntVector)_mm256_cvtepu8_epi32(_mm_srli_si128((__m128i)bytes, 8))}};
#elif defined(BUILD_NEON)
  uint16x8_t low = vmovl_u8(vget_low_u8(bytes));
  uint16x8_t high = vmovl_high_u8(bytes);
  return (Words){{(IntVector)vmovl_u16(vget_low_u16(low)), (IntVector)vmovl_high_u16(low),
                  (IntVector)vmovl_u16(vget_low_u16(high)), (IntVector)vmovl_high_u16(high)}};
#elif defined(BUILD_SSE)
  __m128i zero = {0};
  __m128i low = _mm_unpacklo_epi8((__m128i)bytes, zero);
  __m128i high = _mm_unpackhi_epi8((__m128i)bytes, zero);
  return (Words){
      {(IntVector)_mm_unpacklo_epi16(low, zero), (IntVector)_mm_unpackhi_epi16(low, zero),
       (IntVector)_mm_unpacklo_epi16(high, zero), (IntVector)_mm_unpackhi_epi16(high, zero)}};
#else
  Words words;
  for (int i = 0; i < GROUP; i++)
    words.parts[i / LANES][i % LANES] = bytes[i];
  return words;
#endif
}

#if defined(BUILD_AVX2)
// The two steps of `bytes_narrow`. In between, the numbers are out of order.
INLINE __m256i shorts_pack(Words words) {
  return _mm256_packs_epi32((__m256i)words.parts[0], (__m256i)words.parts[1]);
}

INLINE ByteVector shorts_narrow(__m256i shorts) {
  __m256i bytes = _mm256_shuffle_epi8(shorts, _mm256_set1_epi64x(0x0e0c0a0806040200));
  return (ByteVector)_mm_unpacklo_epi32(_mm256_castsi256_si128(bytes),
                                        _mm256_extracti128_si256(bytes, 1));
}
#endif

// The low byte of each lane, which lies between -128 and 255.
INLINE ByteVector bytes_narrow(Words words) {
#if defined(BUILD_AVX512)
  return (ByteVector)_mm512_cvtepi32_epi8((__m512i)words.parts[0]);
#elif defined(BUILD_AVX2)
  return shorts_narrow(shorts_pack(words));
#elif defined(BUILD_NEON)
  return vuzp1q_u8((uint8x16_t)vuzp1q_u16((uint16x8_t)words.parts[0], (uint16x8_t)words.parts[1]),
                   (uint8x16_t)vuzp1q_u16((uint16x8_t)words.parts[2], (uint16x8_t)words.parts[3]));
#elif defined(BUILD_SSE)
  __m128i low = _mm_packs_epi32((__m128i)words.parts[0], (__m128i)words.parts[1]);
  __m128i high = _mm_packs_epi32((__m128i)words.parts[2], (__m128i)words.parts[3]);
  return (ByteVector)_mm_packus_epi16(low & _mm_set1_epi16(UINT8_MAX),
                                      high & _mm_set1_epi16(UINT8_MAX));
#else
  ByteVector bytes;
  for (int i = 0; i < GROUP; i++)
    bytes[i] = (uint8_t)words.parts[i / LANES][i % LANES];
  return bytes;
#endif
}

// What a part of widened, flipped bytes stands for.
INLINE Vector term_value(ByteTerm term, IntVector part) {
  return ints_to_floats(part - term.zero_point) * term.scale;
}

// Clips, rounds and adds the zero point. NaN gives the lower limit.
INLINE IntVector result_round(ByteResult result, Vector value) {
  Vector low = vector_splat((float)result.low);
  Vector high = vector_splat((float)result.high);
#if defined(BUILD_NEON)
  value = vminnmq_f32(vmaxnmq_f32(value, low), high);
  return (result.half_away ? vcvtaq_s32_f32(value) : vcvtnq_s32_f32(value)) + result.zero_point;
#else
  // With the operands this way round, it is the bound that passes through.
  value = vector_at_most(high, vector_at_least(low, value));
  if (result.half_away)
    return __builtin_convertvector(value + vector_with_sign(vector_splat(0x1.fffffep-2F), value),
                                   IntVector) +
           result.zero_point;
  return (IntVector)(value + FLOAT_ROUNDER) +
         (result.zero_point - (IntVector)vector_splat(FLOAT_ROUNDER));
#endif
}

// `result_round` and `bytes_narrow` of a group.
INLINE ByteVector result_bytes(ByteResult result, const Vector *values) {
  Words words;
#if defined(BUILD_AVX2)
  // The lower limit and the zero point cost half as much on 16 bits. NaN must give that limit too.
  if (!result.half_away) {
    FOR_EACH_PART(part)
      words.parts[part] = (IntVector)_mm256_cvtps_epi32(
          vector_at_most(values[part], vector_splat((float)result.high)));
    __m256i shorts = _mm256_max_epi16(shorts_pack(words), _mm256_set1_epi16((int16_t)result.low));
    return shorts_narrow(_mm256_add_epi16(shorts, _mm256_set1_epi16((int16_t)result.zero_point)));
  }
#endif
  FOR_EACH_PART(part)
    words.parts[part] = result_round(result, values[part]);
  return bytes_narrow(words);
}
