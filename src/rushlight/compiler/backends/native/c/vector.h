/* Vectors of RL_LANES floats, on the vector extensions that clang and GCC share. */

typedef float rl_vector __attribute__((vector_size(RL_LANES * 4)));
typedef int32_t rl_mask __attribute__((vector_size(RL_LANES * 4))); /* each lane is 0 or -1 */
typedef uint32_t rl_bits __attribute__((vector_size(RL_LANES * 4)));
typedef float rl_unaligned __attribute__((vector_size(RL_LANES * 4), aligned(4), may_alias));
typedef uint8_t rl_bytes __attribute__((vector_size(RL_LANES), aligned(1), may_alias));

#define RL_ALIGNED __attribute__((aligned(RL_ALIGNMENT)))
#define RL_UNROLLED _Pragma("GCC unroll 16")
#define RL_ROLLED _Pragma("GCC unroll 1")
#define RL_INFINITY __builtin_inff()

/* For wasm, clang puts off each sum until it is used, so all its terms wait in registers. */
#define RL_NOW(value) __asm__ volatile("" : "+r"(value))

#if defined(__wasm__)
#define __builtin_prefetch(...) (void)0 /* clang drops it too late to drop the loops round it */
#endif

RL_INLINE rl_vector rl_splat(float x) { return x - (rl_vector){0}; }
RL_INLINE rl_mask rl_splat_mask(int x) { return (rl_mask){0} - x; }

RL_INLINE rl_mask rl_lane_numbers(void) {
  rl_mask numbers;
  RL_UNROLLED for (int lane = 0; lane < RL_LANES; lane++) numbers[lane] = lane;
  return numbers;
}

RL_INLINE rl_mask rl_first_lanes(int64_t count) { return rl_lane_numbers() < (int32_t)count; }

/* In each lane, a number with the sign of first + lane * step. */
RL_INLINE rl_mask rl_ramp(int64_t first, int32_t step) {
  return rl_lane_numbers() * step + (int32_t)rl_max(rl_min(first, 1 << 30), -(1 << 30));
}

RL_INLINE rl_vector rl_select(rl_mask mask, rl_vector a, rl_vector b) {
  return (rl_vector)((mask & (rl_mask)a) | (~mask & (rl_mask)b));
}

RL_INLINE rl_vector rl_load(const float *from) { return *(const rl_unaligned *)from; }
RL_INLINE void rl_store(float *to, rl_vector x) { *(rl_unaligned *)to = x; }

RL_INLINE rl_mask rl_load_mask(const uint8_t *from) {
  return __builtin_convertvector(*(const rl_bytes *)from, rl_mask) != 0;
}

RL_INLINE rl_vector rl_load_half(const rl_half *from) {
#if defined(__F16C__) || defined(__aarch64__)
  typedef _Float16 halves __attribute__((vector_size(RL_LANES * 2), aligned(2), may_alias));
  return __builtin_convertvector(*(const halves *)from, rl_vector);
#else
  typedef int16_t halves __attribute__((vector_size(RL_LANES * 2), aligned(2), may_alias));
  const rl_bits bits = (rl_bits)__builtin_convertvector(*(const halves *)from, rl_mask) << 13;
  const rl_mask all_ones = ((bits & 0x0f800000) == 0x0f800000) & 0x7f800000;
  return (rl_vector)((rl_mask)((rl_vector)(bits & 0x8fffffff) * 0x1p112f) | all_ones);
#endif
}

RL_INLINE void rl_store_half(rl_half *to, rl_vector x) {
#if defined(__F16C__) || defined(__aarch64__)
  typedef _Float16 halves __attribute__((vector_size(RL_LANES * 2), aligned(2), may_alias));
  *(halves *)to = __builtin_convertvector(x, halves);
#else
  for (int lane = 0; lane < RL_LANES; lane++) to[lane] = rl_narrow(x[lane]);
#endif
}

RL_INLINE void rl_store_half_partial(rl_half *to, rl_vector x, int64_t count) {
  if (count == RL_LANES) rl_store_half(to, x);
  else for (int lane = 0; lane < count; lane++) to[lane] = rl_narrow(x[lane]);
}

