// A counted loop can go if each node that its results need can be done for all iterations at once:
// reading a step of a sequence, working row by row, or a recurrent step whose state the loop
// carries. The nodes are built before the loop as the body is read; if one does not fit, they stay
// unused.
#include "passes/recurrent/loop.h"

#include "interp/fold.h"
#include "passes/common/rewrite.h"
#include "passes/loops/index.h"
#include "passes/recurrent/band.h"
#include "passes/recurrent/chain.h"
#include "passes/recurrent/guard.h"
#include "passes/recurrent/rowwise.h"
#include "support/map.h"

typedef enum {
  FORM_UNKNOWN,
  FORM_FIXED,    // the same in every iteration
  FORM_NUMBERS,  // one element in each iteration, as [steps]
  FORM_SEQUENCE, // a matrix in each iteration, as [steps, rows, width]
  FORM_STATE,    // a carried matrix; `outer` is its initial value
  FORM_COUNT,
} Form;

// What stands outside the loop for a value of its body.
typedef struct {
  Form form;
  Value *outer;
  int slot;       // of a state
  Value *last;    // of a recurrent node's own result: its value in the last iteration
  Value *lengths; // if set, a sequence is right only below these, and a node's own is zero after
  Value *mask;    // of a recurrent node's own result, if its `lengths` are a mask: [steps, rows]
  bool starts_at_zero; // likewise
} Outside;

typedef struct {
  Builder builder;
  const Node *loop;
  const Graph *body;
  Map values;     // an Outside for each value's id
  Value **finals; // for each carried slot that is a state
  Value *steps;
} Lifter;

static Outside outside_of(const Lifter *lifter, Value *value) {
  if (!value || value_graph(value) != lifter->body)
    return (Outside){FORM_FIXED, value};
  const Outside *outside = map_find(&lifter->values, &value->id, sizeof value->id);
  return outside ? *outside : (Outside){FORM_UNKNOWN};
}

static bool set_outside(Lifter *lifter, const Value *value, Outside outside) {
  *map_slot(&lifter->values, &value->id, sizeof value->id) =
      arena_copy(lifter->values.arena, &outside, sizeof outside);
  return true;
}

// The operands of a node as they are outside, and a mask of those that have each form.
typedef struct {
  Outside items[LSTM_OPERAND_COUNT];
  Value *values[LSTM_OPERAND_COUNT];
  unsigned masks[FORM_COUNT];
  unsigned varying;
} Operands;

static bool lift_fixed(Lifter *lifter, const Node *node, const Operands *operands) {
  Value **results = ARENA_ARRAY(lifter->values.arena, Value *, (size_t)node->result_count);
  build_node(&lifter->builder, node->op, node->attributes, operands->values, node->operand_count,
             results, node->result_count);
  for (int i = 0; i < node->result_count; i++)
    set_outside(lifter, node->results[i], (Outside){FORM_FIXED, results[i]});
  return true;
}

static bool lift_numbers(Lifter *lifter, const Node *node, Operands *operands) {
  if (!op_has(node->op, TRAIT_ELEMENTWISE) || type_count(&node->results[0]->type) != 1)
    return false;
  for (int i = 0; i < node->operand_count; i++)
    if (operands->items[i].form == FORM_FIXED && operands->values[i]->type.rank)
      operands->values[i] = build_reshape(&lifter->builder, operands->values[i], (Ints){0});
  Value *numbers = build_value(&lifter->builder, node->op, node->attributes, operands->values,
                               node->operand_count);
  return set_outside(lifter, node->results[0], (Outside){FORM_NUMBERS, numbers});
}

static bool lift_gather(Lifter *lifter, const Node *node, const Operands *operands) {
  const GatherAttributes *gather = node->attributes;
  const Value *item = node->results[0];
  Value *x = operands->values[0];
  if (gather->batch_dims || !is_matrix(item) || operands->varying != BIT(1))
    return false;
  if (!is_iteration_plus(lifter->body, node->operands[1], 0) ||
      !loop_runs(lifter->loop, type_dim(&x->type, gather->axis)))
    x = BUILD(&lifter->builder, OP_GATHER, gather, x, operands->values[1]);
  x = build_move_axis(&lifter->builder, x, (int)gather->axis, 0);
  int64_t width = type_dim(&item->type, -1);
  if (x->type.rank != 3 || x->type.dims[2] != width)
    x = build_reshape(&lifter->builder, x, INTS(0, -1, width));
  return set_outside(lifter, item, (Outside){FORM_SEQUENCE, x});
}

