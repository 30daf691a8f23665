/* Checks a region's functions, finds their operators, and plans the frame that they will run in.
 *
 * Those that return an int give 0 if they refuse. */

typedef struct preparer {
  rl_steps *steps;
  const rl_region *region;
  rl_value *constants; /* by term, so that one that is named many times is prepared once */
  rl_complaint *complaint;
} preparer;

typedef struct allocation {
  struct allocation *next;
  _Alignas(16) char contents[];
} allocation;

static int refuse(preparer *p, const char *problem) {
  if (!p->complaint->problem) p->complaint->problem = problem;
  return 0;
}

/* Zeroed, and freed with the steps. */
static void *new_array(preparer *p, int64_t count, size_t size) {
  const size_t bytes = sizeof(allocation) + (size_t)count * size;
  allocation *const made = calloc(1, bytes);
  if (!made) {
    refuse(p, "there is no memory");
    return NULL;
  }
  made->next = p->steps->allocations;
  p->steps->allocations = made;
  p->steps->bytes += (int64_t)bytes;
  return made->contents;
}

static int prepare_routine(preparer *p, const rl_term *term, rl_value *value) {
  rl_steps *const steps = p->steps;
  const int32_t count = (int32_t)(term->count / RL_LINE_BYTES);
  if (term->count % RL_LINE_BYTES || !is_between(count, 1, RL_ABSENT - 1))
    return refuse(p, "a routine's length is bad");
  rl_routine *const routine = new_array(p, 1, sizeof *routine);
  rl_line *const lines = new_array(p, count, sizeof *lines);
  if (!routine || !lines) return 0;
  *routine = (rl_routine){.lines = lines, .count = count};
  const char *const code = p->region->text + term->value;
  for (int64_t at = 0; at < count; at++)
    memcpy(&lines[at], code + at * RL_LINE_BYTES, RL_LINE_BYTES);
  const char *const problem = verify_routine(steps->level, routine);
  if (problem) return refuse(p, problem);
  plan_actions(routine);
  routine->plain = find_plain(routine);
  steps->longest_routine = rl_max(steps->longest_routine, count);
  steps->routine_bytes = rl_max(steps->routine_bytes, aligned(routine->bytes));
  *value = (rl_value){.kind = RL_ROUTINE, .routine = routine};
  return 1;
}

static int prepare_tuple(preparer *p, const rl_term *term, rl_value *value) {
  if (term->count > RL_MOST_VALUES) return refuse(p, "a list is too long");
  rl_value *const items = new_array(p, term->count, sizeof *items);
  if (!items) return 0;
  for (uint32_t n = 0; n < term->count; n++) {
    const rl_term *const item = &p->region->terms[p->region->operands[term->value + n]];
    if (item->kind != RL_TERM_SIGNED) return refuse(p, "a constant list is not of integers");
    items[n] = integer(item->value);
  }
  *value = (rl_value){.kind = RL_INTEGERS, .count = (int32_t)term->count, .items = items};
  return 1;
}

static int prepare_constant(preparer *p, uint32_t at, rl_value *value) {
  const rl_term *const term = &p->region->terms[at];
  switch (term->kind) {
    case RL_TERM_NOTHING: break;
    case RL_TERM_BOOL:
    case RL_TERM_SIGNED: *value = integer(term->value); break;
    case RL_TERM_FLOAT: *value = (rl_value){.kind = RL_FLOAT, .integer = term->value}; break;
    case RL_TERM_TEXT: *value = (rl_value){.kind = RL_TEXT, .count = (int32_t)at}; break;
    case RL_TERM_TUPLE: return prepare_tuple(p, term, value);
    case RL_TERM_ROUTINE: return prepare_routine(p, term, value);
    case RL_TERM_WEIGHT:
      if (!is_below(term->value, p->region->weight_count)) return refuse(p, "a weight is missing");
      *value = buffer_value(&p->steps->weights[term->value]);
      break;
    default: return refuse(p, "a constant is of no use to a step");
  }
  return 1;
}

static int prepare_load(preparer *p, const rl_prepared *own, int32_t constant) {
  const uint32_t term = own->function->constants[constant];
  if (term >= p->region->term_count) return refuse(p, "a constant does not exist");
  rl_value *const value = &p->constants[term];
  if (value->kind == RL_NOTHING && !prepare_constant(p, term, value)) return 0;
  own->constants[constant] = *value;
  return 1;
}

