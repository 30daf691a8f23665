/* Spans of bytes, and the characters in them. */

enum { REPLACEMENT_CHARACTER = 0xfffd };
static const char REPLACEMENT_BYTES[] = "\xef\xbf\xbd";

static rl_span span_of(const char *text) { return (rl_span){text, (int64_t)strlen(text)}; }
static rl_span span_in(const string *text) {
  return (rl_span){text->at ? text->at : "", text->count};
}

static rl_span span_between(rl_span text, int64_t from, int64_t to) {
  return (rl_span){text.data + from, to - from};
}

static rl_span span_from(rl_span text, int64_t start) {
  return span_between(text, start, text.bytes);
}

static int starts_with(rl_span text, rl_span start) {
  return text.bytes >= start.bytes &&
         (!start.bytes || memcmp(text.data, start.data, (size_t)start.bytes) == 0);
}

static int are_equal(rl_span a, rl_span b) { return a.bytes == b.bytes && starts_with(a, b); }

static int add_span(string *to, rl_span text) { return EXTEND(to, text.data, text.bytes) != NULL; }

/* Steps over the character at *place, which must lie in the text. If there is none, it gives ABSENT
 * and steps over as many bytes as could have begun one. */
static int32_t next_character(rl_span text, int64_t *place) {
  const uint8_t *const bytes = (const uint8_t *)text.data;
  const uint8_t first = bytes[(*place)++];
  if (first < 0x80) return first;
  if (!is_between(first, 0xc2, 0xf4)) return ABSENT;
  int rest = first < 0xe0 ? 1 : first < 0xf0 ? 2 : 3;
  int32_t character = first & 0x3f >> rest;
  /* These rule out long spellings, surrogates and what lies beyond Unicode. */
  uint8_t low = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
  uint8_t high = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
  for (; rest; rest--, low = 0x80, high = 0xbf) {
    if (*place == text.bytes || !is_between(bytes[*place], low, high)) return ABSENT;
    character = character << 6 | (bytes[(*place)++] & 0x3f);
  }
  return character;
}

static int is_within_character(char byte) { return (byte & 0xc0) == 0x80; }

/* Where the character that starts at `place` ends. */
RL_INLINE int64_t character_after(rl_span text, int64_t place) {
  if (!(text.data[place] & 0x80)) return place + 1;
  next_character(text, &place);
  return place;
}

/* Where the character that ends at `place`, which is not 0, starts. */
static int64_t character_before(rl_span text, int64_t place) {
  const int64_t least = rl_max(place - 4, 0);
  while (--place > least && is_within_character(text.data[place])) continue;
  return place;
}

static int64_t count_characters(rl_span text) {
  int64_t count = 0;
  for (int64_t place = 0; place < text.bytes; count++) next_character(text, &place);
  return count;
}

static int add_character(string *to, int32_t character) {
  const int rest = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
  char *const bytes = EXTEND(to, NULL, rest + 1);
  if (!bytes) return 0;
  for (int n = rest; n; n--, character >>= 6) bytes[n] = (char)(0x80 | (character & 0x3f));
  bytes[0] = (char)(rest ? 0xff80 >> rest | character : character);
  return 1;
}

/* `subject` begins the message, as in "The prompt". */
static int require_utf8(const job *own, rl_span text, const char *subject) {
  for (int64_t place = 0, start = 0; place < text.bytes; start = place)
    if (next_character(text, &place) == ABSENT)
      return refuse_input(own, "%s is not valid text, at byte %jd. Encode it as UTF-8.", subject,
                          start);
  return is_well(own);
}
