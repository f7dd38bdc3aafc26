// What the steps of integer_matmul and integer_conv share with each other and with the compiler.
#pragma once

#include "kernels/cpu/integer/integer.h"
#include "runtime/steps/conv/windows.h"
#include "runtime/steps/matrix/linear.h"
#include "runtime/steps/matrix/weights.h"

// Bytes are dear to move from core to core, so all steps share out their rows if each thread gets
// this many, and otherwise their columns.
#define FEWEST_OWN_ROWS 96L

// True if the depthwise step takes the node, whose weights then stay plain.
bool integer_is_depthwise(const Node *node, const Type *weights);

Packing integer_packing(const Node *node, const Type *weights, AxisOrder order);

// For each matrix of an integer_lstm.
#define INTEGER_LSTM_MATRICES                                                                      \
  (BIT(INTEGER_LSTM_WEIGHTS) | BIT(INTEGER_LSTM_HIDDEN_WEIGHTS) | BIT(INTEGER_LSTM_PROJECTION))
Packing integer_lstm_packing(const Type *weights);

// True if the kernels have the step's geometry and epilogue, and what they read at bind is
// constant.
bool integer_linear_accepts(const Step *step);

void integer_bind_scales(IntegerEpilogue *epilogue, const double *given, int64_t columns,
                         bool is_fixed, Arena *arena);

typedef struct IntegerLinear {
  ConvShape shape;
  ByteWindows windows;
  int64_t input_extent;
  IntegerEpilogue epilogue;
  Linear floats;
  bool uses_amx;
} IntegerLinear;

void integer_linear_bind(IntegerLinear *linear, Step *step, Arena *arena);

// One run of a step whose state starts with an IntegerLinear.
typedef struct IntegerRun {
  const Step *step;
  const StepContext *context;
  ByteWindows windows;
  IntegerEpilogue epilogue;
} IntegerRun;

IntegerRun integer_linear_run(const Step *step, const StepContext *context);

// With an empty block. `column` and `next` count the columns of the packed weights.
IntegerProduct integer_linear_product(const IntegerRun *run, int64_t column, int64_t next);

// Does some lines of one image of a depthwise step, which are counted over all images.
void integer_depthwise_lines(const IntegerRun *run, Span lines, void *scratch);
