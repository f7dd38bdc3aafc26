// --precision int8: quantises the weights of products by column, and their inputs.
//
// Without calibration an input gets a scale for each row or image as it comes, and results stay
// floats. With it, the pass spells a statically quantised graph, and leaves that to fuse-integer.
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/integer/calibration.h"
#include "passes/integer/movement.h"
#include "passes/integer/product.h"
#include "passes/integer/weights.h"
#include "passes/passes.h"

#include <math.h>

// With less depth, quantising on the fly costs more than the product saves.
#define LEAST_DYNAMIC_DEPTH 32
// A column this much smaller than another vanishes in a result with one scale. On a finer grid, its
// bias might not fit 32 bits.
#define LEAST_STATIC_SHARE 0x1p-10F

typedef struct {
  const PassOptions *options;
  Map bytes;   // for each float constant and axis, its quantised form
  Map losses;  // for each node whose weights became bytes, as in RoundedWeights
  Map signeds; // for passes/integer/product.h
} Quantizer;

static bool is_wanted(const Quantizer *quantizer, const Node *node) {
  if (!has_integer_form(node) || pass_keeps_float(quantizer->options, node))
    return false;
  const Type *weights = &node->operands[LINEAR_WEIGHTS]->type;
  return quantizer->options->calibration ||
         type_count(weights) / weights->dims[linear_output_axis(node)] >= LEAST_DYNAMIC_DEPTH;
}

typedef struct {
  Value *bytes, *scales; // the first is NULL if a weight is not finite
  float *losses;
} Rounded;

static Rounded *round_weights(const Quantizer *quantizer, Module *module, const Tensor *weights,
                              int axis) {
  Arena *arena = quantizer->bytes.arena;
  bool is_static = quantizer->options->calibration;
  Type type = type_make(DTYPE_I8, weights->type.rank, weights->type.dims);
  Type vector = TYPE_OF(DTYPE_F32, type.dims[axis]);
  Rounded *rounded = ARENA_NEW(arena, Rounded);
  Value *bytes = module_constant(module, tensor_create(module->arena, &type));
  rounded->scales = module_constant(module, tensor_zeros(module->arena, &vector));
  rounded->losses = is_static ? ARENA_ARRAY(arena, float, (size_t)type_span(&type, 0, 2)) : NULL;
  if (quantize_columns(weights, axis, is_static ? LEAST_STATIC_SHARE : 0,
                       (RoundedWeights){bytes->constant->data, rounded->scales->constant->data,
                                        rounded->losses}))
    rounded->bytes = bytes;
  return rounded;
}

static void quantize_weights(Builder *builder, Quantizer *quantizer, Node *node) {
  const Value *weights = node->operands[LINEAR_WEIGHTS];
  int axis = linear_output_axis(node);
  int key[] = {weights->id, axis};
  void **slot = map_slot(&quantizer->bytes, key, sizeof key);
  if (!*slot)
    *slot = round_weights(quantizer, builder->module, weights->constant, axis);
  const Rounded *rounded = *slot;
  if (!rounded->bytes)
    return;
  *map_slot(&quantizer->losses, &node->id, sizeof node->id) = rounded->losses;
  node_set_operand(node, LINEAR_WEIGHTS,
                   BUILD(builder, OP_DEQUANTIZE, &((QuantizeAttributes){DTYPE_F32, axis}),
                         rounded->bytes, rounded->scales));
}

// Makes every product that is wanted one of byte weights.
static bool prepare_weights(Builder *builder, Node *node, void *quantizer) {
  if (is_wanted(quantizer, node) && is_plain_constant(node->operands[LINEAR_WEIGHTS]))
    quantize_weights(builder, quantizer, node);
  return false;
}

static bool quantize_on_the_fly(Builder *builder, Node *node, void *context) {
  Quantizer *quantizer = context;
  if (!is_wanted(quantizer, node) || !has_byte_weights(node))
    return false;
  Value *x = node->operands[LINEAR_INPUT];
  Value *results[3];
  build_node(builder, OP_QUANTIZE_DYNAMIC,
             &(QuantizeDynamicAttributes){node->op == OP_CONV ? 1 : x->type.rank - 1}, &x, 1,
             results, COUNT_OF(results));
  IntegerInput input = {results[QUANTIZE_INPUT], results[QUANTIZE_SCALE],
                        results[QUANTIZE_ZERO_POINT]};
  return replace_result(node, build_product_of_floats(builder, &quantizer->signeds, node, input));
}

// Which values of the main graph become bytes, and which nodes must read those.
typedef struct {
  ARRAY(Value *) values;
  bool *is_chosen;  // by value
  bool *is_awaited; // by value: bytes are made from it, perhaps after some movement
  unsigned *reads;  // by node: one bit for each operand
} Choice;

static void choose(Choice *choice, Arena *arena, const Node *node, int operand) {
  Value *value = node->operands[operand];
  if (value->constant || value->type.dtype != DTYPE_F32)
    return;
  choice->reads[node->id] |= BIT(operand);
  if (!choice->is_chosen[value->id])
    ARRAY_PUSH(arena, &choice->values, value);
  choice->is_chosen[value->id] = choice->is_awaited[value->id] = true;
}

