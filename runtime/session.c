#include "runtime/session.h"

#include "runtime/device.h"

#include <string.h>

typedef struct {
  const aclc_model *model;
  aclc_session_options options;
  Arena *arena;
  aclc_session *session;
} Creation;

static Tensor *initial_state(Arena *heap, Type type) {
  type.rank = (int)max_int(type.rank, 0);
  for (int axis = 0; axis < type.rank; axis++)
    if (!dim_is_known(type.dims[axis]))
      type.dims[axis] = 1;
  return type_is_tensor(&type) ? tensor_zeros(heap, &type) : tensor_container(heap, &type, 0);
}

static void create_ports(aclc_session *session) {
  const Module *module = session->model->module;
  size_t inputs = (size_t)module->inputs.count;
  size_t outputs = (size_t)module->outputs.count;
  session->inputs = ARENA_ARRAY(session->arena, Tensor *, inputs);
  session->defaults = ARENA_ARRAY(session->arena, Tensor *, inputs);
  session->arguments = ARENA_ARRAY(session->arena, Tensor *, inputs);
  session->outputs = ARENA_ARRAY(session->arena, Tensor *, outputs);
  session->destinations = ARENA_ARRAY(session->arena, Destination, outputs);
  session->is_state_output = ARENA_ARRAY(session->arena, bool, outputs);
  Value *const *parameters = module->graph->parameters;
  for (size_t i = 0; i < inputs; i++) {
    if (module->inputs.items[i].fallback)
      session->defaults[i] = module->inputs.items[i].fallback->constant;
    else if (parameters[i]->type.optional)
      session->defaults[i] = tensor_container(session->heap, &parameters[i]->type, 0);
  }
  for (int i = 0; i < module->states.count; i++) {
    StateLink link = module->states.items[i];
    session->is_state_output[link.output] = true;
    if (!session->defaults[link.input])
      session->defaults[link.input] = initial_state(session->heap, parameters[link.input]->type);
  }
}

static void free_own_pool(void *session) {
  aclc_pool_free(((aclc_session *)session)->own_pool);
}

static Status create_executor(aclc_session *session, const aclc_session_options *options) {
  TRY(machine_detect(&session->machine));
  arena_on_destroy(session->arena, free_own_pool, session);
  if (!options->pool)
    TRY(aclc_pool_create(options->threads, &session->own_pool));
  Pool *pool = (options->pool ? options->pool : session->own_pool)->pool;
  session->machine.threads = pool_threads(pool);
  session->executor = executor_create(session->arena, session->model->module, session->interpreter,
                                      &session->machine, pool, options->profile);
  if (session->model->module->target != TARGET_OPENCL)
    return STATUS_OK;
  session->executor->binder.packed.arena = session->arena;
  TRY(device_open(session->arena, options, pool, &session->device, &session->notice));
  session->executor->binder.device = session->device;
  return STATUS_OK;
}

static Status create(void *context) {
  Creation *creation = context;
  const Module *module = creation->model->module;
  creation->arena = arena_create(NULL);
  aclc_session *session = creation->session = ARENA_NEW(creation->arena, aclc_session);
  session->arena = creation->arena;
  session->model = creation->model;
  session->heap = arena_create(session->arena);
  session->report = arena_create(session->arena);
  session->interpreter = interpreter_create(session->heap, module);
  session->interpreter->cancelled = &session->cancelled;
  session->machine.threads = 1;
  if ((creation->options.device || creation->options.tuning) && module->target != TARGET_OPENCL)
    return status_error("only a model compiled with --target opencl takes a device or its tuning");
  create_ports(session);
  if (creation->options.interpret || module->target == TARGET_INTERP)
    return STATUS_OK;
  arena_recycle_blocks(session->heap);
  return create_executor(session, &creation->options);
}

aclc_error *aclc_session_create(const aclc_model *model, const aclc_session_options *options,
                                aclc_session **session) {
  Creation creation = {model, options ? *options : (aclc_session_options){0}};
  Status status = arena_guard(create, &creation);
  if (status)
    arena_destroy(creation.arena);
  *session = status ? NULL : creation.session;
  return status;
}

void aclc_session_free(aclc_session *session) {
  if (session)
    arena_destroy(session->arena);
}

Status session_check_input(const aclc_session *session, int position, const Type *type) {
  const Module *module = session->model->module;
  const char *name = module->inputs.items[position].name;
  Type wanted = module->graph->parameters[position]->type;
  wanted.optional = false;
  if (type->rank < 0 || type->rank > MAX_RANK)
    return status_error("input \"%s\" cannot have %d dimensions", name, type->rank);
  TRY(status_wrap(type_check(type), "input \"%s\"", name));
  if (!type_is_static(type) || !type_compatible(type, &wanted))
    return status_error("input \"%s\" must be %s, not %s", name, type_text(&wanted).text,
                        type_text(type).text);
  return STATUS_OK;
}

static bool is_aligned(const void *data, DType dtype) {
  return (uintptr_t)data % (size_t)clamp_int((int64_t)dtype_size(dtype), 1, 8) == 0;
}

