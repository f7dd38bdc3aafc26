// Complex numbers and Fourier transforms.
#include "frontend/common/complex.h"
#include "frontend/common/shapes.h"

#include "frontend/tensorflow/families.h"

static Value *build_complex(Builder *builder, Value *real, Value *imaginary) {
  Value *parts[] = {build_binary(builder, OP_BROADCAST, real, build_shape(builder, imaginary)),
                    build_binary(builder, OP_BROADCAST, imaginary, build_shape(builder, real))};
  return build_complex_from_parts(builder, build_stack(builder, parts, 2, -1));
}

Value *tf_build_conjugate(Builder *builder, Value *x) {
  if (!dtype_is_complex(x->type.dtype))
    return x;
  return build_complex(builder, build_real_part(builder, x),
                       build_unary(builder, OP_NEG, build_imaginary_part(builder, x)));
}

static Value *build_product(Builder *builder, Value *a, Value *b) {
  Value *x[] = {build_real_part(builder, a), build_imaginary_part(builder, a)};
  Value *y[] = {build_real_part(builder, b), build_imaginary_part(builder, b)};
  Value *terms[4];
  for (int i = 0; i < 4; i++)
    terms[i] = build_binary(builder, OP_MUL, x[i / 2], y[i % 2]);
  return build_complex(builder, build_binary(builder, OP_SUB, terms[0], terms[3]),
                       build_binary(builder, OP_ADD, terms[1], terms[2]));
}

Value *tf_build_complex_arithmetic(Builder *builder, Op op, Value *a, Value *b) {
  if (op == OP_MUL)
    return build_product(builder, a, b);
  Value *other = build_complex_parts(builder, b);
  if (op == OP_DIV) {
    a = build_product(builder, a, tf_build_conjugate(builder, b));
    other = build_reduce(builder, REDUCE_SUM, build_binary(builder, OP_MUL, other, other), INTS(-1),
                         true);
  }
  return build_complex_from_parts(
      builder, build_binary(builder, op, build_complex_parts(builder, a), other));
}

static void import_complex(TfNode *node) {
  node->outputs[0] = build_complex(node->builder, node->inputs[0], node->inputs[1]);
}

static void import_conjugate(TfNode *node) {
  node->outputs[0] = tf_build_conjugate(node->builder, node->inputs[0]);
}

static void import_real(TfNode *node) {
  node->outputs[0] = build_real_part(node->builder, node->inputs[0]);
}

static void import_imaginary(TfNode *node) {
  node->outputs[0] = build_imaginary_part(node->builder, node->inputs[0]);
}

static void import_magnitude(TfNode *node) {
  node->outputs[0] = build_magnitude(node->builder, node->inputs[0]);
}

static void import_angle(TfNode *node) {
  Builder *builder = node->builder;
  node->outputs[0] = build_binary(builder, OP_ATAN2, build_imaginary_part(builder, node->inputs[0]),
                                  build_real_part(builder, node->inputs[0]));
}

// The variant of each transform is its number of axes, negative for an inverse.
static void import_fft(TfNode *node) {
  bool inverse = node->variant < 0;
  node->outputs[0] = build_complex_fft(node->builder, node->inputs[0],
                                       inverse ? -node->variant : node->variant, inverse);
}

static void import_real_fft(TfNode *node) {
  Value *x = node->inputs[0];
  Value *lengths = node->inputs[1];
  node->outputs[0] = node->variant < 0
                         ? build_inverse_real_fft(node->builder, x, lengths, -node->variant)
                         : build_real_fft(node->builder, x, lengths, node->variant);
}

const TfOperator tf_complex_operators[] = {
    {"Angle", import_angle, 1},
    {"Complex", import_complex, 2},
    {"ComplexAbs", import_magnitude, 1},
    {"Conj", import_conjugate, 1},
    {"FFT", import_fft, 1, 1},
    {"FFT2D", import_fft, 1, 2},
    {"FFT3D", import_fft, 1, 3},
    {"IFFT", import_fft, 1, -1},
    {"IFFT2D", import_fft, 1, -2},
    {"IFFT3D", import_fft, 1, -3},
    {"IRFFT", import_real_fft, 2, -1},
    {"IRFFT2D", import_real_fft, 2, -2},
    {"IRFFT3D", import_real_fft, 2, -3},
    {"Imag", import_imaginary, 1},
    {"RFFT", import_real_fft, 2, 1},
    {"RFFT2D", import_real_fft, 2, 2},
    {"RFFT3D", import_real_fft, 2, 3},
    {"Real", import_real, 1},
    {0},
};
