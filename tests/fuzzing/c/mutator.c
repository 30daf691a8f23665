/* Mutations that know the format. None moves a byte, since that would break every offset. */

size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t room);

typedef struct mutation {
  dice dice;
  span program;
  int64_t root;
} mutation;

static int64_t any_item(mutation *own, int64_t table, int32_t field, int32_t bytes) {
  const int64_t vector = vector_at(own->program, table, field);
  return item_at(own->program, vector, below(&own->dice, length_of(own->program, vector)), bytes);
}

static int64_t any_table(mutation *own, int64_t table, int32_t field) {
  return follow(own->program, any_item(own, table, field, 4));
}

static int64_t term_at(const mutation *own, int64_t index) {
  const int64_t terms = vector_at(own->program, own->root, RL_PROGRAM_TERMS);
  return item_at(own->program, terms, index, RL_TERM_BYTES);
}

static int64_t term_field(const mutation *own, int64_t index, int32_t field) {
  const int64_t term = term_at(own, index);
  return term ? get(own->program, term + field, field == RL_TERM_VALUE ? 8 : 4) : 0;
}

/* Where a term names one of its parts. */
static int64_t any_part(mutation *own, int64_t index) {
  const int64_t operands = vector_at(own->program, own->root, RL_PROGRAM_OPERANDS);
  const int64_t part = (uint32_t)term_field(own, index, RL_TERM_VALUE) +
                       below(&own->dice, term_field(own, index, RL_TERM_COUNT));
  return item_at(own->program, operands, part, 4);
}

static void nudge(mutation *own, int64_t at, int32_t bytes) {
  put(own->program, at, bytes, near(&own->dice, get(own->program, at, bytes)));
}

/* Equal terms are stored once. So that one use can change alone, each seed has spare integers, as
 * the value of its first method's arguments. */
static int64_t spare_integer(mutation *own, int64_t value) {
  const span program = own->program;
  const int64_t methods = vector_at(program, own->root, RL_PROGRAM_METHODS);
  const int64_t nodes =
      vector_at(program, follow(program, item_at(program, methods, 0, 4)), RL_METHOD_ARGUMENTS);
  const int64_t spare =
      get(program, any_part(own, get(program, nodes + 4 + RL_TREE_NODE_VALUE, 4)), 4);
  put(program, term_at(own, spare) + RL_TERM_VALUE, 8, value);
  return spare;
}

static void change_routine(mutation *own, int64_t index) {
  enum { OPCODE = 0, DTYPE = 1, FIELDS = 2, CONSTANT = 8 };
  const span program = own->program;
  dice *const dice = &own->dice;
  const int64_t lines = term_field(own, index, RL_TERM_COUNT) / RL_LINE_BYTES;
  const int64_t start = vector_at(program, own->root, RL_PROGRAM_TEXT) + 4 +
                        (uint32_t)term_field(own, index, RL_TERM_VALUE);
  const int64_t line = below(dice, lines), at = start + line * RL_LINE_BYTES;
  const int64_t other = start + below(dice, lines) * RL_LINE_BYTES, choice = below(dice, 20);
  if (choice < 2)
    for (int32_t half = 0; half < RL_LINE_BYTES; half += 8)
      put(program, at + half, 8, get(program, other + half, 8));
  else if (choice < 4)
    put(program, at + OPCODE, 1, one_in(dice, 3) ? get(program, other, 1) : below(dice, 100));
  else if (choice < 5)
    put(program, at + DTYPE, 1, below(dice, one_in(dice, 3) ? 32 : 12));
  else if (choice < 6)
    put(program, term_at(own, index) + RL_TERM_COUNT, 4, (line + 1) * RL_LINE_BYTES);
  else if (!get(program, at + OPCODE, 1))
    nudge(own, at + CONSTANT, 8);
  else
    put(program, at + FIELDS + 2 * below(dice, one_in(dice, 2) ? 3 : 7), 2,
        one_in(dice, 6) ? RL_ABSENT : below(dice, line + 2));
}

