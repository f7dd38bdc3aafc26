// Chooses the product in 16-bit arithmetic (kernels/cpu/half/half.h) where the weights allow it and
// the CPU has it.
#pragma once

#include "ir/packing.h"
#include "kernels/cpu/half/half.h"
#include "runtime/steps/matrix/blocks.h"

// The kernels for weights of this packing, which may be NULL, in a product of `rows` rows; or NULL.
const HalfKernels *half_kernels_for(const Packing *packing, int64_t rows, const Machine *machine);

Blocks half_blocks(const HalfKernels *kernels, const BlockProblem *problem, const Machine *machine);