static int prepare_operator(preparer *p, const rl_operator_row *row, rl_order *order) {
  int32_t number = 0;
  while (!is_text(p->region, row->name, RL_OPERATORS[number].name))
    if (++number == RL_OPERATOR_COUNT) return refuse(p, "an operator is unknown");
  const rl_operator_spec *const spec = &RL_OPERATORS[number];
  if (row->argument_count != spec->argument_count || row->result_count != spec->result_count)
    return refuse(p, "an operator has the wrong number of arguments or results");
  order->x = number;
  order->pops = spec->argument_count;
  order->pushes = spec->result_count;
  if (number == RL_STEP_ALLOCATE) order->list = (int32_t)p->steps->block_count++;
  return 1;
}

/* Notes what it does to the stack, whose depth is checked as it runs. */
static int moves(rl_order *order, int64_t pops, int64_t pushes) {
  order->pops = (int32_t)pops;
  order->pushes = (int32_t)pushes;
  return is_between(pops, 0, 2 * RL_MOST_VALUES) && is_between(pushes, 0, 2 * RL_MOST_VALUES);
}

static int prepare_order(preparer *p, const rl_prepared *own, int64_t position) {
  const rl_function *const function = own->function, *const callees = p->region->functions;
  const rl_bytecode code = function->instructions[position];
  const int64_t x = code.x, n = code.n, registers = function->register_count;
  const int is_register = is_between(x, 1, registers);
  const int is_jump = is_below(position + x, function->instruction_count);
  rl_order *const order = &own->orders[position];
  *order = (rl_order){.opcode = (int32_t)code.opcode, .x = code.x, .n = code.n};
  if (!is_between(n, 0, RL_MOST_VALUES)) return 0;
  switch (code.opcode) {
    case RL_CODE_OP:
      return is_below(x, function->operator_count) &&
             prepare_operator(p, &function->operators[x], order);
    case RL_CODE_LOAD:
    case RL_CODE_MOVE: return is_register && moves(order, 0, 1);
    case RL_CODE_STORE: return is_register && moves(order, 1, 0);
    case RL_CODE_STOREN: return is_register && x + n - 1 <= registers && moves(order, n, 0);
    case RL_CODE_DROP: return moves(order, 1, 0);
    case RL_CODE_DROPR: return is_register;
    case RL_CODE_LOADC:
      return is_below(x, function->constant_count) && prepare_load(p, own, code.x) &&
             moves(order, 0, 1);
    case RL_CODE_JMP: return is_jump;
    case RL_CODE_JF: return is_jump && moves(order, 1, 0);
    case RL_CODE_LOOP: return is_jump && n + 1 >= LOOP_STATE && moves(order, n + 1, n + 1);
    case RL_CODE_RET: return moves(order, function->result_count, 0);
    case RL_CODE_LIST_UNPACK: return moves(order, 1, x);
    case RL_CODE_LIST_CONSTRUCT:
      order->list = (int32_t)p->steps->value_count;
      p->steps->value_count += n;
      return moves(order, n, 1);
    case RL_CODE_CALL:
      return is_below(x, p->region->function_count) &&
             moves(order, callees[x].argument_count, callees[x].result_count);
    default: return 0;
  }
}

static int fits_frame(preparer *p) {
  const rl_steps *const steps = p->steps;
  const int fits = steps->value_count <= RL_MOST_FRAME_VALUES &&
                   steps->stack_depth <= RL_MOST_FRAME_VALUES &&
                   steps->block_count <= RL_MOST_VALUES;
  return fits || refuse(p, "it is too large");
}

