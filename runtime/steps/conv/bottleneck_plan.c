#include "runtime/steps/conv/bottleneck_plan.h"

#include "runtime/steps/matrix/paired_blocks.h"
#include "runtime/steps/matrix/zeros.h"
#include "runtime/steps/rates.h"

#include <string.h>

// A matrix product of fewer rows than this waits for its weights.
#define FEWEST_PIXELS 96
// The ring is filled with about this many pixels at a time.
#define TURN_PIXELS 192
// A thread's rows are at least this many times those that it expands a second time.
#define OVERLAP_RATIO 3
// Tasks that a thread can take over from another are this many times longer still.
#define SPARE_TASK_RATIO 8
// The channels that a chunk has, roughly.
#define USUAL_CHUNK 192
// The paired product's usual time, over that of the plain one.
#define PAIRED_TIME 0.9

static double count_flops(const Bottleneck *stages) {
  const Depthwise *depthwise = &stages->depthwise;
  double inputs = (double)(depthwise->y.input * depthwise->x.input);
  double outputs = (double)(depthwise->y.output * depthwise->x.output);
  return 2 * (double)(stages->images * depthwise->channels) *
         (inputs * (double)stages->expand.depth +
          outputs * (double)(depthwise->y.kernel * depthwise->x.kernel + stages->project.columns));
}

static void plan_tasks(BottleneckPlan *plan, const Machine *machine, double flops) {
  const Bottleneck *stages = &plan->stages;
  const DepthwiseAxis *y = &stages->depthwise.y;
  int64_t rows = stages->images * y->output;
  int64_t units = divide_up(stages->depthwise.channels, plan->matrix->tile_columns);
  int64_t tasks =
      pool_task_count(machine->threads, flops / CONV_FLOPS_PER_NANOSECOND, rows * units);
  int64_t threads = min_int(tasks, machine->threads);
  int64_t overlap = stages->expand.weights ? max_int(depthwise_reach(y, 1) - y->stride, 0) : 0;
  int64_t fewest_rows = max_int(divide_up(overlap * OVERLAP_RATIO, y->stride),
                                divide_up(FEWEST_PIXELS, stages->depthwise.x.output));
  int64_t most_parts = max_int(rows / fewest_rows, stages->images);
  if (most_parts >= threads) {
    plan->chunk_parts = 1;
    plan->row_parts =
        threads * clamp_int(most_parts / SPARE_TASK_RATIO / threads, 1, tasks / threads);
  } else {
    plan->chunk_parts = min_int(threads, units);
    plan->row_parts = min_int(threads / plan->chunk_parts, rows);
  }
}

// A ring and a band each take about a quarter of the L2 cache.
static int64_t buffer_floats(const Machine *machine) {
  return (int64_t)(machine->l2_bytes / 4 / sizeof(float));
}

static void plan_chunks(BottleneckPlan *plan, const Machine *machine) {
  const Depthwise *depthwise = &plan->stages.depthwise;
  const DepthwiseAxis *y = &depthwise->y;
  plan->units = divide_up(depthwise->channels, plan->matrix->tile_columns);
  plan->chunks = plan->chunk_parts;
  plan->turn_rows = y->output;
  if (!plan->stages.expand.weights)
    return;
  int64_t turns = divide_up(y->output, divide_up(TURN_PIXELS, depthwise->x.input * y->stride));
  plan->turn_rows = divide_up(y->output, turns);
  plan->ring_rows = min_int(depthwise_reach(y, plan->turn_rows), y->input);
  int64_t unit_floats = plan->ring_rows * depthwise->x.input * plan->matrix->tile_columns;
  // The paired product prepares the input again for each chunk.
  int64_t floats = buffer_floats(machine) * (plan->stages.expand.paired ? 2 : 1);
  int64_t fewest = divide_up(plan->units, max_int(floats / unit_floats, 1));
  plan->chunks = min_int(round_up(fewest, plan->chunk_parts), plan->units);
  plan->ring_floats = divide_up(plan->units, plan->chunks) * unit_floats;
}

