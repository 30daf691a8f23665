/* Loads a file through rushlight.h, and does with it all that an app might. Its own machine code
 * never runs. A crash, a leak, a hang, too much memory or a broken promise is a finding. */

#include <signal.h>
#include <sys/time.h>
#include <time.h>

/* The linters lack the sanitisers' headers. */
void __asan_poison_memory_region(const volatile void *start, size_t bytes);

enum {
  MOST_MEMORY = 16 << 20,
  MOST_INPUT_BYTES = 1 << 18,
  MOST_PORTS = 32,
  MOST_METHODS = 4,
  PATIENCE_NANOSECONDS = 40000000,
  HUNG_SECONDS = 10, /* of CPU time, so that a busy machine or a pause is no hang */
};

typedef struct trial {
  heap heap; /* first, since it is the allocator's context too */
  dice dice;
  int64_t deadline;
  span arena;
} trial;

typedef struct call {
  const rushlight_method *method;
  rushlight_tensor inputs[MOST_PORTS], foreseen[MOST_PORTS], outputs[MOST_PORTS];
  int64_t shapes[MOST_PORTS][RL_MOST_RANK];
} call;

/* The core's clock races, so that it asks `should_stop` at every look. Its dice are loaded. */
int64_t __wrap_rl_nanoseconds(void) {
  static _Thread_local int64_t now;
  return now += 1000000000;
}

uint64_t __wrap_rl_entropy(void) { return 1; }

