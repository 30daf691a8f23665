/* Winograd's F(4x4, 3x3) on bytes, exactly. It evaluates at 0, +-1, +-2 and infinity.
 *
 * A transformed patch stays within 68 * 255 and a transformed filter within 49 * 128, so both fit 16 bits. The
 * fractions are left to the last transform, which therefore gives a multiple of each sum, modulo 2^32. */

typedef uint8_t rl_twice_the_bytes __attribute__((vector_size(RL_LANES * 2), aligned(1), may_alias));

/* Of each four channels, the even ones share a word and the odd ones the next, as a filter's most cheaply do. */
RL_INLINE rl_shorts rl_load_channels(const uint8_t *from) {
  const rl_shorts plain = __builtin_convertvector(*(const rl_twice_the_bytes *)from, rl_shorts);
#define RL_FOUR(n) n, n + 2, n + 1, n + 3
#define RL_SIXTEEN(n) RL_FOUR(n), RL_FOUR(n + 4), RL_FOUR(n + 8), RL_FOUR(n + 12)
#if RL_LANES == 8
  return __builtin_shufflevector(plain, plain, RL_SIXTEEN(0));
#else
  return __builtin_shufflevector(plain, plain, RL_SIXTEEN(0), RL_SIXTEEN(16));
#endif
}

RL_INLINE void rl_spread_shorts(const rl_shorts *d, int step, rl_shorts *out) {
  const rl_shorts even_1 = d[4 * step] - 4 * d[2 * step], odd_1 = d[3 * step] - 4 * d[step];
  const rl_shorts even_2 = d[4 * step] - d[2 * step], odd_2 = 2 * (d[3 * step] - d[step]);
  out[0] = 4 * (d[0] - d[2 * step]) + even_2;
  out[1] = even_1 + odd_1, out[2] = even_1 - odd_1;
  out[3] = even_2 + odd_2, out[4] = even_2 - odd_2;
  out[5] = d[5 * step] - d[3 * step] - 2 * odd_2;
}

/* At least a vector of a patch's channels, to 36 places that lie `stride` words apart. */
static void rl_byte_winograd_patch(const uint8_t *const *pixels, int64_t first, int64_t stop, int64_t channels,
                                   int32_t *to, int64_t stride) {
  /* The next patch's pixels may be in another core's cache. */
  RL_ROLLED for (int y = 0; y < 6; y++)
    RL_UNROLLED for (int x = 2; x < 6; x++) __builtin_prefetch(pixels[6 * y + x] + 4 * channels + first);
  RL_ROLLED for (int64_t next = first; next < stop; next += 2 * RL_LANES) {
    const int64_t channel = rl_min(next, stop - 2 * RL_LANES);
    rl_shorts line[6], across[36];
    RL_ROLLED for (int y = 0; y < 6; y++) {
      RL_UNROLLED for (int x = 0; x < 6; x++) line[x] = rl_load_channels(pixels[6 * y + x] + channel);
      rl_spread_shorts(line, 1, across + 6 * y);
    }
    RL_ROLLED for (int x = 0; x < 6; x++) {
      rl_spread_shorts(across + x, 6, line);
      RL_UNROLLED for (int y = 0; y < 6; y++) rl_store_words(to + (6 * y + x) * stride + (channel - first) / 2, (rl_mask)line[y]);
    }
  }
}

RL_INLINE void rl_spread_taps(const rl_shorts *g, rl_shorts *out) {
  const rl_shorts even_1 = g[0] + g[2], even_2 = g[0] + 4 * g[2], odd_2 = 2 * g[1];
  out[0] = g[0], out[5] = g[2];
  out[1] = even_1 + g[1], out[2] = even_1 - g[1];
  out[3] = even_2 + odd_2, out[4] = even_2 - odd_2;
}

/* So many rows of a panel's filters, to twice as many rows of 36 panels that lie RL_POINT_WORDS apart. */
static void rl_byte_winograd_filters(const int32_t *panel, int64_t tap_stride, int64_t rows, int32_t *to) {
  RL_ROLLED for (int64_t at = 0; at < rows * RL_PANEL; at += RL_LANES)
    RL_UNROLLED for (int is_odd = 0; is_odd < 2; is_odd++) {
      rl_shorts taps[3], down[3][6], line[6];
      RL_UNROLLED for (int x = 0; x < 3; x++) {
        RL_UNROLLED for (int y = 0; y < 3; y++) {
          const rl_unsigned_shorts both = (rl_unsigned_shorts)rl_load_words(panel + (3 * y + x) * tap_stride + at);
          taps[y] = (rl_shorts)(is_odd ? both : both << 8) >> 8;
        }
        rl_spread_taps(taps, down[x]);
      }
      int32_t *const first = to + at + (at & -RL_PANEL) + is_odd * RL_PANEL;
      RL_UNROLLED for (int y = 0; y < 6; y++) {
        rl_spread_taps((rl_shorts[]){down[0][y], down[1][y], down[2][y]}, line);
        RL_UNROLLED for (int x = 0; x < 6; x++) rl_store_words(first + (6 * y + x) * RL_POINT_WORDS, (rl_mask)line[x]);
      }
      RL_IN_ORDER;
    }
}

