// Turns a sum over a very short axis, such as that of a block's branches, into additions of slices.
// The slices are views, so the additions make one pass over memory.
//
//   y = reduce(x: f32[1,56,56,2,64], [3])   =>   y = add(x[..., 0, :], x[..., 1, :])
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"

enum { MOST_TERMS = 4 };
// Additions need runs of this many elements to fill their vectors.
enum { SHORTEST_RUN = 16 };

static bool unroll(Builder *builder, Node *node, void *context) {
  (void)context;
  const ReduceAttributes *reduce = node->attributes;
  unsigned mask = 0;
  if (node->op != OP_REDUCE || reduce->reduction != REDUCE_SUM || !known_reduce_axes(node, &mask) ||
      __builtin_popcount(mask) != 1)
    return false;
  Value *x = node->operands[0];
  int axis = __builtin_ctz(mask);
  Dim terms = x->type.dims[axis];
  if (x->type.dtype != DTYPE_F32 || terms < 2 || terms > MOST_TERMS ||
      type_span(&x->type, axis + 1, x->type.rank) < SHORTEST_RUN)
    return false;
  Value *sum = build_slice(builder, x, axis, 0, 1);
  for (Dim i = 1; i < terms; i++)
    sum = build_binary(builder, OP_ADD, sum, build_slice(builder, x, axis, i, i + 1));
  return replace_result(node, reduce->keep_dims ? sum : build_squeeze(builder, sum, INTS(axis)));
}

Status unroll_sums(Module *module, const PassOptions *options) {
  (void)options;
  return module->target == TARGET_OPENCL ? STATUS_OK : rewrite_module(module, unroll, NULL);
}
