/* One call of a region: its arguments are held to its signature, whatever the bytecode gave it. */

enum { DEEPEST_REGION = 8 };

static int is_within_bounds(const rl_symbol *symbol, int64_t value) {
  return is_between(value, symbol->low, symbol->high);
}

static phrase spell_broken_bound(const rl_symbol *symbol, int64_t value) {
  phrase rule = {0};
  if (symbol->has_low && symbol->has_high)
    append(&rule, "%jd <= %s <= %jd", symbol->low, symbol->name->text, symbol->high);
  else if (value < symbol->low)
    append(&rule, "%s >= %jd", symbol->name->text, symbol->low);
  else
    append(&rule, "%s <= %jd", symbol->name->text, symbol->high);
  return rule;
}

SELDOM static int refuse_symbol(const workplace *place, const rl_symbol *symbol, rl_value value) {
  const phrase kernel = spell_kernel(place->region->handle);
  if (value.kind != RL_INTEGER)
    return fail(&place->model->outcome, RUSHLIGHT_FAILED_CHECK,
                "The kernel %s needs an integer for %s.", kernel.text, symbol->name->text);
  return fail(&place->model->outcome, RUSHLIGHT_FAILED_CHECK,
              "The kernel %s needs %s, but %s is %jd.", kernel.text,
              spell_broken_bound(symbol, value.integer).text, symbol->name->text, value.integer);
}

static int take_symbols(workplace *place, const rl_value *values) {
  const rl_signature *const signature = &place->region->handle->signature;
  for (int32_t n = 0; n < signature->symbols.count; n++) {
    const rl_symbol *const symbol = &signature->symbols.at[n];
    if (values[n].kind != RL_INTEGER || !is_within_bounds(symbol, values[n].integer))
      return refuse_symbol(place, symbol, values[n]);
    place->context.sizes[n] = values[n].integer;
  }
  set_symbols(&place->model->names, signature, place->context.sizes);
  return !place->region->kernel || meets_guards(place->region->guards, place->context.sizes) ||
         fail(&place->model->outcome, RUSHLIGHT_FAILED_CHECK,
              "The app's kernel for %s was built for stricter rules on sizes than the file has, "
              "and these break them. Rebuild the kernels from this model.",
              spell_kernel(place->region->handle).text);
}

SELDOM static int refuse_operand(const workplace *place, int32_t n, const int64_t *shape,
                                 const slot *given) {
  const rl_spec *const spec = &place->region->handle->signature.inputs.at[n];
  return fail(&place->model->outcome, RUSHLIGHT_FAILED_CHECK,
              "The kernel %s takes %s as input %d (%s), but got %s. If a custom operator made it, "
              "that must return the dtypes and shapes that it did at compile time.",
              spell_kernel(place->region->handle).text,
              spell_form(spec->dtype, shape, spec->shape.count).text, n, spec->name->text,
              spell_slot(given).text);
}

SELDOM static int refuse_write(const workplace *place, const rl_spec *spec) {
  return fail(&place->model->outcome, RUSHLIGHT_FAILED_CHECK, "The kernel %s cannot write to %s.",
              spell_kernel(place->region->handle).text, spec->name->text);
}

/* A region on the GPU can take a tensor where it lies. */
static slot *take_operand(const workplace *place, rl_value value, const rl_spec *spec) {
  if (place->region->tier == RL_VULKAN && value.kind == RL_SLOT &&
      value.slot->tensor.rank == spec->shape.count &&
      is_same_layout(value.slot->layout, spec, spec->shape.count))
    return retain(value), value.slot;
  return as_tensor(place->model, value, spec);
}

/* A kernel takes what it writes to be none of its other inputs. */
static int take_inputs(workplace *place, const rl_value *values) {
  rushlight_model *const model = place->model;
  const rl_signature *const signature = &place->region->handle->signature;
  const uint64_t is_read = ++model->last_mark, is_written = ++model->last_mark;
  for (int32_t n = 0; n < signature->inputs.count; n++) {
    const rl_spec *const spec = &signature->inputs.at[n];
    int64_t shape[RL_MOST_RANK];
    slot *own = take_operand(place, values[n], spec);
    measure(&model->names, spec, shape);
    if (!has_form(own, spec->dtype, shape, spec->shape.count))
      return refuse_operand(place, n, shape, own);
    if (own->mark == is_written ||
        (spec->is_mutated && (own->mark == is_read || !own->is_writable)))
      return refuse_write(place, spec);
    own->mark = spec->is_mutated ? is_written : is_read;
    if (!(place->tensors[n] = own = laid_out(model, own, spec))) return 0;
    place->inputs[n] = own->tensor.data;
  }
  return 1;
}

