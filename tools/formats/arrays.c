#include "tools/formats/arrays.h"

#include "ir/convert.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

int64_t array_span(const aclc_tensor *array, int begin, int end) {
  Type type = array_type(array);
  return type_span(&type, begin, end);
}

int64_t array_count(const aclc_tensor *array) {
  return array_span(array, 0, array->rank);
}

double array_get(const aclc_tensor *array, int64_t index) {
  return element_get((DType)array->dtype, array->data, index);
}

Type array_type(const aclc_tensor *array) {
  return type_make((DType)array->dtype, array->rank, array->shape);
}

void *array_allocate(Arena *arena, aclc_tensor *array) {
  void *data = arena_block(arena, aclc_tensor_bytes(array));
  array->data = data;
  return data;
}

aclc_tensor array_clone(Arena *arena, const aclc_tensor *array) {
  aclc_tensor copy = *array;
  void *data = array_allocate(arena, &copy);
  if (array_count(array) > 0)
    memcpy(data, array->data, aclc_tensor_bytes(array));
  return copy;
}

Status array_convert(Arena *arena, aclc_tensor *array, aclc_dtype dtype) {
  aclc_tensor source = *array;
  if (source.dtype == dtype)
    return STATUS_OK;
  array->dtype = dtype;
  return elements_convert((DType)source.dtype, source.data, (DType)dtype,
                          array_allocate(arena, array), array_count(array));
}

bool array_parse_number(Arena *arena, const char *text, aclc_tensor *array) {
  bool truth = strcmp(text, "true") == 0;
  if (truth || strcmp(text, "false") == 0) {
    *array = (aclc_tensor){.dtype = ACLC_BOOL, .data = arena_copy(arena, &truth, 1)};
    return true;
  }
  char *end = NULL;
  errno = 0;
  int64_t integer = strtoll(text, &end, 10);
  if (end != text && !*end && !errno) {
    *array = (aclc_tensor){.dtype = ACLC_I64, .data = arena_copy(arena, &integer, sizeof integer)};
    return true;
  }
  double real = strtod(text, &end);
  *array = (aclc_tensor){.dtype = ACLC_F64, .data = arena_copy(arena, &real, sizeof real)};
  return end != text && !*end;
}

void port_store(const aclc_port *port, void *data, int64_t index, double value) {
  if (port->scale != 0)
    value = nearbyint(value / port->scale) + (double)port->zero_point;
  element_set((DType)port->dtype, data, index, value);
}

const char *port_type_text(Arena *arena, const aclc_port *port) {
  const char *dims = port->rank < 0 ? "*" : "";
  for (int axis = 0; axis < port->rank; axis++) {
    const char *dim = port->dim_names[axis] ? port->dim_names[axis] : "?";
    if (port->shape[axis] >= 0)
      dim = arena_format(arena, "%" PRId64, port->shape[axis]);
    dims = arena_format(arena, "%s%s%s", dims, axis ? "," : "", dim);
  }
  return arena_format(arena, "%s[%s]", aclc_dtype_name(port->dtype), dims);
}
