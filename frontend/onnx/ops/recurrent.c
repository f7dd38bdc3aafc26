// LSTM, GRU and RNN. The input half of the gates becomes one matrix product over the sequence.
#include "frontend/common/gates.h"
#include "frontend/onnx/families.h"

#include <string.h>

enum { SEQUENCE, INPUT_WEIGHTS, HIDDEN_WEIGHTS, BIASES, LENGTHS, HIDDEN, CELL, PEEPHOLES };
// Input weights that are bytes have a scale and a zero point for each row, as [directions, gates,
// 1].
enum { INPUT_SCALES = PEEPHOLES + 1, INPUT_ZERO_POINTS, INPUTS };

// One set of attributes for each direction: they differ in their activations.
static void read_activations(OnnxNode *node, Op op, RecurrentAttributes *directions, int count) {
  const Onnx__AttributeProto *names = onnx_attribute(node, "activations", ONNX_ATTRIBUTE(STRINGS));
  Floats alphas = onnx_floats(node, "activation_alpha");
  Floats betas = onnx_floats(node, "activation_beta");
  size_t each = op == OP_LSTM ? 3 : op == OP_GRU ? 2 : 1;
  size_t given = names ? names->n_strings : 0;
  if (given && given < each * (size_t)count)
    onnx_refuse(node, "has %zu activations, but needs %zu", given, each * (size_t)count);
  size_t next = 0;
  for (int direction = 0; direction < count; direction++) {
    RecurrentAttributes *layer = &directions[direction];
    Activation *slots[] = {&layer->gate, &layer->candidate, &layer->output};
    for (size_t i = 0; i < each; i++, next++) {
      const char *name = op != OP_RNN && i == 0 ? "Sigmoid" : "Tanh";
      if (next < given)
        name = protobuf_text(node->attributes.arena, names->strings[next]);
      *slots[op == OP_RNN ? 1 : i] = onnx_named_activation(node, name, &alphas, &betas);
    }
  }
}

static RecurrentAttributes read_layer(OnnxNode *node, Op op) {
  RecurrentAttributes layer = {
      .direction = (Direction)ONNX_CHOICE(node, "direction", "forward", "reverse", "bidirectional"),
      .batch_major = onnx_flag(node, "layout", false),
      .gate_clip = onnx_float(node, "clip", 0),
      .linear_before_reset = op == OP_GRU && onnx_flag(node, "linear_before_reset", false),
      .coarse_state = strcmp(node->proto->op_type, "DynamicQuantizeLSTM") == 0,
  };
  if (op == OP_LSTM && onnx_flag(node, "input_forget", false))
    layer.coupling = COUPLING_FORGET_FROM_INPUT;
  if (node->opset < 7)
    onnx_has(node, "output_sequence"); // says again whether the first output is named
  const Type *weights = &node->inputs[HIDDEN_WEIGHTS]->type;
  if (dim_conflict(onnx_int(node, "hidden_size", DIM_UNKNOWN), type_dim(weights, 2)))
    builder_fail(node->builder, "hidden_size does not match the recurrent weights, which are %s",
                 type_text(weights).text);
  return layer;
}

// ONNX's LSTM has its gates in the order i, o, f, c.
static Value *order_gates(Builder *builder, Op op, const RecurrentAttributes *layer, Value *x) {
  if (op != OP_LSTM)
    return x;
  return build_reorder_gates(builder, x, 1, 4, layer->coupling ? INTS(0, 3, 1) : INTS(0, 2, 3, 1));
}

// The sum of the two biases. A GRU's recurrent bias of the candidate stays apart.
static Value *input_bias(Builder *builder, Op op, Value *biases, Value **candidate_bias) {
  Value *halves[2];
  build_node(builder, OP_SPLIT, &(SplitConcatAttributes){.axis = 1}, &biases, 1, halves, 2);
  if (op == OP_GRU) {
    Value *parts[3];
    build_node(builder, OP_SPLIT, &(SplitConcatAttributes){.axis = 1}, &halves[1], 1, parts, 3);
    *candidate_bias = parts[2];
    Value *zeros = build_fill(builder, biases->type.dtype, 0, build_shape(builder, parts[2]));
    halves[1] = BUILD_CONCAT(builder, 1, parts[0], parts[1], zeros);
  }
  return build_binary(builder, OP_ADD, halves[0], halves[1]);
}

// The rows of all directions as one matrix.
static Value *stack_rows(Builder *builder, Op op, const RecurrentAttributes *layer, Value *x) {
  x = order_gates(builder, op, layer, x);
  return BUILD_RESHAPE(builder, x, build_span(builder, x, 0, 2), build_dim(builder, x, 2));
}

static Value *input_weights(Builder *builder, Op op, const RecurrentAttributes *layer,
                            Value *const *inputs) {
  Value *weights = stack_rows(builder, op, layer, inputs[INPUT_WEIGHTS]);
  if (!inputs[INPUT_SCALES])
    return weights;
  Value *scales = stack_rows(builder, op, layer, inputs[INPUT_SCALES]);
  Value *zero_points = stack_rows(builder, op, layer, inputs[INPUT_ZERO_POINTS]);
  return onnx_dequantized(builder, weights, build_reshape(builder, scales, INTS(-1)),
                          build_reshape(builder, zero_points, INTS(-1)), 0);
}

