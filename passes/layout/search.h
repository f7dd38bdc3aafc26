// Decides which nodes should work on transposed operands, without changing the graph.
#pragma once

#include "passes/layout/plan.h"

// The plans by node id, NULL for a node that stays as it is. Following them, and then merging
// adjacent and equal transposes, never copies more bytes than the graph does now.
const LayoutPlan **layout_search(Module *module, Arena *arena);
