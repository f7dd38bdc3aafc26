#include "runtime/opencl/execute.h"

#include "runtime/opencl/courier.h"
#include "runtime/opencl/residents.h"
#include "runtime/opencl/steps/copy.h"
#include "runtime/opencl/tune.h"
#include "support/clock.h"

// As REPORT writes it.
typedef struct {
  cl_int task, unused; // counting from 1
  cl_long value, limit;
} Fault;

static Status send(Memory *memory, const Buffer *buffer) {
  TRY(memory_reserve(memory, buffer->size));
  return opencl_check(opencl.EnqueueWriteBuffer(memory->device->queue, memory->buffer, CL_FALSE, 0,
                                                buffer->size, buffer->base, 0, NULL, NULL),
                      "send a constant");
}

static Memory *fixed_memory(const Plan *plan, const Buffer *buffer) {
  Device *device = plan->device;
  if (!buffer->is_constant)
    return memory_create(device, plan->arena);
  void **slot =
      map_slot(&device->weights, (size_t[]){(size_t)buffer->base, buffer->size}, sizeof(size_t[2]));
  if (!*slot)
    *slot = memory_create(device, device->built);
  return *slot;
}

static Memory *piece_of(const Device *device, const Buffer *buffer) {
  return device->workspace.items[buffer->offset / device_piece_size(device)];
}

static Status reserve_workspace(Device *device, size_t size) {
  size_t piece = device_piece_size(device);
  for (size_t i = 0; i == 0 || i * piece < size; i++) {
    if (i == (size_t)device->workspace.count)
      ARRAY_PUSH(device->arena, &device->workspace, memory_create(device, device->arena));
    TRY(memory_reserve(device->workspace.items[i],
                       size - i * piece < piece ? size - i * piece : piece));
  }
  return STATUS_OK;
}

static Status locate_buffer(const Plan *plan, Buffer *buffer, Address *address) {
  if (buffer->kind == BUFFER_WORKSPACE) {
    *address = (Address){piece_of(plan->device, buffer)->buffer,
                         buffer->offset % device_piece_size(plan->device)};
    return STATUS_OK;
  }
  if (!buffer->memory)
    buffer->memory = fixed_memory(plan, buffer);
  Memory *memory = buffer->memory;
  if (!memory->is_filled)
    TRY(buffer->base ? send(memory, buffer) : memory_reserve(memory, buffer->size));
  memory->is_filled = true;
  *address = (Address){memory->buffer};
  return STATUS_OK;
}

static Status locate(const Launch *launch, Place place, const Surroundings *surroundings,
                     Address *address) {
  const Plan *plan = launch->plan;
  const Slot *slot = slot_of((View *)place.view);
  if (!slot) {
    *address = place.memory
                   ? (Address){place.memory->buffer}
                   : (Address){surroundings->scratch->buffer, surroundings->scratch_offset};
  } else if (surroundings->result && place.view == plan->step->results[0]) {
    *address = (Address){surroundings->result->buffer, slot->offset % BLOCK_ALIGNMENT};
  } else if (launch->fills && slot->buffer->is_constant) {
    // Weights pass through, so that only their arranged form takes up memory.
    TRY(send(plan->device->staging, slot->buffer));
    *address = (Address){plan->device->staging->buffer, slot->offset};
  } else {
    TRY(locate_buffer(plan, slot->buffer, address));
    address->offset += slot->offset;
  }
  address->offset += place.offset;
  return STATUS_OK;
}

// Sets what has changed since the last run. Returns the number of parameters through `count`.
static Status set_arguments(Launch *launch, const Surroundings *surroundings, cl_uint *count) {
  cl_int code = CL_SUCCESS;
  cl_uint index = 0;
  for (int i = 0; i < launch->arguments.count && !code; i++) {
    Argument *argument = &launch->arguments.items[i];
    Address address = {NULL, 1};
    if (argument->is_pointer)
      TRY(locate(launch, argument->place, surroundings, &address));
    // A new buffer may have the handle of a released one.
    bool is_set = launch->set_epoch == launch->plan->device->epoch &&
                  argument->set_buffer == address.buffer && argument->set_offset == address.offset;
    argument->set_buffer = address.buffer;
    argument->set_offset = address.offset;
    if (!is_set && argument->is_pointer)
      code =
          opencl.SetKernelArg(launch->kernel, index, sizeof(cl_mem), &argument->set_buffer) |
          opencl.SetKernelArg(launch->kernel, index + 1, sizeof(cl_ulong), &argument->set_offset);
    else if (!is_set)
      code = opencl.SetKernelArg(launch->kernel, index, sizeof(cl_int), &argument->value);
    index += argument->is_pointer ? 2 : 1;
  }
  launch->set_epoch = launch->plan->device->epoch;
  *count = index;
  return opencl_check(code, "set a kernel's arguments");
}

static Status enqueue(Launch *launch, const Surroundings *surroundings, int64_t round) {
  Device *device = launch->plan->device;
  if (launch->fills && launch->fills->is_filled)
    return STATUS_OK;
  if (launch->fills)
    TRY(memory_reserve(launch->fills, launch->filled_size));
  cl_uint count = 0;
  TRY(set_arguments(launch, surroundings, &count));
  if (launch->takes_moment) {
    cl_int2 moment = {{(cl_int)round, device->checked.count}};
    TRY(opencl_check(opencl.SetKernelArg(launch->kernel, count, sizeof moment, &moment),
                     "set a kernel's arguments"));
  }
  size_t group_size = (size_t)launch->group_size;
  size_t items = (size_t)launch->groups * group_size;
  cl_event *event = device_next_event(device, launch->fills ? NULL : surroundings->task);
  TRY(opencl_check(opencl.EnqueueNDRangeKernel(device->queue, launch->kernel, 1, NULL, &items,
                                               &group_size, 0, NULL, event),
                   "start a kernel"));
  if (launch->fills)
    launch->fills->is_filled = true;
  return STATUS_OK;
}

