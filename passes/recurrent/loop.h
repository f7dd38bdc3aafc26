// Replaces loops over a sequence by recurrent nodes.
#pragma once

#include "passes/passes.h"

// For the counted loops of a graph without dead code, but not those of its regions.
MUST_USE Status replace_loops(Graph *graph, const PassOptions *options, Arena *scratch);
