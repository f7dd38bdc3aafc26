#include "kernels/cpu/matrix/matrix.h"

#include "kernels/cpu/matrix/epilogue_vector.h"
#include "kernels/cpu/matrix/narrow.h"
#include "kernels/cpu/matrix/shallow.h"
#include "kernels/cpu/matrix/sparse.h"
#include "kernels/cpu/matrix/strip.h"
#include "kernels/cpu/vector/quad.h"
#include "support/numbers.h"

// A curve is applied to this many columns at a time, while they are in the cache.
#define FINISH_COLUMNS 64
#define SHALLOW_ROWS 48

typedef struct {
  int64_t segments, strip_segments, strip_depth;
  TileCuts tiles;
} Cuts;

static Cuts cut_product(const MatrixProduct *product) {
  Cuts cuts = {.segments = product_segments(product), .strip_segments = 1};
  int64_t depth = product->depth;
  if (depth > STRIP_DEPTH)
    depth = round_up(divide_up(depth, divide_up(depth, STRIP_DEPTH)), TILE_STEPS);
  else if (cuts.segments > 1)
    cuts.strip_segments =
        divide_up(cuts.segments, divide_up(cuts.segments, STRIP_DEPTH / max_int(depth, 1)));
  cuts.strip_depth = depth;
  cuts.tiles = cut_rows(product->rows);
  return cuts;
}

// Adding up the lanes costs more than a shallow product's idle ones.
static bool suits_dots(const MatrixProduct *product) {
  return product->has_few_columns && product->columns <= DOT_COLUMNS &&
         (product->segment_table || product->depth >= 4 * LANES);
}

static void run_strip(const StripFunctions *functions, const Cuts *cuts, Strip *strip) {
  int64_t rows = strip->product->rows;
  if (strip->skips_zeros) {
    ISA_NAME(sparse_strip)(strip);
    return;
  }
  if (suits_dots(strip->product) && strip->depth >= 2 * LANES) {
    ISA_NAME(dot_strip)(strip);
    return;
  }
  if (strip->columns > TILE_COLUMNS) {
    functions->wide[rows - 1](strip, 0, rows);
    return;
  }
  int64_t vectors = divide_up(strip->columns, LANES);
  functions->plain[cuts->tiles.height - 1][vectors - 1](strip, 0, cuts->tiles.tall_rows);
  if (cuts->tiles.tall_rows < rows)
    functions->plain[cuts->tiles.height - 2][vectors - 1](strip, cuts->tiles.tall_rows, rows);
}

// Runs a strip on narrow weights, which start at element `index`, by way of floats in the cache.
static __attribute__((noinline)) void
run_narrow_strip(const StripFunctions *functions, const Cuts *cuts, Strip strip, int64_t index) {
  _Alignas(
      64) float floats[STRIP_DEPTH * (TILE_COLUMNS < PANEL_WIDTH ? PANEL_WIDTH : TILE_COLUMNS)];
  MatrixProduct widened = *strip.product;
  int64_t depth = strip.segments * strip.depth;
  int64_t within = index % PANEL_WIDTH;
  for (int64_t panel = 0; panel * PANEL_WIDTH < strip.columns; panel++)
    ISA_NAME(narrow_widen)
  (widened.narrow, index - within + panel * widened.panel_stride, depth,
   floats + panel * depth * PANEL_WIDTH);
  widened.panel_stride = depth * PANEL_WIDTH;
  strip.product = &widened;
  strip.weights = floats + within;
  strip.ahead.address = (uintptr_t)floats;
  run_strip(functions, cuts, &strip);
}

static const float *weights_after(const MatrixProduct *product, int64_t column) {
  return column < product->columns ? product->weights + panel_offset(column, product->panel_stride)
                                   : product->next_weights;
}

