// A tensor's type, quantisation and data.
#include "frontend/common/source.h"
#include "frontend/tflite/importer.h"
#include "interp/fold.h"
#include "support/checksum.h"

#include <math.h>
#include <string.h>

enum { TYPE_STRING = 5, TYPE_RESOURCE = 13, TYPE_VARIANT = 14 };

#define SMALLEST_DROP (16 << 10)

static const DType dtypes[] = {
    DTYPE_F32,  DTYPE_F16, DTYPE_I32,  DTYPE_U8,       DTYPE_I64,    DTYPE_NONE,
    DTYPE_BOOL, DTYPE_I16, DTYPE_C64,  DTYPE_I8,       DTYPE_F64,    DTYPE_C128,
    DTYPE_U64,  DTYPE_I32, DTYPE_NONE, DTYPE_U32,      DTYPE_U16,    DTYPE_I4,
    DTYPE_BF16, DTYPE_I2,  DTYPE_U4,   DTYPE_F8E4M3FN, DTYPE_F8E5M2,
};

Ints tflite_ints(Arena *arena, FlatVector vector) {
  int64_t *items = ARENA_ARRAY(arena, int64_t, (size_t)vector.count);
  for (int i = 0; i < vector.count; i++)
    items[i] = flat_int_at(vector, i);
  return (Ints){items, vector.count};
}

const char *tflite_tensor_name(Arena *arena, const Subgraph *subgraph, int index) {
  const char *name = flat_text(arena, flat_table_at(subgraph->tensors, index), TENSOR_NAME);
  return name[0] ? name : arena_format(arena, "tensor_%d", index);
}

// A model of over 2 GB keeps its data behind the FlatBuffer. An offset of 1 is a placeholder.
Bytes tflite_buffer(TfliteImporter *importer, int64_t index) {
  FlatTable buffer = flat_table_at(flat_list(importer->model, MODEL_BUFFERS), index);
  uint64_t offset = (uint64_t)flat_signed(buffer, BUFFER_OFFSET, 8, 0);
  if (offset > 1)
    return flat_range(&importer->file, offset, (uint64_t)flat_signed(buffer, BUFFER_SIZE, 8, 0));
  return flat_bytes(flat_vector(buffer, BUFFER_DATA, 1));
}

static Status read_type(TfliteTensor *tensor) {
  int code = flat_byte(tensor->table, TENSOR_TYPE);
  if (code == TYPE_STRING)
    return status_error("strings are not supported");
  if (code == TYPE_VARIANT)
    return status_error("tensor lists are not supported; convert the model with fixed shapes, so "
                        "that the converter can replace them");
  if (code >= COUNT_OF(dtypes))
    return status_error("element type %d is not supported", code);
  tensor->resource = code == TYPE_RESOURCE;
  FlatVector shape = flat_list(tensor->table, TENSOR_SHAPE);
  FlatVector signature = flat_list(tensor->table, TENSOR_SHAPE_SIGNATURE);
  if (shape.count > MAX_RANK)
    return status_error("has %d dimensions, but at most %d are supported", shape.count, MAX_RANK);
  tensor->type = tensor->shape = type_make(dtypes[code], tensor->resource ? 0 : shape.count, NULL);
  for (int axis = 0; axis < tensor->type.rank; axis++) {
    Dim dim = flat_int_at(shape, axis);
    tensor->shape.dims[axis] = dim == -1 ? 1 : dim;
    if (dim != -1 && flat_int_at(signature, axis) != -1)
      tensor->type.dims[axis] = dim;
  }
  return type_check(&tensor->shape);
}

static Tensor *stored_elements(Arena *heap, const Type *type, Bytes data) {
  if (dtype_bits(type->dtype) >= 8 && type->dtype != DTYPE_BOOL)
    return source_tensor(heap, type, data);
  Tensor *tensor = tensor_create(heap, type);
  source_unpack(data.data, 1, tensor);
  return tensor;
}

