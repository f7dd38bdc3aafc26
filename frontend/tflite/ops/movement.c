// Operators that reshape, cut, join and pad. Quantised tensors stay integers.
#include "frontend/common/blocks.h"
#include "frontend/common/formulas.h"
#include "frontend/common/image.h"
#include "frontend/common/shapes.h"
#include "frontend/tflite/quantization.h"

static void import_rank(TfliteNode *node) {
  Builder *builder = node->builder;
  Value *shape = build_shape(builder, node->inputs[0]);
  node->outputs[0] = build_as_scalar(builder, build_dim(builder, shape, 0));
}

// A converter that was shown a batch of one may write [1, -1, ...], which would fold a larger batch
// into the second axis. Where the file says that the input's batch is one, it must be.
static Value *with_declared_batch(TfliteNode *node, Value *x, const Value *shape) {
  Builder *builder = node->builder;
  const Type *declared = &node->input_tensors[0]->type;
  if (node->frame->depth || !shape->constant || tensor_count(shape->constant) < 2 ||
      tensor_get_int(shape->constant, 0) != 1 || declared->rank < 2 ||
      declared->rank != x->type.rank || declared->dims[0] != 1 || dim_is_known(x->type.dims[0]))
    return x;
  return BUILD_RESHAPE(builder, x, build_size(builder, 1), build_dims(builder, x, 1, INT64_MAX));
}

// Older files have the shape among the options, where [0] stands for a scalar.
static void import_reshape(TfliteNode *node) {
  Builder *builder = node->builder;
  Value *shape = node->inputs[1];
  if (!shape || shape->type.rank != 1 || !dtype_is_integer(shape->type.dtype)) {
    FlatVector listed = flat_list(node->options, 0);
    listed.count = listed.count == 1 && flat_int_at(listed, 0) == 0
                       ? 0
                       : (int)min_int(listed.count, MAX_RANK + 1);
    shape = build_ints(builder, tflite_ints(node->frame->importer->scratch, listed));
  }
  node->outputs[0] =
      build_binary(builder, OP_RESHAPE, with_declared_batch(node, node->inputs[0], shape),
                   build_index_vector(builder, shape));
}

// Without a list, every axis of size 1 goes. In a loop, the file may know sizes that x does not
// yet.
static void import_squeeze(TfliteNode *node) {
  FlatVector listed = flat_list(node->options, 0);
  const Type *declared = &node->input_tensors[0]->type;
  Value *x = node->inputs[0];
  bool by_file = !type_is_static(&x->type) && type_is_static(declared) && node->frame->depth &&
                 declared->rank == x->type.rank;
  int64_t axes[MAX_RANK];
  int count = 0;
  for (; count < listed.count && count < MAX_RANK; count++)
    axes[count] = flat_int_at(listed, count);
  for (int axis = 0; !listed.count && by_file && axis < declared->rank; axis++)
    if (declared->dims[axis] == 1)
      axes[count++] = axis;
  node->outputs[0] = listed.count || by_file ? build_squeeze(node->builder, x, (Ints){axes, count})
                                             : build_unary(node->builder, OP_SQUEEZE, x);
}

// The variant's second operand is a vector of axes or sizes.
static void import_with_list(TfliteNode *node) {
  node->outputs[0] = build_binary(node->builder, (Op)node->variant, node->inputs[0],
                                  build_index_vector(node->builder, node->inputs[1]));
}

static bool constant_axes(TfliteNode *node, int input, int64_t *axes, int *count) {
  if (!value_ints(node->inputs[input], axes, MAX_RANK, count))
    builder_fail(node->builder, "needs its axes to be constant");
  return !node->builder->error;
}

static void import_transpose(TfliteNode *node) {
  int64_t order[MAX_RANK];
  int count;
  if (constant_axes(node, 1, order, &count))
    node->outputs[0] = build_transpose(node->builder, node->inputs[0], (Ints){order, count});
}

static void import_reverse(TfliteNode *node) {
  int64_t axes[MAX_RANK];
  int count;
  node->outputs[0] = node->inputs[0];
  if (constant_axes(node, 1, axes, &count))
    for (int i = 0; i < count; i++)
      node->outputs[0] = build_reverse(node->builder, node->outputs[0], axes[i]);
}

