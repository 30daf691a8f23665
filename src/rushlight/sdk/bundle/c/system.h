/* What differs between systems: memory, cores and CPU features. */

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#if defined(_WIN32)
#include <windows.h>
#elif !defined(__wasm__)
#include <sched.h>
#include <unistd.h>
#endif
#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

enum { ALIGNMENT = 64 };

static char *aligned_up(void *place) { return (char *)place + (-(uintptr_t)place & (ALIGNMENT - 1)); }

/* Zeroed. `*owner` is what to free. */
static void *allocate(uint64_t bytes, void **owner) {
  *owner = bytes < SIZE_MAX / 2 ? calloc(1, bytes + ALIGNMENT) : NULL;
  return *owner ? aligned_up(*owner) : NULL;
}

static int32_t usable_cores(void) {
#if defined(__linux__)
  uint64_t allowed[16] = {0};
  int32_t count = 0;
  sched_getaffinity(0, sizeof allowed, (cpu_set_t *)allowed);
  for (int word = 0; word < 16; word++) count += __builtin_popcountll(allowed[word]);
  return count;
#elif defined(_WIN32)
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return system.dwNumberOfProcessors;
#elif defined(__wasm__)
  return 1;
#else
  return sysconf(_SC_NPROCESSORS_ONLN);
#endif
}

#if defined(__x86_64__)
static int has_bits(uint32_t word, uint32_t bits) { return (word & bits) == bits; }

static int cpu_has(const char *level) {
  uint32_t leaves, features, extended, more, saved, unused[3];
  if (!strcmp(level, "baseline")) return 1;
  __asm__("cpuid" : "=a"(leaves), "=b"(unused[0]), "=c"(unused[1]), "=d"(unused[2]) : "a"(0));
  __asm__("cpuid" : "=a"(unused[0]), "=b"(unused[1]), "=c"(features), "=d"(unused[2]) : "a"(1));
  const uint32_t fma_osxsave_avx_f16c = 1 << 12 | 1 << 27 | 1 << 28 | 1 << 29;
  if (leaves < 7 || !has_bits(features, fma_osxsave_avx_f16c)) return 0;
  __asm__("cpuid" : "=a"(unused[0]), "=b"(extended), "=c"(more), "=d"(unused[1]) : "a"(7), "c"(0));
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(unused[0]) : "c"(0));
  if (!strcmp(level, "avx2")) return has_bits(saved, 0x06) && has_bits(extended, 1 << 5);
  const uint32_t f_dq_cd_bw_vl = 1 << 16 | 1 << 17 | 1 << 28 | 1 << 30 | 1u << 31;
  const int has_avx512 = has_bits(saved, 0xe6) && has_bits(extended, f_dq_cd_bw_vl);
  return has_avx512 && (!strcmp(level, "avx512") || has_bits(more, 1 << 11));
}
#elif defined(__aarch64__) && defined(__linux__)
static int cpu_has(const char *level) { return strcmp(level, "dotprod") || getauxval(AT_HWCAP) >> 20 & 1; }
#else
/* Every Apple core has dot products, and other platforms have one level. */
static int cpu_has(const char *level) { return level != NULL; }
#endif
