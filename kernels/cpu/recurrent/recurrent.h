// The parts of one step of an LSTM, GRU or plain recurrent layer; ir/ops/recurrent.h has the
// formulas. Cells come in blocks of PANEL_WIDTH, and every range of cells starts at a block.
#pragma once

#include "kernels/cpu/recurrent/product.h"

#include <stdbool.h>

// One direction of a layer. Vectors that it lacks are NULL, and clips that it lacks are infinite.
typedef struct RecurrentCell {
  int64_t cells, gates;
  Curve gate, candidate, output;
  float gate_clip, cell_clip, epsilon;
  bool input_from_forget, forget_from_input;
  bool late_reset; // gru: the reset gate scales the recurrent product, and not the state
  const float *peepholes, *norm_scale, *norm_bias, *candidate_bias;
} RecurrentCell;

// One sequence at one step. All but `gates` and `output` are padded to whole blocks.
typedef struct RecurrentRow {
  const float *gates; // the input half, [gates][cells]
  float *sums;        // the recurrent half, [blocks][gates][PANEL_WIDTH]; left zero after the step
  const float *hidden;
  float *cell; // changed in place
  float *new_hidden;
  float *output; // a copy of `new_hidden`, or NULL
} RecurrentRow;

typedef void (*RecurrentFinish)(const RecurrentCell *cell, const RecurrentRow *row, int64_t begin,
                                int64_t end);

typedef struct RecurrentKernels {
  RecurrentFinish lstm; // with layer norm, the range must be all the cells
  RecurrentFinish gru, rnn;
  RecurrentFinish gru_reset; // takes only the reset gate, and gives reset * hidden
} RecurrentKernels;

ISA_DECLARE(RecurrentKernels, recurrent_kernels);
