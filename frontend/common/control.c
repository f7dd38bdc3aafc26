#include "frontend/common/control.h"

#include "frontend/common/shapes.h"
#include "ir/regions.h"

static Value **new_values(const Builder *builder, int count) {
  return ARENA_ARRAY(builder->module->arena, Value *, (size_t)count);
}

static void fill_region(Builder *builder, Graph *region, RegionFiller fill, void *context,
                        int count) {
  Builder inner = builder_at_end(region, builder->fold);
  inner.origin = builder->origin;
  Value **results = new_values(builder, count);
  fill(context, &inner, region->parameters, results);
  graph_set_results(region, results, count);
  if (!builder->error)
    builder->error = inner.error;
}

// Forgets whatever of a carried type the body does not keep. True if there was something.
static bool widen(Type *type, const Type *next) {
  bool changed = type->rank != RANK_UNKNOWN && type->rank != next->rank;
  if (changed)
    type->rank = RANK_UNKNOWN;
  return changed;
}

static Graph *build_body(Builder *builder, const Loop *loop) {
  Type *types = ARENA_ARRAY(builder->module->arena, Type, (size_t)loop->carried_count);
  for (int i = 0; i < loop->carried_count; i++) {
    types[i] = loop->carried[i]->type;
    types[i].vacant = false;
    for (int axis = 0; axis < types[i].rank; axis++)
      types[i].dims[axis] = DIM_UNKNOWN;
  }
  for (;;) {
    Graph *region = graph_create(builder->module);
    graph_add_parameter(region, &(Type){.dtype = DTYPE_I64}, NULL);
    for (int i = 0; i < loop->carried_count; i++)
      graph_add_parameter(region, &types[i], NULL);
    fill_region(builder, region, loop->body, loop->context,
                1 + loop->carried_count + loop->scanned_count);
    bool changed = false;
    for (int i = 0; i < loop->carried_count && !builder->error; i++)
      changed |= widen(&types[i], &region->yield->operands[1 + i]->type);
    if (!changed)
      return region;
    region_clear(region);
  }
}

static void finish_loop(Builder *builder, const Loop *loop, Graph *body, Value **results) {
  Value **operands = new_values(builder, LOOP_FIRST_CARRIED + loop->carried_count);
  operands[LOOP_COUNT] = loop->count;
  operands[LOOP_CONDITION] = loop->condition;
  for (int i = 0; i < loop->carried_count; i++)
    operands[LOOP_FIRST_CARRIED + i] = loop->carried[i];
  build_with_regions(builder, OP_LOOP, body, NULL, operands,
                     LOOP_FIRST_CARRIED + loop->carried_count, results,
                     loop->carried_count + loop->scanned_count);
}

void build_loop(Builder *builder, const Loop *loop, Value **results) {
  finish_loop(builder, loop, build_body(builder, loop), results);
}

// Every value is taken to be invariant until the body is seen to change it.
typedef struct {
  RegionFiller condition, body;
  void *context;
  Value *const *initial;
  int count;
  bool *carried, *changed;
} While;

static Value *build_truth(const While *loop, Builder *builder, Value *const *values) {
  Value *truth = NULL;
  loop->condition(loop->context, builder, values, &truth);
  return build_cast(builder, build_as_scalar(builder, truth), DTYPE_BOOL);
}

// All of the loop's values, given those that are carried.
static void with_invariants(const While *loop, Value *const *carried, Value **values) {
  for (int i = 0, next = 0; i < loop->count; i++)
    values[i] = loop->carried[i] ? carried[next++] : loop->initial[i];
}

static void build_iteration(void *context, Builder *inner, Value *const *arguments,
                            Value **results) {
  While *loop = context;
  Value **before = new_values(inner, loop->count);
  Value **after = new_values(inner, loop->count);
  with_invariants(loop, arguments + 1, before);
  loop->body(loop->context, inner, before, after);
  results[0] = build_truth(loop, inner, after);
  for (int i = 0, next = 1; i < loop->count; i++) {
    loop->changed[i] = after[i] != before[i];
    if (loop->carried[i])
      results[next++] = after[i];
  }
}

// Carries whatever the last body changed. False if that is nothing new.
static bool carry_changed(While *source, Loop *loop, Value **carried) {
  int before = loop->carried_count;
  loop->carried_count = 0;
  for (int i = 0; i < source->count; i++) {
    source->carried[i] = source->carried[i] || source->changed[i];
    if (source->carried[i])
      carried[loop->carried_count++] = source->initial[i];
  }
  return loop->carried_count > before;
}

void build_while(Builder *builder, RegionFiller condition, RegionFiller body, void *context,
                 Value *const *initial, int count, Value **results) {
  Arena *arena = builder->module->arena;
  While source = {condition,
                  body,
                  context,
                  initial,
                  count,
                  ARENA_ARRAY(arena, bool, (size_t)count),
                  ARENA_ARRAY(arena, bool, (size_t)count)};
  Value **carried = new_values(builder, count);
  Loop loop = {.condition = build_truth(&source, builder, initial),
               .carried = carried,
               .body = build_iteration,
               .context = &source};
  Graph *region = build_body(builder, &loop);
  while (!builder->error && carry_changed(&source, &loop, carried)) {
    region_clear(region);
    region = build_body(builder, &loop);
  }
  Value **last = new_values(builder, count);
  finish_loop(builder, &loop, region, last);
  with_invariants(&source, last, results);
}

void build_if(Builder *builder, Value *condition, RegionFiller fill, void *then_context,
              void *else_context, Value **results, int count) {
  double known;
  if (value_scalar(condition, &known)) {
    fill(known != 0 ? then_context : else_context, builder, NULL, results);
    return;
  }
  condition = build_cast(builder, build_as_scalar(builder, condition), DTYPE_BOOL);
  Graph *regions[] = {graph_create(builder->module), graph_create(builder->module)};
  fill_region(builder, regions[IF_THEN], fill, then_context, count);
  fill_region(builder, regions[IF_ELSE], fill, else_context, count);
  build_with_regions(builder, OP_IF, regions[IF_THEN], regions[IF_ELSE], &condition, 1, results,
                     count);
}
