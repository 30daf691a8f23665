/* Checks a region's functions, finds their operators, and plans the frame that they will run in. */

typedef struct preparer {
  rl_steps *steps;
  const rl_region *region;
  rl_value *constants; /* by term, so that one that is named many times is prepared once */
  rl_complaint *complaint;
} preparer;

static int refuse(preparer *p, const char *problem) {
  if (!p->complaint->problem) p->complaint->problem = problem;
  return 0;
}

/* Zeroed, and freed with the steps. */
static void *new_array(preparer *p, int64_t count, size_t size) {
  void **const link = calloc(1, 16 + (size_t)count * size);
  if (!link) return refuse(p, "there is no memory"), NULL;
  *link = p->steps->allocations, p->steps->allocations = link;
  return (char *)link + 16;
}

static int prepare_routine(preparer *p, const rl_term *term, rl_value *value) {
  const int32_t count = (int32_t)(term->count / RL_LINE_BYTES);
  if (term->count % RL_LINE_BYTES || !is_between(count, 1, RL_ABSENT - 1)) return refuse(p, "a routine's length is bad");
  rl_routine *const routine = new_array(p, 1, sizeof *routine);
  if (!routine || !(routine->lines = new_array(p, count, sizeof(rl_line)))) return 0;
  routine->count = count;
  for (int64_t at = 0; at < count; at++)
    memcpy(&routine->lines[at], p->region->text + term->value + at * RL_LINE_BYTES, RL_LINE_BYTES);
  const char *const problem = verify_routine(p->steps->level, routine);
  if (problem) return refuse(p, problem);
  routine->plain = find_plain(routine);
  p->steps->longest_routine = rl_max(p->steps->longest_routine, count);
  p->steps->routine_bytes = rl_max(p->steps->routine_bytes, aligned(routine->bytes));
  *value = (rl_value){.kind = RL_ROUTINE, .routine = routine};
  return 1;
}

static int prepare_tuple(preparer *p, const rl_term *term, rl_value *value) {
  if (term->count > RL_MOST_VALUES) return refuse(p, "a list is too long");
  rl_value *const items = new_array(p, term->count, sizeof *items);
  for (uint32_t n = 0; items && n < term->count; n++) {
    const rl_term *const item = &p->region->terms[p->region->operands[term->value + n]];
    if (item->kind != RL_TERM_SIGNED) return refuse(p, "a constant list is not of integers");
    items[n] = integer(item->value);
  }
  *value = (rl_value){.kind = RL_INTEGERS, .count = (int32_t)term->count, .items = items};
  return items != NULL;
}

static int prepare_constant(preparer *p, uint32_t at, rl_value *value) {
  const rl_term *const term = &p->region->terms[at];
  switch (term->kind) {
    case RL_TERM_NOTHING: return 1;
    case RL_TERM_BOOL:
    case RL_TERM_SIGNED: return *value = integer(term->value), 1;
    case RL_TERM_FLOAT: return *value = (rl_value){.kind = RL_FLOAT, .integer = term->value}, 1;
    case RL_TERM_TEXT: return *value = (rl_value){.kind = RL_TEXT, .count = (int32_t)at}, 1;
    case RL_TERM_TUPLE: return prepare_tuple(p, term, value);
    case RL_TERM_ROUTINE: return prepare_routine(p, term, value);
    case RL_TERM_WEIGHT:
      if (!is_between(term->value, 0, (int64_t)p->region->weight_count - 1)) break;
      return *value = buffer_value(&p->steps->weights[term->value]), 1;
  }
  return refuse(p, "a constant is of no use to a step");
}

static int prepare_operator(preparer *p, const rl_operator_row *row, rl_order *order) {
  for (order->x = 0; order->x < RL_OPERATOR_COUNT; order->x++) {
    const rl_operator_spec *const spec = &RL_OPERATORS[order->x];
    if (!is_text(p->region, row->name, spec->name)) continue;
    order->pops = spec->argument_count, order->pushes = spec->result_count;
    if (order->x == RL_STEP_ALLOCATE) order->list = (int32_t)p->steps->block_count++;
    return (row->argument_count == spec->argument_count && row->result_count == spec->result_count) ||
           refuse(p, "an operator has the wrong number of arguments or results");
  }
  return refuse(p, "an operator is unknown");
}

static int is_below(int64_t index, uint32_t count) { return 0 <= index && index < count; }

/* Says whether its operands exist. The stack's depth is checked as it runs. */
static int prepare_order(preparer *p, const rl_function *function, int64_t position, rl_order *order) {
  const rl_bytecode code = function->instructions[position];
  const int32_t x = code.x, n = code.n;
  const int is_register = is_between(x, 1, function->register_count);
  const int is_jump = is_below(position + x, function->instruction_count);
  *order = (rl_order){.opcode = (int32_t)code.opcode, .x = x, .n = n};
  if (!is_between(n, 0, RL_MOST_VALUES)) return 0;
  switch (code.opcode) {
    case RL_CODE_OP: return is_below(x, function->operator_count) && prepare_operator(p, &function->operators[x], order);
    case RL_CODE_LOAD:
    case RL_CODE_MOVE: return order->pushes = 1, is_register;
    case RL_CODE_STORE: return order->pops = 1, is_register;
    case RL_CODE_STOREN: return order->pops = n, is_register && (int64_t)x + n - 1 <= function->register_count;
    case RL_CODE_DROP: return order->pops = 1;
    case RL_CODE_DROPR: return is_register;
    case RL_CODE_LOADC: return order->pushes = 1, is_below(x, function->constant_count);
    case RL_CODE_JMP: return is_jump;
    case RL_CODE_JF: return order->pops = 1, is_jump;
    case RL_CODE_LOOP: return order->pops = order->pushes = n + 1, is_jump && n >= 2;
    case RL_CODE_RET: return order->pops = (int32_t)function->result_count, 1;
    case RL_CODE_LIST_UNPACK: return order->pops = 1, is_between(order->pushes = x, 0, RL_MOST_VALUES);
    case RL_CODE_LIST_CONSTRUCT:
      order->pops = n, order->pushes = 1, order->list = (int32_t)p->steps->value_count;
      return (p->steps->value_count += n) <= RL_MOST_FRAME_VALUES;
    case RL_CODE_CALL:
      if (!is_below(x, p->region->function_count)) return 0;
      order->pops = (int32_t)p->region->functions[x].argument_count;
      order->pushes = (int32_t)p->region->functions[x].result_count;
      return order->pops >= 0 && order->pushes >= 0;
  }
  return 0;
}

