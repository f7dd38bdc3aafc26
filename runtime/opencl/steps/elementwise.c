// One elementwise operator, or a fusion of them, as straight-line code.
#include "ir/fusion.h"
#include "runtime/opencl/steps/copy.h"
#include "runtime/steps/elementwise/broadcast.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_INPUTS = WALK_ARRAYS - 1 };

// In an expression, @0 to @2 are the operands. Integers wrap, and the result is cast to its type.
static const struct {
  const char *real, *whole;
} expressions[OP_COUNT] = {
    [OP_IDENTITY] = {"@0", "@0"},
    [OP_NEG] = {"-@0", "-(ulong)@0"},
    [OP_ABS] = {"fabs(@0)", "abs(@0)"},
    [OP_ADD] = {"@0 + @1", "(ulong)@0 + (ulong)@1"},
    [OP_SUB] = {"@0 - @1", "(ulong)@0 - (ulong)@1"},
    [OP_MUL] = {"@0 * @1", "(ulong)@0 * (ulong)@1"},
    [OP_DIV] = {"quotient(@0, @1)", "@1 == 0 ? 0 : @1 == -1 ? -(ulong)@0 : (ulong)(@0 / @1)"},
    [OP_MOD] = {"floored_remainder(@0, @1)"},
    [OP_FMOD] = {"fmod(@0, @1)"},
    [OP_POW] = {"pow(@0, @1)"},
    [OP_MAX] = {"LARGER(@0, @1)", "max(@0, @1)"},
    [OP_MIN] = {"SMALLER(@0, @1)", "min(@0, @1)"},
    [OP_PRELU] = {"@0 < 0 ? @0 * @1 : @0"},
    [OP_ATAN2] = {"atan2(@0, @1)"},
    [OP_NOT] = {NULL, "~@0"},
    [OP_AND] = {NULL, "@0 & @1"},
    [OP_OR] = {NULL, "@0 | @1"},
    [OP_XOR] = {NULL, "@0 ^ @1"},
    [OP_EQUAL] = {"@0 == @1", "@0 == @1"},
    [OP_LESS] = {"@0 < @1", "@0 < @1"},
    [OP_LESS_EQUAL] = {"@0 <= @1", "@0 <= @1"},
    [OP_SELECT] = {"@0 ? @1 : @2", "@0 ? @1 : @2"},
};

static DType operand_dtype(const Node *node, int index) {
  return node->operands[index]->type.dtype;
}

static bool has_expression(const Node *node) {
  if (!op_has(node->op, TRAIT_ELEMENTWISE) || !device_type(node->results[0]->type.dtype))
    return false;
  DType dtype = operand_dtype(node, node->operand_count - 1);
  for (int i = 0; i < node->operand_count; i++)
    if (!device_type(dtype) || (operand_dtype(node, i) != dtype && node->op != OP_SELECT))
      return false;
  if (node->op == OP_CAST)
    return true;
  if (dtype != DTYPE_F32)
    return expressions[node->op].whole;
  return expressions[node->op].real || node_as_activation(node, &(Activation){0});
}

static const char *expression_of(Arena *arena, const Node *node) {
  DType from = operand_dtype(node, node->operand_count - 1);
  DType to = node->results[0]->type.dtype;
  Activation activation;
  if (node->op == OP_CAST)
    return from == DTYPE_F32 && dtype_is_integer(to)
               ? arena_format(arena, "isnan(@0) ? 0 : convert_%s_sat(@0)", device_type(to))
               : "@0";
  if (from == DTYPE_F32 && node_as_activation(node, &activation))
    return activation_call(arena, activation, "@0");
  if (from == DTYPE_BOOL && node->op == OP_NOT)
    return "!@0";
  return from == DTYPE_F32 ? expressions[node->op].real : expressions[node->op].whole;
}

