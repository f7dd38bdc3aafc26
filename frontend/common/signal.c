#include "frontend/common/signal.h"

#include "frontend/common/shapes.h"
#include "interp/fold.h"

// Up to this frame length, a convolution's kernel beats the interpreter's fast transform.
#define LONGEST_CONVOLVED_FRAME 200

static Value *one_sided_bins(Builder *builder, Value *length) {
  return build_with_scalar(builder, OP_ADD, build_with_scalar(builder, OP_DIV, length, 2), 1);
}

Value *build_fourier(Builder *builder, Value *x, Value *length, bool inverse, bool one_sided) {
  Value *spectrum =
      BUILD(builder, OP_DFT, &(DftAttributes){inverse}, build_with_length(builder, x, -2, length));
  return one_sided ? build_with_length(builder, spectrum, -2, one_sided_bins(builder, length))
                   : spectrum;
}

// Each bin that has a mirror image counts twice, and the imaginary parts of the two cancel.
Value *build_inverse_real_fourier(Builder *builder, Value *spectrum, Value *length) {
  Value *count = one_sided_bins(builder, length);
  Value *doubled = build_with_scalar(builder, OP_MUL, build_iota(builder, count), 2);
  Value *unpaired =
      build_with_scalar(builder, OP_EQUAL, build_binary(builder, OP_MOD, doubled, length), 0);
  DType dtype = spectrum->type.dtype;
  Value *weights = build_select(builder, unpaired, build_scalar(builder, dtype, 1),
                                build_scalar(builder, dtype, 2));
  spectrum = build_binary(builder, OP_MUL, build_with_length(builder, spectrum, -2, count),
                          build_unsqueeze(builder, weights, INTS(1)));
  return build_slice(builder, build_fourier(builder, spectrum, length, true, false), -1, 0, 1);
}

// The weights [bins * 2, 1, length] whose products with a frame are its windowed transform.
static Value *windowed_basis(Builder *builder, Value *window, bool one_sided) {
  Builder eager = *builder;
  eager.fold = fold_node_always;
  Value *length = build_dim(&eager, window, 0);
  Value *samples = build_iota(&eager, length);
  Value *diagonal =
      build_binary(&eager, OP_EQUAL, build_unsqueeze(&eager, samples, INTS(1)), samples);
  Value *impulses = build_select(&eager, diagonal, window, build_scalar(&eager, DTYPE_F32, 0));
  Value *responses =
      build_fourier(&eager, build_unsqueeze(&eager, impulses, INTS(2)), length, false, one_sided);
  Value *basis = build_transpose(&eager, build_merge_last(&eager, responses), INTS(1, 0));
  basis = build_unsqueeze(&eager, basis, INTS(1));
  builder->error = eager.error;
  return basis;
}

Value *build_short_time_fourier(Builder *builder, Value *x, Value *window, Value *step,
                                bool one_sided) {
  int64_t stride;
  int count;
  if (window->constant && window->type.dtype == DTYPE_F32 && type_dim(&x->type, -1) == 1 &&
      type_count(&window->type) <= LONGEST_CONVOLVED_FRAME &&
      value_ints(step, &stride, 1, &count) && count) {
    ConvAttributes conv = {.window.strides = INTS(stride)};
    Value *spectra = BUILD(builder, OP_CONV, &conv, x, windowed_basis(builder, window, one_sided));
    return build_split_last(builder, spectra, NULL, build_size(builder, 2));
  }
  Value *length = build_dim(builder, window, 0);
  Value *last_start = build_binary(builder, OP_SUB, build_dim(builder, x, 1), length);
  Value *starts = BUILD(builder, OP_RANGE, NULL, build_int(builder, 0),
                        build_as_scalar(builder, build_with_scalar(builder, OP_ADD, last_start, 1)),
                        build_as_scalar(builder, step));
  Value *positions = build_binary(builder, OP_ADD, build_unsqueeze(builder, starts, INTS(1)),
                                  build_iota(builder, length));
  Value *frames = build_binary(builder, OP_MUL, build_gather(builder, x, positions, 1),
                               build_unsqueeze(builder, window, INTS(1)));
  return build_fourier(builder, frames, length, false, one_sided);
}
