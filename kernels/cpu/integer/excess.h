// Makes AVX2's saturating byte multiplication exact. A 16-bit lane cannot overflow, whatever the
// weights, while the input bytes that it sums add up to 256 at most. After a ReLU nearly all do.
// The few bytes that break the bound are taken out of the rows, and multiplied separately.
//
// Around a zero point in mid-range, the roles are swapped: the input is centred and signed, the
// weights are raised by SIGNED_FLIP, and the bound is on the distances from the zero point.
#pragma once

#include "kernels/cpu/integer/tile.h"

typedef struct ExcessWord {
  int32_t sums, weights; // offsets in bytes
  // Bytes that are within the bound. If swapped, the even and the odd ones, in 16 bits each.
  uint32_t values[2];
} ExcessWord;

typedef struct Excess {
  ExcessWord *words;
  int64_t count;
} Excess;

// Room for more words than it pays to take out.
static inline int64_t excess_capacity(int64_t rows, int64_t depth) {
  return rows * depth / (DEPTH_UNIT * 4L) + 512;
}

// True if bytes around this zero point are to be centred.
static inline bool excess_swaps(int32_t zero_point) {
  return zero_point > 24;
}

// False if the rows are so short, or the columns so few, that checking costs more than it gains.
bool excess_may_pay(int64_t depth, int64_t columns, bool is_swapped);

// Chooses the tile's `summed_words`, and takes the excess out of its rows. These are filled up to
// their stride with their centre, and have GATHER_SLACK after the last.
// False, with the rows spoiled, if there is too much.
bool excess_remove(Excess *excess, IntegerTile *tile, const IntegerBlock *block, int64_t depth);

// Adds the products of the words to the tile's sums, which are those of the whole block.
void excess_add(Excess excess, const IntegerTile *tile);

// How many times as fast as widened ones the input's bytes are likely to be multiplied.
double excess_speed(const ByteWindows *input);
