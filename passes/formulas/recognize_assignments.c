// Rewrites the scatters with which exporters spell `x[:, a:b, c:] = y`, whose indices are several
// times the size of y.
//
//   scatter_nd(x, [[2], [3]], y)                   =>   concat(x[:2], y, x[4:])
//   scatter_nd(x, grid(range(n), range(m)[1:]), y) =>   concat(x[:, :1], y)
//   scatter_nd(x, grid(range(n), list), y)         =>   gather(concat(x, y), short list)
//   scatter_elements(x, filled with 2, y)          =>   concat(x[:2], y, x[3:])
//
// A grid lists every combination of one list for each axis, in row-major order. It is a constant,
// or a concat of broadcasts of the lists.
#include "ir/infer.h"
#include "passes/common/pieces.h"
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"

// An index that stands for this many elements costs little beside them.
#define CHEAP_INDEX_ELEMENTS 16

// The positions that are assigned along one axis.
typedef struct {
  Value *list; // i64[count]
  // Set if the positions are consecutive: the bounds of that slice, as i64[1].
  Value *start, *end;
  bool is_whole;
} Positions;

static Value *without_reshapes(Value *value) {
  while (value->node && op_has(value->node->op, TRAIT_RESHAPES))
    value = value->node->operands[0];
  return value;
}

// True if the value is range(size).
static bool counts_up_to(const Value *value, Dim size) {
  const Node *range = value_producer(value, OP_RANGE);
  if (!range || !is_filled_with(range->operands[0], 0) || !is_filled_with(range->operands[2], 1))
    return false;
  Fact limit = fact_of_value(range->operands[1]);
  return dim_same(fact_element(&limit, 0), size);
}

static Positions constant_positions(Builder *builder, Value *list, Dim size) {
  int64_t count = type_count(&list->type);
  int64_t start;
  if (!lists_run(list, size, &start))
    return (Positions){list};
  return (Positions){list, build_ints(builder, INTS(start)),
                     build_ints(builder, INTS(start + count)), count == size};
}

static Positions read_positions(Builder *builder, Value *source, Dim size) {
  Value *list = build_reshape(builder, build_cast(builder, source, DTYPE_I64), INTS(-1));
  if (list->constant)
    return constant_positions(builder, list, size);
  if (counts_up_to(source, size))
    return (Positions){list, .is_whole = true};
  const Node *slice = value_producer(source, OP_SLICE);
  if (slice && counts_up_to(slice->operands[0], size) &&
      type_count(&slice->operands[1]->type) == 1 &&
      (!slice->operands[4] || is_filled_with(slice->operands[4], 1)))
    return (Positions){list, slice->operands[1], slice->operands[2]};
  return (Positions){list};
}

// The list of one column of constant indices, if that column repeats each entry `*repeats` times
// and then starts again. Leaves the repeats of the column before it in `*repeats`.
static Value *constant_column(Builder *builder, const Tensor *indices, int column,
                              int64_t *repeats) {
  int64_t depth = type_dim(&indices->type, -1);
  int64_t rows = tensor_count(indices) / depth;
  int64_t period = *repeats;
  for (bool same = true; same && period < rows; period += same ? *repeats : 0)
    for (int earlier = 0; earlier < column; earlier++)
      same &= tensor_get_int(indices, period * depth + earlier) == tensor_get_int(indices, earlier);
  for (int64_t row = 0; row < rows; row++)
    if (tensor_get_int(indices, row * depth + column) !=
        tensor_get_int(indices, (row % period - row % *repeats) * depth + column))
      return NULL;
  if (rows % period)
    return NULL;
  Type type = TYPE_OF(DTYPE_I64, period / *repeats);
  Tensor *list = tensor_create(builder->module->arena, &type);
  for (int64_t i = 0; i < type.dims[0]; i++)
    tensor_set_int(list, i, tensor_get_int(indices, i * *repeats * depth + column));
  *repeats = period;
  return module_constant(builder->module, list);
}

static bool read_constant_grid(Builder *builder, const Tensor *indices, int depth, Value **lists) {
  int64_t repeats = 1;
  for (int column = depth - 1; column >= 0; column--) {
    lists[column] = constant_column(builder, indices, column, &repeats);
    if (!lists[column])
      return false;
  }
  return true;
}

// The first `rank` dimensions, less those of 1.
static Type long_dims(const Type *type, int rank) {
  Type kept = {.dtype = type->dtype};
  for (int axis = 0; axis < rank; axis++)
    if (type->dims[axis] != 1)
      kept.dims[kept.rank++] = type->dims[axis];
  return kept;
}

