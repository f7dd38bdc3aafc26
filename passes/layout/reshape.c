// Moves a transpose across a reshape.
//
// The axes on the two sides fall into groups with equal products, and whole groups can stand in any
// order. [N, 12, H, W] -> [N, 3, 4, H, W] has the groups (N), (12 -> 3, 4), (H) and (W), so the
// channels-last [N, H, W, 12] reshapes to [N, H, W, 3, 4].
#include "ir/infer.h"
#include "passes/common/query.h"
#include "passes/layout/plan.h"

typedef struct {
  int from, to; // axes of the operand and of the result
} Cut;

typedef struct {
  Cut begin, end;
  int key; // groups are sorted by it
} Group;

// True if the dimensions between two cuts certainly have the same product on both sides.
static bool products_match(const Type *from, const Type *to, Cut begin, Cut end) {
  Dim from_numbers = 1;
  Dim to_numbers = 1;
  unsigned matched = 0;
  for (int i = begin.from; i < end.from; i++) {
    int j = begin.to;
    while (j < end.to && ((matched & BIT(j)) || !dim_same(from->dims[i], to->dims[j])))
      j++;
    if (j < end.to)
      matched |= BIT(j);
    else
      from_numbers = dim_multiply(from_numbers, from->dims[i]);
  }
  for (int j = begin.to; j < end.to; j++)
    to_numbers = dim_multiply(to_numbers, matched & BIT(j) ? 1 : to->dims[j]);
  return dim_is_known(from_numbers) && from_numbers == to_numbers;
}

static bool separates(const Type *from, const Type *to, Cut cut) {
  return cut.from <= from->rank && cut.to <= to->rank &&
         (products_match(from, to, (Cut){0, 0}, cut) ||
          products_match(from, to, cut, (Cut){from->rank, to->rank}));
}

// The nearest cut after `last`. It pairs two dimensions of 1 where it can.
static Cut next_cut(const Type *from, const Type *to, Cut last) {
  Cut pair = {last.from + 1, last.to + 1};
  if (separates(from, to, pair))
    return pair;
  for (int distance = 1;; distance++) {
    for (int taken = distance; taken >= 0; taken--) {
      Cut cut = {last.from + taken, last.to + distance - taken};
      if (separates(from, to, cut))
        return cut;
    }
  }
}

// A group's key is where its first axis stands in the offered order. New dimensions of 1 stay in
// front, or else go with the following group.
static int find_groups(const Type *from, const Type *to, const Order *offered, Group *groups) {
  Order positions = order_inverse(offered);
  int count = 0;
  for (Cut cut = {0, 0}; cut.from < from->rank || cut.to < to->rank; count++) {
    Group group = {cut, next_cut(from, to, cut)};
    bool leading = group.end.from == 0;
    group.key = leading ? -1 : (int)positions.axes[min_int(cut.from, from->rank - 1)];
    if (cut.from == from->rank && count)
      group.key = groups[count - 1].key;
    groups[count] = group;
    cut = group.end;
  }
  return count;
}

bool layout_plan_reshape(const Node *node, const Order *offered, LayoutPlan *plan) {
  const Type *from = &node->operands[0]->type;
  const Type *to = &node->results[0]->type;
  if (to->rank == RANK_UNKNOWN || type_count(from) == 0 || type_count(to) == 0)
    return false;
  Group groups[2 * MAX_RANK];
  int count = find_groups(from, to, offered, groups);
  *plan = (LayoutPlan){0};
  for (int key = -1; key < from->rank; key++) {
    for (const Group *group = groups; group < groups + count; group++) {
      for (int axis = group->begin.from; group->key == key && axis < group->end.from; axis++)
        plan->operands.axes[plan->operands.rank++] = axis;
      for (int axis = group->begin.to; group->key == key && axis < group->end.to; axis++)
        plan->results.axes[plan->results.rank++] = axis;
    }
  }
  if (order_same_memory(&plan->operands, offered, from))
    plan->operands = *offered;
  return !order_is_identity(&plan->operands) || !order_is_identity(&plan->results);
}

// One dimension of the node's result as an i64[1] entry for a reshape that does not copy zeros.
static Value *result_entry(Builder *builder, const Node *node, int64_t axis) {
  Value *x = node->operands[0];
  Dim dim = node->results[0]->type.dims[axis];
  if (dim_is_known(dim))
    return build_ints(builder, INTS(dim));
  for (int source = 0; source < x->type.rank; source++)
    if (dim_same(dim, x->type.dims[source]))
      return build_dim(builder, x, source);
  Value *shape = build_reshape(builder, node->operands[1], INTS(-1));
  Value *entry = build_binary(builder, OP_GATHER, build_cast(builder, shape, DTYPE_I64),
                              build_ints(builder, INTS(axis)));
  Fact known = fact_of_value(entry);
  if (!((const ReshapeAttributes *)node->attributes)->copy_zeros || axis >= x->type.rank ||
      fact_element(&known, 0) == -1 || dim_same(fact_element(&known, 0), dim))
    return entry;
  Value *copies = build_with_scalar(builder, OP_EQUAL, entry, 0);
  return BUILD(builder, OP_SELECT, NULL, copies, build_dim(builder, x, axis), entry);
}

Value *layout_build_reshape(Builder *builder, const Node *node, const LayoutPlan *plan, Value *x) {
  Type target = order_apply(&plan->results, &node->results[0]->type);
  Value *reshaped = build_constant_reshape(builder, x, &target);
  if (reshaped)
    return reshaped;
  Value *entries[MAX_RANK];
  for (int axis = 0; axis < target.rank; axis++)
    entries[axis] = result_entry(builder, node, plan->results.axes[axis]);
  return build_binary(builder, OP_RESHAPE, x, build_concat(builder, entries, target.rank, 0));
}
