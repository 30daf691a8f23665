/* From a word to its tokens, by each of the algorithms. */

/* The best way to a place in a word, by its last token. */
typedef struct scored_path {
  double score;
  int32_t id, bytes;
} scored_path;

/* `scored_as` is the token, or the count of tokens for an unknown character. */
static void offer_path(const word_model *model, scored_path *from, uint32_t scored_as, int32_t id,
                       int64_t bytes) {
  const uint32_t *const halves = &model->scores.at[2 * (size_t)scored_as];
  const uint64_t bits = (uint64_t)halves[1] << 32 | halves[0];
  double score;
  memcpy(&score, &bits, sizeof score);
  score += from->score;
  scored_path *const to = from + bytes;
  if (!to->bytes || score > to->score) *to = (scored_path){score, id, (int32_t)bytes};
}

/* Leaves each token of the best path at the place where it starts. */
static void find_best_path(const text_passage *own, text_piece word, scored_path *paths) {
  const token_tables *const tables = own->tables;
  const word_model *const model = &tables->model;
  memset(paths, 0, (size_t)(word.text.bytes + 1) * sizeof *paths);
  for (int64_t start = 0, stop; start < word.text.bytes; start = stop) {
    const rl_span rest = span_between(word.text, start, word.text.bytes);
    int is_known = 0;
    stop = character_after(word.text, start);
    for (lexicon_entry entry = longest_entry(tables, &model->vocabulary, rest); entry.bytes;
         entry = shorter_entry(tables, &model->vocabulary, entry)) {
      if (is_barred(own, entry.value, piece_between(word, start, start + entry.bytes))) continue;
      offer_path(model, paths + start, entry.value, (int32_t)entry.value, entry.bytes);
      is_known |= start + entry.bytes == stop;
    }
    if (!is_known)
      offer_path(model, paths + start, tables->traits.count, model->unknown, stop - start);
  }
  scored_path last = paths[word.text.bytes];
  for (int64_t place = word.text.bytes; place;) {
    const scored_path earlier = paths[place -= last.bytes];
    paths[place] = last;
    last = earlier;
  }
}

static void add_unknown_run(text_passage *own, text_piece run) {
  const word_model *const model = &own->tables->model;
  const int32_t id = allowed_token(own, &model->vocabulary, run);
  if (id == ABSENT && has_byte_tokens(model, run.text)) {
    for (int64_t n = 0; n < run.text.bytes; n++)
      add_token(own, byte_token(model, run.text.data[n]), run);
  } else if (id == ABSENT && model->unknown == ABSENT) {
    add_token(own, ABSENT, run);
  } else {
    add_found(own, id == ABSENT ? model->unknown : id, run, run.text);
  }
}

static void encode_by_scores(text_passage *own, text_piece word) {
  const int32_t unknown = own->tables->model.unknown;
  scored_path *const paths = BORROW(own, &own->spare[0], scored_path, word.text.bytes);
  if (!paths) return;
  find_best_path(own, word, paths);
  for (int64_t start = 0, stop = 0; start < word.text.bytes; start = stop) {
    const int32_t id = paths[start].id;
    do stop += paths[stop].bytes;
    while (id == unknown && stop < word.text.bytes && paths[stop].id == unknown);
    const text_piece part = piece_between(word, start, stop);
    id == unknown ? add_unknown_run(own, part) : add_found(own, id, part, part.text);
  }
}

/* The longest token first. Gives 0, and adds none, if a part of the word has no token. */
static int encode_greedily(text_passage *own, text_piece word) {
  const token_tables *const tables = own->tables;
  const int64_t before = own->tokens->count;
  if (count_characters(word.text) > tables->model.longest_word) return 0;
  const lexicon *tokens = &tables->model.vocabulary;
  for (; word.text.bytes; tokens = &tables->model.parts[RL_SETTING_HAS_PREFIX]) {
    lexicon_entry entry = longest_entry(tables, tokens, word.text);
    while (entry.bytes && is_barred(own, entry.value, piece_between(word, 0, entry.bytes)))
      entry = shorter_entry(tables, tokens, entry);
    if (!entry.bytes) {
      own->tokens->count = before;
      return 0;
    }
    add_token(own, (int32_t)entry.value, piece_between(word, 0, entry.bytes));
    word = piece_between(word, entry.bytes, word.text.bytes);
  }
  return 1;
}

static void encode_word(text_passage *own, text_piece word) {
  enum { WORDS_BETWEEN_LOOKS = 1 << 16 };
  const word_model *const model = &own->tables->model;
  const int tries_whole = has_setting(own, RL_SETTING_PREFERS_WHOLE_WORDS);
  const int32_t whole = tries_whole ? allowed_token(own, &model->vocabulary, word) : ABSENT;
  if (whole != ABSENT)
    add_token(own, whole, word);
  else if (model->algorithm == RL_ALGORITHM_BPE)
    encode_by_merging(own, word);
  else if (model->algorithm == RL_ALGORITHM_UNIGRAM)
    encode_by_scores(own, word);
  else if (model->algorithm == RL_ALGORITHM_WORD_LEVEL || !encode_greedily(own, word))
    add_token(own, model->unknown, word);
  if (++own->word % WORDS_BETWEEN_LOOKS == 0) may_go_on(&own->memory);
}
