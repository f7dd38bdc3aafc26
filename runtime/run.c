// One run of a session: from its inputs to its outputs and next state.
#include "runtime/device.h"
#include "runtime/session.h"
#include "support/clock.h"

#include <string.h>

static Status collect_arguments(aclc_session *session) {
  const Module *module = session->model->module;
  for (int i = 0; i < module->inputs.count; i++) {
    session->arguments[i] = session->inputs[i] ? session->inputs[i] : session->defaults[i];
    if (!session->arguments[i] && module->graph->parameters[i]->uses)
      return status_error("input \"%s\" has not been set", module->inputs.items[i].name);
  }
  return STATUS_OK;
}

static Status check_buffer(const aclc_session *session, int position) {
  const Module *module = session->model->module;
  const Destination *buffer = &session->destinations[position];
  for (int i = 0; buffer->data && !buffer->allocate && i < module->inputs.count; i++)
    if (tensor_overlaps(session->inputs[i], buffer->data, buffer->capacity))
      return status_error("the buffer for output \"%s\" overlaps input \"%s\"",
                          module->outputs.items[position].name, module->inputs.items[i].name);
  return STATUS_OK;
}

static void drop_outputs(aclc_session *session) {
  for (int i = 0; i < session->model->module->outputs.count; i++)
    tensor_replace(&session->outputs[i], NULL);
}

// An output may be an input that was passed through, in memory that the caller can change.
static Status detach_from_inputs(aclc_session *session, Tensor **output) {
  for (int i = 0; i < session->model->module->inputs.count; i++) {
    const Tensor *input = session->inputs[i];
    if (input && input->type.optional && input->item_count)
      input = input->items[0];
    if (!input || !type_is_tensor(&(*output)->type) || (*output)->data != input->data)
      continue;
    TRY(device_fetch(session->device, *output));
    tensor_replace(output, tensor_copy(session->heap, &(*output)->type, (*output)->data));
  }
  return STATUS_OK;
}

static Status check_output(aclc_session *session, int position) {
  const Tensor *output = session->outputs[position];
  Destination *destination = &session->destinations[position];
  const char *name = session->model->module->outputs.items[position].name;
  if (!destination->data && !destination->allocate)
    return STATUS_OK;
  if (!type_is_tensor(&output->type))
    return status_error("output \"%s\" is not a tensor, so it cannot go into a buffer", name);
  if (destination_memory(destination, type_bytes(&output->type)))
    return STATUS_OK;
  if (destination->allocate)
    return status_out_of_memory();
  return status_error("output \"%s\" is %s, which does not fit its buffer of %zu bytes", name,
                      type_text(&output->type).text, destination->capacity);
}

static Status check_state(const aclc_session *session, StateLink link) {
  const Module *module = session->model->module;
  if (type_compatible(&session->outputs[link.output]->type,
                      &module->graph->parameters[link.input]->type))
    return STATUS_OK;
  return status_error("output \"%s\" is %s, which does not fit state input \"%s\"",
                      module->outputs.items[link.output].name,
                      type_text(&session->outputs[link.output]->type).text,
                      module->inputs.items[link.input].name);
}

static Status compute(aclc_session *session) {
  const Module *module = session->model->module;
  Interpreter *interpreter = session->interpreter;
  drop_outputs(session);
  for (int i = 0; i < module->outputs.count; i++) {
    session->destinations[i].asked = false;
    TRY(check_buffer(session, i));
  }
  TRY(collect_arguments(session));
  interpreter->depth = 0; // a run that ran out of memory leaves it raised
  interpreter->deadline = session->time_limit > 0 ? clock_seconds() + session->time_limit : 0;
  if (session->executor && session->executor->dynamic_timings)
    session->executor->run_start = clock_seconds();
  TRY(interpreter->run_graph(interpreter, module->graph, session->arguments, session->outputs));
  for (int i = 0; i < module->outputs.count; i++) {
    TRY(check_output(session, i));
    const Node *producer = module->graph->yield->operands[i]->node;
    const Destination *destination = &session->destinations[i];
    if (!session->is_state_output[i] || destination->data)
      TRY(device_fetch(session->device, session->outputs[i]));
    if (!producer || op_has(producer->op, TRAIT_DYNAMIC))
      TRY(detach_from_inputs(session, &session->outputs[i]));
  }
  for (int i = 0; i < module->states.count; i++)
    TRY(check_state(session, module->states.items[i]));
  return STATUS_OK;
}

static void deliver_output(aclc_session *session, int position) {
  Tensor **output = &session->outputs[position];
  void *buffer = session->destinations[position].data;
  if (!buffer || (*output)->data == buffer)
    return;
  memcpy(buffer, (*output)->data, type_bytes(&(*output)->type));
  tensor_replace(output, tensor_wrap(session->heap, &(*output)->type, buffer));
}

static Status run(void *context) {
  aclc_session *session = context;
  const Module *module = session->model->module;
  TRY(compute(session));
  for (int i = 0; i < module->states.count; i++) {
    StateLink link = module->states.items[i];
    tensor_replace(&session->inputs[link.input],
                   tensor_keep(session->heap, session->outputs[link.output]));
  }
  for (int i = 0; i < module->outputs.count; i++)
    deliver_output(session, i);
  return STATUS_OK;
}

static Status guarded(aclc_session *session, Status (*body)(void *)) {
  Pool *pool = session->executor ? session->executor->pool : NULL;
  pool_enter(pool);
  Status status = arena_guard(body, session);
  pool_leave(pool);
  if (status) {
    drop_outputs(session);
    session->cancelled = false;
  }
  return status;
}

aclc_error *aclc_session_run(aclc_session *session) {
  return guarded(session, run);
}

// Rehearses the way runs use memory: the state of one lives on while the next is computed.
static Status rehearse(void *context) {
  aclc_session *session = context;
  for (int round = 0; round < 3; round++)
    TRY(run(session));
  return STATUS_OK;
}

static Status prepare(void *context) {
  aclc_session *session = context;
  const Module *module = session->model->module;
  Tensor **given = session->inputs;
  arena_reset(session->report);
  Tensor **trial = ARENA_ARRAY(session->report, Tensor *, (size_t)module->inputs.count);
  for (int i = 0; i < module->inputs.count; i++) {
    const Type *type = &module->graph->parameters[i]->type;
    if (given[i])
      trial[i] = tensor_keep(session->heap, given[i]);
    else if (!session->defaults[i] && type_is_static(type))
      trial[i] =
          tensor_wrap(session->heap, type, arena_array(session->report, 1, type_bytes(type)));
  }
  session->inputs = trial;
  Status status = arena_guard(rehearse, session);
  session->inputs = given;
  for (int i = 0; i < module->inputs.count; i++)
    tensor_release(trial[i]);
  drop_outputs(session);
  return status;
}

aclc_error *aclc_session_prepare(aclc_session *session) {
  return guarded(session, prepare);
}
