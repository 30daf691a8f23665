/* Trees of values: settings, options and results. */

static const value NOTHING = {RUSHLIGHT_NONE};

static rl_span text_of(const value *own) {
  return own->kind == RUSHLIGHT_TEXT ? (rl_span){own->text, own->count} : (rl_span){"", 0};
}

static int is_text(const value *own, const char *text) {
  return own->kind == RUSHLIGHT_TEXT && are_equal(text_of(own), span_of(text));
}

static int is_number(const value *own) {
  return own->kind == RUSHLIGHT_INTEGER || own->kind == RUSHLIGHT_REAL;
}

static double number_of(const value *own) {
  return own->kind == RUSHLIGHT_REAL ? own->real : (double)own->integer;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): they declare `item` */
#define EACH_IN(item, tree, its_kind, step)                                                        \
  for (const value *item = (tree)->items,                                                          \
                   *item##_end = (tree)->kind == (its_kind) && item ? item + (tree)->count : item; \
       item < item##_end; item += (step))
/* NOLINTEND(bugprone-macro-parentheses) */
/* They pass over a value of another kind. A key's value is `key + 1`. */
#define EACH_ITEM(item, list) EACH_IN(item, list, RUSHLIGHT_LIST, 1)
#define EACH_KEY(key, map) EACH_IN(key, map, RUSHLIGHT_MAP, 2)

/* &NOTHING if there is none. Of two, the later counts, as in Python. */
static const value *field(const value *map, const char *name) {
  const value *found = &NOTHING;
  EACH_KEY (key, map)
    if (is_text(key, name)) found = key + 1;
  return found;
}

const rushlight_value *rushlight_field(const rushlight_value *map, const char *key) {
  const value *const found = map && key ? field(map, key) : &NOTHING;
  return found == &NOTHING ? NULL : found;
}

/* The items of a list are put with no name, and those of a map with one, which must last.
 * This gives the new value to fill in, or null. */
static value *put(values *to, const char *name, rushlight_kind kind, int64_t count) {
  if (count > INT32_MAX) run_out_of_memory(to->owner->outcome);
  value *const key = name ? put(to, NULL, RUSHLIGHT_TEXT, (int64_t)strlen(name)) : NULL;
  if (key) key->text = name;
  value *const made = EXTEND(to, NULL, 1);
  if (!made) return NULL;
  made->kind = (int32_t)kind;
  made->count = (int32_t)count;
  return made;
}

static void put_none(values *to, const char *name) { put(to, name, RUSHLIGHT_NONE, 0); }

static void put_truth(values *to, const char *name, int truth) {
  value *const made = put(to, name, RUSHLIGHT_TRUTH, 0);
  if (made) made->integer = truth != 0;
}

static void put_integer(values *to, const char *name, int64_t integer) {
  value *const made = put(to, name, RUSHLIGHT_INTEGER, 0);
  if (made) made->integer = integer;
}

static void put_real(values *to, const char *name, double real) {
  value *const made = put(to, name, RUSHLIGHT_REAL, 0);
  if (made) made->real = real;
}

/* It is copied. What the others point to must last. */
static void put_text(values *to, const char *name, rl_span text) {
  value *const made = put(to, name, RUSHLIGHT_TEXT, text.bytes);
  if (made) made->text = copy_of(to->owner, text.data, text.bytes);
}

static void put_tensor(values *to, const char *name, const rushlight_tensor *tensor) {
  value *const made = put(to, name, RUSHLIGHT_TENSOR, 0);
  if (made) made->tensor = *tensor;
}

static void put_value(values *to, const char *name, const value *given) {
  value *const made = put(to, name, RUSHLIGHT_NONE, 0);
  if (made) *made = *given;
}

static void put_list(values *to, const char *name, const values *items) {
  value *const made = put(to, name, RUSHLIGHT_LIST, items->count);
  if (made) made->items = items->at;
}

static void put_map(values *to, const char *name, const values *fields) {
  value *const made = put(to, name, RUSHLIGHT_MAP, fields->count);
  if (made) made->items = fields->at;
}

static void put_ids(values *to, const char *name, const int32_t *ids, int64_t count) {
  values items = {to->owner};
  for (int64_t n = 0; n < count; n++) put_integer(&items, NULL, ids[n]);
  put_list(to, name, &items);
}

/* Of those that have been put, or &NOTHING after a failure. */
static const value *last_of(const values *own) {
  return is_well(own->owner) && own->count ? &own->at[own->count - 1] : &NOTHING;
}

/* For the binding to show. */
PRINTS(2) static void warn(const job *own, const char *format, ...) {
  phrase words = {0};
  va_list arguments;
  va_start(arguments, format);
  append_list(words.text, sizeof words.text, format, arguments);
  va_end(arguments);
  put_text(own->warnings, NULL, span_of(words.text));
}
