/* Winograd's F(4x4, 3x3): a 6x6 patch and a 3x3 filter give 4x4 outputs in 36 multiplications, not 144.
 *
 * It evaluates at 0, +-A, +-B and infinity. These points round better than the usual 1 and 2.
 * The filter's transform is the one that repeats, so every scale factor is left to the patch's. */

#define RL_A 0.625f
#define RL_B 1.5f

RL_INLINE void rl_spread_patch(const rl_vector *d, int step, rl_vector *out) {
  const float aa = RL_A * RL_A, bb = RL_B * RL_B, for_a = 0.5f / (aa * (aa - bb)), for_b = 0.5f / (bb * (bb - aa));
  const rl_vector even_a = (d[4 * step] - bb * d[2 * step]) * for_a, odd_a = d[3 * step] - bb * d[step];
  const rl_vector even_b = (d[4 * step] - aa * d[2 * step]) * for_b, odd_b = d[3 * step] - aa * d[step];
  out[0] = d[0] - (aa + bb) / (aa * bb) * d[2 * step] + 1 / (aa * bb) * d[4 * step];
  out[1] = even_a + RL_A * for_a * odd_a, out[2] = even_a - RL_A * for_a * odd_a;
  out[3] = even_b + RL_B * for_b * odd_b, out[4] = even_b - RL_B * for_b * odd_b;
  out[5] = d[5 * step] - (aa + bb) * d[3 * step] + aa * bb * d[step];
}

/* Channels `first` to `stop` of a patch, to 36 places that lie `stride` apart. */
static void rl_winograd_patch(const float *const *pixels, int64_t first, int64_t stop, float *to, int64_t stride) {
  for (int64_t channel = first; channel < stop; channel += RL_LANES, to += RL_LANES) {
    const int64_t lanes = rl_min(stop - channel, RL_LANES);
    rl_vector line[6], across[36];
    for (int y = 0; y < 6; y++) {
#pragma GCC unroll 6
      for (int x = 0; x < 6; x++) line[x] = rl_load_partial(pixels[6 * y + x] + channel, lanes);
      rl_spread_patch(line, 1, across + 6 * y);
    }
    for (int x = 0; x < 6; x++) {
      rl_spread_patch(across + x, 6, line);
#pragma GCC unroll 6
      for (int y = 0; y < 6; y++) rl_store(to + (6 * y + x) * stride, line[y]);
    }
  }
}

RL_INLINE void rl_spread_filters(const void *panel, int is_half, int64_t tap_stride, int64_t depth, int lanes,
                                 int top, float point, float *to, int64_t stride) {
  for (int64_t row = 0; row < RL_PANEL * depth; row += RL_PANEL) {
    for (int64_t n = row; n < row + lanes; n += RL_LANES) {
      rl_vector g[3];
#pragma GCC unroll 3
      for (int x = 0; x < 3; x++) {
        g[x] = rl_load_weights(panel, is_half, (3 * top + x) * tap_stride + n);
        if (point == 0) continue;
#pragma GCC unroll 2
        for (int y = 1; y >= 0; y--)
          g[x] = g[x] * point + rl_load_weights(panel, is_half, (3 * y + x) * tap_stride + n);
      }
      const rl_vector even_a = g[0] + RL_A * RL_A * g[2], even_b = g[0] + RL_B * RL_B * g[2];
      rl_store(to + n, g[0]), rl_store(to + 5 * stride + n, g[2]);
      rl_store(to + stride + n, even_a + RL_A * g[1]), rl_store(to + 2 * stride + n, even_a - RL_A * g[1]);
      rl_store(to + 3 * stride + n, even_b + RL_B * g[1]), rl_store(to + 4 * stride + n, even_b - RL_B * g[1]);
    }
  }
}

/* One of the six lines of a panel's transformed filters, to six panels that lie `stride` apart. */
RL_INLINE void rl_winograd_filters(const void *panel, int is_half, int64_t tap_stride, int64_t depth, int lanes,
                                   int line, float *to, int64_t stride) {
  const float point = (line < 3 ? RL_A : RL_B) * (line % 2 ? 1 : -1);
#pragma GCC unroll 2 /* a built-in kernel takes either type, and must not ask at each load */
  for (int half = 0; half < 2; half++) {
    if (half != is_half) continue;
    if (line % 5 == 0)
      rl_spread_filters(panel, half, tap_stride, depth, lanes, line ? 2 : 0, 0, to, stride);
    else
      rl_spread_filters(panel, half, tap_stride, depth, lanes, 2, point, to, stride);
  }
}

RL_INLINE void rl_gather_sums(const rl_vector *m, int step, rl_vector *out, int out_step) {
  const rl_vector even_a = m[step] + m[2 * step], odd_a = m[step] - m[2 * step];
  const rl_vector even_b = m[3 * step] + m[4 * step], odd_b = m[3 * step] - m[4 * step];
  out[0] = m[0] + even_a + even_b;
  out[out_step] = RL_A * odd_a + RL_B * odd_b;
  out[2 * out_step] = RL_A * RL_A * even_a + RL_B * RL_B * even_b;
  out[3 * out_step] = RL_A * RL_A * RL_A * odd_a + (RL_B * RL_B * RL_B * odd_b + m[5 * step]);
}

/* Says whether all 16 outputs are finite. */
static int rl_winograd_outputs(const float *sums, int64_t stride, rl_vector *restrict outputs) {
  rl_vector across[24], total = {0};
  for (int y = 0; y < 6; y++)
    rl_gather_sums((const rl_vector *)(sums + 6 * y * stride), stride / RL_LANES, across + 4 * y, 1);
  for (int x = 0; x < 4; x++) {
    rl_gather_sums(across + x, 4, outputs + x, 4);
    total += (outputs[x] + outputs[4 + x]) + (outputs[8 + x] + outputs[12 + x]);
  }
  return rl_fold(rl_add, total * 0) == 0;
}

/* The plain sums, for a patch over which the transforms would smear an infinity or a NaN. */
static void rl_convolve_patch(const float *const *pixels, int64_t channels, const void *panel, int is_half,
                              rl_vector *outputs) {
  for (int n = 0; n < 16; n++) {
    outputs[n] = rl_splat(0);
    for (int tap = 0; tap < 9; tap++)
      for (int64_t k = 0; k < channels; k++)
        outputs[n] += pixels[6 * (n / 4 + tap / 3) + n % 4 + tap % 3][k] *
                      rl_load_weights(panel, is_half, (tap * channels + k) * RL_PANEL);
  }
}
