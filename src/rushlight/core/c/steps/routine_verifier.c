/* Checks a routine's types and scopes, and decides where each of its values will lie. */

enum {
  CELL_BYTES = RL_GROUP * 8,
  /* The odd lines keep registers that are used together in different cache sets. */
  REGISTER_BYTES = RL_AREA * 8 + 5 * RL_ALIGNMENT,
  MOST_OPERANDS = 3,
  NOWHERE = -1,
};

/* What is needed of each line only while it is checked. */
typedef struct note {
  int32_t scope; /* the innermost loop round it */
  int32_t last_use;
  int32_t first_dying, next_dying, next_free;
} note;

typedef struct checker {
  const rl_level *level;
  rl_routine *routine;
  note *notes;
  int32_t at, depth, loops[RL_MOST_LOOPS];
  int32_t along; /* the innermost loop that has taken over the columns */
  const char *problem;
} checker;

static int expect(checker *c, int condition, const char *problem) {
  if (!condition && !c->problem) c->problem = problem;
  return condition;
}

static int is_present(int32_t field) { return field != RL_ABSENT; }

static int32_t innermost(const checker *c) { return c->depth ? c->loops[c->depth - 1] : NOWHERE; }

/* Gives the directions in which an operand varies. One that is read in a loop must outlast it. */
static int32_t use(checker *c, int32_t operand, int32_t dtype) {
  if (!expect(c, operand < c->at, "an operand does not come before its use")) return 0;
  rl_line *const line = &c->routine->lines[operand];
  note *const own = &c->notes[operand];
  int32_t depth = c->depth;
  while (depth && c->loops[depth - 1] != own->scope) depth--;
  expect(c, depth || own->scope == NOWHERE, "a value is used after its loop");
  expect(c, line->dtype == dtype, "an operand has the wrong type");
  expect(c, operand >= c->along || !(line->varies & RL_BY_COLUMN), "a column is used along a loop");
  own->last_use = depth < c->depth ? ~c->loops[depth] : c->at;
  line->uses += line->uses < UINT8_MAX;
  return line->varies;
}

static int32_t use_if_present(checker *c, int32_t operand, int32_t dtype) {
  return is_present(operand) ? use(c, operand, dtype) : 0;
}

static int32_t dtype_of(const checker *c, int32_t operand) {
  return operand < c->at ? c->routine->lines[operand].dtype : 0;
}

/* Gives the number of the form, if there is one for an operation on that type of first operand. */
static int32_t find_mapper(const rl_level *level, rl_line *line, int32_t opcode, int32_t first) {
  for (int32_t form = 0; form < RL_FORM_COUNT; form++) {
    const rl_form *const row = &RL_FORMS[form];
    if (row->opcode != opcode || row->result != line->dtype || row->operands[0] != first) continue;
    const int32_t number = RL_MAPPER_NUMBERS[form], is_hot = number < RL_HOT_MAPPERS;
    line->mapper =
        is_hot ? &level->floats->mappers[number] : &RL_COLD_MAPPERS[number - RL_HOT_MAPPERS];
    line->map = is_hot ? level->floats->map : rl_map_cold;
    return form;
  }
  return RL_FORM_COUNT;
}

static void check_operation(checker *c, rl_line *line) {
  const int32_t form = find_mapper(c->level, line, line->opcode, dtype_of(c, line->fields[0]));
  if (!expect(c, form < RL_FORM_COUNT, "an operation is unknown, or not for these types")) return;
  line->arity = RL_FORMS[form].arity;
  for (int32_t n = 0; n < line->arity; n++)
    line->varies |= use(c, line->fields[n], RL_FORMS[form].operands[n]);
}

static void check_combiner(checker *c, rl_line *line, int32_t opcode) {
  for (int32_t n = 0; n < RL_COMBINER_COUNT; n++) {
    if (RL_COMBINERS[n].opcode != opcode || RL_COMBINERS[n].dtype != line->dtype) continue;
    line->run_up = RL_COMBINERS[n].run_up;
    find_mapper(c->level, line, opcode, line->dtype);
    line->combiner = n;
  }
  expect(c, line->run_up != NULL, "it cannot combine values in that way");
}

static void check_place(checker *c, rl_line *line) {
  const uint16_t row_step = line->fields[RL_LOAD_ROW_STEP],
                 step = line->fields[RL_LOAD_COLUMN_STEP];
  const int32_t steps = use_if_present(c, row_step, RL_INT64) | use_if_present(c, step, RL_INT64);
  expect(c, !steps, "a step varies");
  line->varies = (uint8_t)(is_present(row_step) * RL_BY_ROW | is_present(step) * RL_BY_COLUMN);
  line->varies |= use(c, line->fields[RL_LOAD_OFFSET], RL_INT64);
  line->varies |= use_if_present(c, line->fields[RL_LOAD_MASK], RL_BOOL);
  c->routine->buffer_count = (int32_t)rl_max(c->routine->buffer_count, line->fields[0] + 1);
}

