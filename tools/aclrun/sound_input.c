#include "tools/aclrun/inputs.h"

#include "support/numbers.h"
#include "tools/formats/sound.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool takes_sample_rate(const aclc_port *port) {
  static const char *const names[] = {"sr", "sample_rate", "sampling_rate"};
  bool single = port->rank <= 0 || (port->rank == 1 && port->shape[0] == 1);
  for (int i = 0; single && i < COUNT_OF(names); i++)
    if (strcmp(port->name, names[i]) == 0)
      return true;
  return false;
}

const char *input_for_sound(const Job *job) {
  const char *name = aclc_model_metadata(job->model, "wav_input", NULL);
  if (name)
    return name;
  int candidates = 0;
  for (int i = 0; i < aclc_model_input_count(job->model); i++) {
    const aclc_port *port = aclc_model_input(job->model, i);
    if (port_is_required(port) && !takes_sample_rate(port)) {
      name = port->name;
      candidates++;
    }
  }
  return candidates == 1 ? name : NULL;
}

// The model states its rate in its metadata, or has an input for it, which is filled in if empty.
static Status agree_on_rate(Arena *arena, const Job *job, int rate, Feed *feeds) {
  const char *stated = aclc_model_metadata(job->model, "sample_rate", NULL);
  double wanted = stated ? strtod(stated, NULL) : 0;
  for (int i = 0; i < aclc_model_input_count(job->model); i++) {
    const aclc_port *port = aclc_model_input(job->model, i);
    aclc_tensor *tensor = &feeds[i].tensor;
    if (!takes_sample_rate(port))
      continue;
    if (!tensor->dtype) {
      *tensor = (aclc_tensor){ACLC_I32, port->rank > 0, {1}, arena_copy(arena, &rate, sizeof rate)};
      TRY(array_convert(arena, tensor, port->dtype));
    }
    if (wanted == 0 && array_count(tensor) == 1)
      wanted = array_get(tensor, 0);
  }
  if (wanted != 0 && wanted != rate)
    return status_error("it is sampled at %d Hz, but the model takes %g Hz; resample it", rate,
                        wanted);
  if (wanted == 0 && !job->settings->each)
    fprintf(stderr, "aclrun: the model states no sample rate; it gets the file's, %d Hz\n", rate);
  return STATUS_OK;
}

// Samples lie along the last axis that is not 1. Any other such axis must be an open batch.
static int find_time_axis(const aclc_port *port) {
  int axis = port->rank - 1;
  while (axis > 0 && port->shape[axis] == 1)
    axis--;
  for (int other = 0; other < axis; other++)
    if (port->shape[other] != 1 && (other > 0 || port->shape[other] >= 0))
      return -1;
  return axis;
}

static Status feed_samples(Arena *arena, const Job *job, const aclc_port *port, const Sound *sound,
                           Feed *feed) {
  int axis = find_time_axis(port);
  bool takes_reals = dtype_is_float((DType)port->dtype) || port->scale != 0;
  if (axis < 0 || !(takes_reals || port->dtype == ACLC_I16))
    return status_error("it is sound, but %s, takes features and not samples; compute them as the "
                        "model was trained, and pass them as .npy",
                        input_description(arena, port));
  if (!job->settings->stream && port->shape[axis] >= 0 && port->shape[axis] != sound->frames)
    return status_error("it has %" PRId64 " samples, which do not fit %s; add --stream if that "
                        "takes samples, or pass .npy if it takes features",
                        sound->frames, input_description(arena, port));
  *feed = (Feed){{port->dtype, port->rank}, true, axis};
  for (int other = 0; other < port->rank; other++)
    feed->tensor.shape[other] = other == axis ? sound->frames : 1;
  void *data = array_allocate(arena, &feed->tensor);
  for (int64_t frame = 0; frame < sound->frames; frame++) {
    float sample = sound_mono(sound, frame);
    port_store(port, data, frame, takes_reals ? sample : (float)sound_sample_to_16_bits(sample));
  }
  return STATUS_OK;
}

Status input_from_sound(Arena *arena, const Job *job, int input, Bytes file, Feed *feeds) {
  const aclc_port *port = aclc_model_input(job->model, input);
  Sound sound;
  TRY(sound_read(arena, file, &sound));
  const char *file_input = aclc_model_metadata(job->model, "wav_input", NULL);
  if (file_input && strcmp(file_input, port->name) == 0) {
    if (job->settings->stream)
      return status_error("input \"%s\" takes a whole WAV file, so it cannot stream", port->name);
    Bytes plain;
    TRY(sound_encode(arena, &sound, &plain));
    feeds[input].tensor = (aclc_tensor){ACLC_U8, 1, {(int64_t)plain.size}, plain.data};
  } else {
    TRY(feed_samples(arena, job, port, &sound, &feeds[input]));
  }
  return agree_on_rate(arena, job, sound.rate, feeds);
}
