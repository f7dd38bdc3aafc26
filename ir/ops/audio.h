// The front end of speech models.
#pragma once

#include "ir/attributes.h"

// decode_wav(file u8[bytes]) gives the sound of a 16-bit PCM WAV file as f32[samples, channels] in
// [-1, 1), and its rate as i32[]. A count of 0 is the file's own. Missing samples are zeros, and
// missing channels repeat the last one.
typedef struct WavAttributes {
  int64_t samples, channels;
} WavAttributes;

// power_spectrum(x [..., samples], window [length]) is [..., frames, size / 2 + 1]: the squared
// magnitudes of the Fourier transform of each whole frame times the window, padded with zeros to
// `size`, which is a power of two. Frames start `step` apart.
typedef struct SpectrumAttributes {
  int64_t step, size;
} SpectrumAttributes;

#define LARGEST_SPECTRUM (1 << 16)

// clang-format off
#define AUDIO_OPERATORS(X) \
  X(DECODE_WAV, decode_wav, decode_wav, 1, 1, 2, wav, TRAIT_DYNAMIC) \
  X(POWER_SPECTRUM, power_spectrum, power_spectrum, 2, 2, 1, spectrum, 0)
// clang-format on
