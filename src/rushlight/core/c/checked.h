/* Arithmetic on numbers that a file gives. */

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