/* Each lane adds two products of 16-bit numbers, and wraps. */
RL_INLINE void rl_dot_shorts(rl_mask *sums, rl_mask a, const rl_mask *b, int vectors) {
#if defined(RL_VNNI)
  RL_UNROLLED for (int v = 0; v < vectors; v++) __asm__(RL_VNNI "vpdpwssd %2, %1, %0" : "+v"(sums[v]) : "v"(a), "v"(b[v]));
#else
  rl_mask pairs[RL_TILE_VECTORS];
  RL_UNROLLED for (int v = 0; v < vectors; v++) __asm__ volatile("vpmaddwd %2, %1, %0" : "=v"(pairs[v]) : "v"(a), "v"(b[v]));
  RL_UNROLLED for (int v = 0; v < vectors; v++) __asm__ volatile("vpaddd %1, %0, %0" : "+v"(sums[v]) : "v"(pairs[v]));
#endif
}

/* A tile of patches times a chunk of filters, at one point. Its depth is even, and small beside
 * a product's, so it does without the pointers and prefetches that make those tiles slow to start. */
RL_INLINE void rl_multiply_point(int rows, int vectors, const int32_t *patches, const int32_t *filters,
                                 int64_t depth, int is_continued, float *sums) {
  rl_mask s[RL_TILE_ROWS][RL_TILE_VECTORS] = {0}, b[RL_TILE_VECTORS];
#define RL_EACH_SUM RL_UNROLLED for (int r = 0; r < rows; r++) RL_UNROLLED for (int v = 0; v < vectors; v++)
  if (is_continued) RL_EACH_SUM s[r][v] = rl_load_words(sums + (r * RL_TILE_VECTORS + v) * RL_LANES);
  RL_ROLLED for (int64_t k = 0; k < depth; k += 2, filters += 2 * RL_PANEL)
    RL_UNROLLED for (int is_odd = 0; is_odd < 2; is_odd++) {
      RL_UNROLLED for (int v = 0; v < vectors; v++) {
        const int panel = v * RL_LANES / RL_PANEL, lane = v * RL_LANES % RL_PANEL;
        b[v] = rl_load_words(filters + panel * 36 * RL_POINT_WORDS + is_odd * RL_PANEL + lane);
      }
      RL_UNROLLED for (int r = 0; r < rows; r++) rl_dot_shorts(s[r], rl_splat_word(patches[r * RL_PATCH_WORDS + k + is_odd]), b, vectors);
    }
  RL_EACH_SUM rl_store_words(sums + (r * RL_TILE_VECTORS + v) * RL_LANES, s[r][v]);
}

typedef void rl_point_tile(const int32_t *, const int32_t *, int64_t, int, float *);

#define RL_DEFINE_POINT_TILE(name, rows, vectors)                                                            \
  static __attribute__((noinline)) void name(const int32_t *patches, const int32_t *filters, int64_t depth,  \
                                             int is_continued, float *sums) {                                \
    rl_multiply_point(rows, vectors, patches, filters, depth, is_continued, sums);                           \
  }

/* Gives four sums times 24, 12, 6 and 6. */
RL_INLINE void rl_gather_words(const rl_bits *m, int64_t step, rl_bits *out) {
  const rl_bits even_1 = m[step] + m[2 * step], odd_1 = m[step] - m[2 * step];
  const rl_bits even_2 = m[3 * step] + m[4 * step], odd_2 = m[3 * step] - m[4 * step];
  out[0] = 6 * m[0] - 4 * even_1 + even_2;
  out[1] = odd_2 - 2 * odd_1;
  out[2] = even_2 - even_1;
  out[3] = 2 * odd_2 - odd_1 + 6 * m[5 * step];
}

/* From a vector's sums at 36 points to those of 16 pixels, which are right if they lie within 2^25. */
static void rl_byte_winograd_outputs(const float *sums, int64_t stride, float *to, int64_t line_step, int64_t pixel_step) {
  const uint32_t ninth = 0x38e38e39; /* 9 times this is 1, modulo 2^32 */
  const int twos[] = {3, 2, 1, 1};
  rl_bits across[24], line[4];
  RL_ROLLED for (int y = 0; y < 6; y++)
    rl_gather_words((const rl_bits *)(sums + 6 * y * stride), stride / RL_LANES, across + 4 * y);
  RL_UNROLLED for (int x = 0; x < 4; x++) {
    rl_gather_words(across + x, 4, line);
    RL_UNROLLED for (int y = 0; y < 4; y++)
      rl_store_words(to + y * line_step + x * pixel_step, (rl_mask)(line[y] * ninth) >> (twos[y] + twos[x]));
  }
}
