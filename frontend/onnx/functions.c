// The model's own functions, which are inlined where they are called.
#include "frontend/onnx/node.h"

// Fields that older versions of onnx.proto lack.
enum { NODE_OVERLOAD = 8, FUNCTION_ATTRIBUTE_DEFAULTS = 11, FUNCTION_OVERLOAD = 13 };

typedef struct {
  const Onnx__FunctionProto *proto;
  Opsets opsets;
  void **defaults;
  size_t default_count;
  bool active; // being inlined
} LocalFunction;

static const char *function_key(Arena *arena, const char *domain, const char *name,
                                const ProtobufCMessage *message, unsigned overload_field) {
  return arena_format(arena, "%s:%s:%s", onnx_domain(domain), onnx_text(name),
                      protobuf_newer_string(arena, message, overload_field));
}

Status onnx_register_functions(Importer *importer, const Onnx__ModelProto *model,
                               const Opsets *opsets) {
  Arena *scratch = importer->scratch;
  for (size_t i = 0; i < model->n_functions; i++) {
    const Onnx__FunctionProto *proto = model->functions[i];
    LocalFunction *function = ARENA_NEW(scratch, LocalFunction);
    *function = (LocalFunction){proto, {proto->opset_import, proto->n_opset_import, opsets}};
    TRY(protobuf_newer_messages(scratch, &proto->base, FUNCTION_ATTRIBUTE_DEFAULTS,
                                &onnx__attribute_proto__descriptor, ONNX_RAW_DATA,
                                &function->defaults, &function->default_count));
    map_set(&importer->functions,
            function_key(scratch, proto->domain, proto->name, &proto->base, FUNCTION_OVERLOAD),
            function);
  }
  return STATUS_OK;
}

static void inline_function(OnnxNode *node, LocalFunction *function) {
  const Onnx__FunctionProto *proto = function->proto;
  for (size_t i = 0; i < proto->n_attribute; i++)
    onnx_has(node, proto->attribute[i]);
  for (size_t i = 0; i < function->default_count; i++)
    onnx_default_attribute(node, function->defaults[i]);
  onnx_refuse_unread_attributes(node);

  Scope *scope = scope_create(node->scope, node->scope->graph);
  scope->parent = NULL;
  scope->opsets = &function->opsets;
  scope->caller = node;
  for (int i = 0; i < (int)proto->n_input; i++)
    scope_define(scope, proto->input[i], i < node->input_count ? node->inputs[i] : NULL);
  function->active = true;
  scope_import(scope, (NodeList){proto->node, proto->n_node}, (const char *const *)proto->output,
               node->output_count, node->outputs);
  function->active = false;
}

bool onnx_call_function(OnnxNode *node) {
  Importer *importer = node->scope->importer;
  const Onnx__NodeProto *call = node->proto;
  LocalFunction *function =
      map_get(&importer->functions, function_key(importer->scratch, call->domain, call->op_type,
                                                 &call->base, NODE_OVERLOAD));
  if (!function)
    return false;
  const Onnx__FunctionProto *proto = function->proto;
  if (function->active)
    onnx_refuse(node, "the function calls itself");
  else if (call->n_input > proto->n_input || call->n_output > proto->n_output)
    onnx_refuse(node, "has more inputs or outputs than its function");
  else if (problems_spend(&importer->problems,
                          proto->n_input + proto->n_attribute + function->default_count))
    inline_function(node, function);
  else
    onnx_stop_at_placeholders(node, (Value *[]){module_placeholder(importer->module)}, 1);
  return true;
}
