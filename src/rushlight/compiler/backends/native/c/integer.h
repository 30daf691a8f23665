/* Dot products of bytes. Each 32-bit lane adds four of them, unsigned times signed.
 *
 * The quantiser keeps every pair's sum within 16 bits, so that nothing here saturates. */

typedef signed char rl_chars __attribute__((vector_size(RL_LANES * 4)));
typedef int16_t rl_shorts __attribute__((vector_size(RL_LANES * 4)));
typedef uint16_t rl_unsigned_shorts __attribute__((vector_size(RL_LANES * 4)));
typedef int32_t rl_unaligned_words __attribute__((vector_size(RL_LANES * 4), aligned(4), may_alias));

RL_INLINE rl_mask rl_load_words(const void *from) { return *(const rl_unaligned_words *)from; }
RL_INLINE void rl_store_words(void *to, rl_mask x) { *(rl_unaligned_words *)to = x; }
RL_INLINE rl_mask rl_splat_word(int32_t x) { return x + (rl_mask){0}; }
RL_INLINE rl_vector rl_to_float(rl_mask x) { return __builtin_convertvector(x, rl_vector); }

#if !defined(__aarch64__)
enum { RL_DOT_SHIFT = 0 }; /* what a whole unsigned byte is first lowered by */
#endif

RL_INLINE rl_mask rl_shifted(rl_mask bytes) { return bytes ^ (int32_t)(RL_DOT_SHIFT * 0x01010101u); }

/* Keeps later loads from moving up, where they would want registers that a tile has filled. */
#define RL_IN_ORDER __asm__ volatile("" : : : "memory")

#if defined(__AVX512VNNI__)
#define RL_VNNI ""
#elif defined(__AVXVNNI__)
#define RL_VNNI "%{vex%} " /* or the assembler would choose AVX-512's encoding */
#endif

/* These are assembly so that the compiler keeps each sum in one register, in order. */
#if defined(RL_VNNI)

