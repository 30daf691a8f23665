/* One call of a region on the GPU: puts the tensors there, replays a recording, and takes the
 * results. */

typedef struct gpu_call {
  attempt attempt; /* what it makes lasts for the call */
  workplace *place;
  rushlight_model *model;
  gpu_region *region;
  const rl_signature *signature;
  recording *recording;
  int32_t writes_state, writes_inputs;
  uint32_t status[RL_GPU_STATUS_WORDS]; /* a failure's code, and two int64 details */
} gpu_call;

/* It may be that one of the model's own checks has failed. */
static int is_gpus_answer(int32_t code) { return code >= RL_OK; }

static host_data data_at_end(gpu_call *own, int32_t n) {
  if (n == count_tensors(own->signature))
    return (host_data){(char *)own->status, STATUS_BYTES, RL_UINT32};
  return data_of(&own->place->tensors[n]->tensor);
}

/* As much of it as this call's tensor takes. */
static gpu_value end_of_call(gpu_call *own, int32_t n) {
  return part_of(own->recording->ends[n], 0, in_quads(bytes_on_gpu(data_at_end(own, n))));
}

/* Playing */

static int is_on_this_gpu(const gpu_call *own, const mirror *copy) {
  return copy && copy->is_on_gpu && copy->resident->gpu == own->attempt.gpu;
}

static void put_inputs(gpu_call *own) {
  const attempt *const now = &own->attempt;
  const gpu_value sizes = own->recording->sizes;
  compute_graph arrivals = {0};
  memset(own->status, 0, sizeof own->status);
  for (int32_t n = 0; n < count_ends(own->region->plan); n++) {
    if (!is_given(own->signature, n)) continue;
    const mirror *const home = own->recording->homes[n];
    mirror *const copy = home ? own->place->tensors[n]->mirror : NULL;
    const gpu_value end = end_of_call(own, n);
    if (!is_on_this_gpu(own, copy)) {
      const host_data data = data_at_end(own, n);
      if (upload_values(now, &end, &data, 1, NULL) && copy && copy == home) copy->is_on_gpu = 1;
    } else if (home == &PASSING) {
      add_copy(now, &arrivals, copy->resident->value, end);
    }
  }
  if (arrivals.first) run_once(now, &arrivals);
  if (!sizes.resource) return;
  for (int32_t n = 0; n < own->signature->symbols.count; n++)
    ((int32_t *)mapping_of(sizes))[n] = (int32_t)own->place->context.sizes[n];
  show_to_gpu(now, sizes);
}

static int is_timed(const gpu_call *own) {
  return own->place->context.observe && own->attempt.gpu->timestamp_bits &&
         own->recording->graph.dispatch_count;
}

static int play(gpu_call *own) {
  recording *const recorded = own->recording;
  if (is_timed(own) && !recorded->timed.first) {
    const attempt lasting = on_behalf_of(&own->attempt, &recorded->estate);
    recorded->timed = record_graph(&lasting, &recorded->graph, 1);
  }
  put_inputs(own);
  return run_replay(&own->attempt, is_timed(own) ? &recorded->timed : &recorded->plain);
}

/* By the GPU's own clock, and as if the last had just ended. */
SELDOM static void report_dispatches(const gpu_call *own) {
  const attempt aside = {own->attempt.gpu, own->attempt.from, &(outcome){0}, own->attempt.owner};
  const uint32_t count = (uint32_t)own->recording->graph.dispatch_count + 1;
  const uint64_t mask = UINT64_MAX >> (64 - rl_min(aside.gpu->timestamp_bits, 64));
  const double tick = aside.gpu->tick_nanoseconds;
  scope *const names = &own->model->names;
  uint64_t *ticks = gpu_array(&aside, count, sizeof *ticks);
  if (!VK_DEVICE_CALL(&aside, GetQueryPoolResults, own->recording->timed.clock, 0, count,
                      count * sizeof *ticks, ticks, sizeof *ticks, VK_QUERY_RESULT_64_BIT))
    return;
  int64_t start =
      rl_nanoseconds() - (int64_t)(tick * (double)((ticks[count - 1] - ticks[0]) & mask));
  for (const execute_node *node = own->recording->graph.first; node; node = node->next) {
    if (!node->pipeline) continue;
    const int64_t nanoseconds = (int64_t)(tick * (double)((ticks[1] - ticks[0]) & mask));
    rl_report_timing(
        &own->place->context,
        (rushlight_timing){node->origin->label->text, "vulkan", start, nanoseconds,
                           size_in(names, node->origin->flops),
                           bytes_used_by(own->region->plan, node->origin, names, size_in)});
    start += nanoseconds;
    ticks++;
  }
}

