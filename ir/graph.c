#include "ir/graph.h"

#include "ir/module.h"

static Node *node_allocate(Graph *graph, Op op, const void *attributes) {
  Module *module = graph->module;
  Node *node = ARENA_NEW(module->arena, Node);
  node->id = module->node_count++;
  node->op = op;
  node->graph = graph;
  node_set_attributes(node, attributes);
  return node;
}

Graph *graph_create(Module *module) {
  Graph *graph = ARENA_NEW(module->arena, Graph);
  graph->module = module;
  graph->first = graph->yield = node_allocate(graph, OP_YIELD, NULL);
  return graph;
}

Value *graph_add_parameter(Graph *graph, const Type *type, const char *name) {
  Arena *arena = graph->module->arena;
  Value *value = module_new_value(graph->module, type);
  value->name = arena_string(arena, name);
  value->graph = graph;
  value->index = graph->parameter_count;
  if (graph->parameter_count == graph->parameter_capacity)
    graph->parameters =
        array_grow(arena, graph->parameters, &graph->parameter_capacity, sizeof(Value *));
  graph->parameters[graph->parameter_count++] = value;
  return value;
}

void graph_remove_parameter(Graph *graph, int index) {
  graph->parameter_count--;
  for (int i = index; i < graph->parameter_count; i++) {
    graph->parameters[i] = graph->parameters[i + 1];
    graph->parameters[i]->index = i;
  }
}

void graph_set_results(Graph *graph, Value *const *results, int count) {
  node_set_operands(graph->yield, results, count);
}

static void link_before(Node *node, Node *position) {
  node->graph = position->graph;
  node->next = position;
  node->previous = position->previous;
  *(node->previous ? &node->previous->next : &node->graph->first) = node;
  position->previous = node;
}

// Leaves `next` alone, so that a loop over the graph can go on from a removed node.
static void unlink_node(Node *node) {
  node->next->previous = node->previous;
  *(node->previous ? &node->previous->next : &node->graph->first) = node->next;
}

Node *node_create(Node *position, Op op, const void *attributes, Value *const *operands,
                  int operand_count, int result_count) {
  Module *module = position->graph->module;
  Node *node = node_allocate(position->graph, op, attributes);
  link_before(node, position);
  node_set_operands(node, operands, operand_count);
  node->results = ARENA_ARRAY(module->arena, Value *, (size_t)result_count);
  node->result_count = result_count;
  for (int i = 0; i < result_count; i++) {
    node->results[i] = module_placeholder(module);
    node->results[i]->node = node;
    node->results[i]->index = i;
  }
  return node;
}

void node_add_region(Node *node, Graph *region) {
  region->owner = node;
  node->regions[node->region_count++] = region;
}

void node_set_operand(Node *node, int index, Value *value) {
  Use *use = &node->uses[index];
  Value *old = node->operands[index];
  if (old) {
    *(use->previous ? &use->previous->next : &old->uses) = use->next;
    if (use->next)
      use->next->previous = use->previous;
  }
  node->operands[index] = value;
  *use = (Use){node, index, NULL, value ? value->uses : NULL};
  if (use->next)
    use->next->previous = use;
  if (value)
    value->uses = use;
}

static void drop_operands(Node *node) {
  for (int i = 0; i < node->operand_count; i++)
    node_set_operand(node, i, NULL);
}

// `operands` may be the node's own array.
static void reallocate_operands(Node *node, Value *const *operands, int count, int capacity) {
  Arena *arena = node->graph->module->arena;
  Value **copy = ARENA_ARRAY(arena, Value *, (size_t)capacity);
  for (int i = 0; i < count; i++)
    copy[i] = operands[i];
  drop_operands(node);
  node->uses = ARENA_ARRAY(arena, Use, (size_t)capacity);
  node->operands = copy;
  node->operand_capacity = capacity;
  for (int i = 0; i < count; i++) {
    Value *value = copy[i];
    copy[i] = NULL;
    node_set_operand(node, i, value);
  }
}

