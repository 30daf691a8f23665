/* From an expression to an automaton, each of whose states is a set of the expression's steps. It
 * knows how far each state is from an end, so no character is taken that leads nowhere. */

enum { MOST_AUTOMATON_STATES = 4096, STATE_PLACES = 2 * MOST_AUTOMATON_STATES, NO_WAY = INT32_MAX };

typedef struct step_sets {
  const expression *program;
  int64_t bytes;    /* of each set */
  string known;     /* end to end */
  uint8_t *reached; /* the set that is being made */
  int16_t *states;  /* by the hashes of their sets */
  LIST(int32_t) waiting;
} step_sets;

static uint32_t hash_with(uint32_t hash, int32_t item) {
  return (hash + (uint32_t)item + 1) * 0x9e3779b1;
}

static int has_step(const uint8_t *set, int64_t step) { return set[step / 8] >> step % 8 & 1; }

/* Empties `waiting`, and gives whether the string is allowed if it ends here. */
static int follow_steps(step_sets *own, int is_start, int is_end) {
  int32_t missing = own->program->wanted_count, is_unwanted = 0;
  memset(own->reached, 0, (size_t)own->bytes);
  while (own->waiting.count && may_spend(own->program->reader, 2)) {
    const int32_t at = own->waiting.at[--own->waiting.count];
    if (has_step(own->reached, at)) continue;
    own->reached[at / 8] |= (uint8_t)(1 << at % 8);
    const search_step step = own->program->steps.at[at];
    if (step.action == FORK || step.action == LEAP) PUSH(&own->waiting, at + step.first);
    if (step.action == FORK || (step.action == AT_START && is_start) ||
        (step.action == AT_END && is_end))
      PUSH(&own->waiting, at + 1);
    missing -= step.action == FOUND_WANTED;
    is_unwanted |= step.action == FOUND_UNWANTED;
  }
  return !missing && !is_unwanted;
}

/* The first state is never come back to, since only it can pass a ^. */
static int32_t state_reached(step_sets *own) {
  const int64_t count = own->known.count / own->bytes;
  if (count > MOST_AUTOMATON_STATES) refuse_size(own->program->reader, "too intricate a pattern");
  uint32_t place = 0;
  for (int64_t n = 0; n < own->bytes; n++) place = hash_with(place, own->reached[n]);
  for (place /= UINT32_MAX / STATE_PLACES + 1;; place = (place + 1) % STATE_PLACES) {
    if (!may_spend(own->program->reader, own->bytes / 2 + 1)) return 0;
    const int32_t state = own->states[place];
    if (!state) break;
    if (memcmp(own->known.at + state * own->bytes, own->reached, (size_t)own->bytes) == 0)
      return state;
  }
  own->states[place] = (int16_t)count;
  EXTEND(&own->known, own->reached, own->bytes);
  return (int32_t)count;
}

static int takes_character(const expression *own, search_step step, int32_t character) {
  if (step.action > TAKE_OUTSIDE || is_between(character, 0xd800, 0xdfff)) return 0;
  if (own->is_narrow && !is_between(character, ' ', '~')) return 0;
  int is_inside = 0;
  for (int32_t n = step.first; n < step.first + step.count; n += 2)
    is_inside |= is_between(character, own->bounds.at[n], own->bounds.at[n + 1] - 1);
  return is_inside == (step.action == TAKE_IN);
}

static int is_smaller_edge(const void *context, const void *a, const void *b) {
  (void)context;
  return *(const int32_t *)a < *(const int32_t *)b;
}

static void find_edges(automaton *own, const expression *program) {
  static const int32_t always[] = {0, ' ', '~' + 1, 0xd800, 0xe000, LAST_CHARACTER + 1};
  EXTEND(&own->edges, always, sizeof always / sizeof *always);
  EXTEND(&own->edges, program->bounds.at, program->bounds.count);
  SORT(own->edges.owner, own->edges.at, own->edges.count, is_smaller_edge, NULL);
  int64_t kept = 0;
  for (int64_t n = 0; n < own->edges.count; n++)
    if (!n || own->edges.at[n] != own->edges.at[kept - 1]) own->edges.at[kept++] = own->edges.at[n];
  own->edges.count = kept;
}

