// Turns sums into bytes, for finish.c.
#pragma once

#include "kernels/cpu/vector/bytes.h"

// For up to GROUP columns, whose sums lack `offsets` and the bias.
void ISA_NAME(integer_requantize)(const IntegerBlock *block, const int32_t *sums, int64_t stride,
                                  const Words *offsets);
