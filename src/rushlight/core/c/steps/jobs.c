/* Runs a product or a depthwise convolution, once its ranges are checked and its kernel chosen. */

typedef struct product_job {
  rl_product product;
  const rl_built_in *kernel;
  ability able;
  rl_bound epilogue; /* with no routine, the product is already aimed */
  rl_value batches;
  int64_t batch_count, right_size, unit_work;
  int64_t terms;                     /* what a result costs, in multiply-adds of floats */
  const int32_t *totals, *negatives; /* of a product of bytes, as its rl_epilogue has them */
  int32_t zero_point;
  int64_t tap_offsets[MOST_LISTED_TAPS];
} product_job;

static int aim_product(const product_job *job, rl_epilogue *plain, rl_worker *worker,
                       int64_t batch) {
  const int64_t columns = job->product.columns;
  if (!aim(plain, worker, job->able, batch, job->product.rows, columns)) return 0;
  if (job->able != LEAVES_INTEGERS) return 1;
  plain->totals = job->totals + batch * columns, plain->zero_point = job->zero_point;
  if (job->negatives) plain->negatives = job->negatives + batch * columns;
  return 1;
}

static void run_product(rl_worker *worker, const void *shared, int64_t first, int64_t stop) {
  const product_job *const job = shared;
  const int64_t units = job->product.job.units, burst = FUEL / job->unit_work + 1;
  rl_product own = job->product;
  own.job.worker = worker, own.job.scratch = worker->scratch;
  if (job->epilogue.routine) begin_routine(worker, job->epilogue);
  for (int64_t batch = first < units ? 0 : first / units; batch * units < stop; batch++) {
    int64_t offsets[2] = {0, 0};
    add_batch_offsets(job->batches, 2, batch, offsets);
    own.left = (const char *)job->product.left + offsets[0] * own.left_size;
    own.right = (const char *)job->product.right + offsets[1] * job->right_size;
    if (job->epilogue.routine && !aim_product(job, &own.job.plain, worker, batch)) return;
    assign(&own.job, job->able);
    const int64_t end = rl_min(stop - batch * units, units);
    for (int64_t unit = rl_max(first - batch * units, 0); unit < end; unit += burst) {
      job->kernel->run(&own, unit, rl_min(unit + burst, end));
      if (!goes_on(worker, rl_min(burst, end - unit) * job->unit_work + LINE_WORK)) return;
    }
  }
}

/* Of one batch. */
static double work_in(const product_job *job) {
  const int64_t work_of_each = job->terms / 2 + 1;
  return (double)job->product.rows * (double)job->product.columns * (double)work_of_each;
}

static int32_t run_alone(rl_call *call, product_job *job) {
  rl_product *const product = &job->product;
  const double work = work_in(job);
  product->job.threads = call->threads;
  job->kernel->plan(product);
  job->unit_work = saturated(work / (double)product->job.units) + 1;
  product->job.is_long = job->unit_work > 16 * FUEL;
  if (give_scratch(call, product->job.scratch_bytes)) return call->status;
  return share(call, run_product, job, times(job->batch_count, product->job.units),
               work * (double)job->batch_count);
}
