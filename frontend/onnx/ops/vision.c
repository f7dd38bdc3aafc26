// Image files, boxes, warping, and windows that are given by data.
#include "frontend/onnx/families.h"

static void import_suppression(OnnxNode *node) {
  Builder *builder = node->builder;
  Value **operands = node->inputs;
  if (onnx_flag(node, "center_point_box", false)) {
    Value *centres = build_slice(builder, operands[SUPPRESSION_BOXES], -1, 0, 2);
    Value *sizes = build_slice(builder, operands[SUPPRESSION_BOXES], -1, 2, INT64_MAX);
    Value *reach = build_with_scalar(builder, OP_MUL, sizes, 0.5);
    operands[SUPPRESSION_BOXES] =
        BUILD_CONCAT(builder, -1, build_binary(builder, OP_SUB, centres, reach),
                     build_binary(builder, OP_ADD, centres, reach));
  }
  for (int i = SUPPRESSION_MOST; i <= SUPPRESSION_OVERLAP; i++)
    operands[i] = operands[i] ? operands[i] : build_int(builder, 0);
  node->outputs[0] = build_value(builder, OP_NON_MAX_SUPPRESSION, NULL, operands, 5);
}

static void pool_regions(OnnxNode *node, const RoiPoolAttributes *pool, Value *boxes,
                         Value *images) {
  Builder *builder = node->builder;
  Value *x = build_channels_last(builder, node->inputs[0], 4);
  node->outputs[0] =
      build_channels_first(builder, BUILD(builder, OP_ROI_POOL, pool, x, boxes, images), 4);
}

static void import_roi_align(OnnxNode *node) {
  const char *mode = "coordinate_transformation_mode";
  bool shifted = node->opset >= 16 || onnx_has(node, mode);
  RoiPoolAttributes pool = {ONNX_CHOICE(node, "mode", "avg", "max") ? ROI_MAX : ROI_AVERAGE,
                            onnx_int(node, "output_height", 1),
                            onnx_int(node, "output_width", 1),
                            max_int(onnx_int(node, "sampling_ratio", 0), 0),
                            onnx_float(node, "spatial_scale", 1),
                            shifted &&
                                ONNX_CHOICE(node, mode, "half_pixel", "output_half_pixel") == 0};
  pool_regions(node, &pool, node->inputs[1], node->inputs[2]);
}

static void import_max_roi_pool(OnnxNode *node) {
  Builder *builder = node->builder;
  Ints size = onnx_ints(node, "pooled_shape");
  RoiPoolAttributes pool = {ROI_MAX_CELLS, ints_at(size, 0, 0), ints_at(size, 1, 0),
                            .scale = onnx_float(node, "spatial_scale", 1)};
  Value *images = build_gather(builder, node->inputs[1], build_int(builder, 0), 1);
  pool_regions(node, &pool, build_slice(builder, node->inputs[1], 1, 1, INT64_MAX),
               build_cast(builder, images, DTYPE_I64));
}

static void import_grid_sample(OnnxNode *node) {
  static const ResizeMode modes[] = {RESIZE_LINEAR, RESIZE_LINEAR, RESIZE_NEAREST, RESIZE_CUBIC,
                                     RESIZE_CUBIC};
  Builder *builder = node->builder;
  GridSampleAttributes sample = {
      modes[ONNX_CHOICE(node, "mode", "linear", "bilinear", "nearest", "cubic", "bicubic")],
      (Border)ONNX_CHOICE(node, "padding_mode", "zeros", "border", "reflection"),
      onnx_flag(node, "align_corners", false)};
  Value *x = node->inputs[0];
  int rank =
      node->opset < 20 && x->type.rank == RANK_UNKNOWN ? 4 : required_rank(node->builder, x, 3);
  x = BUILD(builder, OP_GRID_SAMPLE, &sample, build_channels_last(builder, x, rank),
            node->inputs[1]);
  node->outputs[0] = build_channels_first(builder, x, rank);
}

