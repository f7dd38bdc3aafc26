// Decides, in each run, whether a product should skip its input's zeros. The decision rests on a
// sample at fixed positions, so it does not depend on the thread count.
#pragma once

#include "kernels/cpu/matrix/matrix.h"
#include "runtime/step.h"

// The share of zeros from which skipping takes less than `rival` times the plain product's time, or
// more than 1 if it never does. `columns` are those of one group, and `depth` that of one segment.
double zeros_break_even(const MatrixKernels *kernels, int64_t rows, int64_t columns, int64_t depth,
                        double rival);

// The same for a matmul or conv step whose `flops` are set.
double zeros_worth_skipping(const Step *step, const MatrixKernels *kernels, int64_t columns,
                            int64_t depth, double rival);

// The share of zeros in a sample of an f32 view if it reaches `least`, and otherwise 0.
double zeros_sample(const View *view, double least);
