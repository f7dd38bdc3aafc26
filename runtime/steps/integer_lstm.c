// The integer LSTM without peepholes, layer norm or projection, on one thread. The input's half of
// the gates is one product for several steps at a time.
#include "runtime/steps/integer_linear.h"

#include <string.h>

#define HOISTED_STEPS 48

typedef struct {
  const IntegerMatrixKernels *products;
  const IntegerCellKernels *kernels;
  IntegerCell cell;
  int64_t columns, sums_stride;
  size_t sums_offset, state_offset, activations_offset;
} IntegerLstm;

Packing integer_lstm_packing(const Type *weights) {
  return (Packing){.groups = 1,
                   .columns = weights->dims[0] * weights->dims[1],
                   .panel_width = PANEL_WIDTH,
                   .depth_unit = DEPTH_UNIT,
                   .sums = true};
}

bool integer_lstm_is_plain(const Node *node) {
  bool is_plain = node->op == OP_INTEGER_LSTM;
  for (int i = INTEGER_LSTM_PEEPHOLES; is_plain && i < INTEGER_LSTM_OPERAND_COUNT; i++)
    is_plain = !node->operands[i];
  return is_plain;
}

static bool accepts(const Step *step) {
  bool fits = integer_lstm_is_plain(step->node);
  for (int i = INTEGER_LSTM_WEIGHTS; fits && i <= INTEGER_LSTM_HIDDEN_WEIGHTS; i++) {
    Packing packing = integer_lstm_packing(&step->operands[i]->type);
    fits = packing_equals(step->operands[i]->packing, &packing);
  }
  return fits;
}

static CellScale cell_scale(double scale) {
  FixedPoint fixed = fixed_point_from_scale(scale);
  return (CellScale){fixed.multiplier, fixed.shift};
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  IntegerLstm *lstm = step->state;
  const IntegerLstmAttributes *attributes = step->node->attributes;
  const Type *weights = &step->operands[INTEGER_LSTM_WEIGHTS]->type;
  lstm->products = INTEGER_SELECT(integer_matrix_kernels, machine);
  lstm->kernels = ISA_SELECT(integer_cell_kernels, machine->isa);
  int32_t clip = (int32_t)attributes->cell_clip;
  IntegerCell *cell = &lstm->cell;
  *cell = (IntegerCell){.gates = (int)weights->dims[0],
                        .cells = weights->dims[1],
                        .state_bits = (int)attributes->cell_bits,
                        .lowest_state = clip ? -clip : INT16_MIN,
                        .highest_state = clip ? clip : INT16_MAX,
                        .gated_scale = cell_scale(attributes->gated_scale),
                        .gated_zero = (int32_t)attributes->gated_zero};
  for (int gate = 0; gate < cell->gates; gate++) {
    cell->input_scales[gate] = cell_scale(attributes->input_scales.items[gate]);
    cell->hidden_scales[gate] = cell_scale(attributes->hidden_scales.items[gate]);
  }
  lstm->columns = cell->gates * cell->cells;
  lstm->sums_stride = round_up(lstm->columns, PANEL_WIDTH) + PANEL_WIDTH;
  size_t state_bytes = (size_t)round_up(cell->cells, PANEL_WIDTH) * sizeof(int32_t);
  step_reserve(step,
               lstm->products->scratch_size(HOISTED_STEPS, max_int(weights->dims[2], cell->cells)));
  lstm->sums_offset =
      step_reserve(step, (size_t)((HOISTED_STEPS + 1) * lstm->sums_stride) * sizeof(int32_t));
  lstm->state_offset = step_reserve(step, state_bytes);
  lstm->activations_offset = step_reserve(step, (size_t)cell->gates * state_bytes);
  step->variant = lstm->products->name;
  step->flops = 2.0 * (double)type_count(&step->results[RECURRENT_SEQUENCE]->type) * cell->gates *
                (double)(weights->dims[2] + cell->cells);
}

typedef struct {
  const int8_t *data;
  int64_t count, stride, zero_point;
} Rows;

static void multiply(const Step *step, int operand, Rows rows, void *scratch, int32_t *sums) {
  const IntegerLstm *lstm = step->state;
  const int8_t *weights = step->operands[operand]->data;
  int64_t depth = step->operands[operand]->type.dims[2];
  DepthwiseAxis single = {1, 1, 1, 1, 1};
  ByteWindows windows = {
      .is_matrix = true,
      .axes = {single, single, {rows.count, rows.count, 1, 1, 1}},
      .strides = {0, 0, rows.stride},
      .channels = depth,
      .data = (const uint8_t *)rows.data,
      .end = (const uint8_t *)rows.data + (rows.count - 1) * rows.stride + depth,
      .flip = SIGNED_FLIP,
      .zero_points = &(uint8_t){(uint8_t)rows.zero_point},
      .entry_rows = rows.count,
  };
  IntegerEpilogue epilogue = {.result_stride = lstm->sums_stride, .gives_sums = true};
  epilogue.result = sums;
  if (operand == INTEGER_LSTM_WEIGHTS)
    epilogue.bias = step->operands[INTEGER_LSTM_BIAS]->data;
  const int8_t *end = weights + round_up(lstm->columns, PANEL_WIDTH) * round_up(depth, DEPTH_UNIT);
  lstm->products->multiply(&(IntegerProduct){{&windows, &epilogue, 0, rows.count, 0, lstm->columns},
                                             depth,
                                             weights,
                                             (const int32_t *)end,
                                             weights},
                           scratch);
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
               scratch, sums + lstm->sums_stride);
    multiply(step, INTEGER_LSTM_HIDDEN_WEIGHTS, (Rows){hidden, 1, 0, attributes->hidden_zero},
             scratch, sums);
    cell.input_sums = sums + (1 + time % HOISTED_STEPS) * lstm->sums_stride;
    hidden = (int8_t *)step->results[RECURRENT_SEQUENCE]->data + row * cell.cells;
    lstm->kernels->advance(&cell, hidden);
  }
  memcpy(state_row(step->results[RECURRENT_FINAL_HIDDEN], sequence), hidden, (size_t)cell.cells);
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
    .packed_operands = BIT(INTEGER_LSTM_WEIGHTS) | BIT(INTEGER_LSTM_HIDDEN_WEIGHTS),
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
