#include "frontend/common/slicing.h"

#include "frontend/common/shapes.h"

// A mask's width in TensorFlow.
#define MOST_ENTRIES 32

Value *build_index_vector(Builder *builder, Value *x) {
  x = build_cast(builder, x, DTYPE_I64);
  return x->type.rank == 1 ? x : build_reshape(builder, x, INTS(-1));
}

static bool known(const Value *value, int64_t *number) {
  int count;
  return value_ints(value, number, 1, &count) && count == 1;
}

// The length of a vector with an entry for each axis of x, or for some.
static int entry_count(Builder *builder, const Value *vector, const Value *x) {
  Dim count = type_count(&vector->type);
  if (!dim_is_known(count))
    count = x->type.rank;
  if (count >= 0 && count <= MOST_ENTRIES)
    return (int)count;
  builder_fail(builder, "cannot slice by bounds of type %s", type_text(&vector->type).text);
  return 0;
}

// Constant bounds are gathered into one slice. The others get a slice each, so that they hide no
// other axis's size.
typedef struct {
  Value *x;
  int64_t starts[MOST_ENTRIES], ends[MOST_ENTRIES], axes[MOST_ENTRIES], steps[MOST_ENTRIES];
  int count;
} Cuts;

static void cut_axis(Builder *builder, Cuts *cuts, int axis, Value *start, Value *end,
                     Value *step) {
  int i = cuts->count;
  cuts->axes[i] = axis;
  bool steps_by_one = known(step, &cuts->steps[i]) && cuts->steps[i] == 1;
  Dim length = type_dim(&cuts->x->type, axis);
  // Going backwards from before the first element takes nothing, where the operator takes that one.
  if (known(start, &cuts->starts[i]) && cuts->steps[i] < 0 && length >= 0 &&
      cuts->starts[i] < -length)
    end = start = build_size(builder, 0);
  if (!known(start, &cuts->starts[i]) || !known(end, &cuts->ends[i]) || !step->constant)
    cuts->x = BUILD(builder, OP_SLICE, NULL, cuts->x, start, end, build_size(builder, axis),
                    steps_by_one ? NULL : step);
  else if (cuts->starts[i] != 0 || cuts->ends[i] != INT64_MAX || !steps_by_one)
    cuts->count++;
}

static Value *finish_cuts(Builder *builder, const Cuts *cuts) {
  if (!cuts->count)
    return cuts->x;
  bool strided = false;
  for (int i = 0; i < cuts->count; i++)
    strided = strided || cuts->steps[i] != 1;
  return BUILD(builder, OP_SLICE, NULL, cuts->x,
               build_ints(builder, (Ints){cuts->starts, cuts->count}),
               build_ints(builder, (Ints){cuts->ends, cuts->count}),
               build_ints(builder, (Ints){cuts->axes, cuts->count}),
               strided ? build_ints(builder, (Ints){cuts->steps, cuts->count}) : NULL);
}

static Value *by_direction(Builder *builder, Value *step, int64_t forwards, int64_t backwards) {
  return build_select(builder, build_with_scalar(builder, OP_LESS, step, 0),
                      build_size(builder, backwards), build_size(builder, forwards));
}

// Numbers the entries that `skipped` leaves. Those after the ellipsis count from the end, so that
// no rank is needed.
static void number_entries(int count, int ellipsis, uint64_t skipped, int *axes) {
  for (int i = 0, next = 0; i < ellipsis; i++)
    axes[i] = skipped >> i & 1 ? 0 : next++;
  for (int i = count - 1, next = -1; i > ellipsis; i--)
    axes[i] = skipped >> i & 1 ? 0 : next--;
}

// A constant index has been sliced already.
static Value *shrink_axis(Builder *builder, Value *x, int axis, Value *index) {
  if (index->constant)
    return build_squeeze(builder, x, INTS(axis));
  return build_gather(builder, x, build_as_scalar(builder, index), axis);
}

