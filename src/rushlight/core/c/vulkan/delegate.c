/* Vulkan as a delegate: binds a region to the device, and decides where each of its calls runs. */

/* Part of a weight, on the GPU. Regions share these. */
typedef struct weight_part {
  int64_t weight, offset, bytes;
  const gpu_value *value;
  struct weight_part *next; /* of the same weight */
} weight_part;

typedef struct gpu_file {
  rl_gpu *gpu;
  outcome obstacle; /* to opening it */
  const char *folder;
  weight_part **parts; /* by weight */
} gpu_file;

static gpu_file *open_gpu_file(loading *load) {
  binding *const bound = load->file->binding;
  if (bound->gpu_file) return bound->gpu_file;
  gpu_file *const own = bound->gpu_file = new_array(load, 1, sizeof *own);
  if (!own) return NULL;
  own->parts = new_array(load, load->program->weights.count, sizeof *own->parts);
  if (load->options.cache_folder) own->folder = keep_text(load, load->options.cache_folder);
  own->gpu = load->host.gpu ? share_gpu(load->host.gpu) : open_gpu(&load->options, &own->obstacle);
  return own;
}

static int upload_weights(const attempt *own, const loading *load, const rl_handle *handle,
                          gpu_region *region) {
  const gpu_plan *const plan = region->plan;
  weight_part **const by_weight = load->file->binding->gpu_file->parts;
  const attempt brief = on_behalf_of(own, &(estate){0});
  weight_part *const parts = gpu_array(own, plan->values.count, sizeof *parts);
  gpu_value *const fresh = gpu_array(own, plan->values.count, sizeof *fresh);
  const weight_part **const used = gpu_array(&brief, plan->values.count, sizeof *used);
  host_data *const contents = gpu_array(&brief, plan->values.count, sizeof *contents);
  region->weights = gpu_array(own, plan->values.count, sizeof *region->weights);
  int32_t count = 0;
  for (int32_t n = 0; n < plan->values.count && is_going(own); n++) {
    const planned_value *const value = &plan->values.at[n];
    if (value->place != RL_GPU_WEIGHT) continue;
    const int64_t weight = handle->parameters.at[value->index], bytes = value->size->value;
    const rl_buffer stored = load->program->weights.at[weight].buffer;
    used[n] = by_weight[weight];
    while (used[n] && (used[n]->offset != value->offset || used[n]->bytes != bytes))
      used[n] = used[n]->next;
    if (used[n]) continue;
    fresh[count].bytes = bound_bytes(value, bytes);
    contents[count] = (host_data){(char *)stored.data + value->offset,
                                  rl_min(bytes, stored.bytes - value->offset), RL_UINT32};
    parts[count] = (weight_part){weight, value->offset, bytes, &fresh[count], by_weight[weight]};
    used[n] = by_weight[weight] = &parts[count++];
  }
  if (house_values(own, fresh, count, for_tensors(own->gpu)) &&
      upload_values(own, fresh, contents, count, &load->file->source))
    for (int32_t n = 0; n < plan->values.count; n++)
      if (used[n]) region->weights[n] = *used[n]->value;
  while (!is_going(own) && count--) by_weight[parts[count].weight] = parts[count].next;
  return end_attempt(&brief);
}

static void note_varying(loading *load, gpu_region *own, const rl_term *size) {
  rl_term *const term = (rl_term *)size;
  if (term->kind == RL_TERM_SIGNED || term->mark == load->last_mark) return;
  term->mark = load->last_mark;
  own->varying.at[own->varying.count++] = term;
}

static int list_varying(loading *load, gpu_region *own) {
  const gpu_plan *const plan = own->plan;
  const int64_t most = plan->values.count + (int64_t)PRODUCT_EXTENTS * plan->dispatches.count;
  if (!(own->varying.at = new_array(load, most, sizeof(rl_term *)))) return 0;
  load->last_mark++;
  EACH (value, plan->values) note_varying(load, own, value->size);
  EACH (dispatch, plan->dispatches)
    EACH (extent, dispatch->extents) note_varying(load, own, *extent);
  return 1;
}

