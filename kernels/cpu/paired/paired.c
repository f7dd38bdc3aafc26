// The quarters of the input A are four rows over the next four, by the two halves of the depth.
// Those of the weights B are the halves of the depth, by two neighbouring panels.
//
//   S1 = A21 + A22   S2 = S1 - A11   S3 = A11 - A21   S4 = A12 - S2
//   T1 = B12 - B11   T2 = B22 - T1   T3 = B22 - B12   T4 = T2 - B21
#include "kernels/cpu/paired/paired.h"

#include "kernels/cpu/matrix/epilogue_vector.h"
#include "kernels/cpu/paired/plain.h"
#include "kernels/cpu/paired/tile.h"
#include "kernels/cpu/vector/lines.h"

#define ROWS PAIRED_TILE_ROWS
#define TURN PAIRED_TURN
#define VECTORS (PANEL_WIDTH / LANES)
// Floats between the inputs of two products, which keep them in different sets of the cache.
#define STAGGER 144

_Static_assert(SIGN_PERIOD == LANES && VECTORS == 2, "the tile is for AVX2");

// In this order each product's weights are one quarter, plus `kept` times the previous ones.
enum { A11_B11, S1_T1, S2_T2, A22_T4, A12_B21, S4_B22, S3_T3, PRODUCTS };
static const struct {
  int half, panel;
  float sign, kept;
} weight_recipes[PRODUCTS] = {
    {0, 0, 1, 0}, {0, 1, 1, -1}, {1, 1, 1, -1}, {1, 0, -1, 1},
    {1, 0, 1, 0}, {1, 1, 1, 0},  {0, 1, -1, 1},
};

// PAIRED_ROWS rows.
typedef struct Group {
  Vector sums[PRODUCTS][ROWS][VECTORS];
  float excess[PRODUCTS][ROWS]; // the sums of -a0 a1
  float unscale[PAIRED_ROWS];
  unsigned plain_rows; // a bit for each
} __attribute__((aligned(64))) Group;

typedef struct Workspace {
  Vector weights[PAIRED_STRIP_DEPTH / 2][VECTORS];
  Vector excess[VECTORS]; // the sums of b0 b1
  Vector scales[2][VECTORS], unscale[2][VECTORS];
  float *inputs; // [product][group][turn][row][step]
  int64_t group_count, half;
  uintptr_t ahead; // the weights to prefetch next
  int64_t lines_per_tile;
  Group groups[];
} Workspace;

static int64_t strip_depth(int64_t depth) {
  return round_up(divide_up(depth, divide_up(depth, PAIRED_STRIP_DEPTH)), PAIRED_DEPTH);
}

static size_t scratch_size(int64_t rows, int64_t depth) {
  size_t inputs = (size_t)(PRODUCTS * ROWS * strip_depth(depth) / 2) * sizeof(float);
  return sizeof(Workspace) + (size_t)(rows / PAIRED_ROWS) * (sizeof(Group) + inputs) +
         PRODUCTS * STAGGER * sizeof(float);
}

static float *tile_input(const Workspace *space, int product, int64_t group) {
  return space->inputs + (product * space->group_count + group) * ROWS * space->half +
         product * STAGGER;
}

// The mean square of each row, plain and weighted by the steps.
static void sum_squares(const float *const *sources, int64_t depth, const float *steps,
                        Vector *squares, Vector *weighted) {
  UNROLL
  for (int first = 0; first < PAIRED_ROWS; first += ROWS) {
    Vector parts[ROWS][2] = {{{0}}};
    for (int64_t k = 0; k < depth; k += LANES) {
      UNROLL
      for (int r = 0; r < ROWS; r++) {
        Vector x = vector_load(sources[first + r] + k);
        parts[r][0] += x * x;
        parts[r][1] += x * vector_load(steps + k) * x;
      }
    }
    UNROLL
    for (int r = 0; r < ROWS; r++) {
      (*squares)[first + r] = fold_lanes(FOLD_SUM, parts[r][0]);
      (*weighted)[first + r] = fold_lanes(FOLD_SUM, parts[r][1]);
    }
  }
  *squares /= (float)depth;
  *weighted /= (float)depth;
}

