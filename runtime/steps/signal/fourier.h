// What the steps that do Fourier transforms share.
#pragma once

#include "support/arena.h"

#include <stdint.h>

// cos and -sin of 2 pi k / size, for each k below `count`.
const float *unit_roots(Arena *arena, int64_t size, int64_t count);
