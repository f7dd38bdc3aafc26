// Vectors of four floats, whatever the instruction set's own width.
#pragma once

#include "kernels/cpu/vector/vector.h"

typedef float Quad __attribute__((vector_size(16)));
typedef int32_t IntQuad __attribute__((vector_size(16)));

// Picks lanes of two vectors, seen as integer vectors of type `Lanes`.
#if defined(__clang__)
#define SHUFFLE(Lanes, a, b, ...) __builtin_shufflevector((Lanes)(a), (Lanes)(b), __VA_ARGS__)
#else
#define SHUFFLE(Lanes, a, b, ...) __builtin_shuffle((Lanes)(a), (Lanes)(b), (Lanes){__VA_ARGS__})
#endif
#define QUAD_SHUFFLE(a, b, ...) ((Quad)SHUFFLE(IntQuad, a, b, __VA_ARGS__))

#define QUAD_PLACE(quad, place) (4 * (quad) + (place) % 4 + (place) / 4 * LANES)
#define QUAD_PLACES(quad, w, x, y, z)                                                              \
  QUAD_PLACE(quad, w), QUAD_PLACE(quad, x), QUAD_PLACE(quad, y), QUAD_PLACE(quad, z)
#if LANES == 16
#define ALL_QUAD_PLACES(...)                                                                       \
  QUAD_PLACES(0, __VA_ARGS__), QUAD_PLACES(1, __VA_ARGS__), QUAD_PLACES(2, __VA_ARGS__),           \
      QUAD_PLACES(3, __VA_ARGS__)
#elif LANES == 8
#define ALL_QUAD_PLACES(...) QUAD_PLACES(0, __VA_ARGS__), QUAD_PLACES(1, __VA_ARGS__)
#else
#define ALL_QUAD_PLACES(...) QUAD_PLACES(0, __VA_ARGS__)
#endif

// QUAD_SHUFFLE on the first quads of two vectors, on their second quads, and so on.
#if defined(__clang__)
#define VECTOR_SHUFFLE_QUADS(a, b, ...) __builtin_shufflevector(a, b, ALL_QUAD_PLACES(__VA_ARGS__))
#else
#define VECTOR_SHUFFLE_QUADS(a, b, ...)                                                            \
  __builtin_shuffle(a, b, (IntVector){ALL_QUAD_PLACES(__VA_ARGS__)})
#endif

INLINE Quad quad_load(const void *source) {
  Quad value;
  memcpy(&value, source, sizeof value);
  return value;
}

INLINE void quad_store(void *target, Quad value) {
  memcpy(target, &value, sizeof value);
}

INLINE void quad_transpose(Quad rows[4]) {
  UNROLL
  for (int round = 0; round < 2; round++) {
    Quad a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    rows[0] = QUAD_SHUFFLE(a, c, 0, 4, 1, 5);
    rows[1] = QUAD_SHUFFLE(a, c, 2, 6, 3, 7);
    rows[2] = QUAD_SHUFFLE(b, d, 0, 4, 1, 5);
    rows[3] = QUAD_SHUFFLE(b, d, 2, 6, 3, 7);
  }
}

// A vector of quads that lie `stride` bytes apart.
INLINE Vector vector_load_quads(const char *source, int64_t stride) {
#if defined(BUILD_AVX512)
  __m512 value = _mm512_castps128_ps512(quad_load(source));
  value = _mm512_insertf32x4(value, quad_load(source + stride), 1);
  value = _mm512_insertf32x4(value, quad_load(source + 2 * stride), 2);
  return _mm512_insertf32x4(value, quad_load(source + 3 * stride), 3);
#elif defined(BUILD_AVX2)
  return _mm256_set_m128(quad_load(source + stride), quad_load(source));
#else
  Vector value;
  for (int i = 0; i < LANES / 4; i++)
    memcpy((Quad *)&value + i, source + i * stride, sizeof(Quad));
  return value;
#endif
}

// `quad_transpose` on the first quads of the four vectors, on their second quads, and so on.
INLINE void vector_transpose_quads(Vector rows[4]) {
#if defined(BUILD_AVX512) || defined(BUILD_AVX2)
#if defined(BUILD_AVX512)
#define INTERLEAVE(half, a, b) _mm512_unpack##half##_ps(a, b)
#else
#define INTERLEAVE(half, a, b) _mm256_unpack##half##_ps(a, b)
#endif
  UNROLL
  for (int round = 0; round < 2; round++) {
    Vector a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    rows[0] = INTERLEAVE(lo, a, c);
    rows[1] = INTERLEAVE(hi, a, c);
    rows[2] = INTERLEAVE(lo, b, d);
    rows[3] = INTERLEAVE(hi, b, d);
  }
#else
  for (int first = 0; first < LANES / 4; first++) {
    Quad quads[4];
    for (int i = 0; i < 4; i++)
      quads[i] = quad_load((Quad *)&rows[i] + first);
    quad_transpose(quads);
    for (int i = 0; i < 4; i++)
      quad_store((Quad *)&rows[i] + first, quads[i]);
  }
#endif
}

INLINE Quad fold_to_quad(Vector vector) {
  Quad sum = {vector[0], vector[1], vector[2], vector[3]};
  UNROLL
  for (int lane = 4; lane < LANES; lane += 4)
    sum += (Quad){vector[lane], vector[lane + 1], vector[lane + 2], vector[lane + 3]};
  return sum;
}

// The sums of the lanes of four vectors.
INLINE Quad quad_totals(const Vector vectors[4]) {
  Quad quads[4];
  UNROLL
  for (int i = 0; i < 4; i++)
    quads[i] = fold_to_quad(vectors[i]);
  quad_transpose(quads);
  return (quads[0] + quads[1]) + (quads[2] + quads[3]);
}
