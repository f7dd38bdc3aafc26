#include "passes/common/formula.h"

#include "passes/common/query.h"

#include <math.h>

#define MOST_PEELED 6
#define NEARNESS 5e-6

static Value *beside_scalar(const Node *node, int side, double *scalar) {
  Value *other = node->operands[1 - side];
  const Value *constant = node->operands[side];
  bool keeps_rank = constant->type.rank == 0 || constant->type.rank <= other->type.rank;
  return keeps_rank && value_scalar(constant, scalar) ? other : NULL;
}

Value *formula_with_scalar(const Value *value, Op op, double *scalar) {
  const Node *node = value_producer(value, op);
  Value *other = node ? beside_scalar(node, 1, scalar) : NULL;
  return other || !node || !op_has(op, TRAIT_COMMUTATIVE) ? other : beside_scalar(node, 0, scalar);
}

// The value is NULL if the node is not an operation with a scalar.
static Affine affine_of_node(const Node *node) {
  const Value *result = node->results[0];
  double c = 0;
  Value *x = NULL;
  switch (node->op) {
  case OP_NEG:
    return (Affine){node->operands[0], -1, 0};
  case OP_AFFINE: {
    const UnaryAttributes *unary = node->attributes;
    return (Affine){node->operands[0], unary->alpha, unary->beta};
  }
  case OP_MUL:
  case OP_DIV:
    x = formula_with_scalar(result, node->op, &c);
    return (Affine){x, node->op == OP_MUL ? c : 1 / c, 0};
  case OP_ADD:
    x = formula_with_scalar(result, OP_ADD, &c);
    return (Affine){x, 1, c};
  case OP_SUB:
    if ((x = beside_scalar(node, 1, &c)))
      return (Affine){x, 1, -c};
    x = beside_scalar(node, 0, &c);
    return (Affine){x, -1, c};
  default:
    return (Affine){NULL};
  }
}

bool affine_peel(Affine *affine) {
  if (!affine->value->node || !dtype_is_float(affine->value->type.dtype))
    return false;
  Affine inner = affine_of_node(affine->value->node);
  if (!inner.value || !isfinite(inner.scale) || !isfinite(inner.shift))
    return false;
  *affine = (Affine){inner.value, affine->scale * inner.scale,
                     affine->scale * inner.shift + affine->shift};
  return true;
}

Affine affine_of(Value *value) {
  Affine affine = {value, 1, 0};
  for (int i = 0; i < MOST_PEELED && affine_peel(&affine); i++) {
  }
  return affine;
}

Value *formula_squared(const Value *value) {
  const Node *product = value_producer(value, OP_MUL);
  if (product && product->operands[0] == product->operands[1])
    return product->operands[0];
  double exponent;
  Value *base = formula_with_scalar(value, OP_POW, &exponent);
  return base && exponent == 2 ? base : NULL;
}

Value *formula_reduced(const Value *value, Reduction reduction, unsigned *axes) {
  const Node *node = value_producer(value, OP_REDUCE);
  if (!node)
    return NULL;
  const ReduceAttributes *attributes = node->attributes;
  bool matches = attributes->reduction == reduction && attributes->keep_dims &&
                 known_reduce_axes(node, axes) && *axes != 0;
  return matches ? node->operands[0] : NULL;
}

Value *formula_offset_by(const Value *value, Reduction reduction, unsigned axes) {
  const Node *difference = value_producer(value, OP_SUB);
  unsigned reduced_axes = 0;
  Value *x = difference ? formula_reduced(difference->operands[1], reduction, &reduced_axes) : NULL;
  return x && x == difference->operands[0] && reduced_axes == axes ? x : NULL;
}

Value *formula_inverted(const Value *value) {
  if (value_producer(value, OP_RECIPROCAL))
    return value->node->operands[0];
  double numerator;
  Value *x = value_producer(value, OP_DIV) ? beside_scalar(value->node, 0, &numerator) : NULL;
  return x && numerator == 1 ? x : NULL;
}

bool formula_is_near(double constant, double exact) {
  return fabs(constant - exact) <= NEARNESS * fabs(exact);
}
