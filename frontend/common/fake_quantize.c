#include "frontend/common/fake_quantize.h"

#include "frontend/common/formulas.h"
#include "frontend/common/shapes.h"

#include <inttypes.h>

static Value *clamp(Builder *builder, Value *x, Value *low, Value *high) {
  return build_binary(builder, OP_MIN, build_binary(builder, OP_MAX, x, low), high);
}

Value *build_fake_quantize(Builder *builder, Value *x, Value *low, Value *high, int64_t bits,
                           bool narrow_range) {
  if (bits < 2 || bits > 16)
    return builder_fail(builder, "cannot quantise to %" PRId64 " bits", bits);
  DType dtype = x->type.dtype;
  Value *first = build_scalar(builder, dtype, narrow_range);
  Value *last = build_scalar(builder, dtype, (double)((1 << bits) - 1));
  Value *steps = build_binary(builder, OP_SUB, last, first);
  Value *range = build_binary(builder, OP_SUB, high, low);
  Value *scale = build_binary(builder, OP_DIV, range, steps);
  // An empty range gives zeros, through its scale of 0.
  range = build_select(builder, build_with_scalar(builder, OP_EQUAL, range, 0), steps, range);
  Value *zero =
      build_binary(builder, OP_SUB, first,
                   build_binary(builder, OP_DIV, low, build_binary(builder, OP_DIV, range, steps)));
  zero = build_round_half_up(builder, clamp(builder, zero, first, last));
  Value *levels = build_binary(builder, OP_MUL, x, build_binary(builder, OP_DIV, steps, range));
  levels =
      clamp(builder, build_round_half_up(builder, levels),
            build_binary(builder, OP_SUB, first, zero), build_binary(builder, OP_SUB, last, zero));
  return build_binary(builder, OP_MUL, levels, scale);
}
