#pragma once

#include "ir/graph.h"

// Adds the amounts of a constant pad on spatial axes to a window. `pads` holds the new list.
// The node may be NULL.
bool absorb_pad(const Node *pad, Window *window, int64_t *pads, double *filler);
