/* How a model wants its texts: tasks/text.py describes these settings. */

#define WRAPPINGS "text-wrappings.json"

typedef struct text_recipe {
  int32_t pad_id, pad_type; /* the id is ABSENT if padding would change the model's answer */
  int pads_left, cuts_left, has_types, needs_pairs;
  int64_t max_length;
  rl_span prompt;
  int has_template, keeps_template_end;
  const value *wrappings;
} text_recipe;

static int32_t read_token(const fields *own, const char *name) {
  return (int32_t)read_count(own, name, ABSENT, 0, INT32_MAX);
}

static void *read_text_recipe(job *own) {
  const fields given = read_settings(own, "text.json", 2);
  if (given.map == &NOTHING) refuse_asset(own, given.asset, "it is missing");
  const int64_t max_length = read_count(&given, "max_length", 0, 0, INT64_MAX);
  const text_recipe recipe = {
      .pad_id = (int32_t)read_count(&given, "pad_id", ABSENT, INT32_MIN, INT32_MAX),
      .pad_type = (int32_t)read_count(&given, "pad_type_id", 0, 0, INT32_MAX),
      .pads_left = read_choice(&given, "pad_side", 0, "right, left"),
      .cuts_left = read_choice(&given, "truncation_side", 0, "right, left"),
      .has_types = read_truth(&given, "has_token_types", 1),
      .needs_pairs = read_truth(&given, "needs_pairs", 0),
      .max_length = max_length ? max_length : INT64_MAX,
      .prompt = read_text(&given, "prompt"),
      .has_template = has_field(&given, "message_format"),
      .keeps_template_end = read_truth(&given, "keeps_template_end", 1),
      .wrappings = read_settings(own, WRAPPINGS, 1).map,
  };
  return copy_of(own, &recipe, sizeof recipe);
}

/* Whether the template does nothing with this text but copy it. */
static int is_only_wrapped(const fields *wrapping, rl_span text) {
  const value reserved = read_texts(wrapping, "reserved");
  chat_writer searcher = {*wrapping, &(string){0}};
  EACH_ITEM (word, &reserved)
    if (find_word(&searcher, text, text_of(word)) != ABSENT) return 0;
  return !read_truth(wrapping, "needs_text", 0) || without_blanks(text).bytes;
}

/* As the model's chat template writes them. */
static void add_wrapped(const text_recipe *recipe, const rl_span *texts, int count, string *to) {
  job *const own = to->owner;
  const fields wrapping =
      read_map(&(fields){own, recipe->wrappings, WRAPPINGS}, count > 1 ? "paired" : "alone");
  const value pieces = read_texts(&wrapping, "pieces");
  const int is_known = pieces.count == count + 1, trims = read_truth(&wrapping, "trims", 0);
  if (is_known && is_only_wrapped(&wrapping, texts[0]) &&
      is_only_wrapped(&wrapping, texts[count - 1])) {
    for (int n = 0; n <= count; n++) {
      add_span(to, text_of(&pieces.items[n]));
      if (n < count) add_span(to, trims ? without_blanks(texts[n]) : texts[n]);
    }
    return;
  }
  if (!has_host(own))
    refuse_input(own, "Only Python can follow this model's chat template%s.",
                 is_known
                     ? " for a text that is blank, or holds one of its own markers. Change the text"
                     : ". Use it from there, or compile a file of an earlier release again");
  values arguments = {own};
  for (int n = 0; n < count; n++) put_text(&arguments, NULL, texts[n]);
  add_span(to, text_of(ask_host(own, "render_texts", &arguments)));
}

/* With the prompt before the first, or through the template, which writes the special tokens. */
static encoding encode_by_recipe(job *own, const text_recipe *recipe, const rl_span *texts,
                                 int count) {
  string first = {own};
  for (int n = 0; n < count; n++) require_utf8(own, texts[n], "The text");
  if (!recipe->has_template) {
    add_span(&first, recipe->prompt);
    add_span(&first, texts[0]);
    return encode_texts(own, (rl_span[]){span_in(&first), texts[count - 1]}, count);
  }
  add_wrapped(recipe, texts, count, &first);
  encoding made = encode_texts(own, (rl_span[]){span_in(&first)}, 1);
  made.layout = (text_layout){own};
  PUSH(&made.layout, FIRST_TEXT, 0);
  return made;
}

/* A text that was cut still ends with the template's last tokens, which two unlike texts share. */
static void restore_template_end(job *own, const text_recipe *recipe, int count, token_run cut) {
  const rl_span one = span_of("0"), other = span_of("1 2 3 4");
  const token_run a = encode_by_recipe(own, recipe, (rl_span[]){one, one}, count).runs[0];
  const token_run b = encode_by_recipe(own, recipe, (rl_span[]){other, other}, count).runs[0];
  const int64_t most = rl_min(a.count, b.count);
  int64_t shared = 0;
  while (shared < most && a.at[a.count - 1 - shared].id == b.at[b.count - 1 - shared].id) shared++;
  for (int64_t n = 1; shared < most && n <= rl_min(shared, cut.count); n++)
    cut.at[cut.count - n] = a.at[a.count - n];
}
