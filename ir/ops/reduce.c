#include "ir/checks.h"
#include "ir/ops/axes.h"

static const char *const reduction_names[] = {"sum", "mean", "product", "max", "min", NULL};

const Schema reduce_schema =
    SCHEMA(ReduceAttributes, FIELD_OF(ReduceAttributes, reduction, ENUM, reduction_names),
           FIELD(ReduceAttributes, keep_dims, BOOL));

const Schema arg_max_schema =
    SCHEMA(ArgMaxAttributes, FIELD(ArgMaxAttributes, axis, AXIS),
           FIELD(ArgMaxAttributes, smallest, BOOL), FIELD(ArgMaxAttributes, last, BOOL));

const Schema accumulate_schema = SCHEMA(
    AccumulateAttributes, FIELD_OF(AccumulateAttributes, reduction, ENUM, reduction_names),
    FIELD(AccumulateAttributes, exclusive, BOOL), FIELD(AccumulateAttributes, reverse, BOOL));

const Schema softmax_schema = SCHEMA(SoftmaxAttributes, FIELD(SoftmaxAttributes, axis, AXIS),
                                     FIELD(SoftmaxAttributes, log, BOOL));

const Schema normalize_schema =
    SCHEMA(NormalizeAttributes, FIELD(NormalizeAttributes, axes, AXES),
           FIELD(NormalizeAttributes, epsilon, FLOAT), FIELD(NormalizeAttributes, rms, BOOL));

const Schema batch_norm_schema = SCHEMA(BatchNormAttributes, FIELD(BatchNormAttributes, axis, AXIS),
                                        FIELD(BatchNormAttributes, epsilon, FLOAT));

static Status check_axis(int64_t axis, const Type *type) {
  int resolved;
  return type->rank == RANK_UNKNOWN ? STATUS_OK : axis_resolve(axis, type->rank, &resolved);
}

// An axis may be named twice, as TensorFlow allows.
Status reduce_axes(const Inference *inference, unsigned *mask) {
  int rank = inference->operands[0].type->rank;
  *mask = BIT(rank) - 1;
  if (!inference->operands[1].type)
    return STATUS_OK;
  DimList axes;
  TRY(fact_list(&inference->operands[1], "axes", &axes));
  if (!axes.known)
    return status_error("the axes to reduce are not known");
  *mask = 0;
  for (int i = 0; i < axes.count; i++) {
    int axis;
    TRY(axis_resolve(axes.items[i], rank, &axis));
    *mask |= BIT(axis);
  }
  return STATUS_OK;
}

// Where the axes are known only at run time.
static Type reduced_somewhere(const Type *x, int axis_count, bool keep_dims) {
  if (!keep_dims)
    return type_make(x->dtype, axis_count == 1 && x->rank > 0 ? x->rank - 1 : RANK_UNKNOWN, NULL);
  Type result = *x;
  for (int axis = 0; axis < x->rank; axis++)
    result.dims[axis] = x->dims[axis] == 1 ? 1 : DIM_UNKNOWN;
  return result;
}

Status infer_reduce(Inference *inference) {
  const ReduceAttributes *attributes = inference->node->attributes;
  const Type *x = inference->operands[0].type;
  Type *result = &inference->results[0];
  if (x->dtype != DTYPE_BOOL ||
      (attributes->reduction != REDUCE_MAX && attributes->reduction != REDUCE_MIN))
    TRY(expect_number(x, "the input"));
  bool all = !inference->operands[1].type;
  DimList axes = {.known = true};
  if (!all)
    TRY(fact_list(&inference->operands[1], "axes", &axes));
  if (x->rank == RANK_UNKNOWN) {
    *result = type_make(x->dtype, all && !attributes->keep_dims ? 0 : RANK_UNKNOWN, NULL);
    return STATUS_OK;
  }
  if (!axes.known) {
    *result = reduced_somewhere(x, axes.count, attributes->keep_dims);
    return STATUS_OK;
  }
  unsigned mask;
  TRY(reduce_axes(inference, &mask));
  *result = type_make(x->dtype, 0, NULL);
  for (int axis = 0; axis < x->rank; axis++)
    if (!(mask & BIT(axis)) || attributes->keep_dims)
      result->dims[result->rank++] = mask & BIT(axis) ? 1 : x->dims[axis];
  return STATUS_OK;
}

