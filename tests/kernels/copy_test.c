#include "runtime/steps/movement/copy.h"
#include "tests/kernels/harness.h"

static DType pick_dtype(Trial *trial) {
  return (DType)PICK_FROM(trial, DTYPE_F32, DTYPE_F32, DTYPE_U8, DTYPE_I16, DTYPE_I64);
}

static void check_copy(Trial *trial, Value *x) {
  CHECK(trial, build_unary(trial->builder, OP_IDENTITY, x), .forced = &copy_step);
}

KERNEL_TEST(copy, any_strides, 300) {
  int rank = (int)pick(trial, 0, 5);
  Type type = pick_type(trial, pick_dtype(trial), rank, rank <= 2 ? 70 : 6);
  Value *x = trial_input(trial, type, 0, 250);
  if (rank && trial->round % 3 == 0)
    trial_repeat(trial, x, (int)pick(trial, 0, rank - 1));
  check_copy(trial, x);
}

KERNEL_TEST(copy, few_channels, 400) {
  int64_t channels = pick(trial, 2, 3);
  int64_t pixels = pick(trial, 1, 40);
  DType dtype = (DType)PICK_FROM(trial, DTYPE_F32, DTYPE_U8);
  Type type =
      trial->round % 2 ? TYPE_OF(dtype, channels, pixels) : TYPE_OF(dtype, pixels, channels);
  check_copy(trial, trial_input(trial, type, 0, 250));
}

KERNEL_TEST(copy, small_elements, 100) {
  DType dtype = (DType)PICK_FROM(trial, DTYPE_U8, DTYPE_I16);
  check_copy(trial,
             trial_input(trial, TYPE_OF(dtype, pick(trial, 7, 50), pick(trial, 7, 50)), 0, 250));
}

KERNEL_TEST(copy, large, 20) {
  Type type = pick_type(trial, pick_dtype(trial), 3, 20);
  type.dims[pick(trial, 0, 2)] = 1;
  type.dims[pick(trial, 0, 2)] = 1;
  type.dims[pick(trial, 0, 2)] *= 120000 / type_count(&type);
  check_copy(trial, trial_input(trial, type, 0, 250));
}

KERNEL_TEST(copy, tile, 60) {
  int rank = (int)pick(trial, 1, 4);
  Value *x = trial_input(trial, pick_type(trial, pick_dtype(trial), rank, 5), 0, 250);
  Value *repeats = trial_constant(trial, TYPE_OF(DTYPE_I64, rank), 1, rank > 2 ? 4 : 20);
  CHECK(trial, build_binary(trial->builder, OP_TILE, x, repeats), .kind = "tile");
}
