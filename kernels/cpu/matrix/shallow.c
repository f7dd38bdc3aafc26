#include "kernels/cpu/matrix/shallow.h"

#include "kernels/cpu/matrix/epilogue_vector.h"
#include "kernels/cpu/matrix/tile.h"
#include "kernels/cpu/vector/quad.h"
#include "kernels/cpu/window/span.h"

#define TALLEST 8
#define WIDEST 4
// Every tile's height divides this.
#define RAGGED_ROWS 24
#define HEIGHT_OF(vectors) ((vectors) == 1 ? TALLEST : (vectors) > TILE_VECTORS ? 4 : TILE_ROWS)
// A curve is applied to this many columns at a time, while they are in the cache.
#define FINISH_COLUMNS 32

typedef Vector Sums[TALLEST][WIDEST];

typedef struct {
  float *data;
  int64_t stride;
} Rows;

// Some columns of whole tiles of rows.
typedef struct {
  Vector bias[WIDEST];
  Clamp clamp;
  const float *input[TALLEST]; // the first tile's rows
  Rows residual, result;
  const int64_t *offsets;
  const float *weights;
  int64_t rows, depth, input_stride, panel_stride;
  uintptr_t ahead; // the weights to prefetch next
  int64_t lines_per_tile;
} Band;

// Loads again for each tile what the compiler would rather keep, and spill sums for.
INLINE Vector reload(const Vector *source) {
  return *(const volatile Vector *)source;
}

INLINE Vector add_scaled(Vector sum, float factor, Vector weight) {
#if defined(BUILD_NEON)
  __asm__ volatile("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(weight), "w"(factor));
  return sum;
#else
  return add_product(sum, vector_splat(factor), weight);
#endif
}

INLINE void add_step(int rows, int vectors, Sums sums, const float *const *input, int64_t offset,
                     const float *weights, int64_t panel_stride, int step) {
  Vector loaded[WIDEST];
  UNROLL
  for (int vector = 0; vector < vectors; vector++)
    loaded[vector] = tile_weight(weights, panel_stride, step, vector);
  FOR_EACH_SUM(row, vector) {
    sums[row][vector] = add_scaled(sums[row][vector], input[row][offset], loaded[vector]);
  }
}

INLINE void store_tile(int rows, int vectors, Sums sums, const Band *band, int64_t first) {
  if (band->residual.data) {
    const float *residual = band->residual.data + first * band->residual.stride;
    FOR_EACH_SUM(row, vector) {
      sums[row][vector] += vector_load(residual + vector * LANES);
      residual = vector == vectors - 1 ? opaque(residual + band->residual.stride) : residual;
    }
  }
  Clamp clamp = {reload(&band->clamp.low), reload(&band->clamp.high)};
  FOR_EACH_SUM(row, vector) {
    sums[row][vector] = clamp_in_turn(clamp, sums[row][vector]);
  }
  int64_t stride = band->result.stride;
  float *result = band->result.data + first * stride;
  FOR_EACH_SUM(row, vector) {
    vector_store(result + vector * LANES, sums[row][vector]);
    result = vector == vectors - 1 ? opaque(result + stride) : result;
  }
}

INLINE void multiply_tiles(int rows, int vectors, Band *band) {
  const float *input[TALLEST];
  UNROLL
  for (int row = 0; row < rows; row++)
    input[row] = band->input[row];
  for (int64_t first = 0; first < band->rows; first += rows) {
    Sums sums;
    FOR_EACH_SUM(row, vector) {
      sums[row][vector] = reload(&band->bias[vector]);
    }
    tile_fetch(rows, vectors, floats_after(band->result.data, first * band->result.stride),
               band->result.stride, true);
    for (int64_t line = 0; line < band->lines_per_tile; line++, band->ahead += CACHE_LINE)
      __builtin_prefetch((const void *)band->ahead, 0, 2);
    const float *weights = band->weights;
    const int64_t *offset = band->offsets;
    const int64_t *end = offset + band->depth;
    for (; offset + TILE_STEPS <= end; offset += TILE_STEPS, weights += TILE_STEPS * PANEL_WIDTH) {
      UNROLL
      for (int step = 0; step < TILE_STEPS; step++)
        add_step(rows, vectors, sums, input, offset[step], weights, band->panel_stride, step);
    }
    for (; offset < end; offset++, weights += PANEL_WIDTH)
      add_step(rows, vectors, sums, input, *offset, weights, band->panel_stride, 0);
    store_tile(rows, vectors, sums, band, first);
    UNROLL
    for (int row = 0; row < rows; row++)
      input[row] = opaque(floats_after(input[row], rows * band->input_stride));
  }
}

#define DEFINE_TILES(vectors)                                                                      \
  static void tiles_##vectors(Band *band) {                                                        \
    multiply_tiles(HEIGHT_OF(vectors), vectors, band);                                             \
  }
DEFINE_TILES(1)
DEFINE_TILES(2)
DEFINE_TILES(3)
#if TILE_VECTORS == 4
DEFINE_TILES(4)
static void (*const tiles[])(Band *) = {NULL, tiles_1, tiles_2, tiles_3, tiles_4};
#else
static void (*const tiles[])(Band *) = {NULL, tiles_1, tiles_2, tiles_3};
#endif

