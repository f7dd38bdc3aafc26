#include "ir/infer.h"

#include "ir/elements.h"
#include "ir/module.h"
#include "ir/regions.h"

#include <inttypes.h>

Fact fact_of_value(const Value *value) {
  if (!value)
    return (Fact){0};
  const Tensor *constant = value->constant;
  return (Fact){&value->type, constant && !constant->packing ? constant->data : NULL,
                value->elements};
}

Dim fact_element(const Fact *fact, int64_t index) {
  if (!fact->data)
    return fact->elements ? fact->elements[index] : DIM_UNKNOWN;
  Dim element = element_get_int(fact->type->dtype, fact->data, index);
  // A number inside the band of symbols is far out of every range, and so is its stand-in.
  return dim_is_known(element) ? element : DIM_UNKNOWN + 1;
}

Status fact_list(const Fact *fact, const char *role, DimList *list) {
  Dim count = type_count(fact->type);
  *list = (DimList){.count = -1};
  if (!dtype_is_integer(fact->type->dtype) || fact->type->rank > 1)
    return status_error("%s must be a list of integers, not %s", role, type_text(fact->type).text);
  if (!dim_is_known(count))
    return STATUS_OK;
  if (count > COUNT_OF(list->items))
    return status_error("%s has %" PRId64 " entries, but tensors have at most %d dimensions", role,
                        count, MAX_RANK);
  list->count = (int)count;
  list->known = true;
  for (int i = 0; i < list->count; i++) {
    list->items[i] = fact_element(fact, i);
    list->known = list->known && dim_is_known(list->items[i]);
  }
  return STATUS_OK;
}

static Dim broadcast_dim(Dim a, Dim b) {
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  if (dim_is_known(a) || dim_is_known(b))
    return dim_merge(a, b);
  return a == b ? a : DIM_UNKNOWN;
}

Status type_broadcast(Type *shape, const Type *other) {
  if (shape->rank == RANK_UNKNOWN || other->rank == RANK_UNKNOWN) {
    shape->rank = RANK_UNKNOWN;
    return STATUS_OK;
  }
  Type result = type_make(shape->dtype, (int)max_int(shape->rank, other->rank), NULL);
  for (int back = 1; back <= result.rank; back++) {
    Dim a = type_dim(shape, -back);
    Dim b = type_dim(other, -back);
    if (a != 1 && b != 1 && dim_conflict(a, b))
      return status_error("%s and %s do not broadcast", type_text(shape).text,
                          type_text(other).text);
    result.dims[result.rank - back] = broadcast_dim(a, b);
  }
  *shape = result;
  return STATUS_OK;
}

static Status check_signature(const Inference *inference) {
  const Node *node = inference->node;
  const OpInfo *info = op_info(node->op);
  bool variadic = info->most_operands == VARIADIC;
  if (!variadic && node->operand_count > info->most_operands)
    return status_error("has %d operands, but takes at most %d", node->operand_count,
                        info->most_operands);
  if (info->results != VARIADIC && node->result_count != info->results)
    return status_error("has %d results, but gives %d", node->result_count, info->results);
  int regions = node->op == OP_IF ? 2 : node->op == OP_LOOP || node->op == OP_FUSION;
  if (node->region_count != regions)
    return status_error("has %d regions, but takes %d", node->region_count, regions);
  for (int i = 0; i < max_int(node->operand_count, info->required_operands); i++) {
    const Type *type = i < node->operand_count ? inference->operands[i].type : NULL;
    bool required =
        variadic ? node->op != OP_LOOP || i >= LOOP_FIRST_CARRIED : i < info->required_operands;
    if (!type && required)
      return status_error("operand %d is missing", i);
    if (type && !type_is_tensor(type) && !(info->traits & TRAIT_DYNAMIC))
      return status_error("operand %d is %s, not a tensor", i, type_text(type).text);
  }
  return STATUS_OK;
}

Status inference_run(Inference *inference) {
  const Node *node = inference->node;
  TRY(check_signature(inference));
  for (int i = 0; i < node->result_count; i++)
    inference->results[i] = (Type){.rank = RANK_UNKNOWN};
  TRY(op_info(node->op)->infer(inference));
  for (int i = 0; i < node->result_count; i++)
    TRY(type_check(&inference->results[i]));
  return STATUS_OK;
}

static const Dim *follow_elements(const Inference *inference, Arena *arena) {
  const Type *type = &inference->results[0];
  if (!type_is_static(type) || type_count(type) > MAX_FOLLOWED_ELEMENTS ||
      (!dtype_is_integer(type->dtype) && type->dtype != DTYPE_BOOL))
    return NULL;
  Dim elements[MAX_FOLLOWED_ELEMENTS];
  if (!elements_infer(inference, elements))
    return NULL;
  return arena_copy(arena, elements, (size_t)type_count(type) * sizeof(Dim));
}

static Status infer_into(Node *node, Fact *facts, Type *results) {
  Module *module = node->graph->module;
  for (int i = 0; i < node->operand_count; i++)
    facts[i] = fact_of_value(node->operands[i]);
  if (node->operand_count && facts[0].type && facts[0].type->rank != RANK_UNKNOWN)
    TRY(attributes_resolve_axes(op_info(node->op)->schema, (void *)node->attributes,
                                facts[0].type->rank));
  Inference inference = {node, facts, results};
  TRY(inference_run(&inference));
  for (int i = 0; i < node->result_count; i++) {
    Value *result = node->results[i];
    result->elements = i == 0 ? follow_elements(&inference, module->arena) : NULL;
    module_set_type(module, result, &results[i]);
  }
  return STATUS_OK;
}

Status node_infer(Node *node) {
  Fact facts[16];
  Type results[4];
  if (node->operand_count <= COUNT_OF(facts) && node->result_count <= COUNT_OF(results))
    return node_error(node, infer_into(node, facts, results));
  Arena *scratch = arena_create(node->graph->module->arena);
  Status status = infer_into(node, ARENA_ARRAY(scratch, Fact, (size_t)node->operand_count),
                             ARENA_ARRAY(scratch, Type, (size_t)node->result_count));
  arena_destroy(scratch);
  return node_error(node, status);
}

Status node_infer_with_regions(Node *node) {
  TRY(regions_infer(node));
  return node_infer(node);
}

Status graph_infer(Graph *graph) {
  FOR_EACH_NODE(node, graph)
    TRY(node_infer_with_regions(node));
  return STATUS_OK;
}
