// The innermost loop of the float matrix product: a tile of sums that stays in registers.
// `rows` and `vectors` must be constants, so that the loops over them unroll.
#pragma once

#include "kernels/cpu/matrix/matrix.h"
#include "kernels/cpu/vector/vector.h"
#include "support/numbers.h"

#define PANEL_VECTORS (PANEL_WIDTH / LANES)
// The width of a tile of TILE_ROWS rows, and the most that a tile of fewer rows takes.
#define TILE_VECTORS (VECTOR_REGISTERS == 32 ? 4 : 2)
#define TILE_COLUMNS ((int64_t)TILE_VECTORS * LANES)
#define MOST_VECTORS 8
// The steps of depth in one turn of the loop.
#define TILE_STEPS 4

typedef Vector TileSums[TILE_ROWS][MOST_VECTORS];

// X(rows, vectors) for every tile of at most TILE_VECTORS.
#define TILE_HEIGHTS(X, vectors)                                                                   \
  X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#if TILE_VECTORS == 4
#define TILE_SHAPES(X) TILE_HEIGHTS(X, 1) TILE_HEIGHTS(X, 2) TILE_HEIGHTS(X, 3) TILE_HEIGHTS(X, 4)
#else
#define TILE_SHAPES(X) TILE_HEIGHTS(X, 1) TILE_HEIGHTS(X, 2)
#endif

// Where `rows` and `vectors` are in scope.
#define FOR_EACH_SUM(row, vector)                                                                  \
  UNROLL for (int row = 0; (row) < rows; (row)++)                                                  \
      UNROLL for (int vector = 0; (vector) < vectors; (vector)++)

// Rows are shared out evenly among the tiles, since a short last tile would wait for its own sums.
typedef struct TileCuts {
  int height; // of the tiles in the first `tall_rows` rows; the others have one less
  int64_t tall_rows;
  uintptr_t ahead_step; // with which the tiles, between them, fetch as many weights as they read
} TileCuts;

static inline TileCuts cut_rows(int64_t rows) {
  int64_t tiles = divide_up(rows, TILE_ROWS);
  int64_t spare = tiles * TILE_ROWS - rows;
  TileCuts cuts = {TILE_ROWS, .ahead_step = 128 / (uint32_t)clamp_int(tiles, 2, 128)};
  for (; spare >= tiles; spare -= tiles)
    cuts.height--;
  cuts.tall_rows = (tiles - spare) * cuts.height;
  return cuts;
}

// Where a column starts among packed weights.
static inline int64_t panel_offset(int64_t column, int64_t panel_stride) {
  return column / PANEL_WIDTH * panel_stride + column % PANEL_WIDTH;
}

// An address to prefetch, which may lie outside any buffer.
INLINE const float *floats_after(const float *start, int64_t count) {
  return (const float *)((uintptr_t)start + (uintptr_t)count * sizeof(float));
}

// What is fetched while the tile works.
typedef struct Lookahead {
  uintptr_t address, step; // later weights: two cache lines a turn, `step` bytes apart
  int64_t input;           // the floats from each row to one that a later tile reads, or 0
} Lookahead;

// Fetches the lines under a tile. Stores that miss the cache would each wait for the one before.
INLINE void tile_fetch(int rows, int vectors, const float *target, int64_t stride, bool writes) {
  UNROLL
  for (int row = 0; row < rows; row++, target = floats_after(target, stride)) {
    UNROLL
    for (int vector = 0; vector < vectors; vector += PANEL_VECTORS)
      if (writes)
        __builtin_prefetch(floats_after(target, (int64_t)vector * LANES), 1, 3);
      else
        __builtin_prefetch(floats_after(target, (int64_t)vector * LANES), 0, 3);
  }
}

// sum + a * b. Left to itself, GCC reorders a tile's steps and moves its sums between registers,
// and then has too few; spelling the instruction out stops both.
INLINE Vector add_product(Vector sum, Vector a, Vector b) {
#if defined(BUILD_AVX2) || defined(BUILD_AVX512)
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(BUILD_NEON)
  __asm__ volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b));
#else
  sum += a * b;
#endif
  return sum;
}

