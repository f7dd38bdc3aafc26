// Elementwise arithmetic, logic, comparisons and casts.
#include "frontend/common/formulas.h"
#include "frontend/onnx/families.h"

#include <math.h>

void onnx_import_direct(OnnxNode *node) {
  int count = node->input_count;
  while (count > 0 && !node->inputs[count - 1])
    count--;
  node->outputs[0] = build_value(node->builder, (Op)node->variant, NULL, node->inputs, count);
}

// Before opset 7, the second operand could be aligned at any axis of the first.
static Value *second_operand(OnnxNode *node) {
  Value *b = node->inputs[1];
  if (node->opset >= 7)
    return b;
  bool broadcast = onnx_flag(node, "broadcast", false);
  if (!onnx_has(node, "axis") || !broadcast)
    return b;
  int rank = required_rank(node->builder, node->inputs[0], 0);
  int axis = onnx_axis(node, onnx_int(node, "axis", 0), rank);
  int64_t storage[MAX_RANK];
  return build_unsqueeze(node->builder, b,
                         axes_between(storage, required_rank(node->builder, b, 0), rank - axis));
}

static void import_binary(OnnxNode *node) {
  node->outputs[0] =
      build_binary(node->builder, (Op)node->variant, node->inputs[0], second_operand(node));
}

static void import_swapped(OnnxNode *node) {
  node->outputs[0] =
      build_binary(node->builder, (Op)node->variant, second_operand(node), node->inputs[0]);
}

static void import_variadic(OnnxNode *node) {
  Value *result = node->inputs[0];
  for (int i = 1; i < node->input_count; i++)
    result = build_binary(node->builder, (Op)node->variant, result, node->inputs[i]);
  node->outputs[0] = result;
}

static void import_mean(OnnxNode *node) {
  import_variadic(node);
  node->outputs[0] = build_with_scalar(node->builder, OP_DIV, node->outputs[0], node->input_count);
}

static void import_mod(OnnxNode *node) {
  node->variant = onnx_flag(node, "fmod", false) ? OP_FMOD : OP_MOD;
  onnx_import_direct(node);
}

static void import_bit_shift(OnnxNode *node) {
  if (!onnx_has(node, "direction"))
    onnx_refuse(node, "attribute \"direction\" is missing");
  node->variant = ONNX_CHOICE(node, "direction", "LEFT", "RIGHT") ? OP_SHIFT_RIGHT : OP_SHIFT_LEFT;
  onnx_import_direct(node);
}

static void import_is_nan(OnnxNode *node) {
  node->outputs[0] = build_is_nan(node->builder, node->inputs[0]);
}

static void import_is_inf(OnnxNode *node) {
  Builder *builder = node->builder;
  bool negative = onnx_flag(node, "detect_negative", true);
  bool positive = onnx_flag(node, "detect_positive", true);
  Value *x = negative && positive ? build_unary(builder, OP_ABS, node->inputs[0]) : node->inputs[0];
  double sought = positive ? INFINITY : negative ? -INFINITY : NAN;
  node->outputs[0] = build_with_scalar(builder, OP_EQUAL, x, sought);
}

// Rounds to a power of two as f8e8m0's `round_mode` says, which leaves the cast nothing to round.
static Value *round_to_power_of_two(Builder *builder, Value *x, int mode) {
  enum { UP, DOWN, NEAREST };
  const int64_t fraction = ((int64_t)1 << 52) - 1;
  int64_t carry = mode == UP ? fraction : mode == NEAREST ? (fraction + 1) / 2 : 0;
  Value *wide = build_unary(builder, OP_ABS, build_cast(builder, x, DTYPE_F64));
  Value *clipped = build_with_scalar(builder, OP_MIN, wide, 0x1p200);
  Value *bits = BUILD(builder, OP_BITCAST, &(CastAttributes){DTYPE_I64}, clipped);
  bits = build_binary(builder, OP_ADD, bits, build_int(builder, carry));
  bits = build_binary(builder, OP_AND, bits, build_int(builder, ~fraction));
  Value *rounded = BUILD(builder, OP_BITCAST, &(CastAttributes){DTYPE_F64}, bits);
  return build_select(builder, build_binary(builder, OP_EQUAL, wide, wide), rounded, wide);
}

static void cast_to(OnnxNode *node, DType to) {
  CastAttributes cast = {to, onnx_flag(node, "saturate", true)};
  int round_mode = ONNX_CHOICE(node, "round_mode", "up", "down", "nearest");
  cast.saturate = cast.saturate && dtype_is_float(to) && dtype_bits(to) <= 8;
  Value *x = node->inputs[0];
  if (x->type.dtype != to && to == DTYPE_F8E8M0)
    x = round_to_power_of_two(node->builder, x, round_mode);
  if (dtype_is_float(x->type.dtype) && dtype_is_integer(to) && dtype_bits(to) < 8)
    x = build_cast(node->builder, x, DTYPE_I64); // these keep the low bits instead of saturating
  node->outputs[0] = x->type.dtype == to ? x : BUILD(node->builder, OP_CAST, &cast, x);
}

static void import_cast(OnnxNode *node) {
  onnx_required_int(node, "to");
  cast_to(node, onnx_dtype_attribute(node, "to", DTYPE_NONE));
}

