/* Turns tokens into text as they come, and gives out only text that can no longer change. */

typedef struct speller {
  const tokenizer *tokenizer; /* or null, and then there is no text */
  int is_exact;               /* each token adds its own bytes and nothing else */
  const value *stops;         /* a list of texts */

  /* A token's text depends on what precedes it, so each is decoded after those of the last piece.
   */
  token_ids window;
  int64_t spelled_tokens, spelled_bytes;

  string held; /* until it is whole characters, and no space in it may yet be dropped */
  string text;
  int64_t settled; /* of that text, what cannot be part of a stop */
  int has_stopped;
} speller;

static int64_t without_unfinished(rl_span text) {
  const rl_span mark = span_of(REPLACEMENT_BYTES);
  while (text.bytes >= mark.bytes && starts_with(span_from(text, text.bytes - mark.bytes), mark))
    text.bytes -= mark.bytes;
  return text.bytes;
}

static void drop_first(string *own, int64_t count) {
  if (!count) return;
  own->count -= count;
  memmove(own->at, own->at + count, (size_t)own->count + 1);
}

static rl_span decode_window(job *part, const speller *own) {
  string text = {part};
  decode_tokens(own->tokenizer, own->window.at, own->window.count, 0, &text);
  return span_in(&text);
}

/* The text will go on from these tokens. */
static void spell_after(speller *own, const token_ids *preceding) {
  if (!own->tokenizer || own->is_exact) return;
  job part = part_of(own->text.owner);
  EXTEND(&own->window, preceding->at, preceding->count);
  own->spelled_tokens = own->window.count;
  own->spelled_bytes = without_unfinished(decode_window(&part, own));
  end_part(&part);
}

/* Holds what the window has gained. At the end, a character that was never completed is left out.
 */
static void take_from_window(speller *own, int is_last) {
  job part = part_of(own->text.owner);
  const rl_span all = decode_window(&part, own);
  const int64_t whole = without_unfinished(all);
  int64_t start = own->spelled_bytes;
  while (start < whole && is_within_character(all.data[start])) start++;
  if (start < whole && (is_last || whole == all.bytes)) {
    add_span(&own->held, (rl_span){all.data + start, whole - start});
    token_ids *const window = &own->window;
    window->count -= own->spelled_tokens;
    memmove(window->at, window->at + own->spelled_tokens, (size_t)window->count * sizeof(int32_t));
    own->spelled_tokens = window->count;
    own->spelled_bytes = decode_window(&part, own).bytes;
  }
  end_part(&part);
}

static int64_t whole_characters(rl_span text) {
  int64_t whole = 0;
  for (int64_t place = 0; place < text.bytes && next_character(text, &place) != ABSENT;)
    whole = place;
  return whole;
}

/* No loose space can reach across three other characters. */
static int64_t before_loose_spaces(rl_span text) {
  int64_t sure = 0;
  for (int64_t place = 0, run = 3; place < text.bytes; place++)
    if ((run = text.data[place] == ' ' ? 0 : run + 1) >= 3) sure = place + 1;
  return sure;
}

/* Cuts the text at the first stop, and holds back whatever might be the start of one. */
static void settle_text(speller *own, int is_last) {
  int64_t doubtful = own->text.count;
  for (int64_t place = own->settled; place < own->text.count; place++) {
    const rl_span rest = {own->text.at + place, own->text.count - place};
    EACH_ITEM (stop, own->stops) {
      if (starts_with(rest, text_of(stop))) {
        own->text.at[own->settled = own->text.count = place] = 0;
        own->has_stopped = 1;
        return;
      }
      if (!is_last && starts_with(text_of(stop), rest)) doubtful = rl_min(doubtful, place);
    }
  }
  own->settled = doubtful;
}

/* `token` is ABSENT at the end. */
static int spell_next(speller *own, int32_t token) {
  const int is_last = token == ABSENT;
  if (!own->tokenizer || own->has_stopped) return 1;
  if (own->is_exact && !is_last) add_token_bytes(own->tokenizer, token, &own->held);
  if (!own->is_exact && (is_last || PUSH(&own->window, token))) take_from_window(own, is_last);
  const rl_span held = span_in(&own->held);
  const int cleans = !own->is_exact && cleans_spaces(own->tokenizer);
  const int64_t ready = cleans && !is_last ? before_loose_spaces(held) : whole_characters(held);
  const int64_t start = own->text.count;
  if (!add_span(&own->text, (rl_span){held.data, ready})) return 0;
  drop_first(&own->held, ready);
  if (cleans) drop_loose_spaces(&own->text, start);
  settle_text(own, is_last);
  return 1;
}

/* Whether the last token completes one of the texts, which may begin in the prompt or hold special
 * tokens. */
static int ends_in_text(const job *own, const value *texts, const int32_t *tokens, int64_t count) {
  job part = part_of(own);
  int is_found = 0;
  EACH_ITEM (each, texts) {
    const tokenizer *const words = tokenizer_of(own);
    const rl_span wanted = text_of(each);
    const int64_t tail = rl_min(count, wanted.bytes + 1);
    string before = {&part}, all = {&part};
    if (!words || !decode_tokens(words, tokens + count - tail, tail - 1, 1, &before) ||
        !decode_tokens(words, tokens + count - tail, tail, 1, &all))
      break;
    const int64_t old = without_unfinished(span_in(&before));
    for (int64_t place = rl_max(old - wanted.bytes + 1, 0); place < all.count; place++)
      is_found |= starts_with((rl_span){all.at + place, all.count - place}, wanted);
  }
  end_part(&part);
  return is_found;
}
