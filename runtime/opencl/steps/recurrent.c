// LSTM, GRU and plain recurrent layers: a launch for each step, or one for each of its phases.
#include "ir/recurrent.h"
#include "runtime/opencl/steps/narrow.h"
#include "runtime/steps/matrix/weights.h"

enum { MOST_SEQUENCES = 4 };

typedef struct {
  Plan *plan;
  const Step *step;
  const RecurrentAttributes *attributes;
  RecurrentSizes sizes;
  Place states, between, kept;
  Place narrow_rows[LSTM_OPERAND_COUNT]; // of the operands that are packed
} Layer;

// A product of some of the gates' rows, or of the projection's, and what follows it.
typedef struct {
  const char *name;
  int operand;
  int64_t first_part, parts;
  bool reads_between; // instead of the hidden state
} Phase;

static const View *operand(const Layer *layer, Op op, int index) {
  return layer->step->node->op == op ? layer->step->operands[index] : NULL;
}

static RecurrentSizes sizes_of(const Step *step) {
  return recurrent_sizes(step->node, &step->operands[RECURRENT_GATES]->type,
                         &step->operands[RECURRENT_WEIGHTS]->type);
}

// The kernel reads narrow weights in quads.
static bool accepts_matrix(const Step *step, int index) {
  const View *matrix = step->operands[index];
  if (!matrix || !matrix->packing)
    return true;
  Packing packing = recurrent_packing(step->node, index, &matrix->type);
  return narrow_accepts(matrix, &packing) && matrix->type.dims[2] % 4 == 0 &&
         matrix->packing->block_depth % 4 == 0;
}

static bool accepts(const Step *step) {
  if (!op_is_recurrent(step->node->op))
    return false;
  for (int i = 0; i < step->node->operand_count; i++) {
    DType dtype = step->operands[i] ? step->operands[i]->type.dtype : DTYPE_F32;
    if (i == RECURRENT_LENGTHS ? !device_type(dtype) : dtype != DTYPE_F32)
      return false;
  }
  return accepts_matrix(step, RECURRENT_WEIGHTS) &&
         (step->node->op != OP_LSTM || accepts_matrix(step, LSTM_PROJECTION));
}

static bool has_lengths(const Layer *layer) {
  const View *lengths = layer->step->operands[RECURRENT_LENGTHS];
  return lengths && !recurrent_is_mask(&lengths->type);
}

static Launch *launch_in_layer(const Layer *layer, const Template *template) {
  const View *lengths = layer->step->operands[RECURRENT_LENGTHS];
  bool is_lstm = layer->step->node->op == OP_LSTM;
  Launch *launch = launch_create(layer->plan, template);
  launch_size(launch, "STEPS", layer->sizes.steps);
  launch_size(launch, "BATCH_SIZE", layer->sizes.batch);
  launch_size(launch, "CELLS", layer->sizes.cells);
  launch_size(launch, "OUTPUTS", layer->sizes.outputs);
  launch_constant(launch, "IS_LSTM", is_lstm);
  launch_constant(launch, "HAS_LENGTHS", has_lengths(layer));
  launch_macro(launch, "IS_ACTIVE(time, sequence)",
               has_lengths(layer) ? "(time < lengths[sequence])"
               : lengths          ? "lengths[time * BATCH_SIZE + (sequence)]"
                                  : "true");
  if (lengths)
    launch_reads(launch, "lengths", device_type(lengths->type.dtype), place_of(lengths));
  launch_writes(launch, "states", "float", layer->states);
  if (is_lstm)
    launch_writes(launch, "cell_state", "float", place_of(layer->step->results[LSTM_FINAL_CELL]));
  return launch;
}

static void plan_start(const Layer *layer) {
  const RecurrentSizes *sizes = &layer->sizes;
  const View *hidden = layer->step->operands[RECURRENT_HIDDEN];
  const View *cells = operand(layer, OP_LSTM, LSTM_CELL);
  Launch *launch = launch_in_layer(layer, &recurrent_start_template);
  launch_items(launch, sizes->directions * sizes->batch * max_int(sizes->cells, sizes->outputs));
  launch_size(launch, "HIDDEN_ROWS", hidden ? hidden->type.dims[1] : 1);
  launch_size(launch, "CELL_ROWS", cells ? cells->type.dims[1] : 1);
  launch_may_read(launch, "hidden", hidden);
  launch_may_read(launch, "cells", cells);
  if (has_lengths(layer))
    launch_checks(launch, recurrent_check_length);
}

