/* The rest of host.h. */

int32_t rl_budget_take(rl_budget *budget, int64_t bytes) {
  int64_t used = __atomic_load_n(&budget->used, __ATOMIC_RELAXED);
  do {
    if (bytes > 0 && bytes > budget->limit - used) return 0;
  } while (!__atomic_compare_exchange_n(&budget->used, &used, used + bytes, 1, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED));
  return 1;
}

rl_span rl_program_of(const rl_file *file) { return file->encoded; }
rl_span rl_segment_of(const rl_file *file, int32_t index) {
  return file->program.segments.at[index].contents;
}

const char *rl_callee_at(const rl_file *file, int32_t function, int32_t position) {
  const rl_instruction code = file->program.functions.at[function].instructions.at[position];
  return code.opcode == RL_CODE_CALL ? file->program.functions.at[code.x].name : NULL;
}

int32_t rl_tier_of(const rushlight_model *model, int32_t function, const char **reason) {
  *reason = model->bound->regions[function].reason;
  return (int32_t)model->bound->regions[function].tier;
}

int32_t rl_tiers_used(const rushlight_model *model) { return model->tiers_used; }
int32_t rl_runs_whole(const rushlight_model *model) { return model->bound->keeps_state; }
void rl_count_calls(rushlight_model *model, int64_t *counters) { model->counters = counters; }
const int64_t *rl_symbols_of(const rushlight_model *model) { return model->symbols; }

void rl_abandon_run(rushlight_model *model) {
  atomic_store(&model->is_busy, 0);
  for (const delegate *const *each = model->bound->delegates; *each; each++)
    if ((*each)->abandon) (*each)->abandon(model->file);
}

void rl_lend_weight(rl_file *file, int32_t index, const rushlight_tensor *tensor) {
  rl_weight *const weight = &file->program.weights.at[index];
  *weight = (rl_weight){{tensor->data, bytes_in(tensor)}, weight->name, *tensor};
}

int32_t rl_state_of(rushlight_model *model, int32_t index, void **data) {
  const rushlight_status status = enter(model);
  if (status) return (int32_t)status;
  if (bring_state_to_host(model)) model->mirrors[index].is_on_gpu = 0;
  *data = model->states[index].data;
  return (int32_t)leave(model);
}

void rl_label_input(rushlight_model *model, int32_t method, int32_t input, const char *label) {
  model->bound->plans[method].labels[input] = label;
}

static int give_ordered(workplace *place, const rl_value *results, const rl_region_call *call) {
  const rl_signature *const signature = &place->region->handle->signature;
  int64_t sizes = 0;
  EACH (spec, signature->outputs) sizes += spec->shape.count;
  int64_t *shape = room_in(place->model, &place->arguments, sizes * (int64_t)sizeof *shape);
  for (int32_t n = 0; shape && n < signature->outputs.count; n++) {
    const rl_spec *const spec = &signature->outputs.at[n];
    const slot *const made = as_tensor(place->model, results[n], spec);
    if (!made) return 0;
    call->outputs[n] =
        (rushlight_tensor){made->tensor.data, shape, made->tensor.rank, made->tensor.dtype};
    for (int32_t depth = 0; depth < spec->shape.count; depth++)
      *shape++ = made->tensor.shape[axis_at(spec, depth)];
  }
  for (int32_t n = 0; n < signature->discovered.count; n++)
    call->symbols[signature->symbols.count + n] = results[signature->outputs.count + n].integer;
  return shape != NULL;
}

int32_t rl_call_region(rushlight_model *model, const rl_region_call *call) {
  const rushlight_status status = enter(model);
  if (status) return (int32_t)status;
  workplace *const place = model->workplaces[call->function];
  const rl_signature *const signature = &place->region->handle->signature;
  begin_run(model);
  rl_value *const values = push_ordered(place, call->inputs, 1);
  for (int32_t n = 0; values && n < signature->symbols.count; n++)
    values[signature->inputs.count + n] = integer(call->symbols[n]);
  model->loans = call;
  if (values && call_region(model, call->function, values, NULL)) give_ordered(place, values, call);
  model->loans = NULL;
  return (int32_t)leave(model);
}

int32_t rl_call_object(rushlight_model *model, int32_t function, const rl_tensor *tensors) {
  const rushlight_status status = enter(model);
  if (status) return (int32_t)status;
  workplace *const place = model->workplaces[function];
  const int32_t code = place->region->delegate->lend(place, place->region)(place, tensors);
  const int32_t failure = (int32_t)leave(model);
  return failure ? failure : code;
}
