/* What generated kernels need on single numbers. */

typedef uint16_t rl_half;

#define RL_BITCAST(to, from, value) (((union { from source; to result; }){value}).result)

/* Python's %, but 0 for a divisor of 0. */
RL_INLINE int64_t rl_modulo(int64_t a, int64_t b) { return b ? a - rl_floor_divide(a, b) * b : 0; }

RL_INLINE int64_t rl_power(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 ? 1 : base != -1 ? 0 : exponent & 1 ? -1 : 1;
  int64_t result = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) result *= base;
  return result;
}

/* Half precision by bits, as not every level has instructions for it. */
RL_INLINE float rl_widen(rl_half half) {
  const uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = (uint32_t)(half & 0x7fff) << 13;
  const float rebiased = RL_BITCAST(float, uint32_t, rest) * 0x1p112f;
  const uint32_t all_ones = rest >= 0x0f800000 ? 0x7f800000 : 0;
  return RL_BITCAST(float, uint32_t, RL_BITCAST(uint32_t, float, rebiased) | all_ones | sign);
}

RL_INLINE rl_half rl_narrow(float value) {
  const uint32_t bits = RL_BITCAST(uint32_t, float, value), size = bits & 0x7fffffff;
  const uint32_t sign = bits >> 16 & 0x8000;
  if (size >= 0x47800000) return sign | (size > 0x7f800000 ? 0x7e00 : 0x7c00);
  if (size < 0x38800000) { /* subnormal: adding 0.5 rounds to its last place */
    const float shifted = RL_BITCAST(float, uint32_t, size) + 0.5f;
    return sign | (RL_BITCAST(uint32_t, float, shifted) - 0x3f000000);
  }
  return sign | (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
}

RL_INLINE float rl_round_to_bfloat16(float value) {
  const uint32_t bits = RL_BITCAST(uint32_t, float, value);
  const uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
  return value != value ? value : RL_BITCAST(float, uint32_t, rounded);
}

/* Adding this rounds a small float to a whole number, which is then in its low bits. */
#define RL_ROUNDER 0x1.8p23f

RL_INLINE uint8_t rl_encode(float value, float inverse, float zero_point) {
  const float steps = value * inverse, low = steps > -zero_point ? steps : -zero_point;
  return (steps > 255 - zero_point ? 255 - zero_point : low) + RL_ROUNDER - RL_ROUNDER + zero_point;
}

RL_INLINE float rl_decode(uint8_t byte, float scale, float zero_point) { return (byte - zero_point) * scale; }

RL_INLINE int32_t rl_load_word(const uint8_t *from) {
  int32_t word;
  __builtin_memcpy(&word, from, sizeof word);
  return word;
}

/* The value that the SplitMix64 generator gives at a position of its sequence. */
RL_INLINE uint64_t rl_hash(uint64_t seed, uint64_t position) {
  uint64_t z = seed + (position + 1) * RL_HASH_STEP;
  z = (z ^ z >> 30) * RL_HASH_FIRST_FACTOR;
  z = (z ^ z >> 27) * RL_HASH_SECOND_FACTOR;
  return z ^ z >> 31;
}
