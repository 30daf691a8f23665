/* Byte-pair encoding: the pair of neighbours with the lowest rank is merged, until none has one.
 *
 * A long word is merged a window at a time. Tokens are right if each two neighbours would stay
 * apart when merged alone, so a window need only start a few tokens back and find the first one
 * again. */

typedef struct merge_symbol {
  int32_t id, is_plain;
  int32_t bytes; /* of the word */
} merge_symbol;

typedef struct merge_node {
  int32_t id, is_plain, previous, next;
} merge_node;

typedef struct merge_window {
  const token_tables *tables;
  merge_node *nodes;
  uint64_t *best; /* a tournament, whose leaves are each pair's rank and then its place */
  int32_t count;
} merge_window;

typedef struct merged_token {
  int32_t id, stop; /* in symbols */
} merged_token;

static const uint64_t NO_MERGE = UINT64_MAX;

static uint64_t rate_pair(const merge_window *own, int32_t place) {
  const word_model *const model = &own->tables->model;
  const merge_node *const left = &own->nodes[place], *const right = &own->nodes[left->next];
  if (left->next == own->count || !model->rights.count) return NO_MERGE;
  const uint32_t *const first = &model->first_merges.at[left->id];
  const uint32_t after = first_above(model->rights.at, first[0], first[1], (uint32_t)right->id);
  if (after == first[0] || model->rights.at[after - 1] != (uint32_t)right->id) return NO_MERGE;
  const uint32_t rank = model->ranks.at[after - 1];
  const int is_plain = left->is_plain | right->is_plain;
  if (is_plain && own->tables->traits.at[model->merged.at[rank]] & RL_TRAIT_CONTROL)
    return NO_MERGE;
  return (uint64_t)rank << 32 | (uint32_t)place;
}

static void enter_pair(const merge_window *own, int32_t place, uint64_t rating) {
  for (uint32_t n = (uint32_t)(own->count + place); n && own->best[n] != rating; n /= 2) {
    own->best[n] = rating;
    if (own->best[n ^ 1] < rating) rating = own->best[n ^ 1];
  }
}

/* The tokens are the chain of nodes from the first. Null on failure. */
static const merge_node *merge_symbols(text_passage *own, const merge_symbol *symbols,
                                       int32_t count) {
  merge_node *const nodes = BORROW(own, &own->spare[2], merge_node, count);
  uint64_t *const best = BORROW(own, &own->spare[3], uint64_t, 2 * (int64_t)count);
  if (!best) return NULL;
  const merge_window window = {own->tables, nodes, best, count};
  memset(best, 0xff, 2 * (size_t)count * sizeof *best);
  for (int32_t n = count - 1; n >= 0; n--) {
    nodes[n] = (merge_node){symbols[n].id, symbols[n].is_plain, n - 1, n + 1};
    enter_pair(&window, n, rate_pair(&window, n));
  }
  while (best[1] != NO_MERGE) {
    const int32_t place = (int32_t)(best[1] & INT32_MAX);
    merge_node *const left = &nodes[place], right = nodes[left->next];
    left->id = (int32_t)own->tables->model.merged.at[best[1] >> 32];
    left->is_plain |= right.is_plain;
    enter_pair(&window, left->next, NO_MERGE);
    nodes[left->next = right.next].previous = place;
    enter_pair(&window, place, rate_pair(&window, place));
    if (place) enter_pair(&window, left->previous, rate_pair(&window, left->previous));
  }
  return nodes;
}

/* Gives how many tokens there are. */
static int32_t merge_in_windows(text_passage *own, const merge_symbol *symbols, int32_t count,
                                merged_token *tokens) {
  enum { WINDOW = 128 };
  int32_t made = 0;
  for (int64_t done = 0, tokens_back = 2; done < count;) {
    const int32_t kept = (int32_t)rl_max(made - tokens_back, 0);
    const int32_t start = kept ? tokens[kept - 1].stop : 0;
    const int32_t stop = (int32_t)rl_min(done + rl_max(WINDOW, done - start), count);
    const merge_node *const nodes = merge_symbols(own, symbols + start, stop - start);
    if (!nodes) return 0;
    if (kept && start + nodes->next != tokens[kept].stop) {
      tokens_back *= 2;
      continue;
    }
    made = kept;
    for (int32_t n = 0; n < stop - start; n = nodes[n].next)
      tokens[made++] = (merged_token){nodes[n].id, start + nodes[n].next};
    done = stop;
  }
  return made;
}

/* One for each character or each of its bytes. As in `tokenizers`, an unknown token waits for the
 * next known character, and where there is no unknown token the character is lost. */
static int32_t list_symbols(text_passage *own, text_piece word, merge_symbol *symbols) {
  const word_model *const model = &own->tables->model;
  merge_symbol unknown = {model->unknown};
  int32_t count = 0;
  for (int64_t start = 0, stop; start < word.text.bytes; start = stop) {
    const text_piece one = piece_between(word, start, stop = character_after(word.text, start));
    const uint32_t affixes =
        (start ? RL_SETTING_HAS_PREFIX : 0) | (stop == word.text.bytes ? RL_SETTING_HAS_SUFFIX : 0);
    const lexicon *const letters = &model->parts[affixes & own->tables->settings];
    const int32_t id = allowed_token(own, letters, one), is_plain = has_plain_text(one);
    if (id == ABSENT && has_byte_tokens(model, one.text)) {
      for (int64_t n = 0; n < one.text.bytes; n++)
        symbols[count++] = (merge_symbol){byte_token(model, one.text.data[n]), is_plain, 1};
      continue;
    }
    if (unknown.bytes && (id != ABSENT || !has_setting(own, RL_SETTING_FUSES_UNKNOWN))) {
      symbols[count++] = unknown;
      unknown.bytes = 0;
    }
    if (id != ABSENT)
      symbols[count++] = (merge_symbol){id, is_plain, (int32_t)one.text.bytes};
    else if (unknown.id != ABSENT)
      unknown.bytes += (int32_t)one.text.bytes;
    else if (has_setting(own, RL_SETTING_NEEDS_UNKNOWN) ||
             look_up(own->tables, letters, one.text) != ABSENT)
      add_token(own, ABSENT, one);
  }
  if (unknown.bytes) symbols[count++] = unknown;
  return count;
}

static void encode_by_merging(text_passage *own, text_piece word) {
  merge_symbol *const symbols = BORROW(own, &own->spare[0], merge_symbol, word.text.bytes);
  merged_token *const tokens = BORROW(own, &own->spare[1], merged_token, word.text.bytes);
  if (!tokens) return;
  const int32_t count = merge_in_windows(own, symbols, list_symbols(own, word, symbols), tokens);
  for (int32_t n = 0, symbol = 0, start = 0, stop = 0; n < count; n++, start = stop) {
    while (symbol < tokens[n].stop) stop += symbols[symbol++].bytes;
    add_token(own, tokens[n].id, piece_between(word, start, stop));
  }
}
