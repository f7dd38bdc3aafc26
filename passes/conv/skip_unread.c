// Stops computing the pixels and rows that nothing reads.
//
//   a = conv(x, w, b, r); y = conv(a, 1x1, stride 2)
//     =>   a = conv(x, w, b, r[::2, ::2], stride 2); y = conv(a, 1x1)
//   y = normalize(matmul(x, w))[:, 0:1]   =>   y = normalize(matmul(x[:, 0:1], w))
//
// Every reader of a value must take the same part of it. Nodes are visited backwards, so a stride
// or slice climbs as far as it can: through the last block of a residual stage, or the last layer
// of a transformer that keeps only its class token.
#include "passes/common/pieces.h"
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"

static const ConvAttributes *conv_of(const Node *node) {
  return node->attributes;
}

// The strides with which every reader, a pointwise convolution, samples the value; or none.
static Ints common_strides(const Value *value) {
  Ints strides = {0};
  FOR_EACH_USE(use, value) {
    if (use->index != LINEAR_INPUT || !is_pointwise_conv(use->node) ||
        (use != value->uses && !ints_equal(strides, conv_of(use->node)->window.strides)))
      return (Ints){0};
    strides = conv_of(use->node)->window.strides;
  }
  return strides;
}

static Value *build_sampled(Builder *builder, Value *image, Ints strides) {
  int64_t starts[MAX_RANK] = {0};
  int64_t ends[MAX_RANK];
  int64_t axes[MAX_RANK];
  for (int i = 0; i < strides.count; i++) {
    ends[i] = INT64_MAX;
    axes[i] = 1 + i;
  }
  return BUILD(builder, OP_SLICE, NULL, image, build_ints(builder, (Ints){starts, strides.count}),
               build_ints(builder, (Ints){ends, strides.count}),
               build_ints(builder, (Ints){axes, strides.count}), build_ints(builder, strides));
}

// "Same" padding depends on the stride, so it is spelled out before that changes.
static void spell_out_padding(Window *window, const Type *weights, int64_t *pads) {
  int spatial = weights->rank - 2;
  if (window->padding == PADDING_EXPLICIT)
    return;
  for (int i = 0; i < spatial; i++) {
    int64_t total = (weights->dims[2 + i] - 1) * ints_at(window->dilations, i, 1);
    pads[i] = (total + (window->padding == PADDING_SAME_LOWER)) / 2;
    pads[spatial + i] = total - pads[i];
  }
  *window = (Window){.dilations = window->dilations, .pads = {pads, 2 * spatial}};
}

static bool take_over_strides(Builder *builder, Node *node) {
  Value *result = node->results[0];
  Value *residual = node->operands[LINEAR_RESIDUAL];
  const Type *weights = &node->operands[LINEAR_WEIGHTS]->type;
  ConvAttributes conv = *conv_of(node);
  Ints strides = common_strides(result);
  if (ints_all_equal(strides, 1) || !ints_all_equal(conv.window.strides, 1) ||
      !type_is_static(weights) || (residual && residual->type.rank != weights->rank))
    return false;
  int64_t pads[2 * MAX_RANK];
  spell_out_padding(&conv.window, weights, pads);
  conv.window.strides = strides;
  Value *sampled = BUILD(builder, OP_CONV, &conv, node->operands[LINEAR_INPUT],
                         node->operands[LINEAR_WEIGHTS], node->operands[LINEAR_BIAS],
                         residual ? build_sampled(builder, residual, strides) : NULL);
  while (result->uses) {
    Node *reader = result->uses->node;
    ConvAttributes dense = *conv_of(reader);
    dense.window.strides = (Ints){0};
    node_set_attributes(reader, &dense);
    node_set_operand(reader, LINEAR_INPUT, sampled);
  }
  return true;
}

// True if every reader is a slice that takes `piece`, which is not along the last axis.
static bool common_piece(const Value *value, Piece *piece) {
  FOR_EACH_USE(use, value) {
    Piece taken;
    if (use->index != 0 || !slice_as_piece(use->node, &taken) ||
        (use != value->uses &&
         (taken.axis != piece->axis || taken.start != piece->start || taken.end != piece->end)))
      return false;
    *piece = taken;
  }
  return value->uses && piece->axis < value->type.rank - 1;
}

// True if each row along the result's last axis comes from the same row of the operands.
static bool works_by_rows(const Node *node) {
  if (node->op == OP_MATMUL)
    return is_row_product(node);
  if (node->op == OP_NORMALIZE)
    return ints_equal(((const NormalizeAttributes *)node->attributes)->axes,
                      INTS(node->operands[0]->type.rank - 1));
  return op_has(node->op, TRAIT_ELEMENTWISE);
}

// The operand's axis that the piece cuts: negative if it has none, or broadcasts along it.
static int64_t operand_axis(const Node *node, int index, const Piece *piece) {
  const Value *operand = node->operands[index];
  if (!operand || (node->op == OP_MATMUL && index == LINEAR_WEIGHTS))
    return -1;
  int64_t axis = piece->axis + operand->type.rank - node->results[0]->type.rank;
  return axis >= 0 && operand->type.dims[axis] == 1 ? -1 : axis;
}

static bool take_over_slice(Builder *builder, Node *node) {
  Piece piece = {0};
  if (!works_by_rows(node) || !common_piece(node->results[0], &piece) || piece.start == piece.end)
    return false;
  for (int i = 0; i < node->operand_count; i++)
    if (operand_axis(node, i, &piece) >= 0 &&
        !dim_is_known(node->operands[i]->type.dims[operand_axis(node, i, &piece)]))
      return false;
  Value *operands[LINEAR_RESIDUAL + 1];
  for (int i = 0; i < node->operand_count; i++) {
    int64_t axis = operand_axis(node, i, &piece);
    operands[i] = axis < 0 ? node->operands[i]
                           : build_slice(builder, node->operands[i], axis, piece.start, piece.end);
  }
  Value *narrow = build_value(builder, node->op, node->attributes, operands, node->operand_count);
  while (node->results[0]->uses) {
    Node *slice = node->results[0]->uses->node;
    replace_result(slice, narrow);
    node_remove(slice);
  }
  return true;
}

static bool skip(Builder *builder, Node *node, void *context) {
  (void)context;
  return node->op == OP_CONV ? take_over_strides(builder, node) : take_over_slice(builder, node);
}

Status skip_unread(Module *module, const PassOptions *options) {
  (void)options;
  return rewrite_module_backwards(module, skip, NULL);
}
