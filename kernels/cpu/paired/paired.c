// The quarters of the input A are three rows over the next three, by the two halves of the depth.
// Those of the weights B are the halves of the depth, by three vectors of columns and the next
// three.
//
//   S1 = A21 + A22   S2 = S1 - A11   S3 = A11 - A21   S4 = A12 - S2
//   T1 = B12 - B11   T2 = B22 - T1   T3 = B22 - B12   T4 = T2 - B21
#include "kernels/cpu/paired/paired.h"

#include "kernels/cpu/matrix/epilogue_vector.h"
#include "kernels/cpu/matrix/tile.h"
#include "kernels/cpu/paired/plain.h"
#include "kernels/cpu/paired/scales.h"
#include "kernels/cpu/paired/square_tile.h"

#define VECTORS (PAIRED_COLUMNS / LANES)
#define PANELS (PAIRED_COLUMNS / PANEL_WIDTH)
#define MOST_TURNS (PAIRED_STRIP_DEPTH / PAIRED_DEPTH)
// Turns between the inputs of two products, which keep them in different sets of the cache.
#define STAGGER 6

_Static_assert(PAIRED_ROWS == 2 * SQUARE && VECTORS == 2 * SQUARE, "quarters are tiles");

// In this order each product's weights are one quarter, plus `kept` times the previous ones.
enum { A11_B11, S1_T1, S2_T2, A22_T4, A12_B21, S4_B22, S3_T3, PRODUCTS };
static const struct {
  int half, side;
  float sign, kept;
} weight_recipes[PRODUCTS] = {
    {0, 0, 1, 0}, {0, 1, 1, -1}, {1, 1, 1, -1}, {1, 0, -1, 1},
    {1, 0, 1, 0}, {1, 1, 1, 0},  {0, 1, -1, 1},
};

// A21 waits in the place of S3.
static const int quarter_places[2][2] = {{A11_B11, A12_B21}, {S3_T3, A22_T4}};
static const struct {
  int target, first, second;
  float sign; // of the second
} input_recipes[] = {
    {S1_T1, S3_T3, A22_T4, 1},
    {S2_T2, S1_T1, A11_B11, -1},
    {S3_T3, A11_B11, S3_T3, -1},
    {S4_B22, A12_B21, S2_T2, -1},
};

// PAIRED_ROWS rows.
typedef struct Group {
  Square sums[PRODUCTS];
  float excess[PRODUCTS][SQUARE + 1];
  float unscale[LANES];
} __attribute__((aligned(64))) Group;

// A vector of the block's columns.
typedef struct Columns {
  Vector scale, unscale, bias;
  IntVector paired, plain;
  const float *weights;
} Columns;

typedef struct Workspace {
  WeightTurn weights[MOST_TURNS + 1];
  Square excess;
  Columns columns[VECTORS];
  bool is_whole;     // the block has all its columns, and pairs them
  InputTurn *inputs; // [product][group][turn]
  int64_t group_count, turns;
  bool ends_in_half; // the last group has no lower rows
  bool is_plain[PAIRED_MOST_ROWS];
  Fetcher fetchers[PANELS]; // tiles take them in turn
  int next_fetcher;
  PlainColumns plain;
  Group groups[];
} Workspace;

static int64_t strip_depth(int64_t depth) {
  return round_up(divide_up(depth, divide_up(depth, PAIRED_STRIP_DEPTH)), PAIRED_DEPTH);
}

static size_t scratch_size(int64_t rows, int64_t depth) {
  int64_t groups = divide_up(rows, PAIRED_ROWS);
  return sizeof(Workspace) + (size_t)groups * sizeof(Group) +
         (size_t)(PRODUCTS * (groups * strip_depth(depth) / PAIRED_DEPTH + STAGGER)) *
             sizeof(InputTurn);
}

static InputTurn *tile_input(const Workspace *space, int product, int64_t group) {
  return space->inputs + (product * space->group_count + group) * space->turns + product * STAGGER;
}

// The mean square of each row, plain and weighted by the steps.
static void sum_squares(const float *const *sources, int64_t depth, const float *steps,
                        Vector *squares, Vector *weighted) {
  Vector parts[2][LANES] = {{{0}}};
  for (int64_t k = 0; k < depth; k += LANES) {
    UNROLL
    for (int r = 0; r < PAIRED_ROWS; r++) {
      Vector x = vector_load(sources[r] + k);
      Vector square = x * x;
      PIN(square); // leaves the next line to an adder
      parts[0][r] += square;
      parts[1][r] += square * vector_load(steps + k);
    }
  }
  *squares = sum_each(parts[0]) / (float)depth;
  *weighted = sum_each(parts[1]) / (float)depth;
}

