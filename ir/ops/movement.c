#include "ir/ops/axes.h"

#include <inttypes.h>
#include <math.h>

const Schema axis_schema = SCHEMA(AxisAttributes, FIELD(AxisAttributes, axis, AXIS));
const Schema transpose_schema =
    SCHEMA(TransposeAttributes, FIELD(TransposeAttributes, order, AXES));
const Schema split_concat_schema =
    SCHEMA(SplitConcatAttributes, FIELD(SplitConcatAttributes, axis, AXIS),
           FIELD(SplitConcatAttributes, view, BOOL));

Status infer_shape(Inference *inference) {
  int rank = inference->operands[0].type->rank;
  inference->results[0] = TYPE_OF(DTYPE_I64, rank == RANK_UNKNOWN ? DIM_UNKNOWN : rank);
  return STATUS_OK;
}

Status infer_bitcast(Inference *inference) {
  const CastAttributes *cast = inference->node->attributes;
  const Type *x = inference->operands[0].type;
  Type *result = &inference->results[0];
  int from_bits = dtype_bits(x->dtype);
  int to_bits = dtype_bits(cast->to);
  if (!from_bits || !to_bits || (from_bits != to_bits && min_int(from_bits, to_bits) < 8))
    return status_error("cannot bit-cast %s to %s", dtype_name(x->dtype), dtype_name(cast->to));
  *result = *x;
  result->dtype = cast->to;
  if (x->rank == RANK_UNKNOWN || from_bits == to_bits)
    return STATUS_OK;
  if (to_bits < from_bits) {
    result->rank++;
    if (result->rank <= MAX_RANK)
      result->dims[x->rank] = from_bits / to_bits;
    return STATUS_OK;
  }
  if (dim_conflict(type_dim(x, -1), to_bits / from_bits))
    return status_error("%s needs a last dimension of %d to become %s", type_text(x).text,
                        to_bits / from_bits, dtype_name(cast->to));
  result->rank--;
  return STATUS_OK;
}

Status infer_transpose(Inference *inference) {
  Ints order = ((const TransposeAttributes *)inference->node->attributes)->order;
  const Type *x = inference->operands[0].type;
  int rank = order.count ? order.count : x->rank;
  if (rank > MAX_RANK || (x->rank != RANK_UNKNOWN && x->rank != rank))
    return status_error("the order has %d axes, which does not fit %s", rank, type_text(x).text);
  DimList axes = {.count = rank};
  for (int axis = 0; axis < rank; axis++)
    axes.items[axis] = ints_at(order, axis, rank - 1 - axis);
  unsigned mask;
  TRY(axes_resolve(&axes, rank, &mask));
  inference->results[0] = type_make(x->dtype, rank, NULL);
  for (int axis = 0; axis < rank; axis++)
    inference->results[0].dims[axis] = type_dim(x, axes.items[axis]);
  return STATUS_OK;
}

void transpose_strides(const Type *x, Ints order, int64_t *strides) {
  int64_t dense[MAX_RANK];
  type_strides(x, dense);
  for (int axis = 0; axis < x->rank; axis++) {
    int64_t source = ints_at(order, axis, x->rank - 1 - axis);
    strides[axis] = dense[axis_from_start(source, x->rank)];
  }
}

static Status append_part(Type *whole, const Type *part, int axis) {
  bool fits =
      part->dtype == whole->dtype && (part->rank == RANK_UNKNOWN || part->rank == whole->rank);
  for (int other = 0; fits && other < part->rank; other++)
    fits = other == axis || !dim_conflict(whole->dims[other], part->dims[other]);
  if (!fits)
    return status_error("cannot append %s to %s along axis %d", type_text(part).text,
                        type_text(whole).text, axis);
  for (int other = 0; other < whole->rank; other++)
    whole->dims[other] = other == axis ? dim_add(whole->dims[other], type_dim(part, other))
                                       : dim_merge(whole->dims[other], type_dim(part, other));
  return STATUS_OK;
}

Status infer_concat(Inference *inference) {
  const SplitConcatAttributes *concat = inference->node->attributes;
  int count = inference->node->operand_count;
  int rank = RANK_UNKNOWN;
  for (int i = 0; i < count && rank == RANK_UNKNOWN; i++)
    rank = inference->operands[i].type->rank;
  Type *whole = &inference->results[0];
  *whole = type_make(inference->operands[0].type->dtype, rank, NULL);
  int axis = 0;
  if (rank != RANK_UNKNOWN)
    TRY(axis_resolve(concat->axis, rank, &axis));
  whole->dims[axis] = 0;
  for (int i = 0; i < count; i++)
    TRY(append_part(whole, inference->operands[i].type, axis));
  return STATUS_OK;
}

static Status split_evenly(Inference *inference, int axis) {
  int parts = inference->node->result_count;
  Dim whole = inference->operands[0].type->dims[axis];
  if (!dim_is_known(whole)) {
    for (int i = 0; i < parts; i++)
      inference->results[i].dims[axis] = parts == 1 ? whole : DIM_UNKNOWN;
    return STATUS_OK;
  }
  int64_t size = divide_up(whole, parts);
  if (size * (parts - 1) > whole)
    return status_error("cannot split %" PRId64 " into %d equal parts", whole, parts);
  for (int i = 0; i < parts; i++)
    inference->results[i].dims[axis] = min_int(size, whole - i * size);
  return STATUS_OK;
}

