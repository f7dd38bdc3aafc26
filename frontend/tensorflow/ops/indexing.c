// Operators that read, write or find positions.
#include "frontend/common/diagonals.h"
#include "frontend/common/formulas.h"
#include "frontend/common/positions.h"
#include "frontend/common/shapes.h"
#include "frontend/tensorflow/families.h"

#include <math.h>

static void refuse_lenient_indices(TfNode *node) {
  TF_CHOICE(node, "bad_indices_policy", "", "DEFAULT", "ERROR");
}

Value *tf_build_gather(TfNode *node, Value *x, Value *indices, int64_t axis) {
  GatherAttributes gather = {axis, tf_int(node, "batch_dims", 0)};
  if (gather.batch_dims < 0)
    gather.batch_dims += required_rank(node->builder, indices, 0);
  return BUILD(node->builder, OP_GATHER, &gather, x, indices);
}

static void import_gather(TfNode *node) {
  int64_t axis = node->input_count == 3 ? tf_constant_int(node, node->inputs[2], "the axis") : 0;
  node->outputs[0] = tf_build_gather(node, node->inputs[0], node->inputs[1], axis);
}

static void import_gather_nd(TfNode *node) {
  refuse_lenient_indices(node);
  node->outputs[0] = build_binary(node->builder, OP_GATHER_ND, node->inputs[0], node->inputs[1]);
}

static void import_scatter_nd(TfNode *node) {
  refuse_lenient_indices(node);
  node->outputs[0] =
      build_scatter_sum(node->builder, node->inputs[0], node->inputs[1], node->inputs[2]);
}

static void import_tensor_scatter(TfNode *node) {
  refuse_lenient_indices(node);
  ScatterAttributes scatter = {.mode = (ScatterMode)node->variant};
  node->outputs[0] = build_value(node->builder, OP_SCATTER_ND, &scatter, node->inputs, 3);
}

static void import_scatter_sub(TfNode *node) {
  node->inputs[2] = build_unary(node->builder, OP_NEG, node->inputs[2]);
  import_tensor_scatter(node);
}

static void import_sparse_to_dense(TfNode *node) {
  Value **inputs = node->inputs;
  node->outputs[0] =
      build_sparse_to_dense(node->builder, inputs[0], inputs[1], inputs[2], inputs[3]);
}

static void import_where(TfNode *node) {
  node->outputs[0] = build_where(node->builder, node->inputs[0]);
}

static void import_one_hot(TfNode *node) {
  Value **inputs = node->inputs;
  node->outputs[0] = build_one_hot(node->builder, inputs[0], inputs[1], inputs[2], inputs[3],
                                   tf_int(node, "axis", -1));
}

// Sorted results are also right where any order would do.
static void import_top_k(TfNode *node) {
  Builder *builder = node->builder;
  tf_ignore(node, "sorted");
  Value *k = node->input_count == 2 ? build_index_vector(builder, node->inputs[1])
                                    : build_size(builder, tf_size(node, "k", 0));
  build_node(builder, OP_TOP_K, &(TopKAttributes){-1}, (Value *[]){node->inputs[0], k}, 2,
             node->outputs, 2);
  node->outputs[1] = build_cast(builder, node->outputs[1], tf_type(node, "index_type", DTYPE_I32));
}

// How many elements of the last axis are marked.
static Value *count_marked(Builder *builder, Value *marks, DType dtype) {
  return build_reduce(builder, REDUCE_SUM, build_cast(builder, marks, dtype), INTS(-1), false);
}

// The variant compares a sorted element with a value.
static void import_search(TfNode *node) {
  Builder *builder = node->builder;
  Value *before =
      build_binary(builder, (Op)node->variant, build_unsqueeze(builder, node->inputs[0], INTS(1)),
                   build_unsqueeze(builder, node->inputs[1], INTS(2)));
  node->outputs[0] = count_marked(builder, before, tf_type(node, "out_type", DTYPE_I32));
}

// Ties at the boundary count as inside, and a score that is not finite as outside.
static void import_in_top_k(TfNode *node) {
  Builder *builder = node->builder;
  Value *scores = node->inputs[0];
  Value *own = BUILD(builder, OP_GATHER_ELEMENTS, &(AxisAttributes){1}, scores,
                     build_unsqueeze(builder, node->inputs[1], INTS(1)));
  Value *k = node->inputs[2];
  Value *better = count_marked(builder, build_binary(builder, OP_LESS, own, scores), k->type.dtype);
  Value *finite =
      build_with_scalar(builder, OP_LESS, build_unary(builder, OP_ABS, scores), INFINITY);
  node->outputs[0] = build_binary(builder, OP_AND, build_binary(builder, OP_LESS, better, k),
                                  build_reduce(builder, REDUCE_MIN, finite, INTS(1), false));
}

