/* JSON as Python writes it, which has NaN and Infinity too. A number keeps its spelling in `text`
 * and `count`, and is an integer if it is spelled as one and fits. */

enum { DEEPEST_JSON = 200, LONGEST_NUMBER = 400 };

typedef struct json_reader {
  rl_span text;
  int64_t place;
  job *keeper;
  values open; /* the items of every list and map that has begun */
  const char *flaw;
} json_reader;

static int find_flaw(json_reader *own, const char *flaw) {
  if (!own->flaw) own->flaw = flaw;
  return 0;
}

static int peek_json(const json_reader *own) {
  return own->place < own->text.bytes ? (uint8_t)own->text.data[own->place] : ABSENT;
}

static int skip_word(json_reader *own, const char *word) {
  const rl_span rest = {own->text.data + own->place, own->text.bytes - own->place};
  if (!starts_with(rest, span_of(word))) return 0;
  own->place += (int64_t)strlen(word);
  return 1;
}

static void skip_blanks(json_reader *own) {
  while (peek_json(own) > 0 && strchr(" \t\r\n", peek_json(own))) own->place++;
}

static int skip_mark(json_reader *own, const char *mark) {
  skip_blanks(own);
  return skip_word(own, mark);
}

static int read_hexadecimal(json_reader *own, int digits) {
  int unit = 0;
  for (int n = 0; n < digits; n++, own->place++) {
    const int digit = peek_json(own), letter = digit | 0x20;
    if (!is_between(digit, '0', '9') && !is_between(letter, 'a', 'f'))
      return find_flaw(own, "a bad escape");
    unit = unit << 4 | (digit <= '9' ? digit - '0' : letter - 'a' + 10);
  }
  return unit;
}

static int32_t read_escape(json_reader *own) {
  static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  if (skip_word(own, "u")) {
    const int high = read_hexadecimal(own, 4);
    if (!is_between(high, 0xd800, 0xdfff)) return high;
    const int low = high < 0xdc00 && skip_word(own, "\\u") ? read_hexadecimal(own, 4) : 0;
    if (!is_between(low, 0xdc00, 0xdfff)) return find_flaw(own, "half of a character");
    return 0x10000 + ((high - 0xd800) << 10) + low - 0xdc00;
  }
  const char *const letter = peek_json(own) > 0 ? strchr(letters, peek_json(own)) : NULL;
  if (!letter) return find_flaw(own, "a bad escape");
  own->place++;
  return meanings[letter - letters];
}

/* After its opening quotation mark. */
static int read_json_text(json_reader *own) {
  string text = {own->keeper};
  while (!own->flaw && is_well(own->keeper) && !skip_word(own, "\"")) {
    if (peek_json(own) < ' ') return find_flaw(own, "a text that does not end on its line");
    const int32_t character =
        skip_word(own, "\\") ? read_escape(own) : next_character(own->text, &own->place);
    if (character == ABSENT) return find_flaw(own, "bytes that are not UTF-8");
    add_character(&text, character);
  }
  value *const made = put(&own->open, NULL, RUSHLIGHT_TEXT, text.count);
  if (made) made->text = span_in(&text).data;
  return made && !own->flaw;
}

static int copy_digits(json_reader *own, phrase *to) {
  int count = 0;
  for (; is_between(peek_json(own), '0', '9') && count <= LONGEST_NUMBER; count++, own->place++)
    append(to, "%c", peek_json(own));
  return count;
}

