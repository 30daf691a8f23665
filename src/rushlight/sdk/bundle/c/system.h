/* What differs between systems: memory and cores. */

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
