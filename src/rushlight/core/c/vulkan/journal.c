/* State that stays on the GPU would go with a lost device. So the host keeps an older copy, and a
 * journal of the calls since, which the CPU can run again. A full journal is a cue to renew both.
 */

enum { LEAST_JOURNAL_BYTES = 1 << 20, MOST_ENTRIES = 1024 /* which bounds the time to recover */ };

/* One call. Its symbols, its tensors and its inputs' data follow. */
typedef struct entry {
  workplace *place;
  int64_t *symbols;
  rl_span *tensors; /* a state's data is the host's copy, and an output has none */
  struct entry *next;
} entry;

typedef struct journal {
  entry *first, *last;
  int32_t count;
  int64_t used, room;
  _Alignas(RL_ALIGNMENT) char memory[];
} journal;

static int is_state_slot(const slot *own) { return own->mirror && own->mirror->is_state; }

/* Any other input is copied into an entry. */
static int is_kept_on_gpu(const slot *own) { return is_state_slot(own) && own->mirror->is_on_gpu; }

static int64_t in_lines(int64_t bytes) { return divide_up(bytes, RL_ALIGNMENT) * RL_ALIGNMENT; }

static int64_t head_of_entry(const rl_signature *signature) {
  return in_lines((int64_t)sizeof(entry) + signature->symbols.count * (int64_t)sizeof(int64_t) +
                  count_tensors(signature) * (int64_t)sizeof(rl_span));
}

/* As large as the state, so that renewing it costs no more than filling it did. Its pages cost
 * nothing until they are written. */
static journal *journal_of(const attempt *own, rushlight_model *model) {
  if (!model->journal) {
    int64_t room = LEAST_JOURNAL_BYTES;
    for (int32_t n = 0; n < model->file->program.states.count; n++)
      if (model->mirrors[n].is_state) room += bytes_in(&model->states[n]);
    model->journal =
        add_to_chain(&model->memory, own->from, room + (int64_t)sizeof(journal), 0, own->outcome);
    if (!model->journal) return NULL;
    model->journal->room = room;
  }
  if (!model->is_state_ahead) *model->journal = (journal){.room = model->journal->room};
  return model->journal;
}

static int has_room_for_call(const journal *own, const workplace *place) {
  const rl_signature *const signature = &place->region->handle->signature;
  int64_t left = own->room - own->used - head_of_entry(signature);
  for (int32_t n = 0; n < signature->inputs.count && left >= 0; n++)
    if (!is_kept_on_gpu(place->tensors[n])) left -= in_lines(place->tensors[n]->bytes);
  return left >= 0 && own->count < MOST_ENTRIES;
}

/* While its inputs are still as they were given. */
static void enter_call(journal *own, workplace *place) {
  const rl_signature *const signature = &place->region->handle->signature;
  entry *const made = (entry *)(own->memory + own->used);
  int64_t *const symbols = (int64_t *)(made + 1);
  *made = (entry){place, symbols, (rl_span *)(symbols + signature->symbols.count)};
  memcpy(symbols, place->context.sizes, (size_t)signature->symbols.count * sizeof *symbols);
  own->used += head_of_entry(signature);
  for (int32_t n = 0; n < count_tensors(signature); n++) {
    const slot *const tensor = place->tensors[n];
    made->tensors[n] =
        (rl_span){n < signature->inputs.count ? tensor->tensor.data : NULL, tensor->bytes};
    if (is_kept_on_gpu(tensor)) {
      tensor->mirror->is_ahead |= is_written(signature, n);
    } else if (made->tensors[n].data) {
      made->tensors[n].data =
          memcpy(own->memory + own->used, tensor->tensor.data, (size_t)tensor->bytes);
      own->used += in_lines(tensor->bytes);
    }
  }
  *(own->last ? &own->last->next : &own->first) = made;
  own->last = made;
  own->count++;
  place->model->is_state_ahead = 1;
}

