// Tensors that stay on the device from one segment, or one run, to the next. Bindings do not know
// of them: a transfer to or from such a tensor becomes a copy within the device.
#pragma once

#include "runtime/opencl/context.h"

// What `memory` points to in the buffer of a segment's input or output.
struct Resident {
  Tensor *tensor; // a reference, or NULL if the place is free
  Memory *memory;
  bool on_host, on_device; // where its elements are
  bool is_for_one_run;     // the caller may change it before the next
};
