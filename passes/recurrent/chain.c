// A step can join the one before only if its input does not wait for that step's output, whether
// directly or through other chains. So each node has a level, no lower than its operands', and a
// chain's is above that of all its inputs. Nodes are put in order of level, and each chain's one
// node goes at the start of its level, where all its inputs are ready and no output is yet wanted.
#include "passes/recurrent/chain.h"

#include "interp/fold.h"
#include "ir/recurrent.h"
#include "passes/recurrent/band.h"
#include "passes/recurrent/run.h"
#include "passes/recurrent/stack.h"
#include "support/map.h"

typedef struct {
  ARRAY(Node *) steps;
  Value *last_piece, *final_hidden; // once joined
} Chain;

typedef struct {
  int level;
  Chain *chain;
} Mark;

typedef struct {
  ARRAY(Chain *) chains;
  ARRAY(Node *) nodes;
} Level;

typedef struct {
  Arena *arena;
  Map marks; // by node id
  ARRAY(Level) levels;
  int highest; // among the operands being visited
  bool has_long_chain;
} Schedule;

bool is_single_step(const Node *node) {
  if (!op_is_recurrent(node->op))
    return false;
  const RecurrentAttributes *attributes = node->attributes;
  const Value *gates = node->operands[RECURRENT_GATES];
  return attributes->direction == DIRECTION_FORWARD && !node->operands[RECURRENT_LENGTHS] &&
         recurrent_sizes(node, &gates->type, &node->operands[RECURRENT_WEIGHTS]->type).steps == 1 &&
         is_matrix(gates) && is_matrix(node->results[RECURRENT_SEQUENCE]);
}

static Mark *mark_of(const Schedule *schedule, const Node *node) {
  return node ? map_find(&schedule->marks, &node->id, sizeof node->id) : NULL;
}

static void raise_level(Value *operand, void *context) {
  Schedule *schedule = context;
  const Mark *mark = mark_of(schedule, operand->node);
  if (mark && mark->level > schedule->highest)
    schedule->highest = mark->level;
}

// True if `operand` is `result` reshaped, and nothing else reads it on the way.
static bool is_handed_over(const Value *result, const Value *operand) {
  while (operand && value_only_user(operand) && operand != result && operand->node &&
         op_has(operand->node->op, TRAIT_RESHAPES))
    operand = operand->node->operands[0];
  return operand == result && value_only_user(result);
}

// A state of one row may serve a step of many, but their gates cannot be stacked.
static bool have_like_rows(const Node *a, const Node *b) {
  Dim rows = matrix_rows(a->operands[RECURRENT_GATES]);
  Dim other = matrix_rows(b->operands[RECURRENT_GATES]);
  return (rows == 1) == (other == 1);
}

// The step with the same weights whose state `step` starts from, or NULL.
static const Node *step_before(const Node *step) {
  Value *hidden = step->operands[RECURRENT_HIDDEN];
  const Value *source = hidden ? matrix_source(hidden) : NULL;
  const Node *before = value_producer(source, step->op);
  if (!source || !before || source->index == LSTM_FINAL_CELL || !have_like_rows(step, before) ||
      !attributes_equal(&recurrent_schema, step->attributes, before->attributes))
    return NULL;
  for (int i = RECURRENT_WEIGHTS; i < step->operand_count; i++) {
    bool same = step->op == OP_LSTM && i == LSTM_CELL
                    ? is_handed_over(before->results[LSTM_FINAL_CELL], step->operands[i])
                    : i == RECURRENT_HIDDEN || values_alike(step->operands[i], before->operands[i]);
    if (!same)
      return NULL;
  }
  return before;
}

static Level *level_at(Schedule *schedule, int level) {
  while (schedule->levels.count <= level)
    ARRAY_PUSH(schedule->arena, &schedule->levels, (Level){0});
  return &schedule->levels.items[level];
}

static Mark place_step(Schedule *schedule, Node *step, int operand_level) {
  const Node *before = step_before(step);
  const Mark *earlier = mark_of(schedule, before);
  Chain *chain = earlier ? earlier->chain : NULL;
  schedule->highest = 0;
  raise_level(step->operands[RECURRENT_GATES], schedule);
  if (chain && chain->steps.items[chain->steps.count - 1] == before &&
      schedule->highest < earlier->level) {
    ARRAY_PUSH(schedule->arena, &chain->steps, step);
    schedule->has_long_chain = true;
    return *earlier;
  }
  chain = ARENA_NEW(schedule->arena, Chain);
  ARRAY_PUSH(schedule->arena, &chain->steps, step);
  Level *level = level_at(schedule, operand_level + 1);
  ARRAY_PUSH(schedule->arena, &level->chains, chain);
  return (Mark){operand_level + 1, chain};
}

