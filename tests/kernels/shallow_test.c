// Products of small depth, and convolutions over few channels.
#include "tests/kernels/harness.h"
#include "tests/kernels/linear_cases.h"

KERNEL_TEST(shallow, matmul, 40) {
  int64_t depth = pick(trial, 1, trial->round % 8 ? 40 : 256);
  Type input = TYPE_OF(DTYPE_F32, pick(trial, 48, trial->round % 8 ? 75 : 400), depth);
  Type weights = TYPE_OF(DTYPE_F32, depth, pick(trial, 1, 75));
  MatmulAttributes matmul = {.activation = pick_activation(trial)};
  trial->options.math = MATH_STRICT;
  Value *y = build_linear(trial, OP_MATMUL, &matmul, trial_input(trial, input, -1, 1),
                          pick_weights(trial, weights, depth, true));
  CHECK(trial, y, .kind = "matmul", .tolerance = 2e-6, .absolute = 1e-6);
}

KERNEL_TEST(shallow, transposed_without_overlap, 12) {
  int axes = trial->round % 3 ? 2 : 1;
  Type input = pick_type(trial, DTYPE_F32, axes + 2, 3);
  Type weights = pick_type(trial, DTYPE_F32, axes + 2, 3);
  input.dims[axes] = pick(trial, 48, trial->round % 4 ? 60 : 400);
  input.dims[axes + 1] = weights.dims[1] = pick(trial, 1, 30);
  weights.dims[0] = pick(trial, 1, 40);
  ConvAttributes conv = {.window = {.strides = {weights.dims + 2, axes}},
                         .activation = pick_activation(trial)};
  Value *y = build_linear(trial, OP_CONV_TRANSPOSE, &conv, trial_input(trial, input, -1, 1),
                          pick_weights(trial, weights, weights.dims[1], true));
  CHECK(trial, y, .kind = "conv_transpose", .variant = "no overlap", .tolerance = 2e-6,
        .absolute = 1e-6);
}

KERNEL_TEST(shallow, few_channels, 60) {
  int axes = trial->round % 5 ? 2 : 1;
  int64_t groups = PICK_FROM(trial, 1, 1, 2);
  int64_t channels = pick(trial, groups, 5);
  Type input = pick_type(trial, DTYPE_F32, axes + 2, 2);
  Type weights = pick_type(trial, DTYPE_F32, axes + 2, 4);
  input.dims[axes + 1] = groups * channels;
  weights.dims[0] = groups * pick(trial, 9, 36);
  weights.dims[1] = channels;
  weights.dims[axes + 1]++;
  int64_t strides[2], pads[4];
  for (int axis = 0; axis < axes; axis++) {
    int64_t kernel = weights.dims[2 + axis];
    int64_t results =
        axis < axes - 1 ? pick(trial, 1, 9) : pick(trial, 24, trial->round % 4 ? 40 : 500);
    strides[axis] = pick(trial, 1, 4);
    pads[axis] = trial->round % 3 ? pick(trial, 0, kernel + 1) : 0;
    pads[axes + axis] = trial->round % 3 ? pick(trial, 0, kernel + 1) : 0;
    input.dims[1 + axis] = (results - 1) * strides[axis] + kernel;
  }
  ConvAttributes conv = {.window = {.strides = {strides, axes}, .pads = {pads, 2 * axes}},
                         .groups = groups,
                         .activation = pick_activation(trial)};
  trial->options.math = MATH_STRICT;
  Value *y = build_linear(trial, OP_CONV, &conv, trial_input(trial, input, -1, 1),
                          pick_weights(trial, weights, type_span(&weights, 1, weights.rank), true));
  CHECK(trial, y, .kind = "conv", .variant = "few channels", .tolerance = 2e-6, .absolute = 1e-6);
}
