/* Reads a map of settings or options. A field that is absent or null takes its default, and so does
 * one that is refused. */

typedef struct fields {
  job *owner;
  const value *map;
  const char *asset; /* that they come from, or null if they are the caller's */
} fields;

/* `wanted` follows "must be". */
SELDOM static int refuse_field(const fields *own, const char *name, const char *wanted) {
  phrase words = {0};
  append(&words, "%s must be %s, not %s", name, wanted, spell_value(field(own->map, name)).text);
  return own->asset ? refuse_asset(own->owner, own->asset, words.text)
                    : refuse_option(own->owner, "%s.", words.text);
}

static int has_field(const fields *own, const char *name) {
  return field(own->map, name)->kind != RUSHLIGHT_NONE;
}

static const value *read_kind(const fields *own, const char *name, rushlight_kind kind,
                              const char *wanted) {
  const value *const found = field(own->map, name);
  if (found->kind == (int32_t)kind) return found;
  if (found->kind != RUSHLIGHT_NONE) refuse_field(own, name, wanted);
  return &NOTHING;
}

static int read_truth(const fields *own, const char *name, int otherwise) {
  const value *const found = read_kind(own, name, RUSHLIGHT_TRUTH, "true or false");
  return found == &NOTHING ? otherwise : (int)found->integer;
}

/* `most` is INT64_MAX if there is no limit. */
static int64_t read_count(const fields *own, const char *name, int64_t otherwise, int64_t least,
                          int64_t most) {
  const value *const found = field(own->map, name);
  if (found->kind == RUSHLIGHT_INTEGER && is_between(found->integer, least, most))
    return found->integer;
  if (found->kind == RUSHLIGHT_NONE) return otherwise;
  phrase wanted = {"a whole number "};
  most == INT64_MAX ? append(&wanted, "of %jd or more", least)
                    : append(&wanted, "from %jd to %jd", least, most);
  refuse_field(own, name, wanted.text);
  return otherwise;
}

/* One that has no default. It is `least` on failure. */
static int64_t need_count(const fields *own, const char *name, int64_t least, int64_t most) {
  if (!has_field(own, name)) refuse_field(own, name, "a whole number");
  return read_count(own, name, least, least, most);
}

/* A finite one. `rule` puts the bounds in words, as "above 0" does for a `low` of DBL_MIN. */
static double read_number(const fields *own, const char *name, double otherwise, double low,
                          double high, const char *rule) {
  const value *const found = field(own->map, name);
  const double number = is_number(found) ? number_of(found) : NAN;
  if (isfinite(number) && low <= number && number <= high) return number;
  if (found->kind == RUSHLIGHT_NONE) return otherwise;
  phrase wanted = {0};
  append(&wanted, "a number %s", rule);
  refuse_field(own, name, wanted.text);
  return otherwise;
}

static double read_real(const fields *own, const char *name, double otherwise) {
  return read_number(own, name, otherwise, -DBL_MAX, DBL_MAX, "that is finite");
}

/* Empty by default. A zero follows it. */
static rl_span read_text(const fields *own, const char *name) {
  return text_of(read_kind(own, name, RUSHLIGHT_TEXT, "a text"));
}

/* Which of these it is. They are written as "left, right". */
static int read_choice(const fields *own, const char *name, int otherwise, const char *choices) {
  if (!has_field(own, name)) return otherwise;
  const char *next = choices;
  for (int n = 0; *next; n++) {
    const rl_span choice = {next, (int64_t)strcspn(next, ",")};
    if (are_equal(text_of(field(own->map, name)), choice)) return n;
    next += choice.bytes + (next[choice.bytes] ? 2 : 0);
  }
  phrase wanted = {0};
  append(&wanted, "one of %s", choices);
  refuse_field(own, name, wanted.text);
  return otherwise;
}

/* By default &NOTHING, whose count is 0. */
static const value *read_list(const fields *own, const char *name) {
  return read_kind(own, name, RUSHLIGHT_LIST, "a list");
}

static fields read_map(const fields *own, const char *name) {
  return (fields){own->owner, read_kind(own, name, RUSHLIGHT_MAP, "an object"), own->asset};
}

/* Options that the caller gave as JSON, or null. */
static fields options_in(job *own, const char *json) {
  const value *const map = json ? read_json(own, span_of(json), "`options`") : &NOTHING;
  if (map->kind != RUSHLIGHT_MAP && map->kind != RUSHLIGHT_NONE)
    refuse_option(own, "`options` must be a JSON object, not %s.", spell_value(map).text);
  return (fields){own, map};
}
