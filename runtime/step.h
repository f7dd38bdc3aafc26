// A step is a node bound to concrete shapes and memory. A StepKind connects an operator to kernels.
//
// Whenever shapes change, the binder asks each kind of a node's operator, in the order of
// runtime/steps/kinds.c, whether it accepts the node. If none does, the interpreter runs it.
// A step whose results are all empty is not run, and no kind is asked.
#pragma once

#include "ir/infer.h"
#include "kernels/cpu/isa.h"
#include "support/pool.h"

typedef struct View {
  Type type;                 // static
  int64_t strides[MAX_RANK]; // in elements, and never negative; any value where the dimension is 1
  // Set from the start for constants and shape operands. Any other may move between runs, so only
  // `run` may read this pointer.
  void *data;
  const Packing *packing;
} View;

// The strides that a kernel can take. The binder copies where a value would have others.
typedef enum {
  LAYOUT_DENSE,
  LAYOUT_ROWS,         // dense rows along the last axis, all the same distance apart
  LAYOUT_UNIT_STRIDE,  // dense rows along the last axis; the other strides are free, and may be 0
  LAYOUT_UNTRANSPOSED, // any but those of a large transpose, which a copy reads in tiles
  LAYOUT_ANY,
} Layout;

typedef struct StepKind StepKind;

typedef struct Step {
  const Node *node;
  const StepKind *kind;
  View **operands; // NULL where absent
  View **results;
  const Inference *inference; // during `accepts` and `bind`, for helpers such as `slice_ranges`

  // Set by `bind`.
  void *state;         // the kind's own, zeroed beforehand
  size_t scratch_size; // bytes for the whole step, the shares of all `machine->threads` included
  // Bytes for each thread. A thread gets the same memory in every step, so its own cache has it.
  size_t private_size;
  const char *variant; // for profiles, such as "winograd 4x4"; may stay NULL
  double flops;        // the operations really done, for profiles; a multiply-add is two
} Step;

typedef struct StepContext {
  Pool *pool;
  void *scratch; // aligned to 64 bytes, and not initialised
  char *private_memory;
  size_t private_stride;
  uint64_t *random_state; // the session's
} StepContext;

// Reserves `bytes` of the step's scratch during `bind`, and returns their offset.
size_t step_reserve(Step *step, size_t bytes);

static inline void *step_scratch(const StepContext *context, size_t offset) {
  return (char *)context->scratch + offset;
}

// Raises `private_size`, for one of several uses that never overlap in time.
void step_need_private(Step *step, size_t bytes);

// A thread's `private_size` bytes, aligned to 64 and not initialised.
static inline void *step_private(const StepContext *context, int thread) {
  return context->private_memory + (size_t)thread * context->private_stride;
}

// All that the tasks of many steps need.
typedef struct StepJob {
  const Step *step;
  const StepContext *context;
} StepJob;

#define STEP_LAYOUTS 5

struct StepKind {
  const char *name;
  size_t state_size;
  Layout operand_layouts[STEP_LAYOUTS]; // the last serves all later operands
  Layout result_layout;
  // The operands, one bit each, whose memory the first result may take over when nothing else needs
  // it and type and strides are equal.
  unsigned overwrites;
  // The operands, one bit each, that may be packed. With any other packed, the kind is not asked.
  unsigned packed_operands;

  // Decides from the operator, attributes, types and packings; strides are not yet known. Operands
  // may be empty. A packing comes from an untrusted file: accept only what the kernel expects.
  bool (*accepts)(const Step *step);
  // Works out everything that does not depend on addresses. `arena` lives until the next binding.
  void (*bind)(Step *step, const Machine *machine, Arena *arena);
  // Allocates nothing, and gives the same bits on any number of threads. Fails only on bad data,
  // such as an index out of range.
  Status (*run)(const Step *step, const StepContext *context);
};

// The first kind that accepts the step, or NULL.
const StepKind *step_kind_for(const Step *step);

// The operands that are packed, one bit each.
unsigned step_packed_operands(const Step *step);

bool view_has_layout(const View *view, Layout layout);

// The distance between the rows of a view with LAYOUT_ROWS.
int64_t view_row_stride(const View *view);

// True if every operand that is present, and every result, has the type.
bool step_is_all(const Step *step, DType dtype);
