/* schema.h: tries tokens on the matcher. Few need trying. Most score too low to be drawn, begin
 * with two bytes that have failed already, or are plain text inside a string. */

enum { MOST_WANTED = 256 };

typedef struct token_spellings {
  string bytes;
  LIST(int32_t) starts;        /* and the end of the last */
  LIST(uint8_t) plain_lengths; /* in characters, or 0 unless a JSON string holds it as it is */
} token_spellings;

struct schema_state {
  int is_whole, is_finished;
  int64_t count;
  json_cursor cursors[];
};

typedef enum start_verdict { UNTRIED, CAN_START, CANNOT_START } start_verdict;

struct schema {
  job *owner;
  const token_spellings *spellings;
  int64_t vocabulary;
  token_ids ends;
  float *end_scores;
  const schema_state *first;
  json_matcher matcher;
  uint8_t verdicts[257][256]; /* on two bytes, and in the last row on one */
};

static void add_spelling(token_spellings *own, rl_span spelling) {
  int64_t length = 0;
  int is_plain = spelling.bytes <= UINT8_MAX;
  for (int64_t place = 0; place < spelling.bytes && is_plain; length++) {
    const int32_t character = next_character(spelling, &place);
    is_plain = character >= ' ' && character != '"' && character != '\\';
  }
  if (!own->starts.count) PUSH(&own->starts, 0);
  if (own->bytes.count + spelling.bytes > INT32_MAX) run_out_of_memory(own->bytes.owner->outcome);
  add_span(&own->bytes, spelling);
  PUSH(&own->starts, (int32_t)own->bytes.count);
  PUSH(&own->plain_lengths, (uint8_t)(is_plain ? length : 0));
}

static void *read_spellings(job *own) {
  const tokenizer *const source = tokenizer_of(own);
  job part = part_of(own);
  token_spellings made = {{&part}, {&part}, {&part}};
  string spelling = {&part};
  for (int32_t id = 0; source && id < token_count(source) && is_well(own); id++) {
    spelling.count = 0;
    add_token_bytes(source, id, &spelling);
    add_spelling(&made, span_in(&spelling));
  }
  /* Without the room that they grew through. */
  made.bytes.at = copy_of(own, made.bytes.at, made.bytes.count);
  made.starts.at = copy_of(own, made.starts.at, made.starts.count * (int64_t)sizeof(int32_t));
  made.plain_lengths.at = copy_of(own, made.plain_lengths.at, made.plain_lengths.count);
  end_part(&part);
  return copy_of(own, &made, sizeof made);
}

static rl_span spelling_of(const token_spellings *own, int64_t token) {
  if (!is_below(token, own->plain_lengths.count)) return span_of("");
  const int32_t *const start = &own->starts.at[token];
  return (rl_span){own->bytes.at + start[0], start[1] - start[0]};
}

static int can_follow(schema *own, const schema_state *state, rl_span text) {
  const int64_t waiting = own->matcher.waiting.count;
  const int can = feed_text(&own->matcher, state->cursors, state->count, text);
  own->matcher.waiting.count = waiting;
  return can;
}

/* Of the matcher's readings. */
static const schema_state *new_state(schema *own) {
  const json_cursors *const now = &own->matcher.now;
  const size_t bytes = (size_t)now->count * sizeof *now->at;
  schema_state *const made = new_array(own->owner, 1, sizeof *made + bytes);
  if (!made) return NULL;
  made->count = now->count;
  memcpy(made->cursors, now->at, bytes);
  for (int64_t n = 0; n < made->count; n++)
    made->is_whole |= made->cursors[n].outer == ABSENT && is_whole_cursor(&made->cursors[n]);
  made->is_finished = made->is_whole;
  for (const char *more = "0123456789.eE"; *more && made->is_finished; more++)
    made->is_finished = !can_follow(own, made, (rl_span){more, 1});
  return made;
}

