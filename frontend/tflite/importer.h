// The state of an import: the file's subgraphs, tensors and variables.
#pragma once

#include "frontend/common/problems.h"
#include "frontend/frontend.h"
#include "frontend/tflite/flatbuffer.h"
#include "frontend/tflite/schema.h"
#include "ir/builder.h"

// What an integer tensor's numbers stand for, as the operands of quantize and dequantize.
typedef struct Quantization {
  Value *scale;      // NULL if the tensor is not quantised
  Value *zero_point; // NULL for zero
  int64_t axis, block_size;
} Quantization;

typedef struct TfliteTensor {
  FlatTable table;
  const char *name;
  Type type;  // open where its shape signature is. A resource is the i32 number of its variable
  Type shape; // the same, with the sizes that stand in for open ones
  bool resource;
  Quantization quantization;
  Value *constant;     // NULL if the file holds no data for it
  const char *problem; // why it cannot be used, or NULL
} TfliteTensor;

typedef struct Subgraph {
  FlatVector tensors, inputs, outputs, operators;
  TfliteTensor **read; // the tensors that have been looked at
  int *variables;      // for each tensor, 1 + the number of the variable that it is, or 0
} Subgraph;

// A resource variable, or a tensor that an operator updates in place.
typedef struct Variable {
  const char *name;
  Subgraph *subgraph; // NULL for a resource
  int tensor;
  Value *input; // of the module, once it has one
} Variable;

typedef struct TfliteOperator TfliteOperator;

typedef struct OperatorCode {
  const char *name;
  bool custom;
  const TfliteOperator *row; // NULL if it is not supported
} OperatorCode;

typedef struct TfliteImporter {
  Module *module;
  const Source *source;
  Arena *scratch; // holds all below
  FlatBuffer file;
  FlatTable model;
  ARRAY(OperatorCode) codes;
  ARRAY(Subgraph) subgraphs;
  ARRAY(Variable) variables;
  Map resources; // a resource variable's name to its number, an i32 constant
  Map constants; // finds the equal of a constant, by its place in the file or by its content
  Problems problems;
} TfliteImporter;

// One call of a subgraph.
typedef struct Frame {
  TfliteImporter *importer;
  Subgraph *subgraph;
  Builder *builder; // says where its nodes go
  Value **state;    // what each variable holds now; NULL before it is assigned
  int depth;
  Value **values, **real_values; // of each tensor: as stored, and dequantised
} Frame;

// Making this many bytes of constants counts as much as importing an operator.
#define BYTES_PER_WORK 1024

// NULL if there is no such subgraph or tensor.
Subgraph *tflite_subgraph(TfliteImporter *importer, int64_t index);
const TfliteTensor *tflite_tensor(TfliteImporter *importer, Subgraph *subgraph, int64_t index);
// A tensor without a name goes by its number.
const char *tflite_tensor_name(Arena *arena, const Subgraph *subgraph, int index);
// Empty if there is no such buffer.
Bytes tflite_buffer(TfliteImporter *importer, int64_t index);

// Fills a zeroed tensor from the `stored` elements of a sparse one.
MUST_USE Status tflite_densify(FlatTable sparsity, const Tensor *stored, Tensor *dense);

void tflite_read_codes(TfliteImporter *importer);
bool tflite_is(const TfliteImporter *importer, FlatTable operation, const char *builtin);

// Numbers the variables of every subgraph.
void tflite_find_variables(TfliteImporter *importer);
// The number of the variable that a VAR_HANDLE names.
Value *tflite_resource(TfliteImporter *importer, FlatTable operation);
// Runs what the main subgraph calls once, and makes each variable that then holds something an
// input of the module. Fills the frame's state.
void tflite_open_state(Frame *frame);
// Links what the variables hold in the end to those inputs, or makes them constants if nothing
// changes them. Drops the unread inputs from `first_droppable` on.
void tflite_close_state(Frame *frame, int first_droppable);

// A call of `subgraph` whose tensors are still undefined.
Frame frame_create(TfliteImporter *importer, Subgraph *subgraph, Builder *builder, Value **state,
                   int depth);
// Imports the operators that these tensors need, and finds their values. If `whole`, also all that
// may change a variable. A value that a reported problem kept from being imported has no dtype.
void frame_run(Frame *frame, Ints outputs, bool whole, Value **values);
// The value of a tensor that is defined already, or is a constant or a variable.
MUST_USE Status frame_value(Frame *frame, int64_t index, Value **value);
// Imports one operator, and defines its outputs.
void frame_import_operator(Frame *frame, FlatTable operation);

// Adds the model's descriptions, labels and image normalisation to the module.
void tflite_add_metadata(TfliteImporter *importer, int main_subgraph);

Ints tflite_ints(Arena *arena, FlatVector vector);
