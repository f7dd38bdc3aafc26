// One input that is not finite spoils every result of its Cook-Toom tile, and channels that cancel
// spoil their accuracy. This does such a step's work again directly, with the taps recovered from
// the transformed weights.
#pragma once

#include "ir/interpolation.h"
#include "runtime/steps/conv/weights.h"

typedef struct Redo {
  Interpolation interpolation;
  ConvWeights weights;
  Windows windows;
  size_t table_offset, private_size;
} Redo;

// The step's private size must be at least the result's.
Redo redo_bind(Step *step, const Interpolation *interpolation, const Machine *machine,
               Arena *arena);

void redo_run(const Redo *redo, const Step *step, const Epilogue *epilogue,
              const StepContext *context);
