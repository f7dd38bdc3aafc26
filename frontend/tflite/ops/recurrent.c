// LSTMs, plain recurrent layers and SVDF. Their state is in variable tensors among their inputs.
#include "frontend/common/diagonals.h"
#include "frontend/common/gates.h"
#include "frontend/common/shapes.h"
#include "frontend/tflite/ops/lstm.h"
#include "frontend/tflite/quantization.h"

#define NORM_EPSILON 1e-8

// One direction of a layer. Positions are among the node's inputs, and 0 where there is none.
typedef struct {
  Value *x; // [T, B, I], or [B, T, I]
  int weights, state, norm_weights;
  int auxiliary, auxiliary_weights; // a second input
  RecurrentAttributes attributes;
} Layer;

// [B, size] as [1, B, size].
static Value *as_state(Builder *builder, Value *state, Value *size) {
  return BUILD_RESHAPE(builder, state, build_ints(builder, INTS(1, -1)), size);
}

static Value *project(Builder *builder, Value *x, Value *weights, Value *bias) {
  return BUILD(builder, OP_MATMUL, &(MatmulAttributes){.transpose_weights = true}, x, weights,
               bias);
}

static bool all_present(TfliteNode *node, int first, int end) {
  for (int i = first; i < end; i++)
    if (!node->inputs[i])
      builder_fail(node->builder, "input %d is missing", i);
  return !node->builder->error;
}

// The gates of a run of inputs as one matrix. A coupled layer has no input gate.
static Value *gate_matrix(TfliteNode *node, int first, bool coupled, bool leading_axis) {
  Value *matrices[GATE_COUNT];
  if (!all_present(node, first + coupled, first + GATE_COUNT))
    return node->inputs[0];
  for (int gate = coupled; gate < GATE_COUNT; gate++) {
    matrices[gate] = node->inputs[first + gate];
    if (matrices[gate]->type.rank == 1)
      matrices[gate] = build_diagonal_matrix(node->builder,
                                             tflite_expand_weights(node->builder, matrices[gate]));
  }
  return tflite_stack_weights(node->builder, matrices + coupled, GATE_COUNT - coupled,
                              leading_axis);
}

// An integer bias keeps its stated scale here.
static Value *real_vector(TfliteNode *node, int input) {
  Value *x = node->inputs[input];
  if (x && dtype_is_integer(x->type.dtype))
    x = tflite_dequantize(node->builder, x, &node->input_tensors[input]->quantization);
  return tflite_expand_weights(node->builder, x);
}

// The same for a run of `count` vectors, or NULL if the last is absent.
static Value *gate_vector(TfliteNode *node, int first, int count, bool coupled) {
  Value *vectors[GATE_COUNT];
  if (!node->inputs[first + count - 1] || !all_present(node, first + coupled, first + count))
    return NULL;
  for (int gate = coupled; gate < count; gate++)
    vectors[gate] = real_vector(node, first + gate);
  return build_concat(node->builder, vectors + coupled, count - coupled, 0);
}

static Value *for_direction(Builder *builder, Value *x) {
  return x ? build_unsqueeze(builder, x, INTS(0)) : NULL;
}

static RecurrentAttributes lstm_attributes(TfliteNode *node, bool batch_major) {
  Activation activation = tflite_activation(node, LSTM_OPTION_ACTIVATION);
  return (RecurrentAttributes){.batch_major = batch_major,
                               .gate = {FUNCTION_SIGMOID},
                               .candidate = activation,
                               .output = activation,
                               .cell_clip = flat_float(node->options, LSTM_OPTION_CELL_CLIP),
                               .projection_clip =
                                   flat_float(node->options, LSTM_OPTION_PROJECTION_CLIP)};
}

// `operands` has the weights. The state is `hidden` and `cell`, whose new values replace them.
static Value *run_lstm(Builder *builder, const RecurrentAttributes *attributes, Value **operands,
                       Value **hidden, Value **cell) {
  Value *weights = operands[RECURRENT_WEIGHTS];
  Value *cells = build_with_scalar(builder, OP_DIV, build_dim(builder, weights, 1),
                                   GATE_COUNT - (attributes->coupling != COUPLING_NONE));
  operands[RECURRENT_HIDDEN] = as_state(builder, *hidden, build_dim(builder, weights, 2));
  operands[LSTM_CELL] = as_state(builder, *cell, cells);
  Value *results[3];
  build_node(builder, OP_LSTM, attributes, operands, LSTM_OPERAND_COUNT, results, 3);
  *hidden = results[RECURRENT_FINAL_HIDDEN];
  *cell = results[LSTM_FINAL_CELL];
  return results[RECURRENT_SEQUENCE];
}

