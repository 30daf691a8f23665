/* Finds a pattern's matches in a piece, in time that grows as its length does. */

typedef struct pattern_search {
  const text_pattern *pattern;
  rl_span text;
  /* By place, the state in which a search last passed. Later searches start after its match, so one
   * that comes to the same state has nothing more to find. */
  uint16_t *dead_ends;
  int64_t start, stop; /* of the last match */
} pattern_search;

static pattern_search begin_search(text_passage *own, text_stage *stage, rl_span text) {
  const text_pattern *const pattern = &stage->step->pattern;
  uint16_t *const dead_ends =
      pattern->entries.count ? BORROW(own, &stage->dead_ends, uint16_t, text.bytes) : NULL;
  if (!dead_ends) return (pattern_search){pattern};
  memset(dead_ends, 0, (size_t)(text.bytes + 1) * sizeof *dead_ends);
  return (pattern_search){pattern, text, dead_ends};
}

static int find_next_match(text_passage *own, pattern_search *search) {
  const text_pattern pattern = *search->pattern;
  const rl_span text = search->text;
  int64_t start = search->stop, second = start, wasted = 0;
  uint32_t before = start ? value_at(&pattern.classes, text, character_before(text, start)) : 0;
  for (; start < text.bytes && wasted <= own->fuel; start = second) {
    uint32_t state = pattern.entries.at[before];
    int64_t place = start, stop = start;
    for (int64_t next = start;; search->dead_ends[place = next] = (uint16_t)state) {
      const uint32_t ahead = place < text.bytes ? next_value(&pattern.classes, text, &next) : 0;
      const uint32_t move = pattern.moves.at[state * pattern.entries.count + ahead];
      if (place == start) before = ahead, second = next;
      if (move % 2) stop = place;
      state = move / 2;
      if (!state || next == place || search->dead_ends[next] == state) break;
    }
    wasted += place - stop;
    if (stop == start) continue;
    search->start = start;
    search->stop = stop;
    return spend_fuel(own, wasted);
  }
  spend_fuel(own, wasted);
  return 0;
}
