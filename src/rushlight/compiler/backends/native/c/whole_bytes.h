/* Dot products with weights that use a byte's whole range. schedules/whole_bytes.py says how. */

typedef struct rl_split {
  rl_mask sizes;
  rl_mask flips; /* make an unsigned byte signed, and complement it beside a negative weight */
} rl_split;

#if RL_LANES == 8 /* A tile fills the registers, so the constants stay in memory. */

#define RL_EACH_LANE(x) {x, x, x, x, x, x, x, x}
static const rl_mask RL_SPLIT_CONSTANTS[] = {RL_EACH_LANE(-1), RL_EACH_LANE(0x7f7f7f7f), RL_EACH_LANE(0x00010001)};

RL_INLINE rl_split rl_split_weights(const int32_t *words) {
  rl_split split = {.flips = rl_load_words(words)};
  __asm__ volatile("vpabsb %1, %0; vpcmpgtb %2, %1, %1; vpxor %3, %1, %1"
                   : "=&x"(split.sizes), "+x"(split.flips)
                   : "m"(RL_SPLIT_CONSTANTS[0]), "m"(RL_SPLIT_CONSTANTS[1]));
  return split;
}

RL_INLINE rl_mask rl_dot_split(rl_mask sum, rl_mask u, rl_split s) {
  rl_mask pairs;
  __asm__ volatile("vpxor %2, %3, %1; vpmaddubsw %1, %4, %1; vpmaddwd %5, %1, %1; vpaddd %1, %0, %0"
                   : "+x"(sum), "=&x"(pairs)
                   : "x"(u), "x"(s.flips), "x"(s.sizes), "m"(RL_SPLIT_CONSTANTS[2]));
  return sum;
}

#else

RL_INLINE rl_split rl_split_weights(const int32_t *words) {
  typedef unsigned char wrapping __attribute__((vector_size(RL_LANES * 4)));
  const wrapping weights = (wrapping)rl_load_words(words), signs = (wrapping)((rl_chars)weights < 0);
  return (rl_split){(rl_mask)((weights ^ signs) - signs), (rl_mask)(signs ^ 0x80)};
}

RL_INLINE rl_mask rl_dot_split(rl_mask sum, rl_mask u, rl_split s) { return rl_dot(sum, s.sizes, u ^ s.flips); }

#endif
