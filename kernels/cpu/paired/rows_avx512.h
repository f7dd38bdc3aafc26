// The innermost loop of the row-paired product, for AVX-512: seven or eight rows by two panels. A
// turn is sixteen steps of depth, and the input is [turn][row][step]. The first ten steps are five
// pairs, and each runs beside one of the other six, which are plain. Pairs add
// (a0 + b1) (a1 + b0) and subtract (a0 - b1) (a1 - b0) by turns.
#pragma once

#include "kernels/cpu/matrix/tile.h"
#include "kernels/cpu/paired/fetcher.h"
#include "kernels/cpu/vector/quad.h"

#define SHORT_TILE 7
#define TALL_TILE 8
#define TURN_PAIRS 5
// The cache lines of each panel that a turn fetches.
#define TURN_FETCHES 3

#define MULTIPLICATIONS (1 - (double)TURN_PAIRS / LANES)
#define TILE_TIME 0.73

typedef Vector RowSums[TALL_TILE][2];

#define WHOLE_QUAD(quad) QUAD_PLACES(quad, 0, 1, 2, 3)
#define QUAD_ORDER(a, b, c, d) WHOLE_QUAD(a), WHOLE_QUAD(b), WHOLE_QUAD(c), WHOLE_QUAD(d)

// The sums of four vectors, in each quad.
INLINE Vector sum_rows(const Vector parts[4]) {
  Vector low = VECTOR_SHUFFLE_QUADS(parts[0], parts[1], 0, 4, 1, 5) +
               VECTOR_SHUFFLE_QUADS(parts[0], parts[1], 2, 6, 3, 7);
  Vector high = VECTOR_SHUFFLE_QUADS(parts[2], parts[3], 0, 4, 1, 5) +
                VECTOR_SHUFFLE_QUADS(parts[2], parts[3], 2, 6, 3, 7);
  Vector sums =
      VECTOR_SHUFFLE_QUADS(low, high, 0, 1, 4, 5) + VECTOR_SHUFFLE_QUADS(low, high, 2, 3, 6, 7);
  sums += (Vector)SHUFFLE(IntVector, sums, sums, QUAD_ORDER(2, 3, 0, 1));
  return sums + (Vector)SHUFFLE(IntVector, sums, sums, QUAD_ORDER(1, 0, 3, 2));
}

// Minus the terms that belong to each of four rows alone, from the products of its steps with the
// odd ones. Both sides have the same.
INLINE Vector input_excess(const Vector neighbours[4], int side) {
  (void)side;
  Vector signs = {-1, 0, 1, 0, -1, 0, 1, 0, -1};
  return sum_rows((Vector[]){neighbours[0] * signs, neighbours[1] * signs, neighbours[2] * signs,
                             neighbours[3] * signs});
}

// The terms that belong to a vector of columns alone, in one turn.
INLINE Vector weight_excess(const Vector turn[LANES], int side) {
  (void)side;
  return (turn[0] * turn[1] - turn[2] * turn[3]) + (turn[4] * turn[5] - turn[6] * turn[7]) +
         turn[8] * turn[9];
}

// As with `add_product`, this keeps the order in which the loop is written.
INLINE Vector held(Vector value) {
  PIN(value);
  return value;
}

INLINE Vector add_pair(Vector sum, Vector a0, Vector a1, Vector b0, Vector b1, bool subtracts) {
  return subtracts ? add_product(sum, held(a0 - b1), held(b0 - a1))
                   : add_product(sum, held(a0 + b1), held(a1 + b0));
}

// A pair, unless it is past the last, and a plain step.
INLINE void add_steps(int height, RowSums sums, const Vector *input, const Vector (*weights)[2],
                      int pair) {
  int plain = 2 * TURN_PAIRS + pair;
  Vector first[2], second[2], third[2];
  UNROLL
  for (int side = 0; side < 2; side++) {
    if (pair < TURN_PAIRS) {
      first[side] = held(weights[2 * pair][side]);
      second[side] = held(weights[2 * pair + 1][side]);
    }
    third[side] = held(weights[plain][side]);
  }
  UNROLL
  for (int r = 0; r < height; r++) {
    const float *row = (const float *)(input + r);
    Vector factor = held(vector_splat(row[plain]));
    UNROLL
    for (int side = 0; side < 2; side++) {
      sums[r][side] = add_product(sums[r][side], factor, third[side]);
      if (pair < TURN_PAIRS)
        sums[r][side] =
            add_pair(sums[r][side], vector_splat(row[2 * pair]), vector_splat(row[2 * pair + 1]),
                     first[side], second[side], pair % 2);
    }
  }
}

INLINE void accumulate_rows(int height, RowSums sums, const Vector *input,
                            const Vector (*weights)[2], int64_t turns, Fetcher *fetcher) {
  for (int64_t turn = 0; turn < turns; turn++, input += height, weights += LANES) {
    UNROLL
    for (int pair = 0; pair < LANES - 2 * TURN_PAIRS; pair++) {
      __builtin_prefetch((const void *)(fetcher->address + pair % 2 * fetcher->panel), 0, 2);
      fetcher->address += pair % 2 * fetcher->step;
      add_steps(height, sums, input, weights, pair);
    }
  }
}
