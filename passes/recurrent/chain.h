// Joins recurrent nodes of one step that hand their state to one another.
#pragma once

#include "passes/passes.h"

// A forward lstm, gru or rnn node over one step, whose operands are matrices.
bool is_single_step(const Node *node);

// For the nodes of a graph without dead code, but not those of its regions.
MUST_USE Status join_chains(Graph *graph, const PassOptions *options, Arena *scratch);
