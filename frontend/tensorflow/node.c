// Imports one node: finds its inputs, calls its operator's import function, binds its outputs.
#include "frontend/tensorflow/node.h"

#include "interp/fold.h"

#include <stdarg.h>
#include <string.h>

// No operator with a fixed number of outputs has more.
#define USUAL_OUTPUTS 7

void tf_stop(TfNode *node) {
  node->stopped = node->stopped || !node->builder->error;
  builder_fail(node->builder, "stopped");
}

bool tf_check(TfNode *node, Status status) {
  if (tf_report(node->scope->importer,
                node_error(&(Node){.origin = node->builder->origin}, status)))
    return true;
  tf_stop(node);
  return false;
}

Value *tf_refuse(TfNode *node, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Status problem = status_format(format, arguments);
  va_end(arguments);
  tf_check(node, problem);
  return tf_failed_edge(node->scope->importer).value;
}

Value **tf_values(const TfNode *node, int count) {
  return ARENA_ARRAY(node->scope->importer->scratch, Value *, (size_t)count);
}

TfEdge *tf_edges(const TfNode *node, int count) {
  return ARENA_ARRAY(node->scope->importer->scratch, TfEdge, (size_t)count);
}

int tf_set_output_count(TfNode *node, int64_t count) {
  if (count > USUAL_OUTPUTS && !problems_spend(&node->scope->importer->problems, (size_t)count)) {
    tf_stop(node);
    return 0;
  }
  node->output_count = (int)count;
  node->outputs = tf_values(node, node->output_count);
  node->results = tf_edges(node, node->output_count);
  return node->output_count;
}

Value *tf_tensor_of(TfNode *node, TfEdge edge) {
  if (edge.variable && edge.variable->is_reference)
    edge = (TfEdge){tf_read_variable(node->scope->importer, edge.variable)};
  if (edge.unusable)
    return tf_refuse(node, "%s", edge.unusable);
  if (edge.variable || edge.value->type.list)
    return tf_refuse(node, "needs a tensor, but gets a %s", edge.variable ? "resource" : "list");
  if (tf_edge_failed(edge))
    tf_stop(node);
  return edge.value;
}

Value *tf_with_rank(Builder *builder, Value *x, int rank) {
  if (x->type.rank != RANK_UNKNOWN || rank == RANK_UNKNOWN)
    return x;
  Value *shape = build_reshape(builder, build_shape(builder, x), INTS(rank));
  return rank ? build_binary(builder, OP_RESHAPE, x, shape) : build_as_scalar(builder, x);
}

Ints tf_constant_ints(TfNode *node, const Value *value, const char *role) {
  int64_t *items = ARENA_ARRAY(node->scope->importer->scratch, int64_t, (size_t)2 * MAX_RANK);
  int count;
  if (value_ints(value, items, 2 * MAX_RANK, &count))
    return (Ints){items, count};
  builder_fail(node->builder, "%s must be a few constant integers", role);
  return (Ints){items, 0};
}

int64_t tf_constant_int(TfNode *node, const Value *value, const char *role) {
  int64_t number;
  int count;
  if (value_ints(value, &number, 1, &count) && count && number >= INT32_MIN && number <= INT32_MAX)
    return number;
  builder_fail(node->builder, "%s must be a constant 32-bit integer", role);
  return 0;
}

int tf_inputs_read(const TfVertex *vertex) {
  bool ignores = vertex->row && vertex->row->flags & TF_IGNORES_MORE;
  return ignores ? (int)min_int(vertex->row->inputs, vertex->data_count) : vertex->data_count;
}

static void import_operator(TfNode *node, const TfOperator *row) {
  int count = node->vertex->data_count;
  if (count < row->inputs || (count > row->inputs && !(row->flags & (TF_MORE | TF_IGNORES_MORE)))) {
    tf_refuse(node, "has %d inputs, but takes %d", count, row->inputs);
    return;
  }
  node->variant = row->variant;
  node->inputs = tf_values(node, node->input_count);
  for (int i = 0; i < node->input_count && !(row->flags & TF_EDGES); i++)
    node->inputs[i] = tf_tensor_of(node, node->edges[i]);
  row->import(node);
  if (!node->builder->error || node->stopped)
    tf_refuse_unread_attributes(node);
}

static void refuse_operator(TfNode *node) {
  static const char *const feeders[] = {"Decode", "Iterator", "Queue", "ParseExample", "ReadFile"};
  const char *hint = "";
  for (int i = 0; i < COUNT_OF(feeders); i++)
    if (strstr(node->vertex->op, feeders[i]))
      hint = "; if it prepares the input, cut it off with --input";
  tf_refuse(node, "operator %s is not supported%s", node->vertex->op, hint);
}

// A function's names repeat with every call, so only the main graph's values get theirs.
static void bind_outputs(TfNode *node) {
  TfScope *scope = node->scope;
  Arena *arena = scope->importer->module->arena;
  const char *name = node->builder->origin.name;
  for (int i = 0; i < node->output_count; i++) {
    TfEdge edge = node->outputs[i] ? (TfEdge){node->outputs[i]} : node->results[i];
    if (edge.value && !edge.value->name && !scope->body->function)
      edge.value->name = i ? arena_format(arena, "%s:%d", name, i) : name;
    if (edge.value || edge.variable || edge.unusable)
      tf_bind(scope, (TfOutput){node->vertex, i}, edge);
  }
}

void tf_import_node(TfScope *scope, TfVertex *vertex) {
  TfImporter *importer = scope->importer;
  Arena *arena = importer->module->arena;
  Builder builder = builder_before(scope->position, fold_node);
  builder.origin = (Origin){arena_string(arena, vertex->name), arena_string(arena, vertex->op)};
  TfNode node = {.scope = scope,
                 .vertex = vertex,
                 .builder = &builder,
                 .input_count = tf_inputs_read(vertex),
                 .attributes_read = {arena_create(importer->scratch)}};
  tf_set_output_count(&node, USUAL_OUTPUTS);
  node.edges = tf_edges(&node, node.input_count);
  for (int i = 0; i < node.input_count; i++)
    node.edges[i] = tf_lookup(scope, vertex->inputs[i]);
  if (vertex->row)
    import_operator(&node, vertex->row);
  else if (!tf_call_by_name(&node))
    refuse_operator(&node);
  if (!builder.error)
    bind_outputs(&node);
  tf_bind(scope, (TfOutput){vertex, TF_CONTROL},
          builder.error ? tf_failed_edge(importer) : (TfEdge){0});
  if (!node.stopped)
    tf_report(importer, builder_finish(&builder));
  arena_destroy(node.attributes_read.arena);
}
