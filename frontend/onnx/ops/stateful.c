// Layers of sequence models that take their state as an input and give the next as an output.
#include "frontend/common/attention.h"
#include "frontend/onnx/families.h"
#include "frontend/onnx/regions.h"

// An empty input is padded by one step, since a convolution needs at least one window.
static void import_causal_conv(OnnxNode *node) {
  Builder *builder = node->builder;
  int64_t dilation = onnx_has(node, "dilation") ? onnx_size(node, "dilation") : 1;
  bool silu = ONNX_CHOICE(node, "activation", "none", "silu", "swish");
  Value *x = node->inputs[0];
  Value *weights = node->inputs[1];
  Value *zero = build_size(builder, 0);
  Value *length = build_dim(builder, x, 2);
  Value *taps = build_with_scalar(builder, OP_SUB, build_dim(builder, weights, 2), 1);
  Value *history = build_with_scalar(builder, OP_MUL, taps, (double)dilation);
  Value *padded = node->inputs[3] ? BUILD_CONCAT(builder, 2, node->inputs[3], x)
                                  : build_pad_axis(builder, x, 2, history, zero, NULL);
  node->outputs[1] =
      build_slice_between(builder, padded, 2, length, build_size(builder, INT64_MAX));
  Dim steps = type_dim(&x->type, 2);
  bool may_be_empty = !dim_is_known(steps) || steps == 0;
  ConvAttributes conv = {{.dilations = INTS(dilation), .pads = INTS(0, may_be_empty)},
                         required_dim(node->builder, weights, 0, "the number of channels")};
  Value *result = BUILD(builder, OP_CONV, &conv, build_channels_last(builder, padded, 3), weights,
                        node->inputs[2]);
  if (silu)
    result = build_unary(builder, OP_SILU, result);
  result = build_channels_first(builder, result, 3);
  node->outputs[0] = may_be_empty ? build_slice_between(builder, result, 2, zero, length) : result;
}

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, RATE, LINEAR_ATTENTION_INPUTS };

// The context is the f32 inputs, as [batch, heads, steps, size]. The state is [batch, heads, key
// size, value size], and a step scans its output and, if wanted, its state.
static void build_linear_attention_step(OnnxNode *node, const OnnxLoop *loop, Builder *inner,
                                        Graph *region, Value **results) {
  (void)node;
  Value *const *sequences = loop->context;
  Value *step = build_unsqueeze(inner, region->parameters[0], INTS(0));
  Value *rows[LINEAR_ATTENTION_INPUTS] = {0};
  for (int i = 0; i < LINEAR_ATTENTION_INPUTS; i++)
    rows[i] = sequences[i] ? build_gather(inner, sequences[i], step, 2) : NULL;
  Ints to_column = INTS(0, 1, 3, 2);
  Value *state = region->parameters[1];
  if (rows[DECAY])
    state =
        build_binary(inner, OP_MUL, state,
                     build_transpose(inner, build_unary(inner, OP_EXP, rows[DECAY]), to_column));
  Value *update = rows[VALUE];
  if (rows[RATE]) {
    Value *recalled = build_binary(inner, OP_MATMUL, rows[KEY], state);
    update = build_binary(inner, OP_MUL, rows[RATE], build_binary(inner, OP_SUB, update, recalled));
  }
  Value *outer = build_binary(inner, OP_MUL, build_transpose(inner, rows[KEY], to_column), update);
  state = build_binary(inner, OP_ADD, state, outer);
  Value *read = build_repeat_heads(inner, state, build_dim(inner, rows[QUERY], 1));
  results[0] = build_scalar(inner, DTYPE_BOOL, 1);
  results[1] = state;
  results[2] = build_binary(inner, OP_MATMUL, rows[QUERY], read);
  if (loop->scanned_count > 1)
    results[3] = state;
}

