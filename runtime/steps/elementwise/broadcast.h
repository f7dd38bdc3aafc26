// Walking views that broadcast against each other.
#pragma once

#include "runtime/step.h"
#include "support/walk.h"

// The stride of an axis counted from the end, which is 0 where the view broadcasts or is NULL.
int64_t view_broadcast_stride(const View *view, int axis);

// Starts a walk over all but the last `inner_axes` axes of `shape`. A view may be NULL.
void walk_views(Walk *walk, const Type *shape, int inner_axes, const View *const *views, int count);
