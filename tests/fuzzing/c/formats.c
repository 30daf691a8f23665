/* A libFuzzer target for JSON, schemas and chat tables. An input is one JSON object, with either
 * "table" and "messages", or "schema" and perhaps "texts" to try. */

enum { LONGEST_SAMPLE = 40, END_TOKEN = 0 };

/* In place of the runtime's, which is not linked. */
int32_t rl_budget_take(rl_budget *budget, int64_t bytes) {
  (void)budget, (void)bytes;
  return 1;
}

const char *rushlight_status_message(rushlight_status status) {
  (void)status;
  return "It failed.";
}

static void insist(int truth) {
  if (!truth) abort();
}

static uint32_t draw_below(uint64_t *seed, uint32_t count) {
  *seed = *seed * 6364136223846793005 + 1442695040888963407;
  return (uint32_t)(*seed >> 33) % count;
}

/* An end, every byte, and tokens that cross from one part of JSON to the next. */
static token_spellings spell_sample_tokens(job *own) {
  static const char longer[] =
      "{\"\0\":\0\": \"\0\", \"\0\",\0\"}\0\"]\0\"},\0\"}]\0\"\"\0}}\0]]\0[]\0{}\0[{\"\0, \0  \0 "
      "\"\0"
      "true\0 false\0null,\0name\0 the\0ab\0.5\0-1\0\\n\0\\\"\0\\u00\0\\ud83d\0e9\0\xc3\xa9\0"
      "\xe6\x9d\xb1\xe4\xba\0\xac\"\0\xf0\x9f\x98\x80\0\xed\xa0\0"
      "00\0"
      "12\0"
      "999\0"
      "0,\0"
      "1}\0"
      "7]\0";
  token_spellings made = {{own}, {own}, {own}};
  add_spelling(&made, span_of(""));
  for (int byte = 0; byte < 256; byte++) add_spelling(&made, (rl_span){&(char){(char)byte}, 1});
  for (const char *each = longer; *each; each = nth_text(each, 1))
    add_spelling(&made, span_of(each));
  return made;
}

/* The best of random scores. There must be one, and the mask's short cuts must change nothing. */
static int32_t draw_token(schema *own, const schema_state *state, uint64_t *seed) {
  float scores[512] = {0}, masked[512] = {0};
  int32_t best = ABSENT;
  const int64_t wanted = draw_below(seed, 3);
  for (int32_t n = 0; n < own->vocabulary; n++)
    masked[n] = scores[n] = (float)draw_below(seed, 1000);
  if (!mask_scores(own, state, masked, wanted)) return ABSENT;
  for (int32_t n = 0; n < own->vocabulary; n++)
    if (masked[n] == scores[n] && (best == ABSENT || scores[n] > scores[best])) best = n;
  insist(best != ABSENT);
  for (int32_t n = 0; n < own->vocabulary; n++)
    if (!wanted || masked[n] == scores[n] || scores[n] >= scores[best])
      insist((masked[n] == scores[n]) ==
             (n == END_TOKEN ? state->is_whole
                             : can_follow(own, state, spelling_of(own->spellings, n))));
  return best;
}

static void draw_sample(schema *own, uint64_t seed) {
  const schema_state *state = first_state(own);
  string text = {own->owner};
  int32_t token = ABSENT;
  for (int n = 0; n < LONGEST_SAMPLE && token != END_TOKEN && !is_finished(state); n++) {
    if (own->matcher.step * state->count > 1000000) break; /* to keep up the pace */
    token = draw_token(own, state, &seed);
    add_span(&text, spelling_of(own->spellings, token));
    state = state_after(own, state, token);
    insist(state != NULL);
  }
  phrase flaw;
  insist(!state->is_whole || parse_json(own->owner, span_in(&text), &flaw));
}