// The list that a column spreads over `grid`, if it has one entry or runs along axis `*next`, which
// then advances.
static Value *spread_list(Value *column, const Type *grid, int *next) {
  Value *spread = without_reshapes(column);
  const Node *broadcast = value_producer(spread, OP_BROADCAST);
  Value *list = broadcast ? broadcast->operands[0] : spread;
  Type all = long_dims(&spread->type, spread->type.rank);
  Type own = long_dims(&list->type, list->type.rank);
  if (spread->type.rank == RANK_UNKNOWN || !type_same_shape(&all, grid) || own.rank > 1)
    return NULL;
  if (own.rank == 0)
    return without_reshapes(list);
  int axis = spread->type.rank - 1;
  while (type_dim(&list->type, axis - spread->type.rank) == 1)
    axis--;
  bool is_next = long_dims(&spread->type, axis).rank == (*next)++;
  return is_next && dim_same(own.dims[0], spread->type.dims[axis]) ? without_reshapes(list) : NULL;
}

static bool read_grid(Builder *builder, Value *indices, int depth, Value **lists) {
  if (indices->constant)
    return type_count(&indices->type) > 0 &&
           read_constant_grid(builder, indices->constant, depth, lists);
  if (depth == 1) {
    lists[0] = without_reshapes(indices);
    return true;
  }
  const Node *concat = value_producer(indices, OP_CONCAT);
  int rank = indices->type.rank;
  if (!concat || concat->operand_count != depth ||
      axis_from_start(split_concat_axis(concat), rank) != rank - 1)
    return false;
  Type grid = long_dims(&indices->type, rank - 1);
  int next = 0;
  for (int column = 0; column < depth; column++) {
    Value *part = concat->operands[column];
    lists[column] = type_dim(&part->type, -1) == 1 ? spread_list(part, &grid, &next) : NULL;
    if (!lists[column])
      return false;
  }
  return next == grid.rank;
}

static Value *build_between(Builder *builder, Value *x, int64_t axis, Value *start, Value *end) {
  return BUILD(builder, OP_SLICE, NULL, x, build_cast(builder, start, DTYPE_I64),
               build_cast(builder, end, DTYPE_I64), build_ints(builder, INTS(axis)));
}

static Value *build_count_up(Builder *builder, Value *limit) {
  return BUILD(builder, OP_RANGE, NULL, build_int(builder, 0),
               build_squeeze(builder, limit, INTS(0)), build_int(builder, 1));
}

static Value *build_selection(Builder *builder, Value *x, int axis, const Positions *positions) {
  if (positions->is_whole)
    return x;
  if (positions->start)
    return build_between(builder, x, axis, positions->start, positions->end);
  return BUILD(builder, OP_GATHER, &(GatherAttributes){.axis = axis}, x, positions->list);
}

// The end of an open slice may lie before its start, so the rest is found from its length.
static Value *build_spliced(Builder *builder, Value *x, int axis, const Positions *positions,
                            Value *part) {
  Value *zero = build_ints(builder, INTS(0));
  Value *before = build_between(builder, x, axis, zero, positions->start);
  Value *resume = build_binary(builder, OP_ADD, build_dim(builder, before, axis),
                               build_dim(builder, positions->list, 0));
  Value *after = build_between(builder, x, axis, resume, build_ints(builder, INTS(INT64_MAX)));
  Value *parts[3];
  int count = 0;
  if (before->type.dims[axis] != 0)
    parts[count++] = before;
  parts[count++] = part;
  if (after->type.dims[axis] != 0)
    parts[count++] = after;
  return build_concat(builder, parts, count, axis);
}

// x with `part` at the positions along one axis.
static Value *build_assigned(Builder *builder, Value *x, int axis, const Positions *positions,
                             Value *part) {
  if (positions->is_whole)
    return part;
  if (positions->start)
    return build_spliced(builder, x, axis, positions, part);
  Value *size = build_dim(builder, x, axis);
  Value *own = build_count_up(builder, build_dim(builder, positions->list, 0));
  Value *sources = BUILD(builder, OP_SCATTER_ND, NULL, build_count_up(builder, size),
                         build_unsqueeze(builder, positions->list, INTS(1)),
                         build_binary(builder, OP_ADD, own, size));
  return BUILD(builder, OP_GATHER, &(GatherAttributes){.axis = axis},
               BUILD_CONCAT(builder, axis, x, part), sources);
}

