// LSTM, GRU and plain recurrent layers, one sequence and direction at a time.
#include "ir/recurrent.h"
#include "interp/evaluate.h"

#include <math.h>

typedef struct {
  const RecurrentAttributes *attributes;
  Tensor *const *operands;
  RecurrentSizes sizes;
  const Tensor *mask; // or NULL
  int64_t direction;
  double *gates, *hidden, *cell;
  double *temporary; // one number for each cell
} Layer;

// Element `index` of this direction's part of an operand, or 0 if the operand is absent.
static double parameter(const Layer *layer, int operand, int64_t index) {
  const Tensor *tensor = layer->operands[operand];
  return tensor ? tensor_get(tensor, layer->direction * tensor->type.dims[1] + index) : 0;
}

// The product of a row of this direction's matrix and a vector.
static double row_product(const Layer *layer, int operand, int64_t row, const double *vector) {
  const Tensor *matrix = layer->operands[operand];
  int64_t columns = matrix->type.dims[2];
  int64_t start = (layer->direction * matrix->type.dims[1] + row) * columns;
  double sum = 0;
  for (int64_t i = 0; i < columns; i++)
    sum += tensor_get(matrix, start + i) * vector[i];
  return sum;
}

static double clipped(double value, double limit) {
  return limit > 0 && fabs(value) > limit ? copysign(limit, value) : value;
}

static double activated(const Layer *layer, Activation activation, double value) {
  return activation_apply(activation, clipped(value, layer->attributes->gate_clip));
}

static void add_recurrence(Layer *layer, int64_t rows) {
  for (int64_t row = 0; row < rows; row++)
    layer->gates[row] += row_product(layer, RECURRENT_WEIGHTS, row, layer->hidden);
}

static void normalize_gate(const Layer *layer, int64_t gate) {
  int64_t cells = layer->sizes.cells;
  double *values = layer->gates + gate * cells;
  double mean = 0;
  double variance = 0;
  for (int64_t i = 0; i < cells; i++)
    mean += values[i] / (double)cells;
  for (int64_t i = 0; i < cells; i++)
    variance += (values[i] - mean) * (values[i] - mean) / (double)cells;
  for (int64_t i = 0; i < cells; i++)
    values[i] = (values[i] - mean) / sqrt(variance + layer->attributes->epsilon) *
                    parameter(layer, LSTM_NORM_SCALE, gate * cells + i) +
                parameter(layer, LSTM_NORM_BIAS, gate * cells + i);
}

// Takes one gate from its linear part to its value. The candidate is the last gate but one.
static const double *finish_gate(const Layer *layer, int64_t gate) {
  int64_t cells = layer->sizes.cells;
  int64_t candidate = layer->sizes.gates - 2;
  double *values = layer->gates + gate * cells;
  if (gate != candidate && layer->operands[LSTM_PEEPHOLES])
    for (int64_t i = 0; i < cells; i++)
      values[i] +=
          parameter(layer, LSTM_PEEPHOLES, min_int(gate, candidate) * cells + i) * layer->cell[i];
  if (layer->operands[LSTM_NORM_SCALE])
    normalize_gate(layer, gate);
  for (int64_t i = 0; i < cells; i++)
    values[i] =
        activated(layer, gate == candidate ? layer->attributes->candidate : layer->attributes->gate,
                  values[i]);
  return values;
}

static void lstm_step(Layer *layer) {
  const RecurrentAttributes *attributes = layer->attributes;
  const RecurrentSizes *sizes = &layer->sizes;
  Coupling coupling = attributes->coupling;
  add_recurrence(layer, sizes->gates * sizes->cells);
  const double *first = finish_gate(layer, 0);
  const double *second = coupling == COUPLING_NONE ? finish_gate(layer, 1) : first;
  const double *candidate = finish_gate(layer, sizes->gates - 2);
  for (int64_t i = 0; i < sizes->cells; i++) {
    double input = coupling == COUPLING_INPUT_FROM_FORGET ? 1 - first[i] : first[i];
    double forget = coupling == COUPLING_FORGET_FROM_INPUT ? 1 - second[i] : second[i];
    layer->cell[i] = clipped(forget * layer->cell[i] + input * candidate[i], attributes->cell_clip);
  }
  const double *output = finish_gate(layer, sizes->gates - 1);
  double *shown = layer->operands[LSTM_PROJECTION] ? layer->temporary : layer->hidden;
  for (int64_t i = 0; i < sizes->cells; i++)
    shown[i] = output[i] * activation_apply(attributes->output, layer->cell[i]);
  for (int64_t i = 0; i < sizes->outputs && layer->operands[LSTM_PROJECTION]; i++)
    layer->hidden[i] = clipped(row_product(layer, LSTM_PROJECTION, i, shown) +
                                   parameter(layer, LSTM_PROJECTION_BIAS, i),
                               attributes->projection_clip);
}

