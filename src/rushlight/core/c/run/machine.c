/* The stack machine. It relies on the verifier, and checks only what depends on values. */

enum {
  FUEL = 1 << 16,               /* the instructions between two looks at whether to stop */
  LOOK_NANOSECONDS = 100000000, /* an app may have to wait for a lock of its own to answer */
};

static int must_stop(rushlight_model *model) {
  const rushlight_options *const options = &model->bound->options;
  if (options->should_stop && rl_nanoseconds() >= model->next_look) {
    if (model->next_look && options->should_stop(options->context, model))
      atomic_store(&model->is_cancelled, 1);
    model->next_look = rl_nanoseconds() + LOOK_NANOSECONDS;
  }
  return atomic_load_explicit(&model->is_cancelled, memory_order_relaxed);
}

/* An instruction that is being run. */
typedef struct site {
  const prepared *code;
  const order *order;
  int32_t first_block;
} site;

typedef struct machine {
  rushlight_model *model;
  const prepared *functions;
  /* Does an OP, or a CALL of a region. The results replace the operands. */
  int (*operate)(struct machine *own, site at, rl_value *operands);
  int64_t fuel;
} machine;

static site end_of(const prepared *code) {
  return (site){code, code->orders + code->function->instructions.count - 1, 0};
}

static const char *origin_of(site at) {
  const rl_terms origins = at.code->function->origins;
  return origins.count ? origins.at[at.order - at.code->orders]->text : "";
}

SELDOM static int stop_at(rushlight_model *model, site at) {
  const char *const origin = origin_of(at);
  return fail(
      &model->outcome, RUSHLIGHT_FAILED_CHECK,
      "The model '%s' was stopped in function '%s' at instruction %td%s%s%s: a step reached "
      "outside its memory, or was given values that it cannot take. Copy or compile it again.",
      model->file->program.name->text, at.code->function->name, at.order - at.code->orders,
      *origin ? " (" : "", origin, *origin ? ")" : "");
}

/* `place` holds the list's kind, and then its items. An earlier list may still point there, so the
 * kind may not change. */
static int make_list(rushlight_model *model, rl_value *place, rl_value *given, int32_t count) {
  const int32_t kind = kind_of_list(given, count);
  if (place->kind != RL_NOTHING && place->kind != kind) return 0;
  place->kind = kind;
  release(model, place + 1, count);
  memcpy(place + 1, given, (size_t)count * sizeof *given);
  given[0] = (rl_value){kind, count, .items = place + 1};
  return 1;
}

static int is_list(rl_value value) {
  return value.kind == RL_INTEGERS || value.kind == RL_BUFFERS || value.kind == RL_LIST;
}

static int unpack_list(rl_value *to, int32_t count) {
  const rl_value list = *to;
  if (!is_list(list) || list.count != count) return 0;
  for (int32_t n = 0; n < count; n++) retain(to[n] = list.items[n]);
  return 1;
}

static int are_integers(const rl_value *values, int32_t count) {
  return kind_of_list(values, count) == RL_INTEGERS;
}

/* Says whether the body runs again. If not, only what is carried is left. */
static int start_trip(rl_value *state, int32_t count) {
  if (state[TRIP].integer < state[LIMIT].integer && state[CONDITION].integer) {
    state[CONDITION] = integer(state[TRIP].integer++);
    return 1;
  }
  memmove(state, state + LOOP_STATE, (size_t)(count - LOOP_STATE) * sizeof *state);
  return 0;
}

static int goes_on(machine *own, int64_t work) {
  if ((own->fuel -= work) >= 0) return 1;
  own->fuel = FUEL;
  return !must_stop(own->model) || fail_plainly(&own->model->outcome, RUSHLIGHT_CANCELLED);
}

/* The arguments begin at `base`, and so will the results. The frame begins with the registers. */
static int interpret(machine *own, const prepared *code, rl_value *frame, int32_t first_block,
                     rl_value *base) {
  rushlight_model *const model = own->model;
  rl_value *top = base + code->function->argument_count;
  if (!goes_on(own, code->function->instructions.count)) return 0;
  for (const order *now = code->orders;; now++) {
    const site at = {code, now, first_block};
    const int32_t x = now->x;
    rl_value *const operands = top - now->pops;
    top = operands + now->pushes;
    int is_done = 1, jumps = 0;
    switch (now->opcode) {
      case RL_CODE_LOADC: *operands = code->constants[x]; continue;
      case RL_CODE_LOAD: retain(*operands = frame[x]); continue;
      case RL_CODE_MOVE:
        *operands = frame[x];
        frame[x].kind = RL_NOTHING;
        continue;
      case RL_CODE_STORE:
      case RL_CODE_STOREN:
        release(model, frame + x, now->pops);
        for (int32_t n = 0; n < now->pops; n++) frame[x + n] = operands[n];
        break;
      case RL_CODE_DROP: release(model, operands, 1); continue;
      case RL_CODE_DROPR:
        release(model, frame + x, 1);
        frame[x].kind = RL_NOTHING;
        continue;
      case RL_CODE_OP: is_done = own->operate(own, at, operands); break;
      case RL_CODE_CALL:
        is_done = now->operation == RL_DO_REGION
                      ? own->operate(own, at, operands)
                      : interpret(own, &own->functions[x], frame + now->place,
                                  first_block + now->block, operands);
        break;
      case RL_CODE_RET: return 1;
      case RL_CODE_LIST_CONSTRUCT:
        is_done = make_list(model, frame + now->place, operands, now->n);
        break;
      case RL_CODE_LIST_UNPACK: is_done = unpack_list(operands, x); break;
      case RL_CODE_JMP: jumps = 1; break;
      case RL_CODE_JF:
        is_done = are_integers(operands, 1);
        jumps = is_done && !operands->integer;
        break;
      case RL_CODE_LOOP:
        is_done = are_integers(operands, LOOP_STATE);
        jumps = is_done && !start_trip(operands, now->pops);
        if (jumps) top -= LOOP_STATE;
        break;
      default: is_done = 0;
    }
    if (!is_done) return stop_at(model, at);
    /* A jump back pays for the instructions that it will repeat. */
    if (!goes_on(own, (int64_t)now->pops + now->pushes + (jumps && x <= 0 ? 1 - x : 0))) return 0;
    if (jumps) now += x - 1;
  }
}

/* A frame, with no value in it, and then a stack. Null if the run has failed. */
static rl_value *new_frame(rushlight_model *model, own_block *memory, const prepared *code,
                           int64_t more_bytes) {
  const int64_t bytes = (code->frame_values + code->stack_depth + 1) * (int64_t)sizeof(rl_value);
  rl_value *const frame = room_in(model, memory, bytes + more_bytes);
  return frame ? memset(frame, 0, (size_t)code->frame_values * sizeof *frame) : NULL;
}