/* `use` is where a term is named. */
static void change_use(mutation *own, int64_t use, int32_t depth) {
  const int64_t index = get(own->program, use, 4), kind = term_field(own, index, RL_TERM_KIND);
  const int64_t terms = vector_at(own->program, own->root, RL_PROGRAM_TERMS);
  if (one_in(&own->dice, 12))
    put(own->program, use, 4, below(&own->dice, length_of(own->program, terms)));
  else if (kind == RL_TERM_ROUTINE)
    change_routine(own, index);
  else if ((kind == RL_TERM_TUPLE || kind == RL_TERM_FORMULA) && depth && !one_in(&own->dice, 10))
    change_use(own, any_part(own, index), depth - 1);
  else if (kind >= RL_TERM_COMPLEX)
    nudge(own, term_at(own, index) + RL_TERM_COUNT, 4);
  else if (kind == RL_TERM_SIGNED && !one_in(&own->dice, 4))
    put(own->program, use, 4,
        spare_integer(own, near(&own->dice, term_field(own, index, RL_TERM_VALUE))));
  else
    nudge(own, term_at(own, index) + RL_TERM_VALUE, 8);
}

/* Routines and lists hold more than numbers do, so they are chosen more often. */
static void change_constant(mutation *own) {
  int64_t use = 0;
  for (int64_t tries = one_in(&own->dice, 2) ? 1 : 12; tries > 0; tries -= use != 0) {
    use = any_item(own, any_table(own, own->root, RL_PROGRAM_FUNCTIONS), RL_FUNCTION_CONSTANTS, 4);
    if (one_in(&own->dice, 30) ||
        (use && term_field(own, get(own->program, use, 4), RL_TERM_KIND) >= RL_TERM_TUPLE))
      break;
  }
  change_use(own, use, 4);
}

static void change_instruction(mutation *own) {
  const int64_t function = any_table(own, own->root, RL_PROGRAM_FUNCTIONS);
  const int64_t at = any_item(own, function, RL_FUNCTION_INSTRUCTIONS, RL_INSTRUCTION_BYTES);
  const int64_t other = any_item(own, function, RL_FUNCTION_INSTRUCTIONS, RL_INSTRUCTION_BYTES);
  const int64_t choice = below(&own->dice, 8);
  if (choice < 4)
    for (int32_t word = 0; word < RL_INSTRUCTION_BYTES; word += 4)
      put(own->program, at + word, 4, get(own->program, other + word, 4));
  else if (choice < 5)
    put(own->program, at + RL_INSTRUCTION_OPCODE, 4, below(&own->dice, RL_STORED_OPCODE_COUNT));
  else
    nudge(own, at + (choice < 7 ? RL_INSTRUCTION_X : RL_INSTRUCTION_N), 4);
}

static void change_field(mutation *own, int64_t table) {
  const int64_t at = field_at(own->program, table, (int32_t)below(&own->dice, 8));
  nudge(own, at, one_in(&own->dice, 2) ? 1 : 4);
}

static void change_signature(mutation *own) {
  const span program = own->program;
  const int64_t handle =
      vector_at(program, any_table(own, own->root, RL_PROGRAM_FUNCTIONS), RL_FUNCTION_HANDLE);
  const int64_t signature =
      handle
          ? vector_at(program, handle, RL_HANDLE_SIGNATURE)
          : vector_at(program, any_table(own, own->root, RL_PROGRAM_METHODS), RL_METHOD_SIGNATURE);
  const int64_t table = any_table(own, signature, (int32_t)below(&own->dice, 3));
  if (one_in(&own->dice, 2))
    change_use(own, any_item(own, table, RL_TENSOR_SPEC_SHAPE, 4), 4);
  else
    change_field(own, table);
}

/* libFuzzer's own mutations put in the numbers that it has seen compared. */
static void change_bytes(dice *dice, span own) {
  enum { WINDOW = 16 };
  const int64_t at = below(dice, own.bytes) & -4, bytes = rl_min(own.bytes - at, WINDOW);
  if (bytes) LLVMFuzzerMutate(own.data + at, (size_t)bytes, (size_t)bytes);
}

/* Payloads have schemas of their own, so this guesses what each field is. */

