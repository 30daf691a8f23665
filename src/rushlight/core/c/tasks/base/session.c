/* A job's way to its model: methods, assets, and what earlier jobs have made of those. */

typedef void *(*maker)(job *own);

typedef struct keepsake {
  struct keepsake *next;
  maker make;
  void *made;
  chain *memory;
} keepsake;

/* What one call leaves in case the next can use it. It is the start of the task's own struct. */
typedef struct memo {
  chain *memory; /* in which it lies */
} memo;

struct rl_session {
  rushlight_model *model; /* only to ask: rushlight_find_method, rushlight_input_bounds */
  const rl_services *services;
  allocator allocator;
  chain *memory;
  _Atomic(keepsake *) keepsakes;
  _Atomic(memo *) memo;
  rl_job *last_job; /* of the public functions, whose results last until the next */
};

/* What `make` makes is made once, and lasts as long as the session. Its lists cannot grow later.
 * Threads share it, unless the model has state. Null on failure, or if `make` gave null. */
static void *keep(const job *own, maker make) {
  _Atomic(keepsake *) *const first = &own->session->keepsakes;
  if (!is_well(own)) return NULL;
  for (const keepsake *each = atomic_load(first); each; each = each->next)
    if (each->make == make) return each->made;
  job part = part_of(own);
  void *const made = make(&part);
  keepsake *const kept = NEW(&part, keepsake, 1);
  if (!kept) {
    end_part(&part);
    return NULL;
  }
  *kept = (keepsake){atomic_load(first), make, made, part.memory};
  while (!atomic_compare_exchange_weak(first, &kept->next, kept)) continue;
  return made;
}

/* Or null. It is then this thread's alone, to forget or to leave again. */
static memo *take_memo(rl_session *own) { return atomic_exchange(&own->memo, NULL); }

static void forget_memo(const rl_session *own, memo *old) {
  if (old) free_chain(old->memory, own->allocator);
}

static void leave_memo(rl_session *own, memo *next) {
  forget_memo(own, atomic_exchange(&own->memo, next));
}

static int hear_status(const job *own, int64_t status) {
  return status ? fail_plainly(own->outcome, (rushlight_status)status) : is_well(own);
}

/* For work that runs no method for a while. Gives 0 if the call has been cancelled. */
static int may_go_on(const job *own) {
  if (!is_well(own)) return 0;
  return hear_status(own,
                     own->session->services->must_stop(own->context) ? RUSHLIGHT_CANCELLED : 0);
}

static int64_t size_of_asset(const job *own, const char *name, void *buffer) {
  if (!is_well(own)) return ABSENT;
  const int64_t bytes = own->session->services->read_asset(own->context, name, buffer);
  return hear_status(own, bytes < ABSENT ? RUSHLIGHT_CANNOT_READ : 0) ? bytes : ABSENT;
}

static int has_asset(const job *own, const char *name) {
  return size_of_asset(own, name, NULL) != ABSENT;
}

/* A copy, which stays as it is once it has been checked. Its data is null if there is none. */
static rl_span read_asset(job *own, const char *name) {
  const int64_t bytes = size_of_asset(own, name, NULL);
  char *const copy = bytes == ABSENT ? NULL : new_array(own, bytes + 1, 1);
  return copy && size_of_asset(own, name, copy) == bytes ? (rl_span){copy, bytes} : (rl_span){0};
}

SELDOM static int refuse_version(const job *own, const char *name, int64_t found, int64_t newest) {
  return fail(own->outcome, RUSHLIGHT_TOO_NEW,
              "The file's %s has version %jd, and this release reads up to version %jd. Upgrade "
              "Rushlight.",
              name, found, newest);
}

/* One that tasks/assets.py wrote. Its map is &NOTHING if there is none. `name` must last. */
static fields read_settings(job *own, const char *name, int64_t newest_version) {
  job part = part_of(own);
  phrase flaw = {0};
  const rl_span text = read_asset(&part, name);
  const value *const map = text.data ? parse_json(own, text, &flaw) : &NOTHING;
  const value *const version = field(map ? map : &NOTHING, "version");
  end_part(&part);
  if (text.data && version->kind != RUSHLIGHT_INTEGER)
    refuse_asset(own, name, map ? "it has no version" : flaw.text);
  if (version->integer > newest_version)
    refuse_version(own, name, version->integer, newest_version);
  return (fields){own, is_well(own) ? map : &NOTHING, name};
}

/* Null if there is none. */
static const rushlight_method *find_method(const job *own, const char *name) {
  return rushlight_find_method(own->session->model, name);
}

/* For a method whose ports, or whose outputs' shapes, are not what the task needs. */
SELDOM static int refuse_method(const job *own, const char *name) {
  return fail(own->outcome, RUSHLIGHT_DAMAGED_WEIGHTS,
              "The file has no method '%s' that suits its task. Compile the model again.",
              name ? name : "forward");
}

/* Gives its `output_count` outputs, whose data last until the next run. Null on failure. The array
 * itself is the job's, so a loop that may run for long uses a part. */
static const rushlight_tensor *run_method(job *own, const char *name,
                                          const rushlight_tensor *inputs, int32_t input_count) {
  const rushlight_method *const method = find_method(own, name);
  if (!method || method->input_count != input_count) refuse_method(own, name);
  rushlight_tensor *const outputs =
      method ? NEW(own, rushlight_tensor, method->output_count) : NULL;
  if (!outputs) return NULL;
  const int32_t status = own->session->services->run(own->context, method, inputs, outputs);
  return hear_status(own, status) ? outputs : NULL;
}

static int reset_model(const job *own) {
  return is_well(own) && hear_status(own, own->session->services->reset(own->context));
}

static int64_t revision_of(const job *own) {
  const int64_t revision = is_well(own) ? own->session->services->revision(own->context) : ABSENT;
  return hear_status(own, revision < ABSENT ? RUSHLIGHT_FAILED_CHECK : 0) ? revision : ABSENT;
}

static int has_host(const job *own) { return own->session->services->ask != NULL; }

/* Calls the Python function that the job has under this name, with these arguments. The answer
 * lasts until the next, and is &NOTHING on failure. */
static const value *ask_host(const job *own, const char *question, const values *arguments) {
  if (!is_well(own)) return &NOTHING;
  const value list = {RUSHLIGHT_LIST, (int32_t)arguments->count, .items = arguments->at};
  const value *const answer = own->session->services->ask(own->context, question, &list);
  return hear_status(own, answer ? 0 : RUSHLIGHT_FAILED_CHECK) ? answer : &NOTHING;
}