static int prepare_function(preparer *p, const rl_function *function, rl_prepared *own) {
  rl_steps *const steps = p->steps;
  if ((function->argument_count | function->result_count | function->register_count) >= 2 * RL_MOST_VALUES ||
      function->instruction_count > RL_MOST_FRAME_VALUES)
    return refuse(p, "a count is out of range");
  own->function = function, own->registers = (int32_t)steps->value_count;
  steps->value_count += function->register_count + 1, steps->stack_depth += function->argument_count + 2;
  own->constants = new_array(p, function->constant_count, sizeof(rl_value));
  own->orders = new_array(p, (int64_t)function->instruction_count + 1, sizeof(rl_order));
  if (!own->constants || !own->orders) return 0;
  own->orders[function->instruction_count].pops = INT32_MAX; /* running off the end fails */
  for (int64_t position = 0; position < function->instruction_count; position++) {
    rl_order *const order = &own->orders[position];
    p->complaint->position = position;
    if (!prepare_order(p, function, position, order)) return refuse(p, "an instruction is bad");
    steps->stack_depth += rl_max(order->pushes - order->pops, 0);
    if (order->opcode != RL_CODE_LOADC) continue;
    const uint32_t term = function->constants[order->x];
    if (term >= p->region->term_count) return refuse(p, "a constant does not exist");
    if (!p->constants[term].kind && !prepare_constant(p, term, &p->constants[term])) return 0;
    own->constants[order->x] = p->constants[term];
  }
  const int fits = steps->value_count <= RL_MOST_FRAME_VALUES && steps->stack_depth <= RL_MOST_FRAME_VALUES;
  return (fits && steps->block_count <= RL_MOST_VALUES) || refuse(p, "it is too large");
}

/* Gives how many of its outputs are placed, or -1. */
static int64_t check_signature(const rl_signature *signature) {
  int64_t placed = 0;
  for (int64_t n = 0; n < (int64_t)signature->input_count + signature->output_count; n++) {
    const rl_tensor_spec *const spec = &signature->tensors[n];
    if (spec->dtype >= sizeof RL_SIZE_OF || !RL_SIZE_OF[spec->dtype] || (spec->is_placed && n < signature->input_count)) return -1;
    placed += spec->is_placed != 0;
  }
  return placed;
}

static int prepare_region(preparer *p) {
  const rl_region *const region = p->region;
  const rl_signature *const signature = region->signature;
  rl_steps *const steps = p->steps;
  const int64_t placed = check_signature(signature);
  const int64_t given = (int64_t)signature->input_count + signature->symbol_count + signature->output_count - placed;
  if (placed < 0 || !region->function_count || region->term_count >= INT32_MAX ||
      region->functions->argument_count != given || region->functions->result_count != placed + signature->discovered_count)
    return refuse(p, "its steps do not fit its signature");
  for (uint32_t n = 0; n < region->object_count; n++)
    if (check_signature(&region->objects[n])) return refuse(p, "an object's signature is bad");
  steps->weights = new_array(p, region->weight_count, sizeof(rl_buffer));
  steps->functions = new_array(p, region->function_count, sizeof(rl_prepared));
  p->constants = new_array(p, region->term_count, sizeof(rl_value));
  if (p->complaint->problem) return 0;
  for (uint32_t n = 0; n < region->weight_count; n++)
    steps->weights[n] = (rl_buffer){(char *)region->weights[n].data, region->weights[n].bytes, 0};
  for (; p->complaint->function < region->function_count; p->complaint->function++)
    if (!prepare_function(p, &region->functions[p->complaint->function], &steps->functions[p->complaint->function])) return 0;
  return 1;
}

static const rl_level *find_level(const char *name) {
  for (size_t n = 0; n < sizeof RL_LEVELS / sizeof *RL_LEVELS; n++)
    if ((!name || !strcmp(name, RL_LEVELS[n].name)) && cpu_has(LEVELS[n])) return &RL_LEVELS[n];
  return NULL;
}

RL_EXPORT void rl_steps_free(rl_steps *steps) {
  for (void **link = steps ? steps->allocations : NULL, **next; link; link = next) next = *link, free(link);
  free(steps);
}

RL_EXPORT rl_steps *rl_steps_prepare(const rl_region *region, const char *level, rl_complaint *complaint) {
  preparer p = {.steps = calloc(1, sizeof(rl_steps)), .region = region, .complaint = complaint};
  *complaint = (rl_complaint){0};
  if (!p.steps) return refuse(&p, "there is no memory"), NULL;
  *p.steps = (rl_steps){.region = region, .level = find_level(level), .block_count = RL_OWN_BLOCKS};
  if (p.steps->level ? prepare_region(&p) : refuse(&p, "this CPU lacks that level")) return p.steps;
  rl_steps_free(p.steps);
  return NULL;
}

RL_EXPORT int32_t rl_steps_block_count(const rl_steps *steps) { return (int32_t)steps->block_count; }
