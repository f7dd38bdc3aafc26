// Activation functions.
#include "frontend/common/formulas.h"
#include "frontend/onnx/families.h"

#include <math.h>
#include <strings.h>

// An activation's parameters, and their defaults. NAN marks one that it does not have.
typedef struct {
  const char *name;
  Function function;
  double alpha, beta;
} NamedActivation;

static const NamedActivation activations[] = {
    {"Affine", FUNCTION_AFFINE, 1, 0},
    {"Elu", FUNCTION_ELU, 1, NAN},
    {"HardSigmoid", FUNCTION_HARD_SIGMOID, 0.2F, 0.5},
    {"LeakyRelu", FUNCTION_LEAKY_RELU, 0.01F, NAN},
    {"Relu", FUNCTION_RELU, NAN, NAN},
    {"ScaledTanh", FUNCTION_SCALED_TANH, 1, 1},
    {"Sigmoid", FUNCTION_SIGMOID, NAN, NAN},
    {"Softplus", FUNCTION_SOFTPLUS, NAN, NAN},
    {"Softsign", FUNCTION_SOFTSIGN, NAN, NAN},
    {"Tanh", FUNCTION_TANH, NAN, NAN},
    {"ThresholdedRelu", FUNCTION_THRESHOLD, 1, NAN},
};

static const NamedActivation *find_activation(const char *name) {
  for (int i = 0; i < COUNT_OF(activations); i++)
    if (strcasecmp(activations[i].name, name) == 0)
      return &activations[i];
  return NULL;
}

static double take_parameter(Floats *list, double fallback) {
  if (isnan(fallback))
    return 0;
  if (!list->count)
    return fallback;
  list->count--;
  return *list->items++;
}

Activation onnx_named_activation(OnnxNode *node, const char *name, Floats *alphas, Floats *betas) {
  const NamedActivation *named = find_activation(name);
  if (!named) {
    onnx_refuse(node, "activation \"%s\" is not supported", name);
    return (Activation){0};
  }
  double alpha = take_parameter(alphas, named->alpha);
  double beta = named->function == FUNCTION_ELU ? 1 : take_parameter(betas, named->beta);
  return (Activation){named->function, alpha, beta};
}

static void apply(OnnxNode *node, Activation activation) {
  node->outputs[0] = build_activation(node->builder, node->inputs[0], activation);
}

static void import_named(OnnxNode *node) {
  const NamedActivation *named = find_activation(node->proto->op_type);
  double alpha = isnan(named->alpha) ? 0 : onnx_float(node, "alpha", named->alpha);
  double beta = isnan(named->beta) ? 0 : onnx_float(node, "beta", named->beta);
  apply(node, onnx_named_activation(node, named->name, &(Floats){&alpha, 1}, &(Floats){&beta, 1}));
}

static void import_selu(OnnxNode *node) {
  apply(node, (Activation){FUNCTION_ELU, onnx_float(node, "alpha", SELU_ALPHA),
                           onnx_float(node, "gamma", SELU_GAMMA)});
}

static void import_celu(OnnxNode *node) {
  Builder *builder = node->builder;
  double alpha = onnx_float(node, "alpha", 1);
  Value *x = node->inputs[0];
  Value *curve = build_unary(builder, OP_EXPM1, build_with_scalar(builder, OP_DIV, x, alpha));
  curve = build_with_scalar(builder, OP_MIN, build_with_scalar(builder, OP_MUL, curve, alpha), 0);
  node->outputs[0] = build_binary(builder, OP_ADD, build_unary(builder, OP_RELU, x), curve);
}

static void import_gelu(OnnxNode *node) {
  bool approximate = ONNX_CHOICE(node, "approximate", "none", "tanh");
  apply(node, (Activation){approximate ? FUNCTION_GELU_TANH : FUNCTION_GELU});
}

void onnx_import_swish(OnnxNode *node, double default_alpha) {
  Builder *builder = node->builder;
  double alpha = onnx_float(node, "alpha", default_alpha);
  Value *x = node->inputs[0];
  if (alpha == 1) {
    apply(node, (Activation){FUNCTION_SILU});
    return;
  }
  Value *gate = build_unary(builder, OP_SIGMOID, build_with_scalar(builder, OP_MUL, x, alpha));
  node->outputs[0] = build_binary(builder, OP_MUL, x, gate);
}

