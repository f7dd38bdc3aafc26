// Stockham's algorithm: each factor takes one sweep between two buffers, and none is reordered.
#include "kernels/cpu/signal/fourier.h"

#include "kernels/cpu/vector/complex.h"

// Pairs of results share their sums: one takes the sines' part as it is, the other negated.
INLINE void transform_odd(const Fourier *fourier, int radix, Pair *z) {
  Pair sums[FOURIER_LARGEST_FACTOR / 2 + 1];
  Pair differences[FOURIER_LARGEST_FACTOR / 2 + 1];
  Pair first = z[0];
  int64_t spacing = 2 * (fourier->length / radix);
  for (int i = 1; 2 * i < radix; i++) {
    sums[i] = pair_sum(z[i], z[radix - i]);
    differences[i] = pair_difference(z[i], z[radix - i]);
    z[0] = pair_sum(z[0], sums[i]);
  }
  for (int k = 1; 2 * k < radix; k++) {
    Pair even = first;
    Pair odd = {0};
    for (int i = 1, turn = k; 2 * i < radix; i++, turn += turn + k < radix ? k : k - radix) {
      const float *root = fourier->roots + turn * spacing;
      even = pair_sum(even, (Pair){sums[i].real * root[0], sums[i].imaginary * root[0]});
      odd =
          pair_sum(odd, (Pair){differences[i].imaginary * -root[1], differences[i].real * root[1]});
    }
    z[k] = pair_sum(even, odd);
    z[radix - k] = pair_difference(even, odd);
  }
}

INLINE void transform_small(const Fourier *fourier, int radix, Pair *z) {
  if (radix == 2) {
    Pair difference = pair_difference(z[0], z[1]);
    z[0] = pair_sum(z[0], z[1]);
    z[1] = difference;
  } else if (radix == 4) {
    Pair sums[] = {pair_sum(z[0], z[2]), pair_sum(z[1], z[3])};
    Pair across = pair_difference(z[0], z[2]);
    Pair quarter = {z[1].imaginary - z[3].imaginary, z[3].real - z[1].real};
    z[0] = pair_sum(sums[0], sums[1]);
    z[1] = pair_sum(across, quarter);
    z[2] = pair_difference(sums[0], sums[1]);
    z[3] = pair_difference(across, quarter);
  } else {
    transform_odd(fourier, radix, z);
  }
}

// Splits each of `stride` interleaved signals into `radix` shorter ones.
INLINE void sweep(const Fourier *fourier, int radix, int64_t stride, const Pair *from, Pair *to) {
  int64_t part = fourier->length / radix;
  for (int64_t start = 0; start < part; start += stride)
    for (int64_t signal = 0; signal < stride; signal++) {
      Pair z[FOURIER_LARGEST_FACTOR];
      _Pragma("GCC unroll 5") for (int i = 0; i < radix; i++) z[i] =
          from[i * part + start + signal];
      transform_small(fourier, radix, z);
      _Pragma("GCC unroll 5") for (int i = 0; i < radix; i++)
          to[start * radix + i * stride + signal] =
              i && start ? turned(z[i], fourier->roots + 2 * i * start) : z[i];
    }
}

// Spare lanes repeat the last signal. The inverse is the conjugate of the conjugate's transform.
static void load_signals(const Fourier *fourier, const float *source, int count, Pair *pairs) {
  int64_t parts = fourier->real ? 1 : 2;
  const float *signals[LANES];
  for (int lane = 0; lane < LANES; lane++)
    signals[lane] = source + (lane < count ? lane : count - 1) * fourier->length * parts;
  for (int64_t i = 0; i < fourier->length; i++) {
    Vector second = load_lanes(signals, i * parts + parts - 1);
    pairs[i] = fourier->real
                   ? (Pair){second}
                   : (Pair){load_lanes(signals, i * parts), fourier->inverse ? -second : second};
  }
}

static void store_signals(const Fourier *fourier, const Pair *pairs, int count, float *target) {
  int64_t length = fourier->length;
  float scale = fourier->inverse ? 1 / (float)length : 1;
  float conjugating_scale = fourier->inverse ? -scale : scale;
  for (int lane = 0; lane < count; lane++)
    for (int64_t i = 0; i < length; i++) {
      *target++ = pairs[i].real[lane] * scale;
      *target++ = pairs[i].imaginary[lane] * conjugating_scale;
    }
}

static void transform(const Fourier *fourier, const float *source, int count, float *target,
                      float *work) {
  Pair *from = (Pair *)work;
  Pair *to = from + fourier->length;
  load_signals(fourier, source, count, from);
  const int *radix = fourier->factors;
  for (int64_t stride = 1; stride < fourier->length; stride *= *radix++) {
    if (*radix == 4)
      sweep(fourier, 4, stride, from, to);
    else if (*radix == 2)
      sweep(fourier, 2, stride, from, to);
    else if (*radix == 5)
      sweep(fourier, 5, stride, from, to);
    else
      sweep(fourier, *radix, stride, from, to);
    Pair *done = to;
    to = from;
    from = done;
  }
  store_signals(fourier, from, count, target);
}

const FourierKernels ISA_NAME(fourier_kernels) = {LANES, transform};
