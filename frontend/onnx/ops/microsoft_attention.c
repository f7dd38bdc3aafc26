// ONNX Runtime's attention operators.
#include "frontend/common/attention.h"
#include "frontend/onnx/families.h"

#include <math.h>

// Heads are [batch, heads, steps, size]. Only the first three must be present.
typedef struct {
  Value *query, *key, *value;
  Value *past_key, *past_value;
  Value *padding; // each sequence's length, or ones and zeros for each key
  Value *bias;
} Heads;

// A vector holds each sequence's end, and may go on with each one's start.
static Value *unpadded_keys(OnnxNode *node, Value *padding, Value *key) {
  Builder *builder = node->builder;
  int rank = required_rank(node->builder, padding, 1);
  padding = build_cast(builder, padding, DTYPE_I64);
  if (rank > 3)
    return builder_fail(builder, "a mask of %d dimensions is not supported", rank);
  if (rank > 1) {
    padding = build_unsqueeze(builder, padding, rank == 2 ? INTS(1, 2) : INTS(1));
    return build_binary(builder, OP_LESS, build_int(builder, 0), padding);
  }
  Value *batch = build_dim(builder, key, 0);
  Value *missing = build_binary(builder, OP_SUB, build_with_scalar(builder, OP_MUL, batch, 2),
                                build_dim(builder, padding, 0));
  padding = build_pad_axis(builder, padding, 0, build_size(builder, 0),
                           build_with_scalar(builder, OP_MAX, missing, 0), NULL);
  Value *bounds = BUILD_RESHAPE(builder, padding, build_size(builder, 2), batch,
                                build_ints(builder, INTS(1, 1, 1)));
  Value *keys = build_iota(builder, build_dim(builder, key, 2));
  Value *ends = build_gather(builder, bounds, build_int(builder, 0), 0);
  Value *starts = build_gather(builder, bounds, build_int(builder, 1), 0);
  return build_binary(builder, OP_AND, build_binary(builder, OP_LESS_EQUAL, starts, keys),
                      build_binary(builder, OP_LESS, keys, ends));
}

// Gives the first output, and leaves the past keys and values joined with the new in `heads`.
static void attend(OnnxNode *node, Heads *heads) {
  Builder *builder = node->builder;
  DType dtype = heads->query->type.dtype;
  double penalty = onnx_float(node, "mask_filter_value", -10000);
  heads->key = build_append_steps(builder, heads->past_key, heads->key);
  heads->value = build_append_steps(builder, heads->past_value, heads->value);
  Value *mask = heads->bias;
  if (heads->padding) {
    Value *allowed = unpadded_keys(node, heads->padding, heads->key);
    mask = build_add_optional(builder, mask, build_score_mask(builder, allowed, dtype, penalty));
  }
  if (onnx_flag(node, "unidirectional", false)) {
    Value *past = heads->past_key ? build_dim(builder, heads->past_key, 2) : build_size(builder, 0);
    // A lone query is the newest step, which sees every key.
    Value *lone = build_with_scalar(builder, OP_EQUAL, build_dim(builder, heads->query, 2), 1);
    Value *earlier = build_binary(builder, OP_LESS_EQUAL,
                                  build_key_distances(builder, heads->query, heads->key), past);
    Value *allowed = build_binary(builder, OP_OR, earlier, lone);
    mask = build_add_optional(builder, mask, build_score_mask(builder, allowed, dtype, -INFINITY));
  }
  AttentionAttributes attention = {
      attention_scale(builder, &heads->query, onnx_float(node, "scale", 0))};
  node->outputs[0] =
      build_merge_heads(builder, BUILD(builder, OP_ATTENTION, &attention, heads->query, heads->key,
                                       heads->value, mask));
}

static void refuse_flag(OnnxNode *node, const char *name) {
  if (onnx_flag(node, name, false))
    onnx_refuse(node, "%s is not supported", name);
}

// Attention whose query, key and value stand side by side, and whose past is both caches stacked.
static void attend_merged(OnnxNode *node, Value *merged, Value *padding, Value *past, Value *bias) {
  Builder *builder = node->builder;
  refuse_flag(node, "do_rotary");
  refuse_flag(node, "rotary_embedding_dim");
  refuse_flag(node, "past_present_share_buffer");
  int64_t count = onnx_size(node, "num_heads");
  Ints sizes = onnx_ints(node, "qkv_hidden_sizes");
  Value *operands[] = {merged, sizes.count ? build_ints(builder, sizes) : NULL};
  Value *parts[3];
  build_node(builder, OP_SPLIT, &(SplitConcatAttributes){.axis = -1}, operands, 2, parts, 3);
  for (int i = 0; i < 3; i++)
    parts[i] = build_split_heads(builder, parts[i], count);
  Heads heads = {parts[0], parts[1], parts[2], .padding = padding, .bias = bias};
  if (past) {
    heads.past_key = build_gather(builder, past, build_int(builder, 0), 0);
    heads.past_value = build_gather(builder, past, build_int(builder, 1), 0);
  }
  attend(node, &heads);
  if (onnx_wants(node, 1))
    node->outputs[1] = BUILD_CONCAT(builder, 0, build_unsqueeze(builder, heads.key, INTS(0)),
                                    build_unsqueeze(builder, heads.value, INTS(0)));
}