// The reshape tells later passes which open dimensions are x's.
static Value *build_shaped_like(Builder *builder, Value *value, Value *x) {
  if (type_same_shape(&value->type, &x->type))
    return value;
  return build_binary(builder, OP_RESHAPE, value, build_unary(builder, OP_SHAPE, x));
}

// A scatter may work in place, which is best for a few elements. One cut along one axis is no copy
// either, once the binder has placed the parts.
static bool is_worth_rewriting(const Node *node, const Positions *positions, int depth) {
  const Type *x = &node->operands[0]->type;
  int cuts = 0;
  bool gathers = false;
  for (int axis = 0; axis < depth; axis++) {
    cuts += !positions[axis].is_whole;
    gathers |= !positions[axis].is_whole && !positions[axis].start;
  }
  Dim reach = type_span(x, depth, x->rank);
  if (gathers && (depth == 1 || !dim_is_known(reach) || reach >= CHEAP_INDEX_ELEMENTS))
    return false;
  Dim assigned = type_count(&node->operands[2]->type);
  return (cuts <= 1 && !gathers) || !dim_is_known(assigned) || !type_is_static(x) ||
         assigned * CHEAP_INDEX_ELEMENTS >= type_count(x);
}

static bool rewrite_scatter_nd(Builder *builder, Node *node) {
  Value *x = node->operands[0];
  Dim depth = type_dim(&node->operands[1]->type, -1);
  Value *lists[MAX_RANK];
  if (depth < 1 || depth > x->type.rank ||
      !read_grid(builder, node->operands[1], (int)depth, lists))
    return false;
  Positions positions[MAX_RANK];
  for (int axis = 0; axis < depth; axis++)
    positions[axis] = read_positions(builder, lists[axis], x->type.dims[axis]);
  if (!is_worth_rewriting(node, positions, (int)depth))
    return false;
  Value *selections[MAX_RANK] = {x};
  for (int axis = 0; axis + 1 < depth; axis++)
    selections[axis + 1] = build_selection(builder, selections[axis], axis, &positions[axis]);
  Value *entries[MAX_RANK];
  for (int axis = 0; axis < x->type.rank; axis++)
    entries[axis] = axis < depth && !positions[axis].is_whole
                        ? build_dim(builder, positions[axis].list, 0)
                        : build_dim(builder, x, axis);
  Value *part = build_binary(builder, OP_RESHAPE, node->operands[2],
                             build_concat(builder, entries, x->type.rank, 0));
  for (int axis = (int)depth - 1; axis >= 0; axis--)
    part = build_assigned(builder, selections[axis], axis, &positions[axis], part);
  return replace_result(node, build_shaped_like(builder, part, x));
}

static bool rewrite_scatter_elements(Builder *builder, Node *node) {
  Value *x = node->operands[0];
  Value *updates = node->operands[2];
  const Node *broadcast = value_producer(node->operands[1], OP_BROADCAST);
  const Value *indices = broadcast ? broadcast->operands[0] : node->operands[1];
  int axis = axis_from_start(((const ScatterAttributes *)node->attributes)->axis, x->type.rank);
  Type plane = x->type;
  plane.dims[axis] = 1;
  if (!type_same_shape(&plane, &node->operands[1]->type) ||
      !type_same_shape(&plane, &updates->type) || !is_plain_constant(indices) ||
      type_count(&indices->type) == 0)
    return false;
  int64_t index = tensor_get_int(indices->constant, 0);
  Positions positions =
      constant_positions(builder, build_ints(builder, INTS(index)), x->type.dims[axis]);
  return positions.start && is_filled_with(indices, (double)index) &&
         replace_result(node, build_assigned(builder, x, axis, &positions, updates));
}

static bool rule(Builder *builder, Node *node, void *context) {
  (void)context;
  if ((node->op != OP_SCATTER_ND && node->op != OP_SCATTER_ELEMENTS) ||
      ((const ScatterAttributes *)node->attributes)->mode != SCATTER_SET ||
      node->operands[0]->type.rank < 1 || node->operands[1]->type.rank < 1)
    return false;
  return node->op == OP_SCATTER_ND ? rewrite_scatter_nd(builder, node)
                                   : rewrite_scatter_elements(builder, node);
}

Status recognize_assignments(Module *module, const PassOptions *options) {
  (void)options;
  return rewrite_module(module, rule, NULL);
}
