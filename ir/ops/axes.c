#include "ir/ops/axes.h"

Status axis_claim(int64_t axis, int rank, unsigned *mask, int *resolved) {
  TRY(axis_resolve(axis, rank, resolved));
  if (*mask & BIT(*resolved))
    return status_error("axis %d is named twice", *resolved);
  *mask |= BIT(*resolved);
  return STATUS_OK;
}

Status axes_resolve(DimList *axes, int rank, unsigned *mask) {
  *mask = 0;
  for (int i = 0; i < axes->count; i++) {
    int axis;
    TRY(axis_claim(axes->items[i], rank, mask, &axis));
    axes->items[i] = axis;
  }
  return STATUS_OK;
}

Status axes_or_leading(const Fact *fact, int count, int rank, DimList *axes) {
  if (fact->type) {
    TRY(fact_list(fact, "axes", axes));
    if (count >= 0 && axes->count >= 0 && axes->count != count)
      return status_error("has %d axes, but entries for %d", axes->count, count);
  } else {
    axes->count = count;
    axes->known = count >= 0;
    for (int i = 0; i < count; i++)
      axes->items[i] = i;
  }
  unsigned mask;
  return axes->known ? axes_resolve(axes, rank, &mask) : STATUS_OK;
}

Status fact_shape(const Fact *fact, const char *role, DimList *shape) {
  TRY(fact_list(fact, role, shape));
  if (shape->count > MAX_RANK)
    return status_error("%s has %d entries, but tensors have at most %d dimensions", role,
                        shape->count, MAX_RANK);
  return STATUS_OK;
}
