// Builds the integer form of a scale and shift for each channel, such as a batch norm that was not
// folded before the model was quantised: a depthwise integer_conv with one tap.
#pragma once

#include "passes/integer/quantized.h"

// NULL unless the destination's value is such a function of dequantised bytes.
Value *build_integer_scaling(Builder *builder, const Destination *destination);
