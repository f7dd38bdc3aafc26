// Folds batch norm, and any other chain of per-channel scales and shifts, into the weights and bias
// of the convolution, matrix product or norm before it. A chain before a product folds too, but for
// a shift before padding, which would then be shifted as well.
//
//   y = batch_norm(conv(x, w, b), ...)     =>   y = conv(x, w * s, b * s + t)
//   y = add(mul(matmul(x, w), s), t)       =>   y = matmul(x, w * s, t)
//   y = conv(mul(x, s), w)                 =>   y = conv(x, w * s)
//
// Channels must be last, as they are after permute-layout. A batch norm that cannot fold becomes a
// multiplication and an addition. Parallel branches, each with its batch norm, become one
// convolution: see merge_branches.h.
#include "interp/fold.h"
#include "passes/common/channel_lines.h"
#include "passes/common/order.h"
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/conv/merge_branches.h"
#include "passes/passes.h"

#include <math.h>

// Each user of shared weights would get a scaled copy of its own.
enum { MOST_WEIGHT_USERS = 8 };
// A larger shift may be there to cancel most of the input, which is more exact before a long sum.
enum { MOST_INPUT_SHIFT = 8 };
// A mean of more deviations than this is subtracted first, since a scaled input loses its last
// bits.
enum { MOST_SCALED_MEAN = 64 };

static bool can_scale_weights(const Node *linear) {
  const Value *weights = linear->operands[LINEAR_WEIGHTS];
  int users = 0;
  for (const Use *use = weights->uses; use && users <= MOST_WEIGHT_USERS; use = use->next)
    users++;
  return is_plain_constant(weights) && is_wide_float(weights->type.dtype) &&
         weights->type.rank >= 2 && type_count(&weights->type) > 0 && users <= MOST_WEIGHT_USERS;
}

// The shape of a vector along one axis of the weights.
static Type along_axis(const Type *weights, int axis) {
  Type shape = *weights;
  for (int other = 0; other < shape.rank; other++)
    shape.dims[other] = other == axis ? shape.dims[other] : 1;
  return shape;
}

// Multiplies the weights by the scales, which lie in `shape` and broadcast.
static Value *scale_weights(Builder *builder, Value *weights, const ChannelLines *lines,
                            Type shape) {
  Value *factors = build_line_scales(builder, lines, shape);
  return is_filled_with(factors, 1) ? weights : build_binary(builder, OP_MUL, weights, factors);
}

static Value *unless_filled_with(Value *constant, double number) {
  return is_filled_with(constant, number) ? NULL : constant;
}

// The chain ends in `last`, and begins with the node that the rule is visiting.
static bool replace_chain(Value *last, Value *replacement) {
  value_replace(last, replacement);
  remove_if_unused(last->node);
  return true;
}

static bool fold_following(Builder *builder, Node *linear, Arena *scratch) {
  Value *product = linear->results[0];
  Value *bias = linear->operands[LINEAR_BIAS];
  Value *weights = linear->operands[LINEAR_WEIGHTS];
  ChannelLines lines;
  if (weights->type.rank < 2 || linear->operands[LINEAR_RESIDUAL] ||
      linear_activation(linear).function != FUNCTION_IDENTITY ||
      (bias && !is_plain_constant(bias)) || !lines_create(scratch, product, &lines))
    return false;
  for (int64_t channel = 0; bias && channel < lines.count; channel++)
    lines.items[channel].shift = tensor_get(bias->constant, channel);
  lines.no_scaling = !can_scale_weights(linear);
  Value *last = lines_append_following(&lines, product);
  if (last == product)
    return false;
  if (!lines.no_scaling)
    weights = scale_weights(builder, weights, &lines,
                            along_axis(&weights->type, linear_output_axis(linear)));
  bias = build_line_shifts(builder, &lines, TYPE_OF(product->type.dtype, lines.count));
  Value *operands[] = {linear->operands[LINEAR_INPUT], weights, unless_filled_with(bias, 0), NULL};
  return replace_chain(last, build_linear_like(builder, linear, operands, (Activation){0}));
}