// Returns the rows' scales. Those that must be multiplied plainly are replaced by zeros.
static Vector measure_rows(const float **sources, int64_t depth, const float *steps, Group *group) {
  static const float zeros[PAIRED_STRIP_DEPTH];
  Vector squares = {0};
  Vector weighted = {0};
  sum_squares(sources, depth, steps, &squares, &weighted);
  IntVector usable = is_in_range(squares) & (weighted >= squares * LEAST_WEIGHTED_SHARE);
  Vector roots = vector_select(usable, rough_root(squares), vector_splat(1));
  vector_store(group->unscale, (Vector)((IntVector)roots & usable));
  group->plain_rows = 0;
  for (int r = 0; r < PAIRED_ROWS && vector_any(~usable); r++) {
    if (!usable[r]) {
      group->plain_rows |= (unsigned)!is_all_zero(sources[r], depth) << r;
      sources[r] = zeros;
    }
  }
  return 1 / roots;
}

// For rows r and r + 1 of both the upper and the lower four.
static void combine_rows(const float *const *sources, Vector scales, int r, int64_t index,
                         Workspace *space) {
  const IntVector pair = {0, 0, 0, 0, 1, 1, 1, 1};
  Vector upper = _mm256_permutevar8x32_ps(scales, (__m256i)(pair + r));
  Vector lower = _mm256_permutevar8x32_ps(scales, (__m256i)(pair + r + ROWS));
  Vector excess[PRODUCTS] = {{0}};
  const float *rows[] = {sources[r], sources[r + 1], sources[r + ROWS], sources[r + ROWS + 1]};
  int64_t half = space->half;
  int64_t spacing = space->group_count * ROWS * half + STAGGER;
  float *target = tile_input(space, 0, index) + r * TURN;
  for (int64_t k = 0; k < half; k += TURN, upper *= TURN_FLIP, lower *= TURN_FLIP) {
    Vector x[PRODUCTS];
    Vector a21 = load_turn(rows + 2, k) * lower;
    x[A11_B11] = load_turn(rows, k) * upper;
    x[A12_B21] = load_turn(rows, half + k) * upper;
    x[A22_T4] = load_turn(rows + 2, half + k) * lower;
    x[S1_T1] = a21 + x[A22_T4];
    x[S2_T2] = x[S1_T1] - x[A11_B11];
    x[S3_T3] = x[A11_B11] - a21;
    x[S4_B22] = x[A12_B21] - x[S2_T2];
    UNROLL
    for (int p = 0; p < PRODUCTS; p++) {
      vector_store(target + p * spacing + k * ROWS, x[p]);
      excess[p] -= x[p] * vector_exchange(x[p], 1);
    }
  }
  UNROLL
  for (int p = 0; p < PRODUCTS; p++) {
    space->groups[index].excess[p][r] = excess[p][0];
    space->groups[index].excess[p][r + 1] = excess[p][TURN];
  }
}

// A strip has one segment. Returns the number of rows that must be multiplied plainly.
static int64_t prepare_input(const MatrixProduct *strip, const float *steps, Workspace *space) {
  int64_t plain = 0;
  for (int64_t index = 0; index < space->group_count; index++) {
    const float *sources[PAIRED_ROWS];
    for (int r = 0; r < PAIRED_ROWS; r++)
      sources[r] = product_row(strip, index * PAIRED_ROWS + r, 0);
    Vector scales = measure_rows(sources, strip->depth, steps, &space->groups[index]);
    for (int r = 0; r < ROWS; r += 2)
      combine_rows(sources, scales, r, index, space);
    plain += __builtin_popcount(space->groups[index].plain_rows);
  }
  return plain;
}

