#include "runtime/segment.h"

// An input up to this size may be compared on every run, to see whether a binding still holds.
enum { SMALL_INPUT = 32 };

typedef struct {
  int segment;  // that defines it, counting from 1
  int input_of; // the latest segment that takes it as an input
  int input_index;
  bool early; // the binder could compute it
} ValueState;

typedef struct {
  Arena *arena;
  Partition result;
  const Node *const *last_users;
  ValueState *values;
  int *node_segments;
  int current;
} Partitioner;

static bool is_local(const Partitioner *state, const Value *value) {
  return state->values[value->id].segment == state->current;
}

static bool is_cheap_to_know(const Partitioner *state, const Value *value) {
  if (!value || value->constant)
    return true;
  if (is_local(state, value))
    return state->values[value->id].early;
  return type_is_static(&value->type) && value->type.rank <= 1 &&
         type_count(&value->type) <= SMALL_INPUT;
}

static bool could_be_early(const Partitioner *state, const Node *node) {
  if (op_has(node->op, TRAIT_READS_TYPE))
    return true;
  if (op_has(node->op, TRAIT_IMPURE))
    return false;
  for (int i = 0; i < node->operand_count; i++)
    if (!is_cheap_to_know(state, node->operands[i]))
      return false;
  for (int i = 0; i < node->result_count; i++)
    if (node->results[i]->type.rank > 2)
      return false;
  return true;
}

static bool waits_for_data(const Partitioner *state, const Node *node) {
  for (int i = 0; i < node->operand_count; i++) {
    const Value *operand = node->operands[i];
    if (operand && op_reads_shape_from(node->op, i) && is_local(state, operand) &&
        !state->values[operand->id].early)
      return true;
  }
  return false;
}

static void add_node(Partitioner *state, Segment *segment, const Node *node) {
  for (int i = 0; i < node->operand_count; i++) {
    const Value *operand = node->operands[i];
    if (!operand || operand->constant || is_local(state, operand))
      continue;
    ValueState *input = &state->values[operand->id];
    if (input->input_of != state->current) {
      input->input_of = state->current;
      input->input_index = segment->inputs.count;
      ARRAY_PUSH(state->arena, &segment->inputs, (SegmentInput){.value = operand});
    }
    if (state->last_users[operand->id] == node)
      segment->inputs.items[input->input_index].last_use = true;
  }
  bool early = could_be_early(state, node);
  for (int i = 0; i < node->result_count; i++)
    state->values[node->results[i]->id] = (ValueState){.segment = state->current, .early = early};
  state->node_segments[node->id] = state->current;
}

static void need_while_binding(Partitioner *state, Segment *segment, const Value *value) {
  if (!value || value->constant)
    return;
  if (is_local(state, value))
    state->result.evaluated_early[value->node->id] = true;
  else
    segment->inputs.items[state->values[value->id].input_index].decides_shapes = true;
}

static void mark_early_nodes(Partitioner *state, Segment *segment) {
  bool *early = state->result.evaluated_early;
  for (const Node *node = segment->end; node != segment->first;) {
    node = node->previous;
    if (op_has(node->op, TRAIT_READS_TYPE)) {
      early[node->id] = true;
      continue;
    }
    for (int i = 0; i < node->operand_count; i++)
      if (early[node->id] || op_reads_shape_from(node->op, i))
        need_while_binding(state, segment, node->operands[i]);
  }
}

static void find_outputs(Partitioner *state, Segment *segment) {
  for (const Node *node = segment->first; node != segment->end; node = node->next) {
    for (int i = 0; i < node->result_count; i++) {
      const Value *result = node->results[i];
      if (state->node_segments[state->last_users[result->id]->id] != state->current)
        ARRAY_PUSH(state->arena, &segment->outputs, result);
    }
  }
}

bool node_is_dynamic(const Node *node) {
  return op_has(node->op, TRAIT_DYNAMIC) && node->op != OP_FUSION;
}

static Segment take_static_nodes(Partitioner *state, const Node *node) {
  Segment segment = {.first = node};
  state->current++;
  for (; !node_is_dynamic(node) && !waits_for_data(state, node); node = node->next)
    add_node(state, &segment, node);
  segment.end = node;
  mark_early_nodes(state, &segment);
  find_outputs(state, &segment);
  return segment;
}

static void partition_graph(Partitioner *state, const Graph *graph) {
  Segments *segments = &state->result.graphs[graph->yield->id];
  for (const Node *node = graph->first; node != graph->yield;) {
    Segment segment = {.first = node, .end = node->next, .dynamic = true};
    if (node_is_dynamic(node))
      for (int i = 0; i < node->region_count; i++)
        partition_graph(state, node->regions[i]);
    else
      segment = take_static_nodes(state, node);
    ARRAY_PUSH(state->arena, segments, segment);
    node = segment.end;
  }
}

Partition partition_module(Arena *arena, const Module *module, const Node *const *last_users) {
  Arena *scratch = arena_create(arena);
  size_t nodes = (size_t)module->node_count;
  Partitioner state = {
      .arena = arena,
      .result = {ARENA_ARRAY(arena, Segments, nodes), ARENA_ARRAY(arena, bool, nodes)},
      .last_users = last_users,
      .values = ARENA_ARRAY(scratch, ValueState, (size_t)module->value_count),
      .node_segments = ARENA_ARRAY(scratch, int, nodes),
  };
  partition_graph(&state, module->graph);
  arena_destroy(scratch);
  return state.result;
}
