// Resizing and cropping images, and choosing among boxes.
#include "frontend/common/formulas.h"
#include "frontend/common/resampling.h"
#include "frontend/common/shapes.h"
#include "frontend/common/suppression.h"
#include "frontend/tensorflow/families.h"

#include <math.h>

static void import_resize(TfNode *node) {
  Builder *builder = node->builder;
  ResizeMode mode = (ResizeMode)node->variant;
  Value *x = tf_with_rank(builder, node->inputs[0], 4);
  x = mode == RESIZE_NEAREST ? x : build_cast(builder, x, DTYPE_F32);
  node->outputs[0] =
      build_resize_image(builder, x, node->inputs[1], mode, tf_flag(node, "align_corners", false),
                         tf_flag(node, "half_pixel_centers", false));
}

static void import_adjust_contrast(TfNode *node) {
  Builder *builder = node->builder;
  Value *x = node->inputs[0];
  Value *mean = build_reduce(builder, REDUCE_MEAN, x, INTS(-3, -2), true);
  Value *factor = build_cast(builder, node->inputs[1], x->type.dtype);
  Value *spread = build_binary(builder, OP_MUL, build_binary(builder, OP_SUB, x, mean), factor);
  node->outputs[0] = build_binary(builder, OP_ADD, spread, mean);
}

enum { CROP_IMAGE, CROP_BOXES, CROP_OWNERS, CROP_SIZE };

// [boxes, samples]: where each crop samples one spatial axis, and whether that is in the image. A
// single sample is in the middle of the box.
static Value *crop_positions(TfNode *node, int axis, Value **inside) {
  Builder *builder = node->builder;
  Value *count = build_slice(builder, node->inputs[CROP_SIZE], 0, axis, axis + 1);
  Value *length = build_dim(builder, node->inputs[CROP_IMAGE], 1 + axis);
  Value *last = build_cast(builder, build_with_scalar(builder, OP_SUB, length, 1), DTYPE_F32);
  Value *low = build_slice(builder, node->inputs[CROP_BOXES], 1, axis, axis + 1);
  Value *high = build_slice(builder, node->inputs[CROP_BOXES], 1, axis + 2, axis + 3);
  Value *gaps = build_cast(builder, build_with_scalar(builder, OP_SUB, count, 1), DTYPE_F32);
  Value *span = build_binary(builder, OP_MUL, build_binary(builder, OP_SUB, high, low), last);
  Value *step = build_binary(builder, OP_DIV, span, build_with_scalar(builder, OP_MAX, gaps, 1));
  Value *numbers = build_select(builder, build_with_scalar(builder, OP_EQUAL, gaps, 0),
                                build_scalar(builder, DTYPE_F32, 0.5),
                                build_cast(builder, build_iota(builder, count), DTYPE_F32));
  Value *positions = build_binary(builder, OP_ADD, build_binary(builder, OP_MUL, low, last),
                                  build_binary(builder, OP_MUL, numbers, step));
  Value *clamped =
      build_binary(builder, OP_MIN, build_with_scalar(builder, OP_MAX, positions, 0), last);
  *inside = build_binary(builder, OP_EQUAL, clamped, positions);
  return clamped;
}

// The images are sampled as one volume, whose first coordinate picks a box's image.
static void import_crop_and_resize(TfNode *node) {
  Builder *builder = node->builder;
  bool nearest = TF_CHOICE(node, "method", "bilinear", "nearest");
  Value *outside = build_scalar(builder, DTYPE_F32, tf_float(node, "extrapolation_value", 0));
  Value *inside[2];
  Value *coordinates[3];
  for (int axis = 0; axis < 2; axis++) {
    Value *positions = crop_positions(node, axis, &inside[axis]);
    if (nearest)
      positions = build_round_half_up(builder, positions);
    coordinates[1 - axis] = build_unsqueeze(builder, positions, INTS(2 - axis));
    inside[axis] = build_unsqueeze(builder, inside[axis], INTS(2 - axis, 3));
  }
  coordinates[2] =
      build_along_axis(builder, build_cast(builder, node->inputs[CROP_OWNERS], DTYPE_F32), 0, 3);
  Value *shape = BUILD_CONCAT(builder, 0, build_dim(builder, node->inputs[CROP_BOXES], 0),
                              build_index_vector(builder, node->inputs[CROP_SIZE]));
  for (int i = 0; i < 3; i++)
    coordinates[i] = build_binary(builder, OP_BROADCAST, coordinates[i], shape);
  GridSampleAttributes sample = {nearest ? RESIZE_NEAREST : RESIZE_LINEAR, .in_cells = true};
  Value *volume = build_cast(builder, node->inputs[CROP_IMAGE], DTYPE_F32);
  Value *crops = BUILD(builder, OP_GRID_SAMPLE, &sample, build_unsqueeze(builder, volume, INTS(0)),
                       build_unsqueeze(builder, build_stack(builder, coordinates, 3, -1), INTS(0)));
  node->outputs[0] = build_select(builder, build_binary(builder, OP_AND, inside[0], inside[1]),
                                  build_squeeze(builder, crops, INTS(0)), outside);
}

