/* In place of the steps, for a library that runs only its own kernels. */

const rl_level *rl_find_level(const char *name) { return (void)name, NULL; }
int64_t rl_routine_bytes(int32_t lines) { return (void)lines, 0; }
int32_t rl_begin_steps(rl_call *call, rl_needs needs) {
  return (void)call, (void)needs, RL_MALFORMED;
}

int32_t rl_take_step(rl_call *call, int32_t step, const rl_value *arguments) {
  return (void)call, (void)step, (void)arguments, RL_MALFORMED;
}

const char *rl_prepare_routine(const rl_level *level, const char *code, int32_t lines,
                               rl_routine *routine, rl_needs *needs) {
  (void)level, (void)code, (void)lines, (void)routine, (void)needs;
  return "this library has no steps";
}
