#include "frontend/tensorflow/regions.h"

#include "frontend/common/control.h"

TfRoutine tf_function_routine(TfNode *node, const TfBody *function) {
  TfOutput *parameters =
      ARENA_ARRAY(node->scope->importer->scratch, TfOutput, (size_t)function->argument_count);
  for (int i = 0; i < function->argument_count; i++)
    parameters[i].vertex = &function->vertices[i];
  return (TfRoutine){function, parameters, function->results.items, function->argument_count,
                     function->results.count};
}

static TfScope *enter(TfNode *node, const TfRoutine *routine, Node *position,
                      const TfEdge *arguments) {
  TfScope *scope = tf_scope_create(node->scope, routine->function, position);
  problems_spend(&scope->importer->problems,
                 (size_t)routine->parameter_count + (size_t)routine->result_count);
  for (int i = 0; i < routine->parameter_count; i++)
    tf_bind(scope, routine->parameters[i], arguments[i]);
  return scope;
}

static void leave(TfScope *scope, const TfRoutine *routine) {
  for (int i = 0; routine->function && i < routine->function->effects.count; i++)
    tf_evaluate(scope, routine->function->effects.items[i]);
}

void tf_run_routine(TfNode *node, const TfRoutine *routine, Node *position, const TfEdge *arguments,
                    TfEdge *results) {
  TfScope *scope = enter(node, routine, position, arguments);
  for (int i = 0; i < routine->result_count; i++)
    results[i] = tf_evaluate(scope, routine->results[i]);
  leave(scope, routine);
}

static bool is_plain(TfEdge edge) {
  return !edge.variable && !edge.unusable;
}

// What a region yields for an edge. A failure stops the region's builder too.
static Value *yielded(TfNode *node, Builder *inner, TfEdge edge) {
  Value *value = is_plain(edge) && edge.value->type.list ? edge.value : tf_tensor_of(node, edge);
  if (node->stopped)
    builder_fail(inner, "stopped");
  return value;
}

static void refuse_resized_list(TfNode *node) {
  tf_refuse(node, "a list whose reserved length depends on the path taken is not supported");
}

typedef struct {
  TfNode *node;
  const TfRoutine *condition, *body;
  const TfEdge *initial;
  int *slots; // the variables that are carried; the others keep their initial values
  int carried_count;
} While;

static TfEdge *loop_variables(const While *loop, Value *const *carried, TfEdge *variables) {
  for (int i = 0; i < loop->body->parameter_count; i++)
    variables[i] = loop->initial[i];
  for (int i = 0; i < loop->carried_count; i++)
    variables[loop->slots[i]].value = carried[i];
  return variables;
}

static TfScope *enter_iteration(const While *loop, const TfRoutine *routine, Builder *inner,
                                Value *const *carried) {
  TfEdge *variables = tf_edges(loop->node, routine->parameter_count);
  return enter(loop->node, routine, inner->position, loop_variables(loop, carried, variables));
}

static void fill_condition(void *context, Builder *inner, Value *const *carried, Value **results) {
  const While *loop = context;
  TfScope *scope = enter_iteration(loop, loop->condition, inner, carried);
  Value *truth = yielded(loop->node, inner, tf_evaluate(scope, loop->condition->results[0]));
  leave(scope, loop->condition);
  results[0] = build_cast(inner, truth, DTYPE_BOOL);
}

static void fill_body(void *context, Builder *inner, Value *const *carried, Value **results) {
  const While *loop = context;
  TfScope *scope = enter_iteration(loop, loop->body, inner, carried);
  for (int i = 0; i < loop->carried_count; i++) {
    TfEdge next = tf_evaluate(scope, loop->body->results[loop->slots[i]]);
    if (!tf_edge_failed(next) && next.reserved != loop->initial[loop->slots[i]].reserved)
      refuse_resized_list(loop->node);
    results[i] = yielded(loop->node, inner, next);
  }
  leave(scope, loop->body);
}

static bool is_passed_on(const TfRoutine *body, int slot) {
  TfOutput source = tf_skip_identities(body->results[slot]);
  return source.vertex == body->parameters[slot].vertex;
}

// Imports a routine only for the sake of the problems in it.
static void inspect(TfNode *node, const TfRoutine *routine, const TfEdge *arguments) {
  tf_run_routine(node, routine, node->builder->position, arguments,
                 tf_edges(node, routine->result_count));
}

