/* Attention: checks its ranges, and chooses a kernel by the number of queries. */

enum { QUERY, KEY, VALUE, RESULT, ATTENTION_OPERANDS };

typedef struct attention_job {
  rl_attention attention;
  const rl_built_in *kernel;
  const rl_attend_arguments *arguments;
  rl_bound scoring;
} attention_job;

static void run_attention(rl_worker *worker, const void *shared, int64_t first, int64_t stop) {
  const attention_job *const job = shared;
  const rl_attend_arguments *const a = job->arguments;
  const int64_t units = job->attention.job.units;
  rl_attention own = job->attention;
  own.job.worker = worker, own.job.scratch = worker->scratch;
  if (own.job.is_staged) begin_routine(worker, job->scoring);
  for (int64_t unit = first; unit < stop && goes_on(worker, RL_AREA + own.keys); unit++) {
    int64_t offsets[ATTENTION_OPERANDS];
    for (int32_t n = 0; n < ATTENTION_OPERANDS; n++) offsets[n] = a->starts.items[n].integer;
    add_batch_offsets(a->batches, ATTENTION_OPERANDS, worker->outer[0] = unit / units, offsets);
    own.query = (const float *)a->query.buffer->data + offsets[QUERY];
    own.key = (const float *)a->key.buffer->data + (own.keys ? offsets[KEY] : 0);
    own.value = (const float *)a->value.buffer->data + (own.keys ? offsets[VALUE] : 0);
    own.job.target = (float *)a->result.buffer->data + offsets[RESULT];
    job->kernel->run(&own, unit % units, unit % units + 1);
  }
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
  attention_job job;
  if (a->starts.count != ATTENTION_OPERANDS || a->steps.count != ATTENTION_OPERANDS ||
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
    if (batches < 0 || !lies_in(ranges[n], buffers[n].buffer, sizeof(float)))
      return fail(call, RL_OUT_OF_RANGE);
  if (!batches || !queries) return RL_OK;

  job.arguments = a;
  job.attention = (rl_attention){
      .job = {.is_staged = has_scoring, .target_step = steps[RESULT].integer},
      .query_step = steps[QUERY].integer,
      .key_step = steps[KEY].integer,
      .value_step = steps[VALUE].integer,
      .queries = queries,
      .keys = keys,
      .depth = depth,
      .features = features,
      .lead = rl_min(a->lead.integer, keys),
      .factors = {(float)a->scale.real, a->gives_nan.integer && keys ? __builtin_nanf("") : 0},
  };
  job.kernel =
      queries <= RL_FEW_QUERIES ? &call->level->floats->by_row : &call->level->floats->by_block;
  job.kernel->plan(&job.attention);
  if (give_scratch(call, job.attention.job.scratch_bytes)) return call->status;
  const double work = (double)batches * (double)(queries * (keys + 1)) * (double)(depth + features);
  call->flops = saturated(2 * work),
  call->traffic = saturated(4 * (double)batches * (double)((queries + keys) * (depth + features)));
  return share(call, run_attention, &job, times(batches, job.attention.job.units), work);
}
