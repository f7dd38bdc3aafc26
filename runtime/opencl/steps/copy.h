#pragma once

#include "runtime/opencl/plan.h"

#define ANY_LAYOUTS                                                                                \
  { LAYOUT_ANY, LAYOUT_ANY, LAYOUT_ANY, LAYOUT_ANY }

extern const DeviceKind copy_kind;

// Copies weights, seen as `type`, into `count` such elements in which those axes have
// `strides`. What lies between them is not set. Only dense or packed weights may take another
// shape.
Place plan_rearranged(Plan *plan, const View *weights, const Type *type, const int64_t *strides,
                      int64_t count);
