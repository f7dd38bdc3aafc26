// Chains of constant scales and shifts along the last axis, however they are spelled: batch_norm,
// mul, div, add, sub, neg or affine.
#pragma once

#include "ir/builder.h"

// y = x * scale + shift.
typedef struct Line {
  double scale, shift;
} Line;

typedef struct ChannelLines {
  Line *items;
  int64_t count;
  // Nodes are refused that would take the lines past these limits.
  bool no_scaling;
  double most_shift;
} ChannelLines;

// The operand to which the node applies a Line for each channel, or NULL. The node may be NULL.
Value *channel_line_input(const Node *node);

// Identity lines for a value. False unless it is f32 or f64, with a known number of channels.
bool lines_create(Arena *arena, const Value *x, ChannelLines *lines);

// Appends the lines of a node that has a `channel_line_input`. Refuses what is not finite.
bool lines_append(ChannelLines *lines, const Node *node);

// Appends every node that follows x with nothing else reading in between, and returns the last
// value.
Value *lines_append_following(ChannelLines *lines, Value *x);
// Puts the nodes that lead to y in front, in the same way, and returns the first value.
Value *lines_prepend_preceding(ChannelLines *lines, Value *y);

// The scales or the shifts as a constant of a type with as many elements.
Value *build_line_scales(Builder *builder, const ChannelLines *lines, Type type);
Value *build_line_shifts(Builder *builder, const ChannelLines *lines, Type type);