static int choose_plan(const attempt *own, gpu_region *region) {
  const char *problem = NULL;
  EACH (plan, region->payload.plans)
    if (!(problem = why_unfit(region->plan = plan, &own->gpu->facts.limits))) return 1;
  return cannot_run(own, problem);
}

/* With fixed sizes, a load learns at once whether the driver takes the shaders. */
static int build_ahead(const attempt *own, gpu_region *region) {
  const char *const problem = why_beyond_shaders(region, NULL);
  if (problem) return cannot_run(own, problem);
  EACH (dispatch, region->plan->dispatches) {
    const launch chosen = plan_launch(region, dispatch, NULL);
    if (chosen.workgroups) find_pipeline(own, region, dispatch, chosen.tile, chosen.is_sliced);
  }
  save_pipelines(own, region);
  return is_going(own);
}

static int ready_region(const attempt *own, loading *load, const rl_handle *handle,
                        gpu_region *region) {
  const rl_term *const contents = handle->content_hash;
  const uint32_t checksum = rl_checksum(handle->payload.data, (size_t)handle->payload.bytes, NULL);
  region->key = add_to_key(own->gpu->identity ^ checksum, contents->text, (size_t)contents->count);
  region->pipelines = gpu_array(own, region->payload.shaders.count, sizeof *region->pipelines);
  return is_going(own) && is_usable_gpu(own) && choose_plan(own, region) &&
         list_varying(load, region) &&
         (handle->signature.symbols.count || build_ahead(own, region)) &&
         upload_weights(own, load, handle, region);
}

static int bind_vulkan(loading *load, region *to, phrase *reason) {
  if (!is_trusted(load)) return say_untrusted(load, reason), 0;
  const gpu_file *const file = open_gpu_file(load);
  if (!is_well(load)) return 0;
  if (!file->gpu) return append(reason, "%s", file->obstacle.message), 0;
  if (load->host.loads_no_code) return 1;
  gpu_region *const own = new_array(load, 1, sizeof *own);
  if (!own || !read_gpu_payload(load, to->handle, &own->payload, reason)) return 0;
  own->gpu = file->gpu;
  own->folder = file->folder;
  rl_make_lock(&own->lock);
  to->delegated = own;
  const attempt binder = {own->gpu, &load->file->allocator, &(outcome){0}, &own->estate};
  if (ready_region(&binder, load, to->handle, own)) return 1;
  append(reason, "%s", binder.outcome->message);
  return end_attempt(&binder), 0;
}

/* Running */

/* The journal and the CPU need every input in the host's memory. So does one with no home here. */
static int fetch_inputs(gpu_call *own, int needs_all) {
  for (int32_t n = 0; n < own->signature->inputs.count; n++) {
    slot *const input = own->place->tensors[n];
    const mirror *const home = own->recording->homes[n];
    if (!input->mirror || home == input->mirror) continue;
    if ((needs_all || !home || !is_on_this_gpu(own, input->mirror)) &&
        !bring_to_host(own->model, input))
      return 0;
  }
  return 1;
}

/* After a call that may have written the state on the GPU, and whose answer does not stand. */
static int spoil_state(gpu_call *own) {
  for (int32_t n = 0; n < own->signature->inputs.count; n++)
    if (is_state_slot(own->place->tensors[n])) own->place->tensors[n]->mirror->is_on_gpu = 0;
  return renew_state(own->model, 1);
}

