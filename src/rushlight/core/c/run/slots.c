/* The tensors that bytecode passes between regions. Each is reused once nothing refers to it. */

static rl_value in_slot(slot *own) { return (rl_value){.kind = RL_SLOT, .slot = own}; }

static void retain(rl_value value) {
  if (value.kind == RL_SLOT) value.slot->uses++;
}

static void release_slot(rushlight_model *model, slot *own) {
  if (--own->uses) return;
  own->next_free = model->free_slots;
  model->free_slots = own;
}

static void release(rushlight_model *model, const rl_value *values, int64_t count) {
  for (int64_t n = 0; n < count; n++)
    if (values[n].kind == RL_SLOT) release_slot(model, values[n].slot);
}

/* Those that give a slot give one use of it, or null if the run has failed. */

static slot *borrow(rushlight_model *model, rushlight_tensor tensor, int is_writable) {
  slot *own = model->free_slots;
  if (own)
    model->free_slots = own->next_free;
  else if (model->slots_used < model->slot_count)
    own = &model->slots[model->slots_used++];
  else
    return run_out_of_memory(&model->outcome), NULL;
  own->tensor = tensor;
  own->bytes = bytes_in(&tensor);
  own->layout = NULL;
  own->mirror = NULL;
  own->uses = 1;
  own->is_own = 0;
  own->is_writable = is_writable;
  return own;
}

/* Its data may hold anything. If `data` is given, the slot holds only the shape. */
static slot *new_tensor(rushlight_model *model, rushlight_tensor form) {
  slot *const own = borrow(model, form, 1);
  if (!own) return NULL;
  const int64_t head = (form.rank * (int64_t)sizeof(int64_t) / RL_ALIGNMENT + 1) * RL_ALIGNMENT;
  char *const memory =
      room_in(model, &own->memory, own->bytes < 0 ? -1 : head + (form.data ? 0 : own->bytes));
  if (!memory) return NULL;
  for (int32_t axis = 0; axis < form.rank; axis++) ((int64_t *)memory)[axis] = form.shape[axis];
  own->tensor.shape = (int64_t *)memory;
  own->tensor.data = form.data ? form.data : memory + head;
  own->is_own = 1;
  return own;
}

static int holds_data(const slot *own) {
  return (uintptr_t)own->tensor.data - (uintptr_t)own->memory.block.data <=
         (uint64_t)own->memory.block.capacity;
}

static slot *new_like(rushlight_model *model, rushlight_tensor form) {
  form.data = NULL;
  return new_tensor(model, form);
}

static int is_same_layout(const rl_spec *a, const rl_spec *b, int32_t rank) {
  for (int32_t depth = 0; a != b && depth < rank; depth++)
    if (axis_at(a, depth) != axis_at(b, depth)) return 0;
  return 1;
}

/* Into memory that is laid out as this spec says, or row-major for null. */
static void copy_out(const slot *from, char *to, const rl_spec *layout) {
  const int32_t rank = from->tensor.rank;
  const int64_t size = size_of(from->tensor.dtype), *const shape = from->tensor.shape;
  const char *source = from->tensor.data;
  if (!from->bytes || source == to) return;
  if (is_same_layout(from->layout, layout, rank))
    return (void)memmove(to, source, (size_t)from->bytes);
  int64_t steps[RL_MOST_RANK] = {0}, position[RL_MOST_RANK] = {0}, step = size;
  for (int32_t depth = rank - 1; depth >= 0; depth--) {
    steps[axis_at(from->layout, depth)] = step;
    step *= shape[axis_at(from->layout, depth)];
  }
  const int64_t length = shape[axis_at(layout, rank - 1)], gap = steps[axis_at(layout, rank - 1)];
  for (const char *const end = to + from->bytes; to < end;) {
    const char *next = source;
    for (const char *const stop = to + length * size; to < stop; to += size, next += gap)
      size == sizeof(float) ? memcpy(to, next, sizeof(float)) : memcpy(to, next, (size_t)size);
    for (int32_t depth = rank - 2; depth >= 0; depth--) {
      const int64_t axis = axis_at(layout, depth);
      if (++position[axis] < shape[axis]) {
        source += steps[axis];
        break;
      }
      source -= (shape[axis] - 1) * steps[axis];
      position[axis] = 0;
    }
  }
}

