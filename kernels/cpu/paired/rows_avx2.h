// The innermost loop of the row-paired product, for AVX2: four or five rows by one panel. A turn is
// eight steps of depth, and the input is [turn][row][step]. Each two steps are paired for one of
// the panel's two vectors, left and right by turns, and plain for the other. Steps 0 to 3 add
// (a0 + b1) (a1 + b0), and steps 4 to 7 subtract (a0 - b1) (a1 - b0).
#pragma once

#include "kernels/cpu/paired/fetcher.h"
#include "kernels/cpu/paired/scales.h"

#define SHORT_TILE 4
#define TALL_TILE 5
// The cache lines of the panel that a turn fetches.
#define TURN_FETCHES 1

#define MULTIPLICATIONS 0.75
#define TILE_TIME 0.8

typedef Vector RowSums[TALL_TILE][2];

INLINE Vector swap_halves(Vector x) {
  return _mm256_permute2f128_ps(x, x, 1);
}

// The sums of four vectors, in each quad.
INLINE Vector sum_rows(const Vector parts[4]) {
  Vector halves = sum_halves(parts);
  return halves + swap_halves(halves);
}

// Minus the terms that belong to each of four rows alone, from the products of its steps with the
// odd ones.
INLINE Vector input_excess(const Vector neighbours[4], int side) {
  Vector first = side ? _mm256_unpackhi_ps(neighbours[0], neighbours[1])
                      : _mm256_unpacklo_ps(neighbours[0], neighbours[1]);
  Vector second = side ? _mm256_unpackhi_ps(neighbours[2], neighbours[3])
                       : _mm256_unpacklo_ps(neighbours[2], neighbours[3]);
  Vector pairs = _mm256_shuffle_ps(first, second, _MM_SHUFFLE(1, 0, 1, 0));
  return swap_halves(pairs) - pairs;
}

// The terms that belong to a vector of columns alone, in one turn.
INLINE Vector weight_excess(const Vector turn[LANES], int side) {
  return turn[2 * side] * turn[2 * side + 1] - turn[2 * side + 4] * turn[2 * side + 5];
}

// clang-format off
#define LOAD(step, side, target) "vmovaps " #step "*64+" #side "*32-128(%[weights]), " target "\n"
#define FACTOR(row, step, target) "vbroadcastss " #row "*32+" #step "*4-64(%[input]), " target "\n"
#define MIXED_ROW(row, first, second, paired, plain, join, gather)                                  \
  FACTOR(row, first, "%%ymm4") FACTOR(row, second, "%%ymm5")                                       \
  "vfmadd231ps %%ymm3, %%ymm5, %[sum" #row #plain "]\n"                                            \
  "vfmadd231ps %%ymm2, %%ymm4, %[sum" #row #plain "]\n"                                            \
  join " %%ymm0, %%ymm5, %%ymm5\n"                                                                 \
  join " %%ymm1, %%ymm4, %%ymm4\n"                                                                 \
  gather " %%ymm4, %%ymm5, %[sum" #row #paired "]\n"
#define SHORT_ROWS(X, ...) X(0, __VA_ARGS__) X(1, __VA_ARGS__) X(2, __VA_ARGS__) X(3, __VA_ARGS__)
#define TALL_ROWS(X, ...) SHORT_ROWS(X, __VA_ARGS__) X(4, __VA_ARGS__)
#define PAIR_STEPS(height, first, second, paired, plain, ...)                                      \
  LOAD(first, plain, "%%ymm2") LOAD(second, paired, "%%ymm1")                                      \
  LOAD(second, plain, "%%ymm3") LOAD(first, paired, "%%ymm0")                                      \
  height##_ROWS(MIXED_ROW, first, second, paired, plain, __VA_ARGS__)
// The pointers are offset so that more displacements take one byte.
#define TURNS(height)                                                                              \
  ".p2align 6\n"                                                                                   \
  "1:\n"                                                                                           \
  PAIR_STEPS(height, 0, 1, 0, 1, "vaddps", "vfmadd231ps")                                          \
  PAIR_STEPS(height, 2, 3, 1, 0, "vaddps", "vfmadd231ps")                                          \
  FETCH_AHEAD                                                                                      \
  PAIR_STEPS(height, 4, 5, 0, 1, "vsubps", "vfnmadd231ps")                                         \
  PAIR_STEPS(height, 6, 7, 1, 0, "vsubps", "vfnmadd231ps")                                         \
  "add %[bytes], %[input]\n"                                                                       \
  "add $512, %[weights]\n"                                                                         \
  "cmp %[end], %[weights]\n"                                                                       \
  "jb 1b\n"
#define ROW_SUMS(row, sums) [sum##row##0] "+x"((sums)[row][0]), [sum##row##1] "+x"((sums)[row][1]),
#define ACCUMULATE(height)                                                                         \
  __asm__(TURNS(height)                                                                            \
          : height##_ROWS(ROW_SUMS, sums) [input] "+&r"(input), [weights] "+&r"(weights),          \
            [ahead] "+&r"(fetcher->address)                                                        \
          : [end] "r"(end), [step] "r"(fetcher->step), [bytes] "i"(height##_TILE * 32)             \
          : "cc", "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5")

// This needs all sixteen registers and nearly every issue slot; compilers spill. The order matters:
// with each addition right after its own multiplication, it is a tenth slower.
INLINE void accumulate_rows(int height, RowSums sums, const Vector *input, const Vector (*steps)[2],
                            int64_t turns, Fetcher *fetcher) {
  input += 2;
  const Vector *weights = steps[2];
  const Vector *end = weights + turns * LANES * 2;
  if (height == SHORT_TILE)
    ACCUMULATE(SHORT);
  else
    ACCUMULATE(TALL);
}
// clang-format on