static bool region_has_expressions(const Graph *region) {
  const Node *last = region->yield->previous;
  if (region->yield->operand_count != 1 || !last || region->yield->operands[0]->node != last)
    return false;
  for (int i = 0; i < region->parameter_count; i++)
    if (!region->parameters[i]->uses)
      return false;
  // Every node must lead to the result, so that all inputs broadcast to it.
  FOR_EACH_NODE(node, region) {
    if (!has_expression(node) || !node_is_used(node))
      return false;
    for (int i = 0; i < node->operand_count; i++) {
      const Tensor *constant = node->operands[i]->constant;
      if (constant && (constant->packing || tensor_count(constant) != 1))
        return false;
    }
  }
  return true;
}

static bool accepts(const Step *step) {
  const Node *node = step->node;
  return node->op == OP_FUSION
             ? node->operand_count <= MOST_INPUTS && region_has_expressions(node->regions[0])
             : has_expression(node);
}

// Values are named by their position here, so that equal chains give equal kernels.
typedef struct {
  Arena *arena;
  Text code;
  ARRAY(const Value *) values;
} Chain;

static void define(Chain *chain, const Value *value, const char *expression) {
  DType dtype = value->type.dtype;
  text_add(&chain->code, "const %s v%d = (%s)((%s)%s); ", device_type(dtype), chain->values.count,
           device_type(dtype), expression, dtype == DTYPE_BOOL ? " != 0" : "");
  ARRAY_PUSH(chain->arena, &chain->values, value);
}

static const char *name_of(const Chain *chain, const Value *value) {
  for (int i = 0; i < chain->values.count; i++)
    if (chain->values.items[i] == value)
      return arena_format(chain->arena, "v%d", i);
  if (value->type.dtype == DTYPE_F32)
    return float_literal(chain->arena, tensor_get(value->constant, 0));
  return arena_format(chain->arena, "((%s)0x%" PRIx64 "UL)", device_type(value->type.dtype),
                      (uint64_t)tensor_get_int(value->constant, 0));
}

static void add_node(Chain *chain, const Node *node) {
  Text filled = {chain->arena};
  const char *rest = expression_of(chain->arena, node);
  for (const char *mark; (mark = strchr(rest, '@')); rest = mark + 2)
    text_add(&filled, "%.*s%s", (int)(mark - rest), rest,
             name_of(chain, node->operands[mark[1] - '0']));
  text_add(&filled, "%s", rest);
  define(chain, node->results[0], filled.data);
}

static void plan_chain(Plan *plan) {
  Step *step = plan->step;
  const Node *node = step->node;
  const Graph *region = node->op == OP_FUSION ? node->regions[0] : NULL;
  const View *views[WALK_ARRAYS] = {step->results[0]};
  const Type *type = &views[0]->type;
  Launch *launch = launch_create(plan, &elementwise_template);
  Chain chain = {plan->arena, {plan->arena}};
  for (int i = 0; i < node->operand_count; i++) {
    views[i + 1] = step->operands[i];
    launch_reads(launch, arena_format(plan->arena, "input%d", i),
                 device_type(views[i + 1]->type.dtype), place_of(views[i + 1]));
    define(&chain, region ? region->parameters[i] : node->operands[i],
           arena_format(plan->arena, "input%d[at[%d]]", i, i + 1));
  }
  if (region) {
    FOR_EACH_NODE(inner, region)
      add_node(&chain, inner);
  } else {
    add_node(&chain, node);
  }
  Walk walk;
  walk_views(&walk, type, 0, views, node->operand_count + 1);
  launch_walk(launch, "WALK", &walk);
  launch_items(launch, type_count(type));
  launch_writes(launch, "result", device_type(type->dtype), place_of(views[0]));
  launch_macro(launch, "CHAIN", "%sresult[at[0]] = v%d;", chain.code.data, chain.values.count - 1);
  step->flops = (double)type_count(type) * (chain.values.count - node->operand_count);
}

const DeviceKind elementwise_kind = {{.name = "cl elementwise",
                                      .operand_layouts = ANY_LAYOUTS,
                                      .result_layout = LAYOUT_ANY,
                                      .accepts = accepts},
                                     plan_chain};
