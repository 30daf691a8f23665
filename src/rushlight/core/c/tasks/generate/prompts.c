/* From a text, or from messages, to a prompt's tokens. A chat that outgrows the context loses its
 * oldest turns, and keeps its system messages. */

static int add_ids(token_ids *to, const text_tokens *tokens) {
  EACH (token, *tokens) PUSH(to, token->id);
  return is_well(to->owner);
}

/* With the tokens that the model expects round it. Only a raw text can hold control tokens. */
static int encode_prompt(rl_span prefix, rl_span given, int is_raw, token_ids *to) {
  job part = part_of(to->owner);
  const tokenizer *const words = tokenizer_of(&part);
  string text = {&part};
  byte_ranges plain = {&part};
  text_tokens tokens = {&part};
  add_span(&text, prefix);
  add_span(&text, given);
  if (!is_raw) PUSH(&plain, prefix.bytes, text.count);
  if (is_well(&part) && encode_text(words, span_in(&text), &plain, &tokens))
    EACH (each, *layout_of(words, 0))
      each->id == FIRST_TEXT ? add_ids(to, &tokens) : PUSH(to, each->id) != NULL;
  end_part(&part);
  return is_well(&part);
}

typedef struct chat {
  values messages;
  int64_t opening; /* the system messages at its start */
  int64_t dropped; /* of those that follow them */
} chat;

static int has_role(const value *message, const char *role) {
  return is_text(field(message, "role"), role);
}

static int is_open(const chat *own) {
  return has_role(&own->messages.at[own->messages.count - 1], "assistant");
}

static void put_message(values *to, const char *role, rl_span content) {
  values message = {to->owner};
  put_text(&message, "role", span_of(role));
  put_text(&message, "content", content);
  put_map(to, NULL, &message);
}

static int is_message(const value *own) {
  const int32_t content = field(own, "content")->kind;
  return field(own, "role")->kind == RUSHLIGHT_TEXT &&
         (content == RUSHLIGHT_TEXT || content == RUSHLIGHT_LIST ||
          field(own, "tool_calls") != &NOTHING);
}

static values kept_messages(job *part, const chat *own, int64_t dropped) {
  values kept = {part};
  const int64_t first = own->opening + dropped;
  EXTEND(&kept, own->messages.at, own->opening);
  EXTEND(&kept, own->messages.at + first, own->messages.count - first);
  return kept;
}

static int encode_chat(const chat *own, int64_t dropped, token_ids *to) {
  job part = part_of(to->owner);
  const values kept = kept_messages(&part, own, dropped);
  values list = {&part};
  string text = {&part};
  byte_ranges plain = {&part};
  text_tokens tokens = {&part};
  put_list(&list, NULL, &kept);
  if (is_well(&part) && render_chat(&part, last_of(&list), &text, &plain) && tokenizer_of(&part) &&
      encode_text(tokenizer_of(&part), span_in(&text), &plain, &tokens))
    add_ids(to, &tokens);
  end_part(&part);
  return is_well(&part);
}

static int64_t measure_message(const job *own, const value *message) {
  enum { USUAL_FRAME = 5 }; /* the tokens that most templates put round a message */
  job part = part_of(own);
  text_tokens tokens = {&part};
  if (tokenizer_of(own))
    encode_text(tokenizer_of(own), text_of(field(message, "content")), NULL, &tokens);
  end_part(&part);
  return tokens.count + USUAL_FRAME;
}

typedef LIST(int64_t) cut_list;

/* How many messages may go, in rising order. A cut lies before a user's message. Each spares the
 * cache for a third of the context, since the turns that stay are then computed again. All but the
 * last depend only on what precedes them, so a caller who passes every message gets the same. */
static cut_list find_cuts(job *part, const chat *own, int64_t context) {
  cut_list cuts = {part};
  const int64_t step = rl_max(context / 3, 1);
  int64_t size = 0, last_turn = 0;
  for (int64_t n = 0; own->opening + n < own->messages.count && is_well(part); n++) {
    const value *const message = &own->messages.at[own->opening + n];
    if (has_role(message, "user")) last_turn = n;
    if (last_turn == n && size >= step) {
      if (n > own->dropped) PUSH(&cuts, n);
      size = 0;
    }
    size += measure_message(part, message);
  }
  if (last_turn > (cuts.count ? cuts.at[cuts.count - 1] : own->dropped)) PUSH(&cuts, last_turn);
  return cuts;
}

/* Drops the fewest further turns that leave the prompt at most `room` tokens. If no number does, it
 * changes nothing and gives 0. */
static int drop_turns(chat *own, int64_t context, int64_t room, token_ids *prompt) {
  job part = part_of(prompt->owner), trial = part_of(prompt->owner);
  const cut_list cuts = find_cuts(&part, own, context);
  token_ids best = {&part};
  int64_t low = 0, high = cuts.count;
  while (low < high && is_well(&part)) {
    const int64_t middle = (low + high) / 2;
    token_ids tokens = {&trial};
    if (encode_chat(own, cuts.at[middle], &tokens) && is_between(tokens.count, 1, room)) {
      high = middle;
      best.count = 0;
      EXTEND(&best, tokens.at, tokens.count);
    } else {
      low = middle + 1;
    }
    end_part(&trial);
  }
  token_ids shorter = {prompt->owner};
  const int fits = high < cuts.count && EXTEND(&shorter, best.at, best.count);
  if (fits) *prompt = shorter;
  if (fits) own->dropped = cuts.at[high];
  end_part(&part);
  return fits;
}

/* The messages that were kept, and then the reply, as JSON. */
static const char *write_conversation(job *part, const chat *own, rl_span reply) {
  values kept = kept_messages(part, own, own->dropped), list = {part};
  value *const last = is_well(part) ? &kept.at[kept.count - 1] : NULL;
  const value *const begun = last && is_open(own) ? field(last, "content") : &NOTHING;
  if (begun->kind == RUSHLIGHT_TEXT) {
    values message = {part};
    string content = {part};
    add_span(&content, text_of(begun));
    add_span(&content, reply);
    EACH_KEY (key, last)
      key + 1 == begun ? put_text(&message, "content", span_in(&content))
                       : (void)EXTEND(&message, key, 2);
    kept.count--;
    put_map(&kept, NULL, &message);
  } else {
    put_message(&kept, "assistant", reply);
  }
  put_list(&list, NULL, &kept);
  const size_t room = rushlight_write_json(last_of(&list), NULL, 0) + 1;
  char *const json = NEW(part, char, (int64_t)room);
  rushlight_write_json(last_of(&list), json, room);
  return json;
}
