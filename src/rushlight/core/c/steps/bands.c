/* A depthwise convolution with the products before and after it, a few lines at a time. The wide
 * tensors between them then exist only in a worker's scratch, which stays in the cache.
 *
 * The steps that a `band` announces are checked one by one as usual, and then held back. They keep
 * nothing of their instructions': they point only into buffers, and the shared scratch. */

enum {
  SAMPLES = LAST_AXIS - 2,
  DOWN = LAST_AXIS - 1,
  ACROSS = LAST_AXIS,
  MOST_HELD = 3,
  MOST_REACH = 16,
  MOST_BAND_TERMS = 1 << 13, /* and columns, so that a round is soon over */
};

typedef struct band {
  const product_job *expand, *depthwise, *project; /* either product may be null */
  int64_t reach;                                   /* the lines that a window covers */
  int64_t source_line, result_line;                /* in bytes */
  int64_t bands;                                   /* in each sample */
  int64_t lines, source_lines;                     /* in a round */
  int64_t source_at, result_at;                    /* in the scratch, after the kernels' own */
} band;

static int is_depthwise(const product_job *job) { return job->able == ENCODES; }

static int is_image(const rl_product *product) {
  return is_unit(&product->axes[0]) && is_unwindowed(&product->axes[SAMPLES]);
}

/* Whether its results are all that lies at `start`, in elements of this size. */
static int fills(const rl_product *product, const void *start, int64_t size) {
  const rl_rows target = product->job.plain.target;
  return target.data == start && target.size == size && target.stride == product->columns * size;
}

static int expands(const rl_product *expand, const rl_product *depthwise) {
  const rl_axis *const axes = depthwise->axes;
  int64_t step = depthwise->columns, pixels = 1;
  for (int32_t n = ACROSS; n >= SAMPLES; n--) {
    if (axes[n].size > 1 && axes[n].step != step) return 0;
    if (expand->is_windowed && expand->axes[n].count != axes[n].size) return 0;
    step = times(step, axes[n].size), pixels = times(pixels, axes[n].size);
  }
  return is_image(expand) && expand->rows == pixels && expand->columns == depthwise->columns &&
         fills(expand, depthwise->left, sizeof(float));
}

static int projects(const rl_product *project, const rl_product *depthwise) {
  return !project->is_windowed && project->rows == depthwise->rows &&
         project->axes[ACROSS].step == depthwise->columns &&
         project->depth * 4 == depthwise->columns * project->left_size &&
         fills(depthwise, project->left, project->left_size);
}

/* The job for some lines of a sample, where each has so many lines of so many pixels. */
static rl_product cut(const product_job *job, int has_axes, int64_t sample, int64_t top,
                      int64_t lines, int64_t height, int64_t width) {
  rl_product own = job->product;
  rl_axis *const axes = own.axes;
  const int64_t first = (sample * height + top) * width;
  const int64_t skipped = has_axes ? sample * axes[SAMPLES].step : first * axes[ACROSS].step;
  own.left = (const char *)own.left + skipped * own.left_size, own.rows = lines * width;
  if (has_axes) {
    axes[SAMPLES].count = axes[SAMPLES].size = 1;
    axes[DOWN].count = lines, axes[DOWN].padding -= top * axes[DOWN].stride;
  }
  rl_epilogue *const plain = &own.job.plain;
  plain->target.data += first * plain->target.stride;
  if (plain->residual.size) plain->residual.data += first * plain->residual.stride;
  own.job.threads = 1, own.job.is_long = 0;
  job->kernel->plan(&own);
  return own;
}

static rl_product expansion(const band *plan, int64_t sample, int64_t top, int64_t lines) {
  const rl_axis *const axes = plan->depthwise->product.axes;
  return cut(plan->expand, (int)plan->expand->product.is_windowed, sample, top, lines,
             axes[DOWN].size, axes[ACROSS].size);
}

/* Of the depthwise convolution, or of the projection. */
static rl_product result(const band *plan, const product_job *job, int64_t sample, int64_t top,
                         int64_t lines) {
  const rl_axis *const axes = plan->depthwise->product.axes;
  return cut(job, job == plan->depthwise, sample, top, lines, axes[DOWN].count, axes[ACROSS].count);
}

static void run_part(rl_worker *worker, const product_job *job, rl_product *own) {
  own->job.worker = worker, own->job.scratch = worker->scratch;
  assign(&own->job, job->able);
  job->kernel->run(own, 0, own->job.units);
  goes_on(worker, own->rows * own->columns * job->terms);
}

