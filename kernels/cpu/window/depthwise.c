// A tile is a few neighbouring results of one row, whose sums for one vector of channels stay in
// registers. With the usual kernel widths and strides it loads each input once for all of them.
#include "kernels/cpu/window/depthwise.h"

#include "kernels/cpu/matrix/epilogue_vector.h"
#include "kernels/cpu/matrix/tile.h"

// Each sum is one chain of multiply-adds, and it takes about ten to keep a core busy. A sliding
// tile also has a row of weights and one input in registers.
#define WIDEST_TILE 14
#define NARROWEST_TILE 4
#define WIDEST_KERNEL 9
#define PLAIN_TILE 8
#define MOST_TAIL_TAPS 49
// A large kernel reads more cache lines side by side than a core follows by itself, so it fetches
// the channels this far on.
#define FETCH_AHEAD 24
// Only AVX-512 loads part of a vector as fast as a whole one.
#if defined(BUILD_AVX512)
#define MASKS_ARE_FREE true
#else
#define MASKS_ARE_FREE false
#endif

typedef struct {
  const Depthwise *depthwise;
  // The kernel rows that lie on the input. Offsets in the input wrap around at `ring_size`.
  int64_t kernel_rows, row_offset, row_step, ring_size;
  int64_t weight_offset; // of the first of those rows
  int64_t start;         // the input column under the first kernel cell of the first result
  int64_t pixel;         // of the first result
} Tile;

typedef Vector Sums[WIDEST_TILE];

INLINE Vector load_lanes(const float *source, int lanes) {
  return MASKS_ARE_FREE ? vector_load_part(source, lanes) : vector_load_some(source, lanes);
}

INLINE void store_lanes(float *target, Vector value, int lanes) {
  if (MASKS_ARE_FREE)
    vector_store_part(target, value, lanes);
  else
    vector_store_some(target, value, lanes);
}

INLINE const float *channel_weights(const float *weights, int64_t taps, int64_t channel) {
  return weights + (channel & -PANEL_WIDTH) * taps + (channel & (PANEL_WIDTH - 1));
}

INLINE int64_t next_row(const Tile *tile, int64_t offset) {
  offset += tile->row_step;
  return offset >= tile->ring_size ? offset - tile->ring_size : offset;
}

INLINE void start_sums(int width, Sums sums, const Tile *tile, int64_t channel, int lanes) {
  Vector bias = epilogue_bias(&tile->depthwise->epilogue, channel, lanes);
  UNROLL
  for (int i = 0; i < width; i++)
    sums[i] = bias;
}

// Stores the first `count` of `width` sums.
INLINE void store_sums(int width, int count, Sums sums, const Tile *tile, int64_t channel,
                       int lanes) {
  const Depthwise *depthwise = tile->depthwise;
  const Epilogue *epilogue = &depthwise->epilogue;
  if (epilogue->residual) {
    const float *residual = epilogue->residual + tile->pixel * epilogue->residual_stride + channel;
    UNROLL
    for (int i = 0; i < width; i++)
      if (i < count)
        sums[i] += load_lanes(residual + i * epilogue->residual_stride, lanes);
  }
  if (epilogue->curve.kind == CURVE_CLIP) {
    Clamp clamp = epilogue_clamp(epilogue);
    UNROLL
    for (int i = 0; i < width; i++)
      sums[i] = clamp_apply(clamp, sums[i]);
  }
  int64_t stride = depthwise->result_stride;
  float *result = depthwise->result + tile->pixel * stride + channel;
  UNROLL
  for (int i = 0; i < width; i++, result = opaque(result + stride))
    if (i < count)
      store_lanes(result, sums[i], lanes);
}

// One kernel row. Up to kernel / 2 inputs at either end may be padding: `inside` are those that
// are not.
INLINE void slide_row(int kernel, int stride, int width, Sums sums, const float *input,
                      int64_t pixel_stride, Span inside, const float *weights, int lanes) {
  Vector factors[WIDEST_KERNEL];
  UNROLL
  for (int cell = 0; cell < kernel; cell++)
    factors[cell] = vector_load(weights + cell * PANEL_WIDTH);
  int inputs = (width - 1) * stride + kernel;
  UNROLL
  for (int i = 0; i < inputs; i++, input = opaque(input + pixel_stride)) {
    if ((i < kernel / 2 && i < inside.begin) || (i >= inputs - kernel / 2 && i >= inside.end))
      continue;
    Vector value = load_lanes(input, lanes);
    if (LANES > 4 && kernel > 3 && stride == 1)
      __builtin_prefetch(floats_after(input, FETCH_AHEAD));
    UNROLL
    for (int cell = i % stride; cell < kernel; cell += stride)
      if (cell <= i && (i - cell) / stride < width)
        sums[(i - cell) / stride] = add_product(sums[(i - cell) / stride], value, factors[cell]);
  }
}

