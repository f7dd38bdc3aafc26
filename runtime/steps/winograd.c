// Cook-Toom convolution, for weights that the compiler transformed. A thread takes a block of tiles
// through all three stages in its own cache. Threads that share out the columns each transform the
// input for themselves, unless they are so many that it pays to do that once, beforehand.
#include "kernels/cpu/winograd.h"
#include "runtime/steps/linear.h"
#include "runtime/steps/weights.h"
#include "runtime/steps/winograd_redo.h"
#include "runtime/steps/winograd_weights.h"

// With fewer tiles than this, a block would wait for its weights.
#define FEWEST_TILES 12
// The most floats that a block's values take, unless it has the fewest tiles.
#define MOST_VALUES 750000
// What a value or sum that leaves the L2 cache costs, against a weight.
#define SPILL_SHARE 0.5
// The share of the L2 cache that a block's values and sums may take, or the weights beside them.
#define CACHE_PERCENT 60
// In multiply-adds: transforming one value, and bringing one weight from beyond the L2 cache.
#define TRANSFORM_COST 10.0
#define FETCH_COST 12.0
// The threads side by side from which they share the transformed input.
#define SHARING_THREADS 3
// Groups are transformed this many channels at a time, or more.
#define BUNDLE_CHANNELS 64
#define MULTIPLY_ADDS_PER_NANOSECOND 30.0

