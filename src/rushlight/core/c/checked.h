/* Arithmetic on numbers that a file gives, and fences for the memory that they describe. */

RL_INLINE int is_between(int64_t number, int64_t low, int64_t high) {
  return low <= number && number <= high;
}

RL_INLINE int is_below(int64_t index, int64_t count) { return 0 <= index && index < count; }

/* A product of sizes. It is -1, and stays so, if one is negative or the whole is too large. */
RL_INLINE int64_t times(int64_t a, int64_t b) {
  int64_t product;
  if (a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product)) return -1;
  return product <= RL_MOST_BYTES ? product : -1;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `item` */
#define EACH(item, list) \
  for (__typeof__(*(list).at) *item = (list).at; item < (list).at + (list).count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* For our tests under AddressSanitizer: it makes an access to the gap after an array a fault. */
#if defined(RL_HAS_FENCES)
void __asan_poison_memory_region(const volatile void *start, size_t bytes);
void __asan_unpoison_memory_region(const volatile void *start, size_t bytes);
enum { GAP_BYTES = 2 * RL_ALIGNMENT };

static void fence(const char *start, int64_t bytes, int64_t gap) {
  __asan_unpoison_memory_region(start, (size_t)bytes);
  __asan_poison_memory_region(start + bytes, (size_t)gap);
}
#else
enum { GAP_BYTES = 0 };
#define fence(start, bytes, gap) ((void)0)
#endif
