// lstm, gru and rnn in f32. Threads take whole directions or runs of sequences where that keeps
// them all busy; otherwise they share the cells of each step.
#include "ir/recurrent.h"
#include "kernels/cpu/window/span.h"
#include "runtime/step.h"
#include "runtime/steps/elementwise/curve.h"
#include "runtime/steps/matrix/weights.h"
#include "runtime/steps/recurrent/recurrence.h"

#include <math.h>
#include <string.h>

// A thread's share of a step must take this long to be worth the meetings.
#define SHORTEST_SHARE_NANOSECONDS 1500
// Two hidden states and `shown`.
#define SHARED_PLANES 3

typedef struct {
  RecurrentSizes sizes;
  Recurrence layer; // all that does not depend on addresses
  int64_t slices;   // of the batch, in each direction
  int team_size;    // if above 1, threads share the cells instead
  bool parallel;
  // In floats: one direction's matrices, and where things lie in the scratch memory.
  int64_t weights_size, projection_size;
  int64_t states_size, weights_offset, projection_offset, lengths_offset;
} RecurrentStep;

static const View *lstm_operand(const Step *step, int index) {
  return step->node->op == OP_LSTM ? step->operands[index] : NULL;
}

static RecurrentSizes sizes_of(const Step *step) {
  return recurrent_sizes(step->node, &step->operands[RECURRENT_GATES]->type,
                         &step->operands[RECURRENT_WEIGHTS]->type);
}

static bool has_usable_packing(const Step *step, int index) {
  const View *view = index == RECURRENT_WEIGHTS ? step->operands[index] : lstm_operand(step, index);
  if (!view || !view->packing)
    return true;
  Packing expected = recurrent_packing(step->node, index, &view->type);
  return weights_fit(view, &expected);
}

static float bound_of(double clip) {
  return clip > 0 ? (float)clip : INFINITY;
}

static bool describe_cell(const Step *step, RecurrentCell *cell) {
  const RecurrentAttributes *attributes = step->node->attributes;
  RecurrentSizes sizes = sizes_of(step);
  *cell = (RecurrentCell){
      .cells = sizes.cells,
      .gates = sizes.gates,
      .gate_clip = bound_of(attributes->gate_clip),
      .cell_clip = bound_of(attributes->cell_clip),
      .epsilon = (float)attributes->epsilon,
      .input_from_forget = attributes->coupling == COUPLING_INPUT_FROM_FORGET,
      .forget_from_input = attributes->coupling == COUPLING_FORGET_FROM_INPUT,
      .late_reset = attributes->linear_before_reset,
  };
  return curve_from_activation(attributes->gate, &cell->gate) &&
         curve_from_activation(attributes->candidate, &cell->candidate) &&
         curve_from_activation(attributes->output, &cell->output);
}

static bool accepts(const Step *step) {
  RecurrentCell cell;
  return op_is_recurrent(step->node->op) &&
         step->operands[RECURRENT_GATES]->type.dtype == DTYPE_F32 &&
         type_count(&step->operands[RECURRENT_WEIGHTS]->type) && describe_cell(step, &cell) &&
         has_usable_packing(step, RECURRENT_WEIGHTS) && has_usable_packing(step, LSTM_PROJECTION);
}

static void share_work(RecurrentStep *state, const Machine *machine) {
  const RecurrentSizes *sizes = &state->sizes;
  double weights = (double)(state->weights_size + state->projection_size);
  // One sequence is bound by reading the weights, which costs as much as two multiply-adds.
  double step_nanoseconds =
      weights * (double)max_int(sizes->batch, state->layer.bytes ? 1 : 2) / 50 +
      (double)(sizes->batch * sizes->cells) * 2;
  double total = step_nanoseconds * (double)(sizes->steps * sizes->directions);
  int64_t threads = pool_task_count(machine->threads, total, machine->threads);
  bool cached = weights * sizeof(float) <= (double)machine->l2_bytes / 2;
  int64_t most_slices = cached ? sizes->batch : max_int(sizes->batch / (2 * TILE_ROWS), 1);
  int64_t team = min_int(min_int(threads, state->layer.group_cells / PANEL_WIDTH),
                         (int64_t)(step_nanoseconds / SHORTEST_SHARE_NANOSECONDS));
  state->parallel = threads > 1;
  state->slices = clamp_int(threads / sizes->directions, 1, most_slices);
  if (team > state->slices * sizes->directions) {
    state->team_size = (int)team;
    state->slices = 1;
  }
  state->layer.prefetch = weights * sizeof(float) >
                          (double)machine->l2_bytes / 2 * (double)max_int(state->team_size, 1);
}

