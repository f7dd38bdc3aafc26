// Transposed convolution by phases. The result cells that agree modulo the stride all use the same
// taps, so each such phase is a direct convolution with stride 1, and no zero is ever multiplied.
#include "runtime/steps/conv/weights.h"
#include "runtime/steps/matrix/linear.h"
#include "runtime/steps/matrix/weights.h"

#include <string.h>

typedef struct {
  Linear linear;
  ConvWeights weights;
  ConvShape shape;
  Windows largest; // as many cells and taps as any phase has
  Blocks blocks;   // a batch for each phase
  size_t sums_bytes;
} Transpose;

typedef struct {
  const Step *step;
  Epilogue epilogue;
  PanelWeights weights;
  const StepContext *context;
} Run;

typedef struct {
  Windows windows;
  int64_t first_cells[CONV_AXES], first_taps[CONV_AXES];
} Phase;

// The columns that are summed before they are moved to the result.
#define SUM_COLUMNS 64

static int64_t phase_count(const WindowAxis *axis) {
  return min_int(axis->stride, axis->output);
}

// The distance between the taps of one phase.
static int64_t tap_step(const WindowAxis *axis) {
  int64_t divisor = axis->stride;
  for (int64_t rest = axis->dilation; rest;) {
    int64_t next = divisor % rest;
    divisor = rest;
    rest = next;
  }
  return axis->stride / divisor;
}

// The direct convolution that gives the cells `cell`, `cell + stride` and so on.
static WindowAxis phase_axis(const WindowAxis *axis, int64_t cell, int64_t *first_tap) {
  int64_t tap = 0;
  while (tap < axis->kernel && (cell + axis->pad_start - tap * axis->dilation) % axis->stride)
    tap++;
  *first_tap = tap;
  return (WindowAxis){
      .input = axis->input,
      .output = divide_up(axis->output - cell, axis->stride),
      .kernel = divide_up(axis->kernel - tap, tap_step(axis)),
      .stride = 1,
      .dilation = -axis->dilation / (axis->stride / tap_step(axis)),
      .pad_start = -(cell + axis->pad_start - tap * axis->dilation) / axis->stride,
  };
}

static Phase phase_at(const Transpose *transpose, int64_t number) {
  Phase phase = {transpose->largest};
  for (int i = CONV_AXES - 1; i >= 0; i--) {
    const WindowAxis *axis = &transpose->shape.axes[i];
    phase.first_cells[i] = number % phase_count(axis);
    number /= phase_count(axis);
    phase.windows.shape.axes[i] = phase_axis(axis, phase.first_cells[i], &phase.first_taps[i]);
  }
  phase.windows.segments = conv_taps(&phase.windows.shape);
  return phase;
}

static bool accepts(const Step *step) {
  return conv_accepts(step, OP_CONV_TRANSPOSE) && conv_weights_are_direct(step);
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  Transpose *transpose = step->state;
  ConvShape largest = transpose->shape = conv_shape(step);
  transpose->linear = linear_bind(step);
  transpose->weights = conv_weights_bind(step, &transpose->shape, machine);
  int64_t phases = 1;
  for (WindowAxis *axis = largest.axes; axis < largest.axes + CONV_AXES; axis++) {
    phases *= phase_count(axis);
    axis->kernel = divide_up(axis->kernel, tap_step(axis));
    axis->output = divide_up(axis->output, axis->stride);
    axis->stride = 1;
  }
  transpose->largest = windows_plan(&largest, false, arena);
  BlockProblem problem = conv_weights_problem(&transpose->weights, &transpose->largest);
  problem.batches = phases;
  transpose->blocks = blocks_plan(&problem, machine);
  int64_t rows = transpose->blocks.most_rows;
  transpose->sums_bytes = (size_t)rows * SUM_COLUMNS * sizeof(float);
  step->private_size = transpose->sums_bytes + (size_t)(rows * transpose->largest.row_bytes);
  step->variant = weights_variant(step->operands[LINEAR_WEIGHTS], NULL);
  step->flops = 2.0 * (double)type_count(&step->operands[LINEAR_INPUT]->type) *
                (double)(transpose->weights.taps * transpose->weights.columns);
}

// Which of the whole kernel's taps a phase's segment stands for.
static int64_t tap_of_segment(const ConvShape *shape, const Phase *phase, int64_t segment) {
  int64_t tap = 0;
  int64_t stride = 1;
  for (int i = CONV_AXES - 1; i >= 0; i--) {
    int64_t taps = phase->windows.shape.axes[i].kernel;
    tap += (phase->first_taps[i] + segment % taps * tap_step(&shape->axes[i])) * stride;
    segment /= taps;
    stride *= shape->axes[i].kernel;
  }
  return tap;
}

