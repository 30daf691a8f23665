/* Decodes a recording's windows in turn. Each starts where the last one's finished words ended. */

typedef struct whisper {
  framing framing;
  markers markers;
  recipe recipe;
  token_ids opening;
} whisper;

/* Null on failure. */
static scorer *hear_window(job *part, spectrogram *sound, int64_t frame) {
  const rushlight_tensor features = features_at(part, sound, frame);
  const rushlight_tensor *const states = run_for_output(part, NULL, &features, 1);
  return states ? open_decoder(part, states, sound->framing->positions) : NULL;
}

/* Of languages that tie, the one with the lowest token. */
static int32_t detect_language(job *part, const markers *own, scorer *model) {
  float *const logits = NEW(part, float, model->vocabulary);
  int64_t best = ABSENT;
  if (!logits || !model->score(model, (const int32_t *[]){&own->start}, 1, 1, logits))
    return ABSENT;
  EACH_KEY (code, own->languages.map) {
    const int64_t token = code[1].integer;
    if (!is_below(token, model->vocabulary))
      return refuse_asset(part, "task.json", "a language has no token");
    if (best == ABSENT || logits[token] > logits[best] ||
        (logits[token] == logits[best] && token < best))
      best = token;
  }
  return (int32_t)best;
}

static void write_prompt(job *part, const whisper *own, scorer *model, int is_timed,
                         token_ids *to) {
  const markers *const marks = &own->markers;
  PUSH(to, marks->start);
  EACH (given, own->opening) {
    const int is_detected =
        given == own->opening.at && *given == ABSENT && marks->languages.map->count;
    const int32_t token = is_detected ? detect_language(part, marks, model) : *given;
    if (token != ABSENT && token != marks->no_timestamps) PUSH(to, token);
  }
  if (!is_timed && marks->no_timestamps != ABSENT) PUSH(to, marks->no_timestamps);
}

/* transformers adds the prompt's length to `max_length` once more for each window. */
static int64_t most_tokens(const recipe *own, int64_t given, int64_t earlier_windows) {
  const int64_t length = own->max_length > 0 ? own->max_length : own->context;
  const int64_t most =
      own->max_new_tokens == ABSENT ? length + earlier_windows * given : own->max_new_tokens;
  return rl_min(most, own->context - given);
}

static void hold_to_times(void *context, float *scores, int64_t count, const int32_t *sequence,
                          int64_t length) {
  const transcript *const own = context;
  constrain_times(own->markers, (excerpt){scores, count}, sequence + own->prompt.count,
                  length - own->prompt.count);
}

static void transcribe_windows(const whisper *own, spectrogram *sound, int is_timed,
                               transcript *to) {
  job part = part_of(to->tokens.owner);
  for (int64_t number = 0; to->frame < sound->frames && is_well(&part); number++) {
    scorer *const model = hear_window(&part, sound, to->frame);
    if (model && !number) write_prompt(&part, own, model, is_timed, &to->prompt);
    const int64_t given = to->prompt.count;
    const adjustments rules = {&own->recipe,
                               &to->prompt,
                               given,
                               most_tokens(&own->recipe, given, number),
                               is_timed ? hold_to_times : NULL,
                               to};
    token_ids all = {&part};
    if (EXTEND(&all, to->prompt.at, given) && continue_tokens(model, &rules, &all)) {
      all.count -= all.count > given && holds_token(&own->recipe.end_tokens, all.at[all.count - 1]);
      add_window(to, all.at + given, all.count - given,
                 rl_min(sound->frames - to->frame, own->framing.window));
    }
    end_part(&part);
    tell_progress(&part, sound->input, to->frame, sound->frames);
  }
}
