/* The sizes of a signature's tensors, and the `call_object` step, which must honour them. */

static int is_text(const rl_region *region, uint32_t term, const char *text) {
  if (term >= region->term_count) return 0;
  const rl_term *const own = &region->terms[term];
  return own->kind == RL_TERM_TEXT && own->count == strlen(text) &&
         !memcmp(region->text + own->value, text, own->count);
}

/* The values of a signature's symbols, of which the first `count` are known. */
typedef struct scope {
  rl_call *call;
  const rl_signature *signature;
  const int64_t *values;
  int64_t count;
} scope;

static scope scope_of_call(rl_call *call, int64_t count) {
  return (scope){call, call->steps->region->signature, call->context->sizes, count};
}

/* Null if the term is none of those symbols. */
static const int64_t *find_symbol(const scope *known, uint32_t term) {
  known->call->workers->fuel -= known->count;
  for (int64_t n = 0; n < known->count; n++)
    if (known->signature->symbols[n] == term) return &known->values[n];
  return NULL;
}

static int32_t find_size_operation(const rl_region *region, uint32_t sign) {
  for (int32_t operation = 0; operation < RL_SIZE_OPERATION_COUNT; operation++)
    if (is_text(region, sign, RL_SIZE_SIGNS[operation])) return operation;
  return NOWHERE;
}

/* Says whether the size exists. Terms share their parts, so a short formula can take long. */
static int evaluate(const scope *known, uint32_t at, int64_t *size) {
  const rl_region *const region = known->call->steps->region;
  if (at >= region->term_count || !goes_on(known->call->workers, LINE_WORK)) return 0;
  const rl_term *const term = &region->terms[at];
  if (term->kind != RL_TERM_FORMULA) {
    const int64_t *const value =
        term->kind == RL_TERM_SIGNED ? &term->value : find_symbol(known, at);
    if (value) *size = *value;
    return value != NULL;
  }
  const uint32_t *const parts = region->operands + term->value;
  const int32_t operation = find_size_operation(region, parts[0]);
  if (operation == NOWHERE || !evaluate(known, parts[1], size)) return 0;
  for (int64_t n = 2, next; n < term->count; n++)
    if (!evaluate(known, parts[n], &next) || !calculate(operation, *size, next, size)) return 0;
  return 1;
}

/* It is -1 if the shape is absurd. `shape` may be null. */
static int64_t bytes_of(const scope *known, const rl_tensor_spec *spec, int64_t *shape) {
  int64_t bytes = RL_SIZE_OF[spec->dtype], size;
  int is_empty = 0;
  for (uint32_t axis = 0; axis < spec->rank; axis++) {
    if (!evaluate(known, spec->shape[axis], &size) || size < 0) return -1;
    bytes = times(bytes, size);
    is_empty |= size == 0;
    if (shape) shape[axis] = size;
  }
  return is_empty ? 0 : bytes;
}

/* The host has prepared the object for the region's own values of the symbols that they share. */
static int agrees_with_region(rl_call *call, const scope *object) {
  const scope own = scope_of_call(call, call->steps->region->signature->symbol_count);
  for (int64_t n = 0; n < object->count; n++) {
    const int64_t *const size = find_symbol(&own, object->signature->symbols[n]);
    if ((size && *size != object->values[n]) || !goes_on(call->workers, 1)) return 0;
  }
  return 1;
}

/* Fills in `tensors`. The values of the symbols, and then the shapes, go in `numbers`. */
static int32_t describe_tensors(rl_call *call, const rl_call_object_arguments *a,
                                const rl_signature *signature, rl_tensor *tensors,
                                int64_t *numbers) {
  const scope known = {call, signature, numbers, a->sizes.count};
  for (int32_t n = 0; n < a->sizes.count; n++) {
    numbers[n] = a->sizes.items[n].integer;
    tensors[a->buffers.count + n] = (rl_tensor){&numbers[n], NULL, 0, RL_INT64};
  }
  if (!agrees_with_region(call, &known)) return fail(call, RL_MALFORMED);
  int64_t *shape = numbers + a->sizes.count;
  for (int32_t n = 0; n < a->buffers.count; n++) {
    const rl_tensor_spec *const spec = &signature->tensors[n];
    const rl_buffer *const buffer = a->buffers.items[n].buffer;
    const int64_t bytes = bytes_of(&known, spec, shape);
    if (!is_between(bytes, 0, buffer->bytes - RL_OVER_READ_BYTES) || !buffer->is_writable ||
        !is_aligned(buffer, RL_SIZE_OF[spec->dtype]))
      return fail(call, RL_OUT_OF_RANGE);
    tensors[n] = (rl_tensor){buffer->data, shape, (int32_t)spec->rank, (int32_t)spec->dtype};
    shape += spec->rank;
    call->traffic += bytes;
  }
  return RL_OK;
}

static int32_t step_call_object(rl_call *call, const void *given) {
  const rl_call_object_arguments *const a = given;
  const rl_region *const region = call->steps->region;
  if (!is_below(a->number.integer, region->object_count)) return fail(call, RL_MALFORMED);
  const rl_signature *const signature = &region->objects[a->number.integer];
  const int64_t count = count_tensors(signature);
  if (a->buffers.count != count || (uint32_t)a->sizes.count != signature->symbol_count)
    return fail(call, RL_MALFORMED);

  int64_t numbers = a->sizes.count;
  for (int64_t n = 0; n < count; n++) numbers += signature->tensors[n].rank;
  const int64_t bytes = (count + a->sizes.count) * (int64_t)sizeof(rl_tensor);
  char *const block = own_block(call, RL_OBJECT_BLOCK, bytes + numbers * (int64_t)sizeof(int64_t));
  rl_tensor *const tensors = (rl_tensor *)block;
  if (!block || describe_tensors(call, a, signature, tensors, (int64_t *)(block + bytes)))
    return call->status;

  const rl_external *const object = &call->context->externals[a->number.integer];
  int32_t status = object->run(object->state, tensors);
  if (status == RL_DECLINED) status = object->fallback(object->fallback_state, tensors);
  if (status) return fail_with(call, a->message.count + 1, status, 0);
  ask_host(call); /* there is no telling how long it took */
  return call->status;
}
