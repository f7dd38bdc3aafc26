// The operators of ir/ops/integer.h. Their geometry is that of the plain operators.
#include "interp/fixed_point.h"
#include "interp/wide.h"

#include <math.h>

static double rounded(Rounding rounding, double value) {
  return rounding == ROUNDING_HALF_EVEN ? rint(value) : round(value);
}

static double clipped(double value, int64_t low, int64_t high) {
  return fmin(fmax(value, (double)low), (double)high);
}

static void store(const Evaluation *evaluation, const IntegerResult *result, int64_t index,
                  double value) {
  value = rounded(result->rounding, value) + (double)result->zero_point;
  tensor_set(evaluation->results[0], index, clipped(value, result->low, result->high));
}

// The element of `part` that broadcasts to the result's element `index`.
static float term_at(const Evaluation *evaluation, const IntegerTerm *term, const Tensor *part,
                     int64_t index) {
  int64_t source = broadcast_source(&part->type, &evaluation->results[0]->type, index);
  return (float)(tensor_get_int(part, source) - term->zero_point) * (float)term->scale;
}

static Tensor *create_like(const Evaluation *evaluation, DType dtype, const Type *shape) {
  Type type = type_make(dtype, shape->rank, shape->dims);
  return tensor_create(evaluation->scratch, &type);
}

// The entry of a parameter, which may be absent, whose axes are the leading ones of `count`
// elements.
static double leading_entry(const Tensor *parameter, int64_t index, int64_t count, double absent) {
  return parameter ? tensor_get(parameter, index / (count / tensor_count(parameter))) : absent;
}

static Tensor *centred(const Evaluation *evaluation, int operand, int zero_points) {
  const Tensor *source = evaluation->operands[operand];
  Tensor *result = create_like(evaluation, DTYPE_I32, &source->type);
  for (int64_t i = 0, count = tensor_count(source); i < count; i++)
    ((int32_t *)result->data)[i] =
        (int32_t)(tensor_get(source, i) -
                  leading_entry(evaluation->operands[zero_points], i, count, 0));
  return result;
}

static Status evaluate_plain(const Evaluation *evaluation, Tensor *input, Tensor *weights,
                             Tensor *result, const Node *plain) {
  Evaluation inner = *evaluation;
  inner.node = plain;
  inner.operands = (Tensor * [LINEAR_RESIDUAL + 1]){input, weights};
  inner.results = &result;
  if (plain->op == OP_MATMUL)
    return evaluate_matmul(&inner);
  return weights ? evaluate_conv(&inner) : evaluate_pool(&inner);
}

static double scaled(Rounding rounding, int32_t sum, double scale) {
  return rounding == ROUNDING_FIXED_POINT
             ? (double)fixed_point_multiply(sum, fixed_point_from_scale(scale))
             : (float)sum * (float)scale;
}

static void requantize(const Evaluation *evaluation, const Tensor *sums) {
  const IntegerLinearAttributes *attributes = evaluation->node->attributes;
  const Tensor *bias = evaluation->operands[LINEAR_BIAS];
  const Tensor *residual = evaluation->operands[LINEAR_RESIDUAL];
  Rounding rounding = attributes->result.rounding;
  int64_t columns = type_dim(&sums->type, -1);
  for (int64_t i = 0, count = tensor_count(sums); i < count; i++) {
    int32_t sum =
        (int32_t)(tensor_get_int(sums, i) + (bias ? tensor_get_int(bias, i % columns) : 0));
    if (attributes->result.to == DTYPE_I32) {
      tensor_set_int(evaluation->results[0], i, sum);
      continue;
    }
    double scale = tensor_get(evaluation->operands[INTEGER_SCALES], i % columns);
    double value = scaled(rounding, sum, scale);
    if (residual) {
      value = clipped(rounded(rounding, value), attributes->product_low, attributes->product_high);
      value = (float)value * (float)attributes->product_scale +
              term_at(evaluation, &attributes->residual, residual, i);
    }
    store(evaluation, &attributes->result, i, value);
  }
}

static void scale_to_floats(const Evaluation *evaluation, const Tensor *sums) {
  const IntegerLinearAttributes *attributes = evaluation->node->attributes;
  int64_t count = tensor_count(sums);
  int64_t columns = type_dim(&sums->type, -1);
  Wide *product = ARENA_ARRAY(evaluation->scratch, Wide, (size_t)count);
  for (int64_t i = 0; i < count; i++)
    product[i].real = tensor_get(sums, i) *
                      leading_entry(evaluation->operands[INTEGER_INPUT_SCALE], i, count, 1) *
                      tensor_get(evaluation->operands[INTEGER_SCALES], i % columns);
  Type type = sums->type;
  type.dtype = DTYPE_F32;
  finish_product(evaluation, &type, product, attributes->conv.activation);
}

