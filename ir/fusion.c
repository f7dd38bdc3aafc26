#include "ir/fusion.h"

enum { MAX_FUSED_OPERANDS = 16 };

// The position of a value in `types`, or -1 for a constant.
static int fusion_position(const FusionTypes *types, const Value *value) {
  int position = value->constant ? -1 : types->count - 1;
  while (position >= 0 && types->values[position] != value)
    position--;
  return position;
}

const Type *fusion_type_of(const FusionTypes *types, const Value *value) {
  int position = fusion_position(types, value);
  return position < 0 ? &value->type : &types->types[position];
}

static Status check_scope(const FusionTypes *types, const Node *node) {
  for (int i = 0; i < node->operand_count; i++) {
    const Value *operand = node->operands[i];
    if (!operand || operand->constant)
      continue;
    if (fusion_position(types, operand) < 0)
      return status_error("a fused node uses a value from outside its region");
    if (op_reads_shape_from(node->op, i))
      return status_error("a fused node takes a shape that is not constant");
  }
  return STATUS_OK;
}

static Status infer_fused_node(FusionTypes *types, const Node *node) {
  if (op_has(node->op, TRAIT_DYNAMIC | TRAIT_IMPURE | TRAIT_READS_TYPE))
    return status_error("%s cannot be fused", op_name(node->op));
  if (node->operand_count > MAX_FUSED_OPERANDS ||
      node->result_count > MAX_FUSED_VALUES - types->count)
    return status_error("the region is too large");
  TRY(check_scope(types, node));
  Fact facts[MAX_FUSED_OPERANDS];
  for (int i = 0; i < node->operand_count; i++) {
    const Value *operand = node->operands[i];
    facts[i] = !operand || operand->constant ? fact_of_value(operand)
                                             : (Fact){.type = fusion_type_of(types, operand)};
  }
  TRY(inference_run(&(Inference){node, facts, &types->types[types->count]}));
  for (int i = 0; i < node->result_count; i++)
    types->values[types->count++] = node->results[i];
  return STATUS_OK;
}

Status fusion_types(const Inference *fusion, FusionTypes *types) {
  const Graph *region = fusion->node->regions[0];
  if (region->parameter_count != fusion->node->operand_count ||
      region->parameter_count > MAX_FUSED_VALUES)
    return status_error("the region's parameters do not match the operands");
  types->count = region->parameter_count;
  for (int i = 0; i < region->parameter_count; i++) {
    types->values[i] = region->parameters[i];
    types->types[i] = *fusion->operands[i].type;
    if (!type_is_tensor(&types->types[i]))
      return status_error("operand %d is not a tensor", i);
  }
  FOR_EACH_NODE(node, region)
    TRY(node_error(node, infer_fused_node(types, node)));
  return check_scope(types, region->yield);
}

Status infer_fusion(Inference *inference) {
  const Node *yield = inference->node->regions[0]->yield;
  if (yield->operand_count != inference->node->result_count)
    return status_error("the region's results do not match the node's");
  FusionTypes types;
  TRY(fusion_types(inference, &types));
  for (int i = 0; i < yield->operand_count; i++) {
    if (!yield->operands[i] || !yield->operands[i]->node)
      return status_error("result %d is not computed in the region", i);
    inference->results[i] = *fusion_type_of(&types, yield->operands[i]);
  }
  return STATUS_OK;
}
