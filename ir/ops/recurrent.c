#include "ir/recurrent.h"

#include "ir/checks.h"

#include <inttypes.h>

static const char *const direction_names[] = {"forward", "reverse", "both", NULL};
static const char *const coupling_names[] = {"none", "input_from_forget", "forget_from_input",
                                             NULL};

const Schema recurrent_schema = SCHEMA(
    RecurrentAttributes, FIELD_OF(RecurrentAttributes, direction, ENUM, direction_names),
    FIELD(RecurrentAttributes, batch_major, BOOL),
    FIELD_OF(RecurrentAttributes, gate, STRUCT, &activation_schema),
    FIELD_OF(RecurrentAttributes, candidate, STRUCT, &activation_schema),
    FIELD_OF(RecurrentAttributes, output, STRUCT, &activation_schema),
    FIELD(RecurrentAttributes, gate_clip, FLOAT), FIELD(RecurrentAttributes, cell_clip, FLOAT),
    FIELD(RecurrentAttributes, projection_clip, FLOAT), FIELD(RecurrentAttributes, epsilon, FLOAT),
    FIELD_OF(RecurrentAttributes, coupling, ENUM, coupling_names),
    FIELD(RecurrentAttributes, linear_before_reset, BOOL),
    FIELD(RecurrentAttributes, coarse_state, BOOL));

int64_t recurrent_gate_count(const Node *node) {
  const RecurrentAttributes *attributes = node->attributes;
  if (node->op == OP_LSTM && attributes->coupling == COUPLING_NONE)
    return 4;
  return node->op == OP_RNN ? 1 : 3;
}

RecurrentSizes recurrent_sizes(const Node *node, const Type *gates, const Type *weights) {
  const RecurrentAttributes *attributes = node->attributes;
  RecurrentSizes sizes = {
      .steps = type_dim(gates, attributes->batch_major ? 1 : 0),
      .batch = type_dim(gates, attributes->batch_major ? 0 : 1),
      .directions = attributes->direction == DIRECTION_BOTH ? 2 : 1,
      .gates = recurrent_gate_count(node),
      .outputs = type_dim(weights, 2),
  };
  Dim rows = type_dim(weights, 1);
  sizes.cells = dim_is_known(rows) ? rows / sizes.gates : DIM_UNKNOWN;
  return sizes;
}

static Status expect_operand(const Inference *inference, int index, Type expected,
                             const char *role) {
  return expect_type(inference->operands[index].type, &expected, role);
}

static Status check_initial_state(const Inference *inference, int index, Type expected,
                                  const char *role) {
  const Type *state = inference->operands[index].type;
  if (state && type_dim(state, 1) == 1)
    expected.dims[1] = 1;
  return expect_type(state, &expected, role);
}

static Status check_lstm_options(const Inference *inference, const RecurrentSizes *sizes) {
  const Fact *operands = inference->operands;
  DType dtype = operands[RECURRENT_GATES].type->dtype;
  Dim directions = sizes->directions;
  Type every_gate = TYPE_OF(dtype, directions, dim_multiply(sizes->gates, sizes->cells));
  if (operands[LSTM_NORM_BIAS].type && !operands[LSTM_NORM_SCALE].type)
    return status_error("has a norm bias, but no norm scale");
  if (operands[LSTM_PROJECTION_BIAS].type && !operands[LSTM_PROJECTION].type)
    return status_error("has a projection bias, but no projection");
  TRY(check_initial_state(inference, LSTM_CELL,
                          TYPE_OF(dtype, directions, sizes->batch, sizes->cells),
                          "the initial cell state"));
  TRY(expect_operand(inference, LSTM_PEEPHOLES,
                     TYPE_OF(dtype, directions, dim_multiply(sizes->gates - 1, sizes->cells)),
                     "the peepholes"));
  TRY(expect_operand(inference, LSTM_NORM_SCALE, every_gate, "the norm scale"));
  TRY(expect_operand(inference, LSTM_NORM_BIAS, every_gate, "the norm bias"));
  TRY(expect_operand(inference, LSTM_PROJECTION,
                     TYPE_OF(dtype, directions, sizes->outputs, sizes->cells), "the projection"));
  return expect_operand(inference, LSTM_PROJECTION_BIAS, TYPE_OF(dtype, directions, sizes->outputs),
                        "the projection bias");
}

static Status check_lengths(const Type *lengths, Dim steps, Dim batch) {
  if (!lengths)
    return STATUS_OK;
  if (recurrent_is_mask(lengths)) {
    Type expected = TYPE_OF(DTYPE_BOOL, steps, batch);
    return expect_type(lengths, &expected, "the mask");
  }
  Type expected = TYPE_OF(dtype_is_integer(lengths->dtype) ? lengths->dtype : DTYPE_I32, batch);
  return expect_type(lengths, &expected, "the sequence lengths");
}

static Type sequence_type(const Type *gates, Dim width) {
  return TYPE_OF(gates->dtype, type_dim(gates, 0), type_dim(gates, 1), width);
}

Status infer_recurrent(Inference *inference) {
  const Node *node = inference->node;
  const RecurrentAttributes *attributes = node->attributes;
  const Type *gates = inference->operands[RECURRENT_GATES].type;
  DType dtype = gates->dtype;
  TRY(expect_float(gates, "the input"));
  if (!(attributes->gate_clip >= 0 && attributes->cell_clip >= 0 &&
        attributes->projection_clip >= 0))
    return status_error("a clip must not be negative");

  RecurrentSizes sizes = recurrent_sizes(node, gates, inference->operands[RECURRENT_WEIGHTS].type);
  if (node->op != OP_LSTM || !inference->operands[LSTM_PROJECTION].type)
    sizes.outputs = sizes.cells = dim_merge(sizes.outputs, sizes.cells);
  Dim rows = dim_multiply(sizes.gates, sizes.cells);
  Type hidden = TYPE_OF(dtype, sizes.directions, sizes.batch, sizes.outputs);
  TRY(expect_operand(inference, RECURRENT_WEIGHTS,
                     TYPE_OF(dtype, sizes.directions, rows, sizes.outputs),
                     "the recurrent weights"));
  TRY(expect_operand(inference, RECURRENT_GATES,
                     sequence_type(gates, dim_multiply(sizes.directions, rows)),
                     "the input half of the gates"));
  TRY(check_lengths(inference->operands[RECURRENT_LENGTHS].type, sizes.steps, sizes.batch));
  TRY(check_initial_state(inference, RECURRENT_HIDDEN, hidden, "the initial hidden state"));

  inference->results[RECURRENT_SEQUENCE] =
      sequence_type(gates, dim_multiply(sizes.directions, sizes.outputs));
  inference->results[RECURRENT_FINAL_HIDDEN] = hidden;
  if (node->op == OP_GRU)
    return expect_operand(inference, GRU_CANDIDATE_BIAS,
                          TYPE_OF(dtype, sizes.directions, sizes.cells), "the candidate bias");
  if (node->op == OP_RNN)
    return STATUS_OK;
  inference->results[LSTM_FINAL_CELL] = TYPE_OF(dtype, sizes.directions, sizes.batch, sizes.cells);
  return check_lstm_options(inference, &sizes);
}

Status recurrent_check_length(int64_t length, int64_t steps) {
  if (length < 0 || length > steps)
    return status_error("a sequence length is %" PRId64 ", but there are %" PRId64 " steps", length,
                        steps);
  return STATUS_OK;
}