static const float zeros[PAIRED_STRIP_DEPTH];

// Returns the rows' scales. Those that must be multiplied plainly are replaced by zeros.
static Vector measure_rows(const float **sources, int64_t depth, const float *steps, Group *group,
                           bool *is_plain) {
  Vector squares;
  Vector weighted;
  sum_squares(sources, depth, steps, &squares, &weighted);
  IntVector usable = is_in_range(squares) & (weighted >= squares * LEAST_WEIGHTED_SHARE);
  Vector roots = vector_select(usable, rough_root(squares), vector_splat(1));
  vector_store(group->unscale, (Vector)((IntVector)roots & usable));
  for (int r = 0; r < PAIRED_ROWS; r++) {
    is_plain[r] = !usable[r] && !is_all_zero(sources[r], depth);
    if (!usable[r])
      sources[r] = zeros;
  }
  return 1 / roots;
}

static void combine_inputs(const InputTurn *first, const InputTurn *second, float sign,
                           int64_t turns, InputTurn *target, float *target_excess) {
  InputExcess excess = {0};
  for (int64_t i = 0; i < turns; i++) {
    InputTurn turn = {first[i].first + sign * second[i].first,
                      first[i].difference + sign * second[i].difference,
                      first[i].third + sign * second[i].third};
    store_input_turn(target + i, turn);
    add_input_excess(&excess, turn);
  }
  store_input_excess(target_excess, excess);
}

// A strip has one segment.
static __attribute__((noinline)) void prepare_group(const MatrixProduct *strip, const float *steps,
                                                    int64_t index, Workspace *space) {
  Group *group = &space->groups[index];
  int64_t present = min_int(strip->rows - index * PAIRED_ROWS, PAIRED_ROWS);
  const float *sources[PAIRED_ROWS];
  for (int r = 0; r < PAIRED_ROWS; r++)
    sources[r] = r < present ? product_row(strip, index * PAIRED_ROWS + r, 0) : zeros;
  float scales[LANES];
  vector_store(scales, measure_rows(sources, strip->depth, steps, group,
                                    space->is_plain + index * PAIRED_ROWS));
  for (int i = 0; i < 4; i++) {
    int product = quarter_places[i / 2][i % 2];
    place_input(sources + i / 2 * SQUARE, scales + i / 2 * SQUARE, i % 2 * strip->depth / 2,
                space->turns, tile_input(space, product, index), group->excess[product]);
  }
  for (size_t i = 0; i < COUNT_OF(input_recipes); i++) {
    int product = input_recipes[i].target;
    combine_inputs(tile_input(space, input_recipes[i].first, index),
                   tile_input(space, input_recipes[i].second, index), input_recipes[i].sign,
                   space->turns, tile_input(space, product, index), group->excess[product]);
  }
}

// Vectors past the last column read the first one's weights, as zeros.
static void describe_columns(const MatrixProduct *block, const float *norms, Workspace *space) {
  space->is_whole = block->columns == PAIRED_COLUMNS;
  for (int64_t first = 0; first < PAIRED_COLUMNS; first += LANES) {
    Columns *columns = &space->columns[first / LANES];
    int count = (int)clamp_int(block->columns - first, 0, LANES);
    int64_t column = count ? first : 0;
    Vector norm = vector_load_some(norms + column, count);
    space->is_whole &= find_column_scales(norm, &columns->scale, &columns->unscale);
    columns->paired = columns->unscale != 0;
    columns->bias = epilogue_bias(&block->epilogue, column, count);
    columns->weights =
        block->weights + column / PANEL_WIDTH * block->panel_stride + column % PANEL_WIDTH;
    columns->plain = is_plain_column(norm);
  }
}

