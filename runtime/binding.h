// A segment bound to concrete shapes. Three stages make it:
//   bind.c         works out types, evaluates what shapes depend on, and picks a kind for each node
//   placement.c    gives each value a place in a buffer, so that most data movement costs nothing
//   memory_plan.c  lays the buffers out in the workspace
// With a device, sides.c puts each task on it or on the host, and each side has its own workspace.
#pragma once

#include "interp/interpreter.h"
#include "runtime/segment.h"
#include "runtime/step.h"
#include "support/map.h"

typedef struct Device Device;
typedef struct Slot Slot;
typedef struct Task Task;

typedef enum {
  BUFFER_WORKSPACE,
  BUFFER_FIXED,    // a constant, or memory that the binding owns
  BUFFER_EXTERNAL, // an input or output of the segment, which moves between runs
} BufferKind;

typedef struct Buffer {
  BufferKind kind;
  size_t size, offset;
  char *base;
  Slot *slots;     // that lie in it
  int first, last; // the tasks between which it is live
  bool written_once, read_every_run, planned;
  bool on_device;
  bool is_constant;     // of the model, so that `base` names it for as long as the session lives
  bool is_used_on_host; // for an external buffer: other than by a transfer
  void *memory;         // the device's, for a fixed or an external buffer
} Buffer;

// A value, or a part of one.
struct Slot {
  View view; // first, so that a step's views lead back to their slots
  Buffer *buffer;
  size_t offset;
  Slot *next_in_buffer;
  Task *producer;
  Layout readers_take; // the strictest layout among the kernels that read it
  bool is_regrouped;   // a view of it needs its rows to follow each other without gaps
  bool invariant;      // the same in every run of this binding
  bool on_device;
  Slot *twin; // the same value on the other side, once a task there needs it
};

typedef enum {
  TASK_KERNEL,
  TASK_INTERPRETED,
  TASK_VIEW,   // each result is a view of operand 0, unless placement makes it a copy
  TASK_CONCAT, // each operand is a view of the result, unless placement makes it a copy
  TASK_OUTPUT, // a copy into one of the segment's outputs, unless placement makes it needless
} TaskRole;

typedef struct Timing {
  int64_t calls;
  double total, shortest, start, last; // seconds
} Timing;

static inline void timing_add(Timing *timing, double start, double seconds) {
  timing->start = start;
  timing->last = seconds;
  timing->total += seconds;
  if (!timing->calls++ || seconds < timing->shortest)
    timing->shortest = seconds;
}

struct Task {
  Step step;
  TaskRole role;
  int operand_count, result_count;
  bool once;      // its operands are invariant, so only the first run needs it
  bool done;      // placement found that nothing has to move
  bool on_device; // its kind is one of the device's, as those of transfers are
  Buffer scratch;
  Timing timing;
};

typedef ARRAY(Task *) Tasks;

typedef struct Binding {
  Arena *arena; // emptied for each new binding
  bool valid, ran;
  Slot **inputs, **outputs;    // as in the segment
  const void **input_elements; // copies of the inputs that decide shapes
  Tasks tasks;                 // in the end: kernels and interpreted nodes only
  ARRAY(Buffer *) buffers;
  size_t workspace_size, device_workspace_size;
  size_t private_offset, private_stride; // of the threads' own parts, which end the workspace
  char *workspace;                       // that the buffers point into
} Binding;

// What binding needs from its session.
typedef struct Binder {
  Interpreter *interpreter; // holds the segment's inputs
  const Partition *partition;
  Machine machine;
  Slot **slots;   // by value id
  Device *device; // or NULL
  Map packed;     // weights that are packed while binding, if it has an arena
} Binder;

MUST_USE Status segment_bind(Binder *binder, const Segment *segment, Binding *binding);

// The operand packed for the CPU, or NULL if it is no plain weight.
const Tensor *binder_packed_weights(Binder *binder, const Node *node, int operand);

// Puts a view or concat on the side where its data is.
void task_follow_operands(Task *task, const Device *device);
// Gives the task a kind of the device's, if one accepts it and it is worth a launch.
bool task_offer_to_device(Task *task, const Device *device);
// Replaces the operands that are on the other side than the task by their twins.
void task_gather_operands(Binding *binding, Task *task);
// The slot or its twin. A transfer, if one is needed, is appended to the tasks.
Slot *slot_on_side(Binding *binding, const Node *node, Slot *slot, bool on_device);

// True if a node that is in no static segment, or a region's yield, needs the operand's elements.
bool host_reads_operand(const Node *node, int index);
// Finds the segment's inputs and outputs that cannot stay on the device.
void binding_mark_host_uses(const Binding *binding, const Segment *segment);

// Replaces views and concats in `binding->tasks` by the copies that they need.
void binding_place(Binding *binding);

void binding_plan_memory(Binding *binding, const Device *device);
void binding_plan_private_memory(Binding *binding, int threads);

static inline Slot *slot_of(View *view) {
  return (Slot *)view;
}

static inline bool slot_is_empty(const Slot *slot) {
  return type_count(&slot->view.type) == 0;
}

Slot *slot_create(Binding *binding, const Type *type);
// Gives the slot, densely, a new buffer of its own. `base` is that of a fixed buffer.
void slot_allocate(Binding *binding, Slot *slot, BufferKind kind, void *base);
void slot_place(Slot *slot, Buffer *buffer, size_t offset, const int64_t *strides);

// True if they have one type, and cover the same bytes of their buffers in the same order.
bool slots_look_alike(const Slot *a, const Slot *b);

// Moves a buffer, and with it the views of its slots.
void buffer_set_base(Buffer *buffer, void *base);

// A task that copies one slot to another of the same type.
Task *task_copy(Binding *binding, const Node *node, Slot *source, Slot *target);

// Runs a task through the interpreter, on dense slots.
void task_prepare_interpreted(Task *task, Arena *arena);
MUST_USE Status task_interpret(const Task *task, Interpreter *interpreter);
