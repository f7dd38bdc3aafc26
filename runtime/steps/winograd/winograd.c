// Cook-Toom convolution, for weights that the compiler gave tiles.
#include "kernels/cpu/winograd/winograd.h"
#include "runtime/steps/matrix/linear.h"
#include "runtime/steps/matrix/weights.h"
#include "runtime/steps/winograd/cancellation.h"
#include "runtime/steps/winograd/redo.h"
#include "runtime/steps/winograd/split.h"
#include "runtime/steps/winograd/stages.h"
#include "runtime/steps/winograd/weights.h"

// Groups are transformed this many channels at a time, or more.
#define BUNDLE_CHANNELS 64

typedef struct {
  const WinogradKernels *kernels;
  Winograd plan;
  Linear linear;
  Redo redo;
  WinogradWeights weights;
  WinogradSplit split;
  size_t staged_offset, sums_bytes;
} Convolution;

typedef struct {
  const Step *step;
  Epilogue epilogue;
  const StepContext *context;
  atomic_bool spoilt;
} Run;

static bool describe_weights(const Step *step, Interpolation *interpolation) {
  const View *weights = step->operands[LINEAR_WEIGHTS];
  if (!weights->packing || !weights->packing->tiles.count)
    return false;
  Status status = interpolation_describe(weights->packing, &weights->type, interpolation);
  bool described = !status;
  status_free(status);
  int sizes[MAX_KERNEL_AXES];
  for (int i = 0; described && i < interpolation->axis_count; i++)
    sizes[i] = interpolation->axes[i].size;
  if (!described || !winograd_has_sizes(sizes, interpolation->axis_count))
    return false;
  AxisOrder order;
  PointList points;
  Packing expected = conv_packing(step->node, &weights->type, order);
  expected.tiles = weights->packing->tiles;
  expected.phases = weights->packing->phases;
  expected.points = winograd_points(sizes, interpolation->axis_count, points);
  return packing_equals(&(Packing){.points = weights->packing->points},
                        &(Packing){.points = expected.points}) &&
         weights_fit_product(weights, &expected);
}

static InterpolationAxis transform_of(const Interpolation *interpolation, int axis) {
  axis -= CONV_AXES - interpolation->axis_count;
  return axis < 0 ? (InterpolationAxis){1, 1, 1, 1} : interpolation->axes[axis];
}

static bool accepts(const Step *step) {
  Interpolation interpolation;
  if (!conv_accepts(step, OP_CONV) || !describe_weights(step, &interpolation))
    return false;
  ConvShape shape = conv_shape(step);
  for (int i = 0; i < CONV_AXES; i++) {
    InterpolationAxis axis = transform_of(&interpolation, i);
    if (axis.size > 1 &&
        (axis.tile == axis.size || axis.phases * shape.axes[i].dilation % shape.axes[i].stride))
      return false;
  }
  return shape.groups == 1 || interpolation.phases == 1;
}

static WinogradAxis plan_axis(const WindowAxis *window, InterpolationAxis transform) {
  WinogradAxis axis = {
      .size = transform.size,
      .tile = transform.tile,
      .phases = transform.phases,
      .last_phases = (transform.taps - 1) % transform.phases + 1,
      .input = window->input,
      .output = window->output,
      .stride = window->stride,
      .dilation = window->dilation,
      .pad = window->pad_start,
      .cell_step = transform.size > 1 ? transform.phases * window->dilation / window->stride : 1,
  };
  axis.tiles = winograd_tile_count(axis.output, axis.tile, axis.cell_step);
  return axis;
}

// An odd number of cache lines, so that successive rows fall into different cache sets.
static int64_t spread_out(int64_t floats) {
  return (divide_up(floats, PANEL_WIDTH) | 1) * PANEL_WIDTH;
}

// The groups whose input is transformed together.
static int64_t bundle_groups(int64_t groups, int64_t channels) {
  return min_int(groups, divide_up(BUNDLE_CHANNELS, channels));
}

static Winograd plan_transforms(const ConvShape *shape, const Interpolation *interpolation,
                                Arena *arena) {
  Winograd plan = {
      .image_stride = shape->image_stride,
      .channels = shape->channels,
      .positions = interpolation->positions,
      .depth = interpolation->phases * shape->channels,
  };
  int64_t pixels = 1;
  for (int i = CONV_AXES - 1; i >= 0; i--) {
    plan.axes[i] = plan_axis(&shape->axes[i], transform_of(interpolation, i));
    plan.axes[i].input_stride = shape->strides[i];
    plan.axes[i].result_pixels = pixels;
    pixels *= shape->axes[i].output;
  }
  int64_t padded =
      round_up(bundle_groups(shape->groups, shape->channels) * shape->channels, PANEL_WIDTH);
  int64_t floats = round_up((interpolation->phases - 1) * plan.channels + padded, PANEL_WIDTH);
  plan.position_stride = floats % 128 ? floats : spread_out(floats);
  plan.tile_stride = spread_out(plan.positions * plan.position_stride);
  plan.zeros = ARENA_ARRAY(arena, float, (size_t)padded);
  return plan;
}

