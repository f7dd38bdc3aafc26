#include "codegen/packings.h"
#include "runtime/steps/matrix/weights.h"

bool pack_matmul(Packer *packer, Node *node) {
  const Tensor *weights =
      node->op == OP_MATMUL ? packer_weights(packer, node, LINEAR_WEIGHTS) : NULL;
  if (!weights)
    return false;
  AxisOrder order;
  Packing packing = matmul_packing(node, &weights->type, order);
  if (!packer_pack_narrow(packer, node, LINEAR_WEIGHTS, &packing))
    packer_pack(packer, node, LINEAR_WEIGHTS, &packing);
  return true;
}
