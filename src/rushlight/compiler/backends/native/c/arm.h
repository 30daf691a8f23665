/* What the tiles of 64-bit Arm are made of. It takes the place of integer.h's dot products.
 *
 * A multiply can take one lane of a register as its factor, so one load of a row serves several steps.
 * Most are volatile assembly, since a tile has no register to spare for a compiler's reordering, and
 * macros, since a lane must be a constant even where nothing is optimised.
 *
 * The level says whether RL_HAS_I8MM, since a compiler may assume more of the CPU than a level does. */

typedef uint8_t rl_octets __attribute__((vector_size(16)));
typedef uint64_t rl_halves __attribute__((vector_size(16)));
typedef int32_t rl_loose_words __attribute__((vector_size(16), aligned(1), may_alias));

/* It keeps its place among the multiplies, for cores that run in order. */
RL_INLINE rl_mask rl_load_now(const void *from) { return *(const volatile rl_loose_words *)from; }

RL_INLINE uint64_t rl_load_few(const void *from, int words) {
  uint64_t bytes = 0;
  __builtin_memcpy(&bytes, from, 4 * words);
  return bytes;
}

#define RL_BY_LANE(instruction, shape, part, sum, vector, factors, lane) \
  __asm__ volatile(instruction " %0.4s, %1." shape ", %2." part "[" #lane "]" : "+w"(sum) : "w"(vector), "w"(factors))

#define RL_BY_ALL(instruction, shape, sum, a, b) \
  __asm__ volatile(instruction " %0.4s, %1." shape ", %2." shape : "+w"(sum) : "w"(a), "w"(b))

#define RL_ADD_PRODUCT(...) RL_BY_LANE("fmla", "4s", "s", __VA_ARGS__)
#define RL_ADD_PRODUCTS(sum, a, b) RL_BY_ALL("fmla", "4s", sum, a, b)
#define RL_SUBTRACT(sum, x) __asm__ volatile("fsub %0.4s, %0.4s, %1.4s" : "+w"(sum) : "w"(x))
#define RL_MULTIPLY(sum, x) __asm__ volatile("fmul %0.4s, %0.4s, %1.4s" : "+w"(sum) : "w"(x))

/* Four halves are loaded well before they are widened, and widened well before a compiler would. */
typedef double rl_four_halves __attribute__((aligned(2), may_alias));
#define rl_load_four_halves(from) (*(const rl_four_halves *)(from))
#define RL_WIDEN_NOW(floats, halves) __asm__ volatile("fcvtl %0.4s, %1.4h" : "=w"(floats) : "w"(halves))

/* These pass NaN through. */
RL_INLINE rl_vector rl_at_least(rl_vector x, rl_vector low) {
  __asm__("fmax %0.4s, %1.4s, %2.4s" : "=w"(x) : "w"(x), "w"(low));
  return x;
}

RL_INLINE rl_vector rl_at_most(rl_vector x, rl_vector high) {
  __asm__("fmin %0.4s, %1.4s, %2.4s" : "=w"(x) : "w"(x), "w"(high));
  return x;
}

/* From here on, in half the instructions of vector.h's. */
#define rl_clamp(x, low, high) rl_at_most(rl_at_least(x, rl_splat(low)), rl_splat(high))

#define RL_OF_TWO(name, instruction, shape) \
  RL_INLINE rl_mask name(rl_mask a, rl_mask b) { \
    __asm__ volatile(instruction " %0." shape ", %1." shape ", %2." shape : "=w"(a) : "w"(a), "w"(b)); \
    return a; \
  }

RL_OF_TWO(rl_zip_words0, "zip1", "4s")
RL_OF_TWO(rl_zip_words1, "zip2", "4s")
RL_OF_TWO(rl_unzip_words0, "uzp1", "4s")
RL_OF_TWO(rl_unzip_words1, "uzp2", "4s")
RL_OF_TWO(rl_zip_halves0, "zip1", "2d")
RL_OF_TWO(rl_zip_halves1, "zip2", "2d")
RL_OF_TWO(rl_add_pairs_of_shorts, "addp", "8h")
RL_OF_TWO(rl_add_pairs_of_words, "addp", "4s")
RL_OF_TWO(rl_masked, "and", "16b")

RL_INLINE rl_mask rl_nibbles0(rl_mask words) { return rl_masked(words, 0x0f0f0f0f + (rl_mask){0}); }

RL_INLINE rl_mask rl_nibbles1(rl_mask words) {
  __asm__ volatile("ushr %0.16b, %1.16b, #4" : "=w"(words) : "w"(words));
  return words;
}

#if RL_HAS_I8MM
enum { RL_DOT_SHIFT = 0 };
#define RL_UNSIGNED_BY_SIGNED "usdot"
#define RL_SIGNED_BY_UNSIGNED "sudot"
#else
/* These CPUs multiply signed by signed, so a whole unsigned byte is first lowered by this. */
enum { RL_DOT_SHIFT = 128 };
#define RL_UNSIGNED_BY_SIGNED "sdot"
#define RL_SIGNED_BY_UNSIGNED "sdot"
#endif

/* So many words of a row. Lowered in a general register, they leave the multipliers free. */
RL_INLINE uint64_t rl_load_shifted(const uint8_t *from, int words) {
  uint64_t bytes = rl_load_few(from, words) ^ (uint64_t)RL_DOT_SHIFT * 0x0101010101010101;
  if (RL_DOT_SHIFT) __asm__("" : "+r"(bytes));
  return bytes;
}

RL_INLINE double rl_as_lanes(uint64_t bytes) { return RL_BITCAST(double, uint64_t, bytes); }

/* Four columns' words, each by the word in one lane. The names give the signs in that order. */
#define RL_ADD_DOTS_SU(...) RL_BY_LANE(RL_SIGNED_BY_UNSIGNED, "16b", "4b", __VA_ARGS__)
#define RL_ADD_DOTS_US(...) RL_BY_LANE(RL_UNSIGNED_BY_SIGNED, "16b", "4b", __VA_ARGS__)
#define RL_ADD_DOTS_SS(...) RL_BY_LANE("sdot", "16b", "4b", __VA_ARGS__)

/* Each half of a factor is eight bytes. The sums are a's first half by both of b's, and then its second. */
#define RL_ADD_SQUARE_US(sums, a, b) RL_BY_ALL("usmmla", "16b", sums, a, b)
#define RL_ADD_SQUARE_SS(sums, a, b) RL_BY_ALL("smmla", "16b", sums, a, b)

/* A few bytes of each row, in a half of its own. */
RL_INLINE rl_mask rl_load_two_rows(const uint8_t *first, const uint8_t *second, int words) {
  return (rl_mask)(rl_halves){rl_load_few(first, words), rl_load_few(second, words)};
}

RL_INLINE float rl_scale_of(const int32_t *block) { return ((const volatile float *)block)[RL_BLOCK_SCALE]; }

/* Two blocks' scales, twice over. They too go through a general register. */
RL_INLINE rl_mask rl_load_two_scales(const int32_t *first, const int32_t *second) {
  uint64_t both = rl_load_few(first + RL_BLOCK_SCALE, 1) | rl_load_few(second + RL_BLOCK_SCALE, 1) << 32;
  RL_NOW(both);
  return (rl_mask)(rl_halves){both, both};
}

/* Without dot products, multiplies widen, so each two columns take a register. */
typedef struct rl_wide {
  rl_mask low, high;
} rl_wide;

RL_INLINE rl_wide rl_multiply_bytes(rl_mask a, rl_mask b) {
  rl_wide shorts;
  __asm__ volatile("smull %0.8h, %1.8b, %2.8b" : "=w"(shorts.low) : "w"(a), "w"(b));
  __asm__ volatile("smull2 %0.8h, %1.16b, %2.16b" : "=w"(shorts.high) : "w"(a), "w"(b));
  return shorts;
}

RL_INLINE rl_wide rl_add_multiplied(rl_wide shorts, rl_mask a, rl_mask b) {
  __asm__ volatile("smlal %0.8h, %1.8b, %2.8b" : "+w"(shorts.low) : "w"(a), "w"(b));
  __asm__ volatile("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(shorts.high) : "w"(a), "w"(b));
  return shorts;
}

RL_INLINE rl_mask rl_add_wide_pairs(rl_mask sums, rl_mask shorts) {
  __asm__ volatile("sadalp %0.4s, %1.8h" : "+w"(sums) : "w"(shorts));
  return sums;
}

RL_INLINE rl_wide rl_add_shorts(rl_wide sums, rl_wide shorts) {
  sums.low = rl_add_wide_pairs(sums.low, shorts.low);
  sums.high = rl_add_wide_pairs(sums.high, shorts.high);
  return sums;
}

RL_INLINE rl_wide rl_widened(rl_mask sums) {
  return (rl_wide){rl_zip_words0(sums, (rl_mask){0}), rl_zip_words1(sums, (rl_mask){0})};
}

RL_INLINE rl_mask rl_joined(rl_wide sums) { return rl_add_pairs_of_words(sums.low, sums.high); }

/* From a general register, it leaves the multipliers free. */
RL_INLINE rl_mask rl_splat_now(uint32_t word) {
  rl_mask words;
  __asm__ volatile("dup %0.4s, %w1" : "=w"(words) : "r"(word));
  return words;
}

/* A block's sum starts from RL_ROUNDER's bits, and so is a float all along. One subtraction then takes
 * away both that and the weights' offset, in half the time of a conversion. A block holds what to subtract. */
#define RL_ROUNDER_BITS RL_BITCAST(int32_t, float, RL_ROUNDER)
#define rl_start_of_nibbles(total) (RL_ROUNDER_BITS - (total))
#define rl_start_of_block(steps, sizes) (RL_ROUNDER_BITS - (RL_DOT_SHIFT - RL_MIDDLE_OF_8_BITS) * (steps))

/* A load leaves the multipliers free, which a copy from a register would not. */
RL_INLINE rl_mask rl_first_dots(void) {
  static const rl_vector start = {RL_ROUNDER, RL_ROUNDER, RL_ROUNDER, RL_ROUNDER};
  return rl_load_now(&start);
}

RL_INLINE rl_wide rl_first_wide(void) {
  static const rl_vector start = {RL_ROUNDER, 0, RL_ROUNDER, 0};
  return (rl_wide){rl_load_now(&start), rl_load_now(&start)};
}

/* The rest unpacks so many steps of a panel, once for all the tiles that will read them. */

/* To two rows of a panel. For squares, the first takes two columns' words, and the second the next two's. */
RL_INLINE void rl_put_two(int32_t *to, rl_mask first, rl_mask second) {
  rl_store((float *)to, (rl_vector)(RL_HAS_I8MM ? rl_zip_words0(first, second) : first));
  rl_store((float *)to + RL_PANEL, (rl_vector)(RL_HAS_I8MM ? rl_zip_words1(first, second) : second));
}

RL_INLINE void rl_copy_in_twos(const int32_t *from, int64_t rows, uint8_t flips, int32_t *to) {
  RL_ROLLED for (; rows >= 2; rows -= 2, from += 2 * RL_PANEL, to += 2 * RL_PANEL)
    RL_UNROLLED for (int lane = 0; lane < RL_PANEL; lane += RL_LANES) {
      const rl_octets first = (rl_octets)rl_load_now(from + lane), second = (rl_octets)rl_load_now(from + RL_PANEL + lane);
      rl_put_two(to + lane, (rl_mask)(first ^ flips), (rl_mask)(second ^ flips));
    }
  if (rows) __builtin_memcpy(to, from, RL_PANEL * sizeof *to);
}

static __attribute__((unused)) const void *rl_unpack_bytes(const void *from, const void *scales, int64_t words, void *to) {
  rl_copy_in_twos(from, words, 0, to);
  return to;
}

/* Signed weights have no offset to take from their sums. */
static __attribute__((unused)) const void *rl_unpack_int8(const void *from, const void *scales, int64_t blocks, void *to) {
  rl_copy_in_twos(from, blocks * RL_BLOCK / 4, RL_MIDDLE_OF_8_BITS, to);
  return to;
}

/* A nibble is signed in the top of its byte, so its scale is a sixteenth. A block's weights are followed by two
 * rows of scales, and two of -RL_ROUNDER times those. Both are exact, so one fmla takes a sum's start away and scales it. */
static __attribute__((unused)) const void *rl_unpack_int4(const void *from, const void *scales, int64_t blocks, void *to) {
  const int32_t *words = from;
  int32_t *next = to;
  RL_ROLLED for (int64_t block = 0; block < blocks; block++, next += 4 * RL_PANEL) {
    RL_ROLLED for (int row = 0; row < RL_BLOCK / 8; row++, words += RL_PANEL, next += 2 * RL_PANEL)
      RL_UNROLLED for (int lane = 0; lane < RL_PANEL; lane += RL_LANES) {
        const rl_octets both = (rl_octets)rl_load_now(words + lane) ^ (uint8_t)(RL_MIDDLE_OF_4_BITS * 0x11);
        rl_put_two(next + lane, (rl_mask)(both << 4), (rl_mask)(both & 0xf0));
      }
    RL_UNROLLED for (int lane = 0; lane < RL_PANEL; lane += RL_LANES) {
      const rl_vector scale = rl_load_half((const rl_half *)scales + block * RL_PANEL + lane) / 16, start = scale * -RL_ROUNDER;
      rl_put_two(next + lane, (rl_mask)scale, (rl_mask)scale);
      rl_put_two(next + 2 * RL_PANEL + lane, (rl_mask)start, (rl_mask)start);
    }
  }
  return to;
}