typedef struct {
  aclc_session *session;
  int index;
  const aclc_tensor *tensor;
} NewInput;

// An output of the last run may be fed back, so the next run must not reuse its memory.
static Tensor *borrow_input(aclc_session *session, int position, const Type *type,
                            const void *data) {
  tensor_replace(&session->inputs[position], NULL); // the new header then needs no allocation
  Tensor *tensor = tensor_wrap(session->heap, type, data);
  for (int i = 0; i < session->model->module->outputs.count && !tensor->base; i++)
    if (tensor_overlaps(session->outputs[i], data, type_bytes(type)))
      tensor->base = tensor_keep(session->heap, session->outputs[i]);
  return tensor;
}

static Status set_input(void *context) {
  const NewInput *input = context;
  aclc_session *session = input->session;
  const aclc_tensor *given = input->tensor;
  int position;
  TRY(ports_position(&session->model->inputs, input->index, &position));
  if (!given) {
    tensor_replace(&session->inputs[position], NULL);
    return STATUS_OK;
  }
  const aclc_port *port = &session->model->inputs.ports[input->index];
  Type type = type_make(dtype_from_public(given->dtype), given->rank, given->shape);
  TRY(session_check_input(session, position, &type));
  if (type_bytes(&type) && (!given->data || !is_aligned(given->data, type.dtype)))
    return status_error("the data of input \"%s\" is %s", port->name,
                        given->data ? "not aligned for its type" : "NULL");

  Tensor *tensor = port->state ? tensor_copy(session->heap, &type, given->data)
                               : borrow_input(session, position, &type, given->data);
  const Type *declared = &session->model->module->graph->parameters[position]->type;
  if (declared->optional) {
    Tensor *optional = tensor_container(session->heap, declared, 1);
    optional->items[0] = tensor;
    tensor = optional;
  }
  tensor_replace(&session->inputs[position], tensor);
  return STATUS_OK;
}

aclc_error *aclc_session_set_input(aclc_session *session, int index, const aclc_tensor *tensor) {
  return arena_guard(set_input, &(NewInput){session, index, tensor});
}

static Status set_destination(aclc_session *session, int index, Destination destination) {
  int position;
  TRY(ports_position(&session->model->outputs, index, &position));
  const Value *value = session->model->module->graph->yield->operands[position];
  if (!is_aligned(destination.data, value->type.dtype))
    return status_error("the buffer for output \"%s\" is not aligned for its type",
                        session->model->outputs.ports[index].name);
  session->destinations[position] = destination;
  // State outlives the run, so it must not be computed into the caller's memory.
  if (session->executor && value_only_user(value) && !session->is_state_output[position])
    session->executor->destinations[value->id] = &session->destinations[position];
  return STATUS_OK;
}

aclc_error *aclc_session_set_output_buffer(aclc_session *session, int index, void *buffer,
                                           size_t capacity) {
  return set_destination(session, index, (Destination){.data = buffer, .capacity = capacity});
}

aclc_error *aclc_session_set_output_allocator(aclc_session *session, int index,
                                              aclc_allocator allocate, void *context) {
  return set_destination(session, index, (Destination){.allocate = allocate, .context = context});
}

aclc_error *aclc_session_output(const aclc_session *session, int index, aclc_tensor *tensor) {
  int position;
  TRY(ports_position(&session->model->outputs, index, &position));
  const char *name = session->model->outputs.ports[index].name;
  const Tensor *output = session->outputs[position];
  if (!output)
    return status_error("output \"%s\" needs a successful run first", name);
  TRY(device_fetch(session->device, session->outputs[position]));
  if (output->type.optional && output->item_count)
    output = output->items[0];
  if (!type_is_tensor(&output->type))
    return status_error("output \"%s\" is %s, not a tensor", name,
                        output->type.optional ? "an empty optional" : "a list");
  *tensor = (aclc_tensor){(aclc_dtype)output->type.dtype, output->type.rank, .data = output->data};
  memcpy(tensor->shape, output->type.dims, (size_t)output->type.rank * sizeof(int64_t));
  return STATUS_OK;
}

void aclc_session_cancel(aclc_session *session) {
  session->cancelled = true;
}

void aclc_session_set_time_limit(aclc_session *session, double seconds) {
  session->time_limit = seconds;
}

const char *aclc_session_backend(const aclc_session *session) {
  if (session->device)
    return "opencl";
  return session->executor ? isa_name(session->machine.isa) : "interp";
}

const aclc_device *aclc_session_device(const aclc_session *session) {
  return session->device ? device_describe(session->device) : NULL;
}

const char *aclc_session_notice(const aclc_session *session) {
  return session->notice;
}

int aclc_session_threads(const aclc_session *session) {
  return session->machine.threads;
}

size_t aclc_session_memory(const aclc_session *session) {
  return arena_size(session->arena);
}

size_t aclc_session_device_memory(const aclc_session *session) {
  return session->device ? device_memory(session->device) : 0;
}