// Goes down the whole depth for `strip->columns` columns. Every strip after the first takes the
// result so far as its residual.
static void multiply_columns(const StripFunctions *functions, const Cuts *cuts, Strip *strip,
                             int64_t column) {
  const MatrixProduct *product = strip->product;
  int64_t index = panel_offset(column, product->panel_stride);
  int64_t next = column + strip->columns;
  int64_t first_offset = product->segment_table ? product->segment_offset : 0;
  int64_t done = 0;
  for (strip->first_segment = 0;;) {
    strip->segments = min_int(cuts->strip_segments, cuts->segments - strip->first_segment);
    strip->depth = min_int(cuts->strip_depth, product->depth - done);
    strip->offset = first_offset + done;
    done += strip->depth;
    bool is_last =
        done == product->depth && strip->first_segment + strip->segments == cuts->segments;
    int64_t following = index + strip->segments * strip->depth * PANEL_WIDTH;
    strip->epilogue.curve.kind = is_last ? product->epilogue.curve.kind : CURVE_IDENTITY;
    if (product->narrow && strip->skips_zeros) {
      strip->narrow_index = product->narrow_index + index;
      run_strip(functions, cuts, strip);
    } else if (product->narrow) {
      run_narrow_strip(functions, cuts, *strip, product->narrow_index + index);
    } else {
      strip->weights = product->weights + index;
      const float *wanted = is_last ? weights_after(product, next) : product->weights + following;
      strip->ahead.address = (uintptr_t)(wanted ? wanted : strip->weights);
      run_strip(functions, cuts, strip);
    }
    strip->is_first = false;
    if (is_last)
      return;
    index = following;
    strip->epilogue =
        (Epilogue){NULL, strip->result, product->result_stride, strip->epilogue.curve};
    if (done == product->depth) {
      strip->first_segment += strip->segments;
      done = 0;
    }
  }
}

static int64_t strip_columns(const MatrixProduct *product, int64_t remaining) {
  int64_t rows = product->rows;
  int64_t wide = (int64_t)WIDE_TILE_VECTORS(rows) * LANES;
  if (rows <= WIDE_TILE_ROWS && remaining >= wide && !product->narrow)
    return wide;
  // Two tiles of middling width beat a full one and a narrow one.
  if (LANES == PANEL_WIDTH && remaining > TILE_COLUMNS && remaining <= TILE_COLUMNS + LANES)
    return TILE_COLUMNS - LANES;
  return min_int(TILE_COLUMNS, remaining);
}

static void multiply_with(const StripFunctions *functions, const MatrixProduct *product) {
  if (product->rows == 0)
    return;
  Cuts cuts = cut_product(product);
  Strip strip = {.product = product, .ahead.step = cuts.tiles.ahead_step};
  int64_t finished = 0;
  for (int64_t column = 0; column < product->columns; column += strip.columns) {
    int64_t sparse = ISA_NAME(sparse_columns)(product, product->columns - column);
    strip.skips_zeros = sparse > 0;
    strip.columns = sparse ? sparse : strip_columns(product, product->columns - column);
    strip.result = product->result + column;
    strip.is_first = true;
    strip.ahead.input = column ? 0 : TILE_ROWS * product->input_stride;
    strip.epilogue = epilogue_at(&product->epilogue, 0, column);
    int64_t next = column + strip.columns;
    multiply_columns(functions, &cuts, &strip, column);
    if (next - finished >= FINISH_COLUMNS || next == product->columns) {
      epilogue_finish(&product->epilogue, product->result + finished, product->result_stride,
                      product->rows, next - finished);
      finished = next;
    }
  }
}

static void finish(const Epilogue *epilogue, const float *sums, int64_t sums_stride, float *result,
                   int64_t result_stride, int64_t rows, int64_t columns) {
  Clamp clamp = epilogue_clamp(epilogue);
  for (int64_t row = 0; row < rows; row++)
    for (int64_t column = 0; column < columns; column += LANES) {
      int count = (int)min_int(LANES, columns - column);
      Vector sum = vector_load_some(sums + row * sums_stride + column, count);
      vector_store_some(result + row * result_stride + column,
                        epilogue_vector(epilogue, clamp, sum, row, column, count), count);
    }
  epilogue_finish(epilogue, result, result_stride, rows, columns);
}

