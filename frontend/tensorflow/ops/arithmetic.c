// Elementwise arithmetic, activations, logic, comparisons and casts.
#include "frontend/common/complex.h"
#include "frontend/common/formulas.h"
#include "frontend/common/shapes.h"
#include "frontend/tensorflow/families.h"

#include <math.h>

void tf_import_direct(TfNode *node) {
  node->outputs[0] =
      build_value(node->builder, (Op)node->variant, NULL, node->inputs, node->input_count);
}

static void import_arithmetic(TfNode *node) {
  Op op = (Op)node->variant;
  Value *result = node->inputs[0];
  for (int i = 1; i < node->input_count; i++)
    result = dtype_is_complex(result->type.dtype)
                 ? tf_build_complex_arithmetic(node->builder, op, result, node->inputs[i])
                 : build_binary(node->builder, op, result, node->inputs[i]);
  node->outputs[0] = result;
}

static void import_swapped(TfNode *node) {
  node->outputs[0] =
      build_binary(node->builder, (Op)node->variant, node->inputs[1], node->inputs[0]);
}

// Without the error, shapes that do not broadcast would give a scalar; here they are still one.
static void import_equal(TfNode *node) {
  tf_ignore(node, "incompatible_shape_error");
  Value *equal = build_binary(node->builder, OP_EQUAL, node->inputs[0], node->inputs[1]);
  node->outputs[0] = node->variant == OP_NOT ? build_unary(node->builder, OP_NOT, equal) : equal;
}

static Value *difference(TfNode *node) {
  return build_binary(node->builder, OP_SUB, node->inputs[0], node->inputs[1]);
}

static void import_approximate_equal(TfNode *node) {
  Value *distance = build_unary(node->builder, OP_ABS, difference(node));
  node->outputs[0] =
      build_with_scalar(node->builder, OP_LESS, distance, tf_float(node, "tolerance", 1e-5));
}

static void import_square(TfNode *node) {
  Value *x = node->input_count == 2 ? difference(node) : node->inputs[0];
  node->outputs[0] = build_binary(node->builder, OP_MUL, x, x);
}

static void import_floor_div(TfNode *node) {
  node->outputs[0] = build_floor_div(node->builder, node->inputs[0], node->inputs[1]);
}

static void import_truncate_div(TfNode *node) {
  Builder *builder = node->builder;
  Value *quotient = build_binary(builder, OP_DIV, node->inputs[0], node->inputs[1]);
  node->outputs[0] = dtype_is_float(quotient->type.dtype)
                         ? build_select(builder, build_with_scalar(builder, OP_LESS, quotient, 0),
                                        build_unary(builder, OP_CEIL, quotient),
                                        build_unary(builder, OP_FLOOR, quotient))
                         : quotient;
}

static Value *zero_where_zero(Builder *builder, Value *tested, Value *result) {
  return build_select(builder, build_with_scalar(builder, OP_EQUAL, tested, 0),
                      build_scalar(builder, result->type.dtype, 0), result);
}

static void import_no_nan(TfNode *node) {
  tf_import_direct(node);
  node->outputs[0] = zero_where_zero(node->builder, node->inputs[1], node->outputs[0]);
}

static void import_x_function_y(TfNode *node) {
  Builder *builder = node->builder;
  Value *x = node->inputs[0];
  Value *y = node->inputs[1];
  Value *result =
      node->variant == OP_DIV
          ? build_binary(builder, OP_DIV, x, y)
          : build_binary(builder, OP_MUL, x, build_unary(builder, (Op)node->variant, y));
  node->outputs[0] = zero_where_zero(builder, x, result);
}

static void import_shift(TfNode *node) {
  node->outputs[0] =
      build_clamped_shift(node->builder, (Op)node->variant, node->inputs[0], node->inputs[1]);
}

static void import_erfc(TfNode *node) {
  Builder *builder = node->builder;
  Value *mirrored = build_unary(builder, OP_ERF, build_unary(builder, OP_NEG, node->inputs[0]));
  node->outputs[0] = build_with_scalar(builder, OP_ADD, mirrored, 1);
}

static void import_is_nan(TfNode *node) {
  node->outputs[0] = build_is_nan(node->builder, node->inputs[0]);
}

