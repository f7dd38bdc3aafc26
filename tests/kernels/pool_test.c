#include "tests/kernels/harness.h"

#include <math.h>

static void check_pool(Trial *trial, Value *x, PoolAttributes *attributes) {
  if (trial->round % 4 == 2) {
    Tensor *elements = trial_tensor(trial, x);
    for (int64_t i = 0; i < tensor_count(elements); i++) // for ties, also at the lowest value
      tensor_set(elements, i, log(fabs(round(tensor_get(elements, i)))));
    CHECK(trial, BUILD(trial->builder, OP_MAX_POOL_INDICES, attributes, x), .kind = "pool_indices");
    return;
  }
  bool averages = trial->round % 2;
  if (averages && pick(trial, 0, 1))
    attributes->activation.function = FUNCTION_RELU;
  Value *y = BUILD(trial->builder, averages ? OP_AVERAGE_POOL : OP_MAX_POOL, attributes, x);
  CHECK(trial, y, .kind = "pool", .absolute = averages ? 1e-6 : 0);
}

KERNEL_TEST(pool, any_window, 300) {
  int rank = (int)pick(trial, 1, 3);
  int64_t kernel[3], strides[3], dilations[3], pads[6];
  Type type = pick_type(trial, DTYPE_F32, rank + 2, 2);
  type.dims[rank + 1] = pick(trial, 1, rank == 3 ? 9 : 70);
  for (int axis = 0; axis < rank; axis++) {
    kernel[axis] = pick(trial, 1, rank == 3 ? 3 : 5);
    strides[axis] = PICK_FROM(trial, 1, 1, 2, 3);
    dilations[axis] = PICK_FROM(trial, 1, 1, 1, 2);
    pads[axis] = pick(trial, 0, kernel[axis]);
    pads[rank + axis] = pick(trial, 0, kernel[axis]);
    int64_t extent = (kernel[axis] - 1) * dilations[axis] + 1;
    type.dims[1 + axis] = max_int(extent - pads[axis] - pads[rank + axis], 1) + pick(trial, 0, 5);
  }
  Value *x = trial_input(trial, type, -2, 1);
  if (trial->round % 5 == 0)
    tensor_set(trial_tensor(trial, x), pick(trial, 0, type_count(&type) - 1), NAN);
  Window window = {{strides, rank}, {dilations, rank}, {pads, 2 * rank}};
  check_pool(trial, x,
             &(PoolAttributes){{kernel, rank}, window, pick(trial, 0, 1), pick(trial, 0, 1)});
}

KERNEL_TEST(pool, wide_rows, 8) {
  Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, 2, 7, pick(trial, 90, 150), 83), -1, 1);
  int64_t stride = 1 + trial->round / 4;
  Window window = {.strides = INTS(stride, stride), .padding = PADDING_SAME_UPPER};
  check_pool(trial, x, &(PoolAttributes){INTS(3, pick(trial, 2, 4)), window});
}