static void import_swish(OnnxNode *node) {
  onnx_import_swish(node, 1);
}

// An activation of the first input, times the second.
static void import_gated(OnnxNode *node) {
  if (node->variant == FUNCTION_GELU)
    import_gelu(node);
  else
    import_swish(node);
  node->outputs[0] = build_binary(node->builder, OP_MUL, node->outputs[0], node->inputs[1]);
}

static void import_shrink(OnnxNode *node) {
  Builder *builder = node->builder;
  double bias = onnx_float(node, "bias", 0);
  double limit = onnx_float(node, "lambd", 0.5);
  DType dtype = node->inputs[0]->type.dtype;
  Value *x = build_cast(builder, node->inputs[0], dtype_is_float(dtype) ? dtype : DTYPE_F64);
  Value *above = build_binary(builder, OP_LESS, build_scalar(builder, x->type.dtype, limit), x);
  Value *result = build_select(builder, above, build_with_scalar(builder, OP_SUB, x, bias),
                               build_scalar(builder, x->type.dtype, 0));
  result = build_select(builder, build_with_scalar(builder, OP_LESS, x, -limit),
                        build_with_scalar(builder, OP_ADD, x, bias), result);
  node->outputs[0] = build_cast(builder, result, dtype);
}

static void import_clip(OnnxNode *node) {
  Builder *builder = node->builder;
  Value *x = node->inputs[0];
  Value *low = node->inputs[1];
  Value *high = node->inputs[2];
  Activation clip = {FUNCTION_CLIP, -INFINITY, INFINITY};
  if (node->opset < 11) {
    clip.alpha = onnx_float(node, "min", -INFINITY);
    clip.beta = onnx_float(node, "max", INFINITY);
  }
  if (dtype_is_float(x->type.dtype) && (!low || value_scalar(low, &clip.alpha)) &&
      (!high || value_scalar(high, &clip.beta))) {
    apply(node, clip);
    return;
  }
  if (low)
    x = build_binary(builder, OP_MAX, x, build_as_scalar(builder, low));
  node->outputs[0] = high ? build_binary(builder, OP_MIN, x, build_as_scalar(builder, high)) : x;
}

// Before opset 7 a vector of slopes lay along the channels.
static void import_prelu(OnnxNode *node) {
  Value *x = node->inputs[0];
  Value *slope = node->inputs[1];
  if (node->opset < 7 && slope->type.rank == 1)
    slope = build_along_axis(node->builder, slope, 1, required_rank(node->builder, x, 1));
  node->outputs[0] = build_binary(node->builder, OP_PRELU, x, slope);
}

const OnnxOperator onnx_activation_operators[] = {
    {"Affine", import_named, 1, 1, 1},
    {"Celu", import_celu, 1, 1, 1, 0, WIDENED},
    {"Clip", import_clip, 1, 3, 1},
    {"Elu", import_named, 1, 1, 1},
    {"GeGLU", import_gated, 2, 2, 1, FUNCTION_GELU, WIDENED},
    {"Gelu", import_gelu, 1, 1, 1},
    {"HardSigmoid", import_named, 1, 1, 1},
    {"HardSwish", onnx_import_direct, 1, 1, 1, OP_HARD_SWISH},
    {"LeakyRelu", import_named, 1, 1, 1},
    {"Mish", onnx_import_direct, 1, 1, 1, OP_MISH},
    {"PRelu", import_prelu, 2, 2, 1},
    {"Relu", import_named, 1, 1, 1},
    {"ScaledTanh", import_named, 1, 1, 1},
    {"Selu", import_selu, 1, 1, 1},
    {"Shrink", import_shrink, 1, 1, 1, 0, WIDENED},
    {"Sigmoid", import_named, 1, 1, 1},
    {"Softplus", import_named, 1, 1, 1},
    {"Softsign", import_named, 1, 1, 1},
    {"SwiGLU", import_gated, 2, 2, 1, FUNCTION_SILU, WIDENED},
    {"Swish", import_swish, 1, 1, 1, 0, WIDENED},
    {"Tanh", import_named, 1, 1, 1},
    {"ThresholdedRelu", import_named, 1, 1, 1},
    {0},
};
