/* Reads `pattern` and `format` into one program, all of whose searches a string must pass. */

enum { LONGEST_EXPRESSION = 8192, LAST_CHARACTER = 0x10ffff };

/* A step goes on to the next. A fork may also leap, and a leap must. */
typedef enum search_action {
  TAKE_IN,
  TAKE_OUTSIDE,
  FORK,
  LEAP,
  AT_START,
  AT_END,
  FOUND_WANTED,
  FOUND_UNWANTED
} search_action;

typedef struct search_step {
  search_action action;
  int32_t first, count; /* of the bounds. `first` is also how far to leap */
} search_step;

typedef struct expression {
  schema_reader *reader;
  LIST(search_step) steps;
  LIST(int32_t) bounds; /* where ranges of characters start and stop, in turn */
  LIST(int32_t) starts;
  int32_t wanted_count;
  /* Dialects differ on whether \w, \s and the like go beyond ASCII. Where that could let in a
   * string that one of them refuses, only printable ASCII is written. */
  int is_narrow;
  json_reader source;
} expression;

static int32_t add_search_step(expression *own, search_action action, int64_t first,
                               int64_t count) {
  if (own->steps.count > LONGEST_EXPRESSION) find_flaw(&own->source, "is too long");
  PUSH(&own->steps, action, (int32_t)first, (int32_t)count);
  return (int32_t)own->steps.count - 1;
}

static int is_reading(const expression *own) {
  return !own->source.flaw && is_well(own->reader->owner);
}

static void aim_here(expression *own, int32_t step) {
  if (is_reading(own)) own->steps.at[step].first = (int32_t)own->steps.count - step;
}

static void add_bounds(expression *own, int32_t low, int32_t high) {
  EXTEND(&own->bounds, ((int32_t[]){low, high + 1}), 2);
}

/* Gives a character, or else adds the ranges of a class such as \d and gives ABSENT. */
static int32_t read_class_item(expression *own, int is_negated) {
  static const char classes[] = "dwsDWS", controls[] = "tnvfr";
  json_reader *const source = &own->source;
  const int is_escaped = skip_word(source, "\\"), letter = peek_json(source);
  if (letter == ABSENT) return find_flaw(source, "ends too soon");
  const int32_t character = next_character(source->text, &source->place);
  if (!is_escaped || !(is_between(letter | 0x20, 'a', 'z') || is_between(letter, '0', '9')))
    return character;
  const char *const class = strchr(classes, letter), *const control = strchr(controls, letter);
  if (control) return '\t' + (int32_t)(control - controls);
  if (letter == 'u' || letter == 'x') {
    const int code = read_hexadecimal(source, letter == 'u' ? 4 : 2);
    if (!source->flaw && !is_between(code, 0xd800, 0xdfff)) return code;
    source->flaw = NULL;
  }
  if (!class) return find_flaw(source, "has an escape that is not enforced");
  own->is_narrow |= is_negated || letter < 'a';
  const char *ranges = nth_text(
      "09\0"
      "09AZ__az\0\t\r  \0 /:~\0 /:@[^``{~\0!~",
      class - classes);
  for (; *ranges; ranges += 2) add_bounds(own, ranges[0], ranges[1]);
  return ABSENT;
}

static void read_class(expression *own) {
  json_reader *const source = &own->source;
  const int64_t first = own->bounds.count;
  const int is_dot = skip_word(source, "."), is_list = !is_dot && skip_word(source, "[");
  const int is_negated = is_dot || (is_list && skip_word(source, "^"));
  if (is_list && peek_json(source) == ']') find_flaw(source, "has an empty class");
  if (is_dot)
    EXTEND(&own->bounds, ((int32_t[]){'\n', '\n' + 1, '\r', '\r' + 1, 0x2028, 0x202a}), 6);
  else
    do {
      const int32_t low = read_class_item(own, is_negated);
      const rl_span rest = span_from(source->text, source->place);
      const int is_range = is_list && !starts_with(rest, span_of("-]")) && skip_word(source, "-");
      const int32_t high = is_range ? read_class_item(own, is_negated) : low;
      if (is_range && (low == ABSENT || high < low)) find_flaw(source, "has a bad range");
      if (low != ABSENT) add_bounds(own, low, high);
    } while (is_list && is_reading(own) && !skip_word(source, "]"));
  add_search_step(own, is_negated ? TAKE_OUTSIDE : TAKE_IN, first, own->bounds.count - first);
}