/* Gives for each state whether a string may end there. */
static string find_moves(automaton *own, const expression *program) {
  job *const scratch = program->steps.owner;
  const int64_t bytes = program->steps.count / 8 + 1;
  step_sets sets = {
      program,  bytes, {scratch}, NEW(scratch, uint8_t, bytes), NEW(scratch, int16_t, STATE_PLACES),
      {scratch}};
  LIST(int32_t) members = {scratch};
  string ends = {scratch};
  if (!EXTEND(&sets.waiting, program->starts.at, program->starts.count)) return ends;
  follow_steps(&sets, 1, 0);
  state_reached(&sets);
  for (int64_t state = 0; state * bytes < sets.known.count && is_well(scratch); state++) {
    members.count = 0;
    for (int32_t at = 0; at < program->steps.count; at++)
      if (has_step((const uint8_t *)sets.known.at + state * bytes, at)) PUSH(&members, at);
    may_spend(program->reader, program->steps.count);
    EXTEND(&sets.waiting, members.at, members.count);
    PUSH(&ends, (char)follow_steps(&sets, !state, 1));
    for (int64_t edge = 0; edge < own->edges.count - 1 && may_spend(program->reader, 16); edge++) {
      for (int64_t n = 0; n < members.count; n++) {
        const search_step step = program->steps.at[members.at[n]];
        if (may_spend(program->reader, 1 + step.count) &&
            takes_character(program, step, own->edges.at[edge]))
          PUSH(&sets.waiting, members.at[n] + 1);
      }
      follow_steps(&sets, 0, 0);
      PUSH(&own->moves, state_reached(&sets));
    }
  }
  return ends;
}

/* One more than the least of the `distances` of the states that this one leads to. */
static int32_t distance_through(const automaton *own, int64_t state, const int32_t *distances) {
  const int64_t width = own->edges.count - 1;
  int64_t least = NO_WAY - 1;
  for (int64_t n = 0; n < width; n++)
    least = rl_min(least, distances[own->moves.at[state * width + n]]);
  return (int32_t)least + 1;
}

/* Null on failure. */
static const automaton *new_automaton(const expression *program, int64_t least_length) {
  schema_reader *const reader = program->reader;
  automaton *const own = NEW(reader->owner, automaton, 1);
  if (!own) return NULL;
  own->edges.owner = own->moves.owner = reader->owner;
  find_edges(own, program);
  const string ends = find_moves(own, program);
  const int64_t count = own->state_count = ends.count, cells = (least_length + 1) * count;
  if (!may_spend(reader, cells * (own->edges.count + 16))) return NULL;
  int32_t *const distances = own->distances = NEW(reader->owner, int32_t, cells);
  if (!distances) return NULL;
  for (int64_t n = 0; n < count; n++) distances[n] = ends.at[n] ? 0 : NO_WAY;
  for (int has_changed = 1; has_changed && may_spend(reader, own->moves.count);) {
    has_changed = 0;
    for (int64_t n = count; n--;) {
      const int32_t distance = distance_through(own, n, distances);
      if (distance < distances[n]) has_changed = distances[n] = distance;
    }
  }
  for (int64_t n = count; n < cells; n++)
    distances[n] = distance_through(own, n % count, distances + (n / count - 1) * count);
  return is_well(reader->owner) ? own : NULL;
}

/* How many characters a string still needs, when it has `length` of them. */
static int64_t characters_needed(const value_form *form, int32_t state, int64_t length) {
  const int64_t lacking = rl_max(form->least - length, 0);
  if (!form->patterns) return lacking;
  return form->patterns->distances[lacking * form->patterns->state_count + state];
}

/* The state after some character from `low` to `high` that leaves a way to the end, or ABSENT. */
static int32_t state_taking(const value_form *form, int32_t state, int64_t length, int32_t low,
                            int32_t high) {
  const automaton *const own = form->patterns;
  if (low > high || (low >= 0xd800 && high <= 0xdfff) || length >= form->most) return ABSENT;
  if (!own) return 0;
  const int64_t width = own->edges.count - 1;
  for (int64_t n = 0; n < width && own->edges.at[n] <= high; n++) {
    const int32_t next = own->moves.at[state * width + n];
    if (low < own->edges.at[n + 1] &&
        characters_needed(form, next, length + 1) < form->most - length)
      return next;
  }
  return ABSENT;
}
