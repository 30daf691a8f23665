/* Stable sorting, selection and running extremes, of float32, float64 or int64.
 *
 * A sort goes by the digits of integer keys, most significant first. Each pass settles at least
 * five bits, so time is linear whatever the values. Every index comes from the scratch, so values
 * that change meanwhile give only a wrong order. */

enum {
  RL_FEW_ITEMS = 24, /* are sorted by insertion */
  RL_KEYS_AT_A_TIME = 256,
  RL_LEAST_SAMPLED = 256,
};

typedef struct rl_item {
  int64_t key, position;
} rl_item;

_Static_assert(2 * sizeof(rl_item) == RL_SORT_BYTES_A_VALUE, "an item and a spare for each value");

typedef struct rl_sorter {
  int64_t length, kept;
  int32_t size, is_float, is_descending;
  void *scratch;
  int (*goes_on)(void *host, int64_t work); /* may be null */
  void *host;
} rl_sorter;

RL_INLINE int rl_sorts_on(const rl_sorter *sorter, int64_t count) {
  return !sorter->goes_on || sorter->goes_on(sorter->host, count);
}

RL_INLINE int rl_bit_length(uint64_t number) { return number ? 64 - __builtin_clzll(number) : 0; }

/* An integer that orders as a float with these bits does, with both zeros equal and NaN greatest.
 */
#define RL_FLOAT_KEY(bits, magnitude, infinity) \
  ((magnitude) > (infinity) ? (infinity) + 1 : (bits) < 0 ? -(magnitude) : (magnitude))

static __attribute__((noinline, unused)) void rl_load_keys(const rl_sorter *sorter, const void *row,
                                                           int64_t first, int64_t count,
                                                           int64_t *restrict keys) {
  const int32_t flip = -sorter->is_descending, is_float = sorter->is_float;
  if (sorter->size == sizeof(int32_t)) {
#pragma clang loop interleave(disable) unroll(disable)
    for (int64_t n = 0; n < count; n++) {
      const int32_t bits = RL_BITCAST(int32_t, float, ((const float *)row)[first + n]);
      keys[n] = RL_FLOAT_KEY(bits, bits & INT32_MAX, 0x7f800000) ^ flip;
    }
    return;
  }
#pragma clang loop vectorize(disable) unroll(disable)
  for (int64_t n = 0; n < count; n++) {
    int64_t bits;
    __builtin_memcpy(&bits, (const int64_t *)row + first + n, sizeof bits);
    keys[n] = (is_float ? RL_FLOAT_KEY(bits, bits & INT64_MAX, 0x7ffLL << 52) : bits) ^ flip;
  }
}

/* Loads a batch of them. Gives how many, or 0 to stop. */
RL_INLINE int64_t rl_next_keys(const rl_sorter *sorter, const void *row, int64_t start,
                               int64_t *keys) {
  const int64_t count = rl_min(sorter->length - start, RL_KEYS_AT_A_TIME);
  rl_load_keys(sorter, row, start, count, keys);
  return rl_sorts_on(sorter, count) ? count : 0;
}

/* Puts it among `count` sorted items, after its equals. */
RL_INLINE void rl_insert(rl_item item, rl_item *sorted, int64_t count) {
  for (; count && sorted[count - 1].key > item.key; count--) sorted[count] = sorted[count - 1];
  sorted[count] = item;
}

/* Sorts `from` into `to`, which may be the same. It is quick if no item is far from its place. */
static __attribute__((noinline, unused)) void rl_insert_all(const rl_item *from, rl_item *to,
                                                            int64_t count) {
#pragma clang loop unroll(disable)
  for (int64_t n = 0; n < count; n++) rl_insert(from[n], to, n);
}

/* Items go back and forth between two arrays. `home` is whichever of them they must end in. */
typedef struct rl_pile {
  rl_item *items, *spare, *home;
  int64_t count;
} rl_pile;

