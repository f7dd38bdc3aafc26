// Algebraic clean-up. No rule changes a shape, a rank, or where a NaN appears.
//
//   add(x, 0), mul(x, 1), neg(neg(x)), select(true, x, y)   =>   x
//   mul(x, broadcast(y, shape(x)))                          =>   mul(x, y)
//   reciprocal(sqrt(x))                                     =>   rsqrt(x)
//   conv_transpose(x, w) with stride 1                      =>   conv(x, reversed w)
//
// The rules for operators that only move elements are in simplify_movement.c.
#include "passes/cleanup/simplify.h"

#include "passes/common/query.h"
#include "passes/passes.h"

#include <math.h>

static bool is_neutral(const Node *node, int index, double number) {
  const Value *constant = node->operands[index];
  return broadcasts_into(&constant->type, &node->operands[1 - index]->type) &&
         is_filled_with(constant, number);
}

static bool drop_neutral(Node *node, double number) {
  if (is_neutral(node, 1, number))
    return replace_result(node, node->operands[0]);
  return op_has(node->op, TRAIT_COMMUTATIVE) && is_neutral(node, 0, number) &&
         replace_result(node, node->operands[1]);
}

// The operator broadcasts by itself, if another operand has the whole shape.
static bool drop_operand_broadcast(Node *node) {
  for (int i = 0; i < node->operand_count; i++) {
    const Node *broadcast = value_producer(node->operands[i], OP_BROADCAST);
    for (int other = 0; broadcast && other < node->operand_count; other++) {
      if (other == i || !broadcasts_into(&node->operands[i]->type, &node->operands[other]->type))
        continue;
      node_set_operand(node, i, broadcast->operands[0]);
      return true;
    }
  }
  return false;
}

// True if every value of `narrow` survives a cast to `wide`.
static bool holds_exactly(DType wide, DType narrow) {
  if (dtype_is_integer(wide) && dtype_is_integer(narrow))
    return dtype_bits(wide) > dtype_bits(narrow) && dtype_lowest(wide) <= dtype_lowest(narrow);
  if (narrow == DTYPE_BOOL)
    return dtype_bits(wide) >= 16 || dtype_is_integer(wide);
  return (wide == DTYPE_F32 || wide == DTYPE_F64) && dtype_bits(wide) > dtype_bits(narrow);
}

static bool simplify_cast(Builder *builder, Node *node) {
  Value *x = node->operands[0];
  const CastAttributes *cast = node->attributes;
  if (x->type.dtype == cast->to && !cast->saturate)
    return replace_result(node, x);
  const Node *inner = value_producer(x, OP_CAST);
  if (!inner || ((const CastAttributes *)inner->attributes)->saturate)
    return false;
  // An integer wraps where the same number as a float saturates.
  DType source = inner->operands[0]->type.dtype;
  bool same_rules = dtype_is_float(source) == dtype_is_float(x->type.dtype) ||
                    !dtype_is_integer(cast->to) || source == DTYPE_BOOL;
  return same_rules && holds_exactly(x->type.dtype, source) &&
         replace_result(node, build_on_input(builder, node, NULL, inner->operands[0]));
}

static bool simplify_select(Node *node) {
  const Type *result = &node->results[0]->type;
  for (int index = 1; index <= 2; index++)
    if (type_same_shape(&node->operands[index]->type, result) &&
        is_filled_with(node->operands[0], index == 1))
      return replace_result(node, node->operands[index]);
  return false;
}

static bool cancel_involution(Node *node) {
  const Node *inner = value_producer(node->operands[0], node->op);
  return inner && replace_result(node, inner->operands[0]);
}

static bool drop_neutral_function(Node *node, double alpha, double beta) {
  const UnaryAttributes *unary = node->attributes;
  return unary->alpha == alpha && unary->beta == beta && replace_result(node, node->operands[0]);
}

static bool simplify_reduce(Builder *builder, Node *node) {
  Value *x = node->operands[0];
  unsigned reduced;
  if (!known_reduce_axes(node, &reduced))
    return false;
  int64_t axes[MAX_RANK];
  int count = 0;
  for (int axis = 0; axis < x->type.rank; axis++) {
    if (!(reduced & BIT(axis)))
      continue;
    if (x->type.dims[axis] != 1)
      return false;
    axes[count++] = axis;
  }
  bool keeps_rank = node->results[0]->type.rank == x->type.rank;
  return replace_result(node, keeps_rank ? x : build_squeeze(builder, x, (Ints){axes, count}));
}

