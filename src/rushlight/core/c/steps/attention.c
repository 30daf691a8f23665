/* Attention: checks its ranges, and chooses a kernel by the number of queries. */

enum { QUERY, KEY, VALUE, RESULT, ATTENTION_OPERANDS };
enum { MOST_GROUP = 1 << 16, BURST = 16 };

typedef struct attention_job {
  rl_attention attention;
  const rl_built_in *kernel;
  const rl_attend_arguments *arguments;
  rl_bound scoring;
  int64_t partial_floats; /* of each group */
} attention_job;

static void run_attention(rl_worker *worker, const void *shared, int64_t first, int64_t stop) {
  const attention_job *const job = shared;
  const rl_attend_arguments *const a = job->arguments;
  const int64_t units = job->attention.job.units;
  rl_attention own = job->attention;
  own.job.worker = worker, own.job.scratch = worker->scratch;
  if (own.job.is_staged) begin_routine(worker, job->scoring);
  for (int64_t unit = first, count; unit < stop; unit += count) {
    count = rl_min(rl_min(stop - unit, units - unit % units), BURST);
    if (!goes_on(worker, count * (RL_AREA + own.keys))) return;
    int64_t offsets[ATTENTION_OPERANDS];
    for (int32_t n = 0; n < ATTENTION_OPERANDS; n++) offsets[n] = a->starts.items[n].integer;
    own.first_batch = unit / units * own.group;
    add_batch_offsets(a->batches, ATTENTION_OPERANDS, own.first_batch, offsets);
    if (!own.keys) offsets[KEY] = offsets[VALUE] = 0;
    own.query = (const float *)a->query.buffer->data + offsets[QUERY];
    own.key = a->key.buffer->data + offsets[KEY] * own.element_size;
    own.value = a->value.buffer->data + offsets[VALUE] * own.element_size;
    own.job.target = (float *)a->result.buffer->data + offsets[RESULT];
    own.key_scales = own.value_scales = own.query; /* only int8 reads them */
    if (own.element_size == 1) {
      own.key_scales = (const float *)a->key_scales.buffer->data + offsets[KEY] / own.depth;
      own.value_scales =
          (const float *)a->value_scales.buffer->data + offsets[VALUE] / own.features;
    }
    if (own.partials) own.partials = job->attention.partials + unit / units * job->partial_floats;
    job->kernel->run(&own, unit % units, unit % units + count);
  }
}

static int32_t launch_attention(rl_call *call, attention_job *job, const rl_built_in *kernel,
                                int64_t batches, double work) {
  (job->kernel = kernel)->plan(&job->attention);
  if (give_scratch(call, job->attention.job.scratch_bytes)) return call->status;
  const int64_t units = times(batches / job->attention.group, job->attention.job.units);
  return share(call, run_attention, job, units, work);
}

/* The last axis of batches is a group, if it moves neither the keys nor the values. */
static void find_group(rl_value batches, rl_attention *attention) {
  if (!batches.count) return;
  const rl_value *const steps = batches.items + batches.count - ATTENTION_OPERANDS;
  if (steps[KEY].integer || steps[VALUE].integer || steps[-1].integer > MOST_GROUP) return;
  attention->group = steps[-1].integer;
  attention->query_batch_step = steps[QUERY].integer;
  attention->target_batch_step = steps[RESULT].integer;
}

static int32_t attend_by_row(rl_call *call, attention_job *job, int64_t batches, double work) {
  rl_attention *const attention = &job->attention;
  find_group(job->arguments->batches, attention);
  job->partial_floats = rl_partial_floats(attention);
  const int64_t floats = times(batches / attention->group, job->partial_floats);
  attention->partials = (float *)shared_scratch(call, times(floats, sizeof(float)));
  if (!attention->partials ||
      launch_attention(call, job, &call->level->floats->by_row, batches, 2 * work))
    return call->status;
  return launch_attention(call, job, &call->level->floats->join, batches, (double)floats / 2);
}

