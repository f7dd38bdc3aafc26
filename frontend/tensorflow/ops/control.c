// Function calls, both kinds of control flow, and the nodes that only pass a value on.
#include "frontend/tensorflow/families.h"
#include "frontend/tensorflow/flow.h"
#include "frontend/tensorflow/regions.h"

// TensorFlow 1 reads a variable with an Identity.
static TfEdge passed_on(TfNode *node, TfEdge edge) {
  return edge.variable && edge.variable->is_reference ? (TfEdge){tf_tensor_of(node, edge)} : edge;
}

void tf_import_identity(TfNode *node) {
  node->results[0] = passed_on(node, node->edges[0]);
}

static void import_identities(TfNode *node) {
  for (int i = 0, count = tf_set_output_count(node, node->input_count); i < count; i++)
    node->results[i] = passed_on(node, node->edges[i]);
}

// Assertions and logging are left out.
static void import_check(TfNode *node) {
  static const char *const settings[] = {"message", "summarize", "first_n", "output_stream", "end"};
  for (int i = 0; i < COUNT_OF(settings); i++)
    tf_ignore(node, settings[i]);
  if (node->input_count)
    tf_import_identity(node);
}

// A branch that was traced for training also hands out its intermediate values.
static void import_gradient_aid(TfNode *node) {
  node->results[0].unusable = "optional values are not supported";
}

static void import_ensure_shape(TfNode *node) {
  Type promised = tf_shape_attribute(node, "shape");
  node->outputs[0] = tf_with_rank(node->builder, node->inputs[0], promised.rank);
}

// False, with the problem reported, unless it is there and takes this many arguments.
static bool find_routine(TfNode *node, const char *name, int arguments, TfRoutine *routine) {
  const TfBody *function = tf_find_function(node->scope->importer, name);
  if (!function)
    return !tf_refuse(node, "calls the function \"%s\", which the file lacks", name);
  if (function->argument_count != arguments)
    return !tf_refuse(node, "gives %d arguments to \"%s\", which takes %d", arguments, name,
                      function->argument_count);
  *routine = tf_function_routine(node, function);
  return true;
}

static const char *function_name(TfNode *node, const char *attribute) {
  const Tf__Attribute *value = tf_attribute(node, attribute, TF_KIND(FUNCTION));
  return value ? value->function->name : "";
}

static void call(TfNode *node, const char *name) {
  TfRoutine routine;
  if (find_routine(node, name, node->input_count, &routine) &&
      tf_set_output_count(node, routine.result_count) == routine.result_count)
    tf_run_routine(node, &routine, node->builder->position, node->edges, node->results);
}

bool tf_call_by_name(TfNode *node) {
  if (!tf_find_function(node->scope->importer, node->vertex->op))
    return false;
  call(node, node->vertex->op);
  return true;
}

static void import_call(TfNode *node) {
  tf_ignore(node, "config");
  tf_ignore(node, "config_proto");
  tf_ignore(node, "executor_type");
  call(node, function_name(node, "f"));
}

static void import_while(TfNode *node) {
  tf_ignore(node, "output_shapes");
  int count = node->input_count;
  TfRoutine condition;
  TfRoutine body;
  bool has_condition = find_routine(node, function_name(node, "cond"), count, &condition);
  if (!find_routine(node, function_name(node, "body"), count, &body) || !has_condition)
    return;
  if (condition.result_count != 1 || body.result_count != count)
    tf_refuse(node, "its functions have the wrong number of results");
  else if (tf_set_output_count(node, count) == count)
    tf_build_while(node, &condition, &body, node->edges, node->results);
}

static void switch_functions(TfNode *node, Value *index, const char *const *names, int count) {
  tf_ignore(node, "output_shapes");
  TfRoutine *branches = ARENA_ARRAY(node->scope->importer->scratch, TfRoutine, (size_t)count);
  for (int i = 0; i < count; i++) {
    if (!find_routine(node, names[i], node->input_count - 1, &branches[i]))
      return;
    if (branches[i].result_count != branches[0].result_count) {
      tf_refuse(node, "its branches differ in their number of results");
      return;
    }
  }
  if (tf_set_output_count(node, branches->result_count) == branches->result_count)
    tf_build_switch(node, index, branches, count, node->edges + 1, node->results);
}

// A scalar is true if it is not zero, and any other tensor if it is not empty.
static void import_if(TfNode *node) {
  Builder *builder = node->builder;
  Value *truth = tf_tensor_of(node, node->edges[0]);
  if (truth->type.rank > 0)
    truth = build_span(builder, truth, 0, MAX_RANK);
  const char *names[] = {function_name(node, "else_branch"), function_name(node, "then_branch")};
  switch_functions(node, build_cast(builder, truth, DTYPE_BOOL), names, 2);
}

static void import_case(TfNode *node) {
  const Tf__Attribute__List *list = tf_list(node, "branches");
  const char **names = ARENA_ARRAY(node->scope->importer->scratch, const char *, list->n_functions);
  for (size_t i = 0; i < list->n_functions; i++)
    names[i] = list->functions[i]->name;
  if (list->n_functions)
    switch_functions(node, tf_tensor_of(node, node->edges[0]), names, (int)list->n_functions);
  else
    tf_refuse(node, "has no branches");
}