/* Before the call, those whose shapes are known. After it, copies of the others. */
static int make_outputs(workplace *place, void *const *destinations, int are_placed) {
  const rl_signature *const signature = &place->region->handle->signature;
  for (int32_t n = 0; n < signature->outputs.count; n++) {
    const rl_spec *const spec = &signature->outputs.at[n];
    int64_t shape[RL_MOST_RANK];
    if (spec->is_placed != are_placed) continue;
    measure(&place->model->names, spec, shape);
    void *const destination =
        destinations && !spec->order.count && !are_placed ? destinations[n] : NULL;
    slot *const own = new_tensor(
        place->model, (rushlight_tensor){destination, shape, spec->shape.count, spec->dtype});
    if (!(place->tensors[signature->inputs.count + n] = own)) return 0;
    own->layout = spec;
    if (!are_placed)
      place->context.outputs[n] = own->tensor.data;
    else if (own->bytes)
      memcpy(own->tensor.data, place->context.outputs[n], (size_t)own->bytes);
  }
  return 1;
}

/* A tensor whose shape is listed in the order of its memory. */
static slot *borrow_ordered(rushlight_model *model, rushlight_tensor given, const rl_spec *spec,
                            int is_writable) {
  int64_t shape[RL_MOST_RANK];
  const int fits = given.rank == spec->shape.count;
  for (int32_t depth = 0; fits && depth < given.rank; depth++)
    shape[axis_at(spec, depth)] = given.shape[depth];
  if (fits) given.shape = shape;
  slot *const own = new_tensor(model, given);
  if (!own) return NULL;
  own->layout = fits ? spec : NULL;
  own->is_writable = is_writable;
  return own;
}

static rl_value *push_ordered(workplace *place, const rushlight_tensor *inputs, int may_write) {
  const rl_signature *const signature = &place->region->handle->signature;
  const int64_t room =
      count_tensors(signature) + signature->symbols.count + signature->discovered.count;
  rl_value *const values =
      room_in(place->model, &place->operands, room * (int64_t)sizeof(rl_value));
  for (int32_t n = 0; values && n < signature->inputs.count; n++) {
    slot *const own = borrow_ordered(place->model, inputs[n], &signature->inputs.at[n], may_write);
    if (!own) return NULL;
    values[n] = in_slot(own);
  }
  return values;
}

SELDOM static int refuse_result(const workplace *place, const slot *made, const rl_spec *spec,
                                const int64_t *shape) {
  return fail(&place->model->outcome, RUSHLIGHT_FAILED_CHECK,
              "%s gave %s, where it gave %s at compile time.",
              spell_kernel(place->region->handle).text, spell_slot(made).text,
              spell_form(spec->dtype, shape, spec->shape.count).text);
}

/* An rl_operator, for an object that has no code of its own: so it alone falls back. */
static int32_t run_as_object(void *state, const rl_tensor *given) {
  workplace *const place = state;
  rushlight_model *const model = place->model;
  const rl_signature *const signature = &place->region->handle->signature;
  const rushlight_tensor *const tensors = (const rushlight_tensor *)given,
                                *output = tensors + signature->inputs.count;
  rl_value *const values = push_ordered(place, tensors, 0);
  if (!values) return RL_UNMET;
  for (int32_t n = 0; n < signature->symbols.count; n++)
    values[signature->inputs.count + n] =
        integer(*(const int64_t *)tensors[count_tensors(signature) + n].data);
  if (!call_region(model, place->region - model->bound->regions, values, NULL)) return RL_UNMET;
  for (int32_t n = 0; n < signature->outputs.count; n++, output++) {
    const rl_spec *const spec = &signature->outputs.at[n];
    int64_t shape[RL_MOST_RANK];
    for (int32_t depth = 0; depth < spec->shape.count; depth++)
      shape[axis_at(spec, depth)] = output->shape[depth];
    slot *const made = as_tensor(model, values[n], spec);
    if (!has_form(made, spec->dtype, shape, spec->shape.count))
      return refuse_result(place, made, spec, shape), RL_UNMET;
    copy_out(made, output->data, spec);
    release_slot(model, made);
  }
  release(model, values, signature->outputs.count);
  return RL_OK;
}

static int32_t decline(void *state, const rl_tensor *tensors) {
  return (void)state, (void)tensors, RL_DECLINED;
}

