#include "passes/loops/index.h"

#include "ir/infer.h"
#include "passes/common/pieces.h"
#include "passes/common/query.h"

// Index arithmetic is short; the limit keeps the search so on any graph.
#define MOST_DEPTH 12

typedef struct {
  const Graph *body;
  int depth;
} Search;

static bool evaluate(Search search, const Value *value, int64_t element, LoopIndex *index);

// Of an elementwise node, whose operands have one element or as many as its result.
static bool evaluate_operand(Search search, const Node *node, int operand, int64_t element,
                             LoopIndex *index) {
  Dim count = type_count(&node->operands[operand]->type);
  return (count == 1 || count == type_count(&node->results[0]->type)) &&
         evaluate(search, node->operands[operand], count == 1 ? 0 : element, index);
}

static bool evaluate_concat(Search search, const Node *node, int64_t element, LoopIndex *index) {
  for (int i = 0; i < node->operand_count && node->results[0]->type.rank == 1; i++) {
    Dim count = type_count(&node->operands[i]->type);
    if (element < count)
      return evaluate(search, node->operands[i], element, index);
    element -= count;
  }
  return false;
}

// A comparison is known only where it comes out the same in every iteration.
static bool combine(Op op, LoopIndex a, LoopIndex b, LoopIndex *index) {
  if (op == OP_ADD || op == OP_SUB) {
    index->advances = a.advances || b.advances;
    return !(b.advances && (a.advances || op == OP_SUB)) &&
           !(op == OP_ADD ? __builtin_add_overflow(a.offset, b.offset, &index->offset)
                          : __builtin_sub_overflow(a.offset, b.offset, &index->offset));
  }
  *index = (LoopIndex){.offset = op == OP_LESS ? a.offset < b.offset : a.offset == b.offset};
  return !b.advances &&
         (!a.advances || (op == OP_LESS ? a.offset >= b.offset : a.offset > b.offset));
}

static bool evaluate_node(Search search, const Node *node, int64_t element, LoopIndex *index) {
  LoopIndex a;
  LoopIndex b;
  Piece piece;
  switch (node->op) {
  case OP_CAST:
    return evaluate(search, node->operands[0], element, index) &&
           dtype_bits(node->results[0]->type.dtype) >= 32 &&
           index->offset >= dtype_lowest(node->results[0]->type.dtype) &&
           index->offset <= dtype_highest(node->results[0]->type.dtype);
  case OP_CONCAT:
    return evaluate_concat(search, node, element, index);
  case OP_SLICE:
    return node->results[0]->type.rank == 1 && value_as_piece(NULL, node->results[0], &piece) &&
           evaluate(search, piece.whole, piece.start + element, index);
  case OP_SELECT:
    return evaluate_operand(search, node, 0, element, &a) &&
           evaluate_operand(search, node, a.offset ? 1 : 2, element, index);
  case OP_ADD:
  case OP_SUB:
  case OP_LESS:
  case OP_EQUAL:
    return evaluate_operand(search, node, 0, element, &a) &&
           evaluate_operand(search, node, 1, element, &b) && combine(node->op, a, b, index) &&
           index->offset >= dtype_lowest(node->results[0]->type.dtype) &&
           index->offset <= dtype_highest(node->results[0]->type.dtype);
  default:
    return op_has(node->op, TRAIT_RESHAPES) && evaluate(search, node->operands[0], element, index);
  }
}

static bool evaluate(Search search, const Value *value, int64_t element, LoopIndex *index) {
  DType dtype = value->type.dtype;
  if (!type_is_static(&value->type) || element >= type_count(&value->type) ||
      (dtype_class(dtype) != CLASS_SIGNED && dtype != DTYPE_BOOL))
    return false;
  Fact fact = fact_of_value(value);
  *index = (LoopIndex){.offset = fact_element(&fact, element)};
  if (dim_is_known(index->offset))
    return true;
  *index = (LoopIndex){.advances = true};
  if (value == search.body->parameters[0])
    return true;
  return value->node && ++search.depth < MOST_DEPTH &&
         evaluate_node(search, value->node, element, index);
}

bool loop_index(const Graph *body, const Value *value, int64_t element, LoopIndex *index) {
  return evaluate((Search){body}, value, element, index);
}

bool is_iteration_plus(const Graph *body, const Value *value, int64_t offset) {
  LoopIndex index;
  return type_count(&value->type) == 1 && loop_index(body, value, 0, &index) && index.advances &&
         index.offset == offset;
}

bool is_counted_loop(const Node *node) {
  if (node->op != OP_LOOP || !node->operands[LOOP_COUNT])
    return false;
  const Value *condition = node->operands[LOOP_CONDITION];
  return (!condition || is_filled_with(condition, 1)) &&
         is_filled_with(node->regions[0]->yield->operands[0], 1);
}

// A number, a symbol or unknown.
static Dim count_of(const Node *loop) {
  Fact count = fact_of_value(loop->operands[LOOP_COUNT]);
  return type_count(count.type) == 1 ? fact_element(&count, 0) : DIM_UNKNOWN;
}

bool loop_runs(const Node *loop, Dim dim) {
  return dim_same(count_of(loop), dim);
}

Value *build_plain_integer(Builder *builder, Value *value) {
  if (value->type.rank != 0)
    value = build_reshape(builder, value, (Ints){0});
  return build_cast(builder, value, DTYPE_I64);
}

Value *build_iteration_count(Builder *builder, const Node *loop) {
  Value *count = build_plain_integer(builder, loop->operands[LOOP_COUNT]);
  return dim_is_symbol(count_of(loop)) ? count : build_with_scalar(builder, OP_MAX, count, 0);
}
