#include "tests/kernels/harness.h"

#include <math.h>

// One axis is long, and every tenth shape is large enough for threads.
static Type pick_shape(Trial *trial) {
  int rank = (int)pick(trial, 1, 5);
  Type shape = pick_type(trial, DTYPE_F32, rank, rank > 3 ? 3 : 7);
  shape.dims[pick(trial, 0, rank - 1)] = PICK_FROM(trial, 2, 9, 16, 37, 70, 531);
  if (trial->round % 10 == 0)
    shape.dims[pick(trial, 0, rank - 1)] *= divide_up(70000, type_count(&shape));
  return shape;
}

static Value *pick_input(Trial *trial, Type shape, double low, double high) {
  Value *x = trial_input(trial, shape, low, high);
  static const float specials[] = {NAN, INFINITY, -INFINITY};
  for (int i = 0; trial->round % 4 == 1 && i < 3; i++)
    tensor_set(trial_tensor(trial, x), pick(trial, 0, type_count(&shape) - 1),
               specials[pick(trial, 0, 2)]);
  return x;
}

static Ints list_axes(unsigned mask, int64_t *axes) {
  int count = 0;
  for (int axis = 0; axis < MAX_RANK; axis++)
    if (mask & BIT(axis))
      axes[count++] = axis;
  return (Ints){axes, count};
}

KERNEL_TEST(lines, reduce, 400) {
  Type shape = pick_shape(trial);
  ReduceAttributes reduce = {(Reduction)pick(trial, REDUCE_SUM, REDUCE_MIN), trial->round % 2};
  bool multiplies = reduce.reduction == REDUCE_PRODUCT;
  Value *x = pick_input(trial, shape, multiplies ? 0.99 : -1, multiplies ? 1.01 : 2);
  int64_t axes[MAX_RANK];
  Ints list = list_axes((unsigned)pick(trial, 0, BIT(shape.rank) - 1), axes);
  CHECK(trial, BUILD(trial->builder, OP_REDUCE, &reduce, x, build_ints(trial->builder, list)),
        .kind = "reduce", .tolerance = multiplies ? 3e-5 : 1e-6, .absolute = 1e-6);
}

KERNEL_TEST(lines, reduce_in_parts, 8) {
  static const Reduction reductions[] = {REDUCE_MEAN, REDUCE_SUM, REDUCE_MAX, REDUCE_MIN};
  int64_t channels = trial->round < 4 ? pick(trial, 2, 40) : pick(trial, 500, 540);
  Type shape =
      TYPE_OF(DTYPE_F32, pick(trial, 1, 3), pick(trial, 9, 20), pick(trial, 9, 20), channels);
  Value *x = trial_input(trial, shape, -1, 2);
  CHECK(trial, build_reduce(trial->builder, reductions[trial->round % 4], x, INTS(1, 2), true),
        .kind = "reduce", .tolerance = 1e-6);
}

// Adding one float after another would be off by 1e-3.
KERNEL_TEST(lines, long_sums_stay_accurate, 2) {
  Type shape = trial->round ? TYPE_OF(DTYPE_F32, 300000, 3) : TYPE_OF(DTYPE_F32, 900000);
  Value *x = trial_input(trial, shape, 0.1, 0.1);
  CHECK(trial, build_reduce(trial->builder, REDUCE_MEAN, x, INTS(0), false), .kind = "reduce",
        .relative = 2e-6);
}

KERNEL_TEST(lines, softmax, 200) {
  Type shape = pick_shape(trial);
  double reach = (double)PICK_FROM(trial, 1, 10, 200);
  SoftmaxAttributes softmax = {pick(trial, 0, shape.rank - 1), trial->round % 3 == 0};
  Value *x = pick_input(trial, shape, -reach, reach);
  CHECK(trial, BUILD(trial->builder, OP_SOFTMAX, &softmax, x), .kind = "softmax", .relative = 1e-5,
        .absolute = softmax.log ? 1e-6 : 1e-37);
}

// Absent, or with the shape's dimensions on the axes of the mask.
static Value *pick_affine(Trial *trial, Type shape, unsigned mask) {
  for (int axis = 0; axis < shape.rank; axis++)
    shape.dims[axis] = mask & BIT(axis) ? shape.dims[axis] : 1;
  return pick(trial, 0, 4) ? trial_input(trial, shape, -2, 2) : NULL;
}

static void check_normalize(Trial *trial, Type shape, unsigned mask, unsigned affine_mask) {
  int64_t axes[MAX_RANK];
  NormalizeAttributes normalize = {list_axes(mask, axes), 0.01, trial->round % 3 == 0};
  Value *x = pick_input(trial, shape, -1, 3);
  Value *scale = pick_affine(trial, shape, affine_mask);
  Value *bias = pick_affine(trial, shape, affine_mask);
  CHECK(trial, BUILD(trial->builder, OP_NORMALIZE, &normalize, x, scale, bias), .kind = "normalize",
        .tolerance = 2e-6, .absolute = 4e-6);
}

KERNEL_TEST(lines, normalize, 300) {
  Type shape = pick_shape(trial);
  int begin = (int)pick(trial, 0, shape.rank - 1);
  int end = (int)pick(trial, begin + 1, shape.rank);
  unsigned mask = BIT(end) - BIT(begin);
  int64_t any = pick(trial, 0, BIT(shape.rank) - 1);
  check_normalize(trial, shape, mask, (unsigned)PICK_FROM(trial, mask, ~mask, ~mask & ~1U, any));
}

KERNEL_TEST(lines, group_norm_channels_last, 30) {
  Type shape = TYPE_OF(DTYPE_F32, pick(trial, 1, 2), pick(trial, 1, 70), PICK_FROM(trial, 2, 5, 32),
                       PICK_FROM(trial, 2, 3, 20));
  check_normalize(trial, shape, BIT(1) | BIT(3), BIT(2) | BIT(3));
}

// The mean of squares less the square of the mean would lose every digit.
KERNEL_TEST(lines, variance_survives_a_large_mean, 2) {
  Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, 61, 67), 4000, 4001);
  NormalizeAttributes normalize = {INTS(trial->round), 1e-12};
  CHECK(trial, BUILD(trial->builder, OP_NORMALIZE, &normalize, x), .kind = "normalize",
        .absolute = 5e-3);
}

KERNEL_TEST(lines, arg_max, 200) {
  Type shape = pick_shape(trial);
  Value *x = pick_input(trial, shape, -9, 9);
  Tensor *tensor = trial_tensor(trial, x);
  for (int64_t i = 0; i < tensor_count(tensor); i++) // for ties
    tensor_set(tensor, i, round(tensor_get(tensor, i)));
  ArgMaxAttributes search = {pick(trial, 0, shape.rank - 1), pick(trial, 0, 1), pick(trial, 0, 1)};
  CHECK(trial, BUILD(trial->builder, OP_ARG_MAX, &search, x), .kind = "arg_max");
}

KERNEL_TEST(lines, accumulate, 60) {
  Type shape = pick_shape(trial);
  Value *x = pick_input(trial, shape, -1, 2);
  AccumulateAttributes sum = {REDUCE_SUM, pick(trial, 0, 1), pick(trial, 0, 1)};
  Value *axis = build_int(trial->builder, pick(trial, -shape.rank, shape.rank - 1));
  CHECK(trial, BUILD(trial->builder, OP_ACCUMULATE, &sum, x, axis), .kind = "accumulate");
}
