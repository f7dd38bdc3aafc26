// How a loop over a batch tells the sequences that are still running from those that have ended.
#pragma once

#include "ir/builder.h"

// A choice between two matrices, row by row: `running` while the iteration is below the row's
// length, or where the iteration's part of a mask is true.
typedef struct Guard {
  Value *lengths; // from outside the loop, with an element for each row; or the mask's part
  Value *running, *ended;
  bool is_mask;
} Guard;

// For a value of a loop's body. One that is no such choice runs always: it has no `lengths`.
Guard read_guard(const Graph *body, Value *value);

// The lengths or mask as the recurrent operators take them, for `steps` steps.
Value *build_lengths(Builder *builder, const Guard *guard, Value *steps);
