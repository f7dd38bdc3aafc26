#include "codegen/packings.h"
#include "runtime/steps/conv/depthwise.h"

bool pack_depthwise(Packer *packer, Node *node) {
  if (node->op != OP_CONV || !conv_is_depthwise(node, &node->operands[LINEAR_WEIGHTS]->type))
    return false;
  const Tensor *weights = packer_weights(packer, node, LINEAR_WEIGHTS);
  if (weights) {
    Packing packing = depthwise_packing(&weights->type);
    packer_pack(packer, node, LINEAR_WEIGHTS, &packing);
  }
  return true;
}
