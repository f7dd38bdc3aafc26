// A table of 256 bytes, over rows that are often one part of a concatenation.
#include "runtime/step.h"
#include "runtime/steps/integer/bytes.h"
#include "runtime/steps/rates.h"

#define DENSE_PIECE 1024

typedef struct {
  const IntegerMapKernels *kernels;
  ByteRows rows;
  int64_t last_length; // dense rows are cut anew, and the last may be short
} Lookup;

static bool accepts(const Step *step) {
  return step->node->op == OP_LOOKUP;
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  Lookup *lookup = step->state;
  lookup->kernels = ISA_SELECT(integer_map_kernels, machine->isa);
  const Type *type = &step->results[0]->type;
  int64_t count = type_count(type);
  ByteRows *rows = &lookup->rows;
  if (view_has_layout(step->operands[0], LAYOUT_DENSE) &&
      view_has_layout(step->results[0], LAYOUT_DENSE)) {
    rows->length = rows->source_stride = rows->target_stride = DENSE_PIECE;
  } else {
    rows->length = type_dim(type, -1);
    rows->source_stride = view_row_stride(step->operands[0]);
    rows->target_stride = view_row_stride(step->results[0]);
  }
  rows->count = divide_up(count, rows->length);
  lookup->last_length = count - (rows->count - 1) * rows->length;
}

static void look_up_rows(const Step *step, int64_t first, int64_t count, int64_t length) {
  const Lookup *lookup = step->state;
  ByteRows rows = lookup->rows;
  rows.source = (const uint8_t *)step->operands[0]->data + first * rows.source_stride;
  rows.target = (uint8_t *)step->results[0]->data + first * rows.target_stride;
  rows.count = count;
  rows.length = length;
  lookup->kernels->look_up(&rows, step->operands[1]->data);
}

static void run_rows(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const Step *step = context;
  const Lookup *lookup = step->state;
  bool has_last = end == lookup->rows.count;
  look_up_rows(step, begin, end - begin - has_last, lookup->rows.length);
  if (has_last)
    look_up_rows(step, end - 1, 1, lookup->last_length);
}

static Status run(const Step *step, const StepContext *context) {
  const Lookup *lookup = step->state;
  pool_for_ranges(context->pool, lookup->rows.count,
                  (double)lookup->rows.length / LOOKUPS_PER_NANOSECOND, run_rows, (void *)step);
  return STATUS_OK;
}

const StepKind lookup_step = {
    .name = "lookup",
    .state_size = sizeof(Lookup),
    .operand_layouts = {LAYOUT_ROWS, LAYOUT_DENSE},
    .result_layout = LAYOUT_ROWS,
    .overwrites = BIT(0),
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
