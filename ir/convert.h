// Fits the numbers that a user gives to the type that a model takes.
#pragma once

#include "ir/dtype.h"
#include "support/status.h"

// Floats may round to a narrower float; any other change of value is refused.
MUST_USE Status elements_convert(DType from, const void *source, DType to, void *target,
                                 int64_t count);
