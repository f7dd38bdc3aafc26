// Wraps elementwise nodes whose results only each other read in a fusion, which makes one pass
// over memory:
//
//   %0 = mul(%x, %scale)         %y = fusion(%x, %scale) do (%a, %b) {
//   %y = sigmoid(%0)        ->     %0 = mul(%a, %b)  %1 = sigmoid(%0)  yield(%1)
//                                }
//
// A result that would be broadcast stays outside, so that it is computed only once. So does shape
// arithmetic. Constants of one element stay in the region.
#include "ir/elements.h"
#include "ir/infer.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"

// What the kernels take in one chain.
#define MOST_NODES 24
#define MOST_INPUTS 7

typedef struct Group {
  Node *nodes[MOST_NODES]; // each after all its readers
  int count;
} Group;

static bool contains(const Group *group, const Node *node) {
  for (int i = 0; i < group->count; i++)
    if (group->nodes[i] == node)
      return true;
  return false;
}

static bool is_fusable(const Node *node) {
  if (!op_has(node->op, TRAIT_ELEMENTWISE))
    return false;
  const Type *type = &node->results[0]->type;
  bool may_hold_shape = !dtype_is_float(type->dtype) && type_is_static(type) &&
                        type_count(type) <= MAX_FOLLOWED_ELEMENTS;
  return !may_hold_shape && type->rank != 0;
}

static bool is_broadcast_in(const Type *part, const Type *whole) {
  for (int axis = -whole->rank; axis < 0; axis++)
    if (type_dim(part, axis) == 1 && type_dim(whole, axis) != 1)
      return true;
  return false;
}

static bool is_scalar_constant(const Value *value) {
  return value->constant && type_count(&value->type) == 1;
}

// True if the kernels make the operand a part of the instruction, instead of reading it.
static bool is_immediate(const Node *node, const Value *operand) {
  return is_scalar_constant(operand) && operand->type.dtype == DTYPE_F32 &&
         (node->op == OP_ADD || node->op == OP_SUB || node->op == OP_MUL);
}

static int position_of(Value *const *values, int count, const Value *value) {
  int position = 0;
  while (position < count && values[position] != value)
    position++;
  return position;
}

// The values that the group reads from outside, in order of first use.
static int list_inputs(const Group *group, Value **inputs) {
  int count = 0;
  for (int i = group->count - 1; i >= 0; i--) {
    const Node *node = group->nodes[i];
    for (int j = 0; j < node->operand_count; j++) {
      Value *operand = node->operands[j];
      if (!contains(group, operand->node) && !is_immediate(node, operand) &&
          position_of(inputs, count, operand) == count)
        inputs[count++] = operand;
    }
  }
  return count;
}

static void try_adding(Group *group, const Value *value) {
  const Node *last = group->nodes[0];
  Node *node = value->node;
  if (group->count == MOST_NODES || !node || node->graph != last->graph || !is_fusable(node) ||
      contains(group, node) || is_broadcast_in(&value->type, &last->results[0]->type))
    return;
  FOR_EACH_USE(use, value)
    if (!contains(group, use->node))
      return;
  group->nodes[group->count++] = node;
  Value *inputs[3 * MOST_NODES];
  group->count -= list_inputs(group, inputs) > MOST_INPUTS;
}

static Status wrap(const Group *group, Node **fusion) {
  Node *last = group->nodes[0];
  Value *inputs[3 * MOST_NODES];
  int count = 0;
  for (int i = 0, listed = list_inputs(group, inputs); i < listed; i++)
    if (!is_scalar_constant(inputs[i]))
      inputs[count++] = inputs[i];
  *fusion = last;
  if (count == 0)
    return STATUS_OK;
  return wrap_in_fusion(group->nodes, group->count, inputs, count, fusion);
}

// From the last node back, so that each group grows from its result. A value with several readers
// is tried again as each of them joins.
static Status fuse_graph(Graph *graph) {
  for (Node *node = graph->yield->previous; node; node = node->previous) {
    for (int i = 0; i < node->region_count && node->op != OP_FUSION; i++)
      TRY(fuse_graph(node->regions[i]));
    if (!is_fusable(node))
      continue;
    Group group = {{node}, 1};
    for (int i = 0; i < group.count; i++)
      for (int j = 0; j < group.nodes[i]->operand_count; j++)
        try_adding(&group, group.nodes[i]->operands[j]);
    if (group.count > 1)
      TRY(wrap(&group, &node));
  }
  return STATUS_OK;
}

Status fuse_elementwise(Module *module, const PassOptions *options) {
  (void)options;
  return fuse_graph(module->graph);
}