/* Puts the items of the ranks from `first` to `stop` in their places. Says whether to go on. */
static __attribute__((unused)) int rl_order_ranks(const rl_sorter *sorter, rl_pile pile,
                                                  int64_t first, int64_t stop, int64_t *ends) {
  const rl_item *const items = pile.items;
  const int64_t count = pile.count;
  if (count <= RL_FEW_ITEMS) {
    rl_insert_all(items, pile.home, count);
    return 1;
  }
  int64_t least = items->key, most = least, is_sorted = 1;
#pragma clang loop vectorize(disable) unroll(disable)
  for (int64_t n = 1; n < count; n++) {
    is_sorted &= items[n].key >= most;
    least = rl_min(least, items[n].key);
    most = rl_max(most, items[n].key);
  }
  if (!rl_sorts_on(sorter, count)) return 0;
  if (is_sorted) {
    if (items != pile.home) rl_insert_all(items, pile.home, count);
    return 1;
  }

  const uint64_t range = (uint64_t)most - (uint64_t)least;
  const int64_t bits = rl_min(rl_bit_length((uint64_t)count), RL_SORT_DIGIT_BITS);
  const int64_t shift = rl_max(rl_bit_length(range) - bits, 0);
  const int64_t digits = (int64_t)(range >> shift) + 1;
#define RL_DIGIT(item) (((uint64_t)(item).key - (uint64_t)least) >> shift)
  __builtin_memset(ends, 0, (uint64_t)digits * sizeof *ends);
#pragma clang loop unroll(disable)
  for (int64_t n = 0; n < count; n++) ends[RL_DIGIT(items[n])]++;
#pragma clang loop unroll(disable)
  for (int64_t digit = 0, start = 0; digit < digits; digit++) {
    const int64_t own = ends[digit];
    ends[digit] = start;
    start += own;
  }
#pragma clang loop unroll(disable)
  for (int64_t n = 0; n < count; n++) pile.spare[ends[RL_DIGIT(items[n])]++] = items[n];
#undef RL_DIGIT

  /* Neighbouring small piles wait, to be finished together. */
  int64_t waiting = 0, start = 0;
  for (int64_t digit = 0; digit < digits && start < stop; start = ends[digit++]) {
    const int64_t end = ends[digit];
    if (end <= first) {
      waiting = end;
    } else if (end - start > RL_FEW_ITEMS) {
      rl_insert_all(pile.spare + waiting, pile.home + waiting, start - waiting);
      const rl_pile part = {pile.spare + start, pile.items + start, pile.home + start, end - start};
      if (!rl_order_ranks(sorter, part, first - start, stop - start, ends + digits)) return 0;
      waiting = end;
    }
  }
  rl_insert_all(pile.spare + waiting, pile.home + waiting, start - waiting);
  return 1;
}

/* The same, for the first `count` items of the scratch. */
RL_INLINE int rl_order_scratch(const rl_sorter *sorter, int64_t count, int64_t first,
                               int64_t stop) {
  rl_item *const items = sorter->scratch;
  const rl_pile pile = {items, items + count, items, count};
  return rl_order_ranks(sorter, pile, first, stop, (int64_t *)(items + 2 * count));
}

typedef struct rl_key_range {
  int64_t least, most;
} rl_key_range;

#define RL_EVERY_KEY ((rl_key_range){INT64_MIN, INT64_MAX})

/* Keys between which the wanted ranks very likely lie, to judge by a sample. */
RL_INLINE rl_key_range rl_likely_keys(const rl_sorter *sorter, const void *row, int64_t skipped) {
  rl_key_range range = RL_EVERY_KEY;
  if (sorter->length < RL_LEAST_SAMPLED || sorter->kept > sorter->length / 2) return range;
  rl_item *const sample = sorter->scratch;
  const int sparsity = rl_bit_length((uint64_t)sorter->length) / 3 + 1;
  const int64_t count = sorter->length >> sparsity, rank = (skipped + sorter->kept) >> sparsity;
  for (int64_t n = 0; n < count; n++) {
    const uint64_t jitter = (uint64_t)n * RL_HASH_STEP >> (64 - sparsity);
    rl_load_keys(sorter, row, (n << sparsity) + (int64_t)jitter, 1, &sample[n].key);
  }
  const int64_t margin = (int64_t)3 << (rl_bit_length((uint64_t)rank) + 1) / 2; /* 3 deviations */
  const int64_t low = (skipped >> sparsity) - margin, high = rank + margin;
  if (!rl_order_scratch(sorter, count, low, high + 1)) return range;
  if (low >= 0) range.least = sample[low].key;
  if (high < count) range.most = sample[high].key;
  return range;
}

