// Collects all that is wrong with a model, so that one run reports everything.
#pragma once

#include "support/array.h"
#include "support/map.h"

#include <stdbool.h>
#include <stdint.h>

// Start with `Problems problems = {{arena}, .work_left = ...}`.
typedef struct Problems {
  Map seen;
  ARRAY(const char *) messages;
  // About one for each node. It bounds what shared tables, inlined functions and retried loop
  // bodies can cost.
  int64_t work_left;
} Problems;

// Consumes a failure, and keeps its message unless it is a repeat. True for success.
bool problems_add(Problems *problems, Status status);
// False, with the problem reported, once the model has expanded beyond all reason.
bool problems_spend(Problems *problems, size_t work);
// Every message, a line each; success if there is none.
MUST_USE Status problems_status(const Problems *problems);
