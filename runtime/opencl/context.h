// The state behind a Device. Each session has its own context and queue.
#pragma once

#include "runtime/device.h"
#include "runtime/opencl/api.h"
#include "runtime/opencl/records.h"

// Kernels index with ints, and may step a little past the last element.
#define MOST_DEVICE_ELEMENTS ((int64_t)1 << 30)

typedef struct Courier Courier;
typedef struct Resident Resident;
typedef struct Tuner Tuner;

typedef struct Limits {
  int64_t group_size, local_bytes;
  size_t allocation;
  bool exact_division; // it can round division and square roots correctly
  bool has_cache;
  bool shares_memory; // with the host
  bool is_nvidia, has_tensor_cores;
} Limits;

// One command of a profiled task.
typedef struct Event {
  cl_event event;
  Task *task;
} Event;

// A device buffer that is released with its arena.
typedef struct Memory {
  Device *device;
  cl_mem buffer;
  size_t size;
  bool is_filled;
} Memory;

struct Device {
  Arena *arena;
  aclc_device description;
  Limits limits;
  uint64_t identity;     // of the device and its driver
  bool prefers_winograd; // for tests, whose shapes are too small for it to win
  bool profiles;
  cl_device_id id;
  cl_context context;
  cl_command_queue queue;

  Arena *built;     // owns the next three, which tuning starts afresh
  Map kernels;      // by their text
  Map weights;      // Memory, by the constant and its arrangement
  Records programs; // those in use, without their binaries
  Records tuning;   // choices and programs, from the user's file and from the tuner

  Tuner *tuner; // set while tuning

  size_t allocated;
  uint64_t epoch;            // counts the buffers that were released
  ARRAY(Memory *) workspace; // in pieces of `device_piece_size`
  Memory *staging, *fault;
  Courier *courier;
  ARRAY(Resident *) residents;

  // Since the last `device_finish`.
  bool is_busy;
  double busy_since;
  ARRAY(Event) events;
  ARRAY(const Task *) checked; // a kernel reports bad data with its task's position here
};

// The device that `wanted` names, or the default for NULL. Only the latter may find none.
MUST_USE Status device_find(Device *device, const char *wanted);

MUST_USE Status device_check_allocation(const Device *device, size_t size);

// Holds nothing until `memory_reserve`.
Memory *memory_create(Device *device, Arena *arena);
// Grows it if need be, which loses its contents.
MUST_USE Status memory_reserve(Memory *memory, size_t size);
void memory_release(Memory *memory);

// Where a command for the task leaves its event. NULL if there is no task, or no profiling.
cl_event *device_next_event(Device *device, Task *task);

// Between runs only, since it replaces the queue.
MUST_USE Status device_set_profiling(Device *device, bool profiles);

// Drops all kernels and weights. No binding that used them may run again.
void device_forget(Device *device);
