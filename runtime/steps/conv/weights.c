#include "runtime/steps/conv/weights.h"

#include "runtime/steps/matrix/linear.h"
#include "runtime/steps/matrix/weights.h"

bool conv_weights_are_direct(const Step *step) {
  const View *weights = step->operands[LINEAR_WEIGHTS];
  AxisOrder order;
  Packing packing = conv_packing(step->node, &weights->type, order);
  return weights_fit_product(weights, &packing);
}

ConvWeights conv_weights_bind(Step *step, const ConvShape *shape, const Machine *machine) {
  ConvWeights weights = {
      .kernels = ISA_SELECT(matrix_kernels, machine->isa),
      .groups = shape->groups,
      .columns = shape->columns,
      .channels = shape->channels,
      .taps = conv_taps(shape),
      .padded_columns = round_up(shape->columns, PANEL_WIDTH),
  };
  int64_t count = weights.groups * weights.padded_columns * weights.taps * weights.channels;
  if (!step->operands[LINEAR_WEIGHTS]->packing)
    weights.scratch_offset = step_reserve(step, (size_t)count * sizeof(float));
  return weights;
}

typedef struct {
  const ConvWeights *weights;
  const float *plain;
  float *packed;
} Packer;

static void pack_panels(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const Packer *packer = context;
  const ConvWeights *weights = packer->weights;
  int64_t depth = weights->taps * weights->channels;
  for (int64_t column = begin * PANEL_WIDTH; column < end * PANEL_WIDTH; column += PANEL_WIDTH) {
    GroupColumns columns = conv_weights_columns(weights, column, column + PANEL_WIDTH);
    for (int64_t tap = 0; tap < weights->taps; tap++)
      weights->kernels->pack(
          packer->plain + columns.first * depth + tap, weights->taps, depth, weights->channels,
          columns.count, packer->packed + column * depth + tap * weights->channels * PANEL_WIDTH);
  }
}

PanelWeights conv_weights_panels(const ConvWeights *weights, const Step *step, int64_t rows,
                                 const StepContext *context) {
  const View *view = step->operands[LINEAR_WEIGHTS];
  if (view->packing)
    return weights_panels(view, rows);
  Packer packer = {weights, view->data,
                   (float *)((char *)context->scratch + weights->scratch_offset)};
  pool_for_ranges(context->pool, weights->groups * weights->padded_columns / PANEL_WIDTH,
                  (double)(weights->taps * weights->channels * PANEL_WIDTH), pack_panels, &packer);
  return (PanelWeights){.data = packer.packed};
}

// The columns at whose multiples work is cut.
static int64_t conv_weights_unit(const ConvWeights *weights) {
  int64_t unit = weights->kernels->tile_columns;
  return weights->groups == 1 || weights->padded_columns % unit == 0 ? unit : PANEL_WIDTH;
}

BlockProblem conv_weights_problem(const ConvWeights *weights, const Windows *windows) {
  // Neighbouring windows overlap, so a row brings in only the pixels of one stride.
  int64_t pixels = 1;
  for (int axis = 0; axis < CONV_AXES; axis++)
    pixels *= min_int(windows->shape.axes[axis].stride, windows->shape.axes[axis].kernel);
  return (BlockProblem){
      .batches = 1,
      .rows = conv_pixels(&windows->shape),
      .columns = weights->groups * weights->padded_columns,
      .depth = windows->segments * windows->depth,
      .column_unit = conv_weights_unit(weights),
      .row_bytes = pixels * weights->channels * (int64_t)sizeof(float),
      .most_rows = windows_most_rows(windows),
  };
}

GroupColumns conv_weights_columns(const ConvWeights *weights, int64_t column, int64_t end) {
  int64_t group = column / weights->padded_columns;
  int64_t within = column % weights->padded_columns;
  int64_t next = min_int((group + 1) * weights->padded_columns, end);
  return (GroupColumns){group, group * weights->columns + within,
                        min_int(next - column, weights->columns - within), next};
}