// True if an operand of a step is carried, and the step gives its next value in one of two results.
// A sequence that has ended may keep its state, as the guard then says.
static bool is_carried(const Lifter *lifter, const Outside *state, const Value *result,
                       const Value *alias, Guard *guard) {
  if (state->form != FORM_STATE)
    return false;
  *guard = read_guard(lifter->body, lifter->body->yield->operands[1 + state->slot]);
  if (guard->lengths && (!is_matrix(guard->ended) ||
                         matrix_source(guard->ended) != lifter->body->parameters[1 + state->slot]))
    return false;
  const Value *next = is_matrix(guard->running) ? matrix_source(guard->running) : NULL;
  return next == result || next == alias;
}

static bool carries_its_state(const Lifter *lifter, const Node *step, const Operands *operands,
                              Guard *hidden) {
  bool is_lstm = step->op == OP_LSTM;
  Value *const *results = step->results;
  Guard cell;
  if (operands->masks[FORM_SEQUENCE] != BIT(RECURRENT_GATES) ||
      operands->varying !=
          (BIT(RECURRENT_GATES) | BIT(RECURRENT_HIDDEN) | (is_lstm ? BIT(LSTM_CELL) : 0)) ||
      !is_carried(lifter, &operands->items[RECURRENT_HIDDEN], results[RECURRENT_SEQUENCE],
                  results[RECURRENT_FINAL_HIDDEN], hidden))
    return false;
  const Value *valid = operands->items[RECURRENT_GATES].lengths;
  return (!valid || valid == hidden->lengths) &&
         (!is_lstm || (is_carried(lifter, &operands->items[LSTM_CELL], results[LSTM_FINAL_CELL],
                                  results[LSTM_FINAL_CELL], &cell) &&
                       cell.lengths == hidden->lengths));
}

static bool lift_step(Lifter *lifter, const Node *node, Operands *operands) {
  Builder *builder = &lifter->builder;
  Value **values = operands->values;
  Guard guard;
  if (!carries_its_state(lifter, node, operands, &guard))
    return false;
  for (int i = 0; i < node->operand_count; i++)
    if (operands->masks[FORM_STATE] & BIT(i))
      values[i] = band_is_zero(band_of(values[i]))
                      ? NULL
                      : build_steps(builder, values[i], 1, type_dim(&values[i]->type, -1));
  values[RECURRENT_LENGTHS] = guard.lengths ? build_lengths(builder, &guard, lifter->steps) : NULL;
  RecurrentAttributes attributes = *(const RecurrentAttributes *)node->attributes;
  attributes.batch_major = false;
  Value *results[LSTM_FINAL_CELL + 1];
  build_node(builder, node->op, &attributes, values, node->operand_count, results,
             node->result_count);

  lifter->finals[operands->items[RECURRENT_HIDDEN].slot] = results[RECURRENT_FINAL_HIDDEN];
  if (node->op == OP_LSTM)
    lifter->finals[operands->items[LSTM_CELL].slot] = results[LSTM_FINAL_CELL];
  Outside output = {FORM_SEQUENCE,
                    results[RECURRENT_SEQUENCE],
                    .last = results[RECURRENT_FINAL_HIDDEN],
                    .lengths = guard.lengths,
                    .mask = guard.is_mask ? values[RECURRENT_LENGTHS] : NULL,
                    .starts_at_zero = !values[RECURRENT_HIDDEN]};
  set_outside(lifter, node->results[RECURRENT_SEQUENCE], output);
  return set_outside(lifter, node->results[RECURRENT_FINAL_HIDDEN], output);
}

