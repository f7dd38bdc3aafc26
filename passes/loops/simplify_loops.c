// Brings loops over a sequence into one form: counted, reading by the number of the iteration, and
// scanning their outputs.
//
//   _, l = loop(_, 0 < n, 0, list()) (_, i, l) {            y = loop(n) (i) {
//     v = f(list_get(list_unstack(x), i))             =>      yield true, f(gather(x, i))
//     yield i + 1 < n, i + 1, list_insert(l, v) }           }
//   y = list_stack(l)
#include "interp/fold.h"
#include "ir/infer.h"
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/loops/index.h"
#include "passes/loops/scans.h"
#include "passes/passes.h"

#define MOST_BOUNDS 4

static bool is_increment(const Value *next, const Value *counter) {
  const Node *add = value_producer(next, OP_ADD);
  for (int i = 0; add && i < 2; i++)
    if (add->operands[i] == counter && is_filled_with(add->operands[!i], 1))
      return type_same_shape(&next->type, &counter->type);
  return false;
}

// A carried counter that starts at a constant becomes a function of the iteration.
static void derive_counters(Builder *builder, const Node *loop) {
  Graph *body = loop->regions[0];
  for (int slot = 0; slot < loop->operand_count - LOOP_FIRST_CARRIED; slot++) {
    Value *initial = loop->operands[LOOP_FIRST_CARRIED + slot];
    Value *counter = body->parameters[1 + slot];
    if (!is_plain_constant(initial) || !dtype_is_integer(initial->type.dtype) ||
        type_count(&initial->type) != 1 || !is_increment(body->yield->operands[1 + slot], counter))
      continue;
    Builder inner = builder_before(body->first, fold_node);
    Value *derived = build_cast(&inner, body->parameters[0], initial->type.dtype);
    if (initial->type.rank || !is_filled_with(initial, 0))
      derived = build_binary(&inner, OP_ADD, derived, initial);
    if (!builder_check(builder, builder_finish(&inner)))
      return;
    counter->name = NULL;
    value_replace(counter, derived);
  }
}

// The loop goes on while the number of the next iteration plus `offset` is below `limit`.
typedef struct {
  Value *limit;
  int64_t offset;
} Bound;

typedef struct {
  Bound items[MOST_BOUNDS];
  int count;
} Bounds;

// True if the condition holds just when all of some bounds do.
static bool read_bounds(const Graph *body, const Value *condition, Bounds *bounds, int depth) {
  if (is_filled_with(condition, 1))
    return true;
  const Node *node = condition->node;
  if (!node || depth > MOST_BOUNDS || type_count(&condition->type) != 1)
    return false;
  if (op_has(node->op, TRAIT_RESHAPES))
    return read_bounds(body, node->operands[0], bounds, depth + 1);
  if (node->op == OP_AND)
    return read_bounds(body, node->operands[0], bounds, depth + 1) &&
           read_bounds(body, node->operands[1], bounds, depth + 1);
  LoopIndex index;
  if (node->op != OP_LESS || bounds->count == MOST_BOUNDS ||
      value_graph(node->operands[1]) == body || !loop_index(body, node->operands[0], 0, &index) ||
      !index.advances || index.offset < 0 || index.offset > INT32_MAX)
    return false;
  bounds->items[bounds->count++] = (Bound){node->operands[1], index.offset - 1};
  return true;
}

// True if the condition is just the bound's test for iteration 0.
static bool tests_first_iteration(const Value *condition, const Bound *bound) {
  while (condition && condition->node && op_has(condition->node->op, TRAIT_RESHAPES))
    condition = condition->node->operands[0];
  const Node *less = value_producer(condition, OP_LESS);
  return less && less->operands[1] == bound->limit &&
         is_filled_with(less->operands[0], (double)bound->offset);
}

// True if a condition that is a conjunction tests no more than the bounds do for iteration 0.
// `tested` gets a bit for each bound that it does test.
static bool read_first_tests(const Value *condition, const Bounds *bounds, unsigned *tested,
                             int depth) {
  if (!condition || is_filled_with(condition, 1))
    return true;
  const Node *both = value_producer(condition, OP_AND);
  if (both && depth < MOST_BOUNDS)
    return read_first_tests(both->operands[0], bounds, tested, depth + 1) &&
           read_first_tests(both->operands[1], bounds, tested, depth + 1);
  for (int i = 0; i < bounds->count; i++)
    if (tests_first_iteration(condition, &bounds->items[i])) {
      *tested |= BIT(i);
      return true;
    }
  return false;
}

