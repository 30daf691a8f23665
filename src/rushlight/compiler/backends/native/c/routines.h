/* The parts of built-in kernels that no model's own code has. */

#define RL_APART __attribute__((noinline))

/* Compiles a function for size. It then unrolls only the loops that say so. */
#define RL_SMALL __attribute__((cold))

/* For what runs at most once in a step, and has no long loop. */
#if defined(__clang__)
#define RL_SMALLEST __attribute__((cold, minsize))
#else
#define RL_SMALLEST RL_SMALL
#endif

/* Otherwise the compiler works out each pixel's place beforehand, and keeps them all on the stack. */
#define RL_NEXT_PIXEL(place, by, step) \
  place += (__typeof__(place))((by) * (step)); \
  __asm__("" : "+r"(place))

RL_INLINE const void *rl_weights_at(const rl_product *product, int64_t offset) {
  return (const char *)product->right + (offset << (2 - product->is_half));
}

/* Any vector here may be partial, so the code for that must be short. */
#if RL_LANES == 8
RL_INLINE rl_vector rl_load_briefly(const float *from, int64_t count) {
  return __builtin_ia32_maskloadps256((const rl_vector *)from, rl_first_lanes(count));
}

RL_INLINE void rl_store_briefly(float *to, rl_vector x, int64_t count) {
  if (__builtin_expect(count == RL_LANES, 1)) rl_store(to, x); /* AMD's masked ones are slow */
  else __builtin_ia32_maskstoreps256((rl_vector *)to, rl_first_lanes(count), x);
}
#elif RL_LANES == 4 && defined(__x86_64__)
/* It spares the caller's registers, or whole vectors would pay for the call. */
static RL_APART RL_SMALL __attribute__((preserve_all, unused)) void rl_copy_few(float *to, const float *from,
                                                                                int64_t count) {
  for (int lane = 0; lane < RL_LANES - 1; lane++)
    if (lane < count) to[lane] = from[lane];
}

RL_INLINE rl_vector rl_load_briefly(const float *from, int64_t count) {
  if (__builtin_expect(count == RL_LANES, 1)) return rl_load(from);
  rl_vector x = {0};
  rl_copy_few((float *)&x, from, count);
  return x;
}

RL_INLINE void rl_store_briefly(float *to, rl_vector x, int64_t count) {
  if (__builtin_expect(count == RL_LANES, 1)) rl_store(to, x);
  else rl_copy_few(to, (const float *)(rl_vector[]){x}, count);
}
#else
#define rl_load_briefly rl_load_partial
#define rl_store_briefly rl_store_partial
#endif

/* Does a tile that has no code as two: narrower ones, or at a width that is always kept, shorter. */
static RL_APART RL_SMALL __attribute__((unused)) void rl_split_tile(
    const rl_tile_work *work, int64_t rows, int64_t vectors, rl_tiles *tiles, int64_t most_vectors,
    int64_t weight_bytes, int is_strided) {
  rl_tile_work rest = *work;
  if (vectors == 1 || vectors == most_vectors) {
    rest.rows += rows / 2, rest.sums += rows / 2 * most_vectors * RL_LANES;
    tiles(work, rows / 2, vectors);
    tiles(&rest, rows - rows / 2, vectors);
    return;
  }
  const int64_t done = (vectors - 1) * RL_LANES, panels = is_strided ? 0 : done / RL_PANEL;
  const int64_t lane = done - panels * RL_PANEL;
  rest.columns = (const char *)work->columns + (panels * work->panel_stride + lane) * weight_bytes;
  if (work->scales) rest.scales += panels * (work->panel_stride / 4) + lane;
  rest.sums += done;
  tiles(work, rows, vectors - 1);
  tiles(&rest, rows, 1);
}

/* Integers are mostly small and not negative, and then doubles divide them exactly. Says if so. */
RL_INLINE int rl_divide_by_step(int64_t *to, const int64_t *a, const int64_t *b, int64_t b_step,
                                int64_t count, int gives_rest) {
  uint64_t bits = 0;
#pragma clang loop interleave(disable) unroll(disable)
  for (int64_t n = 0; n < count; n++) bits |= (uint64_t)(a[n] | b[n * b_step] | (b[n * b_step] - 1));
  if (bits >> 31) return 0;
#pragma clang loop vectorize(assume_safety) vectorize_width(8) interleave_count(1) unroll(disable)
  for (int64_t n = 0; n < count; n++) {
    const int32_t top = (int32_t)a[n], bottom = (int32_t)b[n * b_step];
    const int32_t quotient = (int32_t)((double)top / bottom);
    to[n] = gives_rest ? top - quotient * bottom : quotient;
  }
  return 1;
}

