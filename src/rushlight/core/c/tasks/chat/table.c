/* Renders messages by a chat template's table, which tasks/chat_table.py describes. */

#define CHAT_TABLE "chat-table.json"

enum { MOST_CHAT_BYTES = 1 << 27, MOST_CHAT_STEPS = 1 << 30 };

typedef struct chat_writer {
  fields table;
  string *text;
  byte_ranges *plain;
  phrase flaw; /* why the table cannot take these messages */
  int64_t steps;
} chat_writer;

static void *read_chat_table(job *own) {
  const fields found = read_settings(own, CHAT_TABLE, 1);
  return copy_of(own, found.map, sizeof *found.map);
}

/* A file's table could ask for any amount of work. */
static int may_take_steps(chat_writer *own, int64_t steps) {
  if ((own->steps += steps) > MOST_CHAT_STEPS || own->text->count > MOST_CHAT_BYTES)
    refuse_input(own->table.owner, "The messages are too long for the chat template. Give fewer.");
  return is_well(own->table.owner);
}

static int begins_with_word(chat_writer *own, rl_span text, rl_span word) {
  const int may_match = word.bytes && text.bytes && *text.data == *word.data;
  return may_take_steps(own, may_match ? word.bytes : 1) && may_match && starts_with(text, word);
}

/* Or ABSENT, as an empty word always is. */
static int64_t find_word(chat_writer *own, rl_span text, rl_span word) {
  for (int64_t n = 0; n < text.bytes && word.bytes && is_well(own->table.owner); n++)
    if (begins_with_word(own, span_from(text, n), word)) return n;
  return ABSENT;
}

/* Of the characters that are in `left` and in `right`. */
static rl_span stripped(chat_writer *own, rl_span text, rl_span left, rl_span right) {
  for (int64_t length; text.bytes; text = span_from(text, length)) {
    length = character_after(text, 0);
    if (find_word(own, left, span_between(text, 0, length)) == ABSENT) break;
  }
  for (int64_t start; text.bytes; text.bytes = start) {
    start = character_before(text, text.bytes);
    if (find_word(own, right, span_from(text, start)) == ABSENT) break;
  }
  return text;
}

static int keeps_rules(chat_writer *own, const fields *turn, rl_span text) {
  const value *const reserved = read_list(turn, "reserved");
  const rl_span blanks = read_text(&own->table, "blanks");
  EACH_ITEM (word, reserved)
    if (may_take_steps(own, 1) && find_word(own, text, text_of(word)) != ABSENT) {
      append(&own->flaw, "gives a meaning of its own to %s", spell_value(word).text);
      return 0;
    }
  if (read_truth(turn, "needs_text", 0) && !stripped(own, text, blanks, blanks).bytes)
    append(&own->flaw, "treats a blank message in a way of its own");
  return !*own->flaw.text;
}

/* All but the markers is plain. */
static void add_own_text(chat_writer *own, rl_span text, const value *markers) {
  const int64_t offset = own->text->count;
  uint8_t begins_marker[256] = {0};
  EACH_ITEM (marker, markers) begins_marker[(uint8_t)*text_of(marker).data] = 1;
  int64_t start = 0;
  may_take_steps(own, markers->count);
  for (int64_t n = 0; n <= text.bytes && may_take_steps(own, 1);) {
    int64_t longest = 0;
    const int may_be_marker = n < text.bytes && begins_marker[(uint8_t)text.data[n]];
    EACH_ITEM (marker, may_be_marker ? markers : &NOTHING)
      if (begins_with_word(own, span_from(text, n), text_of(marker)))
        longest = rl_max(longest, marker->count);
    if ((longest || n == text.bytes) && start < n) PUSH(own->plain, offset + start, offset + n);
    if (longest) start = n + longest;
    n += rl_max(longest, 1);
  }
  add_span(own->text, text);
}

/* As strftime does, in the C locale. */
static void add_date(string *to, const fields *part) {
  static const char months[] =
      "January\0February\0March\0April\0May\0June\0July\0August\0September\0October\0November\0"
      "December";
  const rl_date today = rl_today();
  const int choice = read_choice(part, "date", 0, "d, m, Y, b, B");
  phrase words = {0};
  if (choice < 3)
    append(&words, "%02d", (int[]){today.day, today.month, today.year}[choice]);
  else
    append(&words, choice == 3 ? "%.3s" : "%s", nth_text(months, today.month - 1));
  add_span(to, span_of(words.text));
}

static rl_span strip_of(const chat_writer *own, const fields *part, const char *side) {
  const value *const strips = read_list(&own->table, "strips");
  const int64_t number = read_count(part, side, ABSENT, 0, strips->count - 1);
  return text_of(number == ABSENT ? &NOTHING : &strips->items[number]);
}