// A carried value that takes a masked node's output wherever there is one. It is the node's state,
// except before the first such step.
static bool lift_holding(Lifter *lifter, const Value *held, const Outside *output,
                         const Outside *carried) {
  Builder *builder = &lifter->builder;
  if (carried->form != FORM_STATE ||
      matrix_source(lifter->body->yield->operands[1 + carried->slot]) != held)
    return false;
  Value **final = &lifter->finals[carried->slot];
  if (*final == output->last || (output->starts_at_zero && band_is_zero(band_of(carried->outer)))) {
    *final = output->last;
    return set_outside(lifter, held, (Outside){FORM_SEQUENCE, output->outer});
  }
  Value *initial = build_steps(builder, carried->outer, 1, type_dim(&held->type, -1));
  Value *ones = build_cast(builder, build_unsqueeze(builder, output->mask, INTS(2)), DTYPE_I32);
  Value *so_far = BUILD(builder, OP_ACCUMULATE, NULL, ones, build_int(builder, 0));
  Value *in_all = build_reduce(builder, REDUCE_SUM, ones, INTS(0), true);
  *final = BUILD(builder, OP_SELECT, NULL, build_cast(builder, in_all, DTYPE_BOOL), output->last,
                 initial);
  Value *sequence = BUILD(builder, OP_SELECT, NULL, build_cast(builder, so_far, DTYPE_BOOL),
                          output->outer, initial);
  return set_outside(lifter, held, (Outside){FORM_SEQUENCE, sequence});
}

// A choice between a recurrent node's output and what stands for it where the node skips a step.
static bool lift_choice(Lifter *lifter, Value *choice) {
  Builder *builder = &lifter->builder;
  Guard guard = read_guard(lifter->body, choice);
  Outside running = outside_of(lifter, guard.running);
  if (!guard.lengths || !running.last || running.lengths != guard.lengths ||
      type_dim(&guard.running->type, -1) != type_dim(&choice->type, -1))
    return false;
  if (!band_is_zero(band_of(guard.ended))) {
    Outside carried = outside_of(lifter, guard.ended);
    return running.mask && lift_holding(lifter, choice, &running, &carried);
  }
  Value *sequence = running.outer;
  if (running.mask)
    sequence = BUILD(builder, OP_SELECT, NULL, build_unsqueeze(builder, running.mask, INTS(2)),
                     sequence, build_scalar(builder, choice->type.dtype, 0));
  return set_outside(lifter, choice, (Outside){FORM_SEQUENCE, sequence});
}

static bool lift_reshape(Lifter *lifter, const Node *node, const Outside *source) {
  const Value *result = node->results[0];
  bool keeps_form =
      source->form == FORM_NUMBERS ||
      (is_matrix(result) && type_dim(&result->type, -1) == type_dim(&node->operands[0]->type, -1));
  return keeps_form && set_outside(lifter, result, *source);
}

static bool lift_rowwise(Lifter *lifter, const Node *node, const Operands *operands) {
  if (operands->varying != operands->masks[FORM_SEQUENCE] || !is_rowwise(node, operands->varying))
    return false;
  Outside outside = {FORM_SEQUENCE};
  for (int i = 0; i < node->operand_count; i++) {
    Value *lengths = operands->items[i].lengths;
    if (lengths && outside.lengths && lengths != outside.lengths)
      return false;
    outside.lengths = lengths ? lengths : outside.lengths;
  }
  outside.outer = build_rowwise(&lifter->builder, node, operands->values, operands->varying);
  return set_outside(lifter, node->results[0], outside);
}

// If it returns false, the node's results stay unknown.
static bool lift_node(Lifter *lifter, const Node *node) {
  if (node->region_count || node->operand_count > LSTM_OPERAND_COUNT)
    return false;
  lifter->builder.origin = node->origin;
  if (node->op == OP_SELECT && lift_choice(lifter, node->results[0]))
    return true;
  Operands operands = {0};
  for (int i = 0; i < node->operand_count; i++) {
    operands.items[i] = outside_of(lifter, node->operands[i]);
    operands.values[i] = operands.items[i].outer;
    operands.masks[operands.items[i].form] |= BIT(i);
  }
  operands.varying = (BIT(node->operand_count) - 1) & ~operands.masks[FORM_FIXED];
  if (!operands.varying)
    return lift_fixed(lifter, node, &operands);
  if (op_has(node->op, TRAIT_RESHAPES) && operands.varying == 1)
    return lift_reshape(lifter, node, &operands.items[0]);
  if (operands.varying == operands.masks[FORM_NUMBERS])
    return node->op == OP_GATHER ? lift_gather(lifter, node, &operands)
                                 : lift_numbers(lifter, node, &operands);
  return is_single_step(node) ? lift_step(lifter, node, &operands)
                              : lift_rowwise(lifter, node, &operands);
}

