/* The stack machine that runs a step function, and the call round it. */

static rl_value integer(int64_t number) {
  return (rl_value){.kind = RL_INTEGER, .integer = number};
}

static rl_value buffer_value(const rl_buffer *buffer) {
  return (rl_value){.kind = RL_BUFFER, .buffer = buffer};
}

/* Each such instruction has a block of its own. */
static int32_t step_allocate(rl_call *call, const void *given) {
  const rl_allocate_arguments *const a = given;
  const int32_t block = call->order->list;
  call->result = buffer_value(&call->blocks[block]);
  return own_block(call, block, a->bytes.integer) ? RL_OK : call->status;
}

static int32_t step_draw_seed(rl_call *call, const void *given) {
  (void)given;
  call->context->seed = rl_hash(call->context->seed, UINT64_MAX);
  call->result = integer((int64_t)call->context->seed);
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
  const uint32_t origin = function->origins ? function->origins[position] : UINT32_MAX;
  if (origin >= region->term_count) return;
  const rl_term *const text = &region->terms[origin];
  if (text->kind != RL_TERM_TEXT || !text->count) return;
  char label[256] = "portable ";
  const char *const method = call->method ? call->method : "";
  const size_t room = sizeof label - 1 - strlen(label) - strlen(method);
  memcpy(label + strlen(label), region->text + text->value, (size_t)rl_min(text->count, room));
  memcpy(label + strlen(label), method, strlen(method));
  call->context->observe(label, call->flops, call->traffic);
}

/* In these two, the arguments are on top of the stack, and are replaced by the result. */

static int32_t run_size_operation(int32_t operation, rl_value *arguments) {
  if (arguments[0].kind != RL_INTEGER || arguments[1].kind != RL_INTEGER) return RL_MALFORMED;
  int64_t *const left = &arguments[0].integer;
  return calculate(operation, *left, arguments[1].integer, left) ? RL_OK : RL_OUT_OF_MEMORY;
}

static int32_t run_step(rl_call *call, const rl_order *order, rl_value *arguments) {
  const rl_operator_spec *const spec = &RL_OPERATORS[order->x];
  for (int32_t n = 0; n < spec->argument_count; n++)
    if (!is_of_kind(&arguments[n], spec->kinds[n])) return RL_MALFORMED;
  if (!goes_on(call->workers, STEP_WORK)) return call->status;
  call->order = order;
  call->flops = call->traffic = 0;
  call->method = NULL;
  const int32_t status = STEPS[order->x - RL_SIZE_OPERATION_COUNT](call, arguments);
  if (spec->result_count) arguments[0] = call->result;
  return status;
}

static int32_t make_list(rl_value *items, rl_value *given, int32_t count) {
  const int32_t kind = count ? given[0].kind : RL_INTEGER;
  if (kind != RL_INTEGER && kind != RL_BUFFER) return RL_MALFORMED;
  /* An earlier list may still point here, and expects its own kind of item. */
  if (count && items[0].kind && items[0].kind != kind) return RL_MALFORMED;
  for (int32_t n = 0; n < count; n++) {
    if (given[n].kind != kind) return RL_MALFORMED;
    items[n] = given[n];
  }
  const int32_t plural = kind == RL_BUFFER ? RL_BUFFERS : RL_INTEGERS;
  given[0] = (rl_value){.kind = plural, .count = count, .items = items};
  return RL_OK;
}

static int32_t unpack_list(rl_value *list, int32_t count) {
  const int is_list = list->kind == RL_INTEGERS || list->kind == RL_BUFFERS;
  if (!is_list || list->count != count) return RL_MALFORMED;
  if (count) memcpy(list, list->items, (size_t)count * sizeof *list);
  return RL_OK;
}

/* LOOP's state is a count, a limit and a condition, and then what it carries. */
enum { TRIP, LIMIT, CONDITION, LOOP_STATE };

static int is_loop_state(const rl_value *state) {
  return state[TRIP].kind == RL_INTEGER && state[LIMIT].kind == RL_INTEGER &&
         state[CONDITION].kind == RL_INTEGER;
}

/* Says whether the body runs again. If not, only what is carried is left. */
static int start_trip(rl_value *state, int32_t count) {
  if (state[TRIP].integer < state[LIMIT].integer && state[CONDITION].integer) {
    state[CONDITION].integer = state[TRIP].integer++;
    return 1;
  }
  memmove(state, state + LOOP_STATE, (size_t)(count - LOOP_STATE) * sizeof *state);
  return 0;
}

