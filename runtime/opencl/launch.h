// A step on the device is a plan of launches. A launch is a template of kernels/opencl/, with the
// macros, sizes and pointers that make a kernel of it. Only numbers and our own names reach that
// source, never text from a model.
#pragma once

#include "kernels/opencl/templates.h"
#include "runtime/opencl/context.h"
#include "runtime/opencl/text.h"
#include "support/walk.h"

// Where data lies: in a view, or else in `memory`, or else in the step's scratch.
typedef struct Place {
  const View *view;
  Memory *memory;
  size_t offset; // bytes
} Place;

typedef struct Argument {
  bool is_pointer; // which takes two of the kernel's parameters: a buffer and an offset
  int value;
  Place place;
  cl_mem set_buffer; // what the kernel now has
  cl_ulong set_offset;
} Argument;

typedef struct Plan Plan;

typedef struct Launch {
  Plan *plan;
  const Template *template;
  Text macros, parameters, pointers, cleanup;
  ARRAY(Argument) arguments;
  int64_t groups, group_size;
  bool specializes;
  // If set, the launch rearranges weights into this, and is needed only while it is not filled.
  Memory *fills;
  size_t filled_size;
  bool takes_moment; // a last parameter, for ROUND and REPORT
  cl_kernel kernel;
  uint64_t set_epoch; // the device's when the arguments were last set
} Launch;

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

Launch *launch_create(Plan *plan, const Template *template);
void launch_groups(Launch *launch, int64_t groups, int64_t group_size);
// A work-item for each of ITEMS.
void launch_items(Launch *launch, int64_t items);

// `name` may have parameters.
void launch_macro(Launch *launch, const char *name, const char *format, ...) PRINTF_LIKE(3);
void launch_constant(Launch *launch, const char *name, int64_t value);
void launch_float(Launch *launch, const char *name, double value);
// A constant if the plan specialises, otherwise an argument.
void launch_size(Launch *launch, const char *name, int64_t value);
// A positive size that DIVIDE takes.
void launch_divisor(Launch *launch, const char *name, int64_t value);
// Sets IS_LONG, for a kernel whose work-items each add up so many terms.
void launch_sum_length(Launch *launch, int64_t terms);
// `name(x)`.
void launch_activation(Launch *launch, const char *name, Activation activation);
// `name(index, at)` adds to `at[i]` the offset of that element in the walk's array i.
void launch_walk(Launch *launch, const char *name, const Walk *walk);

// Pointers, to elements of `type`. What a launch reads it must not write.
void launch_reads(Launch *launch, const char *name, const char *type, Place place);
void launch_writes(Launch *launch, const char *name, const char *type, Place place);
// Floats that may be absent; `has_<name>` tells.
void launch_may_read(Launch *launch, const char *name, const View *view);
// Lets the kernel use REPORT.
void launch_checks(Launch *launch, Status (*describe_fault)(int64_t value, int64_t limit));

// The definitions that come before the template.
const char *launch_preamble(const Launch *launch);

static inline Place place_of(const View *view) {
  return (Place){view};
}

// True if it starts at a multiple of 16 bytes.
bool place_is_aligned(Place place);
// True if the view's last axis can be read in aligned groups of four floats.
bool view_has_quads(const View *view);

// The OpenCL C type for arithmetic, or NULL if the kernels have none.
const char *device_type(DType dtype);
// A type of the same size, to move elements with.
const char *device_storage_type(DType dtype);

// OpenCL C for a float, and for an activation of the expression `x`.
const char *float_literal(Arena *arena, double value);
const char *activation_call(Arena *arena, Activation activation, const char *x);
