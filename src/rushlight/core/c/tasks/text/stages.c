/* The steps that split and rewrite pieces, for encoding and decoding alike. */

/* The part of a piece that has been passed and not yet given on, which ends in a match or a gap. */
typedef struct held_part {
  int64_t start, stop;
  int is_match;
} held_part;

static void give_held(text_passage *own, text_stage *stage, text_piece piece, held_part *held) {
  const uint32_t drops = held->is_match ? RL_OPTION_DROPS_MATCHES : RL_OPTION_DROPS_GAPS;
  if (held->start < held->stop && !(stage->step->options & drops))
    run_stage(own, stage + 1, piece_between(piece, held->start, held->stop));
  held->start = held->stop;
}

static void hold_until(text_passage *own, text_stage *stage, text_piece piece, held_part *held,
                       int64_t stop, int is_match) {
  if (stop == held->stop) return;
  const uint32_t joins = !held->is_match ? RL_OPTION_JOINS_GAP_TO_MATCH
                         : is_match      ? RL_OPTION_JOINS_MATCHES
                                         : RL_OPTION_JOINS_MATCH_TO_GAP;
  if (!(stage->step->options & joins)) give_held(own, stage, piece, held);
  *held = (held_part){held->start, stop, is_match};
}

static void split_piece(text_passage *own, text_stage *stage, text_piece piece) {
  held_part held = {0};
  for (pattern_search search = begin_search(own, stage, piece.text);
       find_next_match(own, &search);) {
    hold_until(own, stage, piece, &held, search.start, 0);
    hold_until(own, stage, piece, &held, search.stop, 1);
  }
  hold_until(own, stage, piece, &held, piece.text.bytes, 0);
  give_held(own, stage, piece, &held);
}

/* Puts the step's text in place of each match, or on both sides of it. */
static void replace_matches(text_passage *own, text_stage *stage, text_piece piece) {
  const text_step *const step = stage->step;
  text_draft *draft = NULL;
  int64_t done = 0;
  for (pattern_search search = begin_search(own, stage, piece.text);
       find_next_match(own, &search);) {
    const text_piece match = piece_between(piece, search.start, search.stop);
    const uint32_t origin = piece.origins[search.stop - 1] | (uint32_t)has_plain_text(match);
    if (!draft) draft = begin_draft(own, stage, piece);
    copy_piece(own, draft, piece_between(piece, done, search.start));
    if (step->action == RL_ACTION_SURROUND) {
      add_to_draft(own, draft, step->text, NULL, *match.origins);
      copy_piece(own, draft, match);
    }
    add_to_draft(own, draft, step->text, NULL, origin);
    done = search.stop;
  }
  if (draft) copy_piece(own, draft, piece_between(piece, done, piece.text.bytes));
  run_stage(own, stage + 1, draft ? piece_in(draft) : piece);
}

static void prepend_text(text_passage *own, text_stage *stage, text_piece piece) {
  const text_step *const step = stage->step;
  const uint32_t origin = piece.text.bytes ? *piece.origins : 0;
  if (!(step->options & RL_OPTION_UNLESS_PRESENT && starts_with(piece.text, step->text)) &&
      !(step->options & RL_OPTION_ONLY_AT_ORIGIN && origin / 2)) {
    text_draft *const draft = begin_draft(own, stage, piece);
    add_to_draft(own, draft, step->text, NULL, origin);
    copy_piece(own, draft, piece);
    piece = piece_in(draft);
  }
  run_stage(own, stage + 1, piece);
}

/* Each byte becomes a character, whose code fits two bytes. */
static void spell_bytes(text_passage *own, text_stage *stage, text_piece piece) {
  text_draft *const draft = begin_draft(own, stage, piece);
  for (int64_t n = 0; n < piece.text.bytes; n++) {
    const uint32_t code = value_of_code(&stage->step->classes, (uint8_t)piece.text.data[n]);
    const char bytes[] = {(char)(code < 0x80 ? code : 0xc0 | code >> 6), (char)(0x80 | code % 64)};
    add_to_draft(own, draft, (rl_span){bytes, code < 0x80 ? 1 : 2}, NULL, piece.origins[n]);
  }
  run_stage(own, stage + 1, piece_in(draft));
}

/* A piece with a character that stands for no byte stays as it is. */
static void read_spelled_bytes(text_passage *own, text_stage *stage, text_piece piece) {
  text_draft *const draft = begin_draft(own, stage, piece);
  uint32_t byte_plus_one = 1;
  for (int64_t place = 0; place < piece.text.bytes && byte_plus_one;) {
    byte_plus_one = next_value(&stage->step->classes, piece.text, &place);
    add_to_draft(own, draft, (rl_span){&(char){(char)(byte_plus_one - 1)}, 1}, NULL, 0);
  }
  run_stage(own, stage + 1, byte_plus_one ? piece_in(draft) : piece);
}

/* Gives on a run of byte tokens. If it is not all characters, each byte is replaced. */
static void give_byte_run(text_passage *own, text_stage *stage) {
  static const uint32_t NO_ORIGINS[sizeof REPLACEMENT_BYTES];
  const text_piece run = piece_in(&stage->draft);
  int is_text = 1;
  stage->draft.count = 0;
  for (int64_t place = 0; place < run.text.bytes && !own->keeps_bytes;)
    is_text &= next_character(run.text, &place) != ABSENT;
  if (is_text && run.text.bytes) run_stage(own, stage + 1, run);
  for (int64_t n = 0; !is_text && n < run.text.bytes && spend_fuel(own, 1); n++)
    run_stage(own, stage + 1, (text_piece){span_of(REPLACEMENT_BYTES), NO_ORIGINS});
}

