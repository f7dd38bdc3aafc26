// Moves out of a loop's body the work that is the same in every iteration.
//
//   loop(n, h) { w = transpose(v); yield matmul(h, w) }
//     =>   w = transpose(v); loop(n, h) { yield matmul(h, w) }
//
// A node that could fail moves only if the body is certain to run.
#include "passes/common/rewrite.h"
#include "passes/passes.h"

static bool runs_at_least_once(const Node *loop) {
  for (int i = 0; i < LOOP_FIRST_CARRIED; i++) {
    double limit;
    if (loop->operands[i] && (!value_scalar(loop->operands[i], &limit) || limit <= 0))
      return false;
  }
  return true;
}

static bool has_static_types(Value *const *values, int count) {
  for (int i = 0; i < count; i++)
    if (values[i] && !type_is_static(&values[i]->type))
      return false;
  return true;
}

// With static shapes the shape rule has already accepted the node, and only data can be at fault.
static bool cannot_fail(const Node *node) {
  bool has_one_operand = node->operand_count == 1 && node->operands[0]->type.rank != RANK_UNKNOWN;
  if (has_one_operand &&
      (node->op == OP_TRANSPOSE || op_has(node->op, TRAIT_ELEMENTWISE | TRAIT_READS_TYPE)))
    return true;
  bool ignores_data = op_has(node->op, TRAIT_ELEMENTWISE | TRAIT_RESHAPES | TRAIT_PERMUTABLE) ||
                      node->op == OP_MATMUL || node->op == OP_CONV || node->op == OP_REDUCE ||
                      node->op == OP_SLICE;
  return ignores_data && has_static_types(node->operands, node->operand_count) &&
         has_static_types(node->results, node->result_count);
}

static bool is_invariant(const Node *node) {
  for (int i = 0; i < node->operand_count; i++)
    if (node->operands[i] && value_graph(node->operands[i]) == node->graph)
      return false;
  // Kernels read a kept node through its user, so the two must stay together.
  return !node->region_count && !op_has(node->op, TRAIT_IMPURE | TRAIT_KEPT);
}

static bool hoist(Builder *builder, Node *loop, void *context) {
  (void)builder, (void)context;
  if (loop->op != OP_LOOP)
    return false;
  Graph *body = loop->regions[0];
  bool certain = runs_at_least_once(loop);
  for (Node *node = body->first, *next; node != body->yield; node = next) {
    next = node->next;
    if (is_invariant(node) && (certain || cannot_fail(node)))
      node_move_before(node, loop);
  }
  return false;
}

Status hoist_invariants(Module *module, const PassOptions *options) {
  (void)options;
  return rewrite_module(module, hoist, NULL);
}
