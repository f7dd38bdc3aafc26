#include "codegen/expand.h"

#include "interp/fold.h"
#include "passes/common/rewrite.h"

enum { MOST_NODES = 64 };

// Notes the dequantize nodes on the way, and gives up after MOST_NODES.
static bool is_constant_expression(const Value *value, int *nodes, Quantized *source) {
  if (!value || value->constant)
    return !value || !value->constant->packing;
  const Node *node = value->node;
  if (!node || ++*nodes > MOST_NODES || op_has(node->op, TRAIT_DYNAMIC | TRAIT_IMPURE))
    return false;
  if (node->op == OP_DEQUANTIZE) {
    const QuantizeAttributes *attributes = node->attributes;
    source->bits = (int)max_int(source->bits, dtype_bits(node->operands[0]->type.dtype));
    source->block_size = max_int(source->block_size, attributes->block_size);
  }
  for (int i = 0; i < node->operand_count; i++)
    if (!is_constant_expression(node->operands[i], nodes, source))
      return false;
  return true;
}

// Evaluates a copy of each node, so that other users of its parts keep their small form.
static Value *evaluate(Value *value, Arena *scratch) {
  if (!value || value->constant)
    return value;
  Node *node = value->node;
  Value **operands = ARENA_ARRAY(scratch, Value *, (size_t)node->operand_count);
  Value **results = ARENA_ARRAY(scratch, Value *, (size_t)node->result_count);
  for (int i = 0; i < node->operand_count; i++) {
    operands[i] = evaluate(node->operands[i], scratch);
    if (node->operands[i] && !operands[i])
      return NULL;
  }
  Builder builder = builder_before(node, fold_node_always);
  build_node(&builder, node->op, node->attributes, operands, node->operand_count, results,
             node->result_count);
  Value *result = results[value->index];
  remove_if_unused(result->node);
  return result->constant ? result : NULL;
}

Value *expand_quantized(Value *weights, Quantized *source) {
  int nodes = 0;
  *source = (Quantized){0};
  if (!is_constant_expression(weights, &nodes, source) || !source->bits)
    return NULL;
  Node *node = weights->node;
  Arena *scratch = arena_create(node->graph->module->arena);
  Value *constant = evaluate(weights, scratch);
  arena_destroy(scratch);
  if (constant) {
    value_replace(weights, constant);
    remove_if_unused(node);
  }
  return constant;
}