// Masked stores are slow on some cores; these overlap instead.
INLINE void copy_floats(float *target, const float *source, int64_t count) {
  if (count >= 4) {
    for (int64_t i = 0; i + 4 < count; i += 4)
      quad_store(opaque(target + i), quad_load(source + i));
    quad_store(target + count - 4, quad_load(source + count - 4));
  } else {
    target[0] = source[0];
    target[count / 2] = source[count / 2];
    target[count - 1] = source[count - 1];
  }
}

// Rows past the last repeat it.
static void point_rows(const MatrixProduct *product, Span rows, Band *band) {
  band->rows = span_length(rows);
  for (int64_t row = 0; row < TALLEST; row++)
    band->input[row] =
        product->input + min_int(rows.begin + row, rows.end - 1) * product->input_stride;
}

// For whole tiles of rows whose columns do not fill their vectors, or for part of one tile.
static void multiply_ragged(const MatrixProduct *product, Span rows, Span columns, Band *band) {
  _Alignas(CACHE_LINE) float whole[RAGGED_ROWS][WIDEST * LANES];
  Epilogue epilogue = epilogue_at(&product->epilogue, rows.begin, columns.begin);
  int64_t count = span_length(columns);
  int64_t vectors = (count + LANES - 1) / LANES;
  point_rows(product, rows, band);
  for (int64_t row = 0; epilogue.residual && row < max_int(band->rows, TALLEST); row++)
    for (int64_t at = 0; at < count; at += LANES)
      vector_store(whole[row] + at,
                   vector_load_some(epilogue.residual +
                                        min_int(row, band->rows - 1) * epilogue.residual_stride +
                                        at,
                                    count - at));
  band->result = (Rows){whole[0], COUNT_OF(whole[0])};
  band->residual = epilogue.residual ? band->result : (Rows){0};
  tiles[vectors](band);
  for (int64_t row = rows.begin; row < rows.end; row++)
    copy_floats(product->result + row * product->result_stride + columns.begin,
                whole[row - rows.begin], count);
}

static void multiply_columns(const MatrixProduct *product, Span columns, Band *band) {
  int count = (int)span_length(columns);
  int vectors = (count + LANES - 1) / LANES;
  Epilogue epilogue = epilogue_at(&product->epilogue, 0, columns.begin);
  for (int vector = 0; vector < vectors; vector++)
    band->bias[vector] = epilogue_bias(&epilogue, vector * LANES, count - vector * LANES);
  band->weights = product->weights + panel_offset(columns.begin, product->panel_stride);
  int64_t whole_rows = product->rows - product->rows % HEIGHT_OF(vectors);
  if (count % LANES == 0 && whole_rows > 0) {
    point_rows(product, (Span){0, whole_rows}, band);
    band->residual = (Rows){(float *)epilogue.residual, epilogue.residual_stride};
    band->result = (Rows){product->result + columns.begin, product->result_stride};
    tiles[vectors](band);
  }
  for (int64_t row = 0; count % LANES != 0 && row < whole_rows; row += RAGGED_ROWS)
    multiply_ragged(product, (Span){row, min_int(row + RAGGED_ROWS, whole_rows)}, columns, band);
  if (whole_rows < product->rows)
    multiply_ragged(product, (Span){whole_rows, product->rows}, columns, band);
}

static void multiply(const MatrixProduct *product, const int64_t *offsets) {
  int64_t steps[SHALLOW_DEPTH];
  for (int64_t k = 0; !offsets && k < product->depth; k++)
    steps[k] = k;
  Band band;
  band.clamp = epilogue_clamp(&product->epilogue);
  band.offsets = offsets ? offsets : steps;
  band.depth = product->depth;
  band.input_stride = product->input_stride;
  band.panel_stride = product->panel_stride;
  band.lines_per_tile = product->next_weights
                            ? divide_up(product->depth * TILE_ROWS * TILE_COLUMNS / PANEL_WIDTH,
                                        max_int(product->rows, 1))
                            : 0;
  int64_t finished = 0;
  for (Span columns = {0}; columns.begin < product->columns; columns.begin = columns.end) {
    // A last tile of three vectors beats a whole one and a narrow one.
    bool is_last =
        product->columns - columns.begin <= (PANEL_VECTORS == 2 ? 3 * LANES : TILE_COLUMNS);
    columns.end = is_last ? product->columns : columns.begin + TILE_COLUMNS;
    band.ahead =
        (uintptr_t)(is_last ? product->next_weights
                            : product->weights + panel_offset(columns.end, product->panel_stride));
    multiply_columns(product, columns, &band);
    if (is_last || columns.end - finished >= FINISH_COLUMNS) {
      epilogue_finish(&product->epilogue, product->result + finished, product->result_stride,
                      product->rows, columns.end - finished);
      finished = columns.end;
    }
  }
}

const ShallowKernels ISA_NAME(shallow_kernels) = {multiply};