static void add_turn(chat_writer *own, const fields *turn, rl_span text, int is_reply,
                     rl_span instructions) {
  const value *const parts = read_list(turn, "parts");
  EACH_ITEM (item, parts) {
    const fields part = {turn->owner, item, CHAT_TABLE};
    if (!may_take_steps(own, 1 + (int64_t)item->count + own->table.map->count)) return;
    if (has_field(&part, "date"))
      add_date(own->text, &part);
    else if (has_field(&part, "of")) {
      const int is_message = !read_choice(&part, "of", 0, "message, instructions");
      const rl_span left = strip_of(own, &part, "left"), right = strip_of(own, &part, "right");
      add_own_text(own, stripped(own, is_message ? text : instructions, left, right),
                   is_message && is_reply ? read_list(&own->table, "reply_markers") : &NOTHING);
    } else
      add_span(own->text, text_of(item));
  }
}

static int is_plain_message(chat_writer *own, const value *message) {
  EACH_KEY (key, message)
    if (key[1].kind != RUSHLIGHT_NONE && !is_text(key, "role") && !is_text(key, "content")) {
      append(&own->flaw, "may read the field %s", spell_value(key).text);
      return 0;
    }
  const value *const role = field(message, "role"), *const content = field(message, "content");
  if (!is_text(role, "user") && !is_text(role, "assistant") && !is_text(role, "system") &&
      !is_text(role, "tool"))
    append(&own->flaw, "may know the role %s", spell_value(role).text);
  else if (content->kind != RUSHLIGHT_TEXT)
    append(&own->flaw, "may read content that is not text");
  return !*own->flaw.text && require_utf8(own->table.owner, text_of(content), "A message");
}

/* Gives 0 on failure, or else if `flaw` says what the template does with message *place. */
static int add_messages(chat_writer *own, const value *messages, int32_t *place) {
  const fields turns = read_map(&own->table, "turns");
  const rl_span divider = read_text(&own->table, "divider");
  const int is_instructed =
      messages->count > 1 && is_text(field(messages->items, "role"), "system");
  rl_span instructions = {"", 0};
  const char *previous = "start";
  for (*place = 0; *place < messages->count; ++*place) {
    const value *const message = &messages->items[*place];
    if (!is_plain_message(own, message)) return 0;
    const char *const role = field(message, "role")->text;
    const int is_reply = *role == 'a', is_last = *place == messages->count - 1;
    rl_span text = text_of(field(message, "content"));
    const int64_t thought = is_reply ? find_word(own, text, divider) : ABSENT;
    const char *const kind = thought == ABSENT ? role : "reasoned";
    if (thought != ABSENT) text = span_from(text, thought + divider.bytes);
    phrase key = {0};
    if (is_instructed && !*place) {
      append(&key, "instructions");
      instructions = text;
    } else {
      append(&key, "%s%s %s%s", is_instructed ? "instructed " : "", previous, kind,
             is_last ? " last" : "");
      previous = kind;
    }
    const fields turn = read_map(&turns, key.text);
    if (turn.map == &NOTHING)
      append(&own->flaw, "refuses or rewrites this message of the %s's where it stands", role);
    if (!may_take_steps(own, (int64_t)turns.map->count + turn.map->count + own->table.map->count) ||
        !keeps_rules(own, &turn, text))
      return 0;
    add_turn(own, &turn, text, is_reply, instructions);
  }
  return is_well(own->table.owner);
}

/* Gives 0 on failure, or else with an `excuse` for Jinja being needed. */
static int render_by_table(job *own, const value *messages, string *text, byte_ranges *plain,
                           phrase *excuse) {
  const value *const table = keep(own, read_chat_table);
  if (!table) return 0;
  chat_writer writer = {{own, table, CHAT_TABLE}, text, plain};
  const rl_span flaw = read_text(&writer.table, "flaw");
  const int64_t most = read_count(&writer.table, "most_messages", INT32_MAX, 1, INT32_MAX);
  int32_t place = 0;
  if (table->kind != RUSHLIGHT_MAP)
    append(excuse, "This file's chat template has no table. Compile the model again");
  else if (flaw.bytes)
    append(excuse, "The chat template " NAME ". Give raw text", flaw.data);
  else if (messages->count > most)
    append(excuse, "The chat template counts the messages. Give at most %jd", most);
  else if (add_messages(&writer, messages, &place))
    return 1;
  else
    append(excuse, "The chat template %s. Change message %d", writer.flaw.text, place + 1);
  return 0;
}
