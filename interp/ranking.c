#include "interp/ranking.h"

#include "interp/wide.h"

#include <math.h>
#include <string.h>

uint64_t sort_key(const Tensor *x, int64_t index) {
  const uint64_t sign = (uint64_t)1 << 63;
  if (!dtype_is_float(x->type.dtype))
    return (uint64_t)tensor_get_int(x, index) ^ (x->type.dtype == DTYPE_U64 ? 0 : sign);
  double value = wide_get(x, index).real + 0.0; // which turns -0 into 0
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? UINT64_MAX : bits & sign ? ~bits : bits | sign;
}

void heap_sink(Ranked *heap, int64_t count, int64_t slot, Ranked entry) {
  for (int64_t child = 2 * slot + 1; child < count; slot = child, child = 2 * child + 1) {
    child += child + 1 < count && comes_before(heap[child], heap[child + 1]);
    if (!comes_before(entry, heap[child]))
      break;
    heap[slot] = heap[child];
  }
  heap[slot] = entry;
}

Ranked heap_pop(Ranked *heap, int64_t count) {
  Ranked root = heap[0];
  heap_sink(heap, count - 1, 0, heap[count - 1]);
  return root;
}
