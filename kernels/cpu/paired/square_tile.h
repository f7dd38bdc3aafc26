// The innermost loop of the paired product, for AVX2: three rows by three vectors of columns. Of
// each two steps of depth, with weights b0 and b1, it pairs two rows and multiplies one plainly:
//
//   t = a0 + b1    u = a1 + b0    first  += t u        the first row is a,
//   t += d0        u += d1        second += t u        the second a + d,
//                                 third  += t c1 + u c0    and the third c.
//
// So each weight is loaded once, into an addition, and the adders work as much as the multipliers.
// The last two rows change places from one pair of steps to the next. A turn is eight steps, and in
// its last four the weights and the products are subtracted: with one sign throughout, a0 a1 would
// pile up in the sums of rows that are all positive.
#pragma once

#include "kernels/cpu/paired/fetcher.h"

#define SQUARE 3
// The steps of a turn in which the last two rows have changed places.
#define EXCHANGED_STEPS 0xCC

typedef Vector Square[SQUARE][SQUARE];

// One turn of the three rows.
typedef struct InputTurn {
  Vector first, difference, third;
} InputTurn;

// One turn of the weights.
typedef Vector WeightTurn[LANES][SQUARE];

INLINE InputTurn input_turn(Vector first, Vector second, Vector third) {
  return (InputTurn){first, _mm256_blend_ps(second, third, EXCHANGED_STEPS) - first,
                     _mm256_blend_ps(third, second, EXCHANGED_STEPS)};
}

// A whole structure would be copied through the stack.
INLINE void store_input_turn(InputTurn *target, InputTurn turn) {
  target->first = turn.first;
  target->difference = turn.difference;
  target->third = turn.third;
}

// The terms that belong to a row alone, or to a column alone, are its excess. The sums start at
// minus the two.
typedef struct InputExcess {
  Vector first, second, third;
} InputExcess;

INLINE Vector swap_neighbours(Vector x) {
  return _mm256_permute_ps(x, _MM_SHUFFLE(2, 3, 0, 1));
}

INLINE void add_input_excess(InputExcess *excess, InputTurn turn) {
  Vector second = turn.first + turn.difference;
  excess->first += turn.first * swap_neighbours(turn.first);
  excess->second += second * swap_neighbours(second);
  excess->third += turn.third * swap_neighbours(second);
}

// Minus the excess of each row, and one float more.
INLINE void store_input_excess(float *target, InputExcess excess) {
  Vector once = excess.second / 2;
  Vector last = _mm256_blend_ps(excess.third, once, EXCHANGED_STEPS);
  Vector halves = _mm256_hadd_ps(
      _mm256_hadd_ps(excess.first / 2, _mm256_blend_ps(once, excess.third, EXCHANGED_STEPS)),
      _mm256_hadd_ps(last, last));
  _mm_storeu_ps(target, _mm256_extractf128_ps(halves, 1) - _mm256_castps256_ps128(halves));
}

// Lays out three rows from step `first` on, each times its scale.
static inline void place_input(const float *const *rows, const float *scales, int64_t first,
                               int64_t turns, InputTurn *target, float *target_excess) {
  const float *sources[] = {rows[0] + first, rows[1] + first, rows[2] + first};
  Vector factors[] = {vector_splat(scales[0]), vector_splat(scales[1]), vector_splat(scales[2])};
  InputExcess excess = {0};
  for (int64_t i = 0; i < turns; i++) {
    InputTurn turn = input_turn(vector_load(sources[0] + i * LANES) * factors[0],
                                vector_load(sources[1] + i * LANES) * factors[1],
                                vector_load(sources[2] + i * LANES) * factors[2]);
    store_input_turn(target + i, turn);
    add_input_excess(&excess, turn);
  }
  store_input_excess(target_excess, excess);
}

// Of a vector of columns: the excess in the second and in the third row. `step` is even.
INLINE void add_weight_excess(Vector excess[2], int step, Vector weight, Vector next_weight) {
  excess[step / 2 % 2] += (step < LANES / 2 ? weight : -weight) * next_weight;
}

INLINE void store_weight_excess(Square target, int v, const Vector excess[2]) {
  target[0][v] = excess[0] + excess[1];
  target[1][v] = excess[0];
  target[2][v] = excess[1];
}

#define FOR_EACH_IN_SQUARE(r, v)                                                                   \
  UNROLL for (int r = 0; (r) < SQUARE; (r)++) UNROLL for (int v = 0; (v) < SQUARE; (v)++)

