/* What every step draws on: the call's memory, its threads, and its means of stopping. */

enum {
  FUEL = 1 << 22,
  LOOK_NANOSECONDS = 50000000, /* a host may have to wait for a lock of its own to answer */
};

/* Only the first failure counts. */
static int32_t fail_with(rl_call *call, int32_t status, int64_t first, int64_t second) {
  int32_t expected = RL_OK;
  if (!atomic_compare_exchange_strong(&call->status, &expected, status)) return expected;
  call->context->details[0] = first, call->context->details[1] = second;
  return status;
}

static int32_t fail(rl_call *call, int32_t status) { return fail_with(call, status, 0, 0); }

static void ask_host(void *waiting) {
  rl_call *const call = waiting;
  const int64_t now = rl_nanoseconds();
  if (!call->next_look) call->next_look = now + LOOK_NANOSECONDS;
  if (now < call->next_look || !call->context->is_cancelled) return;
  if (call->context->is_cancelled(call->context)) fail(call, RL_CANCELLED);
  call->next_look = rl_nanoseconds() + LOOK_NANOSECONDS;
}

/* Every loop whose length a file chooses asks this, having done about so much work. */
static int goes_on(rl_worker *worker, int64_t work) {
  if (worker == worker->call->workers && (worker->fuel -= work) < 0) {
    worker->fuel = FUEL;
    ask_host(worker->call);
  }
  return atomic_load_explicit(&worker->call->status, memory_order_relaxed) == RL_OK;
}

static int32_t count_memory(rl_call *call, int64_t more) {
  call->bytes_in_use += more;
  if (call->bytes_in_use <= call->context->memory_limit) return RL_OK;
  return fail_with(call, RL_OVER_LIMIT, call->bytes_in_use, call->context->memory_limit);
}

/* New memory is zeroed, so that a step can read only what these same steps have written. */
static int32_t reserve(rl_call *call, int32_t number, int64_t bytes, rl_buffer *buffer) {
  rl_block *const block = &call->context->blocks[number];
  if (!is_between(bytes, 0, RL_MOST_BYTES)) return fail(call, RL_OUT_OF_MEMORY);
  if (count_memory(call, bytes - buffer->bytes)) return call->status;
  *buffer = (rl_buffer){0};
  if (bytes > block->capacity || !block->data) {
    if (call->context->reserve(call->context, number, rl_max(bytes, 1)))
      return fail(call, RL_OUT_OF_MEMORY);
    memset(block->data, 0, (size_t)block->capacity);
  }
  *buffer = (rl_buffer){block->data, bytes, 1};
  return RL_OK;
}

static int64_t aligned(int64_t bytes) { return (bytes + RL_ALIGNMENT - 1) & -(int64_t)RL_ALIGNMENT; }

/* Memory that lasts for one step, and that all its threads see. Null if the call has failed. */
static char *shared_scratch(rl_call *call, int64_t bytes) {
  rl_buffer *const block = &call->blocks[RL_SHARED_BLOCK];
  return reserve(call, RL_SHARED_BLOCK, bytes, block) ? NULL : block->data;
}

/* Gives each worker this much `scratch`, and room to read a last whole group. */
static int32_t give_scratch(rl_call *call, int64_t bytes) {
  rl_buffer *const block = &call->blocks[RL_PRIVATE_BLOCK];
  const int64_t each = times(bytes, 1) < 0 ? -1 : aligned(bytes) + 2 * RL_ALIGNMENT;
  if (reserve(call, RL_PRIVATE_BLOCK, times(each, call->threads), block)) return call->status;
  for (int64_t rank = 0; rank < call->threads; rank++)
    call->workers[rank].scratch = block->data + rank * each;
  return RL_OK;
}

typedef void task_function(rl_worker *worker, const void *job, int64_t first, int64_t stop);

static void run_task(const void *own, int64_t task) {
  rl_worker *const worker = (rl_worker *)own;
  const rl_worker *const lead = worker->call->workers;
  if (goes_on(worker, 0))
    lead->task(worker, lead->job, task * lead->units / lead->tasks,
               (task + 1) * lead->units / lead->tasks);
}

/* Shares the units among as many tasks as the work repays. No result depends on how. */
static int32_t share(rl_call *call, task_function *task, const void *job, int64_t units,
                     double work) {
  rl_worker *const lead = call->workers;
  const double repaid = work / RL_LEAST_TASK_WORK + 1;
  if (units < 0) return fail(call, RL_MALFORMED);
  if (call->threads == 1 || units < 2 || repaid < 2) {
    if (units) task(lead, job, 0, units);
    return call->status;
  }
  lead->task = task, lead->job = job, lead->units = units;
  lead->tasks = rl_min(units, repaid < RL_MOST_TASKS ? (int64_t)repaid : RL_MOST_TASKS);
  rl_pool_share(call->context->pool, run_task, call->workers, sizeof(rl_worker), lead->tasks,
                ask_host, call);
  return call->status;
}

static int64_t saturated(double work) { return work < 0x1p60 ? (int64_t)work : (int64_t)1 << 60; }