static void import_infinity_test(TfNode *node) {
  Value *size = build_unary(node->builder, OP_ABS, node->inputs[0]);
  node->outputs[0] = build_with_scalar(node->builder, (Op)node->variant, size, INFINITY);
}

static void activate(TfNode *node, Activation activation) {
  node->outputs[0] = build_activation(node->builder, node->inputs[0], activation);
}

static void import_relu6(TfNode *node) {
  activate(node, (Activation){FUNCTION_CLIP, 0, 6});
}

static void import_leaky_relu(TfNode *node) {
  activate(node, (Activation){FUNCTION_LEAKY_RELU, tf_float(node, "alpha", 0.2)});
}

static void import_elu(TfNode *node) {
  activate(node, (Activation){FUNCTION_ELU, 1, 1});
}

static void import_selu(TfNode *node) {
  activate(node, (Activation){FUNCTION_ELU, SELU_ALPHA, SELU_GAMMA});
}

static void import_clip(TfNode *node) {
  Value *capped = build_binary(node->builder, OP_MIN, node->inputs[0], node->inputs[2]);
  node->outputs[0] = build_binary(node->builder, OP_MAX, capped, node->inputs[1]);
}

static void import_select_rows(TfNode *node) {
  node->outputs[0] =
      build_select_rows(node->builder, node->inputs[0], node->inputs[1], node->inputs[2]);
}

static void import_bias_add(TfNode *node) {
  Value *bias = node->inputs[1];
  if (tf_channels_first(node))
    bias =
        build_along_axis(node->builder, bias, 1, required_rank(node->builder, node->inputs[0], 2));
  node->outputs[0] = build_binary(node->builder, OP_ADD, node->inputs[0], bias);
}

static void import_cast(TfNode *node) {
  Builder *builder = node->builder;
  Value *x = node->inputs[0];
  DType to = tf_type(node, "DstT", DTYPE_NONE);
  DType from = x->type.dtype;
  if (tf_flag(node, "Truncate", false) && dtype_is_float(from) && dtype_is_float(to) &&
      dtype_bits(to) < dtype_bits(from))
    tf_refuse(node, "a cast that truncates floats instead of rounding them is not supported");
  node->outputs[0] = build_complex_cast(builder, x, to);
}

static void import_bitcast(TfNode *node) {
  CastAttributes cast = {tf_type(node, "type", DTYPE_NONE)};
  node->outputs[0] = BUILD(node->builder, OP_BITCAST, &cast, node->inputs[0]);
}

