/* What transformers calls cleaning up a tokenizer's spaces. */

/* Of the text from `start` on. Each pattern has its own pass, as there. */
static void drop_loose_spaces(string *text, int64_t start) {
  const char *const patterns = " .\0 ?\0 !\0 ,\0 ' \0 n't\0 'm\0 's\0 've\0 're\0";
  for (const char *pattern = patterns; *pattern && text->at; pattern += strlen(pattern) + 1) {
    const rl_span loose = span_of(pattern);
    int64_t kept = start;
    for (int64_t place = start; place < text->count;) {
      const int is_loose = starts_with((rl_span){text->at + place, text->count - place}, loose);
      for (const int64_t stop = place + (is_loose ? loose.bytes : 1); place < stop; place++)
        if (!is_loose || text->at[place] != ' ') text->at[kept++] = text->at[place];
    }
    text->at[text->count = kept] = 0;
  }
}

/* Adds a finished text, as transformers decodes it. */
static int spell_tokens(const tokenizer *own, const int32_t *ids, int64_t count, string *to) {
  const int64_t start = to->count;
  if (!decode_tokens(own, ids, count, HIDES_SPECIAL, to)) return 0;
  if (cleans_spaces(own)) drop_loose_spaces(to, start);
  return 1;
}
