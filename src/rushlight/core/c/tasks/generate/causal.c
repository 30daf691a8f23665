/* Scores with a causal model, and remembers which tokens are in its cache, so that only new ones
 * are computed. Each step names its whole sequence, so generations that share a model cannot be
 * mixed up.
 *
 * It may run ahead on guesses. `verify` gives the very bits that `decode` would, so that changes
 * only the time that a text takes, whether it is greedy or drawn. */

enum {
  LONGEST_RUN = 256, /* longer ones are no faster, and need more working memory */
  MOST_GUESSES = 7,
};

/* The session's. */
typedef struct token_cache {
  int64_t revision;
  int32_t *tokens;
  int64_t count, room;
  int64_t furthest;       /* that has been written since the last call at position 0 */
  int64_t prompt_count;   /* the first so many were a prompt, or 0 */
  float *prompt_logits;   /* `decode` rounds differently, and a prompt should repeat its text */
  int64_t guessed;        /* the tokens after `count` that `verify` took */
  float *rows, *next_row; /* its logits, and those after the first of these tokens */
  int64_t most_guesses;
} token_cache;

typedef struct causal_scorer {
  scorer scorer;
  job *owner;
  const recipe *recipe;
  token_cache *cache;
  int64_t prompt_count;
  guesser *guesser; /* or null */
  int64_t reused, guessed;
} causal_scorer;

/* Other backends choose their kernels by a call's sizes. */
static int verifies_exactly(const job *own) {
  const char *const backend = rushlight_backend(own->session->model, "verify");
  return backend && !strcmp(backend, rushlight_backend(own->session->model, "decode")) &&
         (!strcmp(backend, "native") || !strcmp(backend, "portable"));
}

static void *make_token_cache(job *own) {
  job part = part_of(own);
  recipe settings;
  find_recipe(&part, &settings);
  end_part(&part);
  const int64_t vocabulary = vocabulary_of(own);
  token_cache *const made = NEW(own, token_cache, 1);
  if (!made) return NULL;
  if (verifies_exactly(own))
    made->most_guesses =
        rl_min(axis_range(own, find_method(own, "verify"), 0).high - 1, MOST_GUESSES);
  made->tokens = NEW(own, int32_t, made->room = settings.context);
  made->prompt_logits = NEW(own, float, vocabulary);
  made->rows = NEW(own, float, (made->most_guesses + 1) * vocabulary);
  return made;
}

static int can_go_back_to(const causal_scorer *own, int64_t position) {
  return own->recipe->rewind == ABSENT || own->cache->furthest - position <= own->recipe->rewind;
}

/* Runs the cache's next so many tokens. */
static int feed(causal_scorer *own, const char *method, int64_t count, float *to, int64_t rows) {
  token_cache *const cache = own->cache;
  int64_t position = cache->count;
  if (!run_on_tokens(own->owner, method, cache->tokens + position, count, &position, 1, to,
                     rows * own->scorer.vocabulary))
    return 0;
  cache->revision++;
  cache->furthest = rl_max(position ? cache->furthest : 0, position + count);
  return 1;
}

static void copy_row(const causal_scorer *own, float *to, const float *from) {
  memcpy(to, from, (size_t)own->scorer.vocabulary * sizeof *to);
}

static int take_next_row(causal_scorer *own, float *to) {
  copy_row(own, to, own->cache->next_row);
  own->cache->next_row += own->scorer.vocabulary;
  own->cache->count++;
  return 1;
}

static int advance(causal_scorer *own, const int32_t *sequence, int64_t length, float *to) {
  token_cache *const cache = own->cache;
  const int is_prompt = length == own->prompt_count;
  const int64_t same =
      shared_length(cache->tokens, sequence, rl_min(length, cache->count + cache->guessed));
  int32_t guesses[MOST_GUESSES];
  int64_t room = rl_min(cache->most_guesses, own->recipe->context - length);
  if (own->recipe->rewind != ABSENT) room = rl_min(room, own->recipe->rewind);
  const int64_t guess_count =
      own->guesser && !is_prompt ? guess_tokens(own->guesser, sequence, length, guesses, room) : 0;
  if (!is_prompt && same == length && length == cache->count + 1) {
    cache->guessed--;
    own->guessed++;
    return take_next_row(own, to);
  }
  cache->guessed = 0;
  if (same == length && length == cache->prompt_count && can_go_back_to(own, length)) {
    cache->count = length;
    if (is_prompt) own->reused = length;
    copy_row(own, to, cache->prompt_logits);
    return 1;
  }
  cache->count = rl_min(rl_min(same, cache->count), length - 1);
  if (!can_go_back_to(own, cache->count)) cache->count = 0;
  if (cache->count < cache->prompt_count) cache->prompt_count = 0;
  if (is_prompt) own->reused = cache->count;
  memcpy(cache->tokens, sequence, (size_t)length * sizeof *sequence);
  if (guess_count && cache->count == length - 1) {
    memcpy(cache->tokens + length, guesses, (size_t)guess_count * sizeof *guesses);
    if (!feed(own, "verify", 1 + guess_count, cache->rows, 1 + guess_count)) return 0;
    cache->guessed = guess_count;
    cache->next_row = cache->rows;
    return take_next_row(own, to);
  }
  for (int64_t run; (run = rl_min(length - cache->count, LONGEST_RUN)); cache->count += run)
    if (!feed(own, run > 1 ? "prefill" : "decode", run, to, 1)) return 0;
  if (is_prompt) copy_row(own, cache->prompt_logits, to);
  if (is_prompt) cache->prompt_count = length;
  return 1;
}

/* Something else may use the model at any time, and an interrupted call may have torn its state. */
static int score_sequence(causal_scorer *own, const int32_t *sequence, int64_t length, float *to) {
  token_cache *const cache = own->cache;
  do {
    if (revision_of(own->owner) != cache->revision) {
      cache->count = cache->guessed = cache->prompt_count = cache->furthest = 0;
      if (!reset_model(own->owner)) return 0;
      cache->revision = revision_of(own->owner);
    }
    if (!advance(own, sequence, length, to)) return 0;
  } while (revision_of(own->owner) != cache->revision && is_well(own->owner));
  return is_well(own->owner);
}

typedef struct numbered_sequence {
  const int32_t *tokens;
  int64_t number;
} numbered_sequence;

static int comes_first(const void *length, const void *a, const void *b) {
  return memcmp(((const numbered_sequence *)a)->tokens, ((const numbered_sequence *)b)->tokens,
                (size_t)*(const int64_t *)length * sizeof(int32_t)) < 0;
}

/* There is one cache, so each beam computes again what it has to itself. Kin go side by side. */
static int score_causally(scorer *model, const int32_t *const *sequences, int64_t count,
                          int64_t length, float *to) {
  causal_scorer *const own = (causal_scorer *)model;
  job part = part_of(own->owner);
  LIST(numbered_sequence) order = {&part};
  for (int64_t n = 0; n < count; n++) PUSH(&order, sequences[n], n);
  SORT(&part, order.at, order.count, comes_first, &length);
  EACH (each, order)
    if (is_well(&part))
      score_sequence(own, each->tokens, length, to + each->number * model->vocabulary);
  end_part(&part);
  return is_well(&part);
}

/* No sequence may be longer than the recipe's context. */
static causal_scorer *open_causal(job *own, const recipe *settings) {
  const causal_scorer made = {
      {score_causally, vocabulary_of(own)}, own, settings, keep(own, make_token_cache)};
  if (made.cache && made.cache->room != settings->context) refuse_method(own, "prefill");
  return copy_of(own, &made, sizeof made);
}
