// Cells work on matrices with one row for each sequence of the batch. A band is some of such a
// matrix's columns, however the model spells taking them.
#pragma once

#include "ir/builder.h"

typedef struct Band {
  Value *value; // NULL for zeros
  int64_t first;
  int64_t width; // 0 for no band
} Band;

// True for a tensor with a known last dimension, and at most one other that is not 1.
bool is_matrix(const Value *value);
Dim matrix_rows(const Value *value);

// Looks through reshapes that keep the last dimension of a matrix.
Value *matrix_source(Value *value);

// The columns where they are computed: behind reshapes, splits, slices and concats.
// It is no band if the value is no matrix.
Band band_of(Value *value);
// The columns of `operand` that an elementwise node reads for `band` of its result.
Band band_in(Band band, Value *operand);

bool band_equal(Band a, Band b);
bool band_is_zero(Band band);
bool band_is_whole(Band band);

// True if the band's node is `op`, with operands of its width. Swapped, they come in reverse.
bool band_operands(Band band, Op op, bool swapped, Band *first, Band *second);

// As [rows, width].
Value *build_band(Builder *builder, Band band);
// Reshapes to a type that has at most one open dimension.
Value *build_shaped_as(Builder *builder, Value *x, const Type *type);
// As [steps, rows, width].
Value *build_steps(Builder *builder, Value *x, int64_t steps, int64_t width);
