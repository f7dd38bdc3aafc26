// Pads by strided copies: first the operand into the middle, then the two margins of each axis,
// from the constant or from the part of the result that is already there.
#include "kernels/cpu/window/span.h"
#include "runtime/steps/movement/copy.h"

#include <string.h>

// One axis of the result: the margins, and the operand's elements between them.
typedef struct {
  int64_t before, kept, after;
  int64_t cropped; // from the operand's start
} PadAxis;

typedef struct {
  CopyPlan plan;
  int64_t source_offset, target_offset; // in bytes
} Region;

typedef struct {
  Region middle;
  Region *margins;
  int margin_count;
} PadPlan;

static PadMode pad_mode(const Step *step) {
  return ((const PadAttributes *)step->node->attributes)->mode;
}

static bool find_axes(const Step *step, PadAxis *axes) {
  Dim before[MAX_RANK], after[MAX_RANK];
  Status status = pad_amounts(step->inference, before, after);
  status_free(status);
  const Type *result = &step->results[0]->type;
  for (int i = 0; !status && i < result->rank; i++) {
    PadAxis *axis = &axes[i];
    axis->cropped = max_int(-before[i], 0);
    axis->before = clamp_int(before[i], 0, result->dims[i]);
    axis->kept = clamp_int(step->operands[0]->type.dims[i] - axis->cropped, 0,
                           result->dims[i] - axis->before);
    axis->after = result->dims[i] - axis->before - axis->kept;
  }
  return !status;
}

// A margin that mirrors or wraps more than once is not one copy.
static bool accepts_pad(const Step *step) {
  PadAxis axes[MAX_RANK];
  if (step->node->op != OP_PAD || !find_axes(step, axes))
    return false;
  PadMode mode = pad_mode(step);
  for (int i = 0; mode != PAD_CONSTANT && mode != PAD_EDGE && i < step->results[0]->type.rank; i++)
    if (max_int(axes[i].before, axes[i].after) > axes[i].kept - (mode == PAD_REFLECT))
      return false;
  return true;
}

// Extends the part of the result that is already filled, which starts `corner` bytes in, to the
// given cells of one axis.
static void add_margin(const Step *step, Isa isa, int64_t corner, const int64_t *filled,
                       PadAxis along, int axis, Span cells) {
  if (cells.begin == cells.end)
    return;
  PadPlan *plan = step->state;
  const View *result = step->results[0];
  PadMode mode = pad_mode(step);
  int64_t dims[MAX_RANK];
  int64_t strides[MAX_RANK] = {0};
  memcpy(dims, filled, sizeof dims);
  dims[axis] = cells.end - cells.begin;
  int64_t step_bytes = result->strides[axis] * (int64_t)dtype_size(result->type.dtype);
  Region *margin = &plan->margins[plan->margin_count++];
  margin->target_offset = corner + (cells.begin - along.before) * step_bytes;
  if (mode != PAD_CONSTANT) {
    memcpy(strides, result->strides, sizeof strides);
    strides[axis] *= mode == PAD_EDGE ? 0 : mode == PAD_WRAP ? 1 : -1;
    margin->source_offset =
        corner + pad_source(mode, along.kept, along.before, along.after, cells.begin) * step_bytes;
  }
  copy_plan(&margin->plan, isa, result->type.dtype, result->type.rank, dims, strides,
            result->strides);
}

static void bind_pad(Step *step, const Machine *machine, Arena *arena) {
  PadPlan *plan = step->state;
  const View *x = step->operands[0];
  const View *result = step->results[0];
  int64_t size = (int64_t)dtype_size(x->type.dtype);
  PadAxis axes[MAX_RANK] = {0};
  find_axes(step, axes);
  int64_t dims[MAX_RANK] = {0};
  size_t margins = 0;
  for (int axis = 0; axis < x->type.rank; axis++) {
    dims[axis] = axes[axis].kept;
    plan->middle.source_offset += (dims[axis] ? axes[axis].cropped : 0) * x->strides[axis] * size;
    plan->middle.target_offset += axes[axis].before * result->strides[axis] * size;
    margins += (axes[axis].before > 0) + (axes[axis].after > 0);
  }
  copy_plan(&plan->middle.plan, machine->isa, x->type.dtype, x->type.rank, dims, x->strides,
            result->strides);
  plan->margins = ARENA_ARRAY(arena, Region, margins);
  int64_t corner = plan->middle.target_offset;
  for (int axis = x->type.rank - 1; axis >= 0; axis--) {
    PadAxis along = axes[axis];
    add_margin(step, machine->isa, corner, dims, along, axis, (Span){0, along.before});
    add_margin(step, machine->isa, corner, dims, along, axis,
               (Span){along.before + along.kept, result->type.dims[axis]});
    corner -= along.before * result->strides[axis] * size;
    dims[axis] = result->type.dims[axis];
  }
}

static void copy_region(const Region *region, Pool *pool, const char *source, char *target) {
  if (region->plan.pieces)
    copy_run(&region->plan, pool, source + region->source_offset, target + region->target_offset);
}

static Status run_pad(const Step *step, const StepContext *context) {
  static const char zero[16];
  const PadPlan *plan = step->state;
  char *result = step->results[0]->data;
  const char *constant = step->operands[2] ? step->operands[2]->data : zero;
  copy_region(&plan->middle, context->pool, step->operands[0]->data, result);
  for (int i = 0; i < plan->margin_count; i++)
    copy_region(&plan->margins[i], context->pool,
                pad_mode(step) == PAD_CONSTANT ? constant : result, result);
  return STATUS_OK;
}

const StepKind pad_step = {
    .name = "pad",
    .state_size = sizeof(PadPlan),
    .operand_layouts = {LAYOUT_ANY},
    .result_layout = LAYOUT_ANY,
    .accepts = accepts_pad,
    .bind = bind_pad,
    .run = run_pad,
};
