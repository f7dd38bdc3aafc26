#include "runtime/executor.h"

#include "runtime/device.h"
#include "support/clock.h"
#include "support/file.h"

#include <string.h>
#include <sys/mman.h>

static bool binding_holds(const Binding *binding, const Segment *segment,
                          const Interpreter *interpreter) {
  if (!binding->valid)
    return false;
  for (int i = 0; i < segment->inputs.count; i++) {
    const Tensor *input = interpreter->values[segment->inputs.items[i].value->id];
    const View *bound = &binding->inputs[i]->view;
    const void *elements = binding->input_elements[i];
    if (!type_same_shape(&input->type, &bound->type) ||
        (elements && memcmp(elements, input->data, type_bytes(&input->type)) != 0))
      return false;
  }
  return true;
}

// Segments never overlap in time, so they all share one workspace. Huge pages spare a large one
// most of its page faults and TLB misses.
static void reserve_workspace(Executor *executor, size_t size) {
  if (executor->workspace && size <= executor->workspace_size)
    return;
  arena_free_block(executor->arena, executor->workspace_block);
  executor->workspace = executor->workspace_block = NULL;
  size_t alignment = size >= HUGE_PAGE / 4 ? HUGE_PAGE : BLOCK_ALIGNMENT;
  size = (size + alignment - 1) / alignment * alignment;
  char *block = arena_block(executor->arena, size + alignment - BLOCK_ALIGNMENT);
  executor->workspace_block = block;
  executor->workspace = block + -(uintptr_t)block % alignment;
  executor->workspace_size = size;
  if (alignment == HUGE_PAGE)
    madvise(executor->workspace, size, MADV_HUGEPAGE);
}

static void attach_workspace(Executor *executor, Binding *binding) {
  reserve_workspace(executor, binding->workspace_size);
  if (binding->workspace == executor->workspace)
    return;
  binding->workspace = executor->workspace;
  for (int i = 0; i < binding->buffers.count; i++) {
    Buffer *buffer = binding->buffers.items[i];
    if (buffer->kind == BUFFER_WORKSPACE && !buffer->on_device)
      buffer_set_base(buffer, binding->workspace + buffer->offset);
  }
}

void *destination_memory(Destination *destination, size_t size) {
  if (destination->allocate && !destination->asked) {
    destination->data = destination->allocate(destination->context, size);
    destination->capacity = size;
    destination->asked = true;
  }
  return size <= destination->capacity ? destination->data : NULL;
}

static void attach_ends(Executor *executor, const Segment *segment, const Binding *binding) {
  Interpreter *interpreter = executor->interpreter;
  for (int i = 0; i < segment->inputs.count; i++)
    if (!binding->input_elements[i])
      buffer_set_base(binding->inputs[i]->buffer,
                      interpreter->values[segment->inputs.items[i].value->id]->data);
  for (int i = 0; i < segment->outputs.count; i++) {
    const Value *value = segment->outputs.items[i];
    const Slot *slot = binding->outputs[i];
    Destination *destination = executor->destinations[value->id];
    void *offered = destination ? destination_memory(destination, slot->buffer->size) : NULL;
    Tensor *output = offered ? tensor_wrap(interpreter->heap, &slot->view.type, offered)
                             : tensor_create(interpreter->heap, &slot->view.type);
    interpreter_set_value(interpreter, value, output);
    buffer_set_base(slot->buffer, output->data);
  }
}

static void record(const Executor *executor, Timing *timing, double start) {
  timing_add(timing, start - executor->run_start, clock_seconds() - start);
}

static Status run_task(const Executor *executor, const Binding *binding, const Task *task) {
  const Step *step = &task->step;
  if (!step->kind)
    return task_interpret(task, executor->interpreter);
  StepContext context = {executor->pool, executor->workspace + task->scratch.offset,
                         executor->workspace + binding->private_offset, binding->private_stride,
                         &executor->interpreter->random_state};
  Status status = step->kind->run(step, &context);
  return status ? node_error(step->node, status) : STATUS_OK;
}

