// The matrix product on one thread, for a block of any size. Callers split work between threads by
// rows, or by columns at multiples of PANEL_WIDTH; no split changes a bit of the result.
#pragma once

#include "kernels/cpu/matrix/epilogue.h"

#include <stdbool.h>

// Weights are packed as [columns / PANEL_WIDTH][depth][PANEL_WIDTH], padded with zeros.
#define PANEL_WIDTH 16
// The rows that the innermost tile takes at once.
#define TILE_ROWS 6

typedef enum {
  STORAGE_F32,
  STORAGE_I4,
  STORAGE_I8,
  STORAGE_F16,
  STORAGE_BF16,
  STORAGE_BF16_PAIRS, // [depth / 2][PANEL_WIDTH][2]
  STORAGE_COUNT
} WeightStorage;

// All the panels of a packed tensor. Narrow ones are laid out as ir/packing.h says.
typedef struct PanelWeights {
  WeightStorage storage;
  const void *data;
  const float *scales;
  int64_t depth, block_depth;
  // Narrow weights are converted in registers for each pair of rows, instead of once for all. That
  // changes the order of the sums, so it must not depend on how the work is split.
  bool few_rows;
  int64_t panel_bytes;
} PanelWeights;

// Narrow weights are converted into the nearest cache, so skipping zeros never waits for them. It
// takes the time of a product with this many rows to share the waiting.
#define NARROW_SPARSE_ROWS 1024

// result = epilogue(input weights). Strides count floats.
typedef struct MatrixProduct {
  int64_t rows, columns, depth; // the depth may be 0
  const float *input;
  int64_t input_stride;
  // If not NULL, this replaces `input`, whose stride then only guides prefetching. Each row is
  // `segments` runs of `depth` floats, and run s of row r starts at `segment_table[s * rows + r] +
  // segment_offset`. The weights are segments * depth deep.
  const float *const *segment_table;
  int64_t segments, segment_offset;
  const float *weights; // the panel of the first column
  int64_t panel_stride;
  // If not NULL, this replaces `weights`, from its element `narrow_index` on.
  const PanelWeights *narrow;
  int64_t narrow_index;
  float *result;
  int64_t result_stride;
  Epilogue epilogue;
  const float *next_weights; // what the caller multiplies by next, to be prefetched; may be NULL
  // About what share of the input is zero. If it is high, zeros are skipped; so leave it at 0
  // unless every weight is finite.
  double zero_share;
  // The weights are narrower than a panel, so no split has cut them. Sums may take another order.
  bool has_few_columns;
} MatrixProduct;

static inline int64_t product_segments(const MatrixProduct *product) {
  return product->segment_table ? product->segments : 1;
}

// Where one segment of a row starts.
static inline const float *product_row(const MatrixProduct *product, int64_t row, int64_t segment) {
  return product->segment_table
             ? product->segment_table[segment * product->rows + row] + product->segment_offset
             : product->input + row * product->input_stride;
}

// Points a product at element `index` of the weights, with element `next` to be prefetched.
static inline void product_set_weights(MatrixProduct *product, const PanelWeights *weights,
                                       int64_t index, int64_t next) {
  if (weights->storage == STORAGE_F32) {
    product->weights = (const float *)weights->data + index;
    product->next_weights = next < 0 ? NULL : (const float *)weights->data + next;
  } else {
    product->narrow = weights;
    product->narrow_index = index;
  }
}

typedef struct MatrixKernels {
  // The columns that the innermost tile takes at once; splits at its multiples are fastest.
  int64_t tile_columns;
  // Every row is read once for each `tile_columns`, so the rows should fit the L2 cache.
  void (*multiply)(const MatrixProduct *product);
  // result = epilogue(sums), for rows that were summed elsewhere.
  void (*finish)(const Epilogue *epilogue, const float *sums, int64_t sums_stride, float *result,
                 int64_t result_stride, int64_t rows, int64_t columns);
  // Packs the weights `source[k * depth_stride + column * column_stride]`, with panels
  // depth * PANEL_WIDTH apart. It is fast if either stride is 1.
  void (*pack)(const float *source, int64_t depth_stride, int64_t column_stride, int64_t depth,
               int64_t columns, float *packed);
  // The time of a product that skips this share of zeros, over that of one that does not.
  double (*sparse_time)(double zero_share, int64_t rows, int64_t columns, int64_t depth);
} MatrixKernels;

ISA_DECLARE(MatrixKernels, matrix_kernels);
