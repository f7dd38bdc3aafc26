#include "frontend/onnx/importer.h"

#include "interp/fold.h"

typedef struct {
  Value *value;
  // An initializer that has not been read yet.
  const Onnx__TensorProto *dense;
  const Onnx__SparseTensorProto *sparse;
  const char *problem; // reported when it is first read
} Binding;

Scope *scope_create(Scope *parent, Graph *graph) {
  Arena *scratch = parent->importer->scratch;
  Scope *scope = arena_copy(scratch, parent, sizeof *parent);
  scope->parent = parent;
  scope->graph = graph;
  scope->bindings = (Map){scratch};
  scope->depth++;
  return scope;
}

static void bind(Scope *scope, const char *name, Binding binding) {
  map_set(&scope->bindings, name, arena_copy(scope->importer->scratch, &binding, sizeof binding));
}

void scope_define(Scope *scope, const char *name, Value *value) {
  bind(scope, name, (Binding){value});
}

void scope_define_problem(Scope *scope, const char *name, Status problem) {
  bind(scope, name,
       (Binding){module_placeholder(scope->importer->module),
                 .problem = arena_string(scope->importer->scratch, status_message(problem))});
  status_free(problem);
}

bool scope_defines(const Scope *scope, const char *name) {
  return map_get(&scope->bindings, name);
}

void scope_add_initializers(Scope *scope, const Onnx__GraphProto *graph) {
  for (size_t i = 0; i < graph->n_initializer; i++) {
    const Onnx__TensorProto *dense = graph->initializer[i];
    if (!scope_defines(scope, onnx_text(dense->name)))
      bind(scope, onnx_text(dense->name), (Binding){.dense = dense});
  }
  for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
    const Onnx__SparseTensorProto *sparse = graph->sparse_initializer[i];
    if (sparse->values && !scope_defines(scope, onnx_text(sparse->values->name)))
      bind(scope, onnx_text(sparse->values->name), (Binding){.sparse = sparse});
  }
}

static Value *read_initializer(const Scope *scope, const Binding *binding, const char *name) {
  Importer *importer = scope->importer;
  Builder builder = builder_at_end(scope->graph, fold_node_always);
  Value *value = NULL;
  if (binding->dense)
    builder_check(&builder, importer_tensor(importer, binding->dense, &value));
  else
    value = importer_sparse_tensor(importer, &builder, binding->sparse);
  if (!importer_report(importer, status_wrap(builder_finish(&builder), "initializer \"%s\"", name)))
    return module_placeholder(importer->module);
  value->name = arena_string(importer->module->arena, name);
  return value;
}

bool scope_find(Scope *scope, const char *name, Value **value) {
  for (; scope; scope = scope->parent) {
    Binding *binding = map_get(&scope->bindings, name);
    if (!binding)
      continue;
    if (binding->dense || binding->sparse)
      *binding = (Binding){read_initializer(scope, binding, name)};
    if (binding->problem)
      importer_report(scope->importer, status_error("%s", binding->problem));
    *value = binding->value;
    return true;
  }
  return false;
}

void scope_import(Scope *scope, NodeList nodes, const char *const *names, int count,
                  Value **values) {
  Importer *importer = scope->importer;
  NodeList ordered = {0};
  bool sound =
      problems_spend(&importer->problems, nodes.count + (size_t)count + 1) &&
      importer_report(
          importer, scope->depth < MAX_NESTING
                        ? onnx_order_nodes(scope, nodes, names, count, &ordered)
                        : status_error("graphs and functions nest more than %d deep", MAX_NESTING));
  for (size_t i = 0; sound && i < ordered.count; i++)
    onnx_import_node(scope, ordered.items[i]);
  for (int i = 0; i < count; i++) {
    if (sound && scope_find(scope, names[i], &values[i]) && values[i])
      continue;
    if (sound)
      importer_report(importer, status_error("output \"%s\": no node produces it", names[i]));
    values[i] = module_placeholder(importer->module);
  }
}

const char **onnx_output_names(Arena *arena, const Onnx__GraphProto *graph) {
  const char **names = ARENA_ARRAY(arena, const char *, graph->n_output);
  for (size_t i = 0; i < graph->n_output; i++)
    names[i] = onnx_text(graph->output[i]->name);
  return names;
}