void node_set_operands(Node *node, Value *const *operands, int count) {
  int padded = (int)max_int(count, op_info(node->op)->most_operands);
  reallocate_operands(node, operands, count, padded);
  node->operand_count = padded;
}

void node_append_operand(Node *node, Value *value) {
  if (node->operand_count == node->operand_capacity)
    reallocate_operands(node, node->operands, node->operand_count, node->operand_count * 2 + 2);
  node_set_operand(node, node->operand_count++, value);
}

void node_set_attributes(Node *node, const void *attributes) {
  node->attributes =
      attributes_copy(node->graph->module->arena, op_info(node->op)->schema, attributes);
}

void node_move_before(Node *node, Node *position) {
  unlink_node(node);
  link_before(node, position);
}

void node_remove(Node *node) {
  drop_operands(node);
  for (int i = 0; i < node->region_count; i++) {
    Graph *region = node->regions[i];
    drop_operands(region->yield);
    while (region->yield->previous)
      node_remove(region->yield->previous);
  }
  unlink_node(node);
  node->graph = NULL;
}

Node *node_following(const Node *node) {
  Node *next = node->next;
  while (!next->graph)
    next = next->next;
  return next;
}

bool node_is_used(const Node *node) {
  for (int i = 0; i < node->result_count; i++)
    if (node->results[i]->uses)
      return true;
  return false;
}

bool node_is_pure(const Node *node) {
  for (int i = 0; i < node->region_count; i++)
    FOR_EACH_NODE(inner, node->regions[i])
      if (!node_is_pure(inner))
        return false;
  return !op_has(node->op, TRAIT_IMPURE);
}

Node *node_ancestor_in(Node *node, const Graph *graph) {
  while (node && node->graph && node->graph != graph)
    node = node->graph->owner;
  return node && node->graph ? node : NULL;
}

void node_visit_operands(const Node *node, void (*visit)(Value *value, void *context),
                         void *context) {
  for (int i = 0; i < node->operand_count; i++)
    if (node->operands[i])
      visit(node->operands[i], context);
  for (int i = 0; i < node->region_count; i++)
    for (const Node *inner = node->regions[i]->first; inner; inner = inner->next)
      node_visit_operands(inner, visit, context);
}

Status node_error(const Node *node, Status cause) {
  const char *op = node->origin.op ? node->origin.op : op_name(node->op);
  const char *name = node->origin.name;
  if (!name && node->result_count)
    name = node->results[0]->name;
  return name ? status_wrap(cause, "node \"%s\" (%s)", name, op)
              : status_wrap(cause, "node (%s)", op);
}

void value_replace(Value *value, Value *replacement) {
  if (value == replacement)
    return;
  if (!replacement->name)
    replacement->name = value->name;
  while (value->uses)
    node_set_operand(value->uses->node, value->uses->index, replacement);
}

bool value_scalar(const Value *value, double *scalar) {
  if (!value || !value->constant || value->constant->packing || type_count(&value->type) != 1)
    return false;
  *scalar = tensor_get(value->constant, 0);
  return true;
}

bool value_ints(const Value *value, int64_t *items, int capacity, int *count) {
  if (!value || !value->constant || value->constant->packing ||
      !dtype_is_integer(value->type.dtype) || type_count(&value->type) > capacity)
    return false;
  *count = (int)type_count(&value->type);
  for (int i = 0; i < *count; i++)
    items[i] = tensor_get_int(value->constant, i);
  return true;
}

bool node_as_activation(const Node *node, Activation *activation) {
  int function = (int)node->op - OP_IDENTITY;
  if (function < 0 || function >= FUNCTION_COUNT)
    return false;
  const UnaryAttributes *unary = node->attributes;
  *activation = (Activation){(Function)function, unary->alpha, unary->beta};
  return true;
}
