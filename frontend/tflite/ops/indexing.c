// Operators that read or write at positions given by data, or that draw random numbers.
#include "frontend/common/diagonals.h"
#include "frontend/common/formulas.h"
#include "frontend/common/positions.h"
#include "frontend/common/segments.h"
#include "frontend/tflite/quantization.h"

static void import_gather(TfliteNode *node) {
  enum { AXIS, BATCH_DIMS };
  GatherAttributes gather = {flat_int(node->options, AXIS), flat_int(node->options, BATCH_DIMS)};
  gather.batch_dims += gather.batch_dims < 0 ? node->inputs[1]->type.rank : 0;
  node->outputs[0] = BUILD(node->builder, OP_GATHER, &gather, node->inputs[0], node->inputs[1]);
}

// Unlike in other hybrid operators, a table is only dequantised for a float result.
static void import_embedding_lookup(TfliteNode *node) {
  Builder *builder = node->builder;
  Value *indices = build_index_vector(builder, node->inputs[0]);
  node->outputs[0] = dtype_is_float(node->output_tensors[0]->type.dtype)
                         ? tflite_gather_weights(builder, node->inputs[1], indices)
                         : build_gather(builder, tflite_stored_input(node, 1), indices, 0);
}

static void import_scatter_nd(TfliteNode *node) {
  node->outputs[0] =
      build_scatter_sum(node->builder, node->inputs[0], node->inputs[1], node->inputs[2]);
}

static void import_sparse_to_dense(TfliteNode *node) {
  Value *const *inputs = node->inputs;
  node->outputs[0] =
      build_sparse_to_dense(node->builder, inputs[0], inputs[1], inputs[2], inputs[3]);
}

static void import_segments(TfliteNode *node) {
  node->outputs[0] =
      build_segment_reduce(node->builder, (Reduction)node->variant, node->inputs[0],
                           node->inputs[1], node->input_count > 2 ? node->inputs[2] : NULL);
}

static void import_where(TfliteNode *node) {
  node->outputs[0] = build_where(node->builder, node->inputs[0]);
}

static void import_one_hot(TfliteNode *node) {
  Builder *builder = node->builder;
  Value *const *inputs = node->inputs;
  node->outputs[0] =
      build_one_hot(builder, inputs[0], inputs[1], build_as_scalar(builder, inputs[2]),
                    build_as_scalar(builder, inputs[3]), flat_int(node->options, 0));
}

static void import_reverse_sequence(TfliteNode *node) {
  enum { TIME_AXIS, BATCH_AXIS };
  node->outputs[0] = build_reverse_sequence(node->builder, node->inputs[0], node->inputs[1],
                                            flat_int(node->options, TIME_AXIS),
                                            flat_int(node->options, BATCH_AXIS));
}

static void import_matrix_diag(TfliteNode *node) {
  node->outputs[0] = build_diagonal_matrix(node->builder, node->inputs[0]);
}

static void import_matrix_set_diag(TfliteNode *node) {
  node->outputs[0] = build_set_diagonal(node->builder, node->inputs[0], node->inputs[1]);
}

static void import_top_k(TfliteNode *node) {
  Value *operands[] = {node->inputs[0], build_index_vector(node->builder, node->inputs[1])};
  build_node(node->builder, OP_TOP_K, &(TopKAttributes){.axis = -1}, operands, 2, node->outputs, 2);
}

static void import_unique(TfliteNode *node) {
  Value *results[4];
  build_node(node->builder, OP_UNIQUE, NULL, node->inputs, 1, results, COUNT_OF(results));
  node->outputs[0] = results[0];
  node->outputs[1] = results[2];
}

static Value *draw(TfliteNode *node, Value *shape, bool normal) {
  enum { SEED, SECOND_SEED };
  RandomAttributes random = {DTYPE_F32, normal,
                             flat_signed(node->options, SEED, 8, 0) ^
                                 flat_signed(node->options, SECOND_SEED, 8, 0)};
  return BUILD(node->builder, OP_RANDOM, &random, build_index_vector(node->builder, shape));
}

static void import_random(TfliteNode *node) {
  node->outputs[0] = draw(node, node->inputs[0], node->variant);
}

static void import_multinomial(TfliteNode *node) {
  Value *shape = build_multinomial_shape(node->builder, node->inputs[0], node->inputs[1]);
  node->outputs[0] = build_multinomial(node->builder, node->inputs[0], draw(node, shape, false));
}

const TfliteOperator tflite_indexing_operators[] = {
    {"GATHER", import_gather, 2, 2, 1, NUMBERS_STORED},
    {"GATHER_ND", tflite_import_direct, 2, 2, 1, NUMBERS_STORED, OP_GATHER_ND},
    {"EMBEDDING_LOOKUP", import_embedding_lookup, 2, 2, 1, NUMBERS_HYBRID},
    {"SCATTER_ND", import_scatter_nd, 3, 3, 1, NUMBERS_STORED},
    {"SPARSE_TO_DENSE", import_sparse_to_dense, 4, 4, 1, NUMBERS_STORED},
    {"SEGMENT_SUM", import_segments, 2, 2, 1, NUMBERS_REAL, REDUCE_SUM},
    {"UNSORTED_SEGMENT_MAX", import_segments, 3, 3, 1, NUMBERS_REAL, REDUCE_MAX},
    {"UNSORTED_SEGMENT_MIN", import_segments, 3, 3, 1, NUMBERS_REAL, REDUCE_MIN},
    {"UNSORTED_SEGMENT_PROD", import_segments, 3, 3, 1, NUMBERS_REAL, REDUCE_PRODUCT},
    {"UNSORTED_SEGMENT_SUM", import_segments, 3, 3, 1, NUMBERS_REAL, REDUCE_SUM},
    {"WHERE", import_where, 1, 1, 1, NUMBERS_STORED},
    {"ONE_HOT", import_one_hot, 4, 4, 1, NUMBERS_STORED},
    {"REVERSE_SEQUENCE", import_reverse_sequence, 2, 2, 1, NUMBERS_STORED},
    {"MATRIX_DIAG", import_matrix_diag, 1, 1, 1, NUMBERS_STORED},
    {"MATRIX_SET_DIAG", import_matrix_set_diag, 2, 2, 1, NUMBERS_STORED},
    {"TOPK_V2", import_top_k, 2, 2, 2, NUMBERS_STORED},
    {"UNIQUE", import_unique, 1, 1, 2, NUMBERS_STORED},
    {"MULTINOMIAL", import_multinomial, 2, 2, 1},
    {"RANDOM_STANDARD_NORMAL", import_random, 1, 1, 1, NUMBERS_REAL, true},
    {"RANDOM_UNIFORM", import_random, 1, 1, 1, NUMBERS_REAL, false},
    {0},
};
