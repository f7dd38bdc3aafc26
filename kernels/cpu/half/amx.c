// The bf16 product on AMX, 32 rows by 32 columns at a time.
//
// The tile unit reads faster than the L2 cache can give both operands, so one of them stays in L1
// while the other streams past: 32 rows of input if the weights are few, else a strip of weights.
// Each step of depth also finishes some rows of the tile before, so that the two overlap.
#include "kernels/cpu/vector/amx.h"
#include "kernels/cpu/half/block.h"

#define SIDE ((int64_t)2 * AMX_ROWS)
#define SUMS_ROW_BYTES (SIDE * (int64_t)sizeof(float))
// The steps that stay in L1.
#define STRIP_STEPS 18
#define FEW_WEIGHT_BYTES (160 << 10)
#define FEWEST_FINISHED_ROWS 4

// Sums that wait for their epilogue.
typedef struct {
  int64_t row, column, rows, done;
  _Alignas(CACHE_LINE) float sums[SIDE][SIDE];
} Pending;

typedef struct {
  int64_t row, column;
  const uint16_t *input;
  const char *weights;
  int64_t steps;
  bool is_first, is_last; // along the depth
  float *partial_sums;    // between strips
  bool keeps_input;
  // Later weights of the left panel; each step fetches `ahead_bytes` there and in the right one.
  uintptr_t ahead, ahead_bytes;
} Tile;

INLINE void finish_rows(const HalfBlock *block, Pending *pending, int64_t most) {
  int64_t rows = min_int(most, pending->rows - pending->done);
  if (rows == 0)
    return;
  half_block_finish(block, pending->row + pending->done, rows, pending->column, SIDE,
                    pending->sums[pending->done]);
  pending->done += rows;
  if (pending->done == pending->rows)
    half_block_curve(block, pending->row, pending->rows, pending->column, SIDE);
}

// The lines that some rows of the tile will be stored to.
INLINE void fetch_result(const MatrixProduct *product, const Tile *tile, int64_t begin,
                         int64_t end) {
  for (int64_t row = tile->row + begin; row < min_int(tile->row + end, product->rows); row++) {
    uintptr_t result = (uintptr_t)(product->result + row * product->result_stride + tile->column);
    __builtin_prefetch((const void *)result, 1);
    __builtin_prefetch((const void *)(result + CACHE_LINE), 1);
  }
}

// A tile's four sums lie one after the other.
INLINE void start_sums(const Tile *tile) {
  if (tile->is_first) {
    AMX_ZERO(0);
    AMX_ZERO(1);
    AMX_ZERO(2);
    AMX_ZERO(3);
    return;
  }
  const char *sums = (const char *)tile->partial_sums;
  AMX_STREAM(0, sums);
  AMX_STREAM(1, sums + AMX_BYTES);
  AMX_STREAM(2, sums + 2 * AMX_BYTES);
  AMX_STREAM(3, sums + 3 * AMX_BYTES);
}

INLINE void store_sums(const Tile *tile, int64_t rows, Pending *pending) {
  char *sums = (char *)(tile->is_last ? pending->sums[0] : tile->partial_sums);
  int64_t stride = tile->is_last ? SUMS_ROW_BYTES : AMX_ROW_BYTES;
  int64_t right = tile->is_last ? AMX_ROW_BYTES : AMX_BYTES;
  AMX_STORE(0, sums, stride);
  AMX_STORE(1, sums + right, stride);
  AMX_STORE(2, sums + 2 * AMX_BYTES, stride);
  AMX_STORE(3, sums + 2 * AMX_BYTES + right, stride);
  if (tile->is_last) {
    pending->row = tile->row;
    pending->column = tile->column;
    pending->rows = rows;
    pending->done = 0;
  }
}

#define LOAD_OR_STREAM(keeps, tile, source)                                                        \
  if (keeps)                                                                                       \
    AMX_LOAD(tile, source);                                                                        \
  else                                                                                             \
    AMX_STREAM(tile, source)

