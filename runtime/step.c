#include "runtime/step.h"

int64_t view_row_stride(const View *view) {
  for (int axis = view->type.rank - 2; axis >= 0; axis--)
    if (view->type.dims[axis] != 1)
      return view->strides[axis];
  return type_dim(&view->type, -1);
}

// Each element of a row lies in another cache line, whose rest belongs to the rows that follow.
static bool is_large_transpose(const View *view) {
  enum { FEWEST_ELEMENTS = 4096, SHORTEST_SIDE = 8 };
  const Type *type = &view->type;
  int last = type->rank - 1;
  bool has_dense_axis = false;
  for (int axis = 0; axis < last; axis++) {
    if (type->dims[axis] > 1 && view->strides[axis] == 0)
      return false;
    has_dense_axis |= type->dims[axis] >= SHORTEST_SIDE && view->strides[axis] == 1;
  }
  return has_dense_axis && dtype_size(type->dtype) == sizeof(float) &&
         type_count(type) >= FEWEST_ELEMENTS && type->dims[last] >= SHORTEST_SIDE &&
         view->strides[last] >= SHORTEST_SIDE;
}

bool view_has_layout(const View *view, Layout layout) {
  const Type *type = &view->type;
  int last = type->rank - 1;
  if (layout == LAYOUT_ANY || type_count(type) <= 1)
    return true;
  if (layout == LAYOUT_UNTRANSPOSED)
    return !is_large_transpose(view);
  if (type->dims[last] != 1 && view->strides[last] != 1)
    return false;
  if (layout == LAYOUT_UNIT_STRIDE)
    return true;
  int64_t expected = view_row_stride(view);
  if (layout == LAYOUT_DENSE ? expected != type->dims[last] : expected < type->dims[last])
    return false;
  for (int axis = last - 1; axis >= 0; axis--) {
    if (type->dims[axis] != 1 && view->strides[axis] != expected)
      return false;
    expected *= type->dims[axis];
  }
  return true;
}

bool step_is_all(const Step *step, DType dtype) {
  for (int i = 0; i < step->node->operand_count; i++)
    if (step->operands[i] && step->operands[i]->type.dtype != dtype)
      return false;
  for (int i = 0; i < step->node->result_count; i++)
    if (step->results[i]->type.dtype != dtype)
      return false;
  return true;
}

size_t step_reserve(Step *step, size_t bytes) {
  size_t offset = step->scratch_size;
  step->scratch_size += (size_t)round_up((int64_t)bytes, BLOCK_ALIGNMENT);
  return offset;
}

void step_need_private(Step *step, size_t bytes) {
  if (step->private_size < bytes)
    step->private_size = bytes;
}
