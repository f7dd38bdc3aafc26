// The tuner. It tries a step's candidates during a run, when the step's real operands are in place.
#pragma once

#include "runtime/opencl/plan.h"

// Noise should not overrule the cost model.
#define LEAST_GAIN 0.97

// A problem whose contest the cost model's choice did not win.
typedef struct Upset {
  uint64_t problem;
  Choice choices[2]; // the cost model's, and the winner
  double seconds[2]; // that its steps take with each, within the model
} Upset;

struct Tuner {
  aclc_progress progress; // may be NULL
  void *context;
  int done, total;    // steps that have choices
  int tuned;          // problems that were new
  int rejected;       // candidates whose result differed from the first's
  bool is_confirming; // the contests are over, and the winners are timed within the model
  Map upsets_by_problem;
  ARRAY(Upset *) upsets; // in the map's arena
};

// Records the fastest candidate for the plan's problem, unless one is known.
MUST_USE Status tune_step(Plan *plan);
