/* What a Whisper model can be asked, and the form of its answer. */

/* The caller's, or else the model's own. Empty if there is neither. */
static rl_span chosen_text(const prediction *own, const char *option, const char *setting) {
  const rl_span given = read_text(&own->options, option);
  return given.bytes ? given : read_text(&own->settings, setting);
}

static whisper read_whisper(const prediction *own) {
  const fields saved = read_map(&own->settings, "recipe"), *const options = &own->options;
  whisper made = {read_framing(&own->settings), read_markers(&own->settings), read_recipe(&saved)};
  recipe *const rules = &made.recipe;
  rules->num_beams = read_count(options, "num_beams", rules->num_beams, 1, rules->num_beams);
  rules->max_new_tokens =
      read_count(options, "max_new_tokens", rules->max_new_tokens, 1, rules->context);
  made.opening = opening_of(&made.markers, chosen_text(own, "language", "default_language"),
                            chosen_text(own, "task", "default_task"));
  return made;
}

static int asks_for_times(const prediction *own) {
  const value *const given = field(own->options.map, "return_timestamps");
  if (given->kind > RUSHLIGHT_INTEGER)
    refuse_option(own->owner,
                  "Whisper's phrases have times, and its words have none. Give "
                  "return_timestamps=True, not %s.",
                  spell_value(given).text);
  return given->integer || read_truth(&own->settings, "return_timestamps", 0);
}

/* In hundredths of a second. */
static void put_times(values *to, const framing *sizes, const segment *given) {
  const int64_t frames[] = {given->start, given->stop};
  values times = {to->owner};
  for (int n = 0; n < 2; n++) {
    const double seconds = (double)frames[n] * (double)sizes->hop / (double)sizes->rate;
    frames[n] == ABSENT ? put_none(&times, NULL)
                        : put_real(&times, NULL, rint(100 * seconds) / 100);
  }
  put_list(to, "timestamp", &times);
}

/* Puts a map for each part, with its times if `sizes` is given, and likewise its language.
 * Gives all their text. */
static rl_span put_segments(values *to, const transcript *heard, const segments *parts,
                            const framing *sizes, const value *language) {
  job *const scratch = heard->tokens.owner;
  const tokenizer *const speller = tokenizer_of(scratch);
  string text = {scratch};
  token_ids words = {scratch};
  EACH (part, *parts) {
    const int64_t start = text.count;
    words.count = 0;
    for (int64_t n = part->first; n < part->first + part->count; n++)
      if (is_spoken(heard->markers, heard->tokens.at[n])) PUSH(&words, heard->tokens.at[n]);
    if (!is_well(scratch) || !spell_tokens(speller, words.at, words.count, &text)) break;
    values entry = {to->owner};
    if (language) put_value(&entry, "language", language);
    if (sizes) put_times(&entry, sizes, part);
    put_text(&entry, "text", (rl_span){span_in(&text).data + start, text.count - start});
    put_map(to, NULL, &entry);
  }
  return span_in(&text);
}

static void transcribe_by_whisper(prediction *own) {
  const int shows_times = asks_for_times(own);
  const int shows_language = read_truth(&own->options, "return_language", 0);
  const int shows_segments = read_truth(&own->options, "return_segments", 0);
  const whisper task = read_whisper(own);
  const framing *const sizes = &task.framing;
  EACH_INPUT(input, own) {
    job *const scratch = &own->scratch, part = part_of(scratch);
    spectrogram sound = open_spectrogram(&part, sizes, input);
    const int is_timed = shows_times || shows_segments || sound.frames > sizes->window;
    if (is_timed && task.markers.no_timestamps == ABSENT)
      refuse_input(scratch,
                   NAME
                   " is not transcribed. Times, and recordings longer than one window, need a "
                   "no_timestamps_token_id in the model's generation_config.json. Copy that "
                   "file from the original model, and compile again.",
                   name_of_recording(input));
    transcript heard = {&task.markers, sizes->window / sizes->positions, 0, {scratch}, {scratch},
                        {scratch}};
    transcribe_windows(&task, &sound, is_timed, &heard);
    end_part(&part);

    const segments chunks = chunks_of(&heard, sizes->window);
    const value *const language = shows_language ? language_in(&task.markers, &heard.prompt) : NULL;
    values result = {own->owner}, chunk_list = {own->owner}, segment_list = {own->owner};
    put_text(&result, "text",
             put_segments(&chunk_list, &heard, &chunks, shows_times ? sizes : NULL, language));
    if (shows_times || shows_language) put_list(&result, "chunks", &chunk_list);
    if (shows_segments) {
      put_segments(&segment_list, &heard, &heard.segments, sizes, NULL);
      put_list(&result, "segments", &segment_list);
    }
    put_map(&own->results, NULL, &result);
  }
}

static void give_first_window(prediction *own) {
  const framing sizes = read_framing(&own->settings);
  EACH_INPUT(input, own) {
    spectrogram sound = open_spectrogram(&own->scratch, &sizes, input);
    if (sound.frames > sizes.window)
      warn(own->owner,
           NAME
           " is longer than the %.3g seconds that the encoder hears at once. Only a transcript "
           "covers the rest.",
           name_of_recording(input), (double)(sizes.window * sizes.hop) / (double)sizes.rate);
    const rushlight_tensor features = features_at(own->owner, &sound, 0);
    put_tensor(&own->results, NULL, &features);
  }
}
