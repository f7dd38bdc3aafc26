// Attention and rotary position embeddings.
#include "frontend/common/attention.h"
#include "frontend/onnx/families.h"
#include "frontend/onnx/regions.h"

#include <math.h>

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };

// The stages after which the scores can be an output.
enum { SCORES_SCALED, SCORES_CAPPED, SCORES_MASKED, SCORES_NORMALIZED, SCORE_STAGES };

// A mask that is shorter than the keys hides the rest of them.
static Value *given_mask(OnnxNode *node, Value *key) {
  Builder *builder = node->builder;
  DType dtype = key->type.dtype;
  Value *mask = node->inputs[MASK];
  if (!mask)
    return NULL;
  mask = mask->type.dtype == DTYPE_BOOL ? build_score_mask(builder, mask, dtype, -INFINITY)
                                        : build_cast(builder, mask, dtype);
  if (dim_same(type_dim(&mask->type, -1), type_dim(&key->type, 2)))
    return mask;
  Value *missing =
      build_binary(builder, OP_SUB, build_dim(builder, key, 2), build_dim(builder, mask, -1));
  return build_pad_axis(builder, mask, -1, build_size(builder, 0),
                        build_with_scalar(builder, OP_MAX, missing, 0),
                        build_scalar(builder, dtype, -INFINITY));
}

static Value *also(Builder *builder, Value *allowed, Value *condition) {
  return allowed ? build_binary(builder, OP_AND, allowed, condition) : condition;
}

// Which keys each query may see, by causality, its window and padding. NULL if all of them.
static Value *visible_keys(OnnxNode *node, Value *query, Value *key) {
  Builder *builder = node->builder;
  int64_t behind = onnx_int(node, "left_window_size", -1);
  int64_t ahead = onnx_int(node, "right_window_size", -1);
  if (onnx_flag(node, "is_causal", false))
    ahead = 0;
  Value *allowed = NULL;
  Value *first_query = build_size(builder, 0);
  if (node->inputs[KEY_COUNTS]) {
    Value *counts = build_along_axis(builder, node->inputs[KEY_COUNTS], 0, 4);
    allowed =
        build_binary(builder, OP_LESS, build_iota(builder, build_dim(builder, key, 2)), counts);
    first_query = build_binary(builder, OP_SUB, counts, build_dim(builder, query, 2));
  }
  if (node->inputs[PAST_KEY])
    first_query = build_dim(builder, node->inputs[PAST_KEY], 2);
  if (behind < 0 && ahead < 0)
    return allowed;
  Value *distances =
      build_binary(builder, OP_SUB, build_key_distances(builder, query, key), first_query);
  if (ahead >= 0)
    allowed = also(builder, allowed,
                   build_binary(builder, OP_LESS_EQUAL, distances, build_int(builder, ahead)));
  if (behind >= 0)
    allowed = also(builder, allowed,
                   build_binary(builder, OP_LESS_EQUAL, build_int(builder, -behind), distances));
  return allowed;
}

static Value *scaled_scores(Builder *builder, Value *query, Value *key, double scale) {
  Value *scores =
      BUILD(builder, OP_MATMUL, &(MatmulAttributes){.transpose_weights = true}, query, key);
  return build_with_scalar(builder, OP_MUL, scores, scale);
}

static Value *softmax_rows(Builder *builder, Value *scores) {
  return BUILD(builder, OP_SOFTMAX, &(SoftmaxAttributes){.axis = -1}, scores);
}

// Attention step by step, for capped scores or where they are an output.
static void build_score_stages(Builder *builder, Value *scores, double cap, Value *mask,
                               Value **stages) {
  stages[SCORES_SCALED] = scores;
  if (cap > 0)
    scores = build_activation(builder, scores, (Activation){FUNCTION_SCALED_TANH, cap, 1 / cap});
  stages[SCORES_CAPPED] = scores;
  stages[SCORES_MASKED] = scores = build_add_optional(builder, scores, mask);
  Value *best = build_reduce(builder, REDUCE_MAX, scores, INTS(-1), true);
  stages[SCORES_NORMALIZED] =
      build_select(builder, build_with_scalar(builder, OP_EQUAL, best, -INFINITY),
                   build_scalar(builder, scores->type.dtype, 0), softmax_rows(builder, scores));
}

static Value *heads_of(OnnxNode *node, int input, const char *count) {
  Value *x = node->inputs[input];
  bool packed = onnx_has(node, count) && x->type.rank != 4;
  if (!packed && x->type.rank != 4 && x->type.rank != RANK_UNKNOWN)
    return builder_fail(node->builder, "needs %s for an input of %s", count,
                        type_text(&x->type).text);
  return packed ? build_split_heads(node->builder, x, onnx_size(node, count)) : x;
}

