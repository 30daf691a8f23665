/* Readies verified functions to run: finds their operators and constants, and plans frames. */

SELDOM static int refuse_steps(loading *load, const rl_function *function, int64_t position,
                               const char *problem) {
  const char *const origin =
      position < function->origins.count ? function->origins.at[position]->text : "";
  return fail(&load->outcome, RUSHLIGHT_DAMAGED_WEIGHTS,
              "The model '%s' is malformed, or needs a later release: in function '%s' at "
              "instruction %jd%s%s%s, %s. Upgrade Rushlight, or compile the model again.",
              load->program->name->text, function->name, position, *origin ? " (" : "", origin,
              *origin ? ")" : "", problem);
}

SELDOM static void note_missing(binding *bound, const char *name) {
  phrase listed = {0};
  append(&listed, " " NAME ",", name);
  bound->misses_custom |= !is_built_in(name) && strstr(listed.text, "::");
  if (!strstr(bound->missing.text, listed.text)) append(&bound->missing, "%s", listed.text);
}

static rl_value integer(int64_t number) {
  return (rl_value){.kind = RL_INTEGER, .integer = number};
}
static rl_value truth(int holds) { return (rl_value){RL_INTEGER, 1, .integer = holds}; }

static int32_t kind_of_list(const rl_value *items, int32_t count) {
  const int32_t first = count ? items[0].kind : RL_INTEGER;
  for (int32_t n = 1; n < count; n++)
    if (items[n].kind != first) return RL_LIST;
  return first == RL_INTEGER ? RL_INTEGERS : first == RL_BUFFER ? RL_BUFFERS : RL_LIST;
}

/* Those from here to `prepare` give null, or the problem. They may also fail the load. */

static const char *prepare_routine(loading *load, rl_term *term) {
  const int32_t lines = term->count / RL_LINE_BYTES;
  if (term->count % RL_LINE_BYTES || !is_between(lines, 1, RL_ABSENT - 1))
    return "a routine's length is bad";
  rl_routine *const routine = new_array(load, rl_routine_bytes(lines), 1);
  term->prepared = (rl_value){.kind = RL_ROUTINE, .routine = routine};
  return routine ? rl_prepare_routine(load->file->binding->level, term->text, lines, routine,
                                      &term->needs)
                 : NULL;
}

static const char *prepare_term(loading *load, rl_term *term) {
  rl_value *const value = &term->prepared;
  if (value->kind != RL_NOTHING) return NULL;
  switch (term->kind) {
    case RL_TERM_NOTHING: break;
    case RL_TERM_BOOL: *value = truth(term->value != 0); break;
    case RL_TERM_SIGNED: *value = integer(term->value); break;
    case RL_TERM_FLOAT: *value = (rl_value){.kind = RL_FLOAT, .real = term->real}; break;
    case RL_TERM_TEXT: *value = (rl_value){.kind = RL_TEXT, .term = term}; break;
    case RL_TERM_COMPLEX: *value = (rl_value){.kind = RL_LITERAL, .term = term}; break;
    case RL_TERM_ROUTINE: return prepare_routine(load, term);
    case RL_TERM_WEIGHT:
      *value =
          (rl_value){.kind = RL_BUFFER, .buffer = &load->program->weights.at[term->value].buffer};
      break;
    case RL_TERM_TUPLE: {
      rl_value *const items = new_array(load, term->count, sizeof *items);
      for (int32_t n = 0; items && n < term->count; n++) {
        const char *const problem = prepare_term(load, term->parts[n]);
        if (problem) return problem;
        items[n] = term->parts[n]->prepared;
      }
      if (items) *value = (rl_value){kind_of_list(items, term->count), term->count, .items = items};
      break;
    }
    default: return "an integer past 2^63";
  }
  return NULL;
}

static void add_needs(rl_needs *total, rl_needs more) {
  *total = (rl_needs){rl_max(total->lines, more.lines), rl_max(total->bytes, more.bytes)};
}

static const char *prepare_constant(loading *load, dialect speech, prepared *code, int32_t number) {
  rl_term *const term = code->function->constants.at[number];
  if (speech == METHODS && term->kind == RL_TERM_ROUTINE) return "a routine";
  if (speech == METHODS && term->kind == RL_TERM_WEIGHT &&
      load->program->weights.at[term->value].groups)
    return "a weight in panels";
  const char *const problem = prepare_term(load, term);
  if (problem) return problem;
  code->constants[number] = term->prepared;
  add_needs(&code->needs, term->needs);
  if (speech == METHODS || term->prepared.kind < RL_KIND_COUNT) return NULL;
  return term->kind == RL_TERM_TUPLE ? "a constant list is not of integers"
                                     : "a constant is of no use to a step";
}

static int32_t find_row(const rl_operator_spec *table, int32_t count, const char *name) {
  while (count-- && strcmp(table[count].name, name) != 0) continue;
  return count;
}

