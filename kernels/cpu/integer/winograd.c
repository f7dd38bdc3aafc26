// The points of a tile form rows. An axis that is not transformed gives a single row, so the cells
// of a row run down the image if only y is.
#include "kernels/cpu/integer/transforms.h"

#define LINE_ELEMENTS (CACHE_LINE / (int64_t)sizeof(Element))
// The input is widened in patches of about this many elements, or of one tile.
#define PATCH_ELEMENTS 6144

// Offsets into the scratch are in bytes, and strides in elements.
typedef struct {
  const TileAxis *rows, *cells;
  bool cells_go_down;
  int64_t points, chunks, patch_tiles;
  int64_t input_stride, weight_stride, sum_stride; // from point to point
  size_t weights, sums, results, patch, size;
} Layout;

// An odd number of lines keeps the points of a tile in different sets of the cache.
static int64_t odd_lines(int64_t count, int64_t line) {
  return round_up(count, line) | line;
}

static Layout lay_out(const IntegerWinograd *winograd) {
  const TileAxis *y = &winograd->y;
  const TileAxis *x = &winograd->x;
  int64_t tiles = winograd->most_tiles;
  int64_t column = tiles_reach(y, 1) * winograd->channels;
  Layout layout = {
      .rows = x->points > 1 ? y : x,
      .cells = x->points > 1 ? x : y,
      .cells_go_down = x->points == 1,
      .points = y->points * x->points,
      .chunks = divide_up(winograd->channels, winograd->chunk),
      .patch_tiles = clamp_int(PATCH_ELEMENTS / (column * x->results * x->stride), 1, tiles),
      // The last vector of a tile may reach past its chunk.
      .input_stride = odd_lines(tiles * winograd->chunk + 2L * LANES, LINE_ELEMENTS),
      .weight_stride = odd_lines(winograd->chunk * PANEL_WIDTH, LINE_ELEMENTS),
      .sum_stride = odd_lines(tiles * PANEL_WIDTH, PANEL_WIDTH),
  };
  int64_t inputs = y->phases * x->phases * layout.chunks * layout.points * layout.input_stride;
  layout.weights = (size_t)inputs * sizeof(Element);
  layout.sums = layout.weights + (size_t)layout.weight_stride * INTEGER_POINTS * sizeof(Element);
  layout.results = layout.sums + (size_t)(layout.points * layout.sum_stride) * sizeof(int32_t);
  layout.patch =
      layout.results + (size_t)(tiles * y->results * x->results) * PANEL_WIDTH * sizeof(int32_t);
  layout.size = layout.patch + GATHER_SLACK + SPARE_SUM_ROWS * sizeof(Words) +
                (size_t)(column * tiles_reach(x, layout.patch_tiles)) * sizeof(Element);
  return layout;
}

static size_t scratch_size(const IntegerWinograd *winograd) {
  return lay_out(winograd).size;
}

// Widens the input of some tiles of one row, as the only window of a convolution.
static void gather_patch(const TileBlock *block, int64_t y, Span x, Element *patch) {
  const IntegerWinograd *winograd = block->winograd;
  ByteWindows windows = *block->input;
  DepthwiseAxis *axes = windows.axes;
  uint8_t zero_point =
      (uint8_t)(windows_zero_point(&windows, block->image * axes[1].output * axes[2].output) ^
                windows.flip);
  windows.zero_points = &zero_point;
  windows.data += block->image * windows.image_stride;
  axes[1].kernel = tiles_reach(&winograd->y, 1);
  axes[1].pad_start -= y * winograd->y.results * axes[1].stride;
  axes[2].kernel = tiles_reach(&winograd->x, span_length(x));
  axes[2].pad_start -= x.begin * winograd->x.results * axes[2].stride;
  ISA_NAME(integer_gather)(&(IntegerBlock){&windows, .rows = 1}, patch, 0);
}

// The transformed input is [y phase][x phase][chunk][point][tile][channel].
static void transform_patch(const IntegerWinograd *winograd, const Layout *layout,
                            const Element *patch, int64_t tiles, Element *target) {
  const TileAxis *y = &winograd->y;
  const TileAxis *x = &winograd->x;
  int64_t line = tiles_reach(x, tiles) * winograd->channels;
  int64_t steps[] = {y->stride * line, x->stride * winograd->channels};
  InputTransform transform = {.row_stride = steps[layout->cells_go_down],
                              .cell_stride = steps[!layout->cells_go_down],
                              .has_rows = layout->rows->points > 1,
                              .point_stride = layout->input_stride};
  for (int64_t phase = 0; phase < y->phases * x->phases; phase++) {
    const Element *source = patch + phase_first_tap(y, phase / x->phases) * line +
                            phase_first_tap(x, phase % x->phases) * winograd->channels;
    for (int64_t first = 0; first < winograd->channels; first += winograd->chunk) {
      transform.channels = min_int(winograd->chunk, winograd->channels - first);
      for (int64_t tile = 0; tile < tiles; tile++) {
        transform.source = source + first + tile * x->results * steps[1];
        transform.target = target + tile * winograd->chunk;
        ISA_NAME(integer_transform_input)(&transform);
      }
      target += layout->points * layout->input_stride;
    }
  }
}

