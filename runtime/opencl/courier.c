// A GPU with memory of its own can reach only the host's pinned pages. Given others, a driver
// copies on one thread, and waits for each download. So tensors pass through a pinned buffer of
// ours.
#include "runtime/opencl/courier.h"

#include <string.h>

#define MOST_PINNED_BYTES ((size_t)64 << 20)
// An upload is cut into parts, so that one travels while the next is copied.
enum { MOST_PARTS = 8, SMALLEST_PART = 512 << 10, BYTES_PER_NANOSECOND = 10 };

typedef struct {
  char *target;
  const char *source;
  size_t size;
} Copy;

struct Courier {
  Device *device;
  Pool *pool;
  cl_mem buffer;
  char *pinned;
  size_t size;
  bool may_grow;
  // Since the queue was last empty.
  size_t wanted;
  bool has_downloads;
  ARRAY(Copy) arriving;
};

static void unpin(void *resource) {
  Courier *courier = resource;
  if (courier->pinned)
    opencl.EnqueueUnmapMemObject(courier->device->queue, courier->buffer, courier->pinned, 0, NULL,
                                 NULL);
  if (courier->buffer)
    opencl.ReleaseMemObject(courier->buffer);
  courier->buffer = NULL;
  courier->pinned = NULL;
  courier->size = 0;
}

Courier *courier_create(Device *device, Pool *pool) {
  Courier *courier = ARENA_NEW(device->arena, Courier);
  *courier = (Courier){device, pool, .may_grow = !device->limits.shares_memory};
  arena_on_destroy(device->arena, unpin, courier);
  return courier;
}

// Pinned memory only saves time, so it is no failure if there is none to be had.
static void pin(Courier *courier, size_t size) {
  const Device *device = courier->device;
  unpin(courier);
  courier->buffer = opencl.CreateBuffer(device->context, CL_MEM_ALLOC_HOST_PTR, size, NULL, NULL);
  if (courier->buffer)
    courier->pinned =
        opencl.EnqueueMapBuffer(device->queue, courier->buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                                0, size, 0, NULL, NULL, NULL);
  courier->size = courier->pinned ? size : 0;
  courier->may_grow = courier->pinned && size < MOST_PINNED_BYTES;
}

// NULL if there is no room yet.
static char *take_room(Courier *courier, size_t size) {
  if (size > MOST_PINNED_BYTES)
    return NULL;
  size_t start = courier->wanted;
  courier->wanted += (size_t)round_up((int64_t)size, BLOCK_ALIGNMENT);
  return courier->wanted <= courier->size ? courier->pinned + start : NULL;
}

static void copy_lines(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const Copy *copy = context;
  size_t start = (size_t)begin * BLOCK_ALIGNMENT;
  memcpy(copy->target + start, copy->source + start,
         (size_t)min_int(end * BLOCK_ALIGNMENT, (int64_t)copy->size) - start);
}

static void copy_together(const Courier *courier, Copy copy) {
  pool_for_ranges(courier->pool, divide_up((int64_t)copy.size, BLOCK_ALIGNMENT),
                  (double)BLOCK_ALIGNMENT / BYTES_PER_NANOSECOND, copy_lines, &copy);
}

Status courier_upload(Courier *courier, const void *data, size_t size, Address target, Task *task) {
  Device *device = courier->device;
  if (courier->has_downloads) // one of which may bring this data
    TRY(courier_settle(courier));
  char *room = take_room(courier, size);
  int64_t parts = room ? clamp_int((int64_t)size / SMALLEST_PART, 1, MOST_PARTS) : 1;
  for (int64_t part = 0; part < parts; part++) {
    size_t start = size * (size_t)part / (size_t)parts;
    size_t bytes = size * (size_t)(part + 1) / (size_t)parts - start;
    if (room)
      copy_together(courier, (Copy){room + start, (const char *)data + start, bytes});
    TRY(opencl_check(opencl.EnqueueWriteBuffer(
                         device->queue, target.buffer, CL_FALSE, target.offset + start, bytes,
                         room ? room + start : data, 0, NULL, device_next_event(device, task)),
                     "upload a tensor"));
  }
  return STATUS_OK;
}

Status courier_download(Courier *courier, Address source, size_t size, void *data, Task *task) {
  Device *device = courier->device;
  char *room = take_room(courier, size);
  courier->has_downloads = true;
  if (room)
    ARRAY_PUSH(device->arena, &courier->arriving, (Copy){data, room, size});
  return opencl_check(opencl.EnqueueReadBuffer(device->queue, source.buffer, CL_FALSE,
                                               source.offset, size, room ? room : data, 0, NULL,
                                               device_next_event(device, task)),
                      "download a tensor");
}

Status courier_settle(Courier *courier) {
  cl_int code = opencl.Finish(courier->device->queue);
  for (int i = 0; i < courier->arriving.count && !code; i++)
    copy_together(courier, courier->arriving.items[i]);
  if (courier->may_grow && courier->wanted > courier->size)
    pin(courier, (size_t)min_int(max_int((int64_t)courier->wanted, 2 * (int64_t)courier->size),
                                 MOST_PINNED_BYTES));
  courier->arriving.count = 0;
  courier->wanted = 0;
  courier->has_downloads = false;
  return opencl_check(code, "run the kernels");
}
