// Computes what depends only on constants and static shapes.
//
//   y = add(2, 3)                        y = 5
//   y = if(true) { a } else { b }   =>   y = a
//   y = loop(n, x) { yield x }           y = x
//
// interp/fold.h decides which nodes are worth folding.
#include "interp/fold.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"

// A value that a region or loop hands on as an optional cannot stand in for the plain one.
static bool same_kind(const Value *a, const Value *b) {
  return a->type.list == b->type.list && a->type.optional == b->type.optional;
}

static bool inline_taken_branch(Node *node) {
  int taken = taken_branch(node);
  if (taken < 0)
    return false;
  Graph *branch = node->regions[taken];
  for (int i = 0; i < node->result_count; i++)
    if (!same_kind(node->results[i], branch->yield->operands[i]))
      return false;
  while (branch->first != branch->yield)
    node_move_before(branch->first, node);
  return replace_results(node, branch->yield->operands);
}

// The carried slots that this leaves unused are dead code.
static bool forward_unchanged_carried(Node *loop) {
  Graph *body = loop->regions[0];
  bool changed = false;
  for (int slot = 0; slot < loop->operand_count - LOOP_FIRST_CARRIED; slot++) {
    Value *initial = loop->operands[LOOP_FIRST_CARRIED + slot];
    Value *parameter = body->parameters[1 + slot];
    Value *next = body->yield->operands[1 + slot];
    Value *last = loop->results[slot];
    if ((next != parameter && next != initial) || !same_kind(initial, parameter) ||
        !same_kind(initial, last))
      continue;
    changed = changed || parameter->uses || last->uses;
    value_replace(parameter, initial);
    value_replace(last, initial);
  }
  return changed;
}

static bool fold_results(Node *node) {
  Arena *scratch = arena_create(node->graph->module->arena);
  Value **results = ARENA_ARRAY(scratch, Value *, (size_t)node->result_count);
  bool folded = fold_node(node, results) && replace_results(node, results);
  arena_destroy(scratch);
  return folded;
}

static bool fold(Builder *builder, Node *node, void *context) {
  (void)builder, (void)context;
  return inline_taken_branch(node) || (node->op == OP_LOOP && forward_unchanged_carried(node)) ||
         fold_results(node);
}

Status fold_constants(Module *module, const PassOptions *options) {
  (void)options;
  return rewrite_module(module, fold, NULL);
}
