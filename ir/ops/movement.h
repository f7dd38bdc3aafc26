// Operators that move elements without reading them.
#pragma once

#include "ir/attributes.h"

typedef struct AxisAttributes {
  int64_t axis;
} AxisAttributes;

// reshape(x, shape). One entry may be -1.
typedef struct ReshapeAttributes {
  bool copy_zeros; // an entry of 0 stands for x's dimension at that position
} ReshapeAttributes;

// Result axis i is operand axis order[i]. An empty order reverses the axes.
typedef struct TransposeAttributes {
  Ints order;
} TransposeAttributes;

// concat(parts...). split(x, sizes?): without sizes, parts are equal and the last may be smaller.
typedef struct SplitConcatAttributes {
  int64_t axis;
  bool view; // the binder may let the parts and the whole share memory
} SplitConcatAttributes;

typedef enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_SYMMETRIC, PAD_WRAP } PadMode;

// pad(x, pads, value?, axes?). pads holds every start, then every end; negative ones crop.
typedef struct PadAttributes {
  PadMode mode;
} PadAttributes;

// shape(x) is i64[rank].
// squeeze(x, axes?) drops every dimension of 1 if axes is absent. unsqueeze(x, axes) counts axes in
//   the result.
// slice(x, starts, ends, axes?, steps?): negative bounds count from the end, then are clamped.
// broadcast(x, shape) broadcasts x and shape against each other. tile(x, repeats).
// range(start, limit, step) takes scalars.
// bitcast(x) to a narrower type adds a last axis, and to a wider one consumes it.
// clang-format off
#define MOVEMENT_OPERATORS(X) \
  X(SHAPE, shape, shape, 1, 1, 1, no, TRAIT_READS_TYPE) \
  X(RESHAPE, reshape, reshape, 2, 2, 1, reshape, TRAIT_RESHAPES | SHAPE_OPERAND(1)) \
  X(SQUEEZE, squeeze, reshape, 1, 2, 1, no, TRAIT_RESHAPES | SHAPE_OPERAND(1)) \
  X(UNSQUEEZE, unsqueeze, reshape, 2, 2, 1, no, TRAIT_RESHAPES | SHAPE_OPERAND(1)) \
  X(BITCAST, bitcast, bitcast, 1, 1, 1, cast, 0) \
  X(TRANSPOSE, transpose, transpose, 1, 1, 1, transpose, 0) \
  X(CONCAT, concat, concat, 1, VARIADIC, 1, split_concat, TRAIT_PERMUTABLE) \
  X(SPLIT, split, split, 1, 2, VARIADIC, split_concat, TRAIT_PERMUTABLE | SHAPE_OPERAND(1)) \
  X(SLICE, slice, slice, 3, 5, 1, no, \
    SHAPE_OPERAND(1) | SHAPE_OPERAND(2) | SHAPE_OPERAND(3) | SHAPE_OPERAND(4)) \
  X(PAD, pad, pad, 2, 4, 1, pad, SHAPE_OPERAND(1) | SHAPE_OPERAND(3)) \
  X(BROADCAST, broadcast, broadcast, 2, 2, 1, no, SHAPE_OPERAND(1)) \
  X(TILE, tile, tile, 2, 2, 1, no, SHAPE_OPERAND(1)) \
  X(RANGE, range, range, 3, 3, 1, no, SHAPE_OPERAND(0) | SHAPE_OPERAND(1) | SHAPE_OPERAND(2))
// clang-format on

typedef struct Inference Inference;

// For a valid order and a dense, static operand: its stride along each axis of the result.
void transpose_strides(const Type *x, Ints order, int64_t *strides);

// The elements that a slice takes from each axis of its operand: start, start + step, and so on.
typedef struct SliceRanges {
  int64_t starts[MAX_RANK], steps[MAX_RANK];
  Dim counts[MAX_RANK]; // where a count is not a number, its start and step mean nothing
} SliceRanges;

// For a slice whose operand has a known rank.
MUST_USE Status slice_ranges(const Inference *inference, SliceRanges *ranges);

// The padding before and after each axis, for a pad whose operand has a known rank.
MUST_USE Status pad_amounts(const Inference *inference, Dim *before, Dim *after);

// Along one axis of a valid pad, the operand's position that the result's `position` copies, or -1
// for the constant. Cropping comes before padding.
int64_t pad_source(PadMode mode, int64_t dim, int64_t before, int64_t after, int64_t position);
