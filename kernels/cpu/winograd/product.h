#pragma once

#include "kernels/cpu/winograd/winograd.h"

// As WinogradKernels' `multiply`. Where the plan says so, it also prefetches the result, in which
// each tile starts at one of the `first_pixels`.
void ISA_NAME(winograd_multiply)(const Winograd *plan, const WinogradBlock *block, int64_t begin,
                                 int64_t end, const int64_t *first_pixels);