static schema *new_schema(job *own, const value_shape *root, const token_spellings *spellings,
                          int64_t vocabulary, const token_ids *ends) {
  schema *const made = NEW(own, schema, 1);
  if (!made) return NULL;
  made->owner = made->ends.owner = own;
  made->spellings = spellings;
  made->vocabulary = vocabulary;
  made->matcher = (json_matcher){{own}, {own}, {own}};
  for (int64_t n = 0; n < ends->count; n++)
    if (is_below(ends->at[n], vocabulary)) PUSH(&made->ends, ends->at[n]);
  made->end_scores = NEW(own, float, made->ends.count);
  for (int64_t n = 0; n < root->forms.count; n++)
    if (root->forms.at[n].is_possible) PUSH(&made->matcher.now, &root->forms.at[n], ABSENT);
  made->first = new_state(made);
  return is_well(own) ? made : NULL;
}

static schema *read_schema(job *own, const value *given, int64_t vocabulary,
                           const token_ids *ends) {
  const value_shape *const root = read_shapes(own, given);
  return new_schema(own, root, keep(own, read_spellings), vocabulary, ends);
}

static const schema_state *first_state(schema *own) { return own->first; }
static int is_finished(const schema_state *state) { return state->is_finished; }

static const schema_state *state_after(schema *own, const schema_state *state, int32_t token) {
  const rl_span spelling = spelling_of(own->spellings, token);
  if (!spelling.bytes) return state;
  if (!feed_text(&own->matcher, state->cursors, state->count, spelling))
    refuse_option(own->owner, "Token %d breaks the schema. Leave out what forces it.", token);
  return new_state(own);
}

/* Whether a token's first byte can come next, or its first two. */
static int can_start(schema *own, const schema_state *state, rl_span spelling, int64_t bytes) {
  const uint8_t *const start = (const uint8_t *)spelling.data;
  uint8_t *const verdict = &own->verdicts[bytes == 1 ? 256 : start[0]][start[bytes - 1]];
  if (*verdict == UNTRIED)
    *verdict = can_follow(own, state, (rl_span){spelling.data, bytes}) ? CAN_START : CANNOT_START;
  return *verdict == CAN_START;
}

static void mask_texts(schema *own, const schema_state *state, float *scores, int64_t wanted) {
  int64_t plain_room = 0;
  int is_all_plain = 1;
  for (const json_cursor *each = state->cursors; each < state->cursors + state->count; each++)
    if (each->form->kind == STRING_FORM && each->phase == PAST_OPENING && !each->form->patterns)
      plain_room = rl_max(plain_room, each->form->most - each->count);
    else
      is_all_plain = 0;
  float best[MOST_WANTED + 1] = {-FLT_MAX}; /* of those that can come next, from the lowest up */
  if (!is_between(wanted, 1, MOST_WANTED)) wanted = 0;
  for (int64_t n = 1; n <= wanted; n++) best[n] = n == wanted ? INFINITY : -FLT_MAX;
  memset(own->verdicts, UNTRIED, sizeof own->verdicts);
  for (int64_t token = 0; token < own->vocabulary; token++) {
    const float score = scores[token];
    scores[token] = -INFINITY;
    if (!(score >= *best)) continue;
    const rl_span spelling = spelling_of(own->spellings, token);
    if (!spelling.bytes) continue;
    const int length = own->spellings->plain_lengths.at[token];
    const int can = length && (length <= plain_room || is_all_plain)
                        ? length <= plain_room
                        : can_start(own, state, spelling, 1) &&
                              can_start(own, state, spelling, rl_min(spelling.bytes, 2)) &&
                              can_follow(own, state, spelling);
    if (!can) continue;
    scores[token] = score;
    if (!wanted) continue;
    int64_t place = 0;
    for (; best[place + 1] < score; place++) best[place] = best[place + 1];
    best[place] = score;
  }
}

static int mask_scores(schema *own, const schema_state *state, float *scores, int64_t wanted) {
  const token_ids *const ends = &own->ends;
  for (int64_t n = 0; n < ends->count; n++) own->end_scores[n] = scores[ends->at[n]];
  for (int64_t n = 0; n < ends->count; n++) scores[ends->at[n]] = -INFINITY;
  mask_texts(own, state, scores, wanted);
  for (int64_t n = 0; n < ends->count && state->is_whole; n++)
    scores[ends->at[n]] = own->end_scores[n];
  return is_well(own->owner);
}
