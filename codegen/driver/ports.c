// The options that change a model's inputs and outputs.
#include "codegen/driver/io_layout.h"
#include "codegen/driver/network.h"
#include "ir/convert.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "runtime/model.h"
#include "support/suggest.h"

#include <inttypes.h>
#include <string.h>

static Status find_port(const Module *module, bool input, const char *name, int *index) {
  PublicPorts ports = ports_describe(module, input);
  TRY(ports_find(&ports, input ? "input" : "output", name, index));
  return ports_position(&ports, *index, index);
}

static Status pin_shape(Module *module, const Pin *pin) {
  int index;
  TRY(find_port(module, true, pin->name, &index));
  Type *type = &module->graph->parameters[index]->type;
  Type pinned = pin->shape;
  pinned.dtype = type->dtype;
  if (!type_compatible(type, &pinned))
    return status_error("input \"%s\" is %s, and cannot be %s", pin->name, type_text(type).text,
                        type_text(&pinned).text);
  for (int axis = 0; axis < pinned.rank; axis++) {
    Dim dim = dim_merge(pinned.dims[axis], type_dim(type, axis));
    pinned.dims[axis] = dim == DIM_UNKNOWN ? module_new_symbol(module) : dim;
  }
  *type = pinned;
  return STATUS_OK;
}

static Status pin_dim(Module *module, const Pin *pin) {
  Suggestion suggestion = {pin->name};
  bool found = false;
  for (int i = 0; i < module->inputs.count; i++) {
    const Port *port = &module->inputs.items[i];
    Type *type = &module->graph->parameters[i]->type;
    for (int axis = 0; axis < type->rank; axis++) {
      if (!port->dim_names[axis])
        continue;
      suggestion_consider(&suggestion, port->dim_names[axis]);
      if (strcmp(port->dim_names[axis], pin->name) != 0)
        continue;
      if (dim_conflict(type->dims[axis], pin->shape.dims[0]))
        return status_error("\"%s\" is already %" PRId64 " in input \"%s\"", pin->name,
                            type->dims[axis], port->name);
      type->dims[axis] = pin->shape.dims[0];
      found = true;
    }
  }
  return found ? STATUS_OK
               : status_error("no input has a dimension named \"%s\"%s", pin->name,
                              suggestion_text(&suggestion, "").text);
}

// One number fills the input's shape, where open dimensions are 1. A list goes along the last open
// dimension, if there is one.
static Status parse_numbers(Module *module, const char *text, Type type, Value **constant) {
  int64_t count = 1;
  for (const char *comma = text; (comma = strchr(comma, ',')); comma++)
    count++;
  if (type.rank == RANK_UNKNOWN)
    type = type_make(type.dtype, count > 1, NULL);
  int last_open = -1;
  for (int axis = 0; axis < type.rank; axis++) {
    if (!dim_is_known(type.dims[axis])) {
      type.dims[axis] = 1;
      last_open = axis;
    }
  }
  if (last_open >= 0 && type_count(&type) > 0)
    type.dims[last_open] = divide_up(count, type_count(&type));
  bool bracket = count > 1 && *text != '[';
  return text_parse_constant(module,
                             arena_format(module->arena, "%s %s%s%s", type_text(&type).text,
                                          bracket ? "[" : "", text, bracket ? "]" : ""),
                             constant);
}

static Status read_constant(Module *module, const char *text, const Type *type, Value **constant) {
  if (!type_is_tensor(type))
    return status_error("the input is %s, not a tensor", type_text(type).text);
  const char *extension = strrchr(text, '.');
  if (!extension || strcmp(extension, ".npy") != 0)
    return parse_numbers(module, text, *type, constant);
  Tensor *tensor = NULL;
  TRY(tensor_load_npy(module->arena, text, &tensor));
  Type converted = tensor->type;
  converted.dtype = type->dtype;
  if (!type_compatible(type, &converted))
    return status_error("the input is %s, but %s holds %s", type_text(type).text, text,
                        type_text(&tensor->type).text);
  if (tensor->type.dtype != type->dtype) {
    Tensor *given = tensor;
    tensor = tensor_create(module->arena, &converted);
    TRY(elements_convert(given->type.dtype, given->data, type->dtype, tensor->data,
                         tensor_count(tensor)));
    tensor_release(given);
  }
  *constant = module_constant(module, tensor);
  return STATUS_OK;
}

static Status fix_input(Module *module, const Assignment *assignment) {
  int index;
  TRY(find_port(module, true, assignment->name, &index));
  for (int i = 0; i < module->states.count; i++)
    if (module->states.items[i].input == index)
      return status_error("the input is state");
  Value *parameter = module->graph->parameters[index];
  Value *constant = NULL;
  TRY(read_constant(module, assignment->value, &parameter->type, &constant));
  value_replace(parameter, constant);
  module_remove_input(module, index);
  return STATUS_OK;
}

static Status link_state(Module *module, const Assignment *assignment) {
  StateLink link;
  TRY(find_port(module, false, assignment->name, &link.output));
  TRY(find_port(module, true, assignment->value, &link.input));
  ARRAY_PUSH(module->arena, &module->states, link);
  return STATUS_OK;
}

Status network_adjust_ports(aclc_network *network) {
  const aclc_options *options = network->options;
  Module *module = network->module;
  if (options->has_target)
    module->target = options->target;
  for (int i = 0; i < options->shapes.count; i++)
    TRY(status_wrap(pin_shape(module, &options->shapes.items[i]), "--shape"));
  for (int i = 0; i < options->dims.count; i++)
    TRY(status_wrap(pin_dim(module, &options->dims.items[i]), "--dim"));
  for (int i = 0; i < options->constants.count; i++) {
    const Assignment *constant = &options->constants.items[i];
    TRY(status_wrap(fix_input(module, constant), "--const %s", constant->name));
  }
  for (int i = 0; i < options->states.count; i++)
    TRY(status_wrap(link_state(module, &options->states.items[i]), "--state"));
  // This infers types again, but not in the branches that pinned inputs rule out.
  if (options->shapes.count || options->dims.count || options->constants.count)
    TRY(fold_constants(module, &options->pass));
  if (options->io_layout != IO_LAYOUT_SOURCE)
    TRY(status_wrap(set_io_layout(module, options->io_layout == IO_LAYOUT_NHWC), "--io-layout"));
  return module_verify(module);
}
