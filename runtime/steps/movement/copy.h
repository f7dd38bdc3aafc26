// Copies between views of one type, with any strides. The binder uses it for each reshape,
// transpose, slice, split, concat and broadcast that it cannot turn into a view.
#pragma once

#include "kernels/cpu/copy.h"
#include "runtime/step.h"
#include "support/walk.h"

// Copies operand 0 to result 0. It does not look at the step's node, and has no `accepts`.
// The operand's strides may be negative.
extern const StepKind copy_step;

// A strided copy, for steps that are made of some.
typedef struct CopyPlan {
  const CopyKernels *kernels;
  CopyBlock block;
  // The axes around the block.
  int rank;
  int64_t dims[WALK_AXES], source_strides[WALK_AXES], target_strides[WALK_AXES];
  // Each block is cut along one of its axes into pieces that threads can share.
  bool cuts_rows;
  int64_t piece_length, pieces_per_block, pieces;
} CopyPlan;

// Strides count elements. The rank is at most WALK_AXES.
void copy_plan(CopyPlan *plan, Isa isa, DType dtype, int rank, const int64_t *dims,
               const int64_t *source_strides, const int64_t *target_strides);
void copy_run(const CopyPlan *plan, Pool *pool, const void *source, void *target);

typedef enum { REPEAT_WHOLE, REPEAT_CELLS } Repetition;

// For a target whose dimensions are multiples of the source's: abab, or aabb.
void copy_plan_repeats(CopyPlan *plan, Isa isa, const View *source, const View *target,
                       Repetition repetition);

// The `run` of a step whose state is a plan from operand 0 to result 0.
Status copy_step_run(const Step *step, const StepContext *context);
