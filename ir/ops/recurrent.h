// Recurrent layers over a whole sequence. They take the input half of the gates, W x + b, as an
// operand: a matmul computes it for all steps at once.
//
// T steps, B sequences, D directions, G gates, H cells, P outputs (H without a projection).
// Past a sequence's length its outputs are zero and its state holds; a reverse direction starts at
// its last valid step. Absent state is zero, one with a single row serves every sequence, and a
// clip of 0 means none. A mask may stand in place of the lengths: where it is false, the state
// holds and is the output too.
#pragma once

#include "ir/ops/elementwise.h"

enum {
  RECURRENT_GATES,   // [T, B, D*G*H], or [B, T, D*G*H] if batch_major
  RECURRENT_WEIGHTS, // R: [D, G*H, P]
  RECURRENT_LENGTHS, // [B], or a mask: bool [T, B], also if batch_major
  RECURRENT_HIDDEN,  // [D, B, P]

  GRU_CANDIDATE_BIAS = RECURRENT_HIDDEN + 1, // [D, H]

  LSTM_CELL = RECURRENT_HIDDEN + 1, // [D, B, H]
  LSTM_PEEPHOLES,                   // [D, (G-1)*H], for every gate but the cell's
  LSTM_NORM_SCALE,                  // [D, G*H]
  LSTM_NORM_BIAS,                   // [D, G*H]
  LSTM_PROJECTION,                  // [D, P, H]
  LSTM_PROJECTION_BIAS,             // [D, P]
  LSTM_OPERAND_COUNT,
};

// The sequence is [T, B, D*P], or [B, T, D*P]. Final states are [D, B, P] and [D, B, H].
enum { RECURRENT_SEQUENCE, RECURRENT_FINAL_HIDDEN, LSTM_FINAL_CELL };

typedef enum { DIRECTION_FORWARD, DIRECTION_REVERSE, DIRECTION_BOTH } Direction;

// A coupled LSTM has three gates: the derived one is left out.
typedef enum { COUPLING_NONE, COUPLING_INPUT_FROM_FORGET, COUPLING_FORGET_FROM_INPUT } Coupling;

// lstm, with gates in the order i, f, c, o:
//   z = gates + R h + peephole * c          the output gate sees the new c
//   z = normalize(z) * norm_scale + norm_bias   for each gate, if norm_scale is present
//   z = clip(z, gate_clip)
//   c = clip(gate(z_f) * c + gate(z_i) * candidate(z_c), cell_clip)
//   h = gate(z_o) * output(c)
//   h = clip(projection h + projection_bias, projection_clip)    if projection is present
// gru, with gates in the order z (update), r (reset), n; every activation's input is clipped:
//   n = candidate(gates_n + R_n (r * h) + candidate_bias), or with linear_before_reset
//   n = candidate(gates_n + r * (R_n h + candidate_bias))
//   h = (1 - z) * n + z * h
// rnn: h = candidate(clip(gates + R h))
typedef struct RecurrentAttributes {
  Direction direction;
  bool batch_major;
  Activation gate, candidate, output;
  double gate_clip, cell_clip, projection_clip, epsilon;
  Coupling coupling;
  bool linear_before_reset;
  bool coarse_state; // lstm only: a kernel may round h to 16 bits for R h
} RecurrentAttributes;

// clang-format off
#define RECURRENT_OPERATORS(X) \
  X(LSTM, lstm, recurrent, 2, LSTM_OPERAND_COUNT, 3, recurrent, 0) \
  X(GRU, gru, recurrent, 2, 5, 2, recurrent, 0) \
  X(RNN, rnn, recurrent, 2, 4, 2, recurrent, 0)
// clang-format on
