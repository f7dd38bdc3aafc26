// Arrays as the tools hold them, and fitting one to a model's input.
#pragma once

#include "ir/type.h"
#include "support/array.h"

#include <aclc/run.h>

typedef struct {
  const char *name; // NULL where the file gives none
  aclc_tensor tensor;
} NamedArray;

typedef ARRAY(NamedArray) NamedArrays;

// The product of dimensions `begin` to `end - 1`.
int64_t array_span(const aclc_tensor *array, int begin, int end);
int64_t array_count(const aclc_tensor *array);
double array_get(const aclc_tensor *array, int64_t index);
Type array_type(const aclc_tensor *array);

// Gives `array`, whose type and shape are set, uninitialised data, and returns that for writing.
void *array_allocate(Arena *arena, aclc_tensor *array);
aclc_tensor array_clone(Arena *arena, const aclc_tensor *array);

// Changes the element type, by the rules of `elements_convert`.
MUST_USE Status array_convert(Arena *arena, aclc_tensor *array, aclc_dtype dtype);

// Reads "16000", "0.5" or "true" as a scalar; false if the text is no number.
bool array_parse_number(Arena *arena, const char *text, aclc_tensor *array);

// Stores a real number as a port takes it: quantised, if the port is.
void port_store(const aclc_port *port, void *data, int64_t index, double value);

// As in "f32[batch,3,?,?]".
const char *port_type_text(Arena *arena, const aclc_port *port);