// False if the two panels must be multiplied plainly.
static bool find_scales(const float *norms, Workspace *space) {
  UNROLL
  for (int i = 0; i < 2 * VECTORS; i++)
    if (!find_column_scales(vector_load(norms + i * LANES),
                            &space->scales[i / VECTORS][i % VECTORS],
                            &space->unscale[i / VECTORS][i % VECTORS]))
      return false;
  return true;
}

INLINE void combine_weights(const MatrixProduct *block, int product, bool keeps, Workspace *space) {
  int panel = weight_recipes[product].panel;
  float kept = weight_recipes[product].kept;
  int64_t half = space->half;
  const float *source = block->weights + panel * block->panel_stride +
                        weight_recipes[product].half * half * PANEL_WIDTH;
  Vector scales[VECTORS];
  Vector excess[VECTORS] = {{0}};
  UNROLL
  for (int v = 0; v < VECTORS; v++)
    scales[v] = space->scales[panel][v] * weight_recipes[product].sign;
  for (int64_t k = 0; k < half; k += SIGN_PERIOD) {
    UNROLL
    for (int v = 0; v < VECTORS; v++) {
      Vector x[SIGN_PERIOD];
      UNROLL
      for (int i = 0; i < SIGN_PERIOD; i++) {
        x[i] = vector_load(source + (k + i) * PANEL_WIDTH + v * LANES) *
               (i == NEGATED_STEP ? -scales[v] : scales[v]);
        if (keeps)
          x[i] += kept * space->weights[k + i][v];
        space->weights[k + i][v] = x[i];
      }
      excess[v] += x[0] * x[1] + x[TURN] * x[NEGATED_STEP];
    }
  }
  memcpy(space->excess, excess, sizeof excess);
}

#define FOR_EACH_SUM(r, v)                                                                         \
  UNROLL for (int r = 0; (r) < ROWS; (r)++) UNROLL for (int v = 0; (v) < VECTORS; (v)++)

static void multiply_tiles(const MatrixProduct *block, int product, Workspace *space) {
  int64_t panel_stride = block->panel_stride;
  int64_t half = space->half;
  const float *input = tile_input(space, product, 0);
  uintptr_t ahead = space->ahead;
  for (Group *group = space->groups, *end = group + space->group_count; group < end; group++) {
    Vector sums[ROWS][VECTORS];
    FOR_EACH_SUM(r, v) {
      sums[r][v] = group->excess[product][r] - space->excess[v];
    }
    for (int64_t i = 0; i < space->lines_per_tile; i++, ahead += CACHE_LINE) {
      __builtin_prefetch((const void *)ahead, 0, 2);
      __builtin_prefetch((const void *)(ahead + (uintptr_t)panel_stride * sizeof(float)), 0, 2);
    }
    paired_accumulate(sums, input, space->weights[0], half);
    input += ROWS * half;
    FOR_EACH_SUM(r, v) {
      group->sums[product][r][v] = sums[r][v];
    }
  }
  space->ahead = ahead;
}

// Puts the quarters of the result together, for row r of both the upper and the lower four.
INLINE void store_rows(const MatrixProduct *block, const Epilogue *epilogue, Clamp clamp,
                       int64_t first, int r, unsigned skipped, const Workspace *space) {
  const Group *group = &space->groups[first / PAIRED_ROWS];
  float *result = block->result;
  int64_t stride = block->result_stride;
  Vector quarters[2][2 * VECTORS];
  UNROLL
  for (int v = 0; v < VECTORS; v++) {
    Vector shared = group->sums[A11_B11][r][v] + group->sums[S2_T2][r][v];
    Vector lower = shared + group->sums[S3_T3][r][v];
    quarters[0][v] = group->sums[A11_B11][r][v] + group->sums[A12_B21][r][v];
    quarters[0][VECTORS + v] = shared + group->sums[S1_T1][r][v] + group->sums[S4_B22][r][v];
    quarters[1][v] = lower - group->sums[A22_T4][r][v];
    quarters[1][VECTORS + v] = lower + group->sums[S1_T1][r][v];
  }
  UNROLL
  for (int side = 0; side < 2; side++) {
    int64_t row = first + side * ROWS + r;
    float unscale = group->unscale[side * ROWS + r];
    if (skipped & BIT(side * ROWS + r))
      continue;
    UNROLL
    for (int i = 0; i < 2 * VECTORS; i++) {
      Vector sum = quarters[side][i] * space->unscale[i / VECTORS][i % VECTORS] * unscale;
      vector_store(result + row * stride + i * LANES,
                   epilogue_vector(epilogue, clamp, sum, row, i * LANES, LANES));
    }
  }
}

