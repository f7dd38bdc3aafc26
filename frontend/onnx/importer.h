// The state of an import, and the scopes in which ONNX's names have meanings.
#pragma once

#include "frontend/common/problems.h"
#include "frontend/frontend.h"
#include "frontend/onnx/tensor.h"
#include "ir/builder.h"
#include "support/map.h"

typedef struct OnnxNode OnnxNode;

typedef struct Importer {
  Module *module;
  const Source *source;
  Arena *scratch;     // holds the parsed file and all below
  Map operators;      // "domain:name" to OnnxOperator
  Map functions;      // "domain:name:overload" to the model's own functions
  Map external_files; // relative path to Bytes
  Problems problems;
} Importer;

typedef struct Opsets {
  Onnx__OperatorSetIdProto **items;
  size_t count;
  const struct Opsets *fallback; // a function's is the model's
} Opsets;

// The names of one graph or function body.
typedef struct Scope {
  Importer *importer;
  struct Scope *parent; // whose names it also sees
  Graph *graph;         // where its nodes go
  Map bindings;
  const Opsets *opsets;
  const OnnxNode *caller; // inside a function, the node whose attributes it refers to
  int depth;
} Scope;

// Either a graph's or a function's.
typedef struct NodeList {
  Onnx__NodeProto **items;
  size_t count;
} NodeList;

// Absent strings are NULL.
static inline const char *onnx_text(const char *text) {
  return text ? text : "";
}

// Consumes a failure, and adds it to the list that the import ends with. True on success.
bool importer_report(Importer *importer, Status status);

static inline bool value_is_placeholder(const Value *value) {
  return value && value->type.dtype == DTYPE_NONE;
}

// Constants of the module, from inline or external data.
MUST_USE Status importer_tensor(Importer *importer, const Onnx__TensorProto *proto, Value **value);
Value *importer_sparse_tensor(Importer *importer, Builder *builder,
                              const Onnx__SparseTensorProto *proto);

// A scope inside `parent`, whose nodes go to `graph`.
Scope *scope_create(Scope *parent, Graph *graph);
// The value may be NULL, for a function's absent argument.
void scope_define(Scope *scope, const char *name, Value *value);
// Consumes a failure, which is reported only if something reads the name.
void scope_define_problem(Scope *scope, const char *name, Status problem);
// In this scope itself.
bool scope_defines(const Scope *scope, const char *name);
// Initializers are read when first used. A name that is defined already keeps its value.
void scope_add_initializers(Scope *scope, const Onnx__GraphProto *graph);
// False if the name is not defined here or further out.
bool scope_find(Scope *scope, const char *name, Value **value);

// Imports the nodes that the named values need, and finds those values.
void scope_import(Scope *scope, NodeList nodes, const char *const *names, int count,
                  Value **values);
// The names of a graph's outputs.
const char **onnx_output_names(Arena *arena, const Onnx__GraphProto *graph);

// The nodes that the named values need and the scope does not define, in an order in which they
// can run: the file's, where that is one.
MUST_USE Status onnx_order_nodes(const Scope *scope, NodeList nodes, const char *const *names,
                                 int count, NodeList *ordered);

// Imports one node, and defines its outputs.
void onnx_import_node(Scope *scope, const Onnx__NodeProto *proto);

// Fill the importer's tables.
void onnx_register_operators(Importer *importer);
MUST_USE Status onnx_register_functions(Importer *importer, const Onnx__ModelProto *model,
                                        const Opsets *opsets);
