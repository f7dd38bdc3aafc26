// The model as a whole: its inputs and outputs, and the cuts that the user makes.
#include "frontend/common/source.h"
#include "frontend/tensorflow/flow.h"
#include "ir/regions.h"
#include "support/suggest.h"

#include <string.h>

// Functions may expand a model to this many steps, plus one for each four bytes of it.
#define BASE_WORK 4000000
// Up to this version of the format, a placeholder's empty shape meant any shape.
#define LAST_VAGUE_PRODUCER 21

Status tf_open_model(TfModel *model, const Tf__GraphDef *graph) {
  Arena *arena = model->arena;
  if (!graph || !graph->n_nodes)
    return status_error("is damaged or truncated: its graph has no nodes");
  model->operators = model->functions = model->saved_keys = model->assigned = (Map){arena};
  model->producer = graph->versions ? graph->versions->producer : 0;
  for (const TfOperator *const *family = tf_families; *family; family++)
    for (const TfOperator *row = *family; row->name; row++)
      map_set(&model->operators, row->name, (void *)row);
  for (size_t i = 0; graph->library && i < graph->library->n_functions; i++) {
    const Tf__FunctionDef *function = graph->library->functions[i];
    if (!function->signature)
      return status_error("is damaged: a function has no signature");
    TfBody *body = ARENA_NEW(arena, TfBody);
    body->function = function;
    map_set(&model->functions, function->signature->name, body);
  }
  TRY(tf_link_body(arena, &model->operators, graph->nodes, graph->n_nodes, &model->graph));
  tf_analyze_flow(arena, &model->graph);
  return STATUS_OK;
}

static bool is_placeholder(const TfVertex *vertex) {
  return tf_is(vertex, "Placeholder") || tf_is(vertex, "PlaceholderV2");
}

static const Tf__Attribute__List *peek_list(const TfVertex *vertex, const char *name) {
  static const Tf__Attribute__List empty;
  const Tf__Attribute *attribute = tf_peek(vertex, name, TF_KIND(LIST));
  return attribute ? attribute->list : &empty;
}

// What a node's attributes say of an output's element type, or 0.
static int declared_dtype(TfOutput output) {
  static const char *const lists[] = {"output_types", "component_types"};
  static const char *const singles[] = {"dtype", "out_type", "DstT", "T"};
  for (int i = 0; i < COUNT_OF(lists); i++)
    if ((size_t)output.index < peek_list(output.vertex, lists[i])->n_types)
      return peek_list(output.vertex, lists[i])->types[output.index];
  for (int i = 0; i < COUNT_OF(singles); i++)
    if (tf_peek(output.vertex, singles[i], TF_KIND(TYPE)))
      return tf_peek(output.vertex, singles[i], TF_KIND(TYPE))->type;
  enum { UINT8 = 4 };
  return strncmp(output.vertex->op, "Decode", strlen("Decode")) == 0 ? UINT8 : 0;
}

static const Tf__Shape *declared_shape(const TfModel *model, const TfPort *port) {
  static const char *const lists[] = {"output_shapes", "_output_shapes"};
  const TfVertex *vertex = port->output.vertex;
  const Tf__Attribute *own = tf_peek(vertex, "shape", TF_KIND(SHAPE));
  if (own && !own->shape->unknown_rank &&
      (own->shape->n_dim || model->producer > LAST_VAGUE_PRODUCER))
    return own->shape;
  if (port->info && port->info->shape)
    return port->info->shape;
  for (int i = 0; i < COUNT_OF(lists); i++)
    if ((size_t)port->output.index < peek_list(vertex, lists[i])->n_shapes)
      return peek_list(vertex, lists[i])->shapes[port->output.index];
  return NULL;
}

static Status input_type(const TfModel *model, const TfPort *port, int dtype, Type *type) {
  *type = port->type;
  if (type->dtype != DTYPE_NONE)
    return STATUS_OK;
  if (!dtype)
    return status_error("the model does not give its type");
  TRY(tf_dtype(dtype, &type->dtype));
  type->rank = RANK_UNKNOWN;
  const Tf__Shape *shape = declared_shape(model, port);
  return shape ? tf_shape(shape, type) : STATUS_OK;
}

