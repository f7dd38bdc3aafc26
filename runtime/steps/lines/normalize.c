// normalize, over one run of axes, or over one run and the last axes (a channels-last group norm).
// A scale and bias that the kernel cannot apply follow as an elementwise chain.
#include "runtime/steps/elementwise/chain.h"
#include "runtime/steps/lines/slabs.h"

#define ELEMENT_NANOSECONDS 0.2
#define ELEMENT_FLOPS 7

enum { INPUT, SCALE, BIAS };

typedef struct Shape {
  Slabs slabs;
  int row_axis; // the first of the axes that make up a row
  int64_t group;
} Shape;

typedef struct Plan {
  SlabJob job;
  const LineKernels *kernels;
  Normalization normalization;
  const View *scale, *bias; // where the kernel applies them
  int64_t period;           // of a uniform scale and bias, in rows
  ChainPlan *chain;
} Plan;

// The end of the run of axes from `axis` on that are all in the mask, or all outside it.
static int run_end(const Type *type, unsigned mask, int axis, bool inside) {
  while (axis < type->rank && (type->dims[axis] == 1 || ((mask & BIT(axis)) != 0) == inside))
    axis++;
  return axis;
}

static bool find_shape(const Step *step, Shape *shape) {
  if (step->node->op != OP_NORMALIZE || !step_is_all(step, DTYPE_F32))
    return false;
  const Type *type = &step->operands[INPUT]->type;
  Ints axes = ((const NormalizeAttributes *)step->node->attributes)->axes;
  unsigned mask = 0;
  for (int i = 0; i < axes.count; i++)
    mask |= BIT(axes.items[i] + (axes.items[i] < 0 ? type->rank : 0));
  int begin = run_end(type, mask, 0, false);
  int end = run_end(type, mask, begin, true);
  int group_axis = run_end(type, mask, end, false);
  shape->slabs = slabs_around(type, begin, end);
  shape->row_axis = shape->slabs.inner == 1 ? begin : end;
  shape->group = type_span(type, group_axis, type->rank);
  return run_end(type, mask, group_axis, true) == type->rank && shape->group <= LINES_MOST_COLUMNS;
}

static bool accepts(const Step *step) {
  Shape shape;
  return find_shape(step, &shape);
}

static bool accepts_rows(const Step *step) {
  Shape shape;
  return find_shape(step, &shape) && slabs_follow_rows(shape.slabs, &step->operands[INPUT]->type);
}

// True if the view is absent, or has the type's dimensions from `begin` to `end - 1` and no others.
static bool spans(const View *view, const Type *type, int begin, int end) {
  for (int axis = 0; view && axis < type->rank; axis++)
    if (type_dim(&view->type, axis - type->rank) !=
        (axis >= begin && axis < end ? type->dims[axis] : 1))
      return false;
  return true;
}

static bool kernel_applies_affine(const Step *step, const Shape *shape, Plan *plan) {
  const Type *type = &step->operands[INPUT]->type;
  const View *scale = step->operands[SCALE];
  const View *bias = step->operands[BIAS];
  int row_axis = shape->row_axis;
  if (spans(scale, type, row_axis, type->rank) && spans(bias, type, row_axis, type->rank))
    return true;
  for (int begin = row_axis; shape->slabs.inner == 1 && begin >= 0; begin--) {
    if (spans(scale, type, begin, row_axis) && spans(bias, type, begin, row_axis)) {
      plan->normalization.uniform = true;
      plan->period = type_span(type, begin, row_axis);
      return true;
    }
  }
  return false;
}

static ChainPlan *plan_affine(Step *step, const Machine *machine, Arena *arena) {
  Chain chain = {machine->isa};
  ChainValue operands[2] = {chain_input(step->results[0], NULL)};
  for (int i = SCALE; i <= BIAS; i++) {
    if (!step->operands[i])
      continue;
    operands[1] = chain_input(step->operands[i], NULL);
    operands[0] = chain_add(&chain, i == SCALE ? OP_MUL : OP_ADD, NULL, operands, 2);
  }
  return chain_plan(&chain, step, arena);
}

static Normalization normalization_at(const Plan *plan, int64_t index) {
  Normalization normalization = plan->normalization;
  normalization.scale = plan->scale ? (const float *)plan->scale->data + index : NULL;
  normalization.bias = plan->bias ? (const float *)plan->bias->data + index : NULL;
  return normalization;
}

static void normalize_strip(const void *context, const Lines *lines, int64_t line) {
  const Plan *plan = context;
  Normalization normalization = normalization_at(plan, line % plan->job.slabs.inner);
  plan->kernels->normalize_columns(lines, &normalization);
}

static void normalize_rows(const void *context, const Lines *lines, int64_t first_row) {
  const Plan *plan = context;
  Lines part = *lines;
  part.rows = plan->period > 1 ? 1 : lines->rows;
  for (int64_t row = 0; row < lines->rows; row += part.rows) {
    Normalization normalization = normalization_at(plan, (first_row + row) % plan->period);
    part.source = lines->source + row * lines->source_stride;
    part.target = lines->target + row * lines->target_stride;
    plan->kernels->normalize_rows(&part, &normalization);
  }
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  const NormalizeAttributes *attributes = step->node->attributes;
  Shape shape = {0};
  find_shape(step, &shape);
  Plan *plan = step->state;
  *plan = (Plan){
      .job = {shape.slabs, slabs_row_stride(shape.slabs, step->operands[INPUT]),
              slabs_row_stride(shape.slabs, step->results[0]), .group = shape.group,
              .nanoseconds = ELEMENT_NANOSECONDS,
              .task = shape.slabs.inner == 1 ? normalize_rows : normalize_strip},
      .kernels = ISA_SELECT(line_kernels, machine->isa),
      .normalization = {.epsilon = attributes->epsilon,
                        .rms = attributes->rms,
                        .group = shape.group},
      .period = 1,
  };
  if (kernel_applies_affine(step, &shape, plan)) {
    plan->scale = step->operands[SCALE];
    plan->bias = step->operands[BIAS];
  } else {
    plan->chain = plan_affine(step, machine, arena);
  }
  step->flops = ELEMENT_FLOPS * (double)type_count(&step->results[0]->type);
}

static Status run(const Step *step, const StepContext *context) {
  const Plan *plan = step->state;
  slabs_run(&plan->job, plan, step->operands[INPUT]->data, step->results[0]->data, context->pool);
  if (plan->chain)
    chain_run(plan->chain, context);
  return STATUS_OK;
}

const StepKind normalize_rows_step = {
    "normalize",
    sizeof(Plan),
    {LAYOUT_ROWS},
    LAYOUT_ROWS,
    .overwrites = BIT(INPUT),
    .accepts = accepts_rows,
    .bind = bind,
    .run = run,
};

const StepKind normalize_step = {
    "normalize",        sizeof(Plan), {LAYOUT_DENSE}, LAYOUT_DENSE, .overwrites = BIT(INPUT),
    .accepts = accepts, .bind = bind, .run = run,
};