/* These two leave the wanted items in order in the scratch. They give the first, or null to stop.
 */

RL_INLINE const rl_item *rl_find_by_insertion(const rl_sorter *sorter, const void *row,
                                              int64_t skipped, int64_t *keys) {
  rl_item *const least = sorter->scratch;
  const int64_t last = skipped + sorter->kept - 1;
  for (int64_t start = 0, taken; start < sorter->length; start += taken) {
    if (!(taken = rl_next_keys(sorter, row, start, keys))) return 0;
#pragma clang loop unroll(disable)
    for (int64_t n = 0; n < taken; n++)
      if (start + n <= last || keys[n] < least[last].key)
        rl_insert((rl_item){keys[n], start + n}, least, rl_min(start + n, last));
  }
  return least + skipped;
}

RL_INLINE const rl_item *rl_find_by_digits(const rl_sorter *sorter, const void *row,
                                           int64_t skipped, int64_t *keys) {
  rl_item *const items = sorter->scratch;
  /* If the sample has misled, a second round takes every key. */
  for (rl_key_range range = rl_likely_keys(sorter, row, skipped);; range = RL_EVERY_KEY) {
    const uint64_t width = (uint64_t)range.most - (uint64_t)range.least;
    int64_t count = 0, first = skipped;
    for (int64_t start = 0, taken; start < sorter->length; start += taken) {
      if (!(taken = rl_next_keys(sorter, row, start, keys))) return 0;
#pragma clang loop unroll(disable)
      for (int64_t n = 0; n < taken; n++) {
        const int64_t key = keys[n];
        items[count] = (rl_item){key, start + n};
        count += (uint64_t)key - (uint64_t)range.least <= width;
        first -= key < range.least;
      }
    }
    if (first >= 0 && first + sorter->kept <= count)
      return rl_order_scratch(sorter, count, first, first + sorter->kept) ? items + first : 0;
  }
}

/* Writes the positions of the `kept` values that follow the first `skipped` in a row's order.
 * It must have that many. Says whether to go on. */
static __attribute__((unused)) int rl_sort(const rl_sorter *sorter, const void *row,
                                           int64_t skipped, int64_t *positions) {
  const int64_t kept = sorter->kept;
  if (!kept) return 1;
  int64_t keys[RL_KEYS_AT_A_TIME];
  const rl_item *const found = skipped + kept <= RL_FEW_ITEMS
                                   ? rl_find_by_insertion(sorter, row, skipped, keys)
                                   : rl_find_by_digits(sorter, row, skipped, keys);
  if (!found) return 0;
#pragma clang loop vectorize(disable) unroll(disable)
  for (int64_t n = 0; n < kept; n++) positions[n] = found[n].position;
  return 1;
}

/* For a part of a row, the extreme so far and the last place that held it. A NaN always is one. */
typedef void rl_running_extreme(const void *row, void *extremes, int64_t *positions, int64_t start,
                                int64_t stop, int64_t is_least);

#define RL_DEFINE_RUNNING_EXTREME(name, type)                                                      \
  static __attribute__((unused)) void rl_running_extreme_##name(const void *row, void *extremes,   \
                                                                int64_t *positions, int64_t start, \
                                                                int64_t stop, int64_t is_least) {  \
    if (start >= stop) return;                                                                     \
    type extreme = start ? ((type *)extremes)[start - 1] : *(const type *)row;                     \
    int64_t position = start ? positions[start - 1] : 0;                                           \
    _Pragma("clang loop unroll(disable)") for (int64_t n = start; n < stop; n++) {                 \
      const type value = ((const type *)row)[n];                                                   \
      const int is_beaten = is_least ? value > extreme : value < extreme;                          \
      if (__builtin_expect(!is_beaten, 0) && (extreme == extreme || value != value))               \
        extreme = value, position = n;                                                             \
      ((type *)extremes)[n] = extreme;                                                             \
      positions[n] = position;                                                                     \
    }                                                                                              \
  }

RL_DEFINE_RUNNING_EXTREME(float32, float)
RL_DEFINE_RUNNING_EXTREME(float64, double)
RL_DEFINE_RUNNING_EXTREME(int64, int64_t)
