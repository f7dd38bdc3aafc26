// Integer convolutions and matrix products: one product for each group, in blocks.
#include "runtime/steps/conv/weights.h"
#include "runtime/steps/integer/tiling.h"

#define MOST_AMX_ROWS 512

typedef struct {
  IntegerLinear linear;
  const IntegerMatrixKernels *kernels;
  ConvWeights weights; // for the numbering of columns
  int64_t depth;
  Blocks blocks;
  IntegerTiling tiling;
} IntegerStep;

static bool accepts(const Step *step, Op op) {
  if (step->node->op != op || !integer_linear_accepts(step))
    return false;
  const View *weights = step->operands[LINEAR_WEIGHTS];
  AxisOrder order;
  Packing packing = integer_packing(step->node, &weights->type, order);
  return packing_equals(weights->packing, &packing);
}

static bool accepts_matmul(const Step *step) {
  return accepts(step, OP_INTEGER_MATMUL);
}

static bool accepts_conv(const Step *step) {
  return accepts(step, OP_INTEGER_CONV);
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  IntegerStep *state = step->state;
  integer_linear_bind(&state->linear, step, arena);
  const ConvShape *shape = &state->linear.shape;
  const IntegerMatrixKernels *kernels = INTEGER_SELECT(integer_matrix_kernels, machine);
  state->kernels = kernels;
  state->depth = conv_taps(shape) * shape->channels;
  state->weights = (ConvWeights){.columns = shape->columns,
                                 .padded_columns = round_up(shape->columns, PANEL_WIDTH)};
  // Blocks are planned in floats, which take about as long as the same bytes of a row here. An
  // epilogue costs as much as a few steps of depth.
  int64_t row_bytes = state->depth * kernels->element_bytes;
  BlockProblem problem = {
      .batches = 1,
      .rows = conv_pixels(shape),
      .columns = shape->groups * state->weights.padded_columns,
      .depth = row_bytes / (int64_t)sizeof(float) + 4,
      .column_unit = shape->groups == 1 ? kernels->tile_columns : PANEL_WIDTH,
      .row_bytes = row_bytes,
  };
  state->linear.uses_amx = HAS_FEATURE(machine, BYTE_DOT) && problem.rows >= INTEGER_AMX_ROWS &&
                           state->depth >= INTEGER_AMX_DEPTH && machine_may_use_tiles(machine);
  Blocks blocks = blocks_plan(&problem, machine);
  if (blocks.column_shares > 1 && problem.rows >= FEWEST_OWN_ROWS * machine->threads) {
    blocks.row_blocks = round_up(divide_up(problem.rows, blocks.most_rows), machine->threads);
    blocks.column_shares = 1;
  }
  // AMX is fast enough to feel each block's start and the lines around it.
  if (state->linear.uses_amx) {
    int64_t most = clamp_int((int64_t)machine->l2_bytes / 2 / row_bytes, 1, MOST_AMX_ROWS);
    blocks.row_blocks =
        min_int(blocks.row_blocks, round_up(divide_up(problem.rows, most),
                                            divide_up(machine->threads, blocks.column_shares)));
  }
  // Each part of the columns lays its rows out again, so there are no more than the threads need.
  int64_t parts = divide_up(machine->threads, blocks.column_shares * blocks.row_blocks);
  state->blocks = blocks_cut(&problem, blocks.column_shares, blocks.row_blocks,
                             min_int(parts, blocks.column_parts), blocks.shared);
  step->private_size = kernels->scratch_size(state->blocks.most_rows, state->depth);
  step->variant = state->linear.uses_amx ? "amx_int8" : kernels->name;
  integer_tiling_bind(&state->tiling, step, machine, arena);
}

typedef struct {
  IntegerRun run;
  const IntegerMatrixKernels *kernels;
} Job;

static void run_block(void *context, int64_t index, int thread) {
  const Job *job = context;
  const IntegerRun *run = &job->run;
  const IntegerStep *state = run->step->state;
  Block block = blocks_at(&state->blocks, index);
  ByteWindows windows = run->windows;
  for (int64_t column = block.column, end = column + block.columns; column < end;) {
    GroupColumns columns = conv_weights_columns(&state->weights, column, end);
    int64_t next = columns.next < end ? columns.next : blocks_next_column(&state->blocks, index);
    windows.data = run->windows.data + columns.group * windows.channels;
    IntegerProduct product = integer_linear_product(run, column, next);
    product.block = (IntegerBlock){&windows,   &run->epilogue, block.row,
                                   block.rows, columns.first,  columns.count};
    job->kernels->multiply(&product, step_private(run->context, thread));
    column = columns.next;
  }
}

static Status run(const Step *step, const StepContext *context) {
  const IntegerStep *state = step->state;
  Job job = {integer_linear_run(step, context), state->kernels};
  // Each block of a matrix soon finds its own best kernel, but windows are dear to gather in vain.
  bool asks = job.kernels->speed && conv_taps(&state->linear.shape) > 1;
  double speed = asks ? job.kernels->speed(&job.run.windows) : 1;
  job.kernels = asks && speed <= 1 ? job.kernels->widening : job.kernels;
  if (state->tiling.gain > speed)
    integer_tiling_run(&state->tiling, &job.run);
  else
    blocks_run(&state->blocks, context->pool, run_block, &job);
  return STATUS_OK;
}

#define PRODUCT_KIND(kind_name, input_layout, accepts_node)                                        \
  {                                                                                                \
    .name = (kind_name), .state_size = sizeof(IntegerStep),                                        \
    .operand_layouts = {input_layout, LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_ROWS, LAYOUT_DENSE},      \
    .result_layout = LAYOUT_ROWS, .overwrites = BIT(LINEAR_RESIDUAL),                              \
    .packed_operands = BIT(LINEAR_WEIGHTS), .accepts = (accepts_node), .bind = bind, .run = run,   \
  }

const StepKind integer_matmul_step = PRODUCT_KIND("integer_matmul", LAYOUT_ROWS, accepts_matmul);
const StepKind integer_conv_step = PRODUCT_KIND("integer_conv", LAYOUT_UNIT_STRIDE, accepts_conv);
