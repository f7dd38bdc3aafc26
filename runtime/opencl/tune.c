#include "runtime/opencl/tune.h"

#include "runtime/opencl/execute.h"
#include "runtime/opencl/programs.h"

#include <math.h>
#include <string.h>

enum { MOST_TRIALS = 40, FINALISTS = 4, MOST_COMPARING_ITEMS = 65536, TIMED_RUNS = 5 };
// Candidates that the cost model puts this far behind its best are not tried.
#define MOST_SLOWDOWN 3.5
#define TOLERANCE 5e-5
// More than the device's cache holds.
#define EVICTING_BYTES_PER_UNIT ((size_t)1 << 20)

typedef struct {
  Plan *plan;
  Arena *arena;
  Plan *comparison;
  size_t result_size, comparing_items;
  Memory *scratch, *expected, *actual, *squares, *evicting;
} Contest;

static Plan *trial_plan(const Contest *contest) {
  Step *step = arena_copy(contest->arena, contest->plan->step, sizeof *step);
  return arena_copy(contest->arena,
                    &(Plan){contest->plan->device, step, contest->arena, .rounds = 1},
                    sizeof(Plan));
}

static size_t result_size(const Step *step) {
  View *result = step->results[0];
  int64_t last = 0;
  for (int axis = 0; axis < result->type.rank; axis++)
    last += (result->type.dims[axis] - 1) * result->strides[axis];
  return slot_of(result)->offset % BLOCK_ALIGNMENT + (size_t)(last + 1) * sizeof(float);
}

static Launch *plan_comparison(Contest *contest) {
  contest->comparison = trial_plan(contest);
  Launch *launch = launch_create(contest->comparison, &compare_template);
  launch_items(launch, (int64_t)contest->comparing_items);
  launch_size(launch, "COUNT", (int64_t)(contest->result_size / sizeof(float)));
  launch_reads(launch, "expected", "float", (Place){.memory = contest->expected});
  launch_reads(launch, "actual", "float", (Place){.memory = contest->actual});
  launch_writes(launch, "squares", "float2", (Place){.memory = contest->squares});
  return launch;
}

static Status plan_trials(Contest *contest, const Candidates *field, bool specializes,
                          Plan **trials) {
  Launches launches = {0};
  ARRAY_PUSH(contest->arena, &launches, plan_comparison(contest));
  for (int i = 0; i < field->count; i++) {
    Plan *trial = trials[i] = trial_plan(contest);
    trial->forced = &field->items[i].choice;
    trial->specializes = specializes;
    plan_step(trial);
    TRY(memory_reserve(contest->scratch, trial->step->scratch_size));
    for (int j = 0; j < trial->launches.count; j++)
      ARRAY_PUSH(contest->arena, &launches, trial->launches.items[j]);
  }
  return programs_build_trials(contest->plan->device, &launches);
}

static Status clear(const Memory *memory) {
  return opencl_check(opencl.EnqueueFillBuffer(memory->device->queue, memory->buffer, &(float){0},
                                               sizeof(float), 0, memory->size, 0, NULL, NULL),
                      "clear a buffer");
}

static Status run_afresh(const Contest *contest, Plan *trial, Memory *result) {
  TRY(clear(result));
  return plan_enqueue(trial, &(Surroundings){.scratch = contest->scratch, .result = result});
}

static Status check_trial(const Contest *contest, Plan *trial, bool *agrees) {
  cl_float2 *squares = ARENA_ARRAY(contest->arena, cl_float2, contest->comparing_items);
  TRY(run_afresh(contest, trial, contest->actual));
  TRY(plan_enqueue(contest->comparison, &(Surroundings){0}));
  TRY(opencl_check(opencl.EnqueueReadBuffer(trial->device->queue, contest->squares->buffer, CL_TRUE,
                                            0, contest->squares->size, squares, 0, NULL, NULL),
                   "compare results"));
  double expected = 0;
  double difference = 0;
  for (size_t i = 0; i < contest->comparing_items; i++) {
    expected += squares[i].s[0];
    difference += squares[i].s[1];
  }
  *agrees = sqrt(difference) <= TOLERANCE * sqrt(expected);
  return STATUS_OK;
}

// In a model, a step's weights have left the cache since its last run. So they have here.
static Status time_trial(const Contest *contest, Plan *trial, double to_beat, double *seconds) {
  Task task = {0};
  for (int run = 0; run < TIMED_RUNS && task.timing.shortest <= 1.5 * to_beat; run++) {
    trial->device->is_busy = true;
    Status status = clear(contest->evicting);
    if (!status)
      status = plan_enqueue(trial, &(Surroundings){&task, contest->scratch, 0, contest->actual});
    TRY(status_join(status, device_finish(trial->device, 0)));
  }
  *seconds = task.timing.shortest;
  return STATUS_OK;
}

