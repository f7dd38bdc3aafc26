// Integer depthwise convolution, in blocks of lines that stay in L2 while each panel of channels
// passes over them.
#include "kernels/cpu/integer/depthwise.h"

#include "runtime/steps/integer/linear.h"
#include "runtime/steps/rates.h"

#include <string.h>

// Narrow images are finished several rows at once, to share the cost of the call.
#define FEWEST_PIXELS 98

typedef struct {
  IntegerLinear linear;
  const IntegerDepthwiseKernels *kernels;
  IntegerDepthwise depthwise;
  int64_t line_blocks, column_parts; // of each image
  bool is_turned;                    // see `is_one_column`
} DepthwiseStep;

static bool accepts(const Step *step) {
  return step->node->op == OP_INTEGER_CONV &&
         integer_is_depthwise(step->node, &step->operands[LINEAR_WEIGHTS]->type) &&
         integer_linear_accepts(step);
}

// A streaming model's window is often a whole image that is one pixel wide. It is taken as a line,
// where neighbouring taps share a cell.
static bool is_one_column(const WindowAxis *y, const WindowAxis *x) {
  return x->input == 1 && x->kernel == 1 && x->output == 1 && y->kernel > 1 &&
         y->input == y->kernel && y->output == 1 && y->dilation == 1 && y->pad_start == 0;
}

static void pack_weights(DepthwiseStep *state, const int8_t *plain, int64_t width, bool swaps_axes,
                         Arena *arena) {
  IntegerDepthwise *depthwise = &state->depthwise;
  const ConvShape *shape = &state->linear.shape;
  const int32_t *zeros = state->linear.epilogue.weight_zeros;
  int64_t cell_taps = state->kernels->cell_taps;
  int64_t channels = round_up(shape->groups, PANEL_WIDTH);
  size_t size = (size_t)(channels * depthwise->cells * cell_taps * state->kernels->element_bytes);
  void *weights = memset(arena_block(arena, size), 0, size);
  int32_t *sums = ARENA_ARRAY(arena, int32_t, (size_t)channels);
  for (int64_t channel = 0; channel < shape->groups; channel++, plain += conv_taps(shape))
    for (int64_t y = 0; y < conv_taps(shape) / width; y++) {
      int64_t cell = channel / PANEL_WIDTH * depthwise->cells + y * depthwise->row_cells;
      int64_t first = (cell * PANEL_WIDTH + channel % PANEL_WIDTH) * cell_taps;
      for (int64_t x = 0; x < width; x++) {
        int64_t within = x & (cell_taps - 1);
        int64_t at = first + (x - within) * PANEL_WIDTH + within;
        int32_t weight =
            plain[swaps_axes ? x * width + y : y * width + x] - (zeros ? zeros[channel] : 0);
        sums[channel] += weight;
        if (state->kernels->element_bytes == 1)
          ((int8_t *)weights)[at] = (int8_t)weight;
        else
          ((int16_t *)weights)[at] = (int16_t)weight;
      }
    }
  depthwise->weights = weights;
  depthwise->column_sums = sums;
}

