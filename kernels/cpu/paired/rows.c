// The paired product without Strassen's level. It saves less, but costs little to prepare, and each
// row's result depends on that row alone. See kernels/cpu/paired/paired.h. Its tiles add some pairs
// and subtract others: with one sign throughout, a0 a1 would pile up in the sums of rows that are
// all positive.
#include "kernels/cpu/matrix/epilogue_vector.h"
#include "kernels/cpu/matrix/tile.h"
#include "kernels/cpu/paired/paired.h"
#include "kernels/cpu/paired/plain.h"
#include "kernels/cpu/paired/scales.h"
#include "kernels/cpu/vector/quad.h"
#include "kernels/cpu/window/span.h"

#if LANES == 16
#include "kernels/cpu/paired/rows_avx512.h"
#else
#include "kernels/cpu/paired/rows_avx2.h"
#endif

// A tile has two sides, of one vector each.
#define WIDTH (2 * LANES)
// Rows are measured this many at a time.
#define QUAD 4
#define SPARE_ROWS (SHORT_TILE + QUAD)
#define BLOCK_ROWS 256
#define BLOCK_FLOATS (BLOCK_ROWS * PAIRED_STRIP_DEPTH)
// A curve is applied to this many columns at a time: its loop needs long rows to reach its speed.
#define FINISH_COLUMNS 512

// A block of rows and a strip of depth. The tall tiles come first, and the last may be padded.
typedef struct Workspace {
  Vector weights[PAIRED_STRIP_DEPTH][2];
  Vector column_excess[2], column_unscale[2];
  float excess[2][BLOCK_ROWS + SPARE_ROWS], unscale[BLOCK_ROWS + SPARE_ROWS];
  bool is_plain[BLOCK_ROWS + SPARE_ROWS];
  Fetcher fetcher;
  int64_t depth, turns, tall_rows, plain_rows;
  _Alignas(CACHE_LINE) Vector inputs[(BLOCK_FLOATS + 2 * SHORT_TILE * PAIRED_STRIP_DEPTH) / LANES];
  float gathered[BLOCK_FLOATS + LANES]; // a block's segments, side by side
} Workspace;

static size_t scratch_size(int64_t rows, int64_t depth) {
  (void)rows, (void)depth;
  return sizeof(Workspace);
}

// Of four rows: the squares, plain and weighted by the steps, and the products of neighbours.
typedef struct {
  Vector squares[QUAD], weighted[QUAD], neighbours[QUAD];
} Moments;

INLINE void add_moments(Moments *moments, const float *const *rows, const float *steps, int64_t k,
                        int64_t count) {
  Vector step = vector_load_some(steps + k, count);
  UNROLL
  for (int r = 0; r < QUAD; r++) {
    Vector x = vector_load_some(rows[r] + k, count);
    Vector square = x * x;
    PIN(square); // leaves the next line to an adder
    moments->squares[r] += square;
    moments->weighted[r] += square * step;
    moments->neighbours[r] += x * VECTOR_SHUFFLE_QUADS(x, x, 1, 1, 3, 3);
  }
}

INLINE void store_usable(float *target, Vector values, IntVector usable) {
  Vector kept = (Vector)((IntVector)values & usable);
  quad_store(target, (Quad){kept[0], kept[1], kept[2], kept[3]});
}

// Returns the rows' scales. Those that must be multiplied plainly are replaced by zeros, and
// counted if they lie before `end`.
INLINE Vector measure_rows(const float **rows, int64_t first, int64_t end, const float *steps,
                           Workspace *space) {
  static const float zeros[PAIRED_STRIP_DEPTH];
  int64_t depth = space->depth;
  Moments moments = {0};
  int64_t k = 0;
  for (; k + LANES <= depth; k += LANES)
    add_moments(&moments, rows, steps, k, LANES);
  if (k < depth)
    add_moments(&moments, rows, steps, k, depth - k);
  Vector squares = sum_rows(moments.squares);
  IntVector usable = sum_rows(moments.weighted) >= squares * LEAST_WEIGHTED_SHARE;
  squares *= 1 / (float)depth;
  usable &= is_in_range(squares);
  Vector roots = vector_select(usable, rough_root(squares), vector_splat(1));
  Vector scales = 1 / roots;
  UNROLL
  for (int side = 0; side < 2; side++)
    store_usable(space->excess[side] + first,
                 input_excess(moments.neighbours, side) * (scales * scales), usable);
  store_usable(space->unscale + first, roots, usable);
  memset(space->is_plain + first, 0, QUAD);
  for (int r = 0; vector_any(~usable) && r < QUAD; r++) {
    if (!usable[r]) {
      space->is_plain[first + r] = !is_all_zero(rows[r], depth);
      space->plain_rows += first + r < end && space->is_plain[first + r];
      rows[r] = zeros;
    }
  }
  return scales;
}

