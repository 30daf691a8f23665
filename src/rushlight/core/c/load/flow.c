/* Follows every path through a function, knowing the stack's depth and which registers are set. */

/* Far above real use, so that no file can make this take long. */
enum { LEAST_FLOW_WORK = 1 << 24, FLOW_WORK_A_BYTE = 256 };

typedef struct stack_effect {
  int64_t pops, pushes;
} stack_effect;

/* LOOP's state is a count, a limit and a condition, and then what it carries. */
enum { TRIP, LIMIT, CONDITION, LOOP_STATE };

static stack_effect effect_of(const rl_program *program, const rl_function *function,
                              rl_instruction code) {
  const int64_t x = code.x, n = code.n;
  switch (code.opcode) {
    case RL_CODE_OP:
      return (stack_effect){function->operators.at[x].argument_count,
                            function->operators.at[x].result_count};
    case RL_CODE_CALL:
      return (stack_effect){program->functions.at[x].argument_count,
                            program->functions.at[x].result_count};
    case RL_CODE_LOAD:
    case RL_CODE_MOVE:
    case RL_CODE_LOADC: return (stack_effect){0, 1};
    case RL_CODE_STORE:
    case RL_CODE_DROP:
    case RL_CODE_JF: return (stack_effect){1, 0};
    case RL_CODE_STOREN: return (stack_effect){n, 0};
    case RL_CODE_LOOP: return (stack_effect){n + 1, n + 1};
    case RL_CODE_RET: return (stack_effect){function->result_count, 0};
    case RL_CODE_LIST_CONSTRUCT: return (stack_effect){n, 1};
    case RL_CODE_LIST_UNPACK: return (stack_effect){1, x};
    case RL_CODE_IS: return (stack_effect){2, 1};
    case RL_CODE_NOT:
    case RL_CODE_ISINSTANCE: return (stack_effect){1, 1};
    default: return (stack_effect){0, 0};
  }
}

static int is_jump(int32_t opcode) {
  return opcode == RL_CODE_JMP || opcode == RL_CODE_JF || opcode == RL_CODE_LOOP;
}

/* What is known at some point. A depth of -1 says that no path has come there. */
typedef struct facts {
  int64_t depth;
  uint64_t filled[];
} facts;

typedef struct flow {
  loading *load;
  rl_function *function;
  int64_t words;    /* of a set of registers */
  int32_t *join_at; /* for each instruction, 0 or the number of its facts */
  char *all_facts;  /* the first are those of the current point */
  int is_unsettled;
} flow;

static size_t bytes_of_facts(const flow *own) { return sizeof(facts) + (size_t)own->words * 8; }

static facts *facts_of(const flow *own, int64_t join) {
  return (facts *)(own->all_facts + (size_t)join * bytes_of_facts(own));
}

/* Brings the current facts to a join, and says whether that taught it anything. */
static int arrive(flow *own, int64_t position, int64_t depth) {
  const facts *const now = facts_of(own, 0);
  facts *const there = facts_of(own, own->join_at[position]);
  const int is_first = there->depth < 0;
  uint64_t lost = 0;
  if (!is_first && there->depth != depth)
    return malformed(own->load, "paths reach %jd at different depths", position);
  there->depth = depth;
  for (int64_t word = 0; word < own->words; word++) {
    lost |= there->filled[word] & ~now->filled[word];
    there->filled[word] = now->filled[word] & (is_first ? UINT64_MAX : there->filled[word]);
  }
  return is_first || lost;
}

/* These two give null, or the problem. */

static const char *use_registers(const flow *own, rl_instruction code) {
  uint64_t *const filled = facts_of(own, 0)->filled;
  const int64_t first = code.x, count = code.opcode == RL_CODE_STOREN ? code.n : 1;
  const int reads = code.opcode == RL_CODE_LOAD || code.opcode == RL_CODE_MOVE;
  const int clears = code.opcode == RL_CODE_MOVE || code.opcode == RL_CODE_DROPR;
  if (!reads && !clears && code.opcode != RL_CODE_STORE && code.opcode != RL_CODE_STOREN)
    return NULL;
  if (first < 1 || count < 0 || first + count - 1 > own->function->register_count)
    return "it names a register that does not exist";
  for (int64_t number = first; number < first + count; number++) {
    const uint64_t bit = (uint64_t)1 << number % 64;
    if (reads && !(filled[number / 64] & bit)) return "it reads a register that may be empty";
    filled[number / 64] = clears ? filled[number / 64] & ~bit : filled[number / 64] | bit;
  }
  return NULL;
}