static slot *copy_as(rushlight_model *model, const slot *from, const rl_spec *layout) {
  slot *const copy = new_like(model, from->tensor);
  if (!copy) return NULL;
  copy_out(from, copy->tensor.data, copy->layout = layout);
  return copy;
}

/* Takes over one use. The ranks must agree. */
static slot *laid_out(rushlight_model *model, slot *own, const rl_spec *layout) {
  if (!own || is_same_layout(own->layout, layout, own->tensor.rank)) return own;
  slot *const copy = copy_as(model, own, layout);
  release_slot(model, own);
  return copy;
}

static slot *new_scalar(rushlight_model *model, int32_t dtype, const void *number) {
  slot *const own = new_tensor(model, (rushlight_tensor){.dtype = dtype});
  if (own) memcpy(own->tensor.data, number, (size_t)own->bytes);
  return own;
}

/* A number takes this dtype if Python would convert it so, and otherwise its own. */
static slot *from_number(rushlight_model *model, rl_value value, int32_t dtype) {
  const int is_whole = value.kind == RL_INTEGER;
  double parts[2] = {is_whole ? (double)value.integer : value.real, 0};
  if (value.kind == RL_LITERAL) {
    for (int part = 0; part < 2; part++) parts[part] = value.term->parts[part]->real;
    dtype = RL_COMPLEX128;
  }
  if (dtype == RL_COMPLEX128 || dtype == RL_FLOAT64) return new_scalar(model, dtype, parts);
  if (dtype == RL_FLOAT32) return new_scalar(model, dtype, &(float){(float)parts[0]});
  if (!is_whole) return new_scalar(model, RL_FLOAT64, parts);
  if (dtype == RL_BOOL) return new_scalar(model, dtype, &(uint8_t){value.integer != 0});
  return new_scalar(model, RL_INT64, &value.integer);
}

/* Before the CPU uses it. All of the state comes at once, since one journal covers it. */
static int bring_to_host(rushlight_model *model, const slot *own) {
  mirror *const copy = own->mirror;
  if (!copy) return 1;
  if ((copy->is_state ? model->is_state_ahead : copy->is_ahead) && !model->fetch(model, own))
    return 0;
  copy->is_on_gpu &= !own->is_writable;
  return 1;
}

/* It is also null, with no failure, for what is neither a tensor nor a scalar that `spec` takes. */
static slot *as_tensor(rushlight_model *model, rl_value value, const rl_spec *spec) {
  retain(value);
  if (value.kind == RL_SLOT) return bring_to_host(model, value.slot) ? value.slot : NULL;
  if (value.kind == RL_BUFFER) return borrow(model, ((const rl_weight *)value.buffer)->tensor, 0);
  const int is_number =
      value.kind == RL_INTEGER || value.kind == RL_FLOAT || value.kind == RL_LITERAL;
  return is_number && spec && spec->is_scalar ? from_number(model, value, spec->dtype) : NULL;
}

/* Takes over one use. Bytecode holds a scalar as a number. */
static rl_value as_value(rushlight_model *model, slot *own, const rl_spec *spec) {
  const void *const data = own->tensor.data;
  rl_value value = in_slot(own);
  if (!spec->is_scalar) return value;
  if (spec->dtype == RL_BOOL)
    value = truth(*(const uint8_t *)data != 0);
  else if (spec->dtype == RL_INT64)
    value = integer(*(const int64_t *)data);
  else if (spec->dtype == RL_FLOAT64)
    value = (rl_value){.kind = RL_FLOAT, .real = *(const double *)data};
  if (value.kind != RL_SLOT) release_slot(model, own);
  return value;
}

static int has_form(const slot *own, int32_t dtype, const int64_t *shape, int32_t rank) {
  return own && own->tensor.dtype == dtype && has_same_shape(&own->tensor, shape, rank);
}

static phrase spell_form(int32_t dtype, const int64_t *shape, int32_t rank) {
  phrase words = {0};
  append(&words, "%s %s", spell_dtype(dtype), spell_shape(shape, rank).text);
  return words;
}

static phrase spell_slot(const slot *own) {
  return own ? spell_form(own->tensor.dtype, own->tensor.shape, own->tensor.rank)
             : (phrase){"not a tensor"};
}
