// Float arithmetic on weights that are stored in fewer bits.
#include "tests/kernels/harness.h"

#include <math.h>

// dequantize(constant) with very unequal scales, along `axis` or in blocks of the other axis.
static Value *hybrid_weights(Trial *trial, Type type, int axis, bool blocks) {
  type.dtype = (DType)PICK_FROM(trial, DTYPE_I8, DTYPE_U8, DTYPE_I4, DTYPE_U4);
  double low = (double)dtype_lowest(type.dtype);
  double high = (double)dtype_highest(type.dtype) + 1;
  QuantizeAttributes attributes = {.to = DTYPE_F32, .axis = axis};
  Type scales = TYPE_OF(DTYPE_F32, type.dims[axis]);
  if (blocks) {
    attributes = (QuantizeAttributes){DTYPE_F32, !axis, PICK_FROM(trial, 7, 16, 32)};
    scales = type_make(DTYPE_F32, 2, type.dims);
    scales.dims[!axis] = divide_up(type.dims[!axis], attributes.block_size);
  }
  Type zeros = type_make(type.dtype, scales.rank, scales.dims);
  Value *zero = pick(trial, 0, 1) ? trial_constant(trial, zeros, low, high) : NULL;
  return BUILD(trial->builder, OP_DEQUANTIZE, &attributes, trial_constant(trial, type, low, high),
               trial_constant(trial, scales, 1e-4, 1e-2), zero);
}

KERNEL_TEST(narrow, matmul, 80) {
  int64_t depth = PICK_FROM(trial, 1, 9, 64, 131, 801);
  int64_t columns = PICK_FROM(trial, 1, 15, 33, 70, 260);
  bool transposed = pick(trial, 0, 1);
  Type type = TYPE_OF(DTYPE_F32, transposed ? columns : depth, transposed ? depth : columns);
  Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, PICK_FROM(trial, 1, 2, 3, 5, 19), depth), -1, 1);
  MatmulAttributes attributes = {.transpose_weights = transposed, .activation = {FUNCTION_RELU}};
  Value *y = BUILD(trial->builder, OP_MATMUL, &attributes, x,
                   hybrid_weights(trial, type, !transposed, pick(trial, 0, 1)),
                   trial_constant(trial, TYPE_OF(DTYPE_F32, columns), 1, 2));
  CHECK(trial, y, .kind = "matmul", .variant = "-bit weights", .tolerance = 1e-5);
}

KERNEL_TEST(narrow, skips_zeros, 12) {
  int64_t depth = PICK_FROM(trial, 70, 131, 801);
  Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, PICK_FROM(trial, 5, 19, 101), depth), -9, 1);
  Tensor *tensor = trial_tensor(trial, x);
  for (int64_t i = 0; i < tensor_count(tensor); i++)
    if (tensor_get(tensor, i) < 0)
      tensor_set(tensor, i, 0);
  Type type = TYPE_OF(DTYPE_F32, depth, PICK_FROM(trial, 64, 110, 260));
  Value *y =
      BUILD(trial->builder, OP_MATMUL, NULL, x, hybrid_weights(trial, type, 1, trial->round % 2),
            trial_constant(trial, TYPE_OF(DTYPE_F32, type.dims[1]), 1, 2));
  CHECK(trial, y, .kind = "matmul", .variant = "-bit weights", .tolerance = 1e-5);
}

KERNEL_TEST(narrow, conv, 30) {
  int64_t groups = pick(trial, 1, 2);
  int64_t channels = PICK_FROM(trial, 3, 17, 150);
  int64_t kernel = PICK_FROM(trial, 1, 3);
  trial->options.math = MATH_STRICT;
  Type image = TYPE_OF(DTYPE_F32, 1, pick(trial, 3, 9), 5, groups * channels);
  Type filters = TYPE_OF(DTYPE_F32, groups * pick(trial, 2, 40), channels, kernel, kernel);
  Value *x = trial_input(trial, image, -1, 1);
  Value *y = BUILD(trial->builder, OP_CONV, &(ConvAttributes){.groups = groups}, x,
                   hybrid_weights(trial, filters, 0, false));
  CHECK(trial, y, .kind = "conv", .variant = "-bit weights", .tolerance = 1e-5);
}

KERNEL_TEST(narrow, conv_transpose, 20) {
  int64_t groups = pick(trial, 1, 2);
  int64_t channels = PICK_FROM(trial, 3, 17, 40);
  int64_t kernel = pick(trial, 2, 4);
  Type image = TYPE_OF(DTYPE_F32, 1, pick(trial, 1, 6), 5, groups * channels);
  Type filters = TYPE_OF(DTYPE_F32, groups * pick(trial, 2, 40), channels, kernel, kernel);
  ConvAttributes attributes = {.window.strides = INTS(2, pick(trial, 1, 3)), .groups = groups};
  Value *y = BUILD(trial->builder, OP_CONV_TRANSPOSE, &attributes, trial_input(trial, image, -1, 1),
                   hybrid_weights(trial, filters, 0, false));
  CHECK(trial, y, .kind = "conv_transpose", .variant = "-bit weights", .tolerance = 1e-5);
}

KERNEL_TEST(narrow, winograd, 16) {
  int64_t groups = pick(trial, 1, 2);
  int64_t channels = PICK_FROM(trial, 33, 48);
  int64_t side = PICK_FROM(trial, 14, 23);
  Type image = TYPE_OF(DTYPE_F32, 1, side, side, groups * channels);
  Type filters = TYPE_OF(DTYPE_F32, groups * PICK_FROM(trial, 47, 64), channels,
                         PICK_FROM(trial, 1, 3), PICK_FROM(trial, 3, 5));
  filters.dims[3] += filters.dims[2] == 1 ? 2 : 0;
  Value *x = trial_input(trial, image, -1, 1);
  if (trial->round % 4 == 0)
    ((float *)trial_tensor(trial, x)->data)[groups * channels * (side + 3)] = NAN;
  Value *y = BUILD(trial->builder, OP_CONV, &(ConvAttributes){.groups = groups}, x,
                   hybrid_weights(trial, filters, 0, false));
  CHECK(trial, y, .kind = "conv", .variant = "winograd", .tolerance = 1e-4);
}
