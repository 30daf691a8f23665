/* Beam search, which keeps and ranks sequences as transformers does. */

/* A model, as far as choosing tokens goes. */
typedef struct scorer {
  /* Writes a row of logits for each of `count` sequences, which have one length. */
  int (*score)(struct scorer *own, const int32_t *const *sequences, int64_t count, int64_t length,
               float *to);
  int64_t vocabulary;
} scorer;

/* May be null. Whether a sequence ends for a reason other than its last token. */
typedef struct ending {
  int (*applies)(void *context, const int32_t *sequence, int64_t length);
  void *context;
} ending;

typedef struct beam_set {
  int32_t **sequences;
  float *totals; /* of their tokens' log-probabilities */
  int64_t count;
} beam_set;

typedef struct search {
  const adjustments *rules;
  const ending *also_ends;
  beam_set running, next;
  int64_t length;      /* of the running sequences */
  candidates finished; /* only their scores, best first */
  token_ids *best;
} search;

static beam_set new_beams(job *own, int64_t count, int64_t room) {
  const beam_set made = {NEW(own, int32_t *, count), NEW(own, float, count)};
  for (int64_t n = 0; is_well(own) && n < count; n++) made.sequences[n] = NEW(own, int32_t, room);
  return made;
}

static double beam_score(const search *own, double total, int64_t made) {
  return total / pow((double)made, own->rules->recipe->length_penalty);
}

/* The likeliest that are one token longer, best first. A place is a beam's row and a token. */
static candidates continuations(job *part, const search *own, scorer *model, float *scores) {
  const recipe *const settings = own->rules->recipe;
  const beam_set *const beams = &own->running;
  const int64_t width = model->vocabulary;
  if (!model->score(model, (const int32_t *const *)beams->sequences, beams->count, own->length,
                    scores))
    return (candidates){part};
  for (int64_t n = 0; n < beams->count; n++) {
    float *const row = scores + n * width;
    log_softmax(row, width);
    adjust(part, own->rules, row, width, beams->sequences[n], own->length);
    if (settings->renormalize_logits) log_softmax(row, width);
    lower_scores(row, width, -beams->totals[n], 0);
  }
  /* So that enough of them do not end. */
  const int64_t ends = settings->end_tokens.count + settings->stop_tokens.count;
  const int64_t wanted = settings->num_beams * rl_max(2, 1 + ends);
  candidates best = best_candidates(part, scores, beams->count * width, wanted);
  best.count = rl_min(best.count, wanted);
  return best;
}

static void finish_beam(search *own, const int32_t *sequence, double total) {
  const int64_t given = own->rules->given, made = own->length + 1 - given;
  const double score = beam_score(own, total, made);
  if (!own->finished.count || score > own->finished.at[0].weight) {
    own->best->count = given;
    EXTEND(own->best, sequence + given, made);
  }
  PUSH(&own->finished, 0, score);
  sort_candidates(&own->finished);
  own->finished.count = rl_min(own->finished.count, own->rules->recipe->num_beams);
}

static void lengthen_beams(search *own, const candidates *ranked, int64_t vocabulary, int is_last) {
  const recipe *const settings = own->rules->recipe;
  beam_set next = own->next;
  next.count = 0;
  for (int64_t rank = 0; rank < ranked->count && next.count < settings->num_beams; rank++) {
    const candidate *const each = &ranked->at[rank];
    int32_t *const sequence = next.sequences[next.count];
    memcpy(sequence, own->running.sequences[each->place / vocabulary],
           (size_t)own->length * sizeof *sequence);
    sequence[own->length] = (int32_t)(each->place % vocabulary);
    const int ends = is_last || ends_text(settings, sequence[own->length]) ||
                     (own->also_ends &&
                      own->also_ends->applies(own->also_ends->context, sequence, own->length + 1));
    if (!ends)
      next.totals[next.count++] = (float)each->weight;
    else if (rank < settings->num_beams)
      finish_beam(own, sequence, each->weight);
  }
  own->next = own->running;
  own->running = next;
  own->length++;
}

/* Whether no running beam is expected to displace a finished one. */
static int is_settled(const search *own, int64_t most) {
  const recipe *const settings = own->rules->recipe;
  if (!own->running.count) return 1;
  if (own->finished.count < settings->num_beams) return 0;
  const int may_grow = settings->early_stopping == STOPS_LATE && settings->length_penalty > 0;
  const double hope =
      beam_score(own, own->running.totals[0], may_grow ? most : own->length - own->rules->given);
  return settings->early_stopping == STOPS_EARLY ||
         hope <= own->finished.at[own->finished.count - 1].weight;
}

/* Adds the best continuation of the sequence, with the token that ended it. */
static int search_beams(scorer *model, const adjustments *rules, const ending *also_ends,
                        int64_t most, token_ids *sequence) {
  job whole = part_of(sequence->owner), part = part_of(sequence->owner);
  const int64_t count = rules->recipe->num_beams, given = sequence->count;
  if (most <= 0) return is_well(&whole);
  search own = {rules,
                also_ends,
                new_beams(&whole, count, given + most),
                new_beams(&whole, count, given + most),
                given,
                {&whole},
                sequence};
  float *const scores = NEW(&whole, float, times(count, model->vocabulary));
  if (scores) memcpy(own.running.sequences[0], sequence->at, (size_t)given * sizeof(int32_t));
  own.running.count = 1;
  for (int64_t made = 1; made <= most && is_well(&whole) && !is_settled(&own, most); made++) {
    const candidates ranked = continuations(&part, &own, model, scores);
    lengthen_beams(&own, &ranked, model->vocabulary, made == most);
    end_part(&part);
  }
  if (!own.finished.count)
    fail(whole.outcome, RUSHLIGHT_FAILED_CHECK,
         "The model left no token that can be chosen. If it is quantised, compile it with wider "
         "weights.");
  end_part(&whole);
  if (!is_well(&whole)) sequence->count = given;
  return is_well(&whole);
}

/* The same by the recipe's beams, or if it has one, by the likeliest token each time. */
static int continue_tokens(scorer *model, const adjustments *rules, token_ids *sequence) {
  const recipe *const settings = rules->recipe;
  if (settings->num_beams > 1) return search_beams(model, rules, NULL, rules->max_tokens, sequence);
  job part = part_of(sequence->owner);
  float *const scores = NEW(&part, float, model->vocabulary);
  for (int64_t made = 0; made < rules->max_tokens && is_well(&part); made++) {
    if (!model->score(model, (const int32_t *[]){sequence->at}, 1, sequence->count, scores) ||
        !adjust(&part, rules, scores, model->vocabulary, sequence->at, sequence->count))
      break;
    const int32_t token = choose_token(&part, &(recipe){0}, NULL, scores, model->vocabulary);
    if (!PUSH(sequence, token) || ends_text(settings, token)) break;
  }
  end_part(&part);
  return is_well(&part);
}
