/* The numbers that numpy.random.default_rng(seed).random() gives: PCG64, from a hashed seed. */

typedef struct wide {
  uint64_t high, low;
} wide;

typedef struct draws {
  wide state, increment;
} draws;

static wide add_wide(wide a, wide b) {
  return (wide){a.high + b.high + (a.low + b.low < a.low), a.low + b.low};
}

static wide multiply_wide(wide a, wide b) {
  const uint64_t a0 = (uint32_t)a.low, a1 = a.low >> 32, b0 = (uint32_t)b.low, b1 = b.low >> 32;
  const uint64_t first = a1 * b0 + (a0 * b0 >> 32), second = a0 * b1 + (uint32_t)first;
  const uint64_t carried = a1 * b1 + (first >> 32) + (second >> 32);
  return (wide){carried + a.high * b.low + a.low * b.high, a.low * b.low};
}

/* From 0 up to 1. */
static double draw(draws *own) {
  const wide MULTIPLIER = {0x2360ed051fc65da4, 0x4385df649fccf645};
  own->state = add_wide(multiply_wide(own->state, MULTIPLIER), own->increment);
  const uint64_t folded = own->state.high ^ own->state.low, turn = own->state.high >> 58;
  return (double)((folded >> turn | folded << (-turn & 63)) >> 11) * 0x1p-53;
}

static uint32_t hash_word(uint32_t word, uint32_t *key, uint32_t step) {
  word ^= *key;
  word *= *key *= step;
  return word ^ word >> 16;
}

/* The seed is a whole number of any size, in 32-bit words from the least. There are at least 4. */
static draws draws_from_words(const uint32_t *seed, int count) {
  enum { POOL = 4 };
  const uint32_t MIXING = 0x931e8875, SPREADING = 0x58f38ded;
  uint32_t pool[POOL], key = 0x43b0d7e5;
  for (int n = 0; n < POOL; n++) pool[n] = hash_word(seed[n], &key, MIXING);
  for (int from = 0; from < count; from++)
    for (int to = 0; to < POOL; to++) {
      if (from == to) continue;
      const uint32_t word = hash_word(from < POOL ? pool[from] : seed[from], &key, MIXING);
      const uint32_t mixed = 0xca01f9dd * pool[to] - 0x4973f715 * word;
      pool[to] = mixed ^ mixed >> 16;
    }
  uint64_t halves[POOL] = {0};
  key = 0x8b51f9dd;
  for (int n = 0; n < 2 * POOL; n++)
    halves[n / 2] |= (uint64_t)hash_word(pool[n % POOL], &key, SPREADING) << n % 2 * 32;
  const wide increment = {halves[2] << 1 | halves[3] >> 63, halves[3] << 1 | 1};
  draws own = {add_wide(increment, (wide){halves[0], halves[1]}), increment};
  draw(&own);
  return own;
}

/* By the option `seed`, or else by chance. */
static draws seeded_draws(const fields *options) {
  enum { MOST_WORDS = LONGEST_NUMBER / 9 };
  const value *const seed = field(options->map, "seed");
  const uint64_t chance = seed->kind == RUSHLIGHT_NONE ? rl_entropy() : 0;
  uint32_t words[MOST_WORDS] = {(uint32_t)chance, (uint32_t)(chance >> 32)};
  const int is_whole =
      is_number(seed) && seed->text && strspn(seed->text, "0123456789") == (size_t)seed->count;
  if (!is_whole && seed->kind != RUSHLIGHT_NONE)
    refuse_field(options, "seed", "a whole number of 0 or more");
  int count = 4;
  for (const char *digit = is_whole ? seed->text : ""; *digit; digit++) {
    uint64_t carry = (uint64_t)(*digit - '0');
    for (int n = 0; n < count; n++, carry >>= 32) words[n] = (uint32_t)(carry += words[n] * 10ull);
    if (carry) words[count++] = (uint32_t)carry;
  }
  return draws_from_words(words, count);
}
