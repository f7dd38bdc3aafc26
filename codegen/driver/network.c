// The public calls that read and write a network.
#include "codegen/driver/network.h"

#include "codegen/codegen.h"
#include "codegen/driver/loading.h"
#include "codegen/driver/report.h"
#include "codegen/driver/schedule.h"
#include "codegen/pictures/dot.h"
#include "ir/text.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

Status driver_guard(Status (*body)(void *context), void *context) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain)
    return status_out_of_memory();
  locale_t callers = uselocale(plain);
  Status status = arena_guard(body, context);
  uselocale(callers);
  freelocale(plain);
  return status;
}

aclc_network *network_create(Arena *arena, const aclc_options *options) {
  aclc_network *network = ARENA_NEW(arena, aclc_network);
  *network = (aclc_network){arena, options_copy(arena, options), .module = module_create(arena),
                            STAGE_IMPORTED};
  return network;
}

void aclc_network_free(aclc_network *network) {
  if (!network)
    return;
  status_free(network->failure);
  arena_destroy(network->arena);
}

const char *aclc_network_notice(const aclc_network *network, int index) {
  return index >= 0 && index < network->notices.count ? network->notices.items[index] : NULL;
}

Status network_name_file(const aclc_network *network, Status cause) {
  if (!cause || !network->path)
    return cause;
  char *text = NULL;
  size_t size = 0;
  FILE *stream = open_memstream(&text, &size);
  if (!stream)
    return cause;
  for (const char *line = status_message(cause); *line; line += *line == '\n') {
    int length = (int)strcspn(line, "\n");
    fprintf(stream, "%s: %.*s%s", network->path, length, line, line[length] ? "\n" : "");
    line += length;
  }
  status_free(cause);
  Status named = fclose(stream) ? status_out_of_memory() : status_error("%s", text);
  free(text);
  return named;
}

typedef struct {
  aclc_network *network;
  const aclc_options *options;
  const char *path;
  Bytes bytes;
  bool empty;
  Arena *arena;
  aclc_model **model;
} Call;

// A folder stands for the SavedModel in it.
static Status find_model_file(Arena *arena, const char *path, const char **file) {
  struct stat info;
  *file = arena_string(arena, path);
  if (stat(path, &info) != 0 || !S_ISDIR(info.st_mode))
    return STATUS_OK;
  *file = arena_format(arena, "%s%ssaved_model.pb", path, path[strlen(path) - 1] == '/' ? "" : "/");
  return stat(*file, &info) == 0 || errno != ENOENT
             ? STATUS_OK
             : status_error("%s: is a folder, but not a SavedModel: it has no saved_model.pb",
                            path);
}

static Status read_network(void *context) {
  Call *call = context;
  call->arena = arena_create(NULL);
  aclc_network *network = call->network = network_create(call->arena, call->options);
  if (call->empty) {
    network->stage = STAGE_BUILDING;
    return STATUS_OK;
  }
  if (call->path) {
    TRY(find_model_file(call->arena, call->path, &network->path));
    TRY(file_map(call->arena, network->path, &call->bytes));
  }
  TRY(network_name_file(network, network_import(network, call->bytes)));
  return network_name_file(network, network_adjust_ports(network));
}

static Status finish_reading(Call call, aclc_network **network) {
  Status status = driver_guard(read_network, &call);
  if (status)
    arena_destroy(call.arena);
  *network = status ? NULL : call.network;
  return status;
}

aclc_error *aclc_network_read(const char *path, const aclc_options *options,
                              aclc_network **network) {
  return finish_reading((Call){.options = options, .path = path}, network);
}

aclc_error *aclc_network_read_memory(const void *data, size_t size, const aclc_options *options,
                                     aclc_network **network) {
  return finish_reading((Call){.options = options, .bytes = {data, size, false}}, network);
}

aclc_error *aclc_network_create(const aclc_options *options, aclc_network **network) {
  return finish_reading((Call){.options = options, .empty = true}, network);
}

static Status prepare_output(aclc_network *network) {
  Emit emit = network->options->emit;
  Stage stage = emit == EMIT_IR || emit == EMIT_DOT ? STAGE_OPTIMIZED : STAGE_PACKED;
  return network_name_file(network, network_advance(network, stage));
}

static Status emit(FILE *stream, void *context) {
  const aclc_network *network = context;
  switch (network->options->emit) {
  case EMIT_IR:
    text_print(stream, network->module, false);
    return STATUS_OK;
  case EMIT_DOT:
    dot_print(stream, network->module);
    return STATUS_OK;
  case EMIT_HTML:
    report_print(stream, network);
    return STATUS_OK;
  case EMIT_SCHEDULE:
    return network_name_file(network, schedule_print(stream, network->module));
  default:
    return network_name_file(network, codegen_write(network->module, stream));
  }
}

static Status write_file(void *context) {
  const Call *call = context;
  TRY(prepare_output(call->network));
  return file_replace(call->path, emit, call->network);
}

aclc_error *aclc_network_write(aclc_network *network, const char *path) {
  return driver_guard(write_file, &(Call){network, .path = path});
}

static Status write_memory(void *context) {
  Call *call = context;
  aclc_network *network = call->network;
  TRY(prepare_output(network));
  if (network->options->emit == EMIT_BIN)
    return codegen_write_memory(network->module, network->arena, &call->bytes);
  return file_capture(network->arena, emit, network, &call->bytes);
}

aclc_error *aclc_network_write_memory(aclc_network *network, const void **data, size_t *size) {
  Call call = {network};
  Status status = driver_guard(write_memory, &call);
  *data = call.bytes.data;
  *size = call.bytes.size;
  return status;
}

static Status compile(void *network) {
  return network_name_file(network, network_advance(network, STAGE_PACKED));
}

aclc_error *aclc_network_check(aclc_network *network) {
  return driver_guard(compile, network);
}

static Status load_network(void *context) {
  const Call *call = context;
  TRY(compile(call->network));
  return load_module(call->network->module, call->model);
}

aclc_error *aclc_network_load(aclc_network *network, aclc_model **model) {
  *model = NULL;
  return driver_guard(load_network, &(Call){network, .model = model});
}

aclc_error *aclc_compile(const char *model_path, const char *output_path,
                         const aclc_options *options) {
  aclc_network *network = NULL;
  TRY(aclc_network_read(model_path, options, &network));
  Status status = aclc_network_write(network, output_path);
  aclc_network_free(network);
  return status;
}
