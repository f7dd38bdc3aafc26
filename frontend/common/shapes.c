#include "frontend/common/shapes.h"

Value *build_shape(Builder *builder, Value *x) {
  return build_unary(builder, OP_SHAPE, x);
}

Value *build_dims(Builder *builder, Value *x, int64_t begin, int64_t end) {
  return build_slice(builder, build_shape(builder, x), 0, begin, end);
}

Value *build_span(Builder *builder, Value *x, int64_t begin, int64_t end) {
  Value *dims = build_dims(builder, x, begin, end);
  if (type_dim(&dims->type, 0) == 1)
    return dims;
  return build_reduce(builder, REDUCE_PRODUCT, dims, INTS(0), true);
}

Value *build_size(Builder *builder, int64_t size) {
  return build_ints(builder, INTS(size));
}

Value *build_as_scalar(Builder *builder, Value *x) {
  return x->type.rank == 0 ? x : build_reshape(builder, x, (Ints){0});
}

Value *build_reshape_like(Builder *builder, Value *x, Value *like) {
  return build_binary(builder, OP_RESHAPE, x, build_shape(builder, like));
}

Value *build_split_last(Builder *builder, Value *x, Value *outer, Value *inner) {
  Value *length = build_dim(builder, x, -1);
  outer = outer ? outer : build_binary(builder, OP_DIV, length, inner);
  inner = inner ? inner : build_binary(builder, OP_DIV, length, outer);
  return BUILD_RESHAPE(builder, x, build_dims(builder, x, 0, -1), outer, inner);
}

Value *build_merge_last(Builder *builder, Value *x) {
  return BUILD_RESHAPE(builder, x, build_dims(builder, x, 0, -2),
                       build_span(builder, x, -2, INT64_MAX));
}

Value *build_along_axis(Builder *builder, Value *vector, int axis, int rank) {
  int64_t storage[MAX_RANK];
  if (axis >= rank - 1)
    return vector;
  return build_unsqueeze(builder, vector, axes_between(storage, 1, rank - axis));
}

Value *build_iota(Builder *builder, Value *count) {
  Value *limit = build_as_scalar(builder, build_cast(builder, count, DTYPE_I64));
  return BUILD(builder, OP_RANGE, NULL, build_int(builder, 0), limit, build_int(builder, 1));
}

Value *build_fill(Builder *builder, DType dtype, double value, Value *shape) {
  return build_binary(builder, OP_BROADCAST, build_scalar(builder, dtype, value), shape);
}

Ints axes_between(int64_t storage[MAX_RANK], int begin, int end) {
  int count = (int)clamp_int(end - begin, 0, MAX_RANK);
  for (int i = 0; i < count; i++)
    storage[i] = begin + i;
  return (Ints){storage, count};
}

Value *build_gather(Builder *builder, Value *x, Value *indices, int64_t axis) {
  return BUILD(builder, OP_GATHER, &(GatherAttributes){.axis = axis}, x, indices);
}

Value *build_entry(Builder *builder, Value *vector, int index) {
  return build_slice(builder, vector, 0, index, index + 1);
}

Value *build_slice_between(Builder *builder, Value *x, int64_t axis, Value *start, Value *end) {
  return BUILD(builder, OP_SLICE, NULL, x, start, end, build_size(builder, axis));
}

Value *build_reverse(Builder *builder, Value *x, int64_t axis) {
  Value *last = build_size(builder, -1);
  Value *past_first = build_size(builder, INT64_MIN);
  return BUILD(builder, OP_SLICE, NULL, x, last, past_first, build_size(builder, axis), last);
}

Value *build_pad_axis(Builder *builder, Value *x, int64_t axis, Value *before, Value *after,
                      Value *value) {
  Value *pads = BUILD_CONCAT(builder, 0, before, after);
  return BUILD(builder, OP_PAD, NULL, x, pads, value, build_size(builder, axis));
}

Value *build_with_length(Builder *builder, Value *x, int64_t axis, Value *length) {
  Value *growth = build_binary(builder, OP_SUB, length, build_dim(builder, x, axis));
  return build_pad_axis(builder, x, axis, build_size(builder, 0), growth, NULL);
}

Value *build_select(Builder *builder, Value *condition, Value *if_true, Value *if_false) {
  return BUILD(builder, OP_SELECT, NULL, condition, if_true, if_false);
}

Value *build_add_optional(Builder *builder, Value *x, Value *addend) {
  if (!x || !addend)
    return x ? x : addend;
  return build_binary(builder, OP_ADD, x, addend);
}

static bool check_image_rank(Builder *builder, int rank) {
  if (rank < 2 || rank > MAX_RANK)
    builder_fail(builder, "an image cannot have %d dimensions", rank);
  return !builder->error;
}

Value *build_channels_last(Builder *builder, Value *x, int rank) {
  int64_t order[MAX_RANK] = {0};
  if (!check_image_rank(builder, rank))
    return x;
  for (int axis = 1; axis < rank; axis++)
    order[axis] = axis + 1 < rank ? axis + 1 : 1;
  return build_transpose(builder, x, (Ints){order, rank});
}

Value *build_channels_first(Builder *builder, Value *x, int rank) {
  int64_t order[MAX_RANK] = {0};
  if (!check_image_rank(builder, rank))
    return x;
  for (int axis = 1; axis < rank; axis++)
    order[axis] = axis == 1 ? rank - 1 : axis - 1;
  return build_transpose(builder, x, (Ints){order, rank});
}

int required_rank(Builder *builder, const Value *value, int least) {
  if (value->type.rank >= least)
    return value->type.rank;
  if (value->type.rank == RANK_UNKNOWN)
    builder_fail(builder, "needs to know how many dimensions its input has; give the "
                          "model's inputs a shape");
  else
    builder_fail(builder, "needs at least %d dimensions, but its input is %s", least,
                 type_text(&value->type).text);
  return 0;
}

int64_t required_dim(Builder *builder, const Value *value, int axis, const char *role) {
  Dim dim = type_dim(&value->type, axis);
  if (dim_is_known(dim))
    return dim;
  builder_fail(builder,
               "needs %s to be fixed, but it is open in %s; give the model's inputs a shape", role,
               type_text(&value->type).text);
  return 1;
}
