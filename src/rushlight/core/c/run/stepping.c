/* Runs a region's step function. The interpreter does the steps that concern its own memory. */

typedef struct stepping {
  machine machine;
  workplace *place;
  rl_call call;
  rl_buffer *allocations; /* one for each block, and then the inputs and the outputs */
  int64_t unwiped;        /* how many outputs may still hold anything */
} stepping;

static rl_value buffer_value(const rl_buffer *buffer) {
  return (rl_value){.kind = RL_BUFFER, .buffer = buffer};
}

static int is_of_kind(rl_value value, int32_t kind) {
  if (value.kind == kind) return 1;
  if (kind == RL_OPTIONAL_ROUTINE) return value.kind == RL_ROUTINE || value.kind == RL_NOTHING;
  return kind == RL_BUFFERS && value.kind == RL_INTEGERS && value.count == 0;
}

/* Earlier values of this instruction point to the same buffer, and so follow it if it moves. */
static int32_t allocate(stepping *own, int32_t number, int64_t bytes) {
  rl_context *const context = own->call.context;
  const int32_t block = RL_STEP_BLOCKS + number;
  if (!is_between(bytes, 1, context->blocks[block].capacity) && reserve(context, block, bytes))
    return RL_OUT_OF_MEMORY;
  own->allocations[number] = (rl_buffer){context->blocks[block].data, bytes, 1};
  own->call.result = buffer_value(&own->allocations[number]);
  own->machine.fuel -= bytes / 1024;
  return RL_OK;
}

/* A host has prepared the object for the region's own values of the symbols that they share. */
static int agrees_with_region(const stepping *own, const rl_signature *object,
                              const int64_t *values) {
  scope *const names = &own->machine.model->names;
  set_symbols(names, &own->place->region->handle->signature, own->call.context->sizes);
  EACH (symbol, object->symbols) {
    const evaluation shared = evaluate(names, symbol->name);
    if (!shared.flaws && shared.value != values[symbol - object->symbols.at]) return 0;
  }
  return 1;
}

static const rl_spec *spec_at(const rl_signature *signature, int64_t n) {
  return n < signature->inputs.count ? &signature->inputs.at[n]
                                     : &signature->outputs.at[n - signature->inputs.count];
}

static int64_t count_tensors(const rl_signature *signature) {
  return (int64_t)signature->inputs.count + signature->outputs.count;
}

/* What an rl_operator takes, but for the data: the tensors in their own orders, and then the
 * symbols. Gives where to put the symbols' values, after which `shape_object` fills in the rest. */
static int64_t *lay_out_object(rushlight_model *model, own_block *memory,
                               const rl_signature *signature) {
  const int64_t tensors = count_tensors(signature) + signature->symbols.count;
  int64_t numbers = signature->symbols.count;
  for (int64_t n = 0; n < count_tensors(signature); n++)
    numbers += spec_at(signature, n)->shape.count;
  const int64_t head = tensors * (int64_t)sizeof(rl_tensor);
  char *const block = room_in(model, memory, head + numbers * (int64_t)sizeof(int64_t));
  return block ? (int64_t *)(block + head) : NULL;
}

static void shape_object(scope *names, const rl_signature *signature, rl_tensor *tensors,
                         int64_t *numbers) {
  names->allowance = MOST_FORMULA_WORK;
  set_symbols(names, signature, numbers);
  for (int32_t n = 0; n < signature->symbols.count; n++)
    tensors[count_tensors(signature) + n] = (rl_tensor){numbers++, NULL, 0, RL_INT64};
  for (int64_t n = 0; n < count_tensors(signature); n++) {
    const rl_spec *const spec = spec_at(signature, n);
    int64_t shape[RL_MOST_RANK];
    measure(names, spec, shape);
    tensors[n] = (rl_tensor){NULL, numbers, spec->shape.count, spec->dtype};
    for (int32_t depth = 0; depth < spec->shape.count; depth++)
      *numbers++ = shape[axis_at(spec, depth)];
  }
}

