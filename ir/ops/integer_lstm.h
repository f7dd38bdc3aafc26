// TFLite's LSTM on bytes, with 16-bit gates and cells. It rounds at every stage, and each rounding
// is fed back, so no float formula stays within a step of it.
#pragma once

#include "ir/attributes.h"

// T steps, B sequences, I inputs, G gates, H cells, P outputs. Gates are i, f, c, o, or f, c, o if
// the input gate is coupled.
enum {
  INTEGER_LSTM_INPUT,           // i8 [T, B, I], or [B, T, I] if batch_major
  INTEGER_LSTM_WEIGHTS,         // i8 [G, H, I]
  INTEGER_LSTM_HIDDEN_WEIGHTS,  // i8 [G, H, P]
  INTEGER_LSTM_BIAS,            // i32 [G, H]
  INTEGER_LSTM_HIDDEN,          // i8 [B, P]; one row serves every sequence
  INTEGER_LSTM_CELL,            // i16 [B, H]; likewise
  INTEGER_LSTM_PEEPHOLES,       // i16 [G-1, H]
  INTEGER_LSTM_NORM_WEIGHTS,    // i16 [G, H]
  INTEGER_LSTM_PROJECTION,      // i8 [P, H]
  INTEGER_LSTM_PROJECTION_BIAS, // i32 [P]
  INTEGER_LSTM_OPERAND_COUNT,
};

// Each `scale` is applied as a fixed-point multiplier, and each sum saturates. The results are
// those of lstm, without its axis of directions.
//   z = input_scale (W (x - input_zero) + bias) + hidden_scale R (h - hidden_zero)
//       + peephole_scale peephole * c
//   z = norm_scale (normalize(z) * norm_weights + bias)      if present; then no bias above
//   c = clip(sigmoid(z_f) * c + sigmoid(z_i) * tanh(z_c), cell_clip)      z counts in 2^-12
//   h = gated_scale sigmoid(z_o) * tanh(c) + gated_zero                   both count in 2^-15
//   h = clip(projection_scale (projection (h - gated_zero) + bias) + hidden_zero, projection_clip)
typedef struct IntegerLstmAttributes {
  bool batch_major;
  Floats input_scales, hidden_scales, peephole_scales, norm_scales; // for each gate
  double gated_scale, projection_scale;
  int64_t input_zero, hidden_zero, gated_zero;
  int64_t cell_bits;                  // of c's fraction: 9 to 15
  int64_t cell_clip, projection_clip; // 0 for none
} IntegerLstmAttributes;

// clang-format off
#define INTEGER_LSTM_OPERATORS(X) \
  X(INTEGER_LSTM, integer_lstm, integer_lstm, INTEGER_LSTM_PEEPHOLES, INTEGER_LSTM_OPERAND_COUNT, \
    3, integer_lstm, 0)
// clang-format on
