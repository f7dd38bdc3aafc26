#include "runtime/steps/lines/slabs.h"

#define ELEMENT_NANOSECONDS 0.2

typedef struct Plan {
  SlabJob job;
  void (*kernel)(const Lines *lines, Search search, int64_t *positions);
} Plan;

static Slabs slabs_of(const Step *step) {
  const ArgMaxAttributes *attributes = step->node->attributes;
  return slabs_along(&step->operands[0]->type, attributes->axis);
}

static bool accepts(const Step *step) {
  return step->node->op == OP_ARG_MAX && step->operands[0]->type.dtype == DTYPE_F32 &&
         slabs_of(step).length > 0 && slabs_of(step).length <= INT32_MAX;
}

static void search_lines(const void *context, const Lines *lines, int64_t line) {
  const Step *step = context;
  const Plan *plan = step->state;
  const ArgMaxAttributes *attributes = step->node->attributes;
  plan->kernel(lines, (Search){attributes->smallest, attributes->last},
               (int64_t *)step->results[0]->data + line);
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  const LineKernels *kernels = ISA_SELECT(line_kernels, machine->isa);
  Slabs slabs = slabs_of(step);
  *(Plan *)step->state = (Plan){
      {slabs, slabs_row_stride(slabs, NULL), .nanoseconds = ELEMENT_NANOSECONDS,
       .task = search_lines},
      slabs.inner == 1 ? kernels->search_rows : kernels->search_columns,
  };
}

static Status run(const Step *step, const StepContext *context) {
  const Plan *plan = step->state;
  slabs_run(&plan->job, step, step->operands[0]->data, NULL, context->pool);
  return STATUS_OK;
}

const StepKind arg_max_step = {
    "arg_max", sizeof(Plan), .accepts = accepts, .bind = bind, .run = run,
};
