#include "codegen/packings.h"
#include "runtime/steps/integer/linear.h"

static bool is_packable(const Value *weights) {
  return weights->constant && !weights->constant->packing && tensor_count(weights->constant) > 0;
}

static bool pack_lstm(Packer *packer, Node *node) {
  for (int i = 0; i < node->operand_count; i++)
    if (INTEGER_LSTM_MATRICES & BIT(i) && node->operands[i] && !is_packable(node->operands[i]))
      return true;
  for (int i = 0; i < node->operand_count; i++) {
    if (!(INTEGER_LSTM_MATRICES & BIT(i)) || !node->operands[i])
      continue;
    Packing packing = integer_lstm_packing(&node->operands[i]->type);
    packer_pack(packer, node, i, &packing);
  }
  return true;
}

bool pack_integer(Packer *packer, Node *node) {
  if (node->op == OP_INTEGER_LSTM)
    return pack_lstm(packer, node);
  if (node->op != OP_INTEGER_MATMUL && node->op != OP_INTEGER_CONV)
    return false;
  const Value *weights = node->operands[LINEAR_WEIGHTS];
  if (!is_packable(weights) || integer_is_depthwise(node, &weights->type))
    return true;
  AxisOrder order;
  Packing packing = integer_packing(node, &weights->type, order);
  packer_pack(packer, node, LINEAR_WEIGHTS, &packing);
  return true;
}
