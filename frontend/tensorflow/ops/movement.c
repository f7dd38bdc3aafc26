// Shapes, and operators that move elements without reading them.
#include "frontend/common/blocks.h"
#include "frontend/common/formulas.h"
#include "frontend/common/image.h"
#include "frontend/common/positions.h"
#include "frontend/common/shapes.h"
#include "frontend/tensorflow/families.h"

static void import_shapes(TfNode *node) {
  DType dtype = tf_type(node, "out_type", DTYPE_I32);
  for (int i = 0, count = tf_set_output_count(node, node->input_count); i < count; i++)
    node->outputs[i] =
        build_cast(node->builder, build_shape(node->builder, node->inputs[i]), dtype);
}

static void give_count(TfNode *node, Value *x) {
  Builder *builder = node->builder;
  Value *count = build_as_scalar(builder, build_span(builder, x, 0, MAX_RANK));
  node->outputs[0] = build_cast(builder, count, tf_type(node, "out_type", DTYPE_I32));
}

static void import_size(TfNode *node) {
  give_count(node, node->inputs[0]);
}

static void import_rank(TfNode *node) {
  give_count(node, build_shape(node->builder, node->inputs[0]));
}

static void import_broadcast_args(TfNode *node) {
  Value *shape = build_common_shape(node->builder, node->inputs[0], node->inputs[1]);
  node->outputs[0] = build_cast(node->builder, shape, node->inputs[0]->type.dtype);
}

// The second input is a shape or axes, and may be a scalar.
static void import_with_vector(TfNode *node) {
  node->inputs[1] = build_index_vector(node->builder, node->inputs[1]);
  tf_import_direct(node);
}

static void import_squeeze(TfNode *node) {
  Ints axes = tf_ints(node, "squeeze_dims");
  node->outputs[0] = axes.count ? build_squeeze(node->builder, node->inputs[0], axes)
                                : build_unary(node->builder, OP_SQUEEZE, node->inputs[0]);
}

static void import_fill(TfNode *node) {
  node->outputs[0] = build_binary(node->builder, OP_BROADCAST, node->inputs[1],
                                  build_index_vector(node->builder, node->inputs[0]));
}

static void import_fill_like(TfNode *node) {
  Value *x = node->inputs[0];
  node->outputs[0] =
      build_fill(node->builder, x->type.dtype, node->variant, build_shape(node->builder, x));
}

static void import_empty(TfNode *node) {
  tf_ignore(node, "init");
  node->outputs[0] =
      build_fill(node->builder, tf_type(node, "dtype", DTYPE_NONE), 0, node->inputs[0]);
}

static void import_linear_space(TfNode *node) {
  Builder *builder = node->builder;
  Value *start = node->inputs[0];
  Value *last = build_with_scalar(builder, OP_SUB, node->inputs[2], 1);
  Value *gaps = build_cast(builder, build_with_scalar(builder, OP_MAX, last, 1), start->type.dtype);
  Value *step =
      build_binary(builder, OP_DIV, build_binary(builder, OP_SUB, node->inputs[1], start), gaps);
  Value *numbers = build_cast(builder, build_iota(builder, node->inputs[2]), start->type.dtype);
  node->outputs[0] =
      build_binary(builder, OP_ADD, start, build_binary(builder, OP_MUL, numbers, step));
}

static void import_transpose(TfNode *node) {
  Value *x = node->variant ? tf_build_conjugate(node->builder, node->inputs[0]) : node->inputs[0];
  node->outputs[0] =
      build_transpose(node->builder, x, tf_constant_ints(node, node->inputs[1], "the order"));
}

// The variant says whether the axis comes first. Old graphs join scalars too.
static void import_concat(TfNode *node) {
  Value **parts = node->inputs + node->variant;
  int64_t axis =
      tf_constant_int(node, node->inputs[node->variant ? 0 : node->input_count - 1], "the axis");
  for (int i = 0; i < node->input_count - 1; i++)
    if (parts[i]->type.rank == 0)
      parts[i] = build_reshape(node->builder, parts[i], INTS(1));
  node->outputs[0] = build_concat(node->builder, parts, node->input_count - 1, axis);
}

