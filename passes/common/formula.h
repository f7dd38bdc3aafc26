// Reading formulas out of the graph, however their arithmetic is spelled.
#pragma once

#include "ir/graph.h"

// The operand beside a constant of one element that does not raise its rank, where `value` is an
// `op` of the two; otherwise NULL. The constant is on the right unless the operator commutes.
Value *formula_with_scalar(const Value *value, Op op, double *scalar);

// scale * value + shift
typedef struct Affine {
  Value *value;
  double scale, shift;
} Affine;

// Takes one operation with a scalar off a float value, or returns false.
bool affine_peel(Affine *affine);
// Takes them all off, up to a handful.
Affine affine_of(Value *value);

// The x of x * x or pow(x, 2), or NULL.
Value *formula_squared(const Value *value);

// The x of a reduction over constant axes that keeps its dimensions, or NULL. `axes` gets a bit
// for each.
Value *formula_reduced(const Value *value, Reduction reduction, unsigned *axes);

// The x of x - reduction(x) over these axes, or NULL.
Value *formula_offset_by(const Value *value, Reduction reduction, unsigned axes);

// The x of 1 / x or reciprocal(x), or NULL.
Value *formula_inverted(const Value *value);

// True if a model's constant is the exact one, written with six digits or more.
bool formula_is_near(double constant, double exact);
