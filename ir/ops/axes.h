// Lists of axes and sizes, as shape rules meet them.
#pragma once

#include "ir/infer.h"

// Resolves an axis and adds its bit to `mask`, or refuses it if the bit is there already.
MUST_USE Status axis_claim(int64_t axis, int rank, unsigned *mask, int *resolved);

// Makes a list of known axes non-negative, and refuses one that is outside the rank or repeated.
// `mask` gets a bit for each.
MUST_USE Status axes_resolve(DimList *axes, int rank, unsigned *mask);

// The axes that `count` entries of other lists refer to: those of `fact`, or the first `count` if
// it is absent. `count` may be -1 for unknown. Known axes are resolved.
MUST_USE Status axes_or_leading(const Fact *fact, int count, int rank, DimList *axes);

// As `fact_list`, for a shape: it also refuses more than MAX_RANK entries.
MUST_USE Status fact_shape(const Fact *fact, const char *role, DimList *shape);
