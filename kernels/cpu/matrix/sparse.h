// Strips of the matrix product that skip the input's zeros, of which a ReLU leaves half or more.
// They add the same products in the same order as the tiles do, so the result is the same.
#pragma once

#include "kernels/cpu/matrix/strip.h"

// See MatrixKernels.
double ISA_NAME(sparse_time)(double zero_share, int64_t rows, int64_t columns, int64_t depth);

// The width of the next sparse strip when `remaining` columns are left, or 0 if tiles are faster.
int64_t ISA_NAME(sparse_columns)(const MatrixProduct *product, int64_t remaining);

// Does every row of a strip of that width.
void ISA_NAME(sparse_strip)(const Strip *strip);
