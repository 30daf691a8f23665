/* What bytecode does between regions: arithmetic on sizes, the rows of a loop, transfers, and
 * the app's operators. */

SELDOM static int operator_fails(rushlight_model *model, site at, const char *cause) {
  const char *const name = at.code->function->operators.at[at.order->x].name;
  const char *const origin = origin_of(at);
  return fail(&model->outcome, RUSHLIGHT_FAILED_CHECK, "%s failed%s%s: %s", name,
              *origin ? " in " : "", origin, cause);
}

static int is_floating(int32_t dtype) { return dtype >= RL_FLOAT16 && dtype <= RL_COMPLEX128; }

static int is_nonzero(const slot *own) {
  const uint8_t *const bytes = own->tensor.data;
  const int32_t dtype = own->tensor.dtype;
  const int64_t part =
      dtype == RL_COMPLEX64 || dtype == RL_COMPLEX128 ? own->bytes / 2 : own->bytes;
  for (int64_t n = 0; n < own->bytes; n++)
    if (bytes[n] & (is_floating(dtype) && n % part == part - 1 ? 0x7f : 0xff)) return 1;
  return 0;
}

/* These give null, or the problem. The first operand is `first`, if it is a tensor. */

static const char *make_stack(rushlight_model *model, rl_value *operands) {
  const rl_value sizes = operands[0];
  const int64_t dtype = operands[1].kind == RL_NOTHING ? RL_FLOAT32 : operands[1].integer;
  int64_t shape[RL_MOST_RANK];
  if (sizes.kind != RL_INTEGERS || sizes.count > RL_MOST_RANK || operands[1].kind > RL_INTEGER ||
      !size_of(dtype))
    return "it takes a shape and a dtype";
  for (int32_t axis = 0; axis < sizes.count; axis++) shape[axis] = sizes.items[axis].integer;
  slot *const stack =
      new_tensor(model, (rushlight_tensor){NULL, shape, sizes.count, (int32_t)dtype});
  if (!stack) return "";
  memset(stack->tensor.data, 0, (size_t)stack->bytes);
  operands[0] = in_slot(stack);
  return NULL;
}

static const char *set_row(rushlight_model *model, const slot *first, const rl_value *operands) {
  const rushlight_tensor stack = first->tensor;
  if (!stack.rank || !first->is_writable || !is_same_layout(first->layout, NULL, stack.rank) ||
      operands[1].kind != RL_INTEGER || !is_below(operands[1].integer, stack.shape[0]))
    return "there is no such row to write";
  slot *const row = as_tensor(model, operands[2], &(rl_spec){.dtype = stack.dtype, .is_scalar = 1});
  if (!has_form(row, stack.dtype, stack.shape + 1, stack.rank - 1))
    return "the row has another shape or dtype";
  copy_out(row, (char *)stack.data + operands[1].integer * row->bytes, NULL);
  release_slot(model, row);
  return NULL;
}

/* A copy, since a tensor moves when a region needs it to. */
static const char *transfer(rushlight_model *model, const slot *first, rl_value *operands) {
  slot *const copy = copy_as(model, first, NULL);
  if (copy) operands[0] = in_slot(copy);
  return copy ? NULL : "";
}

static const char *inspect_tensor(int32_t operation, const slot *first, rl_value *operands) {
  const rushlight_tensor own = first->tensor;
  if (operation == RL_DO_TRUTH) {
    if (first->bytes != size_of(own.dtype)) return "a condition must have one element";
    operands[0] = truth(is_nonzero(first));
  } else {
    const int64_t axis = operands[1].integer;
    if (operands[1].kind != RL_INTEGER || !is_between(axis, -own.rank, own.rank - 1))
      return "there is no such dimension";
    operands[0] = integer(own.shape[axis < 0 ? axis + own.rank : axis]);
  }
  return NULL;
}

