/* One text or a pair as tokens, and cut to a length as `tokenizers` cuts them. */

typedef struct token_run {
  text_token *at;
  int64_t count;
} token_run;

typedef struct encoding {
  text_layout layout;
  token_run runs[2]; /* each text's own tokens */
} encoding;

/* Some editors begin a file with a byte order mark. */
static rl_span without_mark(rl_span text) {
  const int64_t mark = starts_with(text, span_of("\xef\xbb\xbf")) ? 3 : 0;
  return (rl_span){text.data + mark, text.bytes - mark};
}

/* As Python's str.isspace has it. */
static int is_blank(int32_t character) {
  static const uint16_t RANGES[][2] = {
      {9, 13},          {28, 32},         {0x85, 0x85},     {0xa0, 0xa0},     {0x1680, 0x1680},
      {0x2000, 0x200a}, {0x2028, 0x2029}, {0x202f, 0x202f}, {0x205f, 0x205f}, {0x3000, 0x3000}};
  for (size_t n = 0; n < sizeof RANGES / sizeof *RANGES; n++)
    if (is_between(character, RANGES[n][0], RANGES[n][1])) return 1;
  return 0;
}

/* At either end. */
static rl_span without_blanks(rl_span text) {
  int64_t start = 0, stop = 0;
  for (int64_t place = 0, before = 0; place < text.bytes; before = place) {
    if (is_blank(next_character(text, &place))) continue;
    if (!stop) start = before;
    stop = place;
  }
  return (rl_span){text.data + start, stop - start};
}

/* Empty on failure. */
static encoding encode_texts(job *own, const rl_span *texts, int count) {
  const tokenizer *const vocabulary = tokenizer_of(own);
  encoding made = {0};
  for (int n = 0; vocabulary && n < count; n++) {
    text_tokens tokens = {own};
    encode_text(vocabulary, texts[n], NULL, &tokens);
    made.runs[n] = (token_run){tokens.at, tokens.count};
    made.layout = *layout_of(vocabulary, count > 1);
  }
  return is_well(own) ? made : (encoding){0};
}

/* Null for a part that is one token. */
static const token_run *run_for(const encoding *own, const layout_part *part) {
  return part->id < 0 ? &own->runs[part->id == SECOND_TEXT] : NULL;
}

static int64_t count_tokens(const encoding *own) {
  int64_t count = 0;
  for (int64_t n = 0; n < own->layout.count; n++) {
    const token_run *const run = run_for(own, &own->layout.at[n]);
    count += run ? run->count : 1;
  }
  return count;
}

/* At most `count`, after so many are skipped at the end that is kept. */
static token_run part_of_run(token_run run, int64_t skipped, int64_t count, int cuts_left) {
  count = rl_min(count, run.count - skipped);
  if (count) run.at += cuts_left ? run.count - skipped - count : skipped;
  return (token_run){run.at, count};
}

/* The longer text loses tokens first, and those round the texts stay. */
static void cut_encoding(const job *own, encoding *whole, int64_t limit, int cuts_left) {
  token_run *const runs = whole->runs;
  const int64_t room = limit - (count_tokens(whole) - runs[0].count - runs[1].count);
  if (room <= 0) {
    refuse_input(own, "A length of %jd tokens leaves no room for text. Compile for a longer one.",
                 limit);
    return;
  }
  const int shorter = runs[0].count > runs[1].count;
  runs[shorter] = part_of_run(runs[shorter], 0, room / 2, cuts_left);
  runs[!shorter] = part_of_run(runs[!shorter], 0, room - runs[shorter].count, cuts_left);
}

/* The id and the type of each token. `starts`, if it is given, gets the place of each text. */
static text_layout lay_out(job *own, const encoding *whole, int64_t *starts) {
  text_layout tokens = {own};
  layout_part *next = EXTEND(&tokens, NULL, count_tokens(whole));
  for (int64_t n = 0; next && n < whole->layout.count; n++) {
    const layout_part *const part = &whole->layout.at[n];
    const token_run *const run = run_for(whole, part);
    if (run && starts) starts[run - whole->runs] = next - tokens.at;
    for (int64_t k = 0; k < (run ? run->count : 1); k++)
      *next++ = (layout_part){run ? run->at[k].id : part->id, part->type};
  }
  return tokens;
}