INLINE void sliding_tile(int kernel, int stride, int width, const Tile *given, int64_t channels) {
  const Tile tile = *given;
  const Depthwise *depthwise = tile.depthwise;
  int64_t pixel_stride = depthwise->pixel_stride;
  int64_t taps = depthwise->y.kernel * kernel;
  Span inside = {-tile.start, depthwise->x.input - tile.start};
  const float *input = depthwise->input + tile.start * pixel_stride;
  for (int64_t channel = 0; channel < channels; channel += LANES) {
    int lanes = MASKS_ARE_FREE ? (int)min_int(channels - channel, LANES) : LANES;
    Sums sums;
    start_sums(width, sums, &tile, channel, lanes);
    const float *weights = channel_weights(depthwise->weights + tile.weight_offset, taps, channel);
    int64_t offset = tile.row_offset;
    for (int64_t row = tile.kernel_rows; row > 0; row--, weights += kernel * PANEL_WIDTH) {
      slide_row(kernel, stride, width, sums, input + offset + channel, pixel_stride, inside,
                weights, lanes);
      offset = next_row(&tile, offset);
    }
    store_sums(width, width, sums, &tile, channel, lanes);
  }
}

// One kernel cell, whose first input is in column `start`.
INLINE void add_cell(int count, Sums sums, const float *row, const Depthwise *depthwise,
                     int64_t start, Vector factor, int lanes) {
  const DepthwiseAxis *x = &depthwise->x;
  int64_t step = x->stride * depthwise->pixel_stride;
  const float *input = row + start * depthwise->pixel_stride;
  if (count == PLAIN_TILE && start >= 0 && start + (PLAIN_TILE - 1) * x->stride < x->input) {
    UNROLL
    for (int i = 0; i < PLAIN_TILE; i++)
      sums[i] = add_product(sums[i], load_lanes(input + i * step, lanes), factor);
    return;
  }
  UNROLL
  for (int i = 0; i < PLAIN_TILE; i++)
    if (i < count && (uint64_t)(start + i * x->stride) < (uint64_t)x->input)
      sums[i] = add_product(sums[i], load_lanes(input + i * step, lanes), factor);
}

INLINE void any_vector(const Tile *tile, int count, int64_t channel, int lanes) {
  const Depthwise *depthwise = tile->depthwise;
  const DepthwiseAxis *x = &depthwise->x;
  Sums sums;
  start_sums(PLAIN_TILE, sums, tile, channel, lanes);
  const float *weights = channel_weights(depthwise->weights + tile->weight_offset,
                                         depthwise->y.kernel * x->kernel, channel);
  int64_t offset = tile->row_offset;
  for (int64_t row = 0; row < tile->kernel_rows; row++, offset = next_row(tile, offset))
    for (int64_t cell = 0; cell < x->kernel; cell++, weights += PANEL_WIDTH)
      add_cell(count, sums, depthwise->input + offset + channel, depthwise,
               tile->start + cell * x->dilation, vector_load(weights), lanes);
  store_sums(PLAIN_TILE, count, sums, tile, channel, lanes);
}

// For any kernel and padding.
static void any_tiles(Tile tile, int64_t results, int64_t first_channel) {
  int64_t channels = tile.depthwise->channels;
  for (; results > 0; results -= PLAIN_TILE) {
    int count = (int)min_int(results, PLAIN_TILE);
    int64_t channel = first_channel;
    for (; channel + LANES <= channels; channel += LANES)
      any_vector(&tile, count, channel, LANES);
    if (channel < channels)
      any_vector(&tile, count, channel, (int)(channels - channel));
    tile.start += PLAIN_TILE * tile.depthwise->x.stride;
    tile.pixel += PLAIN_TILE;
  }
}

typedef void (*SlidingTile)(const Tile *tile, int64_t channels);

