/* The loop that generates: run the model, choose a token, give out its text. */

typedef struct rushlight_generation {
  job *owner;
  recipe recipe; /* with the caller's options */
  token_ids prompt;
  chat chat; /* with no messages, unless the prompt was made of them */
  int is_reply, speculates;
  draws draws;
  schema *schema; /* or null */

  adjustments rules;
  causal_scorer *causal; /* or null */
  scorer *model, timed;  /* a model with an encoder is opened at the first step */
  guesser guesser;
  const schema_state *state;
  float *scores;
  token_ids sequence; /* what is continued, and then the tokens so far */
  token_ids best;     /* no token of a search is certain until it is over, so it all runs first */
  int64_t began;
  int is_spoiled; /* by a failure after a token was chosen */
  speller speller;

  rushlight_report report;
  string piece;
  int64_t given; /* the bytes of the text that pieces have held */
  job conversation;
  unsigned cancellations;
} generation;

static double seconds_since(int64_t start) { return (double)(rl_nanoseconds() - start) * 1e-9; }

static int score_and_time(scorer *timed, const int32_t *const *sequences, int64_t count,
                          int64_t length, float *to) {
  generation *const own = (generation *)((char *)timed - offsetof(generation, timed));
  const int64_t began = rl_nanoseconds();
  if (!own->model && !(own->model = read_source(own->owner, &own->prompt))) return 0;
  if (!own->model->score(own->model, sequences, count, length, to)) return 0;
  if (length == own->rules.given) own->report.prefill_seconds = seconds_since(began);
  return 1;
}

static int ends_search(void *context, const int32_t *sequence, int64_t length) {
  const generation *const own = context;
  return seconds_since(own->began) > own->recipe.max_time ||
         ends_in_text(own->owner, own->speller.stops, sequence, length);
}

static int32_t next_of_search(generation *own) {
  const token_ids *const start = &own->sequence;
  if (own->best.count <= own->rules.given) {
    const int64_t most = rl_min(own->rules.max_tokens, own->recipe.context + 1 - start->count);
    own->best.count = 0;
    if (!EXTEND(&own->best, start->at, start->count) ||
        !search_beams(&own->timed, &own->rules, &(ending){ends_search, own}, most, &own->best))
      return ABSENT;
  }
  return own->best.at[start->count];
}

/* A schema outranks the model's bans, if between them they leave no token. */
static int hold_to_schema(generation *own, const float *logits) {
  const int64_t count = own->timed.vocabulary, wanted = count_contenders(&own->recipe);
  if (!mask_scores(own->schema, own->state, own->scores, wanted)) return 0;
  if (largest_of(own->scores, count) != -INFINITY) return 1;
  memcpy(own->scores, logits, (size_t)count * sizeof *logits);
  if (!mask_scores(own->schema, own->state, own->scores, wanted)) return 0;
  return largest_of(own->scores, count) != -INFINITY ||
         refuse_option(own->owner,
                       "This model has no token for what the schema needs next. Use one whose "
                       "tokenizer can spell any text.");
}

static int32_t next_draw(generation *own) {
  const token_ids *const past = &own->sequence;
  const int64_t count = own->timed.vocabulary;
  float *const logits = own->scores + count;
  if (!score_and_time(&own->timed, (const int32_t *[]){past->at}, 1, past->count, own->scores))
    return ABSENT;
  if (own->schema) memcpy(logits, own->scores, (size_t)count * sizeof *logits);
  if (!adjust(own->owner, &own->rules, own->scores, count, past->at, past->count) ||
      (own->schema && !hold_to_schema(own, logits)))
    return ABSENT;
  return choose_token(own->owner, &own->recipe, &own->draws, own->scores, count);
}

static int64_t count_made(const generation *own) { return own->sequence.count - own->rules.given; }

/* Makes the prompt the start of the sequence, before the tokens so far. */
static int place_prompt(generation *own) {
  token_ids sequence = {own->owner};
  const int64_t made = count_made(own);
  own->causal ? (void)EXTEND(&sequence, own->prompt.at, own->prompt.count)
              : (void)PUSH(&sequence, (int32_t)own->recipe.start_token);
  if (!EXTEND(&sequence, made ? own->sequence.at + own->rules.given : NULL, made)) return 0;
  own->sequence = sequence;
  own->rules.given = sequence.count - made;
  if (own->causal) own->causal->prompt_count = own->rules.given;
  return 1;
}

/* For a reply that has filled the context. */
static int make_room(generation *own) {
  const int64_t context = own->recipe.context;
  return own->causal && own->chat.messages.count && own->recipe.num_beams == 1 &&
         drop_turns(&own->chat, context, context - count_made(own), &own->prompt) &&
         place_prompt(own);
}

/* Gives whether the token ends the text. */
static int accept_token(generation *own, int32_t token) {
  const token_ids *const all = &own->sequence;
  if (!PUSH(&own->sequence, token) || ends_text(&own->recipe, token)) return 1;
  spell_next(&own->speller, token);
  if (own->schema) {
    own->state = state_after(own->schema, own->state, token);
    return !own->state || is_finished(own->state);
  }
  const value *const stops =
      own->recipe.num_beams > 1 ? own->speller.stops : own->recipe.stop_strings;
  return own->speller.has_stopped || ends_in_text(own->owner, stops, all->at, all->count);
}

