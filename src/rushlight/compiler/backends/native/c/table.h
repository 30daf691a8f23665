/* A step as a row of a table, which costs a C compiler far less than its call would. Each of its
   numbers and arguments is a place among the call's values or, if negative, a weight's, inverted. */
typedef struct rl_table_row {
  const char *label;
  rl_task task;
  int32_t (*check)(const void *arguments, rl_context *context, int32_t code); /* or this */
  int32_t tasks_or_code, flops, bytes;
  int16_t count, arguments[17];
} rl_table_row;

static __attribute__((noinline, unused)) int32_t
rl_run_table(rl_context *context, rl_watch *watch, const rl_argument *values,
             const rl_table_row *step, int32_t count) {
  for (; count > 0; count--, step++) {
    rl_argument arguments[sizeof step->arguments / sizeof *step->arguments];
    for (int32_t n = 0; n < step->count; n++) {
      const int32_t place = step->arguments[n];
      arguments[n] = place < 0 ? (rl_argument){(void *)context->parameters[~place]} : values[place];
    }
    if (step->check) {
      const int32_t status = step->check(arguments, context, step->tasks_or_code);
      if (status != RL_OK) return status;
      continue;
    }
    rl_launch(context, step->task, values[step->tasks_or_code].number, arguments);
    const int64_t flops = values[step->flops].number, bytes = values[step->bytes].number;
    if (rl_end_step(context, watch, step->label, flops, bytes)) return RL_CANCELLED;
  }
  return RL_OK;
}
