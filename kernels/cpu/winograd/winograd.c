#include "kernels/cpu/winograd/winograd.h"

#include "kernels/cpu/matrix/epilogue_vector.h"
#include "kernels/cpu/winograd/lines.h"
#include "kernels/cpu/winograd/product.h"
#include "support/numbers.h"

// The channels that go through both axes' transforms at once, so that they stay in the L1 cache.
#define PASS_CHANNELS 64 // floats
// The most floats in one cell of all phases, for which rows are taken whole.
#define DENSE_CHANNELS 16

// A tile's place. With a cell step above 1, that many tiles in a row are interleaved.
typedef struct {
  int64_t image;
  int64_t index[WINOGRAD_AXES], residue[WINOGRAD_AXES], cell[WINOGRAD_AXES];
} Cursor;

static Cursor cursor_at(const Winograd *plan, int64_t tile) {
  Cursor cursor;
  for (int i = WINOGRAD_AXES - 1; i >= 0; i--) {
    const WinogradAxis *axis = &plan->axes[i];
    cursor.index[i] = tile % axis->tiles;
    tile /= axis->tiles;
    cursor.residue[i] = cursor.index[i] % axis->cell_step;
    cursor.cell[i] = (cursor.index[i] - cursor.residue[i]) * axis->tile + cursor.residue[i];
  }
  cursor.image = tile;
  return cursor;
}

INLINE void cursor_next(const Winograd *plan, Cursor *cursor) {
  for (int i = WINOGRAD_AXES - 1; i >= 0; i--) {
    const WinogradAxis *axis = &plan->axes[i];
    cursor->cell[i]++;
    if (++cursor->residue[i] == axis->cell_step) {
      cursor->residue[i] = 0;
      cursor->cell[i] += (axis->tile - 1) * axis->cell_step;
    }
    if (++cursor->index[i] < axis->tiles)
      return;
    cursor->index[i] = cursor->residue[i] = cursor->cell[i] = 0;
  }
  cursor->image++;
}

// The input cells of one tile and phase that lie inside the image, along one axis.
typedef struct {
  int begin, end;
  int64_t offset, step; // in floats
} Cells;

INLINE Cells cells_at(const WinogradAxis *axis, int64_t cell, int phase) {
  int64_t step = axis->phases * axis->dilation;
  int64_t first = cell * axis->stride - axis->pad + phase * axis->dilation;
  Cells cells = {0, axis->size};
  while (cells.end > 0 && first + (cells.end - 1) * step >= axis->input)
    cells.end--;
  for (; cells.begin < cells.end && first < 0; first += step)
    cells.begin++;
  cells.offset = first * axis->input_stride;
  cells.step = step * axis->input_stride;
  return cells;
}

static void transform_plane(const Winograd *plan, const float *source, Cells y, Cells x,
                            int64_t channels, float *values) {
  _Alignas(64) float between[WINOGRAD_POSITIONS * PASS_CHANNELS];
  int height = plan->axes[1].size;
  int width = plan->axes[2].size;
  LinePass down = {NULL,
                   y.step,
                   x.step,
                   between,
                   (int64_t)width * PASS_CHANNELS,
                   PASS_CHANNELS,
                   x.end - x.begin,
                   .begin = y.begin,
                   .end = y.end,
                   .zeros = plan->zeros};
  LinePass across = {between,
                     PASS_CHANNELS,
                     down.target_step,
                     NULL,
                     plan->position_stride,
                     width * plan->position_stride,
                     height,
                     .begin = x.begin,
                     .end = x.end,
                     .zeros = plan->zeros};
  for (int64_t channel = 0; channel < channels; channel += PASS_CHANNELS) {
    down.source = source + channel;
    down.channels = min_int(PASS_CHANNELS, channels - channel);
    ISA_NAME(line_transforms)[height].input(&down);
    across.target = values + channel;
    across.channels = round_up(down.channels, LANES);
    ISA_NAME(line_transforms)[width].input(&across);
  }
}

