#include "runtime/binding.h"

#include "runtime/device.h"
#include "runtime/steps/movement/copy.h"

#include <string.h>

Slot *slot_create(Binding *binding, const Type *type) {
  Slot *slot = ARENA_NEW(binding->arena, Slot);
  slot->view.type = *type;
  slot->readers_take = LAYOUT_ANY;
  return slot;
}

void slot_place(Slot *slot, Buffer *buffer, size_t offset, const int64_t *strides) {
  View *view = &slot->view;
  // A dimension of 1 gets the stride that it would have in a dense tensor.
  int64_t natural = 1;
  for (int axis = view->type.rank - 1; axis >= 0; axis--) {
    view->strides[axis] = view->type.dims[axis] == 1 ? natural : strides[axis];
    natural = view->strides[axis] * view->type.dims[axis];
  }
  slot->buffer = buffer;
  slot->on_device = buffer->on_device;
  slot->offset = offset;
  slot->next_in_buffer = buffer->slots;
  buffer->slots = slot;
  view->data = buffer->base ? buffer->base + offset : NULL;
}

void slot_allocate(Binding *binding, Slot *slot, BufferKind kind, void *base) {
  Buffer *buffer = ARENA_NEW(binding->arena, Buffer);
  *buffer = (Buffer){.kind = kind, .size = type_bytes(&slot->view.type), .base = base, .first = -1};
  buffer->on_device = slot->on_device;
  if (kind == BUFFER_WORKSPACE)
    ARRAY_PUSH(binding->arena, &binding->buffers, buffer);
  int64_t strides[MAX_RANK];
  type_strides(&slot->view.type, strides);
  slot_place(slot, buffer, 0, strides);
}

void buffer_set_base(Buffer *buffer, void *base) {
  if (buffer->base == base)
    return;
  buffer->base = base;
  for (Slot *slot = buffer->slots; slot; slot = slot->next_in_buffer)
    slot->view.data = buffer->base + slot->offset;
}

Task *task_copy(Binding *binding, const Node *node, Slot *source, Slot *target) {
  View **views = ARENA_ARRAY(binding->arena, View *, 2);
  views[0] = &source->view;
  views[1] = &target->view;
  Task *task = ARENA_NEW(binding->arena, Task);
  task->on_device = source->on_device || target->on_device;
  task->step = (Step){.node = node, .kind = &copy_step, .operands = views, .results = views + 1};
  if (task->on_device)
    task->step.kind = device_copy_kind(source->on_device, target->on_device);
  task->operand_count = task->result_count = 1;
  task->once = target->invariant;
  return task;
}

static View *task_view(const Task *task, int index) {
  return index < task->operand_count ? task->step.operands[index]
                                     : task->step.results[index - task->operand_count];
}

void task_prepare_interpreted(Task *task, Arena *arena) {
  int count = task->operand_count + task->result_count;
  Tensor **tensors = ARENA_ARRAY(arena, Tensor *, (size_t)count);
  for (int i = 0; i < count; i++) {
    const View *view = task_view(task, i);
    if (!view)
      continue;
    tensors[i] = ARENA_NEW(arena, Tensor);
    tensors[i]->type = view->type;
    tensors[i]->packing = view->packing;
  }
  task->step.state = tensors;
}

Status task_interpret(const Task *task, Interpreter *interpreter) {
  Tensor **tensors = task->step.state;
  for (int i = 0; i < task->operand_count + task->result_count; i++)
    if (tensors[i])
      tensors[i]->data = task_view(task, i)->data;
  return interpreter_evaluate(interpreter, task->step.node, tensors, tensors + task->operand_count);
}

bool slots_look_alike(const Slot *a, const Slot *b) {
  const Type *type = &a->view.type;
  return a->offset == b->offset && type->dtype == b->view.type.dtype &&
         type_same_shape(type, &b->view.type) &&
         memcmp(a->view.strides, b->view.strides, (size_t)type->rank * sizeof(int64_t)) == 0;
}
