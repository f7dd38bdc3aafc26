// Decides whether a task runs on the device or the host, and moves values between the two.
#include "ir/packing.h"
#include "runtime/device.h"

// Up to this many integers are counters and sizes, which the host handles sooner than it sends.
enum { FEW_INTEGERS = 32 };

// Shapes are read while binding, and so on the host.
static Slot *data_operand(const Task *task, int index) {
  return op_reads_shape_from(task->step.node->op, index) ? NULL
                                                         : slot_of(task->step.operands[index]);
}

static bool reads_device(const Task *task) {
  for (int i = 0; i < task->operand_count; i++)
    if (data_operand(task, i) && data_operand(task, i)->on_device)
      return true;
  return false;
}

static bool is_bookkeeping(const Type *type) {
  return !dtype_is_float(type->dtype) && type_count(type) <= FEW_INTEGERS;
}

static bool fits_device(const Task *task, const Device *device) {
  for (int i = 0; i < task->operand_count; i++)
    if (data_operand(task, i) && !device_holds(device, &task->step.operands[i]->type))
      return false;
  for (int i = 0; i < task->result_count; i++)
    if (!device_holds(device, &task->step.results[i]->type))
      return false;
  return true;
}

static void move_to_device(Task *task) {
  task->on_device = true;
  for (int i = 0; i < task->result_count; i++)
    slot_of(task->step.results[i])->on_device = true;
}

// An input of the segment is sent as it is, and rearranged there.
void task_follow_operands(Task *task, const Device *device) {
  const Slot *first = slot_of(task->step.operands[0]);
  bool reads_input = !first->producer && !first->invariant && !is_bookkeeping(&first->view.type);
  if ((reads_input || reads_device(task)) && fits_device(task, device))
    move_to_device(task);
}

bool task_offer_to_device(Task *task, const Device *device) {
  if (task->operand_count == 0 || !task->step.operands[0] ||
      (is_bookkeeping(&task->step.results[0]->type) && !reads_device(task) &&
       is_bookkeeping(&task->step.operands[0]->type)) ||
      !fits_device(task, device))
    return false;
  task->step.kind = device_kind_for(device, &task->step);
  if (task->step.kind)
    move_to_device(task);
  return task->step.kind;
}

Slot *slot_on_side(Binding *binding, const Node *node, Slot *slot, bool on_device) {
  if (slot->on_device == on_device)
    return slot;
  if (slot->twin)
    return slot->twin;
  Slot *twin = slot->twin = slot_create(binding, &slot->view.type);
  twin->twin = slot;
  twin->invariant = slot->invariant;
  twin->on_device = on_device;
  if (slot->buffer && slot->buffer->is_constant) { // the device fetches these itself
    slot_allocate(binding, twin, BUFFER_FIXED, slot->buffer->base);
    twin->buffer->is_constant = true;
    twin->view.packing = slot->view.packing;
    if (slot->view.packing)
      status_free(packing_size(slot->view.packing, &slot->view.type, &twin->buffer->size));
    return twin;
  }
  slot->readers_take = LAYOUT_DENSE;
  twin->producer = task_copy(binding, node, slot, twin);
  twin->producer->done = slot_is_empty(slot);
  ARRAY_PUSH(binding->arena, &binding->tasks, twin->producer);
  return twin;
}

void task_gather_operands(Binding *binding, Task *task) {
  for (int i = 0; i < task->operand_count; i++) {
    Slot *slot = data_operand(task, i);
    if (slot)
      task->step.operands[i] = &slot_on_side(binding, task->step.node, slot, task->on_device)->view;
  }
}

bool host_reads_operand(const Node *node, int index) {
  if (node->op == OP_LOOP)
    return index < LOOP_FIRST_CARRIED;
  if (node->op != OP_YIELD)
    return true;
  const Node *owner = node->graph->owner;
  return owner && owner->op == OP_LOOP &&
         (index == 0 || index > owner->operand_count - LOOP_FIRST_CARRIED);
}

static bool is_state(const Module *module, int output) {
  for (int i = 0; i < module->states.count; i++)
    if (module->states.items[i].output == output)
      return true;
  return false;
}

static bool is_wanted_on_host(const Value *value) {
  FOR_EACH_USE(use, value) {
    const Node *node = use->node;
    const Node *owner = node->graph->owner;
    bool is_wanted = op_reads_shape_from(node->op, use->index);
    if (node->op == OP_YIELD && !owner)
      is_wanted = !is_state(node->graph->module, use->index);
    else if (node->op == OP_YIELD && owner->op == OP_IF)
      is_wanted = is_wanted_on_host(owner->results[use->index]);
    else if (node->op == OP_YIELD || node_is_dynamic(node))
      is_wanted = host_reads_operand(node, use->index);
    if (is_wanted)
      return true;
  }
  return false;
}

static void mark_views(View *const *views, int count) {
  for (int i = 0; i < count; i++)
    if (views[i])
      slot_of(views[i])->buffer->is_used_on_host = true;
}

void binding_mark_host_uses(const Binding *binding, const Segment *segment) {
  for (int i = 0; i < binding->tasks.count; i++) {
    const Task *task = binding->tasks.items[i];
    if (!task->on_device) {
      mark_views(task->step.operands, task->operand_count);
      mark_views(task->step.results, task->result_count);
    }
  }
  for (int i = 0; i < segment->outputs.count; i++)
    binding->outputs[i]->buffer->is_used_on_host |=
        is_bookkeeping(&binding->outputs[i]->view.type) ||
        is_wanted_on_host(segment->outputs.items[i]);
}