static void run_band(rl_worker *worker, const band *plan, int64_t sample, int64_t top,
                     int64_t stop) {
  const rl_axis down = plan->depthwise->product.axes[DOWN];
  char *const source = worker->scratch + plan->source_at;
  char *const filtered = worker->scratch + plan->result_at;
  int64_t last_low = 0, last_high = 0; /* the lines that are in `source` */
  for (int64_t lines; top < stop && goes_on(worker, LINE_WORK); top += lines) {
    lines = rl_min(plan->lines, stop - top);
    rl_product own = result(plan, plan->depthwise, sample, top, lines);
    if (plan->expand) {
      const int64_t start = source_of(&down, top, 0), end = source_of(&down, top + lines - 1, 0);
      const int64_t low = rl_min(rl_max(start, 0), down.size);
      const int64_t high = rl_min(rl_max(end + plan->reach, 0), down.size);
      const int64_t kept = rl_max(last_high - low, 0), line = plan->source_line;
      if (kept) memmove(source, source + (low - last_low) * line, (size_t)(kept * line));
      if (low + kept < high) {
        rl_product fresh = expansion(plan, sample, low + kept, high - low - kept);
        fresh.job.plain.target.data = source + kept * line;
        run_part(worker, plan->expand, &fresh);
      }
      own.left = source, own.axes[DOWN].padding += low, own.axes[DOWN].size = high - low;
      last_low = low, last_high = high;
    }
    if (plan->project) own.job.plain.target.data = filtered;
    run_part(worker, plan->depthwise, &own);
    if (plan->project) {
      own = result(plan, plan->project, sample, top, lines), own.left = filtered;
      run_part(worker, plan->project, &own);
    }
  }
}

static void run_bands(rl_worker *worker, const void *shared, int64_t first, int64_t stop) {
  const band *const plan = shared;
  const int64_t height = plan->depthwise->product.axes[DOWN].count;
  for (int64_t unit = first; unit < stop; unit++) {
    const int64_t number = unit % plan->bands;
    run_band(worker, plan, unit / plan->bands, number * height / plan->bands,
             (number + 1) * height / plan->bands);
  }
}

/* Measures a depthwise convolution's lines, and says whether bands would pay. */
static int suits_bands(const rl_product *depthwise, band *plan) {
  const rl_axis down = depthwise->axes[DOWN], across = depthwise->axes[ACROSS];
  plan->reach = (down.taps - 1) * down.dilation + 1;
  plan->source_line = times(across.size, depthwise->columns * (int64_t)sizeof(float));
  plan->result_line = times(across.count, depthwise->columns * depthwise->job.plain.target.size);
  const int64_t widest = RL_MOST_BAND_BYTES / (plan->reach + 1);
  return is_image(depthwise) && rl_max(plan->reach, down.stride) <= MOST_REACH &&
         is_between(plan->source_line, 1, widest) && is_between(plan->result_line, 1, widest) &&
         down.size * plan->source_line >= RL_LEAST_BANDED_BYTES;
}

/* Each round reads all the weights, so where those are large the rounds had better be long. */
static void plan_rounds(const rl_call *call, band *plan) {
  const rl_axis down = plan->depthwise->product.axes[DOWN];
  const int64_t pixel = plan->depthwise->product.columns * (int64_t)sizeof(float);
  int64_t weights = 0;
  if (plan->expand) weights += plan->expand->product.taps * plan->expand->product.depth * pixel;
  if (plan->project) weights += plan->project->product.depth * plan->project->product.columns * 4;
  const int64_t room =
      rl_min(rl_max(4 * weights, call->level->floats->round_bytes), RL_MOST_BAND_BYTES);
  const int64_t most = 1 + rl_max(room - plan->reach * plan->source_line, 0) /
                               (down.stride * plan->source_line + plan->result_line);
  plan->bands = rl_count_bands(down.count, call->threads);
  const int64_t height = parts_of(down.count, plan->bands);
  plan->lines = parts_of(height, parts_of(height, rl_min(most, RL_MOST_ROUND_LINES)));
  plan->source_lines = plan->expand ? (plan->lines - 1) * down.stride + plan->reach : 0;
}

