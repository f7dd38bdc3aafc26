// Operators that make tensors from attributes, shapes or scalars.
#include "frontend/common/positions.h"
#include "frontend/onnx/families.h"

Value *onnx_float_list(Builder *builder, Floats list) {
  Type type = TYPE_OF(DTYPE_F64, list.count);
  return build_cast(builder, build_constant(builder, &type, list.items), DTYPE_F32);
}

static Value *constant_of_numbers(OnnxNode *node) {
  Builder *builder = node->builder;
  const Onnx__AttributeProto *given = onnx_attribute(node, "value_int", ONNX_ATTRIBUTE(INT));
  if (given)
    return build_int(builder, given->i);
  if (onnx_has(node, "value_floats"))
    return onnx_float_list(builder, onnx_floats(node, "value_floats"));
  if (onnx_has(node, "value_float"))
    return build_scalar(builder, DTYPE_F32, onnx_float(node, "value_float", 0));
  if (onnx_has(node, "value_ints"))
    return build_ints(builder, onnx_ints(node, "value_ints"));
  if (onnx_has(node, "value_string") || onnx_has(node, "value_strings"))
    return onnx_refuse(node, "string tensors are not supported");
  return onnx_refuse(node, "has no value");
}

static void import_constant(OnnxNode *node) {
  const Onnx__AttributeProto *sparse =
      onnx_attribute(node, "sparse_value", ONNX_ATTRIBUTE(SPARSE_TENSOR));
  Value *value =
      sparse && sparse->sparse_tensor
          ? importer_sparse_tensor(node->scope->importer, node->builder, sparse->sparse_tensor)
          : onnx_tensor_attribute(node, "value");
  node->outputs[0] = value ? value : constant_of_numbers(node);
}

static void import_constant_of_shape(OnnxNode *node) {
  Builder *builder = node->builder;
  Value *value = onnx_tensor_attribute(node, "value");
  value = value ? build_as_scalar(builder, value) : build_scalar(builder, DTYPE_F32, 0);
  node->outputs[0] = build_binary(builder, OP_BROADCAST, value, node->inputs[0]);
}

static void import_shape(OnnxNode *node) {
  Value *x = node->inputs[0];
  int64_t start = onnx_int(node, "start", 0);
  int64_t end = onnx_int(node, "end", INT64_MAX);
  node->outputs[0] = start == 0 && end == INT64_MAX ? build_shape(node->builder, x)
                                                    : build_dims(node->builder, x, start, end);
}

static void import_size(OnnxNode *node) {
  node->outputs[0] =
      build_as_scalar(node->builder, build_span(node->builder, node->inputs[0], 0, INT64_MAX));
}

static void import_range(OnnxNode *node) {
  onnx_has(node, "stash_type"); // narrow floats are always computed as f32
  for (int i = 0; i < 3; i++)
    node->inputs[i] = build_as_scalar(node->builder, node->inputs[i]);
  onnx_import_direct(node);
}

static void import_eye_like(OnnxNode *node) {
  Builder *builder = node->builder;
  Value *x = node->inputs[0];
  DType dtype = onnx_dtype_attribute(node, "dtype", x->type.dtype);
  Value *diagonal = build_int(builder, onnx_int(node, "k", 0));
  Value *diagonals =
      build_diagonal_numbers(builder, build_dim(builder, x, 0), build_dim(builder, x, 1));
  Value *ones = build_binary(builder, OP_EQUAL, diagonals, diagonal);
  node->outputs[0] = build_cast(builder, ones, dtype);
}

const OnnxOperator onnx_constant_operators[] = {
    {"Constant", import_constant, 0, 0, 1},
    {"ConstantOfShape", import_constant_of_shape, 1, 1, 1},
    {"EyeLike", import_eye_like, 1, 1, 1},
    {"Range", import_range, 3, 3, 1, OP_RANGE, WIDENED},
    {"Shape", import_shape, 1, 1, 1},
    {"Size", import_size, 1, 1, 1},
    {0},
};
