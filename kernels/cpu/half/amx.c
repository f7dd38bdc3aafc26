// The bf16 product on AMX, 32 rows by 32 columns at a time.
//
// The tile unit reads faster than the L2 cache can give both operands, so one of them stays in L1
// while the other streams past: 32 rows of input if the weights are few, else a strip of weights.
// Each step of depth also finishes some rows of the tile before, so that the two overlap.
#include "kernels/cpu/vector/amx.h"
#include "kernels/cpu/half/block.h"
#include "kernels/cpu/window/patch.h"

#define SIDE ((int64_t)2 * AMX_ROWS)
#define SUMS_ROW_BYTES (SIDE * (int64_t)sizeof(float))
// The steps that stay in L1.
#define STRIP_STEPS 18
#define FEW_WEIGHT_BYTES (160 << 10)
#define FEWEST_FINISHED_ROWS 4

// Sums that wait for their epilogue.
typedef struct {
  int64_t column, rows, done, first_result;
  PatchCursor cursor;
  _Alignas(CACHE_LINE) float sums[SIDE][SIDE];
} Pending;

// Where the rounded rows lie, in elements.
typedef struct {
  int64_t row_stride, group_stride, step_stride;
  const Patch *patch; // or NULL; its rows are some runs of steps
  const int64_t *run_offsets;
  int64_t run_steps;
} Layout;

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

INLINE void finish_rows(const HalfBlock *block, const Patch *patch, Pending *pending,
                        int64_t most) {
  if (pending->done == pending->rows)
    return;
  while (most > 0 && pending->done < pending->rows) {
    int64_t first = pending->cursor.result;
    int64_t rows = min_int(most, pending->rows - pending->done);
    if (patch)
      rows = patch_advance(patch, &pending->cursor, most, pending->rows - pending->done);
    else
      pending->cursor.result += rows;
    half_block_finish(block, first, pending->cursor.result - first, pending->column, SIDE,
                      pending->sums[pending->done]);
    pending->done += rows;
    most -= rows;
  }
  if (pending->done == pending->rows)
    half_block_curve(block, pending->first_result, pending->cursor.result - pending->first_result,
                     pending->column, SIDE);
}

