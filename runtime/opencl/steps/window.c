// Pools and depthwise convolutions.
#include "runtime/opencl/steps/window.h"

#include "runtime/opencl/steps/copy.h"
#include "runtime/steps/elementwise/broadcast.h"

static const View *weights_of(const Step *step) {
  return step->node->operand_count > 1 ? step->operands[LINEAR_WEIGHTS] : NULL;
}

ImageWindow window_of(const Step *step) {
  const View *input = step->operands[0];
  int rank = input->type.rank;
  ImageWindow window = {{{1, 1, 1, 1, 1}},
                        input->strides[0],
                        {rank == 4 ? input->strides[1] : 0, input->strides[rank - 2]},
                        input->strides[rank - 1],
                        step->node->op == OP_CONV_TRANSPOSE};
  window_axes(step->node, &input->type, weights_of(step) ? &weights_of(step)->type : NULL,
              window.axes + (rank == 3));
  return window;
}

// True for one or two spatial axes with sizes that ints hold, and floats throughout.
static bool window_is_supported(const Step *step) {
  int rank = step->operands[0]->type.rank;
  if ((rank != 3 && rank != 4) || !step_is_all(step, DTYPE_F32))
    return false;
  ImageWindow window = window_of(step);
  for (const WindowAxis *axis = window.axes; axis < window.axes + 2; axis++) {
    double reach = (double)(axis->input + axis->output) * (double)axis->stride +
                   (double)axis->kernel * (double)axis->dilation +
                   (double)max_int(axis->pad_start, -axis->pad_start) +
                   (double)max_int(axis->pad_end, -axis->pad_end);
    if (reach >= (double)MOST_DEVICE_ELEMENTS)
      return false;
  }
  return true;
}

bool conv_is_supported(const Step *step) {
  if (!window_is_supported(step))
    return false;
  ImageWindow window = window_of(step);
  const Type *input = &step->operands[LINEAR_INPUT]->type;
  const Type *result = &step->results[0]->type;
  return result->rank == input->rank &&
         type_count(result) == input->dims[0] * window.axes[0].output * window.axes[1].output *
                                   weights_of(step)->type.dims[0];
}

// A transposed convolution is a plain one, mirrored, over an input that is spread out by its
// stride.
void launch_window(Launch *launch, const ImageWindow *window) {
  Arena *arena = launch->plan->arena;
  bool transposed = window->is_transposed;
  for (int i = 0; i < 2; i++) {
    const WindowAxis *axis = &window->axes[i];
    char name = i ? 'X' : 'Y';
    launch_size(launch, arena_format(arena, "INPUT_%c", name), axis->input);
    launch_size(launch, arena_format(arena, "INPUT_%c_STRIDE", name), window->strides[i]);
    launch_divisor(launch, arena_format(arena, "OUTPUT_%c", name), axis->output);
    launch_divisor(launch, arena_format(arena, "KERNEL_%c", name), axis->kernel);
    launch_size(launch, arena_format(arena, "STRIDE_%c", name), transposed ? 1 : axis->stride);
    launch_constant(launch, arena_format(arena, "SPREAD_%c", name), transposed ? axis->stride : 1);
    launch_size(launch, arena_format(arena, "DILATION_%c", name),
                transposed ? -axis->dilation : axis->dilation);
    launch_size(launch, arena_format(arena, "PAD_%c", name),
                transposed ? -axis->pad_start : axis->pad_start);
    launch_size(launch, arena_format(arena, "PADDED_END_%c", name), axis->input + axis->pad_end);
  }
}

