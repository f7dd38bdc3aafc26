#include "ir/checks.h"
#include "ir/ops/axes.h"

const Schema dft_schema = SCHEMA(DftAttributes, FIELD(DftAttributes, inverse, BOOL));
const Schema random_schema =
    SCHEMA(RandomAttributes, FIELD_OF(RandomAttributes, dtype, ENUM, dtype_names),
           FIELD(RandomAttributes, normal, BOOL), FIELD(RandomAttributes, seed, INT),
           FIELD(RandomAttributes, twister, BOOL));

static bool lacks_two_axes(const Type *type) {
  return type->rank != RANK_UNKNOWN && type->rank < 2;
}

Status infer_dft(Inference *inference) {
  const Type *x = inference->operands[0].type;
  Dim parts = type_dim(x, -1);
  if (lacks_two_axes(x) || (dim_conflict(parts, 1) && dim_conflict(parts, 2)))
    return status_error("a signal must end in a dimension of 1 (real) or 2 (complex), not be %s",
                        type_text(x).text);
  inference->results[0] = *x;
  if (x->rank != RANK_UNKNOWN)
    inference->results[0].dims[x->rank - 1] = 2;
  return expect_float(x, "the signal");
}

Status infer_determinant(Inference *inference) {
  const Type *x = inference->operands[0].type;
  if (lacks_two_axes(x) || dim_conflict(type_dim(x, -1), type_dim(x, -2)))
    return status_error("needs square matrices, not %s", type_text(x).text);
  inference->results[0] =
      type_make(x->dtype, x->rank == RANK_UNKNOWN ? RANK_UNKNOWN : x->rank - 2, x->dims);
  return expect_float(x, "the input");
}

Status infer_log_accumulate(Inference *inference) {
  const AxisAttributes *along = inference->node->attributes;
  const Type *x = inference->operands[0].type;
  int axis;
  if (x->rank != RANK_UNKNOWN)
    TRY(axis_resolve(along->axis, x->rank, &axis));
  inference->results[0] = *x;
  return expect_float(x, "the input");
}

Status infer_random(Inference *inference) {
  const RandomAttributes *random = inference->node->attributes;
  DimList shape;
  TRY(fact_shape(&inference->operands[0], "the shape", &shape));
  inference->results[0] = type_make(random->dtype, shape.count, shape.items);
  return expect_float(&inference->results[0], "the result");
}
