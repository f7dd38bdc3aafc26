// Recognises softmax, RMS norm and layer norm where they are written out. All reductions are over
// the same constant axes, and keep their dimensions.
//
//   e / sum(e), where e = exp(x) or exp(x - max(x))      ->  softmax(x)
//   s - log(sum(exp(s))), where s = x or x - max(x)      ->  softmax(x) {log}
//   x / sqrt(mean(x^2) + epsilon)                        ->  normalize(x) {rms}
//   the same of x - mean(x)                              ->  normalize(x)
//   x k + (b - mean(x) k), where k = g / sqrt(variance + epsilon), as TensorFlow has it
//                                                        ->  normalize(x, g, b)
//   normalize(x) g + b, with constants that do not widen ->  normalize(x, g, b)
#include "passes/common/formula.h"
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"

enum { INPUT, SCALE, BIAS };

// `total` is the sum of `terms`, which are exponentials.
static bool fuse_softmax(Builder *builder, Node *node, const Value *terms, const Value *total) {
  unsigned axes = 0;
  if (!value_producer(terms, OP_EXP) || formula_reduced(total, REDUCE_SUM, &axes) != terms ||
      __builtin_popcount(axes) != 1)
    return false;
  Value *x = terms->node->operands[0];
  Value *plain = formula_offset_by(x, REDUCE_MAX, axes);
  SoftmaxAttributes softmax = {__builtin_ctz(axes), .log = node->op == OP_SUB};
  return replace_result(node, BUILD(builder, OP_SOFTMAX, &softmax, plain ? plain : x));
}

static bool fuse_log_softmax(Builder *builder, Node *node) {
  const Node *log = value_producer(node->operands[1], OP_LOG);
  const Node *sum = log ? value_producer(log->operands[0], OP_REDUCE) : NULL;
  const Node *exp = sum ? value_producer(sum->operands[0], OP_EXP) : NULL;
  return exp && exp->operands[0] == node->operands[0] &&
         fuse_softmax(builder, node, exp->results[0], sum->results[0]);
}

// sqrt(mean(x^2) + epsilon)
typedef struct Deviation {
  Value *x;
  unsigned axes;
  double epsilon;
} Deviation;

// Keras takes the variance of a centred d as relu(mean(d^2) - mean(d)^2), although mean(d) is zero.
// Gives the mean(d^2) of that, and anything else as it is.
static Value *without_correction(Value *variance) {
  const Node *relu = value_producer(variance, OP_RELU);
  const Node *difference = relu ? value_producer(relu->operands[0], OP_SUB) : NULL;
  if (!difference)
    return variance;
  unsigned axes = 0;
  unsigned mean_axes = 0;
  Value *centred = formula_squared(formula_reduced(difference->operands[0], REDUCE_MEAN, &axes));
  Value *averaged =
      formula_reduced(formula_squared(difference->operands[1]), REDUCE_MEAN, &mean_axes);
  bool is_zero = centred && averaged == centred && mean_axes == axes &&
                 formula_offset_by(centred, REDUCE_MEAN, axes);
  return is_zero ? difference->operands[0] : variance;
}

static bool read_variance(Value *sum, Deviation *deviation) {
  if (!sum)
    return false;
  Affine affine = affine_of(sum);
  deviation->epsilon = affine.shift;
  deviation->x = formula_squared(
      formula_reduced(without_correction(affine.value), REDUCE_MEAN, &deviation->axes));
  return deviation->x && affine.scale == 1 && affine.shift >= 0;
}

// The operand of `op`, or of a pow with that exponent; otherwise NULL.
static Value *root_of(const Value *value, Op op, double exponent) {
  if (value_producer(value, op))
    return value->node->operands[0];
  double found;
  Value *base = formula_with_scalar(value, OP_POW, &found);
  return base && found == exponent ? base : NULL;
}

static bool read_deviation(const Value *value, Deviation *deviation) {
  return read_variance(root_of(value, OP_SQRT, 0.5), deviation);
}

static bool read_inverse_deviation(const Value *value, Deviation *deviation) {
  return read_variance(root_of(value, OP_RSQRT, -0.5), deviation) ||
         read_deviation(formula_inverted(value), deviation);
}

static bool fits(const Value *constant, const Value *x) {
  return constant->constant && broadcasts_into(&constant->type, &x->type);
}