// A group norm's channels lie along two axes, which a reshape then joins.
static bool fold_into_norm(Builder *builder, Node *norm, Arena *scratch) {
  const Type *type = &norm->results[0]->type;
  const Node *user = value_only_user(norm->results[0]);
  const Node *join = user && user->op == OP_RESHAPE && user->operands[1]->constant ? user : NULL;
  Value *first = (join ? join : norm)->results[0];
  Type shape = TYPE_OF(type->dtype, type_dim(type, -2), type_dim(type, -1));
  ChannelLines lines;
  if (norm->operands[1] || norm->operands[2] || type->rank < 2 ||
      !lines_create(scratch, first, &lines))
    return false;
  if (shape.dims[1] == lines.count)
    shape = TYPE_OF(type->dtype, lines.count);
  Value *last = type_count(&shape) == lines.count ? lines_append_following(&lines, first) : first;
  if (last == first)
    return false;
  Value *y = BUILD(builder, OP_NORMALIZE, norm->attributes, norm->operands[0],
                   unless_filled_with(build_line_scales(builder, &lines, shape), 1),
                   unless_filled_with(build_line_shifts(builder, &lines, shape), 0));
  return replace_chain(last, join ? build_on_input(builder, join, NULL, y) : y);
}

static Value *scale_input_channels(Builder *builder, const Node *linear,
                                   const ChannelLines *lines) {
  Value *weights = linear->operands[LINEAR_WEIGHTS];
  const Type *type = &weights->type;
  if (linear->op == OP_MATMUL) {
    Type shape = along_axis(type, 2 * type->rank - 3 - linear_output_axis(linear));
    return scale_weights(builder, weights, lines, shape);
  }
  int64_t groups = max_int(((const ConvAttributes *)linear->attributes)->groups, 1);
  Value *grouped = build_reshape(builder, weights,
                                 INTS(groups, -1, type->dims[1], type_span(type, 2, type->rank)));
  Type shape = TYPE_OF(type->dtype, groups, 1, type->dims[1], 1);
  return build_reshape(builder, scale_weights(builder, grouped, lines, shape),
                       (Ints){type->dims, type->rank});
}

// True if every cell of the result sums over real input alone, and so sees the same shift.
static bool can_absorb_shift(const Node *linear) {
  const Value *bias = linear->operands[LINEAR_BIAS];
  const Type *weights = &linear->operands[LINEAR_WEIGHTS]->type;
  if (linear->op == OP_CONV_TRANSPOSE || (bias && !is_plain_constant(bias)))
    return false;
  if (linear->op == OP_MATMUL)
    return weights->rank == 2;
  const Window *window = &((const ConvAttributes *)linear->attributes)->window;
  return ints_all_equal(window->pads, 0) &&
         (window->padding == PADDING_EXPLICIT || type_span(weights, 2, weights->rank) == 1);
}

// The new bias is what the node makes of an input that is all shift.
static Value *shift_bias(Builder *builder, const Node *linear, const ChannelLines *lines) {
  Value *weights = linear->operands[LINEAR_WEIGHTS];
  Value *bias = linear->operands[LINEAR_BIAS];
  Value *shifts = build_line_shifts(builder, lines, TYPE_OF(weights->type.dtype, 1, lines->count));
  if (is_filled_with(shifts, 0))
    return bias;
  Value *product;
  if (linear->op == OP_MATMUL) {
    product = build_linear_like(builder, linear, (Value *[]){shifts, weights, bias, NULL},
                                (Activation){0});
  } else {
    const Type *type = &weights->type;
    Value *cells = build_reshape(builder, weights, INTS(type->dims[0], type->dims[1], -1));
    ConvAttributes conv = {.groups = ((const ConvAttributes *)linear->attributes)->groups};
    product = BUILD(builder, OP_CONV, &conv, build_reshape(builder, shifts, INTS(1, 1, -1)),
                    build_reduce(builder, REDUCE_SUM, cells, INTS(2), true), bias);
  }
  return build_reshape(builder, product, INTS(-1));
}

