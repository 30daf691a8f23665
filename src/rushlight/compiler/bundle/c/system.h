/* What differs between systems: memory, files, cores and CPU features. */

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#if defined(_WIN32)
#include <windows.h>
#elif !defined(__wasm__)
#define CAN_MAP_FILES
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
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

/* Clones share one of these. */
typedef struct weights_file {
  const char *data;
  size_t bytes;
  void *owner, *mapping;
  atomic_int users;
} weights_file;

static int read_file(const char *path, weights_file *file) {
#if defined(CAN_MAP_FILES)
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return 0;
  const off_t size = lseek(descriptor, 0, SEEK_END);
  void *const mapping = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : NULL;
  close(descriptor);
  if (size < 0 || mapping == MAP_FAILED) return 0;
  file->data = file->mapping = mapping;
  file->bytes = size;
  return 1;
#else
  FILE *const stream = fopen(path, "rb");
  if (!stream) return 0;
#if defined(_WIN32)
  const int64_t size = _fseeki64(stream, 0, SEEK_END) ? -1 : _ftelli64(stream);
#else
  const int64_t size = fseeko(stream, 0, SEEK_END) ? -1 : ftello(stream);
#endif
  void *const data = size < 0 ? NULL : allocate(size, &file->owner);
  rewind(stream);
  file->data = data;
  file->bytes = data ? fread(data, 1, size, stream) : 0;
  fclose(stream);
  return data != NULL;
#endif
}

static void release_file(weights_file *file) {
  if (atomic_fetch_sub(&file->users, 1) != 1) return;
#if defined(CAN_MAP_FILES)
  if (file->mapping) munmap(file->mapping, file->bytes);
#endif
  free(file->owner);
  free(file);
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