static void try_schema(job *own, const value *input, uint64_t seed) {
  const value_shape *const root = read_shapes(own, field(input, "schema"));
  if (!root) return;
  const token_spellings spellings = spell_sample_tokens(own);
  const token_ids ends = {own, (int32_t[]){END_TOKEN}, 1};
  schema *const made = new_schema(own, root, &spellings, spellings.plain_lengths.count, &ends);
  const value *const texts = field(input, "texts");
  phrase flaw;
  EACH_ITEM (each, texts) {
    const schema_state *const first = first_state(made);
    const rl_span text = text_of(each);
    if (text.bytes && feed_text(&made->matcher, first->cursors, first->count, text) &&
        new_state(made)->is_whole)
      insist(parse_json(own, text, &flaw) || strstr(flaw.text, "levels"));
  }
  draw_sample(made, seed);
}

static rl_span written(job *own, const value *tree) {
  const size_t bytes = rushlight_write_json(tree, NULL, 0);
  char *const text = NEW(own, char, (int64_t)bytes + 1);
  return (rl_span){text, (int64_t)rushlight_write_json(tree, text, bytes + 1)};
}

static int64_t serve_table(void *context, const char *name, void *buffer) {
  const rl_span *const table = context;
  (void)name;
  if (buffer) memcpy(buffer, table->data, (size_t)table->bytes);
  return table->bytes;
}

static void try_table(job *own, const value *input) {
  rl_span table = written(own, field(input, "table"));
  const value *const messages = field(input, "messages");
  string text = {own};
  byte_ranges plain = {own};
  own->context = &table;
  if (messages->kind != RUSHLIGHT_LIST ||
      !render_by_table(own, messages, &text, &plain, &(phrase){0}))
    return;
  insist(require_utf8(own, span_in(&text), "It"));
  for (int64_t n = 0, last = 0; n < plain.count; last = plain.at[n++].stop)
    insist(last <= plain.at[n].start && plain.at[n].start < plain.at[n].stop &&
           plain.at[n].stop <= text.count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  rl_session session = {NULL, &(rl_services){serve_table}};
  job own = {&session, NULL, &session.allocator, &(outcome){0}};
  const value *const input = read_json(&own, (rl_span){(const char *)data, (int64_t)bytes}, "It");
  if (is_well(&own)) {
    const rl_span once = written(&own, input);
    insist(are_equal(once, written(&own, read_json(&own, once, "It"))));
    field(input, "table") == &NOTHING ? try_schema(&own, input, bytes) : try_table(&own, input);
  }
  if (session.keepsakes) free_chain(session.keepsakes->memory, session.allocator);
  end_part(&own);
  return 0;
}

/* A whole value that follows the first colon from some place on, or nothing. */
static rl_span some_value(job *own, rl_span text, uint64_t *seed, int with_key) {
  json_reader reader = {text, draw_below(seed, (uint32_t)text.bytes + 1), own, {own}};
  while (reader.place < text.bytes && !skip_word(&reader, "\":")) reader.place++;
  int64_t start = reader.place;
  if (!read_json_value(&reader, 0)) return (rl_span){text.data, 0};
  if (with_key)
    for (start = rl_max(start - 3, 0); start && text.data[start] != '"';) start--;
  return (rl_span){text.data + start, reader.place - start};
}

/* Most changes to bytes leave no JSON. This swaps a value for another's, or adds a field of its. */
size_t LLVMFuzzerCustomCrossOver(const char *a, size_t a_bytes, const char *b, size_t b_bytes,
                                 char *to, size_t room, unsigned number);
size_t LLVMFuzzerCustomCrossOver(const char *a, size_t a_bytes, const char *b, size_t b_bytes,
                                 char *to, size_t room, unsigned number) {
  job own = {NULL, NULL, &(allocator){0}, &(outcome){0}};
  uint64_t seed = number;
  const rl_span host = {a, (int64_t)a_bytes}, old = some_value(&own, host, &seed, 0);
  const int adds_field = number % 2 != 0;
  const int64_t end = old.data - a + old.bytes;
  string text = {&own};
  add_span(&text, (rl_span){a, adds_field ? end : old.data - a});
  add_span(&text, span_of(adds_field ? "," : ""));
  add_span(&text, some_value(&own, (rl_span){b, (int64_t)b_bytes}, &seed, adds_field));
  add_span(&text, span_from(host, end));
  const size_t bytes = (size_t)text.count <= room ? (size_t)text.count : 0;
  memcpy(to, text.at, bytes);
  end_part(&own);
  return bytes;
}
