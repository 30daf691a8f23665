/* Reads and verifies a tokenizer's tables, in the order of compiler/tokenizer/writer.py. Afterwards
 * every number that indexes another table lies within it, and every chain of keys ends. */

typedef struct table_reader {
  job *owner;
  rl_span rest;
  token_tables *made;
} table_reader;

static int tables_hold(const table_reader *own, int is_true, const char *cause) {
  return is_true ? is_well(own->owner) : refuse_asset(own->owner, RL_TOKENIZER_TABLES, cause);
}

/* Null if there are too few. */
static const uint8_t *take_table_bytes(table_reader *own, int64_t bytes) {
  if (!tables_hold(own, bytes <= own->rest.bytes, "it is cut short")) return NULL;
  own->rest = (rl_span){own->rest.data + bytes, own->rest.bytes - bytes};
  return (const uint8_t *)own->rest.data - bytes;
}

/* Each must be below `limit`. */
static int take_numbers(table_reader *own, uint32_t *to, int64_t count, uint32_t width,
                        int64_t limit) {
  const uint8_t *bytes = take_table_bytes(own, count * width);
  int fits = 1;
  for (int64_t n = 0; bytes && n < count; n++) {
    for (uint32_t shift = 0; shift < 8 * width; shift += 8) to[n] |= (uint32_t)*bytes++ << shift;
    fits &= to[n] < limit;
  }
  return tables_hold(own, fits, "a number is out of range");
}

static uint32_t take_number(table_reader *own, int64_t limit) {
  uint32_t number = 0;
  return take_numbers(own, &number, 1, sizeof number, limit) ? number : 0;
}

/* Empty on failure. */
static table_column take_column(table_reader *own, int64_t limit) {
  const uint32_t count = take_number(own, rl_min(own->rest.bytes, INT32_MAX));
  const uint32_t width = take_number(own, sizeof(uint32_t) + 1);
  tables_hold(own, width != 0, "a column has no width");
  uint32_t *const numbers = NEW(own->owner, uint32_t, count);
  return (table_column){numbers, take_numbers(own, numbers, count, width, limit) ? count : 0};
}

static int has_length(const table_reader *own, table_column column, int64_t count) {
  return tables_hold(own, column.count == count, "a column has the wrong length");
}

static table_column take_sized_column(table_reader *own, int64_t limit, int64_t count) {
  const table_column column = take_column(own, limit);
  return has_length(own, column, count) ? column : (table_column){0};
}

static table_column in_order(const table_reader *own, table_column column) {
  int ascends = 1;
  for (uint32_t n = 1; n < column.count; n++) ascends &= column.at[n - 1] <= column.at[n];
  tables_hold(own, ascends, "a column is out of order");
  return column;
}

static int64_t count_strings(const table_reader *own) {
  return (int64_t)own->made->bounds.count - 1;
}

static void take_ranges(table_reader *own, code_ranges *to, int64_t limit) {
  to->starts = in_order(own, take_column(own, INT32_MAX));
  to->values = take_sized_column(own, limit, to->starts.count);
  tables_hold(own, !is_between(to->starts.count, 1, RL_DIRECT_CODES), "it has too few ranges");
}

static void take_lexicon(table_reader *own, lexicon *to, int64_t limit) {
  const int64_t count = (to->keys = take_column(own, count_strings(own))).count;
  to->values = take_sized_column(own, limit, count);
  to->shorter = take_sized_column(own, count, count);
  to->firsts = in_order(own, take_sized_column(own, count + 1, count ? 257 : 0));
  for (uint32_t n = 0; n < count && is_well(own->owner); n++) {
    const uint32_t back = to->shorter.at[n];
    const int64_t bytes = string_at(own->made, to->keys.at[n]).bytes;
    const int64_t fewer = back && back <= n ? string_at(own->made, to->keys.at[n - back]).bytes : 0;
    tables_hold(own, back <= n && is_between(bytes, fewer + 1, RL_MOST_KEY_BYTES),
                "a key has the wrong length");
  }
}

static void take_pattern(table_reader *own, text_pattern *to) {
  to->entries = take_column(own, RL_MOST_STATES);
  to->moves = take_column(own, 2 * RL_MOST_STATES);
  take_ranges(own, &to->classes, to->entries.count);
  uint32_t last_state = 0;
  for (uint32_t n = 0; n < to->entries.count + to->moves.count; n++) {
    const int is_entry = n < to->entries.count;
    const uint32_t state = is_entry ? to->entries.at[n] : to->moves.at[n - to->entries.count] / 2;
    if (state > last_state) last_state = state;
  }
  has_length(own, to->moves, (int64_t)(last_state + 1) * to->entries.count);
}

