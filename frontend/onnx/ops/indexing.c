// Operators that read or write at positions given by data.
#include "frontend/common/positions.h"
#include "frontend/onnx/families.h"

static void import_gather(OnnxNode *node) {
  node->outputs[0] =
      build_gather(node->builder, node->inputs[0], node->inputs[1], onnx_int(node, "axis", 0));
}

static void import_gather_elements(OnnxNode *node) {
  AxisAttributes gather = {onnx_int(node, "axis", 0)};
  node->outputs[0] = build_value(node->builder, OP_GATHER_ELEMENTS, &gather, node->inputs, 2);
}

static void import_gather_nd(OnnxNode *node) {
  GatherAttributes gather = {.batch_dims = onnx_int(node, "batch_dims", 0)};
  node->outputs[0] = build_value(node->builder, OP_GATHER_ND, &gather, node->inputs, 2);
}

// The original value counts as one term. The means of integers are rounded down.
static Value *scatter_mean(OnnxNode *node, int64_t axis) {
  Builder *builder = node->builder;
  ScatterAttributes add = {axis, SCATTER_ADD};
  DType dtype = node->inputs[0]->type.dtype;
  DType wide = dtype_is_float(dtype) ? DTYPE_F64 : dtype == DTYPE_U64 ? dtype : DTYPE_I64;
  Value *x = build_cast(builder, node->inputs[0], wide);
  Value *updates = build_cast(builder, node->inputs[2], wide);
  Value *sums = BUILD(builder, (Op)node->variant, &add, x, node->inputs[1], updates);
  Value *counts =
      BUILD(builder, (Op)node->variant, &add, build_fill(builder, wide, 1, build_shape(builder, x)),
            node->inputs[1], build_fill(builder, wide, 1, build_shape(builder, updates)));
  if (wide != DTYPE_F64)
    sums = build_binary(builder, OP_SUB, sums, build_binary(builder, OP_MOD, sums, counts));
  return build_cast(builder, build_binary(builder, OP_DIV, sums, counts), dtype);
}

static void import_scatter(OnnxNode *node) {
  enum { MEAN = SCATTER_MIN + 1 };
  int64_t axis = node->variant == OP_SCATTER_ELEMENTS ? onnx_int(node, "axis", 0) : 0;
  int mode = ONNX_CHOICE(node, "reduction", "none", "add", "mul", "max", "min", "mean");
  ScatterAttributes scatter = {axis, (ScatterMode)mode};
  node->outputs[0] = mode == MEAN
                         ? scatter_mean(node, axis)
                         : build_value(node->builder, (Op)node->variant, &scatter, node->inputs, 3);
}

static void import_top_k(OnnxNode *node) {
  TopKAttributes top_k = {onnx_int(node, "axis", -1), !onnx_flag(node, "largest", true)};
  onnx_has(node, "sorted"); // sorted results serve either way
  if (node->opset < 10)
    node->inputs[1] = build_size(node->builder, onnx_required_int(node, "k"));
  build_node(node->builder, OP_TOP_K, &top_k, node->inputs, 2, node->outputs, 2);
}

static void import_unique(OnnxNode *node) {
  Builder *builder = node->builder;
  UniqueAttributes unique = {onnx_flag(node, "sorted", true)};
  bool flat = !onnx_has(node, "axis");
  Value *x = flat ? build_reshape(builder, node->inputs[0], INTS(-1)) : node->inputs[0];
  int axis = onnx_axis(node, onnx_int(node, "axis", 0), required_rank(node->builder, x, 1));
  x = build_move_axis(builder, x, axis, 0);
  build_node(builder, OP_UNIQUE, &unique, &x, 1, node->outputs, 4);
  node->outputs[0] = build_move_axis(builder, node->outputs[0], 0, axis);
}

static void import_compress(OnnxNode *node) {
  Builder *builder = node->builder;
  Value *x = node->inputs[0];
  if (!onnx_has(node, "axis"))
    x = build_reshape(builder, x, INTS(-1));
  Value *kept = build_squeeze(builder, build_unary(builder, OP_NONZERO, node->inputs[1]), INTS(0));
  node->outputs[0] = build_gather(builder, x, kept, onnx_int(node, "axis", 0));
}

