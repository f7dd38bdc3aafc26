// What an operator's import function works with: one node's inputs, attributes and outputs.
//
// A function also runs when an earlier problem has left its inputs as placeholders, so that one run
// finds everything unsupported. It therefore reads all its attributes before it can return early:
// one that it never reads is reported as unsupported.
#pragma once

#include "frontend/onnx/importer.h"

#define ONNX_MICROSOFT "com.microsoft"

typedef struct OnnxOperator {
  const char *name;
  void (*import)(OnnxNode *node);
  int required_inputs, most_inputs, most_outputs; // the last two may be VARIADIC
  int variant;                                    // tells apart operators that share a function
  // Floats under 32 bits are computed as f32, so that intermediate values keep their precision.
  bool widened;
} OnnxOperator;

#define WIDENED true

// Operators that share a file. The list ends with a row that has no name.
typedef struct OnnxFamily {
  const char *domain;
  const OnnxOperator *operators;
} OnnxFamily;

// Ended by a family without operators.
extern const OnnxFamily onnx_families[];

struct OnnxNode {
  Scope *scope;
  Builder *builder;
  const Onnx__NodeProto *proto;
  int64_t opset; // of its domain
  int variant;
  // Both reach at least as far as the operator's most. An absent input is NULL.
  Value **inputs, **outputs;
  int input_count, output_count;
  Map attributes;
};

// Reports something unsupported, even if the node's inputs are placeholders, and stops the builder.
Value *onnx_refuse(OnnxNode *node, const char *format, ...) PRINTF_LIKE(2);

// Stops the builder, with no further message, if an earlier problem left one of these unimported.
void onnx_stop_at_placeholders(OnnxNode *node, Value *const *values, int count);

// The default domain, under either of its names, is "".
const char *onnx_domain(const char *domain);

// True if the node names this output.
bool onnx_wants(const OnnxNode *node, int output);
// Zeroed, and valid until the import ends.
Value **onnx_values(const OnnxNode *node, int count);
// Made non-negative for a tensor of this rank. Fails, and gives 0, if it is out of range.
int onnx_axis(OnnxNode *node, int64_t axis, int rank);

// Fills `attributes`, with references to the calling node's attributes resolved.
void onnx_collect_attributes(OnnxNode *node);
// Adds a function's default, unless the node has that attribute.
void onnx_default_attribute(OnnxNode *node, const Onnx__AttributeProto *attribute);
void onnx_refuse_unread_attributes(OnnxNode *node);

// Each of these marks the attribute as read, and refuses one of another type.
bool onnx_has(OnnxNode *node, const char *name);
int64_t onnx_int(OnnxNode *node, const char *name, int64_t fallback);
int64_t onnx_required_int(OnnxNode *node, const char *name);
// A required integer between 1 and 2^31; gives 1 if it is not.
int64_t onnx_size(OnnxNode *node, const char *name);
bool onnx_flag(OnnxNode *node, const char *name, bool fallback);
double onnx_float(OnnxNode *node, const char *name, double fallback);
const char *onnx_string(OnnxNode *node, const char *name, const char *fallback);
// The position of a string among `choices`, the first of which is the default.
int onnx_choice(OnnxNode *node, const char *name, const char *const *choices);
#define ONNX_CHOICE(node, name, ...)                                                               \
  onnx_choice(node, name, (const char *const[]){__VA_ARGS__, NULL})
// An absent or undefined type is `fallback`.
DType onnx_dtype_attribute(OnnxNode *node, const char *name, DType fallback);
// Absent lists are empty.
Ints onnx_ints(OnnxNode *node, const char *name);
Floats onnx_floats(OnnxNode *node, const char *name);
// These three are NULL if absent.
const Onnx__AttributeProto *onnx_attribute(OnnxNode *node, const char *name,
                                           Onnx__AttributeProto__AttributeType type);
Value *onnx_tensor_attribute(OnnxNode *node, const char *name);
// A list of integers that older opsets have as an attribute, and newer ones as an input.
Value *onnx_ints_operand(OnnxNode *node, const char *name, int input);
// NULL, and refused, if absent.
const Onnx__GraphProto *onnx_graph(OnnxNode *node, const char *name);

#define ONNX_ATTRIBUTE(type) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##type

// Inlines the model's own function of the node's name. False if there is none.
bool onnx_call_function(OnnxNode *node);
