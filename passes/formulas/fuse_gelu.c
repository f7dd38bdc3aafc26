// Recognises both forms of GELU, with their constants multiplied or divided in anywhere:
//
//   0.5 x (1 + erf(x / sqrt 2))                        ->  gelu(x)
//   0.5 x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3)))  ->  gelu_tanh(x)
#include "passes/common/formula.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"

#include <math.h>

#define TERMS 4
#define DEEPEST_POLYNOMIAL 7

typedef struct Polynomial {
  double coefficients[TERMS]; // lowest power first
} Polynomial;

// False if the degree would be too high.
static bool multiply(Polynomial a, Polynomial b, Polynomial *product) {
  *product = (Polynomial){0};
  for (int i = 0; i < TERMS; i++) {
    for (int j = 0; j < TERMS; j++) {
      double term = a.coefficients[i] * b.coefficients[j];
      if (i + j < TERMS)
        product->coefficients[i + j] += term;
      else if (term != 0)
        return false;
    }
  }
  return true;
}

// False if `value` is not a short polynomial in x.
static bool read_polynomial(Value *value, const Value *x, int depth, Polynomial *result) {
  *result = (Polynomial){{0, 1}};
  if (value == x || !value->node || depth == DEEPEST_POLYNOMIAL)
    return value == x;
  Polynomial a;
  Polynomial b;
  Affine affine = {value, 1, 0};
  if (affine_peel(&affine)) {
    if (!read_polynomial(affine.value, x, depth + 1, &a))
      return false;
    multiply(a, (Polynomial){{affine.scale}}, result);
    result->coefficients[0] += affine.shift;
    return true;
  }
  double exponent;
  Value *base = formula_with_scalar(value, OP_POW, &exponent);
  if (base)
    return (exponent == 2 || exponent == 3) && read_polynomial(base, x, depth + 1, &a) &&
           multiply(a, a, result) && (exponent == 2 || multiply(*result, a, result));
  const Node *node = value->node;
  if ((node->op != OP_MUL && node->op != OP_ADD) ||
      !read_polynomial(node->operands[0], x, depth + 1, &a) ||
      !read_polynomial(node->operands[1], x, depth + 1, &b))
    return false;
  for (int i = 0; i < TERMS; i++)
    result->coefficients[i] = a.coefficients[i] + b.coefficients[i];
  return node->op == OP_ADD || multiply(a, b, result);
}

static bool is_among(const Polynomial *found, double sign, const Polynomial *expected, int count) {
  for (int candidate = 0; candidate < count; candidate++) {
    int term = 0;
    while (term < TERMS && formula_is_near(sign * found->coefficients[term],
                                           expected[candidate].coefficients[term]))
      term++;
    if (term == TERMS)
      return true;
  }
  return false;
}

// True if `gate` is a multiple of 1 + f(u), where f and u are those of one of the two forms. Both
// functions are odd, so 1 - f(-u) will do.
static bool is_gate_of(Affine gate, const Value *x) {
  const double slope = M_2_SQRTPI * M_SQRT1_2;
  const Node *node = gate.value->node;
  Polynomial found;
  if (!read_polynomial(node->operands[0], x, 0, &found))
    return false;
  double sign = gate.scale == gate.shift ? 1 : -1;
  // Each is exact, and then has its constants as an f16 model rounds them.
  const double narrow_slope = 0.7978515625;
  const Polynomial of_erf[] = {{{0, M_SQRT1_2}}, {{0, 1 / 1.4140625}}, {{0, 0.70703125}}};
  const Polynomial of_tanh[] = {{{0, slope, 0, slope * 0.044715}},
                                {{0, narrow_slope, 0, narrow_slope * 0.044708251953125}}};
  bool is_narrow = x->type.dtype == DTYPE_F16;
  return node->op == OP_ERF ? is_among(&found, sign, of_erf, is_narrow ? COUNT_OF(of_erf) : 1)
                            : is_among(&found, sign, of_tanh, is_narrow ? COUNT_OF(of_tanh) : 1);
}

// The product's x, and the multiple of its GELU that the product is.
static bool read_product(const Node *product, int gate_side, Affine *x, Op *op) {
  Affine gate = affine_of(product->operands[gate_side]);
  bool exact = value_producer(gate.value, OP_ERF);
  if ((!exact && !value_producer(gate.value, OP_TANH)) || fabs(gate.scale) != fabs(gate.shift))
    return false;
  *op = exact ? OP_GELU : OP_GELU_TANH;
  *x = (Affine){product->operands[1 - gate_side], 2 * gate.shift, 0};
  for (int depth = 0; depth < DEEPEST_POLYNOMIAL && x->shift == 0; depth++) {
    if (is_gate_of(gate, x->value))
      return true;
    if (!affine_peel(x))
      break;
  }
  return false;
}

static bool is_scaled_next(const Value *value) {
  const Node *user = value_only_user(value);
  if (!user || !op_has(user->op, TRAIT_ELEMENTWISE))
    return false;
  Affine next = {user->results[0], 1, 0};
  return affine_peel(&next) && next.shift == 0;
}

// Fires on the last scaling of the product, which may be the one that halves it.
static bool rule(Builder *builder, Node *node, void *context) {
  (void)context;
  if (!op_has(node->op, TRAIT_ELEMENTWISE) || is_scaled_next(node->results[0]))
    return false;
  Affine outer = affine_of(node->results[0]);
  const Node *product = value_producer(outer.value, OP_MUL);
  Affine x;
  Op op;
  if (!product || outer.shift != 0 ||
      !(read_product(product, 0, &x, &op) || read_product(product, 1, &x, &op)))
    return false;
  Value *gelu = build_unary(builder, op, x.value);
  double scale = outer.scale * x.scale;
  return replace_result(node, scale == 1 ? gelu : build_with_scalar(builder, OP_MUL, gelu, scale));
}

Status fuse_gelu(Module *module, const PassOptions *options) {
  (void)options;
  return rewrite_module(module, rule, NULL);
}