static Value *build_lstm(TfliteNode *node, Layer *layer, Value **hidden, Value **cell) {
  Builder *builder = node->builder;
  int first = layer->weights;
  bool coupled = !node->inputs[first + INPUT_WEIGHTS];
  Value *operands[LSTM_OPERAND_COUNT] = {0};
  Value *bias = gate_vector(node, first + BIASES, GATE_COUNT, coupled);
  layer->attributes.coupling = coupled ? COUPLING_INPUT_FROM_FORGET : COUPLING_NONE;
  if (layer->norm_weights)
    operands[LSTM_NORM_SCALE] =
        for_direction(builder, gate_vector(node, layer->norm_weights, GATE_COUNT, coupled));
  if (operands[LSTM_NORM_SCALE]) {
    layer->attributes.epsilon = NORM_EPSILON;
    operands[LSTM_NORM_BIAS] = for_direction(builder, bias);
    bias = NULL;
  }
  Value *gates =
      project(builder, layer->x, gate_matrix(node, first + INPUT_WEIGHTS, coupled, false), bias);
  if (layer->auxiliary)
    gates =
        build_binary(builder, OP_ADD, gates,
                     project(builder, node->inputs[layer->auxiliary],
                             gate_matrix(node, layer->auxiliary_weights, coupled, false), NULL));
  operands[RECURRENT_GATES] = gates;
  operands[RECURRENT_WEIGHTS] = gate_matrix(node, first + HIDDEN_WEIGHTS, coupled, true);
  operands[LSTM_PEEPHOLES] =
      for_direction(builder, gate_vector(node, first + PEEPHOLES, GATE_COUNT - 1, coupled));
  if (node->inputs[first + PROJECTION]) {
    operands[LSTM_PROJECTION] =
        tflite_stack_weights(builder, &node->inputs[first + PROJECTION], 1, true);
    operands[LSTM_PROJECTION_BIAS] =
        for_direction(builder, real_vector(node, first + PROJECTION_BIAS));
  }
  return run_lstm(builder, &layer->attributes, operands, hidden, cell);
}

static Value *lstm_on_variables(TfliteNode *node, Layer *layer) {
  if (!all_present(node, layer->state, layer->state + 2))
    return layer->x;
  Value *hidden = node->inputs[layer->state];
  Value *cell = node->inputs[layer->state + 1];
  Value *sequence = build_lstm(node, layer, &hidden, &cell);
  tflite_update(node, layer->state, hidden);
  tflite_update(node, layer->state + 1, cell);
  return sequence;
}

// In the oldest files the state is the two outputs before the last, which are variables.
static Value *lstm_on_outputs(TfliteNode *node, Layer *layer) {
  Builder *builder = node->builder;
  FlatVector outputs = flat_list(node->table, OPERATOR_OUTPUTS);
  Value *before[2];
  Value **after = node->outputs + outputs.count - 3;
  for (int i = 0; i < 2; i++) {
    if (!builder_check(
            builder,
            frame_value(node->frame, flat_int_at(outputs, outputs.count - 3 + i), &before[i])))
      return layer->x;
    after[i] = before[i];
  }
  Value *sequence = build_lstm(node, layer, &after[0], &after[1]);
  for (int i = 0; i < 2; i++)
    after[i] = build_reshape_like(builder, after[i], before[i]);
  return sequence;
}

// An input without an axis of time is one step.
static void import_one_way_lstm(TfliteNode *node, bool batch_major, bool one_step) {
  Builder *builder = node->builder;
  bool integer = tflite_is_integer_lstm(node);
  Value *x = integer ? tflite_stored_input(node, 0) : node->inputs[0];
  Layer layer = {one_step ? for_direction(builder, x) : x, ONE_WAY_WEIGHTS, ONE_WAY_HIDDEN,
                 ONE_WAY_NORM_WEIGHTS, .attributes = lstm_attributes(node, batch_major)};
  Value *sequence;
  if (node->input_count == ONE_WAY_HIDDEN && node->output_count >= 3)
    sequence = lstm_on_outputs(node, &layer);
  else if (node->output_count == 1)
    sequence =
        integer ? tflite_integer_lstm(node, layer.x, batch_major) : lstm_on_variables(node, &layer);
  else
    sequence = builder_fail(builder, "has %d outputs instead of 1", node->output_count);
  if (!builder->error)
    node->outputs[node->output_count - 1] =
        one_step ? build_squeeze(builder, sequence, INTS(0)) : sequence;
}

