// Simulated quantisation, and weights stored as integers with a range.
#include "frontend/common/fake_quantize.h"
#include "frontend/common/formulas.h"
#include "frontend/common/shapes.h"
#include "frontend/tensorflow/families.h"

#include <float.h>
#include <math.h>

static void import_fake_quantize(TfNode *node) {
  Builder *builder = node->builder;
  bool stated = node->input_count == 1;
  Value *low =
      stated ? build_scalar(builder, DTYPE_F32, tf_float(node, "min", -6)) : node->inputs[1];
  Value *high =
      stated ? build_scalar(builder, DTYPE_F32, tf_float(node, "max", 6)) : node->inputs[2];
  node->outputs[0] =
      build_fake_quantize(builder, node->inputs[0], low, high, tf_int(node, "num_bits", 8),
                          tf_flag(node, "narrow_range", false));
}

// The ends of the range: the second and third inputs, or those of the values themselves. With an
// axis, each position along it has its own.
static void find_range(TfNode *node, bool given, Value **ends) {
  Builder *builder = node->builder;
  int64_t axis = tf_int(node, "axis", -1);
  int rank = axis == -1 ? 0 : required_rank(node->builder, node->inputs[0], 1);
  if (axis != -1 && (axis < 0 || axis >= rank)) {
    builder_fail(builder, "its axis is out of range");
    axis = -1;
  }
  int64_t others[MAX_RANK];
  for (int i = 0; i + 1 < rank; i++)
    others[i] = i + (i >= axis);
  for (int i = 0; i < 2; i++) {
    ReduceAttributes reduce = {i ? REDUCE_MAX : REDUCE_MIN};
    Value *axes = axis == -1 ? NULL : build_ints(builder, (Ints){others, rank - 1});
    ends[i] =
        given ? node->inputs[1 + i] : BUILD(builder, OP_REDUCE, &reduce, node->inputs[0], axes);
    ends[i] = axis == -1 ? ends[i] : build_along_axis(builder, ends[i], (int)axis, rank);
  }
}

// The steps per unit that take one end of the range to `limit`, or a huge number if its sign is
// another.
static Value *steps_to_reach(Builder *builder, Value *end, double limit) {
  DType dtype = end->type.dtype;
  Value *agrees = build_binary(builder, OP_LESS, build_scalar(builder, dtype, 0),
                               build_with_scalar(builder, OP_MUL, end, limit));
  return build_select(builder, agrees,
                      build_binary(builder, OP_DIV, build_scalar(builder, dtype, limit), end),
                      build_scalar(builder, dtype, FLT_MAX));
}

// The variant says whether the range is given by default, and the number of bits is an input.
static void import_quantize_and_dequantize(TfNode *node) {
  Builder *builder = node->builder;
  bool is_signed = tf_flag(node, "signed_input", true);
  bool narrow = tf_flag(node, "narrow_range", false);
  bool half_up = TF_CHOICE(node, "round_mode", "HALF_TO_EVEN", "HALF_UP");
  int64_t bits = node->variant ? tf_constant_int(node, node->inputs[3], "the number of bits")
                               : tf_int(node, "num_bits", 8);
  if (bits < 1 + is_signed || bits > 62)
    builder_fail(builder, "its number of bits is out of range");
  double highest = exp2((double)bits - is_signed) - 1;
  double lowest = is_signed ? narrow - 1 - highest : 0;
  Value *ends[2];
  find_range(node, tf_flag(node, "range_given", node->variant), ends);
  Value *scale = build_binary(builder, OP_MIN, steps_to_reach(builder, ends[0], lowest),
                              steps_to_reach(builder, ends[1], highest));
  Value *steps = build_activation(builder, build_binary(builder, OP_MUL, node->inputs[0], scale),
                                  (Activation){FUNCTION_CLIP, lowest, highest});
  steps = half_up ? build_round_half_up(builder, steps) : build_unary(builder, OP_ROUND, steps);
  node->outputs[0] = build_binary(builder, OP_DIV, steps, scale);
}

static Value *round_half_away(Builder *builder, Value *x) {
  Value *size = build_with_scalar(builder, OP_ADD, build_unary(builder, OP_ABS, x), 0.5);
  return build_binary(builder, OP_MUL, build_unary(builder, OP_SIGN, x),
                      build_unary(builder, OP_FLOOR, size));
}

static void import_dequantize(TfNode *node) {
  enum { MIN_COMBINED, MIN_FIRST, SCALED };
  Builder *builder = node->builder;
  int mode = TF_CHOICE(node, "mode", "MIN_COMBINED", "MIN_FIRST", "SCALED");
  bool narrow = tf_flag(node, "narrow_range", false);
  DType stored =
      dtype_is_integer(node->inputs[0]->type.dtype) ? node->inputs[0]->type.dtype : DTYPE_U8;
  double lowest = (double)dtype_lowest(stored);
  double highest = (double)dtype_highest(stored);
  Value *ends[2];
  find_range(node, true, ends);
  Value *x = build_cast(builder, node->inputs[0], DTYPE_F32);
  if (mode == SCALED) {
    Value *step = build_with_scalar(builder, OP_DIV, ends[1], highest);
    if (lowest < 0)
      step = build_binary(builder, OP_MAX, step,
                          build_with_scalar(builder, OP_DIV, ends[0], lowest + narrow));
    x = build_binary(builder, OP_MUL, x, step);
  } else {
    Value *step = build_with_scalar(
        builder, OP_DIV, build_binary(builder, OP_SUB, ends[1], ends[0]), highest - lowest);
    Value *start = ends[0];
    if (mode == MIN_FIRST) {
      Value *steps = round_half_away(builder, build_binary(builder, OP_DIV, start, step));
      start = build_select(builder, build_with_scalar(builder, OP_EQUAL, step, 0), start,
                           build_binary(builder, OP_MUL, steps, step));
    }
    x = build_binary(builder, OP_MUL, build_with_scalar(builder, OP_SUB, x, lowest), step);
    x = build_binary(builder, OP_ADD, x, start);
  }
  node->outputs[0] = build_cast(builder, x, tf_type(node, "dtype", DTYPE_F32));
}

const TfOperator tf_quantize_operators[] = {
    {"Dequantize", import_dequantize, 3},
    {"FakeQuantWithMinMaxArgs", import_fake_quantize, 1},
    {"FakeQuantWithMinMaxVars", import_fake_quantize, 3},
    {"FakeQuantWithMinMaxVarsPerChannel", import_fake_quantize, 3},
    {"QuantizeAndDequantizeV2", import_quantize_and_dequantize, 3, false},
    {"QuantizeAndDequantizeV3", import_quantize_and_dequantize, 4, true},
    {"QuantizeAndDequantizeV4", import_quantize_and_dequantize, 3, false},
    {0},
};