static void transform_phase(const Winograd *plan, const float *image, Cells z, Cells y, Cells x,
                            int64_t channels, float *values) {
  if (z.begin == z.end || y.begin == y.end || x.begin == x.end) {
    for (int64_t position = 0; position < plan->positions; position++)
      memset(values + position * plan->position_stride, 0, (size_t)channels * sizeof(float));
    return;
  }
  const float *source = image + z.offset + y.offset + x.offset;
  if (plan->axes[1].size > 1 && plan->axes[2].size > 1) {
    transform_plane(plan, source, y, x, channels, values);
    return;
  }
  Cells cells = plan->axes[1].size > 1 ? y : x;
  ISA_NAME(line_transforms)
  [plan->positions].input(&(LinePass){source, cells.step, 0, values, plan->position_stride, 0, 1,
                                      channels, cells.begin, cells.end, .zeros = plan->zeros});
}

// With few channels, and pixels side by side, vectors run along the image's rows instead.
static bool has_dense_rows(const Winograd *plan, int64_t channels) {
  const WinogradAxis *x = &plan->axes[2];
  return plan->axes[1].size > 1 && x->size > 1 && x->dilation == 1 && x->input_stride == channels &&
         channels % LANES != 0 && x->phases * channels <= DENSE_CHANNELS;
}

// Does every phase of the last axis, for the tile that starts at `cell` of it.
static void transform_dense_plane(const Winograd *plan, const float *source, Cells y, int64_t cell,
                                  float *values) {
  enum { ROW = (WINOGRAD_MOST_POINTS + 1) * DENSE_CHANNELS };
  static const float zeros[ROW];
  _Alignas(64) float between[WINOGRAD_MOST_POINTS * ROW];
  const WinogradAxis *x = &plan->axes[2];
  int height = plan->axes[1].size;
  int64_t cell_floats = x->phases * x->input_stride;
  int64_t row_floats = x->size * cell_floats;
  int64_t stride = round_up(row_floats, LANES) + LANES;
  int64_t first = (cell * x->stride - x->pad) * x->input_stride;
  int64_t begin = max_int(-first, 0);
  int64_t end = min_int(x->input * x->input_stride - first, row_floats);
  memset(between, 0, (size_t)(height * stride) * sizeof(float));
  if (begin < end)
    ISA_NAME(line_transforms)
  [height].input(&(LinePass){source + first + begin, y.step, 0, between + begin, stride, 0, 1,
                             end - begin, y.begin, y.end, .zeros = zeros});
  ISA_NAME(line_transforms)
  [x->size].input(&(LinePass){between, cell_floats, stride, values, plan->position_stride,
                              x->size * plan->position_stride, height, round_up(cell_floats, LANES),
                              0, x->size});
}

static void transform_row_phases(const Winograd *plan, const float *image, Cells z, Cells y,
                                 int64_t cell, int64_t channels, float *values) {
  if (z.begin < z.end && y.begin < y.end && has_dense_rows(plan, channels)) {
    transform_dense_plane(plan, image + z.offset + y.offset, y, cell, values);
    return;
  }
  for (int x = 0; x < plan->axes[2].phases; x++, values += plan->channels)
    transform_phase(plan, image, z, y, cells_at(&plan->axes[2], cell, x), channels, values);
}

// Phases are written in order, so each may spill a part of a vector into the next.
static void transform_input(const Winograd *plan, const float *input, int64_t first_tile,
                            int64_t tiles, int64_t channels, float *values) {
  const WinogradAxis *axes = plan->axes;
  Cursor cursor = cursor_at(plan, first_tile);
  for (int64_t tile = 0; tile < tiles; tile++, cursor_next(plan, &cursor)) {
    const float *image = input + cursor.image * plan->image_stride;
    float *target = values + tile * plan->tile_stride;
    for (int z = 0; z < axes[0].phases; z++)
      for (int y = 0; y < axes[1].phases; y++, target += axes[2].phases * plan->channels)
        transform_row_phases(plan, image, cells_at(&axes[0], cursor.cell[0], z),
                             cells_at(&axes[1], cursor.cell[1], y), cursor.cell[2], channels,
                             target);
  }
}

