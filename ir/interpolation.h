// Convolution kernels as the values of polynomials: the weights' half of Cook-Toom convolution.
//
// Along one axis, tap k is the coefficient of x^(k / phases) in polynomial number k % phases. With
// `tile` results at a time and r coefficients, a polynomial is stored as tile + r - 1 values: one
// for each finite point p, g(p) / product(p - q) over the other points q; then, for the point at
// infinity, the coefficient of x^(r - 1).
#pragma once

#include "ir/packing.h"

#define MAX_KERNEL_AXES 3
#define MAX_AXIS_VALUES 32    // points times phases
#define MAX_KERNEL_VALUES 512 // their product over the axes
#define MAX_INTERPOLATED_WIDTH 16

typedef struct InterpolationAxis {
  int taps, phases, tile;
  int size;             // the number of points, with infinity
  const double *points; // all but infinity
} InterpolationAxis;

typedef struct Interpolation {
  InterpolationAxis axes[MAX_KERNEL_AXES];
  int axis_count;
  int64_t channels, panel_width;
  int64_t taps, positions, phases; // products over the axes
} Interpolation;

// Reads a packing with tiles and a valid order, or refuses it.
MUST_USE Status interpolation_describe(const Packing *packing, const Type *type,
                                       Interpolation *interpolation);

// Writes the `size` coefficients, lowest first, of the product of (x - q) over the finite points q
// other than number `point`. Returns its value at that point, or 1 for infinity.
double interpolation_basis(const double *points, int size, int point, double *coefficients);

// Writes the factor of each tap in one axis's values, as [point][phase][tap], over zeros.
void interpolation_factors(const InterpolationAxis *axis,
                           double matrix[MAX_AXIS_VALUES][MAX_AXIS_VALUES]);

// Working memory for the two functions below.
typedef struct InterpolationSpace {
  double matrices[MAX_KERNEL_AXES][MAX_AXIS_VALUES][MAX_AXIS_VALUES];
  double values[2][MAX_KERNEL_VALUES][MAX_INTERPOLATED_WIDTH];
  int64_t places[MAX_KERNEL_VALUES];
} InterpolationSpace;

// From one panel of [kernel..., channels] to one of [points..., phases..., channels].
void interpolation_evaluate(const Interpolation *interpolation, const float *taps, float *values,
                            InterpolationSpace *space);

// The reverse, exact to within rounding.
void interpolation_recover(const Interpolation *interpolation, const float *values, float *taps,
                           InterpolationSpace *space);
