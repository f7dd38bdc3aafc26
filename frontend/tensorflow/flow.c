#include "frontend/tensorflow/flow.h"

#include <string.h>

// With or without the prefix that marks the form for variables.
static bool is_flow(const TfVertex *vertex, const char *op, int inputs) {
  const char *name = strncmp(vertex->op, "Ref", 3) == 0 ? vertex->op + 3 : vertex->op;
  return strcmp(name, op) == 0 && vertex->data_count == inputs;
}

// The input of a loop's Merge that is an `op`, or NULL.
static TfVertex *merged_input(const TfVertex *merge, const char *op) {
  for (int i = 0; i < 2 && is_flow(merge, "Merge", 2); i++)
    if (is_flow(merge->inputs[i].vertex, op, 1))
      return merge->inputs[i].vertex;
  return NULL;
}

static bool is_loop_switch(const TfVertex *vertex) {
  return is_flow(vertex, "Switch", 2) && is_flow(vertex->inputs[1].vertex, "LoopCond", 1);
}

TfVertex *tf_exit_merge(const TfVertex *exit) {
  if (!is_flow(exit, "Exit", 1))
    return NULL;
  const TfVertex *fork = tf_skip_identities(exit->inputs[0]).vertex;
  TfVertex *merge = is_loop_switch(fork) ? fork->inputs[0].vertex : NULL;
  return merge && merged_input(merge, "Enter") && merged_input(merge, "NextIteration") ? merge
                                                                                       : NULL;
}

static ProtobufCBinaryData frame_name(const TfVertex *enter) {
  const Tf__Attribute *name = tf_peek(enter, "frame_name", TF_KIND(TEXT));
  return name && name->text.len ? name->text : (ProtobufCBinaryData){0, (uint8_t *)""};
}

static int depth_of(const TfGuard *guard) {
  return guard ? guard->depth : 0;
}

static const TfGuard *guard_of(TfOutput output) {
  const TfVertex *vertex = output.vertex;
  return vertex->branches && output.index >= 0 && output.index < 2 ? &vertex->branches[output.index]
                                                                   : vertex->guard;
}

static bool are_opposite(const TfGuard *a, const TfGuard *b) {
  TfOutput first = tf_skip_identities(a->predicate);
  TfOutput second = tf_skip_identities(b->predicate);
  return a->value != b->value && first.vertex == second.vertex && first.index == second.index;
}

const TfGuard *tf_merge_guard(const TfVertex *merge) {
  if (!is_flow(merge, "Merge", 2))
    return NULL;
  const TfGuard *a = guard_of(merge->inputs[0]);
  const TfGuard *b = guard_of(merge->inputs[1]);
  for (int steps = 0; a && b && steps < 2 * MAX_NESTING; steps++) {
    if (are_opposite(a, b))
      return a;
    if (a->depth >= b->depth)
      a = a->outer;
    else
      b = b->outer;
  }
  return NULL;
}

// A node is in the innermost branch of its inputs, except that a Merge ends one.
static void set_guard(Arena *arena, TfVertex *vertex) {
  const TfGuard *ended = tf_merge_guard(vertex);
  for (int i = 0; i < vertex->input_count; i++)
    if (depth_of(guard_of(vertex->inputs[i])) > depth_of(vertex->guard))
      vertex->guard = guard_of(vertex->inputs[i]);
  if (ended)
    vertex->guard = ended->outer;
  if (!is_flow(vertex, "Switch", 2) || is_loop_switch(vertex))
    return;
  TfGuard *branches = ARENA_ARRAY(arena, TfGuard, 2);
  for (int value = 0; value < 2; value++)
    branches[value] =
        (TfGuard){vertex->inputs[1], value, vertex->guard, depth_of(vertex->guard) + 1};
  vertex->branches = branches;
}

static void mark_assignments(TfVertex *vertex) {
  vertex->follows_assignment = vertex->row && vertex->row->flags & TF_ASSIGNS;
  for (int i = 0; i < vertex->input_count; i++)
    vertex->follows_assignment |= vertex->inputs[i].vertex->follows_assignment;
}

// Inputs come first, but for the edges that close a loop.
static void mark_vertices(Arena *arena, TfBody *body) {
  Arena *scratch = arena_create(arena);
  bool *seen = ARENA_ARRAY(scratch, bool, (size_t)body->vertex_count);
  TfOutputs stack = {0}; // each node with the number of its next input
  for (int root = 0; root < body->vertex_count; root++) {
    if (!seen[root])
      ARRAY_PUSH(scratch, &stack, {&body->vertices[root], 0});
    seen[root] = true;
    while (stack.count) {
      TfOutput *top = &stack.items[stack.count - 1];
      if (top->index == top->vertex->input_count) {
        set_guard(arena, top->vertex);
        mark_assignments(top->vertex);
        stack.count--;
        continue;
      }
      TfVertex *input = top->vertex->inputs[top->index++].vertex;
      if (!input->proto || seen[input - body->vertices] || is_flow(input, "NextIteration", 1))
        continue;
      seen[input - body->vertices] = true;
      ARRAY_PUSH(scratch, &stack, {input, 0});
    }
  }
  arena_destroy(scratch);
}