INLINE void place_row(const float *source, float scale, int64_t row, Workspace *space) {
  uint64_t short_row = (uint64_t)(row - space->tall_rows);
  int64_t height = row < space->tall_rows ? TALL_TILE : SHORT_TILE;
  int64_t within = row < space->tall_rows ? row % TALL_TILE : (int64_t)(short_row % SHORT_TILE);
  Vector *target = space->inputs + (row - within) * space->turns + within;
  int64_t depth = space->depth;
  int64_t k = 0;
  for (; k + LANES <= depth; k += LANES, target += height)
    *target = vector_load(source + k) * scale;
  if (k < depth)
    *target = vector_load_part(source + k, (int)(depth - k)) * scale;
}

// Rows past the last repeat it.
static __attribute__((noinline)) void prepare_input(const MatrixProduct *block, const float *steps,
                                                    Workspace *space) {
  int64_t short_rows = divide_up(block->rows, TALL_TILE) * SHORT_TILE;
  space->tall_rows = max_int(block->rows - short_rows, 0) * TALL_TILE;
  space->plain_rows = 0;
  for (int64_t first = 0; first < max_int(block->rows, short_rows); first += QUAD) {
    const float *rows[QUAD];
    UNROLL
    for (int r = 0; r < QUAD; r++)
      rows[r] = block->input + min_int(first + r, block->rows - 1) * block->input_stride;
    Vector scales = measure_rows(rows, first, block->rows, steps, space);
    UNROLL
    for (int r = 0; r < QUAD; r++)
      place_row(rows[r], scales[r], first + r, space);
  }
}

INLINE void place_turn(const float *source, int64_t side_stride, int64_t count,
                       const Vector *scales, Vector (*target)[2], Vector *excess) {
  UNROLL
  for (int side = 0; side < 2; side++) {
    Vector x[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++)
      target[i][side] = x[i] =
          i < count ? vector_load(source + i * PANEL_WIDTH + side * side_stride) * scales[side]
                    : (Vector){0};
    excess[side] += weight_excess(x, side);
  }
}

// False if the columns must be multiplied plainly.
static __attribute__((noinline)) bool prepare_weights(const float *source, int64_t panel_stride,
                                                      const float *norms, Workspace *space) {
  Vector scales[2];
  for (int side = 0; side < 2; side++)
    if (!find_column_scales(vector_load(norms + side * LANES), &scales[side],
                            &space->column_unscale[side]))
      return false;
  Vector excess[2] = {{0}};
  int64_t side_stride = panel_offset(LANES, panel_stride);
  int64_t depth = space->depth;
  int64_t k = 0;
  for (; k + LANES <= depth; k += LANES)
    place_turn(source + k * PANEL_WIDTH, side_stride, LANES, scales, space->weights + k, excess);
  if (k < depth)
    place_turn(source + k * PANEL_WIDTH, side_stride, depth - k, scales, space->weights + k,
               excess);
  memcpy(space->column_excess, excess, sizeof excess);
  return true;
}

// Where tiles go, from their first row on. They apply no curve but a clip.
typedef struct {
  Vector bias[2];
  Clamp clamp;
  const float *residual;
  float *result;
  int64_t residual_stride, result_stride;
} Target;

#define FOR_EACH_SIDE(r, side)                                                                     \
  UNROLL for (int r = 0; (r) < height; (r)++) UNROLL for (int side = 0; (side) < 2; (side)++)

// Each stage is pinned in place, or the compiler would load for all of them first, and spill.
INLINE void finish_tile(int height, RowSums sums, const Target *target, const float *unscale,
                        const float *residual, const Workspace *space) {
  FOR_EACH_SIDE(r, side) {
    sums[r][side] = sums[r][side] * unscale[r] * space->column_unscale[side] + target->bias[side];
    PIN(sums[r][side]);
  }
  if (residual) {
    FOR_EACH_SIDE(r, side) {
      sums[r][side] += vector_load(residual + r * target->residual_stride + side * LANES);
    }
  }
  FOR_EACH_SIDE(r, side) {
    sums[r][side] = clamp_in_turn(target->clamp, sums[r][side]);
  }
}

