#include "kernels/cpu/winograd/narrow_transform.h"

#include "kernels/cpu/matrix/narrow.h"
#include "kernels/cpu/vector/vector.h"
#include "support/numbers.h"

// Enough sums at once to hide their latency.
#define VECTORS 8

// The taps are `stride` apart, and may be read up to a multiple of TRANSFORM_FLOATS.
static void add_taps(const TapSum *sum, const float *taps, int64_t stride, int64_t count,
                     float *target) {
  for (int64_t first = 0; first < count; first += (int64_t)VECTORS * LANES) {
    Vector sums[VECTORS] = {{0}};
    for (const TapTerm *term = sum->terms; term < sum->terms + sum->count; term++) {
      const float *source = taps + term->tap * stride + first;
      UNROLL
      for (int i = 0; i < VECTORS; i++)
        sums[i] += term->factor * vector_load(source + i * LANES);
    }
    UNROLL
    for (int i = 0; i < VECTORS; i++)
      if (first + i * LANES < count)
        vector_store(target + first + i * LANES, sums[i]);
  }
}

// `taps` is the rest of the kernel from this axis on, of `size` floats; scratch follows it.
static void transform_from(const TapTransform *transform, int axis, float *taps, int64_t size,
                           int64_t count, float *target) {
  const TapSum *sums = transform->axes[axis].sums;
  int64_t stride = size / transform->axes[axis].taps;
  for (const TapSum *sum = sums; sum < sums + transform->axes[axis].values; sum++)
    if (axis == TRANSFORM_AXES - 1) {
      add_taps(sum, taps, stride, count, target + sum->offset);
    } else if (stride == size && transform->axes[axis].values == 1) {
      transform_from(transform, axis + 1, taps, size, count, target);
    } else {
      add_taps(sum, taps, stride, stride, taps + size);
      transform_from(transform, axis + 1, taps + size, stride, count, target + sum->offset);
    }
}

static void transform_panel(const TapTransform *transform, const PanelWeights *weights,
                            int64_t panel, float *target, float *scratch) {
  int64_t floats = transform->channels * PANEL_WIDTH;
  int64_t taps = weights->depth / transform->channels;
  if (floats < TRANSFORM_FLOATS)
    memset(scratch, 0, (size_t)(taps * TRANSFORM_FLOATS) * sizeof(float));
  for (int64_t first = 0; first < floats; first += TRANSFORM_FLOATS) {
    int64_t count = min_int(TRANSFORM_FLOATS, floats - first);
    for (int64_t tap = 0; tap < taps; tap++)
      ISA_NAME(narrow_widen)
    (weights, (panel * taps + tap) * floats + first, count / PANEL_WIDTH,
     scratch + tap * TRANSFORM_FLOATS);
    transform_from(transform, 0, scratch, taps * TRANSFORM_FLOATS, count, target + first);
  }
}

const TransformKernels ISA_NAME(transform_kernels) = {transform_panel};
