// An OpenCL device, as the binder and the executor see it: a second set of step kinds, with a
// workspace of its own. runtime/opencl/ implements it.
#pragma once

#include "aclc/run.h"
#include "runtime/binding.h"

// The device lives as long as `arena`. With no driver, and no device asked for, it is NULL.
// `notice` gets what the user should know.
MUST_USE Status device_open(Arena *arena, const aclc_session_options *options, Pool *pool,
                            Device **device, const char **notice);

const aclc_device *device_describe(const Device *device);
size_t device_memory(const Device *device);

// Its workspace is made of pieces of this size, and no buffer may lie in two.
size_t device_piece_size(const Device *device);

// True if the kernels can address a tensor of this type.
bool device_holds(const Device *device, const Type *type);

// The first of the device's kinds that accepts the step, or NULL. They have no `bind` or `run`.
const StepKind *device_kind_for(const Device *device, const Step *step);
// Copies operand 0 to result 0. At least one is on the device.
const StepKind *device_copy_kind(bool from_device, bool to_device);

// Plans the launches and the scratch of the tasks on the device, and builds their program.
MUST_USE Status device_bind(Device *device, Binding *binding);

// What a segment computes on the device stays there, unless the host is known to need it. The
// tensor's own memory is then not filled until `device_fetch`, which takes NULL for both.
void device_start_run(Device *device);
MUST_USE Status device_attach_ends(Device *device, const Interpreter *interpreter,
                                   const Segment *segment, const Binding *binding);
MUST_USE Status device_fetch(Device *device, Tensor *tensor);

// Starts a task behind those before it. Host memory that it uses must stay until `device_finish`.
MUST_USE Status device_enqueue(Device *device, const Binding *binding, Task *task);

// Waits for all tasks, reports bad data that a kernel met, and adds to their timings if profiling.
MUST_USE Status device_finish(Device *device, double run_start);
