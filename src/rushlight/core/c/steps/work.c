/* What every step draws on: the call's memory, its threads, and its means of stopping. */

enum {
  FUEL = 1 << 22, /* the work between two looks at the clock */
  STEP_WORK = FUEL / 64,
};

/* Only the first failure counts, and that is the one that it returns. */
static int32_t fail_with(rl_call *call, int32_t status, int64_t first, int64_t second) {
  int32_t earlier = RL_OK;
  if (!atomic_compare_exchange_strong(&call->status, &earlier, status)) return earlier;
  return rl_fail(call->context, status, first, second);
}

static int32_t fail(rl_call *call, int32_t status) { return fail_with(call, status, 0, 0); }

static void ask_host(void *waiting) {
  rl_call *const call = waiting;
  if (rl_is_cancelled(call->context)) fail(call, RL_CANCELLED);
}

/* Every loop whose length a file chooses asks this, having done about so much work. */
static int goes_on(rl_worker *worker, int64_t work) {
  rl_call *const call = worker->call;
  if (worker == call->workers && (worker->fuel -= work) < 0) {
    worker->fuel = FUEL;
    ask_host(call);
  }
  return atomic_load_explicit(&call->status, memory_order_relaxed) == RL_OK;
}

int rl_goes_on(const rl_job *job) { return goes_on(job->worker, FUEL); }

static int64_t aligned(int64_t bytes) {
  return (bytes + RL_ALIGNMENT - 1) & -(int64_t)RL_ALIGNMENT;
}

/* Null if the call has failed. New memory comes zeroed, so that a step can read only what these
 * same steps have written. */
static char *own_block(rl_call *call, int32_t number, int64_t bytes) {
  if (!is_between(bytes, 0, RL_MOST_BYTES) ||
      !rl_has_room(call->context, number, rl_max(bytes, 1))) {
    fail(call, RL_OUT_OF_MEMORY);
    return NULL;
  }
  const rl_block *const block = &call->context->blocks[number];
  fence(block->data, bytes, block->capacity - bytes);
  return block->data;
}

/* Runs the steps that have been held back, if any. It is in bands.c. */
static int32_t run_held(rl_call *call);

/* Memory that lasts for one step, which is about to fill it, and that all its threads see. */
static char *shared_scratch(rl_call *call, int64_t bytes) {
  if (run_held(call)) return NULL; /* since they may have had it */
  char *const scratch = own_block(call, RL_SHARED_BLOCK, bytes);
  return scratch && goes_on(call->workers, bytes) ? scratch : NULL;
}

/* Gives each worker this much `scratch`, and room to read a last whole group. */
static int32_t give_scratch(rl_call *call, int64_t bytes) {
  if (!is_between(bytes, 0, RL_MOST_BYTES)) return fail(call, RL_OUT_OF_MEMORY);
  const int64_t usable = aligned(bytes) + 2 * RL_ALIGNMENT, each = usable + GAP_BYTES;
  char *const block = own_block(call, RL_PRIVATE_BLOCK, times(each, call->threads));
  if (!block) return call->status;
  for (int64_t rank = 0; rank < call->threads; rank++) {
    call->workers[rank].scratch = block + rank * each;
    fence(block + rank * each, usable, GAP_BYTES);
  }
  return RL_OK;
}

typedef void task_function(rl_worker *worker, const void *job, int64_t first, int64_t stop);

static void run_task(const void *own, int64_t task) {
  rl_worker *const worker = (rl_worker *)own;
  const rl_worker *const lead = worker->call->workers;
  const int64_t first = task * lead->units / lead->tasks;
  const int64_t stop = (task + 1) * lead->units / lead->tasks;
  if (goes_on(worker, 0)) lead->task(worker, lead->job, first, stop);
}

/* Shares the units among as many tasks as the work repays. No result depends on how. */
static int32_t share(rl_call *call, task_function *task, const void *job, int64_t units,
                     double work) {
  rl_worker *const lead = call->workers;
  const double repaid = work / RL_LEAST_TASK_WORK + 1;
  if (units < 0) return fail(call, RL_MALFORMED);
  if (call->threads == 1 || !call->context->pool || units < 2 || repaid < 2) {
    if (units) task(lead, job, 0, units);
    return call->status;
  }
  lead->task = task;
  lead->job = job;
  lead->units = units;
  lead->tasks = rl_min(units, repaid < RL_MOST_TASKS ? (int64_t)repaid : RL_MOST_TASKS);
  rl_pool_share(call->context->pool, run_task, call->workers, sizeof(rl_worker), lead->tasks,
                ask_host, call);
  return call->status;
}

static int64_t saturated(double work) { return work < 0x1p60 ? (int64_t)work : (int64_t)1 << 60; }
