// A real signal's even and odd samples are the two parts of a complex one of half the length, whose
// transform is then untangled.
#include "kernels/cpu/signal/spectrum.h"

#include "kernels/cpu/vector/complex.h"

INLINE void butterfly(Pair *low, Pair *high, const float *root) {
  Pair twisted = turned(*high, root);
  *high = pair_difference(*low, twisted);
  *low = pair_sum(*low, twisted);
}

// Spare lanes repeat the last frame.
INLINE Vector windowed(const Spectra *spectra, const float *const *frames, int64_t sample) {
  return sample < spectra->length ? load_lanes(frames, sample) * spectra->window[sample]
                                  : (Vector){0};
}

// In bit-reversed order.
static void load_frames(const Spectra *spectra, const float *signal, int count, Pair *pairs) {
  const float *frames[LANES];
  for (int lane = 0; lane < LANES; lane++)
    frames[lane] = signal + (lane < count ? lane : count - 1) * spectra->step;
  int64_t half = spectra->size / 2;
  for (int64_t i = 0, mirror = 0; i < half; i++) {
    pairs[mirror] = (Pair){windowed(spectra, frames, 2 * i), windowed(spectra, frames, 2 * i + 1)};
    mirror ^= half - (half >> (__builtin_ctzll((uint64_t)i + 1) + 1));
  }
}

// Two radix-2 stages in each sweep, after a single one if their number is odd.
static void transform(const float *roots, int64_t count, Pair *pairs) {
  int64_t span = 1 + __builtin_ctzll((uint64_t)count) % 2;
  for (int64_t i = 0; span == 2 && i < count; i += 2)
    butterfly(&pairs[i], &pairs[i + 1], roots);
  for (int64_t stride = count / span; span < count; span *= 4, stride /= 4)
    for (Pair *block = pairs; block < pairs + count; block += 4 * span)
      for (int64_t i = 0; i < span; i++) {
        Pair z[4];
        UNROLL
        for (int part = 0; part < 4; part++)
          z[part] = block[part * span + i];
        butterfly(&z[0], &z[1], roots + 2 * i * stride);
        butterfly(&z[2], &z[3], roots + 2 * i * stride);
        butterfly(&z[0], &z[2], roots + i * stride);
        butterfly(&z[1], &z[3], roots + (i + span) * stride);
        UNROLL
        for (int part = 0; part < 4; part++)
          block[part * span + i] = z[part];
      }
}

INLINE void store_power(Pair doubled, int frames, float *bin, int64_t stride) {
  Vector power = (doubled.real * doubled.real + doubled.imaginary * doubled.imaginary) * 0.25F;
  UNROLL
  for (int lane = 0; lane < LANES; lane++)
    if (lane < frames)
      bin[lane * stride] = power[lane];
}

static void power(const Spectra *spectra, const float *signal, int frames, float *bins,
                  float *work) {
  Pair *pairs = (Pair *)work;
  int64_t half = spectra->size / 2;
  load_frames(spectra, signal, frames, pairs);
  transform(spectra->roots, half, pairs);
  for (int64_t k = 0; k <= half / 2; k++) {
    Pair a = pairs[k];
    Pair b = pairs[(half - k) & (half - 1)];
    Pair even = {a.real + b.real, a.imaginary - b.imaginary};
    Pair odd = {a.imaginary + b.imaginary, b.real - a.real};
    butterfly(&even, &odd, spectra->roots + 2 * k);
    store_power(even, frames, bins + k, half + 1);
    store_power(odd, frames, bins + half - k, half + 1);
  }
}

const SpectrumKernels ISA_NAME(spectrum_kernels) = {LANES, power};
