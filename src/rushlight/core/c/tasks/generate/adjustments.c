/* Penalties, bans and forced tokens: what a model's settings do to its scores at each step. They
 * apply in transformers' order, where "encoder" means the prompt. */

typedef struct adjustments {
  const recipe *recipe;
  const token_ids *prompt;
  int64_t given; /* the length of the sequence that is continued */
  int64_t max_tokens;
  /* May be null. It has the last word. */
  void (*finish)(void *context, float *scores, int64_t count, const int32_t *sequence,
                 int64_t length);
  void *context;
} adjustments;

typedef struct scoring {
  const job *owner;
  float *scores;
  int64_t count;
  const int32_t *sequence;
  int64_t length;
  float ignored;
} scoring;

static float *score_of(scoring *own, int64_t token) {
  return is_below(token, own->count) ? &own->scores[token] : &own->ignored;
}

static void set_scores(scoring *own, const value *tokens, float score) {
  EACH_ITEM (token, tokens) *score_of(own, token->integer) = score;
}

static void ban_all(scoring *own) {
  for (int64_t n = 0; n < own->count; n++) own->scores[n] = -INFINITY;
}

/* It goes to the last token of the phrase, if the sequence ends with the rest of it. */
static void add_bias(scoring *own, const value *tokens, float bias) {
  const int64_t before = tokens->kind == RUSHLIGHT_LIST ? tokens->count - 1 : ABSENT;
  if (!is_between(before, 0, own->length)) return;
  for (int64_t n = 0; n < before; n++)
    if (tokens->items[n].integer != own->sequence[own->length - before + n]) return;
  *score_of(own, tokens->items[before].integer) += bias;
}

/* Once for each token, however often it occurs. */
static void penalize(scoring *own, const int32_t *tokens, int64_t count, float penalty) {
  if (penalty == 1) return;
  job part = part_of(own->owner);
  float *const old = NEW(&part, float, count);
  for (int64_t n = 0; old && n < count; n++) old[n] = *score_of(own, tokens[n]);
  for (int64_t n = 0; old && n < count; n++)
    *score_of(own, tokens[n]) = old[n] < 0 ? old[n] * penalty : old[n] / penalty;
  end_part(&part);
}

/* Bans whatever would complete a run of so many tokens that the source has already. */
static void ban_repeats(scoring *own, const int32_t *source, int64_t count, int64_t size) {
  if (!is_between(size, 1, own->length + 1)) return;
  const int32_t *const begun = own->sequence + own->length - (size - 1);
  for (int64_t n = 0; n + size <= count; n++)
    if (shared_length(source + n, begun, size - 1) == size - 1)
      *score_of(own, source[n + size - 1]) = -INFINITY;
}

static void favour_ends(scoring *own, const recipe *settings, int64_t made) {
  const value *const pair = settings->exponential_decay_length_penalty;
  const double steps = pair->count == 2 ? (double)made - number_of(&pair->items[0]) : 0;
  if (steps <= 0) return;
  EACH (token, settings->end_tokens) {
    float *const score = score_of(own, *token);
    if (isfinite(*score))
      *score += fabsf(*score) * (float)(pow(number_of(&pair->items[1]), steps) - 1);
  }
}

static int adjust(const job *owner, const adjustments *own, float *scores, int64_t count,
                  const int32_t *sequence, int64_t length) {
  const recipe *const settings = own->recipe;
  const token_ids *const prompt = own->prompt;
  scoring step = {owner, scores, count, sequence, length};
  EACH_ITEM (pair, settings->sequence_bias)
    if (pair->kind == RUSHLIGHT_LIST && pair->count == 2)
      add_bias(&step, &pair->items[0], (float)number_of(&pair->items[1]));
  penalize(&step, prompt->at, prompt->count, (float)(1 / settings->encoder_repetition_penalty));
  penalize(&step, sequence, length, (float)settings->repetition_penalty);
  ban_repeats(&step, sequence, length, settings->no_repeat_ngram_size);
  ban_repeats(&step, prompt->at, prompt->count, settings->encoder_no_repeat_ngram_size);
  EACH_ITEM (word, settings->bad_words_ids) {
    const int is_one = word->kind == RUSHLIGHT_LIST && word->count == 1;
    if (!is_one || !holds_token(&settings->end_tokens, word->items->integer))
      add_bias(&step, word, -INFINITY);
  }
  const int64_t made = length - own->given, least = settings->min_new_tokens;
  if (least == ABSENT ? length < settings->min_length : made < least)
    EACH (token, settings->end_tokens) *score_of(&step, *token) = -INFINITY;
  const int forces_first = settings->forced_bos_token_id != ABSENT;
  if (length == 1 && forces_first) {
    ban_all(&step);
    *score_of(&step, settings->forced_bos_token_id) = 0;
  }
  if (made == own->max_tokens - 1 && settings->forced_eos_token_id->count) {
    ban_all(&step);
    set_scores(&step, settings->forced_eos_token_id, 0);
  }
  for (int64_t n = 0; settings->remove_invalid_values && n < count; n++)
    if (!isfinite(scores[n])) scores[n] = isnan(scores[n]) ? 0 : copysignf(FLT_MAX, scores[n]);
  favour_ends(&step, settings, made);
  set_scores(&step, settings->suppress_tokens, -INFINITY);
  if (made == (own->given == 1 && forces_first))
    set_scores(&step, settings->begin_suppress_tokens, -INFINITY);
  if (own->finish) own->finish(own->context, scores, count, sequence, length);
  return is_well(owner);
}
