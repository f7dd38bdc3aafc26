#include "tools/aclrun/timing.h"

#include "runtime/ceilings.h"
#include "runtime/report.h"
#include "support/map.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// A step, or the sum of several. A step's time is its best.
typedef struct {
  const char *name;
  int steps;
  double ms, floor_ms, flops, bytes;
} Cost;

static Cost step_cost(const aclc_step *step, double cold_bytes, const Ceilings *ceilings) {
  bool on_bytes = strncmp(step->kernel, "integer_", strlen("integer_")) == 0;
  double floor_ms =
      ceilings_floor(ceilings, (Work){step->flops, on_bytes, step->bytes, cold_bytes}) * 1e3;
  return (Cost){step->kernel, 1,           step->calls ? step->min_ms : 0,
                floor_ms,     step->flops, step->bytes};
}

// Constants that do not all fit the cache push each other out of it in every run.
static const Cost *step_costs(Arena *arena, const aclc_step *steps, const double *constant_bytes,
                              int count, const Ceilings *ceilings) {
  double constants = 0;
  for (int i = 0; i < count; i++)
    constants += constant_bytes[i];
  double cold_share =
      constants > (double)ceilings->cache_size ? 1 - (double)ceilings->cache_size / constants : 0;
  Cost *costs = ARENA_ARRAY(arena, Cost, count);
  for (int i = 0; i < count; i++)
    costs[i] = step_cost(&steps[i], cold_share * constant_bytes[i], ceilings);
  return costs;
}

static void add_cost(Cost *sum, const Cost *cost) {
  sum->steps += cost->steps;
  sum->ms += cost->ms;
  sum->floor_ms += cost->floor_ms;
  sum->flops += cost->flops;
  sum->bytes += cost->bytes;
}

static void print_cost(const Cost *cost, const Cost *total) {
  double per_nanosecond = cost->ms > 0 ? 1e-6 / cost->ms : 0;
  printf("%9.4f %9.4f %5.1f%% %8.1f %7.1f  %-14s", cost->ms, cost->floor_ms,
         total->ms > 0 ? 100 * cost->ms / total->ms : 0, cost->flops * per_nanosecond,
         cost->bytes * per_nanosecond, cost->name);
}

static int slowest_first(const void *a, const void *b) {
  const Cost *left = *(Cost *const *)a;
  const Cost *right = *(Cost *const *)b;
  return (left->ms < right->ms) - (left->ms > right->ms);
}

static void print_sums(Arena *arena, const Cost *costs, int count, const Cost *total) {
  Map by_kernel = {arena};
  Cost **sums = ARENA_ARRAY(arena, Cost *, count);
  int kernels = 0;
  for (int i = 0; i < count; i++) {
    Cost *sum = map_get(&by_kernel, costs[i].name);
    if (!sum) {
      sums[kernels++] = sum = arena_copy(arena, &(Cost){costs[i].name}, sizeof *sum);
      map_set(&by_kernel, sum->name, sum);
    }
    add_cost(sum, &costs[i]);
  }
  qsort(sums, (size_t)kernels, sizeof *sums, slowest_first);
  for (int i = 0; i <= kernels; i++) {
    const Cost *sum = i < kernels ? sums[i] : total;
    print_cost(sum, total);
    printf(" %d step%s\n", sum->steps, sum->steps == 1 ? "" : "s");
  }
}

static void print_profile(Arena *arena, const aclc_step *steps, const Cost *costs, int count,
                          const Ceilings *ceilings) {
  Cost total = {"all"};
  for (int i = 0; i < count; i++)
    add_cost(&total, &costs[i]);
  printf("%9s %9s %6s %8s %7s  %-14s %s\n", "best ms", "floor ms", "share", "GFLOP/s", "GB/s",
         "kernel", "step");
  for (int i = 0; i < count; i++) {
    print_cost(&costs[i], &total);
    printf(" %s: %s %s\n", steps[i].name ? steps[i].name : "", steps[i].op, steps[i].detail);
  }
  putchar('\n');
  print_sums(arena, costs, count, &total);
  if (isfinite(ceilings->flops))
    printf("\nceilings: %.0f GFLOP/s, %.0f GOP/s on bytes; %.0f GB/s from cache, %.0f GB/s from "
           "memory\n",
           ceilings->flops * 1e-9, ceilings->byte_operations * 1e-9, ceilings->cache_bytes * 1e-9,
           ceilings->memory_bytes * 1e-9);
}

static json_t *step_json(Arena *arena, const aclc_step *step) {
  return json_pack("{so ss ss so so so}", "name", json_text(arena, step->name), "op", step->op,
                   "kernel", step->kernel, "detail", json_text(arena, step->detail), "flops",
                   json_number(step->flops), "bytes", json_number(step->bytes));
}

static json_t *profile_json(Arena *arena, const aclc_step *steps, const Cost *costs, int count,
                            const Ceilings *ceilings) {
  json_t *list = json_array();
  for (int i = 0; i < count; i++) {
    json_t *entry = step_json(arena, &steps[i]);
    json_object_set_new(entry, "calls", json_integer(steps[i].calls));
    json_object_set_new(entry, "total_ms", json_number(steps[i].total_ms));
    json_object_set_new(entry, "min_ms", json_number(costs[i].ms));
    json_object_set_new(entry, "floor_ms", json_number(costs[i].floor_ms));
    json_array_append_new(list, entry);
  }
  if (!isfinite(ceilings->flops))
    return json_pack("{so}", "steps", list);
  return json_pack("{so s{sf sf sf sf}}", "steps", list, "ceilings", "gflops",
                   ceilings->flops * 1e-9, "cache_gb_per_s", ceilings->cache_bytes * 1e-9,
                   "memory_gb_per_s", ceilings->memory_bytes * 1e-9, "int8_gops",
                   ceilings->byte_operations * 1e-9);
}

Status timing_profile(Arena *arena, const Job *job, json_t *report) {
  // They are the CPU's, and say nothing of a device.
  Ceilings ceilings = {INFINITY, INFINITY, INFINITY, INFINITY, INFINITY};
  if (!aclc_session_device(job->session))
    TRY(ceilings_measure(arena, aclc_session_threads(job->session), &ceilings));
  const aclc_step *steps = NULL;
  int count = 0;
  const double *constant_bytes = NULL;
  TRY(report_steps(job->session, &steps, &constant_bytes, &count));
  const Cost *costs = step_costs(arena, steps, constant_bytes, count, &ceilings);
  if (report)
    json_object_update_new(report, profile_json(arena, steps, costs, count, &ceilings));
  else
    print_profile(arena, steps, costs, count, &ceilings);
  return STATUS_OK;
}

Status timing_trace(Arena *arena, const Job *job, const char *path) {
  const aclc_step *steps = NULL;
  int count = 0;
  TRY(aclc_session_steps(job->session, &steps, &count));
  json_t *events = json_array();
  for (const aclc_step *step = steps; step < steps + count; step++)
    json_array_append_new(
        events, json_pack("{so ss ss si si so so so}", "name",
                          json_text(arena, step->name && *step->name ? step->name : step->op),
                          "cat", step->kernel, "ph", "X", "pid", 1, "tid", 1, "ts",
                          json_number(step->start_ms * 1e3), "dur",
                          json_number(step->last_ms * 1e3), "args", step_json(arena, step)));
  json_t *trace = json_pack("{so}", "traceEvents", events);
  Status status = file_replace(path, json_write, trace);
  json_decref(trace);
  return status;
}
