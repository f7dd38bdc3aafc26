// What an operator's import function works with: one node's inputs, attributes and outputs.
//
// A function also runs when an earlier problem has left its inputs as placeholders, so that one run
// finds everything unsupported. It therefore reads all its attributes before it can return early:
// one that it never reads is reported as unsupported. Files may leave out attributes that have
// their default value.
#pragma once

#include "frontend/common/shapes.h"
#include "frontend/common/slicing.h"
#include "frontend/tensorflow/importer.h"

typedef struct TfNode TfNode;

enum {
  TF_MORE = BIT(0),         // it may have more inputs than the row says
  TF_IGNORES_MORE = BIT(1), // the same, and they are not imported
  TF_EDGES = BIT(2),        // its inputs need not be tensors, so `inputs` is not filled
  TF_READS = BIT(3),        // a variable
  TF_ASSIGNS = BIT(4),
  TF_JOINS = BIT(5), // it ends a branch or loop of TensorFlow 1
};

struct TfOperator {
  const char *name;
  void (*import)(TfNode *node);
  int inputs;
  int variant; // tells apart operators that share a function
  unsigned flags;
  const char *results; // their names, where there are several; functions refer to them so
};

// Each file of ops/ ends with a table, whose last row has no name. This list ends with NULL.
extern const TfOperator *const tf_families[];

struct TfNode {
  TfScope *scope;
  TfVertex *vertex;
  Builder *builder;
  int variant;
  TfEdge *edges; // the inputs
  Value **inputs;
  // An import function sets an entry of either. One that stays empty is not supported.
  Value **outputs;
  TfEdge *results;
  int input_count, output_count;
  Map attributes_read;
  bool stopped; // by a problem that has been reported, here or further up the graph
};

// The number of leading inputs whose values the node takes.
int tf_inputs_read(const TfVertex *vertex);

// Reports something unsupported, even if the node's inputs are placeholders, and stops the builder.
Value *tf_refuse(TfNode *node, const char *format, ...) PRINTF_LIKE(2);
// The same for a Status, which it consumes. True for success.
bool tf_check(TfNode *node, Status status);
// Stops the builder with no further message.
void tf_stop(TfNode *node);

// Makes room for outputs, and returns how many there are: 0 if `count` is refused.
int tf_set_output_count(TfNode *node, int64_t count);
// Zeroed, and valid until the import ends.
Value **tf_values(const TfNode *node, int count);
TfEdge *tf_edges(const TfNode *node, int count);

// Refuses an edge that is not a tensor.
Value *tf_tensor_of(TfNode *node, TfEdge edge);
// x, with the rank that the file says it has if that was not known.
Value *tf_with_rank(Builder *builder, Value *x, int rank);
// Inputs that the operator can only be imported with if they are constant. `role` names them.
int64_t tf_constant_int(TfNode *node, const Value *value, const char *role);
Ints tf_constant_ints(TfNode *node, const Value *value, const char *role);

// Each of these marks the attribute as read, and refuses one of another kind.
const Tf__Attribute *tf_attribute(TfNode *node, const char *name, Tf__Attribute__KindCase kind);
int64_t tf_int(TfNode *node, const char *name, int64_t fallback);
// A required integer between `least` and 2^31; gives `least` if it is not.
int64_t tf_size(TfNode *node, const char *name, int64_t least);
bool tf_flag(TfNode *node, const char *name, bool fallback);
double tf_float(TfNode *node, const char *name, double fallback);
const char *tf_string(TfNode *node, const char *name, const char *fallback);
// The position of a string among `choices`, the first of which is the default.
int tf_choice(TfNode *node, const char *name, const char *const *choices);
#define TF_CHOICE(node, name, ...) tf_choice(node, name, (const char *const[]){__VA_ARGS__, NULL})
// With a `fallback` of DTYPE_NONE the attribute is required.
DType tf_type(TfNode *node, const char *name, DType fallback);
// Of unknown rank if absent.
Type tf_shape_attribute(TfNode *node, const char *name);
// Empty if absent.
const Tf__Attribute__List *tf_list(TfNode *node, const char *name);
Ints tf_ints(TfNode *node, const char *name);
// Marks an attribute that makes no difference to the result.
void tf_ignore(TfNode *node, const char *name);
void tf_refuse_unread_attributes(TfNode *node);

// Inlines the model's own function of the node's name. False if there is none.
bool tf_call_by_name(TfNode *node);
