// The innermost loop of the paired product, for AVX2: four rows by one panel. In each turn the
// first two steps of depth are paired, and the other two plain. The input is [turn][row][step].
#pragma once

#include "kernels/cpu/paired/scales.h"

#define PAIRED_TILE_ROWS 4
#define PAIRED_TURN 4
// The second step of every other pair is negated on both sides. Otherwise a0 a1 would pile up in
// the sums of rows that are all positive.
#define SIGN_PERIOD (2 * PAIRED_TURN)
#define NEGATED_STEP (PAIRED_TURN + 1)
// Takes the scales of two rows from one turn to the next.
#define TURN_FLIP ((Vector){1, -1, 1, 1, 1, -1, 1, 1})

// One turn of two neighbouring rows.
INLINE Vector load_turn(const float *const *sources, int64_t k) {
  return _mm256_loadu2_m128(sources[1] + k, sources[0] + k);
}

// clang-format off
#define WEIGHTS(step, first, second)                                                               \
  "vmovaps " #step "*64(%[weights]), %%ymm" #first "\n"                                            \
  "vmovaps " #step "*64+32(%[weights]), %%ymm" #second "\n"
#define INPUT(row, step, target)                                                                   \
  "vbroadcastss " #row "*16+" #step "*4(%[input]), %%ymm" #target "\n"
#define PAIR(sum, b0, b1)                                                                          \
  "vaddps %%ymm12, %%ymm" #b1 ", %%ymm14\n"                                                        \
  "vaddps %%ymm13, %%ymm" #b0 ", %%ymm15\n"                                                        \
  "vfmadd231ps %%ymm14, %%ymm15, %[" #sum "]\n"
#define PAIRED_ROW(row)                                                                            \
  INPUT(row, 0, 12) INPUT(row, 1, 13) PAIR(left##row, 8, 10) PAIR(right##row, 9, 11)
#define PLAIN_ROW(row, step)                                                                       \
  INPUT(row, step, 14)                                                                             \
  "vfmadd231ps %%ymm14, %%ymm12, %[left" #row "]\n"                                                \
  "vfmadd231ps %%ymm14, %%ymm13, %[right" #row "]\n"
#define PLAIN_STEP(step)                                                                           \
  WEIGHTS(step, 12, 13) PLAIN_ROW(0, step) PLAIN_ROW(1, step) PLAIN_ROW(2, step) PLAIN_ROW(3, step)
#define SUMS(row) [left##row] "+x"(sums[row][0]), [right##row] "+x"(sums[row][1])

// This needs all sixteen registers and nearly every issue slot. Compilers spill, and lose a third.
INLINE void paired_accumulate(Vector sums[PAIRED_TILE_ROWS][2], const float *input,
                       const Vector *weights, int64_t depth) {
  __asm__(".p2align 6\n"
          "1:\n"
          WEIGHTS(0, 8, 9) WEIGHTS(1, 10, 11)
          PAIRED_ROW(0) PAIRED_ROW(1) PAIRED_ROW(2) PAIRED_ROW(3)
          PLAIN_STEP(2) PLAIN_STEP(3)
          "add $64, %[input]\n"
          "add $256, %[weights]\n"
          "cmp %[end], %[input]\n"
          "jb 1b\n"
          : SUMS(0), SUMS(1), SUMS(2), SUMS(3), [input] "+&r"(input), [weights] "+&r"(weights)
          : [end] "r"(input + depth * PAIRED_TILE_ROWS)
          : "cc", "memory", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
}
// clang-format on