static void plan_scratch(Step *step, RecurrentStep *state) {
  const RecurrentSizes *sizes = &state->sizes;
  const View *projection = lstm_operand(step, LSTM_PROJECTION);
  state->states_size = sizes->batch * state->layer.width * SHARED_PLANES;
  Recurrence slice = state->layer;
  slice.sequences = divide_up(sizes->batch, state->slices);
  step->private_size = (size_t)recurrence_work_size(&slice) * sizeof(float);
  int64_t end = state->weights_offset = sizes->directions * state->states_size;
  end += step->operands[RECURRENT_WEIGHTS]->packing ? 0 : sizes->directions * state->weights_size;
  state->projection_offset = end;
  end += projection && !projection->packing ? sizes->directions * state->projection_size : 0;
  state->lengths_offset = end;
  step->scratch_size = (size_t)end * sizeof(float) + (size_t)sizes->batch * sizeof(int64_t);
}

// NULL unless the layer may round its state, and gains from that. Threads that share a norm also
// share their work memory.
static const RecurrentByteKernels *byte_kernels(const Step *step, const Machine *machine) {
  const RecurrentByteKernels *kernels = ISA_SELECT(recurrent_byte_kernels, machine->isa);
  const RecurrentAttributes *attributes = step->node->attributes;
  const Packing *packing = step->operands[RECURRENT_WEIGHTS]->packing;
  bool fits = step->node->op == OP_LSTM && !step->operands[LSTM_NORM_SCALE] && packing &&
              packing->storage == DTYPE_I8 && !packing->block_depth;
  return attributes->coarse_state && fits && sizes_of(step).batch <= kernels->most_sequences
             ? kernels
             : NULL;
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  const RecurrentAttributes *attributes = step->node->attributes;
  RecurrentStep *state = step->state;
  RecurrentSizes sizes = state->sizes = sizes_of(step);
  bool projects = lstm_operand(step, LSTM_PROJECTION);
  Recurrence *layer = &state->layer;
  *layer = (Recurrence){
      .kernels = ISA_SELECT(recurrent_kernels, machine->isa),
      .products = ISA_SELECT(recurrent_product_kernels, machine->isa),
      .bytes = byte_kernels(step, machine),
      .matrix = ISA_SELECT(matrix_kernels, machine->isa),
      .op = step->node->op,
      .steps = sizes.steps,
      .sequences = sizes.batch,
      .outputs = sizes.outputs,
      .batch = sizes.batch,
      .projection_clip = bound_of(attributes->projection_clip),
      .width = round_up(max_int(sizes.cells, sizes.outputs), PANEL_WIDTH),
      .starts_at_zero = !step->operands[RECURRENT_HIDDEN],
  };
  describe_cell(step, &layer->cell);
  layer->group_cells =
      recurrence_group_cells(layer, projects || lstm_operand(step, LSTM_NORM_SCALE));
  state->weights_size = sizes.gates * round_up(sizes.cells, PANEL_WIDTH) * sizes.outputs;
  state->projection_size = projects ? round_up(sizes.outputs, PANEL_WIDTH) * sizes.cells : 0;
  share_work(state, machine);
  plan_scratch(step, state);
  step->variant = layer->bytes                       ? "16-bit state"
                  : layer->group_cells < sizes.cells ? "paired steps"
                                                     : "whole steps";
  step->flops = 2 * (double)(sizes.directions * sizes.steps * sizes.batch) *
                (double)((sizes.gates + projects) * sizes.cells * sizes.outputs);
}

typedef struct {
  const Step *step;
  const StepContext *context;
  float *scratch;
  PanelWeights weights, projection;
  const int64_t *lengths;
  const uint8_t *mask;
} Job;

// One direction's part of a dense operand, which may be absent.
static const float *vector_of(const View *view, int64_t direction) {
  return view ? (const float *)view->data + direction * view->type.dims[1] : NULL;
}

static SequenceRows rows_of(const Step *step, const View *view, int64_t column, int64_t sequence) {
  bool batch_major = ((const RecurrentAttributes *)step->node->attributes)->batch_major;
  int64_t sequence_stride = view->strides[!batch_major];
  return (SequenceRows){(float *)view->data + column + sequence * sequence_stride,
                        view->strides[batch_major], sequence_stride};
}

// Points a layer at one direction of its sequences, which start at `first`.
static void aim_layer(Recurrence *layer, const Job *job, int64_t direction, int64_t first) {
  const Step *step = job->step;
  const RecurrentStep *state = step->state;
  const RecurrentSizes *sizes = &state->sizes;
  const RecurrentAttributes *attributes = step->node->attributes;
  layer->reverse = direction || attributes->direction == DIRECTION_REVERSE;
  layer->lengths = job->lengths ? job->lengths + first : NULL;
  layer->mask = job->mask ? job->mask + first : NULL;
  layer->gates = rows_of(step, step->operands[RECURRENT_GATES],
                         direction * sizes->gates * sizes->cells, first);
  layer->output =
      rows_of(step, step->results[RECURRENT_SEQUENCE], direction * sizes->outputs, first);
  layer->weights = job->weights;
  layer->first_weight = direction * state->weights_size;
  layer->projection = job->projection;
  layer->first_projection = direction * state->projection_size;
  layer->projection_bias = vector_of(lstm_operand(step, LSTM_PROJECTION_BIAS), direction);
  layer->cell.peepholes = vector_of(lstm_operand(step, LSTM_PEEPHOLES), direction);
  layer->cell.norm_scale = vector_of(lstm_operand(step, LSTM_NORM_SCALE), direction);
  layer->cell.norm_bias = vector_of(lstm_operand(step, LSTM_NORM_BIAS), direction);
  if (layer->op == OP_GRU)
    layer->cell.candidate_bias = vector_of(step->operands[GRU_CANDIDATE_BIAS], direction);

  int64_t plane = layer->sequences * layer->width;
  layer->hidden[0] =
      job->scratch + direction * state->states_size + first * layer->width * SHARED_PLANES;
  layer->hidden[1] = layer->hidden[0] + plane;
  layer->shown = layer->hidden[1] + plane;
  layer->thread_stride = (int64_t)(job->context->private_stride / sizeof(float));
  memset(layer->hidden[0], 0, (size_t)plane * sizeof(float));
}

