#include "interp/evaluate.h"
#include "ir/narrow_float.h"

#include <math.h>

// A scale or zero point, as seen from the elements that it applies to.
typedef struct {
  const Tensor *tensor;
  bool uniform;
  int64_t inner, length, block_size; // the elements after the axis, and along it
} Parameter;

static Parameter parameter_of(const Evaluation *evaluation, int operand) {
  const QuantizeAttributes *attributes = evaluation->node->attributes;
  const Type *x = &evaluation->operands[QUANTIZE_INPUT]->type;
  const Tensor *tensor = evaluation->operands[operand];
  if (!tensor || tensor_count(tensor) == 1)
    return (Parameter){.tensor = tensor, .uniform = true};
  int axis = axis_from_start(attributes->axis, x->rank);
  return (Parameter){tensor, false, type_span(x, axis + 1, x->rank), x->dims[axis],
                     attributes->block_size};
}

static double parameter_at(const Parameter *parameter, int64_t element) {
  if (parameter->uniform)
    return parameter->tensor ? tensor_get(parameter->tensor, 0) : 0;
  int64_t line = element / parameter->inner;
  int64_t position = line % parameter->length;
  if (!parameter->block_size)
    return tensor_get(parameter->tensor, position);
  int64_t block = line / parameter->length * divide_up(parameter->length, parameter->block_size) +
                  position / parameter->block_size;
  return tensor_get(parameter->tensor, block * parameter->inner + element % parameter->inner);
}

// The division is done at the scale's precision, which decides what counts as a tie.
static double at_precision(DType dtype, double value) {
  if (dtype == DTYPE_F16 || dtype == DTYPE_BF16)
    return narrow_float_decode(dtype, narrow_float_encode(dtype, value));
  return dtype == DTYPE_F64 ? value : (float)value;
}

static double quantized(const QuantizeAttributes *attributes, double ratio, double zero_point) {
  if (dtype_is_integer(attributes->to))
    return (attributes->rounding == ROUNDING_HALF_EVEN ? rint(ratio) : round(ratio)) + zero_point;
  double value = zero_point == 0 ? ratio : ratio + zero_point;
  if (attributes->overflow || dtype_bits(attributes->to) > 16)
    return value;
  double largest = narrow_float_largest(attributes->to);
  return fabs(value) > largest ? copysign(largest, value) : value;
}

Status evaluate_quantize(Evaluation *evaluation) {
  const Tensor *x = evaluation->operands[QUANTIZE_INPUT];
  Parameter scales = parameter_of(evaluation, QUANTIZE_SCALE);
  Parameter zero_points = parameter_of(evaluation, QUANTIZE_ZERO_POINT);
  DType precision = evaluation->operands[QUANTIZE_SCALE]->type.dtype;
  int64_t count = tensor_count(x);
  for (int64_t i = 0; i < count; i++) {
    double value = tensor_get(x, i);
    double scale = parameter_at(&scales, i);
    double zero_point = parameter_at(&zero_points, i);
    if (evaluation->node->op == OP_DEQUANTIZE)
      value = (value - zero_point) * scale;
    else
      value = quantized(evaluation->node->attributes, at_precision(precision, value / scale),
                        zero_point);
    tensor_set(evaluation->results[0], i, value);
  }
  return STATUS_OK;
}
