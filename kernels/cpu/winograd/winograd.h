// Cook-Toom (Winograd) convolution. A tile of the input is transformed into values at a grid of
// points; at each point, the values of many tiles are multiplied by that point's weights; and each
// tile's sums are transformed into a tile of the result. ir/interpolation.h describes the weights.
#pragma once

#include "kernels/cpu/matrix/matrix.h"
#include "support/numbers.h"

#define WINOGRAD_AXES 3
#define WINOGRAD_POSITIONS 128 // the most points in a grid
// The most tiles and columns whose sums are held at once.
#define WINOGRAD_TILES 72
#define WINOGRAD_COLUMNS 64
// Most of the error is that of the long sums over the depth, which the last transform amplifies.
// Transforms of this many points or more get their sums in parts of at most this depth.
#define WINOGRAD_SHORT_SUM_POINTS 14
#define WINOGRAD_SHORT_SUM 96

// A tile whose first result is cell c has results at c + j * cell_step. Its value for point i and
// phase p comes from input cell c * stride - pad + (i * phases + p) * dilation.
typedef struct WinogradAxis {
  int size, tile; // points and results; both are 1 where the axis is not transformed
  int phases;
  int last_phases; // the phases whose weights at the last point are not all zero
  int64_t input, output, stride, dilation, pad, cell_step;
  int64_t tiles;
  int64_t input_stride; // in floats
  int64_t result_pixels;
} WinogradAxis;

// The first axis is never transformed, and at least one other is. Groups exclude phases.
typedef struct Winograd {
  WinogradAxis axes[WINOGRAD_AXES];
  int64_t image_stride;
  int64_t channels;         // of a group
  int64_t positions, depth; // points in the grid; phases times channels
  // Values are [tile][position][phases or groups][channels], with these distances in floats.
  int64_t tile_stride, position_stride;
  const float *zeros; // as many as the channels that are transformed at once, rounded up to a panel
  bool fetches_result; // it is too large to be found in the cache
} Winograd;

// Some tiles and some of one group's columns.
typedef struct WinogradBlock {
  int64_t first_tile, tiles; // at most WINOGRAD_TILES
  const float *values;       // of the first tile and the group's first channel
  int64_t columns;           // at most WINOGRAD_COLUMNS
  const float *weights, *next_weights;
  float *sums;   // scratch: `winograd_sums_stride` floats for each tile
  float *result; // at pixel 0 and the first column, as is the epilogue
  int64_t result_stride;
  Epilogue epilogue;
} WinogradBlock;

// One cache line more than is needed keeps the tiles in different cache sets.
static inline int64_t winograd_sums_stride(const Winograd *plan, int64_t columns) {
  return plan->positions * round_up(columns, PANEL_WIDTH) + PANEL_WIDTH;
}

// The tiles that cover `output` cells.
static inline int64_t winograd_tile_count(int64_t output, int64_t tile, int64_t cell_step) {
  return output / (tile * cell_step) * cell_step + min_int(output % (tile * cell_step), cell_step);
}

// The three stages.
typedef struct WinogradKernels {
  // Transforms `channels` channels; `input` and `values` both point at the first of them.
  void (*transform_input)(const Winograd *plan, const float *input, int64_t first_tile,
                          int64_t tiles, int64_t channels, float *values);
  // Finds the block's sums at the positions from `begin` to `end`, and prefetches `next_weights`.
  void (*multiply)(const Winograd *plan, const WinogradBlock *block, int64_t begin, int64_t end);
  // Writes the block's results. False if a sum was not finite: the results of that whole tile are
  // then wrong.
  bool (*transform_result)(const Winograd *plan, const WinogradBlock *block);
} WinogradKernels;

ISA_DECLARE(WinogradKernels, winograd_kernels);