static void import_attention(OnnxNode *node) {
  Builder *builder = node->builder;
  double cap = onnx_float(node, "softcap", 0);
  int64_t stage = onnx_int(node, "qk_matmul_output_mode", SCORES_SCALED);
  if (stage < 0 || stage >= SCORE_STAGES)
    stage = !onnx_refuse(node, "qk_matmul_output_mode must be 0 to 3");
  onnx_has(node, "softmax_precision"); // never less than f32
  Value *query = heads_of(node, QUERY, "q_num_heads");
  bool packed = query != node->inputs[QUERY];
  Value *heads = build_dim(builder, query, 1);
  node->outputs[1] =
      build_append_steps(builder, node->inputs[PAST_KEY], heads_of(node, KEY, "kv_num_heads"));
  node->outputs[2] =
      build_append_steps(builder, node->inputs[PAST_VALUE], heads_of(node, VALUE, "kv_num_heads"));
  Value *key = build_repeat_heads(builder, node->outputs[1], heads);
  Value *value =
      build_cast(builder, build_repeat_heads(builder, node->outputs[2], heads), key->type.dtype);
  Value *allowed = visible_keys(node, query, key);
  Value *mask = build_add_optional(
      builder, given_mask(node, key),
      allowed ? build_score_mask(builder, allowed, key->type.dtype, -INFINITY) : NULL);
  AttentionAttributes attention = {attention_scale(builder, &query, onnx_float(node, "scale", 0)),
                                   true};
  Value *result;
  if (cap > 0 || onnx_wants(node, 3)) {
    Value *stages[SCORE_STAGES];
    build_score_stages(builder, scaled_scores(builder, query, key, attention.scale), cap, mask,
                       stages);
    node->outputs[3] = stages[stage];
    result = build_binary(builder, OP_MATMUL, stages[SCORES_NORMALIZED], value);
  } else {
    result = BUILD(builder, OP_ATTENTION, &attention, query, key, value, mask);
  }
  node->outputs[0] = packed ? build_merge_heads(builder, result) : result;
}

static Value *modified(OnnxNode *node, const char *graph, Value *x, DType precision) {
  const Onnx__GraphProto *modifier = onnx_has(node, graph) ? onnx_graph(node, graph) : NULL;
  if (!modifier)
    return x;
  Value *argument = build_cast(node->builder, x, precision);
  Value *result;
  onnx_import_graph(node, modifier, node->scope->graph, &argument, 1, &result, 1);
  return build_cast(node->builder, result, x->type.dtype);
}

static void import_flex_attention(OnnxNode *node) {
  Builder *builder = node->builder;
  Value *query = node->inputs[QUERY];
  DType precision = onnx_dtype_attribute(node, "softmax_precision", query->type.dtype);
  Value *heads = build_dim(builder, query, 1);
  double scale = attention_scale(builder, &query, onnx_float(node, "scale", 0));
  Value *scores =
      scaled_scores(builder, query, build_repeat_heads(builder, node->inputs[KEY], heads), scale);
  Value *weights = softmax_rows(builder, modified(node, "score_mod", scores, precision));
  weights = modified(node, "prob_mod", weights, precision);
  node->outputs[0] = build_binary(builder, OP_MATMUL, weights,
                                  build_repeat_heads(builder, node->inputs[VALUE], heads));
}

// Turns each pair of features by its angle. The pairs are neighbours, or one from each half.
static Value *rotate_pairs(Builder *builder, Value *x, Value *cos, Value *sin, bool interleaved) {
  Value *two = build_size(builder, 2);
  int64_t axis = interleaved ? -1 : -2;
  Value *pairs = build_split_last(builder, x, interleaved ? NULL : two, interleaved ? two : NULL);
  Value *first = build_slice(builder, pairs, axis, 0, 1);
  Value *second = build_slice(builder, pairs, axis, 1, 2);
  cos = build_unsqueeze(builder, cos, INTS(axis));
  sin = build_unsqueeze(builder, sin, INTS(axis));
  Value *real = build_binary(builder, OP_SUB, build_binary(builder, OP_MUL, cos, first),
                             build_binary(builder, OP_MUL, sin, second));
  Value *imaginary = build_binary(builder, OP_ADD, build_binary(builder, OP_MUL, sin, first),
                                  build_binary(builder, OP_MUL, cos, second));
  return build_merge_last(builder, BUILD_CONCAT(builder, axis, real, imaginary));
}

Value *onnx_build_rotary(OnnxNode *node, Value *x, Value *cos, Value *sin, Value *positions) {
  Builder *builder = node->builder;
  int64_t heads = onnx_int(node, "num_heads", 0);
  int64_t rotated = onnx_int(node, "rotary_embedding_dim", 0);
  bool interleaved = onnx_flag(node, "interleaved", false);
  bool packed = required_rank(node->builder, x, 3) == 3;
  if (packed && heads > 0)
    x = build_split_last(builder, x, build_size(builder, heads), NULL);
  else if (packed)
    x = build_split_last(builder, x, NULL,
                         build_with_scalar(builder, OP_MUL, build_dim(builder, cos, -1), 2));
  Value *caches[] = {cos, sin};
  for (int i = 0; i < 2; i++) {
    if (rotated > 0)
      caches[i] = build_slice(builder, caches[i], -1, 0, rotated / 2);
    if (positions)
      caches[i] = build_gather(builder, caches[i], positions, 0);
    caches[i] = build_unsqueeze(builder, caches[i], INTS(packed ? 2 : 1));
  }
  Value *result = rotate_pairs(builder, rotated > 0 ? build_slice(builder, x, -1, 0, rotated) : x,
                               caches[0], caches[1], interleaved);
  if (rotated > 0)
    result = BUILD_CONCAT(builder, -1, result, build_slice(builder, x, -1, rotated, INT64_MAX));
  return packed ? build_merge_last(builder, result) : result;
}

static void import_rotary(OnnxNode *node) {
  node->outputs[0] =
      onnx_build_rotary(node, node->inputs[0], node->inputs[1], node->inputs[2], node->inputs[3]);
}

const OnnxOperator onnx_attention_operators[] = {
    {"Attention", import_attention, 3, 7, 4, 0, WIDENED},
    {"RotaryEmbedding", import_rotary, 3, 4, 1, 0, WIDENED},
    {0},
};

const OnnxOperator onnx_preview_operators[] = {
    {"FlexAttention", import_flex_attention, 3, 3, 1, 0, WIDENED},
    {0},
};
