/* The stack machine that runs a step function, and the call round it. */

static rl_value integer(int64_t number) { return (rl_value){.kind = RL_INTEGER, .integer = number}; }

static rl_value buffer_value(const rl_buffer *buffer) { return (rl_value){.kind = RL_BUFFER, .buffer = buffer}; }

/* The machine has put the number of the instruction's own block in the result. */
static int32_t step_allocate(rl_call *call, const void *given, rl_value *result) {
  const rl_allocate_arguments *const a = given;
  const int32_t block = (int32_t)result->integer;
  *result = buffer_value(&call->blocks[block]);
  return reserve(call, block, a->bytes.integer, &call->blocks[block]);
}

static int32_t step_draw_seed(rl_call *call, const void *given, rl_value *result) {
  *result = integer((int64_t)(call->context->seed = rl_hash(call->context->seed, UINT64_MAX)));
  return RL_OK;
}

static rl_step *const STEPS[] = {RL_STEP_FUNCTIONS};

static int is_of_kind(const rl_value *value, int32_t kind) {
  if (value->kind == kind) return 1;
  if (kind == RL_OPTIONAL_ROUTINE) return value->kind == RL_ROUTINE || value->kind == RL_NOTHING;
  return kind == RL_BUFFERS && value->kind == RL_INTEGERS && value->count == 0;
}

static void tell_observer(const rl_call *call, const rl_function *function, int32_t position) {
  const rl_region *const region = call->steps->region;
  char label[256] = "portable ";
  const uint32_t origin = function->origins ? function->origins[position] : UINT32_MAX;
  if (origin >= region->term_count || region->terms[origin].kind != RL_TERM_TEXT) return;
  const rl_term *const text = &region->terms[origin];
  const size_t start = strlen(label);
  memcpy(label + start, region->text + text->value, (size_t)rl_min(text->count, (int64_t)(sizeof label - 1 - start)));
  if (text->count) call->context->observe(label, call->flops, call->traffic);
}

/* Its arguments are on top of the stack, and are replaced by its result. */
static int32_t run_operator(rl_call *call, const rl_order *order, rl_value *arguments) {
  if (order->x < RL_SIZE_OPERATION_COUNT) {
    const int fits = arguments[0].kind == RL_INTEGER && arguments[1].kind == RL_INTEGER &&
                     calculate(order->x, arguments[0].integer, arguments[1].integer, &arguments[0].integer);
    return fits ? RL_OK : fail(call, RL_OUT_OF_MEMORY);
  }
  const rl_operator_spec *const spec = &RL_OPERATORS[order->x];
  for (int32_t n = 0; n < spec->argument_count; n++)
    if (!is_of_kind(&arguments[n], spec->kinds[n])) return fail(call, RL_MALFORMED);
  rl_value result = integer(order->list);
  call->flops = call->traffic = 0;
  const int32_t status = STEPS[order->x - RL_SIZE_OPERATION_COUNT](call, arguments, &result);
  arguments[0] = result;
  return status;
}

static int make_list(rl_value *items, rl_value *given, int32_t count) {
  const int32_t kind = count ? given[0].kind : RL_INTEGER;
  /* An earlier list still points here, and expects its own kind of item. */
  if ((kind != RL_INTEGER && kind != RL_BUFFER) || (count && items[0].kind && items[0].kind != kind)) return 0;
  for (int32_t n = 0; n < count; n++) {
    if (given[n].kind != kind) return 0;
    items[n] = given[n];
  }
  given[0] = (rl_value){.kind = kind == RL_BUFFER ? RL_BUFFERS : RL_INTEGERS, .count = count, .items = items};
  return 1;
}

/* LOOP's work on the stack. Gives -1 for values of the wrong kind, or else whether it goes on. */
static int start_trip(rl_value *state, int32_t carried) {
  if (state[0].kind != RL_INTEGER || state[1].kind != RL_INTEGER || state[2].kind != RL_INTEGER) return -1;
  if (state[0].integer < state[1].integer && state[2].integer) return state[2].integer = state[0].integer++, 1;
  memmove(state, state + 3, (size_t)carried * sizeof *state);
  return 0;
}

