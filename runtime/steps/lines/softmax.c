#include "runtime/steps/lines/slabs.h"

#define ELEMENT_NANOSECONDS 0.5
#define ELEMENT_FLOPS 20

typedef struct Plan {
  SlabJob job;
  void (*kernel)(const Lines *lines, bool log);
  bool log;
} Plan;

static Slabs slabs_of(const Step *step) {
  const SoftmaxAttributes *attributes = step->node->attributes;
  return slabs_along(&step->operands[0]->type, attributes->axis);
}

static bool accepts(const Step *step) {
  return step->node->op == OP_SOFTMAX && step_is_all(step, DTYPE_F32);
}

static bool accepts_rows(const Step *step) {
  return accepts(step) && slabs_follow_rows(slabs_of(step), &step->operands[0]->type);
}

static void softmax_lines(const void *context, const Lines *lines, int64_t line) {
  (void)line;
  const Plan *plan = context;
  plan->kernel(lines, plan->log);
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  const LineKernels *kernels = ISA_SELECT(line_kernels, machine->isa);
  Slabs slabs = slabs_of(step);
  *(Plan *)step->state = (Plan){
      .job = {slabs, slabs_row_stride(slabs, step->operands[0]),
              slabs_row_stride(slabs, step->results[0]), .nanoseconds = ELEMENT_NANOSECONDS,
              .task = softmax_lines},
      .kernel = slabs.inner == 1 ? kernels->softmax_rows : kernels->softmax_columns,
      .log = ((const SoftmaxAttributes *)step->node->attributes)->log,
  };
  step->flops = ELEMENT_FLOPS * (double)type_count(&step->results[0]->type);
}

static Status run(const Step *step, const StepContext *context) {
  const Plan *plan = step->state;
  slabs_run(&plan->job, plan, step->operands[0]->data, step->results[0]->data, context->pool);
  return STATUS_OK;
}

const StepKind softmax_rows_step = {
    "softmax",    sizeof(Plan),         {LAYOUT_ROWS},
    LAYOUT_ROWS,  .overwrites = BIT(0), .accepts = accepts_rows,
    .bind = bind, .run = run,
};

const StepKind softmax_step = {
    "softmax",          sizeof(Plan), {LAYOUT_DENSE}, LAYOUT_DENSE, .overwrites = BIT(0),
    .accepts = accepts, .bind = bind, .run = run,
};