INLINE void multiply_tiles(int height, const Target *target, Span rows, Workspace *space) {
  int64_t turns = space->turns;
  const Vector *input = space->inputs + rows.begin * space->turns;
  const float *residual = target->residual;
  float *result = target->result;
  int64_t stride = target->result_stride;
  Fetcher fetcher = space->fetcher;
  for (int64_t first = rows.begin; first < rows.end; first += height, result += height * stride) {
    tile_fetch(height, 2, result, stride, true);
    RowSums sums;
    FOR_EACH_SIDE(r, side) {
      sums[r][side] = space->excess[side][first + r] - space->column_excess[side];
    }
    accumulate_rows(height, sums, input, space->weights, turns, &fetcher);
    input += height * turns;
    finish_tile(height, sums, target, space->unscale + first, residual, space);
    FOR_EACH_SIDE(r, side) {
      vector_store(result + r * stride + side * LANES, sums[r][side]);
    }
    residual = residual ? floats_after(residual, height * target->residual_stride) : NULL;
  }
  space->fetcher = fetcher;
}

// The rows are whole tiles of one height.
static __attribute__((noinline)) void multiply_rows(const Target *target, Span rows,
                                                    Workspace *space) {
  if (rows.begin < space->tall_rows)
    multiply_tiles(TALL_TILE, target, rows, space);
  else
    multiply_tiles(SHORT_TILE, target, rows, space);
}

// For a tile with rows or columns that are not to be stored.
static void multiply_ragged(const MatrixProduct *block, const Target *target, Span rows,
                            int64_t column, Workspace *space) {
  float sums[TALL_TILE][WIDTH];
  multiply_rows(&(Target){{target->bias[0], target->bias[1]},
                          epilogue_clamp(&(Epilogue){0}),
                          .result = sums[0],
                          .result_stride = WIDTH},
                rows, space);
  Clamp clamp = epilogue_clamp(&block->epilogue);
  int64_t end = min_int(column + WIDTH, block->columns);
  for (int64_t row = rows.begin; row < min_int(rows.end, block->rows); row++)
    for (int64_t at = column; at < end && !space->is_plain[row]; at += LANES) {
      int count = (int)min_int(end - at, LANES);
      Vector sum = vector_load(sums[row - rows.begin] + at - column);
      vector_store_some(block->result + row * block->result_stride + at,
                        epilogue_after_bias(&block->epilogue, clamp, sum, row, at, count), count);
    }
}

// One tile's width, of which more than one vector is there.
static void multiply_columns(const MatrixProduct *block, int64_t column, Workspace *space) {
  const Epilogue *epilogue = &block->epilogue;
  int columns = (int)min_int(block->columns - column, WIDTH);
  Target target = {
      .bias = {epilogue_bias(epilogue, column, LANES),
               epilogue_bias(epilogue, column + LANES, columns - LANES)},
      .clamp = epilogue_clamp(epilogue),
      .residual_stride = epilogue->residual_stride,
      .result_stride = block->result_stride,
  };
  int64_t whole_rows = block->rows - (block->rows - space->tall_rows) % SHORT_TILE;
  if (columns < WIDTH || space->plain_rows)
    whole_rows = 0;
  for (Span rows = {0}; rows.begin < block->rows; rows.begin = rows.end) {
    bool is_tall = rows.begin < space->tall_rows;
    if (rows.begin < whole_rows) {
      rows.end = is_tall ? space->tall_rows : whole_rows;
      target.residual = epilogue_at(epilogue, rows.begin, column).residual;
      target.result = block->result + rows.begin * block->result_stride + column;
      multiply_rows(&target, rows, space);
    } else {
      rows.end = rows.begin + (is_tall ? TALL_TILE : SHORT_TILE);
      multiply_ragged(block, &target, rows, column, space);
    }
  }
}

