/* The `fourier` step. Its memory holds only numbers, and every index comes from the plan. */

typedef struct fourier_job {
  rl_fourier plan;
  const rl_transform *kernel;
  int64_t row_work;
} fourier_job;

static void run_fourier(rl_worker *worker, const void *shared, int64_t first, int64_t stop) {
  const fourier_job *const job = shared;
  const rl_fourier *const plan = &job->plan;
  const int64_t last = rl_first_group(plan, stop), work = plan->width * job->row_work;
  for (int64_t group = rl_first_group(plan, first); group < last && goes_on(worker, work); group++)
    job->kernel->run(plan, first, group);
}

static int32_t step_fourier(rl_call *call, const void *given) {
  const rl_fourier_arguments *const a = given;
  const int64_t outer = a->outer.integer, length = a->length.integer, inner = a->inner.integer;
  const int64_t rows = times(outer, inner), dtype = a->dtype.integer;
  if ((dtype != RL_FLOAT32 && dtype != RL_FLOAT64) || !is_flag(a->is_real) ||
      !is_flag(a->is_inverse))
    return fail(call, RL_MALFORMED);
  const int64_t count = times(rows, length), size = RL_SIZE_OF[dtype];
  if (count <= 0) return count ? fail(call, RL_OUT_OF_RANGE) : RL_OK;

  const rl_buffer *const source = a->source.buffer, *const target = a->target.buffer;
  fourier_job job = {.kernel = call->level->floats->transforms[dtype == RL_FLOAT64]};
  rl_fourier *const plan = &job.plan;
  *plan = (rl_fourier){
      .source = source->data,
      .target = target->data,
      .outer = outer,
      .length = length,
      .inner = inner,
      .is_real = (int)a->is_real.integer,
      .is_inverse = (int)a->is_inverse.integer,
  };
  const int64_t taken = times(rows, rl_row_size(plan, plan->is_inverse));
  const int64_t made = times(rows, rl_row_size(plan, !plan->is_inverse));
  if (!holds(source, taken, size) || !holds(target, made, size) || !target->is_writable)
    return fail(call, RL_OUT_OF_RANGE);

  rl_plan_fourier(plan, size, job.kernel->lanes, call->threads);
  plan->memory = shared_scratch(call, plan->bytes);
  if (!plan->memory) return call->status;
  job.kernel->prepare(plan);
  job.row_work = 10 * plan->smooth * rl_max(rl_half_bits(plan->smooth), 1);
  const double work = (double)rows * (double)job.row_work;
  call->flops = saturated(work);
  call->traffic = (taken + made) * size;
  return share(call, run_fourier, &job, plan->tasks, work);
}
