// The scratch holds every tile's values, and then the sums of each share of the columns in turn.
#include "runtime/steps/winograd/stages.h"

#include "runtime/steps/winograd/cancellation.h"
#include "runtime/steps/winograd/split.h"

#include <stdatomic.h>

typedef struct {
  const WinogradStages *stages;
  atomic_bool spoilt;
} Run;

// In floats. The column starts a share, or follows the last.
static int64_t sums_offset(const Winograd *plan, const Blocks *blocks, int64_t column) {
  int64_t shares = divide_up(column, WINOGRAD_COLUMNS);
  return blocks->rows * (plan->tile_stride + column * plan->positions + shares * PANEL_WIDTH);
}

size_t winograd_stages_scratch_size(const Winograd *plan, const Blocks *blocks) {
  return (size_t)sums_offset(plan, blocks, blocks->columns) * sizeof(float);
}

static WinogradBlock block_at(const WinogradStages *stages, int64_t tile, int64_t tiles,
                              int64_t column) {
  const Winograd *plan = stages->plan;
  WinogradBlock block = stages->whole;
  block.first_tile = tile;
  block.tiles = tiles;
  block.values = stages->scratch + tile * plan->tile_stride;
  block.columns = min_int(block.columns - column, WINOGRAD_COLUMNS);
  block.weights += column * plan->positions * plan->depth;
  block.sums = stages->scratch + sums_offset(plan, stages->blocks, column) +
               tile * winograd_sums_stride(plan, block.columns);
  block.result += column;
  block.epilogue = epilogue_at(&block.epilogue, 0, column);
  return block;
}

static void transform_tiles(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const WinogradStages *stages = ((const Run *)context)->stages;
  const Winograd *plan = stages->plan;
  stages->kernels->transform_input(plan, stages->input, begin, end - begin, plan->channels,
                                   stages->scratch + begin * plan->tile_stride);
}

static void multiply_point(void *context, int64_t index, int thread) {
  (void)thread;
  const WinogradStages *stages = ((const Run *)context)->stages;
  const Winograd *plan = stages->plan;
  Block place = blocks_at(stages->blocks, index);
  Block next = blocks_at(stages->blocks, min_int(index + 1, stages->blocks->count - 1));
  WinogradBlock block = block_at(stages, place.row, place.rows, place.column);
  block.next_weights = stages->whole.weights +
                       (next.column * plan->positions + next.batch * PANEL_WIDTH) * plan->depth;
  stages->kernels->multiply(plan, &block, place.batch, place.batch + 1);
}

// An item is one share of one tile's columns.
static void transform_sums(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  Run *run = context;
  const WinogradStages *stages = run->stages;
  int64_t shares = stages->blocks->column_shares;
  for (int64_t item = begin; item < end; item++) {
    WinogradBlock block = block_at(stages, item / shares, 1, item % shares * WINOGRAD_COLUMNS);
    if ((item % shares == 0 && winograd_channels_cancel(stages->plan, &block)) ||
        !stages->kernels->transform_result(stages->plan, &block))
      atomic_store_explicit(&run->spoilt, true, memory_order_relaxed);
  }
}

bool winograd_stages_run(const WinogradStages *stages, Pool *pool) {
  const Winograd *plan = stages->plan;
  const Blocks *blocks = stages->blocks;
  Run run = {stages};
  pool_for_ranges(pool, blocks->rows, (double)plan->tile_stride * WINOGRAD_TRANSFORM_NANOSECONDS,
                  transform_tiles, &run);
  blocks_run(blocks, pool, multiply_point, &run);
  pool_for_ranges(pool, blocks->rows * blocks->column_shares,
                  (double)(plan->positions * WINOGRAD_COLUMNS) * WINOGRAD_TRANSFORM_NANOSECONDS,
                  transform_sums, &run);
  return !run.spoilt;
}