// clang-format off
#define UP_TO_6(X, ...) X(__VA_ARGS__, 4) X(__VA_ARGS__, 5) X(__VA_ARGS__, 6)
#define UP_TO_8(X, ...) UP_TO_6(X, __VA_ARGS__) X(__VA_ARGS__, 7) X(__VA_ARGS__, 8)
#define UP_TO_10(X, ...) UP_TO_8(X, __VA_ARGS__) X(__VA_ARGS__, 9) X(__VA_ARGS__, 10)
#define UP_TO_12(X, ...) UP_TO_10(X, __VA_ARGS__) X(__VA_ARGS__, 11) X(__VA_ARGS__, 12)
#define UP_TO_14(X, ...) UP_TO_12(X, __VA_ARGS__) X(__VA_ARGS__, 13) X(__VA_ARGS__, 14)
#if VECTOR_REGISTERS == 32
#define SLIDING_TILES(X) \
  UP_TO_14(X, 3, 1) UP_TO_10(X, 3, 2) UP_TO_14(X, 5, 1) UP_TO_10(X, 5, 2) UP_TO_14(X, 7, 1) \
  UP_TO_8(X, 7, 2) UP_TO_8(X, 9, 1) UP_TO_8(X, 1, 1)
#elif defined(BUILD_GENERIC)
#define SLIDING_TILES(X) UP_TO_8(X, 3, 1) UP_TO_8(X, 3, 2) UP_TO_6(X, 5, 1) UP_TO_6(X, 5, 2)
#else
#define SLIDING_TILES(X) \
  UP_TO_12(X, 3, 1) UP_TO_12(X, 3, 2) UP_TO_10(X, 5, 1) UP_TO_10(X, 5, 2) UP_TO_8(X, 7, 1) \
  UP_TO_8(X, 7, 2) UP_TO_6(X, 9, 1) UP_TO_8(X, 1, 1)
#endif
// clang-format on

#define DEFINE_TILE(kernel, stride, width)                                                         \
  static void tile_##kernel##_##stride##_##width(const Tile *tile, int64_t channels) {             \
    sliding_tile(kernel, stride, width, tile, channels);                                           \
  }
SLIDING_TILES(DEFINE_TILE)

#define TILE_ENTRY(kernel, stride, width)                                                          \
  [kernel][(stride)-1][width] = tile_##kernel##_##stride##_##width,
static const SlidingTile sliding_tiles[WIDEST_KERNEL + 1][2][WIDEST_TILE + 1] = {
    SLIDING_TILES(TILE_ENTRY)};

// How every row is cut. Sliding tiles of nearly equal widths cover its middle.
typedef struct {
  const SlidingTile *tiles; // by width
  Span middle;
  int64_t wide_end; // tiles before this column have `width` results, and the rest one less
  int width;
} RowCuts;

static RowCuts cut_row(const DepthwiseAxis *x, Span columns) {
  RowCuts none = {.middle = {columns.end, columns.end}};
  if (x->dilation != 1 || x->kernel >= COUNT_OF(sliding_tiles) ||
      x->stride > COUNT_OF(sliding_tiles[0]))
    return none;
  const SlidingTile *by_width = sliding_tiles[x->kernel][x->stride - 1];
  if (!by_width[NARROWEST_TILE])
    return none;
  // These are the results whose middle kernel cell lies on the input.
  Span middle = span_inside(x->kernel / 2 - x->pad_start, x->stride, columns.end, x->input);
  middle.begin = max_int(middle.begin, columns.begin);
  int64_t count = middle.end - middle.begin;
  int64_t widest = WIDEST_TILE;
  while (!by_width[widest])
    widest--;
  int64_t tiles = divide_up(max_int(count, 1), widest);
  if (count < tiles * NARROWEST_TILE)
    tiles--;
  if (tiles == 0)
    return none;
  count = min_int(count, tiles * widest);
  middle.end = middle.begin + count;
  int64_t width = divide_up(count, tiles);
  return (RowCuts){by_width, middle, middle.begin + (count - tiles * (width - 1)) * width,
                   (int)width};
}

// The last whole vector of channels, which overlaps the one before it, as a convolution of its own.
typedef struct {
  Depthwise depthwise;
  float weights[MOST_TAIL_TAPS * PANEL_WIDTH];
} Tail;

// False if there is no need, or no way: a residual in place must not be added twice.
static bool make_tail(const Depthwise *whole, Tail *tail) {
  int64_t first = whole->channels - LANES;
  int64_t taps = whole->y.kernel * whole->x.kernel;
  if (first < 0 || first % LANES == 0 || taps > MOST_TAIL_TAPS || MASKS_ARE_FREE ||
      whole->epilogue.residual == whole->result)
    return false;
  for (int64_t lane = 0; lane < LANES; lane++)
    for (int64_t tap = 0; tap < taps; tap++)
      tail->weights[tap * PANEL_WIDTH + lane] =
          channel_weights(whole->weights, taps, first + lane)[tap * PANEL_WIDTH];
  tail->depthwise = *whole;
  tail->depthwise.input += first;
  tail->depthwise.weights = tail->weights;
  tail->depthwise.result += first;
  tail->depthwise.epilogue = epilogue_at(&whole->epilogue, 0, first);
  return true;
}

