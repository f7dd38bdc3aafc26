// Products large enough for the paired kernel, on the processors that have it.
#include "tests/kernels/harness.h"
#include "tests/kernels/linear_cases.h"

#include <math.h>

#define TOLERANCE 3e-6
// Strassen's level takes only multiples of 16.
#define DEPTH_FOR(by_rows) ((by_rows) ? 269 : 272)

static Value *pick_matrix(Trial *trial, int64_t depth, int64_t columns) {
  return trial_constant(trial, TYPE_OF(DTYPE_F32, depth, columns), -0.1, 0.1);
}

KERNEL_TEST(paired, matmul, 6) {
  int64_t rows = trial->round == 0 ? 271 : pick(trial, 96, 111);
  int64_t columns = pick(trial, 224, 260);
  int64_t depth = trial->round == 1 ? 528 : 272;
  Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, rows, depth), trial->round % 2 ? -2 : 0, 2);
  Value *bias = trial_constant(trial, TYPE_OF(DTYPE_F32, columns), -1, 1);
  Value *residual = trial_input(trial, TYPE_OF(DTYPE_F32, rows, columns), -1, 1);
  static const Function functions[] = {FUNCTION_RELU, FUNCTION_GELU, FUNCTION_IDENTITY};
  MatmulAttributes matmul = {.activation = {functions[trial->round % 3]}};
  Value *y = BUILD(trial->builder, OP_MATMUL, &matmul, x, pick_matrix(trial, depth, columns),
                   trial->round % 2 ? bias : NULL, trial->round < 3 ? residual : NULL);
  CHECK(trial, y, .kind = "matmul", .tolerance = TOLERANCE);
}

// Sizes at which Strassen's level does not pay.
KERNEL_TEST(paired, by_rows, 12) {
  int64_t depth = trial->round % 4 ? pick(trial, 130, 200) : pick(trial, 260, 300);
  Type input = TYPE_OF(DTYPE_F32, trial->round == 1 ? 263 : pick(trial, 41, 60), depth);
  MatmulAttributes matmul = {.activation = pick_activation(trial)};
  Value *y =
      build_linear(trial, OP_MATMUL, &matmul, trial_input(trial, input, trial->round % 2 - 1, 1),
                   pick_matrix(trial, depth, pick(trial, 300, 340)));
  CHECK(trial, y, .kind = "matmul", .tolerance = TOLERANCE, .absolute = 1e-6);
}

KERNEL_TEST(paired, by_rows_in_segments, 3) {
  int64_t channels = 19 + 8 * trial->round;
  Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, 1, 19, 21, channels), 0, 1);
  Value *weights = trial_constant(trial, TYPE_OF(DTYPE_F32, 205, channels, 3, 3), -1, 1);
  ConvAttributes conv = {.window = {.strides = INTS(3, 3), .pads = INTS(1, 1, 1, 1)}};
  CHECK(trial, BUILD(trial->builder, OP_CONV, &conv, x, weights), .kind = "conv",
        .tolerance = TOLERANCE);
}

KERNEL_TEST(paired, convolution, 2) {
  int64_t side = trial->round ? 2 : 1;
  Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, 1, 20, 22, 256), 0, 1);
  Value *weights = trial_constant(trial, TYPE_OF(DTYPE_F32, 200, 256, side, side), -1, 1);
  ConvAttributes conv = {.window = {.strides = INTS(2, 2), .pads = INTS(side - 1, side - 1, 0, 0)}};
  CHECK(trial, BUILD(trial->builder, OP_CONV, &conv, x, weights), .kind = "conv",
        .tolerance = TOLERANCE);
}