Status plan_enqueue(Plan *plan, const Surroundings *surroundings) {
  for (int64_t round = 0; round < plan->rounds; round++)
    for (int i = round ? plan->loop_start : 0; i < plan->launches.count; i++)
      TRY(enqueue(plan->launches.items[i], surroundings, round));
  return STATUS_OK;
}

// The host's side of the transfer is a resident, or a part of one.
static Status copy_resident(Device *device, Task *task, const Slot *host, Address other) {
  Resident *resident = host->buffer->memory;
  bool is_read = &host->view == task->step.operands[0];
  TRY(memory_reserve(resident->memory, host->buffer->size));
  Address own = {resident->memory->buffer};
  if (is_read && !resident->on_device)
    TRY(courier_upload(device->courier, host->buffer->base, host->buffer->size, own, task));
  else
    task->step.kind = &copy_kind.kind;
  resident->on_device = true;
  own.offset = host->offset;
  Address from = is_read ? own : other;
  Address to = is_read ? other : own;
  return opencl_check(opencl.EnqueueCopyBuffer(device->queue, from.buffer, to.buffer, from.offset,
                                               to.offset, type_bytes(&host->view.type), 0, NULL,
                                               device_next_event(device, task)),
                      "copy a tensor");
}

static Status transfer(Device *device, Task *task) {
  const Slot *source = slot_of(task->step.operands[0]);
  const Slot *target = slot_of(task->step.results[0]);
  const Slot *host = source->on_device ? target : source;
  const Slot *slot = source->on_device ? source : target;
  task->step.kind = device_copy_kind(source->on_device, target->on_device);
  Address address;
  TRY(locate_buffer(task->step.state, slot->buffer, &address));
  address.offset += slot->offset;
  if (host->buffer->kind == BUFFER_EXTERNAL && host->buffer->memory)
    return copy_resident(device, task, host, address);
  size_t size = type_bytes(&host->view.type);
  return host == source ? courier_upload(device->courier, host->view.data, size, address, task)
                        : courier_download(device->courier, address, size, host->view.data, task);
}

static Status expect_faults(Device *device, const Task *task) {
  ARRAY_PUSH(device->arena, &device->checked, task);
  if (device->fault->is_filled)
    return STATUS_OK;
  static const Fault none;
  TRY(send(device->fault, &(Buffer){.size = sizeof none, .base = (char *)&none}));
  device->fault->is_filled = true;
  return STATUS_OK;
}

Status device_enqueue(Device *device, const Binding *binding, Task *task) {
  Plan *plan = task->step.state;
  TRY(device_check_allocation(device, task->scratch.size));
  TRY(reserve_workspace(device, binding->device_workspace_size));
  if (device->tuner && !device->tuner->is_confirming && plan->candidates.count)
    TRY(tune_step(plan));
  if (!device->is_busy) {
    device->is_busy = true;
    device->busy_since = device->profiles ? clock_seconds() : 0;
  }
  if (plan->launches.count == 0)
    return transfer(device, task);
  if (plan->describe_fault)
    TRY(expect_faults(device, task));
  return plan_enqueue(plan, &(Surroundings){task, piece_of(device, &task->scratch),
                                            task->scratch.offset % device_piece_size(device)});
}

static double event_seconds(cl_event event, cl_profiling_info moment, cl_ulong origin) {
  cl_ulong nanoseconds = origin;
  opencl.GetEventProfilingInfo(event, moment, sizeof nanoseconds, &nanoseconds, NULL);
  return (double)(int64_t)(nanoseconds - origin) * 1e-9;
}

// A task lasts from the start of its first command to the end of its last.
static void collect_timings(Device *device, double run_start) {
  const Event *events = device->events.items;
  int count = device->events.count;
  cl_ulong origin = 0;
  if (count && events[0].event)
    opencl.GetEventProfilingInfo(events[0].event, CL_PROFILING_COMMAND_QUEUED, sizeof origin,
                                 &origin, NULL);
  for (int first = 0, last = 0; last < count && events[last].event; last++) {
    if (last + 1 < count && events[last + 1].task == events[last].task)
      continue;
    double start = event_seconds(events[first].event, CL_PROFILING_COMMAND_START, origin);
    double end = event_seconds(events[last].event, CL_PROFILING_COMMAND_END, origin);
    timing_add(&events[last].task->timing, device->busy_since - run_start + start, end - start);
    first = last + 1;
  }
  for (int i = 0; i < count; i++)
    if (events[i].event)
      opencl.ReleaseEvent(events[i].event);
  device->events.count = 0;
}

Status device_finish(Device *device, double run_start) {
  if (!device->is_busy)
    return STATUS_OK;
  Fault fault = {0};
  cl_int read = CL_SUCCESS;
  if (device->checked.count && device->fault->is_filled)
    read = opencl.EnqueueReadBuffer(device->queue, device->fault->buffer, CL_FALSE, 0, sizeof fault,
                                    &fault, 0, NULL, NULL);
  Status status = courier_settle(device->courier);
  device->is_busy = false;
  device->checked.count = 0;
  memory_release(device->staging);
  collect_timings(device, run_start);
  TRY(status);
  TRY(opencl_check(read, "run the kernels"));
  if (!fault.task)
    return STATUS_OK;
  device->fault->is_filled = false;
  const Step *step = &device->checked.items[fault.task - 1]->step;
  return node_error(step->node, ((Plan *)step->state)->describe_fault(fault.value, fault.limit));
}
