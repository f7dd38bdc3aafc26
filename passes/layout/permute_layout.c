// Sinks and cancels the transposes that frontends put around channels-last operators.
//
//   a = conv(transpose(x))                    a = conv(transpose(x))
//   b = relu(transpose(a))           =>       b = relu(a)
//   c = conv(transpose(b))                    c = conv(b)
//
// search.c chooses the nodes to move; plan.c knows how each operator moves.
#include "passes/cleanup/simplify.h"
#include "passes/common/query.h"
#include "passes/layout/search.h"
#include "passes/passes.h"

// [N, C, spatial...] as [N, groups, C / groups, spatial...].
static Value *build_split_channels(Builder *builder, Value *x, int64_t groups) {
  Value *entries[MAX_RANK];
  int count = 0;
  for (int axis = 0; axis < x->type.rank; axis++)
    entries[count++] = axis == 1 ? build_ints(builder, INTS(groups, x->type.dims[1] / groups))
                                 : build_dim(builder, x, axis);
  return build_binary(builder, OP_RESHAPE, x, build_concat(builder, entries, count, 0));
}

// Group norm is spelled as a norm over the last axis of [N, groups, rest], which mixes channels
// with pixels. Kept apart, they can stand in any order.
static bool spread_group_norm(Builder *builder, Node *node, void *context) {
  (void)context;
  const Node *flatten =
      node->op == OP_NORMALIZE ? value_producer(node->operands[0], OP_RESHAPE) : NULL;
  if (!flatten || node->operands[1] || node->operands[2])
    return false;
  NormalizeAttributes norm = *(const NormalizeAttributes *)node->attributes;
  Value *x = flatten->operands[0];
  const Type *flat = &node->operands[0]->type;
  const Node *restore = value_only_user(node->results[0]);
  if (flat->rank != 3 || !ints_equal(norm.axes, INTS(2)) || x->type.rank < 3 ||
      x->type.rank == MAX_RANK || !dim_same(flat->dims[0], x->type.dims[0]) || flat->dims[1] < 1 ||
      x->type.dims[1] < 1 || x->type.dims[1] % flat->dims[1] || !restore ||
      restore->op != OP_RESHAPE || restore->results[0]->type.rank != x->type.rank)
    return false;
  Order axes = order_identity(x->type.rank + 1);
  norm.axes = (Ints){axes.axes + 2, axes.rank - 2};
  Value *spread = build_split_channels(builder, x, flat->dims[1]);
  Value *normalized = build_on_input(builder, node, &norm, spread);
  Value *merged = build_binary(builder, OP_RESHAPE, normalized, build_unary(builder, OP_SHAPE, x));
  return replace_result(node, build_on_input(builder, flatten, NULL, merged));
}

static bool prepare(Builder *builder, Node *node, void *context) {
  return simplify_movement(builder, node) || spread_group_norm(builder, node, context);
}

typedef struct {
  const LayoutPlan **by_node;
  int count;
} Plans;

static bool follow_plan(Builder *builder, Node *node, void *context) {
  const Plans *plans = context;
  if (node->id >= plans->count || !plans->by_node[node->id])
    return (node->op == OP_TRANSPOSE || node->op == OP_SHAPE) && simplify_movement(builder, node);
  const LayoutPlan *plan = plans->by_node[node->id];
  Value **results = ARENA_ARRAY(builder->module->arena, Value *, (size_t)node->result_count);
  layout_build(builder, node, plan, results);
  Order back = order_inverse(&plan->results);
  for (int i = 0; i < node->result_count; i++)
    results[i] = build_ordered(builder, results[i], &back);
  return replace_results(node, results);
}

// The coarsest dimensions of which those of both static shapes are products, without any of 1.
static bool common_factors(const Type *a, const Type *b, Type *factors) {
  *factors = (Type){.dtype = a->dtype};
  int64_t left_of_a = 1;
  int64_t left_of_b = 1;
  for (int i = 0, j = 0;;) {
    while (left_of_a == 1 && i < a->rank)
      left_of_a = a->dims[i++];
    while (left_of_b == 1 && j < b->rank)
      left_of_b = b->dims[j++];
    int64_t factor = min_int(left_of_a, left_of_b);
    if (factor <= 1 || left_of_a % factor || left_of_b % factor || factors->rank == MAX_RANK)
      return factor == 1;
    factors->dims[factors->rank++] = factor;
    left_of_a /= factor;
    left_of_b /= factor;
  }
}

// A transpose of `shape` as one of its factors.
static Order order_of_factors(const Order *order, const Type *shape, const Type *factors) {
  int firsts[MAX_RANK + 1] = {0};
  for (int axis = 0, next = 0; axis < shape->rank; axis++) {
    for (int64_t left = shape->dims[axis]; left > 1;)
      left /= factors->dims[next++];
    firsts[axis + 1] = next;
  }
  Order fine = {0};
  for (int i = 0; i < order->rank; i++)
    for (int factor = firsts[order->axes[i]]; factor < firsts[order->axes[i] + 1]; factor++)
      fine.axes[fine.rank++] = factor;
  return fine;
}

// transpose(reshape(transpose(x))) copies twice; on dimensions fine enough for both, once will do.
static bool merge_transposes_across_reshape(Builder *builder, Node *node) {
  Order first;
  Order second;
  const Node *reshape = node_as_order(node, &second) ? private_producer(node->operands[0]) : NULL;
  if (!reshape || !op_has(reshape->op, TRAIT_RESHAPES) ||
      !node_as_order(private_producer(reshape->operands[0]), &first))
    return false;
  const Type *before = &reshape->operands[0]->type;
  const Type *after = &reshape->results[0]->type;
  Type factors;
  if (!type_is_static(before) || !type_is_static(after) || !common_factors(before, after, &factors))
    return false;
  Order back = order_inverse(&first);
  Order fine_back = order_of_factors(&back, before, &factors);
  Order fine_first = order_inverse(&fine_back);
  Order fine_second = order_of_factors(&second, after, &factors);
  Order both = order_compose(&fine_first, &fine_second);
  Type source = order_apply(&fine_back, &factors);
  Value *fine = build_constant_reshape(builder, reshape->operands[0]->node->operands[0], &source);
  Value *moved = build_ordered(builder, fine, &both);
  return replace_result(node, build_constant_reshape(builder, moved, &node->results[0]->type));
}

static bool tidy(Builder *builder, Node *node, void *context) {
  (void)context;
  if (simplify_movement(builder, node) || merge_transposes_across_reshape(builder, node))
    return true;
  Order order;
  if (!node_as_order(node, &order))
    return false;
  Value *x = node->operands[0];
  Order identity = order_identity(order.rank);
  Value *reshaped = order_same_memory(&order, &identity, &x->type)
                        ? build_constant_reshape(builder, x, &node->results[0]->type)
                        : NULL;
  return reshaped && replace_result(node, reshaped);
}

Status permute_layout(Module *module, const PassOptions *options) {
  TRY(rewrite_module(module, prepare, NULL));
  Arena *scratch = arena_create(module->arena);
  Plans plans = {layout_search(module, scratch), module->node_count};
  Status status = rewrite_module(module, follow_plan, &plans);
  arena_destroy(scratch);
  TRY(status);
  TRY(rewrite_module(module, tidy, NULL));
  return merge_common(module, options);
}
