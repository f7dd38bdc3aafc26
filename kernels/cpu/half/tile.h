// The innermost loops of the 16-bit product that keep their sums in vector registers.
// `rows` and `panels` must be constants. The instructions are spelled out, for the reason that
// kernels/cpu/matrix/tile.h gives.
#pragma once

#include "kernels/cpu/half/block.h"

#if defined(HALF_AVX512_BF16)
enum { TILE_PANELS = 4, STRIP_STEPS = 16 };
#else
enum { TILE_PANELS = 1, STRIP_STEPS = 512 / STEP_DEPTH };
#endif

#define SUMS_STRIDE ((int64_t)TILE_PANELS * PANEL_WIDTH)
// The weights of one step, in one panel.
#define STEP_BYTES ((int64_t)STEP_DEPTH * PANEL_WIDTH * 2)

typedef struct HalfTile {
  const uint16_t *input;
  const char *weights;
  int64_t panel_bytes, steps;
  float *sums;
  bool is_first; // along the depth, so that there are no sums to add to
  // Later weights, which the tiles of a strip fetch between them: `ahead_step` bytes for each step.
  uintptr_t ahead, ahead_step;
} HalfTile;

INLINE void store_sum(const HalfTile *tile, bool is_first, int row, int column, Vector sum) {
  float *target = tile->sums + row * SUMS_STRIDE + column;
  vector_store(target, is_first ? sum : sum + vector_load(target));
}

#if defined(HALF_AVX512_BF16)

#define HALF_SPEED 1.9

typedef uint32_t WordPair __attribute__((may_alias));

INLINE Vector add_pair_products(Vector sum, BitsVector a, BitsVector b) {
#if defined(BUILD_AVX512)
  __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
  sum += (Vector)(a & 0xffff0000U) * (Vector)(b & 0xffff0000U);
  sum += (Vector)(a << 16) * (Vector)(b << 16);
#endif
  return sum;
}

INLINE void half_tile(int rows, int panels, HalfTile tile) {
  Vector sums[GROUP_ROWS][TILE_PANELS] = {{{0}}};
  for (int64_t step = 0; step < tile.steps; step++, tile.input += STEP_ELEMENTS)
    for (int k = 0; k < STEP_DEPTH; k += 2, tile.weights += CACHE_LINE) {
      BitsVector weights[TILE_PANELS];
      UNROLL
      for (int panel = 0; panel < panels; panel++) {
        __builtin_prefetch((const void *)(tile.ahead + (uintptr_t)(panel * tile.panel_bytes)), 0,
                           2);
        memcpy(&weights[panel], tile.weights + panel * tile.panel_bytes, sizeof(BitsVector));
      }
      tile.ahead += tile.ahead_step / (STEP_DEPTH / 2);
      UNROLL
      for (int row = 0; row < rows; row++) {
        BitsVector pair = *(const WordPair *)(tile.input + row * STEP_DEPTH + k) + (BitsVector){0};
        UNROLL
        for (int panel = 0; panel < panels; panel++)
          sums[row][panel] = add_pair_products(sums[row][panel], pair, weights[panel]);
      }
    }
  UNROLL
  for (int i = 0; i < rows * panels; i++)
    store_sum(&tile, tile.is_first, i / panels, i % panels * PANEL_WIDTH,
              sums[i / panels][i % panels]);
}

#elif defined(HALF_NEON_BF16)

#define HALF_SPEED 3.0