RL_INLINE rl_vector rl_load_weights(const void *panel, int is_half, int64_t offset) {
  return is_half ? rl_load_half((const rl_half *)panel + offset) : rl_load((const float *)panel + offset);
}

/* Gives a copy in floats of so many rows of a panel. */
static __attribute__((unused)) const void *rl_widen_panel(const void *from, int64_t rows, float *to) {
  RL_ROLLED for (int64_t at = 0; at < rows * RL_PANEL; at += RL_PANEL)
    RL_UNROLLED for (int lane = 0; lane < RL_PANEL; lane += RL_LANES) rl_store(to + at + lane, rl_load_weights(from, 1, at + lane));
  return to;
}

/* The partial forms touch only the first `count` lanes' memory, and load zeros in the rest. */
RL_INLINE rl_vector rl_load_partial(const float *from, int64_t count) {
  rl_vector x = {0};
#if defined(__AVX512F__)
  return __builtin_ia32_loadups512_mask(from, x, (1u << count) - 1);
#else
  if (count == RL_LANES) return rl_load(from);
#if RL_LANES == 8
  x = __builtin_ia32_maskloadps256((const rl_vector *)from, rl_first_lanes(count));
#else
  for (int lane = 0; lane < RL_LANES - 1; lane++)
    if (lane < count) x[lane] = from[lane];
#endif
  return x;
#endif
}

RL_INLINE void rl_store_partial(float *to, rl_vector x, int64_t count) {
#if defined(__AVX512F__)
  __builtin_ia32_storeups512_mask(to, x, (1u << count) - 1);
#else
  if (count == RL_LANES) {
    rl_store(to, x);
    return;
  }
  for (int lane = 0; lane < RL_LANES - 1; lane++)
    if (lane < count) to[lane] = x[lane];
#endif
}

RL_INLINE rl_mask rl_load_mask_partial(const uint8_t *from, int64_t count) {
  if (count == RL_LANES) return rl_load_mask(from);
  uint8_t bytes[RL_LANES] = {0};
  for (int lane = 0; lane < count; lane++) bytes[lane] = from[lane];
  return rl_load_mask(bytes);
}

/* Bytes that stand for floats. In a vector they are whole floats from 0 to 255. */

RL_INLINE rl_bytes rl_low_bytes(rl_mask words) { return __builtin_convertvector(words, rl_bytes); }

RL_INLINE rl_vector rl_codes(rl_vector value, rl_vector inverse, rl_vector zero_point) {
  const rl_vector steps = value * inverse, low = rl_select(steps > -zero_point, steps, -zero_point);
  const rl_vector shifted = rl_select(low < 255 - zero_point, low, 255 - zero_point) + RL_ROUNDER;
  return shifted - (RL_ROUNDER - zero_point);
}

RL_INLINE rl_vector rl_load_bytes(const uint8_t *from) {
  return __builtin_convertvector(__builtin_convertvector(*(const rl_bytes *)from, rl_mask), rl_vector);
}

RL_INLINE rl_bytes rl_encoded(rl_vector value, rl_vector inverse, rl_vector zero_point) {
#if RL_LANES == 8 /* Packing clamps from below, and a NaN converts to the least integer. */
  typedef int32_t words __attribute__((vector_size(16)));
  const rl_vector steps = value * inverse, high = 255 - zero_point;
  const rl_mask all = __builtin_ia32_cvtps2dq256(rl_select(steps > high, high, steps)) + __builtin_convertvector(zero_point, rl_mask);
  const __auto_type shorts = __builtin_ia32_packssdw128((words){all[0], all[1], all[2], all[3]}, (words){all[4], all[5], all[6], all[7]});
  return RL_BITCAST(rl_bytes, words, (words)__builtin_ia32_packuswb128(shorts, shorts));
#else
  return rl_low_bytes(__builtin_convertvector(rl_codes(value, inverse, zero_point), rl_mask));
#endif
}

RL_INLINE void rl_store_bytes(uint8_t *to, rl_bytes codes) { *(rl_bytes *)to = codes; }

RL_INLINE rl_vector rl_load_bytes_partial(const uint8_t *from, int64_t count) {
  if (count == RL_LANES) return rl_load_bytes(from);
  uint8_t bytes[RL_LANES] = {0};
  for (int lane = 0; lane < count; lane++) bytes[lane] = from[lane];
  return rl_load_bytes(bytes);
}

