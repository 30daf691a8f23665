/* Notes each token that is found, with the part of the source that it came from. */

static int has_setting(const text_passage *own, uint32_t setting) {
  return (own->tables->settings & setting) != 0;
}

/* Whether this text, being a user's, may not become this token. */
static int is_barred(const text_passage *own, uint32_t id, text_piece from) {
  return own->tables->traits.at[id] & RL_TRAIT_CONTROL && has_plain_text(from);
}

/* The token, unless it is barred, or else ABSENT. */
static int32_t allowed_token(const text_passage *own, const lexicon *tokens, text_piece from) {
  const int32_t id = look_up(own->tables, tokens, from.text);
  return id == ABSENT || is_barred(own, (uint32_t)id, from) ? ABSENT : id;
}

/* Leaves out a character for each space at either end of its name. */
static void trim_token(const text_passage *own, text_token *token, rl_span name) {
  int64_t leading = 0, trailing = 0;
  for (int64_t place = 0, count = 0; place < name.bytes; count++) {
    const uint32_t is_space =
        next_value(&own->tables->characters, name, &place) & RL_CHARACTER_TRIMMED;
    leading += is_space && leading == count;
    trailing = is_space ? trailing + 1 : 0;
  }
  const int may_keep = leading == 1 && has_setting(own, RL_SETTING_KEEPS_FIRST_SPACE);
  const int is_first = own->tokens->count == own->first_token + 1 || !token->start;
  for (; !(may_keep && is_first) && leading && token->start < token->stop; leading--)
    token->start = (int32_t)character_after(own->source, token->start);
  if (!may_keep) token->start_if_first = token->start;
  int64_t stop = token->stop;
  for (; trailing && stop; trailing--) stop = character_before(own->source, stop);
  if (!trailing) token->stop = (int32_t)rl_max(stop, token->start);
}

/* A long text's list grows at once to the size that its beginning promises, and not by doubling. */
static void foresee_tokens(const text_passage *own, int64_t bytes_so_far) {
  enum { SAMPLE = 1 << 13 };
  text_tokens *const tokens = own->tokens;
  if (tokens->count - own->first_token != SAMPLE) return;
  const int64_t rest = own->source.bytes - bytes_so_far;
  const int64_t more = rl_min(rest * (SAMPLE + SAMPLE / 4) / bytes_so_far, rest + SAMPLE);
  if (EXTEND(tokens, NULL, more)) tokens->count -= more;
}

/* `from` is not empty. */
static void add_found(text_passage *own, int32_t id, text_piece from, rl_span name) {
  const token_tables *const tables = own->tables;
  if (has_setting(own, RL_SETTING_RENUMBERS) && (id = look_up(tables, &tables->named, name)) < 0)
    id = (int32_t)tables->unnamed;
  const int32_t start = (int32_t)(from.origins[0] / 2);
  const int64_t stop = character_after(own->source, from.origins[from.text.bytes - 1] / 2);
  foresee_tokens(own, stop);
  text_token *const token = PUSH(own->tokens, id, own->word, start, (int32_t)stop, start);
  if (token && has_setting(own, RL_SETTING_TRIMS_OFFSETS)) trim_token(own, token, name);
}

/* ABSENT stands for an unknown token that the vocabulary lacks. */
static void add_token(text_passage *own, int32_t id, text_piece from) {
  if (id != ABSENT) {
    add_found(own, id, from, string_at(own->tables, (uint32_t)id));
    return;
  }
  refuse_input(&own->memory, "This model has no token for the text at byte %d. Leave it out.",
               (int)(from.origins[0] / 2));
}

/* Whether each of its bytes has a token. */
static int has_byte_tokens(const word_model *model, rl_span text) {
  for (int64_t n = 0; n < text.bytes; n++)
    if (!model->byte_tokens.count || !model->byte_tokens.at[(uint8_t)text.data[n]]) return 0;
  return 1;
}

static int32_t byte_token(const word_model *model, char byte) {
  return (int32_t)model->byte_tokens.at[(uint8_t)byte] - 1;
}