static int prepare_function(preparer *p, int64_t index) {
  rl_steps *const steps = p->steps;
  const rl_function *const function = &p->region->functions[index];
  const int64_t length = function->instruction_count;
  rl_prepared *const own = &steps->functions[index];
  *p->complaint = (rl_complaint){.function = index};
  if (length > RL_MOST_FRAME_VALUES) return refuse(p, "it is too large");
  *own = (rl_prepared){
      .function = function,
      .orders = new_array(p, length + 1, sizeof(rl_order)),
      .constants = new_array(p, function->constant_count, sizeof(rl_value)),
      .registers = (int32_t)steps->value_count,
  };
  if (!own->orders || !own->constants) return 0;
  own->orders[length].pops = INT32_MAX; /* running off the end fails */
  steps->value_count += (int64_t)function->register_count + 1;
  steps->stack_depth += (int64_t)function->argument_count + 2;
  int64_t most_pushes = 0;
  for (int64_t position = 0; position < length && fits_frame(p); position++) {
    const rl_order *const order = &own->orders[position];
    p->complaint->position = position;
    if (!prepare_order(p, own, position)) return refuse(p, "an instruction is bad");
    steps->stack_depth += rl_max(order->pushes - order->pops, 0);
    most_pushes = rl_max(most_pushes, order->pushes);
  }
  steps->stack_depth += most_pushes; /* room for these is asked before anything is popped */
  return fits_frame(p);
}

/* Gives how many of its outputs are placed, or -1 if it is bad. */
static int64_t count_placed(const rl_signature *signature) {
  int64_t placed = 0;
  for (int64_t n = 0; n < count_tensors(signature); n++) {
    const rl_tensor_spec *const spec = &signature->tensors[n];
    if (spec->dtype >= sizeof RL_SIZE_OF || !RL_SIZE_OF[spec->dtype]) return -1;
    if (spec->is_placed && n < signature->input_count) return -1;
    placed += spec->is_placed != 0;
  }
  return placed;
}

static int fits_signature(const rl_function *function, const rl_signature *signature) {
  const int64_t placed = count_placed(signature);
  const int64_t given = count_tensors(signature) - placed + signature->symbol_count;
  return placed >= 0 && function->argument_count == given &&
         function->result_count == placed + signature->discovered_count;
}

static int prepare_region(preparer *p) {
  const rl_region *const region = p->region;
  rl_steps *const steps = p->steps;
  if (!steps->level) return refuse(p, "this CPU lacks that level");
  if (region->term_count >= INT32_MAX) return refuse(p, "it is too large");
  if (!region->function_count || !fits_signature(region->functions, region->signature))
    return refuse(p, "its steps do not fit its signature");
  for (uint32_t n = 0; n < region->object_count; n++)
    if (count_placed(&region->objects[n])) return refuse(p, "an object's signature is bad");
  steps->weights = new_array(p, region->weight_count, sizeof(rl_buffer));
  steps->functions = new_array(p, region->function_count, sizeof(rl_prepared));
  p->constants = new_array(p, region->term_count, sizeof(rl_value));
  if (p->complaint->problem) return 0;
  for (uint32_t n = 0; n < region->weight_count; n++)
    steps->weights[n] = (rl_buffer){(char *)region->weights[n].data, region->weights[n].bytes, 0};
  for (uint32_t n = 0; n < region->function_count; n++)
    if (!prepare_function(p, n)) return 0;
  return 1;
}

static const rl_level *find_level(const char *name) {
  for (size_t n = 0; n < sizeof RL_LEVELS / sizeof *RL_LEVELS; n++)
    if ((!name || !strcmp(name, RL_LEVELS[n].name)) && cpu_has(LEVELS[n])) return &RL_LEVELS[n];
  return NULL;
}

RL_EXPORT void rl_steps_free(rl_steps *steps) {
  while (steps && steps->allocations) {
    allocation *const first = steps->allocations;
    steps->allocations = first->next;
    free(first);
  }
  free(steps);
}

RL_EXPORT rl_steps *rl_steps_prepare(const rl_region *region, const char *level,
                                     rl_complaint *complaint) {
  rl_steps *const steps = malloc(sizeof *steps);
  *complaint = (rl_complaint){.problem = steps ? NULL : "there is no memory"};
  if (!steps) return NULL;
  *steps = (rl_steps){.region = region, .level = find_level(level), .block_count = RL_OWN_BLOCKS};
  preparer p = {.steps = steps, .region = region, .complaint = complaint};
  if (prepare_region(&p)) return steps;
  rl_steps_free(steps);
  return NULL;
}

RL_EXPORT int32_t rl_steps_block_count(const rl_steps *steps) {
  return (int32_t)steps->block_count;
}

RL_EXPORT int64_t rl_steps_bytes(const rl_steps *steps) { return steps->bytes; }