static void enter_loop(checker *c, rl_line *line) {
  const int32_t bounds =
      use(c, line->fields[RL_LOOP_START], RL_INT64) | use(c, line->fields[RL_LOOP_STOP], RL_INT64);
  use(c, line->fields[RL_LOOP_TERMS], RL_INT64);
  expect(c, line->fields[RL_LOOP_TERMS] < c->routine->steady, "a loop's count of terms varies");
  expect(c, line->fields[RL_LOOP_IS_ALONG] <= 1, "a flag is neither 0 nor 1");
  if (!expect(c, c->depth < RL_MOST_LOOPS, "loops nest too deeply")) return;
  line->partner = c->along; /* until the loop ends */
  c->loops[c->depth++] = c->at;
  if (line->fields[RL_LOOP_IS_ALONG]) {
    expect(c, !(bounds & RL_BY_COLUMN), "a column is used along a loop");
    c->along = c->at;
    line->varies = RL_BY_COLUMN;
    c->routine->keeps_rows_whole = 1;
  } else if (bounds & RL_BY_COLUMN && c->along == NOWHERE) {
    c->routine->first_column = (int32_t)rl_min(c->routine->first_column, c->loops[0]);
  }
}

static void leave_loop(checker *c, rl_line *line) {
  const int32_t start = line->fields[RL_REDUCE_LOOP], initial = line->fields[RL_REDUCE_INITIAL];
  if (!expect(c, start == innermost(c), "it does not end the innermost loop")) return;
  rl_line *const loop = &c->routine->lines[start];
  line->varies = (uint8_t)use(c, line->fields[RL_REDUCE_TERM], line->dtype);
  expect(c, initial < start && !use(c, initial, line->dtype), "a total's first value varies");
  if (loop->fields[RL_LOOP_IS_ALONG]) line->varies &= RL_BY_ROW;
  check_combiner(c, line, line->fields[RL_REDUCE_COMBINE]);
  c->along = loop->partner;
  c->depth--;
  loop->partner = c->at;
  line->partner = start;
}

static void check_line(checker *c, rl_line *line) {
  rl_routine *const routine = c->routine;
  const int is_last = c->at == routine->count - 1;
  int32_t dtype = RL_INT64;
  switch (line->opcode) {
    case RL_CONSTANT: return;
    case RL_SIZE:
      routine->size_count = (int32_t)rl_max(routine->size_count, line->fields[0] + 1);
      break;
    case RL_OUTER:
      routine->outer_count = (int32_t)rl_max(routine->outer_count, line->fields[0] + 1);
      break;
    case RL_ROW: line->varies = RL_BY_ROW; break;
    case RL_COLUMN:
      expect(c, c->along == NOWHERE, "a column is used along a loop");
      line->varies = RL_BY_COLUMN;
      break;
    case RL_SUM:
      expect(c, c->along == NOWHERE, "a column is used along a loop");
      line->varies = RL_BY_ROW | RL_BY_COLUMN;
      routine->reads_sum = 1;
      dtype = RL_FLOAT32;
      break;
    case RL_LOAD: check_place(c, line); return;
    case RL_STORE:
      check_place(c, line);
      use(c, line->fields[RL_STORE_VALUE], line->dtype);
      if (is_present(line->fields[RL_STORE_COMBINE]))
        check_combiner(c, line, line->fields[RL_STORE_COMBINE]);
      line->varies = RL_BY_ROW | RL_BY_COLUMN;
      expect(c, is_last, "a store is not last");
      return;
    case RL_REQUIRE:
      dtype = RL_BOOL;
      use(c, line->fields[RL_REQUIRE_HOLDS], RL_BOOL);
      use_if_present(c, line->fields[RL_REQUIRE_FIRST], RL_INT64);
      use_if_present(c, line->fields[RL_REQUIRE_SECOND], RL_INT64);
      line->varies = RL_BY_ROW | RL_BY_COLUMN;
      expect(c, is_last, "a requirement is not last");
      break;
    case RL_LOOP: enter_loop(c, line); break;
    case RL_REDUCE: leave_loop(c, line); return;
    case RL_SCAN:
      expect(c, !c->depth && !routine->carry, "a scan is in a loop, or is not the only one");
      expect(c, !use(c, line->fields[RL_SCAN_INITIAL], line->dtype),
             "a total's first value varies");
      line->varies = (uint8_t)(use(c, line->fields[RL_SCAN_TERM], line->dtype) | RL_BY_COLUMN);
      check_combiner(c, line, line->fields[RL_SCAN_COMBINE]);
      routine->carry = routine->keeps_rows_whole = 1;
      return;
    default: check_operation(c, line); return;
  }
  expect(c, line->dtype == dtype, "its result has the wrong type");
}

/* What an instruction leaves spare may be given a meaning later. */
static void check_spare_bytes(checker *c, const rl_line *line) {
  const uint8_t *const bytes = (const uint8_t *)line;
  const int32_t count =
      line->opcode < RL_FIRST_OPERATION ? RL_FIELD_COUNTS[line->opcode] : line->arity;
  const size_t bits = offsetof(rl_line, bits);
  for (size_t n = offsetof(rl_line, fields) + count * sizeof(uint16_t); n < RL_LINE_BYTES; n++) {
    const int is_constant = line->opcode == RL_CONSTANT && bits <= n && n < bits + line->size;
    expect(c, is_constant || !bytes[n], "a spare field is not zero");
  }
}