static int32_t is_cancelled(rl_context *context) {
  return must_stop(((workplace *)context->host)->model);
}

/* An object that is neither custom nor a delegate's runs on its host's fallback, or the core's. */
static void lend_objects(workplace *place, const rl_region_call *loans) {
  const rl_indices objects = place->region->handle->objects;
  for (int32_t n = 0; n < objects.count; n++) {
    workplace *const object = place->model->workplaces[objects.at[n]];
    const region *const own = object->region;
    rl_external *const to = &place->externals[n];
    *to = loans && loans->externals && loans->externals[n].run
              ? loans->externals[n]
              : (rl_external){run_as_object, object, run_as_object, object};
    if (own->object.run) {
      *to = (rl_external){(rl_operator)own->object.run, own->object.state, decline, NULL};
      count_call(place->model, RL_CUSTOM_LOANS + (int32_t)place->region->tier);
    } else if (own->delegate && own->delegate->lend) {
      to->run = own->delegate->lend(place, own);
      to->state = object;
      count_call(place->model, RL_XNNPACK_LOANS + (int32_t)place->region->tier);
    }
  }
}

static void ready_context(workplace *place) {
  rushlight_model *const model = place->model;
  const rl_region_call *const loans = model->depth == 1 ? model->loans : NULL;
  place->context.pool = model->pool;
  place->context.parallel_for = rl_pool_parallel_for;
  place->context.observe = model->profiler.observe;
  place->context.seed = model->seed;
  lend_objects(place, loans);
}

SELDOM static int explain_code(const workplace *place, int32_t code) {
  const rl_handle *const handle = place->region->handle;
  outcome *const result = &place->model->outcome;
  if (code == RL_OUT_OF_MEMORY) return run_out_of_memory(result);
  if (code == RL_CANCELLED) return fail_plainly(result, RUSHLIGHT_CANCELLED);
  if (is_between(code, 1, handle->failures.count))
    return fail_check(result, handle->failures.at[code - 1]->text, place->context.details);
  return fail(result, RUSHLIGHT_FAILED_CHECK, "The kernel %s failed with code %d.",
              spell_kernel(handle).text, code);
}

static int run_object(workplace *place) {
  const region *const own = place->region;
  const rl_signature *const signature = &own->handle->signature;
  int64_t *const symbols = lay_out_object(place->model, &place->arguments, signature);
  if (!symbols) return 0;
  rl_tensor *const tensors = place->arguments.block.data;
  memcpy(symbols, place->context.sizes, (size_t)signature->symbols.count * sizeof *symbols);
  shape_object(&place->model->names, signature, tensors, symbols);
  for (int64_t n = 0; n < count_tensors(signature); n++)
    tensors[n].data = place->tensors[n]->tensor.data;
  for (int64_t n = signature->inputs.count; n < count_tensors(signature); n++)
    memset(tensors[n].data, 0, (size_t)place->tensors[n]->bytes);
  const int32_t code = own->object.run(own->object.state, (const rushlight_tensor *)tensors);
  return !code || fail(&place->model->outcome, RUSHLIGHT_FAILED_CHECK, "%s failed with code %d.",
                       own->maker->name, code);
}

static uint64_t hash_sizes(const workplace *place) {
  uint64_t hash = 0;
  for (int32_t n = 0; n < place->region->handle->signature.symbols.count; n++)
    hash = (hash + (uint64_t)place->context.sizes[n]) * RL_HASH_STEP;
  return hash;
}

/* On the region's kernel or its steps. */
static int run_on_cpu(workplace *place) {
  const region *const own = place->region;
  ready_context(place);
  place->has_timings = 1;
  const uint64_t before = place->context.seed;
  const int may_share = place->context.pool && !place->context.observe;
  const int is_alone = may_share && goes_alone(&place->sharing, hash_sizes(place));
  const int64_t start = may_share ? rl_nanoseconds() : 0;
  if (is_alone) place->context.pool = NULL;
  const int32_t code = own->tier == RL_NATIVE ? own->kernel(&place->context)
                       : run_steps(place)     ? RL_OK
                                              : RL_MALFORMED;
  if (may_share) learn_from_call(&place->sharing, is_alone, rl_nanoseconds() - start);
  place->model->seed ^= before ^ place->context.seed; /* its objects may have drawn too */
  return !code || explain_code(place, code);
}