static int32_t run_recording(gpu_call *own) {
  rushlight_model *const model = own->model;
  for (int32_t n = 0; n < own->signature->inputs.count; n++) {
    own->writes_inputs |= is_written(own->signature, n);
    own->writes_state |= is_written(own->signature, n) && own->recording->homes[n];
  }
  const int is_trial = is_on_trial(own);
  if (!fetch_inputs(own, is_trial || own->writes_state)) return RL_MALFORMED;
  const journal *const calls = own->writes_state ? journal_of(&own->attempt, model) : NULL;
  if (!is_going(&own->attempt)) return RL_DECLINED;
  if ((is_trial || (calls && !has_room_for_call(calls, own->place))) && !renew_state(model, 0))
    return RL_MALFORMED;
  const int fits = !calls || has_room_for_call(journal_of(&own->attempt, model), own->place);
  const int32_t code = is_trial     ? hold_trial(own)
                       : !play(own) ? RL_DECLINED
                       : fits       ? finish_in_place(own)
                                    : finish_on_host(own);
  if (code == RL_OK && is_timed(own)) report_dispatches(own);
  return is_gpus_answer(code) || !own->writes_state || spoil_state(own) ? code : RL_MALFORMED;
}

/* A recording that has failed keeps why, for the next call of such sizes. */
static int32_t leave_to_cpu(gpu_call *own, int32_t code) {
  const outcome *const problem = own->attempt.outcome;
  if (own->recording) {
    own->recording->refusal = *problem;
    empty_recording(&own->attempt, own->recording);
  }
  if (own->model->outcome.status) return RL_MALFORMED;
  if (problem->status != GPU_UNSUITED && !warn_in_run(own->place, problem->message))
    return RL_MALFORMED;
  for (int32_t n = 0; code == RL_DECLINED && n < own->signature->inputs.count; n++)
    if (!bring_to_host(own->model, own->place->tensors[n])) return RL_MALFORMED;
  return code;
}

static int32_t run_vulkan(workplace *place) {
  rushlight_model *const model = place->model;
  gpu_region *const region = place->region->delegated;
  outcome problem;
  problem.status = RUSHLIGHT_OK;
  gpu_call own = {{region->gpu, &model->file->allocator, &problem, &(estate){0}},
                  place,
                  model,
                  region,
                  &place->region->handle->signature};
  model->fetch = fetch_from_gpu;
  if (!is_usable_gpu(&own.attempt) && problem.status == RUSHLIGHT_CANNOT_BIND)
    return fail(&model->outcome, problem.status, "%s", problem.message), RL_MALFORMED;
  const char *const excess = why_beyond_shaders(region, &model->names);
  if (excess) cannot_run(&own.attempt, excess);
  const int32_t code =
      is_going(&own.attempt) && find_recording(&own) ? run_recording(&own) : RL_DECLINED;
  return end_attempt(&own.attempt) ? code : leave_to_cpu(&own, code);
}

/* Freeing */

static gpu_region *gpu_region_of(const region *own) {
  return own->handle && is_spelled(own->handle->backend, "vulkan") ? own->delegated : NULL;
}

static void release_vulkan(rushlight_model *model) {
  const gpu_file *const file = model->bound->gpu_file;
  if (!file) return;
  const attempt own = {file->gpu, &model->file->allocator};
  for (int32_t n = 0; model->workplaces && n < model->file->program.functions.count; n++)
    if (model->workplaces[n] && gpu_region_of(model->workplaces[n]->region))
      drop_recordings(&own, &(recording *){model->workplaces[n]->delegated});
  for (int32_t n = 0; model->mirrors && n < model->file->program.states.count; n++)
    rl_drop_resident(model->mirrors[n].resident);
}

static void unbind_vulkan(const rl_file *file) {
  if (!file->binding->gpu_file) return;
  for (int32_t n = 0; n < file->program.functions.count; n++) {
    gpu_region *const own = gpu_region_of(&file->binding->regions[n]);
    if (!own) continue;
    free_estate(own->gpu, &file->allocator, &own->estate);
    rl_destroy_lock(&own->lock);
  }
  rl_close_gpu(file->binding->gpu_file->gpu);
}

static const delegate VULKAN = {"vulkan",
                                RL_VULKAN,
                                bind_vulkan,
                                run_vulkan,
                                .release = release_vulkan,
                                .unbind = unbind_vulkan};
