#include "ir/checks.h"

#include <inttypes.h>
#include <math.h>

static const Schema result_schema = SCHEMA(
    IntegerResult, FIELD_OF(IntegerResult, to, ENUM, dtype_names),
    FIELD_OF(IntegerResult, rounding, ENUM, rounding_names), FIELD(IntegerResult, zero_point, INT),
    FIELD(IntegerResult, low, INT), FIELD(IntegerResult, high, INT));

static const Schema term_schema =
    SCHEMA(IntegerTerm, FIELD(IntegerTerm, scale, FLOAT), FIELD(IntegerTerm, zero_point, INT));

const Schema integer_linear_schema =
    SCHEMA(IntegerLinearAttributes, FIELD_OF(IntegerLinearAttributes, conv, STRUCT, &conv_schema),
           FIELD_OF(IntegerLinearAttributes, result, STRUCT, &result_schema),
           FIELD(IntegerLinearAttributes, product_low, INT),
           FIELD(IntegerLinearAttributes, product_high, INT),
           FIELD(IntegerLinearAttributes, product_scale, FLOAT),
           FIELD_OF(IntegerLinearAttributes, residual, STRUCT, &term_schema),
           FIELD(IntegerLinearAttributes, small_weights, BOOL));

const Schema integer_binary_schema =
    SCHEMA(IntegerBinaryAttributes, FIELD_OF(IntegerBinaryAttributes, a, STRUCT, &term_schema),
           FIELD_OF(IntegerBinaryAttributes, b, STRUCT, &term_schema),
           FIELD_OF(IntegerBinaryAttributes, result, STRUCT, &result_schema));

const Schema integer_pool_schema =
    SCHEMA(IntegerPoolAttributes, FIELD_OF(IntegerPoolAttributes, pool, STRUCT, &pool_schema),
           FIELD_OF(IntegerPoolAttributes, input, STRUCT, &term_schema),
           FIELD_OF(IntegerPoolAttributes, result, STRUCT, &result_schema));

const Schema quantize_dynamic_schema =
    SCHEMA(QuantizeDynamicAttributes, FIELD(QuantizeDynamicAttributes, leading_axes, INT));

Node integer_plain_node(const Node *node) {
  static const MatmulAttributes by_rows = {.transpose_weights = true};
  static const MatmulAttributes by_columns = {0};
  if (node->op == OP_INTEGER_BATCH_MATMUL)
    return (Node){.op = OP_MATMUL, .attributes = &by_columns};
  if (node->op == OP_INTEGER_MATMUL)
    return (Node){.op = OP_MATMUL, .attributes = &by_rows};
  return (Node){.op = node->op == OP_INTEGER_CONV ? OP_CONV : OP_AVERAGE_POOL,
                .attributes = node->attributes};
}

FixedPoint fixed_point_from_scale(double scale) {
  int shift = 0;
  int64_t multiplier = scale > 0 ? llround(frexp(fmin(scale, 0x1p29), &shift) * 0x1p31) : 0;
  if (multiplier > INT32_MAX) {
    multiplier /= 2;
    shift++;
  }
  return shift < -31 ? (FixedPoint){0} : (FixedPoint){(int32_t)multiplier, shift};
}

static Status expect_bytes(const Type *type, const char *role) {
  if (!dtype_is_byte(type->dtype))
    return status_error("%s must hold u8 or i8, but is %s", role, type_text(type).text);
  return STATUS_OK;
}

static bool is_element(DType dtype, int64_t number) {
  return number >= dtype_lowest(dtype) && number <= dtype_highest(dtype);
}

static Status check_result(const IntegerResult *result) {
  if (!dtype_is_byte(result->to) || !is_element(result->to, result->zero_point) ||
      !is_element(result->to, result->low) || !is_element(result->to, result->high) ||
      result->low > result->high)
    return status_error("the result must be u8 or i8, with a zero point and limits of that type");
  return STATUS_OK;
}

static Status check_term(const IntegerTerm *term, const Type *type, const char *role) {
  TRY(expect_bytes(type, role));
  if (!is_element(type->dtype, term->zero_point) || !(fabs(term->scale) < 0x1p40))
    return status_error("the scale or zero point of %s is out of range", role);
  return STATUS_OK;
}

// Sets the result to what the plain operator makes of the input and the weights, if there are any.
static Status infer_geometry(Inference *inference, const Type *weights) {
  Node plain = integer_plain_node(inference->node);
  Type input = *inference->operands[0].type;
  input.dtype = DTYPE_I8;
  Fact facts[LINEAR_RESIDUAL + 1] = {{&input}, {weights}};
  return op_info(plain.op)->infer(&(Inference){&plain, facts, inference->results});
}

static Status check_float_epilogue(Inference *inference) {
  const Type *input = inference->operands[LINEAR_INPUT].type;
  const Type *zero = inference->operands[INTEGER_INPUT_ZERO].type;
  int leading = inference->node->op == OP_INTEGER_CONV ? 1 : input->rank - 1;
  Type expected = type_make(input->dtype, zero->rank ? leading : 0, input->dims);
  TRY(expect_type(zero, &expected, "the input's zero point"));
  expected.dtype = DTYPE_F32;
  TRY(expect_type(inference->operands[INTEGER_INPUT_SCALE].type, &expected, "the input's scale"));
  return infer_epilogue(inference);
}

