/* Speech to text with a model that gives a piece of text, or a blank, for each frame. */

/* Neighbouring frames that have the same piece, which is not the blank. */
typedef struct utterance {
  int64_t token, start, stop;
} utterance;

typedef struct ctc {
  const fields *settings;
  const value *pieces; /* each token's, and null for the blank */
  listening ears;
  int64_t frame;         /* the samples from one frame to the next */
  int64_t chunk, margin; /* in samples, and each a whole number of frames */
  int64_t frames;        /* so far */
  LIST(utterance) said;
} ctc;

static ctc read_ctc(const fields *settings) {
  return (ctc){settings, read_list(settings, "pieces"), read_listening(settings),
               need_count(settings, "frame", 1, INT32_MAX), ALL_SAMPLES};
}

static int64_t in_whole_frames(const ctc *own, double seconds) {
  return (int64_t)rint(seconds * (double)own->ears.rate / (double)own->frame) * own->frame;
}

static void choose_chunks(ctc *own, const fields *options) {
  const double FOR_EVER = 1e7;
  const double chunk =
      fmin(read_number(options, "chunk_length_s", 0, 0, DBL_MAX, "of seconds"), FOR_EVER);
  const double margin =
      read_number(options, "stride_length_s", chunk / 6, 0, DBL_MAX, "of seconds");
  if (chunk == 0) return;
  own->chunk = in_whole_frames(own, chunk);
  own->margin = in_whole_frames(own, fmin(margin, FOR_EVER));
  if (own->chunk <= 2 * own->margin || own->chunk < own->ears.shortest)
    refuse_option(
        options->owner,
        "`chunk_length_s` must be more than twice `stride_length_s`, and at least %.3g seconds.",
        (double)own->ears.shortest / (double)own->ears.rate);
}

static void add_frames(ctc *own, const rushlight_tensor *tokens, int64_t start, int64_t stop) {
  for (int64_t n = start; n < rl_min(stop, count_elements(tokens)); n++, own->frames++) {
    const double token = element_of(tokens, n);
    if (!(token >= 0 && token < own->pieces->count)) {
      refuse_asset(own->said.owner, "task.json", "it has fewer pieces than the model");
      return;
    }
    const value *const piece = &own->pieces->items[(int64_t)token];
    utterance *const last = own->said.count ? &own->said.at[own->said.count - 1] : NULL;
    if (piece->kind != RUSHLIGHT_TEXT) continue;
    if (last && last->stop == own->frames &&
        are_equal(text_of(piece), text_of(&own->pieces->items[last->token])))
      last->stop++;
    else
      PUSH(&own->said, (int64_t)token, own->frames, own->frames + 1);
  }
}

/* Chunks overlap, and the frames in their margins, which lack context, are dropped. */
static void hear_chunks(ctc *own, const rushlight_input *input) {
  job *const owner = own->said.owner;
  float_stream *const samples = open_recording(owner, input, own->ears.rate, 1);
  for (int64_t start = 0, is_last = 0; !is_last && is_well(owner);
       start += own->chunk - 2 * own->margin) {
    excerpt heard = read_stream(samples, start, start + own->chunk + 1);
    is_last = heard.count <= own->chunk;
    heard.count = rl_min(heard.count, own->chunk);
    if (start && heard.count < own->ears.shortest) return;
    job part = part_of(owner);
    const rushlight_tensor logits = logits_of(&part, &own->ears, input, heard);
    const rushlight_tensor *const tokens = run_for_output(&part, "finish", &logits, 1);
    if (tokens) {
      const double frames = rint((double)heard.count / (double)own->frame);
      const double dropped = rint((double)own->margin / (double)heard.count * frames);
      add_frames(own, tokens, start ? (int64_t)dropped : 0,
                 is_last ? INT64_MAX : (int64_t)(frames - dropped));
    }
    end_part(&part);
  }
}

