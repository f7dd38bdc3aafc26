#include "ir/recurrent.h"
#include "kernels/cpu/recurrent/bytes.h"
#include "tests/kernels/harness.h"

#include <math.h>

typedef struct {
  Op op;
  RecurrentSizes sizes;
  RecurrentAttributes attributes;
  bool peepholes, norm, projection;
} Layer;

static Layer usual_layer(Trial *trial, Op op, Ints steps, Ints batch, Ints cells) {
  Layer layer = {.op = op,
                 .attributes = {.gate = {FUNCTION_SIGMOID},
                                .candidate = {FUNCTION_TANH},
                                .output = {FUNCTION_TANH}}};
  layer.sizes.steps = pick_from(trial, steps);
  layer.sizes.batch = pick_from(trial, batch);
  layer.sizes.cells = layer.sizes.outputs = pick_from(trial, cells);
  layer.attributes.direction = (Direction)pick(trial, DIRECTION_FORWARD, DIRECTION_BOTH);
  layer.attributes.batch_major = pick(trial, 0, 1);
  layer.attributes.linear_before_reset = pick(trial, 0, 1);
  return layer;
}

static void pick_functions(Trial *trial, RecurrentAttributes *attributes) {
  if (!pick(trial, 0, 3))
    attributes->gate = (Activation){FUNCTION_HARD_SIGMOID, 0.2, 0.5};
  if (!pick(trial, 0, 3))
    attributes->candidate = (Activation){FUNCTION_SOFTSIGN};
  if (!pick(trial, 0, 3))
    attributes->output = (Activation){FUNCTION_SCALED_TANH, 0.7, 1.3};
  attributes->gate_clip = pick(trial, 0, 3) ? 0 : 0.8;
}

// The bits of `options` choose peepholes, norm, projection, the two clips and the coupling.
static void set_options(Trial *trial, Layer *layer, int options) {
  layer->peepholes = options & 1;
  layer->norm = options & 2;
  layer->projection = options & 4;
  layer->attributes.cell_clip = options & 8 ? 0.6 : 0;
  layer->attributes.projection_clip = options & 16 ? 0.2 : 0;
  layer->attributes.coupling = (Coupling)(options / 32 % 3);
  layer->attributes.epsilon = 1e-3;
  if (layer->projection)
    layer->sizes.outputs = pick(trial, 1, layer->sizes.cells + 20);
}

static Value *pick_weights(Trial *trial, Type type) {
  double bound = 1.5 / sqrt((double)type_dim(&type, -1));
  return (pick(trial, 0, 2) ? trial_constant : trial_input)(trial, type, -bound, bound);
}

static Value *byte_weights(Trial *trial, Type type) {
  double step = 0.01 / sqrt((double)type.dims[2]);
  type.dtype = DTYPE_I8;
  return BUILD(trial->builder, OP_DEQUANTIZE, (&(QuantizeAttributes){DTYPE_F32, 1}),
               trial_constant(trial, type, -128, 128),
               trial_constant(trial, TYPE_OF(DTYPE_F32, type.dims[1]), step / 4, step),
               trial_constant(trial, TYPE_OF(DTYPE_I8, type.dims[1]), -9, 9));
}

static Value *maybe(Trial *trial, Type type) {
  return pick(trial, 0, 3) ? trial_input(trial, type, -1, 1) : NULL;
}

static void add_lstm_operands(Trial *trial, const Layer *layer, Value **operands) {
  const RecurrentSizes *sizes = &layer->sizes;
  int64_t directions = sizes->directions;
  Type every_gate = TYPE_OF(DTYPE_F32, directions, sizes->gates * sizes->cells);
  operands[LSTM_CELL] = maybe(trial, TYPE_OF(DTYPE_F32, directions, sizes->batch, sizes->cells));
  if (layer->peepholes)
    operands[LSTM_PEEPHOLES] = trial_constant(
        trial, TYPE_OF(DTYPE_F32, directions, (sizes->gates - 1) * sizes->cells), -1, 1);
  if (layer->norm) {
    operands[LSTM_NORM_SCALE] = trial_constant(trial, every_gate, -1, 1);
    operands[LSTM_NORM_BIAS] = maybe(trial, every_gate);
  }
  if (layer->projection) {
    operands[LSTM_PROJECTION] =
        pick_weights(trial, TYPE_OF(DTYPE_F32, directions, sizes->outputs, sizes->cells));
    operands[LSTM_PROJECTION_BIAS] = maybe(trial, TYPE_OF(DTYPE_F32, directions, sizes->outputs));
  }
}

static void check_layer(Trial *trial, Layer *layer, Value *lengths, Expectation expectation) {
  RecurrentSizes *sizes = &layer->sizes;
  bool batch_major = layer->attributes.batch_major;
  sizes->directions = layer->attributes.direction == DIRECTION_BOTH ? 2 : 1;
  sizes->gates = recurrent_gate_count(&(Node){.op = layer->op, .attributes = &layer->attributes});
  int64_t rows = sizes->gates * sizes->cells;
  Value *operands[LSTM_OPERAND_COUNT] = {0};
  Type gates = TYPE_OF(DTYPE_F32, batch_major ? sizes->batch : sizes->steps,
                       batch_major ? sizes->steps : sizes->batch, sizes->directions * rows);
  operands[RECURRENT_GATES] = trial_input(trial, gates, -2, 2);
  operands[RECURRENT_WEIGHTS] =
      pick_weights(trial, TYPE_OF(DTYPE_F32, sizes->directions, rows, sizes->outputs));
  if (layer->attributes.coarse_state)
    operands[RECURRENT_WEIGHTS] = byte_weights(trial, operands[RECURRENT_WEIGHTS]->type);
  operands[RECURRENT_LENGTHS] = lengths;
  operands[RECURRENT_HIDDEN] =
      maybe(trial, TYPE_OF(DTYPE_F32, sizes->directions,
                           PICK_FROM(trial, 1, sizes->batch, sizes->batch), sizes->outputs));
  if (layer->op == OP_GRU)
    operands[GRU_CANDIDATE_BIAS] =
        maybe(trial, TYPE_OF(DTYPE_F32, sizes->directions, sizes->cells));
  if (layer->op == OP_LSTM)
    add_lstm_operands(trial, layer, operands);
  const OpInfo *info = op_info(layer->op);
  Value *results[LSTM_FINAL_CELL + 1];
  build_node(trial->builder, layer->op, &layer->attributes, operands, info->most_operands, results,
             info->results);
  expectation.kind = "recurrent";
  expectation.absolute = layer->norm || layer->attributes.coarse_state ? 2e-5 : 4e-6;
  trial_check(trial, results[0], expectation);
}

