#include "ir/module.h"

#include <string.h>

const Schema port_schema = SCHEMA(Port, FIELD(Port, scale, FLOAT), FIELD(Port, zero_point, INT),
                                  FIELD(Port, hidden, BOOL));
const char *const target_names[] = {"cpu", "opencl", "interp", NULL};

Module *module_create(Arena *parent) {
  Arena *arena = arena_create(parent);
  Module *module = ARENA_NEW(arena, Module);
  module->arena = arena;
  module->graph = graph_create(module);
  return module;
}

Value *module_add_input(Module *module, const char *name, const Type *type) {
  Value *value = graph_add_parameter(module->graph, type, name);
  for (int axis = 0; axis < type->rank && type_is_tensor(type); axis++)
    if (!dim_is_known(type->dims[axis]))
      value->type.dims[axis] = module_new_symbol(module);
  ARRAY_PUSH(module->arena, &module->inputs, (Port){.name = value->name});
  return value;
}

void module_remove_input(Module *module, int index) {
  graph_remove_parameter(module->graph, index);
  Port *port = &module->inputs.items[index];
  memmove(port, port + 1, (size_t)(--module->inputs.count - index) * sizeof *port);
  for (int i = 0; i < module->states.count; i++)
    module->states.items[i].input -= module->states.items[i].input > index;
}

void module_add_output(Module *module, const char *name, Value *value) {
  Node *yield = module->graph->yield;
  node_append_operand(yield, value);
  ARRAY_PUSH(module->arena, &module->outputs, (Port){.name = arena_string(module->arena, name)});
}

void module_add_metadata(Module *module, const char *key, const void *value, size_t size) {
  char *copy = arena_array(module->arena, size + 1, 1);
  if (size)
    memcpy(copy, value, size);
  ARRAY_PUSH(module->arena, &module->metadata,
             (Metadata){arena_string(module->arena, key), copy, size});
}

Value *module_new_value(Module *module, const Type *type) {
  Value *value = ARENA_NEW(module->arena, Value);
  value->id = module->value_count++;
  value->type = *type;
  return value;
}

Value *module_constant(Module *module, Tensor *tensor) {
  Value *value = module_new_value(module, &tensor->type);
  value->constant = tensor;
  ARRAY_PUSH(module->arena, &module->constants, value);
  return value;
}

Value *module_placeholder(Module *module) {
  return module_new_value(module, &(Type){.rank = RANK_UNKNOWN});
}

Dim module_new_symbol(Module *module) {
  return module->symbol_count < INT32_MAX ? dim_symbol(++module->symbol_count) : DIM_UNKNOWN;
}

void module_release_unused(Module *module) {
  Arena *scratch = arena_create(module->arena);
  bool *is_fallback = ARENA_ARRAY(scratch, bool, (size_t)module->value_count);
  for (int i = 0; i < module->inputs.count; i++)
    if (module->inputs.items[i].fallback)
      is_fallback[module->inputs.items[i].fallback->id] = true;
  int kept = 0;
  for (int i = 0; i < module->constants.count; i++) {
    Value *value = module->constants.items[i];
    if (value->uses || is_fallback[value->id]) {
      module->constants.items[kept++] = value;
    } else {
      tensor_release(value->constant);
      value->constant = NULL;
    }
  }
  module->constants.count = kept;
  arena_destroy(scratch);
  for (int i = 0; i < module->sources.count; i++)
    file_drop_pages(module->sources.items[i]);
}

void module_set_type(Module *module, Value *value, const Type *type) {
  value->type = *type;
  for (int axis = 0; axis < type->rank && type_is_tensor(type); axis++)
    if (type->dims[axis] == DIM_UNKNOWN)
      value->type.dims[axis] = module_new_symbol(module);
}