// A phase's taps are not neighbours among the weights, so each is a product of its own.
static void sum_taps(const Run *run, const Phase *phase, const MatrixProduct *whole,
                     int64_t index) {
  const Transpose *transpose = run->step->state;
  if (whole->segments == 0)
    memset(whole->result, 0, transpose->sums_bytes);
  MatrixProduct product = *whole;
  product.segments = 1;
  for (int64_t segment = 0, next = 0; segment <= whole->segments; segment++) {
    int64_t current = next;
    int64_t tap = segment < whole->segments ? tap_of_segment(&transpose->shape, phase, segment) : 0;
    next = index + tap * product.depth * PANEL_WIDTH;
    if (segment == 0)
      continue;
    product_set_weights(&product, &run->weights, current, next);
    transpose->weights.kernels->multiply(&product);
    product.segment_table += product.rows;
    product.epilogue = (Epilogue){.residual = product.result, .residual_stride = SUM_COLUMNS};
  }
}

// The result pixel of one of a phase's pixels.
static int64_t pixel_in_result(const ConvShape *shape, const Phase *phase, int64_t index) {
  int64_t pixel = 0;
  int64_t stride = 1;
  for (int i = CONV_AXES - 1; i >= 0; i--) {
    int64_t cells = phase->windows.shape.axes[i].output;
    pixel += (phase->first_cells[i] + index % cells * shape->axes[i].stride) * stride;
    index /= cells;
    stride *= shape->axes[i].output;
  }
  return pixel + index * stride;
}

static void store_sums(const Run *run, const Phase *phase, const MatrixProduct *sums,
                       int64_t first_row, int64_t column) {
  const Transpose *transpose = run->step->state;
  const View *result = run->step->results[0];
  int64_t width = phase->windows.shape.axes[CONV_AXES - 1].output;
  int64_t step = width > 1 ? transpose->shape.axes[CONV_AXES - 1].stride : 1;
  int64_t stride = view_row_stride(result);
  for (int64_t row = 0; row < sums->rows;) {
    int64_t count = min_int(width - (first_row + row) % width, sums->rows - row);
    int64_t pixel = pixel_in_result(&transpose->shape, phase, first_row + row);
    Epilogue epilogue = epilogue_at(&run->epilogue, pixel, column);
    epilogue.residual_stride *= step;
    transpose->weights.kernels->finish(&epilogue, sums->result + row * SUM_COLUMNS, SUM_COLUMNS,
                                       (float *)result->data + pixel * stride + column,
                                       stride * step, count, sums->columns);
    row += count;
  }
}

static void run_block(void *context, int64_t index, int thread) {
  const Run *run = context;
  const Transpose *transpose = run->step->state;
  const ConvWeights *weights = &transpose->weights;
  Block block = blocks_at(&transpose->blocks, index);
  Phase phase = phase_at(transpose, block.batch);
  char *scratch = step_private(run->context, thread);
  int64_t depth = weights->taps * weights->channels;
  MatrixProduct product = {
      .rows = min_int(block.rows, conv_pixels(&phase.windows.shape) - block.row),
      .panel_stride = depth * PANEL_WIDTH,
      .result = (float *)scratch,
      .result_stride = SUM_COLUMNS,
      .has_few_columns = weights->columns < PANEL_WIDTH,
  };
  if (product.rows <= 0)
    return;
  windows_point(&phase.windows, run->step->operands[LINEAR_INPUT]->data, block.row,
                scratch + transpose->sums_bytes, &product);
  int64_t end = block.column + block.columns;
  for (int64_t column = block.column; column < end;) {
    GroupColumns columns =
        conv_weights_columns(weights, column, min_int(end, column + SUM_COLUMNS));
    product.segment_offset = columns.group * weights->channels;
    product.columns = columns.count;
    sum_taps(run, &phase, &product, column * depth);
    store_sums(run, &phase, &product, block.row, columns.first);
    column = columns.next;
  }
}

static Status run(const Step *step, const StepContext *context) {
  const Transpose *transpose = step->state;
  Run shared = {step, linear_epilogue(&transpose->linear, step, context),
                conv_weights_panels(&transpose->weights, step, transpose->blocks.rows, context),
                context};
  blocks_run(&transpose->blocks, context->pool, run_block, &shared);
  return STATUS_OK;
}

const StepKind conv_transpose_step = {
    .name = "conv_transpose",
    .state_size = sizeof(Transpose),
    CONV_OPERANDS,
    .overwrites = BIT(LINEAR_RESIDUAL),
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