static Status split_by_sizes(Inference *inference, int axis) {
  int parts = inference->node->result_count;
  const Fact *sizes = &inference->operands[1];
  if (!dtype_is_integer(sizes->type->dtype) || dim_conflict(type_count(sizes->type), parts))
    return status_error("the sizes are %s, not %d integers", type_text(sizes->type).text, parts);
  Dim total = 0;
  for (int i = 0; i < parts; i++) {
    Dim size = fact_element(sizes, i);
    inference->results[i].dims[axis] = size;
    total = dim_add(total, size);
  }
  Dim whole = inference->operands[0].type->dims[axis];
  if (dim_conflict(total, whole))
    return status_error("the sizes add up to %" PRId64 ", but the axis has %" PRId64, total, whole);
  return STATUS_OK;
}

Status infer_split(Inference *inference) {
  const SplitConcatAttributes *split = inference->node->attributes;
  const Type *x = inference->operands[0].type;
  if (inference->node->result_count < 1)
    return status_error("has no results");
  for (int i = 0; i < inference->node->result_count; i++)
    inference->results[i] = *x;
  if (x->rank == RANK_UNKNOWN)
    return STATUS_OK;
  int axis;
  TRY(axis_resolve(split->axis, x->rank, &axis));
  return inference->operands[1].type ? split_by_sizes(inference, axis)
                                     : split_evenly(inference, axis);
}

Status infer_broadcast(Inference *inference) {
  DimList shape;
  TRY(fact_shape(&inference->operands[1], "the shape", &shape));
  Type target = type_make(inference->operands[0].type->dtype, shape.count, shape.items);
  TRY(type_check(&target));
  inference->results[0] = *inference->operands[0].type;
  return type_broadcast(&inference->results[0], &target);
}

Status infer_tile(Inference *inference) {
  const Type *x = inference->operands[0].type;
  DimList repeats;
  TRY(fact_shape(&inference->operands[1], "repeats", &repeats));
  if (repeats.count >= 0 && x->rank != RANK_UNKNOWN && repeats.count != x->rank)
    return status_error("has %d repeats for %s", repeats.count, type_text(x).text);
  inference->results[0] = type_make(x->dtype, (int)max_int(x->rank, repeats.count), NULL);
  for (int axis = 0; axis < repeats.count; axis++) {
    Dim times = repeats.items[axis];
    if (dim_is_known(times) && times < 0)
      return status_error("cannot repeat axis %d %" PRId64 " times", axis, times);
    inference->results[0].dims[axis] = dim_multiply(type_dim(x, axis), times);
  }
  return STATUS_OK;
}

static Status count_integers(const Fact *operands, Dim *count) {
  Dim start = fact_element(&operands[0], 0);
  Dim limit = fact_element(&operands[1], 0);
  Dim step = fact_element(&operands[2], 0);
  if (step == 0)
    return status_error("the step is 0");
  if (start == 0 && step == 1 && dim_is_symbol(limit))
    *count = limit;
  if (!dim_is_known(start) || !dim_is_known(limit) || !dim_is_known(step))
    return STATUS_OK;
  int64_t low = step > 0 ? start : limit;
  int64_t high = step > 0 ? limit : start;
  uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
  uint64_t steps = high <= low ? 0 : ((uint64_t)high - (uint64_t)low - 1) / stride + 1;
  *count = steps < MAX_ELEMENTS ? (Dim)steps : MAX_ELEMENTS;
  return STATUS_OK;
}

static Status count_floats(const Fact *operands, Dim *count) {
  double values[3];
  for (int i = 0; i < 3; i++) {
    if (!operands[i].data)
      return STATUS_OK;
    values[i] = element_get(operands[i].type->dtype, operands[i].data, 0);
  }
  double steps = ceil((values[1] - values[0]) / values[2]);
  if (!isfinite(steps))
    return status_error("cannot count from %g to %g by %g", values[0], values[1], values[2]);
  *count = (Dim)fmin(fmax(steps, 0), MAX_ELEMENTS);
  return STATUS_OK;
}

Status infer_range(Inference *inference) {
  const Fact *operands = inference->operands;
  DType dtype = operands[0].type->dtype;
  for (int i = 0; i < 3; i++)
    if (operands[i].type->dtype != dtype || dim_conflict(type_count(operands[i].type), 1) ||
        (!dtype_is_float(dtype) && !dtype_is_integer(dtype)))
      return status_error("takes three numbers of one type, but operand %d is %s", i,
                          type_text(operands[i].type).text);
  inference->results[0] = TYPE_OF(dtype, DIM_UNKNOWN);
  Dim *count = inference->results[0].dims;
  return dtype_is_float(dtype) ? count_floats(operands, count) : count_integers(operands, count);
}
