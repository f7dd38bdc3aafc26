#include "passes/integer/product.h"

#include "interp/fold.h"
#include "ir/infer.h"
#include "passes/common/query.h"
#include "passes/fusion/fuse_inputs.h"

#include <math.h>
#include <stdlib.h>

// A residual is added to a product that is rounded this many times finer than the result.
#define FINE_STEPS 256

static int64_t column_count(const Node *linear) {
  return linear->operands[LINEAR_WEIGHTS]->type.dims[linear_output_axis(linear)];
}

static bool has_form(const Node *linear, DType dtype) {
  if (linear->op != OP_CONV && linear->op != OP_MATMUL)
    return false;
  const Type *weights = &linear->operands[LINEAR_WEIGHTS]->type;
  if (weights->dtype != dtype || !type_is_static(weights) || type_count(weights) == 0 ||
      linear->operands[LINEAR_INPUT]->type.rank == RANK_UNKNOWN)
    return false;
  bool fits =
      linear->op == OP_CONV
          ? weights->rank <= 5
          : weights->rank == 2 && !((const MatmulAttributes *)linear->attributes)->transpose_input;
  return fits && type_count(weights) / column_count(linear) <= INTEGER_MOST_DEPTH;
}

bool has_integer_form(const Node *linear) {
  return has_form(linear, DTYPE_F32);
}

bool is_constant_by_axis(const Node *node, int axis) {
  if (!node || !is_plain_constant(node->operands[QUANTIZE_INPUT]))
    return false;
  const QuantizeAttributes *attributes = node->attributes;
  int rank = node->operands[QUANTIZE_INPUT]->type.rank;
  bool along =
      attributes->block_size == 0 && (attributes->axis == axis || attributes->axis == axis - rank);
  for (int i = QUANTIZE_SCALE; i <= QUANTIZE_ZERO_POINT; i++) {
    const Value *parameter = node->operands[i];
    if (parameter &&
        !(is_plain_constant(parameter) && (along || type_count(&parameter->type) == 1)))
      return false;
  }
  return true;
}

static double parameter_at(const Node *dequantize, int operand, int64_t column) {
  const Value *value = dequantize->operands[operand];
  return value ? tensor_get(value->constant, type_count(&value->type) == 1 ? 0 : column) : 0;
}

static bool dequantizes_weights(const Node *linear, DType to) {
  const Node *node =
      has_form(linear, to) ? value_producer(linear->operands[LINEAR_WEIGHTS], OP_DEQUANTIZE) : NULL;
  if (!node || !is_constant_by_axis(node, linear_output_axis(linear)))
    return false;
  DType dtype = node->operands[QUANTIZE_INPUT]->type.dtype;
  const Value *zero_point = node->operands[QUANTIZE_ZERO_POINT];
  bool finite = true;
  for (int64_t column = 0; column < column_count(linear); column++)
    finite = finite && isfinite(parameter_at(node, QUANTIZE_SCALE, column));
  return finite && dtype_is_byte(dtype) && (!zero_point || zero_point->type.dtype == dtype);
}

bool has_byte_weights(const Node *linear) {
  return dequantizes_weights(linear, DTYPE_F32);
}

bool is_exact_product(const Node *node) {
  if (!node || !is_linear(node) || node->results[0]->type.dtype != DTYPE_F64 ||
      node->operands[LINEAR_BIAS] || node->operands[LINEAR_RESIDUAL] ||
      linear_activation(node).function || node->operands[LINEAR_WEIGHTS]->type.rank < 2)
    return false;
  for (int i = LINEAR_INPUT; i <= LINEAR_WEIGHTS; i++) {
    const Node *dequantize = value_producer(node->operands[i], OP_DEQUANTIZE);
    if (!dequantize || !dtype_is_byte(dequantize->operands[QUANTIZE_INPUT]->type.dtype) ||
        !is_filled_with(dequantize->operands[QUANTIZE_SCALE], 1))
      return false;
  }
  return uniform_dequantize(node->operands[LINEAR_INPUT]);
}

bool read_integer_input(Builder *builder, const Node *linear, IntegerInput *input) {
  const Node *node = uniform_dequantize(linear->operands[LINEAR_INPUT]);
  if (!node)
    return false;
  Value *bytes = node->operands[QUANTIZE_INPUT];
  Value *parameters[] = {node->operands[QUANTIZE_SCALE], node->operands[QUANTIZE_ZERO_POINT]};
  for (int i = 0; i < COUNT_OF(parameters); i++)
    if (!parameters[i])
      parameters[i] = build_scalar(builder, bytes->type.dtype, 0);
    else if (parameters[i]->type.rank != 0)
      parameters[i] = build_reshape(builder, parameters[i], (Ints){0});
  *input = (IntegerInput){bytes, parameters[0], parameters[1]};
  return true;
}

static Tensor *create_vector(Builder *builder, DType dtype, int64_t count) {
  Type type = TYPE_OF(dtype, count);
  return tensor_create(builder->module->arena, &type);
}

