// The type of a value: a tensor, a list of tensors, or an optional of either.
#pragma once

#include "ir/dtype.h"
#include "support/status.h"

#define MAX_RANK 10
#define RANK_UNKNOWN (-1)
// The product of a tensor's non-zero dimensions stays below this, so sizes cannot overflow.
#define MAX_ELEMENTS ((int64_t)1 << 40)

// A number, DIM_UNKNOWN, or a symbol. Two dimensions with one symbol are equal at run time.
// Unknown and symbols lie in a narrow band of huge negative numbers, so that a Dim can also hold an
// element of a shape tensor, such as reshape's -1.
typedef int64_t Dim;
#define DIM_UNKNOWN (-((int64_t)1 << 62) - 12345)

// Symbols count from 1.
static inline Dim dim_symbol(int64_t number) {
  return DIM_UNKNOWN - number;
}

static inline bool dim_is_symbol(Dim dim) {
  return dim < DIM_UNKNOWN && dim >= DIM_UNKNOWN - INT32_MAX;
}

static inline bool dim_is_known(Dim dim) {
  return dim != DIM_UNKNOWN && !dim_is_symbol(dim);
}

// True if the two are certainly equal.
static inline bool dim_same(Dim a, Dim b) {
  return a == b && a != DIM_UNKNOWN;
}

// True if the two certainly differ.
static inline bool dim_conflict(Dim a, Dim b) {
  return dim_is_known(a) && dim_is_known(b) && a != b;
}

// The more telling of two descriptions of one dimension.
static inline Dim dim_merge(Dim a, Dim b) {
  return dim_is_known(a) || (!dim_is_known(b) && a != DIM_UNKNOWN) ? a : b;
}

// Unknown unless both are numbers or one is neutral. Overflow gives INT64_MAX.
Dim dim_add(Dim a, Dim b);
Dim dim_multiply(Dim a, Dim b);

// For a list, dtype and dimensions are those that all its items share.
typedef struct Type {
  DType dtype;
  bool list, optional;
  bool vacant; // a list or optional that certainly holds nothing, and so says nothing of shapes
  int rank;
  Dim dims[MAX_RANK];
} Type;

// `dims` may be NULL, for all unknown.
Type type_make(DType dtype, int rank, const Dim *dims);
#define TYPE_OF(dtype, ...)                                                                        \
  type_make(dtype, sizeof((Dim[]){__VA_ARGS__}) / sizeof(Dim), (Dim[]){__VA_ARGS__})

static inline bool type_is_tensor(const Type *type) {
  return !type->list && !type->optional;
}

// A tensor whose rank and dimensions are all numbers.
bool type_is_static(const Type *type);
// Negative axes count from the end. Unknown if the rank is; 1 outside the rank, as in broadcasting.
Dim type_dim(const Type *type, int64_t axis);
// The product of dimensions `begin` to `end - 1`.
Dim type_span(const Type *type, int begin, int end);
Dim type_count(const Type *type);
// For a static type.
size_t type_bytes(const Type *type);
// Row-major strides, in elements, of a static type.
void type_strides(const Type *type, int64_t *strides);
// The same once the type is broadcast to `rank` axes: 0 wherever it has no dimension above 1.
void type_broadcast_strides(const Type *type, int rank, int64_t *strides);

// True if the shapes are certainly equal.
bool type_same_shape(const Type *a, const Type *b);
// True if one value could have both types.
bool type_compatible(const Type *a, const Type *b);
// What is true of a value that has either type. They agree in dtype and kind.
Type type_join(const Type *a, const Type *b);

// Refuses negative dimensions, and ranks and sizes past the limits.
MUST_USE Status type_check(const Type *type);

// For messages, as in `type_text(&type).text`: "f32[1,?,3]", "f32[*]", "list<f32[2]>".
typedef struct {
  char text[48 + 21 * MAX_RANK];
} TypeText;
TypeText type_text(const Type *type);

// For an axis that is known to be within the rank.
static inline int axis_from_start(int64_t axis, int rank) {
  return (int)(axis < 0 ? axis + rank : axis);
}

// Makes a negative axis count from the end, and refuses one outside the rank.
MUST_USE Status axis_resolve(int64_t axis, int rank, int *resolved);
