// Runs a bottleneck as runtime/steps/conv/bottleneck_plan.h describes.
#include "runtime/steps/conv/bottleneck_plan.h"
#include "runtime/steps/matrix/zeros.h"

static bool accepts_bottleneck(const Step *step) {
  Bottleneck stages;
  return bottleneck_read(step, &stages);
}

// Pixels that are `stride` floats apart.
typedef struct {
  float *data;
  int64_t stride;
} Pixels;

typedef struct {
  const BottleneckPlan *plan;
  Pixels input, result;
  Pixels collected; // the depthwise results, unless tasks project their own
  Epilogue projection;
  double input_zeros;
  const StepContext *context;
  char *memory; // of the thread that has this copy
} Job;

static Pixels pixels_from(Pixels pixels, int64_t first) {
  return (Pixels){pixels.data + first * pixels.stride, pixels.stride};
}

static void multiply(const Job *job, const Pointwise *stage, Epilogue epilogue, Pixels input,
                     int64_t count, Span columns, Pixels result, const float *next_weights) {
  View sample = {TYPE_OF(DTYPE_F32, count, stage->depth), {input.stride, 1}, input.data};
  MatrixProduct product = {
      .rows = count,
      .columns = span_length(columns),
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
  if (stage == &job->plan->stages.expand)
    product.zero_share = job->input_zeros;
  else if (!stage->paired)
    product.zero_share = zeros_sample(&sample, stage->least_zeros);
  if (stage->paired && product.zero_share == 0)
    stage->paired->multiply(&product,
                            (WeightNorms){stage->norms.columns + columns.begin, stage->norms.steps},
                            job->memory);
  else
    job->plan->matrix->multiply(&product);
}

// Expands the input rows that these results read. If `continues`, the ring already has those that
// the result before them read.
static void fill_ring(const Job *job, Pixels image, Span rows, bool continues, Span channels,
                      Pixels ring) {
  const BottleneckPlan *plan = job->plan;
  const Pointwise *expand = &plan->stages.expand;
  const DepthwiseAxis *y = &plan->stages.depthwise.y;
  int64_t width = plan->stages.depthwise.x.input;
  Span read = depthwise_cells_read(y, rows);
  int64_t held = continues ? depthwise_cells_read(y, (Span){rows.begin - 1, rows.begin}).end : 0;
  const float *next = channels.end < expand->columns
                          ? expand->weights + channels.end * expand->depth
                          : plan->stages.project.weights;
  for (int64_t row = max_int(read.begin, held), count; row < read.end; row += count) {
    int64_t slot = row % plan->ring_rows;
    count = min_int(read.end - row, plan->ring_rows - slot);
    multiply(job, expand, epilogue_at(&expand->epilogue, 0, channels.begin),
             pixels_from(image, row * width), count * width, channels,
             pixels_from(ring, slot * width), next);
  }
}

// `target` is at channel 0 of the first of the rows.
static void filter_chunk(const Job *job, Pixels image, Span rows, bool continues, int64_t chunk,
                         float *ring, Pixels target) {
  const BottleneckPlan *plan = job->plan;
  Depthwise part = plan->stages.depthwise;
  Span units = span_part(plan->units, chunk, plan->chunks);
  int64_t first = units.begin * plan->matrix->tile_columns;
  int64_t padded = span_length(units) * plan->matrix->tile_columns;
  bool expands = plan->stages.expand.weights;
  part.channels = min_int(padded, part.channels - first);
  part.weights += first * part.y.kernel * part.x.kernel;
  part.epilogue = epilogue_at(&part.epilogue, 0, first);
  part.input = expands ? ring : image.data + first;
  part.stored_rows = expands ? plan->ring_rows : part.y.input;
  part.pixel_stride = expands ? padded : image.stride;
  part.row_stride = part.x.input * part.pixel_stride;
  part.result_stride = target.stride;
  for (int64_t row = rows.begin; row < rows.end; row += plan->turn_rows) {
    Span turn = {row, min_int(row + plan->turn_rows, rows.end)};
    if (expands)
      fill_ring(job, image, turn, continues || row > rows.begin,
                (Span){first, first + part.channels}, (Pixels){ring, padded});
    part.result = pixels_from(target, (row - rows.begin) * part.x.output).data + first;
    plan->depthwise->convolve(&part, turn, (Span){0, part.x.output});
  }
}

// `first_pixel` is that of the image's row 0 in the result.
static void run_bands(const Job *job, Pixels image, int64_t first_pixel, Span rows,
                      float *scratch) {
  const BottleneckPlan *plan = job->plan;
  const Pointwise *project = &plan->stages.project;
  int64_t width = plan->stages.depthwise.x.output;
  Pixels band = {scratch, plan->stages.depthwise.channels};
  float *rings = scratch + round_up(plan->band_rows * width * band.stride, PANEL_WIDTH);
  int64_t ring_step = rows.end - rows.begin > plan->band_rows ? plan->ring_floats : 0;
  for (int64_t row = rows.begin; row < rows.end; row += plan->band_rows) {
    Span part = {row, min_int(row + plan->band_rows, rows.end)};
    for (int64_t chunk = 0; chunk < plan->chunks; chunk++)
      filter_chunk(job, image, part, row > rows.begin, chunk, rings + chunk * ring_step, band);
    int64_t pixel = first_pixel + row * width;
    multiply(job, project, epilogue_at(&job->projection, pixel, 0), band, (part.end - row) * width,
             (Span){0, project->columns}, pixels_from(job->result, pixel),
             plan->stages.expand.weights);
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
  const BottleneckPlan *plan = job->plan;
  const DepthwiseAxis *y = &plan->stages.depthwise.y;
  const DepthwiseAxis *x = &plan->stages.depthwise.x;
  float *scratch = (float *)(job->memory + plan->paired_bytes);
  Span all = span_part(plan->stages.images * y->output, index / plan->chunk_parts, plan->row_parts);
  Span chunks = span_part(plan->chunks, index % plan->chunk_parts, plan->chunk_parts);
  for (int64_t image = all.begin / y->output; image * y->output < all.end; image++) {
    int64_t top = image * y->output;
    Span rows = {max_int(all.begin - top, 0), min_int(all.end - top, y->output)};
    Pixels input = pixels_from(job->input, image * y->input * x->input);
    if (plan->band_rows)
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
  const Pointwise *project = &job->plan->stages.project;
  Block block = blocks_at(&job->plan->blocks, index);
  Pixels result = pixels_from(job->result, block.row);
  result.data += block.column;
  multiply(job, project, epilogue_at(&job->projection, block.row, block.column),
           pixels_from(job->collected, block.row), block.rows,
           (Span){block.column, block.column + block.columns}, result,
           project->weights + blocks_next_column(&job->plan->blocks, index) * project->depth);
}

static Pixels pixels_of(const View *view) {
  return (Pixels){view->data, view_row_stride(view)};
}

static Status run_bottleneck(const Step *step, const StepContext *context) {
  const BottleneckPlan *plan = step->state;
  const Bottleneck *stages = &plan->stages;
  Job job = {plan,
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
  if (plan->blocks.count)
    job.collected = (Pixels){context->scratch, stages->depthwise.channels};
  pool_for(context->pool, plan->row_parts * plan->chunk_parts, run_task, &job);
  if (plan->blocks.count)
    blocks_run(&plan->blocks, context->pool, project_block, &job);
  return STATUS_OK;
}

const StepKind bottleneck_step = {
    .name = "bottleneck",
    .state_size = sizeof(BottleneckPlan),
    .operand_layouts = {LAYOUT_ROWS, LAYOUT_ROWS},
    .result_layout = LAYOUT_ROWS,
    .accepts = accepts_bottleneck,
    .bind = bottleneck_bind,
    .run = run_bottleneck,
};