static void gru_step(Layer *layer) {
  const RecurrentAttributes *attributes = layer->attributes;
  int64_t cells = layer->sizes.cells;
  const double *update = layer->gates;
  const double *reset = layer->gates + cells;
  bool late_reset = attributes->linear_before_reset;
  add_recurrence(layer, 2 * cells);
  for (int64_t i = 0; i < 2 * cells; i++)
    layer->gates[i] = activated(layer, attributes->gate, layer->gates[i]);
  for (int64_t i = 0; i < cells; i++)
    layer->temporary[i] = late_reset ? layer->hidden[i] : reset[i] * layer->hidden[i];
  for (int64_t i = 0; i < cells; i++) {
    double recurrence = row_product(layer, RECURRENT_WEIGHTS, 2 * cells + i, layer->temporary) +
                        parameter(layer, GRU_CANDIDATE_BIAS, i);
    double candidate =
        activated(layer, attributes->candidate,
                  layer->gates[2 * cells + i] + (late_reset ? reset[i] : 1) * recurrence);
    layer->hidden[i] = (1 - update[i]) * candidate + update[i] * layer->hidden[i];
  }
}

static void rnn_step(Layer *layer) {
  add_recurrence(layer, layer->sizes.cells);
  for (int64_t i = 0; i < layer->sizes.cells; i++)
    layer->hidden[i] = activated(layer, layer->attributes->candidate, layer->gates[i]);
}

// Row `row` of a tensor whose rows have `count` elements; zeros if the tensor is absent.
static void read_row(const Tensor *tensor, int64_t row, int64_t count, double *values) {
  for (int64_t i = 0; i < count; i++)
    values[i] = tensor ? tensor_get(tensor, row * count + i) : 0;
}

static void read_state(const Layer *layer, int operand, int64_t sequence, int64_t count,
                       double *values) {
  const Tensor *state = layer->operands[operand];
  int64_t rows = state ? state->type.dims[1] : 1;
  read_row(state, layer->direction * rows + sequence % rows, count, values);
}

// NULL values are zeros.
static void write_row(Tensor *tensor, int64_t row, int64_t count, const double *values) {
  for (int64_t i = 0; i < count; i++)
    tensor_set(tensor, row * count + i, values ? values[i] : 0);
}

static void run_sequence(const Evaluation *evaluation, Layer *layer, int64_t sequence,
                         int64_t length) {
  const RecurrentSizes *sizes = &layer->sizes;
  Op op = evaluation->node->op;
  bool reverse = layer->direction == 1 || layer->attributes->direction == DIRECTION_REVERSE;
  int64_t state_row = layer->direction * sizes->batch + sequence;
  read_state(layer, RECURRENT_HIDDEN, sequence, sizes->outputs, layer->hidden);
  if (op == OP_LSTM)
    read_state(layer, LSTM_CELL, sequence, sizes->cells, layer->cell);
  for (int64_t step = 0; step < sizes->steps; step++) {
    int64_t time = reverse ? sizes->steps - 1 - step : step;
    int64_t position = layer->attributes->batch_major ? sequence * sizes->steps + time
                                                      : time * sizes->batch + sequence;
    int64_t row = position * sizes->directions + layer->direction;
    if (layer->mask ? tensor_get_int(layer->mask, time * sizes->batch + sequence) : time < length) {
      read_row(layer->operands[RECURRENT_GATES], row, sizes->gates * sizes->cells, layer->gates);
      (op == OP_LSTM ? lstm_step : op == OP_GRU ? gru_step : rnn_step)(layer);
    }
    write_row(evaluation->results[RECURRENT_SEQUENCE], row, sizes->outputs,
              time < length ? layer->hidden : NULL);
  }
  write_row(evaluation->results[RECURRENT_FINAL_HIDDEN], state_row, sizes->outputs, layer->hidden);
  if (op == OP_LSTM)
    write_row(evaluation->results[LSTM_FINAL_CELL], state_row, sizes->cells, layer->cell);
}

Status evaluate_recurrent(Evaluation *evaluation) {
  Tensor *const *operands = evaluation->operands;
  RecurrentSizes sizes = recurrent_sizes(evaluation->node, &operands[RECURRENT_GATES]->type,
                                         &operands[RECURRENT_WEIGHTS]->type);
  if (sizes.cells == 0 && sizes.outputs == 0)
    return STATUS_OK;
  Layer layer = {
      .attributes = evaluation->node->attributes,
      .operands = operands,
      .sizes = sizes,
      .gates = ARENA_ARRAY(evaluation->scratch, double, (size_t)(sizes.gates * sizes.cells)),
      .hidden = ARENA_ARRAY(evaluation->scratch, double, (size_t)sizes.outputs),
      .cell = ARENA_ARRAY(evaluation->scratch, double, (size_t)sizes.cells),
      .temporary = ARENA_ARRAY(evaluation->scratch, double, (size_t)sizes.cells),
  };
  const Tensor *lengths = operands[RECURRENT_LENGTHS];
  layer.mask = lengths && recurrent_is_mask(&lengths->type) ? lengths : NULL;
  for (int64_t sequence = 0; sequence < sizes.batch; sequence++) {
    int64_t length = lengths && !layer.mask ? tensor_get_int(lengths, sequence) : sizes.steps;
    TRY(recurrent_check_length(length, sizes.steps));
    for (layer.direction = 0; layer.direction < sizes.directions; layer.direction++)
      run_sequence(evaluation, &layer, sequence, length);
  }
  return STATUS_OK;
}