static void import_attention(OnnxNode *node) {
  enum { INPUT, WEIGHTS, BIAS, PADDING, PAST, SCORE_BIAS };
  Value **inputs = node->inputs;
  Value *merged =
      BUILD(node->builder, OP_MATMUL, NULL, inputs[INPUT], inputs[WEIGHTS], inputs[BIAS]);
  attend_merged(node, merged, inputs[PADDING], inputs[PAST], inputs[SCORE_BIAS]);
}

static void import_quantized_attention(OnnxNode *node) {
  enum { INPUT, WEIGHTS, BIAS, INPUT_SCALE, WEIGHT_SCALE, PADDING, INPUT_ZERO, WEIGHT_ZERO, PAST };
  Builder *builder = node->builder;
  Value **inputs = node->inputs;
  Value *x = onnx_dequantized(builder, inputs[INPUT], inputs[INPUT_SCALE], inputs[INPUT_ZERO], -1);
  Value *weights =
      onnx_dequantized(builder, inputs[WEIGHTS], inputs[WEIGHT_SCALE], inputs[WEIGHT_ZERO], -1);
  attend_merged(node, BUILD(builder, OP_MATMUL, NULL, x, weights, inputs[BIAS]), inputs[PADDING],
                inputs[PAST], NULL);
}

// Takes apart [batch, steps, heads, parts, size] into `count` tensors of [batch, steps,
// heads*size].
static void unpack_parts(Builder *builder, Value *packed, Value **parts, int count) {
  for (int i = 0; i < count; i++)
    parts[i] = build_merge_last(builder, build_gather(builder, packed, build_int(builder, i), 3));
}

static void import_multi_head_attention(OnnxNode *node) {
  enum { QUERY, KEY, VALUE, BIAS, PADDING, SCORE_BIAS, PAST_KEY, PAST_VALUE };
  Builder *builder = node->builder;
  Value **inputs = node->inputs;
  int64_t count = onnx_size(node, "num_heads");
  if (!inputs[KEY])
    unpack_parts(builder, inputs[QUERY], inputs + QUERY, 3);
  else if (!inputs[VALUE])
    unpack_parts(builder, inputs[KEY], inputs + KEY, 2);
  Value *width = build_dim(builder, inputs[QUERY], 2);
  Value *bounds[] = {build_size(builder, 0), width, build_with_scalar(builder, OP_MUL, width, 2),
                     build_size(builder, INT64_MAX)};
  for (int i = QUERY; i <= VALUE; i++) {
    if (inputs[i]->type.rank == 4) // a cache of an encoder's keys or values, bias included
      continue;
    if (inputs[BIAS])
      inputs[i] =
          build_binary(builder, OP_ADD, inputs[i],
                       build_slice_between(builder, inputs[BIAS], 0, bounds[i], bounds[i + 1]));
    inputs[i] = build_split_heads(builder, inputs[i], count);
  }
  Heads heads = {inputs[QUERY],      inputs[KEY],     inputs[VALUE],     inputs[PAST_KEY],
                 inputs[PAST_VALUE], inputs[PADDING], inputs[SCORE_BIAS]};
  attend(node, &heads);
  node->outputs[1] = heads.key;
  node->outputs[2] = heads.value;
}

// One position instead of a matrix of them is that of the first step.
static void import_rotary(OnnxNode *node) {
  Builder *builder = node->builder;
  refuse_flag(node, "is_packed_batching");
  if (onnx_float(node, "scale", 1) != 1)
    onnx_refuse(node, "a scale other than 1 is not supported");
  Value *x = node->inputs[0];
  Value *positions = node->inputs[1];
  if (required_rank(node->builder, positions, 0) < 2) {
    Value *steps =
        build_unsqueeze(builder, build_iota(builder, build_dim(builder, x, -2)), INTS(0));
    positions = build_binary(builder, OP_ADD, steps, positions);
  }
  node->outputs[0] = onnx_build_rotary(node, x, node->inputs[2], node->inputs[3], positions);
}

const OnnxOperator onnx_microsoft_attention_operators[] = {
    {"Attention", import_attention, 2, 6, 2, 0, WIDENED},
    {"MultiHeadAttention", import_multi_head_attention, 1, 8, 3, 0, WIDENED},
    {"QAttention", import_quantized_attention, 5, 9, 2},
    {"RotaryEmbedding", import_rotary, 4, 4, 1, 0, WIDENED},
    {0},
};
