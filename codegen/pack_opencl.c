#include "codegen/packings.h"
#include "ir/recurrent.h"
#include "runtime/steps/conv/depthwise.h"
#include "runtime/steps/matrix/weights.h"

static void choose_for_conv(Packer *packer, Node *node) {
  ConvAttributes attributes = *(const ConvAttributes *)node->attributes;
  const Tensor *weights = packer_weights(packer, node, LINEAR_WEIGHTS);
  if (!weights || node->op != OP_CONV || conv_is_depthwise(node, &weights->type))
    return;
  AxisOrder order;
  Packing packing = conv_packing(node, &weights->type, order);
  attributes.fast_algorithms = !packer_pack_narrow(packer, node, LINEAR_WEIGHTS, &packing) &&
                               packer->options->math != MATH_STRICT;
  node_set_attributes(node, &attributes);
}

static void choose_for_recurrent(Packer *packer, Node *node, int operand) {
  const Tensor *weights = packer_weights(packer, node, operand);
  if (!weights || type_dim(&weights->type, -1) % 4) // the kernel reads narrow ones in quads
    return;
  Packing packing = recurrent_packing(node, operand, &weights->type);
  packer_pack_narrow(packer, node, operand, &packing);
}

// The device arranges f32 weights itself, since their best order depends on it. Only narrow ones
// are packed. What it has no kernel for is left to the CPU's choosers.
bool pack_opencl(Packer *packer, Node *node) {
  if (packer->module->target != TARGET_OPENCL || node->result_count == 0 ||
      node->results[0]->type.dtype != DTYPE_F32)
    return false;
  if (op_is_recurrent(node->op)) {
    choose_for_recurrent(packer, node, RECURRENT_WEIGHTS);
    if (node->op == OP_LSTM)
      choose_for_recurrent(packer, node, LSTM_PROJECTION);
    return true;
  }
  if ((node->op == OP_CONV || node->op == OP_CONV_TRANSPOSE) && node->results[0]->type.rank <= 4) {
    choose_for_conv(packer, node);
    return true;
  }
  if (node->op != OP_MATMUL)
    return false;
  const Tensor *weights = packer_weights(packer, node, LINEAR_WEIGHTS);
  if (weights && weights->type.rank == 2) {
    AxisOrder order;
    Packing packing = matmul_packing(node, &weights->type, order);
    packer_pack_narrow(packer, node, LINEAR_WEIGHTS, &packing);
  }
  return true;
}
