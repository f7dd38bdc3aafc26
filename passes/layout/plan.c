#include "passes/layout/plan.h"

#include "passes/common/query.h"

bool layout_moves_operand(const Node *node, int index) {
  if (!node->operands[index])
    return false;
  return index == 0 || (op_has(node->op, TRAIT_ELEMENTWISE | TRAIT_PERMUTABLE) &&
                        !op_reads_shape_from(node->op, index));
}

// The operand that lists the axes a node works on, or 0 if it has none.
static int axes_operand(Op op) {
  return op == OP_SLICE || op == OP_PAD ? 3 : op == OP_REDUCE || op == OP_ACCUMULATE;
}

// The axes in that operand, or those that its absence stands for.
static bool listed_axes(const Node *node, Order *list) {
  const Value *operand = node->operands[axes_operand(node->op)];
  int rank = node->operands[0]->type.rank;
  if (!operand) {
    Dim count = node->op == OP_SLICE ? type_count(&node->operands[1]->type) : rank;
    *list = order_identity((int)clamp_int(count, 0, rank));
    return dim_is_known(count);
  }
  if (!value_ints(operand, list->axes, MAX_RANK, &list->rank))
    return false;
  for (int i = 0; i < list->rank; i++) {
    if (list->axes[i] < -rank || list->axes[i] >= rank)
      return false;
    list->axes[i] += list->axes[i] < 0 ? rank : 0;
  }
  return true;
}

static bool plan_reduce(const Node *node, LayoutPlan *plan) {
  unsigned reduced;
  if (!known_reduce_axes(node, &reduced))
    return false;
  if (!((const ReduceAttributes *)node->attributes)->keep_dims)
    plan->results = order_without(&plan->operands, reduced);
  return true;
}

// The indices' axes take the place of the gathered one.
static bool plan_gather(const Node *node, LayoutPlan *plan) {
  const GatherAttributes *gather = node->attributes;
  int inserted = node->operands[1]->type.rank;
  if (gather->batch_dims || gather->axis < 0 || inserted == RANK_UNKNOWN)
    return false;
  Order *results = &plan->results;
  results->rank = 0;
  for (int i = 0; i < plan->operands.rank; i++) {
    int64_t axis = plan->operands.axes[i];
    for (int j = 0; j < (axis == gather->axis ? inserted : 1); j++)
      results->axes[results->rank++] = axis + j + (axis > gather->axis ? inserted - 1 : 0);
  }
  return true;
}

// A softmax along the last axis must not come to run across rows that fill no vector.
static bool keeps_lanes_full(const Node *softmax, const Order *offered) {
  enum { FEWEST_LANES = 8 };
  int last = offered->rank - 1;
  if (((const SoftmaxAttributes *)softmax->attributes)->axis != last)
    return true;
  Type moved = order_apply(offered, &softmax->operands[0]->type);
  int axis = (int)order_inverse(offered).axes[last];
  Dim inner = type_span(&moved, axis + 1, moved.rank);
  return inner <= 1 || inner >= FEWEST_LANES || moved.dims[axis] <= inner;
}

bool layout_plan(const Node *node, const Order *offered, LayoutPlan *plan) {
  for (int i = 0; i < node->operand_count; i++)
    if (layout_moves_operand(node, i) && (node->operands[i]->type.rank == RANK_UNKNOWN ||
                                          node->operands[i]->type.rank > offered->rank))
      return false;
  if (op_has(node->op, TRAIT_RESHAPES))
    return layout_plan_reshape(node, offered, plan);
  *plan = (LayoutPlan){*offered, *offered};
  Order axes;
  switch (node->op) {
  case OP_SLICE:
  case OP_PAD:
  case OP_ACCUMULATE:
    return listed_axes(node, &axes);
  case OP_REDUCE:
    return listed_axes(node, &axes) && plan_reduce(node, plan);
  case OP_GATHER:
    return plan_gather(node, plan);
  case OP_TILE:
  case OP_BROADCAST:
    return node->operands[1]->type.rank == 1 && node->operands[1]->type.dims[0] == offered->rank;
  case OP_QUANTIZE:
  case OP_DEQUANTIZE:
    return ((const QuantizeAttributes *)node->attributes)->block_size == 0;
  case OP_SOFTMAX:
    return keeps_lanes_full(node, offered);
  case OP_BATCH_NORM:
  case OP_RESIZE:
    return true;
  default:
    return op_has(node->op, TRAIT_ELEMENTWISE | TRAIT_PERMUTABLE);
  }
}

