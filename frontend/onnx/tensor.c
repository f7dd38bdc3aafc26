#include "frontend/onnx/tensor.h"

#include "frontend/common/source.h"

#include <inttypes.h>
#include <string.h>

// Indexed by TensorProto.DataType.
static const DType dtypes[] = {
    DTYPE_NONE,       DTYPE_F32,    DTYPE_U8,         DTYPE_I8,     DTYPE_U16,    DTYPE_I16,
    DTYPE_I32,        DTYPE_I64,    DTYPE_NONE,       DTYPE_BOOL,   DTYPE_F16,    DTYPE_F64,
    DTYPE_U32,        DTYPE_U64,    DTYPE_C64,        DTYPE_C128,   DTYPE_BF16,   DTYPE_F8E4M3FN,
    DTYPE_F8E4M3FNUZ, DTYPE_F8E5M2, DTYPE_F8E5M2FNUZ, DTYPE_U4,     DTYPE_I4,     DTYPE_F4E2M1,
    DTYPE_F8E8M0,     DTYPE_U2,     DTYPE_I2,         DTYPE_F6E2M3, DTYPE_F6E3M2,
};

Status onnx_dtype(int64_t data_type, DType *dtype) {
  *dtype = data_type >= 0 && data_type < COUNT_OF(dtypes) ? dtypes[data_type] : DTYPE_NONE;
  if (data_type == ONNX__TENSOR_PROTO__DATA_TYPE__STRING)
    return status_error("string tensors are not supported");
  if (*dtype == DTYPE_NONE)
    return status_error("element type %" PRId64 " is not supported", data_type);
  return STATUS_OK;
}

static Status check_rank(size_t rank) {
  if (rank > MAX_RANK)
    return status_error("has %zu dimensions; at most %d are supported", rank, MAX_RANK);
  return STATUS_OK;
}

static Status read_shape(const Onnx__TensorShapeProto *shape, Type *type, const char **dim_names) {
  TRY(check_rank(shape->n_dim));
  type->rank = (int)shape->n_dim;
  for (int axis = 0; axis < type->rank; axis++) {
    const Onnx__TensorShapeProto__Dimension *dim = shape->dim[axis];
    bool is_number = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
    bool is_name = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
    type->dims[axis] = is_number && dim->dim_value >= 0 ? dim->dim_value : DIM_UNKNOWN;
    if (dim_names && is_name && dim->dim_param[0])
      dim_names[axis] = dim->dim_param;
  }
  return type_check(type);
}

Status onnx_type(const Onnx__TypeProto *proto, Type *type, const char **dim_names) {
  *type = (Type){.rank = RANK_UNKNOWN};
  type->optional = proto && proto->value_case == ONNX__TYPE_PROTO__VALUE_OPTIONAL_TYPE;
  if (type->optional)
    proto = proto->optional_type->elem_type;
  type->list = proto && proto->value_case == ONNX__TYPE_PROTO__VALUE_SEQUENCE_TYPE;
  if (type->list)
    proto = proto->sequence_type->elem_type;
  if (!proto)
    return status_error("has no type");
  if (proto->value_case == ONNX__TYPE_PROTO__VALUE_MAP_TYPE)
    return status_error("maps are not supported");
  if (proto->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE)
    return status_error("is not a dense tensor, a sequence of them, or an optional");
  TRY(onnx_dtype(proto->tensor_type->elem_type, &type->dtype));
  const Onnx__TensorShapeProto *shape = proto->tensor_type->shape;
  return shape ? read_shape(shape, type, dim_names) : STATUS_OK;
}

static Status stored_type(const Onnx__TensorProto *proto, Type *type) {
  TRY(onnx_dtype(proto->data_type, &type->dtype));
  TRY(check_rank(proto->n_dims));
  if (proto->segment)
    return status_error("tensors stored in segments are not supported");
  type->rank = (int)proto->n_dims;
  for (int axis = 0; axis < type->rank; axis++) {
    if (proto->dims[axis] < 0)
      return status_error("has a dimension of %" PRId64, proto->dims[axis]);
    type->dims[axis] = proto->dims[axis];
  }
  return type_check(type);
}

// A file's bytes, in `count` items of `stride` bytes whose low `width` bytes count.
typedef struct {
  const uint8_t *data;
  size_t count, stride, width;
} Items;

static Items typed_field(const Onnx__TensorProto *proto, DType dtype) {
  switch (dtype) {
  case DTYPE_F32:
  case DTYPE_C64:
    return (Items){(const uint8_t *)proto->float_data, proto->n_float_data, 4, 4};
  case DTYPE_F64:
  case DTYPE_C128:
    return (Items){(const uint8_t *)proto->double_data, proto->n_double_data, 8, 8};
  case DTYPE_I64:
    return (Items){(const uint8_t *)proto->int64_data, proto->n_int64_data, 8, 8};
  case DTYPE_U32:
  case DTYPE_U64:
    return (Items){(const uint8_t *)proto->uint64_data, proto->n_uint64_data, 8, dtype_size(dtype)};
  default:
    return (Items){(const uint8_t *)proto->int32_data, proto->n_int32_data, 4, dtype_size(dtype)};
  }
}

Status onnx_tensor(Arena *heap, const Onnx__TensorProto *proto, const Bytes *raw, Tensor **tensor) {
  Type type = {0};
  TRY(stored_type(proto, &type));
  Items items = raw ? (Items){raw->data, raw->size, 1, 1} : typed_field(proto, type.dtype);
  // Only raw bytes pack 6-bit floats.
  int bits = !raw && dtype_bits(type.dtype) == 6 ? 8 : dtype_bits(type.dtype);
  size_t needed = (size_t)divide_up(type_count(&type) * bits, 8);
  if (items.count * items.width != needed)
    return status_error("holds %zu bytes of data, but %s needs %zu", items.count * items.width,
                        type_text(&type).text, needed);
  bool narrow = bits < 8 || type.dtype == DTYPE_BOOL;
  *tensor = raw && !narrow ? source_tensor(heap, &type, *raw) : tensor_create(heap, &type);
  if (narrow)
    source_unpack(items.data, items.stride, *tensor);
  else if (!raw)
    for (size_t i = 0; i < items.count; i++)
      memcpy((char *)(*tensor)->data + i * items.width, items.data + i * items.stride, items.width);
  return STATUS_OK;
}