RL_INLINE void rl_store_bytes_partial(uint8_t *to, rl_bytes codes, int64_t count) {
  if (count == RL_LANES) rl_store_bytes(to, codes);
  else for (int lane = 0; lane < count; lane++) to[lane] = codes[lane];
}

/* As in ATen, a NaN on either side wins. */
RL_INLINE rl_vector rl_maximum(rl_vector a, rl_vector b) { return rl_select((a > b) | (a != a), a, b); }
RL_INLINE rl_vector rl_minimum(rl_vector a, rl_vector b) { return rl_select((a < b) | (a != a), a, b); }
RL_INLINE rl_vector rl_add(rl_vector a, rl_vector b) { return a + b; }
RL_INLINE rl_vector rl_multiply(rl_vector a, rl_vector b) { return a * b; }
RL_INLINE rl_vector rl_abs(rl_vector x) { return (rl_vector)((rl_mask)x & 0x7fffffff); }

RL_INLINE rl_vector rl_clamp(rl_vector x, float low, float high) {
  x = rl_select(x < low, rl_splat(low), x);
  return rl_select(x > high, rl_splat(high), x);
}

/* Combines all lanes, by halves. */
RL_INLINE float rl_fold(rl_vector (*combine)(rl_vector, rl_vector), rl_vector x) {
  RL_UNROLLED for (int half = RL_LANES / 2; half > 0; half /= 2) {
    rl_vector upper;
    RL_UNROLLED for (int lane = 0; lane < RL_LANES; lane++) upper[lane] = x[lane ^ half];
    x = combine(x, upper);
  }
  return x[0];
}

/* A square of RL_LANES vectors. Each round interleaves its upper half with its lower. */
static void rl_transpose(const float *from, int64_t from_stride, float *to, int64_t to_stride) {
  rl_vector rows[RL_LANES], next[RL_LANES];
  RL_UNROLLED for (int row = 0; row < RL_LANES; row++) rows[row] = rl_load(from + row * from_stride);
#pragma GCC unroll 1 /* merged, the rounds take three times the shuffles */
  for (int round = 1; round < RL_LANES; round *= 2) {
    RL_UNROLLED for (int row = 0; row < RL_LANES; row++)
      RL_UNROLLED for (int lane = 0; lane < RL_LANES; lane++)
        next[row][lane] = rows[(lane % 2 * RL_LANES + row) / 2][(row % 2 * RL_LANES + lane) / 2];
    RL_UNROLLED for (int row = 0; row < RL_LANES; row++) rows[row] = next[row];
  }
  RL_UNROLLED for (int row = 0; row < RL_LANES; row++) rl_store(to + row * to_stride, rows[row]);
}

RL_INLINE rl_vector rl_sqrt(rl_vector x) {
#if defined(__clang__) && __has_builtin(__builtin_elementwise_sqrt)
  return __builtin_elementwise_sqrt(x);
#else
  for (int lane = 0; lane < RL_LANES; lane++) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
#endif
}

/* The polynomials below are minimax fits. Each function is within 4e-7 of the true value,
 * relatively, and passes NaN through. */

RL_INLINE rl_vector rl_power_of_two(rl_mask n) { return (rl_vector)((n + 127) << 23); }

RL_INLINE rl_vector rl_exp(rl_vector x) {
  x = rl_clamp(x, -104.0f, 89.0f);
  const rl_vector rounder = rl_splat(RL_ROUNDER), shifted = x * 1.44269504f + rounder;
  const rl_vector whole = shifted - rounder;
  const rl_vector r = x - whole * 0.693145751953125f - whole * 1.42860682e-6f;
  const rl_vector high = (r * 0.00138145594f + 0.00836873597f) * r + 0.0416683899f;
  const rl_vector m = (((high * r + 0.166665205f) * r + 0.499999934f) * r + 1.0f) * r + 1.0f;
  const rl_mask n = (rl_mask)shifted - (rl_mask)rounder;
  return m * rl_power_of_two(n >> 1) * rl_power_of_two(n - (n >> 1));
}