// The lines that some rows of the tile will be stored to.
INLINE void fetch_result(const MatrixProduct *product, const Tile *tile, int64_t begin,
                         int64_t end) {
  for (int64_t row = begin; row < min_int(end, product->rows); row++) {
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

INLINE void store_sums(const Tile *tile, int64_t rows, PatchCursor start, Pending *pending) {
  char *sums = (char *)(tile->is_last ? pending->sums[0] : tile->partial_sums);
  int64_t stride = tile->is_last ? SUMS_ROW_BYTES : AMX_ROW_BYTES;
  int64_t right = tile->is_last ? AMX_ROW_BYTES : AMX_BYTES;
  AMX_STORE(0, sums, stride);
  AMX_STORE(1, sums + right, stride);
  AMX_STORE(2, sums + 2 * AMX_BYTES, stride);
  AMX_STORE(3, sums + 2 * AMX_BYTES + right, stride);
  if (tile->is_last) {
    pending->cursor = start;
    pending->first_result = start.result;
    pending->column = tile->column;
    pending->rows = rows;
    pending->done = 0;
  }
}

#define LOAD_OR_STREAM(keeps, tile, source, stride)                                                \
  if (keeps)                                                                                       \
    AMX_LOAD_ROWS(tile, source, stride);                                                           \
  else                                                                                             \
    AMX_STREAM_ROWS(tile, source, stride)

INLINE void multiply_tile(const HalfBlock *block, const Layout *layout, Tile tile,
                          Pending *pending) {
  const Patch *patch = layout->patch;
  int64_t rows = min_int(SIDE, (patch ? patch->rows : block->product->rows) - tile.row);
  PatchCursor start = patch ? patch_seek(patch, tile.row) : (PatchCursor){.result = tile.row};
  bool is_wide = block->product->columns - tile.column > PANEL_WIDTH;
  int64_t step_rows = max_int(divide_up(SIDE, tile.steps), patch ? AMX_ROWS : FEWEST_FINISHED_ROWS);
  int64_t stride = layout->row_stride * (int64_t)sizeof(uint16_t);
  const int64_t *run = layout->run_offsets;
  const uint16_t *input = tile.input + (patch ? *run : 0);
  int64_t right = block->panel_bytes;
  start_sums(&tile);
  for (int64_t step = 0, left = layout->run_steps; step < tile.steps; step++) {
    LOAD_OR_STREAM(tile.keeps_input, 4, input, stride);
    LOAD_OR_STREAM(!tile.keeps_input, 6, tile.weights, AMX_ROW_BYTES);
    AMX_ADD_BF16(0, 4, 6);
    if (is_wide) {
      LOAD_OR_STREAM(!tile.keeps_input, 7, tile.weights + right, AMX_ROW_BYTES);
      AMX_ADD_BF16(1, 4, 7);
    }
    if (rows > AMX_ROWS) {
      LOAD_OR_STREAM(tile.keeps_input, 5, input + layout->group_stride, stride);
      AMX_ADD_BF16(2, 5, 6);
      if (is_wide)
        AMX_ADD_BF16(3, 5, 7);
    }
    input += layout->step_stride;
    if (patch && --left == 0) {
      input = tile.input + *++run;
      left = layout->run_steps;
    }
    tile.weights += AMX_BYTES;
    for (uintptr_t end = tile.ahead + tile.ahead_bytes; tile.ahead < end;
         tile.ahead += CACHE_LINE) {
      __builtin_prefetch((const void *)tile.ahead, 0, 2);
      __builtin_prefetch((const void *)(tile.ahead + (uintptr_t)right), 0, 2);
    }
    finish_rows(block, patch, pending, step_rows);
    if (tile.is_last)
      fetch_result(block->product, &tile, start.result + step * step_rows,
                   start.result + min_int((step + 1) * step_rows, SIDE));
  }
  store_sums(&tile, rows, start, pending);
}

// Goes down the whole depth for 32 columns, and for the rows that were last rounded.
INLINE void multiply_columns(const HalfBlock *block, const Layout *layout, Tile tile, int64_t rows,
                             Pending *pending) {
  int64_t steps = block->depth / STEP_DEPTH;
  int64_t strip_steps =
      divide_up(steps, divide_up(steps, rows > SIDE && !layout->patch ? STRIP_STEPS : steps));
  const char *weights = block->weights + tile.column / PANEL_WIDTH * block->panel_bytes;
  int64_t first_row = tile.row;
  float *partial_sums = tile.partial_sums;
  if (!tile.keeps_input || layout->patch)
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
      tile.input =
          block->input + row / AMX_ROWS * layout->group_stride + step * layout->step_stride;
      tile.partial_sums = layout->patch ? NULL : partial_sums + row * SIDE;
      multiply_tile(block, layout, tile, pending);
      tile.ahead += tile.ahead_bytes * (uintptr_t)tile.steps;
    }
  }
}

static size_t scratch_size(int64_t rows, int64_t depth) {
  return half_block_size(rows, depth) + (size_t)(round_up(rows, SIDE) * SUMS_ROW_BYTES);
}

// For segments of less than a step, such as the lines of a photograph's windows. Each store spills
// zeros over the next segment, and the last over the padding and into the next row.
static void round_short_segments(const HalfBlock *block, int64_t first_row, int64_t rows) {
  const MatrixProduct product = *block->product;
  int low = (int)min_int(product.depth, LANES);
  for (int64_t row = 0; row < rows; row++) {
    uint16_t *target = block->input + row * block->depth;
    store_rounded_pair(target + block->depth - STEP_DEPTH, (Vector){0}, (Vector){0});
    for (int64_t segment = 0; segment < product.segments; segment++, target += product.depth) {
      const float *source = product_row(&product, first_row + row, segment);
      store_rounded_pair(target, vector_load_part(source, low),
                         vector_load_part(source + low, (int)product.depth - low));
    }
  }
}

