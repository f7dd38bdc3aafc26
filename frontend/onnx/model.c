// The model as a whole: its inputs, outputs and metadata, and the list of its problems.
#include "frontend/common/source.h"
#include "frontend/onnx/importer.h"
#include "support/suggest.h"

#include <string.h>

// Functions may expand a model to this many nodes, plus one for each 16 bytes of it.
#define BASE_WORK 1000000

bool importer_report(Importer *importer, Status status) {
  return problems_add(&importer->problems, status);
}

static Status check_port(const Type *type) {
  if (!type_is_tensor(type))
    return status_error("is %s, but a model's inputs and outputs must be tensors",
                        type_text(type).text);
  return STATUS_OK;
}

static void add_input(Scope *scope, const char *name, const Type *type, const char **dim_names) {
  Module *module = scope->importer->module;
  scope_define(scope, name, source_add_input(module, scope->importer->source, name, type));
  Port *port = &module->inputs.items[module->inputs.count - 1];
  for (int axis = 0; axis < type->rank; axis++)
    port->dim_names[axis] = arena_string(module->arena, dim_names[axis]);
}

static void add_declared_input(Scope *scope, const Onnx__ValueInfoProto *info) {
  const char *name = onnx_text(info->name);
  const char *dim_names[MAX_RANK] = {0};
  Type type;
  Status status = onnx_type(info->type, &type, dim_names);
  status = status_wrap(status ? status : check_port(&type), "input \"%s\"", name);
  if (status)
    scope_define_problem(scope, name, status);
  else
    add_input(scope, name, &type, dim_names);
}

// An input that has an initializer is a weight, which older exporters list as both.
static void add_model_inputs(Scope *scope, const Onnx__GraphProto *graph) {
  scope_add_initializers(scope, graph);
  for (size_t i = 0; i < graph->n_input; i++)
    if (!scope_defines(scope, onnx_text(graph->input[i]->name)))
      add_declared_input(scope, graph->input[i]);
}

static const Onnx__ValueInfoProto *find_info(Onnx__ValueInfoProto *const *infos, size_t count,
                                             const char *name) {
  for (size_t i = 0; i < count; i++)
    if (strcmp(onnx_text(infos[i]->name), name) == 0)
      return infos[i];
  return NULL;
}

// What a tensor's type is in the uncut model, which is imported on the side to find out.
static Type inferred_type(const Scope *scope, const Onnx__GraphProto *graph, const char *name) {
  Importer side = *scope->importer;
  side.module = module_create(side.scratch);
  side.external_files = (Map){side.scratch};
  side.problems = (Problems){{side.scratch}, .work_left = side.problems.work_left};
  Scope whole = {&side, NULL, side.module->graph, {side.scratch}, scope->opsets};
  add_model_inputs(&whole, graph);
  Value *value;
  scope_import(&whole, (NodeList){graph->node, graph->n_node}, &name, 1, &value);
  Type type = value->type;
  arena_destroy(side.module->arena);
  return type;
}

static void add_cut_input(Scope *scope, const Onnx__GraphProto *graph, const char *name) {
  const Onnx__ValueInfoProto *info = find_info(graph->input, graph->n_input, name);
  Type type = info ? (Type){0} : inferred_type(scope, graph, name);
  if (!info && type.dtype == DTYPE_NONE)
    info = find_info(graph->value_info, graph->n_value_info, name);
  if (info) {
    add_declared_input(scope, info);
  } else if (type.dtype != DTYPE_NONE) {
    add_input(scope, name, &type, (const char *[MAX_RANK]){0});
  } else {
    importer_report(scope->importer,
                    status_error("input \"%s\": the model does not give its type", name));
    scope_define(scope, name, module_placeholder(scope->importer->module));
  }
}

static void name_output_dims(Module *module, const Onnx__ValueInfoProto *info, const Type *actual) {
  const char *dim_names[MAX_RANK] = {0};
  Type declared;
  status_free(onnx_type(info->type, &declared, dim_names));
  Port *port = &module->outputs.items[module->outputs.count - 1];
  for (int axis = 0; declared.rank == actual->rank && axis < actual->rank; axis++)
    if (!dim_is_known(actual->dims[axis]))
      port->dim_names[axis] = arena_string(module->arena, dim_names[axis]);
}

static bool is_named(Suggestion *suggestion, const char *name) {
  suggestion_consider(suggestion, onnx_text(name));
  return strcmp(suggestion->typed, onnx_text(name)) == 0;
}