// The middles of an axis's cells, on the scale from -1 to 1.
static Value *cell_coordinates(Builder *builder, Value *size, bool align_corners, DType dtype) {
  Value *last = build_with_scalar(builder, OP_SUB, size, 1);
  Value *doubled = build_with_scalar(builder, OP_MUL, build_iota(builder, size), 2);
  Value *span = align_corners ? build_with_scalar(builder, OP_MAX, last, 1) : size;
  return build_binary(builder, OP_DIV,
                      build_cast(builder, build_binary(builder, OP_SUB, doubled, last), dtype),
                      build_cast(builder, span, dtype));
}

static void import_affine_grid(OnnxNode *node) {
  Builder *builder = node->builder;
  bool align_corners = onnx_flag(node, "align_corners", false);
  Value *theta = node->inputs[0];
  Value *size = node->inputs[1];
  int64_t spatial = dim_is_known(type_dim(&size->type, 0))
                        ? type_dim(&size->type, 0) - 2
                        : required_dim(node->builder, theta, 1, "the number of axes");
  if (spatial != 2 && spatial != 3) {
    builder_fail(builder, "makes grids of 2 or 3 dimensions only");
    return;
  }
  int64_t storage[MAX_RANK];
  theta = build_unsqueeze(builder, theta, axes_between(storage, 1, (int)spatial + 1));
  Value *grid = build_gather(builder, theta, build_int(builder, spatial), -1);
  for (int axis = 0; axis < spatial; axis++) {
    Value *cells = cell_coordinates(builder, build_slice(builder, size, 0, axis + 2, axis + 3),
                                    align_corners, theta->type.dtype);
    Value *column = build_gather(builder, theta, build_int(builder, spatial - 1 - axis), -1);
    Value *term = build_binary(builder, OP_MUL,
                               build_along_axis(builder, cells, axis, (int)spatial + 1), column);
    grid = build_binary(builder, OP_ADD, grid, term);
  }
  node->outputs[0] = grid;
}

// Where the windows of a convolution lie. Lists are i64, with an entry for each spatial axis.
typedef struct {
  Value *before, *padded, *outputs;
  Value *cells; // [kernel cells, windows]: row-major positions in the padded image
} Windows;

static Value *window_list(Builder *builder, Ints list, int first, int spatial, int64_t fallback) {
  int64_t items[MAX_RANK];
  for (int axis = 0; axis < spatial; axis++)
    items[axis] = ints_at(list, first + axis, fallback);
  return build_ints(builder, (Ints){items, spatial});
}

static Value *multiples(Builder *builder, Value *counts, Value *steps, int axis) {
  return build_binary(builder, OP_MUL, build_iota(builder, build_entry(builder, counts, axis)),
                      build_entry(builder, steps, axis));
}

static Windows place_windows(OnnxNode *node, Value *image, Value *kernel, int spatial) {
  Builder *builder = node->builder;
  Ints pads = onnx_ints(node, "pads");
  Value *strides = window_list(builder, onnx_ints(node, "strides"), 0, spatial, 1);
  Value *dilations = window_list(builder, onnx_ints(node, "dilations"), 0, spatial, 1);
  Windows windows = {window_list(builder, pads, 0, spatial, 0)};
  Value *padding = build_binary(builder, OP_ADD, windows.before,
                                window_list(builder, pads, spatial, spatial, 0));
  windows.padded = build_binary(builder, OP_ADD, image, padding);
  Value *reach =
      build_binary(builder, OP_MUL, build_with_scalar(builder, OP_SUB, kernel, 1), dilations);
  Value *slack =
      build_binary(builder, OP_SUB, build_with_scalar(builder, OP_SUB, windows.padded, 1), reach);
  windows.outputs =
      build_with_scalar(builder, OP_ADD, build_binary(builder, OP_DIV, slack, strides), 1);
  windows.cells = build_reshape(builder, build_int(builder, 0), INTS(1, 1));
  for (int axis = 0; axis < spatial; axis++) {
    Value *taps = build_along_axis(builder, multiples(builder, kernel, dilations, axis), 1, 4);
    Value *along =
        build_binary(builder, OP_ADD, taps, multiples(builder, windows.outputs, strides, axis));
    Value *outer =
        build_binary(builder, OP_MUL, windows.cells, build_entry(builder, windows.padded, axis));
    Value *cells =
        build_binary(builder, OP_ADD, build_unsqueeze(builder, outer, INTS(1, 3)), along);
    windows.cells = onnx_flatten(node, cells, 2);
  }
  return windows;
}