// The best class of each step, without blanks and perhaps without repeats, as a sparse tensor.
static void import_greedy_decoder(TfNode *node) {
  Builder *builder = node->builder;
  Value *scores = build_transpose(builder, node->inputs[0], INTS(1, 0, 2));
  Value *best =
      build_squeeze(builder, BUILD(builder, OP_ARG_MAX, &(ArgMaxAttributes){2}, scores), INTS(2));
  Value *lengths =
      build_unsqueeze(builder, build_cast(builder, node->inputs[1], DTYPE_I64), INTS(1));
  Value *within =
      build_binary(builder, OP_LESS, build_iota(builder, build_dim(builder, best, 1)), lengths);
  Value *blank = build_binary(builder, OP_MOD, build_int(builder, tf_int(node, "blank_index", -1)),
                              build_dim(builder, scores, 2));
  Value *dropped = build_binary(builder, OP_EQUAL, best, blank);
  if (tf_flag(node, "merge_repeated", false)) {
    Value *before = build_pad_axis(builder, best, 1, build_size(builder, 1), build_size(builder, 0),
                                   build_int(builder, -1));
    dropped =
        build_binary(builder, OP_OR, dropped,
                     build_binary(builder, OP_EQUAL, best, build_slice(builder, before, 1, 0, -1)));
  }
  Value *kept = build_binary(builder, OP_AND, within, build_unary(builder, OP_NOT, dropped));
  Value *found = build_where(builder, kept);
  Value *places = BUILD(builder, OP_ACCUMULATE, &(AccumulateAttributes){.exclusive = true},
                        build_cast(builder, kept, DTYPE_I64), build_int(builder, 1));
  places = build_unsqueeze(builder, build_binary(builder, OP_GATHER_ND, places, found), INTS(1));
  node->outputs[0] = BUILD_CONCAT(builder, 1, build_slice(builder, found, 1, 0, 1), places);
  node->outputs[1] = build_binary(builder, OP_GATHER_ND, best, found);
  Value *longest =
      build_reduce(builder, REDUCE_MAX, count_marked(builder, kept, DTYPE_I64), INTS(0), true);
  node->outputs[2] = BUILD_CONCAT(builder, 0, build_dim(builder, best, 0), longest);
  Value *costs =
      build_unary(builder, OP_NEG, build_reduce(builder, REDUCE_MAX, scores, INTS(2), false));
  costs = build_select(builder, within, costs, build_scalar(builder, costs->type.dtype, 0));
  node->outputs[3] = build_reduce(builder, REDUCE_SUM, costs, INTS(1), true);
}

static void import_bucketize(TfNode *node) {
  const Tf__Attribute__List *list = tf_list(node, "boundaries");
  Type type = TYPE_OF(DTYPE_F32, (Dim)list->n_reals);
  Value *boundaries = build_constant(node->builder, &type, list->reals);
  node->outputs[0] = build_bucketize(node->builder, node->inputs[0], boundaries);
}

static void import_unique(TfNode *node) {
  Builder *builder = node->builder;
  DType dtype = tf_type(node, "out_idx", DTYPE_I32);
  Value *results[4];
  build_node(builder, OP_UNIQUE, NULL, node->inputs, 1, results, 4);
  node->outputs[0] = results[0];
  for (int i = 1; i <= node->variant; i++)
    node->outputs[i] = build_cast(builder, results[i + 1], dtype);
}

// i64[count]: the positions of the true elements of a vector.
static Value *marked_positions(Builder *builder, Value *marks) {
  return build_squeeze(builder, build_unary(builder, OP_NONZERO, marks), INTS(0));
}

static void import_list_difference(TfNode *node) {
  Builder *builder = node->builder;
  Value *x = node->inputs[0];
  Value *pairs =
      build_binary(builder, OP_EQUAL, build_unsqueeze(builder, x, INTS(1)), node->inputs[1]);
  Value *absent = build_with_scalar(builder, OP_EQUAL, count_marked(builder, pairs, DTYPE_I32), 0);
  Value *kept = marked_positions(builder, absent);
  node->outputs[0] = build_gather(builder, x, kept, 0);
  node->outputs[1] = build_cast(builder, kept, tf_type(node, "out_idx", DTYPE_I32));
}

static void import_invert_permutation(TfNode *node) {
  Builder *builder = node->builder;
  Value *order = node->inputs[0];
  Value *numbers =
      build_cast(builder, build_iota(builder, build_dim(builder, order, 0)), order->type.dtype);
  node->outputs[0] = BUILD(builder, OP_SCATTER_ELEMENTS, NULL, order, order, numbers);
}

static void import_partition(TfNode *node) {
  Builder *builder = node->builder;
  int count = tf_set_output_count(node, tf_size(node, "num_partitions", 1));
  for (int i = 0; i < count && !builder->error; i++) {
    Value *members = build_with_scalar(builder, OP_EQUAL, node->inputs[1], i);
    node->outputs[i] =
        build_binary(builder, OP_GATHER_ND, node->inputs[0], build_where(builder, members));
  }
}

