#include "ir/regions.h"

#include "ir/infer.h"
#include "ir/module.h"

#include <string.h>

// A loop's body is inferred again until its types settle. These bound that work: in later rounds
// the carried dimensions are given up, and then the ranks, as they are at once in deep nests.
enum { PRECISE_ROUNDS = 3, RANKED_ROUNDS = 5, PRECISE_LOOP_DEPTH = 4 };

static int loop_depth(const Node *node) {
  int depth = 0;
  for (; node; node = node->graph->owner)
    depth += node->op == OP_LOOP;
  return depth;
}

static void give_up_detail(Type *type, int round) {
  if (round >= PRECISE_ROUNDS)
    for (int axis = 0; axis < type->rank; axis++)
      type->dims[axis] = DIM_UNKNOWN;
  if (round >= RANKED_ROUNDS) {
    type->rank = RANK_UNKNOWN;
    type->vacant = false;
  }
}

// Returns true if `type` had to change.
static bool widen(Type *type, const Value *yielded) {
  if (!yielded || yielded->type.dtype != type->dtype || yielded->type.list != type->list ||
      yielded->type.optional != type->optional)
    return false; // the loop's shape rule refuses it
  Type old = *type;
  *type = type_join(&old, &yielded->type);
  return type->vacant != old.vacant || type->rank != old.rank ||
         memcmp(type->dims, old.dims, (size_t)max_int(old.rank, 0) * sizeof(Dim)) != 0;
}

static Status settle_loop(const Node *loop, Type *types, int carried) {
  Graph *body = loop->regions[0];
  body->parameters[0]->type = type_make(DTYPE_I64, 0, NULL);
  bool changed = true;
  for (int round = loop_depth(loop) > PRECISE_LOOP_DEPTH ? RANKED_ROUNDS : 0; changed; round++) {
    for (int i = 0; i < carried; i++) {
      give_up_detail(&types[i], round);
      module_set_type(body->module, body->parameters[1 + i], &types[i]);
    }
    TRY(graph_infer(body));
    changed = false;
    for (int i = 0; i < carried && 1 + i < body->yield->operand_count; i++)
      changed = widen(&types[i], body->yield->operands[1 + i]) || changed;
  }
  return STATUS_OK;
}

static Status bind_operands(const Node *node, int first_operand, int first_parameter) {
  int count = node->operand_count - first_operand;
  if (count < 0 || node->regions[0]->parameter_count != first_parameter + count)
    return node_error(node, status_error("the region's parameters do not match the operands"));
  for (int i = 0; i < count; i++) {
    if (!node->operands[first_operand + i])
      return node_error(node, status_error("operand %d is missing", first_operand + i));
    node->regions[0]->parameters[first_parameter + i]->type =
        node->operands[first_operand + i]->type;
  }
  return STATUS_OK;
}

static Status infer_loop_body(const Node *loop) {
  TRY(bind_operands(loop, LOOP_FIRST_CARRIED, 1));
  int carried = loop->operand_count - LOOP_FIRST_CARRIED;
  Arena *scratch = arena_create(loop->graph->module->arena);
  Type *types = ARENA_ARRAY(scratch, Type, (size_t)carried);
  for (int i = 0; i < carried; i++)
    types[i] = loop->operands[LOOP_FIRST_CARRIED + i]->type;
  Status status = settle_loop(loop, types, carried);
  arena_destroy(scratch);
  return status;
}

void region_clear(Graph *region) {
  graph_set_results(region, NULL, 0);
  while (region->first != region->yield)
    node_remove(region->yield->previous);
}

// Inside a loop, the shapes may be only those of its first iteration.
static bool can_excuse(const Node *node, int index) {
  if (node->op != OP_IF || node->region_count != 2 || loop_depth(node) || !node->operands[0] ||
      node->regions[!index]->first->op == OP_UNREACHABLE)
    return false;
  double condition;
  if (value_scalar(node->operands[0], &condition) && (condition != 0) == (index == IF_THEN))
    return false;
  const Node *yield = node->regions[index]->yield;
  for (int i = 0; i < yield->operand_count; i++)
    if (!yield->operands[i] || !yield->operands[i]->type.dtype || yield->operands[i]->type.optional)
      return false;
  return true;
}

Status region_excuse(Node *node, int index, Status outcome) {
  if (!outcome || !can_excuse(node, index))
    return outcome;
  status_free(outcome);
  Graph *region = node->regions[index];
  int count = region->yield->operand_count;
  Value **results =
      arena_copy(region->module->arena, region->yield->operands, (size_t)count * sizeof(Value *));
  region_clear(region);
  for (int i = 0; i < count; i++) {
    ContainerAttributes kind = {results[i]->type.dtype, results[i]->type.list};
    Node *failure = node_create(region->yield, OP_UNREACHABLE, &kind, NULL, 0, 1);
    failure->origin = node->origin;
    results[i] = failure->results[0];
  }
  graph_set_results(region, results, count);
  return graph_infer(region);
}

Status regions_infer(Node *node) {
  if (node->op == OP_LOOP && node->region_count == 1)
    return infer_loop_body(node);
  if (node->op == OP_FUSION && node->region_count == 1)
    TRY(bind_operands(node, 0, 0));
  for (int i = 0; i < node->region_count; i++)
    TRY(region_excuse(node, i, graph_infer(node->regions[i])));
  return STATUS_OK;
}
