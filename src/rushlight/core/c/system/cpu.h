/* Asks the CPU for its features. One that cannot be asked about here counts as missing. */

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__aarch64__) && defined(__APPLE__)
int sysctlbyname(const char *name, void *value, size_t *bytes, void *new_value, size_t new_bytes);
#elif defined(__aarch64__) && defined(_WIN32)
__declspec(dllimport) int IsProcessorFeaturePresent(unsigned long feature);
#endif

enum {
  LEAF_1_ECX,
  LEAF_7_EBX,
  LEAF_7_ECX,
  LEAF_7_1_EAX,
  XCR0,
  HWCAP,
#if defined(__aarch64__)
  HWCAP2,
#endif
  FEATURE_WORDS
};
enum { HWCAP_FOR_CRC = 1 << 7 };
typedef uint32_t feature_set[FEATURE_WORDS];

/* A hypervisor can take long to answer. */
static void ask_cpu(feature_set words) {
#if defined(__x86_64__)
  const uint32_t osxsave_and_avx = 3 << 27;
  uint32_t leaves, unused[3];
  __asm__("cpuid" : "=a"(leaves), "=b"(unused[0]), "=c"(unused[1]), "=d"(unused[2]) : "a"(0));
  __asm__("cpuid"
          : "=a"(unused[0]), "=b"(unused[1]), "=c"(words[LEAF_1_ECX]), "=d"(unused[2])
          : "a"(1));
  if (leaves >= 7 && (words[LEAF_1_ECX] & osxsave_and_avx) == osxsave_and_avx) {
    __asm__("cpuid"
            : "=a"(leaves), "=b"(words[LEAF_7_EBX]), "=c"(words[LEAF_7_ECX]), "=d"(unused[1])
            : "a"(7), "c"(0));
    if (leaves >= 1)
      __asm__("cpuid"
              : "=a"(words[LEAF_7_1_EAX]), "=b"(unused[0]), "=c"(unused[1]), "=d"(unused[2])
              : "a"(7), "c"(1));
    __asm__ volatile("xgetbv" : "=a"(words[XCR0]), "=d"(unused[0]) : "c"(0));
  }
#elif defined(__aarch64__) && defined(__linux__)
  words[HWCAP] = getauxval(AT_HWCAP);
  words[HWCAP2] = getauxval(AT_HWCAP2);
#elif defined(__aarch64__) && (defined(__APPLE__) || defined(_WIN32))
  static const struct {
    uint32_t word, mask;
    const char *on_apple;
    uint32_t on_windows;
  } features[] = {{HWCAP, HWCAP_FOR_CRC, "hw.optional.armv8_crc32", 31}, ARM_FEATURES};
  for (unsigned n = 0; n < sizeof features / sizeof *features; n++) {
#if defined(__APPLE__)
    int32_t is_there = 0; /* and stays so if the system has not heard of it */
    sysctlbyname(features[n].on_apple, &is_there, &(size_t){sizeof is_there}, NULL, 0);
#else
    const int is_there = IsProcessorFeaturePresent(features[n].on_windows);
#endif
    if (is_there) words[features[n].word] |= features[n].mask;
  }
#else
  (void)words;
#endif
}

static int has_features(const feature_set words, const feature_set needed) {
  for (int word = 0; word < FEATURE_WORDS; word++)
    if (needed[word] & ~words[word]) return 0;
  return 1;
}

static int cpu_has(const feature_set needed) {
  feature_set words = {0};
  ask_cpu(words);
  return has_features(words, needed);
}