static int32_t call_object(stepping *own, const rl_call_object_arguments *a) {
  rushlight_model *const model = own->machine.model;
  const rl_indices objects = own->place->region->handle->objects;
  if (!is_below(a->number.integer, objects.count)) return RL_MALFORMED;
  const rl_signature *const signature =
      &model->bound->regions[objects.at[a->number.integer]].handle->signature;
  if (a->buffers.count != count_tensors(signature) || a->sizes.count != signature->symbols.count)
    return RL_MALFORMED;
  int64_t *const symbols = lay_out_object(model, &own->place->arguments, signature);
  if (!symbols) return RL_OUT_OF_MEMORY;
  for (int32_t n = 0; n < a->sizes.count; n++) symbols[n] = a->sizes.items[n].integer;
  if (!agrees_with_region(own, signature, symbols)) return RL_MALFORMED;
  rl_tensor *const tensors = own->place->arguments.block.data;
  shape_object(&model->names, signature, tensors, symbols);
  for (int32_t n = 0; n < a->buffers.count; n++) {
    const rl_buffer *const buffer = a->buffers.items[n].buffer;
    const int64_t bytes = bytes_of(tensors[n].shape, tensors[n].rank, tensors[n].dtype);
    if (!is_between(bytes, 0, buffer->bytes - RL_OVER_READ_BYTES) || !buffer->is_writable ||
        (uintptr_t)buffer->data % (uintptr_t)rl_min(size_of(tensors[n].dtype), 8))
      return RL_OUT_OF_RANGE;
    tensors[n].data = buffer->data;
    own->call.traffic += bytes;
  }
  const rl_external *const object = &own->call.context->externals[a->number.integer];
  int32_t status = object->run(object->state, tensors);
  if (status == RL_DECLINED) status = object->fallback(object->fallback_state, tensors);
  own->machine.fuel = -1; /* there is no telling how long it took */
  own->call.context->details[0] = status;
  own->call.context->details[1] = 0;
  return status ? RL_UNMET : RL_OK;
}

SELDOM static void tell_observer(const rl_call *call, const char *origin) {
  phrase label = {0};
  append(&label, "portable %.200s%s", origin, call->method ? call->method : "");
  if (*origin) call->context->observe(label.text, call->flops, call->traffic);
}

/* An output is zeroed before any step can read it, and at the latest when the steps end. */
static void wipe(stepping *own, const rl_buffer *buffer, int64_t filled_bytes) {
  if (!buffer->is_unwiped) return;
  if (buffer->bytes != filled_bytes) memset(buffer->data, 0, (size_t)buffer->bytes);
  own->allocations[buffer - own->allocations].is_unwiped = 0;
  own->unwiped--;
}

static void wipe_value(stepping *own, rl_value value) {
  if (value.kind == RL_BUFFER) wipe(own, value.buffer, 0);
  for (int32_t n = 0; value.kind == RL_BUFFERS && n < value.count; n++)
    wipe(own, value.items[n].buffer, 0);
}

/* A running extreme fails or fills its results, and zeroing them would take as long as it does. */
static void wipe_operands(stepping *own, int32_t step, const rl_value *operands) {
  if (step == RL_STEP_RUNNING_EXTREME) {
    const rl_running_extreme_arguments *const a = (const rl_running_extreme_arguments *)operands;
    const int64_t count = times(a->rows.integer, a->length.integer);
    wipe_value(own, a->values);
    wipe(own, a->extremes.buffer, times(count, size_of(a->dtype.integer)));
    wipe(own, a->positions.buffer, times(count, sizeof(int64_t)));
  }
  for (int32_t n = 0; n < RL_OPERATORS[step].argument_count; n++) wipe_value(own, operands[n]);
}

static int take_step(machine *runner, site at, rl_value *operands) {
  stepping *const own = (stepping *)runner;
  rl_call *const call = &own->call;
  outcome *const result = &runner->model->outcome;
  const int32_t step = at.order->operation;
  const rl_operator_spec *const spec = &RL_OPERATORS[step];
  for (int32_t n = 0; n < spec->argument_count; n++)
    if (!is_of_kind(operands[n], spec->kinds[n])) return 0;
  if (step < RL_SIZE_OPERATOR_COUNT) {
    /* An empty tensor can make a divisor zero, and then the result is unused. */
    const int32_t flaws =
        calculate(step, operands[0].integer, operands[1].integer, &operands[0].integer);
    return flaws != IS_TOO_LARGE || run_out_of_memory(result);
  }
  if (own->unwiped) wipe_operands(own, step, operands);
  /* Steps that are held back point into buffers, which must not move. */
  if (call->band_steps && (step == RL_STEP_ALLOCATE || step == RL_STEP_CALL_OBJECT)) return 0;
  if (!call->held_steps) call->flops = call->traffic = 0;
  call->method = NULL;
  const int32_t status =
      step == RL_STEP_ALLOCATE ? allocate(own, at.first_block + at.order->block, operands->integer)
      : step == RL_STEP_CALL_OBJECT ? call_object(own, (const rl_call_object_arguments *)operands)
                                    : rl_take_step(call, step, operands);
  const rl_value *const last = &operands[rl_max(spec->argument_count - 1, 0)];
  if (status == RL_UNMET && last->kind == RL_TEXT)
    return fail_check(result, last->term->text, call->context->details);
  if (status == RL_OUT_OF_MEMORY) return run_out_of_memory(result);
  if (status == RL_CANCELLED) return fail_plainly(result, RUSHLIGHT_CANCELLED);
  if (status) return 0;
  if (spec->result_count) operands[0] = call->result;
  if (call->context->observe && !call->held_steps) tell_observer(call, origin_of(at));
  return 1;
}