/* Its arguments begin at `base`, and so will its results. Preparing has checked every operand. */
static int32_t run_function(rl_call *call, int32_t index, rl_value *const base, int32_t depth) {
  const rl_prepared *const own = &call->steps->functions[index];
  const rl_value *const ceiling = call->stack + call->steps->stack_depth;
  rl_value *const registers = call->values + own->registers, *top = base + own->function->argument_count;
  int32_t position = 0, status = depth > RL_MOST_CALL_DEPTH ? RL_MALFORMED : RL_OK;
  for (const rl_order *order = own->orders; status == RL_OK; order = &own->orders[++position]) {
    const int32_t x = order->x, n = order->n;
    if (order->pops > top - base || order->pushes >= ceiling - top) break;
    rl_value *const operands = top - order->pops;
    top = operands + order->pushes;
    int jumps = 0;
    switch (order->opcode) {
      case RL_CODE_LOAD:
      case RL_CODE_MOVE: *operands = registers[x]; continue;
      case RL_CODE_LOADC: *operands = own->constants[x]; continue;
      case RL_CODE_STORE:
      case RL_CODE_STOREN: memcpy(registers + x, operands, (size_t)order->pops * sizeof *operands); continue;
      case RL_CODE_OP:
        status = run_operator(call, order, operands);
        if (call->context->observe && !status && x >= RL_SIZE_OPERATION_COUNT) tell_observer(call, own->function, position);
        continue;
      case RL_CODE_LIST_CONSTRUCT:
        if (!make_list(call->values + order->list, operands, n)) status = RL_MALFORMED;
        continue;
      case RL_CODE_LIST_UNPACK:
        if ((operands->kind != RL_INTEGERS && operands->kind != RL_BUFFERS) || operands->count != x) status = RL_MALFORMED;
        else if (x) memcpy(operands, operands->items, (size_t)x * sizeof *operands);
        continue;
      case RL_CODE_RET:
        if (operands == base) return RL_OK;
        status = RL_MALFORMED;
        continue;
      case RL_CODE_CALL: status = run_function(call, x, operands, depth + 1); break;
      case RL_CODE_JMP: jumps = 1; break;
      case RL_CODE_JF: jumps = operands->kind == RL_INTEGER ? !operands->integer : -1; break;
      case RL_CODE_LOOP:
        jumps = start_trip(operands, n - 2);
        if (jumps >= 0 && (jumps = !jumps)) top -= 3;
        break;
      default: continue;
    }
    if (jumps < 0) status = RL_MALFORMED;
    if (jumps > 0) position += x - 1;
    if (!goes_on(call->workers, RL_AREA)) status = call->status;
  }
  const int is_in_code = status == RL_OK || status == RL_MALFORMED || status == RL_OUT_OF_RANGE;
  status = fail(call, status ? status : RL_MALFORMED);
  if (is_in_code) call->context->details[0] = index, call->context->details[1] = rl_max(position - 1, 0);
  return status;
}

/* Blocks only grow, so calls of different shapes could together keep more than any of them may. */
static void release_excess(const rl_steps *steps, rl_context *context) {
  int64_t kept = 0;
  for (int32_t block = 0; block < steps->block_count; block++) kept += context->blocks[block].capacity;
  for (int32_t block = 0; kept > context->memory_limit && block < steps->block_count; block++)
    if (context->reserve(context, block, 0) == RL_OK) context->blocks[block].capacity = 0;
}

static void *carve(char **memory, int64_t count, size_t size) {
  return (*memory += count * (int64_t)size) - count * (int64_t)size;
}