// The tile's results that lie inside the image.
INLINE int results_at(const WinogradAxis *axis, int64_t cell) {
  int count = axis->tile;
  while (cell + (count - 1) * axis->cell_step >= axis->output)
    count--;
  return count;
}

INLINE int64_t first_pixel(const Winograd *plan, const Cursor *cursor) {
  int64_t pixel = cursor->image * plan->axes[0].output * plan->axes[0].result_pixels;
  for (int i = 0; i < WINOGRAD_AXES; i++)
    pixel += cursor->cell[i] * plan->axes[i].result_pixels;
  return pixel;
}

static bool transform_sums(const Winograd *plan, const WinogradBlock *block, const float *sums,
                           const Cursor *cursor) {
  _Alignas(64) float between[WINOGRAD_POSITIONS * WINOGRAD_COLUMNS];
  int last = plan->axes[2].size > 1 ? 2 : 1;
  const WinogradAxis *y = &plan->axes[1];
  const WinogradAxis *x = &plan->axes[last];
  int64_t width = round_up(block->columns, PANEL_WIDTH);
  int64_t line = x->size * width;
  int64_t lines = 1;
  if (last == 2 && y->size > 1) {
    lines = results_at(y, cursor->cell[1]);
    ISA_NAME(line_transforms)
    [y->size].result(
        &(LinePass){sums, line, 0, between, line, 0, 1, line, .end = (int)lines, .tile = y->tile});
    sums = between;
  }
  int64_t pixel = first_pixel(plan, cursor);
  int64_t cell_pixels = x->cell_step * x->result_pixels;
  int64_t line_pixels = y->cell_step * y->result_pixels;
  int64_t stride = block->result_stride;
  LinePass pass = {sums,
                   width,
                   line,
                   block->result + pixel * stride,
                   cell_pixels * stride,
                   line_pixels * stride,
                   lines,
                   block->columns,
                   .end = results_at(x, cursor->cell[last]),
                   .tile = x->tile};
  Epilogue epilogue = epilogue_at(&block->epilogue, pixel, 0);
  int64_t residual_line = line_pixels * epilogue.residual_stride;
  epilogue.residual_stride *= cell_pixels;
  bool finite = ISA_NAME(line_transforms)[x->size].final_result(&pass, &epilogue, residual_line);
  for (int64_t i = 0; i < lines; i++)
    epilogue_finish(&epilogue, pass.target + i * pass.target_line, pass.target_step, pass.end,
                    block->columns);
  return finite;
}

static bool transform_result(const Winograd *plan, const WinogradBlock *block) {
  int64_t stride = winograd_sums_stride(plan, block->columns);
  Cursor cursor = cursor_at(plan, block->first_tile);
  bool finite = true;
  for (int64_t tile = 0; tile < block->tiles; tile++, cursor_next(plan, &cursor))
    finite &= transform_sums(plan, block, block->sums + tile * stride, &cursor);
  return finite;
}

static void multiply(const Winograd *plan, const WinogradBlock *block, int64_t begin, int64_t end) {
  int64_t first_pixels[WINOGRAD_TILES];
  if (plan->fetches_result) {
    Cursor cursor = cursor_at(plan, block->first_tile);
    for (int64_t tile = 0; tile < block->tiles; tile++, cursor_next(plan, &cursor))
      first_pixels[tile] = first_pixel(plan, &cursor);
  }
  ISA_NAME(winograd_multiply)(plan, block, begin, end, first_pixels);
}

const WinogradKernels ISA_NAME(winograd_kernels) = {transform_input, multiply, transform_result};
