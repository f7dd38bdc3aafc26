// Reductions, running sums, and sums by segment.
#include "frontend/common/segments.h"
#include "frontend/common/shapes.h"
#include "frontend/tensorflow/families.h"

static Value *reduce(TfNode *node, Reduction reduction, Value *x) {
  return build_reduce_over(node->builder, reduction, x, node->inputs[1],
                           tf_flag(node, "keep_dims", false));
}

static void import_reduce(TfNode *node) {
  node->outputs[0] = reduce(node, (Reduction)node->variant, node->inputs[0]);
}

static Value *squares(TfNode *node) {
  return build_binary(node->builder, OP_MUL, node->inputs[0], node->inputs[0]);
}

static void import_euclidean_norm(TfNode *node) {
  node->outputs[0] = build_unary(node->builder, OP_SQRT, reduce(node, REDUCE_SUM, squares(node)));
}

static void import_l2_loss(TfNode *node) {
  Value *sum = BUILD(node->builder, OP_REDUCE, &(ReduceAttributes){REDUCE_SUM}, squares(node));
  node->outputs[0] = build_with_scalar(node->builder, OP_MUL, sum, 0.5);
}

static void import_arg_max(TfNode *node) {
  Builder *builder = node->builder;
  ArgMaxAttributes search = {tf_constant_int(node, node->inputs[1], "the axis"), node->variant};
  Value *found = BUILD(builder, OP_ARG_MAX, &search, node->inputs[0]);
  node->outputs[0] = build_cast(builder, build_squeeze(builder, found, INTS(search.axis)),
                                tf_type(node, "output_type", DTYPE_I64));
}

static void import_accumulate(TfNode *node) {
  AccumulateAttributes running = {(Reduction)node->variant, tf_flag(node, "exclusive", false),
                                  tf_flag(node, "reverse", false)};
  node->outputs[0] = build_value(node->builder, OP_ACCUMULATE, &running, node->inputs, 2);
}

static void import_softmax(TfNode *node) {
  node->outputs[0] =
      BUILD(node->builder, OP_SOFTMAX, (&(SoftmaxAttributes){-1, node->variant}), node->inputs[0]);
}

// The loss alone, without its gradient. The variant says whether the labels are class numbers.
static void import_cross_entropy(TfNode *node) {
  Builder *builder = node->builder;
  Value *logits = node->inputs[0];
  Value *labels = node->inputs[1];
  Value *logs = BUILD(builder, OP_SOFTMAX, (&(SoftmaxAttributes){-1, true}), logits);
  Value *terms = node->variant ? BUILD(builder, OP_GATHER_ELEMENTS, &(AxisAttributes){1}, logs,
                                       build_unsqueeze(builder, labels, INTS(1)))
                               : build_binary(builder, OP_MUL, logs, labels);
  node->outputs[0] =
      build_unary(builder, OP_NEG, build_reduce(builder, REDUCE_SUM, terms, INTS(-1), false));
}

static void import_segments(TfNode *node) {
  Value *count = node->input_count == 3 ? node->inputs[2] : NULL;
  node->outputs[0] = build_segment_reduce(node->builder, (Reduction)node->variant, node->inputs[0],
                                          node->inputs[1], count);
}

// The variant is the power of a segment's size that divides its sum, in halves.
static void import_sparse_segments(TfNode *node) {
  Builder *builder = node->builder;
  tf_ignore(node, "sparse_gradient");
  Value *rows = build_gather(builder, node->inputs[0], node->inputs[1], 0);
  Value *ids = node->inputs[2];
  Value *count = node->input_count == 4 ? node->inputs[3] : NULL;
  node->outputs[0] = build_segment_reduce(builder, REDUCE_SUM, rows, ids, count);
  if (!node->variant)
    return;
  Value *ones = build_fill(builder, rows->type.dtype, 1, build_shape(builder, ids));
  Value *sizes = build_segment_reduce(builder, REDUCE_SUM, ones, ids, count);
  sizes = build_with_scalar(builder, OP_MAX, sizes, 1);
  sizes = node->variant == 1 ? build_unary(builder, OP_SQRT, sizes) : sizes;
  node->outputs[0] =
      build_binary(builder, OP_DIV, node->outputs[0],
                   build_along_axis(builder, sizes, 0, required_rank(node->builder, rows, 1)));
}

