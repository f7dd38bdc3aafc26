// Channels go in chunks. Each chunk's expanded rows live in a ring that holds little more than one
// window's height, and the depthwise results of a band of rows are collected for the projection.
//
// Threads take rows, and then each expands the few rows at its edge again. On small images that
// would be much of the work, so there they take chunks, and the projection is a job of its own.
#include "runtime/steps/bottleneck.h"

#include "runtime/steps/blocks.h"
#include "runtime/steps/linear.h"
#include "runtime/steps/paired_blocks.h"
#include "runtime/steps/zeros.h"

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
#define FLOPS_PER_NANOSECOND 60

typedef struct {
  Bottleneck stages;
  const MatrixKernels *matrix;
  const DepthwiseKernels *depthwise;
  int64_t units, chunks; // a chunk is a whole number of the matrix tile's widths
  int64_t turn_rows;     // the results that are made from one filling of the ring
  int64_t ring_rows, ring_floats;
  int64_t band_rows; // 0 unless each task projects its own rows
  int64_t row_parts, chunk_parts;
  size_t paired_bytes; // they come first in a thread's memory
  int64_t thread_floats;
  Blocks blocks; // of a projection that is a job of its own
} Schedule;

static int64_t window_height(const DepthwiseAxis *y) {
  return (y->kernel - 1) * y->dilation + 1;
}

static bool accepts_bottleneck(const Step *step) {
  Bottleneck stages;
  return bottleneck_read(step, &stages);
}

static double count_flops(const Bottleneck *stages) {
  const Depthwise *depthwise = &stages->depthwise;
  double inputs = (double)(depthwise->y.input * depthwise->x.input);
  double outputs = (double)(depthwise->y.output * depthwise->x.output);
  return 2 * (double)(stages->images * depthwise->channels) *
         (inputs * (double)stages->expand.depth +
          outputs * (double)(depthwise->y.kernel * depthwise->x.kernel + stages->project.columns));
}

static void plan_tasks(Schedule *schedule, const Machine *machine, double flops) {
  const Bottleneck *stages = &schedule->stages;
  const DepthwiseAxis *y = &stages->depthwise.y;
  int64_t rows = stages->images * y->output;
  int64_t units = divide_up(stages->depthwise.channels, schedule->matrix->tile_columns);
  int64_t tasks = pool_task_count(machine->threads, flops / FLOPS_PER_NANOSECOND, rows * units);
  int64_t threads = min_int(tasks, machine->threads);
  int64_t overlap = stages->expand.weights ? max_int(window_height(y) - y->stride, 0) : 0;
  int64_t fewest_rows = max_int(divide_up(overlap * OVERLAP_RATIO, y->stride),
                                divide_up(FEWEST_PIXELS, stages->depthwise.x.output));
  int64_t most_parts = max_int(rows / fewest_rows, stages->images);
  if (most_parts >= threads) {
    schedule->chunk_parts = 1;
    schedule->row_parts =
        threads * clamp_int(most_parts / SPARE_TASK_RATIO / threads, 1, tasks / threads);
  } else {
    schedule->chunk_parts = min_int(threads, units);
    schedule->row_parts = min_int(threads / schedule->chunk_parts, rows);
  }
}

// A ring and a band each take about a quarter of the L2 cache.
static int64_t buffer_floats(const Machine *machine) {
  return (int64_t)(machine->l2_bytes / 4 / sizeof(float));
}

static void plan_chunks(Schedule *schedule, const Machine *machine) {
  const Depthwise *depthwise = &schedule->stages.depthwise;
  const DepthwiseAxis *y = &depthwise->y;
  schedule->units = divide_up(depthwise->channels, schedule->matrix->tile_columns);
  schedule->chunks = schedule->chunk_parts;
  schedule->turn_rows = y->output;
  if (!schedule->stages.expand.weights)
    return;
  int64_t turns = divide_up(y->output, divide_up(TURN_PIXELS, depthwise->x.input * y->stride));
  schedule->turn_rows = divide_up(y->output, turns);
  schedule->ring_rows = min_int((schedule->turn_rows - 1) * y->stride + window_height(y), y->input);
  int64_t unit_floats = schedule->ring_rows * depthwise->x.input * schedule->matrix->tile_columns;
  // The paired product prepares the input again for each chunk.
  int64_t floats = buffer_floats(machine) * (schedule->stages.expand.paired ? 2 : 1);
  int64_t fewest = divide_up(schedule->units, max_int(floats / unit_floats, 1));
  schedule->chunks = min_int(round_up(fewest, schedule->chunk_parts), schedule->units);
  schedule->ring_floats = divide_up(schedule->units, schedule->chunks) * unit_floats;
}

