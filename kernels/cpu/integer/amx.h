// Integer products on AMX, for blocks of at least INTEGER_AMX_ROWS and INTEGER_AMX_DEPTH.
#pragma once

#include "kernels/cpu/integer/tile.h"

#define AMX_SCRATCH_BYTES (37 << 10)

// For an input that is laid out as rows. `row_sums` is as in IntegerSums.
void integer_amx_multiply(const IntegerProduct *product, const uint8_t *rows, int64_t stride,
                          const int32_t *row_sums, void *scratch);

// Reads the windows in place, from a padded copy of the input's lines in `patch`. That has `room`
// bytes, and follows the scratch. False, with nothing done, where rows are the better way.
bool integer_amx_convolve(const IntegerProduct *product, uint8_t *patch, int64_t room,
                          void *scratch);