/* Gives the buffers for the signature's tensors, or null. */
static rl_buffer *lay_out_frame(rl_call *call) {
  const rl_steps *const steps = call->steps;
  const int64_t tensors = (int64_t)steps->region->signature->input_count + steps->region->signature->output_count;
  const int64_t worker_bytes = (int64_t)sizeof(rl_worker) + steps->longest_routine * (int64_t)sizeof(rl_view);
  const int64_t bytes = call->threads * worker_bytes + (int64_t)_Alignof(rl_worker) +
                        (steps->value_count + steps->stack_depth) * (int64_t)sizeof(rl_value) +
                        (steps->block_count + tensors) * (int64_t)sizeof(rl_buffer);
  rl_buffer frame = {0}, routines = {0};
  if (reserve(call, RL_FRAME_BLOCK, bytes, &frame) ||
      reserve(call, RL_ROUTINE_BLOCK, call->threads * steps->routine_bytes, &routines))
    return NULL;
  char *memory = frame.data;
  call->values = carve(&memory, steps->value_count, sizeof(rl_value));
  call->stack = carve(&memory, steps->stack_depth, sizeof(rl_value));
  call->blocks = carve(&memory, steps->block_count + tensors, sizeof(rl_buffer));
  memset(call->blocks, 0, (size_t)(steps->block_count + tensors) * sizeof(rl_buffer));
  memory += -(uintptr_t)memory & (_Alignof(rl_worker) - 1);
  call->workers = carve(&memory, call->threads, sizeof(rl_worker));
  for (int64_t rank = 0; rank < call->threads; rank++) {
    rl_worker *const worker = &call->workers[rank];
    worker->call = call, worker->fuel = FUEL, worker->memory = routines.data + rank * steps->routine_bytes;
    worker->views = carve(&memory, steps->longest_routine, sizeof(rl_view));
  }
  return call->blocks + steps->block_count;
}

/* Outputs are zeroed, as the host's memory may hold anything. */
static int32_t push_arguments(rl_call *call, rl_buffer *buffers) {
  const rl_signature *const signature = call->steps->region->signature;
  const scope known = scope_of_call(call, signature->symbol_count);
  const rl_context *const context = call->context;
  rl_value *input = call->stack, *output = input + signature->input_count + signature->symbol_count;
  for (uint32_t n = 0; n < signature->symbol_count; n++) input[signature->input_count + n] = integer(context->sizes[n]);
  for (uint32_t n = 0; n < signature->input_count + signature->output_count; n++) {
    const rl_tensor_spec *const spec = &signature->tensors[n];
    if (spec->is_placed) continue;
    const int64_t bytes = bytes_of(&known, spec, NULL);
    const int is_input = n < signature->input_count;
    if (bytes < 0) return fail(call, RL_OUT_OF_MEMORY);
    if (!is_input && count_memory(call, bytes)) return call->status;
    char *const data = is_input ? context->inputs[n] : context->outputs[n - signature->input_count];
    if (!is_input && bytes) memset(data, 0, (size_t)bytes);
    buffers[n] = (rl_buffer){data, bytes, !is_input || spec->is_written};
    *(is_input ? input++ : output++) = buffer_value(&buffers[n]);
  }
  return RL_OK;
}

static int32_t take_results(rl_call *call) {
  const rl_signature *const signature = call->steps->region->signature;
  const scope known = scope_of_call(call, (int64_t)signature->symbol_count + signature->discovered_count);
  const rl_value *placed = call->stack;
  const rl_value *const found = placed + call->steps->region->functions->result_count - signature->discovered_count;
  for (uint32_t n = 0; n < signature->discovered_count; n++) {
    if (found[n].kind != RL_INTEGER) return fail(call, RL_MALFORMED);
    call->context->sizes[signature->symbol_count + n] = found[n].integer;
  }
  for (uint32_t n = 0; n < signature->output_count; n++) {
    const rl_tensor_spec *const spec = &signature->tensors[signature->input_count + n];
    if (!spec->is_placed) continue;
    const int64_t bytes = bytes_of(&known, spec, NULL);
    if (placed->kind != RL_BUFFER || !is_between(bytes, 0, placed->buffer->bytes)) return fail(call, RL_OUT_OF_RANGE);
    if (count_memory(call, bytes)) return call->status;
    call->context->outputs[n] = placed++->buffer->data;
  }
  return RL_OK;
}

RL_EXPORT int32_t rl_steps_run(const rl_steps *steps, rl_context *context) {
  if (context->abi_version != RL_ABI_VERSION) return RL_WRONG_ABI;
  rl_call call = {.steps = steps, .level = steps->level, .context = context, .threads = rl_pool_threads(context->pool)};
  release_excess(steps, context);
  rl_buffer *const buffers = lay_out_frame(&call);
  if (!buffers || push_arguments(&call, buffers)) return call.status;
  if (context->observe) context->observe(NULL, 0, 0);
  return run_function(&call, 0, call.stack, 0) ? call.status : take_results(&call);
}

RL_EXPORT void *rl_steps_create_pool(int32_t threads) { return rl_pool_create(threads); }
RL_EXPORT void rl_steps_destroy_pool(void *pool) { rl_pool_destroy(pool); }
