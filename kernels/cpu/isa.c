#include "kernels/cpu/isa.h"

#include "support/numbers.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

static const char *const names[] = {"generic", "neon", "avx2", "avx512"};

const char *isa_name(Isa isa) {
  return names[isa];
}

static bool is_supported(Isa isa) {
#if defined(__x86_64__)
  if (isa == ISA_AVX2)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#ifndef WITHOUT_AVX512
  if (isa == ISA_AVX512)
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
#endif
  return isa == ISA_BASELINE;
}

static unsigned features_of(Isa isa) {
  unsigned features = 0;
#if defined(__x86_64__)
  unsigned words[4] = {0};
  if (isa == ISA_AVX512 && __builtin_cpu_supports("avx512bf16")) {
    unsigned amx = 1U << 22 | 1U << 24 | 1U << 25; // bf16, the registers, bytes
    unsigned unused = 0;
    __get_cpuid_count(7, 0, &unused, &unused, &unused, &words[3]);
    // On Intel's cores the vector instruction is no faster than f32.
    if ((words[3] & amx) == amx)
      features |= FEATURE_BF16 | FEATURE_TILES;
    else if (!__builtin_cpu_is("intel"))
      features |= FEATURE_BF16;
  }
  if (isa == ISA_AVX2)
    __get_cpuid_count(7, 1, &words[0], &words[1], &words[2], &words[3]);
  if (words[0] & bit_AVXVNNI || (isa == ISA_AVX512 && __builtin_cpu_supports("avx512vnni")))
    features |= FEATURE_BYTE_DOT;
#elif defined(__aarch64__)
  if (isa == ISA_NEON && getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
    features |= FEATURE_BYTE_DOT;
  if (isa == ISA_NEON && getauxval(AT_HWCAP2) & HWCAP2_I8MM)
    features |= FEATURE_BYTE_MATRIX;
  if (isa == ISA_NEON && getauxval(AT_HWCAP) & HWCAP_ASIMDHP)
    features |= FEATURE_FP16;
  if (isa == ISA_NEON && getauxval(AT_HWCAP2) & HWCAP2_BF16)
    features |= FEATURE_BF16;
#else
  (void)isa;
#endif
  return features;
}

bool machine_may_use_tiles(const Machine *machine) {
  if (!(machine->features & FEATURE_TILES))
    return false;
#if defined(__x86_64__) && !defined(WITHOUT_AVX512)
  enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
  // The first answer stands, so that a model's results do not change between bindings.
  static atomic_int answer;
  if (!answer)
    answer = syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0 ? 1 : -1;
  return answer > 0;
#else
  return true;
#endif
}

// Arm's C library does not know its caches, so `typical` describes a Cortex-A76.
static size_t cache_size(int name, size_t typical) {
  long size = sysconf(name);
  return size > 0 ? (size_t)size : typical;
}

Status machine_detect(Machine *machine) {
  int isa = COUNT_OF(names) - 1;
  const char *cap = getenv("ACLC_ISA");
  while (cap && *cap && isa >= 0 && strcmp(cap, names[isa]) != 0)
    isa--;
  if (isa < 0)
    return status_error("ACLC_ISA is \"%s\"; it can be generic, neon, avx2 or avx512", cap);
  bool is_plain = isa == ISA_GENERIC;
  isa = (int)max_int(isa, ISA_BASELINE);
  while (!is_supported((Isa)isa))
    isa--;
  *machine = (Machine){
      .isa = (Isa)isa,
      .threads = 1,
      .l2_bytes = cache_size(_SC_LEVEL2_CACHE_SIZE, 512 << 10),
      .l3_bytes = cache_size(_SC_LEVEL3_CACHE_SIZE, 2 << 20),
      .features = is_plain ? 0 : features_of((Isa)isa),
  };
  return STATUS_OK;
}