/* Results. All that can fail comes before anything of the host's is changed. */

/* It gives every end that was written, where the host can read it. */
static const gpu_value *expose_results(gpu_call *own) {
  const int32_t count = count_ends(own->region->plan);
  gpu_value *const written = gpu_array(&own->attempt, count, sizeof *written);
  for (int32_t n = 0; written && n < count; n++)
    if (is_written(own->signature, n)) written[n] = end_of_call(own, n);
  return written ? expose_values(&own->attempt, written, count) : NULL;
}

static int32_t read_status(gpu_call *own, const gpu_value *exposed) {
  const int32_t last = (int32_t)count_tensors(own->signature);
  if (own->region->plan->status != ABSENT) read_mapped(exposed[last], data_at_end(own, last));
  memcpy(own->place->context.details, own->status + 1, sizeof own->place->context.details);
  return (int32_t)(own->status[0] & INT32_MAX);
}

static void deliver(gpu_call *own, const gpu_value *exposed, int takes_all) {
  for (int32_t n = 0; n < count_tensors(own->signature); n++)
    if (is_written(own->signature, n) && (takes_all || !own->recording->homes[n]))
      read_mapped(exposed[n], data_at_end(own, n));
}

/* Outputs that are to pass to another model get buffers of their own. */
static int keep_passing(gpu_call *own) {
  compute_graph departures = {0};
  const int32_t first = own->signature->inputs.count;
  for (int32_t n = first; n < count_tensors(own->signature); n++) {
    rl_resident *const made =
        own->recording->homes[n] ? new_resident(&own->attempt, data_at_end(own, n)) : NULL;
    if (!made) continue;
    made->next = own->model->made_residents;
    own->place->tensors[n]->passing =
        (mirror){own->model->made_residents = made, .is_on_gpu = 1, .is_ahead = 1};
    add_copy(&own->attempt, &departures, end_of_call(own, n), made->value);
  }
  if (departures.first) run_once(&own->attempt, &departures);
  for (int32_t n = first; n < count_tensors(own->signature) && is_going(&own->attempt); n++)
    if (own->recording->homes[n]) own->place->tensors[n]->mirror = &own->place->tensors[n]->passing;
  return is_going(&own->attempt);
}

/* The usual call, which leaves on the GPU whatever has its home there. */
static int32_t finish_in_place(gpu_call *own) {
  for (int32_t n = 0; n < count_ends(own->region->plan); n++)
    if (is_written(own->signature, n) && !own->recording->homes[n])
      show_to_host(&own->attempt, end_of_call(own, n));
  if (!is_going(&own->attempt) || !keep_passing(own)) return RL_DECLINED;
  const int32_t code = read_status(own, own->recording->ends);
  if (own->writes_state && !code) enter_call(own->model->journal, own->place);
  deliver(own, own->recording->ends, 0);
  return code;
}

/* For a call whose inputs no journal could hold. */
static int32_t finish_on_host(gpu_call *own) {
  const gpu_value *const exposed = expose_results(own);
  if (!exposed) return RL_DECLINED;
  deliver(own, exposed, 1);
  return read_status(own, exposed);
}