static void multiply_tile(const HalfBlock *block, Tile tile, Pending *pending) {
  int64_t rows = min_int(SIDE, block->product->rows - tile.row);
  bool is_wide = block->product->columns - tile.column > PANEL_WIDTH;
  int64_t step_rows = max_int(divide_up(SIDE, tile.steps), FEWEST_FINISHED_ROWS);
  int64_t lower = AMX_ROWS * block->depth;
  int64_t right = block->panel_bytes;
  start_sums(&tile);
  for (int64_t step = 0; step < tile.steps; step++) {
    LOAD_OR_STREAM(tile.keeps_input, 4, tile.input);
    LOAD_OR_STREAM(!tile.keeps_input, 6, tile.weights);
    AMX_ADD_BF16(0, 4, 6);
    if (is_wide) {
      LOAD_OR_STREAM(!tile.keeps_input, 7, tile.weights + right);
      AMX_ADD_BF16(1, 4, 7);
    }
    if (rows > AMX_ROWS) {
      LOAD_OR_STREAM(tile.keeps_input, 5, tile.input + lower);
      AMX_ADD_BF16(2, 5, 6);
      if (is_wide)
        AMX_ADD_BF16(3, 5, 7);
    }
    tile.input += STEP_ELEMENTS;
    tile.weights += AMX_BYTES;
    for (uintptr_t end = tile.ahead + tile.ahead_bytes; tile.ahead < end;
         tile.ahead += CACHE_LINE) {
      __builtin_prefetch((const void *)tile.ahead, 0, 2);
      __builtin_prefetch((const void *)(tile.ahead + (uintptr_t)right), 0, 2);
    }
    finish_rows(block, pending, step_rows);
    if (tile.is_last)
      fetch_result(block->product, &tile, step * step_rows, min_int((step + 1) * step_rows, SIDE));
  }
  store_sums(&tile, rows, pending);
}

// Goes down the whole depth for 32 columns, and for the rows that were last rounded.
static void multiply_columns(const HalfBlock *block, Tile tile, int64_t rows, Pending *pending) {
  int64_t steps = block->depth / STEP_DEPTH;
  int64_t strip_steps = divide_up(steps, divide_up(steps, rows > SIDE ? STRIP_STEPS : steps));
  const char *weights = block->weights + tile.column / PANEL_WIDTH * block->panel_bytes;
  int64_t first_row = tile.row;
  float *partial_sums = tile.partial_sums;
  if (!tile.keeps_input)
    tile.ahead_bytes = (uintptr_t)round_up(AMX_BYTES / divide_up(rows, SIDE), CACHE_LINE);
  for (int64_t step = 0; step < steps; step += tile.steps) {
    tile.steps = min_int(strip_steps, steps - step);
    tile.weights = weights + step * AMX_BYTES;
    tile.is_first = step == 0;
    tile.is_last = step + tile.steps == steps;
    tile.ahead = (uintptr_t)weights + (uintptr_t)(tile.is_last ? 2 * block->panel_bytes
                                                               : (step + tile.steps) * AMX_BYTES);
    for (int64_t row = 0; row < rows; row += SIDE) {
      tile.row = first_row + row;
      tile.input = block->input + row * block->depth + step * STEP_ELEMENTS;
      tile.partial_sums = partial_sums + row * SIDE;
      multiply_tile(block, tile, pending);
      tile.ahead += tile.ahead_bytes * (uintptr_t)tile.steps;
    }
  }
}

static size_t scratch_size(int64_t rows, int64_t depth) {
  return half_block_size(rows, depth) + (size_t)(round_up(rows, SIDE) * SUMS_ROW_BYTES);
}

static void multiply(const MatrixProduct *product, void *scratch) {
  HalfBlock block = half_block_start(product, scratch);
  Pending pending;
  pending.rows = pending.done = 0;
  Tile tile = {
      .partial_sums = (float *)((char *)scratch + half_block_size(product->rows, block.depth)),
      .keeps_input = block.depth <= STRIP_STEPS * STEP_DEPTH &&
                     product->columns * block.depth * 2 <= FEW_WEIGHT_BYTES,
  };
  amx_start();
  for (int64_t rows; tile.row < product->rows; tile.row += rows) {
    rows = tile.keeps_input ? min_int(SIDE, product->rows - tile.row) : product->rows;
    half_block_round(&block, tile.row, rows);
    for (tile.column = 0; tile.column < product->columns; tile.column += SIDE)
      multiply_columns(&block, tile, rows, &pending);
  }
  amx_stop();
  finish_rows(&block, &pending, SIDE);
}

const HalfKernels half_kernels_amx_bf16 = {HALF_NAME, 14, AMX_ROWS, SIDE, scratch_size, multiply};