static void store_block(const MatrixProduct *block, const Workspace *space) {
  Epilogue epilogue = block->epilogue;
  Clamp clamp = epilogue_clamp(&epilogue);
  for (int64_t index = 0; index < space->group_count; index++)
    for (int r = 0; r < ROWS; r++)
      store_rows(block, &epilogue, clamp, index * PAIRED_ROWS, r, space->groups[index].plain_rows,
                 space);
}

// For PAIRED_COLUMNS columns. It applies no curve but a clip.
static void multiply_block(const MatrixProduct *block, bool any_plain, Workspace *space) {
  space->ahead = (uintptr_t)block->next_weights;
  for (int product = 0; product < PRODUCTS; product++) {
    if (weight_recipes[product].kept == 0)
      combine_weights(block, product, false, space);
    else
      combine_weights(block, product, true, space);
    multiply_tiles(block, product, space);
  }
  store_block(block, space);
  int64_t paired_rows = space->group_count * PAIRED_ROWS;
  for (int64_t row = 0; any_plain && row < paired_rows; row++) {
    int64_t first = row;
    while (row < paired_rows &&
           (space->groups[row / PAIRED_ROWS].plain_rows & BIT(row % PAIRED_ROWS)))
      row++;
    if (row > first)
      multiply_plainly(block, (Span){first, row}, 0, PAIRED_COLUMNS);
  }
  multiply_plainly(block, (Span){paired_rows, block->rows}, 0, PAIRED_COLUMNS);
}

static void multiply_strip(const MatrixProduct *strip, WeightNorms norms, Workspace *space) {
  space->half = strip->depth / 2;
  space->lines_per_tile = divide_up(strip->depth, max_int(PRODUCTS * space->group_count, 1));
  int64_t plain_rows = prepare_input(strip, norms.steps, space);
  bool all_plain = plain_rows == space->group_count * PAIRED_ROWS;
  MatrixProduct block = *strip;
  for (int64_t column = 0; column < strip->columns; column += PAIRED_COLUMNS) {
    block.columns = min_int(strip->columns - column, PAIRED_COLUMNS);
    block.weights = strip->weights + column / PANEL_WIDTH * strip->panel_stride;
    block.next_weights = column + block.columns < strip->columns
                             ? block.weights + 2 * strip->panel_stride
                             : strip->next_weights;
    block.result = strip->result + column;
    block.epilogue = epilogue_at(&strip->epilogue, 0, column);
    if (!all_plain && block.columns == PAIRED_COLUMNS && find_scales(norms.columns + column, space))
      multiply_block(&block, plain_rows > 0, space);
    else
      multiply_plainly(&block, (Span){0, block.rows}, 0, PAIRED_COLUMNS);
    epilogue_finish(&block.epilogue, block.result, block.result_stride, block.rows, block.columns);
  }
}

// Every strip after the first takes the result so far as its residual.
static void multiply(const MatrixProduct *product, WeightNorms norms, void *scratch) {
  Workspace *space = scratch;
  space->group_count = product->rows / PAIRED_ROWS;
  space->inputs = (float *)&space->groups[space->group_count];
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

const PairedKernels paired_kernels = {scratch_size, multiply};
