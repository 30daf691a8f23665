/* The interface of api.h, over the tables above. */

/* A kernel's own blocks come first, and then one for each output. */
enum { ALL_BLOCKS = MOST_BLOCKS + MOST_OUTPUTS };

struct MODEL_model {
  weights_file *weights;
  file_stamp checked; /* of a mapped file, when it was last found to hold these weights */
  int lease;
  rl_context context;
  int32_t level;
  atomic_int is_busy;
  void *states[STATE_COUNT + 1], *state_owners[STATE_COUNT + 1];
  rl_block blocks[ALL_BLOCKS];
  void *block_owners[ALL_BLOCKS];
  char *arena;
  uint64_t arena_size;
  const void *parameters[MOST_PARAMETERS];
  void *inputs[MOST_INPUTS], *outputs[MOST_OUTPUTS];
  int64_t symbols[MOST_SYMBOLS], kernel_sizes[MOST_SYMBOLS], result_sizes[MOST_RESULT_SIZES];
  rl_number numbers[MOST_OUTPUTS];
  uint64_t taken, most_taken; /* by blocks */
  char error[512];
};

static int has_identity(const weights_file *file) {
  return !memcmp(((const weights_header *)file->data)->identity, IDENTITY, sizeof IDENTITY);
}

static rushlight_status check_weights(const weights_file *file) {
  weights_header header;
  if (file->bytes < sizeof header) return RUSHLIGHT_DAMAGED_WEIGHTS;
  memcpy(&header, file->data, sizeof header);
  if (!has_identity(file)) return RUSHLIGHT_WRONG_WEIGHTS;
  if (file->bytes != WEIGHTS_BYTES || header.bytes != WEIGHTS_BYTES) return RUSHLIGHT_DAMAGED_WEIGHTS;
  uint64_t sum = 0, sum_of_sums = 0;
  const uint64_t *const words = (const uint64_t *)file->data;
  for (size_t n = sizeof header / 8; n < file->bytes / 8; n++) sum_of_sums += sum += words[n];
  return sum == header.sum && sum_of_sums == header.sum_of_sums ? RUSHLIGHT_OK : RUSHLIGHT_DAMAGED_WEIGHTS;
}

static void let_go(MODEL_model *model) {
  if (model->weights->takes_leases) end_lease(model->lease);
}

/* Every use of the weights lies between these two. */
static rushlight_status begin_reading(MODEL_model *model) {
  const weights_file *const file = model->weights;
  if (!file->mapping) return RUSHLIGHT_OK;
  if (file->takes_leases && (model->lease = take_lease(file->descriptor)) < 0) return RUSHLIGHT_CHANGED_WEIGHTS;
  const file_stamp now = stamp_of(file);
  /* The header too, since some file systems keep times only to the second. */
  if (is_untouched(now, model->checked) && has_identity(file)) return RUSHLIGHT_OK;
  const rushlight_status status = now.bytes == (int64_t)file->bytes ? check_weights(file) : RUSHLIGHT_DAMAGED_WEIGHTS;
  if (!status) return model->checked = now, status;
  let_go(model);
  return model->checked.bytes ? RUSHLIGHT_CHANGED_WEIGHTS : status;
}

/* A writer waits only so long, and root needs no permission. */
static rushlight_status end_reading(MODEL_model *model, rushlight_status status) {
  if (!model->weights->mapping) return status;
  const int is_as_it_was = is_unwritten(stamp_of(model->weights), model->checked);
  let_go(model);
  if (!is_as_it_was && WRITE_FLAG >= 0) *(uint8_t *)model->states[rl_max(WRITE_FLAG, 0)] = 1;
  return is_as_it_was ? status : RUSHLIGHT_CHANGED_WEIGHTS;
}

static int32_t reserve(rl_context *context, int32_t index, int64_t bytes) {
  MODEL_model *const model = context->host;
  rl_block *const block = &model->blocks[index];
  const uint64_t size = (bytes / ALIGNMENT + 1) * ALIGNMENT;
  if (!model->arena) model->taken -= block->capacity;
  if (model->taken + size > model->most_taken) model->most_taken = model->taken + size;
  free(model->block_owners[index]);
  model->block_owners[index] = NULL;
  if (!model->arena)
    block->data = allocate(size, &model->block_owners[index]);
  else
    block->data = model->taken + size <= model->arena_size ? model->arena + model->taken : NULL;
  block->capacity = block->data ? size : 0;
  model->taken += block->capacity;
  return block->data ? RL_OK : RL_OUT_OF_MEMORY;
}

