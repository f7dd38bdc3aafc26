// The public graph builder. An aclc_value is a Value.
#include "codegen/driver/network.h"
#include "ir/builder.h"
#include "ir/text.h"
#include "ir/text_literals.h"
#include "runtime/session.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

typedef struct Call Call;
struct Call {
  aclc_network *network;
  Status (*body)(Call *call, Arena *scratch);
  const char *name, *text;
  const aclc_tensor *tensor;
  aclc_value *const *operands;
  int operand_count, result_count;
  aclc_value **results;
  size_t size;
};

static Status run_body(void *context) {
  Call *call = context;
  const aclc_network *network = call->network;
  if (network->stage != STAGE_BUILDING)
    return status_error(
        "only a network from aclc_network_create can be built on, until it is compiled");
  if (call->operand_count < 0 || call->result_count < 0)
    return status_error("a count is negative");
  Arena *scratch = arena_create(network->arena);
  Status status = call->body(call, scratch);
  arena_destroy(scratch);
  return status;
}

// Keeps the first failure. Returns the first result.
static aclc_value *perform(Call call) {
  aclc_network *network = call.network;
  aclc_value *result = NULL;
  if (!call.results)
    call.results = &result;
  if (!network->failure)
    network->failure = driver_guard(run_body, &call);
  for (int i = 0; i < call.result_count && network->failure; i++)
    call.results[i] = NULL;
  return result;
}

typedef struct {
  Call call;
  const char *format;
  va_list *arguments;
  aclc_value *result;
} Formatting;

static Status format_and_perform(void *context) {
  Formatting *formatting = context;
  char *text = NULL;
  if (vasprintf(&text, formatting->format, *formatting->arguments) < 0)
    return status_out_of_memory();
  formatting->call.text = text;
  formatting->result = perform(formatting->call);
  free(text);
  return STATUS_OK;
}

// Formats under the guard, so that "%g" writes a point in any locale.
static aclc_value *perform_formatted(Call call, const char *format, va_list *arguments) {
  Formatting formatting = {call, format, arguments};
  Status status = driver_guard(format_and_perform, &formatting);
  call.network->failure = status_join(call.network->failure, status);
  return formatting.result;
}

static Status finish_text(Lexer *lexer, const char *text) {
  lexer_take(lexer, TOKEN_END);
  return status_wrap(status_from_message(lexer->error), "\"%s\"", text);
}

static Status add_input(Call *call, Arena *scratch) {
  Module *module = call->network->module;
  Lexer lexer = lexer_start_phrase(scratch, call->text);
  const char *dim_names[MAX_RANK] = {0};
  Type type = parse_type(&lexer, dim_names);
  TRY(finish_text(&lexer, call->text));
  call->results[0] = (aclc_value *)module_add_input(module, call->name, &type);
  for (int axis = 0; axis < type.rank; axis++)
    module->inputs.items[module->inputs.count - 1].dim_names[axis] =
        arena_string(module->arena, dim_names[axis]);
  return STATUS_OK;
}

aclc_value *aclc_build_input(aclc_network *network, const char *name, const char *type, ...) {
  va_list arguments;
  va_start(arguments, type);
  aclc_value *value =
      perform_formatted((Call){network, add_input, name, .result_count = 1}, type, &arguments);
  va_end(arguments);
  return value;
}

static Status add_literal(Call *call, Arena *scratch) {
  (void)scratch;
  return status_wrap(
      text_parse_constant(call->network->module, call->text, (Value **)call->results), "\"%s\"",
      call->text);
}

aclc_value *aclc_build_literal(aclc_network *network, const char *constant, ...) {
  va_list arguments;
  va_start(arguments, constant);
  aclc_value *value =
      perform_formatted((Call){network, add_literal, .result_count = 1}, constant, &arguments);
  va_end(arguments);
  return value;
}

