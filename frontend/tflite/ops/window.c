// Convolutions, pools and resizing. Options give widths before heights.
#include "frontend/common/resampling.h"
#include "frontend/common/windows.h"
#include "frontend/tflite/quantization.h"

#include <string.h>

#define MOST_AXES 3
#define NO_FIELD (-1)

// Where an operator's options are. All start with the padding, then the strides.
typedef struct {
  int axes, activation, dilations;
  int64_t weight_order[2 + MOST_AXES]; // to [outputs, inputs, kernel...]
} ConvLayout;

enum { CONV_2D, DEPTHWISE_2D, CONV_3D, TRANSPOSED_2D, TRANSPOSED_3D };
enum { OPTION_PADDING, OPTION_STRIDES };

static const ConvLayout layouts[] = {
    [CONV_2D] = {2, 3, 4, {0, 3, 1, 2}},          [DEPTHWISE_2D] = {2, 4, 5, {3, 0, 1, 2}},
    [CONV_3D] = {3, 4, 5, {4, 3, 0, 1, 2}},       [TRANSPOSED_2D] = {2, 3, NO_FIELD, {0, 3, 1, 2}},
    [TRANSPOSED_3D] = {3, 4, 5, {3, 4, 0, 1, 2}},
};

// Reads (depth,) width and height, as (depth,) height and width.
static Ints read_sizes(const TfliteNode *node, int field, int axes, int fallback, int64_t *sizes) {
  for (int axis = 0; axis < axes; axis++) {
    int position = axis < axes - 2 ? axis : 2 * axes - 3 - axis;
    sizes[axis] =
        field == NO_FIELD ? fallback : flat_signed(node->options, field + position, 4, fallback);
  }
  return (Ints){sizes, axes};
}

static Padding read_padding(TfliteNode *node) {
  enum { SAME, VALID };
  int code = flat_byte(node->options, OPTION_PADDING);
  if (code != SAME && code != VALID)
    builder_fail(node->builder, "padding %d is not supported", code);
  return code == SAME ? PADDING_SAME_UPPER : PADDING_EXPLICIT;
}

typedef struct {
  int64_t strides[MOST_AXES], dilations[MOST_AXES];
} WindowSizes;

static Window read_window(TfliteNode *node, int axes, int dilations, WindowSizes *sizes) {
  return (Window){.strides = read_sizes(node, OPTION_STRIDES, axes, 0, sizes->strides),
                  .dilations = read_sizes(node, dilations, axes, 1, sizes->dilations),
                  .padding = read_padding(node)};
}

static Value *read_weights(TfliteNode *node, const ConvLayout *layout) {
  return tflite_transpose_weights(node->builder, node->inputs[1],
                                  (Ints){layout->weight_order, layout->axes + 2});
}

// In a loop, sizes are not known yet, and the file's stand in.
static int64_t fixed_dim(const Value *value, const TfliteTensor *tensor, int axis) {
  Dim dim = type_dim(&value->type, axis);
  return dim_is_known(dim) ? dim : type_dim(&tensor->shape, axis);
}

static void import_conv(TfliteNode *node) {
  const ConvLayout *layout = &layouts[node->variant];
  WindowSizes sizes;
  ConvAttributes conv = {read_window(node, layout->axes, layout->dilations, &sizes)};
  int64_t group_size =
      fixed_dim(node->inputs[1], node->input_tensors[1], (int)layout->weight_order[1]);
  int64_t groups = fixed_dim(node->inputs[0], node->input_tensors[0], -1) / max_int(group_size, 1);
  conv.groups = groups > 1 ? groups : 0;
  Value *result = BUILD(node->builder, OP_CONV, &conv, node->inputs[0], read_weights(node, layout),
                        tflite_bias(node, 2, 0, 1));
  node->outputs[0] = tflite_activate(node, result, layout->activation);
}

static void import_transposed_conv(TfliteNode *node) {
  enum { SHAPE, WEIGHTS, INPUT, BIAS };
  Builder *builder = node->builder;
  const ConvLayout *layout = &layouts[node->variant];
  WindowSizes sizes;
  Window window = read_window(node, layout->axes, layout->dilations, &sizes);
  Value *weights = read_weights(node, layout);
  Value *bias = tflite_bias(node, BIAS, INPUT, WEIGHTS);
  Value *size = build_slice(builder, build_index_vector(builder, node->inputs[SHAPE]), 0, 1, -1);
  Value *result = build_transposed_to_size(builder, (ConvAttributes){window}, node->inputs[INPUT],
                                           weights, bias, size);
  node->outputs[0] = tflite_activate(node, result, layout->activation);
}