/* A host that interprets takes that status for a sign to run the region's bytecode. */
SELDOM static int lack_steps(const workplace *place) {
  return fail(&place->model->outcome, RUSHLIGHT_MISSING_OPERATOR,
              "The %s backend cannot take this call of %s, which has no steps to run instead. Give "
              "the file steps with `rushlight upgrade`.",
              place->region->delegate->name, spell_kernel(place->region->handle).text);
}

/* For a delegate that cannot go on. It says whether the steps may take over. */
SELDOM static int warn_in_run(const workplace *place, const char *reason) {
  rushlight_model *const model = place->model;
  const binding *const bound = model->bound;
  const int is_refused =
      bound->options.strict ||
      (bound->hear_fallback && bound->hear_fallback(place->region->delegate->name, reason));
  tell_of_fallback(is_refused ? &model->outcome : &model->warning, &model->file->program,
                   place->region, reason, is_refused);
  if (!is_refused) atomic_store(&model->has_warning, 1);
  return !is_refused;
}

static void note_tier(rushlight_model *model, rl_tier tier) {
  mark_tier(model, tier);
  count_call(model, (int32_t)tier);
}

static int run_tier(workplace *place) {
  const region *const own = place->region;
  if (own->delegate) {
    ready_context(place);
    const int32_t code = own->delegate->run(place);
    if (code != RL_DECLINED && code != RL_RAN_STEPS)
      return note_tier(place->model, own->tier), !code || explain_code(place, code);
    count_call(place->model, RL_DECLINES + (int32_t)own->tier);
    if (code == RL_RAN_STEPS) return note_tier(place->model, RL_PORTABLE), 1;
    if (!has_steps(own)) return lack_steps(place);
  }
  note_tier(place->model, own->delegate ? RL_PORTABLE : own->tier);
  return own->tier == RL_CUSTOM ? run_object(place) : run_on_cpu(place);
}

static int run_profiled(workplace *place) {
  if (!place->model->profiler.observe) return run_tier(place);
  const int64_t start = rl_nanoseconds();
  place->has_timings = 0;
  if (!run_tier(place)) return 0;
  if (!place->has_timings) report_whole(place, start);
  return 1;
}

static void replace_operands(workplace *place, rl_value *operands) {
  rushlight_model *const model = place->model;
  const rl_signature *const signature = &place->region->handle->signature;
  for (int32_t n = 0; n < signature->inputs.count; n++) {
    if (signature->inputs.at[n].is_mutated && operands[n].kind == RL_SLOT)
      copy_out(place->tensors[n], operands[n].slot->tensor.data, operands[n].slot->layout);
    release_slot(model, place->tensors[n]);
  }
  release(model, operands, signature->inputs.count);
  for (int32_t n = 0; n < signature->outputs.count; n++)
    *operands++ =
        as_value(model, place->tensors[signature->inputs.count + n], &signature->outputs.at[n]);
  for (int32_t n = 0; n < signature->discovered.count; n++)
    *operands++ = integer(place->context.sizes[signature->symbols.count + n]);
}

static int run_region(workplace *place, rl_value *operands, void *const *destinations) {
  rushlight_model *const model = place->model;
  const rl_signature *const signature = &place->region->handle->signature;
  model->names.allowance = MOST_FORMULA_WORK;
  if (!take_symbols(place, operands + signature->inputs.count) || !take_inputs(place, operands) ||
      !make_outputs(place, destinations, 0) || !run_profiled(place))
    return 0;
  if (signature->placed_count) {
    set_all_symbols(&model->names, signature, place->context.sizes);
    if (!make_outputs(place, NULL, 1)) return 0;
  }
  replace_operands(place, operands);
  return 1;
}

/* The results replace the operands. `destinations`, if given, may have memory for each output. */
static int call_region(rushlight_model *model, int64_t function, rl_value *operands,
                       void *const *destinations) {
  workplace *const place = model->workplaces[function];
  const region *const own = place->region;
  if (model->depth == DEEPEST_REGION)
    return fail(&model->outcome, RUSHLIGHT_FAILED_CHECK,
                "The model's regions nest too deeply. Compile it again.");
  if (own->tier == RL_BYTECODE && (!own->code || model->bound->missing.text[0]))
    return fail_plainly(&model->outcome, RUSHLIGHT_MISSING_OPERATOR);
  model->depth++;
  place->is_running = 1;
  const int is_done = own->tier == RL_BYTECODE
                          ? run_bytecode(model, own->code, &place->frame, operands)
                          : run_region(place, operands, destinations);
  place->is_running = 0;
  model->depth--;
  return is_done;
}
