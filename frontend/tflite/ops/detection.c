// Choosing among overlapping boxes.
#include "frontend/common/suppression.h"
#include "frontend/tflite/flexbuffer.h"
#include "frontend/tflite/node.h"

#include <math.h>

// Here an overlap that equals the limit suppresses too, so the limit is lowered by a rounding step.
static void import_suppression(TfliteNode *node) {
  Builder *builder = node->builder;
  Value *const *inputs = node->inputs;
  bool soft = node->variant;
  Value *overlap = build_with_scalar(builder, OP_MUL, inputs[3], 1 - 0x1p-24);
  Survivors kept =
      build_suppression(builder, &(Suppression){inputs[0], inputs[1], inputs[2], overlap, inputs[4],
                                                soft ? inputs[5] : NULL, .padded = true});
  node->outputs[0] = kept.indices;
  node->outputs[1] = kept.scores;
  node->outputs[node->output_count - 1] = kept.count;
}

// An option without a fallback is required.
static double option(TfliteNode *node, const char *key, double fallback) {
  double number = fallback;
  if (!flex_number(tflite_custom_options(node), key, &number) && isnan(fallback))
    builder_fail(node->builder, "its option %s is missing", key);
  return number;
}

static int64_t count_option(TfliteNode *node, const char *key, double fallback) {
  double number = option(node, key, fallback);
  if (number >= 1 && number <= INT32_MAX)
    return (int64_t)number;
  builder_fail(node->builder, "its option %s is %g", key, number);
  return 1;
}

static Value *scaled_pair(TfliteNode *node, Value *codes, int first, const char *row_key,
                          const char *column_key) {
  float scales[] = {(float)option(node, row_key, NAN), (float)option(node, column_key, NAN)};
  Type type = TYPE_OF(DTYPE_F32, 2);
  return build_binary(node->builder, OP_DIV, build_slice(node->builder, codes, 1, first, first + 2),
                      build_constant(node->builder, &type, scales));
}

// Codes and anchors are a centre and a size. The boxes [N, 4] are two corners.
static Value *decode_boxes(TfliteNode *node) {
  Builder *builder = node->builder;
  Value *codes = build_squeeze(builder, node->inputs[0], INTS(0));
  Value *anchor_sizes = build_slice(builder, node->inputs[2], 1, 2, 4);
  Value *shifts = build_binary(builder, OP_MUL, scaled_pair(node, codes, 0, "y_scale", "x_scale"),
                               anchor_sizes);
  Value *centres =
      build_binary(builder, OP_ADD, shifts, build_slice(builder, node->inputs[2], 1, 0, 2));
  Value *growth = build_unary(builder, OP_EXP, scaled_pair(node, codes, 2, "h_scale", "w_scale"));
  Value *halves =
      build_binary(builder, OP_MUL, growth, build_with_scalar(builder, OP_MUL, anchor_sizes, 0.5));
  return BUILD_CONCAT(builder, 1, build_binary(builder, OP_SUB, centres, halves),
                      build_binary(builder, OP_ADD, centres, halves));
}

// Vectors with an entry for each detection, and the i64[1] count that the operator reports.
typedef struct {
  Value *anchors, *classes, *scores, *count;
} Detections;

// The class and anchor of each box that is kept, for scores [classes, N].
static Detections suppress(TfliteNode *node, Value *boxes, Value *scores, int64_t most) {
  Builder *builder = node->builder;
  float least_score = (float)option(node, "nms_score_threshold", NAN);
  Value *kept =
      BUILD(builder, OP_NON_MAX_SUPPRESSION, NULL, build_unsqueeze(builder, boxes, INTS(0)),
            build_unsqueeze(builder, scores, INTS(0)), build_int(builder, most),
            build_scalar(builder, DTYPE_F32, option(node, "nms_iou_threshold", NAN)),
            build_scalar(builder, DTYPE_F32, nextafterf(least_score, -INFINITY)));
  return (Detections){
      build_gather(builder, kept, build_int(builder, 2), 1),
      build_gather(builder, kept, build_int(builder, 1), 1),
      BUILD(builder, OP_GATHER_ND, NULL, scores, build_slice(builder, kept, 1, 1, 3)),
      build_dim(builder, kept, 0)};
}

