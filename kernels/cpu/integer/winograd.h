// Exact Cook-Toom convolution of bytes, for CPUs that multiply 16-bit numbers as fast as bytes.
//
// An axis has the six points 0, 1, -1, 2, -2 and infinity. Transformed inputs and weights then fit
// 16 bits. Products are summed modulo 2^32, where the transform's divisor, 24 for each axis, costs
// only its three factors of two. Weights are transformed as they are needed, from the plain
// packing.
#pragma once

#include "kernels/cpu/integer/integer.h"

#define INTEGER_POINTS 6
// A phase has at most this many taps along an axis, or the weights would outgrow 16 bits.
#define MOST_PHASE_TAPS 4
// Channels are multiplied in chunks of at most this many, whose weights stay in L1.
#define MOST_CHUNK_CHANNELS 96

// The kernel is split into phases of `taps` taps that lie one stride apart, and each phase is
// convolved in tiles of `results`. With one tap there is one point, and nothing is transformed.
typedef struct TileAxis {
  int64_t kernel, stride, taps, phases;
  int64_t points, results;
} TileAxis;

static inline TileAxis tile_axis(int64_t kernel, int64_t stride, int64_t taps) {
  int64_t points = taps > 1 ? INTEGER_POINTS : 1;
  // The first `stride` phases start at neighbouring taps, and so do those of each later round.
  int64_t rounds = kernel / (stride * taps);
  int64_t phases = rounds * stride + min_int(kernel % (stride * taps), stride);
  return (TileAxis){kernel, stride, taps, phases, points, points + 1 - taps};
}

static inline int64_t phase_first_tap(const TileAxis *axis, int64_t phase) {
  return phase % axis->stride + phase / axis->stride * axis->taps * axis->stride;
}

// With fewer than the axis's `taps`, the phase has no weights at infinity.
static inline int64_t phase_taps(const TileAxis *axis, int64_t phase) {
  return min_int(divide_up(axis->kernel - phase_first_tap(axis, phase), axis->stride), axis->taps);
}

// The input pixels that `tiles` neighbouring tiles read.
static inline int64_t tiles_reach(const TileAxis *axis, int64_t tiles) {
  return ((tiles - 1) * axis->results + axis->points - 1) * axis->stride +
         phase_first_tap(axis, axis->phases - 1) + 1;
}

// A convolution of two axes and one group, without dilation.
typedef struct IntegerWinograd {
  TileAxis y, x;    // at least one is transformed
  int64_t channels; // a multiple of DEPTH_UNIT
  int64_t chunk;    // a multiple of PANEL_WIDTH
  int64_t most_tiles;
} IntegerWinograd;

// A rectangle of one image's tiles.
typedef struct TileBlock {
  const IntegerWinograd *winograd;
  const ByteWindows *input;
  int64_t image;
  Span y, x;
} TileBlock;

typedef struct IntegerWinogradKernels {
  size_t (*scratch_size)(const IntegerWinograd *winograd);
  // Leaves the transformed input in the scratch, for any number of products.
  void (*transform)(const TileBlock *block, void *scratch);
  // The product has one panel of columns, and its rows are ignored. With weight zero points, the
  // phases have at most nine taps.
  void (*multiply)(const TileBlock *block, const IntegerProduct *product, void *scratch);
} IntegerWinogradKernels;
