// Counting n-grams of integer tokens.
#include "frontend/onnx/families.h"

// How often each n-gram [count, length] occurs in the rows of `tokens`, with its tokens 1 to
// `strides` steps apart: f32[..., count].
static Value *count_grams(Builder *builder, Value *tokens, Value *grams, int64_t strides) {
  Value *length = build_dim(builder, tokens, -1);
  Value *gaps =
      build_with_scalar(builder, OP_ADD, build_iota(builder, build_int(builder, strides)), 1);
  Value *offsets = build_binary(builder, OP_MUL, build_along_axis(builder, gaps, 0, 4),
                                build_iota(builder, build_dim(builder, grams, 1)));
  Value *positions = build_binary(builder, OP_ADD, offsets,
                                  build_along_axis(builder, build_iota(builder, length), 1, 4));
  Value *met = build_gather(builder, tokens, build_binary(builder, OP_MOD, positions, length), -1);
  Value *equal = build_binary(builder, OP_AND, build_binary(builder, OP_EQUAL, met, grams),
                              build_binary(builder, OP_LESS, positions, length));
  Value *matches =
      build_cast(builder, build_reduce(builder, REDUCE_MIN, equal, INTS(-1), false), DTYPE_F32);
  return build_reduce(builder, REDUCE_SUM, matches, INTS(-3, -2), false);
}

// The counts of all the pool's n-grams, in its order.
static Value *count_pool(OnnxNode *node, Value *tokens) {
  Builder *builder = node->builder;
  Value *pool = build_ints(builder, onnx_ints(node, "pool_int64s"));
  Ints starts = onnx_ints(node, "ngram_counts");
  int64_t shortest = onnx_required_int(node, "min_gram_length");
  int64_t longest = onnx_required_int(node, "max_gram_length");
  int64_t skips = onnx_required_int(node, "max_skip_count");
  Value **counts = onnx_values(node, starts.count);
  for (int length = 1; length <= starts.count; length++) {
    Value *grams =
        build_slice(builder, pool, 0, starts.items[length - 1], ints_at(starts, length, INT64_MAX));
    grams = build_split_last(builder, grams, NULL, build_size(builder, length));
    int64_t strides = length < shortest || length > longest ? 0 : length == 1 ? 1 : skips + 1;
    counts[length - 1] = count_grams(builder, tokens, grams, strides);
  }
  return build_concat(builder, counts, starts.count, -1);
}

static void import_tf_idf(OnnxNode *node) {
  enum { TF, IDF, TF_IDF };
  Builder *builder = node->builder;
  if (onnx_has(node, "pool_strings"))
    onnx_refuse(node, "string tensors are not supported");
  int mode = ONNX_CHOICE(node, "mode", "TF", "IDF", "TFIDF");
  Floats weights = onnx_floats(node, "weights");
  Value *columns = build_ints(builder, onnx_ints(node, "ngram_indexes"));
  Value *counts = count_pool(node, build_cast(builder, node->inputs[0], DTYPE_I64));
  Value *width = build_with_scalar(builder, OP_ADD,
                                   build_reduce(builder, REDUCE_MAX, columns, INTS(0), true), 1);
  Value *zeros = build_fill(builder, DTYPE_F32, 0,
                            BUILD_CONCAT(builder, 0, build_dims(builder, counts, 0, -1), width));
  columns = build_binary(builder, OP_BROADCAST, columns, build_shape(builder, counts));
  Value *result = BUILD(builder, OP_SCATTER_ELEMENTS, &((ScatterAttributes){-1, SCATTER_ADD}),
                        zeros, columns, counts);
  if (mode == IDF)
    result = build_with_scalar(builder, OP_MIN, result, 1);
  if (mode != TF && weights.count)
    result = build_binary(builder, OP_MUL, result, onnx_float_list(builder, weights));
  node->outputs[0] = result;
}

const OnnxOperator onnx_text_operators[] = {
    {"TfIdfVectorizer", import_tf_idf, 1, 1, 1},
    {0},
};
