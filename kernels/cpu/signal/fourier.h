// Discrete Fourier transforms of any length with small prime factors. Each lane of a vector
// transforms a signal of its own.
#pragma once

#include "kernels/cpu/isa.h"

#include <stdbool.h>
#include <stdint.h>

#define FOURIER_LARGEST_FACTOR 61

typedef struct Fourier {
  int64_t length;
  const int *factors; // of the length: 4, 2 or odd
  const float *roots; // cos and -sin of 2 pi k / length, for each k below the length
  bool real, inverse;
} Fourier;

typedef struct {
  int lanes;
  // For `count` dense signals, at most `lanes`. `work` holds 4 * length * lanes floats, and is
  // aligned for vectors.
  void (*transform)(const Fourier *fourier, const float *source, int count, float *target,
                    float *work);
} FourierKernels;

ISA_DECLARE(FourierKernels, fourier_kernels);