RL_INLINE rl_mask rl_dot(rl_mask sum, rl_mask u, rl_mask s) {
  __asm__(RL_VNNI "vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(u), "v"(s));
  return sum;
}

#define rl_dot_nibbles rl_dot
#define rl_total_of_nibbles(sum) (sum)
#define rl_start_of_nibbles(total) (total)

#elif defined(__AVX2__)

RL_INLINE rl_mask rl_total_of_nibbles(rl_mask pairs) {
  __asm__("vpmaddwd %1, %0, %0" : "+v"(pairs) : "v"(rl_splat_word(0x00010001)));
  return pairs;
}

RL_INLINE rl_mask rl_dot(rl_mask sum, rl_mask u, rl_mask s) {
  rl_mask pairs;
  __asm__("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
          : "+v"(sum), "=&v"(pairs)
          : "v"(u), "v"(s), "v"(rl_splat_word(0x00010001)));
  return sum;
}

/* For weights so small that two pairs' sum fits 16 bits too. They stay in memory, for want of registers. */
RL_INLINE rl_mask rl_dot_twice(rl_mask sum, rl_mask u, rl_mask next_u, const int32_t *s) {
  rl_mask pairs, next;
  __asm__("vpmaddubsw %5, %3, %1; vpmaddubsw %6, %4, %2; vpaddw %2, %1, %1; vpmaddwd %7, %1, %1; vpaddd %1, %0, %0"
          : "+v"(sum), "=&v"(pairs), "=&v"(next)
          : "v"(u), "v"(next_u), "m"(*(const rl_unaligned_words *)s), "m"(*(const rl_unaligned_words *)(s + RL_PANEL)),
            "v"(rl_splat_word(0x00010001)));
  return sum;
}

/* A block's products with nibbles fit 16 bits, so their halves are joined only at its end. */
RL_INLINE rl_mask rl_dot_nibbles(rl_mask sum, rl_mask u, rl_mask s) {
  rl_mask pairs;
  __asm__("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+v"(sum), "=&v"(pairs) : "v"(u), "v"(s));
  return sum;
}

/* The same for two sums. Zen spreads the work more evenly over its pipes if both multiply first. */
RL_INLINE void rl_dot_nibbles_abreast(rl_mask *sum, rl_mask *next_sum, rl_mask u, rl_mask next_u, rl_mask s) {
  rl_mask pairs, next;
  __asm__ volatile("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(u), "v"(s));
  __asm__ volatile("vpmaddubsw %2, %1, %0" : "=v"(next) : "v"(next_u), "v"(s));
  __asm__ volatile("vpaddw %2, %1, %0" : "=v"(*sum) : "v"(*sum), "v"(pairs));
  __asm__ volatile("vpaddw %2, %1, %0" : "=v"(*next_sum) : "v"(*next_sum), "v"(next));
}

#elif !defined(__aarch64__) /* whose own are in arm.h */

RL_INLINE rl_shorts rl_even_unsigned(rl_mask u) { return (rl_shorts)u & 255; }
RL_INLINE rl_shorts rl_odd_unsigned(rl_mask u) { return (rl_shorts)((rl_unsigned_shorts)u >> 8); }
RL_INLINE rl_shorts rl_even_signed(rl_mask s) { return (rl_shorts)((rl_unsigned_shorts)s << 8) >> 8; }
RL_INLINE rl_shorts rl_odd_signed(rl_mask s) { return (rl_shorts)s >> 8; }

#if defined(__wasm_relaxed_simd__)

/* Engines agree on its products only where the second factor is from 0 to 127. */
RL_INLINE rl_shorts rl_relaxed_pairs(rl_chars any, rl_chars small) {
  return __builtin_wasm_relaxed_dot_i8x16_i7x16_s_i16x8(any, small);
}

RL_INLINE rl_mask rl_dot_nibbles(rl_mask sum, rl_mask u, rl_mask s) {
  return (rl_mask)((rl_shorts)sum + rl_relaxed_pairs((rl_chars)s, (rl_chars)u));
}

/* The size of a block's element is small enough, so its sign goes to the weight, once that is signed.
 * A complement stands in for negating, which leaves the product short by that size. */
RL_INLINE rl_mask rl_dot_block(rl_mask sum, rl_mask u, rl_mask s) {
  rl_chars flips = (rl_chars)s < 0;
  __asm__("" : "+r"(flips)); /* or clang makes a select of these, or does them for each weight */
  flips ^= (signed char)RL_MIDDLE_OF_8_BITS;
  __asm__("" : "+r"(flips));
  rl_shorts pairs = rl_relaxed_pairs((rl_chars)u ^ flips, __builtin_wasm_abs_i8x16((rl_chars)s));
  RL_NOW(pairs); /* or it takes the dot of four, which V8 makes half as long again on AVX2 */
  return sum + __builtin_wasm_extadd_pairwise_i16x8_s_i32x4(pairs);
}

#define rl_start_of_block(steps, sizes) (((sizes) - (steps)) / 2)

#else

RL_INLINE rl_mask rl_dot_nibbles(rl_mask sum, rl_mask u, rl_mask s) {
  const rl_shorts even = rl_even_unsigned(u) * rl_even_signed(s), odd = rl_odd_unsigned(u) * rl_odd_signed(s);
  return (rl_mask)((rl_shorts)sum + even + odd);
}

#endif

RL_INLINE rl_mask rl_total_of_nibbles(rl_mask pairs) {
#if defined(__wasm_simd128__)
  return __builtin_wasm_extadd_pairwise_i16x8_s_i32x4((rl_shorts)pairs);
#else
  return (pairs >> 16) + ((rl_mask)((rl_bits)pairs << 16) >> 16);
#endif
}

RL_INLINE rl_mask rl_dot(rl_mask sum, rl_mask u, rl_mask s) {
#if defined(__wasm_simd128__)
  sum += __builtin_wasm_dot_s_i32x4_i16x8(rl_even_unsigned(u), rl_even_signed(s));
  RL_NOW(sum);
  return sum + __builtin_wasm_dot_s_i32x4_i16x8(rl_odd_unsigned(u), rl_odd_signed(s));
#else
  return sum + rl_total_of_nibbles(rl_dot_nibbles((rl_mask){0}, u, s));
#endif
}

#endif

#ifndef rl_start_of_block
#define rl_dot_block rl_dot
/* What a sum with weights of 8 bits starts from, given the totals of a block's elements and of their sizes. */
#define rl_start_of_block(steps, sizes) ((RL_DOT_SHIFT - RL_MIDDLE_OF_8_BITS) * (steps))
#endif

#ifndef rl_start_of_nibbles
/* A sum of nibbles with this total. With all of a block's products, each half still fits 16 bits. */
#define rl_start_of_nibbles(total) ((total) & 0xffff)
#endif

RL_INLINE rl_mask rl_nibbles(const int32_t *words, int half) { return rl_load_words(words) >> 4 * half & 0x0f0f0f0f; }

#if !defined(__aarch64__)
/* Gives each weight in so many blocks of a panel a byte, as those of 8 bits have. */
static __attribute__((unused)) const void *rl_unpack_int4(const void *panel, const void *scales, int64_t blocks, void *to) {
  (void)scales;
  const int32_t *const from = panel;
  RL_ROLLED for (int64_t at = 0; at < blocks * RL_BLOCK / 8 * RL_PANEL; at += RL_PANEL)
    RL_UNROLLED for (int lane = 0; lane < RL_PANEL; lane += RL_LANES)
      RL_UNROLLED for (int half = 0; half < 2; half++)
        rl_store_words((int32_t *)to + 2 * at + half * RL_PANEL + lane, rl_nibbles(from + at + lane, half));
  return to;
}
#endif

/* For floats that have no sign. Their bits are in the same order, and a NaN's come last. */
RL_INLINE rl_vector rl_larger_size(rl_vector a, rl_vector b) { return rl_select((rl_mask)a > (rl_mask)b, a, b); }
RL_INLINE rl_vector rl_add_words(rl_vector a, rl_vector b) { return (rl_vector)((rl_mask)a + (rl_mask)b); }

RL_INLINE int32_t rl_total_of_rounded(rl_vector x) { return (int16_t)RL_BITCAST(int32_t, float, rl_fold(rl_add_words, x)); }

/* Lane 0 combines the lanes that hold the first half of a block, and lane 2 the others. */
RL_INLINE rl_vector rl_fold_halves(rl_vector (*combine)(rl_vector, rl_vector), rl_vector x) {
  RL_UNROLLED for (int far = RL_LANES / 2; far > 0; far /= 2) {
    rl_vector other;
    RL_UNROLLED for (int lane = 0; lane < RL_LANES; lane++) other[lane] = x[lane ^ far];
    if (far != 2) x = combine(x, other);
  }
  return x;
}

RL_INLINE float rl_extent_of_block(const float *x) {
  rl_vector extents = rl_splat(RL_LEAST_BLOCK_RANGE);
  RL_UNROLLED for (int k = 0; k < RL_BLOCK; k += RL_LANES) {
    const rl_vector own = rl_load(x + k);
    rl_vector partner;
    RL_UNROLLED for (int lane = 0; lane < RL_LANES; lane++) partner[lane] = own[lane ^ 1];
    extents = rl_larger_size(rl_larger_size(rl_abs(own + partner), rl_abs(own)), extents);
  }
  return rl_fold(rl_larger_size, extents);
}

/* How much coarser its steps must be, for the norms of its halves. */
RL_INLINE float rl_excess_of_block(const float *x, float inverse) {
  rl_vector squares = {0};
  RL_UNROLLED for (int k = 0; k < RL_BLOCK; k += RL_LANES) {
    const rl_vector steps = rl_load(x + k) * inverse;
    squares += steps * steps;
  }
  squares = rl_fold_halves(rl_add, squares);
  const float excess = __builtin_sqrtf(squares[0] > squares[2] ? squares[0] : squares[2]) / RL_HALF_BLOCK_NORM;
  return excess > 1 ? excess : 1;
}

/* No weights of 4 bits meet a bounded block, so their word starts its two sums of 16 bits. */
RL_INLINE void rl_round_block(const float *x, float inverse, int is_bounded, int32_t *block) {
  rl_vector sums = {0}, sizes = {0};
  RL_UNROLLED for (int k = 0; k < RL_BLOCK; k += RL_LANES) {
    const rl_vector scaled = rl_load(x + k) * inverse, shifted = scaled + RL_ROUNDER;
    *(rl_bytes *)((char *)block + k) = rl_low_bytes((rl_mask)shifted);
    sums = rl_add_words(sums, shifted), sizes = rl_add_words(sizes, rl_abs(shifted - RL_ROUNDER) + RL_ROUNDER);
  }
  const rl_bits halves = (rl_bits)rl_fold_halves(rl_add_words, sums);
  const int32_t steps = (int16_t)(halves[0] + halves[2]);
  const uint32_t starts = (uint16_t)(halves[0] * -RL_MIDDLE_OF_8_BITS) | halves[2] * -RL_MIDDLE_OF_8_BITS << 16;
  block[RL_BLOCK_OFFSET_4] = is_bounded ? starts : rl_start_of_nibbles(-RL_MIDDLE_OF_4_BITS * steps);
  block[RL_BLOCK_OFFSET_8] = rl_start_of_block(steps, rl_total_of_rounded(sizes));
}

/* Each of a block's passes waits long for the last, so several blocks take each pass in turn. */
static __attribute__((unused, noinline)) void rl_quantize_blocks(const float *from, int64_t count, int is_bounded, int32_t *to) {
  enum { GROUP = 16 };
  RL_ROLLED for (; count > 0; count -= GROUP, from += GROUP * RL_BLOCK, to += GROUP * RL_BLOCK_WORDS) {
    const int64_t own = rl_min(count, GROUP);
    float extents[GROUP], inverses[GROUP];
    RL_ROLLED for (int64_t n = 0; n < own; n++) inverses[n] = RL_BLOCK_STEPS / (extents[n] = rl_extent_of_block(from + n * RL_BLOCK));
    RL_ROLLED for (int64_t n = 0; is_bounded && n < own; n++)
      inverses[n] = RL_BLOCK_STEPS / (extents[n] *= rl_excess_of_block(from + n * RL_BLOCK, inverses[n]));
    RL_ROLLED for (int64_t n = 0; n < own; n++) {
      rl_round_block(from + n * RL_BLOCK, inverses[n], is_bounded, to + n * RL_BLOCK_WORDS);
      to[n * RL_BLOCK_WORDS + RL_BLOCK_SCALE] = RL_BITCAST(int32_t, float, extents[n] / RL_BLOCK_STEPS);
    }
  }
}
