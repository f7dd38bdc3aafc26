// The gaps between the buffers that are live in a workspace. Neighbouring gaps are merged, so there
// are few of them even where many buffers are live.
#pragma once

#include "support/array.h"

typedef struct Gap {
  size_t start, end;
} Gap;

typedef struct FreeSpace {
  Arena *arena;
  ARRAY(Gap) gaps; // in order; the last has no end
  size_t piece;    // no buffer lies across a multiple of this; 0 if any may
  size_t ceiling;  // the workspace's upper end, or 0
} FreeSpace;

FreeSpace free_space_create(Arena *arena, size_t piece, size_t ceiling);

// The offset for a new buffer: 0 if it fits there, else right under the ceiling, else the lowest.
size_t free_space_take(FreeSpace *space, size_t size);
void free_space_give(FreeSpace *space, size_t offset, size_t size);
