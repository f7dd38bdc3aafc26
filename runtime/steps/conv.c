// Direct convolution: one matrix product for each group, whose rows point into the input.
#include "runtime/steps/conv_weights.h"
#include "runtime/steps/half_blocks.h"
#include "runtime/steps/linear.h"
#include "runtime/steps/paired_blocks.h"
#include "runtime/steps/weights.h"
#include "runtime/steps/zeros.h"

typedef struct {
  Linear linear;
  ConvWeights weights;
  Windows windows;
  bool is_pointwise; // the input's pixels are the rows as they stand
  Blocks blocks;
  const PairedKernels *paired; // used instead of the plain product, if set
  const HalfKernels *half;     // likewise
  double least_zeros;
  size_t table_bytes;
} Conv;

typedef struct {
  const Step *step;
  Epilogue epilogue;
  PanelWeights weights;
  const StepContext *context;
  double zero_share;
} Run;

static bool accepts(const Step *step) {
  return conv_accepts(step, OP_CONV) && conv_weights_are_direct(step);
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  Conv *conv = step->state;
  ConvShape shape = conv_shape(step);
  conv->linear = linear_bind(step);
  conv->weights = conv_weights_bind(step, &shape, machine);
  conv->windows = windows_plan(&shape, true, arena);
  conv->is_pointwise =
      conv_is_pointwise(&shape) && view_has_layout(step->operands[LINEAR_INPUT], LAYOUT_ROWS);
  BlockProblem problem = conv_weights_problem(&conv->weights, &conv->windows);
  int64_t depth = conv->is_pointwise ? problem.depth : conv->windows.depth;
  const Packing *packing = step->operands[LINEAR_WEIGHTS]->packing;
  conv->paired =
      paired_plan(&problem, depth, step->operands[LINEAR_WEIGHTS], machine, &conv->blocks);
  conv->half = half_kernels_for(packing, problem.rows, machine);
  if (conv->half)
    conv->blocks = half_blocks(conv->half, &problem, machine);
  else if (!conv->paired)
    conv->blocks = blocks_plan(&problem, machine);
  conv->table_bytes =
      (size_t)round_up(conv->blocks.most_rows * conv->windows.row_bytes, BLOCK_ALIGNMENT);
  step->private_size =
      conv->table_bytes +
      (conv->paired ? conv->paired->scratch_size(conv->blocks.most_rows, depth) : 0);
  step->variant = conv->is_pointwise ? "pointwise" : "direct";
  if (conv->paired)
    step->variant = conv->is_pointwise ? "pointwise, paired" : "direct, paired";
  step->variant = weights_variant(step->operands[LINEAR_WEIGHTS], step->variant);
  if (conv->half) {
    step->private_size += conv->half->scratch_size(conv->blocks.most_rows, problem.depth);
    step->variant = conv->half->name;
  }
  step->flops = 2.0 * (double)type_count(&step->results[0]->type) * (double)problem.depth *
                paired_multiplications(conv->paired);
  conv->least_zeros = zeros_worth_skipping(step, conv->weights.kernels, shape.columns, depth,
                                           1 - conv->blocks.saving);
}

static void run_block(void *context, int64_t index, int thread) {
  const Run *run = context;
  const Conv *conv = run->step->state;
  const View *input = run->step->operands[LINEAR_INPUT];
  const View *result = run->step->results[0];
  Block block = blocks_at(&conv->blocks, index);
  int64_t depth = conv->weights.taps * conv->weights.channels;
  MatrixProduct product = {
      .rows = block.rows,
      .depth = depth,
      .input_stride = view_row_stride(input),
      .panel_stride = depth * PANEL_WIDTH,
      .result_stride = view_row_stride(result),
      .zero_share = run->zero_share,
      .is_narrow = conv->weights.columns < PANEL_WIDTH,
  };
  char *scratch = step_private(run->context, thread);
  if (!conv->is_pointwise)
    windows_point(&conv->windows, input->data, block.row, scratch, &product);
  int64_t end = block.column + block.columns;
  for (int64_t column = block.column; column < end;) {
    GroupColumns columns = conv_weights_columns(&conv->weights, column, end);
    product.segment_offset = columns.group * conv->weights.channels;
    if (conv->is_pointwise)
      product.input =
          (const float *)input->data + block.row * product.input_stride + product.segment_offset;
    product.columns = columns.count;
    product.result = (float *)result->data + block.row * product.result_stride + columns.first;
    product.epilogue = epilogue_at(&run->epilogue, block.row, columns.first);
    int64_t next = columns.next < end ? columns.next : blocks_next_column(&conv->blocks, index);
    product_set_weights(&product, &run->weights, column * depth, next * depth);
    column = columns.next;
    if (conv->half)
      conv->half->multiply(&product, scratch + conv->table_bytes);
    else if (conv->paired && run->zero_share == 0)
      conv->paired->multiply(&product,
                             paired_norms(run->step->operands[LINEAR_WEIGHTS], columns.first),
                             scratch + conv->table_bytes);
    else
      conv->weights.kernels->multiply(&product);
  }
}

static Status run(const Step *step, const StepContext *context) {
  const Conv *conv = step->state;
  PanelWeights panels =
      conv_weights_panels(&conv->weights, step, conv_pixels(&conv->windows.shape), context);
  Run shared = {step, linear_epilogue(&conv->linear, step, context), panels, context,
                zeros_sample(step->operands[LINEAR_INPUT], conv->least_zeros)};
  blocks_run(&conv->blocks, context->pool, run_block, &shared);
  return STATUS_OK;
}

const StepKind conv_step = {
    .name = "conv",
    .state_size = sizeof(Conv),
    CONV_OPERANDS,
    .overwrites = BIT(LINEAR_RESIDUAL),
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