INLINE Vector tile_weight(const float *weights, int64_t panel_stride, int step, int vector) {
  return vector_load(weights + vector / PANEL_VECTORS * panel_stride + step * PANEL_WIDTH +
                     vector % PANEL_VECTORS * LANES);
}

// Whichever of the rows and the vectors are fewer stay in registers while the others pass.
INLINE void tile_step(int rows, int vectors, TileSums sums, const float *const *input, int64_t k,
                      const float *weights, int64_t panel_stride, int step) {
  Vector factors[TILE_ROWS];
  Vector loaded[MOST_VECTORS];
  UNROLL
  for (int i = 0; i < rows * vectors; i++) {
    int row = rows < vectors ? i % rows : i / vectors;
    int vector = rows < vectors ? i / rows : i % vectors;
    if (row == 0)
      loaded[vector] = tile_weight(weights, panel_stride, step, vector);
    if (vector == 0)
      factors[row] = vector_splat(input[row][k + step]);
    sums[row][vector] = add_product(sums[row][vector], factors[row], loaded[vector]);
  }
}

#if defined(BUILD_NEON)
// NEON multiplies by one lane of a register, so one load serves a row for the whole turn.
INLINE Vector add_product_by_lane(Vector sum, Vector weight, Vector factors, int lane) {
#define ADD_BY_LANE(lane)                                                                          \
  __asm__ volatile("fmla %0.4s, %1.4s, %2.s[" #lane "]" : "+w"(sum) : "w"(weight), "w"(factors))
  if (lane == 0)
    ADD_BY_LANE(0);
  else if (lane == 1)
    ADD_BY_LANE(1);
  else if (lane == 2)
    ADD_BY_LANE(2);
  else
    ADD_BY_LANE(3);
  return sum;
}

INLINE void tile_turn(int rows, int vectors, TileSums sums, const float *const *input, int64_t k,
                      const float *weights, int64_t panel_stride) {
  Vector factors[TILE_ROWS];
  UNROLL
  for (int row = 0; row < rows; row++)
    factors[row] = vector_load(input[row] + k);
  // Each weight is loaded a step early, for cores that run in order.
  Vector next = tile_weight(weights, panel_stride, 0, 0);
  UNROLL
  for (int i = 0; i < TILE_STEPS * vectors; i++) {
    Vector weight = next;
    if (i + 1 < TILE_STEPS * vectors)
      next = tile_weight(weights, panel_stride, (i + 1) / vectors, (i + 1) % vectors);
    UNROLL
    for (int row = 0; row < rows; row++)
      sums[row][i % vectors] =
          add_product_by_lane(sums[row][i % vectors], weight, factors[row], i / vectors);
  }
}
#else
INLINE void tile_turn(int rows, int vectors, TileSums sums, const float *const *input, int64_t k,
                      const float *weights, int64_t panel_stride) {
  UNROLL
  for (int step = 0; step < TILE_STEPS; step++)
    tile_step(rows, vectors, sums, input, k, weights, panel_stride, step);
}
#endif

// Adds the product of `depth` floats from each of the rows at `input` and as many rows of weights.
INLINE void tile_accumulate(int rows, int vectors, TileSums sums, const float *const *input,
                            int64_t depth, const float *weights, int64_t panel_stride,
                            Lookahead *ahead) {
  int64_t k = 0;
  for (; k + TILE_STEPS <= depth; k += TILE_STEPS, weights += TILE_STEPS * PANEL_WIDTH) {
    UNROLL
    for (int line = 0; line < 2; line++) {
      UNROLL
      for (int vector = 0; vector < vectors; vector += PANEL_VECTORS)
        __builtin_prefetch(
            (const void *)(ahead->address + (uintptr_t)(vector / PANEL_VECTORS * panel_stride) * 4),
            0, 2);
      ahead->address += ahead->step;
    }
    if (__builtin_expect(ahead->input && k % PANEL_WIDTH == 0, 0)) {
      UNROLL
      for (int row = 0; row < rows; row++)
        __builtin_prefetch(floats_after(input[row], k + ahead->input), 0, 2);
    }
    tile_turn(rows, vectors, sums, input, k, weights, panel_stride);
  }
  for (; k < depth; k++, weights += PANEL_WIDTH)
    tile_step(rows, vectors, sums, input, k, weights, panel_stride, 0);
}
