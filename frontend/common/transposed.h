// A transposed convolution whose result's size is given, as TensorFlow and TFLite have it.
#pragma once

#include "ir/builder.h"

// `size` is an i64 vector of the spatial dimensions, and may be computed. The padding is that of
// the forward convolution of an image of that size; of explicit pads, only the starts count. The
// window must list its strides and dilations. `bias` may be NULL.
Value *build_transposed_to_size(Builder *builder, ConvAttributes conv, Value *x, Value *weights,
                                Value *bias, Value *size);