// The variant is the operator's version.
static void import_suppression(TfNode *node) {
  Value **inputs = node->inputs;
  int version = node->variant;
  Suppression suppression = {
      inputs[0],
      inputs[1],
      inputs[2],
      version > 1 ? inputs[3]
                  : build_scalar(node->builder, DTYPE_F32, tf_float(node, "iou_threshold", 0.5)),
      version > 2 ? inputs[4] : NULL,
      version > 4 ? inputs[5] : NULL,
      version > 3 && tf_flag(node, "pad_to_max_output_size", false),
  };
  if (suppression.sigma) { // soft suppression has no hard limit
    Builder *builder = node->builder;
    Value *hard = build_with_scalar(builder, OP_LESS_EQUAL, suppression.sigma, 0);
    suppression.overlap = build_select(builder, hard, suppression.overlap,
                                       build_scalar(builder, suppression.overlap->type.dtype, 1));
  }
  Survivors survivors = build_suppression(node->builder, &suppression);
  node->outputs[0] = survivors.indices;
  if (version == 5)
    node->outputs[1] = survivors.scores;
  if (version > 3)
    node->outputs[version - 3] = survivors.count;
}

enum { BOXES, SCORES, MOST_PER_CLASS, MOST, OVERLAP, THRESHOLD };

// [B, C * N]: the scores of the boxes that survive within their class, and -infinity for the rest.
// `boxes` is [B, C, N, 4].
static Value *surviving_scores(TfNode *node, Value *boxes) {
  Builder *builder = node->builder;
  Value *scores = build_transpose(builder, node->inputs[SCORES], INTS(0, 2, 1));
  Value *lists = build_span(builder, scores, 0, 2);
  Value *rows =
      BUILD_RESHAPE(builder, scores, lists, build_size(builder, 1), build_dim(builder, scores, 2));
  Value *kept = BUILD(builder, OP_NON_MAX_SUPPRESSION, NULL,
                      BUILD_RESHAPE(builder, boxes, lists, build_dims(builder, boxes, 2, 4)), rows,
                      node->inputs[MOST_PER_CLASS], node->inputs[OVERLAP], node->inputs[THRESHOLD]);
  Value *none = build_fill(builder, DTYPE_F32, -INFINITY, build_shape(builder, rows));
  Value *marked = BUILD(builder, OP_SCATTER_ND, NULL, none, kept,
                        build_binary(builder, OP_GATHER_ND, rows, kept));
  return build_merge_last(builder, build_reshape_like(builder, marked, scores));
}

static void import_combined_suppression(TfNode *node) {
  Builder *builder = node->builder;
  Value *classes = build_dim(builder, node->inputs[SCORES], 2);
  Value *count = build_dim(builder, node->inputs[SCORES], 1);
  Value *boxes = build_binary(builder, OP_BROADCAST,
                              build_transpose(builder, node->inputs[BOXES], INTS(0, 2, 1, 3)),
                              BUILD_CONCAT(builder, 0, classes, build_ints(builder, INTS(1, 1))));
  Value *most = build_index_vector(builder, node->inputs[MOST]);
  if (tf_flag(node, "pad_per_class", false)) {
    Value *each = build_index_vector(builder, node->inputs[MOST_PER_CLASS]);
    most = build_binary(builder, OP_MIN, most, build_binary(builder, OP_MUL, each, classes));
  }
  Value *scores = build_pad_axis(builder, surviving_scores(node, boxes), 1, build_size(builder, 0),
                                 most, build_scalar(builder, DTYPE_F32, -INFINITY));
  Value *best[2];
  build_node(builder, OP_TOP_K, &(TopKAttributes){1}, (Value *[]){scores, most}, 2, best, 2);
  Value *valid =
      build_binary(builder, OP_LESS, build_scalar(builder, DTYPE_F32, -INFINITY), best[0]);
  Value *places = build_select(builder, valid, best[1], build_int(builder, 0));
  boxes =
      BUILD_RESHAPE(builder, boxes, build_dim(builder, boxes, 0), build_ints(builder, INTS(-1, 4)));
  boxes = BUILD(builder, OP_GATHER, (&(GatherAttributes){1, 1}), boxes, places);
  if (tf_flag(node, "clip_boxes", true))
    boxes = build_activation(builder, boxes, (Activation){FUNCTION_CLIP, 0, 1});
  Value *zero = build_scalar(builder, DTYPE_F32, 0);
  node->outputs[0] = build_select(builder, build_unsqueeze(builder, valid, INTS(2)), boxes, zero);
  node->outputs[1] = build_select(builder, valid, best[0], zero);
  node->outputs[2] = build_cast(builder, build_binary(builder, OP_DIV, places, count), DTYPE_F32);
  node->outputs[3] =
      build_reduce(builder, REDUCE_SUM, build_cast(builder, valid, DTYPE_I32), INTS(1), false);
}

const TfOperator tf_image_operators[] = {
    {"AdjustContrastv2", import_adjust_contrast, 2},
    {"CombinedNonMaxSuppression", import_combined_suppression, 6, 0, 0,
     "nmsed_boxes nmsed_scores nmsed_classes valid_detections"},
    {"CropAndResize", import_crop_and_resize, 4},
    {"NonMaxSuppression", import_suppression, 3, 1},
    {"NonMaxSuppressionV2", import_suppression, 4, 2},
    {"NonMaxSuppressionV3", import_suppression, 5, 3},
    {"NonMaxSuppressionV4", import_suppression, 5, 4, 0, "selected_indices valid_outputs"},
    {"NonMaxSuppressionV5", import_suppression, 6, 5, 0,
     "selected_indices selected_scores valid_outputs"},
    {"ResizeBicubic", import_resize, 2, RESIZE_CUBIC},
    {"ResizeBilinear", import_resize, 2, RESIZE_LINEAR},
    {"ResizeNearestNeighbor", import_resize, 2, RESIZE_NEAREST},
    {0},
};
