// Removes whatever no output depends on: nodes, results of an `if`, and values that a loop carries
// or scans. A carried value that feeds only its own next value is dead too.
//
//   a, b = loop(n, a0, b0) { yield f(a), g(b) }   =>   a = loop(n, a0) { yield f(a) }
//   yield a                                            yield a
#include "passes/passes.h"

typedef struct {
  Arena *arena;
  bool *live_values, *live_nodes; // by id
  ARRAY(Value *) pending;
} Liveness;

static void mark(Liveness *liveness, Value *value) {
  if (!value || liveness->live_values[value->id])
    return;
  liveness->live_values[value->id] = true;
  ARRAY_PUSH(liveness->arena, &liveness->pending, value);
}

static void mark_all(Liveness *liveness, Value *const *values, int count) {
  for (int i = 0; i < count; i++)
    mark(liveness, values[i]);
}

static int carried_count(const Node *loop) {
  return (int)max_int(loop->operand_count - LOOP_FIRST_CARRIED, 0);
}

// Marks what a node needs whichever of its results is live.
static void mark_node(Liveness *liveness, const Node *node) {
  if (liveness->live_nodes[node->id])
    return;
  liveness->live_nodes[node->id] = true;
  bool is_loop = node->op == OP_LOOP;
  mark_all(liveness, node->operands, node->operand_count - (is_loop ? carried_count(node) : 0));
  if (is_loop)
    mark(liveness, node->regions[0]->yield->operands[0]);
  if (node->op == OP_FUSION)
    mark_all(liveness, node->regions[0]->yield->operands, node->result_count);
}

static void mark_sources(Liveness *liveness, const Value *value) {
  const Node *node = value->node;
  const Node *owner = value->graph ? value->graph->owner : NULL;
  if (owner && owner->op == OP_LOOP && value->index > 0)
    mark(liveness, owner->results[value->index - 1]);
  if (!node)
    return;
  mark_node(liveness, node);
  for (int i = 0; node->op == OP_IF && i < node->region_count; i++)
    mark(liveness, node->regions[i]->yield->operands[value->index]);
  if (node->op != OP_LOOP)
    return;
  mark(liveness, node->regions[0]->yield->operands[1 + value->index]);
  if (value->index < carried_count(node))
    mark(liveness, node->operands[LOOP_FIRST_CARRIED + value->index]);
}

// `values`, from `first` on, run parallel to the owner's results. Copies to `kept`, which may be
// `values`, all but those of dead results, and returns how many that is.
static int keep_live(const Liveness *liveness, const Node *owner, Value *const *values, int count,
                     int first, Value **kept) {
  int kept_count = 0;
  for (int i = 0; i < count; i++)
    if (i < first || liveness->live_values[owner->results[i - first]->id])
      kept[kept_count++] = values[i];
  return kept_count;
}

static void prune_operands(const Liveness *liveness, const Node *owner, Node *node, int first) {
  Value **kept = ARENA_ARRAY(liveness->arena, Value *, (size_t)node->operand_count);
  int count = keep_live(liveness, owner, node->operands, node->operand_count, first, kept);
  if (count < node->operand_count)
    node_set_operands(node, kept, count);
}

static void prune_values(const Liveness *liveness, const Node *owner, Value **values, int *count,
                         int first) {
  *count = keep_live(liveness, owner, values, *count, first, values);
  for (int i = 0; i < *count; i++)
    values[i]->index = i;
}

static void sweep(const Liveness *liveness, Graph *graph);

static void sweep_regions(const Liveness *liveness, Node *node) {
  bool is_loop = node->op == OP_LOOP;
  for (int i = 0; i < node->region_count; i++) {
    if (node->op != OP_FUSION)
      prune_operands(liveness, node, node->regions[i]->yield, is_loop);
    sweep(liveness, node->regions[i]);
  }
  if (is_loop) {
    Graph *body = node->regions[0];
    prune_operands(liveness, node, node, LOOP_FIRST_CARRIED);
    prune_values(liveness, node, body->parameters, &body->parameter_count, 1);
  }
  if (is_loop || node->op == OP_IF)
    prune_values(liveness, node, node->results, &node->result_count, 0);
}

// Backwards, so that a node's users are gone before it.
static void sweep(const Liveness *liveness, Graph *graph) {
  for (Node *node = graph->yield->previous, *previous; node; node = previous) {
    previous = node->previous;
    if (liveness->live_nodes[node->id])
      sweep_regions(liveness, node);
    else
      node_remove(node);
  }
}

Status remove_dead_code(Module *module, const PassOptions *options) {
  (void)options;
  Arena *arena = arena_create(module->arena);
  Liveness liveness = {arena, ARENA_ARRAY(arena, bool, (size_t)module->value_count),
                       ARENA_ARRAY(arena, bool, (size_t)module->node_count)};
  mark_node(&liveness, module->graph->yield);
  while (liveness.pending.count)
    mark_sources(&liveness, liveness.pending.items[--liveness.pending.count]);
  sweep(&liveness, module->graph);
  arena_destroy(arena);
  return STATUS_OK;
}