/* `spellings` has one for each piece. */
static rl_span spell_piece(const ctc *own, const value *spellings, int64_t token) {
  const value *const delimiter = field(own->settings->map, "delimiter");
  const int is_space = delimiter->kind == RUSHLIGHT_TEXT &&
                       are_equal(text_of(&own->pieces->items[token]), text_of(delimiter));
  return is_space ? read_text(own->settings, "space") : text_of(&spellings->items[token]);
}

/* The compiler puts each piece in lower case, unless that depends on its neighbours. */
static void put_transcription(const ctc *own, values *to) {
  job *const owner = own->said.owner;
  const value *const lowered = read_list(own->settings, "lowered");
  const int is_lowered = lowered->count == own->pieces->count;
  string joined = {owner}, text = {owner};
  EACH (each, own->said)
    add_span(&joined, spell_piece(own, is_lowered ? lowered : own->pieces, each->token));
  rl_span words = without_blanks(span_in(&joined));
  if (!is_lowered && read_truth(own->settings, "lowercase", 0)) {
    if (!has_host(owner))
      refuse_input(owner,
                   "This file's transcripts are put in lower case only by Python. Compile "
                   "the model again, or with no do_lower_case in its tokenizer's settings.");
    values arguments = {owner};
    put_text(&arguments, NULL, words);
    words = text_of(ask_host(owner, "lower", &arguments));
  }
  add_span(&text, words);
  if (read_truth(own->settings, "cleans_spaces", 0)) drop_loose_spaces(&text, 0);
  put_text(to, "text", span_in(&text));
}

static void put_timed_pieces(const ctc *own, values *to, int by_word) {
  const rl_span space = read_text(own->settings, "space");
  values chunks = {to->owner};
  string text = {own->said.owner};
  for (int64_t first = 0, next; first < own->said.count; first = next + (next == first)) {
    text.count = 0;
    for (next = first; next < (by_word ? own->said.count : first + 1); next++) {
      const rl_span piece = spell_piece(own, own->pieces, own->said.at[next].token);
      if (by_word && are_equal(piece, space)) break;
      add_span(&text, piece);
    }
    if (next == first) continue;
    const int64_t frames[] = {own->said.at[first].start, own->said.at[next - 1].stop};
    values chunk = {to->owner}, times = {to->owner};
    for (int n = 0; n < 2; n++)
      put_real(&times, NULL, (double)frames[n] * (double)own->frame / (double)own->ears.rate);
    put_text(&chunk, "text", span_in(&text));
    put_list(&chunk, "timestamp", &times);
    put_map(&chunks, NULL, &chunk);
  }
  put_list(to, "chunks", &chunks);
}

static void transcribe_by_ctc(prediction *own) {
  ctc task = read_ctc(&own->settings);
  const value *const times = field(own->options.map, "return_timestamps");
  const int by_character = is_text(times, "char");
  const int has_times = by_character || is_text(times, "word") || times->integer;
  if (!has_times && times->kind > RUSHLIGHT_INTEGER)
    refuse_field(&own->options, "return_timestamps", "one of False, True, word, char");
  choose_chunks(&task, &own->options);
  EACH_INPUT(input, own) {
    ctc heard = task;
    values result = {own->owner};
    heard.said.owner = &own->scratch;
    hear_chunks(&heard, input);
    put_transcription(&heard, &result);
    if (has_times) put_timed_pieces(&heard, &result, !by_character);
    put_map(&own->results, NULL, &result);
  }
}

/* For the compiler to check. Each input's tensor holds a token for each frame. */
static void spell_frames(prediction *own) {
  EACH_INPUT(input, own) {
    ctc heard = read_ctc(&own->settings);
    values result = {own->owner};
    heard.said.owner = &own->scratch;
    add_frames(&heard, &input->tensor, 0, INT64_MAX);
    put_transcription(&heard, &result);
    put_map(&own->results, NULL, &result);
  }
}
