// A graph runs as a sequence of segments. Inside one, every shape follows from the segment's
// inputs, so it can be bound as a whole. A segment ends where a shape depends on data, and a
// dynamic node (a branch, a loop, a list operator) is a segment of its own, which the interpreter
// drives.
#pragma once

#include "ir/module.h"

typedef struct SegmentInput {
  const Value *value;
  bool decides_shapes; // its elements are read while binding
  bool last_use;
} SegmentInput;

typedef struct Segment {
  const Node *first, *end;
  bool dynamic;
  ARRAY(SegmentInput) inputs;
  ARRAY(const Value *) outputs;
} Segment;

typedef ARRAY(Segment) Segments;

typedef struct Partition {
  Segments *graphs;      // by the id of each graph's yield
  bool *evaluated_early; // by node id: the binder computes it, because shapes depend on it
} Partition;

// True if it is a segment of its own.
bool node_is_dynamic(const Node *node);

// `last_users` is the interpreter's.
Partition partition_module(Arena *arena, const Module *module, const Node *const *last_users);