// Parts with a scale of their own are brought to the result's.
static void import_concatenation(TfliteNode *node) {
  enum { AXIS, ACTIVATION };
  Builder *builder = node->builder;
  const TfliteTensor *result = node->output_tensors[0];
  for (int i = 0; i < node->input_count; i++) {
    const TfliteTensor *part = node->input_tensors[i];
    if (result->quantization.scale && !tflite_same_quantization(part, result))
      node->inputs[i] = tflite_store(
          builder, tflite_dequantize(builder, node->inputs[i], &part->quantization), result);
  }
  if (flat_byte(node->options, ACTIVATION))
    builder_fail(builder, "a fused activation is not supported");
  node->outputs[0] =
      build_concat(builder, node->inputs, node->input_count, flat_int(node->options, AXIS));
}

static void import_pack(TfliteNode *node) {
  enum { AXIS = 1 };
  node->outputs[0] =
      build_stack(node->builder, node->inputs, node->input_count, flat_int(node->options, AXIS));
}

static void import_unpack(TfliteNode *node) {
  enum { AXIS = 1 };
  build_unstack(node->builder, node->inputs[0], flat_int(node->options, AXIS), node->outputs,
                node->output_count);
}

static void import_split(TfliteNode *node) {
  build_split(node->builder, node->inputs[1], NULL, tflite_constant_int(node, 0, "the axis"),
              node->outputs, node->output_count);
}

static void import_split_v(TfliteNode *node) {
  build_split(node->builder, node->inputs[0], node->inputs[1],
              tflite_constant_int(node, 2, "the axis"), node->outputs, node->output_count);
}

static void import_slice(TfliteNode *node) {
  node->outputs[0] =
      build_sized_slice(node->builder, node->inputs[0], node->inputs[1], node->inputs[2]);
}

static void import_strided_slice(TfliteNode *node) {
  enum { BEGIN, END, ELLIPSIS, NEW_AXIS, SHRINK, END_IS_OFFSET };
  FlatTable options = node->options;
  SliceMasks masks = {flat_int(options, BEGIN), flat_int(options, END), flat_int(options, ELLIPSIS),
                      flat_int(options, NEW_AXIS), flat_int(options, SHRINK)};
  Value *const *inputs = node->inputs;
  Value *end = flat_byte(options, END_IS_OFFSET)
                   ? build_binary(node->builder, OP_ADD, inputs[1], inputs[2])
                   : inputs[2];
  node->outputs[0] =
      build_strided_slice(node->builder, inputs[0], inputs[1], end, inputs[3], masks);
}

static void import_dynamic_update_slice(TfliteNode *node) {
  node->outputs[0] =
      build_update_slice(node->builder, node->inputs[0], node->inputs[1], node->inputs[2]);
}

static void import_pad(TfliteNode *node) {
  Value *value = node->inputs[2];
  node->outputs[0] =
      build_pad_pairs(node->builder, node->inputs[0], node->inputs[1], PAD_CONSTANT,
                      value ? value : node->output_tensors[0]->quantization.zero_point);
}

static void import_mirror_pad(TfliteNode *node) {
  PadMode mode = flat_byte(node->options, 0) ? PAD_SYMMETRIC : PAD_REFLECT;
  node->outputs[0] = build_pad_pairs(node->builder, node->inputs[0], node->inputs[1], mode, NULL);
}

// Puts `dilation - 1` copies of the value between neighbours, along each axis.
static void import_dilate(TfliteNode *node) {
  Builder *builder = node->builder;
  Value *x = node->inputs[0];
  Value *gaps = build_with_scalar(builder, OP_SUB, build_index_vector(builder, node->inputs[1]), 1);
  Value *none = build_size(builder, 0);
  int rank = required_rank(builder, x, 0);
  for (int axis = 0; axis < rank; axis++) {
    Value *gap = build_entry(builder, gaps, axis);
    x = build_pad_axis(builder, build_unsqueeze(builder, x, INTS(axis + 1)), axis + 1, none, gap,
                       node->inputs[2]);
    x = BUILD_RESHAPE(builder, x, build_dims(builder, x, 0, axis),
                      build_span(builder, x, axis, axis + 2),
                      build_dims(builder, x, axis + 2, INT64_MAX));
    x = build_pad_axis(builder, x, axis, none, build_unary(builder, OP_NEG, gap), NULL);
  }
  node->outputs[0] = x;
}

