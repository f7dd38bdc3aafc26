// reduce, as one stage for each run of neighbouring axes, outermost first.
#include "kernels/cpu/window/span.h"
#include "runtime/steps/lines/slabs.h"

#define ELEMENT_NANOSECONDS 0.08
// Tall slabs are first folded in parts, so that each thread reads the rows that it wrote in the
// step before. The parts do not depend on the thread count.
#define MOST_PARTS 32
#define SHORTEST_PART 40

typedef struct Stage {
  SlabJob job;
  const LineKernels *kernels;
  Fold fold;
  double scale;
  int64_t offset; // of its result in the scratch space
} Stage;

typedef struct Plan {
  Stage stages[SLABS_MOST_STAGES];
  int count;
  Stage tall;    // all of the first stage's input, if that is folded in parts
  int64_t parts; // in each slab; their results start the scratch space
} Plan;

// Returns the number of stages, or 0 if the step is not for these kernels.
static int find_stages(const Step *step, Slabs *stages) {
  if (step->node->op != OP_REDUCE)
    return 0;
  const Type *type = &step->operands[0]->type;
  return type->dtype == DTYPE_F32 && type_count(type) > 0 ? slabs_of_reduce(step, stages) : 0;
}

static bool accepts(const Step *step) {
  Slabs stages[SLABS_MOST_STAGES];
  return find_stages(step, stages) > 0;
}

static bool accepts_rows(const Step *step) {
  Slabs stages[SLABS_MOST_STAGES];
  return find_stages(step, stages) > 0 && slabs_follow_rows(stages[0], &step->operands[0]->type);
}

static void fold_lines(const void *context, const Lines *lines, int64_t line) {
  (void)line;
  const Stage *stage = context;
  const LineKernels *kernels = stage->kernels;
  (stage->job.slabs.inner == 1 ? kernels->fold_rows : kernels->fold_columns)(lines, stage->fold,
                                                                             stage->scale);
}

// Leaves the first stage only the parts' results.
static void plan_parts(Plan *plan) {
  Stage *first = &plan->stages[0];
  Slabs slabs = first->job.slabs;
  plan->parts = 1;
  while (slabs.inner > 1 && first->fold != FOLD_PRODUCT &&
         2 * plan->parts * slabs.outer <= MOST_PARTS &&
         2 * plan->parts * SHORTEST_PART <= slabs.length)
    plan->parts *= 2;
  if (plan->parts == 1)
    return;
  plan->tall = *first;
  first->job.slabs.length = plan->parts;
  first->job.source_stride = slabs.inner;
  first->scale = 1;
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  static const Fold folds[] = {[REDUCE_SUM] = FOLD_SUM,
                               [REDUCE_MEAN] = FOLD_SUM,
                               [REDUCE_PRODUCT] = FOLD_PRODUCT,
                               [REDUCE_MAX] = FOLD_MAX,
                               [REDUCE_MIN] = FOLD_MIN};
  Reduction reduction = ((const ReduceAttributes *)step->node->attributes)->reduction;
  Plan *plan = step->state;
  Slabs stages[SLABS_MOST_STAGES];
  plan->count = find_stages(step, stages);
  int64_t offset = 0;
  for (int i = 0; i < plan->count; i++) {
    Slabs slabs = stages[i];
    int64_t stride = slabs_row_stride(slabs, i == 0 ? step->operands[0] : NULL);
    plan->stages[i] = (Stage){
        .job = {slabs, stride, .folds = true, .nanoseconds = ELEMENT_NANOSECONDS,
                .task = fold_lines},
        .kernels = ISA_SELECT(line_kernels, machine->isa),
        .fold = folds[reduction],
        .scale = reduction == REDUCE_MEAN ? 1 / (double)slabs.length : 1,
    };
    if (i == 0) {
      plan_parts(plan);
      offset = plan->parts > 1 ? slabs.outer * plan->parts * slabs.inner : 0;
    }
    plan->stages[i].offset = offset;
    step->scratch_size = (size_t)offset * sizeof(float);
    offset += slabs.outer * slabs.inner;
  }
  step->flops = (double)type_count(&step->operands[0]->type);
}

typedef struct {
  const Plan *plan;
  const float *source;
  float *target;
} Parts;

static void fold_parts(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const Parts *job = context;
  const Stage *tall = &job->plan->tall;
  Slabs slabs = tall->job.slabs;
  for (int64_t part = begin; part < end; part++) {
    Span rows = span_part(slabs.length, part, job->plan->parts);
    for (int64_t column = 0; column < slabs.inner; column += LINES_MOST_COLUMNS)
      fold_lines(tall,
                 &(Lines){job->source + rows.begin * tall->job.source_stride + column,
                          job->target + part * slabs.inner + column, span_length(rows),
                          min_int(slabs.inner - column, LINES_MOST_COLUMNS),
                          tall->job.source_stride},
                 0);
  }
}

static Status run(const Step *step, const StepContext *context) {
  const Plan *plan = step->state;
  const float *source = step->operands[0]->data;
  if (plan->parts > 1) {
    Slabs slabs = plan->tall.job.slabs;
    double nanoseconds = (double)(slabs.length * slabs.inner) * ELEMENT_NANOSECONDS;
    pool_for_ranges(context->pool, slabs.outer * plan->parts, nanoseconds / (double)plan->parts,
                    fold_parts, &(Parts){plan, source, context->scratch});
    source = context->scratch;
  }
  for (int i = 0; i < plan->count; i++) {
    const Stage *stage = &plan->stages[i];
    float *target =
        i + 1 < plan->count ? (float *)context->scratch + stage->offset : step->results[0]->data;
    slabs_run(&stage->job, stage, source, target, context->pool);
    source = target;
  }
  return STATUS_OK;
}

const StepKind reduce_rows_step = {
    "reduce", sizeof(Plan), {LAYOUT_ROWS}, .accepts = accepts_rows, .bind = bind, .run = run,
};

const StepKind reduce_step = {
    "reduce", sizeof(Plan), {LAYOUT_DENSE}, .accepts = accepts, .bind = bind, .run = run,
};