/* Their actions lie from `first` to `last`. */
static text_steps take_text_steps(table_reader *own, uint32_t first, uint32_t last) {
  enum { TWO_BYTE_CODES = 0x800 };
  const uint32_t count = take_number(own, RL_MOST_TEXT_STEPS + 1);
  text_step *const steps = NEW(own->owner, text_step, count);
  for (text_step *step = steps; is_well(own->owner) && step < steps + count; step++) {
    step->action = take_number(own, last + 1);
    step->options = take_number(own, INT32_MAX);
    const uint32_t text = take_number(own, count_strings(own));
    if (tables_hold(own, step->action >= first, "a step is out of place"))
      step->text = string_at(own->made, text);
    take_pattern(own, &step->pattern);
    take_ranges(own, &step->classes, TWO_BYTE_CODES);
    const int has_bytes = step->action == RL_ACTION_READ_BYTE_TOKENS;
    take_lexicon(own, &step->tokens, has_bytes ? 256 : own->made->traits.count);
    take_lexicon(own, &step->replacements, count_strings(own));
    take_lexicon(own, &step->compositions, count_strings(own));
  }
  return (text_steps){steps, count};
}

static void take_word_model(table_reader *own, word_model *to, int64_t tokens) {
  to->algorithm = take_number(own, RL_ALGORITHM_WORD_LEVEL + 1);
  to->unknown = (int32_t)take_number(own, tokens + 1) - 1;
  to->longest_word = take_number(own, INT64_MAX);
  take_lexicon(own, &to->vocabulary, tokens);
  for (int affixes = 0; affixes < 4; affixes++) take_lexicon(own, &to->parts[affixes], tokens);
  to->byte_tokens = take_column(own, tokens + 1);
  if (to->byte_tokens.count) has_length(own, to->byte_tokens, 256);
  const int has_scores = to->algorithm == RL_ALGORITHM_UNIGRAM;
  to->scores = take_sized_column(own, INT64_MAX, has_scores ? 2 * (tokens + 1) : 0);
  to->merged = take_column(own, tokens);
  const int64_t pairs = (to->rights = take_column(own, tokens)).count;
  to->ranks = take_sized_column(own, to->merged.count, pairs);
  to->first_merges = in_order(own, take_sized_column(own, pairs + 1, pairs ? tokens + 1 : 0));
}

static void take_layout(table_reader *own, text_layout *to, int is_pair) {
  const table_column ids = take_column(own, RL_MOST_TOKENS);
  const table_column types = take_sized_column(own, INT32_MAX, ids.count);
  int64_t uses[2] = {0};
  to->owner = own->owner;
  for (uint32_t n = 0; n < types.count; n++) {
    const int32_t id = (int32_t)ids.at[n] + SECOND_TEXT;
    if (id < 0) uses[id == SECOND_TEXT]++;
    PUSH(to, id, (int32_t)types.at[n]);
  }
  tables_hold(own, uses[0] == 1 && uses[1] == is_pair, "a layout does not hold each text once");
}

static int read_token_tables(job *owner, rl_span stored, token_tables *to) {
  table_reader own = {owner, stored, to};
  const uint32_t version = take_number(&own, INT64_MAX);
  if (version > RL_TOKENIZER_VERSION)
    return refuse_version(owner, RL_TOKENIZER_TABLES, version, RL_TOKENIZER_VERSION);
  const uint32_t pool_bytes = take_number(&own, INT32_MAX);
  to->pool = copy_of(owner, take_table_bytes(&own, pool_bytes), pool_bytes);
  to->bounds = in_order(&own, take_column(&own, (int64_t)pool_bytes + 1));
  to->settings = take_number(&own, INT32_MAX);
  to->showings = take_column(&own, RL_SHOWING_NEVER + 1);
  to->traits = take_column(&own, INT32_MAX);
  tables_hold(&own, rl_max(to->showings.count, to->traits.count) <= count_strings(&own),
              "a token has no name");
  take_lexicon(&own, &to->named, RL_MOST_TOKENS);
  to->unnamed = take_number(&own, RL_MOST_TOKENS);
  take_ranges(&own, &to->characters, INT32_MAX);
  take_word_model(&own, &to->model, to->traits.count);
  for (int is_pair = 0; is_pair < 2; is_pair++) take_layout(&own, &to->layouts[is_pair], is_pair);
  to->encoding = take_text_steps(&own, RL_ACTION_FORBID, RL_ACTION_SPELL_BYTES);
  to->decoding = take_text_steps(&own, RL_ACTION_SPLIT, RL_ACTION_FUSE);
  to->spelling = take_text_steps(&own, RL_ACTION_SPLIT, RL_ACTION_FUSE);
  return tables_hold(&own, !own.rest.bytes, "bytes follow its end");
}