static int32_t read_repeat_count(json_reader *source) {
  int32_t count = ABSENT;
  for (; is_between(peek_json(source), '0', '9') && count < LONGEST_EXPRESSION; source->place++)
    count = (int32_t)rl_max(count, 0) * 10 + peek_json(source) - '0';
  return count;
}

/* Of the steps from `start` on. `most` is ABSENT if there is no limit. */
static void repeat_steps(expression *own, int32_t start, int32_t least, int32_t most) {
  const int32_t length = (int32_t)own->steps.count - start;
  const int32_t copies = most == ABSENT ? least + 1 : most;
  if ((int64_t)copies * (length + 1) > LONGEST_EXPRESSION) find_flaw(&own->source, "is too long");
  if (!is_reading(own) || !may_spend(own->reader, (int64_t)(copies + 16) * length)) return;
  const search_step *const body =
      copy_of(own->steps.owner, own->steps.at + start, length * (int64_t)sizeof *body);
  own->steps.count = start;
  for (int32_t n = 0; n < copies; n++) {
    const int32_t to_end = most == ABSENT ? length + 2 : (most - n) * (length + 1);
    if (n >= least) add_search_step(own, FORK, to_end, 0);
    EXTEND(&own->steps, body, length);
  }
  if (most == ABSENT) add_search_step(own, LEAP, -length - 1, 0);
}

static void read_repeat(expression *own, int32_t start) {
  json_reader *const source = &own->source;
  int32_t least = 0, most = ABSENT;
  if (skip_word(source, "+"))
    least = 1;
  else if (skip_word(source, "?"))
    most = 1;
  else if (skip_word(source, "{")) {
    least = read_repeat_count(source);
    most = skip_word(source, ",") ? read_repeat_count(source) : least;
    if (least == ABSENT || (most != ABSENT && most < least) || !skip_word(source, "}"))
      find_flaw(source, "has a bad count");
  } else if (!skip_word(source, "*"))
    return;
  skip_word(source, "?"); /* laziness does not change what matches */
  repeat_steps(own, start, least, most);
}

static void read_branches(expression *own, int depth);

static void read_group(expression *own, int depth) {
  json_reader *const source = &own->source;
  if (skip_word(source, "?") && !skip_word(source, ":")) {
    skip_word(source, "P");
    if (!skip_word(source, "<") || peek_json(source) < 'A')
      find_flaw(source, "has flags, or looks round elsewhere than after its first ^");
    while (is_reading(own) && !skip_word(source, ">")) read_class_item(own, 0);
  }
  read_branches(own, depth + 1);
  if (!skip_word(source, ")")) find_flaw(source, "ends too soon");
}

static void read_branches(expression *own, int depth) {
  json_reader *const source = &own->source;
  if (depth > DEEPEST_SCHEMA) find_flaw(source, "has too many levels");
  /* The end of each branch leaps to the end of the next. */
  for (int32_t exit = ABSENT; is_reading(own);) {
    const int32_t fork = add_search_step(own, FORK, 1, 0);
    for (int next;
         is_reading(own) && (next = peek_json(source)) != ABSENT && next != '|' && next != ')';) {
      const int32_t start = (int32_t)own->steps.count;
      if (next && strchr("*+?{", next)) find_flaw(source, "repeats nothing");
      if (skip_word(source, "^"))
        add_search_step(own, AT_START, 0, 0);
      else if (skip_word(source, "$"))
        add_search_step(own, AT_END, 0, 0);
      else if (skip_word(source, "("))
        read_group(own, depth);
      else
        read_class(own);
      read_repeat(own, start);
    }
    if (exit != ABSENT) aim_here(own, exit);
    if (!skip_word(source, "|")) break;
    exit = add_search_step(own, LEAP, 1, 0);
    aim_here(own, fork);
  }
}

static void skip_anything(expression *own) {
  repeat_steps(own, add_search_step(own, TAKE_OUTSIDE, 0, 0), 0, ABSENT);
}