Value *build_strided_slice(Builder *builder, Value *x, Value *begin, Value *end, Value *strides,
                           SliceMasks masks) {
  int count = entry_count(builder, begin, x);
  uint64_t all = ((uint64_t)1 << count) - 1;
  uint64_t dots = (uint64_t)masks.ellipsis & all;
  uint64_t added = (uint64_t)masks.new_axis & all & ~dots;
  uint64_t shrunk = (uint64_t)masks.shrink & all & ~(dots | added);
  if (dots & (dots - 1))
    return builder_fail(builder, "has more than one ellipsis");
  int ellipsis = dots ? __builtin_ctzll(dots) : count;
  int axes[MOST_ENTRIES] = {0};
  int result_axes[MOST_ENTRIES] = {0};
  number_entries(count, ellipsis, added, axes);
  number_entries(count, ellipsis, shrunk, result_axes);
  begin = build_index_vector(builder, begin);
  end = build_index_vector(builder, end);
  strides = build_index_vector(builder, strides);

  Cuts cuts = {x};
  int64_t new_axes[MOST_ENTRIES];
  int new_count = 0;
  for (int i = 0; i < count; i++) {
    Value *start = build_entry(builder, begin, i);
    Value *step = build_entry(builder, strides, i);
    int64_t index;
    if (added >> i & 1)
      new_axes[new_count++] = result_axes[i];
    else if (!((shrunk | dots) >> i & 1))
      cut_axis(builder, &cuts, axes[i],
               masks.begin >> i & 1 ? by_direction(builder, step, 0, -1) : start,
               masks.end >> i & 1 ? by_direction(builder, step, INT64_MAX, INT64_MIN)
                                  : build_entry(builder, end, i),
               step);
    else if (shrunk >> i & 1 && known(start, &index))
      cut_axis(builder, &cuts, axes[i], start,
               build_size(builder, index == -1 ? INT64_MAX : dim_add(index, 1)),
               build_size(builder, 1));
  }
  x = finish_cuts(builder, &cuts);
  // From the ellipsis outwards, no axis that is still to go changes its number.
  for (int turn = 0; turn < count; turn++) {
    int i = turn < ellipsis ? ellipsis - 1 - turn : turn;
    if (shrunk >> i & 1)
      x = shrink_axis(builder, x, axes[i], build_entry(builder, begin, i));
  }
  return new_count ? build_unsqueeze(builder, x, (Ints){new_axes, new_count}) : x;
}

Value *build_sized_slice(Builder *builder, Value *x, Value *begin, Value *size) {
  int count = entry_count(builder, begin, x);
  begin = build_index_vector(builder, begin);
  size = build_index_vector(builder, size);
  Cuts cuts = {x};
  for (int axis = 0; axis < count; axis++) {
    Value *start = build_entry(builder, begin, axis);
    Value *length = build_entry(builder, size, axis);
    Value *takes_rest = build_with_scalar(builder, OP_LESS, length, 0);
    Value *end = build_binary(builder, OP_ADD, start, length);
    Value *last = build_size(builder, INT64_MAX);
    double rest;
    if (value_scalar(takes_rest, &rest))
      end = rest != 0 ? last : end;
    else
      end = build_select(builder, takes_rest, last, end);
    cut_axis(builder, &cuts, axis, start, end, build_size(builder, 1));
  }
  return finish_cuts(builder, &cuts);
}

// The one axis along which the two may differ, or -1.
static int only_differing_axis(const Type *a, const Type *b) {
  int found = 0;
  int count = 0;
  for (int axis = 0; axis < a->rank; axis++)
    if (!dim_same(a->dims[axis], type_dim(b, axis))) {
      found = axis;
      count++;
    }
  return a->rank > 0 && count <= 1 ? found : -1;
}

Value *build_update_slice(Builder *builder, Value *x, Value *update, Value *start) {
  Value *extent = build_shape(builder, update);
  Value *room = build_binary(builder, OP_SUB, build_shape(builder, x), extent);
  start = build_with_scalar(builder, OP_MAX, build_index_vector(builder, start), 0);
  start = build_binary(builder, OP_MIN, start, room);
  int axis = only_differing_axis(&x->type, &update->type);
  if (axis >= 0) {
    Value *first = build_entry(builder, start, axis);
    Value *last = build_binary(builder, OP_ADD, first, build_entry(builder, extent, axis));
    Value *before = build_slice_between(builder, x, axis, build_size(builder, 0), first);
    Value *after = build_slice_between(builder, x, axis, last, build_size(builder, INT64_MAX));
    return build_reshape_like(builder, BUILD_CONCAT(builder, axis, before, update, after), x);
  }
  Value *pads = BUILD_CONCAT(builder, 0, start, build_binary(builder, OP_SUB, room, start));
  Value *inside = build_binary(builder, OP_PAD, build_fill(builder, DTYPE_BOOL, 1, extent), pads);
  return build_select(builder, inside, build_binary(builder, OP_PAD, update, pads), x);
}

