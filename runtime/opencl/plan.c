// Turns the steps of a binding into plans, and those into kernels.
#include "runtime/opencl/plan.h"

#include "runtime/opencl/programs.h"
#include "runtime/opencl/tune.h"
#include "runtime/steps/matrix/linear.h"
#include "support/checksum.h"

#include <stdlib.h>
#include <string.h>

Place plan_scratch(Plan *plan, size_t bytes) {
  return (Place){.offset = step_reserve(plan->step, bytes)};
}

Place plan_table(Plan *plan, const void *data, size_t size) {
  Slot *slot = ARENA_NEW(plan->arena, Slot);
  slot->buffer = ARENA_NEW(plan->arena, Buffer);
  *slot->buffer = (Buffer){BUFFER_FIXED, size, .base = (char *)data, .on_device = true};
  return place_of(&slot->view);
}

Place plan_arranged(Plan *plan, const View *weights, const char *arrangement, size_t size) {
  const Slot *slot = slot_of((View *)weights);
  Device *device = plan->device;
  if (!slot->invariant)
    return plan_scratch(plan, size);
  if (!slot->buffer->is_constant)
    return (Place){.memory = memory_create(device, plan->arena)};
  const char *key = arena_format(plan->arena, "%p %s %s", weights->data,
                                 type_text(&weights->type).text, arrangement);
  if (!map_get(&device->weights, key))
    map_set(&device->weights, key, memory_create(device, device->built));
  return (Place){.memory = map_get(&device->weights, key)};
}

Launch *launch_filling(Plan *plan, const Template *template, Place arranged, size_t size) {
  Launch *launch = launch_create(plan, template);
  launch->specializes &= !arranged.memory; // what runs once is not worth a kernel of its own
  launch->fills = arranged.memory;
  launch->filled_size = size;
  return launch;
}

static int cheapest_first(const void *a, const void *b) {
  const Candidate *left = a;
  const Candidate *right = b;
  if (left->seconds != right->seconds)
    return left->seconds < right->seconds ? -1 : 1;
  return memcmp(&left->choice, &right->choice, sizeof(Choice));
}

void candidates_sort(Candidates *candidates) {
  qsort(candidates->items, (size_t)candidates->count, sizeof(Candidate), cheapest_first);
}

Candidate candidates_cheapest(const Candidates *candidates) {
  const Candidate *cheapest = candidates->items;
  for (int i = 1; i < candidates->count; i++)
    if (cheapest_first(&candidates->items[i], cheapest) < 0)
      cheapest = &candidates->items[i];
  return *cheapest;
}

Choice plan_choose(Plan *plan, const char *problem) {
  const Device *device = plan->device;
  Candidates *candidates = &plan->candidates;
  if (device->prefers_winograd)
    for (int i = 0; i < candidates->count; i++)
      candidates->items[i].seconds *=
          candidates->items[i].choice.algorithm == ALGORITHM_WINOGRAD ? 1e-6 : 1;
  plan->problem = checksum_of(problem, strlen(problem));
  plan->choice = plan->forced ? *plan->forced : candidates_cheapest(candidates).choice;
  const Record *tuned = records_find(&device->tuning, device->identity, plan->problem);
  for (int i = 0; !plan->forced && tuned && tuned->size == sizeof(Choice) && i < candidates->count;
       i++)
    if (memcmp(tuned->data, &candidates->items[i].choice, sizeof(Choice)) == 0)
      plan->choice = candidates->items[i].choice;
  return plan->choice;
}

void plan_step(Plan *plan) {
  const DeviceKind *kind = (const DeviceKind *)plan->step->kind;
  plan->step->scratch_size = 0;
  plan->step->flops = 0;
  plan->step->state = plan;
  plan->rounds = 1;
  if (kind->plan)
    kind->plan(plan);
}

static bool has_static_types(const Node *node) {
  for (int i = 0; i < node->operand_count; i++)
    if (node->operands[i] && !type_is_static(&node->operands[i]->type))
      return false;
  for (int i = 0; i < node->result_count; i++)
    if (!type_is_static(&node->results[i]->type))
      return false;
  return true;
}

// Sizes that are open in the model stay arguments, so that new shapes need few new kernels. On a
// CPU device all do: its compiler takes longer over each kernel than constants would ever save.
static Launches plan_binding(Device *device, Binding *binding) {
  Launches launches = {0};
  for (int i = 0; i < binding->tasks.count; i++) {
    Step *step = &binding->tasks.items[i]->step;
    if (!binding->tasks.items[i]->on_device)
      continue;
    Plan *plan = ARENA_NEW(binding->arena, Plan);
    *plan = (Plan){device, step, binding->arena,
                   device->description.is_gpu && has_static_types(step->node)};
    plan_step(plan);
    if (device->tuner && plan->candidates.count)
      device->tuner->total++;
    for (int j = 0; j < plan->launches.count; j++)
      ARRAY_PUSH(binding->arena, &launches, plan->launches.items[j]);
  }
  return launches;
}

// A driver may find that a kernel's registers leave room for fewer work-items than the device has.
Status device_bind(Device *device, Binding *binding) {
  for (;; device->limits.group_size /= 2) {
    Launches launches = plan_binding(device, binding);
    TRY(programs_build(device, &launches));
    bool all_fit = true;
    for (int i = 0; i < launches.count; i++)
      all_fit = all_fit && launch_fits(launches.items[i]);
    if (all_fit)
      return STATUS_OK;
    if (device->limits.group_size == 1)
      return status_error("a kernel does not fit %s", device->description.name);
  }
}