static void drop_blocks(MODEL_model *model) {
  for (int index = 0; index < ALL_BLOCKS; index++) free(model->block_owners[index]);
  memset(model->blocks, 0, sizeof model->blocks);
  memset(model->block_owners, 0, sizeof model->block_owners);
  model->taken = 0;
}

void MODEL_destroy(MODEL_model *model) {
  if (!model) return;
  rl_pool_destroy(model->context.pool);
  drop_blocks(model);
  for (int index = 0; index < STATE_COUNT; index++) free(model->state_owners[index]);
  release_file(model->weights);
  free(model);
}

static rushlight_status set_first_state(MODEL_model *model, int is_zeroed) {
  const rushlight_status status = begin_reading(model);
  if (status) return status;
  for (int index = 0; index < STATE_COUNT; index++) {
    const state_plan *const state = &STATES[index];
    if (state->initial)
      memcpy(model->states[index], model->weights->data + state->initial, state->bytes);
    else if (!is_zeroed)
      memset(model->states[index], 0, state->bytes);
  }
  return end_reading(model, RUSHLIGHT_OK);
}

/* Takes over one use of the weights, even if it fails. */
static rushlight_status assemble(weights_file *weights, file_stamp checked, int32_t threads, MODEL_model **made) {
  MODEL_model *const model = calloc(1, sizeof *model);
  if (!model) return release_file(weights), RUSHLIGHT_OUT_OF_MEMORY;
  model->weights = weights;
  model->checked = checked;
  while (model->level < LEVEL_COUNT && !cpu_has(LEVELS[model->level])) model->level++;
  if (model->level == LEVEL_COUNT) return MODEL_destroy(model), RUSHLIGHT_UNSUPPORTED_CPU;
  for (int index = 0; index < STATE_COUNT; index++)
    if (!(model->states[index] = allocate(STATES[index].bytes, &model->state_owners[index])))
      return MODEL_destroy(model), RUSHLIGHT_OUT_OF_MEMORY;
  const rushlight_status status = set_first_state(model, 1);
  if (status) return MODEL_destroy(model), status;
  threads = rl_max(rl_min(threads ? threads : usable_cores(), MOST_THREADS), 1);
  model->context = (rl_context){
      .abi_version = RL_ABI_VERSION,
      .threads = threads,
      .pool = threads > 1 ? rl_pool_create(threads) : NULL,
      .parallel_for = rl_pool_parallel_for,
      .parameters = model->parameters,
      .inputs = model->inputs,
      .outputs = model->outputs,
      .sizes = model->kernel_sizes,
      .blocks = model->blocks,
      .reserve = reserve,
      .seed = (uint64_t)time(NULL) << 32 ^ (uintptr_t)model,
      .host = model,
  };
  *made = model;
  return RUSHLIGHT_OK;
}

static rushlight_status create(const char *path, const void *data, size_t bytes, int32_t threads,
                               MODEL_model **model) {
  if (model) *model = NULL;
  if (!model || !(path || data) || threads < 0) return RUSHLIGHT_BAD_ARGUMENT;
  weights_file *const file = calloc(1, sizeof *file);
  if (!file) return RUSHLIGHT_OUT_OF_MEMORY;
  *file = (weights_file){.data = data, .bytes = bytes, .users = 1};
  if (path && !map_file(path, file) && !copy_file(path, file)) return release_file(file), RUSHLIGHT_CANNOT_READ;
  if ((uintptr_t)data % ALIGNMENT) {
    void *const copy = allocate(bytes, &file->owner);
    if (!copy) return release_file(file), RUSHLIGHT_OUT_OF_MEMORY;
    file->data = memcpy(copy, data, bytes);
  }
  const rushlight_status status = file->mapping ? RUSHLIGHT_OK : check_weights(file); /* or its first use does */
  return status ? (release_file(file), status) : assemble(file, (file_stamp){0}, threads, model);
}

rushlight_status MODEL_create(const char *weights_path, int32_t threads, MODEL_model **model) {
  return create(weights_path, NULL, 0, threads, model);
}

rushlight_status MODEL_create_from_memory(const void *weights, size_t bytes, int32_t threads, MODEL_model **model) {
  return create(NULL, weights, bytes, threads, model);
}

static rushlight_status enter(MODEL_model *model) {
  return !model ? RUSHLIGHT_BAD_ARGUMENT : atomic_exchange(&model->is_busy, 1) ? RUSHLIGHT_BUSY : RUSHLIGHT_OK;
}