/* A fault of the code's own is reported with its place, which is the innermost. */
static int32_t fail_at(rl_call *call, int32_t status, int32_t function, int32_t position) {
  status = fail(call, status);
  if (call->is_placed || (status != RL_MALFORMED && status != RL_OUT_OF_RANGE)) return status;
  call->is_placed = 1;
  return rl_fail(call->context, status, function, position);
}

/* Its arguments begin at `base`, and so will its results. Preparing has checked every operand. */
static int32_t run_function(rl_call *call, int32_t index, rl_value *const base, int32_t depth) {
  const rl_prepared *const own = &call->steps->functions[index];
  const rl_value *const ceiling = call->stack + call->steps->stack_depth;
  rl_value *const registers = call->values + own->registers;
  rl_value *top = base + own->function->argument_count;
  if (depth > RL_MOST_CALL_DEPTH) return RL_MALFORMED;
  for (int32_t position = 0;; position++) {
    const rl_order *const order = &own->orders[position];
    if (order->pops > top - base || order->pushes >= ceiling - top)
      return fail_at(call, RL_MALFORMED, index, position);
    const int32_t x = order->x;
    rl_value *const operands = top - order->pops;
    top = operands + order->pushes;
    int32_t status = RL_OK, jumps = 0;
    switch (order->opcode) {
      case RL_CODE_LOAD:
      case RL_CODE_MOVE: *operands = registers[x]; continue;
      case RL_CODE_LOADC: *operands = own->constants[x]; continue;
      case RL_CODE_STORE: registers[x] = *operands; continue;
      case RL_CODE_STOREN:
        memcpy(registers + x, operands, (size_t)order->n * sizeof *operands);
        break;
      case RL_CODE_OP:
        if (x < RL_SIZE_OPERATION_COUNT) {
          status = run_size_operation(x, operands);
          break;
        }
        status = run_step(call, order, operands);
        if (call->context->observe && !status) tell_observer(call, own->function, position);
        break;
      case RL_CODE_LIST_CONSTRUCT:
        status = make_list(call->values + order->list, operands, order->n);
        break;
      case RL_CODE_LIST_UNPACK: status = unpack_list(operands, x); break;
      case RL_CODE_CALL:
        call->workers->fuel -= call->steps->functions[x].function->instruction_count;
        status = run_function(call, x, operands, depth + 1);
        break;
      case RL_CODE_RET:
        return operands == base ? RL_OK : fail_at(call, RL_MALFORMED, index, position);
      case RL_CODE_JMP: jumps = 1; break;
      case RL_CODE_JF:
        if (operands->kind != RL_INTEGER) status = RL_MALFORMED;
        jumps = !operands->integer;
        break;
      case RL_CODE_LOOP:
        if (!is_loop_state(operands)) return fail_at(call, RL_MALFORMED, index, position);
        jumps = !start_trip(operands, order->pops);
        if (jumps) top -= LOOP_STATE;
        break;
      default: continue;
    }
    /* A jump back pays for the instructions that it will repeat. */
    const int64_t work = LINE_WORK + (int64_t)order->pops + order->pushes + (jumps ? abs(x) : 0);
    if (status || !goes_on(call->workers, work)) return fail_at(call, status, index, position);
    if (jumps) position += x - 1;
  }
}

static void *carve(char **memory, int64_t count, size_t size) {
  char *const start = *memory;
  const int64_t bytes = count * (int64_t)size;
  fence(start, bytes, GAP_BYTES);
  *memory += bytes + GAP_BYTES;
  return start;
}

static int64_t frame_bytes(const rl_steps *steps, int64_t threads, int64_t buffers) {
  const int64_t views = steps->longest_routine * (int64_t)sizeof(rl_view) + GAP_BYTES;
  const int64_t workers = threads * ((int64_t)sizeof(rl_worker) + views);
  const int64_t values = (steps->value_count + steps->stack_depth) * (int64_t)sizeof(rl_value);
  const int64_t slack = (int64_t)_Alignof(rl_worker) + 4 * GAP_BYTES;
  return values + buffers * (int64_t)sizeof(rl_buffer) + workers + slack;
}

