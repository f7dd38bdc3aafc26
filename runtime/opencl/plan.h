// A step on the device is a plan: its launches, and the choice among the ways to do it.
#pragma once

#include "runtime/opencl/launch.h"

typedef enum { ALGORITHM_DIRECT, ALGORITHM_WINOGRAD, ALGORITHM_TENSOR, ALGORITHM_FUSED } Algorithm;

// One way to do a step. It is stored in tuning files, and used only if it is among the candidates.
typedef struct Choice {
  int32_t algorithm;
  int32_t results;                 // of a Winograd tile, along each axis
  int32_t rows, columns, depth;    // of a work-group's tile
  int32_t work_rows, work_columns; // of a work-item's, or with tensor cores a warp's
  int32_t slices;                  // parts of the depth that one work-group does side by side
  int32_t splits;                  // parts of the depth that go to different work-groups
} Choice;

typedef struct Candidate {
  Choice choice;
  double seconds; // as the cost model sees it
} Candidate;

typedef ARRAY(Candidate) Candidates;

struct Plan {
  Device *device;
  Step *step;
  Arena *arena;
  bool specializes;
  ARRAY(Launch *) launches;
  // Launches from `loop_start` on are made `rounds` times, and can ask for the ROUND.
  int loop_start;
  int64_t rounds;
  // Set by steps whose kernels report bad data. It gets the two numbers given to REPORT.
  Status (*describe_fault)(int64_t value, int64_t limit);

  // For steps that have choices.
  const Choice *forced;
  Candidates candidates;
  Choice choice;
  uint64_t problem; // steps that share it take the same choice
};

typedef struct DeviceKind {
  StepKind kind;            // without `bind` and `run`
  void (*plan)(Plan *plan); // NULL for a transfer
  bool needs_exact_division;
} DeviceKind;

// Fills a plan whose device, step, arena and `specializes` are set, and sets the step's scratch.
void plan_step(Plan *plan);

// Puts the cheapest first.
void candidates_sort(Candidates *candidates);
Candidate candidates_cheapest(const Candidates *candidates);

// Among `plan->candidates`: the forced choice, the tuned one, or else the cheapest.
// `problem` describes all that the step's time depends on.
Choice plan_choose(Plan *plan, const char *problem);

Place plan_scratch(Plan *plan, size_t bytes);
// Data that lives in the plan's arena, and is sent once.
Place plan_table(Plan *plan, const void *data, size_t size);

// A place for weights in a kernel's own order, which `arrangement` names; fill it with
// `launch_filling`. The model's constants are arranged once a session, other invariants once a
// binding, and the rest in every run.
Place plan_arranged(Plan *plan, const View *weights, const char *arrangement, size_t size);
Launch *launch_filling(Plan *plan, const Template *template, Place arranged, size_t size);
