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

// The units of Strassen's level. A last panel that is left over is multiplied plainly; more
// columns, and rows, are padded.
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
  // A tile's sizes. Splits at their multiples change no bit of the result.
  int64_t row_unit, column_unit, depth_unit;
  // A tile's multiplications and its time, over those of the plain product.
  double multiplications, tile_time;
  size_t (*scratch_size)(int64_t rows, int64_t depth);
  // `scratch` is aligned to 64 bytes.
  void (*multiply)(const MatrixProduct *product, WeightNorms norms, void *scratch);
} PairedKernels;

extern const PairedKernels strassen_kernels_avx2;
// Without Strassen's level, for any sizes but a depth of 0. Rows may be split anywhere.
extern const PairedKernels paired_row_kernels_avx2, paired_row_kernels_avx512;
// The loops of AVX-512, in the builds that imitate it.
extern const PairedKernels paired_row_kernels_generic;