void tf_build_while(TfNode *node, const TfRoutine *condition, const TfRoutine *body,
                    const TfEdge *initial, TfEdge *results) {
  int count = body->parameter_count;
  While loop = {node, condition, body, initial,
                ARENA_ARRAY(node->scope->importer->scratch, int, (size_t)count)};
  Value **carried = tf_values(node, count);
  for (int i = 0; i < count; i++) {
    if (initial[i].unusable || is_passed_on(body, i))
      continue;
    if (initial[i].variable && !initial[i].variable->is_reference && body->function)
      continue; // a function can only hand a resource on, whatever it wraps it in
    carried[loop.carried_count] = yielded(node, node->builder, initial[i]);
    loop.slots[loop.carried_count++] = i;
  }
  if (node->stopped) {
    inspect(node, condition, initial);
    inspect(node, body, initial);
    return;
  }
  TfEdge *start = tf_edges(node, count);
  loop.initial = loop_variables(&loop, carried, start);
  for (int i = 0; i < loop.carried_count; i++)
    start[loop.slots[i]].variable = NULL;
  Value **last = tf_values(node, count);
  build_while(node->builder, fill_condition, fill_body, &loop, carried, loop.carried_count, last);
  loop_variables(&loop, last, results);
}

// The choice among the branches from `first` on.
typedef struct {
  TfNode *node;
  Value *index;
  const TfRoutine *branches;
  int first, end;
  const TfEdge *arguments;
  TfEdge *results; // shared by all branches, for what is the same in each
  bool *filled;
} Choice;

// What cannot be yielded is passed on as it is, if it is the same in every branch.
static void fill_branch(const Choice *choice, Builder *inner, Value **results) {
  TfNode *node = choice->node;
  const TfRoutine *branch = &choice->branches[choice->first];
  TfEdge *edges = tf_edges(node, branch->result_count);
  tf_run_routine(node, branch, inner->position, choice->arguments, edges);
  for (int i = 0; i < branch->result_count; i++) {
    TfEdge *shared = &choice->results[i];
    if (edges[i].variable && edges[i].variable->is_reference)
      edges[i] = (TfEdge){tf_tensor_of(node, edges[i])};
    if (!*choice->filled)
      *shared = edges[i];
    else if (!node->stopped && !tf_edge_failed(edges[i]) && shared->reserved != edges[i].reserved)
      refuse_resized_list(node);
    else if (shared->variable != edges[i].variable || !shared->unusable != !edges[i].unusable)
      tf_refuse(node, "a result that is a resource or a string on one path is not supported");
    results[i] = is_plain(edges[i]) ? yielded(node, inner, edges[i]) : build_int(inner, 0);
  }
  *choice->filled = true;
}

static void fill_choice(void *context, Builder *inner, Value *const *arguments, Value **results) {
  (void)arguments;
  const Choice *choice = context;
  if (choice->end - choice->first == 1) {
    fill_branch(choice, inner, results);
    return;
  }
  Choice low = *choice;
  Choice high = *choice;
  low.end = high.first = (choice->first + choice->end) / 2;
  Value *is_high =
      choice->index->type.dtype == DTYPE_BOOL
          ? choice->index
          : build_binary(inner, OP_LESS_EQUAL,
                         build_scalar(inner, choice->index->type.dtype, high.first), choice->index);
  build_if(inner, is_high, fill_choice, &high, &low, results, choice->branches->result_count);
}

void tf_build_switch(TfNode *node, Value *index, const TfRoutine *branches, int branch_count,
                     const TfEdge *arguments, TfEdge *results) {
  Builder *builder = node->builder;
  if (node->stopped) {
    for (int i = 0; i < branch_count; i++)
      inspect(node, &branches[i], arguments);
    return;
  }
  if (index->type.dtype != DTYPE_BOOL)
    index = build_select(builder, build_with_scalar(builder, OP_LESS, index, 0),
                         build_scalar(builder, index->type.dtype, branch_count), index);
  bool filled = false;
  Value **values = tf_values(node, branches->result_count);
  fill_choice(&(Choice){node, index, branches, 0, branch_count, arguments, results, &filled},
              builder, NULL, values);
  for (int i = 0; i < branches->result_count; i++)
    results[i].value = is_plain(results[i]) ? values[i] : NULL;
}
