/* The parts of a routine's instructions that no model's own code has. */

/* Integers are mostly small and not negative, and then doubles divide them exactly. Says if so. */
RL_INLINE int rl_divide_naturals(int64_t *to, const int64_t *a, const int64_t *b, int64_t b_step,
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

static __attribute__((unused)) void rl_quantize_blocks(const float *from, int64_t blocks, int32_t bits, int32_t *to) {
  const int32_t offset = bits == 8 ? RL_OFFSET_OF_8_BITS : RL_OFFSET_OF_4_BITS;
  for (int64_t block = 0; block < blocks; block++)
    rl_quantize_block(from + block * RL_BLOCK, offset, to + block * RL_BLOCK_WORDS);
}