// `inputs` are in ONNX's order, with time-major states. The results are the IR's.
static void build_layer(Builder *builder, Op op, const RecurrentAttributes *layer,
                        Value *const *inputs, Value **results) {
  Value *operands[LSTM_OPERAND_COUNT] = {
      [RECURRENT_WEIGHTS] = order_gates(builder, op, layer, inputs[HIDDEN_WEIGHTS]),
      [RECURRENT_LENGTHS] = inputs[LENGTHS],
      [RECURRENT_HIDDEN] = inputs[HIDDEN],
      [LSTM_CELL] = inputs[CELL],
  };
  if (inputs[PEEPHOLES])
    operands[LSTM_PEEPHOLES] = build_reorder_gates(builder, inputs[PEEPHOLES], 1, 3,
                                                   layer->coupling ? INTS(0, 1) : INTS(0, 2, 1));
  Value *bias = NULL;
  if (inputs[BIASES]) {
    bias = input_bias(builder, op, inputs[BIASES], &operands[GRU_CANDIDATE_BIAS]);
    bias = build_reshape(builder, order_gates(builder, op, layer, bias), INTS(-1));
  }
  Value *weights = input_weights(builder, op, layer, inputs);
  operands[RECURRENT_GATES] =
      BUILD(builder, OP_MATMUL, &(MatmulAttributes){.transpose_weights = true}, inputs[SEQUENCE],
            weights, bias);
  build_node(builder, op, layer, operands, op_info(op)->most_operands, results,
             op_info(op)->results);
}

// The IR's layers have one set of activations, so directions that differ run apart.
static void build_each_direction(Builder *builder, Op op, RecurrentAttributes *layers,
                                 Value *const *inputs, Value **results) {
  Value *halves[2][3];
  for (int direction = 0; direction < 2; direction++) {
    Value *own[INPUTS];
    for (int i = 0; i < INPUTS; i++)
      own[i] = inputs[i] && i != SEQUENCE && i != LENGTHS
                   ? build_slice(builder, inputs[i], 0, direction, direction + 1)
                   : inputs[i];
    layers[direction].direction = direction ? DIRECTION_REVERSE : DIRECTION_FORWARD;
    build_layer(builder, op, &layers[direction], own, halves[direction]);
  }
  for (int i = 0; i < op_info(op)->results; i++)
    results[i] = BUILD_CONCAT(builder, i == RECURRENT_SEQUENCE ? 2 : 0, halves[0][i], halves[1][i]);
}

// [T, B, D*H] to [T, D, B, H], or [B, T, D*H] to [B, T, D, H].
static Value *split_directions(Builder *builder, const RecurrentAttributes *layer,
                               Value *sequence) {
  if (layer->direction != DIRECTION_BOTH)
    return build_unsqueeze(builder, sequence, INTS(layer->batch_major ? 2 : 1));
  Dim width = type_dim(&sequence->type, 2);
  sequence = build_reshape(builder, sequence, INTS(0, 0, 2, dim_is_known(width) ? width / 2 : -1));
  return layer->batch_major ? sequence : build_transpose(builder, sequence, INTS(0, 2, 1, 3));
}

static Value *swap_state(Builder *builder, const RecurrentAttributes *layer, Value *state) {
  return state && layer->batch_major ? build_transpose(builder, state, INTS(1, 0, 2)) : state;
}

void onnx_build_recurrent(OnnxNode *node, Op op) {
  Builder *builder = node->builder;
  const RecurrentAttributes layer = read_layer(node, op);
  RecurrentAttributes layers[2] = {layer, layer};
  bool both = layer.direction == DIRECTION_BOTH;
  read_activations(node, op, layers, both ? 2 : 1);
  Value *inputs[INPUTS] = {0};
  for (int i = 0; i < min_int(node->input_count, INPUTS); i++)
    inputs[i] =
        i == HIDDEN || i == CELL ? swap_state(builder, &layer, node->inputs[i]) : node->inputs[i];
  if (both && !attributes_equal(&recurrent_schema, &layers[0], &layers[1]))
    build_each_direction(builder, op, layers, inputs, node->outputs);
  else
    build_layer(builder, op, &layers[0], inputs, node->outputs);
  node->outputs[0] = split_directions(builder, &layer, node->outputs[0]);
  for (int i = RECURRENT_FINAL_HIDDEN; i < op_info(op)->results; i++)
    node->outputs[i] = swap_state(builder, &layer, node->outputs[i]);
}

static void import_recurrent(OnnxNode *node) {
  onnx_build_recurrent(node, (Op)node->variant);
}

const OnnxOperator onnx_recurrent_operators[] = {
    {"GRU", import_recurrent, 3, 6, 2, OP_GRU},
    {"LSTM", import_recurrent, 3, 8, 3, OP_LSTM},
    {"RNN", import_recurrent, 3, 6, 2, OP_RNN},
    {0},
};
