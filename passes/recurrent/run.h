// Values that are cut from a longer one, as the steps of a sequence are.
#pragma once

#include "passes/common/pieces.h"

// As `value_as_piece`, for one look at a value, and also for a gather of one fixed position.
bool piece_of(const Value *value, Piece *piece);

// The same elements before any reshapes.
Value *behind_reshapes(Value *value);

// Equal pieces side by side.
typedef struct Run {
  Piece span; // all of them together
  int count;
  bool descending;
} Run;

// True if the values, reshaped in any way, are a run.
bool run_of(Value *const *values, int count, Run *run);

// The elements of the run's pieces in ascending order, piece after piece, in some shape.
// NULL if open dimensions prevent it.
Value *build_run(Builder *builder, const Run *run);

// What concatenating an ascending run's pieces gives, without the pieces. NULL if open dimensions
// prevent it.
Value *build_run_concat(Builder *builder, const Run *run, const Node *concat);