static void import_pack(TfNode *node) {
  node->outputs[0] =
      build_stack(node->builder, node->inputs, node->input_count, tf_int(node, "axis", 0));
}

static void import_unpack(TfNode *node) {
  int64_t axis = tf_int(node, "axis", 0);
  int count = tf_set_output_count(node, tf_size(node, "num", 0));
  if (count)
    build_unstack(node->builder, node->inputs[0], axis, node->outputs, count);
}

static void import_split(TfNode *node) {
  bool sized = node->input_count == 3;
  int64_t axis = tf_constant_int(node, node->inputs[sized ? 2 : 0], "the axis");
  int count = tf_set_output_count(node, tf_size(node, "num_split", 1));
  if (count)
    build_split(node->builder, node->inputs[!sized], sized ? node->inputs[1] : NULL, axis,
                node->outputs, count);
}

static void import_slice(TfNode *node) {
  node->outputs[0] =
      build_sized_slice(node->builder, node->inputs[0], node->inputs[1], node->inputs[2]);
}

static Value *strided_slice(TfNode *node, Value *x) {
  SliceMasks masks = {tf_int(node, "begin_mask", 0), tf_int(node, "end_mask", 0),
                      tf_int(node, "ellipsis_mask", 0), tf_int(node, "new_axis_mask", 0),
                      tf_int(node, "shrink_axis_mask", 0)};
  return build_strided_slice(node->builder, x, node->inputs[1], node->inputs[2], node->inputs[3],
                             masks);
}

static void import_strided_slice(TfNode *node) {
  node->outputs[0] = strided_slice(node, node->inputs[0]);
}

// The same slice of the elements' numbers says where the update goes.
static void import_strided_update(TfNode *node) {
  Builder *builder = node->builder;
  Value *x = node->inputs[0];
  Value *numbers = build_iota(builder, build_span(builder, x, 0, MAX_RANK));
  Value *places = strided_slice(node, build_reshape_like(builder, numbers, x));
  Value *update =
      build_binary(builder, OP_BROADCAST, node->inputs[4], build_shape(builder, places));
  Value *flat = BUILD(builder, OP_SCATTER_ND, NULL, build_reshape(builder, x, INTS(-1)),
                      build_unsqueeze(builder, places, INTS(-1)), update);
  node->outputs[0] = build_reshape_like(builder, flat, x);
}

static void import_pad(TfNode *node) {
  Value *value = node->input_count == 3 ? node->inputs[2] : NULL;
  node->outputs[0] =
      build_pad_pairs(node->builder, node->inputs[0], node->inputs[1], PAD_CONSTANT, value);
}

static void import_mirror_pad(TfNode *node) {
  PadMode mode = TF_CHOICE(node, "mode", "REFLECT", "SYMMETRIC") ? PAD_SYMMETRIC : PAD_REFLECT;
  node->outputs[0] = build_pad_pairs(node->builder, node->inputs[0], node->inputs[1], mode, NULL);
}

// The first Reverse has a truth value for each axis, and the second a list of axes.
static void import_reverse(TfNode *node) {
  Value *list = build_cast(node->builder, node->inputs[1], DTYPE_I64);
  Ints axes = tf_constant_ints(node, list, "the axes");
  Value *x = node->inputs[0];
  for (int i = 0; i < axes.count; i++)
    if (!node->variant || axes.items[i])
      x = build_reverse(node->builder, x, node->variant ? i : axes.items[i]);
  node->outputs[0] = x;
}

static void import_reverse_sequence(TfNode *node) {
  node->outputs[0] =
      build_reverse_sequence(node->builder, node->inputs[0], node->inputs[1],
                             tf_int(node, "seq_dim", 0), tf_int(node, "batch_dim", 0));
}

