#include "ir/builder.h"

#include "ir/infer.h"

#include <stdarg.h>

Builder builder_at_end(Graph *graph, Folder fold) {
  return (Builder){.module = graph->module, .position = graph->yield, .fold = fold};
}

Builder builder_before(Node *node, Folder fold) {
  return (Builder){node->graph->module, node, node->origin, fold};
}

Status builder_finish(Builder *builder) {
  Status error = status_from_message(builder->error);
  builder->error = NULL;
  return error;
}

bool builder_check(Builder *builder, Status status) {
  if (builder->error) {
    status_free(status);
    return false;
  }
  if (status && builder->origin.op)
    status = node_error(&(Node){.origin = builder->origin}, status);
  builder->error = arena_take_message(builder->module->arena, status);
  return !builder->error;
}

Value *builder_fail(Builder *builder, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Status problem = status_format(format, arguments);
  va_end(arguments);
  builder_check(builder, problem);
  return module_placeholder(builder->module);
}

// Infers a new node, and hands out its results, their constant values, or placeholders.
static void complete(Builder *builder, Node *node, Value **results) {
  node->origin = builder->origin;
  if (!builder->error)
    builder->error = arena_take_message(builder->module->arena, node_infer_with_regions(node));
  for (int i = 0; i < node->result_count; i++)
    results[i] = builder->error ? module_placeholder(builder->module) : node->results[i];
  if (builder->error || (builder->fold && builder->fold(node, results)))
    node_remove(node);
}

void build_node(Builder *builder, Op op, const void *attributes, Value *const *operands,
                int operand_count, Value **results, int result_count) {
  complete(builder,
           node_create(builder->position, op, attributes, operands, operand_count, result_count),
           results);
}

void build_with_regions(Builder *builder, Op op, Graph *first, Graph *second,
                        Value *const *operands, int operand_count, Value **results,
                        int result_count) {
  Node *node = node_create(builder->position, op, NULL, operands, operand_count, result_count);
  node_add_region(node, first);
  if (second)
    node_add_region(node, second);
  complete(builder, node, results);
}

Value *build_value(Builder *builder, Op op, const void *attributes, Value *const *operands,
                   int operand_count) {
  Value *result = NULL;
  build_node(builder, op, attributes, operands, operand_count, &result, 1);
  return result;
}

Value *build_constant(Builder *builder, const Type *type, const void *data) {
  return module_constant(builder->module, tensor_copy(builder->module->arena, type, data));
}

Value *build_scalar(Builder *builder, DType dtype, double value) {
  Tensor *tensor = tensor_zeros(builder->module->arena, &(Type){.dtype = dtype});
  tensor_set(tensor, 0, value);
  return module_constant(builder->module, tensor);
}

Value *build_int(Builder *builder, int64_t value) {
  return build_constant(builder, &(Type){.dtype = DTYPE_I64}, &value);
}

Value *build_ints(Builder *builder, Ints values) {
  Type type = TYPE_OF(DTYPE_I64, values.count);
  return build_constant(builder, &type, values.items);
}

Value *build_unary(Builder *builder, Op op, Value *x) {
  return BUILD(builder, op, NULL, x);
}

Value *build_binary(Builder *builder, Op op, Value *a, Value *b) {
  return BUILD(builder, op, NULL, a, b);
}

Value *build_with_scalar(Builder *builder, Op op, Value *x, double scalar) {
  return build_binary(builder, op, x, build_scalar(builder, x->type.dtype, scalar));
}

Value *build_activation(Builder *builder, Value *x, Activation activation) {
  if (activation.function == FUNCTION_IDENTITY)
    return x;
  UnaryAttributes unary = {activation.alpha, activation.beta};
  return BUILD(builder, op_of_function(activation.function), &unary, x);
}

Value *build_cast(Builder *builder, Value *x, DType to) {
  return x->type.dtype == to ? x : BUILD(builder, OP_CAST, &(CastAttributes){.to = to}, x);
}

Value *build_transpose(Builder *builder, Value *x, Ints order) {
  bool identity = order.count == x->type.rank;
  for (int axis = 0; axis < order.count; axis++)
    identity = identity && order.items[axis] == axis;
  return identity ? x : BUILD(builder, OP_TRANSPOSE, &(TransposeAttributes){order}, x);
}

Value *build_move_axis(Builder *builder, Value *x, int from, int to) {
  int rank = x->type.rank;
  if (rank == RANK_UNKNOWN)
    return builder_fail(builder, "needs to know how many dimensions its input has");
  if (!builder_check(builder, axis_resolve(from, rank, &from)) ||
      !builder_check(builder, axis_resolve(to, rank, &to)))
    return module_placeholder(builder->module);
  int64_t order[MAX_RANK];
  for (int axis = 0, rest = 0; axis < rank; axis++) {
    rest += rest == from;
    order[axis] = axis == to ? from : rest++;
  }
  return build_transpose(builder, x, (Ints){order, rank});
}

Value *build_reshape(Builder *builder, Value *x, Ints shape) {
  ReshapeAttributes reshape = {false};
  for (int axis = 0; axis < shape.count; axis++)
    reshape.copy_zeros = reshape.copy_zeros || shape.items[axis] == 0;
  return BUILD(builder, OP_RESHAPE, &reshape, x, build_ints(builder, shape));
}

Value *build_squeeze(Builder *builder, Value *x, Ints axes) {
  return build_binary(builder, OP_SQUEEZE, x, build_ints(builder, axes));
}

Value *build_unsqueeze(Builder *builder, Value *x, Ints axes) {
  return build_binary(builder, OP_UNSQUEEZE, x, build_ints(builder, axes));
}

Value *build_slice(Builder *builder, Value *x, int64_t axis, int64_t start, int64_t end) {
  Value *starts = build_ints(builder, INTS(start));
  Value *ends = build_ints(builder, INTS(end));
  return BUILD(builder, OP_SLICE, NULL, x, starts, ends, build_ints(builder, INTS(axis)));
}

Value *build_concat(Builder *builder, Value *const *parts, int count, int64_t axis) {
  if (count == 1 && parts[0])
    return parts[0];
  return build_value(builder, OP_CONCAT, &(SplitConcatAttributes){.axis = axis}, parts, count);
}

Value *build_reduce(Builder *builder, Reduction reduction, Value *x, Ints axes, bool keep_dims) {
  ReduceAttributes reduce = {reduction, keep_dims};
  return BUILD(builder, OP_REDUCE, &reduce, x, build_ints(builder, axes));
}

Value *build_dim(Builder *builder, Value *x, int64_t axis) {
  int resolved;
  if (x->type.rank != RANK_UNKNOWN &&
      !builder_check(builder, axis_resolve(axis, x->type.rank, &resolved)))
    return module_placeholder(builder->module);
  if (dim_is_known(type_dim(&x->type, axis)))
    return build_ints(builder, INTS(type_dim(&x->type, axis)));
  Value *shape = build_unary(builder, OP_SHAPE, x);
  return build_binary(builder, OP_GATHER, shape, build_ints(builder, INTS(axis)));
}