// The Merge chooses, so a Switch only hands its value to both branches.
static void import_switch(TfNode *node) {
  node->results[0] = node->results[1] = node->edges[0];
}

static void import_enter(TfNode *node) {
  tf_ignore(node, "frame_name");
  tf_ignore(node, "is_constant");
  node->results[0] = node->edges[0];
}

static void import_merge(TfNode *node) {
  Builder *builder = node->builder;
  const TfOutput *inputs = node->vertex->inputs;
  const TfGuard *guard = tf_merge_guard(node->vertex);
  if (node->vertex->data_count == 1) {
    node->results[0] = tf_lookup(node->scope, inputs[0]);
    return;
  }
  if (!guard) {
    tf_refuse(node, "is not the end of the two branches of a condition, or is inside a loop whose "
                    "results are not read through Exit nodes");
    return;
  }
  Value *predicate = tf_tensor_of(node, tf_lookup(node->scope, guard->predicate));
  predicate = build_cast(builder, predicate, DTYPE_BOOL);
  TfRoutine branches[] = {{.results = &inputs[guard->value], .result_count = 1},
                          {.results = &inputs[!guard->value], .result_count = 1}};
  tf_build_switch(node, predicate, branches, 2, NULL, node->results);
  Value *second = guard->value ? build_unary(builder, OP_NOT, predicate) : predicate;
  node->outputs[1] = build_cast(builder, second, DTYPE_I32);
}

// The first Exit that is needed builds the loop, and gives all of them their values.
static void import_exit(TfNode *node) {
  const TfFrame *frame = node->vertex->frame;
  if (!frame) {
    tf_refuse(node, "does not end a loop of the usual form");
    return;
  }
  int count = frame->merges.count;
  TfEdge *initial = tf_edges(node, count);
  TfEdge *last = tf_edges(node, count);
  for (int i = 0; i < count; i++)
    initial[i] = tf_lookup(node->scope, frame->initial.items[i]);
  TfRoutine condition = {NULL, frame->merges.items, &frame->condition, count, 1};
  TfRoutine body = {NULL, frame->merges.items, frame->next.items, count, count};
  tf_build_while(node, &condition, &body, initial, last);
  TfScope *after = tf_scope_create(node->scope, NULL, node->builder->position);
  for (int i = 0; i < count; i++)
    tf_bind(after, frame->merges.items[i],
            node->builder->error ? tf_failed_edge(after->importer) : last[i]);
  for (int i = 0; i < frame->exits.count; i++) {
    TfOutput exit = frame->exits.items[i];
    tf_bind(node->scope, exit, tf_lookup(after, (TfOutput){tf_exit_merge(exit.vertex), 0}));
  }
}

#define SWITCH_RESULTS "output_false output_true"
#define MERGE_RESULTS "output value_index"

const TfOperator tf_control_operators[] = {
    {"Assert", import_check, 0, 0, TF_IGNORES_MORE},
    {"Case", import_case, 1, 0, TF_EDGES | TF_MORE},
    {"CheckNumerics", import_check, 1, 0, TF_EDGES},
    {"CheckNumericsV2", import_check, 1, 0, TF_EDGES},
    {"EnsureShape", import_ensure_shape, 1},
    {"Enter", import_enter, 1, 0, TF_EDGES},
    {"Exit", import_exit, 0, 0, TF_IGNORES_MORE | TF_JOINS},
    {"Identity", tf_import_identity, 1, 0, TF_EDGES},
    {"IdentityN", import_identities, 0, 0, TF_EDGES | TF_MORE},
    {"If", import_if, 1, 0, TF_EDGES | TF_MORE},
    {"LoopCond", tf_import_identity, 1, 0, TF_EDGES},
    {"Merge", import_merge, 0, 0, TF_IGNORES_MORE | TF_JOINS, MERGE_RESULTS},
    {"NextIteration", tf_import_identity, 1, 0, TF_EDGES},
    {"NoOp", import_check, 0},
    {"OptionalFromValue", import_gradient_aid, 0, 0, TF_IGNORES_MORE},
    {"OptionalNone", import_gradient_aid, 0},
    {"PartitionedCall", import_call, 0, 0, TF_EDGES | TF_MORE},
    {"PreventGradient", import_check, 1, 0, TF_EDGES},
    {"Print", import_check, 1, 0, TF_EDGES | TF_IGNORES_MORE},
    {"PrintV2", import_check, 0, 0, TF_IGNORES_MORE},
    {"RefEnter", import_enter, 1, 0, TF_EDGES},
    {"RefSwitch", import_switch, 1, 0, TF_EDGES | TF_IGNORES_MORE, SWITCH_RESULTS},
    {"Snapshot", tf_import_identity, 1, 0, TF_EDGES},
    {"StatefulPartitionedCall", import_call, 0, 0, TF_EDGES | TF_MORE},
    {"StatelessCase", import_case, 1, 0, TF_EDGES | TF_MORE},
    {"StatelessIf", import_if, 1, 0, TF_EDGES | TF_MORE},
    {"StatelessWhile", import_while, 0, 0, TF_EDGES | TF_MORE},
    {"StopGradient", tf_import_identity, 1, 0, TF_EDGES},
    {"Switch", import_switch, 1, 0, TF_EDGES | TF_IGNORES_MORE, SWITCH_RESULTS},
    {"While", import_while, 0, 0, TF_EDGES | TF_MORE},
    {0},
};