INLINE void combine_weights(int product, bool keeps, Workspace *space) {
  const Columns *columns = space->columns + weight_recipes[product].side * SQUARE;
  float kept = weight_recipes[product].kept;
  int64_t turns = space->turns;
  int64_t offset = weight_recipes[product].half * turns * LANES * PANEL_WIDTH;
  Vector scales[SQUARE];
  IntVector masks[SQUARE];
  Vector excess[SQUARE][2] = {{{0}}};
  const float *sources[SQUARE];
  UNROLL
  for (int v = 0; v < SQUARE; v++) {
    scales[v] = columns[v].scale * weight_recipes[product].sign;
    masks[v] = columns[v].paired;
    sources[v] = columns[v].weights + offset;
  }
  for (WeightTurn *turn = space->weights, *end = turn + turns; turn < end; turn++) {
    UNROLL
    for (int i = 0; i < LANES; i += 2) {
      UNROLL
      for (int v = 0; v < SQUARE; v++) {
        Vector x[2];
        UNROLL
        for (int j = 0; j < 2; j++) {
          x[j] = (Vector)((IntVector)vector_load(sources[v] + (i + j) * PANEL_WIDTH) & masks[v]) *
                 scales[v];
          if (keeps)
            x[j] += kept * (*turn)[i + j][v];
          (*turn)[i + j][v] = x[j];
        }
        add_weight_excess(excess[v], i, x[0], x[1]);
      }
    }
    UNROLL
    for (int v = 0; v < SQUARE; v++)
      sources[v] += LANES * PANEL_WIDTH;
  }
  UNROLL
  for (int v = 0; v < SQUARE; v++)
    store_weight_excess(space->excess, v, excess[v]);
}

static __attribute__((noinline)) void prepare_weights(int product, Workspace *space) {
  if (weight_recipes[product].kept == 0)
    combine_weights(product, false, space);
  else
    combine_weights(product, true, space);
}

static __attribute__((noinline)) void multiply_tiles(int product, Workspace *space) {
  int64_t turns = space->turns;
  const InputTurn *input = tile_input(space, product, 0);
  Group *end = space->groups + space->group_count;
  if (space->ends_in_half && (product == S1_T1 || product == A22_T4)) {
    end--;
    memset(end->sums[product], 0, sizeof end->sums[product]);
  }
  int next = space->next_fetcher;
  for (Group *group = space->groups; group < end; group++, input += turns) {
    Square sums;
    square_multiply(sums, input, group->excess[product], space->weights, space->excess, turns,
                    &space->fetchers[next]);
    next = next == PANELS - 1 ? 0 : next + 1;
    FOR_EACH_IN_SQUARE(r, v) {
      group->sums[product][r][v] = sums[r][v];
    }
  }
  space->next_fetcher = next;
}

// Puts the quarters of the result together, for row r of both the upper and the lower three.
INLINE void store_rows(const MatrixProduct *block, bool is_whole, Clamp clamp, int64_t first,
                       const Group *group, int r, const Workspace *space) {
  Vector quarters[2][VECTORS];
  UNROLL
  for (int v = 0; v < SQUARE; v++) {
    Vector shared = group->sums[A11_B11][r][v] + group->sums[S2_T2][r][v];
    Vector lower = shared + group->sums[S3_T3][r][v];
    quarters[0][v] = group->sums[A11_B11][r][v] + group->sums[A12_B21][r][v];
    quarters[0][SQUARE + v] = shared + group->sums[S1_T1][r][v] + group->sums[S4_B22][r][v];
    quarters[1][v] = lower - group->sums[A22_T4][r][v];
    quarters[1][SQUARE + v] = lower + group->sums[S1_T1][r][v];
  }
  UNROLL
  for (int side = 0; side < 2; side++) {
    int64_t row = first + side * SQUARE + r;
    if (row >= block->rows || space->is_plain[row])
      continue;
    float unscale = group->unscale[side * SQUARE + r];
    float *result = block->result + row * block->result_stride;
    UNROLL
    for (int i = 0; i < VECTORS; i++) {
      const Columns *columns = &space->columns[i];
      int count = is_whole ? LANES : (int)min_int(block->columns - i * LANES, LANES);
      if (count <= 0)
        break;
      Vector sum = quarters[side][i] * columns->unscale * unscale + columns->bias;
      sum = epilogue_after_bias(&block->epilogue, clamp, sum, row, i * LANES, count);
      if (!is_whole)
        sum = vector_select(columns->plain, vector_load_some(result + i * LANES, count), sum);
      vector_store_some(result + i * LANES, sum, count);
    }
  }
}

static __attribute__((noinline)) void store_block(const MatrixProduct *shared,
                                                  const Workspace *space) {
  MatrixProduct block = *shared;
  Clamp clamp = epilogue_clamp(&block.epilogue);
  for (int64_t index = 0; index < space->group_count; index++)
    for (int r = 0; r < SQUARE; r++)
      if (space->is_whole)
        store_rows(&block, true, clamp, index * PAIRED_ROWS, &space->groups[index], r, space);
      else
        store_rows(&block, false, clamp, index * PAIRED_ROWS, &space->groups[index], r, space);
}