Status infer_arg_max(Inference *inference) {
  const ArgMaxAttributes *attributes = inference->node->attributes;
  const Type *x = inference->operands[0].type;
  if (x->dtype != DTYPE_BOOL)
    TRY(expect_number(x, "the input"));
  inference->results[0] = type_make(DTYPE_I64, x->rank, x->dims);
  if (x->rank == RANK_UNKNOWN)
    return STATUS_OK;
  int axis;
  TRY(axis_resolve(attributes->axis, x->rank, &axis));
  if (x->dims[axis] == 0)
    return status_error("axis %d of %s is empty", axis, type_text(x).text);
  inference->results[0].dims[axis] = 1;
  return STATUS_OK;
}

Status infer_accumulate(Inference *inference) {
  const AccumulateAttributes *attributes = inference->node->attributes;
  const Type *x = inference->operands[0].type;
  TRY(expect_number(x, "the input"));
  if (attributes->reduction != REDUCE_SUM && attributes->reduction != REDUCE_PRODUCT)
    return status_error("only sums and products accumulate");
  DimList axis;
  TRY(fact_list(&inference->operands[1], "the axis", &axis));
  if (axis.count != 1 && axis.count != -1)
    return status_error("takes one axis, not %d", axis.count);
  inference->results[0] = *x;
  return axis.known ? check_axis(axis.items[0], x) : STATUS_OK;
}

Status infer_softmax(Inference *inference) {
  const SoftmaxAttributes *attributes = inference->node->attributes;
  const Type *x = inference->operands[0].type;
  TRY(expect_float(x, "the input"));
  inference->results[0] = *x;
  return check_axis(attributes->axis, x);
}

Status infer_normalize(Inference *inference) {
  const NormalizeAttributes *attributes = inference->node->attributes;
  const Type *x = inference->operands[0].type;
  TRY(expect_float(x, "the input"));
  unsigned seen = 0;
  for (int i = 0; i < attributes->axes.count && x->rank != RANK_UNKNOWN; i++) {
    int axis;
    TRY(axis_claim(attributes->axes.items[i], x->rank, &seen, &axis));
  }
  inference->results[0] = *x;
  const Type *scale = inference->operands[1].type;
  const Type *bias = inference->operands[2].type;
  TRY(expect_broadcast_to(scale, x, "the scale"));
  TRY(expect_broadcast_to(bias, x, "the bias"));
  if (!scale || !bias)
    return STATUS_OK;
  Type both = *scale;
  return status_wrap(type_broadcast(&both, bias), "the scale and the bias");
}

// The vectors may be of any float type: half-precision models often keep them in f32.
Status infer_batch_norm(Inference *inference) {
  static const char *const roles[] = {"the scale", "the bias", "the mean", "the variance"};
  const BatchNormAttributes *attributes = inference->node->attributes;
  const Type *x = inference->operands[0].type;
  TRY(expect_float(x, "the input"));
  TRY(check_axis(attributes->axis, x));
  Dim channels = type_dim(x, attributes->axis);
  for (int i = 0; i < COUNT_OF(roles); i++) {
    const Type *type = inference->operands[i + 1].type;
    Type vector = TYPE_OF(type->dtype, channels);
    TRY(expect_float(type, roles[i]));
    TRY(expect_type(type, &vector, roles[i]));
    channels = dim_merge(channels, type_dim(type, 0));
  }
  inference->results[0] = *x;
  return STATUS_OK;
}
