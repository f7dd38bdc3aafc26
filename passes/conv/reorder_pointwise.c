// Swaps a pointwise convolution with the average pool or resize next to it, where that is less
// work. One mixes channels and the other pixels, both linearly, so either can go first.
//
//   conv(average_pool(x), w) with relu    =>   average_pool(conv(x, w)) with relu   fewer channels
//   average_pool(conv(x, w), stride 2)    =>   conv(average_pool(x, stride 2), w)   fewer pixels
//   conv(resize(x, scale 2), w)           =>   resize(conv(x, w), scale 2)          fewer pixels
//   mean(matmul(x, w) + r)                =>   matmul(mean(x), w) + mean(r)         one pixel
//
// A bias passes through wherever each result is a mean of real pixels.
#include "passes/common/order.h"
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"

static bool is_plain_pointwise(const Node *node) {
  return node->op == OP_CONV && is_row_product(node) && !node->operands[LINEAR_RESIDUAL] &&
         dtype_is_float(node->results[0]->type.dtype);
}

static bool is_plain_average(const Node *node) {
  if (node->op != OP_AVERAGE_POOL)
    return false;
  const PoolAttributes *pool = node->attributes;
  return pool->activation.function == FUNCTION_IDENTITY && pool_always_sees_input(pool);
}

static bool is_padded(const PoolAttributes *pool) {
  return pool->window.padding != PADDING_EXPLICIT || !ints_all_equal(pool->window.pads, 0);
}

static bool counts_zeros(const PoolAttributes *pool) {
  return pool->count_padding && is_padded(pool);
}

// An average that counts its padding is a depthwise convolution, which can add a bias afterwards.
static Value *build_box_filter(Builder *builder, const PoolAttributes *pool, Value *x,
                               Value *bias) {
  Type type = TYPE_OF(x->type.dtype, type_dim(&x->type, -1), 1);
  for (int i = 0; i < pool->kernel.count; i++)
    type.dims[type.rank++] = pool->kernel.items[i];
  Value *weight = build_scalar(builder, type.dtype, 1 / (double)type_span(&type, 1, type.rank));
  Value *weights = build_binary(builder, OP_BROADCAST, weight,
                                build_ints(builder, (Ints){type.dims, type.rank}));
  ConvAttributes filter = {
      .window = pool->window, .groups = type.dims[0], .activation = pool->activation};
  return BUILD(builder, OP_CONV, &filter, x, weights, bias);
}

static bool is_small_box(const PoolAttributes *pool) {
  enum { MOST_CELLS = 49 };
  Dim cells = 1;
  for (int i = 0; i < pool->kernel.count; i++)
    cells = dim_multiply(cells, pool->kernel.items[i]);
  return cells <= MOST_CELLS && !pool->ceil_mode;
}

static bool narrow_before_average(Builder *builder, Node *conv, const Node *average) {
  PoolAttributes pool = *(const PoolAttributes *)average->attributes;
  const Type *weights = &conv->operands[LINEAR_WEIGHTS]->type;
  Value *bias = conv->operands[LINEAR_BIAS];
  bool bias_after = bias && counts_zeros(&pool);
  // A pool without padding, such as a global one, leaves the convolution fewer pixels.
  bool keeps_pixels = ints_all_equal(pool.window.strides, 1) && is_padded(&pool);
  if (!keeps_pixels || weights->dims[0] >= weights->dims[1] ||
      (bias_after && (weights->dtype != DTYPE_F32 || !is_small_box(&pool))))
    return false;
  Value *operands[] = {average->operands[0], conv->operands[LINEAR_WEIGHTS],
                       bias_after ? NULL : bias, NULL};
  Value *narrow = build_linear_like(builder, conv, operands, (Activation){0});
  pool.activation = linear_activation(conv);
  builder->origin = average->origin;
  return replace_result(conv, bias_after ? build_box_filter(builder, &pool, narrow, bias)
                                         : build_on_input(builder, average, &pool, narrow));
}

static bool shrink_before_convolution(Builder *builder, Node *average, const Node *conv) {
  const PoolAttributes *pool = average->attributes;
  if (ints_all_equal(pool->window.strides, 1) ||
      (conv->operands[LINEAR_BIAS] && counts_zeros(pool)) ||
      linear_activation(conv).function != FUNCTION_IDENTITY)
    return false;
  Value *small = build_on_input(builder, average, NULL, conv->operands[LINEAR_INPUT]);
  return replace_result(average, build_on_input(builder, conv, NULL, small));
}

