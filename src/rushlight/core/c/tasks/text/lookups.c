/* Searches in a tokenizer's ranges and lexicons. */

/* Of the numbers from `low` to before `high`, which are in order: the first above `sought`. */
static uint32_t first_above(const uint32_t *numbers, uint32_t low, uint32_t high, uint32_t sought) {
  while (low < high) {
    const uint32_t middle = (low + high) / 2;
    numbers[middle] > sought ? (high = middle) : (low = middle + 1);
  }
  return low;
}

static uint32_t value_of_code(const code_ranges *own, uint32_t code) {
  if (!own->starts.count) return 0;
  if (code < RL_DIRECT_CODES) return own->values.at[code];
  return own->values.at[first_above(own->starts.at, RL_DIRECT_CODES, own->starts.count, code) - 1];
}

/* Of the character at *place, which it steps over. */
RL_INLINE uint32_t next_value(const code_ranges *own, rl_span text, int64_t *place) {
  const uint8_t first = (uint8_t)text.data[*place];
  if (first < 0x80 && own->starts.count) return ++*place, own->values.at[first];
  const int32_t code = next_character(text, place);
  return value_of_code(own, code == ABSENT ? REPLACEMENT_CHARACTER : (uint32_t)code);
}

static uint32_t value_at(const code_ranges *own, rl_span text, int64_t place) {
  return next_value(own, text, &place);
}

/* A key that begins a text. It has no bytes if there is none. */
typedef struct lexicon_entry {
  uint32_t index, value;
  int64_t bytes;
} lexicon_entry;

static lexicon_entry entry_at(const token_tables *tables, const lexicon *own, uint32_t index) {
  const int64_t bytes = string_at(tables, own->keys.at[index]).bytes;
  return (lexicon_entry){index, own->values.at[index], bytes};
}

static lexicon_entry shorter_entry(const token_tables *tables, const lexicon *own,
                                   lexicon_entry entry) {
  const uint32_t back = own->shorter.at[entry.index];
  return back ? entry_at(tables, own, entry.index - back) : (lexicon_entry){0};
}

/* Any key that begins the text also begins the last key that does not come after the text. */
static lexicon_entry longest_entry(const token_tables *tables, const lexicon *own, rl_span text) {
  if (!own->keys.count || !text.bytes) return (lexicon_entry){0};
  const uint8_t *const sought = (const uint8_t *)text.data;
  uint32_t low = own->firsts.at[*sought], high = own->firsts.at[*sought + 1];
  int64_t shared_with_last = 0;
  while (low < high) {
    const uint32_t middle = (low + high) / 2;
    const rl_span key = string_at(tables, own->keys.at[middle]);
    const int64_t most = rl_min(key.bytes, text.bytes);
    int64_t shared = 1;
    while (shared < most && (uint8_t)key.data[shared] == sought[shared]) shared++;
    if (shared < most ? (uint8_t)key.data[shared] > sought[shared] : key.bytes > most) {
      high = middle;
    } else {
      low = middle + 1;
      shared_with_last = shared;
    }
  }
  lexicon_entry entry = shared_with_last ? entry_at(tables, own, low - 1) : (lexicon_entry){0};
  while (entry.bytes > shared_with_last) entry = shorter_entry(tables, own, entry);
  return entry;
}

/* Or ABSENT. */
static int32_t look_up(const token_tables *tables, const lexicon *own, rl_span key) {
  const lexicon_entry entry = longest_entry(tables, own, key);
  return entry.bytes && entry.bytes == key.bytes ? (int32_t)entry.value : ABSENT;
}
