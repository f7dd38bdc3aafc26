// One step of an LSTM, GRU or plain recurrent layer that a model writes out in plain operators.
#pragma once

#include "passes/passes.h"
#include "passes/recurrent/gate.h"
#include "support/map.h"

typedef struct Projection {
  Value *result; // NULL if there is none
  Block block;
  Sum bias;
  double clip;
} Projection;

typedef struct Cell {
  Op op;
  RecurrentAttributes attributes;
  int64_t width;
  // In the operator's order. Once the cell has its `recurrent` blocks, the gates hold the input
  // half.
  Gate gates[MOST_GATES];
  int gate_count;
  Block recurrent[MOST_GATES];
  Band hidden, cell; // the state before; no `hidden` means zero
  Value *new_hidden, *new_cell;

  Sum peepholes[MOST_GATES - 1];
  int norm_count; // all of the gates, or none
  Sum norm_scales[MOST_GATES], norm_biases[MOST_GATES];
  Projection projection; // of `new_hidden`
  Sum candidate_bias;
} Cell;

// True if `node` computes an LSTM cell's output. Which product is the recurrent one is left open,
// and `projection` is whatever could be one.
bool match_lstm(const Node *node, Cell *cell);

// Settles the recurrent product and projection of each cell, from how the cells of a graph
// feed one another. `recurrent[0].matrix` stays NULL in a cell that has no such product.
void settle_cells(Arena *scratch, Cell *const *cells, int count);

// True if `node` computes a GRU cell's new state.
bool match_gru(const Node *node, Cell *cell);

// True if `node` computes the new state of a plain recurrent cell.
bool match_rnn(const Node *node, Cell *cell);

// What a loop's body yields for one of its parameters while a sequence runs; NULL for any other
// value.
Value *next_in_loop(const Value *value);

// True if every gate multiplies the same inputs, and puts each gate's products in the same order.
bool cell_align_products(Cell *cell);

// What earlier cells built, so that equal steps get the very same operands.
typedef struct SharedWeights {
  Map constants;
  Map computed; // valid only after the position of the cell that built them
} SharedWeights;

// Builds a node of one step, and gives the values that stand for the cell's output and new cell
// state.
void build_cell(Builder *builder, SharedWeights *shared, const Cell *cell, Value **output,
                Value **new_cell);

// Replaces every cell in a graph, but not in its regions, by a node of one step.
MUST_USE Status fuse_cells(Graph *graph, const PassOptions *options, Arena *scratch);
