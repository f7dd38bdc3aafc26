// Convolutions, pools and patches. A row's variant is its number of spatial axes.
#include "frontend/common/shapes.h"
#include "frontend/common/windows.h"
#include "frontend/tensorflow/families.h"

#include <math.h>

// Patches are cut one kernel cell at a time.
#define MOST_PATCH_CELLS 4096

bool tf_channels_first(TfNode *node) {
  return TF_CHOICE(node, "data_format", "NHWC", "NCHW", "NDHWC", "NCDHW", "CHANNELS_LAST",
                   "CHANNELS_FIRST") %
         2;
}

typedef struct {
  int axes; // spatial ones
  bool channels_first;
  Window window;
} Geometry;

// The spatial part of a list that has `each` numbers for every axis of the image. Those of the
// batch and the channels must be `neutral`, as all are if it is empty.
static Ints spatial_part(TfNode *node, const Geometry *geometry, Ints list, const char *name,
                         int each, int64_t neutral) {
  int count = geometry->axes * each;
  int first = (geometry->channels_first ? 2 : 1) * each;
  int64_t *items = ARENA_ARRAY(node->scope->importer->scratch, int64_t, (size_t)count);
  bool valid = !list.count || list.count == count + 2 * each;
  for (int i = 0; i < count + 2 * each; i++) {
    int64_t item = ints_at(list, i, neutral);
    bool spatial = i >= first && i < first + count;
    valid = valid && (spatial ? item >= neutral && item <= INT32_MAX : item == neutral);
    if (spatial) // starts come before ends
      items[(i - first) / each + (i - first) % each * geometry->axes] = valid ? item : neutral;
  }
  if (!valid)
    tf_refuse(node, "%s must have %d numbers in range, and leave the batch and the channels alone",
              name, count + 2 * each);
  return (Ints){items, count};
}

static Ints spatial_attribute(TfNode *node, const Geometry *geometry, const char *name) {
  return spatial_part(node, geometry, tf_ints(node, name), name, 1, 1);
}

static Geometry read_geometry(TfNode *node, int axes, const char *dilations) {
  Geometry geometry = {axes, tf_channels_first(node)};
  Window *window = &geometry.window;
  window->strides = spatial_attribute(node, &geometry, "strides");
  window->dilations = spatial_attribute(node, &geometry, dilations);
  window->pads =
      spatial_part(node, &geometry, tf_ints(node, "explicit_paddings"), "explicit_paddings", 2, 0);
  if (TF_CHOICE(node, "padding", "VALID", "SAME", "EXPLICIT") == 1)
    *window = (Window){window->strides, window->dilations, .padding = PADDING_SAME_UPPER};
  return geometry;
}

static Value *image_in(TfNode *node, const Geometry *geometry, Value *x) {
  int rank = geometry->axes + 2;
  return geometry->channels_first ? build_channels_last(node->builder, x, rank)
                                  : tf_with_rank(node->builder, x, rank);
}

static Value *image_out(TfNode *node, const Geometry *geometry, Value *x) {
  return geometry->channels_first ? build_channels_first(node->builder, x, geometry->axes + 2) : x;
}

// A filter is [kernel..., inputs, outputs]. These two axes go to the front, in that order if
// `inputs_first`.
static Value *order_filter(Builder *builder, Value *filter, int axes, bool inputs_first) {
  int64_t order[MAX_RANK] = {axes + !inputs_first, axes + inputs_first};
  for (int axis = 0; axis < axes; axis++)
    order[2 + axis] = axis;
  return build_transpose(builder, filter, (Ints){order, axes + 2});
}

// One group, unless the channels are known to be more than the filter takes.
static int64_t group_count(Dim channels, Dim per_group) {
  return dim_is_known(channels) && dim_is_known(per_group) && per_group > 0 && channels > per_group
             ? channels / per_group
             : 1;
}

static void convolve(TfNode *node, int axes) {
  Builder *builder = node->builder;
  Geometry geometry = read_geometry(node, axes, "dilations");
  Value *x = image_in(node, &geometry, node->inputs[0]);
  Value *weights = order_filter(builder, node->inputs[1], axes, false);
  ConvAttributes conv = {geometry.window,
                         group_count(type_dim(&x->type, -1), type_dim(&weights->type, 1))};
  node->outputs[0] = image_out(node, &geometry, BUILD(builder, OP_CONV, &conv, x, weights));
}

static void import_conv(TfNode *node) {
  convolve(node, node->variant);
}