// Converters repeat a weight for every step of an unrolled layer, under one buffer or many.
static Value *shared_constant(TfliteImporter *importer, const Type *type, Bytes data) {
  struct {
    int64_t dims[MAX_RANK], rank, dtype;
    uint64_t content, by_place;
  } key = {.rank = type->rank, .dtype = type->dtype, (uintptr_t)data.data, true};
  memcpy(key.dims, type->dims, (size_t)type->rank * sizeof(Dim));
  Value *value = map_find(&importer->constants, &key, sizeof key);
  if (value)
    return value;
  __typeof__(key) place = key;
  key.by_place = false;
  key.content = problems_spend(&importer->problems, data.size / BYTES_PER_WORK)
                    ? checksum_of(data.data, data.size)
                    : 0;
  Module *module = importer->module;
  Tensor *tensor = stored_elements(module->arena, type, data);
  value = map_find(&importer->constants, &key, sizeof key);
  if (value && memcmp(value->constant->data, tensor->data, type_bytes(type)) == 0)
    tensor_release(tensor);
  else
    value = module_constant(module, tensor);
  if (data.size >= SMALLEST_DROP)
    file_drop_pages(data);
  *map_slot(&importer->constants, &key, sizeof key) = value;
  *map_slot(&importer->constants, &place, sizeof place) = value;
  return value;
}

static Status read_sparse(TfliteImporter *importer, TfliteTensor *tensor, Bytes data) {
  Arena *heap = importer->module->arena;
  DType dtype = tensor->shape.dtype;
  if (!problems_spend(&importer->problems, type_bytes(&tensor->shape) / BYTES_PER_WORK))
    return status_error("is too large");
  Type flat = TYPE_OF(dtype, (int64_t)data.size * 8 / dtype_bits(dtype));
  data.size = (size_t)(flat.dims[0] * dtype_bits(dtype) / 8);
  Tensor *stored = stored_elements(heap, &flat, data);
  Tensor *dense = tensor_zeros(heap, &tensor->shape);
  tensor->constant = module_constant(importer->module, dense);
  Status status = tflite_densify(flat_table(tensor->table, TENSOR_SPARSITY), stored, dense);
  tensor_release(stored);
  return status;
}

static Status read_data(TfliteImporter *importer, TfliteTensor *tensor) {
  if (flat_int(tensor->table, TENSOR_EXTERNAL_BUFFER))
    return status_error("its data is in another file, which is not supported");
  int buffer = flat_int(tensor->table, TENSOR_BUFFER);
  if (buffer && (buffer < 0 || buffer >= flat_list(importer->model, MODEL_BUFFERS).count))
    return status_error("is damaged: there is no buffer %d", buffer);
  Bytes data = tflite_buffer(importer, buffer);
  if (flat_table(tensor->table, TENSOR_SPARSITY).at)
    return read_sparse(importer, tensor, data);
  if (!data.size || tensor->resource)
    return STATUS_OK;
  size_t needed = (size_t)divide_up(type_count(&tensor->shape) * dtype_bits(tensor->type.dtype), 8);
  if (data.size < needed)
    return status_error("holds %zu bytes of data, but %s needs %zu", data.size,
                        type_text(&tensor->shape).text, needed);
  data.size = needed;
  tensor->constant = shared_constant(importer, &tensor->shape, data);
  return STATUS_OK;
}

static Status read_scales(TfliteImporter *importer, TfliteTensor *tensor, FlatTable table) {
  FlatVector scales = flat_list(table, QUANTIZATION_SCALE);
  FlatVector zero_points = flat_vector(table, QUANTIZATION_ZERO_POINT, 8);
  DType dtype = tensor->type.dtype;
  if (!scales.count || (scales.count == 1 && flat_float_at(scales, 0) == 0) ||
      !problems_spend(&importer->problems, scales.count / 256))
    return STATUS_OK;
  // Older converters give a bias the axis of its weights.
  int axis = scales.count > 1 && tensor->type.rank > 1 ? flat_int(table, QUANTIZATION_AXIS) : 0;
  if (scales.count > 1 && (axis < 0 || type_dim(&tensor->shape, axis) != scales.count ||
                           (zero_points.count > 1 && zero_points.count != scales.count)))
    return status_error("its %d scales and %d zero points do not fit axis %d of %s", scales.count,
                        zero_points.count, axis, type_text(&tensor->shape).text);
  Module *module = importer->module;
  Type type = type_make(DTYPE_F32, scales.count > 1, (Dim[]){scales.count});
  Value *scale = module_constant(module, tensor_create(module->arena, &type));
  type.dtype = dtype;
  Value *zero_point = module_constant(module, tensor_create(module->arena, &type));
  bool symmetric = true;
  for (int i = 0; i < scales.count; i++) {
    int64_t zero = flat_int_at(zero_points, zero_points.count > 1 ? i : 0);
    if (!isfinite(flat_float_at(scales, i)) || zero < dtype_lowest(dtype) ||
        zero > dtype_highest(dtype))
      return status_error("its scale or zero point is out of range");
    tensor_set(scale->constant, i, flat_float_at(scales, i));
    tensor_set_int(zero_point->constant, i, zero);
    symmetric = symmetric && zero == 0;
  }
  tensor->quantization = (Quantization){scale, symmetric ? NULL : zero_point, axis};
  return STATUS_OK;
}

