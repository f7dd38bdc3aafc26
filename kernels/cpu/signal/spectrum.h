// Power spectra of windowed frames. Each lane of a vector transforms a frame of its own.
#pragma once

#include "kernels/cpu/isa.h"

#include <stdint.h>

typedef struct Spectra {
  const float *window;
  int64_t length, size; // of the window, and of the transform: a power of two, at least 2
  int64_t step;         // between frames
  const float *roots;   // cos and -sin of 2 pi k / size, for each k up to size / 2
} Spectra;

typedef struct {
  int lanes;
  // Writes size / 2 + 1 bins for each of `frames` frames, which are at most `lanes`. `work` holds
  // size * lanes floats, and is aligned for vectors.
  void (*power)(const Spectra *spectra, const float *signal, int frames, float *bins, float *work);
} SpectrumKernels;

ISA_DECLARE(SpectrumKernels, spectrum_kernels);