// It applies no curve but a clip.
static void multiply_block(const MatrixProduct *block, const float *norms, Workspace *space) {
  describe_columns(block, norms, space);
  const float *ahead = block->next_weights ? block->next_weights : block->weights;
  // Each turn of a tile stands for PAIRED_DEPTH lines of a panel.
  int64_t step =
      divide_up((int64_t)PANELS * PAIRED_DEPTH * CACHE_LINE, PRODUCTS * space->group_count);
  for (int panel = 0; panel < PANELS; panel++)
    space->fetchers[panel] = (Fetcher){(uintptr_t)floats_after(ahead, panel * block->panel_stride),
                                       (uintptr_t)min_int(step, CACHE_LINE)};
  space->next_fetcher = 0;
  for (int product = 0; product < PRODUCTS; product++) {
    prepare_weights(product, space);
    multiply_tiles(product, space);
  }
  store_block(block, space);
}

static void multiply_strip(const MatrixProduct *strip, WeightNorms norms, Workspace *space) {
  space->turns = strip->depth / PAIRED_DEPTH;
  for (int64_t index = 0; index < space->group_count; index++)
    prepare_group(strip, norms.steps, index, space);
  if (!memchr(space->is_plain, false, (size_t)strip->rows)) {
    ISA_NAME(matrix_kernels).multiply(strip);
    return;
  }
  int64_t spare = strip->columns % PAIRED_COLUMNS;
  int64_t paired_columns = strip->columns - (spare <= PANEL_WIDTH ? spare : 0);
  multiply_plain_rows(strip, space->is_plain, 0, paired_columns);
  multiply_plain_columns(strip, norms.columns, paired_columns, space->is_plain, &space->plain);
  MatrixProduct block = *strip;
  for (int64_t column = 0; column < strip->columns; column += PAIRED_COLUMNS) {
    block.columns = min_int(strip->columns - column, PAIRED_COLUMNS);
    block.weights = strip->weights + column / PANEL_WIDTH * strip->panel_stride;
    block.next_weights = column + block.columns < strip->columns
                             ? block.weights + PANELS * strip->panel_stride
                             : strip->next_weights;
    block.result = strip->result + column;
    block.epilogue = epilogue_at(&strip->epilogue, 0, column);
    if (column < paired_columns)
      multiply_block(&block, norms.columns + column, space);
    else
      multiply_plainly(&block, (Span){0, block.rows}, 0, PANEL_WIDTH);
    epilogue_finish(&block.epilogue, block.result, block.result_stride, block.rows, block.columns);
  }
}

// Every strip after the first takes the result so far as its residual.
static void multiply(const MatrixProduct *product, WeightNorms norms, void *scratch) {
  Workspace *space = scratch;
  space->group_count = divide_up(product->rows, PAIRED_ROWS);
  space->ends_in_half = space->group_count * PAIRED_ROWS - product->rows >= SQUARE;
  space->inputs = (InputTurn *)&space->groups[space->group_count];
  int64_t depth = strip_depth(product->depth);
  int64_t segments = product_segments(product);
  MatrixProduct strip = *product;
  strip.segments = 1;
  for (int64_t done = 0, total = segments * product->depth; done < total; done += strip.depth) {
    int64_t within = done % product->depth;
    strip.depth = min_int(product->depth - within, depth);
    if (product->segment_table) {
      strip.segment_table = product->segment_table + done / product->depth * product->rows;
      strip.segment_offset = product->segment_offset + within;
    } else {
      strip.input = product->input + within;
    }
    bool is_last = done + strip.depth == total;
    strip.weights = product->weights + done * PANEL_WIDTH;
    strip.next_weights =
        is_last ? product->next_weights : strip.weights + strip.depth * PANEL_WIDTH;
    strip.epilogue.curve.kind = is_last ? product->epilogue.curve.kind : CURVE_IDENTITY;
    multiply_strip(&strip, (WeightNorms){norms.columns, norms.steps + done}, space);
    strip.epilogue = (Epilogue){NULL, strip.result, strip.result_stride, product->epilogue.curve};
  }
}

const PairedKernels ISA_NAME(strassen_kernels) = {
    .row_unit = PAIRED_ROWS,
    .column_unit = PAIRED_COLUMNS,
    .depth_unit = PAIRED_DEPTH,
    .multiplications = 7.0 / 12,
    .tile_time = 0.66,
    .scratch_size = scratch_size,
    .multiply = multiply,
};