// With positive operands every result is near the product of its row's and column's norms, so each
// must be right in relative terms, however unlike its neighbours are. Zeros must stay exact.
KERNEL_TEST(paired, rows_and_columns_stay_apart, 6) {
  enum { ROWS = 96, COLUMNS = 224 };
  const int depth = DEPTH_FOR(trial->round / 3);
  static const float row_scales[] = {1, 1e-6F, 0, 1e8F, 1e-20F, 3, 1e20F};
  static const float column_scales[] = {1, 1e4F, 1e-5F, 0, 7};
  Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, ROWS, depth), 0, 1);
  Value *weights = trial_constant(trial, TYPE_OF(DTYPE_F32, depth, COLUMNS), 0, 1);
  float *input = trial_tensor(trial, x)->data;
  float *matrix = trial_tensor(trial, weights)->data;
  for (int i = 0; i < ROWS * depth; i++)
    input[i] *= row_scales[i / depth % COUNT_OF(row_scales)];
  for (int i = 0; i < depth * COLUMNS; i++)
    matrix[i] *= column_scales[i % COLUMNS % COUNT_OF(column_scales)];
  for (int i = 0; i < 2 * (trial->round % 3); i++) {
    input[pick(trial, 0, ROWS * depth - 1)] = i % 2 ? INFINITY : NAN;
    matrix[pick(trial, 0, depth * COLUMNS - 1)] = i % 2 ? -INFINITY : NAN;
  }
  CHECK(trial, BUILD(trial->builder, OP_MATMUL, NULL, x, weights), .kind = "matmul",
        .relative = 1e-5);
}

// Dead and sparse columns are multiplied apart from their neighbours, onto the same result.
KERNEL_TEST(paired, scattered_plain_columns, 3) {
  enum { ROWS = 200, DEPTH = 272, COLUMNS = 470 };
  Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, ROWS, DEPTH), 0, 1);
  Value *weights = trial_constant(trial, TYPE_OF(DTYPE_F32, DEPTH, COLUMNS), 0, 1);
  float *matrix = trial_tensor(trial, weights)->data;
  for (int column = 3; column < COLUMNS; column += 22)
    for (int k = 0; k < DEPTH; k++)
      matrix[k * COLUMNS + column] *= column % 3 ? 1e-25F : (float)(k == 7);
  matrix[trial->round] = trial->round == 1 ? NAN : INFINITY;
  ((float *)trial_tensor(trial, x)->data)[DEPTH * 50] = 1e20F;
  Value *bias = trial_constant(trial, TYPE_OF(DTYPE_F32, COLUMNS), 0, 1);
  Value *residual = trial_input(trial, TYPE_OF(DTYPE_F32, ROWS, COLUMNS), 0, 1);
  MatmulAttributes matmul = {.activation = {trial->round ? FUNCTION_RELU : FUNCTION_SIGMOID}};
  Value *y = BUILD(trial->builder, OP_MATMUL, &matmul, x, weights, trial->round ? bias : NULL,
                   trial->round == 2 ? residual : NULL);
  CHECK(trial, y, .kind = "matmul", .relative = 1e-5);
}

// The few rows that can be paired must be, whichever others the threads put in their block.
KERNEL_TEST(paired, few_rows_in_range, 4) {
  const int64_t rows = 201 + 4 * trial->round;
  const int64_t depth = DEPTH_FOR(true);
  Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, rows, depth), 0, 1);
  float *input = trial_tensor(trial, x)->data;
  for (int64_t i = 3 * depth; i < rows * depth; i++)
    input[i] *= 1e20F;
  Value *weights = trial_constant(trial, TYPE_OF(DTYPE_F32, depth, 224), 0, 1);
  CHECK(trial, BUILD(trial->builder, OP_MATMUL, NULL, x, weights), .kind = "matmul",
        .relative = 1e-5);
}

// A filter bank on a spectrum that falls by twelve decades, and features in unlike units. In both,
// the norms of a row and a column say nothing of the size of their product.
KERNEL_TEST(paired, small_results_stay_accurate, 4) {
  enum { ROWS = 96, COLUMNS = 224 };
  const int depth = DEPTH_FOR(trial->round / 2);
  Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, ROWS, depth), 0.5, 1);
  Value *weights = trial_constant(trial, TYPE_OF(DTYPE_F32, depth, COLUMNS), 0.5, 1);
  float *input = trial_tensor(trial, x)->data;
  float *matrix = trial_tensor(trial, weights)->data;
  bool is_bank = trial->round % 2 == 0;
  for (int k = 0; k < depth; k++) {
    float size = is_bank ? powf(0.9F, (float)k) : k % 50 == 0 ? 1e6F : 1;
    for (int row = 0; row < ROWS; row++)
      input[row * depth + k] *= size;
    for (int column = 0; column < COLUMNS; column++)
      matrix[k * COLUMNS + column] *= is_bank ? (float)(k >= column && k < column + 9) : 1 / size;
  }
  CHECK(trial, BUILD(trial->builder, OP_MATMUL, NULL, x, weights), .kind = "matmul",
        .relative = 1e-5);
}
