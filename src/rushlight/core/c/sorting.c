/* The `sort` step. */

static void run_sort(rl_worker *worker, const void *shared, int64_t first, int64_t stop) {
  const rl_sort_arguments *const a = shared;
  const int64_t length = a->length.integer, kept = a->kept.integer;
  const int64_t *const keys = (const int64_t *)a->keys.buffer->data;
  int64_t *const positions = (int64_t *)a->positions.buffer->data;
  for (int64_t row = first; row < stop && goes_on(worker, length * RL_COMPARISON_COST); row++)
    rl_sort(keys + row * length, length, positions + row * kept, kept);
}

static int32_t step_sort(rl_call *call, const void *given, rl_value *result) {
  const rl_sort_arguments *const a = given;
  const int64_t rows = a->rows.integer, count = times(rows, a->length.integer);
  if (!is_between(a->kept.integer, 0, a->length.integer) || !holds(a->keys.buffer, count, sizeof(int64_t)) ||
      !holds(a->positions.buffer, times(rows, a->kept.integer), sizeof(int64_t)) || !a->positions.buffer->is_writable)
    return fail(call, RL_OUT_OF_RANGE);
  call->traffic = count * (int64_t)sizeof(int64_t);
  return share(call, run_sort, a, a->kept.integer ? rows : 0, (double)count * RL_COMPARISON_COST);
}