static Status check_byte_epilogue(const Inference *inference, Dim columns) {
  const IntegerLinearAttributes *attributes = inference->node->attributes;
  const Fact *operands = inference->operands;
  if (attributes->result.to != DTYPE_I32 || inference->node->op != OP_INTEGER_MATMUL ||
      operands[LINEAR_RESIDUAL].type)
    TRY(check_result(&attributes->result));
  if (operands[INTEGER_INPUT_SCALE].type || attributes->conv.activation.function)
    return status_error("only a result of floats can have an input scale or an activation");
  Type expected = type_make(operands[LINEAR_INPUT].type->dtype, 0, NULL);
  TRY(expect_type(operands[INTEGER_INPUT_ZERO].type, &expected, "the input's zero point"));
  expected = TYPE_OF(DTYPE_I32, columns);
  TRY(expect_type(operands[LINEAR_BIAS].type, &expected, "the bias"));
  const Type *residual = operands[LINEAR_RESIDUAL].type;
  if (!residual)
    return STATUS_OK;
  TRY(check_term(&attributes->residual, residual, "the residual"));
  if (attributes->product_low < -INTEGER_LARGEST_PRODUCT ||
      attributes->product_high > INTEGER_LARGEST_PRODUCT ||
      attributes->product_low > attributes->product_high ||
      !(fabs(attributes->product_scale) < 0x1p40))
    return status_error("the scale or limits of the product are out of range");
  expected = inference->results[0];
  expected.dtype = residual->dtype;
  return expect_type(residual, &expected, "the residual");
}

Status infer_integer_linear(Inference *inference) {
  const IntegerLinearAttributes *attributes = inference->node->attributes;
  const Fact *operands = inference->operands;
  const Type *weights = operands[LINEAR_WEIGHTS].type;
  TRY(expect_bytes(operands[LINEAR_INPUT].type, "the input"));
  if (weights->dtype != DTYPE_I8 || !type_is_static(weights) ||
      (inference->node->op == OP_INTEGER_MATMUL && weights->rank != 2))
    return status_error("cannot take weights of %s", type_text(weights).text);
  if (operands[LINEAR_INPUT].type->rank == RANK_UNKNOWN || !operands[INTEGER_SCALES].type ||
      !operands[INTEGER_INPUT_ZERO].type)
    return status_error("needs scales, and an input with a known rank and a zero point");
  TRY(infer_geometry(inference, weights));
  inference->results[0].dtype = attributes->result.to;
  Type vector = TYPE_OF(DTYPE_F64, weights->dims[0]);
  TRY(expect_type(operands[INTEGER_SCALES].type, &vector, "the scales"));
  vector.dtype = DTYPE_I8;
  TRY(expect_type(operands[INTEGER_WEIGHT_ZEROS].type, &vector, "the weights' zero points"));
  return attributes->result.to == DTYPE_F32 ? check_float_epilogue(inference)
                                            : check_byte_epilogue(inference, weights->dims[0]);
}

static Status check_binary(const Inference *inference) {
  const IntegerBinaryAttributes *attributes = inference->node->attributes;
  TRY(check_term(&attributes->a, inference->operands[0].type, "the first operand"));
  TRY(check_term(&attributes->b, inference->operands[1].type, "the second operand"));
  return check_result(&attributes->result);
}

Status infer_integer_binary(Inference *inference) {
  const IntegerBinaryAttributes *attributes = inference->node->attributes;
  const Type *a = inference->operands[0].type;
  TRY(check_binary(inference));
  inference->results[0] = type_make(attributes->result.to, a->rank, a->dims);
  return type_broadcast(&inference->results[0], inference->operands[1].type);
}

Status infer_integer_batches(Inference *inference) {
  const Type *a = inference->operands[0].type;
  Type b = *inference->operands[1].type;
  TRY(check_binary(inference));
  if (a->rank < 2 || b.rank < 2 || type_dim(a, -1) > INTEGER_MOST_DEPTH)
    return status_error("needs matrices whose sums have at most %d terms, not %s and %s",
                        INTEGER_MOST_DEPTH, type_text(a).text, type_text(&b).text);
  b.dtype = DTYPE_I8;
  TRY(infer_geometry(inference, &b));
  inference->results[0].dtype =
      ((const IntegerBinaryAttributes *)inference->node->attributes)->result.to;
  return STATUS_OK;
}

Status infer_integer_pool(Inference *inference) {
  const IntegerPoolAttributes *attributes = inference->node->attributes;
  TRY(check_term(&attributes->input, inference->operands[0].type, "the input"));
  TRY(check_result(&attributes->result));
  TRY(infer_geometry(inference, NULL));
  inference->results[0].dtype = attributes->result.to;
  return STATUS_OK;
}

Status infer_lookup(Inference *inference) {
  const Type *x = inference->operands[0].type;
  const Type *table = inference->operands[1].type;
  TRY(expect_bytes(x, "the input"));
  TRY(expect_bytes(table, "the table"));
  inference->results[0] = type_make(table->dtype, x->rank, x->dims);
  Type expected = TYPE_OF(table->dtype, LOOKUP_ENTRIES);
  return expect_type(table, &expected, "the table");
}

Status infer_quantize_dynamic(Inference *inference) {
  int64_t leading = ((const QuantizeDynamicAttributes *)inference->node->attributes)->leading_axes;
  const Type *x = inference->operands[0].type;
  TRY(expect_float(x, "the input"));
  if (leading < 0 || leading > max_int(x->rank, 0))
    return status_error("%s has no %" PRId64 " leading axes", type_text(x).text, leading);
  inference->results[QUANTIZE_INPUT] = type_make(DTYPE_U8, x->rank, x->dims);
  inference->results[QUANTIZE_SCALE] = type_make(DTYPE_F32, (int)leading, x->dims);
  inference->results[QUANTIZE_ZERO_POINT] = type_make(DTYPE_U8, (int)leading, x->dims);
  return STATUS_OK;
}
