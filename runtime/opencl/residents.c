#include "runtime/opencl/residents.h"

#include "runtime/opencl/courier.h"

// Further tensors pass through the host.
enum { MOST_RESIDENTS = 256 };

static Resident *find(const Device *device, const Tensor *tensor) {
  for (int i = 0; tensor && i < device->residents.count; i++)
    if (device->residents.items[i]->tensor == tensor)
      return device->residents.items[i];
  return NULL;
}

static void evict(Resident *resident) {
  tensor_release(resident->tensor);
  resident->tensor = NULL;
}

// Of the free places, the smallest that is large enough, or else the largest.
static Resident *free_place(Device *device, size_t size) {
  Resident *best = NULL;
  for (int i = 0; i < device->residents.count; i++) {
    Resident *place = device->residents.items[i];
    size_t room = place->memory->size;
    if (!place->tensor &&
        (!best || (best->memory->size < size ? room > best->memory->size
                                             : room >= size && room < best->memory->size)))
      best = place;
  }
  if (best || device->residents.count == MOST_RESIDENTS)
    return best;
  best = ARENA_NEW(device->arena, Resident);
  best->memory = memory_create(device, device->arena);
  ARRAY_PUSH(device->arena, &device->residents, best);
  return best;
}

static Resident *admit(Device *device, Tensor *tensor, bool is_input) {
  size_t size = type_bytes(&tensor->type);
  Resident *place = size && device_holds(device, &tensor->type) ? free_place(device, size) : NULL;
  if (place)
    *place = (Resident){tensor_keep(device->arena, tensor), place->memory, .on_host = is_input,
                        .is_for_one_run = is_input};
  return place;
}

void device_start_run(Device *device) {
  for (int i = 0; i < device->residents.count; i++)
    if (device->residents.items[i]->is_for_one_run)
      evict(device->residents.items[i]);
}

Status device_fetch(Device *device, Tensor *tensor) {
  Resident *resident = device ? find(device, tensor) : NULL;
  if (!resident || resident->on_host)
    return STATUS_OK;
  TRY(opencl_check(opencl.EnqueueReadBuffer(device->queue, resident->memory->buffer, CL_TRUE, 0,
                                            type_bytes(&tensor->type), tensor->data, 0, NULL, NULL),
                   "download a tensor"));
  resident->on_host = true;
  return STATUS_OK;
}

Status device_attach_ends(Device *device, const Interpreter *interpreter, const Segment *segment,
                          const Binding *binding) {
  for (int i = 0; i < device->residents.count; i++) {
    Resident *resident = device->residents.items[i];
    if (resident->tensor && resident->tensor->references == 1)
      evict(resident);
  }
  for (int i = 0; i < segment->inputs.count; i++) {
    const SegmentInput *input = &segment->inputs.items[i];
    Tensor *tensor = interpreter_value(interpreter, input->value);
    Buffer *buffer = binding->inputs[i]->buffer;
    if (input->decides_shapes)
      continue;
    if (buffer->is_used_on_host)
      TRY(device_fetch(device, tensor));
    buffer->memory = find(device, tensor);
    if (!buffer->memory && !input->last_use && binding->inputs[i]->twin)
      buffer->memory = admit(device, tensor, true);
  }
  for (int i = 0; i < segment->outputs.count; i++) {
    Buffer *buffer = binding->outputs[i]->buffer;
    Tensor *tensor = interpreter_value(interpreter, segment->outputs.items[i]);
    buffer->memory = buffer->is_used_on_host ? NULL : admit(device, tensor, false);
  }
  return STATUS_OK;
}
