#include "codegen/driver/float_layers.h"

#include "ir/recurrent.h"
#include "passes/common/query.h"

// The longest way from a product, through its bias, norm and activation.
#define MOST_STEPS_BACK 16

static Node *first_computed_operand(const Node *node) {
  for (int i = 0; i < node->operand_count; i++)
    if (node->operands[i] && !node->operands[i]->constant)
      return node->operands[i]->node;
  return NULL;
}

static Node *product_before(Node *node) {
  for (int step = 0; node && step < MOST_STEPS_BACK; step++) {
    if (is_linear(node) || op_is_recurrent(node->op))
      return node;
    if (!op_has(node->op, TRAIT_ELEMENTWISE | TRAIT_RESHAPES) && node->op != OP_TRANSPOSE &&
        node->op != OP_BATCH_NORM)
      break;
    node = first_computed_operand(node);
  }
  return NULL;
}

// False if nothing has the name.
static bool resolve(Graph *graph, const char *name, Names *resolved) {
  bool found = false;
  FOR_EACH_NODE(node, graph) {
    for (int i = 0; i < node->region_count; i++)
      found = resolve(node->regions[i], name, resolved) || found;
    if (!pass_keeps_float(&(PassOptions){.float_layers = {.items = &name, .count = 1}}, node))
      continue;
    found = true;
    Node *product = product_before(node);
    if (product && !product->origin.name)
      product->origin.name = arena_string(graph->module->arena, name);
    else if (product)
      ARRAY_PUSH(graph->module->arena, resolved, product->origin.name);
  }
  return found;
}

Status resolve_float_layers(Module *module, PassOptions *options) {
  Names resolved = {0};
  for (int i = 0; i < options->float_layers.count; i++) {
    const char *name = options->float_layers.items[i];
    ARRAY_PUSH(module->arena, &resolved, name);
    if (!resolve(module->graph, name, &resolved))
      return status_error("--keep-float: there is no layer \"%s\"", name);
  }
  options->float_layers = resolved;
  return STATUS_OK;
}
