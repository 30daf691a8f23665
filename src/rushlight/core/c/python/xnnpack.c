/* Lets a kernel or a step run an XNNPACK runtime, and its own tasks on XNNPACK's threads.
 *
 * It links against nothing: the host passes in XNNPACK's functions. */

typedef uint32_t rl_xnn_words __attribute__((vector_size(64), aligned(4), may_alias));
typedef uint32_t rl_xnn_word __attribute__((may_alias));

/* Adding 1 to an exponent of all ones carries into the sign. */
#define RL_XNN_CARRY(bits) (((bits) & 0x7f800000) + 0x00800000)

/* XNNPACK clamps nearly every result, which turns NaN into a bound or an infinity. */
static int are_finite(const rl_tensor *first, const rl_tensor *end) {
  enum { LANES = sizeof(rl_xnn_words) / sizeof(uint32_t) };
  rl_xnn_words lanes = {0};
  uint32_t seen = 0;
  for (const rl_tensor *tensor = first; tensor < end; tensor++) {
    const rl_xnn_word *data = tensor->data;
    int64_t count = 1, done = 0;
    for (int32_t axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
    for (; done + LANES <= count; done += LANES)
      lanes |= RL_XNN_CARRY(*(const rl_xnn_words *)(data + done));
    for (; done < count; done++) seen |= RL_XNN_CARRY(data[done]);
  }
  for (int lane = 0; lane < LANES; lane++) seen |= lanes[lane];
  return !(seen >> 31);
}

int32_t rl_xnn_run(void *state, const rl_tensor *tensors) {
  rl_xnn_runtime *self = state;
  const rl_tensor *outputs = tensors + self->input_count;
  if (!are_finite(tensors, outputs)) return RL_DECLINED;
  for (int32_t id = 0; id < self->count; id++) {
    if (self->bindings[id].data != tensors[id].data) self->is_set_up = 0;
    self->bindings[id].data = tensors[id].data;
  }
  int status = self->is_set_up ? 0 : self->setup(self->runtime, self->count, self->bindings);
  self->is_set_up = !status;
  if (status || (status = self->invoke(self->runtime))) return status;
  return are_finite(outputs, tensors + self->count) ? RL_OK : RL_DECLINED;
}

typedef struct rl_xnn_job {
  rl_task task;
  const void *arguments;
} rl_xnn_job;

static void run_task(void *job, size_t index) {
  const rl_xnn_job *self = job;
  self->task(self->arguments, (int64_t)index);
}

void rl_xnn_parallel_for(void *pool, rl_task task, const void *arguments, int64_t count) {
  const rl_xnn_pool *self = pool;
  rl_xnn_job job = {task, arguments};
  self->parallelize_1d(self->pool, run_task, &job, (size_t)count, 0);
}
