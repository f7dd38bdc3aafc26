// Gives a dynamically quantised ONNX graph the spelling that fuse-integer knows. MatMulInteger and
// ConvInteger arrive as exact products in f64, of operands dequantised with a scale of 1.
//
//   p = matmul(dequantize(x, 1), dequantize(w, 1))
//   y = mul(cast(cast(p, i32), f32), mul(s, t))
//   =>   y = matmul(dequantize(x, s), dequantize(w, t))
//
// It also moves quantize_dynamic ahead of transposes, so that those cancel.
#include "passes/cleanup/simplify.h"
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/integer/movement.h"
#include "passes/integer/product.h"
#include "passes/passes.h"

// The product under two casts, and at most one transpose among them.
static const Node *find_product(const Value *value, const Node **transpose) {
  static const DType casts[] = {DTYPE_F32, DTYPE_I32};
  int found = 0;
  const Node *node = private_producer(value);
  for (; node; node = private_producer(node->operands[0]))
    if (node->op == OP_TRANSPOSE && !*transpose)
      *transpose = node;
    else if (node->op == OP_CAST && found < 2 && node->results[0]->type.dtype == casts[found])
      found++;
    else
      break;
  return found == 2 && is_exact_product(node) ? node : NULL;
}

// Sorts one or two factors into the input's scale, a single number, and the weights' constant ones.
static bool split_scale(Value *scale, const Type *result, Value **scales) {
  const Node *mul = value_producer(scale, OP_MUL);
  if (!broadcasts_into(&scale->type, result))
    return false;
  for (int i = 0; i < (mul ? 2 : 1); i++) {
    Value *factor = mul ? mul->operands[i] : scale;
    if (!scales[LINEAR_WEIGHTS] && is_channel_constant(factor, result))
      scales[LINEAR_WEIGHTS] = factor;
    else if (!scales[LINEAR_INPUT] && type_count(&factor->type) == 1)
      scales[LINEAR_INPUT] = factor;
    else
      return false;
  }
  return true;
}

static bool absorb_scale(Builder *builder, Node *mul, int index) {
  const Node *transpose = NULL;
  const Node *linear = find_product(mul->operands[index], &transpose);
  Value *operands[LINEAR_RESIDUAL + 1] = {0};
  if (!linear || !split_scale(mul->operands[1 - index], &mul->operands[index]->type, operands))
    return false;
  const Node *weights = linear->operands[LINEAR_WEIGHTS]->node;
  int64_t axis = ((const QuantizeAttributes *)weights->attributes)->axis;
  int columns = linear_output_axis(linear);
  if (operands[LINEAR_WEIGHTS] && type_count(&operands[LINEAR_WEIGHTS]->type) != 1 &&
      (transpose || (axis != columns && axis + weights->results[0]->type.rank != columns)))
    return false;
  for (int i = LINEAR_INPUT; i <= LINEAR_WEIGHTS; i++) {
    const Node *dequantize = linear->operands[i]->node;
    QuantizeAttributes attributes = *(const QuantizeAttributes *)dequantize->attributes;
    attributes.to = DTYPE_F32;
    Value *scale = operands[i] ? operands[i] : dequantize->operands[QUANTIZE_SCALE];
    operands[i] = BUILD(builder, OP_DEQUANTIZE, &attributes, dequantize->operands[QUANTIZE_INPUT],
                        scale->type.rank > 1 ? build_reshape(builder, scale, INTS(-1)) : scale,
                        dequantize->operands[QUANTIZE_ZERO_POINT]);
  }
  Value *product = build_linear_like(builder, linear, operands, (Activation){0});
  return replace_result(mul,
                        transpose ? build_on_input(builder, transpose, NULL, product) : product);
}

static bool quantize_before_transpose(Builder *builder, Node *node) {
  const Node *transpose = value_producer(node->operands[0], OP_TRANSPOSE);
  if (!transpose || ((const QuantizeDynamicAttributes *)node->attributes)->leading_axes)
    return false;
  Value *results[3];
  build_node(builder, node->op, NULL, transpose->operands, 1, results, COUNT_OF(results));
  results[QUANTIZE_INPUT] = build_on_input(builder, transpose, NULL, results[QUANTIZE_INPUT]);
  return replace_results(node, results);
}

// Where it moves no element, as with one channel or one pixel, a transpose is now a reshape.
static bool reshapes_operand_of_product(const Node *node) {
  const Node *dequantize =
      op_has(node->op, TRAIT_RESHAPES) ? value_producer(node->operands[0], OP_DEQUANTIZE) : NULL;
  return dequantize && (node->results[0]->type.dtype == DTYPE_F64 ||
                        is_plain_constant(dequantize->operands[QUANTIZE_INPUT]));
}

static bool recognize(Builder *builder, Node *node, void *context) {
  (void)context;
  if (node->op == OP_MUL)
    return absorb_scale(builder, node, 0) || absorb_scale(builder, node, 1);
  if (node->op == OP_QUANTIZE_DYNAMIC)
    return quantize_before_transpose(builder, node);
  if (reshapes_operand_of_product(node))
    return sink_dequantize(builder, node);
  return node->op == OP_TRANSPOSE &&
         (sink_dequantize(builder, node) || simplify_movement(builder, node));
}

Status recognize_integer(Module *module, const PassOptions *options) {
  (void)options;
  return rewrite_module(module, recognize, NULL);
}