static Launch *launch_windows(Plan *plan, const View *bias, const View *residual) {
  Step *step = plan->step;
  const View *input = step->operands[0];
  const View *result = step->results[0];
  int64_t channels = type_dim(&result->type, -1);
  int64_t multiplier = channels / type_dim(&input->type, -1);
  bool quads = multiplier == 1 && view_has_quads(input) && view_has_quads(result) &&
               (!bias || view_has_quads(bias)) && (!residual || view_has_quads(residual));
  int64_t width = quads ? 4 : 1;
  ImageWindow window = window_of(step);
  Walk pixels;
  walk_views(&pixels, &result->type, 1, (const View *[]){result, residual}, 2);

  Launch *launch = launch_create(plan, &window_template);
  launch_items(launch, type_count(&result->type) / width);
  launch_window(launch, &window);
  launch_walk(launch, "PIXEL", &pixels);
  launch_sum_length(launch, window.axes[0].kernel * window.axes[1].kernel);
  launch_constant(launch, "WIDTH", width);
  launch_constant(launch, "MULTIPLIER", multiplier);
  launch_constant(launch, "IS_MAXIMUM", step->node->op == OP_MAX_POOL);
  launch_constant(launch, "IS_AVERAGE", step->node->op == OP_AVERAGE_POOL);
  launch_divisor(launch, "CHANNEL_GROUPS", channels / width);
  launch_size(launch, "INPUT_IMAGE_STRIDE", window.image_stride);
  launch_size(launch, "INPUT_CHANNEL_STRIDE", window.channel_stride);
  launch_size(launch, "RESIDUAL_STEP", view_broadcast_stride(residual, -1));
  launch_reads(launch, "input", "float", place_of(input));
  launch_may_read(launch, "bias", bias);
  launch_may_read(launch, "residual", residual);
  launch_writes(launch, "result", "float", place_of(result));
  step->flops = (double)type_count(&result->type) * (double)window.axes[0].kernel *
                (double)window.axes[1].kernel;
  return launch;
}

// The kernel visits every tap, also those in the padding.
static bool accepts_pool(const Step *step) {
  if ((step->node->op != OP_MAX_POOL && step->node->op != OP_AVERAGE_POOL) ||
      !window_is_supported(step))
    return false;
  ImageWindow window = window_of(step);
  return window.axes[0].kernel <= 2 * window.axes[0].input + 16 &&
         window.axes[1].kernel <= 2 * window.axes[1].input + 16;
}

static void plan_pool(Plan *plan) {
  const PoolAttributes *attributes = plan->step->node->attributes;
  bool is_average = plan->step->node->op == OP_AVERAGE_POOL;
  Launch *launch = launch_windows(plan, NULL, NULL);
  launch_constant(launch, "COUNTS_PADDING", attributes->count_padding);
  launch_activation(launch, "ACTIVATE", is_average ? attributes->activation : (Activation){0});
}

static bool accepts_depthwise(const Step *step) {
  return step->node->op == OP_CONV &&
         ((const ConvAttributes *)step->node->attributes)->groups > 1 &&
         weights_of(step)->type.dims[1] == 1 && conv_is_supported(step);
}

static void plan_depthwise(Plan *plan) {
  Step *step = plan->step;
  const Type *type = &weights_of(step)->type;
  int64_t strides[MAX_RANK] = {1, 0, type_dim(type, -1) * type->dims[0]};
  strides[type->rank - 1] = type->dims[0];
  Place weights = plan_rearranged(plan, weights_of(step), type, strides, type_count(type));
  Launch *launch =
      launch_windows(plan, step->operands[LINEAR_BIAS], step->operands[LINEAR_RESIDUAL]);
  launch_constant(launch, "COUNTS_PADDING", 0);
  launch_activation(launch, "ACTIVATE",
                    ((const ConvAttributes *)step->node->attributes)->activation);
  launch_reads(launch, "weights", "float", weights);
  step->flops *= 2;
}

const DeviceKind pool_kind = {{.name = "cl pool",
                               .operand_layouts = ANY_LAYOUTS,
                               .result_layout = LAYOUT_UNIT_STRIDE,
                               .accepts = accepts_pool},
                              plan_pool};

const DeviceKind depthwise_kind = {
    {.name = "cl depthwise",
     .operand_layouts = {LAYOUT_UNIT_STRIDE, LAYOUT_ANY, LAYOUT_DENSE, LAYOUT_ANY},
     .result_layout = LAYOUT_UNIT_STRIDE,
     .accepts = accepts_depthwise},
    plan_depthwise};
