/* The steps that find whole tokens in a text before it is cut into words. */

static void add_whole_token(text_passage *own, int32_t id, text_piece from) {
  add_found(own, id, from, from.text);
  own->word++;
}

static int is_kind_at(const text_passage *own, rl_span text, int64_t place, uint32_t kind) {
  return place < text.bytes && value_at(&own->tables->characters, text, place) & kind;
}

static int is_kind_before(const text_passage *own, rl_span text, int64_t place, uint32_t kind) {
  return place && is_kind_at(own, text, character_before(text, place), kind);
}

/* A normaliser may put a space before each name, and a user's space may serve as that. */
static int is_name_barred(const text_passage *own, lexicon_entry entry, text_piece rest) {
  int64_t start = 0;
  while (start < entry.bytes - 1 &&
         is_kind_at(own, own->source, rest.origins[start] / 2, RL_CHARACTER_SPACE))
    start++;
  return is_barred(own, entry.value, piece_between(rest, start, entry.bytes));
}

/* The next that counts, from *place on. It leaves *place at its start. */
static lexicon_entry find_added(const text_passage *own, const lexicon *tokens, text_piece piece,
                                int64_t *place) {
  const token_tables *const tables = own->tables;
  const rl_span text = piece.text;
  for (int64_t start = *place; start < text.bytes && tokens->keys.count;) {
    const text_piece rest = piece_between(piece, start, text.bytes);
    lexicon_entry entry = longest_entry(tables, tokens, rest.text);
    /* A user's text cannot spoil a control token by lengthening it, or by beginning another. */
    while (entry.bytes && !(*rest.origins & IS_PLAIN) && is_name_barred(own, entry, rest))
      entry = shorter_entry(tables, tokens, entry);
    const int64_t stop = start + entry.bytes;
    const uint32_t traits = entry.bytes ? tables->traits.at[entry.value] : 0;
    if (!entry.bytes) {
      start++;
    } else if (is_name_barred(own, entry, rest)) {
      while (start < stop && piece.origins[start] & IS_PLAIN) start++;
    } else if (traits & RL_TRAIT_NEVER_FOUND ||
               (traits & RL_TRAIT_SINGLE_WORD &&
                (is_kind_before(own, text, start, RL_CHARACTER_IN_WORD) ||
                 is_kind_at(own, text, stop, RL_CHARACTER_IN_WORD)))) {
      start = stop;
    } else {
      *place = start;
      return entry;
    }
  }
  return (lexicon_entry){0};
}

static void split_at_added(text_passage *own, text_stage *stage, text_piece piece) {
  const rl_span text = piece.text;
  int64_t done = 0, place = 0, end_of_spaces = 0;
  for (lexicon_entry entry; (entry = find_added(own, &stage->step->tokens, piece, &place)).bytes;) {
    const uint32_t traits = own->tables->traits.at[entry.value];
    int64_t start = place, stop = place += entry.bytes;
    if (traits & RL_TRAIT_STRIPS_LEFT) {
      while (start > done && is_kind_before(own, text, start, RL_CHARACTER_SPACE))
        start = character_before(text, start);
      start = rl_max(start, done);
    }
    if (traits & RL_TRAIT_STRIPS_RIGHT) {
      stop = rl_max(stop, end_of_spaces);
      while (is_kind_at(own, text, stop, RL_CHARACTER_SPACE)) stop = character_after(text, stop);
      end_of_spaces = stop;
    }
    if (done < start) run_stage(own, stage + 1, piece_between(piece, done, start));
    if (start < stop && spend_fuel(own, stop - start))
      add_whole_token(own, (int32_t)entry.value, piece_between(piece, start, stop));
    done = stop;
  }
  run_stage(own, stage + 1, piece_between(piece, done, text.bytes));
}

/* A mark, such as a language's, has no id but the one that renumbering gives it. */
static void split_at_mark(text_passage *own, text_stage *stage, text_piece piece) {
  pattern_search search = begin_search(own, stage, piece.text);
  if (find_next_match(own, &search)) add_whole_token(own, 0, piece_between(piece, 0, search.stop));
  run_stage(own, stage + 1, piece_between(piece, search.stop, piece.text.bytes));
}

static void forbid_markers(text_passage *own, text_stage *stage, text_piece piece) {
  for (int64_t start = 0; start < piece.text.bytes && is_well(&own->memory); start++) {
    const rl_span rest = span_between(piece.text, start, piece.text.bytes);
    const int64_t bytes = longest_entry(own->tables, &stage->step->tokens, rest).bytes;
    const char *const marker = bytes ? copy_of(&own->memory, rest.data, bytes) : NULL;
    if (marker)
      refuse_input(&own->memory,
                   "This model's tokenizer gives %s a meaning that Rushlight does not reproduce. "
                   "Leave it out, or give token ids.",
                   marker);
  }
  run_stage(own, stage + 1, piece);
}
