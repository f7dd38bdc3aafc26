// Reductions, running sums and softmax.
#include "frontend/onnx/families.h"

#include <float.h>

// The axes, or NULL for all.
static Value *reduced_axes(OnnxNode *node) {
  Builder *builder = node->builder;
  bool empty_means_none = onnx_flag(node, "noop_with_empty_axes", false);
  Value *axes = onnx_ints_operand(node, "axes", 1);
  if (empty_means_none)
    return axes ? axes : build_ints(builder, (Ints){0});
  if (!axes || dim_is_known(type_count(&axes->type)))
    return axes && type_count(&axes->type) ? axes : NULL;
  // Whether the list is empty is known only at run time. If it is, every axis is appended.
  Value *empty = build_with_scalar(builder, OP_EQUAL, build_dim(builder, axes, 0), 0);
  Value *rank = build_dim(builder, build_shape(builder, node->inputs[0]), 0);
  Value *count = build_binary(builder, OP_MUL, rank, build_cast(builder, empty, DTYPE_I64));
  return BUILD_CONCAT(builder, 0, axes, build_iota(builder, count));
}

static Value *reduce(OnnxNode *node, Reduction reduction, Value *x) {
  ReduceAttributes attributes = {reduction, onnx_flag(node, "keepdims", true)};
  return BUILD(node->builder, OP_REDUCE, &attributes, x, reduced_axes(node));
}

static void import_reduce(OnnxNode *node) {
  node->outputs[0] = reduce(node, (Reduction)node->variant, node->inputs[0]);
}

static void import_l1(OnnxNode *node) {
  node->outputs[0] = reduce(node, REDUCE_SUM, build_unary(node->builder, OP_ABS, node->inputs[0]));
}

static Value *sum_of_squares(OnnxNode *node, Value *x) {
  return reduce(node, REDUCE_SUM, build_binary(node->builder, OP_MUL, x, x));
}

static void import_sum_square(OnnxNode *node) {
  node->outputs[0] = sum_of_squares(node, node->inputs[0]);
}

// The largest element is taken out first, so that the exponentials cannot overflow.
static Value *log_sum_exp(OnnxNode *node, Value *x) {
  Builder *builder = node->builder;
  double finite = x->type.dtype == DTYPE_F64 ? DBL_MAX : FLT_MAX;
  Value *largest =
      BUILD(builder, OP_REDUCE, &((ReduceAttributes){REDUCE_MAX, true}), x, reduced_axes(node));
  largest = build_activation(builder, largest, (Activation){FUNCTION_CLIP, -finite, finite});
  Value *terms = build_unary(builder, OP_EXP, build_binary(builder, OP_SUB, x, largest));
  Value *log = build_unary(builder, OP_LOG, reduce(node, REDUCE_SUM, terms));
  return build_binary(builder, OP_ADD, log, build_reshape_like(builder, largest, log));
}

// Reductions that end in a root or logarithm, which the variant names. They also take integers.
static void import_real(OnnxNode *node) {
  Builder *builder = node->builder;
  DType dtype = node->inputs[0]->type.dtype;
  Value *x = build_cast(builder, node->inputs[0], dtype_is_float(dtype) ? dtype : DTYPE_F64);
  Value *result = node->variant == OP_SQRT ? build_unary(builder, OP_SQRT, sum_of_squares(node, x))
                  : node->variant == OP_LOG
                      ? build_unary(builder, OP_LOG, reduce(node, REDUCE_SUM, x))
                      : log_sum_exp(node, x);
  node->outputs[0] = build_cast(builder, result, dtype);
}

static void import_arg_max(OnnxNode *node) {
  ArgMaxAttributes arg_max = {onnx_int(node, "axis", 0), node->variant == REDUCE_MIN,
                              onnx_flag(node, "select_last_index", false)};
  Value *indices = BUILD(node->builder, OP_ARG_MAX, &arg_max, node->inputs[0]);
  node->outputs[0] = onnx_flag(node, "keepdims", true)
                         ? indices
                         : build_squeeze(node->builder, indices, INTS(arg_max.axis));
}