static void plan_projection(Step *step, const Machine *machine) {
  BottleneckPlan *plan = step->state;
  const Bottleneck *stages = &plan->stages;
  const Depthwise *depthwise = &stages->depthwise;
  int64_t row_floats = depthwise->x.output * depthwise->channels;
  if (plan->chunk_parts == 1) {
    int64_t fitting = buffer_floats(machine) / row_floats;
    int64_t rows = max_int(fitting, divide_up(FEWEST_PIXELS, depthwise->x.output));
    plan->band_rows =
        min_int(round_up(rows, stages->expand.weights ? plan->turn_rows : 1), depthwise->y.output);
    plan->thread_floats =
        plan->ring_floats * (plan->band_rows < depthwise->y.output ? plan->chunks : 1) +
        round_up(plan->band_rows * row_floats, PANEL_WIDTH);
    return;
  }
  BlockProblem problem = {.batches = 1,
                          .rows = stages->images * depthwise->y.output * depthwise->x.output,
                          .columns = stages->project.columns,
                          .depth = stages->project.depth,
                          .column_unit = plan->matrix->tile_columns,
                          .row_bytes = depthwise->channels * (int64_t)sizeof(float)};
  plan->blocks = blocks_plan(&problem, machine);
  step->scratch_size = (size_t)(problem.rows * problem.row_bytes);
}

static const float *padded_bias(Arena *arena, const float *bias, int64_t count, int64_t padded) {
  return bias
             ? memcpy(ARENA_ARRAY(arena, float, (size_t)padded), bias, (size_t)count * sizeof *bias)
             : NULL;
}

// Channels that only scratch holds are rounded up to whole vectors. The weights are padded already.
static void pad_channels(Bottleneck *stages, int64_t lanes, Arena *arena) {
  int64_t count = stages->depthwise.channels;
  int64_t padded = round_up(count, lanes);
  if (padded == count || !stages->expand.weights || !stages->project.weights)
    return;
  stages->expand.columns = stages->depthwise.channels = padded;
  stages->expand.epilogue.bias = padded_bias(arena, stages->expand.epilogue.bias, count, padded);
  stages->depthwise.epilogue.bias =
      padded_bias(arena, stages->depthwise.epilogue.bias, count, padded);
}

static void plan_product(const BottleneckPlan *plan, Pointwise *stage, int64_t pixels,
                         bool may_pair, const Machine *machine) {
  if (!stage->weights)
    return;
  int64_t rows = min_int(pixels, TURN_PIXELS);
  stage->paired = may_pair ? paired_by_rows(rows, min_int(stage->columns, USUAL_CHUNK),
                                            stage->depth, stage->packed->packing, machine)
                           : NULL;
  if (stage->paired)
    stage->norms = paired_norms(
        &(View){stage->packed->type, .data = stage->packed->data, stage->packed->packing}, 0);
  stage->least_zeros = zeros_break_even(plan->matrix, FEWEST_PIXELS, stage->columns, stage->depth,
                                        stage->paired ? PAIRED_TIME : 1);
}

// Paired sums round differently, so a stage cannot choose between them and skipping zeros band by
// band. The projection keeps to skipping wherever it may find zeros.
static void plan_products(BottleneckPlan *plan, const Machine *machine) {
  Bottleneck *stages = &plan->stages;
  const Depthwise *depthwise = &stages->depthwise;
  Curve curve = depthwise->epilogue.curve;
  plan_product(plan, &stages->expand, depthwise->y.input * depthwise->x.input, true, machine);
  plan_product(plan, &stages->project, depthwise->y.output * depthwise->x.output,
               curve.kind != CURVE_CLIP || curve.alpha != 0, machine);
  const PairedKernels *paired =
      stages->expand.paired ? stages->expand.paired : stages->project.paired;
  plan->paired_bytes =
      paired ? (size_t)round_up((int64_t)paired->scratch_size(0, 0), BLOCK_ALIGNMENT) : 0;
}

void bottleneck_bind(Step *step, const Machine *machine, Arena *arena) {
  BottleneckPlan *plan = step->state;
  bottleneck_read(step, &plan->stages);
  plan->matrix = ISA_SELECT(matrix_kernels, machine->isa);
  plan->depthwise = ISA_SELECT(depthwise_kernels, machine->isa);
  step->flops = count_flops(&plan->stages);
  pad_channels(&plan->stages, plan->depthwise->lanes, arena);
  plan_products(plan, machine);
  plan_tasks(plan, machine, step->flops);
  plan_chunks(plan, machine);
  plan->thread_floats = plan->ring_floats;
  if (plan->stages.project.weights)
    plan_projection(step, machine);
  step->private_size = plan->paired_bytes + (size_t)plan->thread_floats * sizeof(float);
  step->variant = plan->chunk_parts > 1 ? "by channels" : "by rows";
}