// Of one group: the products and both transforms.
static double tile_flops(const Winograd *plan, int64_t columns) {
  double products = (double)(plan->channels * columns);
  double transforms = 0;
  double lines = (double)(plan->positions * columns); // times the points along the axis
  for (const WinogradAxis *axis = plan->axes; axis < plan->axes + CONV_AXES; axis++) {
    int pairs = (axis->size - 1) / 2;
    products *= (axis->size - 1) * axis->phases + axis->last_phases;
    transforms += (double)(plan->positions * plan->depth) * pairs;
    lines /= axis->size;
    transforms += lines * pairs * (axis->tile + 1);
    lines *= axis->tile;
  }
  return 2 * (products + transforms);
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  Convolution *conv = step->state;
  Interpolation interpolation;
  describe_weights(step, &interpolation);
  ConvShape shape = conv_shape(step);
  conv->kernels = ISA_SELECT(winograd_kernels, machine->isa);
  conv->plan = plan_transforms(&shape, &interpolation, arena);
  conv->linear = linear_bind(step);
  conv->redo = redo_bind(step, &interpolation, machine, arena);
  int64_t tiles = shape.images;
  for (const WinogradAxis *axis = conv->plan.axes; axis < conv->plan.axes + CONV_AXES; axis++)
    tiles *= axis->tiles;
  conv->split = winograd_split(&conv->plan, &conv->redo.weights, tiles,
                               !step->operands[LINEAR_WEIGHTS]->packing->storage, machine);

  conv->weights = winograd_weights_bind(step, &interpolation, &conv->split.blocks, machine, arena);
  conv->split.pass_columns = min_int(conv->split.pass_columns, conv->weights.most_columns);
  conv->plan.fetches_result =
      !conv->split.is_staged && type_bytes(&step->results[0]->type) > machine->l2_bytes;
  if (conv->split.is_staged) {
    conv->staged_offset =
        step_reserve(step, winograd_stages_scratch_size(&conv->plan, &conv->split.blocks));
  } else {
    size_t row_bytes = (size_t)conv->split.blocks.most_rows * sizeof(float);
    conv->sums_bytes =
        row_bytes * (size_t)winograd_sums_stride(&conv->plan, conv->split.pass_columns);
    step->private_size = conv->sums_bytes + row_bytes * (size_t)conv->plan.tile_stride;
  }
  winograd_weights_reserve(&conv->weights, step);
  step_need_private(step, conv->redo.private_size);
  step->variant = arena_format(arena, "winograd %dx%d%s", conv->plan.axes[1].tile,
                               conv->plan.axes[2].tile, conv->split.is_staged ? ", staged" : "");
  step->flops = tile_flops(&conv->plan, shape.columns) * (double)(tiles * shape.groups);
}

static void run_block(void *context, int64_t index, int thread) {
  Run *run = context;
  const Convolution *conv = run->step->state;
  const Winograd *plan = &conv->plan;
  Block block = blocks_at(&conv->split.blocks, index);
  char *scratch = step_private(run->context, thread);
  float *values = (float *)(scratch + conv->sums_bytes);
  const float *input = run->step->operands[LINEAR_INPUT]->data;
  const View *result = run->step->results[0];
  WinogradBlock part = {block.row, block.rows, .sums = (float *)scratch,
                        .result_stride = view_row_stride(result)};
  int64_t end = block.column + block.columns;
  int64_t first_group = 0;
  int64_t end_group = 0;
  for (int64_t column = block.column; column < end;) {
    GroupColumns columns = conv_weights_columns(&conv->redo.weights, column,
                                                min_int(end, column + conv->split.pass_columns));
    if (columns.group >= end_group) {
      // Bundles lie at fixed places: a part of a vector may be rounded otherwise than a whole one.
      int64_t bundle = bundle_groups(conv->redo.weights.groups, plan->channels);
      first_group = columns.group / bundle * bundle;
      end_group = min_int(first_group + bundle, conv->redo.weights.groups);
      conv->kernels->transform_input(plan, input + first_group * plan->channels, block.row,
                                     block.rows, (end_group - first_group) * plan->channels,
                                     values);
    }
    part.values = values + (columns.group - first_group) * plan->channels;
    part.columns = columns.count;
    int64_t next =
        columns.next < end ? columns.next : blocks_next_column(&conv->split.blocks, index);
    winograd_weights_point(&conv->weights, run->context, thread, column, next, &part);
    part.result = (float *)result->data + columns.first;
    part.epilogue = epilogue_at(&run->epilogue, 0, columns.first);
    column = columns.next;
    conv->kernels->multiply(plan, &part, 0, plan->positions);
    if ((!columns.first && winograd_channels_cancel(plan, &part)) ||
        !conv->kernels->transform_result(plan, &part))
      atomic_store_explicit(&run->spoilt, true, memory_order_relaxed);
  }
}

static void run_staged(Run *run) {
  const Convolution *conv = run->step->state;
  const View *result = run->step->results[0];
  WinogradStages stages = {
      .kernels = conv->kernels,
      .plan = &conv->plan,
      .blocks = &conv->split.blocks,
      .input = run->step->operands[LINEAR_INPUT]->data,
      .whole = {.columns = conv->redo.weights.columns,
                .weights = run->step->operands[LINEAR_WEIGHTS]->data,
                .result = result->data,
                .result_stride = view_row_stride(result),
                .epilogue = run->epilogue},
      .scratch = step_scratch(run->context, conv->staged_offset),
  };
  run->spoilt = !winograd_stages_run(&stages, run->context->pool);
}

static Status run(const Step *step, const StepContext *context) {
  const Convolution *conv = step->state;
  Run shared = {step, linear_epilogue(&conv->linear, step, context), context};
  winograd_weights_prepare(&conv->weights, context);
  if (conv->split.is_staged)
    run_staged(&shared);
  else
    blocks_run(&conv->split.blocks, context->pool, run_block, &shared);
  if (shared.spoilt)
    redo_run(&conv->redo, step, &shared.epilogue, context);
  return STATUS_OK;
}

const StepKind winograd_step = {
    .name = "conv",
    .state_size = sizeof(Convolution),
    CONV_OPERANDS,
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
