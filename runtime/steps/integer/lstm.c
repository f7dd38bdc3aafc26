// The integer LSTM, on one thread. The input's half of the gates is one product for several steps
// at a time.
#include "interp/fixed_point.h"
#include "runtime/steps/integer/bytes.h"
#include "runtime/steps/integer/linear.h"

#include <string.h>

#define HOISTED_STEPS 48

typedef struct {
  const IntegerMatrixKernels *products;
  const IntegerCellKernels *kernels;
  IntegerCell cell;
  ByteScaling projection;
  int64_t outputs, sums_stride;
  size_t sums_offset, state_offset, activations_offset, gated_offset;
} IntegerLstm;

Packing integer_lstm_packing(const Type *weights) {
  return (Packing){.groups = 1,
                   .columns = type_span(weights, 0, weights->rank - 1),
                   .panel_width = PANEL_WIDTH,
                   .depth_unit = DEPTH_UNIT,
                   .sums = true};
}

static bool accepts(const Step *step) {
  bool fits = step->node->op == OP_INTEGER_LSTM &&
              step->operands[INTEGER_LSTM_WEIGHTS]->type.dims[1] <= MOST_INTEGER_CELLS;
  for (int i = 0; fits && i < INTEGER_LSTM_OPERAND_COUNT; i++) {
    if (!(INTEGER_LSTM_MATRICES & BIT(i)) || !step->operands[i])
      continue;
    Packing packing = integer_lstm_packing(&step->operands[i]->type);
    fits = packing_equals(step->operands[i]->packing, &packing);
  }
  return fits;
}

static CellScale cell_scale(double scale) {
  FixedPoint fixed = fixed_point_from_scale(scale);
  return (CellScale){fixed.multiplier, fixed.shift};
}

static void fill_scales(CellScale *scales, Floats numbers) {
  for (int gate = 0; gate < numbers.count; gate++)
    scales[gate] = cell_scale(numbers.items[gate]);
}

static IntegerCell describe_cell(const IntegerLstmAttributes *attributes, const Type *weights) {
  int32_t clip = (int32_t)attributes->cell_clip;
  IntegerCell cell = {.gates = (int)weights->dims[0],
                      .cells = weights->dims[1],
                      .state_bits = (int)attributes->cell_bits,
                      .lowest_state = clip ? -clip : INT16_MIN,
                      .highest_state = clip ? clip : INT16_MAX,
                      .gated_scale = cell_scale(attributes->gated_scale),
                      .gated_zero = (int32_t)attributes->gated_zero};
  fill_scales(cell.input_scales, attributes->input_scales);
  fill_scales(cell.hidden_scales, attributes->hidden_scales);
  fill_scales(cell.peephole_scales, attributes->peephole_scales);
  fill_scales(cell.norm_scales, attributes->norm_scales);
  return cell;
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  IntegerLstm *lstm = step->state;
  const IntegerLstmAttributes *attributes = step->node->attributes;
  const Type *weights = &step->operands[INTEGER_LSTM_WEIGHTS]->type;
  lstm->products = INTEGER_SELECT(integer_matrix_kernels, machine);
  lstm->kernels = ISA_SELECT(integer_cell_kernels, machine->isa);
  lstm->cell = describe_cell(attributes, weights);
  const IntegerCell *cell = &lstm->cell;
  int32_t clip = (int32_t)attributes->projection_clip;
  lstm->projection =
      (ByteScaling){cell_scale(attributes->projection_scale), (int32_t)attributes->hidden_zero,
                    clip ? -clip : INT8_MIN, clip ? clip : INT8_MAX};
  lstm->outputs = step->operands[INTEGER_LSTM_HIDDEN_WEIGHTS]->type.dims[2];
  lstm->sums_stride =
      round_up(max_int(cell->gates * cell->cells, lstm->outputs), PANEL_WIDTH) + PANEL_WIDTH;
  int64_t deepest = max_int(max_int(weights->dims[2], cell->cells), lstm->outputs);
  size_t state_bytes = (size_t)round_up(cell->cells, PANEL_WIDTH) * sizeof(int32_t);
  step_reserve(step, lstm->products->scratch_size(HOISTED_STEPS, deepest));
  lstm->sums_offset =
      step_reserve(step, (size_t)((HOISTED_STEPS + 1) * lstm->sums_stride) * sizeof(int32_t));
  lstm->state_offset = step_reserve(step, state_bytes);
  lstm->activations_offset = step_reserve(step, (size_t)cell->gates * state_bytes);
  lstm->gated_offset = step_reserve(step, state_bytes);
  step->variant = lstm->products->name;
  int64_t projected = step->operands[INTEGER_LSTM_PROJECTION] ? lstm->outputs : 0;
  step->flops =
      2.0 * (double)type_span(&step->results[RECURRENT_SEQUENCE]->type, 0, 2) *
      (double)(cell->cells * (cell->gates * (weights->dims[2] + lstm->outputs) + projected));
}

