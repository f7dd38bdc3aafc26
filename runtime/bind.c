#include "runtime/binding.h"

#include "runtime/device.h"
#include "runtime/strides.h"

typedef struct {
  Binder *binder;
  Binding *binding;
  Arena *arena;
} Context;

static Slot *fixed_slot(Binding *binding, const Tensor *tensor) {
  Slot *slot = slot_create(binding, &tensor->type);
  slot->view.packing = tensor->packing;
  slot->invariant = true;
  slot_allocate(binding, slot, BUFFER_FIXED, tensor->data);
  return slot;
}

static Slot *find_slot(const Context *context, const Value *value) {
  if (!value)
    return NULL;
  if (!value->constant)
    return context->binder->slots[value->id];
  Slot *slot = fixed_slot(context->binding, value->constant);
  slot->buffer->is_constant = true;
  return slot;
}

static void bind_inputs(const Context *context, const Segment *segment) {
  Binding *binding = context->binding;
  size_t count = (size_t)segment->inputs.count;
  binding->inputs = ARENA_ARRAY(context->arena, Slot *, count);
  binding->input_elements = ARENA_ARRAY(context->arena, const void *, count);
  for (size_t i = 0; i < count; i++) {
    const SegmentInput *input = &segment->inputs.items[i];
    const Tensor *tensor = interpreter_value(context->binder->interpreter, input->value);
    Slot *slot;
    if (input->decides_shapes) {
      Tensor *copy = tensor_copy(context->arena, &tensor->type, tensor->data);
      binding->input_elements[i] = copy->data;
      slot = fixed_slot(binding, copy);
    } else {
      slot = slot_create(binding, &tensor->type);
      slot_allocate(binding, slot, BUFFER_EXTERNAL, NULL);
    }
    binding->inputs[i] = context->binder->slots[input->value->id] = slot;
  }
}

// Finds a node's operands and infers its results.
static Status describe_node(const Context *context, const Node *node, Task *task) {
  Arena *arena = context->arena;
  View **operands = ARENA_ARRAY(arena, View *, (size_t)node->operand_count);
  Fact *facts = ARENA_ARRAY(arena, Fact, (size_t)node->operand_count);
  task->once = node_is_pure(node);
  for (int i = 0; i < node->operand_count; i++) {
    Slot *slot = find_slot(context, node->operands[i]);
    if (!slot)
      continue;
    operands[i] = &slot->view;
    facts[i] =
        (Fact){.type = &slot->view.type, .data = slot->view.packing ? NULL : slot->view.data};
    task->once = task->once && slot->invariant;
  }
  Inference *inference = ARENA_NEW(arena, Inference);
  *inference = (Inference){node, facts, ARENA_ARRAY(arena, Type, (size_t)node->result_count)};
  TRY(inference_run(inference));

  View **results = ARENA_ARRAY(arena, View *, (size_t)node->result_count);
  for (int i = 0; i < node->result_count; i++) {
    if (!type_is_static(&inference->results[i]))
      return status_error("the shape of result %d cannot be worked out", i);
    Slot *slot = slot_create(context->binding, &inference->results[i]);
    slot->producer = task;
    slot->invariant = task->once;
    results[i] = &slot->view;
    context->binder->slots[node->results[i]->id] = slot;
  }
  task->step =
      (Step){.node = node, .operands = operands, .results = results, .inference = inference};
  task->operand_count = node->operand_count;
  task->result_count = node->result_count;
  return STATUS_OK;
}

static Status evaluate_now(const Context *context, Task *task) {
  for (int i = 0; i < task->result_count; i++) {
    Slot *slot = slot_of(task->step.results[i]);
    slot->producer = NULL;
    slot->invariant = true;
    slot_allocate(context->binding, slot, BUFFER_FIXED,
                  arena_array(context->arena, 1, type_bytes(&slot->view.type)));
  }
  task_prepare_interpreted(task, context->arena);
  return task_interpret(task, context->binder->interpreter);
}

static bool has_only_empty_results(const Task *task) {
  for (int i = 0; i < task->result_count; i++)
    if (!slot_is_empty(slot_of(task->step.results[i])))
      return false;
  return true;
}

static bool has_packed_operand(const Task *task) {
  for (int i = 0; i < task->operand_count; i++)
    if (task->step.operands[i] && task->step.operands[i]->packing)
      return true;
  return false;
}

