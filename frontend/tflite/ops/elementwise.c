// Arithmetic, comparisons, activations and conversions.
#include "frontend/common/complex.h"
#include "frontend/common/fake_quantize.h"
#include "frontend/common/formulas.h"
#include "frontend/tflite/quantization.h"

static Value *first_with_second(TfliteNode *node, Op op) {
  return build_binary(node->builder, op, node->inputs[0], node->inputs[1]);
}

static void import_activated(TfliteNode *node) {
  node->outputs[0] = tflite_activate(node, first_with_second(node, (Op)node->variant), 0);
}

static void import_swapped(TfliteNode *node) {
  node->outputs[0] =
      build_binary(node->builder, (Op)node->variant, node->inputs[1], node->inputs[0]);
}

static void import_not_equal(TfliteNode *node) {
  node->outputs[0] = build_unary(node->builder, OP_NOT, first_with_second(node, OP_EQUAL));
}

static void import_square(TfliteNode *node) {
  Value *x = node->input_count > 1 ? first_with_second(node, OP_SUB) : node->inputs[0];
  node->outputs[0] = build_binary(node->builder, OP_MUL, x, x);
}

static void import_floor_div(TfliteNode *node) {
  node->outputs[0] = build_floor_div(node->builder, node->inputs[0], node->inputs[1]);
}

static void import_right_shift(TfliteNode *node) {
  node->outputs[0] =
      build_clamped_shift(node->builder, OP_SHIFT_RIGHT, node->inputs[0], node->inputs[1]);
}

static void import_add_n(TfliteNode *node) {
  for (int i = 0; i < node->input_count; i++)
    node->outputs[0] = build_add_optional(node->builder, node->outputs[0], node->inputs[i]);
}

static void activate(TfliteNode *node, Activation activation) {
  node->outputs[0] = build_activation(node->builder, node->inputs[0], activation);
}

static void import_relu6(TfliteNode *node) {
  activate(node, (Activation){FUNCTION_CLIP, 0, 6});
}

// The variant is the lower bound.
static void import_relu_to_1(TfliteNode *node) {
  activate(node, (Activation){FUNCTION_CLIP, node->variant, 1});
}

static void import_leaky_relu(TfliteNode *node) {
  activate(node, (Activation){FUNCTION_LEAKY_RELU, flat_float(node->options, 0)});
}

static void import_elu(TfliteNode *node) {
  activate(node, (Activation){FUNCTION_ELU, 1, 1});
}

static void import_gelu(TfliteNode *node) {
  bool approximate = flat_byte(node->options, 0);
  activate(node, (Activation){approximate ? FUNCTION_GELU_TANH : FUNCTION_GELU});
}

static void import_select(TfliteNode *node) {
  node->outputs[0] =
      build_select_rows(node->builder, node->inputs[0], node->inputs[1], node->inputs[2]);
}

// Storing the output does the rest.
static void import_conversion(TfliteNode *node) {
  Value *x = node->inputs[0];
  if (dtype_is_integer(x->type.dtype))
    x = tflite_dequantize(node->builder, x, &node->input_tensors[0]->quantization);
  node->outputs[0] = x;
}

static void import_cast(TfliteNode *node) {
  Value *x = node->inputs[0];
  DType to = node->output_tensors[0]->type.dtype;
  bool complex = dtype_is_complex(x->type.dtype) || dtype_is_complex(to);
  node->outputs[0] = complex ? build_complex_cast(node->builder, x, to) : x;
}

static void import_bitcast(TfliteNode *node) {
  CastAttributes cast = {node->output_tensors[0]->type.dtype};
  node->outputs[0] = BUILD(node->builder, OP_BITCAST, &cast, node->inputs[0]);
}

static void import_fake_quant(TfliteNode *node) {
  enum { LOW, HIGH, BITS, NARROW_RANGE };
  Builder *builder = node->builder;
  node->outputs[0] = build_fake_quantize(
      builder, node->inputs[0], build_scalar(builder, DTYPE_F32, flat_float(node->options, LOW)),
      build_scalar(builder, DTYPE_F32, flat_float(node->options, HIGH)),
      flat_int(node->options, BITS), flat_byte(node->options, NARROW_RANGE));
}

static void import_bucketize(TfliteNode *node) {
  FlatVector list = flat_list(node->options, 0);
  Type type = TYPE_OF(DTYPE_F32, list.count);
  Value *boundaries = build_constant(node->builder, &type, flat_bytes(list).data);
  node->outputs[0] = build_bucketize(node->builder, node->inputs[0], boundaries);
}

enum { PART_REAL, PART_IMAGINARY, PART_MAGNITUDE };

static void import_complex_part(TfliteNode *node) {
  static Value *(*const parts[])(Builder *, Value *) = {build_real_part, build_imaginary_part,
                                                        build_magnitude};
  node->outputs[0] = parts[node->variant](node->builder, node->inputs[0]);
}

static void import_rfft2d(TfliteNode *node) {
  node->outputs[0] = build_real_fft(node->builder, node->inputs[0], node->inputs[1], 2);
}

