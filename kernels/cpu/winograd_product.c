// The products of a Cook-Toom convolution: one for each point, small, and with no epilogue.
#include "kernels/cpu/winograd_product.h"

#include "kernels/cpu/epilogue_vector.h"
#include "kernels/cpu/matrix_tile.h"

// As clamp_in_turn, for sums that are stored as they are.
INLINE Vector pass_in_turn(Vector sum) {
#if defined(BUILD_AVX2)
  __asm__ volatile("vorps %0, %0, %0\nvorps %0, %0, %0" : "+x"(sum));
#endif
  return sum;
}

// Some columns of one point's product. The depth is `runs` runs, `run_stride` apart. Tiles move
// `values`, `sums` and `ahead` on.
typedef struct {
  const float *values, *weights;
  float *sums;
  int64_t tile_stride, panel_stride, sums_stride;
  int64_t runs, run_stride, depth;
  Lookahead ahead;
} PointStrip;

INLINE void multiply_tile(int rows, int vectors, PointStrip *strip) {
  TileSums sums;
  FOR_EACH_SUM(row, vector) {
    sums[row][vector] = (Vector){0};
  }
  Lookahead ahead = {strip->ahead.address, strip->ahead.step};
  int64_t run = 0;
  do {
    const float *input[TILE_ROWS] = {strip->values + run * strip->run_stride};
    UNROLL
    for (int row = 1; row < rows; row++)
      input[row] = opaque(input[row - 1] + strip->tile_stride);
    tile_accumulate(rows, vectors, sums, input, strip->depth,
                    strip->weights + run * strip->run_stride * PANEL_WIDTH, strip->panel_stride,
                    &ahead);
  } while (++run < strip->runs);
  FOR_EACH_SUM(row, vector) {
    sums[row][vector] = pass_in_turn(sums[row][vector]);
  }
  float *target = strip->sums;
  int64_t stride = strip->sums_stride;
  FOR_EACH_SUM(row, vector) {
    vector_store(target + vector * LANES, sums[row][vector]);
    target = vector == vectors - 1 ? opaque(target + stride) : target;
  }
  strip->sums = target;
  strip->values += rows * strip->tile_stride;
  strip->ahead.address = ahead.address;
}

#define DEFINE_STRIP(rows, vectors)                                                                \
  static void strip_##rows##_##vectors(PointStrip *strip, int64_t tiles) {                         \
    do                                                                                             \
      multiply_tile(rows, vectors, strip);                                                         \
    while (--tiles > 0);                                                                           \
  }
#define STRIP_ENTRY(rows, vectors) [(rows)-1][(vectors)-1] = strip_##rows##_##vectors,

// Sums are found for whole panels, so a tile is cut short only where it spans several.
#if LANES == PANEL_WIDTH
#define STRIP_SHAPES TILE_SHAPES
#elif TILE_VECTORS == 4
#define STRIP_SHAPES(X) TILE_HEIGHTS(X, 4)
#else
#define STRIP_SHAPES(X) TILE_HEIGHTS(X, 2)
#endif

STRIP_SHAPES(DEFINE_STRIP)

static void (*const strips[TILE_ROWS][TILE_VECTORS])(PointStrip *,
                                                     int64_t) = {STRIP_SHAPES(STRIP_ENTRY)};

// At an axis's last point, a phase with fewer taps than the others has weights of zero.
INLINE void skip_zero_phases(const Winograd *plan, int y, int x, PointStrip *strip) {
  const WinogradAxis *axes = plan->axes;
  bool last_y = y == axes[1].size - 1 && axes[0].phases == 1;
  strip->runs = last_y ? axes[1].last_phases : axes[0].phases * axes[1].phases;
  strip->depth = axes[2].last_phases * plan->channels;
  if (x < axes[2].size - 1 || strip->depth == strip->run_stride) {
    strip->depth = strip->runs * strip->run_stride;
    strip->runs = 1;
  }
}

// There are more points than cells, so each point's product can fetch one cell of every tile.
INLINE void fetch_cells(const Winograd *plan, const WinogradBlock *block, int y, int x,
                        int64_t column, const int64_t *first_pixels) {
  const WinogradAxis *axes = plan->axes;
  if (y >= axes[1].tile || x >= axes[2].tile || !plan->fetches_result)
    return;
  int64_t cell = y * axes[1].cell_step * axes[1].result_pixels + x * axes[2].cell_step;
  int64_t end = min_int(column + TILE_COLUMNS, block->columns);
  const Epilogue *epilogue = &block->epilogue;
  for (; column < end; column += PANEL_WIDTH)
    for (int64_t tile = 0; tile < block->tiles; tile++) {
      int64_t pixel = first_pixels[tile] + cell;
      __builtin_prefetch(floats_after(block->result, pixel * block->result_stride + column), 1, 3);
      if (epilogue->residual)
        __builtin_prefetch(
            floats_after(epilogue->residual, pixel * epilogue->residual_stride + column), 0, 3);
    }
}

void ISA_NAME(winograd_multiply)(const Winograd *plan, const WinogradBlock *block, int64_t begin,
                                 int64_t end, const int64_t *first_pixels) {
  TileCuts cuts = cut_rows(block->tiles);
  int64_t tall_tiles = cuts.tall_rows / cuts.height;
  int64_t short_tiles = divide_up(block->tiles, TILE_ROWS) - tall_tiles;
  int64_t width = round_up(block->columns, PANEL_WIDTH);
  int64_t point_floats = plan->depth * PANEL_WIDTH;
  PointStrip strip = {
      .tile_stride = plan->tile_stride,
      .panel_stride = plan->positions * point_floats,
      .sums_stride = winograd_sums_stride(plan, block->columns),
      .run_stride = plan->axes[2].phases * plan->channels,
      .ahead.step = cuts.ahead_step,
  };
  for (int64_t position = begin; position < end; position++) {
    int y = (int)position / plan->axes[2].size;
    int x = (int)position % plan->axes[2].size;
    skip_zero_phases(plan, y, x, &strip);
    const float *weights = block->weights + position * point_floats;
    const float *next = position + 1 < end ? weights + point_floats : block->next_weights;
    const float *following = weights;
    for (int64_t column = 0; column < width; column += TILE_COLUMNS) {
      strip.values = block->values + position * plan->position_stride;
      strip.weights = following;
      strip.sums = block->sums + position * width + column;
      following = column + TILE_COLUMNS < width
                      ? weights + panel_offset(column + TILE_COLUMNS, strip.panel_stride)
                      : next;
      strip.ahead.address = (uintptr_t)following;
      fetch_cells(plan, block, y, x, column, first_pixels);
      int64_t vectors = min_int(width - column, TILE_COLUMNS) / LANES;
      strips[cuts.height - 1][vectors - 1](&strip, tall_tiles);
      if (short_tiles)
        strips[cuts.height - 2][vectors - 1](&strip, short_tiles);
    }
  }
}
