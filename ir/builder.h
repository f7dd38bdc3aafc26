// Adds typed nodes to a graph, for frontends and passes.
//
// The first failure sticks, so expressions can nest without checks: from then on every call returns
// a placeholder of unknown type. Collect the failure with `builder_finish`.
#pragma once

#include "ir/module.h"

// Computes a node's results as constants, or returns false. interp/fold.h provides one.
typedef bool (*Folder)(Node *node, Value **results);

typedef struct Builder {
  Module *module;
  Node *position;    // new nodes go before it
  Origin origin;     // given to new nodes; the strings must live as long as the module
  Folder fold;       // may be NULL
  const char *error; // the failure's message, which lives as long as the module
} Builder;

Builder builder_at_end(Graph *graph, Folder fold);
// New nodes take the origin of `node`.
Builder builder_before(Node *node, Folder fold);

// Returns the failure, if any, and clears it.
MUST_USE Status builder_finish(Builder *builder);

// Records a failure unless there is one already, and returns a placeholder.
Value *builder_fail(Builder *builder, const char *format, ...) PRINTF_LIKE(2);
// The same for a Status, which it consumes. True on success with no earlier failure.
bool builder_check(Builder *builder, Status status);

void build_node(Builder *builder, Op op, const void *attributes, Value *const *operands,
                int operand_count, Value **results, int result_count);

// For an operator with one result.
Value *build_value(Builder *builder, Op op, const void *attributes, Value *const *operands,
                   int operand_count);
#define BUILD(builder, op, attributes, ...)                                                        \
  build_value(builder, op, attributes, (Value *[]){__VA_ARGS__},                                   \
              sizeof((Value *[]){__VA_ARGS__}) / sizeof(Value *))

// An if, loop or fusion over finished regions; `second` is NULL except for an if.
void build_with_regions(Builder *builder, Op op, Graph *first, Graph *second,
                        Value *const *operands, int operand_count, Value **results,
                        int result_count);

// Constants. `data` is copied.
Value *build_constant(Builder *builder, const Type *type, const void *data);
Value *build_scalar(Builder *builder, DType dtype, double value);
Value *build_int(Builder *builder, int64_t value); // i64[]
Value *build_ints(Builder *builder, Ints values);  // i64[count]

Value *build_unary(Builder *builder, Op op, Value *x);
Value *build_binary(Builder *builder, Op op, Value *a, Value *b);
// `op` of x and a scalar of x's type.
Value *build_with_scalar(Builder *builder, Op op, Value *x, double scalar);
// Each of these three returns x itself where it would change nothing.
Value *build_activation(Builder *builder, Value *x, Activation activation);
Value *build_cast(Builder *builder, Value *x, DType to);
Value *build_transpose(Builder *builder, Value *x, Ints order);

// Moves one axis of a value of known rank, and keeps the order of the rest.
Value *build_move_axis(Builder *builder, Value *x, int from, int to);
// 0 copies x's dimension at that position, and -1 takes the rest.
Value *build_reshape(Builder *builder, Value *x, Ints shape);
Value *build_squeeze(Builder *builder, Value *x, Ints axes);
Value *build_unsqueeze(Builder *builder, Value *x, Ints axes);
Value *build_slice(Builder *builder, Value *x, int64_t axis, int64_t start, int64_t end);
Value *build_concat(Builder *builder, Value *const *parts, int count, int64_t axis);
#define BUILD_CONCAT(builder, axis, ...)                                                           \
  build_concat(builder, (Value *[]){__VA_ARGS__},                                                  \
               sizeof((Value *[]){__VA_ARGS__}) / sizeof(Value *), axis)
Value *build_reduce(Builder *builder, Reduction reduction, Value *x, Ints axes, bool keep_dims);
// One dimension of x as i64[1], a constant where it is known.
Value *build_dim(Builder *builder, Value *x, int64_t axis);