enum { PAYLOAD_TERMS = 1, MOST_FIELDS = 16 };

static int is_table(span payload, int64_t at) {
  const int64_t bytes = get(payload, at - (int32_t)get(payload, at, 4), 2);
  return at % 4 == 0 && bytes % 2 == 0 && bytes > 4 && bytes <= 4 + 2 * MOST_FIELDS;
}

static void change_within(mutation *own, int64_t table, int32_t depth) {
  const span payload = own->program;
  dice *const dice = &own->dice;
  int32_t field = 0;
  for (int32_t tries = 0; tries < 4 * MOST_FIELDS; tries++)
    if (field_at(payload, table, field = (int32_t)below(dice, MOST_FIELDS))) break;
  const int64_t at = field_at(payload, table, field), target = follow(payload, at);
  const int64_t item = at % 4 || target % 4 ? 0 : any_item(own, table, field, 4);
  const int64_t child = is_table(payload, target) ? target : follow(payload, item);
  if (depth && is_table(payload, child) && !one_in(dice, 20))
    change_within(own, child, depth - 1);
  else if (item && !one_in(dice, 3))
    nudge(own, one_in(dice, 8) ? target : item, 4);
  else
    nudge(own, at, at % 4 || one_in(dice, 3) ? 1 : 4);
}

/* Says whether the file has one. */
static int change_payload(mutation *own) {
  const span program = own->program;
  int64_t bytes = 0;
  for (int32_t tries = 0; tries < 8 && !length_of(program, bytes); tries++) {
    const int64_t function = any_table(own, own->root, RL_PROGRAM_FUNCTIONS);
    bytes = vector_at(program, vector_at(program, function, RL_FUNCTION_HANDLE), RL_HANDLE_PAYLOAD);
  }
  const int64_t length = rl_min(length_of(program, bytes), program.bytes - bytes - 4);
  if (length <= 0) return 0;
  const span payload = {program.data + bytes + 4, length};
  mutation inner = {own->dice, payload, root_of(payload)};
  const int64_t choice = below(&inner.dice, 10);
  const int64_t term = any_item(&inner, inner.root, PAYLOAD_TERMS, RL_TERM_BYTES);
  if (choice < 2 && term)
    nudge(&inner, term + RL_TERM_VALUE, 8);
  else if (choice < 3)
    change_bytes(&inner.dice, payload);
  else
    change_within(&inner, inner.root, 6);
  return 1;
}

static void change_head(dice *dice, head *first) {
  first->choices = (uint32_t)below(dice, UINT32_MAX);
  first->repeats ^= one_in(dice, 8);
  first->damage = one_in(dice, 12) ? (uint32_t)below(dice, UINT32_MAX) : 0;
  if (one_in(dice, 12)) first->aten_version = (uint8_t)below(dice, 12);
  if (one_in(dice, 12)) first->own_version = (uint8_t)below(dice, 3);
  if (one_in(dice, 24)) first->format_version = (uint8_t)below(dice, 4);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t room, unsigned seed) {
  mutation own = {.dice = {seed}};
  head first;
  if (!split((span){data, (int64_t)bytes}, &first, &own.program))
    return LLVMFuzzerMutate(data, bytes, room);
  uint8_t *const stored = own.program.data + own.program.bytes;
  const int64_t choice = below(&own.dice, 100);
  own.root = root_of(own.program);
  if (one_in(&own.dice, 2) && change_payload(&own)) return bytes;
  if (choice < 45)
    change_constant(&own);
  else if (choice < 58)
    change_instruction(&own);
  else if (choice < 68)
    change_signature(&own);
  else if (choice < 73)
    change_field(&own, any_table(&own, own.root, (int32_t)below(&own.dice, RL_PROGRAM_ASSETS + 1)));
  else if (choice < 78)
    nudge(&own, below(&own.dice, own.program.bytes) & -4, 4);
  else if (choice < 84)
    change_bytes(&own.dice, own.program);
  else if (choice < 88)
    change_bytes(&own.dice, (span){stored, data + bytes - stored});
  else
    change_head(&own.dice, &first);
  memcpy(data, &first, sizeof first);
  return bytes;
}
