// Instruction sets. Each kernel source is built once for each, and exports a table of functions:
//
//   header:  ISA_DECLARE(PoolKernels, pool_kernels);
//   source:  const PoolKernels ISA_NAME(pool_kernels) = {...};
//   caller:  const PoolKernels *kernels = ISA_SELECT(pool_kernels, machine->isa);
#pragma once

#include "support/status.h"

#include <stdbool.h>
#include <stddef.h>

typedef enum { ISA_GENERIC, ISA_NEON, ISA_AVX2, ISA_AVX512 } Isa;

// The least that is built. Every 64-bit Arm CPU has NEON.
#if defined(__aarch64__)
#define ISA_BASELINE ISA_NEON
#else
#define ISA_BASELINE ISA_GENERIC
#endif

// Extensions of an instruction set, one bit each.
enum {
  FEATURE_BYTE_DOT = 1,    // AVX-VNNI, AVX-512 VNNI, or Arm's dot product
  FEATURE_BYTE_MATRIX = 2, // Arm's i8mm
  FEATURE_FP16 = 4,        // Armv8.2's arithmetic in f16
  FEATURE_BF16 = 8,        // AVX-512 BF16, or Arm's BF16
  FEATURE_TILES = 16,      // AMX, for bf16 and bytes; see `machine_may_use_tiles`
};

// What kernels may tune for. Only the instruction set may change their results.
typedef struct Machine {
  Isa isa;
  int threads;
  size_t l2_bytes, l3_bytes; // as one core sees them
  unsigned features;         // of `isa`
} Machine;

// Describes this CPU, for one thread. The environment variable ACLC_ISA caps the instruction set.
MUST_USE Status machine_detect(Machine *machine);

// True if the CPU has AMX and the system grants it. Asking makes the whole process's signal frames
// larger, so it is left until a kernel needs the tiles.
bool machine_may_use_tiles(const Machine *machine);

const char *isa_name(Isa isa);

#define ISA_JOIN(name, suffix) name##_##suffix
#define ISA_EXPAND(name, suffix) ISA_JOIN(name, suffix)
#define ISA_NAME(name) ISA_EXPAND(name, ISA_SUFFIX)

#if defined(__x86_64__) && defined(WITHOUT_AVX512)
#define ISA_DECLARE(Table, name) extern const Table name##_generic, name##_avx2
#define ISA_SELECT(name, isa) ((isa) == ISA_AVX2 ? &name##_avx2 : &name##_generic)
#elif defined(__x86_64__)
#define ISA_DECLARE(Table, name) extern const Table name##_generic, name##_avx2, name##_avx512
#define ISA_SELECT(name, isa)                                                                      \
  ((isa) == ISA_AVX512 ? &name##_avx512 : (isa) == ISA_AVX2 ? &name##_avx2 : &name##_generic)
#elif defined(__aarch64__)
#define ISA_DECLARE(Table, name) extern const Table name##_neon
#define ISA_SELECT(name, isa) ((void)(isa), &name##_neon)
#else
#define ISA_DECLARE(Table, name) extern const Table name##_generic
#define ISA_SELECT(name, isa) ((void)(isa), &name##_generic)
#endif