static void place_node(Schedule *schedule, Node *node) {
  schedule->highest = 0;
  node_visit_operands(node, raise_level, schedule);
  Mark mark = {schedule->highest};
  if (is_single_step(node))
    mark = place_step(schedule, node, mark.level);
  Level *level = level_at(schedule, mark.level);
  ARRAY_PUSH(schedule->arena, &level->nodes, node);
  *map_slot(&schedule->marks, &node->id, sizeof node->id) =
      arena_copy(schedule->arena, &mark, sizeof mark);
}

static void replace_reshaped(Builder *builder, Value *value, Value *replacement) {
  if (value->uses)
    value_replace(value, build_shaped_as(builder, replacement, &value->type));
}

static void join_steps(Builder *builder, Arena *scratch, Chain *chain) {
  Node **steps = chain->steps.items;
  int count = chain->steps.count;
  const Node *first = steps[0];
  Value **values = ARENA_ARRAY(scratch, Value *, (size_t)count);
  for (int i = 0; i < count; i++)
    values[i] = steps[i]->operands[RECURRENT_GATES];
  Value *operands[LSTM_OPERAND_COUNT];
  for (int i = 0; i < first->operand_count; i++)
    operands[i] = first->operands[i];
  bool reversed;
  operands[RECURRENT_GATES] = build_stacked(builder, scratch, values, count, &reversed);

  RecurrentAttributes attributes = *(const RecurrentAttributes *)first->attributes;
  attributes.batch_major = false;
  attributes.direction = reversed ? DIRECTION_REVERSE : DIRECTION_FORWARD;
  Value *results[LSTM_FINAL_CELL + 1];
  build_node(builder, first->op, &attributes, operands, first->operand_count, results,
             first->result_count);
  build_node(builder, OP_SPLIT, NULL, results, 1, values, count);
  for (int i = 0; i < count && !builder->error; i++) {
    chain->last_piece = values[reversed ? count - 1 - i : i];
    replace_reshaped(builder, steps[i]->results[RECURRENT_SEQUENCE], chain->last_piece);
    replace_reshaped(builder, steps[i]->results[RECURRENT_FINAL_HIDDEN], chain->last_piece);
  }
  chain->final_hidden = results[RECURRENT_FINAL_HIDDEN];
  if (first->op == OP_LSTM)
    replace_reshaped(builder, steps[count - 1]->results[LSTM_FINAL_CELL], results[LSTM_FINAL_CELL]);
}

static Status join_level(Graph *graph, const PassOptions *options, Arena *scratch,
                         const Level *level) {
  for (int i = 0; i < level->chains.count; i++) {
    Chain *chain = level->chains.items[i];
    if (chain->steps.count == 1)
      continue;
    Builder builder = builder_at_end(graph, fold_node);
    builder.origin = chain->steps.items[0]->origin;
    for (int step = 1; step < chain->steps.count; step++)
      if (pass_keeps_float(options, chain->steps.items[step]))
        builder.origin = chain->steps.items[step]->origin;
    join_steps(&builder, scratch, chain);
    TRY(builder_finish(&builder));
  }
  for (int i = 0; i < level->nodes.count; i++)
    node_move_before(level->nodes.items[i], graph->yield);
  return STATUS_OK;
}

// Where the model stacks the outputs of the steps, the joined node has done so already.
static Status cancel_stacking(Node *concat) {
  Run run;
  if (concat->op != OP_CONCAT || !run_of(concat->operands, concat->operand_count, &run) ||
      run.descending)
    return STATUS_OK;
  const Node *source = run.span.whole->node;
  if (!source || !op_is_recurrent(source->op))
    return STATUS_OK;
  Builder builder = builder_before(concat, fold_node);
  Value *stacked = build_run_concat(&builder, &run, concat);
  if (stacked && !builder.error)
    value_replace(concat->results[0], stacked);
  return builder_finish(&builder);
}

Status join_chains(Graph *graph, const PassOptions *options, Arena *scratch) {
  Schedule schedule = {.arena = scratch, .marks = {scratch}};
  FOR_EACH_NODE(node, graph)
    place_node(&schedule, node);
  if (!schedule.has_long_chain)
    return STATUS_OK;
  const Level *end = schedule.levels.items + schedule.levels.count;
  for (const Level *level = schedule.levels.items; level < end; level++)
    TRY(join_level(graph, options, scratch, level));
  FOR_EACH_NODE(node, graph)
    TRY(cancel_stacking(node));
  // Only now, since later layers and stacking had to see all the pieces of a sequence.
  for (const Level *level = schedule.levels.items; level < end; level++)
    for (int i = 0; i < level->chains.count; i++)
      if (level->chains.items[i]->last_piece)
        value_replace(level->chains.items[i]->last_piece, level->chains.items[i]->final_hidden);
  return STATUS_OK;
}
