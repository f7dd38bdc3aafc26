// Transposed convolution whose kernel is its stride, as in U-Net's decoder. Each result pixel comes
// from one input pixel and one tap, so a line of the input makes a plain product for each tap.
#include "ir/packing.h"
#include "kernels/cpu/window/span.h"
#include "runtime/steps/conv/weights.h"
#include "runtime/steps/matrix/linear.h"
#include "runtime/steps/rates.h"

// A shorter line would wait for its weights.
#define SHORTEST_LINE 48
#define PIECE_PIXELS 192

typedef struct {
  const MatrixKernels *kernels;
  Linear linear;
  ConvShape shape;
  int64_t pieces; // of a line
} Spread;

typedef struct {
  const Step *step;
  Epilogue epilogue;
} Run;

static bool accepts(const Step *step) {
  if (!conv_accepts(step, OP_CONV_TRANSPOSE) || step->operands[LINEAR_INPUT]->type.rank > 4)
    return false;
  const Packing *packing = step->operands[LINEAR_WEIGHTS]->packing;
  ConvShape shape = conv_shape(step);
  for (const WindowAxis *axis = shape.axes; axis < shape.axes + CONV_AXES; axis++)
    if (axis->kernel != axis->stride || axis->dilation != 1 || axis->pad_start ||
        axis->output != axis->input * axis->stride)
      return false;
  return packing && !packing->storage && conv_weights_are_direct(step) && shape.groups == 1 &&
         shape.axes[2].input >= SHORTEST_LINE;
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  Spread *spread = step->state;
  spread->kernels = ISA_SELECT(matrix_kernels, machine->isa);
  spread->linear = linear_bind(step);
  spread->shape = conv_shape(step);
  spread->pieces = divide_up(spread->shape.axes[2].input, PIECE_PIXELS);
  step->variant = "no overlap";
  step->flops = 2.0 * (double)type_count(&step->results[0]->type) * (double)spread->shape.channels;
}

static void run_pieces(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const Run *run = context;
  const Spread *spread = run->step->state;
  const ConvShape *shape = &spread->shape;
  const WindowAxis *y = &shape->axes[1];
  const WindowAxis *x = &shape->axes[2];
  const float *input = run->step->operands[LINEAR_INPUT]->data;
  const float *weights = run->step->operands[LINEAR_WEIGHTS]->data;
  int64_t stride = view_row_stride(run->step->results[0]);
  MatrixProduct product = {
      .columns = shape->columns,
      .depth = shape->channels,
      .input_stride = shape->strides[2],
      .panel_stride = conv_taps(shape) * shape->channels * PANEL_WIDTH,
      .result_stride = stride * x->stride,
      .has_few_columns = shape->columns < PANEL_WIDTH,
  };
  for (int64_t index = begin; index < end; index++) {
    int64_t line = index / spread->pieces;
    Span piece = span_part(x->input, index % spread->pieces, spread->pieces);
    product.rows = span_length(piece);
    product.input = input + line / y->input * shape->image_stride +
                    line % y->input * shape->strides[1] + piece.begin * shape->strides[2];
    for (int64_t tap = 0; tap < conv_taps(shape); tap++) {
      int64_t pixel = (line * y->stride + tap / x->stride) * x->output + piece.begin * x->stride +
                      tap % x->stride;
      product.weights = weights + tap * shape->channels * PANEL_WIDTH;
      product.result = (float *)run->step->results[0]->data + pixel * stride;
      product.epilogue = epilogue_at(&run->epilogue, pixel, 0);
      product.epilogue.residual_stride *= x->stride;
      spread->kernels->multiply(&product);
    }
  }
}

static Status run(const Step *step, const StepContext *context) {
  const Spread *spread = step->state;
  int64_t pieces = spread->shape.images * spread->shape.axes[1].input * spread->pieces;
  pool_for_ranges(context->pool, pieces, step->flops / (double)pieces / CONV_FLOPS_PER_NANOSECOND,
                  run_pieces, &(Run){step, linear_epilogue(&spread->linear, step, context)});
  return STATUS_OK;
}

const StepKind spread_step = {
    .name = "conv_transpose",
    .state_size = sizeof(Spread),
    CONV_OPERANDS,
    .overwrites = BIT(LINEAR_RESIDUAL),
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
