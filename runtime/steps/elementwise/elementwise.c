// One elementwise operator, or a fusion of them, as a chain.
#include "ir/fusion.h"
#include "runtime/steps/elementwise/chain.h"

#define MOST_OPERANDS 3

// The values of a region that the chain has so far.
typedef struct Scope {
  const Value *values[MAX_FUSED_VALUES];
  ChainValue compiled[MAX_FUSED_VALUES];
  int count;
} Scope;

static void define(Scope *scope, const Value *value, ChainValue compiled) {
  scope->values[scope->count] = value;
  scope->compiled[scope->count++] = compiled;
}

static bool look_up(const Scope *scope, const Value *value, ChainValue *compiled) {
  if (value->constant) {
    *compiled = chain_input(NULL, value);
    return !value->constant->packing;
  }
  for (int i = scope->count - 1; i >= 0; i--) {
    if (scope->values[i] == value) {
      *compiled = scope->compiled[i];
      return true;
    }
  }
  return false;
}

// Every node must lead to the result, so that all inputs broadcast to it.
static bool compile_region(const Step *step, Chain *chain) {
  const Graph *region = step->node->regions[0];
  const Node *last = region->yield->previous;
  if (step->node->result_count != 1 || !last || region->yield->operands[0]->node != last)
    return false;
  Scope scope;
  scope.count = 0;
  for (int i = 0; i < region->parameter_count; i++)
    define(&scope, region->parameters[i], chain_input(step->operands[i], step->node->operands[i]));
  FOR_EACH_NODE(node, region) {
    if (!op_has(node->op, TRAIT_ELEMENTWISE) || !node_is_used(node))
      return false;
    ChainValue operands[MOST_OPERANDS];
    for (int i = 0; i < node->operand_count; i++)
      if (!look_up(&scope, node->operands[i], &operands[i]))
        return false;
    define(&scope, node->results[0],
           chain_add(chain, node->op, node->attributes, operands, node->operand_count));
  }
  return !chain->refused;
}

static bool compile(const Step *step, Isa isa, Chain *chain) {
  const Node *node = step->node;
  *chain = (Chain){isa};
  if (node->op == OP_FUSION)
    return compile_region(step, chain);
  ChainValue operands[MOST_OPERANDS];
  for (int i = 0; i < node->operand_count; i++)
    operands[i] = chain_input(step->operands[i], node->operands[i]);
  chain_add(chain, node->op, node->attributes, operands, node->operand_count);
  return !chain->refused;
}

static bool accepts(const Step *step) {
  Chain chain;
  return (step->node->op == OP_FUSION || op_has(step->node->op, TRAIT_ELEMENTWISE)) &&
         compile(step, ISA_GENERIC, &chain);
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  Chain chain;
  compile(step, machine->isa, &chain);
  step->flops = (double)type_count(&step->results[0]->type) * chain.instruction_count;
  chain_shorten(&chain);
  *(ChainPlan **)step->state = chain_plan(&chain, step, arena);
}

static Status run(const Step *step, const StepContext *context) {
  chain_run(*(ChainPlan **)step->state, context);
  return STATUS_OK;
}

const StepKind elementwise_step = {
    .name = "elementwise",
    .state_size = sizeof(ChainPlan *),
    .operand_layouts = {LAYOUT_UNTRANSPOSED, LAYOUT_UNTRANSPOSED, LAYOUT_UNTRANSPOSED,
                        LAYOUT_UNTRANSPOSED, LAYOUT_UNTRANSPOSED},
    .result_layout = LAYOUT_ANY,
    .overwrites = BIT(CHAIN_MAX_INPUTS) - 1,
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
