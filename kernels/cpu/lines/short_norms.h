// Layer and RMS norm of rows so short that adding up each one's lanes would be most of the work.
#pragma once

#include "kernels/cpu/lines/lines.h"

#define SHORT_NORM_ROWS 8
#define SHORT_NORM_COLUMNS 512
// A mean this many deviations from zero needs more digits than a float has.
#define FAR_FROM_ZERO 128

// Does up to SHORT_NORM_ROWS rows from `first` on; scale and bias are not uniform. Returns a bit
// for each row that it left alone, since its mean is far from zero or its sums are not finite.
unsigned ISA_NAME(normalize_short_rows)(const Lines *lines, const Normalization *normalization,
                                        int64_t first);
