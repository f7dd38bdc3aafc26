#include "codegen/driver/loading.h"

#include "codegen/codegen.h"
#include "runtime/model.h"

typedef struct {
  const Module *module;
  Arena *memory;
  aclc_model *model;
} Loading;

static void destroy_arena(void *arena) {
  arena_destroy(arena);
}

static Status write_and_load(void *context) {
  Loading *loading = context;
  Bytes bytes;
  loading->memory = arena_create(NULL);
  TRY(codegen_write_memory(loading->module, loading->memory, &bytes));
  TRY(aclc_model_load_memory(bytes.data, bytes.size, ACLC_LOAD_NO_CHECKSUM, &loading->model));
  arena_on_destroy(loading->model->arena, destroy_arena, loading->memory);
  return STATUS_OK;
}

Status load_module(const Module *module, aclc_model **model) {
  Loading loading = {module};
  Status status = arena_guard(write_and_load, &loading);
  if (status) {
    aclc_model_free(loading.model);
    arena_destroy(loading.memory);
  }
  *model = status ? NULL : loading.model;
  return status;
}

static void free_model(void *slot) {
  aclc_model_free(*(aclc_model **)slot);
}

Status load_bytes_in(Arena *arena, Bytes contents, aclc_model **model) {
  aclc_model **slot = ARENA_NEW(arena, aclc_model *);
  arena_on_destroy(arena, free_model, (void *)slot);
  Status status = aclc_model_load_memory(contents.data, contents.size, ACLC_LOAD_NO_CHECKSUM, slot);
  *model = *slot;
  return status;
}

Status load_module_in(Arena *arena, const Module *module, aclc_model **model) {
  Bytes contents;
  TRY(codegen_write_memory(module, arena, &contents));
  return load_bytes_in(arena, contents, model);
}

static void free_session(void *slot) {
  aclc_session_free(*(aclc_session **)slot);
}

Status session_create_in(Arena *arena, const aclc_model *model, const aclc_session_options *options,
                         aclc_session **session) {
  aclc_session **slot = ARENA_NEW(arena, aclc_session *);
  arena_on_destroy(arena, free_session, (void *)slot);
  Status status = aclc_session_create(model, options, slot);
  *session = *slot;
  return status;
}
