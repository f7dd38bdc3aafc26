// Puts plans on the queue.
#pragma once

#include "runtime/opencl/plan.h"

// Where a plan runs. The tuner replaces the scratch and the result.
typedef struct Surroundings {
  Task *task; // that gets the timings, or NULL
  Memory *scratch;
  size_t scratch_offset;
  Memory *result; // if set, the step's first result lies here, as far from alignment as in its view
} Surroundings;

MUST_USE Status plan_enqueue(Plan *plan, const Surroundings *surroundings);
