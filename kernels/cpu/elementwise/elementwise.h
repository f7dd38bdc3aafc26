// Loops over dense runs of elements, one for each elementwise operation and type.
#pragma once

#include "kernels/cpu/isa.h"

#include <stddef.h>
#include <stdint.h>

// A bool is a byte, and any but 0 is true.
// clang-format off
#define NUMBER_TYPES(X) \
  X(F32) X(F64) X(I32) X(I64) X(F16) X(BF16) X(U8) X(I8) X(U16) X(I16) X(U32) X(BOOL)
// clang-format on

#define NUMBER_ENUMERATOR(id) NUMBER_##id,
typedef enum { NUMBER_TYPES(NUMBER_ENUMERATOR) NUMBER_COUNT } Number;

// Each means what the operator of its name does (ir/ops/elementwise.h).
// clang-format off
#define OPERATIONS(X) \
  X(ADD) X(SUB) X(MUL) X(DIV) X(MOD) X(POW) X(MAX) X(MIN) X(PRELU) X(ATAN2) X(ABS) X(NEG) \
  X(AND) X(OR) X(XOR) X(NOT) X(EQUAL) X(LESS) X(LESS_EQUAL) X(SELECT) \
  X(FMOD) X(SHIFT_LEFT) X(SHIFT_RIGHT) X(SQRT) X(CLIP) X(EXP) X(SIGMOID) X(TANH)
// clang-format on

#define OPERATION_ENUMERATOR(id) OPERATION_##id,
typedef enum { OPERATIONS(OPERATION_ENUMERATOR) OPERATION_COUNT } Operation;

// `target` may be an operand whose elements are of its size. Operands that the operation does not
// have repeat the last one that it has.
typedef void (*ElementLoop)(void *target, const void *a, const void *b, const void *c,
                            int64_t count);

// The second operand of a clip: its lower and upper bound.
typedef union Bounds {
  int64_t whole[2];
  double real[2];
} Bounds;

// Elements that are not dense. Strides are in elements, and may be 0.
typedef struct Patch {
  int64_t rows, columns;
  int64_t row_stride, column_stride;
} Patch;

typedef struct ElementwiseKernels {
  // By the type of the last operand; NULL where there is no loop.
  ElementLoop operations[NUMBER_COUNT][OPERATION_COUNT];
  // For f32: a * b + c with both results rounded, and a ReLU of the same.
  ElementLoop multiply_add, multiply_add_relu;
  // Elements are of 1, 2, 4 or 8 bytes. `gather` may write up to 64 bytes too many.
  void (*gather)(void *dense, const void *source, const Patch *patch, size_t size);
  void (*scatter)(void *target, const void *dense, const Patch *patch, size_t size);
} ElementwiseKernels;

ISA_DECLARE(ElementwiseKernels, elementwise_kernels);

// f32, f64, i32 and i64 convert to each other and to bool. Each other type converts to and from the
// narrowest of those that holds it.
typedef struct CastKernels {
  ElementLoop loops[NUMBER_COUNT][NUMBER_COUNT]; // from, to; NULL where there is no loop
} CastKernels;

ISA_DECLARE(CastKernels, cast_kernels);
