#include "ir/checks.h"

#include <inttypes.h>

const char *const rounding_names[] = {"half_even", "half_away", "fixed_point", NULL};

const Schema quantize_schema =
    SCHEMA(QuantizeAttributes, FIELD_OF(QuantizeAttributes, to, ENUM, dtype_names),
           FIELD(QuantizeAttributes, axis, INT), FIELD(QuantizeAttributes, block_size, INT),
           FIELD_OF(QuantizeAttributes, rounding, ENUM, rounding_names),
           FIELD(QuantizeAttributes, overflow, BOOL));

static bool certainly_varies(const Type *parameter) {
  return dim_conflict(type_count(parameter), 1);
}

// The axis is no FIELD_AXIS: with one scale for the whole tensor it may lie outside the rank.
static Status check_parameter(const QuantizeAttributes *attributes, const Type *x,
                              const Type *parameter, const char *role) {
  if (!certainly_varies(parameter) || x->rank == RANK_UNKNOWN)
    return STATUS_OK;
  int axis;
  TRY(axis_resolve(attributes->axis, x->rank, &axis));
  Dim length = x->dims[axis];
  Type expected = TYPE_OF(parameter->dtype, length);
  if (attributes->block_size) {
    expected = type_make(parameter->dtype, x->rank, x->dims);
    expected.dims[axis] =
        dim_is_known(length) ? divide_up(length, attributes->block_size) : DIM_UNKNOWN;
  }
  return expect_type(parameter, &expected, role);
}

Status infer_quantize(Inference *inference) {
  const QuantizeAttributes *attributes = inference->node->attributes;
  const Type *x = inference->operands[QUANTIZE_INPUT].type;
  const Type *scale = inference->operands[QUANTIZE_SCALE].type;
  const Type *zero_point = inference->operands[QUANTIZE_ZERO_POINT].type;
  Type *result = &inference->results[0];
  *result = type_make(attributes->to, x->rank, x->dims);
  TRY(expect_number(x, "the input"));
  TRY(inference->node->op == OP_QUANTIZE ? expect_number(result, "the result")
                                         : expect_float(result, "the result"));
  if (attributes->block_size < 0 || attributes->block_size >= MAX_ELEMENTS)
    return status_error("block size %" PRId64 " is out of range", attributes->block_size);
  TRY(expect_float(scale, "the scale"));
  TRY(check_parameter(attributes, x, scale, "the scale"));
  if (!zero_point)
    return STATUS_OK;
  TRY(expect_number(zero_point, "the zero point"));
  TRY(check_parameter(attributes, x, zero_point, "the zero point"));
  if (!certainly_varies(scale) || !certainly_varies(zero_point))
    return STATUS_OK;
  Type like_scale = type_make(zero_point->dtype, scale->rank, scale->dims);
  return expect_type(zero_point, &like_scale, "the zero point");
}