/* Values outlast the call, and point to its buffers, so those come first and never move. */
static int32_t lay_out_frame(rl_call *call) {
  const rl_steps *const steps = call->steps;
  const int64_t buffers = steps->block_count + count_tensors(steps->region->signature);
  rl_buffer frame, routines;
  if (reserve(call, RL_FRAME_BLOCK, frame_bytes(steps, call->threads, buffers), &frame) ||
      reserve(call, RL_ROUTINE_BLOCK, call->threads * (steps->routine_bytes + GAP_BYTES),
              &routines))
    return call->status;
  call->values = carve(&frame.data, steps->value_count, sizeof(rl_value));
  call->stack = carve(&frame.data, steps->stack_depth, sizeof(rl_value));
  call->blocks = carve(&frame.data, buffers, sizeof(rl_buffer));
  memset(call->blocks, 0, (size_t)buffers * sizeof(rl_buffer));
  frame.data += -(uintptr_t)frame.data & (_Alignof(rl_worker) - 1);
  call->workers = carve(&frame.data, call->threads, sizeof(rl_worker));
  for (rl_worker *worker = call->workers; worker < call->workers + call->threads; worker++) {
    worker->call = call;
    worker->fuel = FUEL;
    worker->memory = carve(&routines.data, steps->routine_bytes, 1);
    worker->views = carve(&frame.data, steps->longest_routine, sizeof(rl_view));
  }
  return RL_OK;
}

/* Outputs are zeroed, as the host's memory may hold anything. */
static int32_t push_arguments(rl_call *call) {
  const rl_signature *const signature = call->steps->region->signature;
  const rl_context *const context = call->context;
  const scope known = scope_of_call(call, signature->symbol_count);
  rl_buffer *const buffers = call->blocks + call->steps->block_count;
  rl_value *const symbols = call->stack + signature->input_count;
  rl_value *output = symbols + signature->symbol_count;
  for (uint32_t n = 0; n < signature->symbol_count; n++) symbols[n] = integer(context->sizes[n]);
  for (int64_t n = 0; n < count_tensors(signature); n++) {
    const rl_tensor_spec *const spec = &signature->tensors[n];
    if (spec->is_placed) continue;
    const int64_t bytes = bytes_of(&known, spec, NULL);
    if (bytes < 0) return fail(call, RL_OUT_OF_MEMORY);
    if (n < signature->input_count) {
      buffers[n] = (rl_buffer){context->inputs[n], bytes, spec->is_written};
      call->stack[n] = buffer_value(&buffers[n]);
    } else {
      buffers[n] = (rl_buffer){context->outputs[n - signature->input_count], bytes, 1};
      if (bytes) memset(buffers[n].data, 0, (size_t)bytes);
      *output++ = buffer_value(&buffers[n]);
    }
  }
  return RL_OK;
}

/* The results are the placed outputs, and then the discovered symbols. */
static int32_t take_results(rl_call *call) {
  const rl_region *const region = call->steps->region;
  const rl_signature *const signature = region->signature;
  const int64_t given = signature->symbol_count, discovered = signature->discovered_count;
  const rl_value *const found = call->stack + region->functions->result_count - discovered;
  for (int64_t n = 0; n < discovered; n++) {
    if (found[n].kind != RL_INTEGER) return fail(call, RL_MALFORMED);
    call->context->sizes[given + n] = found[n].integer;
  }
  const scope known = scope_of_call(call, given + discovered);
  const rl_value *placed = call->stack;
  for (uint32_t n = 0; n < signature->output_count; n++) {
    const rl_tensor_spec *const spec = &signature->tensors[signature->input_count + n];
    if (!spec->is_placed) continue;
    if (placed->kind != RL_BUFFER) return fail(call, RL_MALFORMED);
    const rl_buffer *const buffer = placed++->buffer;
    if (!is_between(bytes_of(&known, spec, NULL), 0, buffer->bytes))
      return fail(call, RL_OUT_OF_RANGE);
    call->context->outputs[n] = buffer->data;
  }
  return RL_OK;
}

RL_EXPORT int32_t rl_steps_run(const rl_steps *steps, rl_context *context) {
  if (context->abi_version != RL_ABI_VERSION) return RL_WRONG_ABI;
  rl_call call = {
      .steps = steps,
      .level = steps->level,
      .context = context,
      .threads = rl_pool_threads(context->pool),
  };
  if (lay_out_frame(&call) || push_arguments(&call)) return call.status;
  if (context->observe) context->observe(NULL, 0, 0);
  return run_function(&call, 0, call.stack, 0) ? call.status : take_results(&call);
}

RL_EXPORT void *rl_steps_create_pool(int32_t threads) { return rl_pool_create(threads); }
RL_EXPORT void rl_steps_destroy_pool(void *pool) { rl_pool_destroy(pool); }