static const char *follow_instruction(flow *own, rl_instruction code) {
  facts *const now = facts_of(own, 0);
  const stack_effect effect = effect_of(own->load->program, own->function, code);
  const char *const problem = use_registers(own, code);
  if (problem) return problem;
  if (code.opcode == RL_CODE_LOOP && effect.pops < LOOP_STATE)
    return "it has no count and condition";
  if (code.opcode == RL_CODE_LIST_UNPACK && !is_between(code.x, 0, RL_MOST_COUNT))
    return "the list's length is out of range";
  if (!is_between(effect.pops, 0, now->depth)) return "it pops more than the stack holds";
  now->depth += effect.pushes - effect.pops;
  own->function->stack_depth = rl_max(own->function->stack_depth, now->depth);
  if (code.opcode == RL_CODE_RET && now->depth)
    return "it leaves more than the results on the stack";
  own->load->flow_allowance -= 1 + (code.opcode == RL_CODE_STOREN ? code.n : 0);
  return own->load->flow_allowance < 0 ? "its jumps are too intricate" : NULL;
}

/* Once through, in order. Only a jump back can call for another. */
static int sweep(flow *own) {
  const rl_function *const function = own->function;
  const int64_t length = function->instructions.count;
  facts *const now = facts_of(own, 0);
  memset(now, 0, bytes_of_facts(own));
  now->depth = function->argument_count;
  own->load->flow_allowance -= length + own->words;
  for (int64_t position = 0; position < length && is_well(own->load); position++) {
    const rl_instruction code = function->instructions.at[position];
    if (own->join_at[position] || is_jump(code.opcode)) own->load->flow_allowance -= own->words;
    if (own->join_at[position]) {
      if (now->depth >= 0) arrive(own, position, now->depth);
      memcpy(now, facts_of(own, own->join_at[position]), bytes_of_facts(own));
    }
    if (now->depth < 0) continue;
    const char *const problem = follow_instruction(own, code);
    if (problem)
      return malformed(own->load, "at instruction %jd (%s), %s", position,
                       nth_text(RL_OPCODE_NAMES, code.opcode), problem);
    if (is_jump(code.opcode)) {
      const int64_t target = position + code.x;
      if (!is_below(target, length))
        return malformed(own->load, "instruction %jd does not exist", target);
      const int64_t depth = now->depth - (code.opcode == RL_CODE_LOOP ? LOOP_STATE : 0);
      own->is_unsettled |= arrive(own, target, depth) && target <= position;
    }
    if (code.opcode == RL_CODE_JMP || code.opcode == RL_CODE_RET) now->depth = -1;
  }
  return now->depth < 0 ? is_well(own->load)
                        : malformed(own->load, "instruction %jd does not exist", length);
}

static int64_t number_joins(const flow *own) {
  const int64_t length = own->function->instructions.count;
  int32_t joins = 0;
  for (int64_t position = 0; position < length; position++) {
    const rl_instruction code = own->function->instructions.at[position];
    const int64_t target = position + code.x;
    if (is_jump(code.opcode) && is_below(target, length) && !own->join_at[target])
      own->join_at[target] = ++joins;
  }
  return joins;
}

static int check_flow(loading *load, rl_function *function) {
  const allocator *const from = &load->file->allocator;
  flow own = {load, function, function->register_count / 64 + 1, .is_unsettled = 1};
  chain *scratch = NULL;
  function->stack_depth = function->argument_count;
  own.join_at = add_to_chain(
      &scratch, from, function->instructions.count * (int64_t)sizeof(int32_t), 1, &load->outcome);
  const int64_t joins = own.join_at ? number_joins(&own) : 0;
  if (joins * own.words > RL_MOST_FLOW_WORDS) malformed(load, "its jumps are too intricate");
  own.all_facts =
      add_to_chain(&scratch, from, (joins + 1) * (int64_t)bytes_of_facts(&own), 1, &load->outcome);
  for (int64_t join = 1; own.all_facts && join <= joins; join++) facts_of(&own, join)->depth = -1;
  while (own.all_facts && own.is_unsettled) {
    own.is_unsettled = 0;
    if (!sweep(&own)) break;
  }
  free_chain(scratch, *from);
  return is_well(load);
}
