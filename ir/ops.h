// The operator table. Each family lists its rows, attributes and meanings in ir/ops/.
//
// A row is X(ID, name, rule, required, most, results, schema, traits):
//   rule      names the shape rule `infer_<rule>` and the reference function `evaluate_<rule>`
//   required  operands that must be present; the rest, up to `most`, may be NULL
//   most, results   a count, or VARIADIC
//   schema    names `<schema>_schema`, which lists the attributes; `no` has none
// Operands that hold shapes, axes or indices may be of any integer type.
#pragma once

#include "ir/ops/audio.h"
#include "ir/ops/control.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/indexing.h"
#include "ir/ops/integer.h"
#include "ir/ops/integer_lstm.h"
#include "ir/ops/linear.h"
#include "ir/ops/movement.h"
#include "ir/ops/numeric.h"
#include "ir/ops/quantize.h"
#include "ir/ops/recurrent.h"
#include "ir/ops/reduce.h"
#include "ir/ops/vision.h"
#include "ir/ops/window.h"
#include "support/numbers.h"

// clang-format off
#define OPERATORS(X) \
  AUDIO_OPERATORS(X) \
  CONTROL_OPERATORS(X) \
  ELEMENTWISE_OPERATORS(X) \
  INDEXING_OPERATORS(X) \
  INTEGER_OPERATORS(X) \
  INTEGER_LSTM_OPERATORS(X) \
  LINEAR_OPERATORS(X) \
  MOVEMENT_OPERATORS(X) \
  NUMERIC_OPERATORS(X) \
  QUANTIZE_OPERATORS(X) \
  RECURRENT_OPERATORS(X) \
  REDUCE_OPERATORS(X) \
  VISION_OPERATORS(X) \
  WINDOW_OPERATORS(X)
// clang-format on

#define OP_ENUMERATOR(id, ...) OP_##id,
typedef enum { OPERATORS(OP_ENUMERATOR) OP_COUNT } Op;

#define DECLARE_SCHEMA(id, name, rule, required, most, results, schema, traits)                    \
  extern const Schema schema##_schema;
OPERATORS(DECLARE_SCHEMA)

#define VARIADIC (-1)

enum {
  // Each result element depends on the operands' elements at its position, after broadcasting.
  TRAIT_ELEMENTWISE = BIT(0),
  TRAIT_COMMUTATIVE = BIT(1),
  // Commutes with a transpose of its broadcast operands and results, once its AXIS and AXES fields
  // are renumbered.
  TRAIT_PERMUTABLE = BIT(2),
  // The result is the first operand's elements, in order, under another shape.
  TRAIT_RESHAPES = BIT(3),
  // Never folded, merged or hoisted.
  TRAIT_IMPURE = BIT(4),
  // The reference function creates the results: their shapes depend on data, or they are not
  // tensors. Only such operators take lists and optionals.
  TRAIT_DYNAMIC = BIT(5),
  // Reads the types of its operands, and not their elements.
  TRAIT_READS_TYPE = BIT(6),
  // Not folded by the builder, although its operands are constant.
  TRAIT_KEPT = BIT(7),
};

// The shape rule reads the elements of this operand. Given them, and static types, the rule of an
// operator that is not dynamic must give static results.
#define SHAPE_OPERAND(index) BIT(16 + (index))

typedef struct Inference Inference;

typedef struct OpInfo {
  const char *name; // stable: text IR and model.bin use it
  Status (*infer)(Inference *);
  int required_operands, most_operands, results;
  const Schema *schema;
  unsigned traits;
} OpInfo;

const OpInfo *op_info(Op op);
const char *op_name(Op op);
// OP_COUNT if there is no such operator.
Op op_from_name(const char *name);

static inline bool op_has(Op op, unsigned trait) {
  return op_info(op)->traits & trait;
}

static inline bool op_reads_shape_from(Op op, int operand) {
  return operand < 16 && op_has(op, SHAPE_OPERAND(operand));
}
