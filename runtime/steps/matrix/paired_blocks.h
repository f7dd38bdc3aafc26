// Chooses the paired product (kernels/cpu/paired/paired.h) where it is allowed and faster.
#pragma once

#include "ir/packing.h"
#include "kernels/cpu/attention/attention.h"
#include "kernels/cpu/paired/paired.h"
#include "runtime/step.h"
#include "runtime/steps/matrix/blocks.h"

// Each is NULL unless it is faster than the plain kernel on the machine.
typedef struct PairedFamily {
  const PairedKernels *rows, *strassen;
  const AttentionKernels *attention;
} PairedFamily;

PairedFamily paired_family(const Machine *machine);

// Returns the kernels and fills in `blocks`, or returns NULL. The choice does not depend on the
// thread count. `depth` is that of one segment.
const PairedKernels *paired_plan(const BlockProblem *problem, int64_t depth, const View *weights,
                                 const Machine *machine, Blocks *blocks);

// The kernels whose rows are independent, or NULL, for a caller that cuts blocks of about this
// size.
const PairedKernels *paired_by_rows(int64_t rows, int64_t columns, int64_t depth,
                                    const Packing *packing, const Machine *machine);

// The norms of such weights, from a column on.
WeightNorms paired_norms(const View *weights, int64_t column);