// Between a state, which may be absent, and the layer's own rows.
static void copy_state(const Recurrence *layer, const View *view, int64_t direction, int64_t first,
                       float *rows, bool to_view) {
  for (int64_t i = 0; view && i < layer->sequences; i++) {
    float *outer = (float *)view->data + direction * view->strides[0] +
                   (first + i) % view->type.dims[1] * view->strides[1];
    float *inner = rows + i * layer->width;
    memcpy(to_view ? outer : inner, to_view ? inner : outer,
           (size_t)view->type.dims[2] * sizeof(float));
  }
}

// One slice of one direction; `pool` is for sharing its cells.
static void run_slice(const Job *job, int64_t index, int thread, Pool *pool) {
  const Step *step = job->step;
  const RecurrentStep *state = step->state;
  int64_t direction = index / state->slices;
  Span sequences = span_part(state->sizes.batch, index % state->slices, state->slices);
  int64_t first = sequences.begin;
  Recurrence layer = state->layer;
  layer.sequences = span_length(sequences);
  aim_layer(&layer, job, direction, first);
  recurrence_start(&layer, step_private(job->context, thread));
  copy_state(&layer, step->operands[RECURRENT_HIDDEN], direction, first, layer.hidden[0], false);
  copy_state(&layer, lstm_operand(step, LSTM_CELL), direction, first, layer.cell_state, false);
  pool_team(pool, (int)max_int(state->team_size, 1), recurrence_run, &layer);
  copy_state(&layer, step->results[RECURRENT_FINAL_HIDDEN], direction, first,
             layer.hidden[layer.steps % 2], true);
  if (layer.op == OP_LSTM)
    copy_state(&layer, step->results[LSTM_FINAL_CELL], direction, first, layer.cell_state, true);
}

static void run_task(void *context, int64_t index, int thread) {
  run_slice(context, index, thread, NULL);
}

// The matrices of a view as `recurrent_packing` has them; packed into `space` if they are not yet.
static PanelWeights packed_matrices(const Step *step, int index, float *space) {
  const View *view = step->operands[index];
  const Recurrence *layer = &((const RecurrentStep *)step->state)->layer;
  if (view->packing)
    return weights_panels(view, layer->batch);
  Packing packing = recurrent_packing(step->node, index, &view->type);
  int64_t depth = view->type.dims[2];
  for (int64_t group = 0; group < packing.groups; group++)
    layer->matrix->pack((const float *)view->data + group * packing.columns * depth, 1, depth,
                        depth, packing.columns,
                        space + group * round_up(packing.columns, PANEL_WIDTH) * depth);
  return (PanelWeights){.data = space};
}

static Status run(const Step *step, const StepContext *context) {
  const RecurrentStep *state = step->state;
  Job job = {step, context, context->scratch};
  const View *given = step->operands[RECURRENT_LENGTHS];
  int64_t *lengths = (int64_t *)(job.scratch + state->lengths_offset);
  job.mask = given && recurrent_is_mask(&given->type) ? given->data : NULL;
  for (int64_t i = 0; given && !recurrent_is_mask(&given->type) && i < state->sizes.batch; i++) {
    lengths[i] = element_get_int(given->type.dtype, given->data, i);
    TRY(recurrent_check_length(lengths[i], state->sizes.steps));
    job.lengths = lengths;
  }
  job.weights = packed_matrices(step, RECURRENT_WEIGHTS, job.scratch + state->weights_offset);
  if (lstm_operand(step, LSTM_PROJECTION))
    job.projection = packed_matrices(step, LSTM_PROJECTION, job.scratch + state->projection_offset);
  int64_t count = state->sizes.directions * state->slices;
  if (state->team_size)
    for (int64_t i = 0; i < count; i++)
      run_slice(&job, i, 0, context->pool);
  else
    pool_for(state->parallel ? context->pool : NULL, count, run_task, &job);
  return STATUS_OK;
}

const StepKind recurrent_step = {
    .name = "recurrent",
    .state_size = sizeof(RecurrentStep),
    .operand_layouts = {LAYOUT_UNIT_STRIDE},
    .result_layout = LAYOUT_UNIT_STRIDE,
    .packed_operands = BIT(RECURRENT_WEIGHTS) | BIT(LSTM_PROJECTION),
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
