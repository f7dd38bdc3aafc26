#include "frontend/common/windows.h"

#include "frontend/common/shapes.h"

static Value *build_less_one(Builder *builder, Value *x) {
  return build_with_scalar(builder, OP_SUB, x, 1);
}

Value *build_same_padding(Builder *builder, const Window *window, Value *reach, Value *last_cell) {
  Value *rest = build_binary(builder, OP_MOD, last_cell, build_ints(builder, window->strides));
  return build_with_scalar(builder, OP_MAX, build_binary(builder, OP_SUB, reach, rest), 0);
}

static Value *build_start_crops(Builder *builder, const Window *window, Value *reach,
                                Value *last_cell) {
  if (window->padding == PADDING_EXPLICIT) {
    int64_t starts[MAX_RANK];
    for (int axis = 0; axis < window->strides.count; axis++)
      starts[axis] = ints_at(window->pads, axis, 0);
    return build_ints(builder, (Ints){starts, window->strides.count});
  }
  return build_with_scalar(builder, OP_DIV, build_same_padding(builder, window, reach, last_cell),
                           2);
}

// The cells to take off the whole result: every start, then every end.
static Value *build_crops(Builder *builder, const Window *window, Value *x, Value *weights,
                          Value *size) {
  int axes = window->strides.count;
  Value *last_tap = build_less_one(builder, build_dims(builder, weights, 2, 2 + axes));
  Value *reach = build_binary(builder, OP_MUL, last_tap, build_ints(builder, window->dilations));
  Value *last_input = build_less_one(builder, build_dims(builder, x, 1, 1 + axes));
  Value *spread = build_binary(builder, OP_MUL, last_input, build_ints(builder, window->strides));
  Value *last_cell = build_less_one(builder, size);
  Value *excess =
      build_binary(builder, OP_SUB, build_binary(builder, OP_ADD, spread, reach), last_cell);
  Value *starts = build_start_crops(builder, window, reach, last_cell);
  return BUILD_CONCAT(builder, 0, starts, build_binary(builder, OP_SUB, excess, starts));
}

Value *build_transposed_to_size(Builder *builder, ConvAttributes conv, Value *x, Value *weights,
                                Value *bias, Value *size) {
  Value *crops = build_crops(builder, &conv.window, x, weights, size);
  conv.window = (Window){conv.window.strides, conv.window.dilations};
  int64_t amounts[2 * MAX_RANK];
  int count;
  if (value_ints(crops, amounts, COUNT_OF(amounts), &count)) {
    conv.window.pads = (Ints){amounts, count};
    return BUILD(builder, OP_CONV_TRANSPOSE, &conv, x, weights, bias);
  }
  int64_t axes[MAX_RANK];
  Value *whole = BUILD(builder, OP_CONV_TRANSPOSE, &conv, x, weights);
  Value *result = BUILD(builder, OP_PAD, NULL, whole, build_unary(builder, OP_NEG, crops), NULL,
                        build_ints(builder, axes_between(axes, 1, 1 + conv.window.strides.count)));
  return build_add_optional(builder, result, bias);
}
