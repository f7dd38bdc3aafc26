// The interpolation points of the Cook-Toom kernels. A transform of `size` points takes 0 if the
// size is even, then (size - 1) / 2 pairs p, -p, then infinity. Pairs halve the work of the
// transforms; each size's values were found by minimising how much it amplifies rounding errors.
#pragma once

#define WINOGRAD_MOST_POINTS 15
#define WINOGRAD_MOST_PAIRS 7

// clang-format off
static const double winograd_pairs[WINOGRAD_MOST_POINTS + 1][WINOGRAD_MOST_PAIRS] = {
    [3] = {1},
    [4] = {1},
    [5] = {0.375, 1.25},
    [6] = {0.625, 1.5},
    [7] = {0.28125, 0.84375, 1.75},
    [8] = {0.5, 1, 2},
    [9] = {0.234375, 0.671875, 1.125, 2.1875},
    [10] = {0.421875, 0.8125, 1.25, 2.375},
    [11] = {0.1875, 0.5625, 0.90625, 1.34375, 2.625},
    [12] = {0.359375, 0.6875, 1, 1.453125, 2.8125},
    [13] = {0.171875, 0.5, 0.78125, 1.078125, 1.5625, 3},
    [14] = {0.3125, 0.609375, 0.875, 1.15625, 1.65625, 3.25},
    [15] = {0.15625, 0.4375, 0.703125, 0.9375, 1.21875, 1.75, 3.375},
};
// clang-format on

// The finite point at `index`, which is below size - 1.
static inline double winograd_point(int size, int index) {
  index -= size % 2 == 0;
  return index < 0   ? 0
         : index % 2 ? -winograd_pairs[size][index / 2]
                     : winograd_pairs[size][index / 2];
}
