// Runs a staged Cook-Toom convolution; see runtime/steps/winograd/split.h.
#pragma once

#include "kernels/cpu/winograd/winograd.h"
#include "runtime/steps/matrix/blocks.h"

typedef struct WinogradStages {
  const WinogradKernels *kernels;
  const Winograd *plan;
  const Blocks *blocks;
  const float *input;
  // Every tile and column. Its values and sums are left out: they lie in `scratch`.
  WinogradBlock whole;
  float *scratch;
} WinogradStages;

size_t winograd_stages_scratch_size(const Winograd *plan, const Blocks *blocks);

// False if a sum was not finite.
bool winograd_stages_run(const WinogradStages *stages, Pool *pool);