static void import_stitch(TfNode *node) {
  Builder *builder = node->builder;
  int count = node->input_count / 2;
  Value **indices = node->inputs;
  Value **rows = node->inputs + count;
  Value *row_shape =
      build_dims(builder, rows[0], required_rank(node->builder, indices[0], 0), MAX_RANK);
  for (int i = 0; i < count; i++) {
    rows[i] =
        BUILD_RESHAPE(builder, rows[i], build_span(builder, indices[i], 0, MAX_RANK), row_shape);
    indices[i] = build_reshape(builder, build_cast(builder, indices[i], DTYPE_I64), INTS(-1));
  }
  Value *places = build_concat(builder, indices, count, 0);
  Value *last =
      build_reduce(builder, REDUCE_MAX, BUILD_CONCAT(builder, 0, places, build_size(builder, -1)),
                   INTS(0), true);
  Value *shape = BUILD_CONCAT(builder, 0, build_with_scalar(builder, OP_ADD, last, 1), row_shape);
  node->outputs[0] =
      BUILD(builder, OP_SCATTER_ND, NULL, build_fill(builder, rows[0]->type.dtype, 0, shape),
            build_unsqueeze(builder, places, INTS(1)), build_concat(builder, rows, count, 0));
}

// The later versions take more inputs; only those that give the first version's meaning will do.
static void expect_constant(TfNode *node, int input, double expected, const char *role) {
  double given;
  tf_ignore(node, "align");
  if (input < node->input_count &&
      (!value_scalar(node->inputs[input], &given) || given != expected))
    builder_fail(node->builder, "only a constant %s of %g is supported", role, expected);
}

static void import_diagonal_matrix(TfNode *node) {
  expect_constant(node, 1, 0, "diagonal number");
  expect_constant(node, 2, -1, "row count");
  expect_constant(node, 3, -1, "column count");
  expect_constant(node, 4, 0, "padding value");
  node->outputs[0] = build_diagonal_matrix(node->builder, node->inputs[0]);
}

static void import_diagonal_part(TfNode *node) {
  expect_constant(node, 1, 0, "diagonal number");
  node->outputs[0] = build_diagonal_part(node->builder, node->inputs[0]);
}

static void import_set_diagonal(TfNode *node) {
  expect_constant(node, 2, 0, "diagonal number");
  node->outputs[0] = build_set_diagonal(node->builder, node->inputs[0], node->inputs[1]);
}

static void import_band_part(TfNode *node) {
  node->outputs[0] =
      build_band_part(node->builder, node->inputs[0], node->inputs[1], node->inputs[2]);
}

const TfOperator tf_indexing_operators[] = {
    {"Bucketize", import_bucketize, 1},
    {"CTCGreedyDecoder", import_greedy_decoder, 2, 0, 0,
     "decoded_indices decoded_values decoded_shape log_probability"},
    {"DynamicPartition", import_partition, 2},
    {"DynamicStitch", import_stitch, 2, 0, TF_MORE},
    {"Gather", import_gather, 2},
    {"GatherNd", import_gather_nd, 2},
    {"GatherV2", import_gather, 3},
    {"InTopKV2", import_in_top_k, 3},
    {"InvertPermutation", import_invert_permutation, 1},
    {"ListDiff", import_list_difference, 2, 0, 0, "out idx"},
    {"LowerBound", import_search, 2, OP_LESS},
    {"MatrixBandPart", import_band_part, 3},
    {"MatrixDiag", import_diagonal_matrix, 1},
    {"MatrixDiagPart", import_diagonal_part, 1},
    {"MatrixDiagPartV2", import_diagonal_part, 3},
    {"MatrixDiagPartV3", import_diagonal_part, 3},
    {"MatrixDiagV2", import_diagonal_matrix, 5},
    {"MatrixDiagV3", import_diagonal_matrix, 5},
    {"MatrixSetDiag", import_set_diagonal, 2},
    {"MatrixSetDiagV2", import_set_diagonal, 3},
    {"MatrixSetDiagV3", import_set_diagonal, 3},
    {"OneHot", import_one_hot, 4},
    {"ParallelDynamicStitch", import_stitch, 2, 0, TF_MORE},
    {"ScatterNd", import_scatter_nd, 3},
    {"SparseToDense", import_sparse_to_dense, 4},
    {"TensorScatterAdd", import_tensor_scatter, 3, SCATTER_ADD},
    {"TensorScatterMax", import_tensor_scatter, 3, SCATTER_MAX},
    {"TensorScatterMin", import_tensor_scatter, 3, SCATTER_MIN},
    {"TensorScatterSub", import_scatter_sub, 3, SCATTER_ADD},
    {"TensorScatterUpdate", import_tensor_scatter, 3, SCATTER_SET},
    {"TopK", import_top_k, 1, 0, 0, "values indices"},
    {"TopKV2", import_top_k, 2, 0, 0, "values indices"},
    {"Unique", import_unique, 1, 1, 0, "y idx"},
    {"UniqueWithCounts", import_unique, 1, 2, 0, "y idx count"},
    {"UpperBound", import_search, 2, OP_LESS_EQUAL},
    {"Where", import_where, 1},
    {0},
};