// True if the resize has constant scales that enlarge the image and leave its channels alone.
static bool enlarges_pixels(const Node *node) {
  const ResizeAttributes *resize = node->attributes;
  const Value *scales = node->operands[RESIZE_SCALES];
  int rank = node->operands[0]->type.rank;
  // These two modes move samples even along an axis whose scale is 1.
  if (!is_plain_constant(scales) || rank == RANK_UNKNOWN ||
      resize->coordinates == COORDINATES_TF_CROP_AND_RESIZE ||
      resize->coordinates == COORDINATES_TF_HALF_PIXEL_FOR_NN)
    return false;
  double growth = 1;
  for (int i = 0; i < type_count(&scales->type); i++) {
    double scale = tensor_get(scales->constant, i);
    if (ints_at(resize->axes, i, i) == rank - 1 && scale != 1)
      return false;
    growth *= scale;
  }
  return growth >= 2;
}

static bool convolve_before_resize(Builder *builder, Node *conv, const Node *resize) {
  if (!enlarges_pixels(resize))
    return false;
  // Picking the nearest pixel commutes with any function; interpolating only with linear ones.
  bool picks = ((const ResizeAttributes *)resize->attributes)->mode == RESIZE_NEAREST;
  Activation activation = linear_activation(conv);
  Value *operands[] = {resize->operands[0], conv->operands[LINEAR_WEIGHTS],
                       conv->operands[LINEAR_BIAS], NULL};
  Value *small = build_linear_like(builder, conv, operands, picks ? activation : (Activation){0});
  Value *large = build_on_input(builder, resize, NULL, small);
  return replace_result(conv, picks ? large : build_activation(builder, large, activation));
}

// The axes between the batch and the channels.
static unsigned pixel_axes(const Type *type) {
  return type->rank > 2 ? BIT(type->rank - 1) - 2 : 0;
}

static Value *build_pixel_mean(Builder *builder, Value *x) {
  Order axes = order_identity(x->type.rank);
  return build_reduce(builder, REDUCE_MEAN, x, (Ints){axes.axes + 1, axes.rank - 2}, true);
}

static bool has_same_images(const Type *a, const Type *b) {
  return pixel_axes(a) && dim_same(a->dims[0], b->dims[0]) &&
         dim_same(type_dim(a, -1), type_dim(b, -1));
}

// Many classifiers end in the mean of a residual block, whose last product then needs one row.
static bool average_before_product(Builder *builder, Node *mean, const Node *source) {
  const Type *pixels = &mean->operands[0]->type;
  const Node *product =
      op_has(source->op, TRAIT_RESHAPES) ? private_producer(source->operands[0]) : source;
  unsigned axes;
  if (((const ReduceAttributes *)mean->attributes)->reduction != REDUCE_MEAN ||
      !known_reduce_axes(mean, &axes) || !axes || axes != pixel_axes(pixels) ||
      !is_wide_float(pixels->dtype) || !is_row_product(product) ||
      linear_activation(product).function != FUNCTION_IDENTITY)
    return false;
  const Type *result = &product->results[0]->type;
  Value *x = product->operands[LINEAR_INPUT];
  Value *residual = product->operands[LINEAR_RESIDUAL];
  if (!has_same_images(result, pixels) || x->type.rank != result->rank ||
      type_span(result, 1, result->rank - 1) == 1 ||
      (residual && !type_same_shape(&residual->type, result)))
    return false;
  Value *operands[] = {build_pixel_mean(builder, x), product->operands[LINEAR_WEIGHTS],
                       product->operands[LINEAR_BIAS],
                       residual ? build_pixel_mean(builder, residual) : NULL};
  Value *row = build_linear_like(builder, product, operands, (Activation){0});
  Value *shaped = build_constant_reshape(builder, row, &mean->results[0]->type);
  return shaped && replace_result(mean, shaped);
}

static bool reorder(Builder *builder, Node *node, void *context) {
  (void)context;
  const Node *source = node->operand_count ? private_producer(node->operands[0]) : NULL;
  if (!source)
    return false;
  if (node->op == OP_REDUCE)
    return average_before_product(builder, node, source);
  if (is_plain_average(node) && is_plain_pointwise(source))
    return shrink_before_convolution(builder, node, source);
  if (!is_plain_pointwise(node))
    return false;
  if (source->op == OP_RESIZE)
    return convolve_before_resize(builder, node, source);
  return is_plain_average(source) && narrow_before_average(builder, node, source);
}

Status reorder_pointwise(Module *module, const PassOptions *options) {
  (void)options;
  return rewrite_module(module, reorder, NULL);
}
