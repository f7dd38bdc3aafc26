#include "ir/type.h"

#include "support/numbers.h"

#include <inttypes.h>
#include <stdio.h>

Dim dim_add(Dim a, Dim b) {
  if (a == 0 || b == 0)
    return a == 0 ? b : a;
  if (!dim_is_known(a) || !dim_is_known(b))
    return DIM_UNKNOWN;
  Dim sum;
  return checked_add(a, b, &sum) && dim_is_known(sum) ? sum : INT64_MAX;
}

Dim dim_multiply(Dim a, Dim b) {
  if (a == 0 || b == 0)
    return 0;
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  if (!dim_is_known(a) || !dim_is_known(b))
    return DIM_UNKNOWN;
  Dim product;
  return checked_multiply(a, b, &product) && dim_is_known(product) ? product : INT64_MAX;
}

Type type_make(DType dtype, int rank, const Dim *dims) {
  Type type = {.dtype = dtype, .rank = rank};
  for (int axis = 0; axis < rank && axis < MAX_RANK; axis++)
    type.dims[axis] = dims ? dims[axis] : DIM_UNKNOWN;
  return type;
}

bool type_is_static(const Type *type) {
  if (!type_is_tensor(type) || type->rank == RANK_UNKNOWN)
    return false;
  for (int axis = 0; axis < type->rank; axis++)
    if (!dim_is_known(type->dims[axis]))
      return false;
  return true;
}

Dim type_dim(const Type *type, int64_t axis) {
  if (type->rank == RANK_UNKNOWN)
    return DIM_UNKNOWN;
  if (axis < 0)
    axis += type->rank;
  return axis >= 0 && axis < type->rank ? type->dims[axis] : 1;
}

Dim type_span(const Type *type, int begin, int end) {
  Dim product = 1;
  for (int axis = begin; axis < end; axis++)
    product = dim_multiply(product, type->dims[axis]);
  return product;
}

Dim type_count(const Type *type) {
  return type->rank == RANK_UNKNOWN ? DIM_UNKNOWN : type_span(type, 0, type->rank);
}

size_t type_bytes(const Type *type) {
  return (size_t)type_count(type) * dtype_size(type->dtype);
}

void type_strides(const Type *type, int64_t *strides) {
  int64_t stride = 1;
  for (int axis = type->rank - 1; axis >= 0; axis--) {
    strides[axis] = stride;
    stride *= type->dims[axis];
  }
}

void type_broadcast_strides(const Type *type, int rank, int64_t *strides) {
  int64_t stride = 1;
  for (int back = 1; back <= rank; back++) {
    Dim dim = type_dim(type, -back);
    strides[rank - back] = dim == 1 ? 0 : stride;
    stride *= dim;
  }
}

bool type_same_shape(const Type *a, const Type *b) {
  if (a->rank != b->rank || a->rank == RANK_UNKNOWN)
    return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (!dim_same(a->dims[axis], b->dims[axis]))
      return false;
  return true;
}

bool type_compatible(const Type *a, const Type *b) {
  if (a->dtype != b->dtype || a->list != b->list || a->optional != b->optional)
    return false;
  if (a->rank == RANK_UNKNOWN || b->rank == RANK_UNKNOWN)
    return true;
  if (a->rank != b->rank)
    return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (dim_conflict(a->dims[axis], b->dims[axis]))
      return false;
  return true;
}

Type type_join(const Type *a, const Type *b) {
  if (a->vacant || b->vacant)
    return a->vacant ? *b : *a;
  Type joined = *a;
  if (a->rank != b->rank)
    joined.rank = RANK_UNKNOWN;
  for (int axis = 0; axis < joined.rank; axis++)
    if (a->dims[axis] != b->dims[axis])
      joined.dims[axis] = DIM_UNKNOWN;
  return joined;
}

Status type_check(const Type *type) {
  if (type->rank < RANK_UNKNOWN || type->rank > MAX_RANK)
    return status_error("a tensor has %d dimensions; the limit is %d", type->rank, MAX_RANK);
  int64_t count = 1;
  for (int axis = 0; axis < type->rank; axis++) {
    Dim dim = type->dims[axis];
    if (!dim_is_known(dim))
      continue;
    if (dim < 0)
      return status_error("%s has a negative dimension", type_text(type).text);
    if (!checked_multiply(count, max_int(dim, 1), &count) || count >= MAX_ELEMENTS)
      return status_error("%s is too large: the limit is 2^40 elements", type_text(type).text);
  }
  return STATUS_OK;
}

TypeText type_text(const Type *type) {
  TypeText result;
  char *cursor = result.text;
  const char *end = result.text + sizeof result.text;
  cursor += snprintf(cursor, (size_t)(end - cursor), "%s%s%s[%s", type->optional ? "optional<" : "",
                     type->list ? "list<" : "", dtype_name(type->dtype),
                     type->rank == RANK_UNKNOWN ? "*" : "");
  for (int axis = 0; axis < type->rank && axis < MAX_RANK; axis++) {
    const char *comma = axis ? "," : "";
    if (dim_is_known(type->dims[axis]))
      cursor += snprintf(cursor, (size_t)(end - cursor), "%s%" PRId64, comma, type->dims[axis]);
    else
      cursor += snprintf(cursor, (size_t)(end - cursor), "%s?", comma);
  }
  snprintf(cursor, (size_t)(end - cursor), "]%s%s", type->list ? ">" : "",
           type->optional ? ">" : "");
  return result;
}

Status axis_resolve(int64_t axis, int rank, int *resolved) {
  *resolved = 0;
  if (axis < -rank || axis >= rank)
    return status_error("axis %" PRId64 " is outside a tensor of %d dimensions", axis, rank);
  *resolved = axis_from_start(axis, rank);
  return STATUS_OK;
}