/* exp(x) for x <= 0, within 2e-7 absolutely, which is all that a softmax needs.
 * It gives zero for what is too small to matter there, as subnormals are slow. */
RL_INLINE rl_vector rl_exp_weight(rl_vector x) {
  const rl_vector rounder = rl_splat(RL_ROUNDER + 127), shifted = x * 1.44269504f + rounder;
  const rl_vector r = x * 1.44269504f - (shifted - rounder);
  const rl_vector high = (r * 0.00132647273f + 0.00967151279f) * r + 0.0555073374f;
  const rl_vector m = ((high * r + 0.240222421f) * r + 0.693146978f) * r + 1.0f;
  return rl_select(x < -60.0f, rl_splat(0), m * (rl_vector)((rl_bits)shifted << 23));
}

/* 1 + exp(-x). Beside the 1, a tiny power need not be right, so one factor scales the polynomial. */
RL_INLINE rl_vector rl_inverse_sigmoid(rl_vector x) {
  x = rl_clamp(x, -89.0f, 40.0f);
  const rl_vector rounder = rl_splat(RL_ROUNDER + 127), shifted = rounder - x * 1.44269504f;
  const rl_vector whole = shifted - rounder;
  const rl_vector r = x + whole * 0.693145751953125f + whole * 1.42860682e-6f;
  const rl_vector high = (r * -0.00829031318f + 0.0418979377f) * r - 0.166676357f;
  const rl_vector m = ((high * r + 0.499991506f) * r - 0.999999702f) * r + 1.0f;
  return m * (rl_vector)((rl_bits)shifted << 23) + 1.0f;
}

RL_INLINE rl_vector rl_sigmoid(rl_vector x) { return 1.0f / rl_inverse_sigmoid(x); }
RL_INLINE rl_vector rl_silu(rl_vector x) { return x / rl_inverse_sigmoid(x); }

/* An odd function's value, or exactly 1 or -1 where x is beyond `edge`. */
RL_INLINE rl_vector rl_saturate(rl_vector x, float edge, rl_vector value) {
  const rl_vector unit = (rl_vector)(((rl_mask)x & ~0x7fffffff) | 0x3f800000);
  return rl_select(rl_abs(x) > edge, unit, rl_clamp(value, -1.0f, 1.0f));
}

RL_INLINE rl_vector rl_tanh(rl_vector x) {
  const rl_vector s = x * x;
  const rl_vector p = ((s * 1.33191298e-8f + 2.05835277e-5f) * s + 0.00349403755f) * s + 0.133797213f;
  const rl_vector q = ((s * 7.76204445e-7f + 3.28309776e-4f) * s + 0.025871085f) * s + 0.467130363f;
  return rl_saturate(x, 9.0f, x * (p * s + 1.0f) / (q * s + 1.0f));
}

RL_INLINE rl_vector rl_erf(rl_vector x) {
  const rl_vector s = x * x;
  const rl_vector p = ((s * 2.05008746e-6f + 2.84883223e-4f) * s + 0.00376563054f) * s + 0.0527487658f;
  const rl_vector q = ((s * 3.80917409e-5f + 0.00116253912f) * s + 0.0149692437f) * s + 0.114109233f;
  const rl_vector above = (p * s + 0.190406755f) * s + 1.12837911f;
  const rl_vector below = (q * s + 0.502076328f) * s + 1.0f;
  return rl_saturate(x, 3.92f, x * above / below);
}

/* rl_erf's fraction, rescaled. Past 5.54 it stays as it is, so x takes the gate beyond 0 or 1. */
RL_INLINE rl_vector rl_gelu(rl_vector x) {
  const rl_vector square = x * x, s = rl_select(square < 30.73f, square, rl_splat(30.73f));
  const rl_vector p = ((s * 2.26504804e-8f + 6.29508934e-6f) * s + 0.000166418931f) * s + 0.00466237625f;
  const rl_vector q = ((s * 1.1903669e-6f + 7.2658695e-5f) * s + 0.00187115546f) * s + 0.0285273083f;
  const rl_vector above = (p * s + 0.0336594769f) * s + 0.39894226f;
  const rl_vector below = (q * s + 0.251038164f) * s + 1.0f;
  return x * rl_clamp(x * above / below + 0.5f, 0.0f, 1.0f);
}