static void import_accumulate(OnnxNode *node) {
  AccumulateAttributes accumulate = {(Reduction)node->variant, onnx_flag(node, "exclusive", false),
                                     onnx_flag(node, "reverse", false)};
  Value *axis = build_as_scalar(node->builder, node->inputs[1]);
  node->outputs[0] = BUILD(node->builder, OP_ACCUMULATE, &accumulate, node->inputs[0], axis);
}

static Value *softmax_along(Builder *builder, OnnxSoftmax kind, Value *x, int64_t axis) {
  if (kind != ONNX_HARDMAX)
    return BUILD(builder, OP_SOFTMAX, &((SoftmaxAttributes){axis, kind == ONNX_LOG_SOFTMAX}), x);
  Value *indices = BUILD(builder, OP_ARG_MAX, &(ArgMaxAttributes){axis}, x);
  Value *zeros = build_fill(builder, x->type.dtype, 0, build_shape(builder, x));
  Value *ones = build_fill(builder, x->type.dtype, 1, build_shape(builder, indices));
  return BUILD(builder, OP_SCATTER_ELEMENTS, &(ScatterAttributes){axis}, zeros, indices, ones);
}

Value *onnx_build_softmax(OnnxNode *node, OnnxSoftmax kind, Value *x, int64_t axis, int64_t opset) {
  Builder *builder = node->builder;
  bool one_axis = opset >= 13 || axis == -1;
  if (!one_axis && x->type.rank != RANK_UNKNOWN)
    one_axis = type_span(&x->type, onnx_axis(node, axis, x->type.rank) + 1, x->type.rank) == 1;
  if (one_axis)
    return softmax_along(builder, kind, x, axis);
  return build_reshape_like(builder, softmax_along(builder, kind, onnx_flatten(node, x, axis), 1),
                            x);
}

static void import_softmax(OnnxNode *node) {
  int64_t axis = onnx_int(node, "axis", node->opset < 13 ? 1 : -1);
  node->outputs[0] =
      onnx_build_softmax(node, (OnnxSoftmax)node->variant, node->inputs[0], axis, node->opset);
}

static void import_log_accumulate(OnnxNode *node) {
  AxisAttributes along = {onnx_int(node, "axis", 0)};
  node->outputs[0] = BUILD(node->builder, OP_LOG_ACCUMULATE, &along, node->inputs[0]);
}

const OnnxOperator onnx_reduce_operators[] = {
    {"ArgMax", import_arg_max, 1, 1, 1, REDUCE_MAX},
    {"ArgMin", import_arg_max, 1, 1, 1, REDUCE_MIN},
    {"CumProd", import_accumulate, 2, 2, 1, REDUCE_PRODUCT},
    {"CumSum", import_accumulate, 2, 2, 1, REDUCE_SUM},
    {"Hardmax", import_softmax, 1, 1, 1, ONNX_HARDMAX},
    {"LogCumSumExp", import_log_accumulate, 1, 1, 1},
    {"LogSoftmax", import_softmax, 1, 1, 1, ONNX_LOG_SOFTMAX},
    {"ReduceL1", import_l1, 1, 2, 1},
    {"ReduceL2", import_real, 1, 2, 1, OP_SQRT, WIDENED},
    {"ReduceLogSum", import_real, 1, 2, 1, OP_LOG, WIDENED},
    {"ReduceLogSumExp", import_real, 1, 2, 1, OP_EXP, WIDENED},
    {"ReduceMax", import_reduce, 1, 2, 1, REDUCE_MAX},
    {"ReduceMean", import_reduce, 1, 2, 1, REDUCE_MEAN},
    {"ReduceMin", import_reduce, 1, 2, 1, REDUCE_MIN},
    {"ReduceProd", import_reduce, 1, 2, 1, REDUCE_PRODUCT},
    {"ReduceSum", import_reduce, 1, 2, 1, REDUCE_SUM},
    {"ReduceSumSquare", import_sum_square, 1, 2, 1, 0, WIDENED},
    {"Softmax", import_softmax, 1, 1, 1, ONNX_SOFTMAX},
    {0},
};
