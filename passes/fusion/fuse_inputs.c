// Lets a convolution, pool or matrix product do the padding or transposing that precedes it.
//
//   conv(pad(x, 0), w)                      =>   conv(x, w) with more padding
//   max_pool(pad(relu(x), 0))               =>   max_pool(relu(x)) with more padding
//   matmul(a, transpose(b))                 =>   matmul(a, b) with transpose_weights
//   matmul(flatten(transpose(x)), w)        =>   matmul(flatten(x), w with its rows reordered)
#include "passes/fusion/fuse_inputs.h"

#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/layout/plan.h"
#include "passes/passes.h"

#include <math.h>

bool absorb_pad(const Node *pad, Window *window, int64_t *pads, double *filler) {
  Dim before[MAX_RANK];
  Dim after[MAX_RANK];
  *filler = 0;
  if (!pad || ((const PadAttributes *)pad->attributes)->mode != PAD_CONSTANT ||
      window->padding != PADDING_EXPLICIT || !known_pad_amounts(pad, before, after) ||
      (pad->operands[2] && !value_scalar(pad->operands[2], filler)))
    return false;
  int spatial = pad->operands[0]->type.rank - 2;
  if (before[0] || after[0] || before[spatial + 1] || after[spatial + 1])
    return false;
  for (int i = 0; i < 2 * spatial; i++) {
    Dim amount = i < spatial ? before[1 + i] : after[1 + i - spatial];
    if (amount < 0 || amount > INT16_MAX)
      return false;
    pads[i] = amount + ints_at(window->pads, i, 0);
  }
  window->pads = (Ints){pads, 2 * spatial};
  return true;
}

static bool pad_convolution(Builder *builder, Node *node) {
  const Node *pad = value_producer(node->operands[0], OP_PAD);
  ConvAttributes conv = *(const ConvAttributes *)node->attributes;
  int64_t pads[2 * MAX_RANK];
  double filler;
  return absorb_pad(pad, &conv.window, pads, &filler) && filler == 0 &&
         replace_result(node, build_on_input(builder, node, &conv, pad->operands[0]));
}

// No element of the value is below this.
static double lower_bound(const Value *value) {
  Activation activation = {0};
  if (is_linear(value->node))
    activation = linear_activation(value->node);
  else if (value->node)
    node_as_activation(value->node, &activation);
  if (activation.function == FUNCTION_CLIP)
    return fmin(activation.alpha, activation.beta);
  return activation.function == FUNCTION_RELU ? 0 : -INFINITY;
}

// A maximum ignores padding, which a filler that never wins equals. An average must count all of
// its padding or none.
static bool pad_pool(Builder *builder, Node *node) {
  const Node *pad = value_producer(node->operands[0], OP_PAD);
  PoolAttributes pool = *(const PoolAttributes *)node->attributes;
  bool counts_padding = pool.count_padding || ints_all_equal(pool.window.pads, 0);
  int64_t pads[2 * MAX_RANK];
  double filler;
  if (pool.ceil_mode || !absorb_pad(pad, &pool.window, pads, &filler) ||
      !pool_always_sees_input(&pool))
    return false;
  pool.count_padding = node->op == OP_AVERAGE_POOL;
  bool same = node->op == OP_AVERAGE_POOL ? filler == 0 && counts_padding
                                          : filler <= lower_bound(pad->operands[0]);
  return same && replace_result(node, build_on_input(builder, node, &pool, pad->operands[0]));
}

// An operand whose rows a transpose has turned into columns is read along its rows again.
static bool absorb_transpose(Builder *builder, Node *node, int index) {
  const Node *transpose = node->operands[index]->node;
  Order order;
  if (!node_as_order(transpose, &order) || order.rank < 2 ||
      order.axes[order.rank - 2] != order.rank - 1)
    return false;
  order.axes[order.rank - 2] = order.axes[order.rank - 1];
  order.axes[order.rank - 1] = order.rank - 1;
  MatmulAttributes matmul = *(const MatmulAttributes *)node->attributes;
  bool *flag = index == LINEAR_INPUT ? &matmul.transpose_input : &matmul.transpose_weights;
  *flag = !*flag;
  node_set_attributes(node, &matmul);
  node_set_operand(node, index, build_ordered(builder, transpose->operands[0], &order));
  return true;
}

