/* Replaces characters by a table, and puts marks in order and composes them: lower case, Unicode's
 * normal forms, and SentencePiece's maps. Origins are dealt out as `tokenizers` deals them. */

typedef struct mapped_letter {
  const char *bytes;
  int32_t replaces;                /* how many of the piece's characters it moves past */
  uint8_t length, order, is_plain; /* only a mark has an order */
} mapped_letter;

typedef struct mapped_letters {
  text_passage *passage;
  text_stage *stage;
  text_piece piece;
  int64_t passed;    /* of its bytes, by the letters that have been written */
  mapped_letter *at; /* that have not */
  int64_t count;
} mapped_letters;

/* They stand for so many characters, and the last takes those that are left over. */
static void add_letters(mapped_letters *own, rl_span text, int64_t replaces, int is_plain) {
  workspace *const space = &own->stage->spare[0];
  if (!spend_fuel(own->passage, text.bytes)) return;
  mapped_letter *const at = BORROW(own->passage, space, mapped_letter, own->count + text.bytes);
  if (!at) return;
  if (own->count && at != own->at) memcpy(at, own->at, (size_t)own->count * sizeof *at);
  own->at = at;
  for (int64_t place = 0, start = 0; place < text.bytes; start = place) {
    const uint8_t order = (uint8_t)next_value(&own->stage->step->classes, text, &place);
    at[own->count++] = (mapped_letter){text.data + start, replaces-- > 0, (uint8_t)(place - start),
                                       order, (uint8_t)is_plain};
  }
  if (replaces > 0 && own->count) at[own->count - 1].replaces += (int32_t)replaces;
}

/* All of it, if a key begins it. */
static int replace_whole(mapped_letters *own, text_piece piece) {
  const token_tables *const tables = own->passage->tables;
  const lexicon_entry entry = longest_entry(tables, &own->stage->step->replacements, piece.text);
  if (entry.bytes)
    add_letters(own, string_at(tables, entry.value), count_characters(piece.text),
                has_plain_text(piece));
  return entry.bytes != 0;
}

/* One bit of the order at a time, which is stable, and takes no longer for each of endless marks.
 */
static void sort_marks(mapped_letters *own, mapped_letter *marks, int64_t count,
                       int differing_bits) {
  mapped_letter *const later = BORROW(own->passage, &own->stage->spare[1], mapped_letter, count);
  for (int bit = 1; later && bit <= differing_bits; bit *= 2) {
    if (!(differing_bits & bit)) continue;
    int64_t kept = 0, moved = 0;
    for (int64_t n = 0; n < count; n++)
      *(marks[n].order & bit ? &later[moved++] : &marks[kept++]) = marks[n];
    memcpy(marks + kept, later, (size_t)moved * sizeof *marks);
  }
}

static void order_marks(mapped_letters *own) {
  for (int64_t start = 0, stop; start < own->count; start = stop + 1) {
    int is_in_order = 1, differing_bits = 0;
    for (stop = start; stop < own->count && own->at[stop].order; stop++) {
      is_in_order &= stop == start || own->at[stop - 1].order <= own->at[stop].order;
      differing_bits |= own->at[stop].order ^ own->at[start].order;
    }
    if (!is_in_order) sort_marks(own, own->at + start, stop - start, differing_bits);
  }
}

static int absorb_letter(const mapped_letters *own, mapped_letter *base, mapped_letter next) {
  const token_tables *const tables = own->passage->tables;
  char pair[8];
  memcpy(pair, next.bytes, next.length);
  memcpy(pair + next.length, base->bytes, base->length);
  const rl_span key = {pair, next.length + base->length};
  const int32_t found = look_up(tables, &own->stage->step->compositions, key);
  const rl_span whole = found == ABSENT ? (rl_span){0} : string_at(tables, (uint32_t)found);
  if (!is_between(whole.bytes, 1, 4)) return 0;
  *base = (mapped_letter){whole.data, base->replaces + next.replaces, (uint8_t)whole.bytes, 0,
                          base->is_plain | next.is_plain};
  return 1;
}

static void compose_letters(mapped_letters *own) {
  mapped_letter *base = NULL;
  int64_t kept = 0;
  for (int64_t n = 0; n < own->count; n++) {
    const mapped_letter next = own->at[n];
    const int reaches =
        base && (base == &own->at[kept - 1] || own->at[kept - 1].order < next.order);
    if (reaches && absorb_letter(own, base, next)) continue;
    if (!next.order) base = &own->at[kept];
    own->at[kept++] = next;
  }
  own->count = kept;
}

/* The last may be spared, since those that follow may yet change it. */
static void write_letters(mapped_letters *own, int spared) {
  const text_piece piece = own->piece;
  if (own->stage->step->classes.starts.count) order_marks(own);
  if (own->stage->step->compositions.keys.count) compose_letters(own);
  for (int64_t n = 0; n < own->count - spared; n++) {
    const mapped_letter letter = own->at[n];
    const int64_t from = rl_max(rl_min(own->passed - !letter.replaces, piece.text.bytes - 1), 0);
    const uint32_t origin = (piece.origins[from] & ~(uint32_t)IS_PLAIN) | letter.is_plain;
    add_to_draft(own->passage, &own->stage->draft, (rl_span){letter.bytes, letter.length}, NULL,
                 origin);
    for (int32_t left = letter.replaces; left && own->passed < piece.text.bytes; left--)
      own->passed = character_after(piece.text, own->passed);
  }
  if (spared) own->at[0] = own->at[own->count - 1];
  own->count = spared;
}

static void replace_each(mapped_letters *own, text_piece piece) {
  enum { BATCH = 256 };
  for (int64_t start = 0, stop; start < piece.text.bytes; start = stop) {
    const text_piece one = piece_between(piece, start, stop = character_after(piece.text, start));
    if (!replace_whole(own, one)) add_letters(own, one.text, 1, has_plain_text(one));
    if (own->count > BATCH && !own->at[own->count - 1].order) write_letters(own, 1);
  }
}

static void map_piece(text_passage *own, text_stage *stage, text_piece piece) {
  enum { LONGEST_CLUSTER = 5 }; /* in bytes, that is replaced whole */
  const text_draft *const draft = begin_draft(own, stage, piece);
  mapped_letters letters = {own, stage, piece};
  if (!stage->step->pattern.entries.count) replace_each(&letters, piece);
  for (pattern_search search = begin_search(own, stage, piece.text);
       find_next_match(own, &search);) {
    const text_piece cluster = piece_between(piece, search.start, search.stop);
    if (cluster.text.bytes > LONGEST_CLUSTER || !replace_whole(&letters, cluster))
      replace_each(&letters, cluster);
  }
  write_letters(&letters, 0);
  run_stage(own, stage + 1, piece_in(draft));
}