// One matrix serves the input and the state, with gates in the order i, c, f, o. The last two
// outputs are scratch space.
static void import_basic_lstm(TfliteNode *node) {
  enum { INPUT, HIDDEN, WEIGHTS, BIAS, CELL };
  Builder *builder = node->builder;
  if (!all_present(node, 0, CELL + 1) || node->output_count < 2) {
    builder_fail(builder, "needs at least two outputs");
    return;
  }
  Ints order = INTS(0, 2, 1, 3);
  Value *hidden = node->inputs[HIDDEN];
  Value *cell = node->inputs[CELL];
  Value *weights = build_reorder_gates(
      builder, tflite_expand_weights(builder, node->inputs[WEIGHTS]), 0, GATE_COUNT, order);
  Value *bias = build_reorder_gates(builder, real_vector(node, BIAS), 0, GATE_COUNT, order);
  Value *depth = build_dim(builder, node->inputs[INPUT], -1);
  Value *x = BUILD_RESHAPE(builder, node->inputs[INPUT], build_ints(builder, INTS(1, -1)), depth);
  Value *operands[LSTM_OPERAND_COUNT] = {
      project(builder, x, build_slice_between(builder, weights, 1, build_size(builder, 0), depth),
              bias),
      for_direction(builder, build_slice_between(builder, weights, 1, depth,
                                                 build_size(builder, INT64_MAX)))};
  RecurrentAttributes attributes = {
      .gate = {FUNCTION_SIGMOID}, .candidate = {FUNCTION_TANH}, .output = {FUNCTION_TANH}};
  run_lstm(builder, &attributes, operands, &hidden, &cell);
  node->outputs[0] = build_reshape_like(builder, hidden, node->inputs[HIDDEN]);
  node->outputs[1] = build_reshape_like(builder, cell, node->inputs[CELL]);
  tflite_update(node, HIDDEN, hidden);
  tflite_update(node, CELL, cell);
}

static void import_lstm(TfliteNode *node) {
  enum { IS_BASIC = 3 };
  if (flat_byte(node->options, IS_BASIC))
    import_basic_lstm(node);
  else
    import_one_way_lstm(node, false, node->inputs[0]->type.rank != 3);
}

static void import_sequence_lstm(TfliteNode *node) {
  enum { TIME_MAJOR = 3 };
  import_one_way_lstm(node, !flat_byte(node->options, TIME_MAJOR), false);
}

// The inputs from `weights` on are the two matrices and the bias.
static Value *rnn_on_variables(TfliteNode *node, Layer *layer) {
  Builder *builder = node->builder;
  Value *const *weights = &node->inputs[layer->weights];
  Value *gates = project(builder, layer->x, weights[0], real_vector(node, layer->weights + 2));
  if (layer->auxiliary && all_present(node, layer->auxiliary_weights, layer->auxiliary_weights + 1))
    gates = build_binary(builder, OP_ADD, gates,
                         project(builder, node->inputs[layer->auxiliary],
                                 node->inputs[layer->auxiliary_weights], NULL));
  Value *operands[] = {
      gates, tflite_stack_weights(builder, &weights[1], 1, true), NULL,
      as_state(builder, node->inputs[layer->state], build_dim(builder, weights[1], 1))};
  Value *results[2];
  build_node(builder, OP_RNN, &layer->attributes, operands, COUNT_OF(operands), results, 2);
  tflite_update(node, layer->state, results[RECURRENT_FINAL_HIDDEN]);
  return results[RECURRENT_SEQUENCE];
}

static void import_rnn(TfliteNode *node) {
  Layer layer = {for_direction(node->builder, node->inputs[0]), 1, 4,
                 .attributes.candidate = tflite_activation(node, 0)};
  node->outputs[0] = build_squeeze(node->builder, rnn_on_variables(node, &layer), INTS(0));
}

static RecurrentAttributes sequence_rnn_attributes(TfliteNode *node) {
  enum { TIME_MAJOR, ACTIVATION };
  return (RecurrentAttributes){.batch_major = !flat_byte(node->options, TIME_MAJOR),
                               .candidate = tflite_activation(node, ACTIVATION)};
}

static void import_sequence_rnn(TfliteNode *node) {
  Layer layer = {node->inputs[0], 1, 4, .attributes = sequence_rnn_attributes(node)};
  node->outputs[0] = rnn_on_variables(node, &layer);
}

// An auxiliary input that has no weights is the reverse direction's only input.
static void run_both_ways(TfliteNode *node, Value *(*run)(TfliteNode *, Layer *), Layer *layers,
                          int auxiliary, bool has_auxiliary_weights, bool merged) {
  if (node->output_count != 2 - merged) {
    builder_fail(node->builder, "has %d outputs instead of %d", node->output_count, 2 - merged);
    return;
  }
  layers[1].attributes.direction = DIRECTION_REVERSE;
  if (node->inputs[auxiliary] && has_auxiliary_weights)
    layers[0].auxiliary = layers[1].auxiliary = auxiliary;
  else if (node->inputs[auxiliary])
    layers[1].x = node->inputs[auxiliary];
  Value *sequences[] = {run(node, &layers[0]), NULL};
  sequences[1] = run(node, &layers[1]);
  node->outputs[0] = build_concat(node->builder, sequences, 1 + merged, -1);
  if (!merged)
    node->outputs[1] = sequences[1];
}

