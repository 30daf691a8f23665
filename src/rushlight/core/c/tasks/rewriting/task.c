/* Translations, summaries and other texts that a model with an encoder makes from a text. */

static void take_length(const fields *options, const char *name, int64_t least, int64_t *to) {
  *to = rl_min(read_count(options, name, *to, least, INT64_MAX), INT32_MAX);
}

static void take_pipeline_options(const fields *options, recipe *to) {
  if (has_field(options, "max_length")) to->max_new_tokens = ABSENT;
  take_length(options, "max_new_tokens", 0, &to->max_new_tokens);
  take_length(options, "max_length", 2, &to->max_length);
  take_length(options, "min_length", 0, &to->min_length);
  take_length(options, "no_repeat_ngram_size", 0, &to->no_repeat_ngram_size);
  to->length_penalty = read_real(options, "length_penalty", to->length_penalty);
  const int draws = read_truth(options, "do_sample", ABSENT);
  choose_manner(options->owner, to, draws == ABSENT ? ABSENT : draws * to->drawing_temperature, 0,
                read_count(options, "num_beams", ABSENT, 1, INT64_MAX));
}

/* With the tokens that the model expects round it. As in the pipeline, it may name special ones,
 * such as T5's blanks. */
static void encode_source(rl_span prefix, rl_span given, int may_cut, token_ids *to) {
  job *const own = to->owner;
  string text = {own};
  if (require_utf8(own, given, "The text") && !without_blanks(given = without_mark(given)).bytes)
    refuse_input(own, "The text is empty. Give it some words.");
  add_span(&text, prefix);
  add_span(&text, given);
  encoding whole = encode_texts(own, (rl_span[]){span_in(&text)}, 1);
  if (may_cut) {
    const text_recipe *const saved =
        has_asset(own, "text.json") ? keep(own, read_text_recipe) : NULL;
    cut_encoding(own, &whole, longest_source(own), saved && saved->cuts_left);
  }
  const text_layout tokens = lay_out(own, &whole, NULL);
  EACH (token, tokens) PUSH(to, token->id);
}

static void warn_if_unfinished(const generation *own) {
  const char *const reason = own->report.finish_reason;
  const int has_limit = own->recipe.max_new_tokens != ABSENT || own->recipe.max_length != ABSENT;
  const int is_full = strcmp(reason, "context") == 0;
  if (is_full || (strcmp(reason, "max_tokens") == 0 && !has_limit))
    warn_of_cut(own->owner, "The answer was cut off after %jd tokens. For more, %s.",
                own->report.token_count,
                is_full ? "compile the model with a longer --context" : "give max_new_tokens");
}

static void rewrite(prediction *own) {
  const char *const key = strcmp(own->name, "translation") == 0     ? "translation_text"
                          : strcmp(own->name, "summarization") == 0 ? "summary_text"
                                                                    : "generated_text";
  recipe settings;
  find_recipe(own->owner, &settings);
  const int64_t language = choose_languages(own, &settings);
  const int is_last = read_count(&own->settings, "language_place", 0, -1, 0) != 0;
  const int may_cut = read_truth(&own->options, "truncation", 0);
  take_pipeline_options(&own->options, &settings);
  EACH_INPUT(input, own) {
    generation *const answer = new_generation(&own->scratch, &settings);
    if (!answer) return;
    token_ids *const source = &answer->prompt;
    encode_source(settings.prefix, text_in(own, input), may_cut, source);
    if (language != ABSENT && source->count)
      source->at[is_last ? source->count - 1 : 0] = (int32_t)language;
    if (!start_generation(answer, ABSENT) || !finish_generation(answer)) return;
    warn_if_unfinished(answer);
    string text = {&own->scratch};
    spell_tokens(answer->speller.tokenizer, answer->report.tokens, answer->report.token_count,
                 &text);
    values result = {own->owner}, list = {own->owner};
    put_text(&result, key, span_in(&text));
    put_map(&list, NULL, &result);
    put_list(&own->results, NULL, &list);
  }
}
