// Direct convolution: one matrix product for each group, whose rows point into the input.
#include "runtime/steps/conv/depthwise.h"
#include "runtime/steps/conv/weights.h"
#include "runtime/steps/matrix/linear.h"
#include "runtime/steps/matrix/product.h"
#include "runtime/steps/matrix/weights.h"
#include "runtime/steps/matrix/zeros.h"

typedef struct {
  Linear linear;
  ConvWeights weights;
  Windows windows;
  bool is_pointwise; // the input's pixels are the rows as they stand
  ProductPlan product;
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
  conv->product = product_plan(step, &problem, shape.columns, depth, machine);
  conv->table_bytes =
      (size_t)round_up(conv->product.blocks.most_rows * conv->windows.row_bytes, BLOCK_ALIGNMENT);
  step->private_size = conv->table_bytes + conv->product.scratch_size;
  step->variant = conv->is_pointwise
                      ? product_variant(&conv->product, "pointwise", "pointwise, paired")
                      : product_variant(&conv->product, "direct", "direct, paired");
}

// False unless 16-bit kernels did the product straight from the image.
static bool convolve_halves(const Conv *conv, const float *input, int64_t row,
                            const MatrixProduct *product, void *scratch) {
  const HalfKernels *half = conv->product.half;
  const ConvShape *shape = &conv->windows.shape;
  const WindowAxis *z = &shape->axes[0];
  return half && half->convolve && conv->weights.taps > 1 && z->kernel * z->output == 1 &&
         !z->pad_start &&
         half->convolve(product,
                        &(HalfWindows){input + product->segment_offset,
                                       depthwise_axis(shape->axes[1]),
                                       depthwise_axis(shape->axes[2]), shape->image_stride,
                                       shape->strides[1], shape->strides[2], shape->channels, row},
                        scratch);
}

static void run_block(void *context, int64_t index, int thread) {
  const Run *run = context;
  const Conv *conv = run->step->state;
  const View *input = run->step->operands[LINEAR_INPUT];
  const View *result = run->step->results[0];
  Block block = blocks_at(&conv->product.blocks, index);
  int64_t depth = conv->weights.taps * conv->weights.channels;
  MatrixProduct product = {
      .rows = block.rows,
      .depth = depth,
      .input_stride = view_row_stride(input),
      .panel_stride = depth * PANEL_WIDTH,
      .result_stride = view_row_stride(result),
      .zero_share = run->zero_share,
      .has_few_columns = conv->weights.columns < PANEL_WIDTH,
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
    int64_t next =
        columns.next < end ? columns.next : blocks_next_column(&conv->product.blocks, index);
    product_set_weights(&product, &run->weights, column * depth, next * depth);
    if (!convolve_halves(conv, input->data, block.row, &product, scratch + conv->table_bytes))
      product_multiply(&conv->product, &product, columns.first, scratch + conv->table_bytes);
    column = columns.next;
  }
}

static Status run(const Step *step, const StepContext *context) {
  const Conv *conv = step->state;
  PanelWeights panels =
      conv_weights_panels(&conv->weights, step, conv_pixels(&conv->windows.shape), context);
  Run shared = {step, linear_epilogue(&conv->linear, step, context), panels, context,
                zeros_sample(step->operands[LINEAR_INPUT], conv->product.least_zeros)};
  blocks_run(&conv->product.blocks, context->pool, run_block, &shared);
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