/* Rows of int8 are adjacent, and each has the scale at its offset over its width. */
static int has_scales(span rows, rl_value step, int64_t count, int64_t width, rl_value scales) {
  return rows.is_empty || ((count == 1 || step.integer == width) &&
                           holds(scales.buffer, (rows.last + 1) / width, sizeof(float)));
}

static int bind_scoring(const rl_attend_arguments *a, rl_bound *bound) {
  if (!bind_routine(&a->routine, 1, 1, bound)) return 0;
  const rl_line *const last = last_line(bound->routine);
  return last->dtype == RL_FLOAT32 && last->opcode != RL_STORE;
}

static int32_t step_attend(rl_call *call, const void *given) {
  const rl_attend_arguments *const a = given;
  const int64_t queries = a->queries.integer, keys = a->keys.integer;
  const int64_t depth = a->depth.integer, features = a->features.integer;
  const int has_scoring = a->routine.kind == RL_ROUTINE;
  const int64_t size = a->dtype.integer == RL_INT8 ? 1 : size_of_weights(a->dtype);
  attention_job job;
  if (!size || a->starts.count != ATTENTION_OPERANDS || a->steps.count != ATTENTION_OPERANDS ||
      !is_between(queries, 0, MOST_COUNT) || !is_between(keys, 0, MOST_COUNT) ||
      !is_between(depth, 1, RL_WIDEST_HEAD) || !is_between(features, 1, RL_WIDEST_HEAD) ||
      a->lead.integer < 0 || !is_flag(a->gives_nan) || !a->result.buffer->is_writable ||
      (has_scoring && !bind_scoring(a, &job.scoring)))
    return fail(call, RL_MALFORMED);

  const rl_value *const steps = a->steps.items, *const buffers = &a->query;
  span ranges[ATTENTION_OPERANDS];
  for (int32_t n = 0; n < ATTENTION_OPERANDS; n++) {
    ranges[n] = span_from(a->starts.items[n].integer);
    extend(&ranges[n], n == KEY || n == VALUE ? keys : queries, steps[n].integer);
    extend(&ranges[n], n <= KEY ? depth : features, 1);
  }
  const int64_t batches = count_batches(a->batches, ATTENTION_OPERANDS, ranges);
  for (int32_t n = 0; n < ATTENTION_OPERANDS; n++)
    if (batches < 0 || !lies_in(ranges[n], buffers[n].buffer, n == KEY || n == VALUE ? size : 4))
      return fail(call, RL_OUT_OF_RANGE);
  if (size == 1 && !(has_scales(ranges[KEY], steps[KEY], keys, depth, a->key_scales) &&
                     has_scales(ranges[VALUE], steps[VALUE], keys, features, a->value_scales)))
    return fail(call, RL_OUT_OF_RANGE);
  if (!batches || !queries) return RL_OK;

  job.arguments = a;
  job.attention = (rl_attention){
      .job = {.is_staged = has_scoring, .target_step = steps[RESULT].integer},
      .query_step = steps[QUERY].integer,
      .key_step = steps[KEY].integer * size,
      .value_step = steps[VALUE].integer * size,
      .element_size = size,
      .group = 1,
      .queries = queries,
      .keys = keys,
      .depth = depth,
      .features = features,
      .lead = rl_min(a->lead.integer, keys),
      .factors = {(float)a->scale.real, a->gives_nan.integer && keys ? __builtin_nanf("") : 0},
  };
  const double work = (double)batches * (double)(queries * (keys + 1)) * (double)(depth + features);
  call->flops = saturated(2 * work),
  call->traffic = saturated(4 * (double)batches * (double)((queries + keys) * (depth + features)));
  if (queries <= RL_FEW_QUERIES) return attend_by_row(call, &job, batches, work);
  return launch_attention(call, &job, &call->level->floats->by_block, batches, work);
}