static bool has_tensor(const Onnx__GraphProto *graph, Suggestion *suggestion) {
  bool found = false;
  for (size_t i = 0; i < graph->n_input && !found; i++)
    found = is_named(suggestion, graph->input[i]->name);
  for (size_t i = 0; i < graph->n_initializer && !found; i++)
    found = is_named(suggestion, graph->initializer[i]->name);
  for (size_t i = 0; i < graph->n_sparse_initializer && !found; i++)
    found = graph->sparse_initializer[i]->values &&
            is_named(suggestion, graph->sparse_initializer[i]->values->name);
  for (size_t i = 0; i < graph->n_node; i++)
    for (size_t output = 0; output < graph->node[i]->n_output && !found; output++)
      found = is_named(suggestion, graph->node[i]->output[output]);
  return found;
}

static Status check_cuts(const Onnx__GraphProto *graph, const char *const *names, int count) {
  for (int i = 0; i < count; i++) {
    Suggestion suggestion = {names[i]};
    if (!has_tensor(graph, &suggestion))
      return status_error("the model has no tensor \"%s\"%s", names[i],
                          suggestion_text(&suggestion, "").text);
  }
  return STATUS_OK;
}

static void import_main_graph(Scope *scope, const Onnx__GraphProto *graph) {
  const Source *source = scope->importer->source;
  Module *module = scope->importer->module;
  Arena *scratch = scope->importer->scratch;
  if (!importer_report(scope->importer, check_cuts(graph, source->inputs, source->input_count)) ||
      !importer_report(scope->importer, check_cuts(graph, source->outputs, source->output_count)))
    return;
  for (int i = 0; i < source->input_count; i++)
    if (!scope_defines(scope, source->inputs[i]))
      add_cut_input(scope, graph, source->inputs[i]);
  int named_inputs = module->inputs.count;
  add_model_inputs(scope, graph);

  bool cut = source->output_count > 0;
  int count = cut ? source->output_count : (int)graph->n_output;
  const char *const *names = cut ? source->outputs : onnx_output_names(scratch, graph);
  Value **values = ARENA_ARRAY(scratch, Value *, (size_t)count);
  scope_import(scope, (NodeList){graph->node, graph->n_node}, names, count, values);
  Map added = {scratch};
  for (int i = 0; i < count; i++) {
    if (map_get(&added, names[i]))
      continue;
    map_set(&added, names[i], values[i]);
    importer_report(scope->importer,
                    status_wrap(check_port(&values[i]->type), "output \"%s\"", names[i]));
    module_add_output(module, names[i], values[i]);
    if (!cut)
      name_output_dims(module, graph->output[i], &values[i]->type);
  }
  if (cut || source->input_count)
    source_drop_unused_inputs(module, named_inputs);
}

static void add_metadata(Module *module, const Onnx__ModelProto *model) {
  for (size_t i = 0; i < model->n_metadata_props; i++) {
    const char *value = onnx_text(model->metadata_props[i]->value);
    module_add_metadata(module, onnx_text(model->metadata_props[i]->key), value, strlen(value));
  }
}

static Status import_model(Importer *importer) {
  void *message;
  TRY(protobuf_parse(importer->scratch, &onnx__model_proto__descriptor, importer->source->contents,
                     ONNX_RAW_DATA, &message));
  const Onnx__ModelProto *model = message;
  if (!model->graph)
    return status_error("is not an ONNX model, or is truncated: it has no graph");
  if (!model->graph->n_output && !importer->source->output_count)
    return status_error("its graph has no outputs");
  if (!model->n_opset_import && model->ir_version >= 3)
    return status_error("is damaged or truncated: it names no operator set");
  Opsets opsets = {model->opset_import, model->n_opset_import};
  onnx_register_operators(importer);
  TRY(onnx_register_functions(importer, model, &opsets));
  Scope scope = {importer, NULL, importer->module->graph, {importer->scratch}, &opsets};
  import_main_graph(&scope, model->graph);
  add_metadata(importer->module, model);
  return problems_status(&importer->problems);
}

Status onnx_import(Module *module, const Source *source) {
  Arena *scratch = arena_create(module->arena);
  Importer importer = {
      .module = module,
      .source = source,
      .scratch = scratch,
      .operators = {scratch},
      .functions = {scratch},
      .external_files = {scratch},
      .problems = {{scratch}, .work_left = BASE_WORK + (int64_t)source->contents.size / 16},
  };
  Status status = import_model(&importer);
  arena_destroy(scratch);
  if (!status)
    module_release_unused(module);
  return status;
}
