#include "interp/fold.h"

#include "interp/interpreter.h"

// A result may have this many elements, or as many as all the operands have together.
#define FREE_ELEMENTS ((int64_t)1 << 18)
// Multiply-adds that one product or window may cost: about a second.
#define MOST_WORK 1e9
// Folding stops once a module holds this much, and this many times the size of its files.
#define FREE_BYTES 0x1p28
#define BYTES_PER_SOURCE_BYTE 16
// It also stops after this much work in all, and this much for each byte of those files.
#define FREE_WORK 2e9
#define WORK_PER_SOURCE_BYTE 512
// Reading or writing an element takes the interpreter as long as this many multiply-adds.
#define ELEMENT_WORK 8
// Tensors as small as shapes are folded even then, since importing depends on them.
#define SHAPE_ELEMENTS 1024

static bool fold_known_elements(Node *node, Value **results) {
  if (node->result_count != 1 || !node->results[0]->elements)
    return false;
  const Value *value = node->results[0];
  int64_t count = type_count(&value->type);
  for (int64_t i = 0; i < count; i++)
    if (!dim_is_known(value->elements[i]))
      return false;
  Module *module = node->graph->module;
  Tensor *tensor = tensor_create(module->arena, &value->type);
  for (int64_t i = 0; i < count; i++)
    tensor_set_int(tensor, i, value->elements[i]);
  results[0] = module_constant(module, tensor);
  return true;
}

static bool is_foldable(const Node *node) {
  if (node->region_count || node->op == OP_YIELD || op_has(node->op, TRAIT_IMPURE))
    return false;
  for (int i = 0; i < node->operand_count; i++)
    if (node->operands[i] && (!node->operands[i]->constant || node->operands[i]->constant->packing))
      return false;
  for (int i = 0; i < node->result_count; i++)
    if (!type_is_tensor(&node->results[i]->type))
      return false;
  return true;
}

// An upper bound on the work for each element of the result.
static double work_per_element(const Node *node) {
  if (op_has(node->op, TRAIT_ELEMENTWISE | TRAIT_RESHAPES) || !node->operand_count ||
      !node->operands[0])
    return 1;
  const Type *input = &node->operands[0]->type;
  switch (node->op) {
  case OP_MATMUL:
    return (double)max_int(type_dim(input, -1), type_dim(input, -2));
  case OP_INTEGER_MATMUL:
  case OP_INTEGER_CONV:
  case OP_CONV:
  case OP_CONV_TRANSPOSE: {
    const Type *weights = &node->operands[LINEAR_WEIGHTS]->type;
    return (double)type_span(weights, 1, weights->rank);
  }
  case OP_ATTENTION:
  case OP_LSTM:
  case OP_GRU:
  case OP_RNN:
    return (double)type_count(&node->operands[1]->type);
  case OP_MAX_POOL:
  case OP_MAX_POOL_INDICES:
  case OP_AVERAGE_POOL:
  case OP_INTEGER_AVERAGE_POOL:
    return (double)type_count(input);
  default:
    return 1;
  }
}

static bool is_within_budget(const Module *module, double bytes, double work) {
  double source_bytes = 0;
  for (int i = 0; i < module->sources.count; i++)
    source_bytes += (double)module->sources.items[i].size;
  bytes += (double)arena_size(module->arena);
  return !module->sources.count ||
         (bytes <= FREE_BYTES + BYTES_PER_SOURCE_BYTE * source_bytes &&
          module->folding_work + work <= FREE_WORK + WORK_PER_SOURCE_BYTE * source_bytes);
}

// Charges the module for the work, if it is worth it.
static bool claim_budget(const Node *node) {
  double read = 0;
  double written = 0;
  double bytes = 0;
  for (int i = 0; i < node->operand_count; i++)
    read += node->operands[i] ? (double)type_count(&node->operands[i]->type) : 0;
  for (int i = 0; i < node->result_count; i++) {
    if (type_is_static(&node->results[i]->type)) {
      written += (double)type_count(&node->results[i]->type);
      bytes += (double)type_bytes(&node->results[i]->type);
    }
  }
  double work = written * work_per_element(node);
  if (op_has(node->op, TRAIT_KEPT) || work > MOST_WORK ||
      (written > read && written > FREE_ELEMENTS))
    return false;
  // Slices and gathers read no more than they write.
  bool selects = node->op == OP_SLICE || node->op == OP_GATHER;
  double touched = selects ? written : read + written;
  if (op_has(node->op, TRAIT_RESHAPES) || touched <= SHAPE_ELEMENTS)
    return true;
  Module *module = node->graph->module;
  work += ELEMENT_WORK * touched;
  if (!is_within_budget(module, bytes, work))
    return false;
  module->folding_work += work;
  return true;
}

static bool evaluate_constants(Node *node, Value **results) {
  Module *module = node->graph->module;
  if (op_has(node->op, TRAIT_RESHAPES) && type_is_static(&node->results[0]->type)) {
    results[0] =
        module_constant(module, tensor_reinterpret(module->arena, node->operands[0]->constant,
                                                   &node->results[0]->type));
    return true;
  }
  Arena *scratch = arena_create(module->arena);
  Tensor **operands = ARENA_ARRAY(scratch, Tensor *, (size_t)node->operand_count);
  Tensor **tensors = ARENA_ARRAY(scratch, Tensor *, (size_t)node->result_count);
  for (int i = 0; i < node->operand_count; i++)
    operands[i] = node->operands[i] ? node->operands[i]->constant : NULL;
  Interpreter interpreter = interpreter_for_nodes(module->arena);
  interpreter.scratch[0] = arena_create(scratch);
  Status status = interpreter_evaluate(&interpreter, node, operands, tensors);
  bool folded = !status;
  for (int i = 0; i < node->result_count; i++) {
    if (folded)
      results[i] = module_constant(module, tensors[i]);
    else
      tensor_release(tensors[i]);
  }
  status_free(status);
  arena_destroy(scratch);
  return folded;
}

bool fold_node(Node *node, Value **results) {
  if (fold_known_elements(node, results))
    return true;
  return is_foldable(node) && claim_budget(node) && evaluate_constants(node, results);
}

bool fold_node_always(Node *node, Value **results) {
  return fold_known_elements(node, results) ||
         (is_foldable(node) && evaluate_constants(node, results));
}
