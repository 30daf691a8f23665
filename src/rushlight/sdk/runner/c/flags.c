/* A task's options, from flags among the inputs to JSON. The core checks their values. */

/* As rushlight_task describes one. A further kind, "repeated", is "texts" that may hold commas. */
typedef struct option {
  const char *name, *kind;
  const rushlight_value *choices;
  int is_nullable;
} option;

static int is_kind(const option *own, const char *kind) { return !strcmp(own->kind, kind); }

static int is_spelled(const char *flag, size_t length, const option *own) {
  if (length != 2 + strlen(own->name)) return 0;
  for (size_t n = 2; n < length; n++)
    if (flag[n] != (own->name[n - 2] == '_' ? '-' : own->name[n - 2])) return 0;
  return 1;
}

static int is_choice(const option *own, const char *word) {
  for (int32_t n = 0; own->choices && n < own->choices->count; n++)
    if (!strcmp(own->choices->items[n].text, word)) return 1;
  return 0;
}

/* Its JSON, or null if it is not true, false or none, or the option takes no such thing. */
static const char *keyword_for(const option *own, const char *word) {
  if (own->is_nullable && !strcasecmp(word, "none")) return "null";
  if (!is_kind(own, "truth")) return NULL;
  return !strcasecmp(word, "true") ? "true" : !strcasecmp(word, "false") ? "false" : NULL;
}

/* Says whether the word is a number that suits. */
static int add_number(text *to, const option *own, const char *word) {
  const int wants_whole = is_kind(own, "integer");
  const element_type wanted = {wants_whole ? 'i' : 'f', 8};
  element_type found;
  number value;
  char digits[32];
  if (!parse_number(word, wanted, &found, &value) || !converts(found, wanted)) return 0;
  if (wants_whole) sprintf(digits, value.is_negative ? "%lld" : "%llu", (long long)value.whole);
  if (!wants_whole) sprintf(digits, "%.17g", value.parts[0]);
  add(to, digits);
  return isfinite(value.parts[0]);
}

static void add_items(text *to, const char *list) {
  for (size_t length; *(list += strspn(list, ", ")); list += length) {
    for (length = strcspn(list, ","); list[length - 1] == ' ';) length--;
    if (to->length) add(to, ", ");
    add_quoted(to, list, length);
  }
}

/* `to` has the items so far of a list, and otherwise is replaced. */
static void set_value(text *to, const option *own, const char *flag, const char *word) {
  const int is_numeric = is_kind(own, "integer") || is_kind(own, "number");
  if (!is_kind(own, "texts") && !is_kind(own, "repeated")) to->length = 0;
  add(to, is_kind(own, "repeated") && to->length ? ", " : "");
  if (is_kind(own, "texts"))
    add_items(to, word);
  else if (!is_kind(own, "text") && !is_choice(own, word) && keyword_for(own, word))
    add(to, keyword_for(own, word));
  else if (!is_numeric || is_choice(own, word))
    add_quoted(to, word, strlen(word));
  else if (!add_number(to, own, word))
    fail("%.*s takes a %snumber, not %s.", (int)strcspn(flag, "="), flag,
         is_kind(own, "integer") ? "whole " : "", word);
}

/* A switch takes the next word only if that is one of its own. */
static const char *take_flags_value(const option *own, char ***word, char **end) {
  const char *const equals = strchr(**word, '='), *const next = *word + 1 < end ? (*word)[1] : NULL;
  if (equals) return equals + 1;
  if (is_kind(own, "truth") && !(next && (is_choice(own, next) || keyword_for(own, next))))
    return "true";
  if (!next) fail("%s needs a value.", **word);
  return *++*word;
}

static void begin_field(text *object, const char *name) {
  add(object, object->length > 1 ? ", " : "");
  add_quoted(object, name, strlen(name));
  add(object, ": ");
}

/* Leaves only the inputs in the call. Gives an object that is still open. */
static text take_flags(call *from, const option *known, int count) {
  text *const values = zeroed(count, sizeof *values), object = {0};
  char **const end = from->inputs + from->input_count;
  from->input_count = 0;
  for (char **word = from->inputs; word < end; word++) {
    const char *const flag = *word;
    if (!is_flag(flag)) {
      from->inputs[from->input_count++] = *word;
      continue;
    }
    int n = 0;
    while (n < count && !is_spelled(flag, strcspn(flag, "="), &known[n])) n++;
    if (n == count) refuse_flag(flag);
    set_value(&values[n], &known[n], flag, take_flags_value(&known[n], &word, end));
  }
  add(&object, "{");
  for (int n = 0; n < count; n++) {
    if (!values[n].at) continue;
    const int is_list = is_kind(&known[n], "texts") || is_kind(&known[n], "repeated");
    begin_field(&object, known[n].name);
    add(&object, is_list ? "[" : "");
    add(&object, values[n].at);
    add(&object, is_list ? "]" : "");
    free(values[n].at);
  }
  free(values);
  return object;
}
