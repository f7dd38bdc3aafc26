// Wraps a depthwise convolution and the pointwise ones around it in a fusion, which the CPU runs a
// few rows at a time:
//
//   %0 = conv(%x, 1x1)              %y = fusion(%x) do (%a) {
//   %1 = conv(%0, depthwise)   ->     %0 = conv(%a, 1x1)  %1 = conv(%0, depthwise)
//   %y = conv(%1, 1x1, _, %x)         %2 = conv(%1, 1x1, _, %a)  yield(%2)
//                                   }
//
// Either pointwise one may be missing. Weights and biases are constants, and stay in the
// region; only the last convolution may have a residual. All are of f32, or all give bytes.
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"

// A pointwise convolution with this many channels on its far side spends its time on arithmetic,
// which it does faster alone.
#define HEAVY_CHANNELS 192

static bool has_constant_weights(const Node *node) {
  const Value *weights = node->operands[LINEAR_WEIGHTS];
  for (int i = LINEAR_BIAS; i < node->operand_count; i++)
    if (i != LINEAR_RESIDUAL && node->operands[i] && !is_plain_constant(node->operands[i]))
      return false;
  DType result = node->results[0]->type.dtype;
  return is_plain_constant(weights) &&
         (node->op == OP_CONV ? result == DTYPE_F32 : dtype_is_byte(result)) &&
         weights->type.rank == 4 && type_count(&weights->type) > 0;
}

static bool is_depthwise(const Node *node) {
  if ((node->op != OP_CONV && node->op != OP_INTEGER_CONV) || !has_constant_weights(node) ||
      node->operands[LINEAR_RESIDUAL] || node->operands[LINEAR_INPUT]->constant)
    return false;
  const Type *weights = &node->operands[LINEAR_WEIGHTS]->type;
  int64_t groups = ((const ConvAttributes *)node->attributes)->groups;
  return groups > 1 && weights->dims[0] == groups && weights->dims[1] == 1;
}

// `far_axis` is the axis of the weights that does not count the depthwise channels.
static bool is_light_pointwise(const Node *node, int far_axis) {
  if (!node)
    return false;
  Node plain = *node; // whose attributes start with those of a conv
  plain.op = node->op == OP_INTEGER_CONV ? OP_CONV : node->op;
  return is_pointwise_conv(&plain) && has_constant_weights(node) &&
         node->operands[LINEAR_WEIGHTS]->type.dims[far_axis] < HEAVY_CHANNELS &&
         ints_all_equal(((const ConvAttributes *)node->attributes)->window.strides, 1);
}

static Node *expansion_before(const Node *depthwise) {
  Node *node = private_producer(depthwise->operands[LINEAR_INPUT]);
  return is_light_pointwise(node, 1) && !node->operands[LINEAR_RESIDUAL] &&
                 !node->operands[LINEAR_INPUT]->constant
             ? node
             : NULL;
}

// Open dimensions are taken to match: a residual that broadcasts after all is only slower.
static Node *projection_after(const Node *depthwise) {
  Value *filtered = depthwise->results[0];
  Node *node = value_only_user(filtered);
  if (!is_light_pointwise(node, 0) || node->graph != depthwise->graph ||
      node->operands[LINEAR_INPUT] != filtered)
    return NULL;
  const Value *residual = node->operands[LINEAR_RESIDUAL];
  Type product = filtered->type;
  product.dims[3] = node->operands[LINEAR_WEIGHTS]->type.dims[0];
  return !residual || (!residual->constant && type_compatible(&residual->type, &product)) ? node
                                                                                          : NULL;
}

static Status wrap(Node *depthwise) {
  Node *expansion = expansion_before(depthwise);
  Node *projection = projection_after(depthwise);
  Node *nodes[3];
  int count = 0;
  if (projection)
    nodes[count++] = projection;
  nodes[count++] = depthwise;
  if (expansion)
    nodes[count++] = expansion;
  Value *inputs[] = {nodes[count - 1]->operands[LINEAR_INPUT], nodes[0]->operands[LINEAR_RESIDUAL]};
  if (count == 1)
    return STATUS_OK;
  Node *fusion;
  return wrap_in_fusion(nodes, count, inputs, inputs[1] && inputs[1] != inputs[0] ? 2 : 1, &fusion);
}

static Status fuse_graph(Graph *graph) {
  for (Node *node = graph->first; node != graph->yield;) {
    for (int i = 0; i < node->region_count && node->op != OP_FUSION; i++)
      TRY(fuse_graph(node->regions[i]));
    // The fusion may stand further on, past nodes that are still to be visited.
    Node *next = node->next;
    if (is_depthwise(node)) {
      next = next == projection_after(node) ? next->next : next;
      TRY(wrap(node));
    }
    node = next;
  }
  return STATUS_OK;
}

Status fuse_depthwise(Module *module, const PassOptions *options) {
  (void)options;
  return module->target == TARGET_CPU ? fuse_graph(module->graph) : STATUS_OK;
}
