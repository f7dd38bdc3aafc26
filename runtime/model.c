#include "runtime/model.h"

#include "runtime/model_file.h"
#include "support/suggest.h"

#include <string.h>

typedef struct {
  const char *path;
  Bytes contents;
  unsigned flags;
  Arena *arena;
  aclc_model *model;
} Loading;

static aclc_port describe_port(const Port *port, const Type *type) {
  aclc_port result = {.name = port->name,
                      .dtype = (aclc_dtype)type->dtype,
                      .rank = type->rank,
                      .scale = port->scale,
                      .zero_point = port->zero_point};
  for (int axis = 0; axis < type->rank; axis++) {
    bool open = !dim_is_known(type->dims[axis]);
    result.shape[axis] = open ? -1 : type->dims[axis];
    result.dim_names[axis] = open ? port->dim_names[axis] : NULL;
  }
  return result;
}

PublicPorts ports_describe(const Module *module, bool inputs) {
  const Port *ports = inputs ? module->inputs.items : module->outputs.items;
  int count = inputs ? module->inputs.count : module->outputs.count;
  Value *const *values = inputs ? module->graph->parameters : module->graph->yield->operands;
  bool *is_state = ARENA_ARRAY(module->arena, bool, (size_t)count);
  for (int i = 0; i < module->states.count; i++)
    is_state[inputs ? module->states.items[i].input : module->states.items[i].output] = true;

  PublicPorts result = {ARENA_ARRAY(module->arena, aclc_port, (size_t)count),
                        ARENA_ARRAY(module->arena, int, (size_t)count), 0};
  for (int i = 0; i < count; i++) {
    if (ports[i].hidden)
      continue;
    aclc_port *port = &result.ports[result.count];
    *port = describe_port(&ports[i], &values[i]->type);
    port->state = is_state[i];
    port->has_default = ports[i].fallback;
    port->optional = inputs && (is_state[i] || ports[i].fallback || values[i]->type.optional ||
                                !values[i]->uses);
    result.positions[result.count++] = i;
  }
  return result;
}

static Status read_model(Loading *loading) {
  aclc_model *model = loading->model = ARENA_NEW(loading->arena, aclc_model);
  model->arena = loading->arena;
  model->module = module_create(loading->arena);
  TRY(model_file_read(model->module, loading->contents, !(loading->flags & ACLC_LOAD_NO_CHECKSUM),
                      &model->format_version));
  model->inputs = ports_describe(model->module, true);
  model->outputs = ports_describe(model->module, false);
  return STATUS_OK;
}

static Status load(void *context) {
  Loading *loading = context;
  loading->arena = arena_create(NULL);
  if (loading->path) {
    TRY(file_map(loading->arena, loading->path, &loading->contents));
    file_prefer_huge_pages(loading->contents);
    return status_wrap(read_model(loading), "%s", loading->path);
  }
  Bytes *contents = &loading->contents;
  if ((uintptr_t)contents->data % BLOCK_ALIGNMENT)
    contents->data =
        memcpy(arena_block(loading->arena, contents->size), contents->data, contents->size);
  return read_model(loading);
}

static Status finish_loading(Loading loading, aclc_model **model) {
  Status status = arena_guard(load, &loading);
  if (status)
    arena_destroy(loading.arena);
  *model = status ? NULL : loading.model;
  return status;
}

aclc_error *aclc_model_load(const char *path, unsigned flags, aclc_model **model) {
  return finish_loading((Loading){.path = path, .flags = flags}, model);
}

aclc_error *aclc_model_load_memory(const void *data, size_t size, unsigned flags,
                                   aclc_model **model) {
  return finish_loading((Loading){.contents = {data, size, false}, .flags = flags}, model);
}

void aclc_model_free(aclc_model *model) {
  if (model)
    arena_destroy(model->arena);
}

int aclc_model_input_count(const aclc_model *model) {
  return model->inputs.count;
}

int aclc_model_output_count(const aclc_model *model) {
  return model->outputs.count;
}

static const aclc_port *port_at(const PublicPorts *ports, int index) {
  return index >= 0 && index < ports->count ? &ports->ports[index] : NULL;
}

const aclc_port *aclc_model_input(const aclc_model *model, int index) {
  return port_at(&model->inputs, index);
}

const aclc_port *aclc_model_output(const aclc_model *model, int index) {
  return port_at(&model->outputs, index);
}

Status ports_position(const PublicPorts *ports, int index, int *position) {
  *position = 0;
  if (!port_at(ports, index))
    return status_error("index %d is out of range: there are %d", index, ports->count);
  *position = ports->positions[index];
  return STATUS_OK;
}

// TensorFlow calls a node's first result both "x" and "x:0".
static bool is_first_result(const char *longer, const char *shorter) {
  size_t length = strlen(shorter);
  return strncmp(longer, shorter, length) == 0 && strcmp(longer + length, ":0") == 0;
}

static Status unknown_port(const PublicPorts *ports, const char *kind, const char *name) {
  char known[512] = "";
  size_t used = 0;
  for (int i = 0; i < ports->count && used < sizeof known; i++)
    used += (size_t)snprintf(known + used, sizeof known - used, "%s\"%s\"", i ? ", " : "",
                             ports->ports[i].name);
  Suggestion suggestion = {name};
  for (int i = 0; i < ports->count && ports->count > 1; i++)
    suggestion_consider(&suggestion, ports->ports[i].name);
  return status_error("there is no %s \"%s\"; the model has %s%s%s", kind, name,
                      ports->count ? known : "none", used < sizeof known ? "" : "...",
                      suggestion_text(&suggestion, "").text);
}

Status ports_find(const PublicPorts *ports, const char *kind, const char *name, int *index) {
  for (*index = 0; *index < ports->count; ++*index)
    if (strcmp(ports->ports[*index].name, name) == 0)
      return STATUS_OK;
  for (*index = 0; *index < ports->count; ++*index)
    if (is_first_result(name, ports->ports[*index].name) ||
        is_first_result(ports->ports[*index].name, name))
      return STATUS_OK;
  *index = -1;
  return unknown_port(ports, kind, name);
}

aclc_error *aclc_model_find_input(const aclc_model *model, const char *name, int *index) {
  return ports_find(&model->inputs, "input", name, index);
}

aclc_error *aclc_model_find_output(const aclc_model *model, const char *name, int *index) {
  return ports_find(&model->outputs, "output", name, index);
}

const char *aclc_model_metadata_key(const aclc_model *model, int index) {
  const Module *module = model->module;
  return index >= 0 && index < module->metadata.count ? module->metadata.items[index].key : NULL;
}

const char *aclc_model_metadata(const aclc_model *model, const char *key, size_t *size) {
  for (int i = 0; i < model->module->metadata.count; i++) {
    const Metadata *entry = &model->module->metadata.items[i];
    if (strcmp(entry->key, key) != 0)
      continue;
    if (size)
      *size = entry->size;
    return entry->value;
  }
  return NULL;
}

int aclc_model_format_version(const aclc_model *model) {
  return model->format_version;
}