static Launch *launch_in_step(const Layer *layer, const Template *template) {
  const RecurrentAttributes *attributes = layer->attributes;
  const Step *step = layer->step;
  Launch *launch = launch_in_layer(layer, template);
  launch->takes_moment = true;
  launch_size(launch, "DIRECTIONS", layer->sizes.directions);
  launch_size(launch, "IS_REVERSE", attributes->direction == DIRECTION_REVERSE);
  launch_size(launch, "BATCH_MAJOR", attributes->batch_major);
  launch_constant(launch, "GATES", layer->sizes.gates);
  launch_constant(launch, "PROJECTS", operand(layer, OP_LSTM, LSTM_PROJECTION) != NULL);
  launch_constant(launch, "INPUT_FROM_FORGET", attributes->coupling == COUPLING_INPUT_FROM_FORGET);
  launch_constant(launch, "FORGET_FROM_INPUT", attributes->coupling == COUPLING_FORGET_FROM_INPUT);
  launch_activation(launch, "GATE_CURVE", attributes->gate);
  launch_activation(launch, "CANDIDATE_CURVE", attributes->candidate);
  launch_activation(launch, "OUTPUT_CURVE", attributes->output);
  launch_float(launch, "GATE_CLIP", attributes->gate_clip);
  launch_float(launch, "CELL_CLIP", attributes->cell_clip);
  launch_float(launch, "PROJECTION_CLIP", attributes->projection_clip);
  launch_reads(launch, "gates", "float", place_of(step->operands[RECURRENT_GATES]));
  launch_may_read(launch, "peepholes", operand(layer, OP_LSTM, LSTM_PEEPHOLES));
  launch_writes(launch, "between", "float", layer->between);
  launch_writes(launch, "kept", "float", layer->kept);
  launch_writes(launch, "shown", "float", place_of(step->results[RECURRENT_SEQUENCE]));
  launch_writes(launch, "last_hidden", "float", place_of(step->results[RECURRENT_FINAL_HIDDEN]));
  return launch;
}

static void plan_phase(const Layer *layer, Phase phase) {
  const RecurrentSizes *sizes = &layer->sizes;
  const Device *device = layer->plan->device;
  const View *matrix = layer->step->operands[phase.operand];
  int64_t units = phase.operand == RECURRENT_WEIGHTS ? sizes->cells : sizes->outputs;
  int64_t depth = matrix->type.dims[2];
  int64_t width = matrix->packing || view_has_quads(matrix) ? 4 : 1;
  int64_t largest = device->limits.group_size;
  int64_t sequences = sizes->batch == 1 ? 1 : min_int(MOST_SEQUENCES, largest);
  int64_t lanes = min_int(MOST_SEQUENCES, largest);
  while (device->description.is_gpu && lanes < largest && lanes * width * 2 < depth)
    lanes *= 2;
  int64_t group_size = clamp_int(lanes, min_int(64, largest), largest);
  int64_t cell_groups = divide_up(units, group_size / lanes);
  int64_t sequence_groups = divide_up(sizes->batch, sequences);

  Launch *launch = launch_in_step(layer, &recurrent_template);
  launch_groups(launch, sizes->directions * cell_groups * sequence_groups, group_size);
  launch_constant(launch, phase.name, 1);
  launch_constant(launch, "IS_NVIDIA", device->limits.is_nvidia);
  launch_constant(launch, "WIDTH", width);
  launch_constant(launch, "LANES", lanes);
  launch_constant(launch, "SEQUENCES", sequences);
  launch_constant(launch, "PARTS", phase.parts);
  launch_constant(launch, "FIRST_PART", phase.first_part);
  launch_constant(launch, "MATRIX_PARTS", matrix->type.dims[1] / units);
  launch_constant(launch, "READS_BETWEEN", phase.reads_between);
  launch_size(launch, "UNITS", units);
  launch_size(launch, "DEPTH", depth);
  launch_divisor(launch, "CELL_GROUPS", cell_groups);
  launch_divisor(launch, "SEQUENCE_GROUPS", sequence_groups);
  launch_size(launch, "PART_ROWS", matrix->packing ? round_up(units, PANEL_WIDTH) : units);
  if (matrix->packing) {
    launch_narrow_rows(launch, matrix, layer->narrow_rows[phase.operand]);
  } else {
    launch_macro(launch, "WEIGHTS_AT", "FLOAT_WEIGHTS");
    launch_reads(launch, "matrix", "float", place_of(matrix));
  }
  launch_may_read(launch, "candidate_bias", operand(layer, OP_GRU, GRU_CANDIDATE_BIAS));
  launch_may_read(launch, "projection_bias", operand(layer, OP_LSTM, LSTM_PROJECTION_BIAS));
  layer->plan->step->flops += 2.0 * (double)(sizes->steps * sizes->batch * sizes->directions) *
                              (double)(phase.parts * units * depth);
}