static void transform(const TileBlock *block, void *scratch) {
  Layout layout = lay_out(block->winograd);
  Element *patch = (Element *)((char *)scratch + layout.patch);
  Element *target = scratch;
  for (int64_t y = block->y.begin; y < block->y.end; y++)
    for (Span x = {block->x.begin}; x.begin < block->x.end; x.begin = x.end) {
      x.end = min_int(x.begin + layout.patch_tiles, block->x.end);
      gather_patch(block, y, x, patch);
      transform_patch(block->winograd, &layout, patch, span_length(x), target);
      target += span_length(x) * block->winograd->chunk;
    }
}

// One panel's product on its way.
typedef struct {
  const TileBlock *block;
  const IntegerProduct *product;
  Layout layout;
  int64_t tiles;
  int32_t *sums, *results;
  int64_t line_stride; // of the results, which are an image of whole tiles
  IntegerTile tile;
  WeightTransform weights;
  int64_t terms; // in the sums
  bool has_results;
} Panel;

static SumTransform sum_transform(const Panel *panel, const TileAxis *axis) {
  return (SumTransform){
      .source = panel->sums, .point_stride = panel->layout.sum_stride, .results = axis->results};
}

// Turns one row's points into its cells, in place.
static void close_row(const Panel *panel, int32_t *sums) {
  SumTransform transform = sum_transform(panel, panel->layout.cells);
  transform.source = transform.target = sums;
  transform.count = panel->tiles;
  transform.result_stride = panel->layout.sum_stride;
  transform.row_stride = PANEL_WIDTH;
  ISA_NAME(integer_transform_sums)(&transform);
}

// Moves the sums of the block's `index`-th row of tiles into the results.
static void close_tiles(const Panel *panel, int64_t index) {
  const IntegerWinograd *winograd = panel->block->winograd;
  bool has_rows = panel->layout.rows->points > 1;
  bool goes_down = has_rows || panel->layout.cells_go_down;
  SumTransform transform = sum_transform(panel, goes_down ? &winograd->y : &winograd->x);
  transform.count = span_length(panel->block->x);
  transform.source += index * transform.count * PANEL_WIDTH;
  transform.point_stride *= has_rows ? INTEGER_POINTS : 1;
  transform.target = panel->results + index * winograd->y.results * panel->line_stride;
  transform.result_stride = goes_down ? panel->line_stride : PANEL_WIDTH;
  transform.row_stride = winograd->x.results * PANEL_WIDTH;
  transform.divided_axes = 1 + has_rows;
  transform.accumulates = panel->has_results;
  for (int64_t cell = 0; cell < (has_rows ? winograd->x.results : 1); cell++) {
    ISA_NAME(integer_transform_sums)(&transform);
    transform.source += panel->layout.sum_stride;
    transform.target += PANEL_WIDTH;
  }
}

static void finish_lines(const Panel *panel, Span lines) {
  const TileBlock *tiles = panel->block;
  const DepthwiseAxis *axes = tiles->input->axes;
  int64_t top = tiles->y.begin * tiles->winograd->y.results;
  int64_t left = tiles->x.begin * tiles->winograd->x.results;
  int32_t column_sums[PANEL_WIDTH];
  for (int i = 0; i < PANEL_WIDTH; i++)
    column_sums[i] = (int32_t)((uint32_t)panel->product->column_sums[i] -
                               (uint32_t)(panel->weights.zeros ? panel->weights.zeros[i] : 0) *
                                   (uint32_t)panel->product->depth);
  IntegerSums sums = {
      .stride = PANEL_WIDTH, .column_sums = column_sums, .input_offset = SIGNED_FLIP};
  IntegerBlock block = panel->product->block;
  block.rows = min_int(panel->line_stride / PANEL_WIDTH, axes[2].output - left);
  for (int64_t line = lines.begin; line < min_int(lines.end, axes[1].output - top); line++) {
    block.row = (tiles->image * axes[1].output + top + line) * axes[2].output + left;
    sums.data = panel->results + line * panel->line_stride;
    VECTOR_NAME(integer_finish_kernels).finish(&block, &sums);
  }
}

