#include "runtime/steps/winograd/redo.h"

#include "ir/graph.h"
#include "runtime/steps/matrix/weights.h"

#define BLOCK_ROWS 48

typedef struct {
  const Redo *redo;
  const Step *step;
  const Epilogue *epilogue;
  const StepContext *context;
} Run;

Redo redo_bind(Step *step, const Interpolation *interpolation, const Machine *machine,
               Arena *arena) {
  ConvShape shape = conv_shape(step);
  Redo redo = {*interpolation, conv_weights_bind(step, &shape, machine),
               windows_plan(&shape, false, arena)};
  redo.table_offset = sizeof(InterpolationSpace) +
                      (size_t)(interpolation->taps * shape.channels) * PANEL_WIDTH * sizeof(float);
  redo.private_size =
      redo.table_offset + (size_t)round_up(BLOCK_ROWS * redo.windows.row_bytes, BLOCK_ALIGNMENT);
  return redo;
}

static void redo_panel(void *context, int64_t panel, int thread) {
  const Run *run = context;
  const Redo *redo = run->redo;
  const Interpolation *interpolation = &redo->interpolation;
  char *scratch = step_private(run->context, thread);
  float *taps = (float *)(scratch + sizeof(InterpolationSpace));
  int64_t column = panel * PANEL_WIDTH;
  int64_t stored = interpolation->positions * interpolation->phases * interpolation->channels;
  PanelWeights weights = weights_panels(run->step->operands[LINEAR_WEIGHTS], BLOCK_ROWS);
  if (weights.storage == STORAGE_F32)
    interpolation_recover(interpolation, (const float *)weights.data + column * stored, taps,
                          (InterpolationSpace *)scratch);

  const View *result = run->step->results[0];
  GroupColumns columns = conv_weights_columns(&redo->weights, column, column + PANEL_WIDTH);
  MatrixProduct product = {
      .columns = columns.count,
      .segment_offset = columns.group * interpolation->channels,
      .weights = taps,
      .result_stride = view_row_stride(result),
  };
  if (weights.storage != STORAGE_F32)
    product_set_weights(&product, &weights, column * weights.depth, -1);
  int64_t pixels = conv_pixels(&redo->windows.shape);
  for (int64_t row = 0; row < pixels; row += BLOCK_ROWS) {
    product.rows = min_int(BLOCK_ROWS, pixels - row);
    product.result = (float *)result->data + row * product.result_stride + columns.first;
    product.epilogue = epilogue_at(run->epilogue, row, columns.first);
    windows_point(&redo->windows, run->step->operands[LINEAR_INPUT]->data, row,
                  scratch + redo->table_offset, &product);
    redo->weights.kernels->multiply(&product);
  }
}

void redo_run(const Redo *redo, const Step *step, const Epilogue *epilogue,
              const StepContext *context) {
  pool_for(context->pool, redo->weights.groups * redo->weights.padded_columns / PANEL_WIDTH,
           redo_panel, &(Run){redo, step, epilogue, context});
}
