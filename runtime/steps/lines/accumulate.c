// Running sums of floats, kept in f64. Along a row, each waits for the one before.
#include "runtime/steps/lines/slabs.h"

#define ROW_ELEMENT_NANOSECONDS 1
#define COLUMN_ELEMENT_NANOSECONDS 0.2

typedef struct {
  const AccumulateAttributes *attributes;
  const LineKernels *kernels;
} Sums;

static bool accepts(const Step *step) {
  const AccumulateAttributes *attributes = step->node->attributes;
  return step->node->op == OP_ACCUMULATE && attributes->reduction == REDUCE_SUM &&
         step->operands[0]->type.dtype == DTYPE_F32;
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  *(Sums *)step->state = (Sums){step->node->attributes, ISA_SELECT(line_kernels, machine->isa)};
  step->flops = (double)type_count(&step->results[0]->type);
}

static void sum_rows(const void *context, const Lines *lines, int64_t line) {
  (void)line;
  const AccumulateAttributes *attributes = ((const Sums *)context)->attributes;
  for (int64_t row = 0; row < lines->rows; row++) {
    double total = 0;
    for (int64_t turn = 0; turn < lines->columns; turn++) {
      int64_t i = attributes->reverse ? lines->columns - 1 - turn : turn;
      double before = total;
      total += lines->source[row * lines->source_stride + i];
      lines->target[row * lines->target_stride + i] =
          (float)(attributes->exclusive ? before : total);
    }
  }
}

static void sum_columns(const void *context, const Lines *lines, int64_t line) {
  (void)line;
  const Sums *sums = context;
  sums->kernels->accumulate_columns(lines, sums->attributes->exclusive, sums->attributes->reverse);
}

static Status run(const Step *step, const StepContext *context) {
  const View *x = step->operands[0];
  Slabs slabs;
  TRY(slabs_of_accumulate(step, &slabs));
  int64_t stride = slabs_row_stride(slabs, NULL);
  SlabJob job = {slabs, stride, stride,
                 .nanoseconds =
                     slabs.inner == 1 ? ROW_ELEMENT_NANOSECONDS : COLUMN_ELEMENT_NANOSECONDS,
                 .task = slabs.inner == 1 ? sum_rows : sum_columns};
  slabs_run(&job, step->state, x->data, step->results[0]->data, context->pool);
  return STATUS_OK;
}

const StepKind accumulate_step = {
    "accumulate", sizeof(Sums), .overwrites = BIT(0), .accepts = accepts, .bind = bind, .run = run,
};
