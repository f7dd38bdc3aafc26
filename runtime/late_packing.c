// A file for OpenCL holds plain weights. Those that the CPU ends up with are packed once a session.
#include "ir/recurrent.h"
#include "runtime/binding.h"
#include "runtime/steps/conv/depthwise.h"
#include "runtime/steps/matrix/weights.h"

#include <math.h>

static bool find_packing(const Node *node, int operand, const Type *type, AxisOrder order,
                         Packing *packing) {
  if (op_is_recurrent(node->op)) {
    if (operand != RECURRENT_WEIGHTS && operand != LSTM_PROJECTION)
      return false;
    *packing = recurrent_packing(node, operand, type);
  } else if (operand == LINEAR_WEIGHTS && node->op == OP_MATMUL) {
    *packing = matmul_packing(node, type, order);
  } else if (operand == LINEAR_WEIGHTS && (node->op == OP_CONV || node->op == OP_CONV_TRANSPOSE)) {
    *packing =
        conv_is_depthwise(node, type) ? depthwise_packing(type) : conv_packing(node, type, order);
  } else {
    return false;
  }
  return true;
}

// As in the compiler, weights that are not finite stay plain.
static Tensor *pack(Arena *arena, Tensor *plain, const Packing *packing) {
  for (int64_t i = 0, count = tensor_count(plain); i < count; i++)
    if (!isfinite(((const float *)plain->data)[i]))
      return plain;
  size_t size = 0;
  status_free(packing_size(packing, &plain->type, &size));
  Tensor *packed = tensor_wrap(arena, &plain->type, arena_block(arena, size));
  packing_pack(packing, &plain->type, plain->data, packed->data, arena);
  packed->packing = attributes_copy(arena, &packing_schema, packing);
  return packed;
}

const Tensor *binder_packed_weights(Binder *binder, const Node *node, int operand) {
  Tensor *plain = node->operands[operand] ? node->operands[operand]->constant : NULL;
  AxisOrder order = {0};
  Packing packing;
  if (!plain || plain->packing || plain->type.dtype != DTYPE_F32 || !tensor_count(plain) ||
      !find_packing(node, operand, &plain->type, order, &packing))
    return NULL;
  int64_t key[] = {node->operands[operand]->id, node->op, packing.groups, packing.columns,
                   order[max_int(plain->type.rank - 1, 0)]};
  void **slot = map_slot(&binder->packed, key, sizeof key);
  if (!*slot)
    *slot = pack(binder->packed.arena, plain, &packing);
  return *slot;
}
