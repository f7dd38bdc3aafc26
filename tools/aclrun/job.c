#include "tools/aclrun/job.h"

#include "support/clock.h"
#include "tools/aclrun/tuning.h"

static void close_job(void *resource) {
  Job *job = resource;
  if (job->session)
    aclc_session_free(job->session);
  if (job->model)
    aclc_model_free(job->model);
}

Status job_open(Arena *arena, Job *job) {
  const Settings *settings = job->settings;
  arena_on_destroy(arena, close_job, job);
  if (!job->model)
    TRY(aclc_model_load(settings->model, settings->no_checksum ? ACLC_LOAD_NO_CHECKSUM : 0,
                        &job->model));
  aclc_session_options options = {.threads = settings->threads,
                                  .interpret = settings->interpret,
                                  .profile = settings->profile || settings->trace,
                                  .device = settings->device,
                                  .tuning = tuning_to_read(settings)};
  TRY(aclc_session_create(job->model, &options, &job->session));
  if (aclc_session_notice(job->session))
    fprintf(stderr, "aclrun: %s\n", aclc_session_notice(job->session));
  return STATUS_OK;
}

Feed *job_new_feeds(Arena *arena, const Job *job) {
  return ARENA_ARRAY(arena, Feed, aclc_model_input_count(job->model));
}

bool port_is_required(const aclc_port *port) {
  return !port->optional && !port->state;
}

Status job_find_input(const Job *job, const Feed *feeds, const char *name, int *input) {
  if (name)
    return aclc_model_find_input(job->model, name, input);
  int count = aclc_model_input_count(job->model);
  int candidates = 0;
  *input = 0;
  for (int i = count - 1; i >= 0; i--)
    if (port_is_required(aclc_model_input(job->model, i)) && !(feeds && feeds[i].tensor.dtype)) {
      *input = i;
      candidates++;
    }
  if (count == 0)
    return status_error("the model has no inputs");
  if (candidates == 1 || count == 1)
    return STATUS_OK;
  return status_error(
      "the model has %d inputs, so put a name first, as in %s=...; --info lists them", count,
      aclc_model_input(job->model, *input)->name);
}

Status job_asked_shape(const Job *job, int input, const aclc_tensor **shape) {
  const NamedArrays *shapes = &job->settings->shapes;
  *shape = NULL;
  for (int i = 0; i < shapes->count; i++) {
    int named = 0;
    TRY(status_wrap(job_find_input(job, NULL, shapes->items[i].name, &named), "--shape"));
    if (named != input)
      continue;
    *shape = &shapes->items[i].tensor;
    Type type = type_make(DTYPE_F32, (*shape)->rank, (*shape)->shape);
    TRY(status_wrap(type_check(&type), "--shape"));
  }
  return STATUS_OK;
}

Status job_run(Job *job, const Feed *feeds) {
  for (int i = 0; i < aclc_model_input_count(job->model); i++) {
    if (feeds[i].tensor.dtype)
      TRY(aclc_session_set_input(job->session, i, &feeds[i].tensor));
    else if (!aclc_model_input(job->model, i)->state) // an earlier file may have set it
      TRY(aclc_session_set_input(job->session, i, NULL));
  }
  if (job->first_run_seconds == 0)
    TRY(device_tune(job));
  double start = clock_seconds();
  TRY(aclc_session_run(job->session));
  if (job->first_run_seconds == 0)
    job->first_run_seconds = clock_seconds() - start;
  return STATUS_OK;
}

Status job_outputs(Arena *arena, const Job *job, NamedArrays *outputs) {
  for (int i = 0; i < aclc_model_output_count(job->model); i++) {
    aclc_tensor tensor;
    TRY(aclc_session_output(job->session, i, &tensor));
    ARRAY_PUSH(arena, outputs,
               (NamedArray){aclc_model_output(job->model, i)->name, array_clone(arena, &tensor)});
  }
  return STATUS_OK;
}
