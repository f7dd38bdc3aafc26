#include "interp/evaluate.h"
#include "interp/fixed_point.h"

#include <string.h>

#define GATE_BITS 12
#define MOST_GATES 4

typedef struct {
  FixedPoint input, hidden, peephole, norm;
} GateScales;

typedef struct {
  const IntegerLstmAttributes *attributes;
  const void *operands[INTEGER_LSTM_OPERAND_COUNT];
  int gates;
  int64_t depth, cells, outputs;
  GateScales scales[MOST_GATES];
  FixedPoint gated_scale, projection_scale;
  int16_t *sums; // [gates, cells]
  int8_t *gated; // [cells]
} Layer;

static int16_t to_short(int64_t x) {
  return (int16_t)clamp_int(x, INT16_MIN, INT16_MAX);
}

static int8_t to_byte(int64_t x) {
  return (int8_t)clamp_int(x, INT8_MIN, INT8_MAX);
}

static int64_t clipped(int64_t x, int64_t limit) {
  return limit ? clamp_int(x, -limit, limit) : x;
}

// Sums wrap at 32 bits.
static int64_t scaled_product(const int8_t *weights, const int8_t *x, int64_t count, int64_t zero,
                              int32_t bias, FixedPoint scale) {
  uint32_t sum = (uint32_t)bias;
  for (int64_t i = 0; i < count; i++)
    sum += (uint32_t)(weights[i] * (int16_t)(x[i] - zero));
  return fixed_point_multiply((int32_t)sum, scale);
}

static void normalize(const Layer *layer, int gate, int16_t *sums) {
  int64_t cells = layer->cells;
  const int16_t *weights =
      (const int16_t *)layer->operands[INTEGER_LSTM_NORM_WEIGHTS] + gate * cells;
  const int32_t *bias = (const int32_t *)layer->operands[INTEGER_LSTM_BIAS] + gate * cells;
  int64_t total = 0;
  uint64_t squares = 0;
  for (int64_t i = 0; i < cells; i++) {
    total += sums[i];
    squares += (uint64_t)(sums[i] * sums[i]);
  }
  FixedNorm norm =
      fixed_point_norm(total, squares, cells, layer->attributes->norm_scales.items[gate]);
  for (int64_t i = 0; i < cells; i++) {
    int64_t normal =
        fixed_point_multiply(sums[i] * (1 << FIXED_NORM_BITS) - norm.mean, norm.inverse_deviation);
    int64_t weighted = shift_rounding(normal * weights[i] + bias[i], FIXED_NORM_BITS);
    sums[i] = to_short(fixed_point_multiply((int32_t)weighted, layer->scales[gate].norm));
  }
}

// What a gate's activation is applied to.
static const int16_t *gate_sums(const Layer *layer, int gate, const int8_t *x, const int8_t *hidden,
                                const int16_t *cell) {
  const IntegerLstmAttributes *attributes = layer->attributes;
  const GateScales *scales = &layer->scales[gate];
  const int8_t *weights = layer->operands[INTEGER_LSTM_WEIGHTS];
  const int8_t *hidden_weights = layer->operands[INTEGER_LSTM_HIDDEN_WEIGHTS];
  const int32_t *bias = layer->operands[INTEGER_LSTM_BIAS];
  const int16_t *peepholes =
      gate == layer->gates - 2 ? NULL : layer->operands[INTEGER_LSTM_PEEPHOLES];
  bool normalized = layer->operands[INTEGER_LSTM_NORM_WEIGHTS];
  int16_t *sums = layer->sums + gate * layer->cells;
  for (int64_t i = 0; i < layer->cells; i++) {
    int64_t row = gate * layer->cells + i;
    sums[i] =
        to_short(scaled_product(weights + row * layer->depth, x, layer->depth,
                                attributes->input_zero, normalized ? 0 : bias[row], scales->input));
    sums[i] = to_short(sums[i] + scaled_product(hidden_weights + row * layer->outputs, hidden,
                                                layer->outputs, attributes->hidden_zero, 0,
                                                scales->hidden));
    if (peepholes) {
      int weight = peepholes[gate == layer->gates - 1 ? row - layer->cells : row];
      sums[i] = to_short(sums[i] + fixed_point_multiply(weight * cell[i], scales->peephole));
    }
  }
  if (normalized && layer->cells)
    normalize(layer, gate, sums);
  return sums;
}

static void update_cell(const Layer *layer, const int8_t *x, const int8_t *hidden, int16_t *cell) {
  const int16_t *inputs = layer->gates == MOST_GATES ? gate_sums(layer, 0, x, hidden, cell) : NULL;
  const int16_t *forgets = gate_sums(layer, layer->gates - 3, x, hidden, cell);
  const int16_t *candidates = gate_sums(layer, layer->gates - 2, x, hidden, cell);
  for (int64_t i = 0; i < layer->cells; i++) {
    int64_t forget = fixed_point_sigmoid(forgets[i], GATE_BITS);
    int64_t input = inputs ? fixed_point_sigmoid(inputs[i], GATE_BITS) : INT16_MAX - forget;
    int64_t added = shift_rounding(input * fixed_point_tanh(candidates[i], GATE_BITS),
                                   30 - (int)layer->attributes->cell_bits);
    cell[i] = to_short(
        clipped(shift_rounding(forget * cell[i], 15) + added, layer->attributes->cell_clip));
  }
}

