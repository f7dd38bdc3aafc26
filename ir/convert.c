#include "ir/convert.h"

#include <inttypes.h>
#include <math.h>

// Holds every integer and float exactly on x86-64 and AArch64.
static long double exact_element(DType dtype, const void *data, int64_t index) {
  if (dtype_is_float(dtype))
    return element_get(dtype, data, index);
  int64_t bits = element_get_int(dtype, data, index);
  return dtype == DTYPE_U64 ? (long double)(uint64_t)bits : (long double)bits;
}

static Status convert_real(DType from, const void *source, DType to, void *target, int64_t count) {
  bool may_round = dtype_is_float(from) && dtype_is_float(to);
  for (int64_t i = 0; i < count; i++) {
    if (dtype_is_float(from) || dtype_is_float(to))
      element_set(to, target, i, element_get(from, source, i));
    else
      element_set_int(to, target, i, element_get_int(from, source, i));
    long double before = exact_element(from, source, i);
    long double after = exact_element(to, target, i);
    if (may_round ? isfinite(before) && !isfinite(after) : before != after)
      return status_error("element %" PRId64 " is %.*Lg, which does not fit %s", i,
                          dtype_is_float(from) ? 9 : 20, before, dtype_name(to));
  }
  return STATUS_OK;
}

Status elements_convert(DType from, const void *source, DType to, void *target, int64_t count) {
  if (dtype_is_complex(from) != dtype_is_complex(to))
    return status_error("%s cannot be converted to %s", dtype_name(from), dtype_name(to));
  if (dtype_is_complex(from))
    return convert_real(dtype_of_parts(from), source, dtype_of_parts(to), target, 2 * count);
  return convert_real(from, source, to, target, count);
}
