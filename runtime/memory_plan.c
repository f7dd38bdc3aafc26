// Lays a binding's buffers out in one workspace, in the order they are written. A first attempt
// gives each the lowest free gap, and finds how much is ever live at once. A second works from both
// ends of a workspace of that size, which is exact for a chain of layers.
#include "runtime/device.h"

#include <string.h>

typedef struct {
  Binding *binding;
  bool on_device;       // the side whose workspace it is
  ARRAY(Buffer *) live; // by offset
  size_t ceiling;       // the upper end, or 0
  size_t piece;         // no buffer lies across a multiple of this; 0 if any may
  size_t size, most_live;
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

static size_t end_of(const Buffer *buffer) {
  return buffer->offset + (size_t)round_up((int64_t)buffer->size, BLOCK_ALIGNMENT);
}

// The first offset from `start` on at which it lies within a piece.
static void move_up(const Planner *planner, Buffer *buffer, size_t start) {
  size_t piece = planner->piece;
  buffer->offset = start;
  if (piece && start % piece + buffer->size > piece)
    buffer->offset = (size_t)round_up((int64_t)start, (int64_t)piece);
}

// Sets the buffer's offset, and returns its position among the live ones.
static int find_gap(const Planner *planner, Buffer *buffer) {
  int count = planner->live.count;
  int position = 0;
  buffer->offset = 0;
  size_t size = end_of(buffer);
  for (; position < count && end_of(buffer) > planner->live.items[position]->offset; position++)
    move_up(planner, buffer, end_of(planner->live.items[position]));
  if (position == 0 || end_of(planner->live.items[count - 1]) + size > planner->ceiling)
    return position;
  buffer->offset = planner->ceiling - size;
  return count;
}

static void allocate(Planner *planner, Buffer *buffer) {
  int position = find_gap(planner, buffer);
  ARRAY_PUSH(planner->binding->arena, &planner->live, buffer);
  Buffer **place = planner->live.items + position;
  memmove(place + 1, place, (size_t)(planner->live.count - 1 - position) * sizeof(Buffer *));
  *place = buffer;
  if (end_of(buffer) > planner->size)
    planner->size = end_of(buffer);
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

static bool take_over_operand(Planner *planner, const Task *task, int time) {
  for (int i = 0; task->step.kind && i < min_int(task->operand_count, 32); i++) {
    if (!(task->step.kind->overwrites & BIT(i)) || !may_overwrite(task, i, time))
      continue;
    Buffer **live = planner->live.items;
    while (*live != slot_of(task->step.operands[i])->buffer)
      live++;
    Buffer *result = slot_of(task->step.results[0])->buffer;
    result->offset = (*live)->offset;
    *live = result;
    return true;
  }
  return false;
}

static void plan_task(Planner *planner, Task *task, int time) {
  for (int i = 0; i < task->result_count; i++) {
    Buffer *buffer = slot_of(task->step.results[i])->buffer;
    if (buffer->kind != BUFFER_WORKSPACE || buffer->planned ||
        buffer->on_device != planner->on_device)
      continue;
    buffer->planned = true;
    if (i > 0 || !take_over_operand(planner, task, time))
      allocate(planner, buffer);
  }
  if (task->step.scratch_size && task->on_device == planner->on_device) {
    task->scratch = (Buffer){.size = task->step.scratch_size, .last = time};
    allocate(planner, &task->scratch);
  }

  int kept = 0;
  size_t live = 0;
  for (int i = 0; i < planner->live.count; i++) {
    Buffer *buffer = planner->live.items[i];
    live += end_of(buffer) - buffer->offset;
    if (buffer->last > time)
      planner->live.items[kept++] = buffer;
  }
  planner->live.count = kept;
  if (live > planner->most_live)
    planner->most_live = live;
}

static Planner plan(Binding *binding, size_t piece, size_t ceiling) {
  Planner planner = {.binding = binding, .on_device = piece, .ceiling = ceiling, .piece = piece};
  for (int i = 0; i < binding->buffers.count; i++)
    binding->buffers.items[i]->planned = false;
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