static void import_cast_like(OnnxNode *node) {
  cast_to(node, node->inputs[1]->type.dtype);
}

static void import_bit_cast(OnnxNode *node) {
  onnx_required_int(node, "to");
  CastAttributes cast = {onnx_dtype_attribute(node, "to", DTYPE_NONE)};
  if (dtype_bits(cast.to) != dtype_bits(node->inputs[0]->type.dtype))
    builder_fail(node->builder, "%s and %s differ in width",
                 dtype_name(node->inputs[0]->type.dtype), dtype_name(cast.to));
  node->outputs[0] = BUILD(node->builder, OP_BITCAST, &cast, node->inputs[0]);
}

const OnnxOperator onnx_arithmetic_operators[] = {
    {"Abs", onnx_import_direct, 1, 1, 1, OP_ABS},
    {"Acos", onnx_import_direct, 1, 1, 1, OP_ACOS},
    {"Acosh", onnx_import_direct, 1, 1, 1, OP_ACOSH},
    {"Add", import_binary, 2, 2, 1, OP_ADD},
    {"And", import_binary, 2, 2, 1, OP_AND},
    {"Asin", onnx_import_direct, 1, 1, 1, OP_ASIN},
    {"Asinh", onnx_import_direct, 1, 1, 1, OP_ASINH},
    {"Atan", onnx_import_direct, 1, 1, 1, OP_ATAN},
    {"Atanh", onnx_import_direct, 1, 1, 1, OP_ATANH},
    {"BitCast", import_bit_cast, 1, 1, 1},
    {"BitShift", import_bit_shift, 2, 2, 1},
    {"BitwiseAnd", import_binary, 2, 2, 1, OP_AND},
    {"BitwiseNot", onnx_import_direct, 1, 1, 1, OP_NOT},
    {"BitwiseOr", import_binary, 2, 2, 1, OP_OR},
    {"BitwiseXor", import_binary, 2, 2, 1, OP_XOR},
    {"Cast", import_cast, 1, 1, 1},
    {"CastLike", import_cast_like, 2, 2, 1},
    {"Ceil", onnx_import_direct, 1, 1, 1, OP_CEIL},
    {"Cos", onnx_import_direct, 1, 1, 1, OP_COS},
    {"Cosh", onnx_import_direct, 1, 1, 1, OP_COSH},
    {"Div", import_binary, 2, 2, 1, OP_DIV},
    {"Equal", import_binary, 2, 2, 1, OP_EQUAL},
    {"Erf", onnx_import_direct, 1, 1, 1, OP_ERF},
    {"Exp", onnx_import_direct, 1, 1, 1, OP_EXP},
    {"Expm1", onnx_import_direct, 1, 1, 1, OP_EXPM1},
    {"Floor", onnx_import_direct, 1, 1, 1, OP_FLOOR},
    {"Greater", import_swapped, 2, 2, 1, OP_LESS},
    {"GreaterOrEqual", import_swapped, 2, 2, 1, OP_LESS_EQUAL},
    {"IsInf", import_is_inf, 1, 1, 1, 0, WIDENED},
    {"IsNaN", import_is_nan, 1, 1, 1},
    {"Less", import_binary, 2, 2, 1, OP_LESS},
    {"LessOrEqual", import_binary, 2, 2, 1, OP_LESS_EQUAL},
    {"Log", onnx_import_direct, 1, 1, 1, OP_LOG},
    {"Log1p", onnx_import_direct, 1, 1, 1, OP_LOG1P},
    {"Max", import_variadic, 1, VARIADIC, 1, OP_MAX},
    {"Mean", import_mean, 1, VARIADIC, 1, OP_ADD, WIDENED},
    {"Min", import_variadic, 1, VARIADIC, 1, OP_MIN},
    {"Mod", import_mod, 2, 2, 1},
    {"Mul", import_binary, 2, 2, 1, OP_MUL},
    {"Neg", onnx_import_direct, 1, 1, 1, OP_NEG},
    {"Not", onnx_import_direct, 1, 1, 1, OP_NOT},
    {"Or", import_binary, 2, 2, 1, OP_OR},
    {"Pow", import_binary, 2, 2, 1, OP_POW},
    {"Reciprocal", onnx_import_direct, 1, 1, 1, OP_RECIPROCAL},
    {"Round", onnx_import_direct, 1, 1, 1, OP_ROUND},
    {"Sign", onnx_import_direct, 1, 1, 1, OP_SIGN},
    {"Sin", onnx_import_direct, 1, 1, 1, OP_SIN},
    {"Sinh", onnx_import_direct, 1, 1, 1, OP_SINH},
    {"Sqrt", onnx_import_direct, 1, 1, 1, OP_SQRT},
    {"Sub", import_binary, 2, 2, 1, OP_SUB},
    {"Sum", import_variadic, 1, VARIADIC, 1, OP_ADD},
    {"Tan", onnx_import_direct, 1, 1, 1, OP_TAN},
    {"Where", onnx_import_direct, 3, 3, 1, OP_SELECT},
    {"Xor", import_binary, 2, 2, 1, OP_XOR},
    {0},
};