static RL_APART __attribute__((unused)) int rl_divide_naturals(int64_t *to, const int64_t *a, const int64_t *b,
                                                               int64_t b_step, int64_t count, int gives_rest) {
  return b_step ? rl_divide_by_step(to, a, b, 1, count, gives_rest) : rl_divide_by_step(to, a, b, 0, count, gives_rest);
}

/* Likewise, floats that become integers mostly fit 32 bits, for which every level has vectors. */
RL_INLINE int rl_truncate_small(int64_t *to, const float *from, int64_t count) {
  int32_t is_large = 0;
#pragma clang loop vectorize_width(8) interleave_count(1) unroll(disable)
  for (int64_t n = 0; n < count; n++) is_large |= !(__builtin_fabsf(from[n]) < 0x1p31f);
  if (is_large) return 0;
#pragma clang loop vectorize(assume_safety) vectorize_width(8) interleave_count(1) unroll(disable)
  for (int64_t n = 0; n < count; n++) to[n] = (int32_t)from[n];
  return 1;
}

/* It may read to the end of a row's last vector. */
RL_INLINE void rl_fold_rows_by(rl_vector (*combine)(rl_vector, rl_vector), float identity, float *totals,
                               rl_view terms, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; row++) {
    const float *const line = (const float *)(terms.data + row * terms.stride);
    rl_vector even = rl_splat(identity), odd = even;
    int64_t n = 0;
#pragma clang loop unroll(disable)
    for (; n + 2 * RL_LANES <= columns; n += 2 * RL_LANES)
      even = combine(even, rl_load(line + n)), odd = combine(odd, rl_load(line + n + RL_LANES));
#pragma clang loop unroll(disable)
    for (; n < columns; n += RL_LANES)
      even = combine(even, rl_select(rl_first_lanes(columns - n), rl_load(line + n), rl_splat(identity)));
    totals[row] = combine(rl_splat(totals[row]), rl_splat(rl_fold(combine, combine(even, odd))))[0];
  }
}

/* In squares, of which the last overlaps the one before it. */
static __attribute__((unused)) int rl_transpose_all(const float *from, int64_t from_step, float *to,
                                                    int64_t to_step, int64_t rows, int64_t columns) {
  if (rows < RL_LANES || columns < RL_LANES) return 0;
  for (int64_t down = 0; down < rows; down += RL_LANES) {
    for (int64_t along = 0; along < columns; along += RL_LANES) {
      const int64_t top = rl_min(down, rows - RL_LANES), left = rl_min(along, columns - RL_LANES);
      rl_transpose(from + top * from_step + left, from_step, to + left * to_step + top, to_step);
    }
  }
  return 1;
}

/* Whether the same halves of every two rows of these panels have positive and negative bytes that each total at most this. */
static __attribute__((unused)) int rl_has_small_quads(const int32_t *words, int64_t pairs, int16_t most) {
#define RL_SIZE_OF(x) (((x) ^ (x) >> 15) - ((x) >> 15))
  rl_shorts room = {0};
  for (; pairs > 0; pairs--, words += 2 * RL_PANEL) {
    RL_ROLLED for (int lane = 0; lane < RL_PANEL; lane += RL_LANES) {
      rl_shorts total = {0}, size = {0};
      RL_UNROLLED for (int n = 0; n < 4; n++) {
        const rl_unsigned_shorts halves = (rl_unsigned_shorts)rl_load_words(words + n / 2 * RL_PANEL + lane);
        const rl_shorts member = (rl_shorts)(halves << n % 2 * 8) >> 8;
        total += member, size += RL_SIZE_OF(member);
      }
      room |= (int16_t)(2 * most) - size - RL_SIZE_OF(total);
    }
  }
  const rl_shorts is_short = room >> 15;
  return !__builtin_memcmp(&is_short, &(rl_shorts){0}, sizeof is_short);
}
