// The rules of the `simplify` pass. Other passes use them to tidy up what they build.
#pragma once

#include "passes/common/rewrite.h"

bool simplify_movement(Builder *builder, Node *node);