static void import_roll(TfNode *node) {
  Builder *builder = node->builder;
  Ints axes = tf_constant_ints(node, node->inputs[2], "the axes");
  Value *shifts = build_index_vector(builder, node->inputs[1]);
  Value *x = node->inputs[0];
  for (int i = 0; i < axes.count; i++) {
    int64_t axis = axes.items[i];
    Value *length = build_dim(builder, x, axis);
    Value *shift = build_binary(builder, OP_MOD, build_entry(builder, shifts, i), length);
    Value *cut = build_binary(builder, OP_SUB, length, shift);
    x = BUILD_CONCAT(builder, axis, build_slice_between(builder, x, axis, cut, length),
                     build_slice_between(builder, x, axis, build_size(builder, 0), cut));
  }
  node->outputs[0] = x;
}

static void import_depth_and_space(TfNode *node) {
  Builder *builder = node->builder;
  int64_t block = tf_size(node, "block_size", 1);
  bool first = tf_channels_first(node);
  Value *x = first ? build_channels_last(builder, node->inputs[0], 4) : node->inputs[0];
  x = node->variant ? build_depth_to_space(builder, x, block, false)
                    : build_space_to_depth(builder, x, block, false);
  node->outputs[0] = first ? build_channels_first(builder, x, 4) : x;
}

static void import_batch_and_space(TfNode *node) {
  Builder *builder = node->builder;
  Value *blocks = node->inputs[1];
  if (node->input_count == 2) {
    int64_t block = tf_size(node, "block_size", 1);
    blocks = build_ints(builder, INTS(block, block));
  }
  Value *margins = node->inputs[node->input_count - 1];
  node->outputs[0] = node->variant
                         ? build_batch_to_space(builder, node->inputs[0], blocks, margins)
                         : build_space_to_batch(builder, node->inputs[0], blocks, margins);
}

const TfOperator tf_movement_operators[] = {
    {"BatchToSpace", import_batch_and_space, 2, true},
    {"BatchToSpaceND", import_batch_and_space, 3, true},
    {"BroadcastArgs", import_broadcast_args, 2},
    {"BroadcastTo", import_with_vector, 2, OP_BROADCAST},
    {"Concat", import_concat, 2, true, TF_MORE},
    {"ConcatV2", import_concat, 2, false, TF_MORE},
    {"ConjugateTranspose", import_transpose, 2, true},
    {"DepthToSpace", import_depth_and_space, 1, true},
    {"Empty", import_empty, 1},
    {"ExpandDims", import_with_vector, 2, OP_UNSQUEEZE},
    {"Fill", import_fill, 2},
    {"LinSpace", import_linear_space, 3},
    {"MirrorPad", import_mirror_pad, 2},
    {"OnesLike", import_fill_like, 1, 1},
    {"Pack", import_pack, 1, 0, TF_MORE},
    {"Pad", import_pad, 2},
    {"PadV2", import_pad, 3},
    {"Range", tf_import_direct, 3, OP_RANGE},
    {"Rank", import_rank, 1},
    {"Reshape", import_with_vector, 2, OP_RESHAPE},
    {"Reverse", import_reverse, 2, true},
    {"ReverseSequence", import_reverse_sequence, 2},
    {"ReverseV2", import_reverse, 2, false},
    {"Roll", import_roll, 3},
    {"Shape", import_shapes, 1},
    {"ShapeN", import_shapes, 1, 0, TF_MORE},
    {"Size", import_size, 1},
    {"Slice", import_slice, 3},
    {"SpaceToBatch", import_batch_and_space, 2, false},
    {"SpaceToBatchND", import_batch_and_space, 3, false},
    {"SpaceToDepth", import_depth_and_space, 1, false},
    {"Split", import_split, 2},
    {"SplitV", import_split, 3},
    {"Squeeze", import_squeeze, 1},
    {"StridedSlice", import_strided_slice, 4},
    {"TensorStridedSliceUpdate", import_strided_update, 5},
    {"Tile", import_with_vector, 2, OP_TILE},
    {"Transpose", import_transpose, 2, false},
    {"Unpack", import_unpack, 1},
    {"ZerosLike", import_fill_like, 1, 0},
    {0},
};
