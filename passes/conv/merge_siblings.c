// Makes one product of the convolutions or matrix products that read the same input in the same
// way. The input is then read, or transformed for a fast algorithm, once.
//
//   q = matmul(x, wq); k = matmul(x, wk)   =>   q, k = split(matmul(x, concat(wq, wk)))
//
// A product that can write straight into a concat or an output stays apart: as a part of a split it
// would have to be copied there.
#include "interp/fold.h"
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"
#include "support/map.h"

// Larger weights gain nothing by merging, and would be held twice while compiling.
enum { MOST_WEIGHTS = 1 << 20 };

typedef ARRAY(Node *) Siblings;

typedef struct {
  Map by_signature;
  ARRAY(Siblings *) families;
  const PassOptions *options;
} Census;

static bool writes_in_place(const Value *result) {
  FOR_EACH_USE(use, result)
    if (use->node->op == OP_CONCAT || use->node->op == OP_YIELD)
      return true;
  return false;
}

static bool can_merge(const Node *node) {
  if (node->op != OP_MATMUL && node->op != OP_CONV)
    return false;
  const Value *weights = node->operands[LINEAR_WEIGHTS];
  const Value *bias = node->operands[LINEAR_BIAS];
  bool plain = node->op == OP_MATMUL ? weights->type.rank == 2
                                     : ((const ConvAttributes *)node->attributes)->groups <= 1;
  return plain && is_plain_constant(weights) && value_only_user(weights) &&
         type_count(&weights->type) <= MOST_WEIGHTS && (!bias || is_plain_constant(bias)) &&
         !node->operands[LINEAR_RESIDUAL] && !writes_in_place(node->results[0]);
}

static bool enrol(Builder *builder, Node *node, void *context) {
  (void)builder;
  Census *census = context;
  if (!can_merge(node) || pass_keeps_float(census->options, node))
    return false;
  const Schema *schema = op_info(node->op)->schema;
  const Type *weights = &node->operands[LINEAR_WEIGHTS]->type;
  int64_t signature[4 + MAX_RANK] = {(intptr_t)node->graph, node->operands[LINEAR_INPUT]->id,
                                     weights->dtype,
                                     (int64_t)attributes_hash(schema, node->attributes, node->op)};
  for (int axis = 0; axis < weights->rank; axis++)
    signature[4 + axis] = axis == linear_output_axis(node) ? 0 : weights->dims[axis];
  Arena *arena = census->by_signature.arena;
  void **slot = map_slot(&census->by_signature, signature, sizeof signature);
  if (!*slot) {
    *slot = ARENA_NEW(arena, Siblings);
    ARRAY_PUSH(arena, &census->families, *slot);
  }
  Siblings *siblings = *slot;
  const Node *first = siblings->count ? siblings->items[0] : node;
  if (first->op == node->op && attributes_equal(schema, first->attributes, node->attributes))
    ARRAY_PUSH(arena, siblings, node);
  return false;
}

static Status merge(const Siblings *siblings, Arena *scratch) {
  int count = siblings->count;
  Node *first = siblings->items[0];
  Builder builder = builder_before(first, fold_node);
  Value **weights = ARENA_ARRAY(scratch, Value *, (size_t)count);
  Value **biases = ARENA_ARRAY(scratch, Value *, (size_t)count);
  Value **parts = ARENA_ARRAY(scratch, Value *, (size_t)count);
  int64_t *sizes = ARENA_ARRAY(scratch, int64_t, (size_t)count);
  bool has_bias = false;
  for (int i = 0; i < count; i++) {
    Value *const *operands = siblings->items[i]->operands;
    weights[i] = operands[LINEAR_WEIGHTS];
    sizes[i] = weights[i]->type.dims[linear_output_axis(first)];
    Type vector = TYPE_OF(first->results[0]->type.dtype, sizes[i]);
    has_bias = has_bias || operands[LINEAR_BIAS];
    biases[i] = operands[LINEAR_BIAS]
                    ? operands[LINEAR_BIAS]
                    : module_constant(builder.module, tensor_zeros(builder.module->arena, &vector));
  }
  Value *operands[] = {first->operands[LINEAR_INPUT],
                       build_concat(&builder, weights, count, linear_output_axis(first)),
                       has_bias ? build_concat(&builder, biases, count, 0) : NULL, NULL};
  Value *whole[] = {build_linear_like(&builder, first, operands, linear_activation(first)),
                    build_ints(&builder, (Ints){sizes, count})};
  build_node(&builder, OP_SPLIT, &(SplitConcatAttributes){.axis = -1, .view = true}, whole, 2,
             parts, count);
  TRY(builder_finish(&builder));
  for (int i = 0; i < count; i++) {
    replace_result(siblings->items[i], parts[i]);
    node_remove(siblings->items[i]);
  }
  return STATUS_OK;
}

Status merge_siblings(Module *module, const PassOptions *options) {
  Arena *scratch = arena_create(module->arena);
  Census census = {{scratch}, .options = options};
  Status status = rewrite_module(module, enrol, &census);
  for (int i = 0; i < census.families.count && !status; i++)
    if (census.families.items[i]->count > 1)
      status = merge(census.families.items[i], scratch);
  arena_destroy(scratch);
  return status;
}