typedef struct {
  const int8_t *data;
  int64_t count, stride, zero_point;
} Rows;

static const void *data_of(const Step *step, int operand) {
  return step->operands[operand] ? step->operands[operand]->data : NULL;
}

static void multiply(const Step *step, int operand, Rows rows, const int32_t *bias, void *scratch,
                     int32_t *sums) {
  const IntegerLstm *lstm = step->state;
  const int8_t *weights = step->operands[operand]->data;
  int64_t depth = type_dim(&step->operands[operand]->type, -1);
  int64_t columns = step->operands[operand]->packing->columns;
  uint8_t zero_point = (uint8_t)rows.zero_point;
  ByteWindows windows = byte_matrix(rows.data, rows.count, rows.stride, depth);
  windows.flip = SIGNED_FLIP;
  windows.zero_points = &zero_point;
  IntegerEpilogue epilogue = {.result_stride = lstm->sums_stride, .gives_sums = true};
  epilogue.result = sums;
  epilogue.bias = bias;
  const int8_t *end = weights + round_up(columns, PANEL_WIDTH) * round_up(depth, DEPTH_UNIT);
  lstm->products->multiply(&(IntegerProduct){{&windows, &epilogue, 0, rows.count, 0, columns},
                                             depth,
                                             weights,
                                             (const int32_t *)end,
                                             weights},
                           scratch);
}

static void compute_gate(const Step *step, const IntegerCell *cell, int gate) {
  const IntegerCellKernels *kernels = ((const IntegerLstm *)step->state)->kernels;
  const IntegerLstmAttributes *attributes = step->node->attributes;
  kernels->add_gate(cell, gate);
  if (cell->norm_weights) {
    CellMoments moments = kernels->measure_gate(cell, gate);
    FixedNorm norm = fixed_point_norm(moments.total, (uint64_t)moments.squares, cell->cells,
                                      attributes->norm_scales.items[gate]);
    CellScale inverse = {norm.inverse_deviation.multiplier, norm.inverse_deviation.shift};
    kernels->normalize_gate(cell, gate, norm.mean, inverse);
  }
  kernels->activate_gate(cell, gate);
}

// From both halves of the gates to the new state.
static void advance(const Step *step, const IntegerCell *cell, char *scratch, int8_t *hidden) {
  const IntegerLstm *lstm = step->state;
  for (int gate = 0; gate < cell->gates - 1; gate++)
    compute_gate(step, cell, gate);
  lstm->kernels->update(cell);
  compute_gate(step, cell, cell->gates - 1);
  bool projects = step->operands[INTEGER_LSTM_PROJECTION];
  int8_t *gated = projects ? (int8_t *)(scratch + lstm->gated_offset) : hidden;
  lstm->kernels->show(cell, gated);
  if (!projects)
    return;
  int32_t *sums = (int32_t *)(scratch + lstm->sums_offset);
  multiply(step, INTEGER_LSTM_PROJECTION, (Rows){gated, 1, 0, cell->gated_zero},
           data_of(step, INTEGER_LSTM_PROJECTION_BIAS), scratch, sums);
  lstm->kernels->finish_bytes(&lstm->projection, sums, lstm->outputs, hidden);
}

