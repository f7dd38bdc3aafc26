// Turns the usual spellings of an activation into one operator, which an epilogue can then take.
//
//   mul(x, sigmoid(x))                       =>   silu(x)
//   div(mul(x, clip(add(x, 3), 0, 6)), 6)    =>   hard_swish(x)
//   min(relu(x), 20)                         =>   clip(x, 0, 20)
//
// Also hard_sigmoid, mish and leaky_relu. Only floats are considered.
#include "passes/common/formula.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"

#include <math.h>

// For a node `op(x, scalar)`, either way round if it commutes, returns x; otherwise NULL.
static Value *scalar_operation(const Node *node, Op op, double *scalar) {
  Value *x = node && node->op == op ? formula_with_scalar(node->results[0], op, scalar) : NULL;
  return x && !isnan(*scalar) ? x : NULL;
}

// x, if the node computes x / 6.
static Value *sixth_of(const Node *node) {
  double scalar;
  Value *x = scalar_operation(node, OP_DIV, &scalar);
  if (x)
    return scalar == 6 ? x : NULL;
  x = scalar_operation(node, OP_MUL, &scalar);
  return x && formula_is_near(scalar, 1.0 / 6) ? x : NULL;
}

// x, if the node bounds x by `bounds`, which then is a clip.
static Value *bounded(const Node *node, Activation *bounds) {
  *bounds = (Activation){FUNCTION_CLIP, -INFINITY, INFINITY};
  if (node && node->op == OP_RELU)
    bounds->alpha = 0;
  if (node && (node->op == OP_RELU || (node->op == OP_CLIP && node_as_activation(node, bounds))))
    return node->operands[0];
  return node && node->op == OP_MAX ? scalar_operation(node, OP_MAX, &bounds->alpha)
                                    : scalar_operation(node, OP_MIN, &bounds->beta);
}

// x, if the value is clip(x + 3, 0, 6).
static Value *shifted_relu6_of(const Value *value) {
  Activation bounds;
  double shift;
  const Value *sum = bounded(value->node, &bounds);
  Value *x = sum ? scalar_operation(sum->node, OP_ADD, &shift) : NULL;
  return x && shift == 3 && bounds.alpha == 0 && bounds.beta == 6 ? x : NULL;
}

static bool is_function_of(const Value *value, Op op, const Value *x) {
  return value_producer(value, op) && value->node->operands[0] == x;
}

// The function f for which x * gate is f(x), or the identity if there is none.
static Function gated_function(const Value *x, const Value *gate) {
  if (is_function_of(gate, OP_SIGMOID, x))
    return FUNCTION_SILU;
  if (value_producer(gate, OP_TANH) && is_function_of(gate->node->operands[0], OP_SOFTPLUS, x))
    return FUNCTION_MISH;
  if (!is_function_of(gate, OP_HARD_SIGMOID, x))
    return FUNCTION_IDENTITY;
  const UnaryAttributes *line = gate->node->attributes;
  return formula_is_near(line->alpha, 1.0 / 6) && line->beta == 0.5 ? FUNCTION_HARD_SWISH
                                                                    : FUNCTION_IDENTITY;
}

// Each matcher returns the activation's input, or NULL.
static Value *match_product(const Node *node, Activation *activation) {
  for (int i = 0; node->op == OP_MUL && i < 2; i++) {
    Value *x = node->operands[i];
    const Value *gate = node->operands[1 - i];
    *activation = (Activation){gated_function(x, gate)};
    if (activation->function != FUNCTION_IDENTITY)
      return x;
    *activation = (Activation){FUNCTION_HARD_SWISH};
    x = sixth_of(x->node);
    if (x && x == shifted_relu6_of(gate))
      return x;
  }
  return NULL;
}

static Value *match_sixth(const Node *node, Activation *activation) {
  const Value *whole = sixth_of(node);
  const Node *product = value_producer(whole, OP_MUL);
  *activation = (Activation){FUNCTION_HARD_SWISH};
  for (int i = 0; product && i < 2; i++)
    if (product->operands[i] == shifted_relu6_of(product->operands[1 - i]))
      return product->operands[i];
  *activation = (Activation){FUNCTION_HARD_SIGMOID, 1.0 / 6, 0.5};
  return whole ? shifted_relu6_of(whole) : NULL;
}

static Value *match_leaky(const Node *node, Activation *activation) {
  *activation = (Activation){FUNCTION_LEAKY_RELU};
  double *slope = &activation->alpha;
  for (int i = 0; node->op == OP_MAX && i < 2; i++)
    if (scalar_operation(node->operands[1 - i]->node, OP_MUL, slope) == node->operands[i] &&
        *slope > 0 && *slope < 1)
      return node->operands[i];
  return scalar_operation(node, OP_PRELU, slope);
}

static Value *match_bounds(const Node *node, Activation *activation) {
  Activation inner;
  Value *x = bounded(node, activation);
  Value *source = x ? bounded(private_producer(x), &inner) : NULL;
  if (source && fmax(inner.alpha, activation->alpha) <= fmin(inner.beta, activation->beta)) {
    activation->alpha = fmax(inner.alpha, activation->alpha);
    activation->beta = fmin(inner.beta, activation->beta);
    x = source;
  }
  if (activation->alpha == 0 && activation->beta == INFINITY)
    *activation = (Activation){FUNCTION_RELU};
  return x == node->operands[0] && node->op == op_of_function(activation->function) ? NULL : x;
}

static bool recognize(Builder *builder, Node *node, void *context) {
  static Value *(*const matchers[])(const Node *, Activation *) = {match_product, match_sixth,
                                                                   match_leaky, match_bounds};
  (void)context;
  if (!op_has(node->op, TRAIT_ELEMENTWISE) || !dtype_is_float(node->results[0]->type.dtype))
    return false;
  for (int i = 0; i < COUNT_OF(matchers); i++) {
    Activation activation;
    Value *x = matchers[i](node, &activation);
    if (x)
      return replace_result(node, build_activation(builder, x, activation));
  }
  return false;
}

Status recognize_activations(Module *module, const PassOptions *options) {
  (void)options;
  return rewrite_module(module, recognize, NULL);
}