void tf_analyze_flow(Arena *arena, TfBody *body) {
  mark_vertices(arena, body);
  Map frames = {arena};
  for (TfVertex *exit = body->vertices; exit < body->vertices + body->vertex_count; exit++) {
    const TfVertex *merge = tf_exit_merge(exit);
    if (!merge)
      continue;
    ProtobufCBinaryData name = frame_name(merged_input(merge, "Enter"));
    void **slot = map_slot(&frames, name.data, name.len);
    exit->frame = *slot = *slot ? *slot : ARENA_NEW(arena, TfFrame);
    exit->frame->name = protobuf_text(arena, name);
    ARRAY_PUSH(arena, &exit->frame->exits, {exit, 0});
  }
}

typedef struct {
  TfImporter *importer;
  Arena *arena;
  TfFrame *frame;
  TfOutputs *needs;
  int depth;
} Search;

static bool enters(const TfVertex *vertex, const TfFrame *frame) {
  if (!vertex || !is_flow(vertex, "Enter", 1))
    return false;
  ProtobufCBinaryData name = frame_name(vertex);
  return name.len == strlen(frame->name) && memcmp(name.data, frame->name, name.len) == 0;
}

static bool is_followed(const Search *search, TfOutput output) {
  return output.index != TF_CONTROL || tf_orders_variables(search->importer, output.vertex);
}

static bool visit_frame(TfOutput output, void *context) {
  const Search *search = context;
  TfFrame *frame = search->frame;
  const TfVertex *vertex = output.vertex;
  if (!is_followed(search, output))
    return false;
  if (enters(vertex, frame)) {
    ARRAY_PUSH(search->arena, &frame->entering, vertex->inputs[0]);
    return false;
  }
  const TfVertex *enter = merged_input(vertex, "Enter");
  const TfVertex *next = merged_input(vertex, "NextIteration");
  if (output.index == 0 && next && enters(enter, frame)) {
    ARRAY_PUSH(search->arena, &frame->merges, output);
    ARRAY_PUSH(search->arena, &frame->initial, enter->inputs[0]);
    ARRAY_PUSH(search->arena, &frame->next, next->inputs[0]);
  }
  return true;
}

static void list_loop_needs(TfImporter *importer, TfFrame *frame, Arena *arena, TfOutputs *needs) {
  if (!frame->condition.vertex) {
    const TfVertex *fork = tf_skip_identities(frame->exits.items[0].vertex->inputs[0]).vertex;
    frame->condition = fork->inputs[1].vertex->inputs[0];
    Search search = {importer, importer->model->arena, frame};
    problems_spend(&importer->problems,
                   tf_walk(arena, frame->exits.items, frame->exits.count, visit_frame, &search));
  }
  for (int i = 0; i < frame->entering.count; i++)
    ARRAY_PUSH(arena, needs, frame->entering.items[i]);
}

static bool visit_branch(TfOutput output, void *context) {
  const Search *search = context;
  if (!is_followed(search, output))
    return false;
  if (depth_of(guard_of(output)) >= search->depth || is_flow(output.vertex, "NextIteration", 1))
    return true;
  ARRAY_PUSH(search->arena, search->needs, output);
  return false;
}

// With a constant predicate that is the input taken. Otherwise it is what the branches read from
// outside themselves.
static bool list_branch_needs(TfScope *scope, const TfVertex *merge, const TfGuard *guard,
                              Arena *arena, TfOutputs *needs) {
  if (!tf_bound(scope, guard->predicate) &&
      !tf_bound(scope, (TfOutput){guard->predicate.vertex, TF_CONTROL})) {
    ARRAY_PUSH(arena, needs, guard->predicate);
    return false;
  }
  const Value *predicate = tf_lookup(scope, guard->predicate).value;
  double truth;
  Search search = {scope->importer, arena, .needs = needs, .depth = guard->depth};
  if (predicate && value_scalar(predicate, &truth))
    ARRAY_PUSH(arena, needs, merge->inputs[(truth != 0) != guard->value]);
  else
    problems_spend(&scope->importer->problems,
                   tf_walk(arena, merge->inputs, 2, visit_branch, &search));
  return true;
}

bool tf_list_flow_needs(TfScope *scope, const TfVertex *vertex, Arena *arena, TfOutputs *needs) {
  const TfGuard *guard = tf_merge_guard(vertex);
  if (guard)
    return list_branch_needs(scope, vertex, guard, arena, needs);
  if (vertex->frame)
    list_loop_needs(scope->importer, vertex->frame, arena, needs);
  else if (is_flow(vertex, "Merge", 1))
    ARRAY_PUSH(arena, needs, vertex->inputs[0]);
  return true;
}
