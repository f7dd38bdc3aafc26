#include "tools/aclrun/results.h"

#include "support/npy.h"
#include "support/numbers.h"
#include "tools/common/command.h"
#include "tools/formats/npz.h"

#include <inttypes.h>
#include <string.h>

enum { SHOWN_VALUES = 10 };

static int64_t shown_count(const aclc_tensor *tensor) {
  return dtype_is_complex((DType)tensor->dtype) ? 0 : min_int(array_count(tensor), SHOWN_VALUES);
}

static void print_value(const aclc_tensor *tensor, int64_t index) {
  DType dtype = (DType)tensor->dtype;
  if (dtype_is_float(dtype))
    printf(" %g", array_get(tensor, index));
  else if (dtype == DTYPE_U64)
    printf(" %" PRIu64, (uint64_t)element_get_int(dtype, tensor->data, index));
  else
    printf(" %" PRId64, element_get_int(dtype, tensor->data, index));
}

void outputs_print(const NamedArrays *outputs) {
  for (int i = 0; i < outputs->count; i++) {
    const aclc_tensor *tensor = &outputs->items[i].tensor;
    Type type = array_type(tensor);
    print_plain(stdout, "%s: %s", outputs->items[i].name, type_text(&type).text);
    for (int64_t index = 0; index < shown_count(tensor); index++)
      print_value(tensor, index);
    puts(shown_count(tensor) < array_count(tensor) ? " ..." : "");
  }
}

static json_t *value_json(const aclc_tensor *tensor, int64_t index) {
  DType dtype = (DType)tensor->dtype;
  double value = array_get(tensor, index);
  if (dtype_is_float(dtype) || (dtype == DTYPE_U64 && value >= (double)INT64_MAX))
    return json_number(value);
  return json_integer(element_get_int(dtype, tensor->data, index));
}

json_t *outputs_json(Arena *arena, const NamedArrays *outputs) {
  json_t *list = json_array();
  for (int i = 0; i < outputs->count; i++) {
    const aclc_tensor *tensor = &outputs->items[i].tensor;
    json_t *values = json_array();
    for (int64_t index = 0; index < shown_count(tensor); index++)
      json_array_append_new(values, value_json(tensor, index));
    json_array_append_new(
        list, json_pack("{so ss so so}", "name", json_text(arena, outputs->items[i].name), "dtype",
                        aclc_dtype_name(tensor->dtype), "shape",
                        json_shape(tensor->rank, tensor->shape), "first_values", values));
  }
  return list;
}

static Status widen_for_numpy(Arena *arena, NamedArray *output) {
  aclc_dtype narrow = output->tensor.dtype;
  if (npy_has_dtype(narrow))
    return STATUS_OK;
  DTypeClass kind = dtype_class((DType)narrow);
  aclc_dtype wide = kind == CLASS_FLOAT ? ACLC_F32 : kind == CLASS_SIGNED ? ACLC_I8 : ACLC_U8;
  print_plain(stderr, "aclrun: NumPy has no %s, so output \"%s\" is saved as %s\n",
              aclc_dtype_name(narrow), output->name, aclc_dtype_name(wide));
  return array_convert(arena, &output->tensor, wide);
}

Status outputs_save(Arena *arena, const char *path, const NamedArrays *outputs) {
  NamedArrays saved = {0};
  for (int i = 0; i < outputs->count; i++) {
    ARRAY_PUSH(arena, &saved, outputs->items[i]);
    TRY(widen_for_numpy(arena, &saved.items[i]));
  }
  const char *suffix = strrchr(path, '.');
  if (!suffix || strcmp(suffix, ".npy") != 0)
    return npz_save(arena, path, &saved);
  if (saved.count != 1)
    return status_error("%s: a .npy file holds one array, but the model has %d outputs; use .npz",
                        path, saved.count);
  return npy_save(arena, path, &saved.items[0].tensor);
}

void classes_print(const Classes *classes) {
  for (int i = 0; i < classes->count; i++) {
    const Class *entry = &classes->items[i];
    if (entry->rank == 1 && classes->items[classes->count - 1].row > 0)
      printf("row %" PRId64 ":\n", entry->row);
    print_plain(stdout, "%2" PRId64 ". %10.4f  %s%s(%" PRId64 ")\n", entry->rank, entry->score,
                entry->label, *entry->label ? " " : "", entry->index);
  }
}

json_t *classes_json(Arena *arena, const Classes *classes) {
  json_t *list = json_array();
  for (int i = 0; i < classes->count; i++) {
    const Class *entry = &classes->items[i];
    json_array_append_new(
        list, json_pack("{sI sI sI so so}", "row", (json_int_t)entry->row, "rank",
                        (json_int_t)entry->rank, "index", (json_int_t)entry->index, "label",
                        json_text(arena, entry->label), "score", json_number(entry->score)));
  }
  return list;
}
