// The matrix product in 16-bit arithmetic, on CPUs that have it. Input and result are f32, as in
// kernels/cpu/matrix/matrix.h; a block's rows are rounded once, and every tile then reads that
// copy.
//
// bf16 products are summed in f32. f16 products are summed in f16, but only a few at a time, and
// each row and column is first scaled by a power of two so that those sums cannot overflow.
#pragma once

#include "kernels/cpu/matrix/matrix.h"
#include "kernels/cpu/window/depthwise.h"

// The depth of a panel is padded with zeros to a multiple of this.
#define HALF_DEPTH_MULTIPLE 32

// The input of a convolution over at most two axes, and the result at which a product starts.
typedef struct HalfWindows {
  const float *data;
  DepthwiseAxis y, x;
  int64_t image_stride, line_stride, pixel_stride, channels;
  int64_t first;
} HalfWindows;

typedef struct HalfKernels {
  const char *name;
  double speed;                  // of the tile, roughly, over that of the f32 one
  int64_t row_unit, column_unit; // splits at their multiples are fastest
  // `depth` is that of all segments.
  size_t (*scratch_size)(int64_t rows, int64_t depth);
  // Takes `narrow` weights from the start of a panel, with one scale for each column and no zero
  // point. `scratch` is aligned to 64 bytes.
  void (*multiply)(const MatrixProduct *product, void *scratch);
  // May be NULL. The same, but it rounds each pixel only once, and ignores the product's input.
  // False, with nothing done, where `multiply` is the better way.
  bool (*convolve)(const MatrixProduct *product, const HalfWindows *windows, void *scratch);
} HalfKernels;

// Each is built for its own CPUs alone. The first takes STORAGE_F16, and the others
// STORAGE_BF16_PAIRS.
extern const HalfKernels half_kernels_neon_fp16, half_kernels_neon_bf16, half_kernels_avx512_bf16,
    half_kernels_amx_bf16;