// bfmmla multiplies two rows by two columns, four steps deep, and gives the rows' sums in turn.
INLINE void add_eight_columns(int rows, const HalfTile *tile, int column, uintptr_t ahead) {
  Vector sums[GROUP_ROWS / 2][4] = {{{0}}};
  const uint16_t *input = tile->input;
  const uint32_t *weights = (const uint32_t *)tile->weights + column;
  for (int64_t step = 0; step < tile->steps;
       step++, input += STEP_ELEMENTS, weights += STEP_BYTES / 4, ahead += tile->ahead_step) {
    __builtin_prefetch((const void *)ahead, 0, 2);
    uint32x4_t columns[4];
    UNROLL
    for (int i = 0; i < 4; i += 2) {
      uint32x4_t first = vld1q_u32(weights + i * 2);
      uint32x4_t second = vld1q_u32(weights + i * 2 + PANEL_WIDTH);
      __asm__ volatile("zip1 %0.4s, %2.4s, %3.4s\n\tzip2 %1.4s, %2.4s, %3.4s"
                       : "=&w"(columns[i]), "=w"(columns[i + 1])
                       : "w"(first), "w"(second));
    }
    UNROLL
    for (int pair = 0; pair < rows / 2; pair++) {
      uint16x8_t factors = vld1q_u16(input + pair * 2 * STEP_DEPTH);
      UNROLL
      for (int i = 0; i < 4; i++)
        __asm__ volatile("bfmmla %0.4s, %1.8h, %2.8h"
                         : "+w"(sums[pair][i])
                         : "w"(factors), "w"(columns[i]));
    }
  }
  UNROLL
  for (int i = 0; i < rows; i++) {
    uint64x2_t left = (uint64x2_t)sums[i / 2][i % 2 * 2];
    uint64x2_t right = (uint64x2_t)sums[i / 2][i % 2 * 2 + 1];
    int place = column + i % 2 * LANES;
    store_sum(tile, tile->is_first, i / 2 * 2, place, (Vector)vzip1q_u64(left, right));
    store_sum(tile, tile->is_first, i / 2 * 2 + 1, place, (Vector)vzip2q_u64(left, right));
  }
}

INLINE void half_tile(int rows, int panels, HalfTile tile) {
  _Pragma("GCC unroll 1") for (int column = 0; column < panels * PANEL_WIDTH; column += 8)
      add_eight_columns(rows, &tile, column, tile.ahead + (uintptr_t)column * 8);
}

#else

#define HALF_SPEED 1.7

// Inputs are at most 2 and weights 256, so this many steps sum to less than 65504.
#define STEPS_IN_F16 (64 / STEP_DEPTH)

INLINE float16x8_t add_half_product(float16x8_t sum, float16x8_t weight, float16x8_t factors,
                                    int lane) {
#define ADD_BY_LANE(lane)                                                                          \
  case lane:                                                                                       \
    __asm__ volatile("fmla %0.8h, %1.8h, %2.h[" #lane "]"                                          \
                     : "+w"(sum)                                                                   \
                     : "w"(weight), "x"(factors));                                                 \
    break;
  switch (lane) {
    ADD_BY_LANE(0)
    ADD_BY_LANE(1)
    ADD_BY_LANE(2)
    ADD_BY_LANE(3)
    ADD_BY_LANE(4)
    ADD_BY_LANE(5)
    ADD_BY_LANE(6)
  default:
    ADD_BY_LANE(7)
  }
  return sum;
}

INLINE void add_step(int rows, float16x8_t sums[GROUP_ROWS][2], const HalfTile *tile) {
  const float16_t *weights = (const float16_t *)tile->weights;
  float16x8_t factors[GROUP_ROWS];
  UNROLL
  for (int row = 0; row < rows; row++)
    factors[row] = (float16x8_t)vld1q_u16(tile->input + row * STEP_DEPTH);
  __builtin_prefetch((const void *)tile->ahead, 0, 2);
  // Each weight is loaded a step early, for cores that run in order.
  float16x8_t next = vld1q_f16(weights);
  UNROLL
  for (int i = 0; i < STEP_DEPTH * 2; i++) {
    float16x8_t weight = next;
    if (i + 1 < STEP_DEPTH * 2)
      next = vld1q_f16(weights + (i + 1) * 8);
    UNROLL
    for (int row = 0; row < rows; row++)
      sums[row][i % 2] = add_half_product(sums[row][i % 2], weight, factors[row], i / 2);
  }
}

INLINE void half_tile(int rows, int panels, HalfTile tile) {
  (void)panels;
  if (tile.is_first)
    memset(tile.sums, 0, (size_t)rows * SUMS_STRIDE * sizeof(float));
  for (; tile.steps > 0; tile.steps -= STEPS_IN_F16) {
    float16x8_t sums[GROUP_ROWS][2] = {{{0}}};
    for (int64_t left = min_int(tile.steps, STEPS_IN_F16); left > 0; left--) {
      add_step(rows, sums, &tile);
      tile.input += STEP_ELEMENTS;
      tile.weights += STEP_BYTES;
      tile.ahead += tile.ahead_step;
    }
    UNROLL
    for (int i = 0; i < rows * 2; i++) {
      float16x8_t sum = sums[i / 2][i % 2];
      store_sum(&tile, false, i / 2, i % 2 * 8, vcvt_f32_f16(vget_low_f16(sum)));
      store_sum(&tile, false, i / 2, i % 2 * 8 + LANES, vcvt_high_f32_f16(sum));
    }
  }
}

#endif