// A sequence's row of the initial or final state.
static void *state_row(const View *view, int64_t sequence) {
  int64_t row = view->type.dims[0] == 1 ? 0 : sequence;
  return (char *)view->data + (size_t)(row * view->type.dims[1]) * dtype_size(view->type.dtype);
}

static void run_sequence(const Step *step, char *scratch, int64_t sequence) {
  const IntegerLstm *lstm = step->state;
  const IntegerLstmAttributes *attributes = step->node->attributes;
  const Type *input = &step->operands[INTEGER_LSTM_INPUT]->type;
  int64_t steps = input->dims[attributes->batch_major];
  int64_t row = attributes->batch_major ? sequence * steps : sequence;
  int64_t row_step = attributes->batch_major ? 1 : input->dims[1];
  int32_t *sums = (int32_t *)(scratch + lstm->sums_offset);
  IntegerCell cell = lstm->cell;
  cell.hidden_sums = sums;
  cell.peepholes = data_of(step, INTEGER_LSTM_PEEPHOLES);
  cell.norm_weights = data_of(step, INTEGER_LSTM_NORM_WEIGHTS);
  cell.norm_bias = data_of(step, INTEGER_LSTM_BIAS);
  cell.state = (int32_t *)(scratch + lstm->state_offset);
  cell.activations = (int32_t *)(scratch + lstm->activations_offset);
  const int16_t *initial = state_row(step->operands[INTEGER_LSTM_CELL], sequence);
  for (int64_t i = 0; i < round_up(cell.cells, PANEL_WIDTH); i++)
    cell.state[i] = i < cell.cells ? initial[i] : 0;
  int8_t *hidden = state_row(step->operands[INTEGER_LSTM_HIDDEN], sequence);
  for (int64_t time = 0; time < steps; time++, row += row_step) {
    const int8_t *x =
        (const int8_t *)step->operands[INTEGER_LSTM_INPUT]->data + row * input->dims[2];
    if (time % HOISTED_STEPS == 0)
      multiply(step, INTEGER_LSTM_WEIGHTS,
               (Rows){x, min_int(HOISTED_STEPS, steps - time), row_step * input->dims[2],
                      attributes->input_zero},
               cell.norm_weights ? NULL : cell.norm_bias, scratch, sums + lstm->sums_stride);
    multiply(step, INTEGER_LSTM_HIDDEN_WEIGHTS, (Rows){hidden, 1, 0, attributes->hidden_zero}, NULL,
             scratch, sums);
    cell.input_sums = sums + (1 + time % HOISTED_STEPS) * lstm->sums_stride;
    hidden = (int8_t *)step->results[RECURRENT_SEQUENCE]->data + row * lstm->outputs;
    advance(step, &cell, scratch, hidden);
  }
  memcpy(state_row(step->results[RECURRENT_FINAL_HIDDEN], sequence), hidden, (size_t)lstm->outputs);
  int16_t *last = state_row(step->results[LSTM_FINAL_CELL], sequence);
  for (int64_t i = 0; i < cell.cells; i++)
    last[i] = (int16_t)cell.state[i];
}

static Status run(const Step *step, const StepContext *context) {
  for (int64_t sequence = 0; sequence < step->results[LSTM_FINAL_CELL]->type.dims[0]; sequence++)
    run_sequence(step, context->scratch, sequence);
  return STATUS_OK;
}

const StepKind integer_lstm_step = {
    .name = "integer_lstm",
    .state_size = sizeof(IntegerLstm),
    .packed_operands = INTEGER_LSTM_MATRICES,
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