// Empty weights count each number once. Numbers past the last bin are dropped.
static void import_bincount(TfNode *node) {
  Builder *builder = node->builder;
  bool binary = tf_flag(node, "binary_output", false);
  if (node->variant && required_rank(node->builder, node->inputs[0], 1) > 1)
    builder_fail(builder, "only a vector of numbers is supported");
  Value *numbers = build_reshape(builder, node->inputs[0], INTS(-1));
  Value *weights = build_reshape(builder, node->inputs[2], INTS(-1));
  Value *missing =
      build_binary(builder, OP_SUB, build_dim(builder, numbers, 0), build_dim(builder, weights, 0));
  weights = build_pad_axis(builder, weights, 0, build_size(builder, 0), missing,
                           build_scalar(builder, weights->type.dtype, 1));
  Value *ids = build_select(builder, build_binary(builder, OP_LESS, numbers, node->inputs[1]),
                            numbers, build_scalar(builder, numbers->type.dtype, -1));
  Value *sums = build_segment_reduce(builder, REDUCE_SUM, weights, ids, node->inputs[1]);
  node->outputs[0] = binary ? build_with_scalar(builder, OP_MIN, sums, 1) : sums;
}

const TfOperator tf_reduce_operators[] = {
    {"All", import_reduce, 2, REDUCE_MIN},
    {"Any", import_reduce, 2, REDUCE_MAX},
    {"ArgMax", import_arg_max, 2, false},
    {"ArgMin", import_arg_max, 2, true},
    {"Bincount", import_bincount, 3, false},
    {"Cumprod", import_accumulate, 2, REDUCE_PRODUCT},
    {"Cumsum", import_accumulate, 2, REDUCE_SUM},
    {"DenseBincount", import_bincount, 3, true},
    {"EuclideanNorm", import_euclidean_norm, 2},
    {"L2Loss", import_l2_loss, 1},
    {"LogSoftmax", import_softmax, 1, true},
    {"Max", import_reduce, 2, REDUCE_MAX},
    {"Mean", import_reduce, 2, REDUCE_MEAN},
    {"Min", import_reduce, 2, REDUCE_MIN},
    {"Prod", import_reduce, 2, REDUCE_PRODUCT},
    {"SegmentMax", import_segments, 2, REDUCE_MAX},
    {"SegmentMean", import_segments, 2, REDUCE_MEAN},
    {"SegmentMin", import_segments, 2, REDUCE_MIN},
    {"SegmentProd", import_segments, 2, REDUCE_PRODUCT},
    {"SegmentSum", import_segments, 2, REDUCE_SUM},
    {"Softmax", import_softmax, 1, false},
    {"SoftmaxCrossEntropyWithLogits", import_cross_entropy, 2, false, 0, "loss backprop"},
    {"SparseSegmentMean", import_sparse_segments, 3, 2},
    {"SparseSegmentMeanWithNumSegments", import_sparse_segments, 4, 2},
    {"SparseSegmentSqrtN", import_sparse_segments, 3, 1},
    {"SparseSegmentSqrtNWithNumSegments", import_sparse_segments, 4, 1},
    {"SparseSegmentSum", import_sparse_segments, 3, 0},
    {"SparseSegmentSumWithNumSegments", import_sparse_segments, 4, 0},
    {"SparseSoftmaxCrossEntropyWithLogits", import_cross_entropy, 2, true, 0, "loss backprop"},
    {"Sum", import_reduce, 2, REDUCE_SUM},
    {"UnsortedSegmentMax", import_segments, 3, REDUCE_MAX},
    {"UnsortedSegmentMin", import_segments, 3, REDUCE_MIN},
    {"UnsortedSegmentProd", import_segments, 3, REDUCE_PRODUCT},
    {"UnsortedSegmentSum", import_segments, 3, REDUCE_SUM},
    {0},
};