static bool fold_preceding(Builder *builder, Node *linear, Arena *scratch) {
  Value *input = linear->operands[LINEAR_INPUT];
  ChannelLines lines;
  if (!can_scale_weights(linear) || !lines_create(scratch, input, &lines) ||
      (linear->op == OP_MATMUL && ((const MatmulAttributes *)linear->attributes)->transpose_input))
    return false;
  lines.most_shift = can_absorb_shift(linear) ? MOST_INPUT_SHIFT : 0;
  Value *x = lines_prepend_preceding(&lines, input);
  if (x == input)
    return false;
  Value *operands[] = {x, scale_input_channels(builder, linear, &lines),
                       shift_bias(builder, linear, &lines), linear->operands[LINEAR_RESIDUAL]};
  return replace_result(linear,
                        build_linear_like(builder, linear, operands, linear_activation(linear)));
}

// A vector as an operand for x's `axis`.
static Value *build_along(Builder *builder, Value *vector, const Value *x, int64_t axis) {
  Order ones = order_identity(x->type.rank - (int)axis);
  return ones.rank > 1 ? build_unsqueeze(builder, vector, (Ints){ones.axes + 1, ones.rank - 1})
                       : vector;
}

static bool has_large_mean(const Value *mean, const Value *variance) {
  if (!is_plain_constant(mean) || !is_plain_constant(variance))
    return true;
  for (int64_t i = 0; i < tensor_count(mean->constant); i++)
    if (fabs(tensor_get(mean->constant, i)) >
        MOST_SCALED_MEAN * sqrt(tensor_get(variance->constant, i)))
      return true;
  return false;
}

// Quantisers store a batch norm's vectors as integers too.
static Value *dequantized_if_constant(Value *vector) {
  Node *node = value_producer(vector, OP_DEQUANTIZE);
  Value *folded;
  return node && fold_node_always(node, &folded) ? folded : vector;
}

static bool expand_batch_norm(Builder *builder, Node *node) {
  const BatchNormAttributes *norm = node->attributes;
  Value *x = node->operands[0];
  if (x->type.rank == RANK_UNKNOWN)
    return false;
  DType dtype = is_wide_float(x->type.dtype) ? x->type.dtype : DTYPE_F32;
  Value *wide[5];
  for (int i = 0; i < COUNT_OF(wide); i++)
    wide[i] = build_cast(builder, i ? dequantized_if_constant(node->operands[i]) : x, dtype);
  Value *variance = build_with_scalar(builder, OP_ADD, wide[4], norm->epsilon);
  Value *scale = build_binary(builder, OP_DIV, wide[1], build_unary(builder, OP_SQRT, variance));
  Value *shift = wide[2];
  if (has_large_mean(wide[3], variance))
    wide[0] = build_binary(builder, OP_SUB, wide[0], build_along(builder, wide[3], x, norm->axis));
  else
    shift = build_binary(builder, OP_SUB, shift, build_binary(builder, OP_MUL, wide[3], scale));
  Value *scaled =
      build_binary(builder, OP_MUL, wide[0], build_along(builder, scale, x, norm->axis));
  Value *y = build_binary(builder, OP_ADD, scaled, build_along(builder, shift, x, norm->axis));
  return replace_result(node, build_cast(builder, y, x->type.dtype));
}

typedef struct {
  const PassOptions *options;
  Arena *scratch;
} Folding;

static bool fold(Builder *builder, Node *node, void *context) {
  const Folding *folding = context;
  Arena *scratch = folding->scratch;
  arena_reset(scratch);
  if (is_linear(node))
    return fold_following(builder, node, scratch) || fold_preceding(builder, node, scratch);
  if (node->op == OP_NORMALIZE)
    return fold_into_norm(builder, node, scratch);
  return node->op == OP_BATCH_NORM ? expand_batch_norm(builder, node)
                                   : merge_branches(builder, node, folding->options, scratch);
}

Status fold_batchnorm(Module *module, const PassOptions *options) {
  Arena *scratch = arena_create(module->arena);
  Status status = rewrite_module(module, fold, &(Folding){options, scratch});
  arena_destroy(scratch);
  return status;
}
