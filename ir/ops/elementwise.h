// Elementwise operators. Operands broadcast as in NumPy, and share one element type, except pow's
// exponent and select's condition. NaN passes through, also in max, min, relu and clip.
#pragma once

#include "ir/attributes.h"

// Functions of one number. They are operators of their own, and the activations of other operators.
//   round          half to even              clip          min(max(x, alpha), beta)
//   affine         alpha x + beta            leaky_relu    x < 0 ? alpha x : x
//   hard_sigmoid   clip(alpha x + beta, 0, 1)  hard_swish  x clip(x / 6 + 1/2, 0, 1)
//   elu            beta (x < 0 ? alpha (e^x - 1) : x)      silu   x sigmoid(x)
//   scaled_tanh    alpha tanh(beta x)        threshold     x > alpha ? x : 0
//   scaled_hard_swish   alpha hard_swish(x) + beta
// clang-format off
#define UNARY_FUNCTIONS(F, X) \
  F(X, IDENTITY, identity) F(X, ABS, abs) F(X, NEG, neg) F(X, SIGN, sign) \
  F(X, FLOOR, floor) F(X, CEIL, ceil) F(X, ROUND, round) \
  F(X, SQRT, sqrt) F(X, RSQRT, rsqrt) F(X, RECIPROCAL, reciprocal) \
  F(X, EXP, exp) F(X, EXPM1, expm1) F(X, LOG, log) F(X, LOG1P, log1p) F(X, ERF, erf) \
  F(X, SIN, sin) F(X, COS, cos) F(X, TAN, tan) F(X, ASIN, asin) F(X, ACOS, acos) F(X, ATAN, atan) \
  F(X, SINH, sinh) F(X, COSH, cosh) F(X, TANH, tanh) \
  F(X, ASINH, asinh) F(X, ACOSH, acosh) F(X, ATANH, atanh) \
  F(X, RELU, relu) F(X, CLIP, clip) F(X, AFFINE, affine) F(X, LEAKY_RELU, leaky_relu) \
  F(X, SIGMOID, sigmoid) F(X, HARD_SIGMOID, hard_sigmoid) F(X, HARD_SWISH, hard_swish) \
  F(X, ELU, elu) F(X, SILU, silu) F(X, GELU, gelu) F(X, GELU_TANH, gelu_tanh) \
  F(X, SOFTPLUS, softplus) F(X, SOFTSIGN, softsign) F(X, MISH, mish) \
  F(X, SCALED_TANH, scaled_tanh) F(X, THRESHOLD, threshold) \
  F(X, SCALED_HARD_SWISH, scaled_hard_swish)
// clang-format on

#define FUNCTION_ENUMERATOR(X, id, name) FUNCTION_##id,
typedef enum { UNARY_FUNCTIONS(FUNCTION_ENUMERATOR, ) FUNCTION_COUNT } Function;

typedef struct UnaryAttributes {
  double alpha, beta;
} UnaryAttributes;

// Zeroed, it is the identity.
typedef struct Activation {
  Function function;
  double alpha, beta;
} Activation;

typedef struct CastAttributes {
  DType to;
  bool saturate; // a narrow float takes its largest value instead of overflowing
} CastAttributes;

extern const Schema activation_schema;

// div truncates integers, and an integer division by zero gives 0. mod has the divisor's sign, fmod
// the dividend's. prelu(x, slope). not, and, or and xor are logical on bool, bitwise on integers.
// select(condition, if_true, if_false). cast converts as `element_set` does.
// clang-format off
#define UNARY_ROW(X, id, name) X(id, name, unary, 1, 1, 1, unary, TRAIT_ELEMENTWISE)
#define ELEMENTWISE_OPERATORS(X) \
  UNARY_FUNCTIONS(UNARY_ROW, X) \
  X(NOT, not, unary, 1, 1, 1, no, TRAIT_ELEMENTWISE) \
  X(ADD, add, binary, 2, 2, 1, no, TRAIT_ELEMENTWISE | TRAIT_COMMUTATIVE) \
  X(SUB, sub, binary, 2, 2, 1, no, TRAIT_ELEMENTWISE) \
  X(MUL, mul, binary, 2, 2, 1, no, TRAIT_ELEMENTWISE | TRAIT_COMMUTATIVE) \
  X(DIV, div, binary, 2, 2, 1, no, TRAIT_ELEMENTWISE) \
  X(MOD, mod, binary, 2, 2, 1, no, TRAIT_ELEMENTWISE) \
  X(FMOD, fmod, binary, 2, 2, 1, no, TRAIT_ELEMENTWISE) \
  X(POW, pow, binary, 2, 2, 1, no, TRAIT_ELEMENTWISE) \
  X(MAX, max, binary, 2, 2, 1, no, TRAIT_ELEMENTWISE | TRAIT_COMMUTATIVE) \
  X(MIN, min, binary, 2, 2, 1, no, TRAIT_ELEMENTWISE | TRAIT_COMMUTATIVE) \
  X(PRELU, prelu, binary, 2, 2, 1, no, TRAIT_ELEMENTWISE) \
  X(ATAN2, atan2, binary, 2, 2, 1, no, TRAIT_ELEMENTWISE) \
  X(AND, and, binary, 2, 2, 1, no, TRAIT_ELEMENTWISE | TRAIT_COMMUTATIVE) \
  X(OR, or, binary, 2, 2, 1, no, TRAIT_ELEMENTWISE | TRAIT_COMMUTATIVE) \
  X(XOR, xor, binary, 2, 2, 1, no, TRAIT_ELEMENTWISE | TRAIT_COMMUTATIVE) \
  X(SHIFT_LEFT, shift_left, binary, 2, 2, 1, no, TRAIT_ELEMENTWISE) \
  X(SHIFT_RIGHT, shift_right, binary, 2, 2, 1, no, TRAIT_ELEMENTWISE) \
  X(EQUAL, equal, compare, 2, 2, 1, no, TRAIT_ELEMENTWISE | TRAIT_COMMUTATIVE) \
  X(LESS, less, compare, 2, 2, 1, no, TRAIT_ELEMENTWISE) \
  X(LESS_EQUAL, less_equal, compare, 2, 2, 1, no, TRAIT_ELEMENTWISE) \
  X(SELECT, select, select, 3, 3, 1, no, TRAIT_ELEMENTWISE) \
  X(CAST, cast, cast, 1, 1, 1, cast, TRAIT_ELEMENTWISE)
// clang-format on
