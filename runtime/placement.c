// Gives every slot its place. This is the only code that creates aliases.
//
// Going backwards, a producer is made to write where its value is wanted: into an output, into its
// part of a concat, or in the order that a transpose would give. Going forwards, the results of
// reshapes, transposes, slices, splits and broadcasts become views of their operands. Whatever is
// left, because a kernel cannot take the strides or the value already has a place, is copied.
#include "runtime/binding.h"
#include "runtime/strides.h"

// How many reshapes and transposes a place is handed back through.
enum { LONGEST_CHAIN = 8 };

// Rows that lie a multiple of this many bytes apart crowd into a few sets of the L1 cache.
enum { CROWDED_STRIDE = 1024, FEWEST_CROWDED_ROWS = 16 };

static size_t byte_offset(const Slot *whole, int64_t elements) {
  return whole->offset + (size_t)elements * dtype_size(whole->view.type.dtype);
}

static Layout layout_written(const Task *task) {
  if (task->role == TASK_KERNEL)
    return task->step.kind->result_layout;
  return task->role == TASK_INTERPRETED ? LAYOUT_DENSE : LAYOUT_ANY;
}

// Tries to have `slot` produced, without a copy, at `offset` in the buffer of `whole`.
static bool claim(Slot *slot, const View *wanted, const Slot *whole, size_t offset, int chain) {
  Task *producer = slot->producer;
  if (slot->buffer || !producer || slot->invariant != whole->invariant || chain > LONGEST_CHAIN ||
      !view_has_layout(wanted, slot->readers_take))
    return false;
  if (producer->role == TASK_VIEW) {
    View operand;
    if (!strides_of_operand(&producer->step, wanted, &operand) ||
        !claim(slot_of(producer->step.operands[0]), &operand, whole, offset, chain + 1))
      return false;
    producer->done = true;
  } else if (!view_has_layout(wanted, layout_written(producer)) ||
             !view_has_layout(wanted, LAYOUT_UNIT_STRIDE)) {
    return false;
  }
  slot_place(slot, whole->buffer, offset, wanted->strides);
  return true;
}

static void ensure_place(Binding *binding, Slot *slot) {
  if (!slot->buffer)
    slot_allocate(binding, slot, BUFFER_WORKSPACE, NULL);
}

// Crowded rows of a kernel's or concat's result get a cache line between them, if all can take it.
static void place_result(Binding *binding, Slot *slot, Layout written) {
  if (slot->buffer)
    return;
  Type spaced = slot->view.type;
  int64_t size = (int64_t)dtype_size(spaced.dtype);
  if (slot->on_device || written == LAYOUT_DENSE || slot->readers_take == LAYOUT_DENSE ||
      slot->is_regrouped || spaced.rank < 2 || slot_is_empty(slot) ||
      type_dim(&spaced, -1) * size % CROWDED_STRIDE != 0 ||
      type_span(&spaced, 0, spaced.rank - 1) < FEWEST_CROWDED_ROWS) {
    ensure_place(binding, slot);
    return;
  }
  spaced.dims[spaced.rank - 1] += BLOCK_ALIGNMENT / size;
  Slot *whole = slot_create(binding, &spaced);
  whole->invariant = slot->invariant;
  ensure_place(binding, whole);
  slot_place(slot, whole->buffer, 0, whole->view.strides);
}

// Notes where gaps between the operand's rows could turn a view into a copy.
static void note_regrouping(const Task *task) {
  Op op = task->step.node->op;
  Slot *operand = slot_of(task->step.operands[0]);
  bool keeps_rows = op == OP_SPLIT || op == OP_SLICE ||
                    (op != OP_TRANSPOSE && type_dim(&task->step.results[0]->type, -1) ==
                                               type_dim(&operand->view.type, -1));
  for (int i = 0; i < task->result_count; i++) {
    const Slot *result = slot_of(task->step.results[i]);
    operand->is_regrouped |=
        !keeps_rows || result->is_regrouped || result->readers_take == LAYOUT_DENSE;
  }
}

// Steps through the parts of a concat's result or a split's operand.
typedef struct {
  const Slot *whole;
  int axis;
  bool may_alias;
  int64_t position;
} Parts;

static Parts parts_of(const Task *task, const Slot *whole) {
  const SplitConcatAttributes *attributes = task->step.node->attributes;
  int64_t axis = attributes->axis + (attributes->axis < 0 ? whole->view.type.rank : 0);
  return (Parts){whole, (int)axis, attributes->view, 0};
}

static Part next_part(Parts *parts, const Slot *slot) {
  Part part = {parts->whole->view, parts->position * parts->whole->view.strides[parts->axis]};
  part.view.type = slot->view.type;
  parts->position += slot->view.type.dims[parts->axis];
  return part;
}

static void claim_concat_operands(Binding *binding, const Task *task) {
  Slot *whole = slot_of(task->step.results[0]);
  Parts parts = parts_of(task, whole);
  // Parts along another axis might have been dense.
  place_result(binding, whole, parts.axis == whole->view.type.rank - 1 ? LAYOUT_ANY : LAYOUT_DENSE);
  for (int i = 0; i < task->operand_count && parts.may_alias; i++) {
    Slot *operand = slot_of(task->step.operands[i]);
    Part part = next_part(&parts, operand);
    if (!slot_is_empty(operand))
      claim(operand, &part.view, whole, byte_offset(whole, part.offset), 0);
  }
}

