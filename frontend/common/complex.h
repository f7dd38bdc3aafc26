// Complex tensors, and TensorFlow's Fourier transforms of them.
#pragma once

#include "ir/builder.h"

// Between complex [...] and real [..., 2].
Value *build_complex_parts(Builder *builder, Value *z);
Value *build_complex_from_parts(Builder *builder, Value *parts);

Value *build_real_part(Builder *builder, Value *z);
Value *build_imaginary_part(Builder *builder, Value *z);
// Either type may be complex. A cast to a real type drops the imaginary part.
Value *build_complex_cast(Builder *builder, Value *x, DType to);
Value *build_magnitude(Builder *builder, Value *z);

// Each transforms the last `axes` axes. `lengths` is an integer vector with an entry for each, to
// which the signal is cut or padded. A real signal's spectrum has length / 2 + 1 bins on its last
// axis.
Value *build_complex_fft(Builder *builder, Value *z, int axes, bool inverse);
Value *build_real_fft(Builder *builder, Value *x, Value *lengths, int axes);
Value *build_inverse_real_fft(Builder *builder, Value *z, Value *lengths, int axes);