static void update_hidden(const Layer *layer, const int8_t *x, int8_t *hidden,
                          const int16_t *cell) {
  const IntegerLstmAttributes *attributes = layer->attributes;
  const int8_t *projection = layer->operands[INTEGER_LSTM_PROJECTION];
  const int32_t *bias = layer->operands[INTEGER_LSTM_PROJECTION_BIAS];
  const int16_t *sums = gate_sums(layer, layer->gates - 1, x, hidden, cell);
  int8_t *gated = projection ? layer->gated : hidden;
  for (int64_t i = 0; i < layer->cells; i++) {
    int product = fixed_point_sigmoid(sums[i], GATE_BITS) *
                  fixed_point_tanh(cell[i], (int)attributes->cell_bits);
    gated[i] = to_byte(fixed_point_multiply(product, layer->gated_scale) + attributes->gated_zero);
  }
  for (int64_t i = 0; projection && i < layer->outputs; i++) {
    int64_t sum =
        scaled_product(projection + i * layer->cells, gated, layer->cells, attributes->gated_zero,
                       bias ? bias[i] : 0, layer->projection_scale);
    hidden[i] = to_byte(clipped(sum + attributes->hidden_zero, attributes->projection_clip));
  }
}

static GateScales scales_of_gate(const IntegerLstmAttributes *attributes, int gate) {
  GateScales scales = {fixed_point_from_scale(attributes->input_scales.items[gate]),
                       fixed_point_from_scale(attributes->hidden_scales.items[gate])};
  if (attributes->peephole_scales.count)
    scales.peephole = fixed_point_from_scale(attributes->peephole_scales.items[gate]);
  if (attributes->norm_scales.count)
    scales.norm = fixed_point_from_scale(attributes->norm_scales.items[gate]);
  return scales;
}

static Layer layer_of(const Evaluation *evaluation) {
  const IntegerLstmAttributes *attributes = evaluation->node->attributes;
  const Type *weights = &evaluation->operands[INTEGER_LSTM_WEIGHTS]->type;
  Layer layer = {.attributes = attributes,
                 .gates = attributes->input_scales.count,
                 .depth = weights->dims[2],
                 .cells = weights->dims[1],
                 .outputs = evaluation->results[RECURRENT_SEQUENCE]->type.dims[2],
                 .gated_scale = fixed_point_from_scale(attributes->gated_scale),
                 .projection_scale = fixed_point_from_scale(attributes->projection_scale)};
  for (int i = 0; i < INTEGER_LSTM_OPERAND_COUNT; i++)
    layer.operands[i] = evaluation->operands[i] ? evaluation->operands[i]->data : NULL;
  for (int gate = 0; gate < layer.gates; gate++)
    layer.scales[gate] = scales_of_gate(attributes, gate);
  layer.sums = ARENA_ARRAY(evaluation->scratch, int16_t, (size_t)(layer.gates * layer.cells));
  layer.gated = ARENA_ARRAY(evaluation->scratch, int8_t, (size_t)layer.cells);
  return layer;
}

// A sequence's row of the final state, filled with the initial one.
static void *start_state(const Tensor *initial, Tensor *final, int64_t sequence) {
  size_t size = (size_t) final->type.dims[1] * dtype_size(final->type.dtype);
  size_t row = initial->type.dims[0] == 1 ? 0 : (size_t)sequence;
  return memcpy((char *) final->data + (size_t)sequence * size,
                (const char *)initial->data + row * size, size);
}

Status evaluate_integer_lstm(Evaluation *evaluation) {
  Tensor *const *operands = evaluation->operands;
  Tensor *const *results = evaluation->results;
  Layer layer = layer_of(evaluation);
  bool batch_major = layer.attributes->batch_major;
  int64_t steps = operands[INTEGER_LSTM_INPUT]->type.dims[batch_major];
  int64_t batch = operands[INTEGER_LSTM_INPUT]->type.dims[!batch_major];
  for (int64_t sequence = 0; sequence < batch && layer.cells + layer.outputs; sequence++) {
    int8_t *hidden =
        start_state(operands[INTEGER_LSTM_HIDDEN], results[RECURRENT_FINAL_HIDDEN], sequence);
    int16_t *cell = start_state(operands[INTEGER_LSTM_CELL], results[LSTM_FINAL_CELL], sequence);
    for (int64_t step = 0; step < steps; step++) {
      int64_t row = batch_major ? sequence * steps + step : step * batch + sequence;
      const int8_t *x = (const int8_t *)operands[INTEGER_LSTM_INPUT]->data + row * layer.depth;
      update_cell(&layer, x, hidden, cell);
      update_hidden(&layer, x, hidden, cell);
      memcpy((int8_t *)results[RECURRENT_SEQUENCE]->data + row * layer.outputs, hidden,
             (size_t)layer.outputs);
    }
  }
  return STATUS_OK;
}
