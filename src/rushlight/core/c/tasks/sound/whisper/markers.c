/* Whisper's tokens that are not words, and the prompts that are made of them. */

typedef struct markers {
  fields settings;
  int32_t start, end;      /* every token below `end` is text */
  int32_t no_timestamps;   /* ABSENT if the model does not provide for them */
  int32_t first_timestamp; /* each token above it is one of the encoder's positions later */
  int32_t latest_start;    /* in positions, for the first timestamp of a window */
  fields languages, codes, tasks;
} markers;

enum { LAST_MARKER = 1 << 29, MOST_FORCED = 1024 };

static int32_t read_marker(const fields *own, const char *name, int32_t otherwise) {
  return (int32_t)read_count(own, name, otherwise, 0, LAST_MARKER);
}

static markers read_markers(const fields *settings) {
  const fields own = read_map(settings, "markers");
  return (markers){own,
                   (int32_t)need_count(&own, "start", 0, LAST_MARKER),
                   (int32_t)need_count(&own, "end", 0, LAST_MARKER),
                   read_marker(&own, "no_timestamps", ABSENT),
                   (int32_t)need_count(&own, "first_timestamp", 0, LAST_MARKER),
                   read_marker(&own, "latest_start", LAST_MARKER),
                   read_map(&own, "languages"),
                   read_map(&own, "language_codes"),
                   read_map(&own, "tasks")};
}

static int is_spoken(const markers *own, int32_t token) {
  EACH_ITEM (silent, field(own->settings.map, "silent"))
    if (silent->integer == token) return 0;
  return token < own->first_timestamp;
}

/* By its code or its name in English, in any case, and perhaps written as its token is. */
static int32_t language_token(const markers *own, rl_span language) {
  job *const owner = own->settings.owner;
  const int64_t opened = starts_with(language, span_of("<|")) ? 2 : 0;
  char *const name = copy_of(owner, language.data + opened, language.bytes - opened);
  if (!name) return ABSENT;
  for (char *next = name; *next; next++) {
    if (is_between(*next, 'A', 'Z')) *next = (char)(*next - 'A' + 'a');
    if (strcmp(next, "|>") == 0) *next = 0;
  }
  const char *const code = has_field(&own->codes, name) ? read_text(&own->codes, name).data : name;
  if (!has_field(&own->languages, code))
    refuse_option(owner,
                  "This model knows no language '%.80s'. Give its name in English, or one of: %s.",
                  language.data, spell_keys(owner, own->languages.map, ", ", span_of(name)));
  return read_marker(&own->languages, code, ABSENT);
}

/* What follows the start. ABSENT stands for the language, if that must be detected. */
static token_ids opening_of(const markers *own, rl_span language, rl_span task) {
  token_ids opening = {own->settings.owner};
  if (!language.bytes && !task.bytes) {
    EACH_ITEM (forced, read_list(&own->settings, "forced"))
      PUSH(&opening, forced->kind == RUSHLIGHT_NONE ? ABSENT : (int32_t)forced->integer);
    if (opening.count > MOST_FORCED) refuse_field(&own->settings, "forced", "a short list");
    if (!opening.count) PUSH(&opening, ABSENT);
    return opening;
  }
  if (!own->languages.map->count || !own->tasks.map->count)
    refuse_option(opening.owner, "This model takes no language or task. Leave them out.");
  if (!task.bytes) task = span_of("transcribe");
  if (!has_field(&own->tasks, task.data))
    refuse_option(opening.owner, "The task must be %s, not '%.80s'.",
                  spell_keys(opening.owner, own->tasks.map, " or ", task), task.data);
  PUSH(&opening, language.bytes ? language_token(own, language) : ABSENT);
  PUSH(&opening, read_marker(&own->tasks, task.data, ABSENT));
  return opening;
}

/* The usual name of the language that a prompt has, or &NOTHING. */
static const value *language_in(const markers *own, const token_ids *prompt) {
  EACH (token, *prompt) {
    const value *code = &NOTHING;
    EACH_KEY (key, own->languages.map)
      if (key[1].integer == *token) code = key;
    EACH_KEY (name, own->codes.map)
      if (is_text(code, text_of(name + 1).data)) return name;
  }
  return &NOTHING;
}