/* strtod is given no decimal point, since the locale decides what that is. */
static int read_json_number(json_reader *own) {
  const int64_t start = own->place;
  phrase digits = {0}, power = {0};
  if (skip_word(own, "-")) append(&digits, "-");
  const int begins_with_zero = peek_json(own) == '0', whole = copy_digits(own, &digits);
  const int has_point = skip_word(own, "."), fraction = has_point ? copy_digits(own, &digits) : 0;
  const int has_power = skip_word(own, "e") || skip_word(own, "E");
  if (has_power && !skip_word(own, "+") && skip_word(own, "-")) append(&power, "-");
  if (!whole) return find_flaw(own, "no value");
  if ((begins_with_zero && whole > 1) || (has_point && !fraction) ||
      (has_power && !is_between(copy_digits(own, &power), 1, 6)) ||
      own->place - start > LONGEST_NUMBER)
    return find_flaw(own, "a bad number");
  const int64_t integer = strtoll(digits.text, NULL, 10);
  phrase exact = {0};
  append(&exact, "%jd", integer);
  const int is_integer = !has_point && !has_power && (!integer || !strcmp(exact.text, digits.text));
  value *const made =
      put(&own->open, NULL, is_integer ? RUSHLIGHT_INTEGER : RUSHLIGHT_REAL, own->place - start);
  if (!made) return 0;
  made->text = copy_of(own->keeper, own->text.data + start, made->count);
  made->integer = is_integer ? integer : 0;
  if (is_integer) return 1;
  append(&digits, "e%lld", strtoll(power.text, NULL, 10) - fraction);
  made->real = strtod(digits.text, NULL);
  return 1;
}

/* Kept apart, so that its phrases are not in the frame of each level. */
__attribute__((noinline)) static int read_json_atom(json_reader *own) {
  if (skip_word(own, "\"")) return read_json_text(own);
  if (skip_word(own, "null"))
    put_none(&own->open, NULL);
  else if (skip_word(own, "true"))
    put_truth(&own->open, NULL, 1);
  else if (skip_word(own, "false"))
    put_truth(&own->open, NULL, 0);
  else if (skip_word(own, "NaN"))
    put_real(&own->open, NULL, NAN);
  else if (skip_word(own, "Infinity"))
    put_real(&own->open, NULL, INFINITY);
  else if (skip_word(own, "-Infinity"))
    put_real(&own->open, NULL, -INFINITY);
  else
    return read_json_number(own);
  return is_well(own->keeper);
}

static int read_json_value(json_reader *own, int depth) {
  const int is_map = skip_mark(own, "{");
  if (!is_map && !skip_mark(own, "[")) return read_json_atom(own);
  if (depth == DEEPEST_JSON) return find_flaw(own, "more than 200 levels");
  const char *const end = is_map ? "}" : "]";
  const int64_t first = own->open.count;
  while (!skip_mark(own, end)) {
    if (own->open.count > first && !skip_mark(own, ",")) return find_flaw(own, "no comma or end");
    if (is_map && !(skip_mark(own, "\"") && read_json_text(own) && skip_mark(own, ":")))
      return find_flaw(own, "no name and colon");
    if (!read_json_value(own, depth + 1)) return 0;
  }
  values items = {own->keeper};
  if (own->open.count > first) EXTEND(&items, own->open.at + first, own->open.count - first);
  own->open.count = first;
  (is_map ? put_map : put_list)(&own->open, NULL, &items);
  return is_well(own->keeper);
}

/* Gives null if the job has failed, or else if *flaw says what is wrong with the text. */
static const value *parse_json(job *own, rl_span text, phrase *flaw) {
  job part = part_of(own);
  json_reader reader = {text, 0, own, {&part}};
  skip_word(&reader, "\xef\xbb\xbf");
  if (read_json_value(&reader, 0)) skip_blanks(&reader);
  if (reader.place < text.bytes) find_flaw(&reader, "more after the value");
  const value *const tree = reader.flaw ? NULL : copy_of(own, reader.open.at, sizeof *tree);
  *flaw = (phrase){0};
  if (reader.flaw) append(flaw, "%s at byte %jd", reader.flaw, reader.place);
  end_part(&part);
  return tree;
}

/* Of the caller's JSON. `subject` begins the message, as in "The schema". &NOTHING on failure. */
static const value *read_json(job *own, rl_span text, const char *subject) {
  phrase flaw;
  const value *const tree = parse_json(own, text, &flaw);
  if (!tree) refuse_option(own, "%s is not JSON: it has %s. Correct it.", subject, flaw.text);
  return tree ? tree : &NOTHING;
}