static void import_col2im(OnnxNode *node) {
  Builder *builder = node->builder;
  Value *x = node->inputs[0];
  Value *image = node->inputs[1];
  int spatial = (int)min_int(required_dim(node->builder, image, 0, "the number of axes"), MAX_RANK);
  Windows windows = place_windows(node, image, node->inputs[2], spatial);
  Value *channels =
      build_binary(builder, OP_DIV, build_dim(builder, x, 1), build_dim(builder, windows.cells, 0));
  Value *planes = BUILD_CONCAT(builder, 0, build_dim(builder, x, 0), channels);
  Value *updates = BUILD_RESHAPE(builder, x, planes, build_span(builder, windows.cells, 0, 2));
  Value *targets = build_binary(builder, OP_BROADCAST, build_merge_last(builder, windows.cells),
                                build_shape(builder, updates));
  Value *area = build_reduce(builder, REDUCE_PRODUCT, windows.padded, INTS(0), true);
  Value *zeros = build_fill(builder, x->type.dtype, 0, BUILD_CONCAT(builder, 0, planes, area));
  Value *sums = BUILD(builder, OP_SCATTER_ELEMENTS, &((ScatterAttributes){2, SCATTER_ADD}), zeros,
                      targets, updates);
  int64_t storage[MAX_RANK];
  node->outputs[0] =
      BUILD(builder, OP_SLICE, NULL, BUILD_RESHAPE(builder, sums, planes, windows.padded),
            windows.before, build_binary(builder, OP_ADD, windows.before, image),
            build_ints(builder, axes_between(storage, 2, spatial + 2)));
}

// [kernel cells, windows, axes]: the coordinates in the image of each cell of each window.
static Value *window_coordinates(Builder *builder, const Windows *windows) {
  AccumulateAttributes later_axes = {REDUCE_PRODUCT, .exclusive = true, .reverse = true};
  Value *strides =
      BUILD(builder, OP_ACCUMULATE, &later_axes, windows->padded, build_int(builder, 0));
  Value *cells =
      build_binary(builder, OP_DIV, build_unsqueeze(builder, windows->cells, INTS(2)), strides);
  return build_binary(builder, OP_SUB, build_binary(builder, OP_MOD, cells, windows->padded),
                      windows->before);
}

enum { DEFORM_INPUT, DEFORM_WEIGHTS, DEFORM_OFFSETS, DEFORM_BIAS, DEFORM_MASK };

// [batch * offset groups, channels of a group, kernel cells, windows]: what the kernel meets.
static Value *deformed_columns(OnnxNode *node, const Windows *windows, int rank) {
  Builder *builder = node->builder;
  Value *x = node->inputs[DEFORM_INPUT];
  Value *groups = build_size(builder, onnx_int(node, "offset_group", 1));
  Value *images = build_binary(builder, OP_MUL, build_dim(builder, x, 0), groups);
  Value *channels = build_binary(builder, OP_DIV, build_dim(builder, x, 1), groups);
  Value *taps = build_dim(builder, windows->cells, 0);
  Value *count = build_dim(builder, windows->cells, 1);
  Value *offsets = BUILD_RESHAPE(builder, node->inputs[DEFORM_OFFSETS], images, taps,
                                 build_size(builder, rank - 2), count);
  Value *points =
      build_binary(builder, OP_ADD, build_transpose(builder, offsets, INTS(0, 1, 3, 2)),
                   build_cast(builder, window_coordinates(builder, windows), x->type.dtype));
  Value *grid = BUILD_RESHAPE(builder, build_reverse(builder, points, -1), images,
                              build_span(builder, points, 1, 3),
                              build_fill(builder, DTYPE_I64, 1, build_size(builder, rank - 3)),
                              build_size(builder, rank - 2));
  x = build_channels_last(
      builder, BUILD_RESHAPE(builder, x, images, channels, build_dims(builder, x, 2, rank)), rank);
  Value *samples = BUILD(builder, OP_GRID_SAMPLE,
                         &((GridSampleAttributes){RESIZE_LINEAR, .in_cells = true}), x, grid);
  samples = BUILD_RESHAPE(builder, samples, images, taps, count, channels);
  if (node->inputs[DEFORM_MASK])
    samples = build_binary(builder, OP_MUL, samples,
                           BUILD_RESHAPE(builder, node->inputs[DEFORM_MASK], images, taps, count,
                                         build_size(builder, 1)));
  return build_channels_first(builder, samples, 4);
}