// A string input is the bytes of one string.
static TfEdge add_input(TfImporter *importer, const TfPort *port) {
  int dtype = port->info ? port->info->dtype : declared_dtype(port->output);
  bool is_string = dtype == TF_STRING && port->type.dtype == DTYPE_NONE;
  Type type = TYPE_OF(DTYPE_U8, DIM_UNKNOWN);
  if (!is_string &&
      !tf_report(importer, status_wrap(input_type(importer->model, port, dtype, &type),
                                       "input \"%s\"", port->name)))
    return tf_failed_edge(importer);
  return (TfEdge){source_add_input(importer->module, importer->model->source, port->name, &type),
                  .unusable = is_string ? "string tensors are not supported" : NULL};
}

static Status add_output(TfScope *scope, const char *name, TfEdge edge) {
  if (edge.variable)
    edge = (TfEdge){tf_read_variable(scope->importer, edge.variable)};
  if (edge.unusable || edge.value->type.list)
    return status_error("output \"%s\": %s; choose others with --output", name,
                        edge.unusable ? edge.unusable : "a list cannot be an output");
  module_add_output(scope->importer->module, name, edge.value);
  return STATUS_OK;
}

static void add_outputs(TfScope *scope, const TfPort *port) {
  TfImporter *importer = scope->importer;
  tf_report(importer, add_output(scope, port->name, tf_evaluate(scope, port->output)));
  for (TfOutput more = {port->output.vertex, 1}; port->whole_node && tf_bound(scope, more);
       more.index++)
    tf_report(importer,
              add_output(scope,
                         arena_format(importer->scratch, "%s:%d", port->name, (int)more.index),
                         tf_lookup(scope, more)));
}

typedef struct {
  Map given, reached;
  bool has_state; // it may, at least
} Reach;

static bool visit_reached(TfOutput output, void *context) {
  Reach *reach = context;
  if (output.index == TF_CONTROL && is_placeholder(output.vertex))
    return false;
  *map_slot(&reach->reached, &output, sizeof output) = reach;
  return !map_find(&reach->given, &output, sizeof output) &&
         (output.index != TF_CONTROL || tf_is(output.vertex, "NoOp") ||
          (reach->has_state && output.vertex->follows_assignment));
}

// The given inputs, then the other placeholders that the outputs depend on, in the file's order.
static void add_inputs(TfScope *scope, TfPorts inputs, TfPorts outputs) {
  TfImporter *importer = scope->importer;
  Arena *arena = importer->scratch;
  Reach reach = {{arena}, {arena}, importer->model->saved_model};
  for (int i = 0; i < inputs.count; i++)
    *map_slot(&reach.given, &inputs.items[i].output, sizeof(TfOutput)) = &reach;
  TfOutputs roots = {0};
  for (int i = 0; i < outputs.count; i++)
    ARRAY_PUSH(arena, &roots, outputs.items[i].output);
  tf_walk(arena, roots.items, roots.count, visit_reached, &reach);
  for (const TfPort *port = inputs.items; port && port < inputs.items + inputs.count; port++)
    if (!tf_bound(scope, port->output) &&
        (!port->only_if_needed || map_find(&reach.reached, &port->output, sizeof(TfOutput))))
      tf_bind(scope, port->output, add_input(importer, port));
  for (int i = 0; i < scope->body->vertex_count; i++) {
    TfPort port = {scope->body->vertices[i].name, {&scope->body->vertices[i], 0}};
    if (is_placeholder(port.output.vertex) && !tf_bound(scope, port.output) &&
        map_find(&reach.reached, &port.output, sizeof(TfOutput)))
      tf_bind(scope, port.output, add_input(importer, &port));
  }
}

static TfScope *begin_import(TfModel *model, Module *module, TfPorts inputs, TfPorts outputs) {
  Arena *scratch = arena_create(model->arena);
  TfImporter *importer = ARENA_NEW(scratch, TfImporter);
  int64_t work = BASE_WORK + (int64_t)model->source->contents.size / 4;
  *importer = (TfImporter){model, module, scratch, {{scratch}, .work_left = work}, {scratch}};
  TfScope *scope = ARENA_NEW(scratch, TfScope);
  *scope = (TfScope){importer, NULL, &model->graph, module->graph->yield, {scratch}};
  add_inputs(scope, inputs, outputs);
  return scope;
}

