#include "ir/checks.h"

const Schema matmul_schema =
    SCHEMA(MatmulAttributes, FIELD(MatmulAttributes, transpose_input, BOOL),
           FIELD(MatmulAttributes, transpose_weights, BOOL),
           FIELD_OF(MatmulAttributes, activation, STRUCT, &activation_schema));

const Schema attention_schema =
    SCHEMA(AttentionAttributes, FIELD(AttentionAttributes, scale, FLOAT),
           FIELD(AttentionAttributes, zero_masked_rows, BOOL),
           FIELD(AttentionAttributes, fast_products, BOOL));

// The axes before the last two.
static Type leading_axes(const Type *type) {
  int rank = type->rank == RANK_UNKNOWN ? RANK_UNKNOWN : (int)max_int(type->rank - 2, 0);
  return type_make(type->dtype, rank, type->dims);
}

static void append_axis(Type *type, Dim dim) {
  if (type->rank != RANK_UNKNOWN)
    type->dims[type->rank++] = dim;
}

Status infer_matmul(Inference *inference) {
  const MatmulAttributes *attributes = inference->node->attributes;
  const Type *input = inference->operands[LINEAR_INPUT].type;
  const Type *weights = inference->operands[LINEAR_WEIGHTS].type;
  TRY(expect_number(input, "the input"));
  if (input->rank == 0 || weights->rank == 0)
    return status_error("a scalar has no matrix product");
  if ((input->rank == 1 && attributes->transpose_input) ||
      (weights->rank == 1 && attributes->transpose_weights))
    return status_error("a vector cannot be transposed");
  Dim input_depth = type_dim(input, attributes->transpose_input ? -2 : -1);
  Dim weights_depth =
      type_dim(weights, attributes->transpose_weights || weights->rank == 1 ? -1 : -2);
  if (input->dtype != weights->dtype || dim_conflict(input_depth, weights_depth))
    return status_error("cannot multiply %s%s by %s%s", type_text(input).text,
                        attributes->transpose_input ? " transposed" : "", type_text(weights).text,
                        attributes->transpose_weights ? " transposed" : "");

  Type *result = &inference->results[0];
  Type weights_batch = leading_axes(weights);
  *result = leading_axes(input);
  TRY(type_broadcast(result, &weights_batch));
  if (input->rank > 1)
    append_axis(result, type_dim(input, attributes->transpose_input ? -1 : -2));
  if (weights->rank > 1) {
    // The result cannot vouch for the columns if the input's rank is unknown.
    Type columns =
        TYPE_OF(input->dtype, type_dim(weights, attributes->transpose_weights ? -2 : -1));
    TRY(expect_type(inference->operands[LINEAR_BIAS].type, &columns, "the bias"));
    append_axis(result, columns.dims[0]);
  }
  return infer_epilogue(inference);
}

Status infer_attention(Inference *inference) {
  const Type *query = inference->operands[ATTENTION_QUERY].type;
  const Type *key = inference->operands[ATTENTION_KEY].type;
  const Type *value = inference->operands[ATTENTION_VALUE].type;
  TRY(expect_float(query, "the query"));
  bool agree = !dim_conflict(type_dim(query, -1), type_dim(key, -1)) &&
               !dim_conflict(type_dim(key, -2), type_dim(value, -2));
  Type batch = type_make(query->dtype, 0, NULL);
  for (int i = ATTENTION_QUERY; i <= ATTENTION_VALUE; i++) {
    const Type *type = inference->operands[i].type;
    agree = agree && type->dtype == query->dtype && type->rank != 0 && type->rank != 1;
    Type leading = leading_axes(type);
    TRY(type_broadcast(&batch, &leading));
  }
  if (!agree)
    return status_error("query %s, key %s and value %s do not fit together", type_text(query).text,
                        type_text(key).text, type_text(value).text);
  append_axis(&batch, type_dim(query, -2));
  Type scores = batch;
  append_axis(&scores, dim_merge(type_dim(key, -2), type_dim(value, -2)));
  append_axis(&batch, type_dim(value, -1));
  inference->results[0] = batch;
  return expect_broadcast_to(inference->operands[ATTENTION_MASK].type, &scores, "the mask");
}
