// Running sums of floats. Each waits for the one before, so there is no vector kernel.
#include "runtime/steps/lines/slabs.h"

#include <string.h>

#define ELEMENT_NANOSECONDS 1
#define QUAD 4

static bool accepts(const Step *step) {
  const AccumulateAttributes *attributes = step->node->attributes;
  return step->node->op == OP_ACCUMULATE && attributes->reduction == REDUCE_SUM &&
         step->operands[0]->type.dtype == DTYPE_F32;
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)machine, (void)arena;
  step->flops = (double)type_count(&step->results[0]->type);
}

// Adds an element to its total, and returns what the result holds in its place.
static inline float advance(double *total, float element, bool exclusive) {
  double before = *total;
  *total += element;
  return (float)(exclusive ? before : *total);
}

// Reading all before writing any lets the compiler use vectors.
static inline void advance_quad(double *totals, const float *source, float *target) {
  float elements[QUAD];
  memcpy(elements, source, sizeof elements);
  for (int i = 0; i < QUAD; i++)
    elements[i] = advance(&totals[i], elements[i], false);
  memcpy(target, elements, sizeof elements);
}

static void sum_rows(const void *context, const Lines *lines, int64_t line) {
  (void)line;
  const AccumulateAttributes *attributes = context;
  for (int64_t row = 0; row < lines->rows; row++) {
    double total = 0;
    for (int64_t turn = 0; turn < lines->columns; turn++) {
      int64_t i = attributes->reverse ? lines->columns - 1 - turn : turn;
      lines->target[row * lines->target_stride + i] =
          advance(&total, lines->source[row * lines->source_stride + i], attributes->exclusive);
    }
  }
}

static void sum_columns(const void *context, const Lines *lines, int64_t line) {
  (void)line;
  const AccumulateAttributes *attributes = context;
  double totals[LINES_MOST_COLUMNS] = {0};
  for (int64_t turn = 0; turn < lines->rows; turn++) {
    int64_t row = attributes->reverse ? lines->rows - 1 - turn : turn;
    const float *source = lines->source + row * lines->source_stride;
    float *target = lines->target + row * lines->target_stride;
    int64_t i = 0;
    for (; i + QUAD <= lines->columns && !attributes->exclusive; i += QUAD)
      advance_quad(totals + i, source + i, target + i);
    for (; i < lines->columns; i++)
      target[i] = advance(&totals[i], source[i], attributes->exclusive);
  }
}

static Status run(const Step *step, const StepContext *context) {
  const View *x = step->operands[0];
  Slabs slabs;
  TRY(slabs_of_accumulate(step, &slabs));
  int64_t stride = slabs_row_stride(slabs, NULL);
  SlabJob job = {slabs, stride, stride, .nanoseconds = ELEMENT_NANOSECONDS,
                 .task = slabs.inner == 1 ? sum_rows : sum_columns};
  slabs_run(&job, step->node->attributes, x->data, step->results[0]->data, context->pool);
  return STATUS_OK;
}

const StepKind accumulate_step = {
    "accumulate", .overwrites = BIT(0), .accepts = accepts, .bind = bind, .run = run,
};
