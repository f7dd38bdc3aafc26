#include "frontend/common/complex.h"

#include "frontend/common/shapes.h"
#include "frontend/common/signal.h"
#include "frontend/common/slicing.h"

Value *build_complex_parts(Builder *builder, Value *z) {
  if (!dtype_is_complex(z->type.dtype))
    return builder_fail(builder, "needs complex numbers, not %s", type_text(&z->type).text);
  const Node *joined = value_producer(z, OP_BITCAST);
  DType part = dtype_of_parts(z->type.dtype);
  if (joined && joined->operands[0]->type.dtype == part)
    return joined->operands[0];
  return BUILD(builder, OP_BITCAST, &(CastAttributes){.to = part}, z);
}

Value *build_complex_from_parts(Builder *builder, Value *parts) {
  if (parts->type.dtype == DTYPE_F64)
    return BUILD(builder, OP_BITCAST, &(CastAttributes){.to = DTYPE_C128}, parts);
  return BUILD(builder, OP_BITCAST, &(CastAttributes){.to = DTYPE_C64},
               build_cast(builder, parts, DTYPE_F32));
}

static Value *part_of(Builder *builder, Value *parts, int index) {
  return build_squeeze(builder, build_slice(builder, parts, -1, index, index + 1), INTS(-1));
}

Value *build_real_part(Builder *builder, Value *z) {
  return part_of(builder, build_complex_parts(builder, z), 0);
}

Value *build_imaginary_part(Builder *builder, Value *z) {
  return part_of(builder, build_complex_parts(builder, z), 1);
}

Value *build_complex_cast(Builder *builder, Value *x, DType to) {
  bool is_complex = dtype_is_complex(x->type.dtype);
  if (!dtype_is_complex(to))
    return build_cast(builder, is_complex ? build_real_part(builder, x) : x, to);
  Value *parts = is_complex ? build_complex_parts(builder, x)
                            : build_with_length(builder, build_unsqueeze(builder, x, INTS(-1)), -1,
                                                build_size(builder, 2));
  return build_complex_from_parts(builder, build_cast(builder, parts, dtype_of_parts(to)));
}

Value *build_magnitude(Builder *builder, Value *z) {
  Value *parts = build_complex_parts(builder, z);
  Value *squares = build_binary(builder, OP_MUL, parts, parts);
  return build_unary(builder, OP_SQRT, build_reduce(builder, REDUCE_SUM, squares, INTS(-1), false));
}

// Transforms the signal's axes before its last, as far as `axes` reach. `lengths` may be NULL.
static Value *transform_outer_axes(Builder *builder, Value *parts, Value *lengths, int axes,
                                   bool inverse) {
  for (int back = 2; back <= axes; back++) {
    int axis = -1 - back;
    Value *length = lengths ? build_slice(builder, lengths, 0, -back, 1 - back)
                            : build_dim(builder, parts, axis);
    double known;
    if (value_scalar(length, &known) && known == 1 && type_dim(&parts->type, axis) == 1)
      continue;
    parts =
        build_fourier(builder, build_move_axis(builder, parts, axis, -2), length, inverse, false);
    parts = build_move_axis(builder, parts, -2, axis);
  }
  return parts;
}

static Value *last_length(Builder *builder, Value *lengths) {
  return build_slice(builder, lengths, 0, -1, INT64_MAX);
}

Value *build_complex_fft(Builder *builder, Value *z, int axes, bool inverse) {
  Value *parts = build_complex_parts(builder, z);
  parts = build_fourier(builder, parts, build_dim(builder, parts, -2), inverse, false);
  return build_complex_from_parts(builder,
                                  transform_outer_axes(builder, parts, NULL, axes, inverse));
}

Value *build_real_fft(Builder *builder, Value *x, Value *lengths, int axes) {
  lengths = build_index_vector(builder, lengths);
  Value *parts = build_fourier(builder, build_unsqueeze(builder, x, INTS(-1)),
                               last_length(builder, lengths), false, true);
  return build_complex_from_parts(builder,
                                  transform_outer_axes(builder, parts, lengths, axes, false));
}

Value *build_inverse_real_fft(Builder *builder, Value *z, Value *lengths, int axes) {
  lengths = build_index_vector(builder, lengths);
  Value *parts =
      transform_outer_axes(builder, build_complex_parts(builder, z), lengths, axes, true);
  return build_squeeze(
      builder, build_inverse_real_fourier(builder, parts, last_length(builder, lengths)), INTS(-1));
}
