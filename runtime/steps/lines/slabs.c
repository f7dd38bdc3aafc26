#include "runtime/steps/lines/slabs.h"

#define LINE_NANOSECONDS 5
// Threads that share a slab each get whole cache lines of its rows.
#define CACHE_LINE_FLOATS 16

Slabs slabs_around(const Type *type, int begin, int end) {
  return (Slabs){type_span(type, 0, begin), type_span(type, begin, end),
                 type_span(type, end, type->rank)};
}

Slabs slabs_along(const Type *type, int64_t axis) {
  int begin = (int)(axis < 0 ? axis + type->rank : axis);
  return slabs_around(type, begin, begin + 1);
}

static int64_t row_length(Slabs slabs) {
  return slabs.inner == 1 ? slabs.length : slabs.inner;
}

bool slabs_follow_rows(Slabs slabs, const Type *type) {
  return row_length(slabs) == type_dim(type, -1);
}

int64_t slabs_row_stride(Slabs slabs, const View *view) {
  return view && slabs_follow_rows(slabs, &view->type) ? view_row_stride(view) : row_length(slabs);
}

typedef struct Sweep {
  const SlabJob *job;
  const void *context;
  const float *source;
  float *target;
  int64_t strip_columns, strips;
} Sweep;

static float *target_at(const Sweep *sweep, int64_t offset) {
  return sweep->target ? sweep->target + offset : NULL;
}

static void run_rows(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const Sweep *sweep = context;
  const SlabJob *job = sweep->job;
  int64_t target_stride = job->folds ? 1 : job->target_stride;
  Lines lines = {sweep->source + begin * job->source_stride,
                 target_at(sweep, begin * target_stride),
                 end - begin,
                 job->slabs.length,
                 job->source_stride,
                 target_stride};
  job->task(sweep->context, &lines, begin);
}

static void run_strips(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const Sweep *sweep = context;
  const SlabJob *job = sweep->job;
  Slabs slabs = job->slabs;
  for (int64_t i = begin; i < end; i++) {
    int64_t slab = i / sweep->strips;
    int64_t column = i % sweep->strips * sweep->strip_columns;
    int64_t slab_stride = job->folds ? slabs.inner : slabs.length * job->target_stride;
    Lines lines = {sweep->source + slab * slabs.length * job->source_stride + column,
                   target_at(sweep, slab * slab_stride + column),
                   slabs.length,
                   min_int(sweep->strip_columns, slabs.inner - column),
                   job->source_stride,
                   job->target_stride};
    job->task(sweep->context, &lines, slab * slabs.inner + column);
  }
}

void slabs_run(const SlabJob *job, const void *context, const float *source, float *target,
               Pool *pool) {
  Slabs slabs = job->slabs;
  Sweep sweep = {job, context, source, target};
  double line_nanoseconds = (double)slabs.length * job->nanoseconds;
  if (slabs.inner == 1) {
    pool_for_ranges(pool, slabs.outer, line_nanoseconds + LINE_NANOSECONDS, run_rows, &sweep);
    return;
  }
  int threads = pool_threads(pool);
  double nanoseconds = line_nanoseconds * (double)(slabs.outer * slabs.inner);
  int64_t strips = divide_up(pool_task_count(threads, nanoseconds, threads), slabs.outer);
  strips = round_up(divide_up(slabs.inner, LINES_MOST_COLUMNS), strips);
  int64_t group = max_int(job->group, 1);
  int64_t columns = round_up(round_up(divide_up(slabs.inner, strips), CACHE_LINE_FLOATS), group);
  sweep.strip_columns = min_int(columns, LINES_MOST_COLUMNS / group * group);
  sweep.strips = divide_up(slabs.inner, sweep.strip_columns);
  pool_for_ranges(pool, slabs.outer * sweep.strips,
                  nanoseconds / (double)(slabs.outer * sweep.strips), run_strips, &sweep);
}

int slabs_of_reduce(const Step *step, Slabs *stages) {
  Type type = step->operands[0]->type;
  unsigned axes = 0;
  status_free(reduce_axes(step->inference, &axes)); // the shape rule has accepted them
  int count = 0;
  for (int begin = 0; begin < type.rank; begin++) {
    if (!(axes & BIT(begin)) || type.dims[begin] == 1)
      continue;
    int end = begin;
    while (end < type.rank && ((axes & BIT(end)) || type.dims[end] == 1))
      end++;
    stages[count++] = slabs_around(&type, begin, end);
    for (int axis = begin; axis < end; axis++)
      type.dims[axis] = 1;
  }
  if (count == 0)
    stages[count++] = (Slabs){1, 1, type_count(&type)};
  return count;
}

Status slabs_of_accumulate(const Step *step, Slabs *slabs) {
  const Type *x = &step->operands[0]->type;
  const View *given = step->operands[1];
  int axis;
  TRY(axis_resolve(element_get_int(given->type.dtype, given->data, 0), x->rank, &axis));
  *slabs = slabs_along(x, axis);
  return STATUS_OK;
}
