// Windows as TensorFlow and TFLite have them, over images whose size may be open.
#pragma once

#include "ir/builder.h"

// The "SAME" padding of each spatial axis, both ends together. `reach` is the distance from the
// kernel's first cell to its last, and `last_cell` the image's size less one.
Value *build_same_padding(Builder *builder, const Window *window, Value *reach, Value *last_cell);

// A transposed convolution. `size` is an i64 vector of its result's spatial dimensions, and may be
// computed. The padding is that of the forward convolution of an image of that size; of explicit
// pads, only the starts count. The window must list its strides and dilations. `bias` may be NULL.
Value *build_transposed_to_size(Builder *builder, ConvAttributes conv, Value *x, Value *weights,
                                Value *bias, Value *size);
