#include "runtime/steps/winograd/cancellation.h"

// Transforms of fewer points amplify too little to matter.
#define LEAST_POINTS 5
// The search ends once this many more points do not cancel than do.
#define CLEAR_LEAD 2

static bool point_cancels(const float *values, const float *weights, int64_t depth) {
  float sums[PANEL_WIDTH] = {0};
  float squares[PANEL_WIDTH] = {0};
  for (int64_t k = 0; k < depth; k++, weights += PANEL_WIDTH) {
#pragma GCC unroll 16
    for (int lane = 0; lane < PANEL_WIDTH; lane++) {
      float term = values[k] * weights[lane];
      sums[lane] += term;
      squares[lane] += term * term;
    }
  }
  float found = 0;
  float expected = 0;
  for (int lane = 0; lane < PANEL_WIDTH; lane++) {
    found += sums[lane] * sums[lane];
    expected += squares[lane];
  }
  return expected > WINOGRAD_CANCELLATION * WINOGRAD_CANCELLATION * found;
}

static bool most_points_cancel(const Winograd *plan, const float *values, const float *weights) {
  int lead = 0;
  for (int64_t point = 0; point < plan->positions && lead < CLEAR_LEAD; point++)
    lead += point_cancels(values + point * plan->position_stride,
                          weights + point * plan->depth * PANEL_WIDTH, plan->depth)
                ? -1
                : 1;
  return lead < 0;
}

bool winograd_channels_cancel(const Winograd *plan, const WinogradBlock *block) {
  const WinogradAxis *axes = plan->axes;
  if (axes[1].size < LEAST_POINTS && axes[2].size < LEAST_POINTS)
    return false;
  // A third of the way in, since padding tends to fill an input's end.
  int64_t image_tiles = axes[0].tiles * axes[1].tiles * axes[2].tiles;
  int64_t tile = (image_tiles / 3 + image_tiles - block->first_tile % image_tiles) % image_tiles;
  for (; tile < block->tiles; tile += image_tiles)
    if (most_points_cancel(plan, block->values + tile * plan->tile_stride, block->weights))
      return true;
  return false;
}