static void read_byte_token(text_passage *own, text_stage *stage, text_piece piece) {
  const int32_t byte = look_up(own->tables, &stage->step->tokens, piece.text);
  if (byte != ABSENT) {
    add_to_draft(own, &stage->draft, (rl_span){&(char){(char)byte}, 1}, NULL, 0);
    return;
  }
  give_byte_run(own, stage);
  run_stage(own, stage + 1, piece);
}

/* Bytes that make no character are replaced. */
static int add_mended(string *to, rl_span text) {
  int64_t done = 0;
  for (int64_t place = 0, start = 0; place < text.bytes; start = place) {
    if (next_character(text, &place) != ABSENT) continue;
    add_span(to, span_between(text, done, start));
    add_span(to, span_of(REPLACEMENT_BYTES));
    done = place;
  }
  return add_span(to, span_between(text, done, text.bytes));
}

/* It recurses once for each step, and there are at most RL_MOST_TEXT_STEPS. */
static void run_stage(text_passage *own, text_stage *stage, text_piece piece) {
  if (!is_well(&own->memory) || (own->tokens && !piece.text.bytes)) return;
  for (; stage->step; stage++) {
    const uint32_t exclusions = (stage->has_run ? RL_OPTION_NOT_LATER : RL_OPTION_NOT_FIRST) |
                                (own->is_last ? RL_OPTION_NOT_LAST : RL_OPTION_NOT_EARLIER);
    stage->has_run = 1;
    if (!(stage->step->options & exclusions)) break;
  }
  if (!stage->step) {
    if (own->tokens) encode_word(own, piece);
    if (own->text) (own->keeps_bytes ? add_span : add_mended)(own->text, piece.text);
    return;
  }
  switch (stage->step->action) {
    case RL_ACTION_FORBID: forbid_markers(own, stage, piece); break;
    case RL_ACTION_FIND_MARK: split_at_mark(own, stage, piece); break;
    case RL_ACTION_FIND_ADDED: split_at_added(own, stage, piece); break;
    case RL_ACTION_SPLIT: split_piece(own, stage, piece); break;
    case RL_ACTION_REPLACE:
    case RL_ACTION_SURROUND: replace_matches(own, stage, piece); break;
    case RL_ACTION_PREPEND: prepend_text(own, stage, piece); break;
    case RL_ACTION_MAP: map_piece(own, stage, piece); break;
    case RL_ACTION_SPELL_BYTES: spell_bytes(own, stage, piece); break;
    case RL_ACTION_READ_BYTES: read_spelled_bytes(own, stage, piece); break;
    case RL_ACTION_READ_BYTE_TOKENS: read_byte_token(own, stage, piece); break;
    default: copy_piece(own, &stage->draft, piece); /* to be fused */
  }
}

/* Gives on what steps have held back, now that no more will come. */
static void finish_stages(text_passage *own, text_stage *stage) {
  for (; is_well(&own->memory) && stage->step; stage++) {
    if (stage->step->action == RL_ACTION_READ_BYTE_TOKENS) give_byte_run(own, stage);
    if (stage->step->action == RL_ACTION_FUSE && widen_draft(own, &stage->draft, 0))
      run_stage(own, stage + 1, piece_in(&stage->draft));
  }
}

/* The passage has so many bytes to work on. Null on failure. */
static text_stage *begin_stages(text_passage *own, text_steps steps, int64_t bytes) {
  enum { FUEL_FOR_A_BYTE = 256, SPARE_BYTES = 256 };
  if (bytes > MOST_TEXT_BYTES)
    refuse_input(&own->memory, "A text may have %s bytes, and this has %s. Give it in parts.",
                 with_commas(MOST_TEXT_BYTES).text, with_commas(bytes).text);
  own->fuel = FUEL_FOR_A_BYTE * (bytes + SPARE_BYTES);
  text_stage *const stages = NEW(&own->memory, text_stage, steps.count + 1);
  for (uint32_t n = 0; stages && n < steps.count; n++) stages[n].step = &steps.at[n];
  return stages;
}

static int encode_by_tables(const token_tables *tables, rl_span text, const byte_ranges *plain,
                            text_tokens *to) {
  text_passage own = {part_of(to->owner), tables, .source = text, to, to->count};
  text_stage *const stages = begin_stages(&own, tables->encoding, text.bytes);
  uint32_t *const origins = NEW(&own.memory, uint32_t, text.bytes);
  for (int64_t place = 0, range = 0; origins && place < text.bytes;) {
    const int64_t start = place, stop = character_after(text, start);
    while (plain && range < plain->count &&
           plain->at[range].stop <= rl_max(start, plain->at[range].start))
      range++;
    const int is_plain = plain && range < plain->count && plain->at[range].start < stop;
    while (place < stop) origins[place++] = (uint32_t)(2 * start + is_plain);
  }
  run_stage(&own, stages, (text_piece){text, origins});
  end_part(&own.memory);
  return is_well(to->owner);
}

/* With `keeps_bytes`, there is one name, which lies amid a text and may be part of a character. */
static int decode_by_tables(const token_tables *tables, const rl_span *names, int64_t count,
                            int keeps_bytes, string *to) {
  text_passage own = {part_of(to->owner), tables, .text = to, .keeps_bytes = keeps_bytes};
  int64_t bytes = count;
  for (int64_t n = 0; n < count; n++) bytes += names[n].bytes;
  text_stage *const stages =
      begin_stages(&own, keeps_bytes ? tables->spelling : tables->decoding, bytes);
  text_draft name = {0};
  for (int64_t n = 0; n < count; n++, name.count = 0) {
    own.is_last = n == count - 1;
    add_to_draft(&own, &name, names[n], NULL, 0);
    run_stage(&own, stages, piece_in(&name));
  }
  finish_stages(&own, stages);
  end_part(&own.memory);
  return is_well(to->owner);
}
