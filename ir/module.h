// A whole model: its main graph, its constants, and what callers see of it.
#pragma once

#include "ir/graph.h"
#include "support/array.h"
#include "support/file.h"

typedef ARRAY(Value *) Values;

// An input or output. Its type is that of the matching parameter or result of the main graph.
typedef struct Port {
  const char *name;
  const char *dim_names[MAX_RANK]; // the source's names for open dimensions; NULL where it has none
  Value *fallback;                 // an input's constant, used when the caller gives none
  double scale;                    // of a quantised port, otherwise 0
  int64_t zero_point;
  bool hidden; // state that the source keeps inside the model
} Port;

// After each run, the output becomes the input. It starts as the input's fallback, or zeros.
typedef struct StateLink {
  int input, output;
} StateLink;

typedef struct Metadata {
  const char *key;
  const char *value; // followed by a zero byte, and may hold more
  size_t size;
} Metadata;

typedef enum { TARGET_CPU, TARGET_OPENCL, TARGET_INTERP } Target;

// The members of a Port that are printed and stored as attributes.
extern const Schema port_schema;
// Indexed by Target, and ended by NULL.
extern const char *const target_names[];

struct Module {
  Arena *arena; // owns everything, constants included
  Graph *graph;
  Target target;
  ARRAY(Port) inputs, outputs;
  ARRAY(StateLink) states;
  ARRAY(Metadata) metadata;
  Values constants;
  ARRAY(Bytes) sources; // mapped files that constants point into
  int value_count, node_count;
  int64_t symbol_count;
  double folding_work; // in multiply-adds, so far
};

// The module gets an arena of its own under `parent`.
Module *module_create(Arena *parent);

// Each open dimension gets a symbol of its own, whatever its name: names in model files are too
// often wrong to prove that two sizes are equal.
Value *module_add_input(Module *module, const char *name, const Type *type);
// The input must be unused, and not be state.
void module_remove_input(Module *module, int index);
void module_add_output(Module *module, const char *name, Value *value);
void module_add_metadata(Module *module, const char *key, const void *value, size_t size);

// Takes over a reference to a tensor that lives in the module's arena.
Value *module_constant(Module *module, Tensor *tensor);
Value *module_new_value(Module *module, const Type *type);
// A value of unknown type, which stands for one that a failure kept from being built.
Value *module_placeholder(Module *module);
Dim module_new_symbol(Module *module);
// Sets a value's type, with a new symbol for each dimension that has neither a size nor a symbol.
void module_set_type(Module *module, Value *value, const Type *type);

// Frees the constants that nothing uses, and drops the pages of mapped sources from memory.
// Values of freed constants must not be used again.
void module_release_unused(Module *module);
