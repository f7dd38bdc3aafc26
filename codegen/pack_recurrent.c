#include "codegen/packings.h"
#include "ir/recurrent.h"
#include "runtime/steps/matrix/weights.h"

static void pack_operand(Packer *packer, Node *node, int operand) {
  const Tensor *weights = packer_weights(packer, node, operand);
  if (!weights)
    return;
  Packing packing = recurrent_packing(node, operand, &weights->type);
  if (!packer_pack_narrow(packer, node, operand, &packing))
    packer_pack(packer, node, operand, &packing);
}

bool pack_recurrent(Packer *packer, Node *node) {
  if (!op_is_recurrent(node->op))
    return false;
  pack_operand(packer, node, RECURRENT_WEIGHTS);
  if (node->op == OP_LSTM)
    pack_operand(packer, node, LSTM_PROJECTION);
  return true;
}