static void multiply_few_narrow(const MatrixProduct *product) {
  for (int64_t column = 0; column < product->columns; column += NARROW_COLUMNS) {
    for (int64_t row = 0; row < product->rows; row += NARROW_ROWS) {
      float sums[NARROW_ROWS][NARROW_COLUMNS];
      ISA_NAME(narrow_sums)(product, row, column, sums);
      Epilogue epilogue = epilogue_at(&product->epilogue, row, column);
      finish(&epilogue, sums[0], NARROW_COLUMNS,
             product->result + row * product->result_stride + column, product->result_stride,
             min_int(NARROW_ROWS, product->rows - row),
             min_int(NARROW_COLUMNS, product->columns - column));
    }
  }
}

// The shallow product saves the time of a few steps in each tile, and more on a last narrow one;
// but it rounds the rows up to whole tiles. It has no use for NEON's multiplication by lanes.
static bool suits_shallow(const MatrixProduct *product) {
  if (LANES == 4)
    return false;
  int64_t rows = product->rows;
  int64_t depth = product->depth;
  if (product->narrow || product->segment_table || rows < SHALLOW_ROWS ||
      depth > min_int(STRIP_DEPTH, SHALLOW_DEPTH) || suits_dots(product) ||
      ISA_NAME(sparse_columns)(product, product->columns) > 0)
    return false;
  bool has_narrow_tile = product->columns % PANEL_WIDTH != 0 && product->columns < 8 * PANEL_WIDTH;
  return has_narrow_tile ||
         (depth <= SHALLOW_DEPTH / 2 && (round_up(rows, TILE_ROWS) - rows) * depth <= 4 * rows);
}

static void multiply(const MatrixProduct *product) {
  if (product->narrow && product->narrow->few_rows && !product->segment_table)
    multiply_few_narrow(product);
  else if (suits_shallow(product))
    ISA_NAME(shallow_kernels).multiply(product, NULL);
  else
    multiply_with(&ISA_NAME(float_strips), product);
}

static void pack_from_rows(const float *source, int64_t depth_stride, int64_t depth,
                           int64_t columns, float *panel) {
  for (int64_t k = 0; k < depth; k++, source += depth_stride, panel += PANEL_WIDTH) {
    UNROLL
    for (int column = 0; column < PANEL_WIDTH; column += LANES)
      vector_store(panel + column, column < columns
                                       ? vector_load_some(source + column, columns - column)
                                       : (Vector){0});
  }
}

// Four steps of depth, from columns that are dense along it.
static void pack_quads(const float *source, int64_t column_stride, int64_t columns, float *panel) {
  UNROLL
  for (int first = 0; first < PANEL_WIDTH; first += 4) {
    Quad quads[4];
    UNROLL
    for (int i = 0; i < 4; i++)
      quads[i] = first + i < columns ? quad_load(source + (first + i) * column_stride) : (Quad){0};
    quad_transpose(quads);
    UNROLL
    for (int i = 0; i < 4; i++)
      quad_store(panel + i * PANEL_WIDTH + first, quads[i]);
  }
}

static void pack_from_columns(const float *source, int64_t depth_stride, int64_t column_stride,
                              int64_t depth, int64_t columns, float *panel) {
  int64_t k = 0;
  for (; depth_stride == 1 && k + 4 <= depth; k += 4)
    pack_quads(source + k, column_stride, columns, panel + k * PANEL_WIDTH);
  for (; k < depth; k++)
    for (int64_t column = 0; column < PANEL_WIDTH; column++)
      panel[k * PANEL_WIDTH + column] =
          column < columns ? source[k * depth_stride + column * column_stride] : 0;
}

static void pack(const float *source, int64_t depth_stride, int64_t column_stride, int64_t depth,
                 int64_t columns, float *packed) {
  for (int64_t first = 0; first < columns; first += PANEL_WIDTH, packed += depth * PANEL_WIDTH) {
    const float *from = source + first * column_stride;
    if (column_stride == 1)
      pack_from_rows(from, depth_stride, depth, columns - first, packed);
    else
      pack_from_columns(from, depth_stride, column_stride, depth, columns - first, packed);
  }
}

const MatrixKernels ISA_NAME(matrix_kernels) = {
    .tile_columns = TILE_COLUMNS < PANEL_WIDTH ? PANEL_WIDTH : TILE_COLUMNS,
    .multiply = multiply,
    .finish = finish,
    .pack = pack,
    .sparse_time = ISA_NAME(sparse_time),
};
