#include "tests/kernels/harness.h"

static Value *pick_residual(Trial *trial, Type type) {
  if (pick(trial, 0, 2))
    return NULL;
  if (pick(trial, 0, 2) == 0)
    type.dims[pick(trial, 0, type.rank - 1)] = 1;
  return trial_input(trial, type, -1, 1);
}

static void check_depthwise(Trial *trial, Type input, Ints kernel, Window window,
                            int64_t multiplier) {
  static const Activation activations[] = {
      {FUNCTION_IDENTITY}, {FUNCTION_RELU}, {FUNCTION_CLIP, 0, 1}, {FUNCTION_HARD_SWISH}};
  ConvAttributes conv = {window, type_dim(&input, -1), activations[pick(trial, 0, 3)]};
  Type filters = TYPE_OF(DTYPE_F32, conv.groups * multiplier, 1);
  for (int axis = 0; axis < kernel.count; axis++)
    filters.dims[filters.rank++] = kernel.items[axis];
  Value *x = trial_input(trial, input, -1, 1);
  Value *weights = (pick(trial, 0, 3) ? trial_constant : trial_input)(trial, filters, -1, 1);
  Value *bias =
      pick(trial, 0, 3) ? trial_constant(trial, TYPE_OF(DTYPE_F32, filters.dims[0]), -1, 1) : NULL;
  Value *residual = pick_residual(trial, BUILD(trial->builder, OP_CONV, &conv, x, weights)->type);
  CHECK(trial, BUILD(trial->builder, OP_CONV, &conv, x, weights, bias, residual),
        .kind = "depthwise", .absolute = 5e-6);
}

KERNEL_TEST(depthwise, square, 150) {
  int64_t kernel = PICK_FROM(trial, 3, 3, 5, 7, 9);
  int64_t stride = pick(trial, 1, 2);
  int64_t dilation = stride == 1 ? PICK_FROM(trial, 1, 1, 2, 3) : 1;
  Window window = {.strides = INTS(stride, stride),
                   .dilations = INTS(dilation, dilation),
                   .padding = (Padding)pick(trial, PADDING_SAME_UPPER, PADDING_SAME_LOWER)};
  Type input = TYPE_OF(DTYPE_F32, pick(trial, 1, 2), pick(trial, 1, 6), pick(trial, 1, 30 * stride),
                       pick(trial, 2, 41));
  check_depthwise(trial, input, INTS(kernel, kernel), window, 1);
}

KERNEL_TEST(depthwise, column, 20) {
  Type input = TYPE_OF(DTYPE_F32, 1, pick(trial, 1, 12), pick(trial, 4, 25), pick(trial, 2, 41));
  check_depthwise(trial, input, INTS(pick(trial, 2, 11), 1),
                  (Window){.padding = PADDING_SAME_UPPER}, 1);
}

KERNEL_TEST(depthwise, any_window, 200) {
  int rank = (int)pick(trial, 1, 2);
  int64_t kernel[2], strides[2], dilations[2], pads[4];
  Type input = pick_type(trial, DTYPE_F32, rank + 2, 2);
  input.dims[rank + 1] = pick(trial, 2, 20);
  for (int axis = 0; axis < rank; axis++) {
    kernel[axis] = pick(trial, 1, rank == 1 ? 11 : 5);
    strides[axis] = PICK_FROM(trial, 1, 1, 2, 3);
    dilations[axis] = PICK_FROM(trial, 1, 1, 1, 3);
    pads[axis] = pick(trial, 0, kernel[axis] + 1);
    pads[rank + axis] = pick(trial, 0, kernel[axis] + 1);
    int64_t extent = (kernel[axis] - 1) * dilations[axis] + 1;
    input.dims[1 + axis] = max_int(extent - pads[axis] - pads[rank + axis], 1) +
                           pick(trial, 0, axis == rank - 1 ? 25 : 3);
  }
  check_depthwise(trial, input, (Ints){kernel, rank},
                  (Window){{strides, rank}, {dilations, rank}, {pads, 2 * rank}},
                  PICK_FROM(trial, 1, 1, 2, 3));
}

KERNEL_TEST(depthwise, large, 4) {
  Window same = {.padding = PADDING_SAME_UPPER};
  if (trial->round % 2)
    check_depthwise(trial, TYPE_OF(DTYPE_F32, 2, 771, 53), INTS(5), same, 1);
  else
    check_depthwise(trial, TYPE_OF(DTYPE_F32, 2, 23, 29, 67), INTS(3, 3), same, 1);
}
