// Convolutions and pools. The IR's are channels-last, so each is wrapped in transposes.
#include "frontend/onnx/families.h"

static Window read_window(OnnxNode *node) {
  enum { NOT_SET, VALID, SAME_UPPER, SAME_LOWER };
  Window window = {onnx_ints(node, "strides"), onnx_ints(node, "dilations"),
                   onnx_ints(node, "pads")};
  int automatic = ONNX_CHOICE(node, "auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER");
  if (automatic != NOT_SET)
    window.pads = (Ints){0};
  if (automatic >= SAME_UPPER)
    window.padding = automatic == SAME_UPPER ? PADDING_SAME_UPPER : PADDING_SAME_LOWER;
  return window;
}

int onnx_conv_rank(OnnxNode *node, const Value *x, const Value *weights) {
  Ints kernel = onnx_ints(node, "kernel_shape");
  if (weights->type.rank == RANK_UNKNOWN)
    return kernel.count ? kernel.count + 2 : required_rank(node->builder, x, 3);
  bool agrees = !kernel.count || kernel.count + 2 == weights->type.rank;
  for (int axis = 0; agrees && axis < kernel.count; axis++)
    agrees = !dim_conflict(kernel.items[axis], weights->type.dims[axis + 2]);
  if (!agrees)
    builder_fail(node->builder, "kernel_shape does not match the weights, which are %s",
                 type_text(&weights->type).text);
  if (x->type.rank != RANK_UNKNOWN && x->type.rank != weights->type.rank)
    builder_fail(node->builder, "its input %s and weights %s differ in rank",
                 type_text(&x->type).text, type_text(&weights->type).text);
  return required_rank(node->builder, weights, 3);
}

static ConvAttributes read_conv(OnnxNode *node) {
  return (ConvAttributes){read_window(node),
                          onnx_has(node, "group") ? onnx_size(node, "group") : 1};
}

Value *onnx_build_conv(OnnxNode *node, Value *x, Value *weights, Value *bias) {
  Builder *builder = node->builder;
  ConvAttributes conv = read_conv(node);
  int rank = onnx_conv_rank(node, x, weights);
  x = build_channels_last(builder, x, rank);
  return build_channels_first(builder, BUILD(builder, OP_CONV, &conv, x, weights, bias), rank);
}

static void import_conv(OnnxNode *node) {
  node->outputs[0] = onnx_build_conv(node, node->inputs[0], node->inputs[1], node->inputs[2]);
}

// [input channels, output channels / groups, kernel...] to the IR's order.
static Value *swap_channels(Builder *builder, Value *weights, int64_t groups) {
  Value *inputs = build_with_scalar(builder, OP_DIV, build_dim(builder, weights, 0), groups);
  Value *outputs = build_dim(builder, weights, 1);
  Value *grouped = BUILD_RESHAPE(builder, weights, build_size(builder, groups), inputs, outputs,
                                 build_span(builder, weights, 2, INT64_MAX));
  return BUILD_RESHAPE(builder, build_transpose(builder, grouped, INTS(0, 2, 1, 3)),
                       build_with_scalar(builder, OP_MUL, outputs, (double)groups), inputs,
                       build_dims(builder, weights, 2, INT64_MAX));
}

static void import_conv_transpose(OnnxNode *node) {
  Builder *builder = node->builder;
  ConvAttributes conv = read_conv(node);
  conv.output_padding = onnx_ints(node, "output_padding");
  conv.output_size = onnx_ints(node, "output_shape");
  int rank = onnx_conv_rank(node, node->inputs[0], node->inputs[1]);
  if (rank && conv.output_size.count == rank) // some exporters include the batch and channels
    conv.output_size = (Ints){conv.output_size.items + 2, rank - 2};
  if (conv.output_size.count && conv.window.padding == PADDING_EXPLICIT) {
    conv.window.padding = PADDING_SAME_LOWER;
    conv.window.pads = (Ints){0};
  }
  Value *weights = swap_channels(builder, node->inputs[1], conv.groups);
  Value *x = build_channels_last(builder, node->inputs[0], rank);
  Value *result = BUILD(builder, OP_CONV_TRANSPOSE, &conv, x, weights, node->inputs[2]);
  node->outputs[0] = build_channels_first(builder, result, rank);
}

