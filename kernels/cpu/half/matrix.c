// The 16-bit product on vector registers. As in the f32 one, the tiles of a strip share weights
// that stay in the nearest cache.
#include "kernels/cpu/half/tile.h"

typedef void (*TileFunction)(const HalfTile *tile);

#define DEFINE_TILES(panels)                                                                       \
  static void short_tile_##panels(const HalfTile *tile) {                                          \
    half_tile(GROUP_ROWS / 2, panels, *tile);                                                      \
  }                                                                                                \
  static void tall_tile_##panels(const HalfTile *tile) {                                           \
    half_tile(GROUP_ROWS, panels, *tile);                                                          \
  }
#define TILE_ENTRY(panels) {short_tile_##panels, tall_tile_##panels},

#if defined(HALF_AVX512_BF16)
#define TILE_WIDTHS(X) X(1) X(2) X(3) X(4)
#else
#define TILE_WIDTHS(X) X(1)
#endif

TILE_WIDTHS(DEFINE_TILES)

static const TileFunction tiles[TILE_PANELS][2] = {TILE_WIDTHS(TILE_ENTRY)};

static size_t scratch_size(int64_t rows, int64_t depth) {
  return half_block_size(rows, depth) +
         (size_t)(round_up(rows, GROUP_ROWS) * SUMS_STRIDE) * sizeof(float);
}

static void fetch_result(const MatrixProduct *product, int64_t first_row, int64_t rows,
                         int64_t column, int64_t panels) {
  const Epilogue *epilogue = &product->epilogue;
  for (int64_t row = first_row; row < first_row + rows; row++)
    for (int64_t i = column; i < column + panels * PANEL_WIDTH; i += PANEL_WIDTH) {
      __builtin_prefetch(product->result + row * product->result_stride + i, 1);
      if (epilogue->residual)
        __builtin_prefetch(epilogue->residual + row * epilogue->residual_stride + i);
    }
}

// Goes down the whole depth for one tile's width of columns.
static void multiply_columns(const HalfBlock *block, int64_t column, float *sums) {
  const MatrixProduct *product = block->product;
  int64_t panels = min_int(divide_up(product->columns - column, PANEL_WIDTH), TILE_PANELS);
  int64_t steps = block->depth / STEP_DEPTH;
  int64_t strip_steps = divide_up(steps, divide_up(steps, STRIP_STEPS));
  const char *weights = block->weights + column / PANEL_WIDTH * block->panel_bytes;
  HalfTile tile = {.panel_bytes = block->panel_bytes,
                   .ahead_step = (uintptr_t)divide_up(STEP_BYTES * GROUP_ROWS, product->rows)};
  tile.ahead_step = (uintptr_t)min_int((int64_t)tile.ahead_step, STEP_BYTES);
  for (int64_t step = 0; step < steps; step += tile.steps) {
    tile.steps = min_int(strip_steps, steps - step);
    tile.weights = weights + step * STEP_BYTES;
    tile.is_first = step == 0;
    bool is_last = step + tile.steps == steps;
    tile.ahead = (uintptr_t)weights + (uintptr_t)(is_last ? panels * block->panel_bytes
                                                          : (step + tile.steps) * STEP_BYTES);
    for (int64_t row = 0; row < product->rows; row += GROUP_ROWS) {
      int64_t rows = min_int(GROUP_ROWS, product->rows - row);
      tile.input = block->input + row * block->depth + step * STEP_ELEMENTS;
      tile.sums = sums + (strip_steps < steps ? row * SUMS_STRIDE : 0);
      if (is_last)
        fetch_result(product, row, rows, column, panels);
      tiles[panels - 1][rows > GROUP_ROWS / 2](&tile);
      tile.ahead += tile.ahead_step * (uintptr_t)tile.steps;
      if (is_last)
        half_block_finish(block, row, rows, column, SUMS_STRIDE, tile.sums);
    }
  }
  half_block_curve(block, 0, product->rows, column, SUMS_STRIDE);
}

static void multiply(const MatrixProduct *product, void *scratch) {
  HalfBlock block = half_block_start(product, scratch);
  half_block_round(&block, 0, product->rows);
  float *sums = (float *)((char *)scratch + half_block_size(product->rows, block.depth));
  for (int64_t column = 0; column < product->columns; column += SUMS_STRIDE)
    multiply_columns(&block, column, sums);
}

const HalfKernels ISA_EXPAND(half_kernels, HALF_SUFFIX) = {
    HALF_NAME, HALF_SPEED, GROUP_ROWS, SUMS_STRIDE, scratch_size, multiply,
};