// Adds one chunk of one phase to the sums, and moves those into the results if it `closes` them.
static void multiply_chunk(Panel *panel, bool closes) {
  const Layout *layout = &panel->layout;
  WeightTransform *weights = &panel->weights;
  IntegerTile *tile = &panel->tile;
  tile->depth = weights->units * DEPTH_UNIT;
  tile->accumulates = panel->terms > 0;
  for (int64_t row = 0; row < layout->rows->points; row++) {
    int32_t *sums = panel->sums + row * INTEGER_POINTS * layout->sum_stride;
    const Element *input = tile->input;
    // Points without weights still have to clear their sums.
    int64_t cells = INTEGER_POINTS - (tile->accumulates && !weights->has_last_cell);
    if (row == INTEGER_POINTS - 1 && tile->accumulates && !weights->has_last_row)
      cells = 0;
    weights->row_point = row;
    if (cells)
      ISA_NAME(integer_transform_weights)(weights);
    for (int64_t cell = 0; cell < cells; cell++) {
      tile->input = input + cell * layout->input_stride;
      tile->weights = weights->target + cell * layout->weight_stride;
      tile->sums = sums + cell * layout->sum_stride;
      ISA_NAME(integer_tiles)(tile, panel->tiles, panel->product->block.columns);
    }
    tile->input = input + INTEGER_POINTS * layout->input_stride;
    if (closes && layout->rows->points > 1)
      close_row(panel, sums);
  }
}

static void close_sums(Panel *panel, bool is_last) {
  int64_t lines = panel->block->winograd->y.results;
  for (int64_t index = 0; index < span_length(panel->block->y); index++) {
    close_tiles(panel, index);
    if (is_last)
      finish_lines(panel, (Span){index * lines, (index + 1) * lines});
  }
  panel->terms = 0;
  panel->has_results = true;
}

// How many products of an input less SIGNED_FLIP and a weight fit the bits that the divisor leaves.
static int64_t most_terms(const Panel *panel) {
  int64_t largest_sum = INT32_MAX >> (panel->layout.rows->points > 1 ? 6 : 3);
  return largest_sum / SIGNED_FLIP / (panel->weights.zeros ? UINT8_MAX : SIGNED_FLIP);
}

static void multiply_phase(Panel *panel, int64_t y_phase, int64_t x_phase) {
  const IntegerWinograd *winograd = panel->block->winograd;
  const TileAxis *y = &winograd->y;
  const TileAxis *x = &winograd->x;
  WeightTransform *weights = &panel->weights;
  int64_t taps[] = {phase_taps(y, y_phase), phase_taps(x, x_phase)};
  weights->rows = taps[panel->layout.cells_go_down];
  weights->cells = taps[!panel->layout.cells_go_down];
  weights->has_last_row = weights->rows == panel->layout.rows->taps;
  weights->has_last_cell = weights->cells == panel->layout.cells->taps;
  int64_t first_tap = phase_first_tap(y, y_phase) * x->kernel + phase_first_tap(x, x_phase);
  bool is_last_phase = y_phase + 1 == y->phases && x_phase + 1 == x->phases;
  int64_t most_in_chunk = y->taps * x->taps * winograd->chunk;
  for (int64_t first = 0; first < winograd->channels; first += winograd->chunk) {
    int64_t channels = min_int(winograd->chunk, winograd->channels - first);
    int64_t terms = panel->terms + taps[0] * taps[1] * channels;
    bool is_last = is_last_phase && first + channels == winograd->channels;
    bool closes = is_last || terms + most_in_chunk > most_terms(panel);
    weights->source =
        panel->product->weights + (first_tap * winograd->channels + first) * PANEL_WIDTH;
    weights->units = channels / DEPTH_UNIT;
    multiply_chunk(panel, closes);
    panel->terms = terms;
    if (closes)
      close_sums(panel, is_last);
  }
}

static void multiply(const TileBlock *block, const IntegerProduct *product, void *scratch) {
  const IntegerWinograd *winograd = block->winograd;
  const TileAxis *y = &winograd->y;
  const TileAxis *x = &winograd->x;
  const int32_t *zeros = product->block.epilogue->weight_zeros;
  Layout layout = lay_out(winograd);
  int64_t tiles = span_length(block->y) * span_length(block->x);
  int64_t tap_bytes = winograd->channels * PANEL_WIDTH;
  int64_t steps[] = {y->stride * x->kernel * tap_bytes, x->stride * tap_bytes};
  int64_t products = y->phases * x->phases * layout.points * divide_up(tiles, TALLEST_TILE);
  Panel panel = {
      block,
      product,
      layout,
      tiles,
      .sums = (int32_t *)((char *)scratch + layout.sums),
      .results = (int32_t *)((char *)scratch + layout.results),
      .line_stride = span_length(block->x) * x->results * PANEL_WIDTH,
      .tile = {.input = scratch,
               .input_stride = winograd->chunk,
               .ahead = product->next_weights,
               .ahead_step = divide_up(y->kernel * x->kernel * STEP_BYTES, products)},
      .weights = {.row_stride = steps[layout.cells_go_down],
                  .cell_stride = steps[!layout.cells_go_down],
                  .zeros = zeros ? zeros + product->block.column : NULL,
                  .target = (Element *)((char *)scratch + layout.weights),
                  .point_stride = layout.weight_stride},
  };
  for (int64_t phase = 0; phase < y->phases * x->phases; phase++)
    multiply_phase(&panel, phase / x->phases, phase % x->phases);
}

const IntegerWinogradKernels ISA_NAME(integer_winograd_kernels) = {scratch_size, transform,
                                                                   multiply};
