// Which of a model's signatures to compile.
#pragma once

#include "frontend/frontend.h"

// Finds the key that was asked for, else "serving_default", else the only one. Where there are no
// keys and none was asked for, or on failure, `*chosen` is -1.
MUST_USE Status signatures_choose(Arena *arena, const Source *source, const char *const *keys,
                                  int count, int *chosen);
