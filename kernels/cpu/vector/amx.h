// Intel's tile registers, all eight in their full size: 16 rows of 64 bytes. Their numbers must be
// literals. Generic builds imitate those for bf16, so that tests on any CPU can run the loops
// around them.
#pragma once

#include "kernels/cpu/vector/vector.h"

#define AMX_ROWS 16
#define AMX_ROW_BYTES 64
#define AMX_BYTES ((int64_t)AMX_ROWS * AMX_ROW_BYTES)

#if defined(BUILD_AVX512)

// The registers may be used between these two. Left in use, they would slow every task switch.
INLINE void amx_start(void) {
  static const struct {
    uint8_t palette, reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
  } shapes = {1, {0}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
  __asm__ volatile("ldtilecfg %0" ::"m"(shapes));
}

INLINE void amx_stop(void) {
  __asm__ volatile("tilerelease");
}

#define AMX_MOVE(text, address, stride)                                                            \
  __asm__ volatile(text ::"r"(address), "r"((int64_t)(stride)) : "memory")
#define AMX_ZERO(tile) __asm__ volatile("tilezero %tmm" #tile)
#define AMX_LOAD(tile, source) AMX_LOAD_ROWS(tile, source, AMX_ROW_BYTES)
#define AMX_LOAD_ROWS(tile, source, stride)                                                        \
  AMX_MOVE("tileloadd (%0,%1,1), %%tmm" #tile, source, stride)
// For what is read once, and should not displace the rest from the nearest cache.
#define AMX_STREAM(tile, source) AMX_STREAM_ROWS(tile, source, AMX_ROW_BYTES)
#define AMX_STREAM_ROWS(tile, source, stride)                                                      \
  AMX_MOVE("tileloaddt1 (%0,%1,1), %%tmm" #tile, source, stride)
#define AMX_STORE(tile, target, stride)                                                            \
  AMX_MOVE("tilestored %%tmm" #tile ", (%0,%1,1)", target, stride)
// The input is [16 rows][32], and the weights are [16][16 columns][2].
#define AMX_ADD_BF16(sums, input, weights)                                                         \
  __asm__ volatile("tdpbf16ps %tmm" #weights ", %tmm" #input ", %tmm" #sums)
// Likewise for unsigned and signed bytes, four to a column.
#define AMX_ADD_BYTES(sums, input, weights)                                                        \
  __asm__ volatile("tdpbusd %tmm" #weights ", %tmm" #input ", %tmm" #sums)

#else

_Static_assert(sizeof(Vector) == AMX_ROW_BYTES, "a vector stands for a row");

static _Thread_local IntVector amx_tiles[8][AMX_ROWS];

INLINE void amx_start(void) {
}
INLINE void amx_stop(void) {
}

static inline void amx_load(IntVector *tile, const void *source, int64_t stride) {
  for (int row = 0; row < AMX_ROWS; row++)
    memcpy(tile + row, (const char *)source + row * stride, AMX_ROW_BYTES);
}

static inline void amx_store(const IntVector *tile, void *target, int64_t stride) {
  for (int row = 0; row < AMX_ROWS; row++)
    memcpy((char *)target + row * stride, tile + row, AMX_ROW_BYTES);
}

static inline void amx_add_bf16(IntVector *sums, const IntVector *input, const IntVector *weights) {
  for (int row = 0; row < AMX_ROWS; row++)
    for (int k = 0; k < AMX_ROWS; k++) {
      IntVector pair = input[row][k] + (IntVector){0};
      Vector first = (Vector)(pair << 16) * (Vector)(weights[k] << 16);
      Vector second = (Vector)(pair & ~0xffff) * (Vector)(weights[k] & ~0xffff);
      sums[row] = (IntVector)((Vector)sums[row] + first + second);
    }
}

#define AMX_ZERO(tile) memset(amx_tiles[tile], 0, AMX_BYTES)
#define AMX_LOAD(tile, source) memcpy(amx_tiles[tile], source, AMX_BYTES)
#define AMX_LOAD_ROWS(tile, source, stride) amx_load(amx_tiles[tile], source, stride)
#define AMX_STREAM AMX_LOAD
#define AMX_STREAM_ROWS AMX_LOAD_ROWS
#define AMX_STORE(tile, target, stride) amx_store(amx_tiles[tile], target, stride)
#define AMX_ADD_BF16(sums, input, weights)                                                         \
  amx_add_bf16(amx_tiles[sums], amx_tiles[input], amx_tiles[weights])

#endif
