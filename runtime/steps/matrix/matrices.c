#include "runtime/steps/matrix/matrices.h"

#include "kernels/cpu/matrix/matrix.h"

static int batch_rank(const View *view) {
  return (int)max_int(view->type.rank - 2, 0);
}

Type matrices_batch(const Step *step) {
  const View *input = step->operands[LINEAR_INPUT];
  const View *weights = step->operands[LINEAR_WEIGHTS];
  Type batch = type_make(DTYPE_F32, batch_rank(input), input->type.dims);
  Type other = type_make(DTYPE_F32, batch_rank(weights), weights->type.dims);
  status_free(type_broadcast(&batch, &other));
  return batch;
}

Matrices matrices_of(const Step *step, int operand, int rank) {
  const MatmulAttributes *attributes = step->node->attributes;
  const View *view = step->operands[operand];
  bool depth_is_last =
      operand == LINEAR_INPUT ? !attributes->transpose_input : attributes->transpose_weights;
  int last = view->type.rank - 1;
  int depth_axis = depth_is_last || last == 0 ? last : last - 1;
  Matrices matrices = {.outer = 1, .depth = view->type.dims[depth_axis]};
  matrices.depth_stride = matrices.depth == 1 ? 1 : view->strides[depth_axis];
  if (last > 0) {
    matrices.outer = view->type.dims[2 * last - 1 - depth_axis];
    matrices.outer_stride = view->strides[2 * last - 1 - depth_axis];
  }
  int64_t packed_stride = round_up(matrices.outer, PANEL_WIDTH) * matrices.depth;
  for (int axis = batch_rank(view) - 1; axis >= 0; axis--) {
    if (view->type.dims[axis] != 1)
      matrices.batch_strides[axis + rank - batch_rank(view)] =
          view->packing ? packed_stride : view->strides[axis];
    packed_stride *= view->type.dims[axis];
  }
  return matrices;
}

int64_t matrices_offset(const Matrices *matrices, const Type *batch, int64_t index) {
  int64_t offset = 0;
  for (int axis = batch->rank - 1; axis >= 0; index /= batch->dims[axis--])
    offset += index % batch->dims[axis] * matrices->batch_strides[axis];
  return offset;
}
