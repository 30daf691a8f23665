/* The sizes of a signature's tensors, and the `call_object` step, which must honour them. */

static int is_text(const rl_region *region, uint32_t term, const char *text) {
  if (term >= region->term_count) return 0;
  const rl_term *const own = &region->terms[term];
  return own->kind == RL_TERM_TEXT && own->count == strlen(text) && !memcmp(region->text + own->value, text, own->count);
}

/* The values of a signature's symbols, of which the first `count` are known. */
typedef struct scope {
  const rl_region *region;
  const rl_signature *signature;
  const int64_t *values;
  int64_t count;
} scope;

static int evaluate(const scope *known, uint32_t at, int64_t *size) {
  if (at >= known->region->term_count) return 0;
  const rl_term *const term = &known->region->terms[at];
  if (term->kind == RL_TERM_SIGNED) return *size = term->value, 1;
  if (term->kind != RL_TERM_FORMULA) {
    for (int64_t n = 0; n < known->count; n++)
      if (known->signature->symbols[n] == at) return *size = known->values[n], 1;
    return 0;
  }
  const uint32_t *const parts = known->region->operands + term->value;
  int32_t operation = 0;
  while (operation < RL_SIZE_OPERATION_COUNT && !is_text(known->region, parts[0], RL_SIZE_SIGNS[operation])) operation++;
  if (operation == RL_SIZE_OPERATION_COUNT || !evaluate(known, parts[1], size)) return 0;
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
    bytes = times(bytes, size), is_empty |= size == 0;
    if (shape) shape[axis] = size;
  }
  return is_empty ? 0 : bytes;
}

static scope scope_of_call(const rl_call *call, int64_t count) {
  const rl_region *const region = call->steps->region;
  return (scope){region, region->signature, call->context->sizes, count};
}

/* The host has prepared the object for the region's own values of the symbols that they share. */
static int agrees_with_region(const rl_call *call, const scope *object) {
  const scope own = scope_of_call(call, call->steps->region->signature->symbol_count);
  for (int64_t n = 0, size; n < object->count; n++)
    if (evaluate(&own, object->signature->symbols[n], &size) && size != object->values[n]) return 0;
  return 1;
}

static int32_t call_external(rl_call *call, const rl_call_object_arguments *a, const rl_signature *signature,
                             rl_tensor *tensors, int64_t *numbers) {
  const scope known = {call->steps->region, signature, numbers, a->sizes.count};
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
    if (bytes < 0 || bytes + RL_OVER_READ_BYTES > buffer->bytes || !buffer->is_writable ||
        !is_aligned(buffer, RL_SIZE_OF[spec->dtype]))
      return fail(call, RL_OUT_OF_RANGE);
    tensors[n] = (rl_tensor){buffer->data, shape, (int32_t)spec->rank, (int32_t)spec->dtype};
    shape += spec->rank, call->traffic += bytes;
  }
  const rl_external *const object = &call->context->externals[a->number.integer];
  int32_t status = object->run(object->state, tensors);
  if (status == RL_DECLINED) status = object->fallback(object->fallback_state, tensors);
  return status ? fail_with(call, a->message.count + 1, status, 0) : RL_OK;
}

static int32_t step_call_object(rl_call *call, const void *given, rl_value *result) {
  const rl_call_object_arguments *const a = given;
  const rl_region *const region = call->steps->region;
  if (!is_between(a->number.integer, 0, (int64_t)region->object_count - 1)) return fail(call, RL_MALFORMED);
  const rl_signature *const signature = &region->objects[a->number.integer];
  const int64_t count = (int64_t)signature->input_count + signature->output_count;
  if (a->buffers.count != count || (uint32_t)a->sizes.count != signature->symbol_count) return fail(call, RL_MALFORMED);
  int64_t numbers = a->sizes.count;
  for (int64_t n = 0; n < count; n++) numbers += signature->tensors[n].rank;
  const int64_t bytes = (count + a->sizes.count) * (int64_t)sizeof(rl_tensor);
  rl_buffer *const block = &call->blocks[RL_OBJECT_BLOCK];
  if (reserve(call, RL_OBJECT_BLOCK, bytes + 8 * numbers, block)) return call->status;
  return call_external(call, a, signature, (rl_tensor *)block->data, (int64_t *)(block->data + bytes));
}