/* With no profiler, and counted as no call. */
static int run_steps_aside(workplace *place) {
  ready_context(place);
  place->context.observe = NULL;
  const int is_done = has_steps(place->region) ? run_steps(place) : lack_steps(place);
  ready_context(place);
  return is_done;
}

/* The region may be in the middle of another call, whose tensors are put back afterwards. */
static int run_entry(const attempt *own, const entry *call) {
  workplace *const place = call->place;
  const rl_signature *const signature = &place->region->handle->signature;
  const int64_t count = count_tensors(signature);
  slot *const slots = gpu_array(own, count, sizeof *slots);
  slot **const tensors = gpu_array(own, count, sizeof *tensors);
  void **const data = gpu_array(own, count, sizeof *data);
  for (int64_t n = 0; data && n < count; n++) {
    const rl_span given = call->tensors[n];
    (tensors[n] = &slots[n])->bytes = given.bytes;
    data[n] = given.data ? (void *)given.data : gpu_array(own, given.bytes, 1);
  }
  if (!is_going(own)) return end_attempt(own);
  const workplace before = *place;
  place->tensors = tensors;
  place->context.inputs = data;
  place->context.outputs = data + signature->inputs.count;
  place->context.sizes = call->symbols;
  place->is_running = 1;
  run_steps_aside(place);
  place->tensors = before.tensors;
  place->context = before.context;
  place->is_running = before.is_running;
  return end_attempt(own);
}

static void run_journal(rushlight_model *model, rl_gpu *gpu) {
  const attempt whole = {gpu, &model->file->allocator, &model->outcome, &(estate){0}};
  const attempt each = on_behalf_of(&whole, &(estate){0});
  const scope names = model->names;
  model->names =
      (scope){gpu_array(&whole, (int64_t)model->file->program.cell_count + 1, sizeof(cell))};
  for (const entry *call = model->journal->first; call && is_going(&whole); call = call->next) {
    model->names.allowance = MOST_FORMULA_WORK;
    run_entry(&each, call);
  }
  model->names = names;
  if (!end_attempt(&whole) && write_flag_of(model)) *write_flag_of(model) = 1;
}

static int download_state(rushlight_model *model, rl_gpu *gpu) {
  const int32_t count = model->file->program.states.count;
  const attempt own = {gpu, &model->file->allocator, &(outcome){0}, &(estate){0}};
  gpu_value *const values = is_usable_gpu(&own) ? gpu_array(&own, count, sizeof *values) : NULL;
  for (int32_t n = 0; values && n < count; n++)
    if (model->mirrors[n].is_ahead) values[n] = model->mirrors[n].resident->value;
  const gpu_value *const exposed = values ? expose_values(&own, values, count) : NULL;
  for (int32_t n = 0; exposed && n < count; n++)
    if (model->mirrors[n].is_ahead) read_mapped(exposed[n], data_of(&model->states[n]));
  return end_attempt(&own);
}

/* Brings the host's copy up to date. The GPU's is spoiled by a call that failed halfway. */
static int renew_state(rushlight_model *model, int is_spoiled) {
  if (!model->is_state_ahead) return 1;
  rl_gpu *const gpu = ((const gpu_region *)model->journal->first->place->region->delegated)->gpu;
  const int is_downloaded = !is_spoiled && download_state(model, gpu);
  if (!is_downloaded) run_journal(model, gpu);
  for (int32_t n = 0; n < model->file->program.states.count; n++) {
    model->mirrors[n].is_on_gpu &= is_downloaded;
    model->mirrors[n].is_ahead = 0;
  }
  model->is_state_ahead = 0;
  return !model->outcome.status;
}

/* What a model's `fetch` does. Only what a host passes between models has no journal. */
static int fetch_from_gpu(rushlight_model *model, const slot *own) {
  outcome problem = {0};
  if (!own || own->mirror->is_state) return renew_state(model, 0);
  if (download_resident(own->mirror->resident, data_of(&own->tensor), &problem))
    return own->mirror->is_ahead = 0, 1;
  return fail(&model->outcome, problem.status, "A DeviceArray cannot be read: %s", problem.message);
}
