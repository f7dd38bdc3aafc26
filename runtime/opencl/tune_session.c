// The public calls that tune a session, and save what was found.
#include "runtime/opencl/programs.h"
#include "runtime/opencl/tune.h"
#include "runtime/session.h"
#include "support/clock.h"

#include <math.h>

enum { COST_MODEL, WINNERS };
enum { TIMED_ROUNDS = 3 };
#define ROUND_SECONDS 0.04

static void unbind(aclc_session *session) {
  for (int i = 0; i < session->model->module->node_count; i++) {
    Binding *binding = &session->executor->bindings[i];
    binding->valid = false;
    if (binding->arena)
      arena_reset(binding->arena);
  }
}

static void take_side(aclc_session *session, int side) {
  Device *device = session->device;
  for (int i = 0; i < device->tuner->upsets.count; i++) {
    const Upset *upset = device->tuner->upsets.items[i];
    records_put(&device->tuning,
                (Record){device->identity, upset->problem, sizeof(Choice), &upset->choices[side]});
  }
  unbind(session);
}

// Lowers `shortest` to the time of a rehearsal with that side's choices.
static Status time_side(aclc_session *session, int side, double *shortest) {
  take_side(session, side);
  TRY(aclc_session_prepare(session));
  double end = clock_seconds() + ROUND_SECONDS;
  for (double start = 0; (start = clock_seconds()) < end;) {
    TRY(aclc_session_prepare(session));
    *shortest = fmin(*shortest, clock_seconds() - start);
  }
  return STATUS_OK;
}

static void add_up_steps(const aclc_session *session, int side) {
  for (int i = 0; i < session->model->module->node_count; i++) {
    const Binding *binding = &session->executor->bindings[i];
    for (int j = 0; binding->valid && j < binding->tasks.count; j++) {
      const Task *task = binding->tasks.items[j];
      const Plan *plan = task->on_device ? task->step.state : NULL;
      Upset *upset = plan ? map_find(&session->device->tuner->upsets_by_problem, &plan->problem,
                                     sizeof plan->problem)
                          : NULL;
      if (upset)
        upset->seconds[side] += task->timing.shortest;
    }
  }
}

// A contest times a step by itself. A winner stays only if it also wins among its neighbours, and
// only if the whole model, run as a caller would, is the faster for the winners.
static Status confirm_winners(aclc_session *session) {
  Tuner *tuner = session->device->tuner;
  tuner->is_confirming = true;
  for (int side = COST_MODEL; side <= WINNERS; side++) {
    TRY(time_side(session, side, &(double){0}));
    add_up_steps(session, side);
  }
  for (int i = 0; i < tuner->upsets.count; i++) {
    Upset *upset = tuner->upsets.items[i];
    if (upset->seconds[WINNERS] >= LEAST_GAIN * upset->seconds[COST_MODEL])
      upset->choices[WINNERS] = upset->choices[COST_MODEL];
  }
  TRY(device_set_profiling(session->device, false));
  double shortest[] = {INFINITY, INFINITY};
  for (int turn = 0; turn < 2 * TIMED_ROUNDS; turn++)
    TRY(time_side(session, turn % 2, &shortest[turn % 2]));
  take_side(session, shortest[WINNERS] < shortest[COST_MODEL] ? WINNERS : COST_MODEL);
  return STATUS_OK;
}

static Status tune(void *context) {
  aclc_session *session = context;
  Device *device = session->device;
  device->tuner->upsets_by_problem.arena = arena_create(device->arena);
  TRY(device_set_profiling(device, true));
  unbind(session);
  device_forget(device);
  TRY(aclc_session_prepare(session));
  return device->tuner->upsets.count ? confirm_winners(session) : STATUS_OK;
}

static Status expect_device(const aclc_session *session) {
  return session->device ? STATUS_OK : status_error("only a session on an OpenCL device is tuned");
}

// The session ends up with the programs and weights that a new one would have with this tuning.
aclc_error *aclc_session_tune(aclc_session *session, aclc_progress progress, void *context,
                              aclc_tuning_report *report) {
  TRY(expect_device(session));
  Device *device = session->device;
  Tuner tuner = {progress, context};
  bool profiles = device->profiles;
  device->tuner = &tuner;
  Status status = arena_guard(tune, session);
  device->tuner = NULL;
  arena_destroy(tuner.upsets_by_problem.arena);
  status = status_join(status, device_set_profiling(device, profiles));
  if (report)
    *report = (aclc_tuning_report){tuner.tuned, tuner.rejected};
  if (!status && !tuner.tuned)
    return STATUS_OK;
  unbind(session);
  device_forget(device);
  return status ? status : aclc_session_prepare(session);
}

typedef struct {
  aclc_session *session;
  const char *path;
  bool with_programs;
} Saving;

static Status save(void *context) {
  const Saving *saving = context;
  Device *device = saving->session->device;
  if (saving->with_programs)
    TRY(programs_export(device, &device->tuning));
  return records_write(&device->tuning, saving->path);
}

aclc_error *aclc_session_save_tuning(aclc_session *session, const char *path, bool with_programs) {
  TRY(expect_device(session));
  return arena_guard(save, &(Saving){session, path, with_programs});
}
