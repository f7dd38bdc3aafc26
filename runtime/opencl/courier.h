// Moves tensors between the host and the device.
#pragma once

#include "runtime/opencl/context.h"

typedef struct Address {
  cl_mem buffer;
  size_t offset;
} Address;

// `pool` shares the copying of large tensors.
Courier *courier_create(Device *device, Pool *pool);

// Both go on the queue, and count towards the timing of `task`, which may be NULL. The memory of
// the host must stay until `courier_settle`.
MUST_USE Status courier_upload(Courier *courier, const void *data, size_t size, Address target,
                               Task *task);
MUST_USE Status courier_download(Courier *courier, Address source, size_t size, void *data,
                                 Task *task);

// Waits for the queue, and completes the downloads.
MUST_USE Status courier_settle(Courier *courier);
