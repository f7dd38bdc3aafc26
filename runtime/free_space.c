#include "runtime/free_space.h"

#include "support/numbers.h"

#include <stdint.h>
#include <string.h>

static void insert_gap(FreeSpace *space, int index, Gap gap) {
  ARRAY_PUSH(space->arena, &space->gaps, gap);
  Gap *place = space->gaps.items + index;
  memmove(place + 1, place, (size_t)(space->gaps.count - 1 - index) * sizeof(Gap));
  *place = gap;
}

static void remove_gap(FreeSpace *space, int index) {
  Gap *place = space->gaps.items + index;
  memmove(place, place + 1, (size_t)(--space->gaps.count - index) * sizeof(Gap));
}

FreeSpace free_space_create(Arena *arena, size_t piece, size_t ceiling) {
  FreeSpace space = {.arena = arena, .piece = piece, .ceiling = ceiling};
  insert_gap(&space, 0, (Gap){0, SIZE_MAX});
  return space;
}

// The first offset in the gap at which a buffer lies within a piece.
static size_t lowest_offset(const FreeSpace *space, Gap gap, size_t size) {
  bool straddles = space->piece && gap.start % space->piece + size > space->piece;
  return straddles ? (size_t)round_up((int64_t)gap.start, (int64_t)space->piece) : gap.start;
}

static size_t cut_out(FreeSpace *space, int index, size_t offset, size_t size) {
  Gap gap = space->gaps.items[index];
  space->gaps.items[index].start = offset + size;
  if (offset + size == gap.end)
    remove_gap(space, index);
  if (offset > gap.start)
    insert_gap(space, index, (Gap){gap.start, offset});
  return offset;
}

size_t free_space_take(FreeSpace *space, size_t size) {
  const Gap *gaps = space->gaps.items;
  int last = space->gaps.count - 1;
  if (size == 0)
    return 0;
  bool fits_at_zero = gaps[0].start == 0 && gaps[0].end >= size;
  if (!fits_at_zero && gaps[last].start + size <= space->ceiling)
    return cut_out(space, last, space->ceiling - size, size);
  int index = 0;
  while (index < last && lowest_offset(space, gaps[index], size) + size > gaps[index].end)
    index++;
  return cut_out(space, index, lowest_offset(space, gaps[index], size), size);
}

// The index of the first gap after the offset.
static int gap_after(const FreeSpace *space, size_t offset) {
  int low = 0;
  for (int high = space->gaps.count - 1; low < high;) {
    int middle = (low + high) / 2;
    if (space->gaps.items[middle].start > offset)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

void free_space_give(FreeSpace *space, size_t offset, size_t size) {
  if (size == 0)
    return;
  int index = gap_after(space, offset);
  if (space->gaps.items[index].start == offset + size)
    space->gaps.items[index].start = offset;
  else
    insert_gap(space, index, (Gap){offset, offset + size});
  Gap *gaps = space->gaps.items;
  if (index > 0 && gaps[index - 1].end == offset) {
    gaps[index - 1].end = gaps[index].end;
    remove_gap(space, index);
  }
}