// A last vector that is left over is multiplied plainly too.
static void multiply_block(const MatrixProduct *block, WeightNorms norms, Workspace *space) {
  space->depth = block->depth;
  space->turns = divide_up(block->depth, LANES);
  prepare_input(block, norms.steps, space);
  const float *weights = block->weights;
  int64_t finished = 0;
  int64_t stride = panel_offset(WIDTH, block->panel_stride);
  // Between them, the tiles fetch as many weights as one reads.
  uintptr_t fetch_step = (uintptr_t)divide_up(
      LANES * CACHE_LINE, max_int(block->rows / TALL_TILE * TURN_FETCHES, LANES));
  for (int64_t column = 0; column < block->columns; column += WIDTH, weights += stride) {
    int64_t end = min_int(column + WIDTH, block->columns);
    if (end - column > LANES && space->plain_rows < block->rows &&
        prepare_weights(weights, block->panel_stride, norms.columns + column, space)) {
      const float *next = end < block->columns ? weights + stride : block->next_weights;
      space->fetcher = (Fetcher){(uintptr_t)(next ? next : weights), fetch_step,
                                 (uintptr_t)block->panel_stride * sizeof(float)};
      multiply_columns(block, column, space);
      if (space->plain_rows)
        multiply_plain_rows(block, space->is_plain, column, WIDTH);
    } else {
      multiply_plainly(block, (Span){0, block->rows}, column, WIDTH);
    }
    if (end - finished >= FINISH_COLUMNS || end == block->columns) {
      epilogue_finish(&block->epilogue, block->result + finished, block->result_stride, block->rows,
                      end - finished);
      finished = end;
    }
  }
}

// Copies the block's rows, which start at this row and step of a product with segments.
static void gather_block(const MatrixProduct *product, int64_t first_row, int64_t first_step,
                         MatrixProduct *block, float *gathered) {
  const float *const *segment =
      product->segment_table + first_step / product->depth * product->rows + first_row;
  int64_t first_within = first_step % product->depth;
  block->input = gathered;
  block->input_stride = round_up(block->depth, LANES);
  for (int64_t row = 0; row < block->rows; row++, gathered += block->input_stride) {
    const float *const *table = segment + row;
    for (int64_t done = 0, within = first_within; done < block->depth;
         table += product->rows, within = 0) {
      const float *source = *table + product->segment_offset + within;
      int64_t count = min_int(product->depth - within, block->depth - done);
      for (int64_t k = 0; k < count; k += LANES)
        vector_store(gathered + done + k, vector_load_some(source + k, count - k));
      done += count;
    }
  }
}

// Every strip after the first takes the result so far as its residual.
static void multiply_strips(const MatrixProduct *product, Span rows, int64_t depth,
                            int64_t strip_depth, WeightNorms norms, Workspace *space) {
  MatrixProduct block = {
      .rows = rows.end - rows.begin,
      .columns = product->columns,
      .input_stride = product->input_stride,
      .panel_stride = product->panel_stride,
      .result = product->result + rows.begin * product->result_stride,
      .result_stride = product->result_stride,
      .epilogue = epilogue_at(&product->epilogue, rows.begin, 0),
  };
  for (int64_t done = 0; done < depth; done += block.depth) {
    block.depth = min_int(depth - done, strip_depth);
    if (product->segment_table)
      gather_block(product, rows.begin, done, &block, space->gathered);
    else
      block.input = product->input + rows.begin * product->input_stride + done;
    bool is_last = done + block.depth == depth;
    block.weights = product->weights + done * PANEL_WIDTH;
    block.next_weights = !is_last                   ? block.weights + block.depth * PANEL_WIDTH
                         : rows.end < product->rows ? product->weights
                                                    : product->next_weights;
    block.epilogue.curve.kind = is_last ? product->epilogue.curve.kind : CURVE_IDENTITY;
    multiply_block(&block, (WeightNorms){norms.columns, norms.steps + done}, space);
    block.epilogue = (Epilogue){NULL, block.result, block.result_stride, product->epilogue.curve};
  }
}

static void multiply(const MatrixProduct *product, WeightNorms norms, void *scratch) {
  int64_t depth = product->depth * product_segments(product);
  int64_t strip_depth = round_up(divide_up(depth, divide_up(depth, PAIRED_STRIP_DEPTH)), LANES);
  int64_t most_rows = min_int(BLOCK_FLOATS / strip_depth, BLOCK_ROWS) / TALL_TILE * TALL_TILE;
  int64_t rows = round_up(divide_up(product->rows, max_int(divide_up(product->rows, most_rows), 1)),
                          TALL_TILE);
  for (int64_t row = 0; row < product->rows; row += rows)
    multiply_strips(product, (Span){row, min_int(row + rows, product->rows)}, depth, strip_depth,
                    norms, scratch);
}

const PairedKernels ISA_NAME(paired_row_kernels) = {
    .row_unit = TALL_TILE,
    .column_unit = WIDTH,
    .depth_unit = LANES,
    .multiplications = MULTIPLICATIONS,
    .tile_time = TILE_TIME,
    .scratch_size = scratch_size,
    .multiply = multiply,
};
