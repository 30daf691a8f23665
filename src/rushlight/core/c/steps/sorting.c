/* The `sort` and `running_extreme` steps. */

static int is_ordered_type(int64_t dtype) {
  return dtype == RL_FLOAT32 || dtype == RL_FLOAT64 || dtype == RL_INT64;
}

/* Each part of the rows has scratch that no other call can write to. */
typedef struct sort_job {
  const rl_sort_arguments *arguments;
  rl_sorter sorter;
  int64_t parts, part_bytes;
} sort_job;

static int sort_goes_on(void *worker, int64_t count) {
  return goes_on(worker, count * RL_SORTING_COST);
}

static void run_sort(rl_worker *worker, const void *shared, int64_t first_part, int64_t stop_part) {
  const sort_job *const job = shared;
  const rl_sort_arguments *const a = job->arguments;
  rl_sorter sorter = job->sorter;
  sorter.scratch = (char *)sorter.scratch + first_part * job->part_bytes;
  sorter.host = worker;
  const int64_t rows = a->rows.integer, stop = stop_part * rows / job->parts;
  for (int64_t row = first_part * rows / job->parts; row < stop; row++) {
    const int64_t skipped = ((const volatile int64_t *)a->skipped.buffer->data)[row];
    if (!is_between(skipped, 0, sorter.length - sorter.kept)) {
      fail(worker->call, RL_OUT_OF_RANGE);
      return;
    }
    const char *const values = a->values.buffer->data + row * sorter.length * sorter.size;
    int64_t *const positions = (int64_t *)a->positions.buffer->data + row * sorter.kept;
    if (!rl_sort(&sorter, values, skipped, positions)) return;
  }
}

static int32_t step_sort(rl_call *call, const void *given) {
  const rl_sort_arguments *const a = given;
  const int64_t rows = a->rows.integer, length = a->length.integer, kept = a->kept.integer;
  const int64_t dtype = a->dtype.integer;
  if (!is_ordered_type(dtype) || !is_flag(a->is_descending)) return fail(call, RL_MALFORMED);
  const int64_t count = times(rows, length), size = RL_SIZE_OF[dtype];
  const rl_buffer *const positions = a->positions.buffer;
  if (!is_between(kept, 0, length) || !holds(a->values.buffer, count, size) ||
      !holds(a->skipped.buffer, rows, sizeof(int64_t)) ||
      !holds(positions, times(rows, kept), sizeof(int64_t)) || !positions->is_writable)
    return fail(call, RL_OUT_OF_RANGE);
  if (!rows || !kept) return RL_OK;

  sort_job job = {
      .arguments = a,
      .sorter = {length, kept, (int32_t)size, dtype != RL_INT64, (int32_t)a->is_descending.integer,
                 .goes_on = sort_goes_on},
      .parts = rl_min(rows, call->threads),
      .part_bytes = aligned(length * RL_SORT_BYTES_A_VALUE + RL_SORT_COUNTER_BYTES),
  };
  job.sorter.scratch = shared_scratch(call, times(job.parts, job.part_bytes));
  if (!job.sorter.scratch) return call->status;
  call->traffic = count * size;
  return share(call, run_sort, &job, job.parts, (double)count * RL_SORTING_COST);
}

static void run_running_extreme(rl_worker *worker, const void *shared, int64_t first,
                                int64_t stop) {
  const rl_running_extreme_arguments *const a = shared;
  const int64_t length = a->length.integer, dtype = a->dtype.integer, size = RL_SIZE_OF[dtype];
  rl_running_extreme *const scan = dtype == RL_FLOAT32   ? rl_running_extreme_float32
                                   : dtype == RL_FLOAT64 ? rl_running_extreme_float64
                                                         : rl_running_extreme_int64;
  for (int64_t row = first * length; row < stop * length; row += length)
    for (int64_t start = 0; start < length; start += STEP_WORK) {
      const int64_t count = rl_min(length - start, STEP_WORK);
      scan(a->values.buffer->data + row * size, a->extremes.buffer->data + row * size,
           (int64_t *)a->positions.buffer->data + row, start, start + count, a->is_least.integer);
      if (!goes_on(worker, count * RL_RUNNING_EXTREME_COST)) return;
    }
}

static int32_t step_running_extreme(rl_call *call, const void *given) {
  const rl_running_extreme_arguments *const a = given;
  const int64_t rows = a->rows.integer, dtype = a->dtype.integer;
  if (!is_ordered_type(dtype) || !is_flag(a->is_least)) return fail(call, RL_MALFORMED);
  const int64_t count = times(rows, a->length.integer), size = RL_SIZE_OF[dtype];
  const rl_buffer *const extremes = a->extremes.buffer, *const positions = a->positions.buffer;
  if (!holds(a->values.buffer, count, size) || !holds(extremes, count, size) ||
      !holds(positions, count, sizeof(int64_t)) || !extremes->is_writable ||
      !positions->is_writable)
    return fail(call, RL_OUT_OF_RANGE);
  call->traffic = count * (2 * size + (int64_t)sizeof(int64_t));
  return share(call, run_running_extreme, a, rows, (double)count * RL_RUNNING_EXTREME_COST);
}