// `tail` may be NULL.
static void convolve_row(Tile *tile, const Depthwise *tail, const RowCuts *cuts, Span columns,
                         int64_t first_pixel) {
  const Depthwise *depthwise = tile->depthwise;
  int64_t whole_channels = MASKS_ARE_FREE ? depthwise->channels : depthwise->channels & -LANES;
  int64_t count;
  for (int64_t column = columns.begin; column < columns.end; column += count) {
    tile->start = column * depthwise->x.stride - depthwise->x.pad_start;
    tile->pixel = first_pixel + column;
    if (column < cuts->middle.begin || column >= cuts->middle.end) {
      count = (column < cuts->middle.begin ? cuts->middle.begin : columns.end) - column;
      any_tiles(*tile, count, 0);
      continue;
    }
    count = cuts->width - (column >= cuts->wide_end);
    cuts->tiles[count](tile, whole_channels);
    if (tail) {
      Tile shifted = *tile;
      shifted.depthwise = tail;
      cuts->tiles[count](&shifted, LANES);
    } else if (whole_channels < depthwise->channels) {
      any_tiles(*tile, count, whole_channels);
    }
  }
}

static void convolve_rows(const Depthwise *depthwise, Span rows, Span columns) {
  const DepthwiseAxis *y = &depthwise->y;
  RowCuts cuts = cut_row(&depthwise->x, columns);
  Tail storage;
  const Depthwise *tail = cuts.tiles && make_tail(depthwise, &storage) ? &storage.depthwise : NULL;
  Tile tile = {.depthwise = depthwise,
               .row_step = min_int(y->dilation, y->input) * depthwise->row_stride,
               .ring_size = depthwise->stored_rows * depthwise->row_stride};
  for (int64_t row = rows.begin; row < rows.end; row++) {
    int64_t top = row * y->stride - y->pad_start;
    Span cells = span_inside(top, y->dilation, y->kernel, y->input);
    tile.kernel_rows = cells.end - cells.begin;
    tile.row_offset =
        (top + cells.begin * y->dilation) % depthwise->stored_rows * depthwise->row_stride;
    tile.weight_offset = cells.begin * depthwise->x.kernel * PANEL_WIDTH;
    int64_t first_pixel = (row - rows.begin) * depthwise->x.output;
    convolve_row(&tile, tail, &cuts, columns, first_pixel);
    epilogue_finish(&depthwise->epilogue,
                    depthwise->result + (first_pixel + columns.begin) * depthwise->result_stride,
                    depthwise->result_stride, columns.end - columns.begin, depthwise->channels);
  }
}

// With a stride of 1, results that lie one dilation apart read only inputs that do. Each such phase
// of a row is a convolution without dilation.
static void convolve_phases(const Depthwise *whole, int64_t row, int64_t first_pixel,
                            Span columns) {
  const DepthwiseAxis *x = &whole->x;
  for (int64_t column = columns.begin; column < columns.begin + x->dilation; column++) {
    int64_t start = column - x->pad_start;
    int64_t outside = positions_before(start, x->dilation, INT64_MAX, 0);
    int64_t first = start + outside * x->dilation;
    Depthwise phase = *whole;
    phase.x = (DepthwiseAxis){positions_before(first, x->dilation, INT64_MAX, x->input),
                              divide_up(columns.end - column, x->dilation),
                              x->kernel,
                              1,
                              1,
                              outside};
    phase.input += first * whole->pixel_stride;
    phase.pixel_stride *= x->dilation;
    phase.result += (first_pixel + column) * whole->result_stride;
    phase.result_stride *= x->dilation;
    phase.epilogue = epilogue_at(&whole->epilogue, first_pixel + column, 0);
    phase.epilogue.residual_stride *= x->dilation;
    convolve_rows(&phase, (Span){row, row + 1}, (Span){0, phase.x.output});
  }
}

static void convolve(const Depthwise *depthwise, Span rows, Span columns) {
  const DepthwiseAxis *x = &depthwise->x;
  if (x->dilation == 1 || x->stride > 1 ||
      columns.end - columns.begin < NARROWEST_TILE * x->dilation) {
    convolve_rows(depthwise, rows, columns);
    return;
  }
  for (int64_t row = rows.begin; row < rows.end; row++)
    convolve_phases(depthwise, row, (row - rows.begin) * x->output, columns);
}

const DepthwiseKernels ISA_NAME(depthwise_kernels) = {LANES, convolve};
