// The product of a recurrent step in integers: weights stored as bytes, times the state rounded to
// 16 bits. Converting each weight to a float would take twice as long.
#pragma once

#include "kernels/cpu/matrix/matrix.h"
#include "support/numbers.h"

// The floats that one rounded state takes.
#define ROUNDED_STATE_FLOATS(depth) (2 * round_up(depth, PANEL_WIDTH) + PANEL_WIDTH)

// One panel of each gate. `first` and `gate_stride` count panels.
typedef struct ByteGates {
  const PanelWeights *weights; // i8, with one scale for each column
  int64_t first, gate_stride, gates;
  const float *rounded; // the states, one after another
  int64_t sequences;
  float *sums; // [sequences][gates][PANEL_WIDTH]
  int64_t sums_stride;
} ByteGates;

typedef struct RecurrentByteKernels {
  int64_t most_sequences; // with more, the float product is faster
  void (*round_state)(const float *state, int64_t depth, float *rounded);
  void (*accumulate)(const ByteGates *product);
} RecurrentByteKernels;

ISA_DECLARE(RecurrentByteKernels, recurrent_byte_kernels);
