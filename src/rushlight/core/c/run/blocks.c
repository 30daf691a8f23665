/* Working memory. It is kept from run to run, unless it is long unused or the caller's arena. */

enum { RUNS_BETWEEN_REVIEWS = 32, LEAST_SURPLUS_BYTES = 16 << 20 };

static void let_go(rushlight_model *model, holding *own) {
  give_back(&model->file->allocator, own->memory, own->bytes);
  own->memory = NULL;
  own->bytes = 0;
  *own->block = (rl_block){0};
}

static void let_go_of_all(rushlight_model *model) {
  for (holding *own = model->holdings; own; own = own->next) let_go(model, own);
}

static void review_memory(rushlight_model *model) {
  int64_t held = 0, surplus = 0;
  for (const holding *own = model->holdings; own; own = own->next) {
    held += own->bytes;
    surplus += rl_max(own->bytes - own->needed, 0);
  }
  const int is_wasteful = surplus > LEAST_SURPLUS_BYTES && surplus > held / 2;
  for (holding *own = model->holdings; own; own = own->next) {
    if (is_wasteful && own->bytes > own->needed) let_go(model, own);
    own->needed = 0;
  }
  model->runs_since_review = 0;
}

static void begin_using_memory(rushlight_model *model) {
  if (model->runs_since_review++ == RUNS_BETWEEN_REVIEWS) review_memory(model);
  for (const holding *own = model->holdings; own; own = own->next) own->block->capacity = 0;
  model->taken = model->slots_used = 0;
  model->free_slots = NULL;
}

static void *from_arena(rushlight_model *model, int64_t bytes, int must_be_zero) {
  if (model->taken > model->arena_bytes)
    return fail_plainly(&model->outcome, RUSHLIGHT_OUT_OF_MEMORY), NULL;
  char *const start = model->arena + (model->taken - bytes);
  fence(start, bytes, 0);
  return must_be_zero ? memset(start, 0, (size_t)bytes) : start;
}

static int is_idle(const holding *own) {
  return !own->block->capacity || (own->owner && !own->owner->is_running);
}

static void *from_heap(rushlight_model *model, holding *own, int64_t bytes, int must_be_zero) {
  const allocator *const from = &model->file->allocator;
  if (bytes <= own->bytes) return own->memory;
  let_go(model, own);
  /* All at once, or a run of many blocks could search them all for each. */
  for (holding *other = lacks_room(from, bytes) ? model->holdings : NULL; other;
       other = other->next)
    if (is_idle(other)) let_go(model, other);
  if (!(own->memory = take_memory(from, bytes, must_be_zero, &model->outcome))) return NULL;
  own->bytes = bytes;
  rl_expect_use(own->memory, (size_t)bytes);
  return own->memory;
}

/* Gives the block this capacity. Its contents may be lost. `must_be_zero` is for new memory. */
static int grow(rushlight_model *model, holding *own, int64_t bytes, int must_be_zero) {
  if (!is_between(bytes, 0, RL_MOST_BYTES)) return run_out_of_memory(&model->outcome);
  if (!own->is_listed) {
    own->is_listed = 1;
    own->next = model->holdings;
    model->holdings = own;
  }
  bytes = rl_max(bytes, 1);
  const int64_t rounded = (bytes + RL_ALIGNMENT - 1) / RL_ALIGNMENT * RL_ALIGNMENT;
  model->taken = rl_min(model->taken + rounded, 2 * RL_MOST_BYTES);
  model->most_taken = rl_max(model->most_taken, model->taken);
  own->needed = rl_max(own->needed, bytes);
  void *const memory = model->arena ? from_arena(model, rounded, must_be_zero)
                                    : from_heap(model, own, bytes, must_be_zero);
  if (memory) fence(memory, bytes, (model->arena ? rounded : own->bytes) - bytes);
  *own->block = (rl_block){memory, memory ? bytes : 0};
  return memory != NULL;
}

/* Null if the run has failed. The memory may hold anything. */
static void *room_in(rushlight_model *model, own_block *own, int64_t bytes) {
  own->holding.block = &own->block;
  return is_between(bytes, 1, own->block.capacity) || grow(model, &own->holding, bytes, 0)
             ? own->block.data
             : NULL;
}

/* A context's. Steps come from a stranger, and must find nothing of the process in their memory. */
static int32_t reserve(rl_context *context, int32_t block, int64_t bytes) {
  workplace *const place = context->host;
  holding *const own = &place->holdings[block];
  own->block = &context->blocks[block];
  own->owner = place;
  return grow(place->model, own, bytes, place->region->tier != RL_NATIVE) ? RL_OK
                                                                          : RL_OUT_OF_MEMORY;
}
