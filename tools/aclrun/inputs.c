#include "tools/aclrun/inputs.h"

#include "support/npy.h"
#include "tools/formats/npz.h"
#include "tools/formats/sound.h"
#include "tools/formats/tensor_proto.h"

#include <string.h>
#include <unistd.h>

const char *input_description(Arena *arena, const aclc_port *port) {
  return arena_format(arena, "input \"%s\", %s", port->name, port_type_text(arena, port));
}

static Status claim_input(const Job *job, const Feed *feeds, const char *name, int *input) {
  TRY(job_find_input(job, feeds, name, input));
  if (feeds[*input].tensor.dtype)
    return status_error("input \"%s\" is given twice", aclc_model_input(job->model, *input)->name);
  return STATUS_OK;
}

static bool fits_shape(const aclc_port *port, const aclc_tensor *array) {
  for (int axis = 0; axis < port->rank && axis < array->rank; axis++)
    if (port->shape[axis] >= 0 && port->shape[axis] != array->shape[axis])
      return false;
  return port->rank < 0 || port->rank == array->rank;
}

static Status feed_array(Arena *arena, const Job *job, NamedArray array, Feed *feeds) {
  int input = 0;
  TRY(claim_input(job, feeds, array.name, &input));
  const aclc_port *port = aclc_model_input(job->model, input);
  Type type = array_type(&array.tensor);
  TRY(type_check(&type));
  if (!job->settings->stream && !fits_shape(port, &array.tensor))
    return status_error("its shape, %s, does not fit %s", type_text(&type).text,
                        input_description(arena, port));
  Status status = array_convert(arena, &array.tensor, port->dtype);
  if (status && port->scale != 0)
    status = status_wrap(status, "it takes integers quantised with scale %g and zero point %d",
                         port->scale, (int)port->zero_point);
  TRY(status_wrap(status, "input \"%s\"", port->name));
  feeds[input].tensor = array.tensor;
  return STATUS_OK;
}

static Status feed_archive(Arena *arena, const Job *job, const char *name, const char *path,
                           Feed *feeds) {
  NamedArrays arrays = {0};
  TRY(npz_read(arena, path, &arrays));
  // numpy.savez gives this name to an array that has none.
  if (arrays.count == 1 && (name || strcmp(arrays.items[0].name, "arr_0") == 0))
    return feed_array(arena, job, (NamedArray){name, arrays.items[0].tensor}, feeds);
  for (int i = 0; i < arrays.count; i++) {
    if (!name)
      TRY(feed_array(arena, job, arrays.items[i], feeds));
    else if (strcmp(arrays.items[i].name, name) == 0)
      return feed_array(arena, job, arrays.items[i], feeds);
  }
  return name ? status_error("it has no member \"%s\"", name) : STATUS_OK;
}

static Status feed_tensor_proto(Arena *arena, const Job *job, const char *name, Bytes file,
                                Feed *feeds) {
  NamedArray array = {0};
  TRY(tensor_proto_read(arena, file, &array));
  int input = 0;
  Status unknown = array.name ? job_find_input(job, NULL, array.name, &input) : STATUS_OK;
  if (name || unknown)
    array.name = name;
  status_free(unknown);
  return feed_array(arena, job, array, feeds);
}

static Status feed_contents(Arena *arena, const Job *job, const char *name, const char *path,
                            Bytes file, Feed *feeds) {
  if (file.size == 0)
    return status_error("the file is empty");
  if (npz_has_magic(file))
    return feed_archive(arena, job, name, path, feeds);
  if (npy_has_magic(file)) {
    NamedArray array = {name};
    TRY(npy_read(arena, file, &array.tensor));
    return feed_array(arena, job, array, feeds);
  }
  int input = 0;
  if (image_has_magic(file)) {
    TRY(claim_input(job, feeds, name, &input));
    return input_from_image(arena, job, input, file, &feeds[input]);
  }
  if (sound_has_magic(file)) {
    TRY(claim_input(job, feeds, name ? name : input_for_sound(job), &input));
    return input_from_sound(arena, job, input, file, feeds);
  }
  const char *suffix = strrchr(path, '.');
  if (suffix && strcmp(suffix, ".pb") == 0)
    return feed_tensor_proto(arena, job, name, file, feeds);
  return status_error("it is not .npy, .npz, PNG, JPEG or WAV, nor a TensorProto named *.pb");
}

Status inputs_read_file(Arena *arena, const Job *job, const char *name, const char *path,
                        Feed *feeds) {
  Bytes file;
  TRY(file_map(arena, path, &file));
  return status_wrap(feed_contents(arena, job, name, path, file, feeds), "%s", path);
}

// A number also serves an input such as i64[1].
static Status feed_number(Arena *arena, const Job *job, NamedArray number, Feed *feeds) {
  int input = 0;
  TRY(job_find_input(job, feeds, number.name, &input));
  while (number.tensor.rank < aclc_model_input(job->model, input)->rank)
    number.tensor.shape[number.tensor.rank++] = 1;
  return feed_array(arena, job, number, feeds);
}

static Status read_argument(Arena *arena, const Job *job, const char *argument, Feed *feeds) {
  const char *equals = access(argument, F_OK) == 0 ? NULL : strchr(argument, '=');
  const char *value = equals ? equals + 1 : argument;
  NamedArray number = {0};
  if (equals)
    number.name = arena_format(arena, "%.*s", (int)(equals - argument), argument);
  if (array_parse_number(arena, value, &number.tensor))
    return status_wrap(feed_number(arena, job, number, feeds), "-i %s", argument);
  return inputs_read_file(arena, job, number.name, value, feeds);
}

// Named inputs go first, so that one without a name can take the input that is left, and a WAV
// file can be checked against a sample rate that follows it.
static int reading_turn(Arena *arena, const char *argument) {
  const char *equals = strchr(argument, '=');
  aclc_tensor number;
  return !equals ? 2 : !array_parse_number(arena, equals + 1, &number);
}

Status inputs_read_all(Arena *arena, const Job *job, Feed *feeds) {
  const Settings *settings = job->settings;
  for (int turn = 0; turn <= 2; turn++)
    for (int i = 0; i < settings->inputs.count; i++)
      if (reading_turn(arena, settings->inputs.items[i]) == turn)
        TRY(read_argument(arena, job, settings->inputs.items[i], feeds));
  return STATUS_OK;
}

Status inputs_check_complete(Arena *arena, const Job *job, const Feed *feeds) {
  Status missing = STATUS_OK;
  for (int i = 0; i < aclc_model_input_count(job->model); i++) {
    const aclc_port *port = aclc_model_input(job->model, i);
    if (!feeds[i].tensor.dtype && port_is_required(port))
      missing = status_join(missing, status_error("%s, is not given; add -i %s=FILE",
                                                  input_description(arena, port), port->name));
  }
  return missing;
}