static void read_search(expression *own, int is_anchored, search_action verdict) {
  PUSH(&own->starts, (int32_t)own->steps.count);
  if (!is_anchored) skip_anything(own);
  read_branches(own, 0);
  skip_anything(own);
  add_search_step(own, verdict, 0, 0);
  own->wanted_count += verdict == FOUND_WANTED;
  own->is_narrow |= verdict == FOUND_UNWANTED;
}

/* A look ahead from the start, as zod and pydantic write them, is one more search. */
static void add_expression(expression *own, rl_span text, const char *keyword, const value *given) {
  json_reader *const source = &own->source;
  *source = (json_reader){text};
  const int is_anchored = starts_with(text, span_of("^(?")) && skip_word(source, "^");
  while (is_anchored && is_reading(own)) {
    const int is_unwanted = skip_word(source, "(?!");
    if (!is_unwanted && !skip_word(source, "(?=")) break;
    read_search(own, 1, is_unwanted ? FOUND_UNWANTED : FOUND_WANTED);
    if (!skip_word(source, ")")) find_flaw(source, "ends too soon");
  }
  read_search(own, is_anchored, FOUND_WANTED);
  if (source->place < text.bytes) find_flaw(source, "closes a group that is not open");
  if (source->flaw) refuse_keyword(own->reader, keyword, given, source->flaw);
  may_spend(own->reader, text.bytes * 64);
}

#define DATE_FORMAT                                                                               \
  "([1-9]\\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-" \
  "31)"                                                                                           \
  "|([1-9]\\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)-02-29)"
#define CLOCK_FORMAT "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME_FORMAT CLOCK_FORMAT ":[0-5]\\d(\\.\\d{1,6})?(Z|[+-]" CLOCK_FORMAT ")"
#define HOST_FORMAT "([a-z\\d]{1,20}(-[a-z\\d]{1,20})?\\.){1,3}[a-z]{2,8}"
#define OCTET_FORMAT "(25[0-5]|(2[0-4]|1\\d|[1-9])?\\d)"

static int is_listed(const value *name, const char *names) {
  while (*names && !is_text(name, names)) names = nth_text(names, 1);
  return *names;
}

/* Pydantic has names for any string, and zod has some for the pattern that it gives with them. */
static int is_only_a_name(const value *format, int has_pattern) {
  return is_listed(format, "password\0binary\0path\0") ||
         (has_pattern && is_listed(format,
                                   "starts_with\0ends_"
                                   "with\0includes\0lowercase\0uppercase\0base64\0base64url\0ulid\0"
                                   "cuid\0cuid2\0nanoid\0e164\0"));
}

/* Each allows a part of what its standard does, which every validator takes. */
static void add_format(expression *own, const value *name) {
  static const char formats[] =
      "date\0^" DATE_FORMAT
      "$\0"
      "time\0^" TIME_FORMAT
      "$\0"
      "date-time\0^" DATE_FORMAT "T" TIME_FORMAT
      "$\0"
      "duration\0^P(\\d{1,6}D|(\\d{1,6}D)?T(\\d\\d?H(\\d\\d?M(\\d\\d?S)?)"
      "?|\\d\\d?M(\\d\\d?S)?|\\d\\d?S))$\0"
      "uuid\0^[\\da-f]{8}(-[\\da-f]{4}){3}-[\\da-f]{12}$\0"
      "uuid4\0^[\\da-f]{8}-[\\da-f]{4}-4[\\da-f]{3}-[89ab][\\da-f]{3}-[\\da-f]{12}$\0"
      "email\0^[\\w+-]{1,20}(\\.[\\w+-]{1,20}){0,2}@" HOST_FORMAT
      "$\0"
      "hostname\0^" HOST_FORMAT
      "$\0"
      "uri\0^https?://" HOST_FORMAT
      "(/[\\w.~/-]*)?(\\?[\\w.~=&-]*)?$\0"
      "ipv4\0^(" OCTET_FORMAT "\\.){3}" OCTET_FORMAT "$\0";
  const char *known = formats;
  while (*known && !is_text(name, known)) known = nth_text(known, 2);
  if (*known)
    add_expression(own, span_of(nth_text(known, 1)), "format", name);
  else
    refuse_keyword(own->reader, "format", name, "is not enforced");
}