static bool drop_neutral_operand(Node *node, int index, double number) {
  if (!is_filled_with(node->operands[index], number))
    return false;
  node_set_operand(node, index, NULL);
  return true;
}

static bool simplify_division(Builder *builder, Node *node) {
  Value *divisor = node->operands[1];
  return drop_neutral(node, 1) ||
         (dtype_is_float(divisor->type.dtype) && is_neutral(node, 0, 1) &&
          replace_result(node, build_unary(builder, OP_RECIPROCAL, divisor)));
}

static bool simplify_power(Builder *builder, Node *node) {
  Value *x = node->operands[0];
  return drop_neutral(node, 1) || (dtype_is_float(x->type.dtype) && is_neutral(node, 1, 2) &&
                                   replace_result(node, build_binary(builder, OP_MUL, x, x)));
}

static bool simplify_reciprocal(Builder *builder, Node *node) {
  const Node *root = private_producer(node->operands[0]);
  return root && root->op == OP_SQRT &&
         replace_result(node, build_unary(builder, OP_RSQRT, root->operands[0]));
}

// Without a stride, a transposed convolution is a convolution with its kernel reversed.
static bool simplify_conv_transpose(Builder *builder, Node *node) {
  ConvAttributes conv = *(const ConvAttributes *)node->attributes;
  Value *weights = node->operands[LINEAR_WEIGHTS];
  if (!is_plain_constant(weights) || type_count(&weights->type) == 0 ||
      !ints_all_equal(conv.window.strides, 1) || conv.window.padding != PADDING_EXPLICIT ||
      conv.output_size.count)
    return false;
  int spatial = weights->type.rank - 2;
  int64_t pads[2 * MAX_RANK];
  for (int i = 0; i < 2 * spatial; i++) {
    int axis = i % spatial;
    int64_t reach = (weights->type.dims[2 + axis] - 1) * ints_at(conv.window.dilations, axis, 1);
    int64_t extra = i < spatial ? 0 : ints_at(conv.output_padding, axis, 0);
    pads[i] = reach + extra - ints_at(conv.window.pads, i, 0);
    if (pads[i] < 0 || pads[i] > reach)
      return false;
  }
  conv.window.pads = (Ints){pads, 2 * spatial};
  conv.output_padding = (Ints){0};
  Value *cells = build_reshape(
      builder, weights,
      INTS(type_span(&weights->type, 0, 2), type_span(&weights->type, 2, spatial + 2)));
  Value *reversed = BUILD(builder, OP_SLICE, NULL, cells, build_ints(builder, INTS(-1)),
                          build_ints(builder, INTS(INT64_MIN)), build_ints(builder, INTS(1)),
                          build_ints(builder, INTS(-1)));
  return replace_result(node, BUILD(builder, OP_CONV, &conv, node->operands[LINEAR_INPUT],
                                    build_constant_reshape(builder, reversed, &weights->type),
                                    node->operands[LINEAR_BIAS], node->operands[LINEAR_RESIDUAL]));
}

static bool simplify_arithmetic(Builder *builder, Node *node) {
  if (op_has(node->op, TRAIT_ELEMENTWISE) && drop_operand_broadcast(node))
    return true;
  switch (node->op) {
  case OP_IDENTITY:
    return replace_result(node, node->operands[0]);
  case OP_ADD:
  case OP_SUB:
    return drop_neutral(node, 0);
  case OP_MUL:
    return drop_neutral(node, 1);
  case OP_DIV:
    return simplify_division(builder, node);
  case OP_POW:
    return simplify_power(builder, node);
  case OP_RECIPROCAL:
    return simplify_reciprocal(builder, node);
  case OP_NEG:
  case OP_NOT:
    return cancel_involution(node);
  case OP_AFFINE:
    return drop_neutral_function(node, 1, 0);
  case OP_CLIP:
    return drop_neutral_function(node, -INFINITY, INFINITY);
  case OP_CAST:
    return simplify_cast(builder, node);
  case OP_SELECT:
    return simplify_select(node);
  case OP_CONV_TRANSPOSE:
    return simplify_conv_transpose(builder, node);
  case OP_REDUCE:
    return simplify_reduce(builder, node);
  case OP_NORMALIZE:
    return drop_neutral_operand(node, 1, 1) || drop_neutral_operand(node, 2, 0);
  default:
    return false;
  }
}

static bool simplify_node(Builder *builder, Node *node, void *context) {
  (void)context;
  return simplify_movement(builder, node) || simplify_arithmetic(builder, node);
}

Status simplify(Module *module, const PassOptions *options) {
  (void)options;
  return rewrite_module(module, simplify_node, NULL);
}