// An inverse deviation, or one times a constant `scale`.
static bool read_factor(const Value *value, Deviation *deviation, Value **scale) {
  *scale = NULL;
  if (read_inverse_deviation(value, deviation))
    return true;
  const Node *product = value_producer(value, OP_MUL);
  for (int side = 0; product && side < 2; side++) {
    *scale = product->operands[1 - side];
    if (read_inverse_deviation(product->operands[side], deviation) && fits(*scale, deviation->x))
      return true;
  }
  return false;
}

static Value *build_normalize(Builder *builder, const Deviation *deviation, Value *scale) {
  int64_t axes[MAX_RANK];
  int count = 0;
  for (int axis = 0; axis < MAX_RANK; axis++)
    if (deviation->axes & BIT(axis))
      axes[count++] = axis;
  Value *uncentred = formula_offset_by(deviation->x, REDUCE_MEAN, deviation->axes);
  NormalizeAttributes attributes = {{axes, count}, deviation->epsilon, .rms = !uncentred};
  return BUILD(builder, OP_NORMALIZE, &attributes, uncentred ? uncentred : deviation->x, scale);
}

// Gives a normalize that only this node reads the node's other operand as its scale or bias.
static bool absorb(Builder *builder, Node *node, const Value *normalized, Value *other, int role) {
  const Node *norm = value_producer(normalized, OP_NORMALIZE);
  if (!norm || !value_only_user(normalized) || norm->operands[role] || norm->operands[BIAS] ||
      !fits(other, normalized))
    return false;
  Value *operands[] = {norm->operands[INPUT], norm->operands[SCALE], NULL};
  operands[role] = other;
  builder->origin = norm->origin;
  return replace_result(node, build_value(builder, OP_NORMALIZE, norm->attributes, operands, 3));
}

static bool fuse_quotient(Builder *builder, Node *node) {
  Deviation deviation;
  if (read_deviation(node->operands[1], &deviation) && deviation.x == node->operands[0])
    return replace_result(node, build_normalize(builder, &deviation, NULL));
  return fuse_softmax(builder, node, node->operands[0], node->operands[1]);
}

static bool fuse_product(Builder *builder, Node *node, Value *x, Value *factor) {
  Deviation deviation;
  Value *scale;
  if (read_factor(factor, &deviation, &scale) && deviation.x == x)
    return replace_result(node, build_normalize(builder, &deviation, scale));
  return fuse_softmax(builder, node, x, formula_inverted(factor)) ||
         absorb(builder, node, x, factor, SCALE);
}

static bool is_product_of(const Value *value, const Value *a, const Value *b) {
  const Node *node = value_producer(value, OP_MUL);
  return node && ((node->operands[0] == a && node->operands[1] == b) ||
                  (node->operands[0] == b && node->operands[1] == a));
}

// x k + (b - mean k)
static bool fuse_distributed(Builder *builder, Node *node, const Value *scaled, const Value *rest) {
  const Node *product = value_producer(scaled, OP_MUL);
  const Node *difference = value_producer(rest, OP_SUB);
  for (int side = 0; product && difference && side < 2; side++) {
    const Value *factor = product->operands[side];
    Deviation deviation;
    Value *scale;
    if (!read_factor(factor, &deviation, &scale) ||
        formula_offset_by(deviation.x, REDUCE_MEAN, deviation.axes) !=
            product->operands[1 - side] ||
        !is_product_of(difference->operands[1], deviation.x->node->operands[1], factor))
      continue;
    Value *normalized = build_normalize(builder, &deviation, scale);
    return replace_result(node, build_binary(builder, OP_ADD, normalized, difference->operands[0]));
  }
  return false;
}

static bool fuse_sum(Builder *builder, Node *node, Value *a, Value *b) {
  return fuse_distributed(builder, node, a, b) || absorb(builder, node, a, b, BIAS);
}

static bool rule(Builder *builder, Node *node, void *context) {
  (void)context;
  if (node->op == OP_SUB)
    return fuse_log_softmax(builder, node);
  if ((node->op != OP_DIV && node->op != OP_MUL && node->op != OP_ADD) ||
      !dtype_is_float(node->results[0]->type.dtype))
    return false;
  if (node->op == OP_DIV)
    return fuse_quotient(builder, node);
  bool (*fuse)(Builder *, Node *, Value *, Value *) = node->op == OP_MUL ? fuse_product : fuse_sum;
  return fuse(builder, node, node->operands[0], node->operands[1]) ||
         fuse(builder, node, node->operands[1], node->operands[0]);
}

Status fuse_normalization(Module *module, const PassOptions *options) {
  (void)options;
  return rewrite_module(module, rule, NULL);
}
