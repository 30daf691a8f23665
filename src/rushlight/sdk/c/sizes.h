/* Arithmetic on sizes, for kernels and for the code that calls them. */

#define RL_INLINE static inline __attribute__((always_inline, unused))

RL_INLINE int64_t rl_min(int64_t a, int64_t b) { return a < b ? a : b; }
RL_INLINE int64_t rl_max(int64_t a, int64_t b) { return a > b ? a : b; }

/* Python's //. An empty tensor can make the divisor zero, and then the result is unused. */
RL_INLINE int64_t rl_floor_divide(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return a * b;
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