static bool fits(const Plan *trial) {
  for (int i = 0; i < trial->launches.count; i++)
    if (!launch_fits(trial->launches.items[i]))
      return false;
  return true;
}

// Replaces the estimates by measured times. The first candidate gives the expected result.
static Status race(Contest *contest, Candidates *field, bool specializes) {
  Plan *trials[MOST_TRIALS] = {0};
  TRY(plan_trials(contest, field, specializes, trials));
  double shortest = INFINITY;
  for (int i = 0; i < field->count; i++) {
    double *seconds = &field->items[i].seconds;
    *seconds = INFINITY;
    if (!fits(trials[0]) || !fits(trials[i]))
      continue;
    bool agrees = false;
    if (i == 0)
      TRY(run_afresh(contest, trials[i], contest->expected));
    TRY(check_trial(contest, trials[i], &agrees));
    if (agrees)
      TRY(time_trial(contest, trials[i], shortest, seconds));
    contest->plan->device->tuner->rejected += !agrees;
    shortest = fmin(shortest, *seconds);
  }
  return STATUS_OK;
}

// In the heat, sizes are arguments, so that all steps share the few kernels of each tile. The best
// then meet the cost model's choice again, built as they would run.
static Status hold_contest(Contest *contest, Choice *winner) {
  Plan *plan = contest->plan;
  candidates_sort(&plan->candidates);
  const Candidate *all = plan->candidates.items;
  TRY(memory_reserve(contest->expected, contest->result_size));
  TRY(memory_reserve(contest->actual, contest->result_size));
  TRY(memory_reserve(contest->squares, contest->comparing_items * sizeof(cl_float2)));
  TRY(memory_reserve(contest->evicting,
                     plan->device->limits.has_cache
                         ? EVICTING_BYTES_PER_UNIT * (size_t)plan->device->description.compute_units
                         : 0));
  Candidates field = {0};
  for (int i = 0; i < min_int(plan->candidates.count, MOST_TRIALS); i++)
    if (all[i].seconds <= MOST_SLOWDOWN * all[0].seconds)
      ARRAY_PUSH(contest->arena, &field, all[i]);
  TRY(race(contest, &field, false));
  Candidates rivals = {field.items + 1, field.count - 1};
  candidates_sort(&rivals);
  field.count = (int)min_int(field.count, FINALISTS);
  if (plan->specializes)
    TRY(race(contest, &field, true));
  field.items[0].seconds *= LEAST_GAIN;
  candidates_sort(&field);
  if (isfinite(field.items[0].seconds))
    *winner = field.items[0].choice;
  return STATUS_OK;
}

static Status tune_problem(Plan *plan) {
  Device *device = plan->device;
  Arena *arena = arena_create(device->arena);
  Contest contest = {plan,
                     arena,
                     .result_size = result_size(plan->step),
                     .scratch = memory_create(device, arena),
                     .expected = memory_create(device, arena),
                     .actual = memory_create(device, arena),
                     .squares = memory_create(device, arena),
                     .evicting = memory_create(device, arena)};
  contest.comparing_items =
      (size_t)clamp_int((int64_t)contest.result_size / 1024, 1, MOST_COMPARING_ITEMS);
  Choice winner = plan->choice;
  Status status = hold_contest(&contest, &winner);
  opencl.Finish(device->queue);
  arena_destroy(arena);
  TRY(status);
  records_put(&device->tuning, (Record){device->identity, plan->problem, sizeof winner, &winner});
  Tuner *tuner = device->tuner;
  tuner->tuned++;
  if (memcmp(&winner, &plan->choice, sizeof winner) != 0) {
    Arena *home = tuner->upsets_by_problem.arena;
    Upset *upset = arena_copy(home, &(Upset){plan->problem, {plan->choice, winner}}, sizeof *upset);
    *map_slot(&tuner->upsets_by_problem, &upset->problem, sizeof upset->problem) = upset;
    ARRAY_PUSH(home, &tuner->upsets, upset);
  }
  return STATUS_OK;
}

Status tune_step(Plan *plan) {
  Tuner *tuner = plan->device->tuner;
  if (!records_find(&plan->device->tuning, plan->device->identity, plan->problem))
    TRY(tune_problem(plan));
  tuner->done += tuner->done < tuner->total;
  if (tuner->progress)
    tuner->progress(tuner->context, tuner->done, tuner->total);
  return STATUS_OK;
}