static int has_counts(const rl_operator_spec *spec, const rl_operator_row *row) {
  return row->argument_count == spec->argument_count && row->result_count == spec->result_count;
}

static const char *prepare_step(prepared *code, const rl_operator_row *row, order *own) {
  if ((own->operation = find_row(RL_OPERATORS, RL_OPERATOR_COUNT, row->name)) < 0)
    return "an operator is unknown";
  if (own->operation == RL_STEP_ALLOCATE) own->block = (int32_t)code->block_count++;
  return has_counts(&RL_OPERATORS[own->operation], row)
             ? NULL
             : "an operator has the wrong number of arguments or results";
}

static const char *prepare_operator(const binding *bound, const rl_operator_row *row, order *own) {
  enum { COUNT = sizeof RL_METHOD_OPERATORS / sizeof *RL_METHOD_OPERATORS };
  if ((own->operation = find_row(RL_METHOD_OPERATORS, COUNT, row->name)) >= 0)
    return has_counts(&RL_METHOD_OPERATORS[own->operation], row) ? NULL : row->name;
  const rushlight_operator *const custom = find_operator(bound, row->name, 0);
  own->operation = RL_DO_CUSTOM;
  own->n = custom ? (int32_t)(custom - bound->operators.at) : 0;
  return custom ? NULL : row->name;
}

static const prepared *prepare(loading *load, dialect speech, int64_t index);

/* A region that a method may call. It gives the tiers that may then run. */
static int32_t need_region(loading *load, int64_t index) {
  region *const own = &load->file->binding->regions[index];
  if (own->tiers) return own->tiers;
  own->tiers = 1 << own->tier;
  if (own->tier == RL_BYTECODE && (own->code = prepare(load, METHODS, index)))
    own->tiers |= own->code->tiers;
  EACH (object, own->handle->objects) own->tiers |= need_region(load, *object);
  return own->tiers;
}

static void prepare_call(loading *load, dialect speech, prepared *code, order *own) {
  if (speech == METHODS && load->program->functions.at[own->x].handle) {
    own->operation = RL_DO_REGION;
    code->tiers |= need_region(load, own->x);
    return;
  }
  const prepared *const callee = prepare(load, speech, own->x);
  if (!callee) return;
  own->place = (int32_t)code->frame_values;
  own->block = (int32_t)code->block_count;
  code->frame_values += callee->frame_values;
  code->block_count += callee->block_count;
  code->stack_depth = rl_max(code->stack_depth, code->function->stack_depth + callee->stack_depth);
  code->tiers |= callee->tiers;
  add_needs(&code->needs, callee->needs);
}

static const char *prepare_order(loading *load, dialect speech, prepared *code, int64_t position) {
  const rl_function *const function = code->function;
  const rl_instruction given = function->instructions.at[position];
  const stack_effect effect = effect_of(load->program, function, given);
  order *const own = &code->orders[position];
  *own = (order){given.opcode, given.x, given.n, (int32_t)effect.pops, (int32_t)effect.pushes};
  switch (given.opcode) {
    case RL_CODE_OP: {
      const rl_operator_row *const row = &function->operators.at[given.x];
      return speech == STEPS ? prepare_step(code, row, own)
                             : prepare_operator(load->file->binding, row, own);
    }
    case RL_CODE_LOADC: return prepare_constant(load, speech, code, given.x);
    case RL_CODE_CALL: prepare_call(load, speech, code, own); return NULL;
    case RL_CODE_LIST_CONSTRUCT:
      own->place = (int32_t)code->frame_values;
      code->frame_values += 1 + rl_max(given.n, 0);
      return NULL;
    default:
      return given.opcode < RL_STORED_OPCODE_COUNT ? NULL : nth_text(RL_OPCODE_NAMES, given.opcode);
  }
}

/* Null if the load has failed. What a method's bytecode needs and the core lacks is only noted. */
static const prepared *prepare(loading *load, dialect speech, int64_t index) {
  binding *const bound = load->file->binding;
  const rl_function *const function = &load->program->functions.at[index];
  prepared *const code = &bound->code[speech][index];
  if (code->function) return is_well(load) ? code : NULL;
  *code = (prepared){
      .function = function,
      .orders = new_array(load, function->instructions.count, sizeof(order)),
      .constants = new_array(load, function->constants.count, sizeof(rl_value)),
      .frame_values = function->register_count + 1,
      .stack_depth = function->stack_depth,
  };
  for (int64_t position = 0; position < function->instructions.count && is_well(load); position++) {
    const char *const problem = prepare_order(load, speech, code, position);
    if (problem && speech == STEPS) refuse_steps(load, function, position, problem);
    if (problem && speech == METHODS) note_missing(bound, problem);
    if (code->frame_values + code->stack_depth > RL_MOST_FRAME_VALUES ||
        code->block_count > RL_MOST_COUNT)
      refuse_steps(load, function, position, "it is too large");
  }
  return is_well(load) ? code : NULL;
}