static const char *run_built_in(rushlight_model *model, int32_t operation, rl_value *operands) {
  if (operation < RL_SIZE_OPERATOR_COUNT) {
    if (!are_integers(operands, 2)) return "it takes two integers";
    const int32_t flaws =
        calculate(operation, operands[0].integer, operands[1].integer, &operands[0].integer);
    operands[0].count = 0;
    return !flaws                  ? NULL
           : flaws == IS_TOO_LARGE ? "the result does not fit 64 bits"
                                   : "integer division by zero";
  }
  if (operation == RL_DO_NEW_STACK) return make_stack(model, operands);
  slot *const first = as_tensor(model, operands[0], NULL);
  if (!first) return "it takes a tensor";
  const char *const problem = operation == RL_DO_SET_ROW ? set_row(model, first, operands)
                              : operation == RL_DO_UPLOAD || operation == RL_DO_DOWNLOAD
                                  ? transfer(model, first, operands)
                                  : inspect_tensor(operation, first, operands);
  release_slot(model, first);
  return problem;
}

static void count_call(const rushlight_model *model, int32_t counter) {
  if (model->counters) __atomic_fetch_add(&model->counters[counter], 1, __ATOMIC_RELAXED);
}

/* Custom operators */

typedef struct custom_call {
  rushlight_call call;
  rushlight_model *model;
  rl_value *results;
  int32_t given;
  rushlight_value *next_item;
  slot **next_copy;
} custom_call;

enum { DEEPEST_LIST = 32 };

/* It stops once there are too many, as there are if a list holds itself. */
static void count_items(const rl_value *values, int32_t count, int32_t depth, int64_t *total) {
  *total += depth > DEEPEST_LIST ? RL_MOST_COUNT + 1 : count;
  for (int32_t n = 0; n < count && *total <= RL_MOST_COUNT; n++)
    if (is_list(values[n])) count_items(values[n].items, values[n].count, depth + 1, total);
}

static const rushlight_value *show_values(custom_call *own, const rl_value *values, int32_t count) {
  rushlight_value *const shown = own->next_item;
  own->next_item += count;
  for (int32_t n = 0; n < count; n++) {
    const rl_value value = values[n];
    rushlight_value *const to = &shown[n];
    slot *const tensor = laid_out(own->model, as_tensor(own->model, value, NULL), NULL);
    if (tensor)
      *to = (rushlight_value){RUSHLIGHT_TENSOR, .tensor = (*own->next_copy++ = tensor)->tensor};
    else if (is_list(value))
      *to = (rushlight_value){RUSHLIGHT_LIST, value.count,
                              .items = show_values(own, value.items, value.count)};
    else if (value.kind == RL_INTEGER)
      *to = (rushlight_value){value.count ? RUSHLIGHT_TRUTH : RUSHLIGHT_INTEGER,
                              .integer = value.integer};
    else if (value.kind == RL_FLOAT)
      *to = (rushlight_value){RUSHLIGHT_REAL, .real = value.real};
    else if (value.kind == RL_TEXT)
      *to = (rushlight_value){RUSHLIGHT_TEXT, value.term->count, .text = value.term->text};
    else if (value.kind == RL_LITERAL)
      *to = (rushlight_value){RUSHLIGHT_COMPLEX, .real = value.term->parts[0]->real,
                              .imaginary = value.term->parts[1]->real};
    else
      *to = (rushlight_value){RUSHLIGHT_NONE};
  }
  return shown;
}

static int is_tensor(const rushlight_tensor *own) {
  return size_of(own->dtype) && is_between(own->rank, 0, RL_MOST_RANK) &&
         (own->shape || !own->rank) && bytes_in(own) >= 0;
}

static rl_value take_result(rushlight_model *model, rushlight_value *result) {
  slot *made = NULL;
  switch (result->kind) {
    case RUSHLIGHT_TRUTH: return truth(result->integer != 0);
    case RUSHLIGHT_INTEGER: return integer(result->integer);
    case RUSHLIGHT_REAL: return (rl_value){.kind = RL_FLOAT, .real = result->real};
    case RUSHLIGHT_COMPLEX:
      made = new_scalar(model, RL_COMPLEX128, (double[]){result->real, result->imaginary});
      break;
    case RUSHLIGHT_TENSOR:
      if (!(made = new_like(model, result->tensor))) break;
      if (result->tensor.data)
        memcpy(made->tensor.data, result->tensor.data, (size_t)made->bytes);
      else
        result->tensor.data = memset(made->tensor.data, 0, (size_t)made->bytes);
      break;
    default: break;
  }
  return made ? in_slot(made) : (rl_value){RL_NOTHING};
}