static void import_bidirectional_lstm(TfliteNode *node) {
  enum { MERGE_OUTPUTS = 3, TIME_MAJOR };
  enum { STATE = 1 + 2 * LSTM_WEIGHT_COUNT, AUXILIARY = STATE + 4 };
  Layer layers[2];
  for (int i = 0; i < 2; i++)
    layers[i] = (Layer){
        node->inputs[0], 1 + i * LSTM_WEIGHT_COUNT, STATE + 2 * i,
        .auxiliary_weights = AUXILIARY + 1 + i * GATE_COUNT,
        .attributes = lstm_attributes(node, !flat_signed(node->options, TIME_MAJOR, 1, true))};
  run_both_ways(node, lstm_on_variables, layers, AUXILIARY, node->inputs[AUXILIARY + GATE_COUNT],
                flat_byte(node->options, MERGE_OUTPUTS));
}

static void import_bidirectional_rnn(TfliteNode *node) {
  enum { MERGE_OUTPUTS = 2 };
  enum { AUXILIARY = 9 };
  Layer layers[2];
  for (int i = 0; i < 2; i++)
    layers[i] =
        (Layer){node->inputs[0], 1 + 4 * i, 4 + 4 * i, .auxiliary_weights = AUXILIARY + 1 + i,
                .attributes = sequence_rnn_attributes(node)};
  run_both_ways(node, rnn_on_variables, layers, AUXILIARY, node->inputs[AUXILIARY + 1],
                flat_byte(node->options, MERGE_OUTPUTS));
}

// Each filter keeps its last responses, oldest first, and weighs them over time. A unit is the sum
// of `rank` filters. The integer form applies no activation.
static void import_svdf(TfliteNode *node) {
  enum { RANK, ACTIVATION };
  enum { INPUT, FEATURE_WEIGHTS, TIME_WEIGHTS, BIAS, STATE };
  Builder *builder = node->builder;
  int rank = flat_int(node->options, RANK);
  if (rank < 1)
    builder_fail(builder, "its rank must be positive");
  if (!all_present(node, STATE, STATE + 1))
    return;
  const TfliteTensor *state = node->input_tensors[STATE];
  Value *in_time = tflite_expand_weights(builder, node->inputs[TIME_WEIGHTS]);
  Value *responses = project(builder, node->inputs[INPUT], node->inputs[FEATURE_WEIGHTS], NULL);
  Value *memory = BUILD_RESHAPE(builder, tflite_stored_input(node, STATE), build_size(builder, -1),
                                build_shape(builder, in_time));
  memory = BUILD_CONCAT(builder, 2, build_slice(builder, memory, 2, 1, INT64_MAX),
                        build_unsqueeze(builder, tflite_store(builder, responses, state), INTS(2)));
  tflite_update(node, STATE, memory);
  Value *terms = build_binary(builder, OP_MUL,
                              tflite_dequantize(builder, memory, &state->quantization), in_time);
  Value *filters = build_reduce(builder, REDUCE_SUM, terms, INTS(2), false);
  Value *units = build_reduce(builder, REDUCE_SUM,
                              build_split_last(builder, filters, NULL, build_size(builder, rank)),
                              INTS(2), false);
  units = build_add_optional(builder, units, tflite_bias(node, BIAS, STATE, TIME_WEIGHTS));
  node->outputs[0] = state->quantization.scale ? units : tflite_activate(node, units, ACTIVATION);
}

const TfliteOperator tflite_recurrent_operators[] = {
    {"LSTM", import_lstm, 1, 24, VARIADIC, NUMBERS_HYBRID},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", import_sequence_lstm, 1, 24, VARIADIC, NUMBERS_HYBRID},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", import_bidirectional_lstm, 1, 48, VARIADIC, NUMBERS_HYBRID},
    {"RNN", import_rnn, 5, 5, 1, NUMBERS_HYBRID},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", import_sequence_rnn, 5, 5, 1, NUMBERS_HYBRID},
    {"BIDIRECTIONAL_SEQUENCE_RNN", import_bidirectional_rnn, 9, 12, VARIADIC, NUMBERS_HYBRID},
    {"SVDF", import_svdf, 3, 5, 1, NUMBERS_HYBRID},
    {0},
};