static int64_t time_spent(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static int32_t is_late(void *context, const rushlight_model *model) {
  (void)model;
  return time_spent() > ((trial *)context)->deadline;
}

/* Dimensions with one formula get one size. Each `attempt` draws others, and the last the least. */
static int64_t choose_size(const rushlight_bounds *bounds, dice by_call, int32_t attempts_left) {
  for (const char *letter = bounds->formula; *letter; letter++) by_call.state += (uint8_t)*letter;
  const int64_t low = rl_max(bounds->low, 0);
  const int64_t more = attempts_left ? below(&by_call, one_in(&by_call, 4) ? 70 : 6) : 0;
  return rl_min((int64_t)((uint64_t)low + (uint64_t)more), bounds->high);
}

static void fill(dice *dice, const rushlight_tensor *input) {
  const int64_t size = RL_SIZE_OF[input->dtype], count = bytes_in(input) / size;
  const int is_wild = one_in(dice, 8);
  for (int64_t n = 0; n < count; n++) {
    const int64_t bits = is_wild ? near(dice, 3) : below(dice, input->dtype == RL_BOOL ? 2 : 8);
    char *const to = (char *)input->data + n * size;
    memcpy(memset(to, 0, (size_t)size), &bits, (size_t)rl_min(size, sizeof bits));
    if (input->dtype == RL_FLOAT32 && !is_wild) *(float *)to = (float)bits / 2 - 1;
  }
}

static int64_t bytes_within(const rushlight_tensor *tensor, int64_t most) {
  int64_t bytes = RL_SIZE_OF[tensor->dtype];
  for (int32_t axis = 0; axis < tensor->rank; axis++)
    if (tensor->shape[axis] < 0 || __builtin_mul_overflow(bytes, tensor->shape[axis], &bytes))
      return -1;
  return bytes <= most ? bytes : -1;
}

/* An input that would be too large has no data, which the core must notice. */
static void make_inputs(trial *own, rushlight_model *model, call *to, int32_t attempts_left) {
  const dice by_call = {(uint64_t)below(&own->dice, INT32_MAX)};
  const char *const name = to->method->name;
  for (int32_t n = 0; n < to->method->input_count; n++) {
    const rushlight_port *const port = &to->method->inputs[n];
    rushlight_tensor *const input = &to->inputs[n];
    for (int32_t axis = 0; axis < port->rank; axis++)
      to->shapes[n][axis] =
          choose_size(rushlight_input_bounds(model, name, n, axis), by_call, attempts_left);
    free(input->data);
    *input = (rushlight_tensor){NULL, to->shapes[n], port->rank, port->dtype};
    const int64_t bytes = bytes_within(input, MOST_INPUT_BYTES);
    if (bytes <= 0) continue;
    input->data = aligned_memory((size_t)bytes);
    fill(&own->dice, input);
    const rushlight_bounds *const values = rushlight_input_bounds(model, name, n, -1);
    if (values) *(int64_t *)input->data = choose_size(values, by_call, attempts_left);
  }
}

static int is_ok(const rushlight_model *model, rushlight_status status) {
  EXPECT(status != RUSHLIGHT_BUSY && status <= RUSHLIGHT_CANNOT_BIND);
  read_text(rushlight_last_error(model));
  return status == RUSHLIGHT_OK;
}

static int find_inputs(trial *own, rushlight_model *model, call *to) {
  const rushlight_method *const method = to->method;
  for (int32_t attempts_left = 3; attempts_left >= 0; attempts_left--) {
    make_inputs(own, model, to, attempts_left);
    if (is_ok(model, rushlight_output_shapes(model, method->name, to->inputs, method->input_count,
                                             to->foreseen, method->output_count)))
      return 1;
  }
  return 0;
}

static void check_output(const call *own, int32_t n) {
  const rushlight_port *const port = &own->method->outputs[n];
  const rushlight_tensor *const output = &own->outputs[n];
  EXPECT(output->dtype == port->dtype && output->rank == port->rank);
  for (int32_t axis = 0; axis < port->rank; axis++) {
    const int64_t size = output->shape[axis], foreseen = own->foreseen[n].shape[axis];
    EXPECT((port->shape[axis] < 0 || size == port->shape[axis]) &&
           (foreseen < 0 || size == foreseen));
  }
  read_tensor(output);
}

static void run_call(trial *own, rushlight_model *model, call *given) {
  const rushlight_method *const method = given->method;
  const int has_buffers = one_in(&own->dice, 2);
  void *buffers[MOST_PORTS] = {0};
  size_t room[MOST_PORTS] = {0};
  for (int32_t n = 0; has_buffers && n < method->output_count; n++) {
    const int64_t bytes = bytes_within(&given->foreseen[n], MOST_INPUT_BYTES);
    if (bytes >= 0) buffers[n] = aligned_memory(room[n] = (size_t)bytes);
    given->outputs[n].data = buffers[n];
  }
  if (is_ok(model,
            rushlight_run_into(model, method->name, given->inputs, method->input_count,
                               given->outputs, has_buffers ? room : NULL, method->output_count)))
    for (int32_t n = 0; n < method->output_count; n++) check_output(given, n);
  for (int32_t n = 0; n < method->output_count; n++) free(buffers[n]);
}

static void run_methods(trial *own, rushlight_model *model) {
  for (int32_t index = 0; index < rl_min(rushlight_method_count(model), MOST_METHODS); index++) {
    static call next;
    const rushlight_method *const method = next.method = rushlight_method_at(model, index);
    if (method->input_count > MOST_PORTS || method->output_count > MOST_PORTS) continue;
    if (!is_late(own, model) && find_inputs(own, model, &next)) run_call(own, model, &next);
    for (int32_t n = 0; n < method->input_count; n++) {
      free(next.inputs[n].data);
      next.inputs[n].data = NULL;
    }
  }
}

static void read_description(rushlight_model *model) {
  const char *name;
  read_text(rushlight_name(model));
  read_text(rushlight_version(model));
  read_text(rushlight_warning(model));
  for (int32_t index = 0; index < rushlight_method_count(model); index++) {
    const rushlight_method *const method = rushlight_method_at(model, index);
    EXPECT(rushlight_find_method(model, method->name) == method);
    read_text(rushlight_backend(model, method->name));
    for (int32_t n = 0; n < method->input_count; n++) read_text(method->inputs[n].name);
    for (int32_t n = 0; n < method->output_count; n++) read_text(method->outputs[n].name);
  }
  for (int32_t index = 0; (name = rushlight_asset_name(model, index)); index++) {
    char start[256];
    size_t bytes;
    is_ok(model, rushlight_read_asset(model, name, start, sizeof start, &bytes));
  }
}

/* The second run meets what the first left behind. */
static void use(trial *own, rushlight_model *model) {
  rushlight_model *clone;
  read_description(model);
  is_ok(model, rushlight_seed(model, 1));
  run_methods(own, model);
  if (one_in(&own->dice, 2)) is_ok(model, rushlight_reset(model));
  if (one_in(&own->dice, 4) && is_ok(model, rushlight_clone(model, &clone))) {
    rushlight_destroy(model);
    model = clone;
    is_ok(model, rushlight_seed(model, 2));
  } else if (one_in(&own->dice, 4) && rushlight_arena_bytes(model) < MOST_MEMORY) {
    own->arena.bytes = (int64_t)rushlight_arena_bytes(model);
    own->arena.data = malloc((size_t)own->arena.bytes);
    is_ok(model, rushlight_use_arena(model, own->arena.data, (size_t)own->arena.bytes));
  }
  if (one_in(&own->dice, 2) || own->arena.data) run_methods(own, model);
  rushlight_destroy(model);
}

static int64_t stored_bytes(span program, int64_t weight) {
  const mutation terms = {.program = program, .root = root_of(program)};
  const int64_t shape = get(program, field_at(program, weight, RL_WEIGHT_SHAPE), 4);
  const int64_t operands = vector_at(program, terms.root, RL_PROGRAM_OPERANDS);
  int64_t bytes = RL_SIZE_OF[get(program, field_at(program, weight, RL_WEIGHT_DTYPE), 1)];
  for (int64_t axis = 0; axis < term_field(&terms, shape, RL_TERM_COUNT); axis++) {
    const int64_t part = term_field(&terms, shape, RL_TERM_VALUE) + axis;
    const int64_t size = get(program, item_at(program, operands, part, 4), 4);
    bytes = (int64_t)((uint64_t)bytes * (uint64_t)term_field(&terms, size, RL_TERM_VALUE));
  }
  return bytes;
}

/* Of a file that has loaded. A kernel that reads past one weight must not find the next. */
static void fence_weights(span file) {
  const span program = {file.data + RL_HEADER_BYTES, get(file, RL_HEADER_PROGRAM_LENGTH, 8)};
  const int64_t weights = vector_at(program, root_of(program), RL_PROGRAM_WEIGHTS);
  uint8_t *const segment = file.data + next_page(RL_HEADER_BYTES + program.bytes);
  int64_t end = 0;
  for (int32_t is_fencing = 0; is_fencing < 2; is_fencing++, end = 0)
    for (int64_t n = 0; n < length_of(program, weights); n++) {
      const int64_t weight = follow(program, item_at(program, weights, n, 4));
      const int64_t offset = get(program, field_at(program, weight, RL_WEIGHT_OFFSET), 8);
      if (offset < end || get(program, field_at(program, weight, RL_WEIGHT_SEGMENT), 4)) return;
      const int has_layout = get(program, field_at(program, weight, RL_WEIGHT_LAYOUT_TYPE), 1) != 0;
      if (has_layout) return;
      if (is_fencing) __asan_poison_memory_region(segment + end, (size_t)(offset - end));
      end = offset + stored_bytes(program, weight);
    }
}

/* The file lies on its boundary, so only the core's record of it comes before the cap. */
static void *allocate_within_reason(void *context, size_t bytes, int32_t must_be_zero) {
  EXPECT(((heap *)context)->bytes + (int64_t)bytes <= MOST_MEMORY + 4096);
  return allocate(context, bytes, must_be_zero);
}

static void report_hang(int signal_number) { (void)signal_number, abort(); }

/* For a test of the verifiers, which needs real files. */
static int save_if_asked(span file) {
  static int number;
  const char *const folder = getenv("SAVE_FILES_IN");
  if (!folder) return 0;
  char path[1024];
  EXPECT(snprintf(path, sizeof path, "%s/%d.rush", folder, number++) < (int)sizeof path);
  FILE *const stream = fopen(path, "wb");
  EXPECT(stream && fwrite(file.data, 1, (size_t)file.bytes, stream) == (size_t)file.bytes);
  EXPECT(!fclose(stream));
  return 1;
}

static int has_machine_code(span file) {
  const span program = {file.data + RL_HEADER_BYTES, file.bytes - RL_HEADER_BYTES};
  return length_of(program, vector_at(program, root_of(program), RL_PROGRAM_LIBRARIES)) > 0;
}

static void try_file(span file, head first) {
  trial own = {.dice = {first.choices}, .deadline = time_spent() + PATIENCE_NANOSECONDS};
  char error[RUSHLIGHT_ERROR_BYTES];
  rushlight_options options = options_of_app(&own.heap);
  options.error = error;
  options.max_memory = MOST_MEMORY;
  options.should_stop = is_late;
  options.xnnpack_library = getenv("RUSHLIGHT_XNNPACK");
  options.allocate = allocate_within_reason;
  if (!has_machine_code(file)) options.allow_native = RUSHLIGHT_ALLOW_NATIVE; /* for shaders */
  offer_idle_gpu(&own.dice, &options);
  if (first.choices) {
    options.threads = one_in(&own.dice, 10) ? 3 : 1;
    options.strict = one_in(&own.dice, 20);
    if (one_in(&own.dice, 10)) options.allow_native = RUSHLIGHT_FORBID_NATIVE;
    if (one_in(&own.dice, 10)) options.registries = NULL;
    if (one_in(&own.dice, 20)) options.operators = NULL;
    if (one_in(&own.dice, 20)) own.heap.refused = 1 + below(&own.dice, 200);
  }
  rushlight_model *model;
  const rushlight_status status =
      rushlight_create_from_memory(file.data, (size_t)file.bytes, &options, &model);
  EXPECT(!status == !!model && !status == !error[0]);
  if (model) fence_weights(file);
  if (model) use(&own, model);
  EXPECT(!own.heap.blocks && !open_shifts && !idle_gpu.objects);
  free(own.arena.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  const span input = {(uint8_t *)data, (int64_t)bytes};
  head first;
  span program;
  if (!split(input, &first, &program)) return 0;
  const span file = make_file(input, first, program);
  (void)signal(SIGPROF, report_hang);
  setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {HUNG_SECONDS, 0}}, NULL);
  if (!save_if_asked(file)) try_file(file, first);
  setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
  free(file.data);
  return 0;
}