// The scales or zero points of blocks are a constant tensor of their own.
static Value *block_parameter(TfliteImporter *importer, Builder *builder, const Subgraph *subgraph,
                              int index, const Type *type) {
  TfliteTensor tensor = {flat_table_at(subgraph->tensors, index)};
  if (!builder_check(builder, read_type(&tensor)) ||
      !builder_check(builder, read_data(importer, &tensor)) || !tensor.constant)
    return builder_fail(builder, "the scales or zero points of its blocks are missing");
  return build_cast(builder,
                    build_reshape(builder, tensor.constant, (Ints){type->dims, type->rank}),
                    type->dtype);
}

static Status read_blocks(TfliteImporter *importer, const Subgraph *subgraph, TfliteTensor *tensor,
                          FlatTable blocks) {
  Quantization quantization = {.axis = tensor->type.rank - 1};
  FlatVector shape = flat_list(blocks, BLOCKS_SHAPE);
  for (int axis = 0; axis < shape.count && axis < MAX_RANK; axis++) {
    if (flat_int_at(shape, axis) == 1)
      continue;
    if (quantization.block_size || axis >= tensor->type.rank)
      return status_error("blocks of scales along more than one axis are not supported");
    quantization = (Quantization){.axis = axis, .block_size = flat_int_at(shape, axis)};
  }
  if (!quantization.block_size)
    quantization.block_size = shape.count ? 1 : flat_int(blocks, BLOCKS_SIZE);
  if (quantization.block_size < 1 || quantization.axis < 0)
    return status_error("its blocks of scales are empty");
  Type type = tensor->shape;
  type.dims[quantization.axis] = divide_up(type.dims[quantization.axis], quantization.block_size);
  Builder builder = builder_at_end(importer->module->graph, fold_node_always);
  int zero_points = flat_int(blocks, BLOCKS_ZERO_POINTS);
  if (zero_points >= 0)
    quantization.zero_point = block_parameter(importer, &builder, subgraph, zero_points, &type);
  type.dtype = DTYPE_F32;
  quantization.scale =
      block_parameter(importer, &builder, subgraph, flat_int(blocks, BLOCKS_SCALES), &type);
  tensor->quantization = quantization;
  return builder_finish(&builder);
}

static Status read_tensor(TfliteImporter *importer, const Subgraph *subgraph,
                          TfliteTensor *tensor) {
  TRY(read_type(tensor));
  TRY(read_data(importer, tensor));
  FlatTable quantization = flat_table(tensor->table, TENSOR_QUANTIZATION);
  int details = flat_byte(quantization, QUANTIZATION_DETAILS_KIND);
  if (details == DETAILS_BLOCKS)
    return read_blocks(importer, subgraph, tensor, flat_table(quantization, QUANTIZATION_DETAILS));
  if (details != DETAILS_NONE)
    return status_error("custom and multi-axis quantisation are not supported");
  return dtype_is_integer(tensor->type.dtype) ? read_scales(importer, tensor, quantization)
                                              : STATUS_OK;
}

const TfliteTensor *tflite_tensor(TfliteImporter *importer, Subgraph *subgraph, int64_t index) {
  if (index < 0 || index >= subgraph->tensors.count)
    return NULL;
  if (subgraph->read[index])
    return subgraph->read[index];
  TfliteTensor *tensor = subgraph->read[index] = ARENA_NEW(importer->scratch, TfliteTensor);
  tensor->table = flat_table_at(subgraph->tensors, index);
  tensor->name = tflite_tensor_name(importer->module->arena, subgraph, (int)index);
  Status status =
      status_wrap(read_tensor(importer, subgraph, tensor), "tensor \"%s\"", tensor->name);
  tensor->problem = status ? arena_string(importer->scratch, status_message(status)) : NULL;
  status_free(status);
  return tensor;
}