static void best_of_rows(Builder *builder, Value *scores, Value *count, Value **best,
                         Value **positions) {
  Value *results[2];
  build_node(builder, OP_TOP_K, &(TopKAttributes){.axis = -1}, (Value *[]){scores, count}, 2,
             results, 2);
  *best = build_reshape(builder, results[0], INTS(-1));
  *positions = build_reshape(builder, results[1], INTS(-1));
}

// Each class is suppressed by itself, and the best of all are kept.
static Detections detect_by_class(TfliteNode *node, Value *boxes, Value *scores, int64_t most) {
  Builder *builder = node->builder;
  Detections found = suppress(node, boxes, build_transpose(builder, scores, INTS(1, 0)),
                              count_option(node, "detections_per_class", 100));
  Value *order;
  found.count = build_with_scalar(builder, OP_MIN, found.count, (double)most);
  best_of_rows(builder, found.scores, found.count, &found.scores, &order);
  found.anchors = build_gather(builder, found.anchors, order, 0);
  found.classes = build_gather(builder, found.classes, order, 0);
  return found;
}

// Boxes are suppressed by their best class, and each that is kept is listed with its best
// `classes`.
static Detections detect_by_box(TfliteNode *node, Value *boxes, Value *scores, int64_t most,
                                int64_t classes) {
  Builder *builder = node->builder;
  Value *best = build_reduce(builder, REDUCE_MAX, scores, INTS(1), false);
  Detections found = suppress(node, boxes, build_unsqueeze(builder, best, INTS(0)), most);
  best_of_rows(builder, build_gather(builder, scores, found.anchors, 0),
               build_size(builder, classes), &found.scores, &found.classes);
  Value *repeated =
      build_binary(builder, OP_BROADCAST, build_unsqueeze(builder, found.anchors, INTS(1)),
                   build_ints(builder, INTS(1, classes)));
  found.anchors = build_reshape(builder, repeated, INTS(-1));
  return found;
}

// Padded with zeros, to this shape.
static Value *in_rows(Builder *builder, Value *x, Ints shape) {
  Value *rows = build_size(builder, shape.items[1]);
  return build_reshape(builder, build_with_length(builder, x, 0, rows), shape);
}

// A score before those of the classes is the background's.
static void import_detection(TfliteNode *node) {
  Builder *builder = node->builder;
  int64_t most = count_option(node, "max_detections", NAN);
  int64_t classes_per_box = count_option(node, "max_classes_per_detection", NAN);
  int64_t classes = count_option(node, "num_classes", NAN);
  Value *boxes = decode_boxes(node);
  Value *scores = build_slice(builder, build_squeeze(builder, node->inputs[1], INTS(0)), 1,
                              -classes, INT64_MAX);
  Detections found =
      option(node, "use_regular_nms", 0) != 0
          ? detect_by_class(node, boxes, scores, most)
          : detect_by_box(node, boxes, scores, most, min_int(classes_per_box, classes));
  int64_t rows = most * classes_per_box;
  node->outputs[0] =
      in_rows(builder, build_gather(builder, boxes, found.anchors, 0), INTS(1, rows, 4));
  node->outputs[1] = in_rows(builder, found.classes, INTS(1, rows));
  node->outputs[2] = in_rows(builder, found.scores, INTS(1, rows));
  node->outputs[3] = found.count;
}

const TfliteOperator tflite_detection_operators[] = {
    {"NON_MAX_SUPPRESSION_V4", import_suppression, 5, 5, 2, NUMBERS_REAL, false},
    {"NON_MAX_SUPPRESSION_V5", import_suppression, 6, 6, 3, NUMBERS_REAL, true},
    {"TFLite_Detection_PostProcess", import_detection, 3, 3, 4},
    {0},
};