Status evaluate_integer_linear(Evaluation *evaluation) {
  if (tensor_count(evaluation->results[0]) == 0)
    return STATUS_OK;
  Tensor *input = centred(evaluation, LINEAR_INPUT, INTEGER_INPUT_ZERO);
  Tensor *weights = centred(evaluation, LINEAR_WEIGHTS, INTEGER_WEIGHT_ZEROS);
  Node plain = integer_plain_node(evaluation->node);
  ConvAttributes conv = *(const ConvAttributes *)evaluation->node->attributes;
  conv.activation = (Activation){0};
  if (plain.op == OP_CONV)
    plain.attributes = &conv;
  Type product;
  Fact facts[LINEAR_RESIDUAL + 1] = {{&input->type}, {&weights->type}};
  TRY(op_info(plain.op)->infer(&(Inference){&plain, facts, &product}));
  Tensor *sums = tensor_create(evaluation->scratch, &product);
  TRY(evaluate_plain(evaluation, input, weights, sums, &plain));
  if (evaluation->results[0]->type.dtype == DTYPE_F32)
    scale_to_floats(evaluation, sums);
  else
    requantize(evaluation, sums);
  return STATUS_OK;
}

static Tensor *less_zero_point(const Evaluation *evaluation, DType dtype, int operand,
                               const IntegerTerm *term) {
  const Tensor *x = evaluation->operands[operand];
  Tensor *result = create_like(evaluation, dtype, &x->type);
  for (int64_t i = 0, count = tensor_count(x); i < count; i++)
    tensor_set_int(result, i, tensor_get_int(x, i) - term->zero_point);
  return result;
}

Status evaluate_integer_batches(Evaluation *evaluation) {
  const IntegerBinaryAttributes *attributes = evaluation->node->attributes;
  Node plain = integer_plain_node(evaluation->node);
  Tensor *sums = create_like(evaluation, DTYPE_I32, &evaluation->results[0]->type);
  TRY(evaluate_plain(evaluation, less_zero_point(evaluation, DTYPE_I32, 0, &attributes->a),
                     less_zero_point(evaluation, DTYPE_I32, 1, &attributes->b), sums, &plain));
  for (int64_t i = 0, count = tensor_count(sums); i < count; i++)
    store(evaluation, &attributes->result, i,
          scaled(attributes->result.rounding, (int32_t)tensor_get_int(sums, i),
                 attributes->a.scale * attributes->b.scale));
  return STATUS_OK;
}

Status evaluate_integer_binary(Evaluation *evaluation) {
  const IntegerBinaryAttributes *attributes = evaluation->node->attributes;
  for (int64_t i = 0, count = tensor_count(evaluation->results[0]); i < count; i++) {
    float a = term_at(evaluation, &attributes->a, evaluation->operands[0], i);
    float b = term_at(evaluation, &attributes->b, evaluation->operands[1], i);
    store(evaluation, &attributes->result, i,
          evaluation->node->op == OP_INTEGER_ADD ? a + b : a * b);
  }
  return STATUS_OK;
}

Status evaluate_integer_pool(Evaluation *evaluation) {
  const IntegerPoolAttributes *attributes = evaluation->node->attributes;
  const Type *shape = &evaluation->results[0]->type;
  Tensor *input = less_zero_point(evaluation, DTYPE_F64, 0, &attributes->input);
  Node plain = integer_plain_node(evaluation->node);
  Tensor *means = create_like(evaluation, DTYPE_F64, shape);
  TRY(evaluate_plain(evaluation, input, NULL, means, &plain));
  for (int64_t i = 0, count = type_count(shape); i < count; i++)
    store(evaluation, &attributes->result, i,
          (float)tensor_get(means, i) * (float)attributes->input.scale);
  return STATUS_OK;
}

Status evaluate_lookup(Evaluation *evaluation) {
  const uint8_t *x = evaluation->operands[0]->data;
  const uint8_t *table = evaluation->operands[1]->data;
  uint8_t *result = evaluation->results[0]->data;
  for (int64_t i = 0, count = tensor_count(evaluation->results[0]); i < count; i++)
    result[i] = table[x[i]];
  return STATUS_OK;
}

Status evaluate_quantize_dynamic(Evaluation *evaluation) {
  const Tensor *x = evaluation->operands[0];
  Tensor **results = evaluation->results;
  int64_t length = type_span(&x->type, results[QUANTIZE_SCALE]->type.rank, x->type.rank);
  for (int64_t part = 0; part < tensor_count(results[QUANTIZE_SCALE]); part++) {
    Wide low = {.real = 0};
    Wide high = low;
    for (int64_t i = part * length; i < (part + 1) * length; i++) {
      low = wide_combine(DTYPE_F32, REDUCE_MIN, low, wide_get(x, i));
      high = wide_combine(DTYPE_F32, REDUCE_MAX, high, wide_get(x, i));
    }
    float scale = ((float)high.real - (float)low.real) / UINT8_MAX;
    scale = scale == 0 ? 1 : scale;
    tensor_set(results[QUANTIZE_SCALE], part, scale);
    tensor_set(results[QUANTIZE_ZERO_POINT], part, rintf((float)-low.real / scale));
    double zero_point = tensor_get(results[QUANTIZE_ZERO_POINT], part);
    for (int64_t i = part * length; i < (part + 1) * length; i++)
      tensor_set(results[QUANTIZE_INPUT], i, rintf((float)tensor_get(x, i) / scale) + zero_point);
  }
  return STATUS_OK;
}
