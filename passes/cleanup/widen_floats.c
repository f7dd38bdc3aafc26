// Computes f16 and bf16 arithmetic in f32, which every later pass and kernel knows:
//
//   %0 = matmul(%x: f16, %w: f16)        %0 = matmul(cast(%x) to f32, %w: f32)
//   %y = relu(%0)                   ->   %y = cast(relu(%0)) to f16
//
// Values are still rounded where the model casts them, at its outputs and those of a region, and
// before an operator whose result jumps, such as a comparison. With strict maths every result is.
// Movement is widened only between widened operators, so that tables and caches stay narrow.
#include "interp/fold.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"
#include "support/map.h"

typedef struct {
  Map wide; // by the id of a narrow value: what it was rounded from, or a constant's f32 copy
  bool rounds_always;
} Widening;

static bool is_half(const Value *value) {
  return value && type_is_tensor(&value->type) &&
         (value->type.dtype == DTYPE_F16 || value->type.dtype == DTYPE_BF16);
}

static void **wide_form(Widening *widening, const Value *value) {
  return map_slot(&widening->wide, &value->id, sizeof value->id);
}

#define OP_CASE(id, ...) case OP_##id:

static bool only_moves(Op op) {
  switch (op) {
    MOVEMENT_OPERATORS(OP_CASE)
  case OP_GATHER:
  case OP_GATHER_ELEMENTS:
  case OP_GATHER_ND:
    return true;
  default:
    return false;
  }
}

static bool jumps(const Node *node) {
  switch (node->op) {
  case OP_CAST:
    return !dtype_is_float(node->results[0]->type.dtype);
  case OP_EQUAL:
  case OP_LESS:
  case OP_LESS_EQUAL:
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUND:
  case OP_SIGN:
  case OP_MOD:
  case OP_FMOD:
    return true;
  default:
    return false;
  }
}

// The narrow type that the node works in, or DTYPE_NONE if it is to stay as it is.
static DType narrow_type(Widening *widening, const Node *node) {
  Op op = node->op;
  if (op_has(op, TRAIT_DYNAMIC | TRAIT_IMPURE) || op == OP_BITCAST || op == OP_RANGE ||
      op == OP_QUANTIZE)
    return DTYPE_NONE;
  bool follows_operands = only_moves(op) || op == OP_CAST;
  DType narrow = DTYPE_NONE;
  for (int i = 0; i < node->operand_count; i++) {
    const Value *operand = node->operands[i];
    if (!is_half(operand) || (follows_operands && operand->constant))
      continue;
    if (follows_operands && !*wide_form(widening, operand))
      return DTYPE_NONE;
    narrow = operand->type.dtype;
  }
  if (op == OP_DEQUANTIZE || (narrow && op != OP_CAST && is_half(node->results[0])))
    return is_half(node->results[0]) ? node->results[0]->type.dtype : DTYPE_NONE;
  return op == OP_CAST && jumps(node) ? DTYPE_NONE : narrow;
}

static Value *widen(Widening *widening, Builder *builder, const Node *user, Value *value) {
  if (!is_half(value))
    return value;
  void **wide = wide_form(widening, value);
  if (value->constant && !*wide)
    *wide = build_cast(builder, value, DTYPE_F32);
  return *wide && (value->constant || !jumps(user)) ? *wide : build_cast(builder, value, DTYPE_F32);
}

static Status widen_node(Widening *widening, Node *node) {
  Builder builder = builder_before(node, fold_node);
  Arena *arena = widening->wide.arena;
  Value **operands = ARENA_ARRAY(arena, Value *, (size_t)node->operand_count);
  Value **results = ARENA_ARRAY(arena, Value *, (size_t)node->result_count);
  for (int i = 0; i < node->operand_count; i++)
    operands[i] = widen(widening, &builder, node, node->operands[i]);
  QuantizeAttributes dequantize;
  const void *attributes = node->attributes;
  if (node->op == OP_DEQUANTIZE) {
    dequantize = *(const QuantizeAttributes *)attributes;
    dequantize.to = DTYPE_F32;
    attributes = &dequantize;
  }
  build_node(&builder, node->op, attributes, operands, node->operand_count, results,
             node->result_count);
  for (int i = 0; i < node->result_count && !builder.error; i++) {
    Value *wide = results[i];
    results[i] = build_cast(&builder, wide, node->results[i]->type.dtype);
    if (results[i] != wide && !widening->rounds_always && !results[i]->constant)
      *wide_form(widening, results[i]) = wide;
  }
  TRY(builder_finish(&builder));
  replace_results(node, results);
  node_remove(node);
  return STATUS_OK;
}

static Status widen_graph(Widening *widening, Graph *graph) {
  FOR_EACH_NODE(node, graph) {
    int taken = taken_branch(node);
    for (int i = 0; i < node->region_count && node->op != OP_FUSION; i++)
      if (taken < 0 || taken == i)
        TRY(widen_graph(widening, node->regions[i]));
    if (narrow_type(widening, node))
      TRY(widen_node(widening, node));
  }
  return STATUS_OK;
}

Status widen_floats(Module *module, const PassOptions *options) {
  Widening widening = {{arena_create(module->arena)}, options->math == MATH_STRICT};
  Status status = widen_graph(&widening, module->graph);
  arena_destroy(widening.wide.arena);
  return status;
}
