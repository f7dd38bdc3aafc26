// Strips for products with so few columns that a tile's lanes would be mostly idle. Their vectors
// run along the depth instead, and each sum's lanes are added up at the end.
#include "kernels/cpu/matrix/epilogue_vector.h"
#include "kernels/cpu/matrix/strip.h"
#include "kernels/cpu/vector/quad.h"

// The sums of a tile: enough that none waits for itself, and few enough for any registers.
#define DOT_SUMS 12

// A strip's weights by columns, with each segment padded to whole vectors.
typedef struct {
  Vector vectors[2 * STRIP_DEPTH / LANES][DOT_COLUMNS];
} Columns;

static void gather_columns(const Strip *strip, Columns *gathered) {
  int64_t vectors = divide_up(strip->depth, LANES);
  memset(gathered, 0, (size_t)(strip->segments * vectors) * sizeof gathered->vectors[0]);
  const float *weights = strip->weights;
  for (int64_t segment = 0; segment < strip->segments; segment++)
    for (int64_t k = 0; k < strip->depth; k++, weights += PANEL_WIDTH)
      for (int64_t column = 0; column < strip->columns; column++)
        gathered->vectors[segment * vectors + k / LANES][column][k % LANES] = weights[column];
}

// In the rest of this file, a tile's `vectors` are its columns.
INLINE void add_vector(int rows, int vectors, TileSums sums, const float *const *input, int64_t k,
                       int count, const Vector *weights) {
  UNROLL
  for (int row = 0; row < rows; row++) {
    Vector factors = vector_load_some(input[row] + k, count);
    UNROLL
    for (int vector = 0; vector < vectors; vector++)
      sums[row][vector] = add_product(sums[row][vector], factors, weights[vector]);
  }
}

INLINE void multiply_rows(int rows, int vectors, const Strip *strip, const Columns *gathered,
                          int64_t first_row) {
  TileSums sums;
  FOR_EACH_SUM(row, vector) {
    sums[row][vector] = (Vector){0};
  }
  int64_t index = 0;
  for (int64_t segment = 0; segment < strip->segments; segment++) {
    const float *input[TILE_ROWS];
    strip_find_rows(rows, strip, segment, first_row, input);
    int64_t k = 0;
    for (; k + LANES <= strip->depth; k += LANES)
      add_vector(rows, vectors, sums, input, k, LANES, gathered->vectors[index++]);
    if (k < strip->depth)
      add_vector(rows, vectors, sums, input, k, (int)(strip->depth - k),
                 gathered->vectors[index++]);
  }
  Clamp clamp = epilogue_clamp(&strip->epilogue);
  UNROLL
  for (int row = 0; row < rows; row++) {
    Vector columns[4] = {{0}};
    UNROLL
    for (int vector = 0; vector < vectors; vector++)
      columns[vector] = sums[row][vector];
    Quad sum = quad_totals(columns);
    Vector totals = {sum[0], sum[1], sum[2], sum[3]};
    totals = epilogue_vector(&strip->epilogue, clamp, totals, first_row + row, 0, vectors);
    float *result = strip->result + (first_row + row) * strip->product->result_stride;
    UNROLL
    for (int vector = 0; vector < vectors; vector++)
      result[vector] = totals[vector];
  }
}

INLINE void multiply_strip(int vectors, const Strip *strip, const Columns *gathered) {
  int rows = DOT_SUMS / vectors < TILE_ROWS ? DOT_SUMS / vectors : TILE_ROWS;
  int64_t row = 0;
  for (; row + rows <= strip->product->rows; row += rows)
    multiply_rows(rows, vectors, strip, gathered, row);
  for (; row < strip->product->rows; row++)
    multiply_rows(1, vectors, strip, gathered, row);
}

void ISA_NAME(dot_strip)(const Strip *strip) {
  Columns gathered;
  gather_columns(strip, &gathered);
  UNROLL
  for (int columns = 1; columns <= DOT_COLUMNS; columns++)
    if (strip->columns == columns)
      multiply_strip(columns, strip, &gathered);
}
