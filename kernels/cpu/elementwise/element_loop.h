// Defines an ElementLoop from an expression on single elements.
#pragma once

#include "kernels/cpu/elementwise/elementwise.h"
#include "kernels/cpu/vector/vector.h"

#define UNUSED __attribute__((unused))
#define LOOP_PARAMETERS                                                                            \
  void *target, const void *first, UNUSED const void *second, UNUSED const void *third,            \
      int64_t count

#if defined(__clang__)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

// The compiler turns a loop of this many independent turns into vector code.
#define LOOP_TURNS 32

// Does `statement` for each index `at` below `count`.
#define FOR_EACH_ELEMENT(at, statement)                                                            \
  int64_t done = 0;                                                                                \
  for (; done + LOOP_TURNS <= count; done += LOOP_TURNS) {                                         \
    INDEPENDENT for (int turn = 0; turn < LOOP_TURNS; turn++) {                                    \
      int64_t at = done + turn;                                                                    \
      statement;                                                                                   \
    }                                                                                              \
  }                                                                                                \
  for (int64_t at = done; (at) < count; (at)++)                                                    \
    statement;

// `expression` is of the elements a, b and c. Loads that it does not need are optimised away.
#define LOOP(name, Result, First, Rest, expression)                                                \
  INLINE Result name##_element(const First *first, UNUSED const Rest *second,                      \
                               UNUSED const Rest *third, int64_t i) {                              \
    First a = first[i];                                                                            \
    UNUSED Rest b = second[i];                                                                     \
    UNUSED Rest c = third[i];                                                                      \
    return (Result)(expression);                                                                   \
  }                                                                                                \
  static void name(LOOP_PARAMETERS) {                                                              \
    FOR_EACH_ELEMENT(at, ((Result *)target)[at] = name##_element(first, second, third, at))        \
  }
