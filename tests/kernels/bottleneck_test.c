#include "tests/kernels/harness.h"

typedef struct {
  Type input;
  int64_t kernel[2];
  Window window;
  int64_t expanded, projected; // channels; 0 leaves the stage out
} Block;

static Value *build_stage(Trial *trial, Builder *builder, Value *x, ConvAttributes conv,
                          Type filters, Value *residual) {
  static const Activation activations[] = {
      {FUNCTION_IDENTITY}, {FUNCTION_CLIP, 0, 1}, {FUNCTION_RELU}, {FUNCTION_SILU}};
  conv.activation = activations[pick(trial, 0, 3)];
  Value *weights = trial_constant(trial, filters, -1, 1);
  Value *bias =
      pick(trial, 0, 3) ? trial_constant(trial, TYPE_OF(DTYPE_F32, filters.dims[0]), -1, 1) : NULL;
  return BUILD(builder, OP_CONV, &conv, x, weights, bias, residual);
}

static Value *build_pointwise(Trial *trial, Builder *builder, Value *x, int64_t channels,
                              Value *residual) {
  return build_stage(trial, builder, x, (ConvAttributes){0},
                     TYPE_OF(DTYPE_F32, channels, type_dim(&x->type, -1), 1, 1), residual);
}

static void check_block(Trial *trial, Block block) {
  Graph *region = graph_create(trial->module);
  Builder inner = builder_at_end(region, NULL);
  Value *operands[2] = {trial_input(trial, block.input, -1, 1)};
  Value *y = graph_add_parameter(region, &block.input, NULL);
  if (block.expanded)
    y = build_pointwise(trial, &inner, y, block.expanded, NULL);
  int64_t channels = type_dim(&y->type, -1);
  y = build_stage(trial, &inner, y, (ConvAttributes){block.window, channels},
                  TYPE_OF(DTYPE_F32, channels, 1, block.kernel[0], block.kernel[1]), NULL);
  Type result = y->type;
  result.dims[3] = block.projected;
  Value *residual = type_same_shape(&result, &block.input) ? region->parameters[0] : NULL;
  if (block.projected && !residual && pick(trial, 0, 1)) {
    operands[1] = trial_input(trial, result, -1, 1);
    residual = graph_add_parameter(region, &result, NULL);
  }
  if (block.projected)
    y = build_pointwise(trial, &inner, y, block.projected, residual);
  graph_set_results(region, &y, 1);
  builder_check(trial->builder, builder_finish(&inner));
  build_with_regions(trial->builder, OP_FUSION, region, NULL, operands, region->parameter_count, &y,
                     1);
  CHECK(trial, y, .kind = "bottleneck", .tolerance = 2e-6, .absolute = 5e-5);
}

// Rounds take turns to have both pointwise stages, only the first, and only the last.
static Block pick_stages(Trial *trial, Type input, int64_t expanded) {
  int64_t projected = pick(trial, 0, 1) ? input.dims[3] : pick(trial, 1, 40);
  return (Block){.input = input,
                 .kernel = {3, 3},
                 .window = {.padding = PADDING_SAME_UPPER},
                 .expanded = trial->round % 3 == 2 ? 0 : expanded,
                 .projected = trial->round % 3 == 1 ? 0 : projected};
}

KERNEL_TEST(bottleneck, any_window, 90) {
  Type input = TYPE_OF(DTYPE_F32, pick(trial, 1, 2), pick(trial, 9, 24), pick(trial, 9, 50),
                       pick(trial, 2, 7));
  Block block = pick_stages(trial, input, pick(trial, 2, 40));
  int64_t strides[2], dilations[2], pads[4];
  for (int axis = 0; axis < 2; axis++) {
    block.kernel[axis] = PICK_FROM(trial, 1, 2, 3, 3, 5);
    strides[axis] = PICK_FROM(trial, 1, 1, 2, 3);
    dilations[axis] = PICK_FROM(trial, 1, 1, 2);
    pads[axis] = pick(trial, 0, 5);
    pads[2 + axis] = pick(trial, 0, 5);
  }
  block.window = (Window){{strides, 2}, {dilations, 2}, {pads, 4}};
  check_block(trial, block);
}

KERNEL_TEST(bottleneck, many_bands, 6) {
  Block block =
      pick_stages(trial, TYPE_OF(DTYPE_F32, 1, 47, 53, trial->round % 3 == 2 ? 50 : 5), 83);
  int64_t stride = 1 + trial->round / 3;
  block.window.strides = INTS(stride, stride);
  check_block(trial, block);
}

KERNEL_TEST(bottleneck, wide_projection, 9) {
  Block block = pick_stages(trial, TYPE_OF(DTYPE_F32, 1, 13, 17, 19), 101);
  block.projected = 115;
  check_block(trial, block);
}

// Deep enough for paired products, on the processors that have them.
KERNEL_TEST(bottleneck, deep_stages, 6) {
  Block block =
      pick_stages(trial, TYPE_OF(DTYPE_F32, 1, 11, 13, trial->round % 3 == 2 ? 200 : 96), 203);
  block.projected = block.projected ? 160 : 0;
  check_block(trial, block);
}

KERNEL_TEST(bottleneck, small_images, 6) {
  Type input = TYPE_OF(DTYPE_F32, 1 + trial->round / 3, 7, 5, trial->round % 3 == 2 ? 500 : 23);
  check_block(trial, pick_stages(trial, input, 530));
}