// As [steps, the dimensions of `item`...].
static Value *build_scanned(Builder *builder, Value *sequence, const Type *item) {
  if (item->rank == 2)
    return sequence;
  int64_t shape[MAX_RANK + 1] = {0};
  for (int axis = 0; axis < item->rank; axis++)
    shape[1 + axis] = dim_is_known(item->dims[axis]) ? item->dims[axis] : -1;
  return build_reshape(builder, sequence, (Ints){shape, 1 + item->rank});
}

// What the loop gives as a result, or NULL.
static Value *lift_result(Lifter *lifter, int index) {
  Builder *builder = &lifter->builder;
  Value *yielded = lifter->body->yield->operands[1 + index];
  Outside outside = outside_of(lifter, yielded);
  if (index >= lifter->loop->operand_count - LOOP_FIRST_CARRIED)
    return outside.form == FORM_SEQUENCE && !outside.lengths
               ? build_scanned(builder, outside.outer, &yielded->type)
               : NULL;
  if (lifter->finals[index])
    return build_shaped_as(builder, lifter->finals[index], &yielded->type);
  // With no iteration the result would be the initial value.
  double count;
  bool runs = value_scalar(lifter->loop->operands[LOOP_COUNT], &count) && count > 0;
  if (runs && outside.last && !outside.lengths)
    return build_shaped_as(builder, outside.last, &yielded->type);
  if (outside.form != FORM_NUMBERS)
    return NULL;
  Value *initial = lifter->loop->operands[LOOP_FIRST_CARRIED + index];
  if (!type_same_shape(&initial->type, &yielded->type))
    return NULL;
  Value *all = BUILD_CONCAT(builder, 0, build_reshape(builder, initial, INTS(1)), outside.outer);
  return build_shaped_as(builder, build_slice(builder, all, 0, -1, INT64_MAX), &yielded->type);
}

static bool lift_body(Lifter *lifter, Value **results) {
  const Node *loop = lifter->loop;
  const Graph *body = lifter->body;
  Builder *builder = &lifter->builder;
  lifter->steps = build_iteration_count(builder, loop);
  Value *numbers =
      BUILD(builder, OP_RANGE, NULL, build_int(builder, 0), lifter->steps, build_int(builder, 1));
  set_outside(lifter, body->parameters[0], (Outside){FORM_NUMBERS, numbers});
  for (int slot = 0; slot + 1 < body->parameter_count; slot++) {
    Value *initial = loop->operands[LOOP_FIRST_CARRIED + slot];
    if (is_matrix(initial) && is_matrix(body->parameters[1 + slot]))
      set_outside(lifter, body->parameters[1 + slot], (Outside){FORM_STATE, initial, slot});
  }
  FOR_EACH_NODE(node, body)
    if (!builder->error)
      lift_node(lifter, node);
  builder->origin = loop->origin;
  for (int i = 0; i < loop->result_count; i++) {
    results[i] = loop->results[i]->uses ? lift_result(lifter, i) : loop->results[i];
    if (!results[i])
      return false;
  }
  return true;
}

static bool has_step(const Graph *body) {
  FOR_EACH_NODE(node, body)
    if (is_single_step(node))
      return true;
  return false;
}

Status replace_loops(Graph *graph, const PassOptions *options, Arena *scratch) {
  (void)options;
  FOR_EACH_NODE(loop, graph) {
    if (!is_counted_loop(loop) || !has_step(loop->regions[0]) || !node_is_pure(loop))
      continue;
    Lifter lifter = {builder_before(loop, fold_node),
                     loop,
                     loop->regions[0],
                     {scratch},
                     ARENA_ARRAY(scratch, Value *, (size_t)loop->result_count)};
    Value **results = ARENA_ARRAY(scratch, Value *, (size_t)loop->result_count);
    bool lifted = lift_body(&lifter, results);
    TRY(builder_finish(&lifter.builder));
    if (lifted)
      replace_results(loop, results);
  }
  return STATUS_OK;
}
