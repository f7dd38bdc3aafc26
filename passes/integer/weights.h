// Rounds the float weights of a product to bytes.
#pragma once

#include "ir/module.h"

// The arrays are the caller's, and those of floats start as zeros.
typedef struct RoundedWeights {
  int8_t *bytes;
  float *scales; // of each column
  float *losses; // NULL, or what the rounding took from the sum of each kernel's taps
} RoundedWeights;

// Symmetric, so that no zero point needs correcting. False if a weight is not finite.
// No scale is below `least_share` of the largest.
bool quantize_columns(const Tensor *weights, int axis, float least_share, RoundedWeights rounded);

// Adds to the node's bias, if that is constant or absent, what the losses of its weights take from
// an input with these channel means.
void correct_bias(Node *linear, const float *losses, const double *means);
