#include "frontend/onnx/regions.h"

#include "frontend/common/control.h"

void onnx_import_graph(OnnxNode *node, const Onnx__GraphProto *proto, Graph *region,
                       Value *const *arguments, int argument_count, Value **results, int count) {
  Importer *importer = node->scope->importer;
  // Initializers may be listed after the real inputs.
  if (proto->n_input < (size_t)argument_count || proto->n_output != (size_t)count) {
    Value *placeholder =
        onnx_refuse(node, "graph \"%s\" has %zu inputs and %zu outputs, but needs %d and %d",
                    onnx_text(proto->name), proto->n_input, proto->n_output, argument_count, count);
    for (int i = 0; i < count; i++)
      results[i] = placeholder;
    return;
  }
  Scope *scope = scope_create(node->scope, region);
  for (int i = 0; i < argument_count; i++)
    scope_define(scope, onnx_text(proto->input[i]->name), arguments[i]);
  if (problems_spend(&importer->problems, proto->n_input + proto->n_initializer))
    scope_add_initializers(scope, proto);
  scope_import(scope, (NodeList){proto->node, proto->n_node},
               onnx_output_names(importer->scratch, proto), count, results);
  onnx_stop_at_placeholders(node, results, count);
}

typedef struct {
  OnnxNode *node;
  const OnnxLoop *loop;
} Iteration;

static void build_iteration(void *context, Builder *inner, Value *const *arguments,
                            Value **results) {
  (void)arguments;
  const Iteration *iteration = context;
  iteration->loop->build(iteration->node, iteration->loop, inner, inner->position->graph, results);
}

void onnx_build_loop(OnnxNode *node, const OnnxLoop *loop, Value **results) {
  build_loop(node->builder,
             &(Loop){loop->count, loop->condition, loop->carried, loop->carried_count,
                     loop->scanned_count, build_iteration, &(Iteration){node, loop}},
             results);
}
