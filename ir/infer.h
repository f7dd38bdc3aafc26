// Shape rules. One rule serves the compiler, where dimensions and ranks may be open, and the binder
// and interpreter, where they are numbers. A rule refuses whatever is certainly wrong, attributes
// included: on static types it is all that stands between a hostile file and the kernels.
// Passes read one constant by the length of another, so operands that must agree are compared with
// each other, and not only with a dimension that may be open.
#pragma once

#include "ir/graph.h"

// What is known of an operand.
typedef struct Fact {
  const Type *type;    // NULL if the operand is absent
  const void *data;    // its dense elements, or NULL
  const Dim *elements; // failing that, what is known of each, or NULL
} Fact;

struct Inference {
  const Node *node; // for its operator, attributes and counts; never for its operands' types
  const Fact *operands;
  Type *results;
};

#define DECLARE_SHAPE_RULE(id, name, rule, ...) MUST_USE Status infer_##rule(Inference *inference);
OPERATORS(DECLARE_SHAPE_RULE)

// Checks operand counts and kinds, runs the operator's rule, and checks the limits on its results.
MUST_USE Status inference_run(Inference *inference);

// What the graph knows of a value, which may be absent.
Fact fact_of_value(const Value *value);

// An element of an integer operand: a number, a symbol or unknown.
Dim fact_element(const Fact *fact, int64_t index);

// A short list of integers, such as a shape or axes.
typedef struct DimList {
  int count;  // -1 if even that is unknown
  bool known; // every item is a number
  Dim items[2 * MAX_RANK];
} DimList;

// Refuses an operand that is not a short integer scalar or vector. `role` names it in the message.
MUST_USE Status fact_list(const Fact *fact, const char *role, DimList *list);

// Broadcasts `shape` against `other`, and keeps its element type.
MUST_USE Status type_broadcast(Type *shape, const Type *other);

// Sets the types of a node's results from its operands. Unknown dimensions become new symbols.
// Its regions must have been inferred.
MUST_USE Status node_infer(Node *node);

// Infers every node in order, regions included. The parameters of a loop's body get the narrowest
// types that hold in every iteration.
MUST_USE Status graph_infer(Graph *graph);

// The two steps above for one node: its regions, then itself.
MUST_USE Status node_infer_with_regions(Node *node);
