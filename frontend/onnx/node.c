// Imports one node: finds its operator and inputs, calls its import function, names its outputs.
#include "frontend/onnx/node.h"

#include "frontend/common/shapes.h"
#include "interp/fold.h"

#include <stdarg.h>
#include <string.h>

// Stops the builder for a problem that has been reported, here or further up the graph.
static void stop_silently(Builder *builder) {
  builder->error = "";
}

static bool stopped_silently(const Builder *builder) {
  return builder->error && !builder->error[0];
}

Value *onnx_refuse(OnnxNode *node, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Status problem = status_format(format, arguments);
  va_end(arguments);
  importer_report(node->scope->importer,
                  node_error(&(Node){.origin = node->builder->origin}, problem));
  stop_silently(node->builder);
  return module_placeholder(node->scope->importer->module);
}

void onnx_stop_at_placeholders(OnnxNode *node, Value *const *values, int count) {
  for (int i = 0; i < count && !node->builder->error; i++)
    if (value_is_placeholder(values[i]))
      stop_silently(node->builder);
}

bool onnx_wants(const OnnxNode *node, int output) {
  return output < node->output_count && node->proto->output[output][0];
}

Value **onnx_values(const OnnxNode *node, int count) {
  return ARENA_ARRAY(node->scope->importer->scratch, Value *, (size_t)count);
}

int onnx_axis(OnnxNode *node, int64_t axis, int rank) {
  int resolved = 0;
  return builder_check(node->builder, axis_resolve(axis, rank, &resolved)) ? resolved : 0;
}

const char *onnx_domain(const char *domain) {
  return domain && strcmp(domain, "ai.onnx") != 0 ? domain : "";
}

void onnx_register_operators(Importer *importer) {
  for (const OnnxFamily *family = onnx_families; family->operators; family++)
    for (const OnnxOperator *row = family->operators; row->name; row++)
      map_set(&importer->operators,
              arena_format(importer->scratch, "%s:%s", family->domain, row->name), (void *)row);
}

// Files from before there were operator sets are of version 1.
static int64_t opset_of(const Opsets *opsets, const char *domain) {
  for (; opsets; opsets = opsets->fallback)
    for (size_t i = 0; i < opsets->count; i++)
      if (strcmp(onnx_domain(opsets->items[i]->domain), domain) == 0)
        return opsets->items[i]->version;
  return 1;
}

static void find_inputs(OnnxNode *node, int capacity) {
  node->inputs = onnx_values(node, (int)max_int(node->input_count, capacity));
  for (int i = 0; i < node->input_count; i++) {
    const char *name = node->proto->input[i];
    if (name[0] && !scope_find(node->scope, name, &node->inputs[i]))
      node->inputs[i] = onnx_refuse(node, "reads \"%s\", which nothing produces", name);
  }
  onnx_stop_at_placeholders(node, node->inputs, node->input_count);
}

static bool fits_operator(OnnxNode *node, const OnnxOperator *row) {
  for (int i = 0; i < row->required_inputs; i++)
    if (!node->inputs[i])
      return !onnx_refuse(node, "input %d is missing", i);
  for (int i = row->most_inputs; row->most_inputs != VARIADIC && i < node->input_count; i++)
    if (node->inputs[i])
      return !onnx_refuse(node, "has %d inputs, but at most %d are supported", node->input_count,
                          row->most_inputs);
  return true;
}

static bool is_narrow_float(const Value *value) {
  return value && dtype_is_float(value->type.dtype) && dtype_bits(value->type.dtype) < 32;
}

static void import_widened(OnnxNode *node, const OnnxOperator *row) {
  DType narrow = is_narrow_float(node->inputs[0]) ? node->inputs[0]->type.dtype : DTYPE_F32;
  for (int i = 0; i < node->input_count; i++)
    if (is_narrow_float(node->inputs[i]))
      node->inputs[i] = build_cast(node->builder, node->inputs[i], DTYPE_F32);
  row->import(node);
  for (int i = 0; i < node->output_count; i++)
    if (node->outputs[i] && node->outputs[i]->type.dtype == DTYPE_F32)
      node->outputs[i] = build_cast(node->builder, node->outputs[i], narrow);
}

static void import_operator(OnnxNode *node, const OnnxOperator *row) {
  if (!fits_operator(node, row))
    return;
  node->variant = row->variant;
  if (row->widened)
    import_widened(node, row);
  else
    row->import(node);
  if (!node->builder->error || stopped_silently(node->builder))
    onnx_refuse_unread_attributes(node);
  for (int i = 0; i < node->output_count && !node->builder->error; i++)
    if (onnx_wants(node, i) && !node->outputs[i])
      onnx_refuse(node, "output %d is not supported", i);
}

static void define_outputs(OnnxNode *node, bool failed) {
  Importer *importer = node->scope->importer;
  for (int i = 0; i < node->output_count; i++) {
    const char *name = node->proto->output[i];
    if (!name[0] || scope_defines(node->scope, name))
      continue;
    Value *value = failed ? module_placeholder(importer->module) : node->outputs[i];
    // A function's names repeat with every call.
    if (!value->name && !node->scope->caller)
      value->name = arena_string(importer->module->arena, name);
    scope_define(node->scope, name, value);
  }
}

// A node without a name goes by that of its first output.
static Origin origin_of(const Scope *scope, const Onnx__NodeProto *proto) {
  Arena *arena = scope->importer->module->arena;
  const char *name = onnx_text(proto->name);
  if (!name[0] && proto->n_output)
    name = proto->output[0];
  return (Origin){scope->caller
                      ? arena_format(arena, "%.200s/%s", scope->caller->builder->origin.name, name)
                      : arena_string(arena, name),
                  arena_string(arena, onnx_text(proto->op_type))};
}

void onnx_import_node(Scope *scope, const Onnx__NodeProto *proto) {
  Importer *importer = scope->importer;
  const char *domain = onnx_domain(proto->domain);
  const char *key = arena_format(importer->scratch, "%s:%s", domain, onnx_text(proto->op_type));
  const OnnxOperator *row = map_get(&importer->operators, key);
  Builder builder = builder_at_end(scope->graph, fold_node);
  builder.origin = origin_of(scope, proto);
  OnnxNode node = {.scope = scope,
                   .builder = &builder,
                   .proto = proto,
                   .opset = opset_of(scope->opsets, domain),
                   .input_count = (int)proto->n_input,
                   .output_count = (int)proto->n_output,
                   .attributes = {importer->scratch}};
  node.outputs = onnx_values(&node, (int)max_int(node.output_count, row ? row->most_outputs : 0));
  find_inputs(&node, row ? (int)max_int(row->required_inputs, row->most_inputs) : 0);
  onnx_collect_attributes(&node);
  if (row)
    import_operator(&node, row);
  else if (!onnx_call_function(&node))
    onnx_refuse(&node, "operator %s%s%s is not supported", domain, domain[0] ? "." : "",
                builder.origin.op);
  define_outputs(&node, builder.error);
  if (!stopped_silently(&builder))
    importer_report(importer, builder_finish(&builder));
}