// clang-format off
// t is in registers 0 to 2, and u in 3 to 5. The pointers are offset so that more displacements
// take one byte.
#define FACTOR(row, step) "vbroadcastss " #row "*32+(" #step ")*4(%[input]), %%ymm6\n"
#define WEIGHT(step, v) "(" #step ")*96+" #v "*32-128(%[weights])"
#define JOIN(join, step, x, y, z)                                                                  \
  join " " WEIGHT(step, 0) ", %%ymm6, %%ymm" #x "\n"                                               \
  join " " WEIGHT(step, 1) ", %%ymm6, %%ymm" #y "\n"                                               \
  join " " WEIGHT(step, 2) ", %%ymm6, %%ymm" #z "\n"
#define ADVANCE(x, y, z)                                                                           \
  "vaddps %%ymm" #x ", %%ymm6, %%ymm" #x "\n"                                                      \
  "vaddps %%ymm" #y ", %%ymm6, %%ymm" #y "\n"                                                      \
  "vaddps %%ymm" #z ", %%ymm6, %%ymm" #z "\n"
#define GATHER(gather, row, x, y, z, p, q, r)                                                      \
  gather " %%ymm" #x ", %%ymm" #p ", %[sum" #row "0]\n"                                            \
  gather " %%ymm" #y ", %%ymm" #q ", %[sum" #row "1]\n"                                            \
  gather " %%ymm" #z ", %%ymm" #r ", %[sum" #row "2]\n"
// t is already made. `next` makes that of the following pair.
#define TWO_STEPS(step, second, third, join, gather, next)                                         \
  FACTOR(0, step + 1) JOIN(join, step, 3, 4, 5)                                                    \
  GATHER(gather, 0, 0, 1, 2, 3, 4, 5)                                                              \
  FACTOR(1, step) ADVANCE(0, 1, 2)                                                                 \
  FACTOR(2, step + 1) GATHER(gather, third, 0, 1, 2, 6, 6, 6)                                      \
  FACTOR(1, step + 1) ADVANCE(3, 4, 5)                                                             \
  GATHER(gather, second, 0, 1, 2, 3, 4, 5)                                                         \
  next                                                                                             \
  FACTOR(2, step) GATHER(gather, third, 3, 4, 5, 6, 6, 6)
#define START(join, row, step, weight_step) FACTOR(row, step) JOIN(join, weight_step, 0, 1, 2)
#define SQUARE_SUMS(row)                                                                           \
  [sum##row##0] "+x"(sums[row][0]), [sum##row##1] "+x"(sums[row][1]),                              \
  [sum##row##2] "+x"(sums[row][2])

// It needs all sixteen registers and nearly every load slot, and most other orders are a tenth
// slower. It reads, but does not use, the turn after the last of both operands.
INLINE void square_multiply(Square sums, const InputTurn *input, const float *input_excess,
                            const WeightTurn *weights, const Square weight_excess, int64_t turns,
                            Fetcher *fetcher) {
  FOR_EACH_IN_SQUARE(r, v) {
    sums[r][v] = input_excess[r] - weight_excess[r][v];
  }
  const char *cursor = (const char *)weights + 128;
  __asm__(START("vaddps", 0, 0, 1)
          ".p2align 6\n"
          "1:\n"
          FETCH_AHEAD
          TWO_STEPS(0, 1, 2, "vaddps", "vfmadd231ps", START("vaddps", 0, 2, 3))
          TWO_STEPS(2, 2, 1, "vaddps", "vfmadd231ps", START("vsubps", 0, 4, 5))
          TWO_STEPS(4, 1, 2, "vsubps", "vfnmadd231ps", START("vsubps", 0, 6, 7))
          TWO_STEPS(6, 2, 1, "vsubps", "vfnmadd231ps", START("vaddps", 3, 0, 9))
          "add $96, %[input]\n"
          "add $768, %[weights]\n"
          "cmp %[end], %[input]\n"
          "jb 1b\n"
          : SQUARE_SUMS(0), SQUARE_SUMS(1), SQUARE_SUMS(2), [input] "+&r"(input),
            [weights] "+&r"(cursor), [ahead] "+&r"(fetcher->address)
          : [end] "r"(input + turns), [step] "r"(fetcher->step)
          : "cc", "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6");
}
// clang-format on
