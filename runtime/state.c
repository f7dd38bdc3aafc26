// Saving and restoring state: for each state tensor, a header and then its elements.
#include "runtime/device.h"
#include "runtime/session.h"

#include <string.h>

typedef struct {
  int32_t dtype, rank;
  int64_t dims[MAX_RANK];
} SavedHeader;

void aclc_session_reset_state(aclc_session *session) {
  const Module *module = session->model->module;
  for (int i = 0; i < module->states.count; i++)
    tensor_replace(&session->inputs[module->states.items[i].input], NULL);
}

static Tensor *state_at(const aclc_session *session, int index) {
  int input = session->model->module->states.items[index].input;
  return session->inputs[input] ? session->inputs[input] : session->defaults[input];
}

aclc_error *aclc_session_save_state(aclc_session *session, void *buffer, size_t capacity,
                                    size_t *size) {
  int count = session->model->module->states.count;
  *size = 0;
  for (int i = 0; i < count; i++) {
    if (!type_is_tensor(&state_at(session, i)->type))
      return status_error("state that is not a tensor cannot be saved");
    *size += sizeof(SavedHeader) + type_bytes(&state_at(session, i)->type);
  }
  char *cursor = buffer;
  for (int i = 0; i < count && *size <= capacity; i++) {
    Tensor *state = state_at(session, i);
    TRY(device_fetch(session->device, state));
    SavedHeader header = {(int32_t)state->type.dtype, state->type.rank};
    memcpy(header.dims, state->type.dims, (size_t)header.rank * sizeof(int64_t));
    cursor = mempcpy(cursor, &header, sizeof header);
    cursor = mempcpy(cursor, state->data, type_bytes(&state->type));
  }
  return STATUS_OK;
}

typedef struct {
  aclc_session *session;
  Bytes saved;
} Restoring;

// Checks every tensor, and stores each if `commit` is set.
static Status read_state(aclc_session *session, Bytes rest, bool commit) {
  const Module *module = session->model->module;
  for (int i = 0; i < module->states.count; i++) {
    SavedHeader header;
    if (rest.size < sizeof header)
      return status_error("it is cut short");
    memcpy(&header, rest.data, sizeof header);
    int input = module->states.items[i].input;
    Type type = type_make(dtype_from_public((aclc_dtype)header.dtype), header.rank, header.dims);
    TRY(session_check_input(session, input, &type));
    size_t size = sizeof header + type_bytes(&type);
    if (rest.size < size)
      return status_error("it is cut short");
    if (commit)
      tensor_replace(&session->inputs[input],
                     tensor_copy(session->heap, &type, rest.data + sizeof header));
    rest = (Bytes){rest.data + size, rest.size - size, false};
  }
  return rest.size ? status_error("it is too long") : STATUS_OK;
}

static Status restore(void *context) {
  const Restoring *restoring = context;
  TRY(status_wrap(read_state(restoring->session, restoring->saved, false),
                  "the saved state is not this model's"));
  return read_state(restoring->session, restoring->saved, true);
}

aclc_error *aclc_session_restore_state(aclc_session *session, const void *data, size_t size) {
  return arena_guard(restore, &(Restoring){session, {data, size, false}});
}
