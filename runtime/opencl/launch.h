// A launch is a template of kernels/opencl/, with the macros, sizes and pointers that make a kernel
// of it. Only numbers and our own names reach that source, never text from a model.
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

Launch *launch_create(Plan *plan, const Template *template);
void launch_groups(Launch *launch, int64_t groups, int64_t group_size);
// A work-item for each of ITEMS, in groups of `items_in_group`.
void launch_items(Launch *launch, int64_t items);
int64_t items_in_group(const Plan *plan);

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
