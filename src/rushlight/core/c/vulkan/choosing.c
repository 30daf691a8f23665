/* Finds or makes the recording for a call. A workplace keeps a list, with the last one used first.
 */

enum { KEPT_RECORDINGS = 8, CALLS_AFTER_SHORTAGE = 32 /* before memory is asked for again */ };

static const mirror *home_of(const gpu_call *own, int32_t n) {
  const gpu_plan *const plan = own->region->plan;
  if (n == count_tensors(own->signature)) return NULL;
  const rl_spec *const spec = spec_at(own->signature, n);
  const slot *const tensor = own->place->tensors[n];
  if (is_state_slot(tensor))
    return plan->values.at[value_at_end(plan, n)].place == RL_GPU_STATE ? tensor->mirror : NULL;
  const int is_plain =
      !spec->is_mutated && !spec->is_scalar && is_same_layout(spec, NULL, spec->shape.count);
  return own->model->residents && spec->is_on_device && is_plain ? &PASSING : NULL;
}

static void empty_recording(const attempt *own, recording *emptied) {
  free_estate(own->gpu, own->from, &emptied->estate);
  emptied->graph = (compute_graph){0};
  emptied->sizes = (gpu_value){0};
}

static void drop_recordings(const attempt *own, recording **first) {
  for (recording *gone; (gone = *first);) {
    *first = gone->next;
    empty_recording(own, gone);
    free_chain(gone->memory, *own->from);
  }
}

static int serves_call(const gpu_call *own, const recording *each) {
  const rl_terms varying = own->region->varying;
  for (int32_t n = 0; n < varying.count; n++)
    if (each->capacities[n] != capacity_for(&own->model->names, varying.at[n])) return 0;
  for (int32_t n = 0; n < count_tensors(own->signature); n++)
    if (each->homes[n] != home_of(own, n)) return 0;
  return 1;
}

static recording *blank_recording(const gpu_call *own) {
  const rl_terms varying = own->region->varying;
  const attempt its = on_behalf_of(&own->attempt, &(estate){0});
  const int32_t ends = count_ends(own->region->plan);
  recording *const made = gpu_array(&its, 1, sizeof *made);
  int64_t *const capacities = gpu_array(&its, varying.count, sizeof *capacities);
  const mirror **const homes = gpu_array(&its, ends, sizeof *homes);
  if (!homes) return end_attempt(&its), NULL;
  for (int32_t n = 0; n < varying.count; n++)
    capacities[n] = capacity_for(&own->model->names, varying.at[n]);
  for (int32_t n = 0; n < ends; n++) homes[n] = home_of(own, n);
  made->memory = its.owner->memory;
  made->capacities = capacities;
  made->homes = homes;
  return made;
}

SELDOM static int find_wrong(const attempt *own) {
  return give_up(own, GPU_FAULT,
                 "gave another answer than the CPU. Update its driver, or to use it anyway, "
                 "load the model with gpu=\"unchecked\" (--gpu unchecked).");
}

static int find_slower(const attempt *own) { return cannot_run(own, "the CPU is faster"); }

static int recall_verdicts(gpu_call *own) {
  recording *const made = own->recording;
  const int64_t use = own->model->bound->options.gpu_use;
  made->is_right = use == RUSHLIGHT_GPU_UNCHECKED || !has_steps(own->place->region);
  made->is_fast = made->is_right || use != RUSHLIGHT_GPU_IF_FASTER;
  if (made->is_right) return 1;
  make_keys(own->region, &own->model->names, own->place->context.threads, made);
  const verdict rightness = recall(&own->attempt, own->region, made->rightness_key);
  const verdict speed =
      made->is_fast ? (verdict){1} : recall(&own->attempt, own->region, made->speed_key);
  made->is_right = rightness.is_in_favour;
  made->is_fast = speed.is_in_favour;
  if (rightness.strikes >= LAST_STRIKE ||
      (rightness.strikes && rightness.inputs == checksum_of_inputs(own->place)))
    return find_wrong(&own->attempt);
  return !speed.strikes || find_slower(&own->attempt);
}

static int record_call(gpu_call *own) {
  for (int32_t n = 0; n < own->signature->inputs.count; n++) {
    mirror *const state = own->place->tensors[n]->mirror;
    if (state && state == own->recording->homes[n] && !state->resident)
      state->resident = new_resident(&own->attempt, data_at_end(own, n));
  }
  return is_going(&own->attempt) && fill_recording(&own->attempt, own->region, own->signature,
                                                   &own->model->names, own->recording);
}

/* If memory is short, the recordings of other sizes make way. */
static void make_recording(gpu_call *own) {
  recording *const made = own->recording;
  if (!recall_verdicts(own) || record_call(own) || own->attempt.outcome->status != GPU_SHORTAGE ||
      !made->next)
    return;
  drop_recordings(&own->attempt, &made->next);
  empty_recording(&own->attempt, made);
  own->attempt.outcome->status = RUSHLIGHT_OK;
  record_call(own);
}

/* Takes it out of the list. If there is none, the list is left with room for one. */
static recording *take_recording(const gpu_call *own, recording **link) {
  for (int32_t position = 1; *link; position++, link = &(*link)->next) {
    recording *found = *link;
    if (serves_call(own, found)) {
      *link = found->next;
      found->next = NULL;
      if (found->refusal.status == GPU_SHORTAGE && ++found->refused_calls == CALLS_AFTER_SHORTAGE)
        drop_recordings(&own->attempt, &found);
      return found;
    }
    if (position == KEPT_RECORDINGS) return drop_recordings(&own->attempt, link), NULL;
  }
  return NULL;
}

static int find_recording(gpu_call *own) {
  recording *others = own->place->delegated, *const found = take_recording(own, &others);
  own->recording = found ? found : blank_recording(own);
  own->place->delegated = own->recording ? own->recording : others;
  if (!own->recording) return 0;
  own->recording->next = others;
  if (!found) make_recording(own);
  if (found && found->refusal.status) *own->attempt.outcome = found->refusal;
  for (int32_t n = 0; n < count_ends(own->region->plan) && is_going(&own->attempt); n++)
    if (end_of_call(own, n).bytes > own->recording->ends[n].bytes)
      give_up(&own->attempt, GPU_FAULT,
              "has a plan that does not fit its tensors. Compile the model again.");
  return is_going(&own->attempt);
}
