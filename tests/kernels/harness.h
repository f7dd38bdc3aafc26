// Checks kernels against the interpreter. A test builds one node on random operands:
//
//   KERNEL_TEST(pool, max_2d, 40) {
//     Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, 1, pick(trial, 3, 9), 7, 5), -1, 1);
//     Value *y = BUILD(trial->builder, OP_MAX_POOL, &(PoolAttributes){INTS(3, 3)}, x);
//     CHECK(trial, y, .kind = "pool");
//   }
//
// CHECK packs the weights as the compiler would, and runs the node's step on every instruction set,
// on one thread and on three, over views with random strides between guard pages.
// Work below some tens of microseconds is not shared out, so give each family a few large cases.
//
//   kernel_tests [FAMILY[/NAME[/ROUND]]]...
#pragma once

#include "ir/builder.h"
#include "passes/passes.h"
#include "runtime/step.h"

typedef struct TrialInput {
  Value *value;
  Tensor *tensor;
  unsigned repeated_axes;
} TrialInput;

// One round of a test, with a module and a seed of its own.
typedef struct Trial {
  int round;
  Arena *arena;
  Module *module;
  Builder *builder;
  PassOptions options; // for the choice of packings
  uint64_t seed;
  ARRAY(TrialInput) inputs;
  bool checked;
  Status failure;
} Trial;

typedef struct KernelTest {
  const char *family, *name;
  int rounds;
  void (*body)(Trial *trial);
  struct KernelTest *next;
} KernelTest;

void kernel_test_register(KernelTest *test);

#define KERNEL_TEST(family, name, rounds)                                                          \
  static void family##_##name##_body(Trial *trial);                                                \
  __attribute__((constructor)) static void family##_##name##_register(void) {                      \
    static KernelTest test = {#family, #name, rounds, family##_##name##_body};                     \
    kernel_test_register(&test);                                                                   \
  }                                                                                                \
  static void family##_##name##_body(Trial *trial)

// From `low` to `high`, both included.
int64_t pick(Trial *trial, int64_t low, int64_t high);
int64_t pick_from(Trial *trial, Ints choices);
#define PICK_FROM(trial, ...) pick_from(trial, INTS(__VA_ARGS__))
// A shape of `rank` dimensions from 1 to `largest`.
Type pick_type(Trial *trial, DType dtype, int rank, int64_t largest);

// Operands whose elements are uniform in [low, high).
Value *trial_input(Trial *trial, Type type, double low, double high);
Value *trial_constant(Trial *trial, Type type, double low, double high);
// The elements of either, for the test to change.
Tensor *trial_tensor(const Trial *trial, const Value *value);
// Makes an input constant along an axis, which gets a stride of 0 where the kernel allows it.
void trial_repeat(Trial *trial, const Value *input, int axis);

typedef struct Expectation {
  const char *kind;           // the name of the kind that must accept the node; NULL if none may
  const char *variant;        // if set, the step's variant must contain it
  const char *shared_variant; // the same, once it is bound for several threads
  const StepKind *forced;     // if set, this kind runs the node, and none is asked
  // An element may be off by the sum of these. NaN and infinity must always match.
  double tolerance; // times the largest finite magnitude in its result
  double relative;  // times its own magnitude
  double absolute;
  const char *error; // if set, interpreter and step must fail with a message that contains it
} Expectation;

// Checks every result of the node that defines `result`. Its operands are inputs or constants.
// Call it once in a round.
void trial_check(Trial *trial, const Value *result, Expectation expectation);
#define CHECK(trial, result, ...) trial_check(trial, result, (Expectation){__VA_ARGS__})

// For a test that makes its own comparisons: fails the round unless `holds`.
void trial_expect(Trial *trial, bool holds, const char *format, ...) PRINTF_LIKE(3);
