// Products that may compute in f16 or bf16. Most operands are small multiples of a power of two, so
// that no 16-bit product or sum rounds, and every CPU must be as close as in f32.
#include "tests/kernels/linear_cases.h"

#include <math.h>

static Value *coarse(Trial *trial, Value *value, float unit) {
  Tensor *tensor = trial_tensor(trial, value);
  float *elements = tensor->data;
  for (int64_t i = 0; i < tensor_count(tensor); i++)
    elements[i] = rintf(elements[i]) * unit;
  return value;
}

static Value *coarse_input(Trial *trial, Type type) {
  return coarse(trial, trial_input(trial, type, -4, 4), 0.25F);
}

static Value *coarse_weights(Trial *trial, Type type) {
  trial->options.precision = trial->round % 2 ? PRECISION_FP16 : PRECISION_BF16;
  return coarse(trial, trial_constant(trial, type, -7, 7), 0x1p-6F);
}

KERNEL_TEST(half, matmul, 80) {
  int64_t depth = PICK_FROM(trial, 1, 9, 32, 64, 131, 555);
  int64_t columns = PICK_FROM(trial, 3, 8, 16, 33, 70, 112);
  int64_t rows = PICK_FROM(trial, 1, 3, 5, 16, 17, 37, 49);
  int64_t batch = PICK_FROM(trial, 1, 1, 2);
  MatmulAttributes attributes = {pick(trial, 0, 1), false, pick_activation(trial)};
  Type input = attributes.transpose_input ? TYPE_OF(DTYPE_F32, batch, depth, rows)
                                          : TYPE_OF(DTYPE_F32, batch, rows, depth);
  Value *x = coarse_input(trial, input);
  Value *weights = coarse_weights(trial, TYPE_OF(DTYPE_F32, pick(trial, 1, batch), depth, columns));
  Value *y = build_linear(trial, OP_MATMUL, &attributes, x, weights);
  CHECK(trial, y, .kind = "matmul", .variant = "16", .tolerance = 1e-5);
}

KERNEL_TEST(half, shared_out, 4) {
  bool is_tall = trial->round < 2;
  Value *x = coarse_input(trial, TYPE_OF(DTYPE_F32, is_tall ? 700 : 21, 100));
  Value *weights = coarse_weights(trial, TYPE_OF(DTYPE_F32, 100, is_tall ? 40 : 1000));
  Value *y = build_linear(trial, OP_MATMUL, &(MatmulAttributes){0}, x, weights);
  CHECK(trial, y, .kind = "matmul", .variant = "16", .tolerance = 1e-5);
}

KERNEL_TEST(half, conv, 40) {
  int64_t groups = PICK_FROM(trial, 1, 1, 3);
  int64_t channels = PICK_FROM(trial, 3, 16, 21, 48);
  int64_t kernel = PICK_FROM(trial, 1, 2, 3) + (channels == 3 ? 2 : 0);
  int64_t columns = divide_up(2049, groups * channels * kernel * kernel) + pick(trial, 5, 30);
  int64_t pad = pick(trial, 0, kernel / 2);
  ConvAttributes attributes = {
      {.strides = INTS(1, pick(trial, 1, 2)), .pads = INTS(pad, pad, pad, pad)},
      groups,
      pick_activation(trial)};
  Value *x = coarse_input(
      trial, TYPE_OF(DTYPE_F32, pick(trial, 1, 2), pick(trial, 5, 8), 7, groups * channels));
  Value *weights =
      coarse_weights(trial, TYPE_OF(DTYPE_F32, groups * columns, channels, kernel, kernel));
  Value *y = build_linear(trial, OP_CONV, &attributes, x, weights);
  CHECK(trial, y, .kind = "conv", .tolerance = 1e-4);
}

// Lines long enough for AMX to read the windows in place. The stride keeps Cook-Toom tiles away.
KERNEL_TEST(half, patches, 12) {
  int64_t groups = PICK_FROM(trial, 1, 1, 2);
  int64_t kernel[] = {PICK_FROM(trial, 2, 3), PICK_FROM(trial, 2, 3, 3)};
  int64_t stride = pick(trial, 1, 2);
  ConvAttributes attributes = {
      {INTS(2, stride), INTS(pick(trial, 1, 2), 1),
       INTS(pick(trial, 0, 2), pick(trial, 0, 1), pick(trial, 0, 2), pick(trial, 0, 1))},
      groups,
      pick_activation(trial)};
  int64_t channels = PICK_FROM(trial, 32, 32, 64);
  Value *x = coarse_input(trial, TYPE_OF(DTYPE_F32, 1, pick(trial, 24, 30),
                                         stride * pick(trial, 9, 12), groups * channels));
  Value *weights = coarse_weights(
      trial, TYPE_OF(DTYPE_F32, groups * PICK_FROM(trial, 17, 40), channels, kernel[0], kernel[1]));
  trial->options.precision = PRECISION_BF16;
  Value *y = build_linear(trial, OP_CONV, &attributes, x, weights);
  CHECK(trial, y, .kind = "conv", .tolerance = 1e-4);
}

// Every term of a sum is as large as it can be, and rows lie far outside f16's range, or inside.
KERNEL_TEST(half, sums_do_not_overflow, 8) {
  enum { ROWS = 9, DEPTH = 700 };
  static const float rows[ROWS] = {0x1.FFFFFEp127F, 0x1.FFFp20F, 1e30F, 1e-30F, 0, -65504, 1, 1, 1};
  trial->options.precision = trial->round % 2 ? PRECISION_FP16 : PRECISION_BF16;
  Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, ROWS, DEPTH), 0, 1);
  float *elements = trial_tensor(trial, x)->data;
  // bf16 has no number as large as the first row's.
  for (int i = 0; i < ROWS * DEPTH; i++)
    elements[i] = rows[i < DEPTH && trial->round % 2 == 0 ? 1 : i / DEPTH];
  elements[6 * DEPTH + pick(trial, 0, DEPTH - 1)] = NAN;
  elements[7 * DEPTH + pick(trial, 0, DEPTH - 1)] = -INFINITY;
  Value *weights = trial_constant(trial, TYPE_OF(DTYPE_F32, DEPTH, 24), 0x1.FFp-12, 0x1p-11);
  Value *y = BUILD(trial->builder, OP_MATMUL, &(MatmulAttributes){0}, x, weights);
  CHECK(trial, y, .kind = "matmul", .variant = "16", .relative = 1e-2);
}