static void import_conv_of_any_rank(TfNode *node) {
  tf_ignore(node, "groups"); // the shapes say it again
  if (tf_int(node, "batch_dims", 1) != 1)
    tf_refuse(node, "more than one batch axis is not supported");
  convolve(node, (int)clamp_int(tf_ints(node, "strides").count - 2, 1, 3));
}

static void import_depthwise(TfNode *node) {
  Builder *builder = node->builder;
  Geometry geometry = read_geometry(node, 2, "dilations");
  Value *filter = node->inputs[1];
  ConvAttributes conv = {geometry.window,
                         required_dim(node->builder, filter, 2, "the filter's channels")};
  filter = build_unsqueeze(builder, build_merge_last(builder, filter), INTS(2));
  Value *result = BUILD(builder, OP_CONV, &conv, image_in(node, &geometry, node->inputs[0]),
                        order_filter(builder, filter, 2, false));
  node->outputs[0] = image_out(node, &geometry, result);
}

// The gradient of a convolution, cut to the sizes of the first input.
static void convolve_back(TfNode *node, const Geometry *geometry, Value *weights, int64_t groups) {
  Builder *builder = node->builder;
  int axes = geometry->axes;
  Value *x = image_in(node, geometry, node->inputs[2]);
  Value *sizes = build_cast(builder, node->inputs[0], DTYPE_I64);
  int first = type_dim(&sizes->type, 0) == axes ? 0 : 1 + geometry->channels_first;
  Value *result =
      build_transposed_to_size(builder, (ConvAttributes){geometry->window, groups}, x, weights,
                               NULL, build_slice(builder, sizes, 0, first, first + axes));
  node->outputs[0] = image_out(node, geometry, result);
}

static void import_conv_transpose(TfNode *node) {
  Builder *builder = node->builder;
  Geometry geometry = read_geometry(node, node->variant, "dilations");
  Value *weights = order_filter(builder, node->inputs[1], geometry.axes, true);
  int last = geometry.channels_first ? 1 : geometry.axes + 1;
  double channels;
  if (value_scalar(build_slice(builder, node->inputs[0], 0, last, last + 1), &channels) &&
      type_dim(&node->inputs[0]->type, 0) != geometry.axes &&
      dim_conflict((Dim)channels, type_dim(&weights->type, 0)))
    builder_fail(builder, "groups are not supported");
  convolve_back(node, &geometry, weights, 1);
}

static void import_depthwise_transpose(TfNode *node) {
  Geometry geometry = read_geometry(node, 2, "dilations");
  convolve_back(node, &geometry, order_filter(node->builder, node->inputs[1], 2, true),
                required_dim(node->builder, node->inputs[1], 2, "the filter's channels"));
}

// MaxPoolV2 has its kernel and strides as inputs.
static Value *pool(TfNode *node, Op op) {
  Geometry geometry = read_geometry(node, node->variant, "dilations");
  PoolAttributes pool = {spatial_attribute(node, &geometry, "ksize"), geometry.window};
  if (node->input_count == 3) {
    Ints kernel = tf_constant_ints(node, node->inputs[1], "ksize");
    Ints strides = tf_constant_ints(node, node->inputs[2], "strides");
    pool.kernel = spatial_part(node, &geometry, kernel, "ksize", 1, 1);
    pool.window.strides = spatial_part(node, &geometry, strides, "strides", 1, 1);
  }
  Value *x = image_in(node, &geometry, node->inputs[0]);
  return image_out(node, &geometry, BUILD(node->builder, op, &pool, x));
}

static void import_max_pool(TfNode *node) {
  node->outputs[0] = pool(node, OP_MAX_POOL);
}

static void import_average_pool(TfNode *node) {
  node->outputs[0] = pool(node, OP_AVERAGE_POOL);
}

// Positions count the channels too, and perhaps the images.
static void import_max_pool_positions(TfNode *node) {
  Builder *builder = node->builder;
  Value *x = node->inputs[0];
  import_max_pool(node);
  Value *cells = pool(node, OP_MAX_POOL_INDICES);
  if (tf_flag(node, "include_batch_in_index", false)) {
    Value *starts = build_binary(builder, OP_MUL, build_iota(builder, build_dim(builder, x, 0)),
                                 build_span(builder, x, 1, 3));
    cells = build_binary(builder, OP_ADD, cells, build_along_axis(builder, starts, 0, 4));
  }
  Value *channels = build_dim(builder, x, 3);
  Value *positions = build_binary(builder, OP_ADD, build_binary(builder, OP_MUL, cells, channels),
                                  build_iota(builder, channels));
  node->outputs[1] = build_cast(builder, positions, tf_type(node, "Targmax", DTYPE_I64));
}