// The pad of a channels-first input stands before its transpose, where no convolution can see it.
static bool transpose_before_pad(Builder *builder, Node *node) {
  Node *pad = private_producer(node->operands[0]);
  const Node *user = value_only_user(node->results[0]);
  Order order;
  LayoutPlan plan;
  if (!pad || pad->op != OP_PAD || !user || user->op != OP_CONV || !node_as_order(node, &order) ||
      !layout_plan(pad, &order, &plan))
    return false;
  Value *padded;
  layout_build(builder, pad, &plan, &padded);
  return replace_result(node, padded);
}

// Weights whose depth runs over the axes of `features`, for an input that `order` has not yet been
// applied to. Axis 0 of both is the batch, and stands here for the weights' columns.
static Value *reorder_depth(Builder *builder, const Node *matmul, Type features,
                            const Order *order) {
  Value *weights = matmul->operands[LINEAR_WEIGHTS];
  bool columns_first = ((const MatmulAttributes *)matmul->attributes)->transpose_weights;
  Order rotation = order_identity(order->rank);
  for (int i = 0; !columns_first && i < order->rank; i++)
    rotation.axes[i] = (i + 1) % order->rank;
  features.dims[0] = weights->type.dims[!columns_first];
  Type stored = order_apply(&rotation, &features);
  Order back = order_inverse(&rotation);
  Order inverse = order_inverse(order);
  Order undone = order_compose(&back, &inverse);
  Order whole = order_compose(&undone, &rotation);
  Value *spread = build_reshape(builder, weights, (Ints){stored.dims, stored.rank});
  return build_reshape(builder, build_ordered(builder, spread, &whole),
                       (Ints){weights->type.dims, 2});
}

// Larger weights cost more to reorder than a thousand runs would save.
enum { MOST_REORDERED_COLUMNS = 1024 };

static bool absorb_flattened_transpose(Builder *builder, Node *node) {
  const Value *weights = node->operands[LINEAR_WEIGHTS];
  const Type *flat = &node->operands[LINEAR_INPUT]->type;
  const Node *flatten = private_producer(node->operands[LINEAR_INPUT]);
  const Node *transpose = flatten ? private_producer(flatten->operands[0]) : NULL;
  Order order;
  if (!flatten || !op_has(flatten->op, TRAIT_RESHAPES) || !node_as_order(transpose, &order) ||
      order.rank < 3 || order.axes[0] != 0 || flat->rank != 2 || !is_plain_constant(weights) ||
      weights->type.rank != 2 || !value_only_user(weights) || type_count(&weights->type) == 0 ||
      ((const MatmulAttributes *)node->attributes)->transpose_input)
    return false;
  const Type *features = &transpose->results[0]->type;
  Dim depth = type_span(features, 1, features->rank);
  if (depth < 1 || depth != flat->dims[1] ||
      type_count(&weights->type) / depth > MOST_REORDERED_COLUMNS)
    return false;
  Value *reordered = reorder_depth(builder, node, *features, &order);
  node_set_operand(node, LINEAR_INPUT,
                   build_reshape(builder, transpose->operands[0], INTS(0, depth)));
  node_set_operand(node, LINEAR_WEIGHTS, reordered);
  return true;
}

static bool fuse(Builder *builder, Node *node, void *context) {
  (void)context;
  switch (node->op) {
  case OP_TRANSPOSE:
    return transpose_before_pad(builder, node);
  case OP_CONV:
    return pad_convolution(builder, node);
  case OP_MAX_POOL:
  case OP_AVERAGE_POOL:
    return pad_pool(builder, node);
  case OP_MATMUL:
    return absorb_transpose(builder, node, LINEAR_INPUT) ||
           absorb_transpose(builder, node, LINEAR_WEIGHTS) ||
           absorb_flattened_transpose(builder, node);
  default:
    return false;
  }
}

Status fuse_inputs(Module *module, const PassOptions *options) {
  (void)options;
  return rewrite_module(module, fuse, NULL);
}
