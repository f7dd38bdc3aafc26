// Building with shapes that may be open. Where they are known, all of this folds to constants.
#pragma once

#include "ir/builder.h"

// i64[rank].
Value *build_shape(Builder *builder, Value *x);
// Dimensions `begin` to `end - 1` of x, as i64[n]. The bounds are those of a slice.
Value *build_dims(Builder *builder, Value *x, int64_t begin, int64_t end);
// The product of those dimensions, as i64[1].
Value *build_span(Builder *builder, Value *x, int64_t begin, int64_t end);
// i64[1].
Value *build_size(Builder *builder, int64_t size);
// A tensor of one element as a scalar.
Value *build_as_scalar(Builder *builder, Value *x);

// x reshaped to the concatenation of some i64 vectors.
#define BUILD_RESHAPE(builder, x, ...)                                                             \
  build_binary(builder, OP_RESHAPE, x, BUILD_CONCAT(builder, 0, __VA_ARGS__))
Value *build_reshape_like(Builder *builder, Value *x, Value *like);
// The last axis of x as two, or its last two as one. `outer` and `inner` are i64[1];
// one of them may be NULL, for the rest.
Value *build_split_last(Builder *builder, Value *x, Value *outer, Value *inner);
Value *build_merge_last(Builder *builder, Value *x);
// A vector shaped to broadcast along `axis` of a tensor of this rank.
Value *build_along_axis(Builder *builder, Value *vector, int axis, int rank);

// 0, 1, ... up to a count of one element, as i64.
Value *build_iota(Builder *builder, Value *count);
Value *build_fill(Builder *builder, DType dtype, double value, Value *shape);
// The axes from `begin` to `end - 1`, in `storage`.
Ints axes_between(int64_t storage[MAX_RANK], int begin, int end);

Value *build_gather(Builder *builder, Value *x, Value *indices, int64_t axis);
// One entry of a vector, as a vector.
Value *build_entry(Builder *builder, Value *vector, int index);
// A slice whose bounds are i64[1].
Value *build_slice_between(Builder *builder, Value *x, int64_t axis, Value *start, Value *end);
Value *build_reverse(Builder *builder, Value *x, int64_t axis);
// Constant padding of one axis by amounts that are i64[1]. A NULL `value` is zero.
Value *build_pad_axis(Builder *builder, Value *x, int64_t axis, Value *before, Value *after,
                      Value *value);
// Cuts the end of an axis, or pads it with zeros, to a length that is i64[1].
Value *build_with_length(Builder *builder, Value *x, int64_t axis, Value *length);
Value *build_select(Builder *builder, Value *condition, Value *if_true, Value *if_false);
// A NULL `addend` leaves x as it is, and a NULL x gives the addend.
Value *build_add_optional(Builder *builder, Value *x, Value *addend);

// [batch, channels, spatial...] to [batch, spatial..., channels], and back.
Value *build_channels_last(Builder *builder, Value *x, int rank);
Value *build_channels_first(Builder *builder, Value *x, int rank);

// Fails, and gives 0, if the rank is not known or is below `least`.
int required_rank(Builder *builder, const Value *value, int least);

// A dimension that an operator can only be imported with. Fails, and gives 1, if it is open.
int64_t required_dim(Builder *builder, const Value *value, int axis, const char *role);