static Status run_tasks(const Executor *executor, Binding *binding) {
  bool profile = executor->dynamic_timings;
  Device *device = executor->binder.device;
  for (int i = 0; i < binding->tasks.count; i++) {
    Task *task = binding->tasks.items[i];
    if (task->once && binding->ran)
      continue;
    TRY(interpreter_check_interrupt(executor->interpreter));
    if (task->on_device) {
      TRY(node_error(task->step.node, device_enqueue(device, binding, task)));
      continue;
    }
    if (device)
      TRY(device_finish(device, executor->run_start));
    double start = profile ? clock_seconds() : 0;
    TRY(run_task(executor, binding, task));
    if (profile)
      record(executor, &task->timing, start);
  }
  return STATUS_OK;
}

static Status run_static(Executor *executor, const Segment *segment) {
  Binding *binding = &executor->bindings[segment->first->id];
  Device *device = executor->binder.device;
  for (int i = 0; device && i < segment->inputs.count; i++)
    if (segment->inputs.items[i].decides_shapes)
      TRY(device_fetch(device, executor->interpreter->values[segment->inputs.items[i].value->id]));
  if (!binding_holds(binding, segment, executor->interpreter)) {
    if (!binding->arena)
      binding->arena = arena_create(executor->arena);
    TRY(segment_bind(&executor->binder, segment, binding));
  }
  attach_workspace(executor, binding);
  attach_ends(executor, segment, binding);
  if (device)
    TRY(device_attach_ends(device, executor->interpreter, segment, binding));
  Status status = run_tasks(executor, binding);
  if (device) // also after a failure, since transfers use the caller's memory
    status = status_join(status, device_finish(device, executor->run_start));
  TRY(status);
  binding->ran = true;
  for (int i = 0; i < segment->inputs.count; i++)
    if (segment->inputs.items[i].last_use)
      interpreter_set_value(executor->interpreter, segment->inputs.items[i].value, NULL);
  return STATUS_OK;
}

static Status fetch_operands(const Executor *executor, const Node *node) {
  Device *device = executor->binder.device;
  for (int i = 0; device && i < node->operand_count; i++)
    if (host_reads_operand(node, i))
      TRY(device_fetch(device, interpreter_value(executor->interpreter, node->operands[i])));
  return STATUS_OK;
}

static Status run_dynamic(const Executor *executor, const Node *node) {
  TRY(fetch_operands(executor, node));
  if (!executor->dynamic_timings || node->region_count)
    return interpreter_run_node(executor->interpreter, node);
  double start = clock_seconds();
  Status status = interpreter_run_node(executor->interpreter, node);
  record(executor, &executor->dynamic_timings[node->id], start);
  return status;
}

static Status run_graph(Interpreter *interpreter, const Graph *graph, Tensor *const *arguments,
                        Tensor **results) {
  Executor *executor = interpreter->context;
  const Segments *segments = &executor->partition.graphs[graph->yield->id];
  if (executor->binder.device && !graph->owner)
    device_start_run(executor->binder.device);
  interpreter_enter(interpreter, graph, arguments);
  Status status = STATUS_OK;
  for (int i = 0; i < segments->count && !status; i++) {
    const Segment *segment = &segments->items[i];
    status =
        segment->dynamic ? run_dynamic(executor, segment->first) : run_static(executor, segment);
  }
  if (!status)
    status = fetch_operands(executor, graph->yield);
  return interpreter_leave(interpreter, graph, status, results);
}

Executor *executor_create(Arena *arena, const Module *module, Interpreter *interpreter,
                          const Machine *machine, Pool *pool, bool profile) {
  size_t values = (size_t)module->value_count;
  size_t nodes = (size_t)module->node_count;
  Executor *executor = ARENA_NEW(arena, Executor);
  *executor = (Executor){
      .interpreter = interpreter,
      .arena = arena,
      .partition = partition_module(arena, module, interpreter->last_users),
      .binder = {interpreter, &executor->partition, *machine, ARENA_ARRAY(arena, Slot *, values)},
      .bindings = ARENA_ARRAY(arena, Binding, nodes),
      .dynamic_timings = profile ? ARENA_ARRAY(arena, Timing, nodes) : NULL,
      .destinations = ARENA_ARRAY(arena, Destination *, values),
      .pool = pool,
  };
  interpreter->run_graph = run_graph;
  interpreter->context = executor;
  return executor;
}