// Spells out "SAME" padding, with a filler of its own. The image's size may be open.
static Value *pad_to_same(Builder *builder, const Window *window, Value *x, Ints kernel,
                          double filler) {
  Value *last_cell = build_with_scalar(builder, OP_SUB, build_dims(builder, x, 1, -1), 1);
  Value *last_tap = build_with_scalar(builder, OP_SUB, build_ints(builder, kernel), 1);
  Value *reach = build_binary(builder, OP_MUL, last_tap, build_ints(builder, window->dilations));
  Value *total = build_same_padding(builder, window, reach, last_cell);
  Value *starts = build_with_scalar(builder, OP_DIV, total, 2);
  Value *pads = BUILD_CONCAT(builder, 0, starts, build_binary(builder, OP_SUB, total, starts));
  return BUILD(builder, OP_PAD, NULL, x, pads, build_scalar(builder, x->type.dtype, filler),
               build_ints(builder, INTS(1, 2)));
}

// [N, rows, columns, kernel cells * C]: the cells of each window, in row-major order.
static Value *build_patches(TfNode *node, const Geometry *geometry, Ints kernel, double padding) {
  Builder *builder = node->builder;
  Value *x = image_in(node, geometry, node->inputs[0]);
  if (kernel.items[0] > MOST_PATCH_CELLS || kernel.items[1] > MOST_PATCH_CELLS ||
      kernel.items[0] * kernel.items[1] > MOST_PATCH_CELLS)
    return builder_fail(builder, "windows of over %d cells are not supported", MOST_PATCH_CELLS);
  if (geometry->window.padding != PADDING_EXPLICIT)
    x = pad_to_same(builder, &geometry->window, x, kernel, padding);
  for (int axis = 1;
       axis >= 0 && problems_spend(&node->scope->importer->problems, (size_t)kernel.items[axis]);
       axis--) {
    int count = (int)kernel.items[axis];
    int64_t rate = geometry->window.dilations.items[axis];
    Value **parts = tf_values(node, count);
    for (int i = 0; i < count; i++)
      parts[i] = BUILD(builder, OP_SLICE, NULL, x, build_size(builder, i * rate),
                       build_size(builder, i + 1 < count ? (i + 1 - count) * rate : INT64_MAX),
                       build_size(builder, 1 + axis),
                       build_size(builder, geometry->window.strides.items[axis]));
    x = build_concat(builder, parts, count, 3);
  }
  return x;
}

static void import_patches(TfNode *node) {
  Geometry geometry = read_geometry(node, 2, "rates");
  node->outputs[0] =
      build_patches(node, &geometry, spatial_attribute(node, &geometry, "ksizes"), 0);
}

// Morphological dilation: the largest sum of a cell and its entry of the filter [rows, columns, C].
static void import_dilation(TfNode *node) {
  Builder *builder = node->builder;
  Geometry geometry = read_geometry(node, 2, "rates");
  Value *filter = node->inputs[1];
  Ints kernel = INTS(required_dim(node->builder, filter, 0, "the filter's height"),
                     required_dim(node->builder, filter, 1, "the filter's width"));
  if (!dtype_is_float(filter->type.dtype))
    builder_fail(builder, "only floats are supported");
  Value *sums = build_binary(builder, OP_ADD, build_patches(node, &geometry, kernel, -INFINITY),
                             build_reshape(builder, filter, INTS(-1)));
  sums = build_split_last(builder, sums, NULL, build_dim(builder, filter, 2));
  node->outputs[0] = build_reduce(builder, REDUCE_MAX, sums, INTS(3), false);
}

const TfOperator tf_window_operators[] = {
    {"AvgPool", import_average_pool, 1, 2},
    {"AvgPool3D", import_average_pool, 1, 3},
    {"Conv", import_conv_of_any_rank, 2},
    {"Conv2D", import_conv, 2, 2},
    {"Conv2DBackpropInput", import_conv_transpose, 3, 2},
    {"Conv3D", import_conv, 2, 3},
    {"Conv3DBackpropInputV2", import_conv_transpose, 3, 3},
    {"DepthwiseConv2dNative", import_depthwise, 2, 2},
    {"DepthwiseConv2dNativeBackpropInput", import_depthwise_transpose, 3, 2},
    {"Dilation2D", import_dilation, 2, 2},
    {"ExtractImagePatches", import_patches, 1, 2},
    {"MaxPool", import_max_pool, 1, 2},
    {"MaxPool3D", import_max_pool, 1, 3},
    {"MaxPoolV2", import_max_pool, 3, 2},
    {"MaxPoolWithArgmax", import_max_pool_positions, 1, 2, 0, "output argmax"},
    {0},
};