static void split_linear_attention_heads(OnnxNode *node, Value **sequences) {
  Builder *builder = node->builder;
  int64_t key_heads = onnx_size(node, "kv_num_heads");
  int64_t value_heads = onnx_int(node, "v_num_heads", 0);
  int64_t state_heads = value_heads ? value_heads : key_heads;
  int64_t heads[] = {onnx_size(node, "q_num_heads"), key_heads, state_heads, 0, state_heads};
  for (int i = 0; i < RATE; i++)
    if (node->inputs[i] && i != PAST_STATE)
      sequences[i] =
          build_split_heads(builder, build_cast(builder, node->inputs[i], DTYPE_F32), heads[i]);
  if (node->inputs[RATE]) {
    Value *rates =
        build_transpose(builder, build_cast(builder, node->inputs[RATE], DTYPE_F32), INTS(0, 2, 1));
    sequences[RATE] = build_unsqueeze(builder, rates, INTS(3));
  }
  for (int i = QUERY; value_heads && i <= KEY; i++)
    sequences[i] = build_repeat_heads(builder, sequences[i], build_size(builder, value_heads));
}

// [steps, batch, rest...] to [batch, steps, rest...]. Without steps the loop cannot tell the rest.
static Value *batch_major(Builder *builder, Value *stacked, Value *query, Value *rest,
                          DType dtype) {
  Value *shaped = BUILD_RESHAPE(builder, stacked, build_dim(builder, query, 2),
                                build_dim(builder, query, 0), rest);
  return build_cast(builder, build_move_axis(builder, shaped, 0, 1), dtype);
}

static void import_linear_attention(OnnxNode *node) {
  enum { GATED_DELTA, LINEAR, GATED, DELTA };
  Builder *builder = node->builder;
  int rule = ONNX_CHOICE(node, "update_rule", "gated_delta", "linear", "gated", "delta");
  if (!node->inputs[DECAY] != (rule == LINEAR || rule == DELTA) ||
      !node->inputs[RATE] != (rule == LINEAR || rule == GATED))
    onnx_refuse(node, "its decay and beta inputs are not those that its update_rule takes");
  onnx_has(node, "chunk_size"); // a hint that does not change the results
  Value *sequences[LINEAR_ATTENTION_INPUTS] = {0};
  split_linear_attention_heads(node, sequences);
  double scale = attention_scale(builder, &sequences[QUERY], onnx_float(node, "scale", 0));
  Value *query = sequences[QUERY] = build_with_scalar(builder, OP_MUL, sequences[QUERY], scale);
  Value *value_size = build_dim(builder, sequences[VALUE], 3);
  Value *state_shape = BUILD_CONCAT(builder, 0, build_dims(builder, sequences[VALUE], 0, 2),
                                    build_dim(builder, query, 3), value_size);
  Value *past = node->inputs[PAST_STATE];
  Value *state =
      past ? build_cast(builder, past, DTYPE_F32) : build_fill(builder, DTYPE_F32, 0, state_shape);
  OnnxLoop loop = {.count = build_as_scalar(builder, build_dim(builder, query, 2)),
                   .carried = &state,
                   .carried_count = 1,
                   .scanned_count = 1 + onnx_wants(node, 2),
                   .build = build_linear_attention_step,
                   .context = sequences};
  Value *results[3];
  onnx_build_loop(node, &loop, results);
  DType dtype = node->inputs[QUERY]->type.dtype;
  DType state_dtype = past ? past->type.dtype : dtype;
  Value *width = build_binary(builder, OP_MUL, build_dim(builder, query, 1), value_size);
  node->outputs[0] = batch_major(builder, results[1], query, width, dtype);
  node->outputs[1] = build_cast(builder, results[0], state_dtype);
  if (onnx_wants(node, 2))
    node->outputs[2] = batch_major(builder, results[2], query,
                                   build_slice(builder, state_shape, 0, 1, 4), state_dtype);
}

const OnnxOperator onnx_stateful_operators[] = {
    {"CausalConvWithState", import_causal_conv, 2, 4, 2, 0, WIDENED},
    {"LinearAttention", import_linear_attention, 3, 6, 3},
    {0},
};
