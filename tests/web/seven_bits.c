/* Holds the relaxed level's sums to plain ones, for every weight and every element of a block. */

static int32_t sum_of(int bits, const int32_t *block, int weight) {
  const rl_mask weights = rl_splat_word((int32_t)(weight * 0x01010101u));
  rl_mask sum = rl_splat_word(block[bits == 4 ? RL_BLOCK_OFFSET_4 : RL_BLOCK_OFFSET_8]);
  for (int word = 0; word < RL_BLOCK / 4; word++) {
    const rl_mask elements = rl_splat_word(block[word]);
    sum = bits == 4 ? rl_dot_nibbles(sum, weights, elements) : rl_dot_block(sum, weights, elements);
  }
  return (bits == 4 ? rl_total_of_nibbles(sum) : sum)[0];
}

int main(void) {
  for (int step = -RL_BLOCK_STEPS; step <= RL_BLOCK_STEPS; step++) {
    float x[RL_BLOCK] = {RL_BLOCK_STEPS, -RL_BLOCK_STEPS};
    int32_t block[RL_BLOCK_WORDS];
    for (int k = 2; k < RL_BLOCK; k += 2) x[k] = (float)step;
    rl_quantize_blocks(x, 1, 0, block);
    const int total = step * (RL_BLOCK / 2 - 1);
    for (int bits = 4; bits <= 8; bits += 4)
      for (int weight = 0; weight < 1 << bits; weight++)
        if (sum_of(bits, block, weight) != (weight - (1 << (bits - 1))) * total) return 1;
  }
  return 0;
}