static PoolAttributes read_pool(OnnxNode *node) {
  PoolAttributes pool = {onnx_ints(node, "kernel_shape"), read_window(node),
                         onnx_flag(node, "ceil_mode", false)};
  if (!pool.kernel.count)
    onnx_refuse(node, "attribute \"kernel_shape\" is missing");
  return pool;
}

static Value *build_pool(Builder *builder, Op op, const PoolAttributes *pool, Value *x) {
  int rank = pool->kernel.count + 2;
  if (x->type.rank != RANK_UNKNOWN && x->type.rank != rank)
    return builder_fail(builder, "a kernel of %d dimensions does not fit %s", pool->kernel.count,
                        type_text(&x->type).text);
  Value *pooled = BUILD(builder, op, pool, build_channels_last(builder, x, rank));
  return build_channels_first(builder, pooled, rank);
}

Value *onnx_build_average_pool(OnnxNode *node, Value *x) {
  PoolAttributes pool = read_pool(node);
  pool.count_padding = onnx_flag(node, "count_include_pad", false);
  return build_pool(node->builder, OP_AVERAGE_POOL, &pool, x);
}

static void import_average_pool(OnnxNode *node) {
  node->outputs[0] = onnx_build_average_pool(node, node->inputs[0]);
}

static Value *to_column_major(Builder *builder, Value *positions, Value *x, int rank) {
  Value *result = build_int(builder, 0);
  for (int axis = rank - 1; axis >= 2; axis--) {
    Value *size = build_dim(builder, x, axis);
    result = build_binary(builder, OP_ADD, build_binary(builder, OP_MUL, result, size),
                          build_binary(builder, OP_MOD, positions, size));
    positions = build_binary(builder, OP_DIV, positions, size);
  }
  return result;
}

// Indices count through the whole tensor, not only through one image.
static void import_max_pool(OnnxNode *node) {
  Builder *builder = node->builder;
  PoolAttributes pool = read_pool(node);
  bool column_major = onnx_flag(node, "storage_order", false);
  Value *x = node->inputs[0];
  node->outputs[0] = build_pool(builder, OP_MAX_POOL, &pool, x);
  if (!onnx_wants(node, 1) || builder->error)
    return;
  int rank = pool.kernel.count + 2;
  Value *positions = build_pool(builder, OP_MAX_POOL_INDICES, &pool, x);
  if (column_major)
    positions = to_column_major(builder, positions, x, rank);
  Value *images = build_iota(builder, build_span(builder, x, 0, 2));
  images = build_binary(builder, OP_RESHAPE, images, build_dims(builder, x, 0, 2));
  int64_t storage[MAX_RANK];
  images = build_unsqueeze(builder, images, axes_between(storage, 2, rank));
  Value *starts = build_binary(builder, OP_MUL, images, build_span(builder, x, 2, rank));
  node->outputs[1] = build_binary(builder, OP_ADD, positions, starts);
}

Value *onnx_reduce_spatial(Builder *builder, Reduction reduction, Value *x) {
  Value *rank = build_dim(builder, build_shape(builder, x), 0);
  Value *axes = build_slice(builder, build_iota(builder, rank), 0, 2, INT64_MAX);
  return BUILD(builder, OP_REDUCE, &((ReduceAttributes){reduction, true}), x, axes);
}

static void import_global_pool(OnnxNode *node) {
  node->outputs[0] = onnx_reduce_spatial(node->builder, (Reduction)node->variant, node->inputs[0]);
}