static bool is_same_number(const Value *a, const Value *b) {
  return a->elements && b->elements && dim_same(a->elements[0], b->elements[0]);
}

// True if `a` is certainly no more than `b`. TensorFlow bounds a loop by both n and max(n, 1).
static bool is_at_most(const Value *a, Value *b) {
  double number;
  if (is_same_number(a, b) || (value_scalar(b, &number) && number >= (double)MAX_ELEMENTS))
    return true;
  const Node *cast = value_producer(b, OP_CAST);
  const Node *max = value_producer(cast ? cast->operands[0] : b, OP_MAX);
  return max && (is_same_number(a, max->operands[0]) || is_same_number(a, max->operands[1]));
}

static Value *build_smaller(Builder *builder, Value *a, Value *b) {
  if (!a || is_at_most(b, a))
    return b;
  return is_at_most(a, b) ? a : build_binary(builder, OP_MIN, a, b);
}

static Value *build_count(Builder *builder, const Node *loop, const Bounds *bounds) {
  Value *condition = loop->operands[LOOP_CONDITION];
  unsigned tested = 0;
  bool is_covered = read_first_tests(condition, bounds, &tested, 0);
  Value *count = loop->operands[LOOP_COUNT];
  count = count ? build_plain_integer(builder, count) : NULL;
  for (int i = 0; i < bounds->count; i++) {
    const Bound *bound = &bounds->items[i];
    Value *limit = build_plain_integer(builder, bound->limit);
    // The body runs once before it tests a bound, unless the loop's own condition has.
    if (bound->offset || !(tested & BIT(i)))
      limit =
          build_with_scalar(builder, OP_MAX, limit, (double)(bound->offset + !(tested & BIT(i))));
    if (bound->offset)
      limit = build_with_scalar(builder, OP_SUB, limit, (double)bound->offset);
    count = build_smaller(builder, count, limit);
  }
  if (is_covered)
    return count;
  return BUILD(builder, OP_SELECT, NULL, build_reshape(builder, condition, (Ints){0}), count,
               build_int(builder, 0));
}

static void count_iterations(Builder *builder, Node *loop) {
  Graph *body = loop->regions[0];
  Bounds bounds = {0};
  if (is_counted_loop(loop) || !read_bounds(body, body->yield->operands[0], &bounds, 0) ||
      (!bounds.count && !loop->operands[LOOP_COUNT]))
    return;
  node_set_operand(loop, LOOP_COUNT, build_count(builder, loop, &bounds));
  node_set_operand(loop, LOOP_CONDITION, NULL);
  node_set_operand(body->yield, 0, build_scalar(builder, DTYPE_BOOL, 1));
}

// list_get or list_length of a tensor's slices.
static bool read_unstacked(Builder *builder, Node *node) {
  const Node *unstack = value_producer(node->operands[0], OP_LIST_UNSTACK);
  if (!unstack || unstack->operands[1])
    return false;
  const ListUnstackAttributes *attributes = unstack->attributes;
  Value *whole = unstack->operands[0];
  if (node->op == OP_LIST_LENGTH)
    return replace_result(
        node, build_plain_integer(builder, build_dim(builder, whole, attributes->axis)));
  Value *index = node->operands[1];
  if (index->type.rank != attributes->keep_dims)
    index = build_reshape(builder, index, attributes->keep_dims ? INTS(1) : (Ints){0});
  return replace_result(
      node, BUILD(builder, OP_GATHER, &(GatherAttributes){.axis = attributes->axis}, whole, index));
}

static bool simplify_loop(Builder *builder, Node *node, void *context) {
  (void)context;
  if (node->op == OP_LIST_GET || node->op == OP_LIST_LENGTH)
    return read_unstacked(builder, node);
  if (node->op != OP_LOOP)
    return false;
  derive_counters(builder, node);
  count_iterations(builder, node);
  return builder_check(builder, node_infer_with_regions(node)) && is_counted_loop(node) &&
         scan_filled_values(builder, node);
}

Status simplify_loops(Module *module, const PassOptions *options) {
  int node_count = module->node_count;
  TRY(rewrite_module(module, simplify_loop, NULL));
  if (module->node_count == node_count)
    return STATUS_OK;
  // The lengths of scanned results are now known, and with them what was computed from those.
  TRY(fold_constants(module, options));
  return simplify(module, options);
}