static void check_with_any_lengths(Trial *trial, Layer *layer, const char *variant) {
  Type type = TYPE_OF(pick(trial, 0, 1) ? DTYPE_I32 : DTYPE_I64, layer->sizes.batch);
  Value *lengths =
      pick(trial, 0, 2) ? NULL : trial_input(trial, type, 0, (double)layer->sizes.steps + 1);
  if (!lengths && !pick(trial, 0, 3))
    lengths = trial_input(trial, TYPE_OF(DTYPE_BOOL, layer->sizes.steps, layer->sizes.batch), 0, 2);
  check_layer(trial, layer, lengths, (Expectation){.variant = variant});
}

KERNEL_TEST(recurrent, every_lstm_option, 192) {
  Layer layer =
      usual_layer(trial, OP_LSTM, INTS(0, 1, 2, 5, 5), INTS(1, 2, 3, 4, 7), INTS(3, 16, 21, 37));
  set_options(trial, &layer, trial->round);
  pick_functions(trial, &layer.attributes);
  check_with_any_lengths(trial, &layer, NULL);
}

KERNEL_TEST(recurrent, gru_and_rnn, 90) {
  Layer layer = usual_layer(trial, trial->round % 3 ? OP_GRU : OP_RNN, INTS(1, 2, 5),
                            INTS(1, 2, 3, 4, 7), INTS(1, 3, 16, 21, 37));
  pick_functions(trial, &layer.attributes);
  check_with_any_lengths(trial, &layer, NULL);
}

KERNEL_TEST(recurrent, coarse_state, 30) {
  Layer layer = usual_layer(trial, OP_LSTM, INTS(1, 4), INTS(1, 1, 2, 5), INTS(3, 16, 37, 37, 301));
  layer.attributes.coarse_state = true;
  set_options(trial, &layer, (int)pick(trial, 0, 95) & ~2);
  bool has_kernel =
      ISA_SELECT(recurrent_byte_kernels, ISA_BASELINE)->most_sequences >= layer.sizes.batch;
  check_with_any_lengths(trial, &layer, has_kernel ? "16-bit state" : NULL);
}

KERNEL_TEST(recurrent, paired_steps, 30) {
  Op op = (Op)PICK_FROM(trial, OP_LSTM, OP_LSTM, OP_GRU, OP_RNN);
  Layer layer = usual_layer(trial, op, INTS(3, 4, 7), INTS(1), INTS(70, 128, 131, 203, 261));
  layer.sizes.batch += layer.sizes.cells > 200 && pick(trial, 0, 1);
  layer.attributes.linear_before_reset = true;
  if (op == OP_LSTM)
    set_options(trial, &layer, (int)pick(trial, 0, 95) & ~6);
  check_with_any_lengths(trial, &layer, "paired");
}

KERNEL_TEST(recurrent, paired_steps_of_a_large_batch, 1) {
  Layer layer = usual_layer(trial, OP_RNN, INTS(3), INTS(3), INTS(650));
  check_with_any_lengths(trial, &layer, "paired");
}

KERNEL_TEST(recurrent, paired_steps_from_memory, 2) {
  Layer layer = usual_layer(trial, trial->round ? OP_RNN : OP_LSTM, INTS(3), INTS(1 + trial->round),
                            INTS(1031));
  layer.attributes.direction = DIRECTION_FORWARD;
  check_layer(trial, &layer, NULL, (Expectation){.variant = "paired"});
}

KERNEL_TEST(recurrent, threads_share_whole_steps, 12) {
  Layer layer =
      usual_layer(trial, trial->round % 4 ? OP_LSTM : OP_GRU, INTS(4), INTS(1, 2, 8), INTS(221));
  layer.attributes.linear_before_reset = false;
  if (layer.op == OP_LSTM)
    set_options(trial, &layer, trial->round % 4 * 2 + 1);
  check_with_any_lengths(trial, &layer, "whole");
}

KERNEL_TEST(recurrent, threads_share_sequences, 6) {
  Layer layer =
      usual_layer(trial, trial->round % 2 ? OP_LSTM : OP_GRU, INTS(9), INTS(29, 40), INTS(19));
  check_with_any_lengths(trial, &layer, "whole");
}

KERNEL_TEST(recurrent, refuses_bad_lengths, 2) {
  Layer layer = usual_layer(trial, OP_LSTM, INTS(3), INTS(2), INTS(5));
  double length = trial->round ? 4 : -1;
  check_layer(trial, &layer, trial_input(trial, TYPE_OF(DTYPE_I32, 2), length, length + 1),
              (Expectation){.error = "sequence length"});
}