static const char *reason_to_finish(generation *own) {
  const rushlight_report *const report = &own->report;
  if (count_made(own) == own->rules.max_tokens) return "max_tokens";
  if (own->sequence.count > own->recipe.context && !make_room(own)) return "context";
  /* Only time ends a search where no other limit does. */
  const int is_late = own->recipe.num_beams > 1
                          ? own->sequence.count == own->best.count
                          : report->prefill_seconds + report->decode_seconds > own->recipe.max_time;
  return is_late ? "max_time" : NULL;
}

static void update_report(generation *own) {
  rushlight_report *const report = &own->report;
  report->text = span_in(&own->speller.text).data;
  report->text_bytes = (size_t)own->speller.settled;
  report->tokens = own->sequence.at + own->rules.given;
  report->token_count = count_made(own);
  report->prompt_tokens = own->prompt.at;
  report->prompt_token_count = own->prompt.count;
  report->reused_tokens = own->causal ? own->causal->reused : 0;
  report->guessed_tokens = own->causal ? own->causal->guessed : 0;
  report->dropped_messages = own->chat.dropped;
}

/* After a failure to run the model, such as a cancellation, it may be called again. */
static int take_step(generation *own) {
  rushlight_report *const report = &own->report;
  if (own->is_spoiled)
    return fail(own->owner->outcome, RUSHLIGHT_NEEDS_RESET,
                "An earlier failure has left this generation incomplete. Begin another.");
  if (!may_go_on(own->owner)) return 0;
  int is_stop = 0;
  if (own->rules.max_tokens) {
    const double prefilled = report->prefill_seconds;
    own->began = rl_nanoseconds();
    const int32_t token = own->recipe.num_beams > 1 ? next_of_search(own) : next_draw(own);
    if (token == ABSENT) return 0;
    report->decode_seconds += seconds_since(own->began) - (report->prefill_seconds - prefilled);
    is_stop = accept_token(own, token);
  }
  const char *const reason = is_stop ? "stop" : reason_to_finish(own);
  if (reason) spell_next(&own->speller, ABSENT);
  if (!(own->is_spoiled = !is_well(own->owner))) report->finish_reason = reason;
  update_report(own);
  return is_well(own->owner);
}

static int finish_generation(generation *own) {
  while (!own->report.finish_reason && take_step(own)) continue;
  return is_well(own->owner);
}

/* Give it a prompt, and whatever else differs from the recipe, before it is started. */
static generation *new_generation(job *own, const recipe *settings) {
  generation *const made = NEW(own, generation, 1);
  if (!made) return NULL;
  *made = (generation){own, *settings, {own}, {{own}}, .is_reply = 1, .speculates = 1};
  made->draws = seeded_draws(&(fields){own, &NOTHING});
  made->sequence.owner = made->best.owner = made->piece.owner = own;
  made->speller =
      (speller){.stops = settings->stop_strings, .window = {own}, .held = {own}, .text = {own}};
  made->conversation = part_of(own);
  return made;
}

static int require_token(const job *own, int64_t token, int64_t known) {
  return is_below(token, known) ||
         refuse_input(own, "There is no token %jd. This model's are 0 to %jd.", token, known - 1);
}

static int require_context(generation *own) {
  const int64_t context = own->recipe.context;
  if (own->prompt.count <= context ||
      (own->chat.messages.count && drop_turns(&own->chat, context, context, &own->prompt)))
    return 1;
  return refuse_input(own->owner,
                      "The prompt has %jd tokens, but this file's context is %jd. Shorten the %s, "
                      "or compile the model with a longer --context.",
                      own->prompt.count, context,
                      own->chat.messages.count > 1 ? "last turn or the system message" : "prompt");
}

/* Checks all, so that nothing is refused once text has begun. `max_tokens` is ABSENT for the
 * model's own limit. */
static int start_generation(generation *own, int64_t max_tokens) {
  job *const owner = own->owner;
  const recipe *const settings = &own->recipe;
  const int is_causal = settings->start_token == ABSENT;
  const int64_t vocabulary = vocabulary_of(owner), source = settings->source_vocabulary;
  if (!own->prompt.count)
    refuse_input(owner, "The prompt has no tokens. Give the model something to continue.");
  EACH (token, own->prompt) require_token(owner, *token, source == ABSENT ? vocabulary : source);
  if (!is_well(owner) ||
      !(is_causal ? require_context(own) : require_room(owner, settings, own->prompt.count)))
    return 0;
  if (is_causal && !(own->causal = open_causal(owner, settings))) return 0;
  own->model = is_causal ? &own->causal->scorer : NULL;
  own->timed = (scorer){score_and_time, vocabulary};
  own->guesser = new_guesser();
  if (is_causal && own->speculates && settings->num_beams == 1)
    own->causal->guesser = &own->guesser;
  own->rules = (adjustments){settings, &own->prompt};
  place_prompt(own);
  own->rules.max_tokens = max_tokens == ABSENT ? own_limit(owner, settings, own->rules.given)
                                               : rl_min(max_tokens, INT32_MAX);
  own->scores = NEW(owner, float, own->schema ? 2 * vocabulary : vocabulary);
  own->speller.tokenizer = has_tokenizer(owner) ? tokenizer_of(owner) : NULL;
  own->speller.is_exact = own->schema != NULL;
  if (is_causal && !own->is_reply) spell_after(&own->speller, &own->prompt);
  if (is_well(owner)) update_report(own);
  return is_well(owner);
}