static void choose_operands(const Quantizer *quantizer, Choice *choice, const Node *node) {
  Arena *arena = quantizer->bytes.arena;
  bool is_awaited = node->result_count == 1 && choice->is_awaited[node->results[0]->id];
  if (is_wanted(quantizer, node) && has_byte_weights(node)) {
    choose(choice, arena, node, LINEAR_INPUT);
    const Value *residual = node->operands[LINEAR_RESIDUAL];
    if (is_awaited && node->op == OP_CONV && residual && adds_element_by_element(node, residual))
      choose(choice, arena, node, LINEAR_RESIDUAL);
  } else if (is_awaited && node->op == OP_AVERAGE_POOL) {
    choose(choice, arena, node, 0);
  } else if (is_awaited && (node->op == OP_CONCAT || only_picks_elements(node))) {
    for (int i = 0; i < (node->op == OP_CONCAT ? node->operand_count : 1); i++)
      choice->is_awaited[node->operands[i]->id] = true;
  }
}

// The range is widened to include zero, which padding needs to be exact.
static Value *build_round_trip(Builder *builder, Value *value, Range range) {
  float step = (float)((range.high - range.low) / UINT8_MAX);
  step = isnormal(step) ? step : 1;
  Value *scale = build_scalar(builder, DTYPE_F32, step);
  Value *zero_point = build_scalar(builder, DTYPE_U8, rint(-range.low / step));
  Value *bytes =
      BUILD(builder, OP_QUANTIZE, &(QuantizeAttributes){DTYPE_U8}, value, scale, zero_point);
  return BUILD(builder, OP_DEQUANTIZE, &(QuantizeAttributes){DTYPE_F32}, bytes, scale, zero_point);
}

static Status insert_round_trip(const Choice *choice, Graph *graph, Value *value, Range range) {
  int first_new = graph->module->node_count;
  Builder builder = builder_before(value->node ? value->node->next : graph->first, NULL);
  builder.origin = value->node ? value->node->origin : builder.origin;
  Value *rounded = build_round_trip(&builder, value, range);
  for (const Use *use = value->uses, *next; use; use = next) {
    next = use->next;
    Node *user = use->node;
    if (user->id >= first_new || user->op == OP_QUANTIZE || use->index > LINEAR_RESIDUAL)
      continue;
    bool follows = use->index == 0 && (only_picks_elements(user) || user->op == OP_CONCAT) &&
                   choice->is_awaited[user->results[0]->id];
    if (choice->reads[user->id] & BIT(use->index) || follows)
      node_set_operand(user, use->index, rounded);
  }
  return builder_finish(&builder);
}

// Makes up for what the rounding of the weights adds to the mean of each product of `value`.
static void correct_biases(const Quantizer *quantizer, const Value *value, const double *means) {
  for (const Use *use = value->uses; means && use; use = use->next) {
    const float *losses = map_find(&quantizer->losses, &use->node->id, sizeof use->node->id);
    if (losses && use->index == LINEAR_INPUT)
      correct_bias(use->node, losses, means);
  }
}

static Status quantize_statically(const Quantizer *quantizer, Module *module) {
  Arena *arena = quantizer->bytes.arena;
  Choice choice = {.is_chosen = ARENA_ARRAY(arena, bool, (size_t)module->value_count),
                   .is_awaited = ARENA_ARRAY(arena, bool, (size_t)module->value_count),
                   .reads = ARENA_ARRAY(arena, unsigned, (size_t)module->node_count)};
  for (const Node *node = module->graph->yield->previous; node; node = node->previous)
    choose_operands(quantizer, &choice, node);
  Range *ranges = ARENA_ARRAY(arena, Range, (size_t)choice.values.count);
  for (int i = 0; i < choice.values.count; i++) {
    const Type *type = &choice.values.items[i]->type;
    if (type->rank > 1 && type_dim(type, -1) > 0)
      ranges[i].means = ARENA_ARRAY(arena, double, (size_t)type_dim(type, -1));
  }
  const Calibration *calibration = quantizer->options->calibration;
  TRY(calibration->measure(calibration, module, choice.values.items, choice.values.count, ranges));
  for (int i = 0; i < choice.values.count; i++)
    correct_biases(quantizer, choice.values.items[i], ranges[i].means);
  for (int i = 0; i < choice.values.count; i++)
    TRY(insert_round_trip(&choice, module->graph, choice.values.items[i], ranges[i]));
  return fuse_integer(module, quantizer->options);
}

// What calibration cannot reach, inside loops and branches, is quantised on the fly.
static Status quantize_all(Quantizer *quantizer, Module *module) {
  TRY(rewrite_module(module, prepare_weights, quantizer));
  if (quantizer->options->calibration)
    TRY(quantize_statically(quantizer, module));
  return rewrite_module(module, quantize_on_the_fly, quantizer);
}

Status quantize_model(Module *module, const PassOptions *options) {
  if (options->precision != PRECISION_INT8)
    return STATUS_OK;
  // A GPU multiplies floats, so only its weights become bytes, when they are packed.
  if (module->target == TARGET_OPENCL)
    return options->calibration
               ? status_error("calibration needs --target cpu; for opencl only weights become int8")
               : STATUS_OK;
  Arena *arena = arena_create(module->arena);
  Status status = quantize_all(&(Quantizer){options, {arena}, {arena}, {arena}}, module);
  arena_destroy(arena);
  return status;
}
