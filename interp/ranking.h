// Ordering the elements of a tensor. NaN counts as the largest number.
#pragma once

#include "ir/tensor.h"

// An unsigned number that orders as the element does.
uint64_t sort_key(const Tensor *x, int64_t index);

typedef struct Ranked {
  uint64_t key;
  int64_t index;
} Ranked;

static inline bool comes_before(Ranked a, Ranked b) {
  return (a.key < b.key) | ((a.key == b.key) & (a.index < b.index));
}

// Puts `entry` in or below a slot of a heap whose root comes last.
void heap_sink(Ranked *heap, int64_t count, int64_t slot, Ranked entry);

// Takes out the root, which leaves a heap of `count - 1`.
Ranked heap_pop(Ranked *heap, int64_t count);