static rushlight_status leave(MODEL_model *model, rushlight_status status) {
  atomic_store(&model->is_busy, 0);
  return status;
}

rushlight_status MODEL_clone(MODEL_model *model, MODEL_model **clone) {
  if (clone) *clone = NULL;
  rushlight_status status = clone ? enter(model) : RUSHLIGHT_BAD_ARGUMENT;
  if (status) return status;
  atomic_fetch_add(&model->weights->users, 1);
  status = assemble(model->weights, model->checked, model->context.threads, clone);
  for (int index = 0; !status && index < STATE_COUNT; index++)
    memcpy((*clone)->states[index], model->states[index], STATES[index].bytes);
  return leave(model, status);
}

rushlight_status MODEL_reset(MODEL_model *model) {
  const rushlight_status status = enter(model);
  return status ? status : leave(model, set_first_state(model, 0));
}

rushlight_status MODEL_use_arena(MODEL_model *model, void *memory, size_t bytes) {
  const rushlight_status status = enter(model);
  if (status) return status;
  drop_blocks(model);
  model->arena = memory ? aligned_up(memory) : NULL;
  model->arena_size = memory ? rl_max((int64_t)bytes - (model->arena - (char *)memory), 0) : 0;
  return leave(model, RUSHLIGHT_OK);
}

size_t MODEL_arena_bytes(const MODEL_model *model) { return model ? model->most_taken + ALIGNMENT : 0; }

int32_t MODEL_method_count(void) { return METHOD_COUNT; }

const rushlight_method *MODEL_method(int32_t index) {
  return index >= 0 && index < METHOD_COUNT ? &METHODS[index] : NULL;
}

const rushlight_method *MODEL_find_method(const char *name) {
  for (int index = 0; index < METHOD_COUNT; index++)
    if ((!name && METHOD_COUNT == 1) || !strcmp(METHODS[index].name, name ? name : "forward")) return &METHODS[index];
  return NULL;
}

const char *MODEL_status_message(rushlight_status status) {
  static const char *const messages[] = {
      "No error.",
      "An argument is null or out of range, or names no method. Check the call against the header.",
      "The weights cannot be read. Check their path and permissions.",
      "The weights are truncated or damaged. Copy them again.",
      "These are not this model's weights. Use the file that was written with this library.",
      "This CPU lacks the instructions that the model was compiled for. Bundle it for the whole platform.",
      "There is not enough memory. Use smaller inputs, or a larger arena.",
      "An input has the wrong type or shape. Compare it with the method's description.",
      "The model refused a value in its inputs, such as an index that is out of range.",
      "An earlier run failed after it had begun to write the state. Reset the model.",
      "Another thread is using this model. Give each thread a clone.",
      "The weights file was overwritten, or is open for writing. Create the model again, and replace a file by renaming.",
  };
  return (size_t)status < sizeof messages / sizeof *messages ? messages[status] : "No such status.";
}

const char *MODEL_last_error(const MODEL_model *model) { return model ? model->error : ""; }

#define FAIL(status, ...) (snprintf(model->error, sizeof model->error, __VA_ARGS__), status)
#define FAIL_PLAINLY(status) FAIL(status, "%s", MODEL_status_message(status))

static rushlight_status check_input(MODEL_model *model, const rushlight_port *port, const rushlight_tensor *input) {
  if (input->dtype != port->dtype || input->rank != port->rank || (input->rank && !input->shape))
    return FAIL(RUSHLIGHT_BAD_INPUT, "%s must have dtype %d and %d dimensions, but has dtype %d and %d.", port->name,
                port->dtype, port->rank, input->dtype, input->rank);
  double bytes = port->element_bytes;
  for (int axis = 0; axis < port->rank; axis++) {
    const long long size = input->shape[axis], fixed = port->shape[axis];
    if (fixed >= 0 && size != fixed)
      return FAIL(RUSHLIGHT_BAD_INPUT, "Dimension %d of %s must be %lld, but is %lld.", axis, port->name, fixed, size);
    if (size < 0 || size > MOST_BYTES || (bytes *= size) > MOST_BYTES)
      return FAIL(RUSHLIGHT_BAD_INPUT, "Dimension %d of %s cannot be %lld.", axis, port->name, size);
  }
  if (bytes && (!input->data || (uintptr_t)input->data % port->element_bytes))
    return FAIL(RUSHLIGHT_BAD_INPUT, "The data of %s is null, or not aligned to its elements.", port->name);
  for (int index = 0; bytes && index < ALL_BLOCKS; index++)
    if ((uintptr_t)input->data - (uintptr_t)model->blocks[index].data < (uint64_t)model->blocks[index].capacity)
      return FAIL(RUSHLIGHT_BAD_INPUT, "%s is an earlier output, which this run overwrites. Pass a copy.", port->name);
  return RUSHLIGHT_OK;
}

