/* Makes, copies and destroys a model. All that a run needs is made here, but for its blocks. */

static void *own_array(rushlight_model *model, int64_t count, size_t size) {
  return add_to_chain(&model->memory, &model->file->allocator, times(count, (int64_t)size), 1,
                      &model->outcome);
}

/* A value may hold a slot, and so may a copy of it that is being passed on. */
static int64_t slots_for(const prepared *code) {
  return code ? 2 * (code->frame_values + code->stack_depth) : 0;
}

static workplace *make_workplace(rushlight_model *model, const region *own) {
  const rl_handle *const handle = own->handle;
  const rl_signature *const signature = &handle->signature;
  const int64_t blocks = own->tier == RL_NATIVE ? handle->block_count
                         : has_steps(own)       ? RL_STEP_BLOCKS + own->code->block_count
                                                : 0;
  workplace *const place = own_array(model, 1, sizeof *place);
  if (!place) return NULL;
  place->model = model;
  place->region = own;
  place->holdings = own_array(model, blocks, sizeof(holding));
  place->inputs = own_array(model, signature->inputs.count, sizeof(void *));
  place->externals = own_array(model, handle->objects.count, sizeof(rl_external));
  place->tensors = own_array(model, count_tensors(signature), sizeof(slot *));
  place->context = (rl_context){
      .abi_version = RL_ABI_VERSION,
      .threads = rl_pool_threads(model->pool),
      .parameters = own->parameters,
      .inputs = place->inputs,
      .outputs = own_array(model, signature->outputs.count, sizeof(void *)),
      .sizes = own_array(model, (int64_t)signature->symbols.count + signature->discovered.count,
                         sizeof(int64_t)),
      .blocks = own_array(model, blocks, sizeof(rl_block)),
      .reserve = reserve,
      .externals = place->externals,
      .host = place,
      .is_cancelled = is_cancelled,
  };
  model->slot_count += 3 * count_tensors(signature);
  if (own->tier == RL_BYTECODE && !model->bound->missing.text[0])
    model->slot_count += slots_for(own->code);
  return place;
}

static void make_room_for_methods(rushlight_model *model) {
  const rl_program *const program = &model->file->program;
  int64_t slots = 0, symbols = 0, sizes = 0, ports = 0, outputs = 0;
  for (int32_t n = 0; n < program->methods.count; n++) {
    const method_plan *const plan = &model->bound->plans[n];
    const rl_signature *const signature = &plan->method->signature;
    const int64_t own_ports = (int64_t)plan->ports.input_count + plan->ports.output_count;
    const int64_t in_bytecode = model->bound->missing.text[0] ? 0 : slots_for(plan->code);
    slots = rl_max(slots, in_bytecode + plan->method->states.count + 2 * own_ports);
    symbols = rl_max(symbols, (int64_t)signature->symbols.count + signature->discovered.count);
    sizes = rl_max(sizes, plan->output_sizes);
    ports = rl_max(ports, own_ports);
    outputs = rl_max(outputs, signature->outputs.count);
  }
  model->slot_count += slots;
  model->last_tiers = own_array(model, program->methods.count, sizeof(atomic_int));
  model->slots = own_array(model, model->slot_count, sizeof(slot));
  model->symbols = own_array(model, symbols, sizeof(int64_t));
  model->shapes = own_array(model, sizes, sizeof(int64_t));
  model->port_bytes = own_array(model, ports, sizeof(int64_t));
  model->destinations = own_array(model, outputs, sizeof(void *));
  model->names.cells = own_array(model, (int64_t)program->cell_count + 1, sizeof(cell));
  model->sources = own_array(model, (int64_t)program->cell_count + 1, sizeof(observation *));
}

