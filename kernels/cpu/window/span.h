// Which cells of a sliding window lie inside its image.
#pragma once

#include "support/numbers.h"

typedef struct Span {
  int64_t begin, end;
} Span;

static inline int64_t span_length(Span span) {
  return span.end - span.begin;
}

// The `index`-th of `parts` nearly equal parts.
static inline Span span_part(int64_t length, int64_t index, int64_t parts) {
  return (Span){length * index / parts, length * (index + 1) / parts};
}

// How many of `count` positions, from `start` on and `step` apart, lie before `limit`.
static inline int64_t positions_before(int64_t start, int64_t step, int64_t count, int64_t limit) {
  if (start >= limit)
    return 0;
  return min_int(step == 1 ? limit - start : divide_up(limit - start, step), count);
}

// Those of the positions that are at least 0 and below `limit`.
static inline Span span_inside(int64_t start, int64_t step, int64_t count, int64_t limit) {
  int64_t begin = positions_before(start, step, count, 0);
  return (Span){begin, max_int(positions_before(start, step, count, limit), begin)};
}
