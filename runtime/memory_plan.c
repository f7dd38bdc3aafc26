// Lays a binding's buffers out in one workspace, in the order they are written. A first attempt
// gives each the lowest free gap, and finds how much is ever live at once. A second works from both
// ends of a workspace of that size, which is exact for a chain of layers.
#include "runtime/device.h"
#include "runtime/free_space.h"

typedef struct {
  bool on_device; // the side whose workspace it is
  FreeSpace space;
  size_t size, live, most_live;
} Planner;

static void touch(Buffer *buffer, int time) {
  buffer->first = buffer->first < 0 ? time : buffer->first;
  buffer->last = time;
}

static void find_lifetimes(const Binding *binding) {
  for (int time = 0; time < binding->tasks.count; time++) {
    const Task *task = binding->tasks.items[time];
    for (int i = 0; i < task->operand_count; i++) {
      if (!task->step.operands[i])
        continue;
      Buffer *buffer = slot_of(task->step.operands[i])->buffer;
      touch(buffer, time);
      buffer->read_every_run |= !task->once;
    }
    for (int i = 0; i < task->result_count; i++) {
      Buffer *buffer = slot_of(task->step.results[i])->buffer;
      touch(buffer, time);
      buffer->written_once |= task->once;
    }
  }
}

// What is computed once and read by every run cannot stay in the workspace.
static void keep_invariants(Binding *binding) {
  for (int i = 0; i < binding->buffers.count; i++) {
    Buffer *buffer = binding->buffers.items[i];
    if (buffer->written_once && buffer->read_every_run) {
      buffer->kind = BUFFER_FIXED;
      if (!buffer->on_device)
        buffer_set_base(buffer, arena_block(binding->arena, buffer->size));
    }
  }
}

static size_t padded_size(const Buffer *buffer) {
  return (size_t)round_up((int64_t)buffer->size, BLOCK_ALIGNMENT);
}

static void allocate(Planner *planner, Buffer *buffer) {
  size_t size = padded_size(buffer);
  buffer->offset = free_space_take(&planner->space, size);
  buffer->planned = true;
  planner->live += size;
  if (planner->live > planner->most_live)
    planner->most_live = planner->live;
  if (buffer->offset + size > planner->size)
    planner->size = buffer->offset + size;
}

static void release_if_last(Planner *planner, Buffer *buffer, int time) {
  if (!buffer->planned || buffer->last != time)
    return;
  free_space_give(&planner->space, buffer->offset, padded_size(buffer));
  buffer->planned = false;
  planner->live -= padded_size(buffer);
}

static bool may_overwrite(const Task *task, int index, int time) {
  const Slot *result = slot_of(task->step.results[0]);
  const Slot *operand = slot_of(task->step.operands[index]);
  if (!operand || operand->buffer->kind != BUFFER_WORKSPACE || operand->buffer->last != time ||
      operand->buffer->first == time || operand->buffer->size != result->buffer->size ||
      !slots_look_alike(operand, result))
    return false;
  for (int i = 0; i < task->operand_count; i++) {
    const Slot *other = slot_of(task->step.operands[i]);
    if (other && other->buffer == operand->buffer &&
        (i >= 32 || !(task->step.kind->overwrites & BIT(i)) || !slots_look_alike(other, operand)))
      return false;
  }
  for (int i = 1; i < task->result_count; i++)
    if (slot_of(task->step.results[i])->buffer == operand->buffer)
      return false;
  return true;
}

static bool take_over_operand(const Task *task, int time) {
  for (int i = 0; task->step.kind && i < min_int(task->operand_count, 32); i++) {
    if (!(task->step.kind->overwrites & BIT(i)) || !may_overwrite(task, i, time))
      continue;
    Buffer *operand = slot_of(task->step.operands[i])->buffer;
    Buffer *result = slot_of(task->step.results[0])->buffer;
    result->offset = operand->offset;
    result->planned = true;
    operand->planned = false;
    return true;
  }
  return false;
}

static void plan_task(Planner *planner, Task *task, int time) {
  for (int i = 0; i < task->result_count; i++) {
    Buffer *buffer = slot_of(task->step.results[i])->buffer;
    if (buffer->kind == BUFFER_WORKSPACE && !buffer->planned &&
        buffer->on_device == planner->on_device && (i > 0 || !take_over_operand(task, time)))
      allocate(planner, buffer);
  }
  if (task->step.scratch_size && task->on_device == planner->on_device) {
    task->scratch = (Buffer){.size = task->step.scratch_size, .last = time};
    allocate(planner, &task->scratch);
    release_if_last(planner, &task->scratch, time);
  }
  for (int i = 0; i < task->operand_count; i++)
    if (task->step.operands[i])
      release_if_last(planner, slot_of(task->step.operands[i])->buffer, time);
  for (int i = 0; i < task->result_count; i++)
    release_if_last(planner, slot_of(task->step.results[i])->buffer, time);
}

static Planner plan(Binding *binding, size_t piece, size_t ceiling) {
  Planner planner = {piece != 0, free_space_create(binding->arena, piece, ceiling)};
  for (int time = 0; time < binding->tasks.count; time++)
    plan_task(&planner, binding->tasks.items[time], time);
  return planner;
}

// `piece` is the device's, or 0 for the host's side.
static size_t plan_side(Binding *binding, size_t piece) {
  Planner first = plan(binding, piece, 0);
  if (first.size == first.most_live || (piece && first.most_live > piece))
    return first.size;
  size_t second = plan(binding, piece, first.most_live).size;
  return second <= first.size ? second : plan(binding, piece, 0).size;
}

void binding_plan_memory(Binding *binding, const Device *device) {
  find_lifetimes(binding);
  keep_invariants(binding);
  binding->workspace_size = plan_side(binding, 0);
  if (device)
    binding->device_workspace_size = plan_side(binding, device_piece_size(device));
}

void binding_plan_private_memory(Binding *binding, int threads) {
  int64_t most = 0;
  for (int i = 0; i < binding->tasks.count; i++)
    most = max_int(most, (int64_t)binding->tasks.items[i]->step.private_size);
  // Prefetchers run on to the end of a page, and must not take another thread's lines.
  int64_t alignment = threads > 1 ? 4096 : BLOCK_ALIGNMENT;
  binding->private_stride = (size_t)round_up(most, alignment);
  binding->private_offset = (size_t)round_up((int64_t)binding->workspace_size, alignment);
  binding->workspace_size = binding->private_offset + binding->private_stride * (size_t)threads;
}