static void import_depth_and_space(TfliteNode *node) {
  int block = flat_int(node->options, 0);
  if (block < 1)
    builder_fail(node->builder, "the block size must be positive");
  node->outputs[0] = (node->variant ? build_depth_to_space : build_space_to_depth)(
      node->builder, node->inputs[0], block, false);
}

static void import_batch_and_space(TfliteNode *node) {
  node->outputs[0] = (node->variant ? build_batch_to_space : build_space_to_batch)(
      node->builder, node->inputs[0], node->inputs[1], node->inputs[2]);
}

static void import_fill(TfliteNode *node) {
  node->outputs[0] =
      build_binary(node->builder, OP_BROADCAST, build_as_scalar(node->builder, node->inputs[1]),
                   build_index_vector(node->builder, node->inputs[0]));
}

static void import_zeros_like(TfliteNode *node) {
  Value *x = node->inputs[0];
  node->outputs[0] = build_fill(node->builder, x->type.dtype, 0, build_shape(node->builder, x));
}

static void import_broadcast_args(TfliteNode *node) {
  node->outputs[0] = build_common_shape(node->builder, node->inputs[0], node->inputs[1]);
}

const TfliteOperator tflite_movement_operators[] = {
    {"SHAPE", tflite_import_direct, 1, 1, 1, NUMBERS_STORED, OP_SHAPE},
    {"RANK", import_rank, 1, 1, 1, NUMBERS_STORED},
    {"RESHAPE", import_reshape, 1, 2, 1, NUMBERS_STORED},
    {"SQUEEZE", import_squeeze, 1, 1, 1, NUMBERS_STORED},
    {"EXPAND_DIMS", import_with_list, 2, 2, 1, NUMBERS_STORED, OP_UNSQUEEZE},
    {"BROADCAST_TO", import_with_list, 2, 2, 1, NUMBERS_STORED, OP_BROADCAST},
    {"TILE", import_with_list, 2, 2, 1, NUMBERS_STORED, OP_TILE},
    {"TRANSPOSE", import_transpose, 2, 2, 1, NUMBERS_STORED},
    {"REVERSE_V2", import_reverse, 2, 2, 1, NUMBERS_STORED},
    {"CONCATENATION", import_concatenation, 1, VARIADIC, 1, NUMBERS_STORED},
    {"PACK", import_pack, 1, VARIADIC, 1, NUMBERS_STORED},
    {"UNPACK", import_unpack, 1, 1, VARIADIC, NUMBERS_STORED},
    {"SPLIT", import_split, 2, 2, VARIADIC, NUMBERS_STORED},
    {"SPLIT_V", import_split_v, 3, 3, VARIADIC, NUMBERS_STORED},
    {"SLICE", import_slice, 3, 3, 1, NUMBERS_STORED},
    {"STRIDED_SLICE", import_strided_slice, 4, 4, 1, NUMBERS_STORED},
    {"DYNAMIC_UPDATE_SLICE", import_dynamic_update_slice, 3, 3, 1, NUMBERS_STORED},
    {"PAD", import_pad, 2, 3, 1, NUMBERS_STORED},
    {"PADV2", import_pad, 2, 3, 1, NUMBERS_STORED},
    {"MIRROR_PAD", import_mirror_pad, 2, 2, 1, NUMBERS_STORED},
    {"DILATE", import_dilate, 3, 3, 1, NUMBERS_STORED},
    {"DEPTH_TO_SPACE", import_depth_and_space, 1, 1, 1, NUMBERS_STORED, true},
    {"SPACE_TO_DEPTH", import_depth_and_space, 1, 1, 1, NUMBERS_STORED, false},
    {"BATCH_TO_SPACE_ND", import_batch_and_space, 3, 3, 1, NUMBERS_STORED, true},
    {"SPACE_TO_BATCH_ND", import_batch_and_space, 3, 3, 1, NUMBERS_REAL, false},
    {"FILL", import_fill, 2, 2, 1, NUMBERS_STORED},
    {"ZEROS_LIKE", import_zeros_like, 1, 1, 1, NUMBERS_STORED},
    {"RANGE", tflite_import_direct, 3, 3, 1, NUMBERS_STORED, OP_RANGE},
    {"BROADCAST_ARGS", import_broadcast_args, 2, 2, 1, NUMBERS_STORED},
    {0},
};
