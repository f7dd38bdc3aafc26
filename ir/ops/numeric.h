// Numerical routines that other operators cannot reasonably express.
#pragma once

#include "ir/attributes.h"
#include "support/numbers.h"

// dft(x [..., N, 1 or 2]) is the discrete Fourier transform [..., N, 2] of N real or complex
// numbers, for any N. The inverse divides by N.
typedef struct DftAttributes {
  bool inverse;
} DftAttributes;

// A real signal's first and middle bins are real, and where negative their phase is pi. Exporters
// spell atan2 with a test for a positive imaginary part, and so would make it -pi for a zero, and
// either for rounding noise. Turning these bins by less than any rounding error settles it.
#define REAL_BIN_ANGLE (-0x1p-60)

// random(shape) is uniform in [0, 1), or standard normal. The numbers follow from `seed` and from
// all that the session has drawn before. With `twister`, a session's first uniform numbers are
// those of MT19937 for that seed.
typedef struct RandomAttributes {
  DType dtype;
  bool normal;
  int64_t seed;
  bool twister;
} RandomAttributes;

// The state from which one evaluation draws. This moves the session's on.
static inline uint64_t random_start(const RandomAttributes *random, uint64_t *session) {
  uint64_t seed = (uint64_t)random->seed;
  return random_bits(session) ^ random_bits(&seed);
}

// determinant(x [..., N, N]) is [...].
// log_accumulate(x) is the logarithm of the running sum of exp(x) along `axis`.
// clang-format off
#define NUMERIC_OPERATORS(X) \
  X(DFT, dft, dft, 1, 1, 1, dft, 0) \
  X(DETERMINANT, determinant, determinant, 1, 1, 1, no, 0) \
  X(LOG_ACCUMULATE, log_accumulate, log_accumulate, 1, 1, 1, axis, TRAIT_PERMUTABLE) \
  X(RANDOM, random, random, 1, 1, 1, random, TRAIT_IMPURE | SHAPE_OPERAND(0))
// clang-format on
