// Values as runs of another value along one axis: results of splits, slices and gathers.
#pragma once

#include "ir/builder.h"
#include "support/map.h"

typedef struct Piece {
  Value *whole;
  int64_t axis, start, end;
} Piece;

// Where each part of a split or concat begins along its axis, and then where the last one ends.
// NULL if a size is open. `cache` keeps the answer, so the node's parts must not change.
const int64_t *part_offsets(Map *cache, const Node *node);

// True if the node, which may be NULL, is a slice with step 1 along a single axis.
bool slice_as_piece(const Node *slice, Piece *piece);
// True if the value is the result of such a slice, or one of a split.
bool value_as_piece(Map *cache, const Value *value, Piece *piece);

// The piece as a slice, or the whole if it is all of it.
Value *build_piece(Builder *builder, const Piece *piece);

// True for constant indices that name consecutive elements of an axis of `size`, and at least one.
bool lists_run(const Value *indices, Dim size, int64_t *start);

// A rule. A gather of consecutive constant indices becomes a slice, which needs no copy.
bool gather_to_slice(Builder *builder, Node *node);

int64_t split_concat_axis(const Node *node);
