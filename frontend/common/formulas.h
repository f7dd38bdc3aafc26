// Small operators that more than one format has, and that the IR spells with several nodes.
#pragma once

#include "ir/builder.h"

#define SELU_ALPHA 1.6732632423543772
#define SELU_GAMMA 1.0507009873554805

Value *build_is_nan(Builder *builder, Value *x);
Value *build_round_half_up(Builder *builder, Value *x);
Value *build_floor_div(Builder *builder, Value *a, Value *b);
// `op` is a shift. The distance is clamped to the width of the type.
Value *build_clamped_shift(Builder *builder, Op op, Value *x, Value *distance);

// i64: the shape to which two shapes broadcast.
Value *build_common_shape(Builder *builder, Value *a, Value *b);

// i32: for each element, the number of boundaries that are not above it.
Value *build_bucketize(Builder *builder, Value *x, Value *boundaries);

// [batch, samples, classes]: the shape of the uniform numbers that `build_multinomial` takes.
Value *build_multinomial_shape(Builder *builder, Value *logits, Value *samples);
// i64[batch, samples]: classes drawn with the probabilities that `logits` give.
Value *build_multinomial(Builder *builder, Value *logits, Value *uniform);
