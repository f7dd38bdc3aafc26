#include "passes/integer/quantized.h"

#include "passes/common/rewrite.h"

#include <math.h>

#define LARGEST_TERM_SCALE 0x1p20

static bool has_one_grid(const Node *node, DType bytes) {
  const Value *zero_point = node->operands[QUANTIZE_ZERO_POINT];
  const Type *scale = &node->operands[QUANTIZE_SCALE]->type;
  return dtype_is_byte(bytes) && scale->dtype == DTYPE_F32 && type_count(scale) == 1 &&
         (!zero_point || (zero_point->type.dtype == bytes && type_count(&zero_point->type) == 1));
}

Node *uniform_dequantize(const Value *value) {
  Node *node = value_producer(value, OP_DEQUANTIZE);
  return node && has_one_grid(node, node->operands[QUANTIZE_INPUT]->type.dtype) ? node : NULL;
}

bool read_quantized(const Value *value, Op op, Quantized *quantized) {
  const Node *node = value_producer(value, op);
  if (!node)
    return false;
  Value *input = node->operands[QUANTIZE_INPUT];
  const Value *zero_point = node->operands[QUANTIZE_ZERO_POINT];
  *quantized = (Quantized){input, (op == OP_QUANTIZE ? value : input)->type.dtype,
                           .rounding = ((const QuantizeAttributes *)node->attributes)->rounding};
  double zero = 0;
  if (!has_one_grid(node, quantized->dtype) ||
      (op == OP_QUANTIZE ? input : value)->type.dtype != DTYPE_F32 ||
      !value_scalar(node->operands[QUANTIZE_SCALE], &quantized->scale) ||
      (zero_point && !value_scalar(zero_point, &zero)))
    return false;
  quantized->zero_point = (int64_t)zero;
  return quantized->scale > 0 && isnormal((float)quantized->scale);
}

static int64_t quantize_bound(const Destination *destination, double bound) {
  const IntegerResult *result = &destination->result;
  double ratio = (float)(bound / destination->scale);
  ratio = result->rounding == ROUNDING_HALF_EVEN ? rint(ratio) : round(ratio);
  return (int64_t)fmin(fmax(ratio + (double)result->zero_point, (double)result->low),
                       (double)result->high);
}

bool destination_clip(Destination *destination, Activation activation) {
  if (activation.function == FUNCTION_RELU)
    activation = (Activation){FUNCTION_CLIP, 0, INFINITY};
  if (activation.function != FUNCTION_CLIP || !(activation.alpha <= activation.beta))
    return activation.function == FUNCTION_IDENTITY;
  int64_t low = quantize_bound(destination, activation.alpha);
  destination->result.high = quantize_bound(destination, activation.beta);
  destination->result.low = low;
  return true;
}

bool read_destination(const Node *quantize, Destination *destination) {
  Quantized grid;
  if (!read_quantized(quantize->results[0], OP_QUANTIZE, &grid))
    return false;
  *destination = (Destination){grid.input,
                               grid.scale,
                               {grid.dtype, grid.rounding, grid.zero_point,
                                dtype_lowest(grid.dtype), dtype_highest(grid.dtype)}};
  Activation activation;
  for (const Node *node; (node = private_producer(destination->value)) &&
                         node_as_activation(node, &activation) &&
                         destination_clip(destination, activation);)
    destination->value = node->operands[0];
  return true;
}

bool read_term(const Value *value, double result_scale, IntegerTerm *term, Value **bytes) {
  Quantized grid;
  if (!read_quantized(value, OP_DEQUANTIZE, &grid))
    return false;
  *term = (IntegerTerm){grid.scale / result_scale, grid.zero_point};
  *bytes = grid.input;
  return term->scale < LARGEST_TERM_SCALE;
}