/* In a kernel's message, {0} and {1} stand for its details. */
static rushlight_status fail_check(MODEL_model *model, const char *message) {
  char *to = model->error;
  for (; *message && to < model->error + sizeof model->error - 24; message++) {
    if (strncmp(message, "{0}", 3) && strncmp(message, "{1}", 3)) {
      *to++ = *message;
    } else {
      to += snprintf(to, 24, "%lld", (long long)model->context.details[message[1] - '0']);
      message += 2;
    }
  }
  *to = 0;
  return RUSHLIGHT_FAILED_CHECK;
}

static int has_room(MODEL_model *model, int32_t block, double bytes) {
  return bytes < model->blocks[block].capacity ||
         (bytes <= MOST_BYTES && reserve(&model->context, block, (int64_t)bytes) == RL_OK);
}

static rushlight_status run(MODEL_model *model, const rushlight_method *method, const rushlight_tensor *inputs,
                            rushlight_tensor *outputs) {
  const method_plan *const plan = &PLANS[method - METHODS];
  const call call = {inputs, model->states, model->symbols, model->inputs, model->outputs, model->kernel_sizes};
  uint8_t *const is_half_written = WRITE_FLAG < 0 ? NULL : model->states[rl_max(WRITE_FLAG, 0)];
  if (is_half_written && *is_half_written) return FAIL_PLAINLY(RUSHLIGHT_NEEDS_RESET);
  for (int index = 0; index < method->input_count; index++)
    if (check_input(model, &method->inputs[index], &inputs[index])) return RUSHLIGHT_BAD_INPUT;
  const char *const broken = plan->bind(&call);
  if (broken) return FAIL(RUSHLIGHT_BAD_INPUT, "%s", broken);

  double bytes[MOST_OUTPUTS];
  if (model->arena) drop_blocks(model);
  plan->measure(&call, bytes);
  for (int index = 0; index < plan->kernel_output_count; index++) {
    if (!has_room(model, MOST_BLOCKS + index, bytes[index])) return FAIL_PLAINLY(RUSHLIGHT_OUT_OF_MEMORY);
    model->outputs[index] = model->blocks[MOST_BLOCKS + index].data;
  }
  for (int index = 0; plan->parameters[index]; index++)
    model->parameters[index] = model->weights->data + plan->parameters[index];
  if (plan->first_kernel >= 0) {
    const int32_t code = MODEL_kernels[plan->first_kernel + model->level].run(&model->context);
    if (code) return code > 0 ? fail_check(model, plan->failures[code - 1]) : FAIL_PLAINLY(RUSHLIGHT_OUT_OF_MEMORY);
  }
  if (is_half_written) *is_half_written = 0;
  for (int index = 0; index < method->output_count; index++)
    outputs[index] = (rushlight_tensor){.rank = method->outputs[index].rank, .dtype = method->outputs[index].dtype};
  plan->finish(&call, outputs, model->result_sizes, model->numbers);
  return RUSHLIGHT_OK;
}

rushlight_status MODEL_run(MODEL_model *model, const char *name, const rushlight_tensor *inputs, int32_t input_count,
                           rushlight_tensor *outputs, int32_t output_count) {
  const rushlight_method *const method = MODEL_find_method(name);
  const rushlight_status status = enter(model);
  if (status) return status;
  model->error[0] = 0;
  if (!method) return leave(model, FAIL(RUSHLIGHT_BAD_ARGUMENT, "There is no method %s.", name ? name : "forward"));
  if (input_count != method->input_count || output_count != method->output_count || (input_count && !inputs) ||
      (output_count && !outputs))
    return leave(model, FAIL(RUSHLIGHT_BAD_ARGUMENT, "%s takes %d inputs and gives %d outputs.", method->name,
                             method->input_count, method->output_count));
  rushlight_status outcome = begin_reading(model);
  if (!outcome) outcome = end_reading(model, run(model, method, inputs, outputs));
  return leave(model, outcome == RUSHLIGHT_CHANGED_WEIGHTS ? FAIL_PLAINLY(outcome) : outcome);
}