// As i8, with the columns first.
static Value *signed_weights(Builder *builder, Map *cache, Value *bytes, int column_axis) {
  int key[] = {bytes->id, column_axis};
  void **slot = map_slot(cache, key, sizeof key);
  if (*slot)
    return *slot;
  Value *weights = column_axis ? build_transpose(builder, bytes, INTS(1, 0)) : bytes;
  if (bytes->type.dtype == DTYPE_U8 && weights->constant) {
    Type type = weights->type;
    type.dtype = DTYPE_I8;
    Tensor *flipped = tensor_create(builder->module->arena, &type);
    const uint8_t *source = weights->constant->data;
    for (int64_t i = 0, count = type_count(&type); i < count; i++)
      ((int8_t *)flipped->data)[i] = (int8_t)(source[i] + INT8_MIN);
    weights = module_constant(builder->module, flipped);
  }
  return *slot = weights;
}

// As quantisers make them with a "reduced range". It does not matter to tiny products.
static bool are_small(const Tensor *weights) {
  enum { FEWEST_WEIGHTS = 1024 };
  int64_t count = weights ? tensor_count(weights) : 0;
  for (int64_t i = 0; i < count; i++)
    if (abs(((const int8_t *)weights->data)[i]) > INTEGER_SMALL_WEIGHT)
      return false;
  return count >= FEWEST_WEIGHTS;
}

// Adds the weights, whose scales are multiplied by `factor`, and the input to the other operands.
static Value *build_product(Builder *builder, Map *cache, const Node *linear, IntegerInput input,
                            double factor, IntegerLinearAttributes attributes, Value **operands) {
  const Node *weights = linear->operands[LINEAR_WEIGHTS]->node;
  int64_t columns = column_count(linear);
  Tensor *scales = create_vector(builder, DTYPE_F64, columns);
  Tensor *zeros = create_vector(builder, DTYPE_I8, columns);
  int shift = weights->operands[QUANTIZE_INPUT]->type.dtype == DTYPE_U8 ? INT8_MIN : 0;
  for (int64_t i = 0; i < columns; i++) {
    tensor_set(scales, i, parameter_at(weights, QUANTIZE_SCALE, i) * factor);
    tensor_set(zeros, i, parameter_at(weights, QUANTIZE_ZERO_POINT, i) + shift);
  }
  Value *zero_points = module_constant(builder->module, zeros);
  operands[INTEGER_SCALES] = module_constant(builder->module, scales);
  operands[INTEGER_WEIGHT_ZEROS] = is_filled_with(zero_points, 0) ? NULL : zero_points;
  operands[LINEAR_WEIGHTS] =
      signed_weights(builder, cache, weights->operands[QUANTIZE_INPUT], linear_output_axis(linear));
  attributes.small_weights = are_small(operands[LINEAR_WEIGHTS]->constant);
  operands[LINEAR_INPUT] = input.bytes;
  operands[INTEGER_INPUT_ZERO] = input.zero_point;
  int64_t pads[2 * MAX_RANK];
  if (linear->op == OP_CONV) {
    const ConvAttributes *conv = linear->attributes;
    const Node *pad = value_producer(input.bytes, OP_PAD);
    Window window = attributes.conv.window = conv->window;
    attributes.conv.groups = conv->groups;
    double filler;
    if (absorb_pad(pad, &window, pads, &filler) && is_filled_with(input.zero_point, filler)) {
      attributes.conv.window = window;
      operands[LINEAR_INPUT] = pad->operands[0];
    }
  }
  builder->origin = linear->origin;
  return build_value(builder, linear->op == OP_CONV ? OP_INTEGER_CONV : OP_INTEGER_MATMUL,
                     &attributes, operands, INTEGER_OPERAND_COUNT);
}

Value *build_product_of_floats(Builder *builder, Map *cache, const Node *linear,
                               IntegerInput input) {
  Value *operands[INTEGER_OPERAND_COUNT] = {[LINEAR_BIAS] = linear->operands[LINEAR_BIAS],
                                            [LINEAR_RESIDUAL] = linear->operands[LINEAR_RESIDUAL],
                                            [INTEGER_INPUT_SCALE] = input.scale};
  Node *bias = value_producer(operands[LINEAR_BIAS], OP_DEQUANTIZE);
  if (bias && !fold_node_always(bias, &operands[LINEAR_BIAS]))
    operands[LINEAR_BIAS] = bias->results[0];
  IntegerLinearAttributes attributes = {.conv.activation = linear_activation(linear),
                                        .result.to = DTYPE_F32};
  return build_product(builder, cache, linear, input, 1, attributes, operands);
}

