#include "passes/common/rewrite.h"

#include "interp/fold.h"
#include "ir/infer.h"
#include "ir/regions.h"

typedef struct {
  Rule rule;
  void *context;
  size_t *new_bytes; // of the constants made since unused ones were last freed
} Rewriter;

// Rules that rework weights leave the old ones behind. This much of them may pile up.
enum { MOST_STALE_BYTES = 16 << 20 };

bool replace_result(Node *node, Value *replacement) {
  value_replace(node->results[0], replacement);
  return true;
}

bool replace_results(Node *node, Value *const *replacements) {
  for (int i = 0; i < node->result_count; i++)
    value_replace(node->results[i], replacements[i]);
  return true;
}

Node *private_producer(const Value *value) {
  Node *user = value ? value_only_user(value) : NULL;
  return user && value->node && value->node->graph == user->graph ? value->node : NULL;
}

int taken_branch(const Node *node) {
  double condition;
  if (node->op != OP_IF || !value_scalar(node->operands[0], &condition))
    return -1;
  return condition != 0 ? IF_THEN : IF_ELSE;
}

static bool is_dead(const Node *node) {
  return node && node->graph && node->op != OP_YIELD && !node_is_used(node);
}

typedef struct {
  Arena *arena;
  ARRAY(Node *) nodes;
} Worklist;

static void push_producer(Value *value, void *context) {
  Worklist *worklist = context;
  if (value->node)
    ARRAY_PUSH(worklist->arena, &worklist->nodes, value->node);
}

void remove_if_unused(Node *node) {
  if (!is_dead(node))
    return;
  Worklist worklist = {.arena = arena_create(node->graph->module->arena)};
  ARRAY_PUSH(worklist.arena, &worklist.nodes, node);
  while (worklist.nodes.count) {
    Node *candidate = worklist.nodes.items[--worklist.nodes.count];
    if (!is_dead(candidate))
      continue;
    node_visit_operands(candidate, push_producer, &worklist);
    node_remove(candidate);
  }
  arena_destroy(worklist.arena);
}

// The first of the nodes from `first_new_id` on that stand directly before `node`, or `node`.
static Node *first_built_before(Node *node, int first_new_id) {
  while (node->previous && node->previous->id >= first_new_id)
    node = node->previous;
  return node;
}

static Status rewrite_graph(const Rewriter *rewriter, Graph *graph);

// A branch that cannot run is left alone: its shapes need not make sense.
static Status rewrite_regions(const Rewriter *rewriter, Node *node,
                              Status (*rewrite)(const Rewriter *, Graph *)) {
  int taken = taken_branch(node);
  for (int i = 0; i < node->region_count && node->op != OP_FUSION; i++)
    if (taken < 0 || taken == i)
      TRY(region_excuse(node, i, rewrite(rewriter, node->regions[i])));
  return STATUS_OK;
}

static void limit_stale_constants(const Rewriter *rewriter, Module *module, int first_new) {
  for (int i = first_new; i < module->constants.count; i++)
    if (type_is_static(&module->constants.items[i]->type))
      *rewriter->new_bytes += type_bytes(&module->constants.items[i]->type);
  if (*rewriter->new_bytes < MOST_STALE_BYTES + (size_t)module->value_count)
    return;
  module_release_unused(module);
  *rewriter->new_bytes = 0;
}

// Tries the rule on one node, and says which to visit next.
static Status rewrite_node(const Rewriter *rewriter, Node *node, Node **next) {
  Module *module = node->graph->module;
  TRY(rewrite_regions(rewriter, node, rewrite_graph));
  TRY(node_infer(node));
  int first_new_id = module->node_count;
  int first_new_constant = module->constants.count;
  Builder builder = builder_before(node, fold_node);
  bool changed = rewriter->rule(&builder, node, rewriter->context);
  TRY(builder_finish(&builder));
  Node *following = node_following(node);
  *next = changed ? first_built_before(node->graph ? node : following, first_new_id) : following;
  if (changed)
    remove_if_unused(node);
  while (!changed && node->previous && node->previous->id >= first_new_id &&
         is_dead(node->previous))
    node_remove(node->previous);
  limit_stale_constants(rewriter, module, first_new_constant);
  return STATUS_OK;
}

static Status rewrite_graph(const Rewriter *rewriter, Graph *graph) {
  for (Node *node = graph->first; node != graph->yield;) {
    Node *next = NULL;
    if (is_dead(node))
      remove_if_unused(node);
    if (node->graph)
      TRY(rewrite_node(rewriter, node, &next));
    node = next ? next : node_following(node);
  }
  return STATUS_OK;
}

Status rewrite_module(Module *module, Rule rule, void *context) {
  return rewrite_graph(&(Rewriter){rule, context, &(size_t){0}}, module->graph);
}

static Status rewrite_backwards(const Rewriter *rewriter, Graph *graph) {
  for (Node *node = graph->yield->previous, *previous; node; node = previous) {
    previous = node->previous;
    TRY(rewrite_regions(rewriter, node, rewrite_backwards));
    Builder builder = builder_before(node, fold_node);
    if (!is_dead(node))
      rewriter->rule(&builder, node, rewriter->context);
    TRY(builder_finish(&builder));
    if (is_dead(node))
      node_remove(node);
  }
  return STATUS_OK;
}

Status rewrite_module_backwards(Module *module, Rule rule, void *context) {
  return rewrite_backwards(&(Rewriter){rule, context}, module->graph);
}

Status wrap_in_fusion(Node *const *nodes, int node_count, Value *const *inputs, int input_count,
                      Node **fusion) {
  Node *last = nodes[0];
  *fusion = node_create(last, OP_FUSION, NULL, inputs, input_count, 1);
  (*fusion)->origin = last->origin;
  Graph *region = graph_create(last->graph->module);
  for (int i = 0; i < input_count; i++)
    graph_add_parameter(region, &inputs[i]->type, NULL);
  value_replace(last->results[0], (*fusion)->results[0]);
  last->results[0]->name = NULL;
  for (int i = node_count - 1; i >= 0; i--) {
    Node *node = nodes[i];
    node_move_before(node, region->yield);
    for (int operand = 0; operand < node->operand_count; operand++)
      for (int input = 0; input < input_count; input++)
        if (node->operands[operand] == inputs[input])
          node_set_operand(node, operand, region->parameters[input]);
  }
  graph_set_results(region, last->results, 1);
  node_add_region(*fusion, region);
  return node_infer_with_regions(*fusion);
}
