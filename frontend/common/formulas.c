#include "frontend/common/formulas.h"

#include "frontend/common/shapes.h"
#include "frontend/common/slicing.h"

Value *build_is_nan(Builder *builder, Value *x) {
  return build_unary(builder, OP_NOT, build_binary(builder, OP_EQUAL, x, x));
}

Value *build_round_half_up(Builder *builder, Value *x) {
  return build_unary(builder, OP_FLOOR, build_with_scalar(builder, OP_ADD, x, 0.5));
}

// The two remainders differ just where truncating rounded up.
Value *build_floor_div(Builder *builder, Value *a, Value *b) {
  Value *quotient = build_binary(builder, OP_DIV, a, b);
  if (dtype_is_float(a->type.dtype))
    return build_unary(builder, OP_FLOOR, quotient);
  Value *is_floor = build_binary(builder, OP_EQUAL, build_binary(builder, OP_MOD, a, b),
                                 build_binary(builder, OP_FMOD, a, b));
  return build_select(builder, is_floor, quotient, build_with_scalar(builder, OP_SUB, quotient, 1));
}

Value *build_clamped_shift(Builder *builder, Op op, Value *x, Value *distance) {
  Activation clamp = {FUNCTION_CLIP, 0, dtype_bits(x->type.dtype) - 1};
  return build_binary(builder, op, x, build_activation(builder, distance, clamp));
}

Value *build_common_shape(Builder *builder, Value *a, Value *b) {
  Value *first = build_fill(builder, DTYPE_BOOL, 0, build_index_vector(builder, a));
  return build_shape(builder,
                     build_binary(builder, OP_BROADCAST, first, build_index_vector(builder, b)));
}

Value *build_bucketize(Builder *builder, Value *x, Value *boundaries) {
  DType compared = x->type.dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
  x = build_unsqueeze(builder, build_cast(builder, x, compared), INTS(-1));
  Value *below = build_binary(builder, OP_LESS, x, build_cast(builder, boundaries, compared));
  Value *passed = build_cast(builder, build_unary(builder, OP_NOT, below), DTYPE_I32);
  return build_reduce(builder, REDUCE_SUM, passed, INTS(-1), false);
}

Value *build_multinomial_shape(Builder *builder, Value *logits, Value *samples) {
  return BUILD_CONCAT(builder, 0, build_dim(builder, logits, 0),
                      build_index_vector(builder, samples), build_dim(builder, logits, 1));
}

// The largest of the logits plus Gumbel noise has their distribution.
Value *build_multinomial(Builder *builder, Value *logits, Value *uniform) {
  Value *waits = build_unary(builder, OP_NEG, build_unary(builder, OP_LOG, uniform));
  Value *scores = build_binary(builder, OP_SUB, build_unsqueeze(builder, logits, INTS(1)),
                               build_unary(builder, OP_LOG, waits));
  return build_squeeze(builder, BUILD(builder, OP_ARG_MAX, &(ArgMaxAttributes){.axis = 2}, scores),
                       INTS(2));
}
