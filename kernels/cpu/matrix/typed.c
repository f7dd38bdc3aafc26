#include "kernels/cpu/matrix/typed.h"

#include "kernels/cpu/matrix/tile.h"
#include "kernels/cpu/vector/doubles.h"

#define PANEL_BYTES (TILE_VECTORS * (int64_t)sizeof(Vector))
#define SHORT_TILE_ROWS 2

// Sums of any type, as their bits.
typedef Vector PanelRow[TILE_VECTORS];

typedef enum { DOUBLES, WORDS, LONGS } Kind;

INLINE int64_t size_of(Kind kind) {
  return kind == WORDS ? sizeof(uint32_t) : sizeof(uint64_t);
}

INLINE Vector add_typed_product(Kind kind, Vector sum, const void *factor, Vector weights) {
  if (kind == DOUBLES)
    return (Vector)((Doubles)sum + (Doubles)weights * *(const double *)factor);
  if (kind == WORDS)
    return (Vector)((BitsVector)sum + (BitsVector)weights * *(const uint32_t *)factor);
  return (Vector)((DoubleBits)sum + (DoubleBits)weights * *(const uint64_t *)factor);
}

// Rows past the last one repeat it.
INLINE void multiply_tile(Kind kind, int rows, const TypedProduct *product, int64_t first,
                          const PanelRow start) {
  const int vectors = TILE_VECTORS;
  const int64_t size = size_of(kind);
  const char *inputs[TYPED_TILE_ROWS];
  PanelRow sums[TYPED_TILE_ROWS];
  FOR_EACH_SUM(row, vector) {
    inputs[row] = (const char *)product->input +
                  min_int(first + row, product->rows - 1) * product->row_stride * size;
    sums[row][vector] = start[vector];
  }
  const char *weights = product->weights;
  uintptr_t ahead = (uintptr_t)product->ahead;
  uintptr_t ahead_step = first == 0 ? (uintptr_t)(product->ahead_stride * size) : 0;
#pragma GCC unroll 2
  for (int64_t k = 0, at = 0; k < product->depth;
       k++, at += product->depth_stride * size, weights += product->weight_stride * size) {
    __builtin_prefetch(floats_after((const float *)weights, 16 * TILE_COLUMNS));
    __builtin_prefetch((const void *)(ahead += ahead_step), 0, 2);
    FOR_EACH_SUM(row, vector) {
      sums[row][vector] = add_typed_product(kind, sums[row][vector], inputs[row] + at,
                                            vector_load((const float *)weights + vector * LANES));
    }
  }
  PanelRow finished[TYPED_TILE_ROWS];
  FOR_EACH_SUM(row, vector) {
    finished[row][vector] = sums[row][vector];
  }
  for (int64_t row = 0; row < min_int(rows, product->rows - first); row++) {
    char *target = (char *)product->result + (first + row) * product->result_stride * size;
    if (product->columns * size == PANEL_BYTES)
      memcpy(target, finished[row], PANEL_BYTES);
    else
      memcpy(target, finished[row], (size_t)(product->columns * size));
  }
}

// Integers are bound by their multiplications, which a short tile keeps just as busy.
INLINE void multiply(Kind kind, const TypedProduct *product) {
  PanelRow start = {0};
  if (product->bias)
    memcpy(start, product->bias, (size_t)(product->columns * size_of(kind)));
  int64_t row = 0;
  for (; kind == DOUBLES && row + SHORT_TILE_ROWS < product->rows; row += TYPED_TILE_ROWS)
    multiply_tile(kind, TYPED_TILE_ROWS, product, row, start);
  for (; row < product->rows; row += SHORT_TILE_ROWS)
    multiply_tile(kind, SHORT_TILE_ROWS, product, row, start);
}

static void multiply_doubles(const TypedProduct *product) {
  multiply(DOUBLES, product);
}

static void multiply_words(const TypedProduct *product) {
  multiply(WORDS, product);
}

static void multiply_longs(const TypedProduct *product) {
  multiply(LONGS, product);
}

const TypedKernels ISA_NAME(typed_kernels) = {PANEL_BYTES, multiply_doubles, multiply_words,
                                              multiply_longs};