static TaskRole choose_role(const Context *context, Task *task) {
  Step *step = &task->step;
  const Device *device = context->binder->device;
  if (!has_packed_operand(task)) {
    if (step->node->op == OP_CONCAT || step_is_view(step)) {
      if (device)
        task_follow_operands(task, device);
      return step->node->op == OP_CONCAT ? TASK_CONCAT : TASK_VIEW;
    }
  }
  if (device && task_offer_to_device(task, device))
    return TASK_KERNEL;
  for (int i = 0; context->binder->packed.arena && i < task->operand_count; i++) {
    const Tensor *packed = binder_packed_weights(context->binder, step->node, i);
    if (packed)
      step->operands[i] = &fixed_slot(context->binding, packed)->view;
  }
  step->kind = step_kind_for(step);
  return step->kind ? TASK_KERNEL : TASK_INTERPRETED;
}

static void note_layouts(const Task *task) {
  const Step *step = &task->step;
  if (task->role != TASK_KERNEL && task->role != TASK_INTERPRETED)
    return;
  for (int i = 0; i < task->operand_count; i++) {
    Layout layout =
        step->kind ? step->kind->operand_layouts[min_int(i, STEP_LAYOUTS - 1)] : LAYOUT_DENSE;
    Slot *slot = slot_of(step->operands[i]);
    if (slot && layout < slot->readers_take)
      slot->readers_take = layout;
  }
}

static Status add_node(const Context *context, const Node *node, bool early);

// No kernel does the whole region, so its nodes become steps of their own.
static Status inline_fusion(const Context *context, const Task *task, bool early) {
  const Node *fusion = task->step.node;
  const Graph *region = fusion->regions[0];
  Slot **slots = context->binder->slots;
  for (int i = 0; i < region->parameter_count; i++)
    slots[region->parameters[i]->id] = slot_of(task->step.operands[i]);
  FOR_EACH_NODE(node, region)
    TRY(add_node(context, node, early));
  for (int i = 0; i < fusion->result_count; i++)
    slots[fusion->results[i]->id] = slots[region->yield->operands[i]->id];
  return STATUS_OK;
}

static Status add_node(const Context *context, const Node *node, bool early) {
  Task *task = ARENA_NEW(context->arena, Task);
  TRY(node_error(node, describe_node(context, node, task)));
  if (early)
    return node->op == OP_FUSION ? inline_fusion(context, task, true) : evaluate_now(context, task);
  if (has_only_empty_results(task)) {
    task->role = TASK_INTERPRETED;
    task->done = true;
  } else {
    task->role = choose_role(context, task);
    if (node->op == OP_FUSION && task->role != TASK_KERNEL)
      return inline_fusion(context, task, false);
    if (context->binder->device)
      task_gather_operands(context->binding, task);
    note_layouts(task);
  }
  ARRAY_PUSH(context->arena, &context->binding->tasks, task);
  return STATUS_OK;
}

static void add_outputs(const Context *context, const Segment *segment) {
  Binding *binding = context->binding;
  binding->outputs = ARENA_ARRAY(context->arena, Slot *, (size_t)segment->outputs.count);
  for (int i = 0; i < segment->outputs.count; i++) {
    const Value *value = segment->outputs.items[i];
    Slot *source = slot_on_side(binding, value->node, find_slot(context, value), false);
    Slot *output = binding->outputs[i] = slot_create(binding, &source->view.type);
    slot_allocate(binding, output, BUFFER_EXTERNAL, NULL);
    Task *task = task_copy(binding, value->node, source, output);
    task->role = TASK_OUTPUT;
    task->done = slot_is_empty(output);
    ARRAY_PUSH(context->arena, &binding->tasks, task);
  }
}

static void bind_steps(const Context *context) {
  const Tasks *tasks = &context->binding->tasks;
  for (int i = 0; i < tasks->count; i++) {
    Step *step = &tasks->items[i]->step;
    if (!step->kind) {
      task_prepare_interpreted(tasks->items[i], context->arena);
      continue;
    }
    if (tasks->items[i]->on_device)
      continue;
    step->state = arena_array(context->arena, 1, step->kind->state_size);
    step->kind->bind(step, &context->binder->machine, context->arena);
  }
}

Status segment_bind(Binder *binder, const Segment *segment, Binding *binding) {
  Arena *arena = binding->arena;
  *binding = (Binding){.arena = arena};
  arena_reset(arena);
  Context context = {binder, binding, arena};
  bind_inputs(&context, segment);
  for (const Node *node = segment->first; node != segment->end; node = node->next)
    TRY(add_node(&context, node, binder->partition->evaluated_early[node->id]));
  add_outputs(&context, segment);
  binding_place(binding);
  bind_steps(&context);
  if (binder->device) {
    binding_mark_host_uses(binding, segment);
    TRY(device_bind(binder->device, binding));
  }
  binding_plan_memory(binding, binder->device);
  binding_plan_private_memory(binding, binder->machine.threads);
  binding->valid = true;
  return STATUS_OK;
}