static void multiply(const MatrixProduct *product, void *scratch) {
  HalfBlock block = half_block_start(product, scratch);
  Pending pending;
  pending.rows = pending.done = 0;
  bool is_short = product->segment_table && product->depth < STEP_DEPTH;
  const Layout layout = {is_short ? block.depth : STEP_DEPTH, AMX_ROWS * block.depth,
                         is_short ? STEP_DEPTH : STEP_ELEMENTS};
  Tile tile = {
      .partial_sums = (float *)((char *)scratch + half_block_size(product->rows, block.depth)),
      .keeps_input = block.depth <= STRIP_STEPS * STEP_DEPTH &&
                     product->columns * block.depth * 2 <= FEW_WEIGHT_BYTES,
  };
  amx_start();
  for (int64_t rows; tile.row < product->rows; tile.row += rows) {
    rows = tile.keeps_input ? min_int(SIDE, product->rows - tile.row) : product->rows;
    (is_short ? round_short_segments : half_block_round)(&block, tile.row, rows);
    for (tile.column = 0; tile.column < product->columns; tile.column += SIDE)
      multiply_columns(&block, &layout, tile, rows, &pending);
  }
  amx_stop();
  finish_rows(&block, NULL, &pending, SIDE);
}

// Rounds one line of an image, with `cells` pixels in all from the start of its padding.
static uint16_t *round_line(const HalfWindows *windows, const float *image, int64_t y,
                            int64_t cells, uint16_t *target) {
  int64_t width = (uint64_t)y < (uint64_t)windows->y.input ? windows->x.input : 0;
  int64_t channels = windows->channels;
  for (int64_t x = -windows->x.pad_start; cells > 0; cells--, x++, target += channels) {
    if ((uint64_t)x >= (uint64_t)width) {
      memset(target, 0, (size_t)channels * sizeof *target);
      continue;
    }
    const float *pixel = image + y * windows->line_stride + x * windows->pixel_stride;
    for (int64_t k = 0; k < channels; k += STEP_DEPTH)
      store_rounded_pair(target + k, vector_load(pixel + k), vector_load(pixel + k + LANES));
  }
  return target;
}

static bool convolve(const MatrixProduct *product, const HalfWindows *windows, void *scratch) {
  const DepthwiseAxis *y = &windows->y;
  const DepthwiseAxis *x = &windows->x;
  HalfBlock block = half_block_start(product, scratch);
  int64_t stride = x->stride * windows->channels;
  Patch plan;
  const Patch *patch = &plan;
  int64_t run_offsets[MOST_PATCH_RUNS + 1] = {0};
  const Layout layout = {stride, AMX_ROWS * stride, STEP_DEPTH,
                         patch,  run_offsets,       x->kernel * windows->channels / STEP_DEPTH};
  // A patch must be smaller than the rows, and may add a quarter to their number. The last tile
  // reads past it.
  if (windows->channels % STEP_DEPTH || !patch_plan(y, x, windows->first, product->rows, &plan) ||
      patch->rows > product->rows + product->rows / 4 ||
      patch->phases * patch->lines > (product->rows * block.depth / stride - SIDE) / patch->pitch)
    return false;
  const float *image =
      windows->data + windows->first / (y->output * x->output) * windows->image_stride;
  uint16_t *target = block.input;
  for (int64_t phase = 0; phase < patch->phases; phase++)
    for (int64_t line = 0; line < patch->lines; line++)
      target = round_line(windows, image, patch->top + phase + line * y->stride,
                          patch->pitch * x->stride, target);
  for (int64_t run = 0; run < y->kernel; run++)
    run_offsets[run] = patch_run_start(patch, y, run) * stride;
  Pending pending;
  pending.rows = pending.done = 0;
  amx_start();
  for (Tile tile = {.keeps_input = true}; tile.column < product->columns; tile.column += SIDE)
    multiply_columns(&block, &layout, tile, patch->rows, &pending);
  amx_stop();
  finish_rows(&block, patch, &pending, SIDE);
  return true;
}

const HalfKernels half_kernels_amx_bf16 = {HALF_NAME,    14,       AMX_ROWS, SIDE,
                                           scratch_size, multiply, convolve};