#define UNARY(name, op)                                                                            \
  { name, tflite_import_direct, 1, 1, 1, NUMBERS_REAL, op }
#define BINARY(name, import, op)                                                                   \
  { name, import, 2, 2, 1, NUMBERS_REAL, op }

const TfliteOperator tflite_elementwise_operators[] = {
    UNARY("ABS", OP_ABS),
    UNARY("CEIL", OP_CEIL),
    UNARY("COS", OP_COS),
    UNARY("EXP", OP_EXP),
    UNARY("FLOOR", OP_FLOOR),
    UNARY("HARD_SWISH", OP_HARD_SWISH),
    UNARY("LOG", OP_LOG),
    UNARY("LOGICAL_NOT", OP_NOT),
    UNARY("LOGISTIC", OP_SIGMOID),
    UNARY("NEG", OP_NEG),
    UNARY("RELU", OP_RELU),
    UNARY("ROUND", OP_ROUND),
    UNARY("RSQRT", OP_RSQRT),
    UNARY("SIGN", OP_SIGN),
    UNARY("SIN", OP_SIN),
    UNARY("SQRT", OP_SQRT),
    UNARY("TANH", OP_TANH),
    {"ELU", import_elu, 1, 1, 1},
    {"GELU", import_gelu, 1, 1, 1},
    {"LEAKY_RELU", import_leaky_relu, 1, 1, 1},
    {"RELU6", import_relu6, 1, 1, 1},
    {"RELU_0_TO_1", import_relu_to_1, 1, 1, 1, NUMBERS_REAL, 0},
    {"RELU_N1_TO_1", import_relu_to_1, 1, 1, 1, NUMBERS_REAL, -1},
    BINARY("ADD", import_activated, OP_ADD),
    BINARY("DIV", import_activated, OP_DIV),
    BINARY("MUL", import_activated, OP_MUL),
    BINARY("SUB", import_activated, OP_SUB),
    BINARY("ATAN2", tflite_import_direct, OP_ATAN2),
    BINARY("BITWISE_XOR", tflite_import_direct, OP_XOR),
    BINARY("EQUAL", tflite_import_direct, OP_EQUAL),
    BINARY("FLOOR_DIV", import_floor_div, 0),
    BINARY("FLOOR_MOD", tflite_import_direct, OP_MOD),
    BINARY("GREATER", import_swapped, OP_LESS),
    BINARY("GREATER_EQUAL", import_swapped, OP_LESS_EQUAL),
    BINARY("LESS", tflite_import_direct, OP_LESS),
    BINARY("LESS_EQUAL", tflite_import_direct, OP_LESS_EQUAL),
    BINARY("LOGICAL_AND", tflite_import_direct, OP_AND),
    BINARY("LOGICAL_OR", tflite_import_direct, OP_OR),
    BINARY("MAXIMUM", tflite_import_direct, OP_MAX),
    BINARY("MINIMUM", tflite_import_direct, OP_MIN),
    BINARY("NOT_EQUAL", import_not_equal, 0),
    BINARY("POW", tflite_import_direct, OP_POW),
    BINARY("PRELU", tflite_import_direct, OP_PRELU),
    BINARY("RIGHT_SHIFT", import_right_shift, 0),
    BINARY("SQUARED_DIFFERENCE", import_square, 0),
    BINARY("STABLEHLO_ADD", tflite_import_direct, OP_ADD),
    BINARY("STABLEHLO_AND", tflite_import_direct, OP_AND),
    BINARY("STABLEHLO_MAXIMUM", tflite_import_direct, OP_MAX),
    BINARY("STABLEHLO_MINIMUM", tflite_import_direct, OP_MIN),
    BINARY("STABLEHLO_MULTIPLY", tflite_import_direct, OP_MUL),
    {"SQUARE", import_square, 1, 1, 1},
    {"ADD_N", import_add_n, 1, VARIADIC, 1},
    {"SELECT", import_select, 3, 3, 1, NUMBERS_STORED},
    {"SELECT_V2", tflite_import_direct, 3, 3, 1, NUMBERS_STORED, OP_SELECT},
    {"BITCAST", import_bitcast, 1, 1, 1, NUMBERS_STORED},
    {"CAST", import_cast, 1, 1, 1, NUMBERS_STORED},
    {"DENSIFY", import_cast, 1, 1, 1, NUMBERS_STORED},
    {"DEQUANTIZE", import_conversion, 1, 1, 1},
    {"QUANTIZE", import_conversion, 1, 1, 1},
    {"FAKE_QUANT", import_fake_quant, 1, 1, 1},
    {"BUCKETIZE", import_bucketize, 1, 1, 1},
    {"COMPLEX_ABS", import_complex_part, 1, 1, 1, NUMBERS_REAL, PART_MAGNITUDE},
    {"IMAG", import_complex_part, 1, 1, 1, NUMBERS_REAL, PART_IMAGINARY},
    {"REAL", import_complex_part, 1, 1, 1, NUMBERS_REAL, PART_REAL},
    {"RFFT2D", import_rfft2d, 2, 2, 1},
    {0},
};
