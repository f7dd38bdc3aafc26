#pragma once

#include "runtime/opencl/plan.h"

// Softmax along the last axis, from one dense tensor to another.
void plan_row_softmax(Plan *plan, const Type *type, Place input, Place result, bool zeroes_masked);