/* Null stands for zeros. A page costs nothing until it is written, and most of a cache never is. */
static void write_changes(char *to, const char *from, int64_t bytes) {
  enum { PIECE = 1024 };
  for (int64_t at = 0; at < bytes; at += PIECE) {
    const int64_t count = rl_min(bytes - at, PIECE);
    if (from && memcmp(to + at, from + at, (size_t)count) != 0)
      memcpy(to + at, from + at, (size_t)count);
    if (!from && !is_zero(to + at, count)) memset(to + at, 0, (size_t)count);
  }
}

/* New memory is zero already. */
static void set_first_state(rushlight_model *model, int is_new) {
  const rl_program *const program = &model->file->program;
  for (int32_t n = 0; model->states && n < program->states.count; n++) {
    const rl_state *const state = &program->states.at[n];
    const size_t bytes = (size_t)bytes_in(&state->tensor);
    model->mirrors[n].is_on_gpu = model->mirrors[n].is_ahead = 0;
    if (state->initial != ABSENT)
      memcpy(model->states[n].data, program->weights.at[state->initial].buffer.data, bytes);
    else if (!is_new)
      write_changes(model->states[n].data, NULL, (int64_t)bytes);
  }
  model->is_state_ahead = 0;
}

static void make_state(rushlight_model *model) {
  const rl_program *const program = &model->file->program;
  if (!model->bound->keeps_state) return;
  model->mirrors = own_array(model, program->states.count, sizeof(mirror));
  model->states = own_array(model, program->states.count, sizeof(rushlight_tensor));
  for (int32_t n = 0; model->states && n < program->states.count; n++) {
    model->mirrors[n].is_state = program->states.at[n].is_on_device;
    model->states[n] = program->states.at[n].tensor;
    model->states[n].data = own_array(model, bytes_in(&model->states[n]), 1);
  }
}

void rl_close(rl_file *file) {
  if (!file || atomic_fetch_sub(&file->users, 1) != 1) return;
  if (file->binding) unbind(file);
  close_source(&file->source);
  allocator own = file->allocator;
  if (own.budget == &file->own_budget) own.budget = NULL; /* which is about to go too */
  free_chain(file->memory, own);
}

void rushlight_destroy(rushlight_model *model) {
  if (!model) return;
  rl_file *const file = model->file;
  if (model->lodger.leave) model->lodger.leave(model->lodger.session);
  for (const delegate *const *each = model->bound->delegates; *each; each++)
    (*each)->release(model);
  if (model->owns_pool) rl_stop_pool(model->pool);
  let_go_of_all(model);
  free_chain(model->memory, file->allocator);
  rl_close(file);
}

/* Its state is all zeros. Null on failure. */
static rushlight_model *make_model(rl_file *file, outcome *result) {
  const binding *const bound = file->binding;
  const int32_t threads = bound->options.threads;
  chain *first = NULL;
  rushlight_model *const model = add_to_chain(&first, &file->allocator, sizeof *model, 1, result);
  if (!model) return NULL;
  atomic_fetch_add(&file->users, 1);
  model->file = file;
  model->bound = bound;
  model->memory = first;
  model->watch.checked = file->source.stamp;
  model->seed = (rl_entropy() ^ (uintptr_t)model) * RL_HASH_STEP | 1;
  model->pool = rl_pool_threads(bound->options.pool) > 1 ? bound->options.pool : NULL;
  void *const memory =
      !bound->options.pool && threads > 1 ? own_array(model, 1, rl_pool_bytes(threads)) : NULL;
  if ((model->owns_pool = memory != NULL)) model->pool = rl_make_pool(memory, threads);
  model->workplaces = own_array(model, file->program.functions.count, sizeof(workplace *));
  for (int32_t n = 0; model->workplaces && n < file->program.functions.count; n++)
    if (bound->regions[n].handle) model->workplaces[n] = make_workplace(model, &bound->regions[n]);
  make_room_for_methods(model);
  make_state(model);
  if (!model->outcome.status) return model;
  *result = model->outcome;
  rushlight_destroy(model);
  return NULL;
}
