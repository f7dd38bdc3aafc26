#include "runtime/steps/elementwise/broadcast.h"

int64_t view_broadcast_stride(const View *view, int axis) {
  return view && type_dim(&view->type, axis) != 1 ? view->strides[view->type.rank + axis] : 0;
}

void walk_views(Walk *walk, const Type *shape, int inner_axes, const View *const *views,
                int count) {
  int64_t strides[WALK_ARRAYS][MAX_RANK];
  const int64_t *lists[WALK_ARRAYS] = {0};
  for (int i = 0; i < count; i++) {
    for (int axis = 0; axis < shape->rank; axis++)
      strides[i][axis] = view_broadcast_stride(views[i], axis - shape->rank);
    lists[i] = strides[i];
  }
  walk_start(walk, shape->rank - inner_axes, shape->dims, count, lists);
}
