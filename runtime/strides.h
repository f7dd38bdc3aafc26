// The arithmetic of views: where the result of a movement operator lies within its operand.
#pragma once

#include "runtime/step.h"

// A shape, its strides and its first element, all in elements.
typedef struct Part {
  View view;
  int64_t offset;
} Part;

// True if the results of the step can be described as strided parts of its first operand.
bool step_is_view(const Step *step);

// Where a view step's first result lies within `operand`. False only for a reshape.
bool strides_of_result(const Step *step, const View *operand, Part *result);

// The reverse, for a step that reshapes or transposes; otherwise false.
bool strides_of_operand(const Step *step, const View *result, View *operand);