typedef struct {
  const WinogradKernels *kernels;
  Winograd plan;
  Linear linear;
  Redo redo;
  WinogradWeights weights;
  Blocks blocks; // of tiles and columns
  bool shares_values;
  int64_t pass_columns;
  size_t values_offset, sums_bytes;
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

typedef struct {
  int64_t across, row_blocks, pass_columns;
  double cost; // of the busiest thread
} Split;

// The floats that a thread brings from beyond its L2 cache, or sends there, if it takes its tiles
// in `passes` blocks.
static double traffic(const Convolution *conv, int64_t tiles, int64_t passes, int64_t columns,
                      int64_t room) {
  const Winograd *plan = &conv->plan;
  double weights = (double)(columns * plan->positions * plan->depth);
  int64_t sums = winograd_sums_stride(plan, min_int(columns, WINOGRAD_COLUMNS));
  if (divide_up(tiles, passes) * (plan->tile_stride + sums) <= room)
    return weights * (double)passes;
  // These stay in the next cache, where weights may not.
  int64_t spilt = plan->tile_stride * (1 + divide_up(columns, WINOGRAD_COLUMNS)) +
                  2 * plan->positions * columns;
  return weights * (double)passes + SPILL_SHARE * (double)(tiles * spilt);
}

// In how many blocks a thread takes its tiles.
static int64_t count_passes(const Convolution *conv, int64_t tiles, int64_t columns, int64_t room) {
  // A block a little too large is better than two that are much too small.
  int64_t rows = max_int(divide_up(tiles, TILE_ROWS) - 1, 1) * TILE_ROWS;
  int64_t best = divide_up(rows, FEWEST_TILES);
  if (columns * conv->plan.positions * conv->plan.depth <= room)
    return best;
  int64_t most = min_int(MOST_VALUES / conv->plan.tile_stride, WINOGRAD_TILES - TILE_ROWS);
  for (int64_t block = FEWEST_TILES + TILE_ROWS; block <= most; block += TILE_ROWS) {
    int64_t passes = divide_up(rows, block);
    if (traffic(conv, tiles, passes, columns, room) < traffic(conv, tiles, best, columns, room))
      best = passes;
  }
  return best;
}

// The blocks when `across` threads stand side by side, and `down` below each other.
static Split split_work(const Convolution *conv, int64_t tiles, int64_t across, int64_t down,
                        const Machine *machine) {
  const ConvWeights *weights = &conv->redo.weights;
  int64_t depth = conv->plan.positions * conv->plan.depth;
  int64_t panels = weights->groups * weights->padded_columns / PANEL_WIDTH;
  int64_t columns = divide_up(panels, across) * PANEL_WIDTH;
  int64_t own_tiles = divide_up(tiles, down);
  int64_t room = (int64_t)(machine->l2_bytes / sizeof(float)) * CACHE_PERCENT / 100;
  int64_t passes = count_passes(conv, own_tiles, columns, room);
  Split split = {across, passes * down,
                 min_int(min_int(columns, weights->padded_columns), WINOGRAD_COLUMNS)};
  double fetches = columns * depth <= room ? 1 : (double)(passes + 1) / 2;
  double transforms = across < SHARING_THREADS ? 1 : 0.5 + 1.5 / (double)across;
  if (weights->groups > 1)
    transforms = (double)(columns * weights->channels * conv->plan.positions) /
                 (double)(weights->padded_columns * conv->plan.tile_stride);
  split.cost = (double)(columns * depth) * ((double)max_int(own_tiles, 4) + FETCH_COST * fetches) +
               (double)(own_tiles * conv->plan.tile_stride) * TRANSFORM_COST * transforms;
  return split;
}

static void plan_blocks(Convolution *conv, int64_t tiles, const Machine *machine) {
  int64_t columns = conv->redo.weights.groups * conv->redo.weights.padded_columns;
  Split best = split_work(conv, tiles, 1, 1, machine);
  int64_t threads =
      pool_task_count(machine->threads, best.cost / MULTIPLY_ADDS_PER_NANOSECOND, machine->threads);
  for (int64_t across = 1; across <= min_int(threads, columns / PANEL_WIDTH); across++) {
    Split split = split_work(conv, tiles, across, min_int(threads / across, tiles), machine);
    if (split.cost < best.cost)
      best = split;
  }
  conv->shares_values = best.across >= SHARING_THREADS && conv->redo.weights.groups == 1 &&
                        tiles <= (int64_t)WINOGRAD_TILES * 2;
  conv->pass_columns = best.pass_columns;
  conv->blocks = blocks_cut(&(BlockProblem){1, tiles, columns, .column_unit = PANEL_WIDTH},
                            best.across, best.row_blocks, 1, threads > 1);
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  Convolution *conv = step->state;
  Interpolation interpolation;
  describe_weights(step, &interpolation);
  ConvShape shape = conv_shape(step);
  conv->kernels = ISA_SELECT(winograd_kernels, machine->isa);
  conv->plan = plan_transforms(&shape, &interpolation, arena);
  conv->plan.fetches_result = type_bytes(&step->results[0]->type) > machine->l2_bytes;
  conv->linear = linear_bind(step);
  conv->redo = redo_bind(step, &interpolation, machine, arena);
  int64_t tiles = shape.images;
  double products = (double)(shape.groups * shape.channels * shape.columns);
  for (const WinogradAxis *axis = conv->plan.axes; axis < conv->plan.axes + CONV_AXES; axis++) {
    tiles *= axis->tiles;
    products *= (axis->size - 1) * axis->phases + axis->last_phases;
  }
  plan_blocks(conv, tiles, machine);

  conv->weights = winograd_weights_bind(step, &interpolation, &conv->blocks, machine, arena);
  conv->pass_columns = min_int(conv->pass_columns, conv->weights.most_columns);

  size_t tile_bytes = (size_t)conv->plan.tile_stride * sizeof(float);
  size_t most = (size_t)conv->blocks.most_rows;
  conv->sums_bytes =
      most * (size_t)winograd_sums_stride(&conv->plan, conv->pass_columns) * sizeof(float);
  if (conv->shares_values)
    conv->values_offset = step_reserve(step, (size_t)tiles * tile_bytes);
  step->private_size = conv->sums_bytes + (conv->shares_values ? 0 : most * tile_bytes);
  winograd_weights_reserve(&conv->weights, step);
  if (step->private_size < conv->redo.private_size)
    step->private_size = conv->redo.private_size;
  step->variant =
      arena_format(arena, "winograd %dx%d", conv->plan.axes[1].tile, conv->plan.axes[2].tile);
  step->flops = 2 * products * (double)tiles;
}

static float *shared_values(const Run *run, int64_t tile) {
  const Convolution *conv = run->step->state;
  return (float *)((char *)run->context->scratch + conv->values_offset) +
         tile * conv->plan.tile_stride;
}

static void transform_tiles(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const Run *run = context;
  const Convolution *conv = run->step->state;
  conv->kernels->transform_input(&conv->plan, run->step->operands[LINEAR_INPUT]->data, begin,
                                 end - begin, conv->plan.channels, shared_values(run, begin));
}

static void run_block(void *context, int64_t index, int thread) {
  Run *run = context;
  const Convolution *conv = run->step->state;
  const Winograd *plan = &conv->plan;
  Block block = blocks_at(&conv->blocks, index);
  char *scratch = step_private(run->context, thread);
  float *values =
      conv->shares_values ? shared_values(run, block.row) : (float *)(scratch + conv->sums_bytes);
  const float *input = run->step->operands[LINEAR_INPUT]->data;
  const View *result = run->step->results[0];
  WinogradBlock part = {block.row, block.rows, .sums = (float *)scratch,
                        .result_stride = view_row_stride(result)};
  int64_t end = block.column + block.columns;
  int64_t first_group = 0;
  int64_t end_group = conv->shares_values;
  for (int64_t column = block.column; column < end;) {
    GroupColumns columns = conv_weights_columns(&conv->redo.weights, column,
                                                min_int(end, column + conv->pass_columns));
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
    int64_t next = columns.next < end ? columns.next : blocks_next_column(&conv->blocks, index);
    winograd_weights_point(&conv->weights, run->context, thread, column, next, &part);
    part.result = (float *)result->data + columns.first;
    part.epilogue = epilogue_at(&run->epilogue, 0, columns.first);
    column = columns.next;
    if (!conv->kernels->convolve(plan, &part))
      atomic_store_explicit(&run->spoilt, true, memory_order_relaxed);
  }
}

static Status run(const Step *step, const StepContext *context) {
  const Convolution *conv = step->state;
  Run shared = {step, linear_epilogue(&conv->linear, step, context), context};
  winograd_weights_prepare(&conv->weights, context);
  if (conv->shares_values)
    pool_for_ranges(context->pool, conv->blocks.rows,
                    (double)conv->plan.tile_stride * TRANSFORM_COST / MULTIPLY_ADDS_PER_NANOSECOND,
                    transform_tiles, &shared);
  blocks_run(&conv->blocks, context->pool, run_block, &shared);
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
