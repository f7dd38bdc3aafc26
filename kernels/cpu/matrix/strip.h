// Between the outer loops of the matrix product and its tiles. A strip is a run of tiles, one below
// the other, that share a block of weights small enough to stay in the nearest cache.
#pragma once

#include "kernels/cpu/matrix/tile.h"

// The most depth that a strip takes. Sums are rounded between strips, so it must not depend on the
// cache size or the thread count.
#define STRIP_DEPTH (LANES == 16 ? 128 : 384)

typedef struct Strip {
  const MatrixProduct *product;
  // The part of the depth: `depth` floats from `offset` on, in each of `segments` segments.
  int64_t first_segment, segments, offset, depth;
  const float *weights;
  int64_t narrow_index; // in their place, if the product's are narrow and the strip skips zeros
  float *result;        // at row 0
  int64_t columns;
  Epilogue epilogue; // at row 0; the strip applies no curve but a clip
  Lookahead ahead;
  bool is_first;    // along the depth, so that result and residual are not yet in the cache
  bool skips_zeros; // kernels/cpu/matrix/sparse.h does it
} Strip;

// Where one of the strip's segments starts, in `rows` rows.
INLINE void strip_find_rows(int rows, const Strip *strip, int64_t segment, int64_t first_row,
                            const float **input) {
  const MatrixProduct *product = strip->product;
  if (product->segment_table) {
    const float *const *table =
        product->segment_table + (strip->first_segment + segment) * product->rows + first_row;
    UNROLL
    for (int row = 0; row < rows; row++)
      input[row] = table[row] + strip->offset;
  } else {
    UNROLL
    for (int row = 0; row < rows; row++)
      input[row] = product->input + (first_row + row) * product->input_stride + strip->offset;
  }
}

// Does the rows from `begin` to `end`, a whole number of tiles.
typedef void (*StripFunction)(Strip *strip, int64_t begin, int64_t end);

// Tiles of at most this many rows also come in a wide form, which hides the latency of the sums.
#define WIDE_TILE_ROWS 3
#define WIDE_TILE_VECTORS(rows) ((rows) <= (LANES == 16 ? 0 : VECTOR_REGISTERS / 16) ? 8 : 4)

typedef struct StripFunctions {
  StripFunction plain[TILE_ROWS][TILE_VECTORS]; // by rows - 1 and vectors - 1
  StripFunction wide[WIDE_TILE_ROWS];
} StripFunctions;

extern const StripFunctions ISA_NAME(float_strips);

// Does every row of a strip of at most DOT_COLUMNS columns, whose segments are at least LANES deep.
#define DOT_COLUMNS (LANES == 4 ? 2 : 4)
void ISA_NAME(dot_strip)(const Strip *strip);
