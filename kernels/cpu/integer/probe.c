// The CPU's usual instructions for sums of byte products, on registers alone.
#include "kernels/cpu/integer/tile.h"

enum { CHAINS = VECTOR_REGISTERS * 3 / 4 };

#if defined(BYTE_MATRIX)
#define LANE_PRODUCTS 8
#else
#define LANE_PRODUCTS (sizeof(Element) == 1 ? 4 : 2)
#endif

INLINE IntVector add_some(IntVector sum, IntVector bytes) {
#if defined(BYTE_MATRIX)
  __asm__ volatile("smmla %0.4s, %1.16b, %1.16b" : "+w"(sum) : "w"(bytes));
#elif defined(BYTE_PAIRS)
  IntVector products;
  __asm__ volatile("vpmaddubsw %2, %2, %1\n\tvpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0"
                   : "+x"(sum), "=&x"(products)
                   : "x"(bytes));
#elif defined(BUILD_GENERIC)
  sum = add_products(sum, bytes, sum);
#else
  sum = add_products(sum, bytes, bytes);
#endif
  return sum;
}

double ISA_NAME(integer_probe)(int64_t rounds) {
  IntVector sums[CHAINS];
  IntVector bytes = (IntVector){0} + (int32_t)rounds;
  UNROLL
  for (int chain = 0; chain < CHAINS; chain++)
    sums[chain] = (IntVector){chain};
  for (int64_t round = 0; round < rounds; round++) {
    UNROLL
    for (int chain = 0; chain < CHAINS; chain++)
      sums[chain] = add_some(sums[chain], bytes);
  }
  IntVector total = {0};
  UNROLL
  for (int chain = 0; chain < CHAINS; chain++)
    total ^= sums[chain];
  __asm__ volatile("" : : "m"(total));
  return 2.0 * (double)rounds * CHAINS * LANES * LANE_PRODUCTS;
}
