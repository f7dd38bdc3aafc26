// The sizes of a recurrent layer, as ir/ops/recurrent.h names them.
#pragma once

#include "ir/graph.h"

typedef struct RecurrentSizes {
  Dim steps, batch, directions, gates, cells, outputs;
} RecurrentSizes;

static inline bool op_is_recurrent(Op op) {
  return op == OP_LSTM || op == OP_GRU || op == OP_RNN;
}

// For the type of the lengths operand.
static inline bool recurrent_is_mask(const Type *lengths) {
  return lengths->dtype == DTYPE_BOOL;
}

int64_t recurrent_gate_count(const Node *node);

// Of an lstm, gru or rnn node, from the types of its first two operands.
RecurrentSizes recurrent_sizes(const Node *node, const Type *gates, const Type *weights);

// Refuses an element of the lengths operand that lies outside the sequence.
MUST_USE Status recurrent_check_length(int64_t length, int64_t steps);
