// Turns stored tensors into constants: inline, external or sparse.
#include "frontend/onnx/importer.h"

#include "frontend/common/source.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char *external_entry(const Onnx__TensorProto *proto, const char *key) {
  for (size_t i = 0; i < proto->n_external_data; i++)
    if (strcmp(onnx_text(proto->external_data[i]->key), key) == 0)
      return onnx_text(proto->external_data[i]->value);
  return NULL;
}

// Leaves `number` as it is if the entry is absent.
static Status external_number(const Onnx__TensorProto *proto, const char *key, size_t *number) {
  const char *text = external_entry(proto, key);
  if (!text)
    return STATUS_OK;
  char *end;
  errno = 0;
  *number = strtoull(text, &end, 10);
  if (errno || text[0] < '0' || text[0] > '9' || *end)
    return status_error("its external %s is \"%s\", not a number of bytes", key, text);
  return STATUS_OK;
}

// A file that cannot be read is reported once, however many tensors it holds.
static const Bytes *external_file(Importer *importer, const char *location) {
  Bytes *file = map_get(&importer->external_files, location);
  if (!file) {
    file = ARENA_NEW(importer->scratch, Bytes);
    map_set(&importer->external_files, location, file);
    Status status = source_map_file(importer->module, importer->source, location, file);
    importer_report(importer, status_wrap(status, "external weights"));
  }
  return file->data ? file : NULL;
}

// What a tensor with no stated length takes, or 0 if its type is bad.
static size_t implied_length(const Onnx__TensorProto *proto) {
  DType dtype;
  status_free(onnx_dtype(proto->data_type, &dtype));
  uint64_t bits = (uint64_t)dtype_bits(dtype);
  for (size_t axis = 0; axis < proto->n_dims; axis++)
    bits *= (uint64_t)proto->dims[axis];
  return (bits + 7) / 8;
}

// Leaves `raw` empty if the file has been reported as unreadable.
static Status external_data(Importer *importer, const Onnx__TensorProto *proto, Bytes *raw) {
  const char *location = external_entry(proto, "location");
  if (!location)
    return status_error("is stored externally, but names no file");
  size_t offset = 0;
  size_t length = 0;
  TRY(external_number(proto, "offset", &offset));
  TRY(external_number(proto, "length", &length));
  length = length ? length : implied_length(proto);
  const Bytes *file = external_file(importer, location);
  if (!file)
    return STATUS_OK;
  if (offset > file->size || length > file->size - offset)
    return status_error("needs %zu bytes at offset %zu of \"%s\", which has only %zu", length,
                        offset, location, file->size);
  *raw = (Bytes){file->data + offset, length, file->mapped};
  return STATUS_OK;
}

// The defaults of a function's attributes may have been parsed from a copy.
static Bytes inline_data(const Importer *importer, const Onnx__TensorProto *proto) {
  Bytes raw = protobuf_in_place(proto->raw_data);
  const Bytes *model = &importer->source->contents;
  if ((uintptr_t)raw.data - (uintptr_t)model->data > model->size)
    raw.data = arena_copy(importer->module->arena, raw.data, raw.size);
  return raw;
}

Status importer_tensor(Importer *importer, const Onnx__TensorProto *proto, Value **value) {
  Bytes raw = {0};
  *value = NULL;
  if (proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL) {
    TRY(external_data(importer, proto, &raw));
    if (!raw.data) {
      *value = module_placeholder(importer->module);
      return STATUS_OK;
    }
  } else if (protobuf_in_place(proto->raw_data).size) {
    raw = inline_data(importer, proto);
  }
  Tensor *tensor;
  TRY(onnx_tensor(importer->module->arena, proto, raw.data ? &raw : NULL, &tensor));
  *value = module_constant(importer->module, tensor);
  return STATUS_OK;
}

Value *importer_sparse_tensor(Importer *importer, Builder *builder,
                              const Onnx__SparseTensorProto *proto) {
  Value *values = NULL;
  Value *indices = NULL;
  if (!proto->values || !proto->indices || proto->n_dims > MAX_RANK)
    return builder_fail(builder, "is not a valid sparse tensor");
  if (!builder_check(builder, importer_tensor(importer, proto->values, &values)) ||
      !builder_check(builder, importer_tensor(importer, proto->indices, &indices)))
    return module_placeholder(importer->module);
  Value *shape = build_ints(builder, (Ints){proto->dims, (int)proto->n_dims});
  Value *dense =
      build_binary(builder, OP_BROADCAST, build_scalar(builder, values->type.dtype, 0), shape);
  if (indices->type.rank == 1) { // positions in the flattened tensor, not coordinates
    dense = build_reshape(builder, dense, INTS(-1));
    indices = build_unsqueeze(builder, indices, INTS(1));
  }
  dense = BUILD(builder, OP_SCATTER_ND, NULL, dense, indices, values);
  return build_binary(builder, OP_RESHAPE, dense, shape);
}