// The options of MediaPipe's operator are three 32-bit words, from a C struct.
static Window read_mediapipe_window(TfliteNode *node, int64_t strides[2]) {
  enum { SAME = 1, VALID };
  struct {
    int32_t padding, across, down;
  } options = {0};
  Bytes bytes = tflite_custom_options(node);
  if (bytes.size >= sizeof options)
    memcpy(&options, bytes.data, sizeof options);
  if ((options.padding != SAME && options.padding != VALID) ||
      min_int(options.across, options.down) < 1)
    builder_fail(node->builder, "its options are not a padding and two strides");
  strides[0] = options.down;
  strides[1] = options.across;
  static const int64_t ones[] = {1, 1};
  return (Window){.strides = {strides, 2},
                  .dilations = {ones, 2},
                  .padding = options.padding == SAME ? PADDING_SAME_UPPER : PADDING_EXPLICIT};
}

// No input gives the result's size. It is the file's, and a stride more for each cell that the
// input has over the file's.
static void import_mediapipe_transposed_conv(TfliteNode *node) {
  enum { INPUT, WEIGHTS, BIAS };
  Builder *builder = node->builder;
  int64_t strides[2];
  Window window = read_mediapipe_window(node, strides);
  const Type *from = &node->input_tensors[INPUT]->shape;
  const Type *to = &node->output_tensors[0]->shape;
  if (from->rank != 4 || to->rank != 4 || !type_is_static(from) || !type_is_static(to)) {
    builder_fail(builder, "the file must give the four dimensions of its input and output");
    return;
  }
  Value *x = node->inputs[INPUT];
  Value *more = build_binary(builder, OP_SUB, build_dims(builder, x, 1, 3),
                             build_ints(builder, (Ints){from->dims + 1, 2}));
  Value *size =
      build_binary(builder, OP_ADD, build_ints(builder, (Ints){to->dims + 1, 2}),
                   build_binary(builder, OP_MUL, more, build_ints(builder, window.strides)));
  Value *weights = read_weights(node, &layouts[TRANSPOSED_2D]);
  node->outputs[0] = build_transposed_to_size(builder, (ConvAttributes){window}, x, weights,
                                              tflite_bias(node, BIAS, INPUT, WEIGHTS), size);
}

static Value *pooled(TfliteNode *node, Op op, Value *x) {
  enum { KERNEL = 3 };
  WindowSizes sizes;
  int64_t kernel[2];
  PoolAttributes pool = {read_sizes(node, KERNEL, 2, 0, kernel),
                         read_window(node, 2, NO_FIELD, &sizes)};
  return BUILD(node->builder, op, &pool, x);
}

enum { POOL_ACTIVATION = 5 };

static void import_pool(TfliteNode *node) {
  node->outputs[0] =
      tflite_activate(node, pooled(node, (Op)node->variant, node->inputs[0]), POOL_ACTIVATION);
}

static void import_l2_pool(TfliteNode *node) {
  Value *squares = build_binary(node->builder, OP_MUL, node->inputs[0], node->inputs[0]);
  Value *root = build_unary(node->builder, OP_SQRT, pooled(node, OP_AVERAGE_POOL, squares));
  node->outputs[0] = tflite_activate(node, root, POOL_ACTIVATION);
}

static void import_resize(TfliteNode *node) {
  ResizeMode mode = (ResizeMode)node->variant;
  int align_corners = mode == RESIZE_LINEAR ? 2 : 0;
  int half_pixel_centers = align_corners + 1;
  node->outputs[0] = build_resize_image(node->builder, node->inputs[0], node->inputs[1], mode,
                                        flat_byte(node->options, align_corners),
                                        flat_byte(node->options, half_pixel_centers));
}

const TfliteOperator tflite_window_operators[] = {
    {"CONV_2D", import_conv, 2, 3, 1, NUMBERS_HYBRID, CONV_2D},
    {"DEPTHWISE_CONV_2D", import_conv, 2, 3, 1, NUMBERS_REAL, DEPTHWISE_2D},
    {"CONV_3D", import_conv, 2, 3, 1, NUMBERS_REAL, CONV_3D},
    {"TRANSPOSE_CONV", import_transposed_conv, 3, 4, 1, NUMBERS_REAL, TRANSPOSED_2D},
    {"CONV_3D_TRANSPOSE", import_transposed_conv, 3, 4, 1, NUMBERS_REAL, TRANSPOSED_3D},
    {"Convolution2DTransposeBias", import_mediapipe_transposed_conv, 3, 3, 1},
    {"AVERAGE_POOL_2D", import_pool, 1, 1, 1, NUMBERS_REAL, OP_AVERAGE_POOL},
    {"MAX_POOL_2D", import_pool, 1, 1, 1, NUMBERS_REAL, OP_MAX_POOL},
    {"L2_POOL_2D", import_l2_pool, 1, 1, 1},
    {"RESIZE_BILINEAR", import_resize, 2, 2, 1, NUMBERS_REAL, RESIZE_LINEAR},
    {"RESIZE_NEAREST_NEIGHBOR", import_resize, 2, 2, 1, NUMBERS_STORED, RESIZE_NEAREST},
    {0},
};