static void plan_lstm_step(const Layer *layer) {
  const View *norm_scale = layer->step->operands[LSTM_NORM_SCALE];
  plan_phase(layer, (Phase){norm_scale ? "PHASE_SUMS" : "PHASE_LSTM", RECURRENT_WEIGHTS, 0,
                            layer->sizes.gates});
  if (norm_scale) {
    Launch *launch = launch_in_step(layer, &recurrent_norm_template);
    launch_groups(launch, layer->sizes.directions * layer->sizes.batch,
                  layer->plan->device->limits.group_size);
    launch_float(launch, "EPSILON", layer->attributes->epsilon);
    launch_may_read(launch, "norm_scale", norm_scale);
    launch_may_read(launch, "norm_bias", layer->step->operands[LSTM_NORM_BIAS]);
  }
  if (layer->step->operands[LSTM_PROJECTION])
    plan_phase(layer, (Phase){"PHASE_PROJECTION", LSTM_PROJECTION, 0, 1, true});
}

static void plan_recurrent(Plan *plan) {
  const Step *step = plan->step;
  Layer layer = {plan, step, step->node->attributes, sizes_of(step)};
  size_t row_bytes = (size_t)(layer.sizes.directions * layer.sizes.batch) * sizeof(float);
  layer.states = plan_scratch(plan, row_bytes * (size_t)(2 * layer.sizes.outputs));
  layer.between = plan_scratch(plan, row_bytes * (size_t)layer.sizes.cells);
  layer.kept = plan_scratch(plan, row_bytes * (size_t)(layer.sizes.gates * layer.sizes.cells));
  for (int i = 0; i < step->node->operand_count; i++)
    if (step->operands[i] && step->operands[i]->packing)
      layer.narrow_rows[i] = plan_narrow_rows(plan, step->operands[i]);
  plan_start(&layer);
  plan->loop_start = plan->launches.count;
  plan->rounds = layer.sizes.steps;
  if (step->node->op == OP_LSTM) {
    plan_lstm_step(&layer);
  } else if (step->node->op == OP_RNN) {
    plan_phase(&layer, (Phase){"PHASE_RNN", RECURRENT_WEIGHTS, 0, 1});
  } else if (layer.attributes->linear_before_reset) {
    plan_phase(&layer, (Phase){"PHASE_GRU", RECURRENT_WEIGHTS, 0, 3});
  } else {
    plan_phase(&layer, (Phase){"PHASE_GRU_GATES", RECURRENT_WEIGHTS, 0, 2});
    plan_phase(&layer, (Phase){"PHASE_GRU_CANDIDATE", RECURRENT_WEIGHTS, 2, 1, true});
  }
}

const DeviceKind recurrent_kind = {
    {.name = "cl recurrent",
     .packed_operands = BIT(RECURRENT_WEIGHTS) | BIT(LSTM_PROJECTION),
     .accepts = accepts},
    plan_recurrent};