const TfOperator tf_arithmetic_operators[] = {
    {"Abs", tf_import_direct, 1, OP_ABS},
    {"Acos", tf_import_direct, 1, OP_ACOS},
    {"Acosh", tf_import_direct, 1, OP_ACOSH},
    {"Add", import_arithmetic, 2, OP_ADD},
    {"AddN", import_arithmetic, 1, OP_ADD, TF_MORE},
    {"AddV2", import_arithmetic, 2, OP_ADD},
    {"ApproximateEqual", import_approximate_equal, 2},
    {"Asin", tf_import_direct, 1, OP_ASIN},
    {"Asinh", tf_import_direct, 1, OP_ASINH},
    {"Atan", tf_import_direct, 1, OP_ATAN},
    {"Atan2", tf_import_direct, 2, OP_ATAN2},
    {"Atanh", tf_import_direct, 1, OP_ATANH},
    {"BiasAdd", import_bias_add, 2},
    {"BiasAddV1", import_bias_add, 2},
    {"Bitcast", import_bitcast, 1},
    {"BitwiseAnd", tf_import_direct, 2, OP_AND},
    {"BitwiseOr", tf_import_direct, 2, OP_OR},
    {"BitwiseXor", tf_import_direct, 2, OP_XOR},
    {"Cast", import_cast, 1},
    {"Ceil", tf_import_direct, 1, OP_CEIL},
    {"ClipByValue", import_clip, 3},
    {"Cos", tf_import_direct, 1, OP_COS},
    {"Cosh", tf_import_direct, 1, OP_COSH},
    {"Div", import_arithmetic, 2, OP_DIV},
    {"DivNoNan", import_no_nan, 2, OP_DIV},
    {"Elu", import_elu, 1},
    {"Equal", import_equal, 2},
    {"Erf", tf_import_direct, 1, OP_ERF},
    {"Erfc", import_erfc, 1},
    {"Exp", tf_import_direct, 1, OP_EXP},
    {"Expm1", tf_import_direct, 1, OP_EXPM1},
    {"Floor", tf_import_direct, 1, OP_FLOOR},
    {"FloorDiv", import_floor_div, 2},
    {"FloorMod", tf_import_direct, 2, OP_MOD},
    {"Greater", import_swapped, 2, OP_LESS},
    {"GreaterEqual", import_swapped, 2, OP_LESS_EQUAL},
    {"Inv", tf_import_direct, 1, OP_RECIPROCAL},
    {"Invert", tf_import_direct, 1, OP_NOT},
    {"IsFinite", import_infinity_test, 1, OP_LESS},
    {"IsInf", import_infinity_test, 1, OP_EQUAL},
    {"IsNan", import_is_nan, 1},
    {"LeakyRelu", import_leaky_relu, 1},
    {"LeftShift", import_shift, 2, OP_SHIFT_LEFT},
    {"Less", tf_import_direct, 2, OP_LESS},
    {"LessEqual", tf_import_direct, 2, OP_LESS_EQUAL},
    {"Log", tf_import_direct, 1, OP_LOG},
    {"Log1p", tf_import_direct, 1, OP_LOG1P},
    {"LogicalAnd", tf_import_direct, 2, OP_AND},
    {"LogicalNot", tf_import_direct, 1, OP_NOT},
    {"LogicalOr", tf_import_direct, 2, OP_OR},
    {"Maximum", tf_import_direct, 2, OP_MAX},
    {"Minimum", tf_import_direct, 2, OP_MIN},
    {"Mod", tf_import_direct, 2, OP_FMOD},
    {"Mul", import_arithmetic, 2, OP_MUL},
    {"MulNoNan", import_no_nan, 2, OP_MUL},
    {"Neg", tf_import_direct, 1, OP_NEG},
    {"NotEqual", import_equal, 2, OP_NOT},
    {"Pow", tf_import_direct, 2, OP_POW},
    {"RealDiv", import_arithmetic, 2, OP_DIV},
    {"Reciprocal", tf_import_direct, 1, OP_RECIPROCAL},
    {"Relu", tf_import_direct, 1, OP_RELU},
    {"Relu6", import_relu6, 1},
    {"RightShift", import_shift, 2, OP_SHIFT_RIGHT},
    {"Rint", tf_import_direct, 1, OP_ROUND},
    {"Round", tf_import_direct, 1, OP_ROUND},
    {"Rsqrt", tf_import_direct, 1, OP_RSQRT},
    {"Select", import_select_rows, 3},
    {"SelectV2", tf_import_direct, 3, OP_SELECT},
    {"Selu", import_selu, 1},
    {"Sigmoid", tf_import_direct, 1, OP_SIGMOID},
    {"Sign", tf_import_direct, 1, OP_SIGN},
    {"Sin", tf_import_direct, 1, OP_SIN},
    {"Sinh", tf_import_direct, 1, OP_SINH},
    {"Softplus", tf_import_direct, 1, OP_SOFTPLUS},
    {"Softsign", tf_import_direct, 1, OP_SOFTSIGN},
    {"Sqrt", tf_import_direct, 1, OP_SQRT},
    {"Square", import_square, 1},
    {"SquaredDifference", import_square, 2},
    {"Sub", import_arithmetic, 2, OP_SUB},
    {"Tan", tf_import_direct, 1, OP_TAN},
    {"Tanh", tf_import_direct, 1, OP_TANH},
    {"TruncateDiv", import_truncate_div, 2},
    {"TruncateMod", tf_import_direct, 2, OP_FMOD},
    {"Xdivy", import_x_function_y, 2, OP_DIV},
    {"Xlog1py", import_x_function_y, 2, OP_LOG1P},
    {"Xlogy", import_x_function_y, 2, OP_LOG},
    {0},
};
