#include "kernels/cpu/probe.h"

#include "kernels/cpu/vector/vector.h"

// Enough independent sums to hide the latency of every multiply-add unit.
enum { CHAINS = VECTOR_REGISTERS * 3 / 4, STREAMS = 4 };

INLINE float total(const Vector *sums, int count) {
  Vector sum = {0};
  UNROLL
  for (int i = 0; i < count; i++)
    sum += sums[i];
  return vector_sum(sum);
}

static float multiply_add(int64_t rounds, float factor) {
  Vector sums[CHAINS];
  UNROLL
  for (int chain = 0; chain < CHAINS; chain++)
    sums[chain] = vector_splat((float)chain + 1);
  for (int64_t round = 0; round < rounds; round++) {
    UNROLL
    for (int chain = 0; chain < CHAINS; chain++)
      sums[chain] += sums[chain] * factor;
  }
  return total(sums, CHAINS);
}

// Several streams keep more cache lines in flight than one.
static float read_all(const float *data, int64_t count) {
  Vector sums[2 * STREAMS] = {0};
  int64_t length = count / STREAMS;
  for (int64_t at = 0; at < length; at += 2 * LANES) {
    UNROLL
    for (int i = 0; i < 2 * STREAMS; i++)
      sums[i] += vector_load(data + i / 2 * length + at + i % 2 * LANES);
  }
  return total(sums, 2 * STREAMS);
}

const ProbeKernels ISA_NAME(probe_kernels) = {multiply_add, 2 * CHAINS *LANES, read_all};