// Leaves the module empty, for another import.
static void discard_import(TfImporter *importer) {
  Module *module = importer->module;
  Graph *graph = module->graph;
  region_clear(graph);
  while (graph->parameter_count)
    graph_remove_parameter(graph, graph->parameter_count - 1);
  module->inputs.count = module->outputs.count = module->metadata.count = 0;
  module_release_unused(module);
  arena_destroy(importer->scratch);
}

// The tensors at which the graph is cut have the types that they have in the whole of it.
static void find_cut_types(TfModel *model, Module *module, TfPorts inputs, TfPorts cuts) {
  TfScope *scope = begin_import(model, module, inputs, cuts);
  for (TfPort *cut = cuts.items; cut < cuts.items + cuts.count; cut++) {
    if (is_placeholder(cut->output.vertex) || tf_is(cut->output.vertex, "PlaceholderWithDefault"))
      continue;
    TfEdge edge = tf_evaluate(scope, cut->output);
    if (edge.value && !edge.unusable && !edge.value->type.list)
      cut->type = edge.value->type;
  }
  discard_import(scope->importer);
  model->assigned = (Map){model->arena};
}

// A name is a key of the signature, or else a tensor of the graph.
static Status find_ports(const TfModel *model, const char *const *names, int count, TfPorts keys,
                         TfPorts *ports) {
  Map seen = {model->arena};
  for (int i = 0; i < count; i++) {
    TfPort port = {names[i], tf_find_output(&model->graph, names[i])};
    Suggestion suggestion = {names[i]};
    for (int j = 0; j < keys.count; j++) {
      suggestion_consider(&suggestion, keys.items[j].name);
      port = strcmp(keys.items[j].name, names[i]) == 0 ? keys.items[j] : port;
    }
    if (!port.output.vertex || port.output.index == TF_CONTROL) {
      for (int j = 0; j < model->graph.vertex_count; j++)
        suggestion_consider(&suggestion, model->graph.vertices[j].name);
      return status_error("the model has no tensor \"%s\"%s", names[i],
                          suggestion_text(&suggestion, "").text);
    }
    port.whole_node = false;
    if (!map_get(&seen, port.name))
      ARRAY_PUSH(model->arena, ports, port);
    map_set(&seen, port.name, &seen);
  }
  return STATUS_OK;
}

static Status apply_cuts(TfModel *model, Module *module, TfPorts *inputs, TfPorts *outputs) {
  const Source *source = model->source;
  TfPorts cut_inputs = {0};
  TfPorts cut_outputs = {0};
  TRY(status_wrap(find_ports(model, source->inputs, source->input_count, *inputs, &cut_inputs),
                  "--input"));
  TRY(status_wrap(find_ports(model, source->outputs, source->output_count, *outputs, &cut_outputs),
                  "--output"));
  if (cut_inputs.count)
    find_cut_types(model, module, *inputs, cut_inputs);
  for (int i = 0; i < inputs->count; i++) {
    inputs->items[i].only_if_needed = source->input_count || source->output_count;
    ARRAY_PUSH(model->arena, &cut_inputs, inputs->items[i]);
  }
  *inputs = cut_inputs;
  *outputs = cut_outputs.count ? cut_outputs : *outputs;
  return outputs->count ? STATUS_OK
                        : status_error("its graph has no outputs; name them with --output");
}

// Which variables are state shows only on the way, so a model that has any is imported twice.
Status tf_import_model(TfModel *model, Module *module, TfPorts inputs, TfPorts outputs) {
  TRY(apply_cuts(model, module, &inputs, &outputs));
  for (int attempt = 0;; attempt++) {
    TfScope *scope = begin_import(model, module, inputs, outputs);
    for (int i = 0; i < outputs.count; i++)
      add_outputs(scope, &outputs.items[i]);
    TRY(problems_status(&scope->importer->problems));
    if (!scope->importer->found_state) {
      tf_link_states(scope->importer);
      module_release_unused(module);
      return STATUS_OK;
    }
    if (attempt)
      return status_error("which variables it assigns depends on their values; that is not "
                          "supported");
    discard_import(scope->importer);
  }
}
