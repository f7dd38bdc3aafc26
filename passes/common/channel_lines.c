#include "passes/common/channel_lines.h"

#include "passes/common/query.h"
#include "passes/common/rewrite.h"

#include <float.h>
#include <math.h>

// Lines are held in full, so there must not be far more of them than any real layer has.
enum { MOST_CHANNELS = 1 << 22 };

Value *channel_line_input(const Node *node) {
  Op op = node ? node->op : OP_YIELD;
  bool commutes = op == OP_ADD || op == OP_SUB || op == OP_MUL;
  if (!commutes && op != OP_DIV && op != OP_BATCH_NORM && op != OP_AFFINE && op != OP_NEG)
    return NULL;
  int input = commutes && node->operands[0]->constant;
  Value *x = node->operands[input];
  for (int i = 0; i < node->operand_count; i++)
    if (i != input && !is_channel_constant(node->operands[i], &x->type))
      return NULL;
  const BatchNormAttributes *norm = node->attributes;
  return op != OP_BATCH_NORM || norm->axis == x->type.rank - 1 ? x : NULL;
}

bool lines_create(Arena *arena, const Value *x, ChannelLines *lines) {
  Dim count = type_dim(&x->type, -1);
  if (!is_wide_float(x->type.dtype) || count < 1 || count > MOST_CHANNELS)
    return false;
  *lines = (ChannelLines){ARENA_ARRAY(arena, Line, (size_t)count), count, .most_shift = FLT_MAX};
  for (int64_t channel = 0; channel < count; channel++)
    lines->items[channel].scale = 1;
  return true;
}

static double channel_element(const Value *constant, int64_t channel) {
  return tensor_get(constant->constant, type_count(&constant->type) == 1 ? 0 : channel);
}

static Line channel_line(const Node *node, const Value *x, int64_t channel) {
  Value *const *operands = node->operands;
  if (node->op == OP_BATCH_NORM) {
    double epsilon = ((const BatchNormAttributes *)node->attributes)->epsilon;
    double scale = channel_element(operands[1], channel) /
                   sqrt(channel_element(operands[4], channel) + epsilon);
    return (Line){scale, channel_element(operands[2], channel) -
                             channel_element(operands[3], channel) * scale};
  }
  const UnaryAttributes *unary = node->attributes;
  if (node->operand_count == 1)
    return node->op == OP_NEG ? (Line){-1, 0} : (Line){unary->alpha, unary->beta};
  double constant = channel_element(operands[operands[0] == x], channel);
  if (node->op == OP_SUB)
    return operands[0] == x ? (Line){1, -constant} : (Line){-1, constant};
  return node->op == OP_ADD ? (Line){1, constant}
                            : (Line){node->op == OP_MUL ? constant : 1 / constant, 0};
}

static Line line_then(Line first, Line second) {
  return (Line){first.scale * second.scale, first.shift * second.scale + second.shift};
}

static bool lines_extend(ChannelLines *lines, const Node *node, bool in_front) {
  const Value *x = channel_line_input(node);
  for (int commit = 0; commit < 2; commit++) {
    for (int64_t channel = 0; channel < lines->count; channel++) {
      Line *line = &lines->items[channel];
      Line next = channel_line(node, x, channel);
      Line both = in_front ? line_then(next, *line) : line_then(*line, next);
      if (!(fabs(both.scale) <= FLT_MAX && fabs(both.shift) <= lines->most_shift) ||
          (lines->no_scaling && both.scale != 1))
        return false;
      if (commit)
        *line = both;
    }
  }
  return true;
}

bool lines_append(ChannelLines *lines, const Node *node) {
  return lines_extend(lines, node, false);
}

Value *lines_append_following(ChannelLines *lines, Value *x) {
  for (Node *user = value_only_user(x); channel_line_input(user) == x && lines_append(lines, user);
       user = value_only_user(x))
    x = user->results[0];
  return x;
}

Value *lines_prepend_preceding(ChannelLines *lines, Value *y) {
  for (Node *node = private_producer(y);
       channel_line_input(node) && lines_extend(lines, node, true); node = private_producer(y))
    y = channel_line_input(node);
  return y;
}

static Value *build_line_part(Builder *builder, const ChannelLines *lines, Type type, bool shifts) {
  Tensor *tensor = tensor_create(builder->module->arena, &type);
  for (int64_t i = 0; i < lines->count; i++)
    tensor_set(tensor, i, shifts ? lines->items[i].shift : lines->items[i].scale);
  return module_constant(builder->module, tensor);
}

Value *build_line_scales(Builder *builder, const ChannelLines *lines, Type type) {
  return build_line_part(builder, lines, type, false);
}

Value *build_line_shifts(Builder *builder, const ChannelLines *lines, Type type) {
  return build_line_part(builder, lines, type, true);
}