Order layout_operand_order(const LayoutPlan *plan, const Value *operand) {
  return order_without(&plan->operands, BIT(plan->operands.rank - operand->type.rank) - 1);
}

// An operand of lower rank gets a dimension of 1 wherever an axis that it lacks comes after one
// that it has.
static Value *move_operand(Builder *builder, const LayoutPlan *plan, Value *operand) {
  if (type_count(&operand->type) == 1 && operand->constant &&
      operand->type.rank < plan->operands.rank)
    return operand;
  int lacking = plan->operands.rank - operand->type.rank;
  int64_t ones[MAX_RANK];
  int one_count = 0;
  for (int i = 0, rank = 0; i < plan->operands.rank; i++) {
    if (plan->operands.axes[i] >= lacking)
      rank++;
    else if (rank)
      ones[one_count++] = rank++;
  }
  Order order = layout_operand_order(plan, operand);
  Value *moved = build_ordered(builder, operand, &order);
  return one_count ? build_unsqueeze(builder, moved, (Ints){ones, one_count}) : moved;
}

static void renumber(int64_t *axes, int count, const Order *positions) {
  for (int i = 0; i < count; i++)
    if (axes[i] >= -positions->rank && axes[i] < positions->rank)
      axes[i] = positions->axes[(axes[i] + positions->rank) % positions->rank];
}

static void sort_axes(int64_t *axes, int count) {
  unsigned present = 0;
  for (int i = 0; i < count; i++)
    present |= BIT(axes[i]);
  for (int i = 0; present; present &= present - 1)
    axes[i++] = __builtin_ctz(present);
}

// One scale and zero point for the whole tensor have no axis to follow.
static bool quantizes_uniformly(const Node *node) {
  if (node->op != OP_QUANTIZE && node->op != OP_DEQUANTIZE)
    return false;
  const Value *zero_point = node->operands[QUANTIZE_ZERO_POINT];
  return type_count(&node->operands[QUANTIZE_SCALE]->type) == 1 &&
         (!zero_point || type_count(&zero_point->type) == 1);
}

// `positions` gives each old axis its new number.
static void *move_attributes(Arena *arena, const Node *node, const Order *positions) {
  const Schema *schema = op_info(node->op)->schema;
  void *attributes = attributes_copy(arena, schema, node->attributes);
  const Field *axis = schema_field(schema, "axis");
  const Field *axes = schema_field(schema, "axes");
  if (axis && !quantizes_uniformly(node))
    renumber(field_address(axis, attributes), 1, positions);
  if (!axes)
    return attributes;
  Ints *list = field_address(axes, attributes);
  if (node->op == OP_RESIZE && !list->count)
    *list = (Ints){positions->axes, positions->rank};
  else
    renumber((int64_t *)list->items, list->count, positions);
  if (node->op == OP_NORMALIZE)
    sort_axes((int64_t *)list->items, list->count);
  return attributes;
}

static void move_lists(Builder *builder, const Node *node, const Order *order, Value **operands) {
  if (node->op == OP_TILE || node->op == OP_BROADCAST)
    operands[1] = build_binary(builder, OP_GATHER, operands[1],
                               build_ints(builder, (Ints){order->axes, order->rank}));
  Order list;
  if (!axes_operand(node->op) || !listed_axes(node, &list))
    return;
  Order positions = order_inverse(order);
  renumber(list.axes, list.rank, &positions);
  operands[axes_operand(node->op)] = node->op == OP_ACCUMULATE
                                         ? build_int(builder, list.axes[0])
                                         : build_ints(builder, (Ints){list.axes, list.rank});
}

void layout_build(Builder *builder, const Node *node, const LayoutPlan *plan, Value **results) {
  Arena *scratch = arena_create(builder->module->arena);
  Value **operands = ARENA_ARRAY(scratch, Value *, (size_t)node->operand_count);
  for (int i = 0; i < node->operand_count; i++)
    operands[i] = layout_moves_operand(node, i) ? move_operand(builder, plan, node->operands[i])
                                                : node->operands[i];
  if (op_has(node->op, TRAIT_RESHAPES)) {
    results[0] = layout_build_reshape(builder, node, plan, operands[0]);
  } else {
    Order positions = order_inverse(&plan->operands);
    move_lists(builder, node, &plan->operands, operands);
    build_node(builder, node->op, move_attributes(scratch, node, &positions), operands,
               node->operand_count, results, node->result_count);
  }
  arena_destroy(scratch);
}
