// A chain is elementwise operations, compiled to instructions that run on one block of elements
// after another, so that what passes between them stays in the first-level cache.
#pragma once

#include "kernels/cpu/elementwise/activation.h"
#include "kernels/cpu/elementwise/elementwise.h"
#include "runtime/steps/elementwise/broadcast.h"

#define CHAIN_MAX_INPUTS (WALK_ARRAYS - 1)
#define CHAIN_MAX_INSTRUCTIONS 64

// The loop of an operator on dense elements of one type, or NULL.
ElementLoop element_loop(Isa isa, Op op, DType dtype);

// Values are numbered: the inputs, then from CHAIN_MAX_INPUTS on each instruction's result.
typedef struct ChainInstruction {
  ElementLoop loop; // NULL for a curve
  Curve curve;
  Bounds bounds; // in place of the second operand
  bool has_bounds;
  uint8_t operands[3];
  uint8_t size; // of a result element
} ChainInstruction;

// A view that outlives the plan, or else a constant. Neither is set for an instruction's result.
typedef struct ChainInput {
  const View *view;
  const Tensor *constant;
} ChainInput;

// The last instruction gives the result. Start with `Chain chain = {isa}`.
typedef struct Chain {
  Isa isa;
  int input_count, instruction_count;
  bool refused; // something could not be added
  ChainInput inputs[CHAIN_MAX_INPUTS];
  ChainInstruction instructions[CHAIN_MAX_INSTRUCTIONS];
  double nanoseconds; // for each element
} Chain;

// An operand of an operation that is being added.
typedef struct ChainValue {
  DType dtype;
  ChainInput input;
  bool is_scalar; // the input is the constant `scalar`
  double scalar;
  int number;
} ChainValue;

// `value` is what the graph knows of the view, or NULL. A constant needs no view.
ChainValue chain_input(const View *view, const Value *value);

// Adds an elementwise operator, or sets `refused`. `attributes` may be NULL if it has none.
ChainValue chain_add(Chain *chain, Op op, const void *attributes, const ChainValue *operands,
                     int count);

// Makes one instruction of a product, the sum that follows it and any ReLU of that, as in a batch
// norm. Nothing may be added afterwards.
void chain_shorten(Chain *chain);

// A chain laid over its inputs' and result's strides. The inputs broadcast to the result.
typedef struct ChainPlan ChainPlan;

// Sets the step's `private_size`.
ChainPlan *chain_plan(const Chain *chain, Step *step, Arena *arena);

void chain_run(const ChainPlan *plan, const StepContext *context);