static IntegerDepthwise plan_cells(const WindowAxis *y, const WindowAxis *x, int64_t cell_taps) {
  IntegerDepthwise plan = {.row_cells = divide_up(x->kernel, cell_taps), .runs = 1, .ring_rows = 1};
  plan.cells = round_up(y->kernel * plan.row_cells, CELL_MULTIPLE);
  int64_t cell_pixels = cell_taps * x->dilation;
  plan.step = plan.row_cells == 1 || cell_pixels % x->stride == 0 ? x->stride : 1;
  plan.result_step = x->stride / plan.step;
  plan.cell_step = cell_pixels / plan.step;
  plan.run_cells = (x->output - 1) * plan.result_step + (plan.row_cells - 1) * plan.cell_step + 1;
  if (plan.run_cells > plan.row_cells * x->output) {
    plan.runs = plan.row_cells;
    plan.run_cells = plan.cell_step = x->output;
    plan.step = x->stride;
    plan.result_step = 1;
  }
  while (plan.ring_rows < min_int((y->kernel - 1) * y->dilation + 1, y->input))
    plan.ring_rows *= 2;
  plan.band_rows = min_int(divide_up(FEWEST_PIXELS, x->output), y->output);
  return plan;
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  DepthwiseStep *state = step->state;
  integer_linear_bind(&state->linear, step, arena);
  const ConvShape *shape = &state->linear.shape;
  state->is_turned = is_one_column(&shape->axes[1], &shape->axes[2]);
  const WindowAxis *y = &shape->axes[1 + state->is_turned];
  const WindowAxis *x = &shape->axes[2 - state->is_turned];
  const IntegerMatrixKernels *kernels = INTEGER_SELECT(integer_matrix_kernels, machine);
  bool has_zeros = state->linear.epilogue.weight_zeros;
  bool is_3x3 = kernels->depthwise_3x3 && !has_zeros && y->kernel == 3 && x->kernel == 3 &&
                x->dilation == 1 && x->stride <= 2 && shape->groups % DEPTH_UNIT == 0 &&
                shape->groups > PANEL_WIDTH;
  state->kernels = is_3x3      ? kernels->depthwise_3x3
                   : has_zeros ? kernels->widening_depthwise
                               : kernels->depthwise;
  if (conv_is_pointwise(shape) && view_has_layout(step->operands[LINEAR_INPUT], LAYOUT_ROWS)) {
    state->kernels = ISA_SELECT(integer_scaling_kernels, machine->isa);
    state->linear.windows.strides[2] = view_row_stride(step->operands[LINEAR_INPUT]);
  }
  state->depthwise = plan_cells(y, x, state->kernels->cell_taps);
  pack_weights(state, step->operands[LINEAR_WEIGHTS]->data, x->kernel, is_3x3, arena);

  double results = (double)type_count(&step->results[0]->type);
  int64_t threads = pool_task_count(
      machine->threads, results / INTEGER_DEPTHWISE_RESULTS_PER_NANOSECOND, machine->threads);
  int64_t shares = divide_up(threads, shape->images);
  int64_t image_bytes = (y->input * x->input + y->output * x->output) * shape->groups;
  int64_t fitting = divide_up(image_bytes, (int64_t)machine->l2_bytes / 2);
  // Each block arranges the lines around it again, so blocks have a few lines at least.
  state->line_blocks = min_int(round_up(fitting, shares), divide_up(y->output, 4));
  if (y->output * x->output < FEWEST_OWN_ROWS * shares && shape->groups >= shares * PANEL_WIDTH)
    state->line_blocks = min_int(fitting, state->line_blocks);
  state->column_parts =
      min_int(divide_up(shares, state->line_blocks), divide_up(shape->groups, PANEL_WIDTH));
  state->depthwise.is_shared = threads > 1;
  step->private_size = state->kernels->scratch_size(&state->depthwise, &state->linear.windows);
}

static void convolve(const DepthwiseStep *state, const IntegerDepthwise *depthwise,
                     const IntegerBlock *block, void *scratch) {
  if (!state->is_turned) {
    state->kernels->convolve(depthwise, block, scratch);
    return;
  }
  ByteWindows turned = *block->input;
  for (int axis = 1; axis <= 2; axis++) {
    turned.axes[axis] = block->input->axes[3 - axis];
    turned.strides[axis] = block->input->strides[3 - axis];
  }
  IntegerBlock line = *block;
  line.input = &turned;
  state->kernels->convolve(depthwise, &line, scratch);
}

static void run_block(void *context, int64_t index, int thread) {
  const IntegerRun *run = context;
  const DepthwiseStep *state = run->step->state;
  const ConvShape *shape = &state->linear.shape;
  int64_t height = shape->axes[1].output;
  int64_t width = shape->axes[2].output;
  Span panels = span_part(divide_up(shape->groups, PANEL_WIDTH), index % state->column_parts,
                          state->column_parts);
  index /= state->column_parts;
  Span lines = span_part(height, index % state->line_blocks, state->line_blocks);
  IntegerBlock block = {&run->windows, &run->epilogue,
                        (index / state->line_blocks * height + lines.begin) * width,
                        span_length(lines) * width, panels.begin * PANEL_WIDTH};
  block.columns = min_int(panels.end * PANEL_WIDTH, shape->groups) - block.column;
  convolve(state, &state->depthwise, &block, step_private(run->context, thread));
}

void integer_depthwise_lines(const IntegerRun *run, Span lines, void *scratch) {
  const DepthwiseStep *state = run->step->state;
  int64_t width = state->linear.shape.axes[2].output;
  IntegerBlock block = {&run->windows,
                        &run->epilogue,
                        lines.begin * width,
                        span_length(lines) * width,
                        0,
                        state->linear.shape.groups};
  IntegerDepthwise alone = state->depthwise;
  alone.is_shared = false;
  convolve(state, &alone, &block, scratch);
}

static Status run(const Step *step, const StepContext *context) {
  const DepthwiseStep *state = step->state;
  IntegerRun shared = integer_linear_run(step, context);
  pool_for(state->depthwise.is_shared ? context->pool : NULL,
           state->linear.shape.images * state->line_blocks * state->column_parts, run_block,
           &shared);
  return STATUS_OK;
}

const StepKind integer_depthwise_step = {
    .name = "integer_depthwise",
    .state_size = sizeof(DepthwiseStep),
    .operand_layouts = {LAYOUT_UNIT_STRIDE, LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_ROWS, LAYOUT_DENSE},
    .result_layout = LAYOUT_ROWS,
    .overwrites = BIT(LINEAR_RESIDUAL),
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
