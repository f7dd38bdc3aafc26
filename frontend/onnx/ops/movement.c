// Operators that reshape, cut, join and pad.
#include "frontend/common/image.h"
#include "frontend/onnx/families.h"

#include <inttypes.h>

static void import_identity(OnnxNode *node) {
  node->outputs[0] = node->inputs[0];
}

static void import_reshape(OnnxNode *node) {
  ReshapeAttributes reshape = {!onnx_flag(node, "allowzero", false)};
  Value *shape = onnx_ints_operand(node, "shape", 1);
  node->outputs[0] = BUILD(node->builder, OP_RESHAPE, &reshape, node->inputs[0], shape);
}

Value *onnx_flatten(OnnxNode *node, Value *x, int64_t axis) {
  Builder *builder = node->builder;
  int rank = x->type.rank;
  if (rank != RANK_UNKNOWN && (axis < -rank || axis > rank))
    return builder_fail(builder, "axis %" PRId64 " is outside %s", axis, type_text(&x->type).text);
  return BUILD_RESHAPE(builder, x, build_span(builder, x, 0, axis),
                       build_span(builder, x, axis, INT64_MAX));
}

static void import_flatten(OnnxNode *node) {
  node->outputs[0] = onnx_flatten(node, node->inputs[0], onnx_int(node, "axis", 1));
}

static void import_squeeze(OnnxNode *node) {
  Value *axes = onnx_ints_operand(node, "axes", 1);
  if (node->variant == OP_SQUEEZE && axes && type_count(&axes->type) == 0)
    axes = NULL;
  node->outputs[0] = build_binary(node->builder, (Op)node->variant, node->inputs[0], axes);
}

static void import_transpose(OnnxNode *node) {
  node->outputs[0] = build_transpose(node->builder, node->inputs[0], onnx_ints(node, "perm"));
}

static void import_concat(OnnxNode *node) {
  int64_t axis = node->opset < 4 ? onnx_int(node, "axis", 1) : onnx_required_int(node, "axis");
  node->outputs[0] = build_concat(node->builder, node->inputs, node->input_count, axis);
}

static void import_split(OnnxNode *node) {
  SplitConcatAttributes split = {onnx_int(node, "axis", 0)};
  Value *operands[] = {node->inputs[0], onnx_ints_operand(node, "split", 1)};
  if (onnx_int(node, "num_outputs", node->output_count) != node->output_count)
    onnx_refuse(node, "num_outputs differs from its %d outputs", node->output_count);
  if (operands[1] && type_count(&operands[1]->type) == 0)
    operands[1] = NULL;
  build_node(node->builder, OP_SPLIT, &split, operands, 2, node->outputs, node->output_count);
}

static void import_slice(OnnxNode *node) {
  Value *starts = onnx_ints_operand(node, "starts", 1);
  Value *ends = onnx_ints_operand(node, "ends", 2);
  Value *axes = onnx_ints_operand(node, "axes", 3);
  node->outputs[0] =
      BUILD(node->builder, OP_SLICE, NULL, node->inputs[0], starts, ends, axes, node->inputs[4]);
}

static void import_pad(OnnxNode *node) {
  static const PadMode modes[] = {PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP};
  Builder *builder = node->builder;
  PadAttributes pad = {modes[ONNX_CHOICE(node, "mode", "constant", "edge", "reflect", "wrap")]};
  Value *x = node->inputs[0];
  Value *pads = onnx_ints_operand(node, node->opset < 2 ? "paddings" : "pads", 1);
  Value *value = node->inputs[2];
  if (node->opset < 11 && onnx_has(node, "value"))
    value = build_scalar(builder, x->type.dtype, onnx_float(node, "value", 0));
  bool has_value = value && pad.mode == PAD_CONSTANT && type_count(&value->type) != 0;
  value = has_value ? build_as_scalar(builder, value) : NULL;
  node->outputs[0] = BUILD(builder, OP_PAD, &pad, x, pads, value, node->inputs[3]);
}

// The odd cell is cropped from the end, or padded at the end.
static void import_center_crop_pad(OnnxNode *node) {
  Builder *builder = node->builder;
  Value *x = node->inputs[0];
  Value *axes = onnx_has(node, "axes") ? build_ints(builder, onnx_ints(node, "axes")) : NULL;
  Value *sizes = build_shape(builder, x);
  if (axes)
    sizes = build_gather(builder, sizes, axes, 0);
  Value *growth =
      build_binary(builder, OP_SUB, build_cast(builder, node->inputs[1], DTYPE_I64), sizes);
  Value *before = build_with_scalar(builder, OP_DIV, growth, 2);
  Value *pads = BUILD_CONCAT(builder, 0, before, build_binary(builder, OP_SUB, growth, before));
  node->outputs[0] = BUILD(builder, OP_PAD, NULL, x, pads, NULL, axes);
}

enum { TO_SPACE, TO_DEPTH };

static void import_blocks(OnnxNode *node) {
  Builder *builder = node->builder;
  int64_t block = onnx_size(node, "blocksize");
  bool channels_outermost = ONNX_CHOICE(node, "mode", "DCR", "CRD");
  Value *x = build_channels_last(builder, node->inputs[0], 4);
  x = node->variant == TO_SPACE ? build_depth_to_space(builder, x, block, channels_outermost)
                                : build_space_to_depth(builder, x, block, channels_outermost);
  node->outputs[0] = build_channels_first(builder, x, 4);
}

const OnnxOperator onnx_movement_operators[] = {
    {"CenterCropPad", import_center_crop_pad, 2, 2, 1},
    {"Concat", import_concat, 1, VARIADIC, 1},
    {"DepthToSpace", import_blocks, 1, 1, 1, TO_SPACE},
    {"Expand", onnx_import_direct, 2, 2, 1, OP_BROADCAST},
    {"Flatten", import_flatten, 1, 1, 1},
    {"Identity", import_identity, 1, 1, 1},
    {"Pad", import_pad, 1, 4, 1},
    {"Reshape", import_reshape, 1, 2, 1},
    {"Slice", import_slice, 1, 5, 1},
    {"SpaceToDepth", import_blocks, 1, 1, 1, TO_DEPTH},
    {"Split", import_split, 1, 2, VARIADIC},
    {"Squeeze", import_squeeze, 1, 2, 1, OP_SQUEEZE},
    {"Tile", onnx_import_direct, 2, 2, 1, OP_TILE},
    {"Transpose", import_transpose, 1, 1, 1},
    {"Unsqueeze", import_squeeze, 1, 2, 1, OP_UNSQUEEZE},
    {0},
};
