// --precision int8: quantises the weights of products by column, and their inputs.
//
// Without calibration an input gets a scale for each row or image as it comes, and results stay
// floats. With it, the pass spells a statically quantised graph, and leaves that to fuse-integer.
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/integer/calibration.h"
#include "passes/integer/movement.h"
#include "passes/integer/product.h"
#include "passes/passes.h"

#include <float.h>
#include <math.h>

// With less depth, quantising on the fly costs more than the product saves.
#define LEAST_DYNAMIC_DEPTH 32
// A column this much smaller than another vanishes in a result with one scale. On a finer grid, its
// bias might not fit 32 bits.
#define LEAST_STATIC_SHARE 0x1p-10F

typedef struct {
  const PassOptions *options;
  Map bytes;   // for each float constant and axis, its quantised form
  Map signeds; // for passes/integer/product.h
} Quantizer;

// Symmetric, so that no zero point needs correcting. False if a weight is not finite.
// No scale is below `least_share` of the largest.
static bool quantize_columns(const Tensor *weights, int axis, float least_share, float *scales,
                             int8_t *bytes) {
  int64_t outer = type_span(&weights->type, 0, axis);
  int64_t columns = weights->type.dims[axis];
  int64_t inner = type_span(&weights->type, axis + 1, weights->type.rank);
  const float *weight = weights->data;
  bool finite = true;
  for (int64_t i = 0; i < outer; i++)
    for (int64_t column = 0; column < columns; column++)
      for (int64_t j = 0; j < inner; j++, weight++) {
        finite &= fabsf(*weight) <= FLT_MAX;
        scales[column] = fabsf(*weight) > scales[column] ? fabsf(*weight) : scales[column];
      }
  float least = FLT_MIN;
  for (int64_t column = 0; column < columns; column++)
    least = fmaxf(least, scales[column] / INT8_MAX * least_share);
  for (int64_t column = 0; column < columns; column++)
    scales[column] = fmaxf(scales[column] / INT8_MAX, least);
  weight = weights->data;
  for (int64_t i = 0; finite && i < outer; i++)
    for (int64_t column = 0; column < columns; column++)
      for (int64_t j = 0; j < inner; j++)
        *bytes++ = (int8_t)lrintf(*weight++ / scales[column]);
  return finite;
}

static bool is_wanted(const Quantizer *quantizer, const Node *node) {
  if (!has_integer_form(node) || pass_keeps_float(quantizer->options, node))
    return false;
  const Type *weights = &node->operands[LINEAR_WEIGHTS]->type;
  return quantizer->options->calibration ||
         type_count(weights) / weights->dims[linear_output_axis(node)] >= LEAST_DYNAMIC_DEPTH;
}

static void quantize_weights(Builder *builder, Quantizer *quantizer, Node *node) {
  const Value *weights = node->operands[LINEAR_WEIGHTS];
  int axis = linear_output_axis(node);
  int key[] = {weights->id, axis};
  void **slot = map_slot(&quantizer->bytes, key, sizeof key);
  if (!*slot) {
    Type type = type_make(DTYPE_I8, weights->type.rank, weights->type.dims);
    Type vector = TYPE_OF(DTYPE_F32, type.dims[axis]);
    Module *module = builder->module;
    Value **parts = *slot = ARENA_ARRAY(quantizer->bytes.arena, Value *, 2);
    Value *bytes = module_constant(module, tensor_create(module->arena, &type));
    parts[1] = module_constant(module, tensor_zeros(module->arena, &vector));
    if (quantize_columns(weights->constant, axis,
                         quantizer->options->calibration ? LEAST_STATIC_SHARE : 0,
                         parts[1]->constant->data, bytes->constant->data))
      parts[0] = bytes;
  }
  Value **parts = *slot;
  if (parts[0])
    node_set_operand(node, LINEAR_WEIGHTS,
                     BUILD(builder, OP_DEQUANTIZE, &((QuantizeAttributes){DTYPE_F32, axis}),
                           parts[0], parts[1]));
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

static Status quantize_statically(const Quantizer *quantizer, Module *module) {
  Arena *arena = quantizer->bytes.arena;
  Choice choice = {.is_chosen = ARENA_ARRAY(arena, bool, (size_t)module->value_count),
                   .is_awaited = ARENA_ARRAY(arena, bool, (size_t)module->value_count),
                   .reads = ARENA_ARRAY(arena, unsigned, (size_t)module->node_count)};
  for (const Node *node = module->graph->yield->previous; node; node = node->previous)
    choose_operands(quantizer, &choice, node);
  Range *ranges = ARENA_ARRAY(arena, Range, (size_t)choice.values.count);
  const Calibration *calibration = quantizer->options->calibration;
  TRY(calibration->measure(calibration, module, choice.values.items, choice.values.count, ranges));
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
  Status status = quantize_all(&(Quantizer){options, {arena}, {arena}}, module);
  arena_destroy(arena);
  return status;
}
