// The types inside a fusion's region, for given operands.
#pragma once

#include "ir/infer.h"

// A region has at most this many parameters and node results.
#define MAX_FUSED_VALUES 128

typedef struct FusionTypes {
  const Value *values[MAX_FUSED_VALUES]; // the parameters, then each node's results
  Type types[MAX_FUSED_VALUES];
  int count;
} FusionTypes;

MUST_USE Status fusion_types(const Inference *fusion, FusionTypes *types);

// For a value of the region, or a constant.
const Type *fusion_type_of(const FusionTypes *types, const Value *value);