// The sums over a pool's windows: their averages, with the overhang of ceil_mode undone.
static Value *window_sums(OnnxNode *node, Value *x) {
  Builder *builder = node->builder;
  PoolAttributes pool = read_pool(node);
  int rank = pool.kernel.count + 2;
  if (rank > MAX_RANK || builder->error)
    return builder_fail(builder, "kernel_shape has too many dimensions");
  int64_t pads[2 * MAX_RANK] = {0};
  double cells = 1;
  for (int axis = 0; axis < pool.kernel.count; axis++) {
    int64_t stride = clamp_int(ints_at(pool.window.strides, axis, 1), 1, INT32_MAX);
    int64_t end = clamp_int(ints_at(pool.window.pads, pool.kernel.count + axis, 0), -1, INT32_MAX);
    pads[axis] = ints_at(pool.window.pads, axis, 0);
    pads[pool.kernel.count + axis] = end + (pool.ceil_mode ? stride - 1 : 0);
    cells *= (double)pool.kernel.items[axis];
  }
  Value *shape = build_shape(builder, build_pool(builder, OP_AVERAGE_POOL, &pool, x));
  if (pool.window.padding == PADDING_EXPLICIT)
    pool.window.pads = (Ints){pads, 2 * pool.kernel.count};
  pool.ceil_mode = false;
  pool.count_padding = true;
  Value *means = build_pool(builder, OP_AVERAGE_POOL, &pool, x);
  Value *origin = build_with_scalar(builder, OP_MUL, shape, 0);
  return build_with_scalar(builder, OP_MUL, BUILD(builder, OP_SLICE, NULL, means, origin, shape),
                           cells);
}

enum { LOCAL, GLOBAL };

static void import_lp_pool(OnnxNode *node) {
  Builder *builder = node->builder;
  double power = node->opset < 2 ? onnx_float(node, "p", 2) : (double)onnx_int(node, "p", 2);
  Value *terms =
      build_with_scalar(builder, OP_POW, build_unary(builder, OP_ABS, node->inputs[0]), power);
  Value *sums = node->variant == GLOBAL ? onnx_reduce_spatial(node->builder, REDUCE_SUM, terms)
                                        : window_sums(node, terms);
  node->outputs[0] = build_with_scalar(builder, OP_POW, sums, 1 / power);
}

// The indices count through the whole result.
static void import_max_unpool(OnnxNode *node) {
  Builder *builder = node->builder;
  Ints kernel = onnx_ints(node, "kernel_shape");
  Ints strides = onnx_ints(node, "strides");
  Ints pads = onnx_ints(node, "pads");
  Value *x = node->inputs[0];
  Value *shape = build_dims(builder, x, 0, 2);
  for (int axis = 0; axis < kernel.count && axis < MAX_RANK; axis++) {
    Value *size = build_with_scalar(builder, OP_SUB, build_dim(builder, x, axis + 2), 1);
    size = build_with_scalar(builder, OP_MUL, size, (double)ints_at(strides, axis, 1));
    double extra = (double)kernel.items[axis] - (double)ints_at(pads, axis, 0) -
                   (double)ints_at(pads, kernel.count + axis, 0);
    shape = BUILD_CONCAT(builder, 0, shape, build_with_scalar(builder, OP_ADD, size, extra));
  }
  if (node->inputs[2])
    shape = node->inputs[2];
  Value *zeros = build_reshape(builder, build_fill(builder, x->type.dtype, 0, shape), INTS(-1));
  Value *flat =
      BUILD(builder, OP_SCATTER_ELEMENTS, NULL, zeros,
            build_reshape(builder, node->inputs[1], INTS(-1)), build_reshape(builder, x, INTS(-1)));
  node->outputs[0] = build_binary(builder, OP_RESHAPE, flat, shape);
}

const OnnxOperator onnx_window_operators[] = {
    {"AveragePool", import_average_pool, 1, 1, 1},
    {"Conv", import_conv, 2, 3, 1},
    {"ConvTranspose", import_conv_transpose, 2, 3, 1},
    {"GlobalAveragePool", import_global_pool, 1, 1, 1, REDUCE_MEAN},
    {"GlobalLpPool", import_lp_pool, 1, 1, 1, GLOBAL, WIDENED},
    {"GlobalMaxPool", import_global_pool, 1, 1, 1, REDUCE_MAX},
    {"LpPool", import_lp_pool, 1, 1, 1, LOCAL, WIDENED},
    {"MaxPool", import_max_pool, 1, 1, 2},
    {"MaxUnpool", import_max_unpool, 2, 3, 1},
    {0},
};
