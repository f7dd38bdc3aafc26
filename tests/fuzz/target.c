#include "tests/fuzz/target.h"

#include "codegen/driver/network.h"
#include "runtime/model_file.h"
#include "runtime/opencl/records.h"
#include "support/npy.h"

#include <aclc/compile.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define TABLE_MAGIC "\x57\xfb\x80\x8b\x24\x75\x47\xdb"
#define TUNING_MAGIC "aclc opencl"
#define RUN_SECONDS 0.05
#define MOST_INPUT_ELEMENTS 65536

static bool succeeded(aclc_error *error) {
  bool success = !error;
  aclc_error_free(error);
  return success;
}

// So that a sanitizer sees a tensor that claims more than it has: from its end, in growing strides.
static void touch(const aclc_tensor *tensor) {
  const volatile uint8_t *bytes = tensor->data;
  for (size_t i = 0, size = aclc_tensor_bytes(tensor); i < size; i += 1 + i / 1024)
    (void)bytes[size - 1 - i];
}

static Status set_input(Arena *arena, aclc_session *session, int index, const aclc_port *port,
                        int64_t open_size) {
  aclc_tensor tensor = {.dtype = port->dtype, .rank = port->rank < 0 ? 2 : port->rank};
  double count = 1;
  for (int axis = 0; axis < tensor.rank; axis++) {
    tensor.shape[axis] = port->rank < 0 || port->shape[axis] < 0 ? open_size : port->shape[axis];
    count *= (double)tensor.shape[axis];
  }
  if (count > MOST_INPUT_ELEMENTS)
    return status_error("too large to be quick");
  size_t size = aclc_tensor_bytes(&tensor);
  tensor.data = memset(arena_block(arena, size), port->dtype == ACLC_F32 ? 0x3e : 0, size);
  return aclc_session_set_input(session, index, &tensor);
}

typedef struct Trial {
  const aclc_model *model;
  aclc_session *session;
  int64_t open_size;
  Arena *inputs;
} Trial;

static Status set_inputs_and_run(void *context) {
  Trial *trial = context;
  trial->inputs = arena_create(NULL);
  for (int i = 0; i < aclc_model_input_count(trial->model); i++)
    TRY(set_input(trial->inputs, trial->session, i, aclc_model_input(trial->model, i),
                  trial->open_size));
  TRY(aclc_session_run(trial->session));
  for (int i = 0; i < aclc_model_output_count(trial->model); i++) {
    aclc_tensor output;
    TRY(aclc_session_output(trial->session, i, &output));
    touch(&output);
  }
  return STATUS_OK;
}

static bool run(const aclc_model *model, aclc_session *session, int64_t open_size) {
  Trial trial = {model, session, open_size};
  bool success = succeeded(arena_guard(set_inputs_and_run, &trial));
  arena_destroy(trial.inputs);
  return success;
}

// With kernels and in the interpreter, each at two sizes. Frees the model.
static bool run_model(aclc_model *model) {
  bool success = false;
  for (int interpret = 0; interpret < 2; interpret++) {
    aclc_session *session = NULL;
    aclc_session_options options = {.threads = 1, .interpret = interpret};
    if (!succeeded(aclc_session_create(model, &options, &session)))
      continue;
    aclc_session_set_time_limit(session, RUN_SECONDS);
    success |= run(model, session, 1);
    success |= run(model, session, 5);
    aclc_session_free(session);
  }
  aclc_model_free(model);
  return success;
}

// Frees the network.
static bool run_network(aclc_network *network) {
  aclc_model *model = NULL;
  bool loaded = succeeded(aclc_network_load(network, &model));
  aclc_network_free(network);
  return loaded && run_model(model);
}

static Status write_bytes(FILE *stream, void *context) {
  const Bytes *bytes = context;
  fwrite(bytes->data, 1, bytes->size, stream);
  return STATUS_OK;
}

Status fuzz_save(const char *path, Bytes contents) {
  return file_replace(path, write_bytes, &contents);
}

static bool read_variables(Bytes index) {
  const char *folder = getenv(FUZZ_SAVED_MODEL);
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/variables/variables.index", folder);
  aclc_network *network = NULL;
  return succeeded(fuzz_save(path, index)) &&
         succeeded(aclc_network_read(folder, NULL, &network)) && run_network(network);
}

static bool read_array(Bytes input) {
  Arena *arena = arena_create(NULL);
  aclc_tensor tensor;
  bool success = succeeded(npy_read(arena, input, &tensor));
  if (success)
    touch(&tensor);
  arena_destroy(arena);
  return success;
}

static bool read_tuning(Bytes input) {
  Arena *arena = arena_create(NULL);
  Records records = records_create(arena);
  bool success = succeeded(records_parse(&records, input));
  arena_destroy(arena);
  return success;
}

static bool is_tuning(Bytes input) {
  size_t size = strlen(TUNING_MAGIC);
  return input.size >= size && memcmp(input.data, TUNING_MAGIC, size) == 0;
}

static bool is_table(Bytes input) {
  size_t size = strlen(TABLE_MAGIC);
  return getenv(FUZZ_SAVED_MODEL) && input.size >= size &&
         memcmp(input.data + input.size - size, TABLE_MAGIC, size) == 0;
}

// Without passes, the kernels meet graphs that only a forged model.bin would hold.
static bool read_source(Bytes input, bool optimize) {
  aclc_options *options = NULL;
  aclc_network *network = NULL;
  bool success = succeeded(aclc_options_create(&options)) &&
                 (optimize || succeeded(aclc_options_set(options, "passes", ""))) &&
                 succeeded(aclc_network_read_memory(input.data, input.size, options, &network));
  aclc_options_free(options);
  return success && run_network(network);
}

static bool read_both_ways(Bytes input) {
  bool unoptimized = read_source(input, false);
  return read_source(input, true) && unoptimized;
}

static bool read_model_file(Bytes input) {
  aclc_model *model = NULL;
  return succeeded(aclc_model_load_memory(input.data, input.size, ACLC_LOAD_NO_CHECKSUM, &model)) &&
         run_model(model);
}

static const struct {
  const char *name;
  bool (*recognize)(Bytes input);
  bool (*read)(Bytes input);
} readers[] = {
    {"variables", is_table, read_variables},
    {"tuning", is_tuning, read_tuning},
    {".npy", npy_has_magic, read_array},
    {"model.bin", model_file_recognize, read_model_file},
};

const char *fuzz_format(Bytes input) {
  for (int i = 0; i < COUNT_OF(readers); i++)
    if (readers[i].recognize(input))
      return readers[i].name;
  return network_format_name(input);
}

bool fuzz_target(Bytes input) {
  for (int i = 0; i < COUNT_OF(readers); i++)
    if (readers[i].recognize(input))
      return readers[i].read(input);
  return read_both_ways(input);
}
