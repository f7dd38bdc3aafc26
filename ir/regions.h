// Types across the boundary of a region.
#pragma once

#include "ir/graph.h"

// Sets the types of the regions' parameters from the node's operands, and infers their nodes.
MUST_USE Status regions_infer(Node *node);

// Takes the outcome of inferring one of a node's regions. A model may hold a branch for inputs of
// other shapes, so if one branch of an if fails, it is replaced by one that fails only when taken.
MUST_USE Status region_excuse(Node *node, int index, Status outcome);

// Drops a region's nodes and results, and with them its uses of outer values.
void region_clear(Graph *region);
