// Products whose input is mostly zeros.
#include "kernels/cpu/matrix/matrix.h"
#include "tests/kernels/harness.h"

#include <math.h>
#include <string.h>

static Value *sparse_input(Trial *trial, Type type) {
  Value *x = trial_input(trial, type, -1, 1);
  Tensor *tensor = trial_tensor(trial, x);
  int64_t percent = PICK_FROM(trial, 60, 80, 97);
  for (int64_t i = 0; i < type_count(&type); i++)
    if (pick(trial, 0, 99) < percent)
      tensor_set(tensor, i, i % 2 ? 0.0 : -0.0);
  if (pick(trial, 0, 3) == 0)
    tensor_set(tensor, pick(trial, 0, type_count(&type) - 1), NAN);
  return x;
}

KERNEL_TEST(sparse, matmul, 24) {
  int64_t rows = PICK_FROM(trial, 1, 5, 31, 107);
  int64_t depth = pick(trial, 40, rows > 100 ? 140 : 800);
  int64_t columns = pick(trial, 48, 210);
  Value *x = sparse_input(trial, TYPE_OF(DTYPE_F32, rows, depth));
  Value *weights = trial_constant(trial, TYPE_OF(DTYPE_F32, depth, columns), -1, 1);
  Value *bias = trial_constant(trial, TYPE_OF(DTYPE_F32, columns), -1, 1);
  Value *residual =
      trial->round % 2 ? trial_input(trial, TYPE_OF(DTYPE_F32, rows, columns), -1, 1) : NULL;
  MatmulAttributes matmul = {.activation = {trial->round % 3 ? FUNCTION_RELU : FUNCTION_SILU}};
  CHECK(trial, BUILD(trial->builder, OP_MATMUL, &matmul, x, weights, bias, residual),
        .kind = "matmul", .tolerance = 2e-6);
}

KERNEL_TEST(sparse, strided_conv, 8) {
  trial->options.math = MATH_STRICT;
  int64_t groups = 1 + trial->round % 2;
  int64_t channels = pick(trial, 33, 90);
  Value *x = sparse_input(trial, TYPE_OF(DTYPE_F32, 1, 9, 11, groups * channels));
  Value *weights = trial_constant(
      trial, TYPE_OF(DTYPE_F32, groups * pick(trial, 64, 100), channels, 3, 3), -1, 1);
  ConvAttributes conv = {{.strides = INTS(2, 2), .padding = PADDING_SAME_UPPER}, groups};
  CHECK(trial, BUILD(trial->builder, OP_CONV, &conv, x, weights), .kind = "conv",
        .tolerance = 2e-6);
}

KERNEL_TEST(sparse, zero_times_infinity_is_nan, 1) {
  Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, 20, 128), 0, 0);
  Value *weights = trial_constant(trial, TYPE_OF(DTYPE_F32, 128, 96), -1, 1);
  tensor_set(trial_tensor(trial, weights), 1000, INFINITY);
  CHECK(trial, BUILD(trial->builder, OP_MATMUL, NULL, x, weights), .kind = "matmul");
}

static float *floats(Trial *trial, int64_t count) {
  return trial_tensor(trial, trial_input(trial, TYPE_OF(DTYPE_F32, count), -1, 1))->data;
}

KERNEL_TEST(sparse, gives_the_bits_of_the_tiles, 30) {
  Machine machine;
  builder_check(trial->builder, machine_detect(&machine));
  const MatrixKernels *kernels = ISA_SELECT(matrix_kernels, machine.isa);
  int64_t rows = pick(trial, 1, trial->round % 5 ? 12 : 200);
  int64_t depth = pick(trial, 16, trial->round % 5 ? 900 : 130);
  int64_t columns = pick(trial, 48, 170);
  MatrixProduct product = {
      .rows = rows,
      .columns = columns,
      .depth = depth,
      .input = trial_tensor(trial, sparse_input(trial, TYPE_OF(DTYPE_F32, rows, depth)))->data,
      .input_stride = depth,
      .weights = floats(trial, round_up(columns, PANEL_WIDTH) * depth),
      .panel_stride = depth * PANEL_WIDTH,
      .result = floats(trial, rows * columns),
      .result_stride = columns,
      .epilogue = {floats(trial, columns), floats(trial, rows * columns), columns},
  };
  kernels->multiply(&product);
  const float *tiled = product.result;
  product.result = floats(trial, rows * columns);
  product.zero_share = 1;
  kernels->multiply(&product);
  trial_expect(trial, memcmp(tiled, product.result, (size_t)(rows * columns) * sizeof(float)) == 0,
               "skipping zeros changed the result");
}
