// Turns sums into bytes, for finish.c.
#pragma once

#include "kernels/cpu/vector/bytes.h"

// The sums lack the bias and the input's zero point, but not the weights'.
void ISA_NAME(integer_requantize)(const IntegerBlock *block, const IntegerSums *sums);
