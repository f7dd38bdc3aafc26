#include "runtime/strides.h"

static bool keeps_order(Op op) {
  return op == OP_IDENTITY || op_has(op, TRAIT_RESHAPES);
}

// The step's shape rule has already accepted the slice.
static SliceRanges ranges_of(const Step *step) {
  SliceRanges ranges;
  status_free(slice_ranges(step->inference, &ranges));
  return ranges;
}

bool step_is_view(const Step *step) {
  Op op = step->node->op;
  if (op != OP_SLICE)
    return keeps_order(op) || op == OP_TRANSPOSE || op == OP_SPLIT || op == OP_BROADCAST;
  SliceRanges ranges = ranges_of(step);
  for (int axis = 0; axis < step->results[0]->type.rank; axis++)
    if (ranges.steps[axis] < 0 && ranges.counts[axis] > 1)
      return false;
  return true;
}

// Works from the last axis. `left` is what remains of a run of source axes with even strides.
// The same elements in the same order under another shape. False if no strides describe that.
static bool strides_reshape(const View *from, const Type *type, int64_t *strides) {
  int source = from->type.rank - 1;
  int64_t left = 1;
  int64_t stride = 1;
  for (int axis = type->rank - 1; axis >= 0; axis--) {
    int64_t dim = type->dims[axis];
    for (; left % dim != 0; source--) {
      if (from->type.dims[source] == 1)
        continue;
      if (left == 1)
        stride = from->strides[source];
      else if (from->strides[source] != stride * left)
        return false;
      left *= from->type.dims[source];
    }
    strides[axis] = stride;
    stride *= dim;
    left /= dim;
  }
  return true;
}

static int source_axis(const Step *transpose, int axis) {
  const TransposeAttributes *attributes = transpose->node->attributes;
  int rank = transpose->results[0]->type.rank;
  int64_t source = ints_at(attributes->order, axis, rank - 1 - axis);
  return (int)(source < 0 ? source + rank : source);
}

bool strides_of_result(const Step *step, const View *operand, Part *result) {
  Op op = step->node->op;
  *result = (Part){.view.type = step->results[0]->type};
  const Type *type = &result->view.type;
  int64_t *strides = result->view.strides;
  if (keeps_order(op))
    return strides_reshape(operand, type, strides);
  if (op == OP_SLICE) {
    SliceRanges ranges = ranges_of(step);
    for (int axis = 0; axis < type->rank; axis++) {
      result->offset += ranges.starts[axis] * operand->strides[axis];
      strides[axis] = type->dims[axis] == 1 ? 0 : ranges.steps[axis] * operand->strides[axis];
    }
    return true;
  }
  for (int axis = 0; axis < type->rank; axis++) {
    int source =
        op == OP_TRANSPOSE ? source_axis(step, axis) : axis + operand->type.rank - type->rank;
    strides[axis] = source < 0 || operand->type.dims[source] == 1 ? 0 : operand->strides[source];
  }
  return true;
}

bool strides_of_operand(const Step *step, const View *result, View *operand) {
  *operand = (View){.type = step->operands[0]->type};
  if (keeps_order(step->node->op))
    return strides_reshape(result, &operand->type, operand->strides);
  if (step->node->op != OP_TRANSPOSE)
    return false;
  for (int axis = 0; axis < result->type.rank; axis++)
    operand->strides[source_axis(step, axis)] = result->strides[axis];
  return true;
}