// From `tensor`, or else from the .npy file `name`.
static Status add_constant(Call *call, Arena *scratch) {
  (void)scratch;
  Module *module = call->network->module;
  const aclc_tensor *given = call->tensor;
  Tensor *tensor = NULL;
  if (given) {
    Type type = type_make(dtype_from_public(given->dtype), given->rank, given->shape);
    TRY(type_check(&type));
    if (type.dtype == DTYPE_NONE || !type_is_static(&type) || (!given->data && type_bytes(&type)))
      return status_error("a constant needs an element type, a shape and data");
    tensor = tensor_copy(module->arena, &type, given->data);
  } else {
    TRY(tensor_load_npy(module->arena, call->name, &tensor));
  }
  call->results[0] = (aclc_value *)module_constant(module, tensor);
  return STATUS_OK;
}

aclc_value *aclc_build_constant(aclc_network *network, const aclc_tensor *tensor) {
  return perform((Call){network, add_constant, .tensor = tensor, .result_count = 1});
}

aclc_value *aclc_build_npy(aclc_network *network, const char *path) {
  return perform((Call){network, add_constant, path, .result_count = 1});
}

static Status add_node(Call *call, Arena *scratch) {
  Lexer lexer = lexer_start_phrase(scratch, call->text);
  Op op = op_from_name(lexer.token.spelling);
  if (op == OP_COUNT || op == OP_YIELD) {
    lexer_expected(&lexer, "an operator");
    return status_from_message(lexer.error);
  }
  lexer_advance(&lexer);
  void *attributes = attributes_copy(scratch, op_info(op)->schema, NULL);
  parse_attributes(&lexer, op_info(op)->schema, attributes);
  TRY(finish_text(&lexer, call->text));
  Builder builder = builder_at_end(call->network->module->graph, NULL);
  builder.origin.name = call->network->scope;
  build_node(&builder, op, attributes, (Value *const *)call->operands, call->operand_count,
             (Value **)call->results, call->result_count);
  return builder_finish(&builder);
}

aclc_value *aclc_build(aclc_network *network, aclc_value *const *operands, int operand_count,
                       const char *operation, ...) {
  Call call = {network, add_node, .operands = operands, .operand_count = operand_count,
               .result_count = 1};
  va_list arguments;
  va_start(arguments, operation);
  aclc_value *value = perform_formatted(call, operation, &arguments);
  va_end(arguments);
  return value;
}

void aclc_build_results(aclc_network *network, aclc_value **results, int result_count,
                        aclc_value *const *operands, int operand_count, const char *operation,
                        ...) {
  Call call = {network,
               add_node,
               .operands = operands,
               .operand_count = operand_count,
               .result_count = result_count,
               .results = results};
  va_list arguments;
  va_start(arguments, operation);
  perform_formatted(call, operation, &arguments);
  va_end(arguments);
}

static Status set_scope(Call *call, Arena *scratch) {
  (void)scratch;
  call->network->scope = arena_string(call->network->module->arena, call->name);
  return STATUS_OK;
}

void aclc_build_scope(aclc_network *network, const char *name) {
  perform((Call){network, set_scope, name});
}

static Status add_output(Call *call, Arena *scratch) {
  (void)scratch;
  Module *module = call->network->module;
  Value *value = (Value *)call->operands[0];
  if (!value || !call->name)
    return status_error("an output needs a name and a value");
  if (!value->name)
    value->name = arena_string(module->arena, call->name);
  module_add_output(module, call->name, value);
  return STATUS_OK;
}

void aclc_build_output(aclc_network *network, const char *name, aclc_value *value) {
  perform((Call){network, add_output, name, .operands = &value});
}

static Status add_metadata(Call *call, Arena *scratch) {
  (void)scratch;
  module_add_metadata(call->network->module, call->name, call->text, call->size);
  return STATUS_OK;
}

void aclc_build_metadata(aclc_network *network, const char *key, const void *value, size_t size) {
  perform((Call){network, add_metadata, key, value, .size = size});
}

aclc_tensor aclc_value_tensor(const aclc_value *handle) {
  const Value *value = (const Value *)handle;
  if (!value)
    return (aclc_tensor){0};
  aclc_tensor tensor = {(aclc_dtype)value->type.dtype, value->type.rank,
                        .data = value->constant ? value->constant->data : NULL};
  for (int axis = 0; axis < tensor.rank; axis++)
    tensor.shape[axis] = dim_is_known(value->type.dims[axis]) ? value->type.dims[axis] : -1;
  return tensor;
}