static void check_lines(checker *c) {
  rl_routine *const routine = c->routine;
  routine->first_column = routine->count - 1;
  for (; c->at < routine->count; c->at++) {
    rl_line *const line = &routine->lines[c->at];
    line->size = line->dtype < sizeof RL_SIZE_OF ? RL_SIZE_OF[line->dtype] : 0;
    const int is_real = line->size && line->dtype != RL_COMPLEX64 && line->dtype != RL_COMPLEX128;
    if (expect(c, is_real, "its type is unknown")) check_line(c, line);
    check_spare_bytes(c, line);
    if (c->problem) return;
    c->notes[c->at] = (note){innermost(c), c->at, NOWHERE, NOWHERE, NOWHERE};
    const int is_pure = line->opcode <= RL_SIZE || line->opcode >= RL_FIRST_OPERATION;
    if (is_pure && routine->steady == c->at && c->at < routine->count - 1) routine->steady++;
    if (line->varies & RL_BY_COLUMN && c->along == NOWHERE) {
      const int32_t outermost = c->depth ? c->loops[0] : c->at;
      routine->first_column = (int32_t)rl_min(routine->first_column, outermost);
    }
  }
  expect(c, !c->depth, "a loop does not end");
  const rl_line *const last = &routine->lines[routine->count - 1];
  if (last->opcode == RL_REDUCE)
    routine->first_column = (int32_t)rl_min(routine->first_column, last->partner);
}

static int64_t add_registers(rl_routine *routine, int64_t count) {
  const int64_t first = routine->bytes;
  routine->bytes += count * REGISTER_BYTES;
  return first;
}

static int64_t take_register(checker *c, int32_t *free_list) {
  if (*free_list == NOWHERE) return add_registers(c->routine, 1);
  const int32_t owner = *free_list;
  *free_list = c->notes[owner].next_free;
  return c->routine->lines[owner].home;
}

/* A value that varies takes a register that no operand has, since kernels overrun their rows. */
static void find_homes(checker *c) {
  rl_routine *const routine = c->routine;
  rl_line *const lines = routine->lines;
  int32_t free_list = NOWHERE;
  routine->bytes = routine->count * (int64_t)CELL_BYTES;
  for (int32_t at = 0; at < routine->count; at++) {
    int32_t last = c->notes[at].last_use;
    if (last < 0) last = lines[~last].partner;
    if (lines[at].opcode == RL_LOOP) last = lines[at].partner;
    const int is_kept = at < routine->first_column && last >= routine->first_column;
    if (!lines[at].varies || is_kept) continue;
    c->notes[at].next_dying = c->notes[last].first_dying;
    c->notes[last].first_dying = at;
  }
  for (int32_t at = 0; at < routine->count; at++) {
    const int32_t total = lines[at].opcode == RL_LOOP ? lines[at].partner : NOWHERE;
    const int32_t born[] = {lines[at].opcode == RL_REDUCE ? NOWHERE : at, total};
    for (int32_t n = 0; n < 2; n++) {
      if (born[n] == NOWHERE) continue;
      rl_line *const line = &lines[born[n]];
      const int is_view = line->opcode == RL_STORE || line->opcode == RL_REQUIRE;
      line->home = line->varies && !is_view ? take_register(c, &free_list) : born[n] * CELL_BYTES;
    }
    for (int32_t dead = c->notes[at].first_dying; dead != NOWHERE;
         dead = c->notes[dead].next_dying) {
      c->notes[dead].next_free = free_list;
      free_list = dead;
    }
  }
  routine->spare = add_registers(routine, MOST_OPERANDS);
  if (routine->carry) routine->carry = add_registers(routine, 1);
}

static int32_t find_direct(const rl_routine *routine) {
  const int32_t last = routine->count - 1;
  const rl_line *const store = &routine->lines[last];
  if (store->opcode != RL_STORE) return store->opcode >= RL_FIRST_OPERATION ? last : NOWHERE;
  const int32_t value = store->fields[RL_STORE_VALUE];
  const int is_simple = !is_present(store->fields[RL_STORE_MASK]) && !store->run_up &&
                        !routine->lines[store->fields[RL_STORE_OFFSET]].varies;
  const rl_line *const line = &routine->lines[value];
  const int is_computed = line->opcode >= RL_FIRST_OPERATION && line->varies & RL_BY_COLUMN;
  return is_simple && is_computed && value == last - 1 ? value : NOWHERE;
}

/* `routine` is zeroed but for its count and the start of each line. Gives null, or the problem. */
static const char *verify_routine(const rl_level *level, rl_routine *routine) {
  checker c = {.level = level, .routine = routine, .along = NOWHERE};
  c.notes = calloc((size_t)routine->count, sizeof *c.notes);
  if (!c.notes) return "there is no memory";
  check_lines(&c);
  if (!c.problem) {
    find_homes(&c);
    routine->direct = find_direct(routine);
  }
  free(c.notes);
  return c.problem;
}
