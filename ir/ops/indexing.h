// Operators that read or write at positions given by data. A negative index counts from the end,
// and one out of range is an error.
#pragma once

#include "ir/attributes.h"

// gather(x, indices) replaces `axis` by the indices' dimensions. gather_nd(x, indices) takes the
// last axis of the indices as coordinates. The first `batch_dims` axes of both are shared.
typedef struct GatherAttributes {
  int64_t axis, batch_dims;
} GatherAttributes;

typedef enum { SCATTER_SET, SCATTER_ADD, SCATTER_MUL, SCATTER_MAX, SCATTER_MIN } ScatterMode;

// scatter_elements(x, indices, updates) and scatter_nd(x, indices, updates), applied in order.
typedef struct ScatterAttributes {
  int64_t axis;
  ScatterMode mode;
} ScatterAttributes;

// top_k(x, k) gives sorted values and their i64 indices. Of equal values the first comes first.
typedef struct TopKAttributes {
  int64_t axis;
  bool smallest;
} TopKAttributes;

// unique(x), over the slices of axis 0, gives the distinct slices, and as i64 where each first
// occurs, which of them each slice of x is, and how often each occurs.
typedef struct UniqueAttributes {
  bool sorted; // otherwise in order of first occurrence
} UniqueAttributes;

// gather_elements(x, indices) has the indices' shape. nonzero(x) is i64[rank, count].
// clang-format off
#define INDEXING_OPERATORS(X) \
  X(GATHER, gather, gather, 2, 2, 1, gather, 0) \
  X(GATHER_ELEMENTS, gather_elements, gather_elements, 2, 2, 1, axis, 0) \
  X(GATHER_ND, gather_nd, gather_nd, 2, 2, 1, gather, 0) \
  X(SCATTER_ELEMENTS, scatter_elements, scatter_elements, 3, 3, 1, scatter, 0) \
  X(SCATTER_ND, scatter_nd, scatter_nd, 3, 3, 1, scatter, 0) \
  X(TOP_K, top_k, top_k, 2, 2, 2, top_k, TRAIT_PERMUTABLE | SHAPE_OPERAND(1)) \
  X(NONZERO, nonzero, nonzero, 1, 1, 1, no, TRAIT_DYNAMIC) \
  X(UNIQUE, unique, unique, 1, 1, 4, unique, TRAIT_DYNAMIC)
// clang-format on

// The failure for an index outside an axis of `dim` elements.
MUST_USE Status index_error(int64_t index, int64_t dim);