static void push_arguments(stepping *own, rl_buffer *buffers, rl_value *stack) {
  const workplace *const place = own->place;
  const rl_signature *const signature = &place->region->handle->signature;
  for (int32_t n = 0; n < signature->inputs.count; n++, buffers++) {
    *buffers = (rl_buffer){place->context.inputs[n], place->tensors[n]->bytes,
                           (int16_t)signature->inputs.at[n].is_mutated};
    *stack++ = buffer_value(buffers);
  }
  for (int32_t n = 0; n < signature->symbols.count; n++)
    *stack++ = integer(place->context.sizes[n]);
  for (int32_t n = 0; n < signature->outputs.count; n++, buffers++) {
    *buffers = (rl_buffer){0};
    if (signature->outputs.at[n].is_placed) continue;
    *buffers = (rl_buffer){place->context.outputs[n],
                           place->tensors[signature->inputs.count + n]->bytes, 1};
    own->unwiped += buffers->is_unwiped = (int16_t)(buffers->bytes > 0);
    *stack++ = buffer_value(buffers);
  }
}

static void set_all_symbols(scope *names, const rl_signature *signature, const int64_t *values) {
  set_symbols(names, signature, values);
  values += signature->symbols.count;
  EACH (name, signature->discovered) set_symbol(names, *name, *values++);
}

/* The results are the placed outputs, and then the discovered symbols. */
static int take_results(workplace *place, const rl_value *results) {
  const rl_signature *const signature = &place->region->handle->signature;
  const rl_value *const found = results + signature->placed_count;
  if (!are_integers(found, signature->discovered.count)) return 0;
  for (int32_t n = 0; n < signature->discovered.count; n++)
    place->context.sizes[signature->symbols.count + n] = found[n].integer;
  set_all_symbols(&place->model->names, signature, place->context.sizes);
  EACH (spec, signature->outputs) {
    int64_t shape[RL_MOST_RANK];
    if (!spec->is_placed) continue;
    if (results->kind != RL_BUFFER ||
        !is_between(measure(&place->model->names, spec, shape), 0, results->buffer->bytes))
      return 0;
    place->context.outputs[spec - signature->outputs.at] = results++->buffer->data;
  }
  return 1;
}

/* As a kernel would. */
static int run_steps(workplace *place) {
  rushlight_model *const model = place->model;
  const prepared *const code = place->region->code;
  const int64_t buffer_count = code->block_count + count_tensors(&place->region->handle->signature);
  rl_value *const frame =
      new_frame(model, &place->frame, code, buffer_count * (int64_t)sizeof(rl_buffer));
  if (!frame) return 0;
  rl_value *const stack = frame + code->frame_values;
  stepping own = {
      .machine = {model, model->bound->code[STEPS], take_step, FUEL},
      .place = place,
      .call = {.level = model->bound->level,
               .context = &place->context,
               .threads = place->context.threads},
      .allocations = (rl_buffer *)(stack + code->stack_depth + 1),
  };
  if (rl_begin_steps(&own.call, code->needs)) return run_out_of_memory(&model->outcome);
  push_arguments(&own, own.allocations + code->block_count, stack);
  if (place->context.observe) place->context.observe(NULL, 0, 0);
  if (!interpret(&own.machine, code, frame, 0, stack)) return 0;
  for (int64_t n = code->block_count; own.unwiped; n++) wipe(&own, &own.allocations[n], 0);
  return (!own.call.band_steps && take_results(place, stack)) || stop_at(model, end_of(code));
}
