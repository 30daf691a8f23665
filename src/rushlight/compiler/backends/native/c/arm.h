/* What the tiles of 64-bit Arm are made of. It takes the place of integer.h's dot products.
 *
 * A multiply can take one lane of a register as its factor, so one load of a row serves several steps.
 * Most are volatile assembly, since a tile has no register to spare for a compiler's reordering, and
 * macros, since a lane must be a constant even where nothing is optimised.
 *
 * A compiler may assume more of the CPU than a level does, so any level's code works with any branch here. */

typedef uint8_t rl_octets __attribute__((vector_size(16)));
typedef uint64_t rl_halves __attribute__((vector_size(16)));

RL_INLINE uint64_t rl_load_few(const uint8_t *from, int words) {
  uint64_t bytes = 0;
  __builtin_memcpy(&bytes, from, 4 * words);
  return bytes;
}

#define RL_BY_LANE(instruction, shape, part, sum, vector, factors, lane) \
  __asm__ volatile(instruction " %0.4s, %1." shape ", %2." part "[" #lane "]" : "+w"(sum) : "w"(vector), "w"(factors))

#define RL_ADD_PRODUCT(...) RL_BY_LANE("fmla", "4s", "s", __VA_ARGS__)

#define RL_OF_TWO(name, instruction, shape) \
  RL_INLINE rl_mask name(rl_mask a, rl_mask b) { \
    __asm__(instruction " %0." shape ", %1." shape ", %2." shape : "=w"(a) : "w"(a), "w"(b)); \
    return a; \
  }

RL_OF_TWO(rl_zip_words0, "zip1", "4s")
RL_OF_TWO(rl_zip_words1, "zip2", "4s")
RL_OF_TWO(rl_unzip_words0, "uzp1", "4s")
RL_OF_TWO(rl_unzip_words1, "uzp2", "4s")
RL_OF_TWO(rl_zip_halves0, "zip1", "2d")
RL_OF_TWO(rl_zip_halves1, "zip2", "2d")

RL_INLINE rl_mask rl_nibbles0(rl_mask words) { return (rl_mask)((rl_octets)words & 15); }
RL_INLINE rl_mask rl_nibbles1(rl_mask words) { return (rl_mask)((rl_octets)words >> 4); }

/* A block's sum starts from RL_ROUNDER's bits, and so is a float all along. One subtraction then takes
 * away both that and the weights' offset, in half the time of a conversion. A block holds what to subtract. */
#define RL_ROUNDER_BITS RL_BITCAST(int32_t, float, RL_ROUNDER)
#define rl_start_of_nibbles(total) (RL_ROUNDER_BITS - (total))
#define rl_start_of_block(steps, sizes) (RL_ROUNDER_BITS - (RL_DOT_SHIFT - RL_MIDDLE_OF_8_BITS) * (steps))

#if defined(__ARM_FEATURE_MATMUL_INT8)

enum { RL_DOT_SHIFT = 0 };
#define RL_UNSIGNED_BY_SIGNED "usdot"
#define RL_SIGNED_BY_UNSIGNED "sudot"

/* Each half of a factor is eight bytes. The sums are u's first half by both of s's, and then its second. */
#define RL_ADD_SQUARE(sums, u, s) __asm__ volatile("usmmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(u), "w"(s))

/* A few bytes of each row, in a half of its own. */
RL_INLINE rl_mask rl_load_two_rows(const uint8_t *first, const uint8_t *second, int words) {
  return (rl_mask)(rl_halves){rl_load_few(first, words), rl_load_few(second, words)};
}

#else

/* These CPUs multiply signed by signed, so a whole unsigned byte is first lowered by this. */
enum { RL_DOT_SHIFT = 128 };
#define RL_UNSIGNED_BY_SIGNED "sdot"
#define RL_SIGNED_BY_UNSIGNED "sdot"

#endif

#if defined(__ARM_FEATURE_DOTPROD)

RL_INLINE rl_mask rl_dot(rl_mask sum, rl_mask u, rl_mask s) {
  __asm__ volatile(RL_UNSIGNED_BY_SIGNED " %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(u), "w"(s));
  return sum;
}

/* So many words of a row. Lowered in a general register, they leave the multipliers free. */
RL_INLINE double rl_load_shifted(const uint8_t *from, int words) {
  uint64_t bytes = rl_load_few(from, words) ^ (uint64_t)RL_DOT_SHIFT * 0x0101010101010101;
  if (RL_DOT_SHIFT) __asm__("" : "+r"(bytes));
  return RL_BITCAST(double, uint64_t, bytes);
}

#define RL_ADD_DOTS(...) RL_BY_LANE(RL_SIGNED_BY_UNSIGNED, "16b", "4b", __VA_ARGS__)

/* Four words of a block, and four columns' sums over a block. */
typedef rl_mask rl_quad, rl_dots;
#define rl_quad_at rl_load_words
#define rl_factors_in(quad, lane) (quad)

/* A load leaves the multipliers free, which a copy from a register would not. */
RL_INLINE rl_dots rl_first_dots(void) {
  static const rl_vector start = {RL_ROUNDER, RL_ROUNDER, RL_ROUNDER, RL_ROUNDER};
  return (rl_dots) * (const volatile rl_vector *)&start;
}

#define RL_ADD_DOTS_4(...) RL_BY_LANE(RL_UNSIGNED_BY_SIGNED, "16b", "4b", __VA_ARGS__)
#define RL_ADD_DOTS_8 RL_ADD_DOTS_4
#define rl_total_4(dots) (dots)
#define rl_total_8(dots) (dots)

#else

RL_OF_TWO(rl_add_pairs_of_shorts, "addp", "8h")
RL_OF_TWO(rl_add_pairs_of_words, "addp", "4s")

/* Products widen, so each two columns take a register. */
typedef struct rl_dots {
  rl_mask low, high;
} rl_dots;

/* This and the next take long, and have registers to spare, so a compiler may interleave them. */
RL_INLINE rl_dots rl_multiply_bytes(rl_mask a, rl_mask b) {
  rl_dots shorts;
  __asm__("smull %0.8h, %1.8b, %2.8b" : "=w"(shorts.low) : "w"(a), "w"(b));
  __asm__("smull2 %0.8h, %1.16b, %2.16b" : "=w"(shorts.high) : "w"(a), "w"(b));
  return shorts;
}

RL_INLINE rl_mask rl_add_wide_pairs(rl_mask sums, rl_mask shorts) {
  __asm__("sadalp %0.4s, %1.8h" : "+w"(sums) : "w"(shorts));
  return sums;
}

/* Two products of -128 would not fit 16 bits. */
RL_INLINE rl_mask rl_dot(rl_mask sum, rl_mask u, rl_mask s) {
  const rl_dots shorts = rl_multiply_bytes(u, s);
  return sum + rl_add_pairs_of_words(rl_add_wide_pairs((rl_mask){0}, shorts.low), rl_add_wide_pairs((rl_mask){0}, shorts.high));
}

typedef const int32_t *rl_quad;
#define rl_quad_at(words) (words)
#define rl_factors_in(quad, lane) rl_splat_word(quad[lane])

RL_INLINE rl_dots rl_first_dots(void) { return (rl_dots){{0}, {0}}; }

#define RL_ADD_DOTS_4(dots, weights, factors, lane) \
  __asm__ volatile("smlal %0.8h, %2.8b, %3.8b\nsmlal2 %1.8h, %2.16b, %3.16b" \
                   : "+w"(dots.low), "+w"(dots.high) \
                   : "w"(weights), "w"(factors))

#define RL_ADD_DOTS_8(dots, weights, factors, lane) dots = rl_add_dots(dots, rl_multiply_bytes(weights, factors))

RL_INLINE rl_dots rl_add_dots(rl_dots sums, rl_dots shorts) {
  return (rl_dots){rl_add_wide_pairs(sums.low, shorts.low), rl_add_wide_pairs(sums.high, shorts.high)};
}

RL_INLINE rl_mask rl_total_4(rl_dots dots) {
  return rl_add_wide_pairs(RL_ROUNDER_BITS + (rl_mask){0}, rl_add_pairs_of_shorts(dots.low, dots.high));
}

RL_INLINE rl_mask rl_total_8(rl_dots dots) { return rl_add_pairs_of_words(dots.low, dots.high) + RL_ROUNDER_BITS; }

#endif