/* A kernel may want more scratch for fewer rows, so it is asked about every number of them. */
static int64_t plan_scratch(band *plan) {
  int64_t most = result(plan, plan->depthwise, 0, 0, plan->lines).job.scratch_bytes;
  for (int64_t lines = 1; lines <= plan->source_lines; lines++)
    most = rl_max(most, expansion(plan, 0, 0, lines).job.scratch_bytes);
  for (int64_t lines = 1; plan->project && lines <= plan->lines; lines++)
    most = rl_max(most, result(plan, plan->project, 0, 0, lines).job.scratch_bytes);
  plan->source_at = aligned(most) + 2 * RL_ALIGNMENT;
  plan->result_at = plan->source_at + aligned(plan->source_lines * plan->source_line);
  return plan->result_at + plan->lines * plan->result_line;
}

/* It takes all of the held steps, or none. */
static int find_band(const product_job *jobs, int32_t count, band *plan) {
  const int32_t middle = count > 1 && !is_depthwise(jobs);
  if (count < 2 || count > middle + 2) return 0;
  for (int32_t n = 0; n < count; n++)
    if (is_depthwise(&jobs[n]) != (n == middle) ||
        rl_max(jobs[n].terms, jobs[n].product.columns) > MOST_BAND_TERMS)
      return 0;
  *plan = (band){.expand = middle ? jobs : NULL,
                 .depthwise = jobs + middle,
                 .project = middle + 1 < count ? jobs + middle + 1 : NULL};
  const rl_product *const depthwise = &plan->depthwise->product;
  return suits_bands(depthwise, plan) &&
         (!plan->expand || expands(&plan->expand->product, depthwise)) &&
         (!plan->project || projects(&plan->project->product, depthwise));
}

static int32_t run_held(rl_call *call) {
  const int32_t count = call->held_steps;
  product_job *const jobs = call->held;
  call->held_steps = 0;
  band plan;
  if (!find_band(jobs, count, &plan)) {
    for (int32_t n = 0; n < count && !call->status; n++) run_alone(call, &jobs[n]);
    return call->status;
  }
  call->method = " (in bands)";
  plan_rounds(call, &plan);
  if (give_scratch(call, plan_scratch(&plan))) return call->status;
  const int64_t samples = plan.depthwise->product.axes[SAMPLES].count;
  return share(call, run_bands, &plan, samples * plan.bands, work_in(plan.depthwise));
}

/* Says whether it could. Only a plain epilogue can be done without its routine. */
static int hold(rl_call *call, const product_job *job) {
  const rl_float_kernels *const kernels = call->level->floats;
  const rl_built_in *const kernel = job->kernel;
  const int takes_any_rows = kernel == &kernels->product || kernel == &kernels->half_product ||
                             kernel == &kernels->byte_product || is_depthwise(job);
  if (!call->band_steps || !takes_any_rows || job->batch_count != 1) return 0;
  product_job *const own = &call->held[call->held_steps];
  *own = *job;
  if (own->product.tap_offsets) own->product.tap_offsets = own->tap_offsets;
  own->epilogue.routine = NULL, own->batches.count = 0;
  begin_routine(call->workers, job->epilogue);
  if (!aim_product(own, &own->product.job.plain, call->workers, 0) ||
      !own->product.job.plain.is_whole ||
      (is_depthwise(own) && !suits_bands(&own->product, &(band){0})))
    return 0;
  return ++call->held_steps;
}

/* Whether the steps that are held can stay so, while another takes the shared scratch. */
static int spares_shared_scratch(const rl_call *call) {
  return call->held_steps == 1 && !call->held->product.is_windowed && !is_depthwise(call->held);
}

static int32_t launch(rl_call *call, product_job *job, const rl_built_in *kernel, int64_t terms) {
  const double columns = (double)job->product.columns * (double)job->batch_count;
  const double results = (double)job->product.rows * columns;
  job->kernel = kernel, job->terms = terms;
  call->flops += saturated(2 * results * (double)terms);
  call->traffic += saturated(results * 4 + columns * (double)(terms * job->right_size));
  return hold(call, job) || run_held(call) ? call->status : run_alone(call, job);
}

static int32_t step_band(rl_call *call, const void *given) {
  const rl_band_arguments *const a = given;
  if (call->band_steps || !is_between(a->steps.integer, 1, MOST_HELD))
    return fail(call, RL_MALFORMED);
  call->held = (product_job *)own_block(call, RL_HELD_BLOCK, MOST_HELD * sizeof(product_job));
  if (call->held) call->band_steps = (int32_t)a->steps.integer;
  return call->status;
}