rushlight_status rushlight_give(rushlight_call *call, rushlight_value *result) {
  custom_call *const own = (custom_call *)call;
  if (!call) return RUSHLIGHT_BAD_ARGUMENT;
  outcome *const run = &own->model->outcome;
  if (!result || own->given == call->result_count || result->kind == RUSHLIGHT_TEXT ||
      result->kind == RUSHLIGHT_LIST ||
      (result->kind == RUSHLIGHT_TENSOR && !is_tensor(&result->tensor)))
    fail(run, RUSHLIGHT_BAD_ARGUMENT,
         "%s must give %d result(s), each a number or a well-formed tensor.", call->name,
         call->result_count);
  else
    own->results[own->given++] = take_result(own->model, result);
  return run->status;
}

static const char *run_custom(rushlight_model *model, site at, rl_value *operands) {
  const rushlight_operator *const custom = &model->bound->operators.at[at.order->n];
  const int32_t arguments = at.order->pops, results = at.order->pushes;
  int64_t items = 0;
  count_items(operands, arguments, 0, &items);
  if (items > RL_MOST_COUNT) return "its arguments are too many, or too deeply nested";
  const int64_t bytes = items * (int64_t)(sizeof(rushlight_value) + sizeof(slot *)) +
                        results * (int64_t)sizeof(rl_value);
  custom_call own = {
      {custom->name, NULL, arguments, results}, model, room_in(model, &model->arguments, bytes)};
  if (!own.results) return "";
  own.next_item = (rushlight_value *)(own.results + results);
  slot **const copies = own.next_copy = (slot **)(own.next_item + items);
  count_call(model, RL_BYTECODE);
  own.call.arguments = show_values(&own, operands, arguments);
  const char *const complaint =
      model->outcome.status ? "" : custom->call(custom->context, &own.call);
  if (complaint || model->outcome.status) return complaint ? complaint : "";
  if (own.given < results) return "it gave too few results";
  while (own.next_copy > copies) release_slot(model, *--own.next_copy);
  release(model, operands, arguments);
  memcpy(operands, own.results, (size_t)results * sizeof *operands);
  return NULL;
}

static int call_region(rushlight_model *model, int64_t function, rl_value *operands,
                       void *const *destinations);

static int operate(machine *own, site at, rl_value *operands) {
  rushlight_model *const model = own->model;
  const int32_t operation = at.order->operation;
  const char *problem = NULL;
  if (operation >= RL_DO_NEW_STACK) own->fuel = -1; /* there is no telling how long it will take */
  if (operation == RL_DO_REGION) return call_region(model, at.order->x, operands, NULL);
  if (operation == RL_DO_CUSTOM) {
    problem = run_custom(model, at, operands);
  } else {
    const rl_value first = operands[0];
    problem = run_built_in(model, operation, operands);
    release(model, &first, 1);
    release(model, operands + 1, at.order->pops - 1);
  }
  return !problem || operator_fails(model, at, problem);
}

/* The results replace the operands, which have room for them. */
static int run_bytecode(rushlight_model *model, const prepared *code, own_block *memory,
                        rl_value *operands) {
  machine own = {model, model->bound->code[METHODS], operate, FUEL};
  rl_value *const frame = new_frame(model, memory, code, 0);
  if (!frame) return 0;
  rl_value *const stack = frame + code->frame_values;
  memcpy(stack, operands, (size_t)code->function->argument_count * sizeof *stack);
  if (!interpret(&own, code, frame, 0, stack)) return 0;
  for (int64_t n = 0; n < code->function->result_count; n++)
    if (is_list(stack[n])) return stop_at(model, end_of(code)); /* its items are about to go */
  memcpy(operands, stack, (size_t)code->function->result_count * sizeof *stack);
  release(model, frame, code->frame_values);
  return 1;
}