static void import_deform_conv(OnnxNode *node) {
  Builder *builder = node->builder;
  Value *x = node->inputs[DEFORM_INPUT];
  Value *weights = node->inputs[DEFORM_WEIGHTS];
  Value *groups = build_size(builder, onnx_int(node, "group", 1));
  int rank = (int)max_int(onnx_conv_rank(node, x, weights), 3);
  Windows windows = place_windows(node, build_dims(builder, x, 2, rank),
                                  build_dims(builder, weights, 2, rank), rank - 2);
  Value *batch = build_dim(builder, x, 0);
  Value *depth = build_span(builder, weights, 1, rank);
  Value *outputs = build_dim(builder, weights, 0);
  Value *columns = BUILD_RESHAPE(builder, deformed_columns(node, &windows, rank), batch, groups,
                                 depth, build_dim(builder, windows.cells, 1));
  Value *rows = BUILD_RESHAPE(builder, weights, groups,
                              build_binary(builder, OP_DIV, outputs, groups), depth);
  Value *result = BUILD_RESHAPE(builder, build_binary(builder, OP_MATMUL, rows, columns), batch,
                                outputs, windows.outputs);
  Value *bias = node->inputs[DEFORM_BIAS];
  node->outputs[0] =
      build_add_optional(builder, result, bias ? build_along_axis(builder, bias, 1, rank) : NULL);
}

// ITU-R BT.601's weights in 16-bit fixed point, as in libjpeg.
static Value *build_luma(Builder *builder, Value *image) {
  Value *weights = build_cast(builder, build_ints(builder, INTS(19595, 38470, 7471)), DTYPE_I32);
  Value *terms = build_binary(builder, OP_MUL, build_cast(builder, image, DTYPE_I32), weights);
  Value *sum = build_reduce(builder, REDUCE_SUM, terms, INTS(2), true);
  sum = build_with_scalar(builder, OP_ADD, sum, 1 << 15);
  return build_cast(builder, build_with_scalar(builder, OP_DIV, sum, 1 << 16), DTYPE_U8);
}

static void import_image_decoder(OnnxNode *node) {
  enum { RGB, BGR, GREY };
  Builder *builder = node->builder;
  int format = ONNX_CHOICE(node, "pixel_format", "RGB", "BGR", "Grayscale");
  Value *image = build_unary(builder, OP_DECODE_IMAGE, node->inputs[0]);
  if (format == BGR)
    image = build_gather(builder, image, build_ints(builder, INTS(2, 1, 0)), 2);
  node->outputs[0] = format == GREY ? build_luma(builder, image) : image;
}

const OnnxOperator onnx_vision_operators[] = {
    {"AffineGrid", import_affine_grid, 2, 2, 1, 0, WIDENED},
    {"Col2Im", import_col2im, 3, 3, 1, 0, WIDENED},
    {"DeformConv", import_deform_conv, 3, 5, 1, 0, WIDENED},
    {"GridSample", import_grid_sample, 2, 2, 1},
    {"ImageDecoder", import_image_decoder, 1, 1, 1},
    {"MaxRoiPool", import_max_roi_pool, 2, 2, 1},
    {"NonMaxSuppression", import_suppression, 2, 5, 1},
    {"RoiAlign", import_roi_align, 3, 3, 1},
    {0},
};
