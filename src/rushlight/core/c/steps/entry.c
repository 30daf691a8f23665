/* What the interpreter calls. */

const rl_level *rl_find_level(const char *name) {
  for (size_t n = 0; n < sizeof RL_LEVELS / sizeof *RL_LEVELS; n++)
    if (!strcmp(name, RL_LEVELS[n].name)) return &RL_LEVELS[n];
  return NULL;
}

int64_t rl_routine_bytes(int32_t lines) {
  return (int64_t)(sizeof(rl_routine) + (size_t)lines * sizeof(rl_line));
}

RL_SMALLEST const char *rl_prepare_routine(const rl_level *level, const char *code, int32_t lines,
                                           rl_routine *routine, rl_needs *needs) {
  *routine = (rl_routine){.lines = (rl_line *)(routine + 1), .count = lines};
  for (int64_t at = 0; at < lines; at++)
    memcpy(&routine->lines[at], code + at * RL_LINE_BYTES, RL_LINE_BYTES);
  const char *const problem = verify_routine(level, routine);
  if (problem) return problem;
  plan_actions(routine);
  routine->plain = find_plain(routine);
  *needs = (rl_needs){lines, aligned(routine->bytes)};
  return NULL;
}

static void *carve(char **memory, int64_t bytes) {
  char *const start = *memory;
  fence(start, bytes, GAP_BYTES);
  *memory += bytes + GAP_BYTES;
  return start;
}

int32_t rl_begin_steps(rl_call *call, rl_needs needs) {
  const int64_t threads = call->threads, views = needs.lines * (int64_t)sizeof(rl_view);
  const int64_t workers = threads * (int64_t)sizeof(rl_worker), slack = _Alignof(rl_worker);
  char *places =
      own_block(call, RL_WORKER_BLOCK, slack + workers + GAP_BYTES + threads * (views + GAP_BYTES));
  char *elements = own_block(call, RL_ROUTINE_BLOCK, threads * (needs.bytes + GAP_BYTES));
  if (!places || !elements) return call->status;
  places += -(uintptr_t)places % _Alignof(rl_worker);
  call->workers = carve(&places, workers);
  for (rl_worker *worker = call->workers; worker < call->workers + threads; worker++) {
    worker->call = call;
    worker->fuel = FUEL;
    worker->memory = carve(&elements, needs.bytes);
    worker->views = carve(&places, views);
  }
  return RL_OK;
}

static int32_t step_draw_seed(rl_call *call, const void *given) {
  (void)given;
  call->context->seed = rl_hash(call->context->seed, UINT64_MAX);
  call->result = (rl_value){.kind = RL_INTEGER, .integer = (int64_t)call->context->seed};
  return RL_OK;
}

int32_t rl_take_step(rl_call *call, int32_t step, const rl_value *arguments) {
  static rl_step *const STEPS[] = {RL_STEP_FUNCTIONS};
  const int is_in_a_band = call->band_steps > 0;
  if (!goes_on(call->workers, STEP_WORK)) return call->status;
  const int32_t status = STEPS[step](call, arguments);
  return status || !is_in_a_band || --call->band_steps ? status : run_held(call);
}
