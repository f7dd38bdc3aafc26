// Zeroes the weights and biases that training has let decay to almost nothing. They and their
// products are subnormal numbers, on which some processors spend a hundred cycles an operation.
//
//   conv(h, [0.5, -0.25, 1e-40], [1e-30])   =>   conv(h, [0.5, -0.25, 0], [0])
//
// A tiny weight does matter if something huge makes up for it, or if its logarithm is wanted. So
// weights stay as they are in a product that reads the model's inputs, which may be in any unit; in
// tensors of one sign, such as probabilities; and throughout a model that has huge factors.
#include "passes/common/query.h"
#include "passes/passes.h"
#include "support/map.h"

#include <math.h>

// Times the tensor's largest weight, or 1 if that is less.
#define VANISHING 0x1p-48F
#define HUGE_FACTOR 0x1p16F

typedef struct {
  float lowest, highest;
  float least; // of the magnitudes other than zero
  Value *flushed;
} Extent;

typedef struct {
  Map extents;  // by the id of a constant
  bool *scaled; // by id: a product or norm lies on every path from the inputs to the value
  ARRAY(Node *) products;
  bool has_huge_factor;
} Survey;

static bool is_f32_constant(const Value *value) {
  return is_plain_constant(value) && value->type.dtype == DTYPE_F32;
}

static Extent *extent_of(Survey *survey, const Value *constant) {
  void **slot = map_slot(&survey->extents, &constant->id, sizeof constant->id);
  if (*slot)
    return *slot;
  Extent extent = {.least = INFINITY};
  const float *items = constant->constant->data;
  for (int64_t i = 0, count = tensor_count(constant->constant); i < count; i++) {
    float size = items[i] == 0 ? INFINITY : fabsf(items[i]);
    extent.lowest = items[i] < extent.lowest ? items[i] : extent.lowest;
    extent.highest = items[i] > extent.highest ? items[i] : extent.highest;
    extent.least = size < extent.least ? size : extent.least;
  }
  Extent *kept = *slot = ARENA_NEW(survey->extents.arena, Extent);
  *kept = extent;
  return kept;
}

static float largest(const Extent *extent) {
  return fmaxf(extent->highest, -extent->lowest);
}

static bool applies_huge_factor(Survey *survey, const Node *node, int index) {
  const Value *operand = node->operands[index];
  if (!is_f32_constant(operand))
    return false;
  if (node->op == OP_DIV && index == 1)
    return extent_of(survey, operand)->least < 1 / HUGE_FACTOR;
  return (is_linear(node) || node->op == OP_MUL) &&
         largest(extent_of(survey, operand)) > HUGE_FACTOR;
}

static bool is_scaled(const Survey *survey, const Value *value) {
  return !value || value->constant || survey->scaled[value->id];
}

static bool result_is_scaled(const Survey *survey, const Node *node) {
  if (node->op == OP_NORMALIZE || (is_linear(node) && node->operands[LINEAR_WEIGHTS]->constant &&
                                   is_scaled(survey, node->operands[LINEAR_RESIDUAL])))
    return true;
  bool scaled = node->region_count == 0;
  bool converts = node->op == OP_CAST || node->op == OP_DEQUANTIZE || node->op == OP_BITCAST;
  bool integers_only_index =
      !converts && node->result_count > 0 && dtype_is_float(node->results[0]->type.dtype);
  for (int i = 0; i < node->operand_count; i++)
    scaled &= is_scaled(survey, node->operands[i]) ||
              (integers_only_index && dtype_is_integer(node->operands[i]->type.dtype));
  return scaled;
}

static void survey_graph(Survey *survey, const Graph *graph) {
  FOR_EACH_NODE(node, graph) {
    for (int i = 0; i < node->region_count; i++)
      survey_graph(survey, node->regions[i]);
    for (int i = 0; i < node->operand_count; i++)
      survey->has_huge_factor |= applies_huge_factor(survey, node, i);
    bool scaled = result_is_scaled(survey, node);
    for (int i = 0; i < node->result_count; i++)
      survey->scaled[node->results[i]->id] = scaled;
    if (is_linear(node) && is_f32_constant(node->operands[LINEAR_WEIGHTS]) &&
        is_scaled(survey, node->operands[LINEAR_INPUT]))
      ARRAY_PUSH(survey->extents.arena, &survey->products, node);
  }
}

static Value *without_vanishing(Module *module, const Value *constant, float limit) {
  Tensor *tensor = tensor_copy(module->arena, &constant->type, constant->constant->data);
  float *items = tensor->data;
  for (int64_t i = 0, count = tensor_count(tensor); i < count; i++)
    items[i] = fabsf(items[i]) < limit ? 0 : items[i];
  Value *flushed = module_constant(module, tensor);
  flushed->name = constant->name;
  return flushed;
}

static void flush_product(Module *module, Survey *survey, Node *node) {
  Extent *weights = extent_of(survey, node->operands[LINEAR_WEIGHTS]);
  float limit = VANISHING * fminf(largest(weights), 1);
  if (weights->lowest >= -limit || weights->highest <= limit)
    return;
  if (weights->least < limit) {
    if (!weights->flushed)
      weights->flushed = without_vanishing(module, node->operands[LINEAR_WEIGHTS], limit);
    node_set_operand(node, LINEAR_WEIGHTS, weights->flushed);
  }
  const Value *bias = node->operands[LINEAR_BIAS];
  if (!is_f32_constant(bias))
    return;
  const Extent *biases = extent_of(survey, bias);
  limit = VANISHING * fminf(largest(biases), 1);
  if (biases->least < limit)
    node_set_operand(node, LINEAR_BIAS, without_vanishing(module, bias, limit));
}

Status flush_weights(Module *module, const PassOptions *options) {
  if (options->math == MATH_STRICT)
    return STATUS_OK;
  Arena *scratch = arena_create(module->arena);
  Survey survey = {{scratch}, ARENA_ARRAY(scratch, bool, (size_t)module->value_count)};
  survey_graph(&survey, module->graph);
  for (int i = 0; i < survey.products.count && !survey.has_huge_factor; i++)
    flush_product(module, &survey, survey.products.items[i]);
  arena_destroy(scratch);
  return STATUS_OK;
}