Value *build_stack(Builder *builder, Value *const *parts, int count, int64_t axis) {
  Value **slices = ARENA_ARRAY(builder->module->arena, Value *, (size_t)count);
  for (int i = 0; i < count; i++)
    slices[i] = build_unsqueeze(builder, parts[i], INTS(axis));
  return build_concat(builder, slices, count, axis);
}

void build_unstack(Builder *builder, Value *x, int64_t axis, Value **parts, int count) {
  build_split(builder, x, NULL, axis, parts, count);
  for (int i = 0; i < count; i++)
    parts[i] = build_squeeze(builder, parts[i], INTS(axis));
}

void build_split(Builder *builder, Value *x, Value *sizes, int64_t axis, Value **parts, int count) {
  Dim length = type_dim(&x->type, axis);
  if (sizes) {
    sizes = build_index_vector(builder, sizes);
    Value *given = build_with_scalar(builder, OP_MAX, sizes, 0);
    Value *rest = build_binary(builder, OP_SUB, build_dim(builder, x, axis),
                               build_reduce(builder, REDUCE_SUM, given, INTS(0), true));
    sizes = build_select(builder, build_with_scalar(builder, OP_LESS, sizes, 0), rest, sizes);
  } else if (count && dim_is_known(length) && length % count) {
    builder_fail(builder, "cannot cut %s into %d equal parts", type_text(&x->type).text, count);
  }
  if (count == 1)
    parts[0] = x;
  else if (count)
    build_node(builder, OP_SPLIT, &(SplitConcatAttributes){.axis = axis}, (Value *[]){x, sizes}, 2,
               parts, count);
}

Value *build_pad_pairs(Builder *builder, Value *x, Value *pairs, PadMode mode, Value *value) {
  Value *pads = build_index_vector(builder, build_transpose(builder, pairs, INTS(1, 0)));
  return BUILD(builder, OP_PAD, &(PadAttributes){mode}, x, pads,
               value ? build_as_scalar(builder, value) : NULL);
}

Value *build_reduce_over(Builder *builder, Reduction reduction, Value *x, Value *axes,
                         bool keep_dims) {
  int64_t listed[MOST_ENTRIES];
  int count;
  axes = build_index_vector(builder, axes);
  if (x->type.rank == RANK_UNKNOWN || !value_ints(axes, listed, MOST_ENTRIES, &count))
    return BUILD(builder, OP_REDUCE, (&(ReduceAttributes){reduction, keep_dims}), x, axes);
  unsigned mask = 0;
  for (int i = 0, axis; i < count && x->type.rank; i++)
    if (builder_check(builder, axis_resolve(listed[i], x->type.rank, &axis)))
      mask |= BIT(axis);
  count = 0;
  for (int axis = 0; axis < x->type.rank; axis++)
    if (mask & BIT(axis))
      listed[count++] = axis;
  return count ? build_reduce(builder, reduction, x, (Ints){listed, count}, keep_dims) : x;
}

Value *build_select_rows(Builder *builder, Value *condition, Value *if_true, Value *if_false) {
  int rank = (int)max_int(if_true->type.rank, if_false->type.rank);
  if (condition->type.rank == 1 && rank == RANK_UNKNOWN)
    return builder_fail(builder, "needs to know how many dimensions its input has");
  if (condition->type.rank == 1)
    condition = build_along_axis(builder, condition, 0, rank);
  return build_select(builder, condition, if_true, if_false);
}

Value *build_scatter_sum(Builder *builder, Value *indices, Value *updates, Value *shape) {
  DType dtype = updates->type.dtype;
  ScatterAttributes scatter = {.mode = dtype == DTYPE_BOOL ? SCATTER_MAX : SCATTER_ADD};
  return BUILD(builder, OP_SCATTER_ND, &scatter,
               build_fill(builder, dtype, 0, build_index_vector(builder, shape)), indices, updates);
}

Value *build_where(Builder *builder, Value *x) {
  return build_transpose(builder, build_unary(builder, OP_NONZERO, x), INTS(1, 0));
}

Value *build_sparse_to_dense(Builder *builder, Value *indices, Value *shape, Value *values,
                             Value *fill) {
  shape = build_index_vector(builder, shape);
  indices = BUILD_RESHAPE(builder, indices, build_size(builder, -1), build_dim(builder, shape, 0));
  values = build_binary(builder, OP_BROADCAST, values, build_dim(builder, indices, 0));
  fill = build_binary(builder, OP_BROADCAST, build_as_scalar(builder, fill), shape);
  return BUILD(builder, OP_SCATTER_ND, NULL, fill, indices, values);
}
