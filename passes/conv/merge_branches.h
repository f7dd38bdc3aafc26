// Makes one product of a sum of branches from one input, as in RepVGG and MobileOne.
//
//   add(conv(x, w3x3), conv(x, w1x1))         =>   conv(x, w3x3 + pad(w1x1))
//   add(conv(x, w3x3), add(mul(x, s), t))     =>   conv(x, w3x3 + diagonal(s), t)
//   add(matmul(x, a), matmul(x, b))           =>   matmul(x, a + b)
//
// One branch's window must hold the other's, so that the sum costs no more than that branch did.
// The sum is kept in floats if either branch is.
#pragma once

#include "ir/builder.h"
#include "passes/passes.h"

// A rule for an add or sub. `scratch` is for temporary memory.
bool merge_branches(Builder *builder, Node *node, const PassOptions *options, Arena *scratch);
