// --keep-float. Passes rename results as they fuse nodes, but a product keeps its origin.
#pragma once

#include "passes/passes.h"

// Adds to `options` the origin of each product that one of its `float_layers` stands for: the one
// of that name, or the one whose result is on its way there. Fails for a name that matches nothing.
MUST_USE Status resolve_float_layers(Module *module, PassOptions *options);
