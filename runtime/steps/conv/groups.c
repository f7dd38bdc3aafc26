// Convolution with narrow groups, for weights that the compiler packed across the groups.
#include "kernels/cpu/window/groups.h"
#include "runtime/steps/conv/windows.h"
#include "runtime/steps/matrix/blocks.h"
#include "runtime/steps/matrix/linear.h"
#include "runtime/steps/matrix/weights.h"

// The kernel goes along all the columns for each few rows, so it is given this many at a time.
#define PASS_COLUMNS 128

typedef struct {
  const GroupKernels *kernels;
  Linear linear;
  Windows windows;
  Blocks blocks;
} Groups;

typedef struct {
  const Step *step;
  Epilogue epilogue;
  const StepContext *context;
} Run;

static bool accepts(const Step *step) {
  if (!conv_accepts(step, OP_CONV))
    return false;
  const View *weights = step->operands[LINEAR_WEIGHTS];
  AxisOrder order;
  Packing packing;
  return narrow_groups_packing(step->node, &weights->type, order, &packing) &&
         packing_equals(weights->packing, &packing);
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  Groups *groups = step->state;
  ConvShape shape = conv_shape(step);
  groups->kernels = ISA_SELECT(group_kernels, machine->isa);
  groups->linear = linear_bind(step);
  groups->windows = windows_plan(&shape, false, arena);
  BlockProblem problem = {1,
                          conv_pixels(&shape),
                          shape.groups * shape.columns,
                          conv_taps(&shape) * shape.channels,
                          PANEL_WIDTH,
                          .row_bytes = shape.groups * shape.channels * (int64_t)sizeof(float),
                          .most_rows = windows_most_rows(&groups->windows)};
  groups->blocks = blocks_plan(&problem, machine);
  step->private_size = (size_t)(groups->blocks.most_rows * groups->windows.row_bytes);
  step->variant = "narrow groups";
  step->flops = 2.0 * (double)type_count(&step->results[0]->type) * (double)problem.depth;
}

static void run_block(void *context, int64_t index, int thread) {
  const Run *run = context;
  const Groups *groups = run->step->state;
  const View *result = run->step->results[0];
  const float *weights = run->step->operands[LINEAR_WEIGHTS]->data;
  Block block = blocks_at(&groups->blocks, index);
  MatrixProduct product = {.rows = block.rows, .result_stride = view_row_stride(result)};
  windows_point(&groups->windows, run->step->operands[LINEAR_INPUT]->data, block.row,
                step_private(run->context, thread), &product);
  int64_t depth = product.segments * product.depth;
  product.panel_stride = depth * PANEL_WIDTH;
  int64_t end = block.column + block.columns;
  for (int64_t column = block.column; column < end; column += PASS_COLUMNS) {
    product.columns = min_int(PASS_COLUMNS, end - column);
    product.segment_offset = column;
    product.weights = weights + column * depth;
    product.result = (float *)result->data + block.row * product.result_stride + column;
    product.epilogue = epilogue_at(&run->epilogue, block.row, column);
    groups->kernels->multiply(&product);
  }
}

static Status run(const Step *step, const StepContext *context) {
  const Groups *groups = step->state;
  blocks_run(&groups->blocks, context->pool, run_block,
             &(Run){step, linear_epilogue(&groups->linear, step, context), context});
  return STATUS_OK;
}

const StepKind groups_step = {
    .name = "conv",
    .state_size = sizeof(Groups),
    CONV_OPERANDS,
    .overwrites = BIT(LINEAR_RESIDUAL),
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
