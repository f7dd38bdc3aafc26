// reduce and accumulate in the types that the float kernels lack. Across a slab, whole rows are
// combined by an elementwise loop; along a row, each element waits for the one before.
#include "runtime/steps/elementwise/chain.h"
#include "runtime/steps/lines/slabs.h"

#include <math.h>
#include <string.h>

// Writes the running totals of a row, whose first element is its own. Steps count elements; with a
// target step of 0, only the last total stays.
typedef void (*RowScan)(void *target, int64_t target_step, const void *source, int64_t source_step,
                        int64_t count);

#define ROW_SCAN(name, Type, expression)                                                           \
  static void name(void *target, int64_t target_step, const void *source, int64_t source_step,     \
                   int64_t count) {                                                                \
    Type a = *(Type *)target = *(const Type *)source;                                              \
    for (int64_t i = 1; i < count; i++) {                                                          \
      Type b = ((const Type *)source)[i * source_step];                                            \
      ((Type *)target)[i * target_step] = a = (expression);                                        \
    }                                                                                              \
  }

// Integer sums and products are unsigned, so that they wrap.
#define ROW_SCANS(id, Type, Wrapping, is_nan)                                                      \
  ROW_SCAN(sum_##id, Wrapping, a + b)                                                              \
  ROW_SCAN(product_##id, Wrapping, (a * b))                                                        \
  ROW_SCAN(max_##id, Type, b > a || (is_nan) ? b : a)                                              \
  ROW_SCAN(min_##id, Type, b < a || (is_nan) ? b : a)
ROW_SCANS(I32, int32_t, uint32_t, false)
ROW_SCANS(I64, int64_t, uint64_t, false)
ROW_SCANS(F64, double, double, isnan(b))
ROW_SCAN(any, uint8_t, (a | b) != 0)
ROW_SCAN(all, uint8_t, (a != 0) & (b != 0))

typedef void (*RowSum)(void *target, const void *source, int64_t count);

// A whole sum may be taken in any order.
#define ROW_SUM(name, Type)                                                                        \
  static void name(void *target, const void *source, int64_t count) {                              \
    typedef Type Part __attribute__((vector_size(16), aligned(sizeof(Type)), may_alias));          \
    const int64_t lanes = sizeof(Part) / sizeof(Type);                                             \
    const Type *row = source;                                                                      \
    Part even = {0}, odd = {0};                                                                    \
    for (; count >= 2 * lanes; count -= 2 * lanes, row += 2 * lanes) {                             \
      even += *(const Part *)row;                                                                  \
      odd += *(const Part *)(row + lanes);                                                         \
    }                                                                                              \
    Type total = 0;                                                                                \
    for (int64_t i = 0; i < count; i++)                                                            \
      total += row[i];                                                                             \
    for (int64_t i = 0; i < lanes; i++)                                                            \
      total += (even + odd)[i];                                                                    \
    *(Type *)target = total;                                                                       \
  }
ROW_SUM(total_I32, uint32_t)
ROW_SUM(total_I64, uint64_t)
ROW_SUM(total_F64, double)

#define SCAN_ROW(id)                                                                               \
  [DTYPE_##id] = {[REDUCE_SUM] = sum_##id,                                                         \
                  [REDUCE_PRODUCT] = product_##id,                                                 \
                  [REDUCE_MAX] = max_##id,                                                         \
                  [REDUCE_MIN] = min_##id}

static const RowScan row_scans[DTYPE_COUNT][REDUCE_MIN + 1] = {
    SCAN_ROW(I32), SCAN_ROW(I64),
    SCAN_ROW(F64), [DTYPE_BOOL] = {[REDUCE_MAX] = any, [REDUCE_MIN] = all}};

typedef struct {
  RowScan along;
  RowSum sum; // used instead by a reduce, if set
  ElementLoop across;
  int64_t size;
  Slabs stages[SLABS_MOST_STAGES]; // of a reduce
  int stage_count;
} Scan;

static Reduction reduction_of(const Node *node) {
  return node->op == OP_REDUCE ? ((const ReduceAttributes *)node->attributes)->reduction
                               : ((const AccumulateAttributes *)node->attributes)->reduction;
}

static bool accepts(const Step *step) {
  const Node *node = step->node;
  if (node->op != OP_REDUCE && node->op != OP_ACCUMULATE)
    return false;
  const Type *x = &step->operands[0]->type;
  return row_scans[x->dtype][reduction_of(node)] && type_count(x) > 0;
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  static const Op numeric[] = {[REDUCE_SUM] = OP_ADD,
                               [REDUCE_PRODUCT] = OP_MUL,
                               [REDUCE_MAX] = OP_MAX,
                               [REDUCE_MIN] = OP_MIN};
  Scan *scan = step->state;
  DType dtype = step->operands[0]->type.dtype;
  Reduction reduction = reduction_of(step->node);
  Op logical = reduction == REDUCE_MAX ? OP_OR : OP_AND;
  scan->along = row_scans[dtype][reduction];
  if (step->node->op == OP_REDUCE && reduction == REDUCE_SUM)
    scan->sum = dtype == DTYPE_F64 ? total_F64 : dtype == DTYPE_I64 ? total_I64 : total_I32;
  scan->across =
      element_loop(machine->isa, dtype == DTYPE_BOOL ? logical : numeric[reduction], dtype);
  scan->size = (int64_t)dtype_size(dtype);
  if (step->node->op == OP_REDUCE)
    scan->stage_count = slabs_of_reduce(step, scan->stages);
  for (int i = 0; i + 1 < scan->stage_count; i++)
    step->scratch_size += (size_t)(scan->stages[i].outer * scan->stages[i].inner * scan->size);
  step->flops = (double)type_count(&step->operands[0]->type);
}

// Over `count` rows of `inner` elements. Steps count rows.
static void scan_slab(const Scan *scan, char *target, int64_t target_step, const char *source,
                      int64_t source_step, int64_t count, int64_t inner) {
  if (inner == 1) {
    scan->along(target, target_step, source, source_step, count);
    return;
  }
  int64_t row = inner * scan->size;
  memcpy(target, source, (size_t)row);
  for (int64_t i = 1; i < count; i++, target += target_step * row) {
    source += source_step * row;
    scan->across(target + target_step * row, target, source, source, inner);
  }
}

static void reduce(const Step *step, char *scratch) {
  const Scan *scan = step->state;
  const char *source = step->operands[0]->data;
  for (int i = 0; i < scan->stage_count; i++) {
    Slabs slabs = scan->stages[i];
    int64_t row = slabs.inner * scan->size;
    char *target = i + 1 < scan->stage_count ? scratch : step->results[0]->data;
    for (int64_t slab = 0; slab < slabs.outer; slab++)
      if (scan->sum && slabs.inner == 1)
        scan->sum(target + slab * row, source + slab * slabs.length * row, slabs.length);
      else
        scan_slab(scan, target + slab * row, 0, source + slab * slabs.length * row, 1, slabs.length,
                  slabs.inner);
    source = target;
    scratch = target + slabs.outer * row;
  }
}

static Status accumulate(const Step *step) {
  const Scan *scan = step->state;
  const AccumulateAttributes *attributes = step->node->attributes;
  const View *x = step->operands[0];
  Slabs slabs;
  TRY(slabs_of_accumulate(step, &slabs));
  int64_t row = slabs.inner * scan->size;
  int64_t direction = attributes->reverse ? -1 : 1;
  for (int64_t slab = 0; slab < slabs.outer; slab++) {
    int64_t first = (slab * slabs.length + (attributes->reverse ? slabs.length - 1 : 0)) * row;
    char *target = (char *)step->results[0]->data + first;
    for (int64_t i = 0; attributes->exclusive && i < slabs.inner; i++)
      element_set_int(x->type.dtype, target, i, attributes->reduction == REDUCE_PRODUCT);
    if (slabs.length > attributes->exclusive)
      scan_slab(scan, target + attributes->exclusive * direction * row, direction,
                (char *)x->data + first, direction, slabs.length - attributes->exclusive,
                slabs.inner);
  }
  return STATUS_OK;
}

static Status run(const Step *step, const StepContext *context) {
  if (step->node->op == OP_ACCUMULATE)
    return accumulate(step);
  reduce(step, context->scratch);
  return STATUS_OK;
}

const StepKind scan_step = {"scan", sizeof(Scan), .accepts = accepts, .bind = bind, .run = run};
