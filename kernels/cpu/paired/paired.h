// The matrix product with two fifths fewer multiplications, for cores whose adders stand idle
// beside their multipliers. One level of Strassen's method, in Winograd's form, makes seven
// products of half the size out of eight. In those, two of every three terms are paired:
//
//   a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1,
//
// where the last two terms belong to a row or a column alone. Rows and columns are first scaled to
// like norms, so a result's error is a few roundings of the product of its own row's and column's
// norms. Where that would be large beside the terms of the sum, they are multiplied plainly: sparse
// columns, and rows that are large only where the weights are small. So are those whose norms are
// out of range, as with NaN or infinity.
#pragma once

#include "kernels/cpu/matrix/matrix.h"

// Splits at multiples of these change no bit of the result. A last panel that is left over is
// multiplied plainly; more columns, and rows, are padded.
#define PAIRED_ROWS 6
#define PAIRED_COLUMNS (3 * PANEL_WIDTH)
// The most rows in one product.
#define PAIRED_MOST_ROWS 264
// The depth of a segment must be a positive multiple of this.
#define PAIRED_DEPTH 16
// The most depth that is taken at once.
#define PAIRED_STRIP_DEPTH 256

// As ir/packing.h describes them.
typedef struct WeightNorms {
  const float *columns, *steps;
} WeightNorms;

typedef struct PairedKernels {
  size_t (*scratch_size)(int64_t rows, int64_t depth);
  // `scratch` is aligned to 64 bytes.
  void (*multiply)(const MatrixProduct *product, WeightNorms norms, void *scratch);
} PairedKernels;

// Built for AVX2 alone.
extern const PairedKernels paired_kernels;
// The same without Strassen's level and with half of the terms paired, for any sizes but a depth
// of 0. Rows may be split anywhere, and columns at multiples of PANEL_WIDTH.
extern const PairedKernels paired_row_kernels;
#define PAIRED_ROW_TILE 5
#define PAIRED_ROW_TURN 8 // the depth is padded to a multiple of this