Value *build_product_of_sums(Builder *builder, Map *cache, const Node *linear) {
  IntegerInput input;
  if (!is_exact_product(linear) || linear->op != OP_MATMUL ||
      !dequantizes_weights(linear, DTYPE_F64) || !read_integer_input(builder, linear, &input))
    return NULL;
  Value *operands[INTEGER_OPERAND_COUNT] = {0};
  return build_product(builder, cache, linear, input, 1,
                       (IntegerLinearAttributes){.result.to = DTYPE_I32}, operands);
}

// The bias of one column in steps of the sum, or NaN if it is not constant.
static double bias_in_steps(const Value *bias, int64_t column, double step) {
  if (is_plain_constant(bias))
    return tensor_get(bias->constant, column) / step;
  const Node *node = value_producer(bias, OP_DEQUANTIZE);
  if (!is_constant_by_axis(node, 0))
    return NAN;
  // Its scale is usually the step, rounded to f32.
  double ratio = parameter_at(node, QUANTIZE_SCALE, column) / step;
  return (tensor_get(node->operands[QUANTIZE_INPUT]->constant, column) -
          parameter_at(node, QUANTIZE_ZERO_POINT, column)) *
         (fabs(ratio - 1) < 1e-6 ? 1 : ratio);
}

// No sum of one column's products is larger.
static double largest_sum(const Node *linear, int64_t column) {
  const Node *node = linear->operands[LINEAR_WEIGHTS]->node;
  const Tensor *weights = node->operands[QUANTIZE_INPUT]->constant;
  int64_t depth = tensor_count(weights) / column_count(linear);
  bool is_dense = linear_output_axis(linear) == 0;
  double sum = 0;
  for (int64_t k = 0; k < depth; k++)
    sum += fabs(
        tensor_get(weights, is_dense ? column * depth + k : k * column_count(linear) + column) -
        parameter_at(node, QUANTIZE_ZERO_POINT, column));
  return sum * UINT8_MAX;
}

// Makes the bias i32. False if that, or a scale, does not fit, or rounding it would show.
static bool quantize_bias(Builder *builder, const Node *linear, double input_scale,
                          double result_scale, Value **bias) {
  const Node *weights = linear->operands[LINEAR_WEIGHTS]->node;
  Tensor *steps = create_vector(builder, DTYPE_I32, column_count(linear));
  *bias = module_constant(builder->module, steps);
  const Value *real = linear->operands[LINEAR_BIAS];
  double depth = (double)type_count(&weights->results[0]->type) / (double)tensor_count(steps);
  for (int64_t column = 0; column < tensor_count(steps); column++) {
    double step = input_scale * parameter_at(weights, QUANTIZE_SCALE, column);
    double exact = real ? bias_in_steps(real, column, step) : 0;
    // Dead channels of trained networks have tiny weights, and so a bias near the limit.
    double room = INT32_MAX - depth * UINT8_MAX * UINT8_MAX;
    room = fabs(exact) < room ? room : INT32_MAX - largest_sum(linear, column);
    double stored = fmin(fmax(rint(exact), -room), room);
    if (!(step > 0 && room > 0 && fabs(exact - stored) * step < result_scale / 16))
      return false;
    tensor_set(steps, column, stored);
  }
  return true;
}

Value *build_product_of_bytes(Builder *builder, Map *cache, const Node *linear,
                              Destination destination) {
  Quantized grid;
  IntegerInput input;
  Value *operands[INTEGER_OPERAND_COUNT] = {0};
  if (!read_quantized(linear->operands[LINEAR_INPUT], OP_DEQUANTIZE, &grid) ||
      !destination_clip(&destination, linear_activation(linear)) ||
      !quantize_bias(builder, linear, grid.scale, destination.scale, &operands[LINEAR_BIAS]))
    return NULL;
  IntegerLinearAttributes attributes = {.result = destination.result};
  double factor = grid.scale / destination.scale;
  const Value *residual = linear->operands[LINEAR_RESIDUAL];
  if (residual) {
    if (!read_term(residual, destination.scale, &attributes.residual, &operands[LINEAR_RESIDUAL]) ||
        !adds_element_by_element(linear, residual) || attributes.residual.scale > 16 ||
        destination.result.rounding == ROUNDING_FIXED_POINT)
      return NULL;
    attributes.product_low = -INTEGER_LARGEST_PRODUCT;
    attributes.product_high = INTEGER_LARGEST_PRODUCT;
    attributes.product_scale = 1.0 / FINE_STEPS;
    factor *= FINE_STEPS;
  }
  return read_integer_input(builder, linear, &input)
             ? build_product(builder, cache, linear, input, factor, attributes, operands)
             : NULL;
}

bool adds_element_by_element(const Node *linear, const Value *residual) {
  Type product;
  Fact facts[LINEAR_RESIDUAL + 1] = {{&linear->operands[LINEAR_INPUT]->type},
                                     {&linear->operands[LINEAR_WEIGHTS]->type}};
  Status status = op_info(linear->op)->infer(&(Inference){linear, facts, &product});
  bool same = !status && type_same_shape(&product, &residual->type);
  status_free(status);
  return same;
}