static void plan_projection(Step *step, const Machine *machine) {
  Schedule *schedule = step->state;
  const Bottleneck *stages = &schedule->stages;
  const Depthwise *depthwise = &stages->depthwise;
  int64_t row_floats = depthwise->x.output * depthwise->channels;
  if (schedule->chunk_parts == 1) {
    int64_t fitting = buffer_floats(machine) / row_floats;
    int64_t rows = max_int(fitting, divide_up(FEWEST_PIXELS, depthwise->x.output));
    schedule->band_rows = min_int(round_up(rows, stages->expand.weights ? schedule->turn_rows : 1),
                                  depthwise->y.output);
    schedule->thread_floats =
        schedule->ring_floats * (schedule->band_rows < depthwise->y.output ? schedule->chunks : 1) +
        round_up(schedule->band_rows * row_floats, PANEL_WIDTH);
    return;
  }
  BlockProblem problem = {.batches = 1,
                          .rows = stages->images * depthwise->y.output * depthwise->x.output,
                          .columns = stages->project.columns,
                          .depth = stages->project.depth,
                          .column_unit = schedule->matrix->tile_columns,
                          .row_bytes = depthwise->channels * (int64_t)sizeof(float)};
  schedule->blocks = blocks_plan(&problem, machine);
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

static void plan_product(const Schedule *schedule, Pointwise *stage, int64_t pixels, bool may_pair,
                         const Machine *machine) {
  if (!stage->weights)
    return;
  int64_t rows = min_int(pixels, TURN_PIXELS);
  stage->paired = may_pair ? paired_by_rows(rows, min_int(stage->columns, USUAL_CHUNK),
                                            stage->depth, stage->packed->packing, machine)
                           : NULL;
  if (stage->paired)
    stage->norms = paired_norms(
        &(View){stage->packed->type, .data = stage->packed->data, stage->packed->packing}, 0);
  stage->least_zeros = zeros_break_even(schedule->matrix, FEWEST_PIXELS, stage->columns,
                                        stage->depth, stage->paired ? PAIRED_TIME : 1);
}

// Paired sums round differently, so a stage cannot choose between them and skipping zeros band by
// band. The projection keeps to skipping wherever it may find zeros.
static void plan_products(Schedule *schedule, const Machine *machine) {
  Bottleneck *stages = &schedule->stages;
  const Depthwise *depthwise = &stages->depthwise;
  Curve curve = depthwise->epilogue.curve;
  plan_product(schedule, &stages->expand, depthwise->y.input * depthwise->x.input, true, machine);
  plan_product(schedule, &stages->project, depthwise->y.output * depthwise->x.output,
               curve.kind != CURVE_CLIP || curve.alpha != 0, machine);
  const PairedKernels *paired =
      stages->expand.paired ? stages->expand.paired : stages->project.paired;
  schedule->paired_bytes =
      paired ? (size_t)round_up((int64_t)paired->scratch_size(0, 0), BLOCK_ALIGNMENT) : 0;
}

static void bind_bottleneck(Step *step, const Machine *machine, Arena *arena) {
  Schedule *schedule = step->state;
  bottleneck_read(step, &schedule->stages);
  schedule->matrix = ISA_SELECT(matrix_kernels, machine->isa);
  schedule->depthwise = ISA_SELECT(depthwise_kernels, machine->isa);
  step->flops = count_flops(&schedule->stages);
  pad_channels(&schedule->stages, schedule->depthwise->lanes, arena);
  plan_products(schedule, machine);
  plan_tasks(schedule, machine, step->flops);
  plan_chunks(schedule, machine);
  schedule->thread_floats = schedule->ring_floats;
  if (schedule->stages.project.weights)
    plan_projection(step, machine);
  step->private_size = schedule->paired_bytes + (size_t)schedule->thread_floats * sizeof(float);
  step->variant = schedule->chunk_parts > 1 ? "by channels" : "by rows";
}

// Pixels that are `stride` floats apart.
typedef struct {
  float *data;
  int64_t stride;
} Pixels;

typedef struct {
  const Schedule *schedule;
  Pixels input, result;
  Pixels collected; // the depthwise results, unless tasks project their own
  Epilogue projection;
  double input_zeros;
  const StepContext *context;
  char *memory; // of the thread that has this copy
} Job;

static Span share_of(int64_t total, int64_t part, int64_t parts) {
  return (Span){total * part / parts, total * (part + 1) / parts};
}

static Pixels pixels_from(Pixels pixels, int64_t first) {
  return (Pixels){pixels.data + first * pixels.stride, pixels.stride};
}

static void multiply(const Job *job, const Pointwise *stage, Epilogue epilogue, Pixels input,
                     int64_t count, Span columns, Pixels result, const float *next_weights) {
  View sample = {TYPE_OF(DTYPE_F32, count, stage->depth), {input.stride, 1}, input.data};
  MatrixProduct product = {
      .rows = count,
      .columns = columns.end - columns.begin,
      .depth = stage->depth,
      .input = input.data,
      .input_stride = input.stride,
      .weights = stage->weights + columns.begin * stage->depth,
      .panel_stride = stage->depth * PANEL_WIDTH,
      .result = result.data,
      .result_stride = result.stride,
      .epilogue = epilogue,
      .next_weights = next_weights,
  };
  if (stage == &job->schedule->stages.expand)
    product.zero_share = job->input_zeros;
  else if (!stage->paired)
    product.zero_share = zeros_sample(&sample, stage->least_zeros);
  if (stage->paired && product.zero_share == 0)
    stage->paired->multiply(&product,
                            (WeightNorms){stage->norms.columns + columns.begin, stage->norms.steps},
                            job->memory);
  else
    job->schedule->matrix->multiply(&product);
}

// The end of the input rows that the results before `row` read.
static int64_t rows_read(const DepthwiseAxis *y, int64_t row) {
  return clamp_int((row - 1) * y->stride - y->pad_start + window_height(y), 0, y->input);
}

// Expands the input rows that these results read. If `continues`, the ring already has those that
// the result before them read.
static void fill_ring(const Job *job, Pixels image, Span rows, bool continues, Span channels,
                      Pixels ring) {
  const Schedule *schedule = job->schedule;
  const Pointwise *expand = &schedule->stages.expand;
  const DepthwiseAxis *y = &schedule->stages.depthwise.y;
  int64_t width = schedule->stages.depthwise.x.input;
  int64_t row =
      max_int(rows.begin * y->stride - y->pad_start, continues ? rows_read(y, rows.begin) : 0);
  const float *next = channels.end < expand->columns
                          ? expand->weights + channels.end * expand->depth
                          : schedule->stages.project.weights;
  for (int64_t end = rows_read(y, rows.end), count; row < end; row += count) {
    int64_t slot = row % schedule->ring_rows;
    count = min_int(end - row, schedule->ring_rows - slot);
    multiply(job, expand, epilogue_at(&expand->epilogue, 0, channels.begin),
             pixels_from(image, row * width), count * width, channels,
             pixels_from(ring, slot * width), next);
  }
}

// `target` is at channel 0 of the first of the rows.
static void filter_chunk(const Job *job, Pixels image, Span rows, bool continues, int64_t chunk,
                         float *ring, Pixels target) {
  const Schedule *schedule = job->schedule;
  Depthwise part = schedule->stages.depthwise;
  Span units = share_of(schedule->units, chunk, schedule->chunks);
  int64_t first = units.begin * schedule->matrix->tile_columns;
  int64_t padded = (units.end - units.begin) * schedule->matrix->tile_columns;
  bool expands = schedule->stages.expand.weights;
  part.channels = min_int(padded, part.channels - first);
  part.weights += first * part.y.kernel * part.x.kernel;
  part.epilogue = epilogue_at(&part.epilogue, 0, first);
  part.input = expands ? ring : image.data + first;
  part.stored_rows = expands ? schedule->ring_rows : part.y.input;
  part.pixel_stride = expands ? padded : image.stride;
  part.row_stride = part.x.input * part.pixel_stride;
  part.result_stride = target.stride;
  for (int64_t row = rows.begin; row < rows.end; row += schedule->turn_rows) {
    Span turn = {row, min_int(row + schedule->turn_rows, rows.end)};
    if (expands)
      fill_ring(job, image, turn, continues || row > rows.begin,
                (Span){first, first + part.channels}, (Pixels){ring, padded});
    part.result = pixels_from(target, (row - rows.begin) * part.x.output).data + first;
    schedule->depthwise->convolve(&part, turn, (Span){0, part.x.output});
  }
}

// `first_pixel` is that of the image's row 0 in the result.
static void run_bands(const Job *job, Pixels image, int64_t first_pixel, Span rows,
                      float *scratch) {
  const Schedule *schedule = job->schedule;
  const Pointwise *project = &schedule->stages.project;
  int64_t width = schedule->stages.depthwise.x.output;
  Pixels band = {scratch, schedule->stages.depthwise.channels};
  float *rings = scratch + round_up(schedule->band_rows * width * band.stride, PANEL_WIDTH);
  int64_t ring_step = rows.end - rows.begin > schedule->band_rows ? schedule->ring_floats : 0;
  for (int64_t row = rows.begin; row < rows.end; row += schedule->band_rows) {
    Span part = {row, min_int(row + schedule->band_rows, rows.end)};
    for (int64_t chunk = 0; chunk < schedule->chunks; chunk++)
      filter_chunk(job, image, part, row > rows.begin, chunk, rings + chunk * ring_step, band);
    int64_t pixel = first_pixel + row * width;
    multiply(job, project, epilogue_at(&job->projection, pixel, 0), band, (part.end - row) * width,
             (Span){0, project->columns}, pixels_from(job->result, pixel),
             schedule->stages.expand.weights);
  }
}

static Job job_of_thread(const Job *shared, int thread) {
  Job job = *shared;
  job.memory = step_private(job.context, thread);
  return job;
}

static void run_task(void *context, int64_t index, int thread) {
  const Job own = job_of_thread(context, thread);
  const Job *job = &own;
  const Schedule *schedule = job->schedule;
  const DepthwiseAxis *y = &schedule->stages.depthwise.y;
  const DepthwiseAxis *x = &schedule->stages.depthwise.x;
  float *scratch = (float *)(job->memory + schedule->paired_bytes);
  Span all = share_of(schedule->stages.images * y->output, index / schedule->chunk_parts,
                      schedule->row_parts);
  Span chunks = share_of(schedule->chunks, index % schedule->chunk_parts, schedule->chunk_parts);
  for (int64_t image = all.begin / y->output; image * y->output < all.end; image++) {
    int64_t top = image * y->output;
    Span rows = {max_int(all.begin - top, 0), min_int(all.end - top, y->output)};
    Pixels input = pixels_from(job->input, image * y->input * x->input);
    if (schedule->band_rows)
      run_bands(job, input, top * x->output, rows, scratch);
    else
      for (int64_t chunk = chunks.begin; chunk < chunks.end; chunk++)
        filter_chunk(job, input, rows, false, chunk, scratch,
                     pixels_from(job->collected, (top + rows.begin) * x->output));
  }
}

static void project_block(void *context, int64_t index, int thread) {
  const Job own = job_of_thread(context, thread);
  const Job *job = &own;
  const Pointwise *project = &job->schedule->stages.project;
  Block block = blocks_at(&job->schedule->blocks, index);
  Pixels result = pixels_from(job->result, block.row);
  result.data += block.column;
  multiply(job, project, epilogue_at(&job->projection, block.row, block.column),
           pixels_from(job->collected, block.row), block.rows,
           (Span){block.column, block.column + block.columns}, result,
           project->weights + blocks_next_column(&job->schedule->blocks, index) * project->depth);
}

static Pixels pixels_of(const View *view) {
  return (Pixels){view->data, view_row_stride(view)};
}

static Status run_bottleneck(const Step *step, const StepContext *context) {
  const Schedule *schedule = step->state;
  const Bottleneck *stages = &schedule->stages;
  Job job = {schedule,
             .input = pixels_of(step->operands[0]),
             .result = pixels_of(step->results[0]),
             .collected = pixels_of(step->results[0]),
             .projection = stages->project.epilogue,
             .context = context};
  if (stages->expand.weights)
    job.input_zeros = zeros_sample(step->operands[0], stages->expand.least_zeros);
  if (stages->residual >= 0) {
    job.projection.residual = step->operands[stages->residual]->data;
    job.projection.residual_stride = view_row_stride(step->operands[stages->residual]);
  }
  if (schedule->blocks.count)
    job.collected = (Pixels){context->scratch, stages->depthwise.channels};
  pool_for(context->pool, schedule->row_parts * schedule->chunk_parts, run_task, &job);
  if (schedule->blocks.count)
    blocks_run(&schedule->blocks, context->pool, project_block, &job);
  return STATUS_OK;
}

const StepKind bottleneck_step = {
    .name = "bottleneck",
    .state_size = sizeof(Schedule),
    .operand_layouts = {LAYOUT_ROWS, LAYOUT_ROWS},
    .result_layout = LAYOUT_ROWS,
    .accepts = accepts_bottleneck,
    .bind = bind_bottleneck,
    .run = run_bottleneck,
};