static void import_one_hot(OnnxNode *node) {
  Builder *builder = node->builder;
  int64_t axis = onnx_int(node, "axis", -1);
  Value *indices = build_cast(builder, node->inputs[0], DTYPE_I64);
  Value *depth = build_as_scalar(builder, build_cast(builder, node->inputs[1], DTYPE_I64));
  indices = build_select(builder, build_with_scalar(builder, OP_LESS, indices, 0),
                         build_binary(builder, OP_ADD, indices, depth), indices);
  Value *off = build_gather(builder, node->inputs[2], build_int(builder, 0), 0);
  Value *on = build_gather(builder, node->inputs[2], build_int(builder, 1), 0);
  node->outputs[0] = build_one_hot(builder, indices, depth, on, off, axis);
}

static void import_reverse_sequence(OnnxNode *node) {
  int64_t time_axis = onnx_int(node, "time_axis", 0);
  int64_t batch_axis = onnx_int(node, "batch_axis", 1);
  node->outputs[0] = build_reverse_sequence(node->builder, node->inputs[0], node->inputs[1],
                                            time_axis, batch_axis);
}

static void import_trilu(OnnxNode *node) {
  Builder *builder = node->builder;
  Value *x = node->inputs[0];
  Value *edge = node->inputs[1] ? build_as_scalar(builder, node->inputs[1]) : build_int(builder, 0);
  Value *diagonals =
      build_diagonal_numbers(builder, build_dim(builder, x, -2), build_dim(builder, x, -1));
  Value *kept = onnx_flag(node, "upper", true)
                    ? build_binary(builder, OP_LESS_EQUAL, edge, diagonals)
                    : build_binary(builder, OP_LESS_EQUAL, diagonals, edge);
  node->outputs[0] = build_select(builder, kept, x, build_scalar(builder, x->type.dtype, 0));
}

static void import_tensor_scatter(OnnxNode *node) {
  Builder *builder = node->builder;
  bool circular = ONNX_CHOICE(node, "mode", "linear", "circular");
  Value *cache = node->inputs[0];
  Value *update = node->inputs[1];
  int rank = required_rank(node->builder, cache, 2);
  int axis = onnx_axis(node, onnx_int(node, "axis", -2), rank);
  Value *positions =
      build_along_axis(builder, build_iota(builder, build_dim(builder, update, axis)), axis, rank);
  if (node->inputs[2])
    positions = build_binary(builder, OP_ADD, positions,
                             build_along_axis(builder, node->inputs[2], 0, rank));
  if (circular)
    positions = build_binary(builder, OP_MOD, positions, build_dim(builder, cache, axis));
  positions = build_binary(builder, OP_BROADCAST, positions, build_shape(builder, update));
  node->outputs[0] =
      BUILD(builder, OP_SCATTER_ELEMENTS, &(ScatterAttributes){axis}, cache, positions, update);
}

const OnnxOperator onnx_indexing_operators[] = {
    {"Compress", import_compress, 2, 2, 1},
    {"Gather", import_gather, 2, 2, 1},
    {"GatherElements", import_gather_elements, 2, 2, 1},
    {"GatherND", import_gather_nd, 2, 2, 1},
    {"NonZero", onnx_import_direct, 1, 1, 1, OP_NONZERO},
    {"OneHot", import_one_hot, 3, 3, 1},
    {"ReverseSequence", import_reverse_sequence, 2, 2, 1},
    {"Scatter", import_scatter, 3, 3, 1, OP_SCATTER_ELEMENTS},
    {"ScatterElements", import_scatter, 3, 3, 1, OP_SCATTER_ELEMENTS},
    {"ScatterND", import_scatter, 3, 3, 1, OP_SCATTER_ND},
    {"TensorScatter", import_tensor_scatter, 2, 3, 1},
    {"TopK", import_top_k, 1, 2, 2},
    {"Trilu", import_trilu, 1, 2, 1},
    {"Unique", import_unique, 1, 1, 4},
    {0},
};
