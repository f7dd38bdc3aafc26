// The state of an import, and the scopes in which a graph's nodes get their values.
#pragma once

#include "frontend/common/problems.h"
#include "frontend/frontend.h"
#include "frontend/tensorflow/body.h"

typedef struct TfBundle TfBundle;

// What holds for the file, however often it is imported.
typedef struct TfModel {
  Arena *arena;
  const Source *source;
  Map operators; // name to TfOperator
  Map functions; // name to TfBody
  TfBody graph;
  int producer;     // the version of TensorFlow's graph format
  bool saved_model; // as opposed to a frozen graph
  TfBundle *bundle; // NULL without saved variables
  Map saved_keys;   // a variable's name to its TfSavedName
  Map assigned;     // the names of the variables that a run changes
} TfModel;

typedef struct TfVariable {
  const char *name;
  bool is_reference; // TensorFlow 1's kind, which any operator may take as a tensor
  Value *value;      // NULL until first used
  bool is_state;
  int state_input; // of the module, if the variable is state
} TfVariable;

// What travels along an edge. Only one of `variable`, `unusable` and a list is set.
typedef struct TfEdge {
  Value *value;
  // A list has at least this many items, an i64[]. Those past the end of `value` are unwritten.
  Value *reserved;
  TfVariable *variable;
  // Why no operator can take it, although it may be passed along. For a string input `value` is its
  // bytes.
  const char *unusable;
} TfEdge;

typedef struct TfImporter {
  TfModel *model;
  Module *module;
  Arena *scratch;
  Problems problems;
  Map variables; // name to TfVariable
  ARRAY(TfVariable *) states;
  bool found_state; // a variable was assigned that had been taken for a constant
} TfImporter;

// One evaluation of a body, or of a branch or loop within one.
typedef struct TfScope {
  TfImporter *importer;
  const struct TfScope *parent; // whose values it also sees
  const TfBody *body;
  Node *position; // where its nodes go
  Map edges;      // TfOutput to TfEdge; a node's control output marks it as imported
  int depth;
} TfScope;

// Consumes a failure, and adds it to the list that the import ends with. True on success.
bool tf_report(TfImporter *importer, Status status);
// Stands for what a reported problem kept from being imported.
TfEdge tf_failed_edge(TfImporter *importer);

static inline bool tf_edge_failed(TfEdge edge) {
  return edge.value && edge.value->type.dtype == DTYPE_NONE;
}

// A scope below `outer`. With a NULL `function` it is part of the same body, and sees its values.
TfScope *tf_scope_create(const TfScope *outer, const TfBody *function, Node *position);
void tf_bind(TfScope *scope, TfOutput output, TfEdge edge);
// NULL if the output has no value yet.
const TfEdge *tf_bound(const TfScope *scope, TfOutput output);
// The value of an output whose node has been imported.
TfEdge tf_lookup(const TfScope *scope, TfOutput output);
// Imports whatever the output needs. A control output only has its effects on variables.
TfEdge tf_evaluate(TfScope *scope, TfOutput output);
// Imports one node whose inputs have their values, and binds its outputs.
void tf_import_node(TfScope *scope, TfVertex *vertex);

// The linked function of that name; NULL, with any damage reported, if there is none.
TfBody *tf_find_function(TfImporter *importer, const char *name);
// True if a control edge from the node can matter: it may read or write a variable.
bool tf_orders_variables(TfImporter *importer, const TfVertex *vertex);

// The name under which nodes share a variable.
const char *tf_variable_name(Arena *arena, const TfVertex *vertex);
// Its present value. A problem is reported, and gives a placeholder.
Value *tf_read_variable(TfImporter *importer, TfVariable *variable);
// Adds the hidden outputs that carry state to the next run.
void tf_link_states(TfImporter *importer);

// An input or output of the model. Only a signature's inputs have `info`.
typedef struct TfPort {
  const char *name;
  TfOutput output;
  const Tf__SignatureDef__TensorInfo *info;
  Type type;           // of an input at which the graph is cut, where it is known
  bool only_if_needed; // an input that is left out if no output depends on it
  bool whole_node;     // the node's further outputs are outputs too
} TfPort;

typedef ARRAY(TfPort) TfPorts;

// Parses nothing: fills the model's tables, and links its main graph.
MUST_USE Status tf_open_model(TfModel *model, const Tf__GraphDef *graph);
// Imports what the outputs need, after applying the source's cuts to the two lists.
MUST_USE Status tf_import_model(TfModel *model, Module *module, TfPorts inputs, TfPorts outputs);
