// The products of a Cook-Toom convolution: one for each point, small, and with no epilogue.
#include "kernels/cpu/winograd/product.h"

#include "kernels/cpu/matrix/epilogue_vector.h"
#include "kernels/cpu/matrix/strip.h"

// As clamp_in_turn, for sums that are stored as they are.
INLINE Vector pass_in_turn(Vector sum) {
#if defined(BUILD_AVX2)
  __asm__ volatile("vorps %0, %0, %0\nvorps %0, %0, %0" : "+x"(sum));
#endif
  return sum;
}

// Some columns and some of the depth of one point's product. Tiles move `values`, `sums` and
// `ahead` on.
typedef struct {
  const float *values, *weights;
  float *sums;
  int64_t tile_stride, panel_stride, sums_stride, depth;
  bool adds; // to the sums that are there
  Lookahead ahead;
} PointStrip;

INLINE void multiply_tile(int rows, int vectors, PointStrip *strip) {
  TileSums sums;
  FOR_EACH_SUM(row, vector) {
    sums[row][vector] = (Vector){0};
  }
  const float *input[TILE_ROWS] = {strip->values};
  UNROLL
  for (int row = 1; row < rows; row++)
    input[row] = opaque(input[row - 1] + strip->tile_stride);
  Lookahead ahead = {strip->ahead.address, strip->ahead.step};
  tile_accumulate(rows, vectors, sums, input, strip->depth, strip->weights, strip->panel_stride,
                  &ahead);
  int64_t stride = strip->sums_stride;
  if (strip->adds) {
    const float *earlier = strip->sums;
    FOR_EACH_SUM(row, vector) {
      sums[row][vector] += vector_load(earlier + vector * LANES);
      earlier = vector == vectors - 1 ? opaque(earlier + stride) : earlier;
    }
  }
  FOR_EACH_SUM(row, vector) {
    sums[row][vector] = pass_in_turn(sums[row][vector]);
  }
  float *target = strip->sums;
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

// The steps of depth at which a point's weights are not all zero: `runs` runs, `stride` apart. Each
// is taken in strips of `strip_depth`.
typedef struct {
  int64_t runs, stride, depth, strip_depth;
} PointDepth;

// At an axis's last point, a phase with fewer taps than the others has weights of zero.
INLINE PointDepth point_depth(const Winograd *plan, int y, int x) {
  const WinogradAxis *axes = plan->axes;
  bool last_y = y == axes[1].size - 1 && axes[0].phases == 1;
  PointDepth used = {last_y ? axes[1].last_phases : axes[0].phases * axes[1].phases,
                     axes[2].phases * plan->channels, axes[2].last_phases * plan->channels};
  if (x < axes[2].size - 1 || used.depth == used.stride)
    used = (PointDepth){1, 0, used.runs * used.stride};
  int64_t most = max_int(axes[1].size, axes[2].size) >= WINOGRAD_SHORT_SUM_POINTS
                     ? WINOGRAD_SHORT_SUM
                     : STRIP_DEPTH;
  used.strip_depth =
      used.depth <= most
          ? used.depth
          : round_up(divide_up(used.depth, divide_up(used.depth, most)), PANEL_WIDTH);
  return used;
}

// How the block's tiles are taken.
typedef struct {
  int height;
  int64_t tall, others; // tiles of that height, and those with one row less
} Heights;

// `strip` is at the first tile and step, and `next` are the weights after its own.
INLINE void multiply_columns(PointStrip *strip, Heights heights, int64_t vectors, PointDepth used,
                             const float *next) {
  const float *values = strip->values;
  const float *weights = strip->weights;
  float *sums = strip->sums;
  for (int64_t run = 0, done = 0, step = 0; run < used.runs;) {
    strip->values = values + step;
    strip->weights = weights + step * PANEL_WIDTH;
    strip->sums = sums;
    strip->adds = step > 0;
    strip->depth = min_int(used.depth - done, used.strip_depth);
    done += strip->depth;
    run += done == used.depth;
    done = done == used.depth ? 0 : done;
    step = run * used.stride + done;
    strip->ahead.address = (uintptr_t)(run < used.runs ? weights + step * PANEL_WIDTH : next);
    strips[heights.height - 1][vectors - 1](strip, heights.tall);
    if (heights.others)
      strips[heights.height - 2][vectors - 1](strip, heights.others);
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
  Heights heights = {cuts.height, cuts.tall_rows / cuts.height};
  heights.others = divide_up(block->tiles, TILE_ROWS) - heights.tall;
  int64_t width = round_up(block->columns, PANEL_WIDTH);
  int64_t point_floats = plan->depth * PANEL_WIDTH;
  PointStrip strip = {
      .tile_stride = plan->tile_stride,
      .panel_stride = plan->positions * point_floats,
      .sums_stride = winograd_sums_stride(plan, block->columns),
      .ahead.step = cuts.ahead_step,
  };
  for (int64_t position = begin; position < end; position++) {
    int y = (int)position / plan->axes[2].size;
    int x = (int)position % plan->axes[2].size;
    PointDepth used = point_depth(plan, y, x);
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
      fetch_cells(plan, block, y, x, column, first_pixels);
      multiply_columns(&strip, heights, min_int(width - column, TILE_COLUMNS) / LANES, used,
                       following);
    }
  }
}
