#include "runtime/opencl/context.h"

#include "runtime/opencl/courier.h"

#include <stdlib.h>
#include <string.h>

void memory_release(Memory *memory) {
  if (!memory->buffer)
    return;
  opencl.ReleaseMemObject(memory->buffer);
  memory->device->epoch++;
  memory->device->allocated -= memory->size;
  *memory = (Memory){memory->device};
}

static void destroy_memory(void *memory) {
  memory_release(memory);
}

Memory *memory_create(Device *device, Arena *arena) {
  Memory *memory = ARENA_NEW(arena, Memory);
  memory->device = device;
  arena_on_destroy(arena, destroy_memory, memory);
  return memory;
}

Status device_check_allocation(const Device *device, size_t size) {
  if (size <= device_piece_size(device))
    return STATUS_OK;
  return status_error("%zu bytes are needed in one piece, but %s gives at most %zu", size,
                      device->description.name, device_piece_size(device));
}

Status memory_reserve(Memory *memory, size_t size) {
  Device *device = memory->device;
  if (memory->buffer && size <= memory->size)
    return STATUS_OK;
  memory_release(memory);
  size = size ? size : BLOCK_ALIGNMENT;
  TRY(device_check_allocation(device, size));
  cl_int code = CL_SUCCESS;
  memory->buffer = opencl.CreateBuffer(device->context, CL_MEM_READ_WRITE, size, NULL, &code);
  TRY(status_wrap(opencl_check(code, "allocate them"), "%zu bytes", size));
  memory->size = size;
  device->allocated += size;
  return STATUS_OK;
}

void device_forget(Device *device) {
  arena_reset(device->built);
  device->kernels = device->weights = (Map){device->built};
  device->programs = records_create(device->built);
}

cl_event *device_next_event(Device *device, Task *task) {
  if (!device->profiles || !task)
    return NULL;
  ARRAY_PUSH(device->arena, &device->events, (Event){NULL, task});
  return &device->events.items[device->events.count - 1].event;
}

static void close_queue(const Device *device) {
  if (device->queue) {
    opencl.Finish(device->queue);
    opencl.ReleaseCommandQueue(device->queue);
  }
}

static void close_device(void *resource) {
  const Device *device = resource;
  close_queue(device);
  if (device->context)
    opencl.ReleaseContext(device->context);
}

Status device_set_profiling(Device *device, bool profiles) {
  cl_int code = CL_SUCCESS;
  cl_command_queue queue = opencl.CreateCommandQueue(
      device->context, device->id, profiles ? CL_QUEUE_PROFILING_ENABLE : 0, &code);
  TRY(opencl_check(code, "create a queue"));
  close_queue(device);
  device->queue = queue;
  device->profiles = profiles;
  return STATUS_OK;
}

static Status connect_device(Device *device) {
  cl_int code = CL_SUCCESS;
  arena_on_destroy(device->arena, close_device, device);
  device->context = opencl.CreateContext(NULL, 1, &device->id, NULL, NULL, &code);
  TRY(opencl_check(code, "create a context"));
  return device_set_profiling(device, device->profiles);
}

static Status read_tuning(Device *device, const char *path, const char **notice) {
  TRY(records_read(&device->tuning, path));
  for (int i = 0; i < device->tuning.list.count; i++)
    if (device->tuning.list.items[i]->owner == device->identity)
      return STATUS_OK;
  if (device->tuning.list.count)
    *notice = arena_format(device->arena, "%s was tuned for another device or driver than %s, %s",
                           path, device->description.name, device->description.driver);
  return STATUS_OK;
}

Status device_open(Arena *arena, const aclc_session_options *options, Pool *pool, Device **opened,
                   const char **notice) {
  Device *device = ARENA_NEW(arena, Device);
  *device = (Device){.arena = arena, .profiles = options->profile};
  TRY(device_find(device, options->device));
  if (!device->id) {
    *notice = "there is no OpenCL device, so the model runs on the CPU";
    return STATUS_OK;
  }
  const char *preferred = getenv("ACLC_OPENCL_PREFER");
  device->prefers_winograd = preferred && strcmp(preferred, "winograd") == 0;
  device->tuning = records_create(arena);
  if (options->tuning)
    TRY(read_tuning(device, options->tuning, notice));
  TRY(status_wrap(connect_device(device), "%s", device->description.name));
  device->built = arena_create(arena);
  device_forget(device);
  device->courier = courier_create(device, pool);
  device->staging = memory_create(device, arena);
  device->fault = memory_create(device, arena);
  *opened = device;
  return STATUS_OK;
}

const aclc_device *device_describe(const Device *device) {
  return &device->description;
}

size_t device_memory(const Device *device) {
  return device->allocated;
}

size_t device_piece_size(const Device *device) {
  return (size_t)max_int((int64_t)device->limits.allocation / BLOCK_ALIGNMENT, 1) * BLOCK_ALIGNMENT;
}

bool device_holds(const Device *device, const Type *type) {
  return type_count(type) < MOST_DEVICE_ELEMENTS && type_bytes(type) <= device_piece_size(device);
}