// A transpose whose operand can be written in the new order gives a dense result for nothing.
static void claim_transposed(Binding *binding, const Task *task) {
  Slot *result = slot_of(task->step.results[0]);
  Slot *whole = slot_create(binding, &result->view.type);
  whole->invariant = result->invariant;
  whole->on_device = result->on_device;
  ensure_place(binding, whole);
  claim(result, &whole->view, whole, 0, 0);
}

static void place_backwards(Binding *binding) {
  for (int i = binding->tasks.count - 1; i >= 0; i--) {
    Task *task = binding->tasks.items[i];
    if (task->done)
      continue;
    if (task->role == TASK_VIEW)
      note_regrouping(task);
    Slot *result = slot_of(task->step.results[0]);
    if (task->role == TASK_OUTPUT)
      task->done = claim(slot_of(task->step.operands[0]), &result->view, result, 0, 0);
    else if (task->role == TASK_CONCAT)
      claim_concat_operands(binding, task);
    else if (task->role == TASK_VIEW && task->step.node->op == OP_TRANSPOSE)
      claim_transposed(binding, task);
  }
}

typedef struct {
  Binding *binding;
  Tasks tasks;
} Schedule;

static Slot *slot_for_part(Binding *binding, const Slot *whole, const Part *part) {
  Slot *slot = slot_create(binding, &part->view.type);
  slot->invariant = whole->invariant;
  slot_place(slot, whole->buffer, byte_offset(whole, part->offset), part->view.strides);
  return slot;
}

static void add_copy(Schedule *schedule, const Task *cause, Slot *source, Slot *target) {
  ARRAY_PUSH(schedule->binding->arena, &schedule->tasks,
             task_copy(schedule->binding, cause->step.node, source, target));
}

static void view_or_copy(Schedule *schedule, const Task *task, Slot *result, const Part *part,
                         bool may_alias) {
  const Slot *whole = slot_of(task->step.operands[0]);
  if (may_alias && view_has_layout(&part->view, result->readers_take)) {
    slot_place(result, whole->buffer, byte_offset(whole, part->offset), part->view.strides);
    return;
  }
  ensure_place(schedule->binding, result);
  add_copy(schedule, task, slot_for_part(schedule->binding, whole, part), result);
}

static void place_split(Schedule *schedule, const Task *task) {
  Parts parts = parts_of(task, slot_of(task->step.operands[0]));
  for (int i = 0; i < task->result_count; i++) {
    Slot *result = slot_of(task->step.results[i]);
    Part part = next_part(&parts, result);
    if (slot_is_empty(result))
      ensure_place(schedule->binding, result);
    else
      view_or_copy(schedule, task, result, &part, parts.may_alias);
  }
}

static void place_view(Schedule *schedule, const Task *task) {
  Slot *operand = slot_of(task->step.operands[0]);
  Slot *result = slot_of(task->step.results[0]);
  Part part;
  if (strides_of_result(&task->step, &operand->view, &part)) {
    view_or_copy(schedule, task, result, &part, true);
    return;
  }
  ensure_place(schedule->binding, result);
  part = (Part){.view.type = operand->view.type};
  type_strides(&part.view.type, part.view.strides);
  add_copy(schedule, task, operand, slot_for_part(schedule->binding, result, &part));
}

static void copy_concat_operands(Schedule *schedule, const Task *task) {
  Slot *whole = slot_of(task->step.results[0]);
  Parts parts = parts_of(task, whole);
  for (int i = 0; i < task->operand_count; i++) {
    Slot *operand = slot_of(task->step.operands[i]);
    Part part = next_part(&parts, operand);
    if (slot_is_empty(operand))
      continue;
    Slot *target = slot_for_part(schedule->binding, whole, &part);
    if (operand->buffer != target->buffer || !slots_look_alike(operand, target))
      add_copy(schedule, task, operand, target);
  }
}

static void place_forwards(Schedule *schedule, Task *task) {
  if (task->role == TASK_VIEW || task->role == TASK_CONCAT) {
    if (task->role == TASK_CONCAT)
      copy_concat_operands(schedule, task);
    else if (task->step.node->op == OP_SPLIT)
      place_split(schedule, task);
    else if (!task->done)
      place_view(schedule, task);
    return;
  }
  for (int i = 0; i < task->result_count; i++)
    place_result(schedule->binding, slot_of(task->step.results[i]), layout_written(task));
  if (!task->done)
    ARRAY_PUSH(schedule->binding->arena, &schedule->tasks, task);
}

void binding_place(Binding *binding) {
  place_backwards(binding);
  Schedule schedule = {.binding = binding};
  for (int i = 0; i < binding->tasks.count; i++)
    place_forwards(&schedule, binding->tasks.items[i]);
  binding->tasks = schedule.tasks;
}
