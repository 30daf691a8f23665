/* A loaded file, which a model and its clones share, and the load that is making it. */

/* Another program may overwrite or shorten a file at any time, and a library may not take over
 * SIGBUS. So a path is mapped only where a run can keep writers waiting, or none is allowed. */
typedef struct source {
  const char *data;
  int64_t bytes;
  void *mapping;
  size_t mapped_bytes;
  int descriptor; /* negative unless the file is watched for changes */
  int takes_leases;
  int is_mapped;  /* from a file, by the core or by its host */
  rl_stamp stamp; /* from before it was verified */
} source;

struct rl_file {
  atomic_int users;
  allocator allocator;
  chain *memory;
  source source;
  uint8_t header[RL_HEADER_BYTES];
  rl_span encoded;
  rl_program program;
  struct binding *binding;
  rl_budget own_budget;
};

typedef struct loading {
  rl_file *file;
  rl_program *program;
  rushlight_pool *pool; /* for checksums, and then for the model */
  const char *label;
  rl_span encoded;                /* the FlatBuffers being read: the program, or a payload */
  const char *place, *place_name; /* what the verifier is in */
  int64_t allowance;              /* of what a file may spell out by sharing its parts */
  int64_t flow_allowance;         /* likewise, of work in following jumps */
  int64_t copied_bytes;           /* of weights that lay off their boundaries */
  rl_terms terms;                 /* those read so far */
  outcome outcome;
  rl_term no_term; /* stands for every term once the load has failed */
  int32_t last_mark;
  rushlight_options options;
  rl_host host;
  scope names;
} loading;

static int is_well(const loading *load) { return !load->outcome.status; }

/* Zeroed, and freed with the file. Null once the load has failed. */
static void *new_array(loading *load, int64_t count, size_t size) {
  rl_file *const file = load->file;
  return add_to_chain(&file->memory, &file->allocator, times(count, (int64_t)size), 1,
                      &load->outcome);
}

static void *new_items(loading *load, int32_t length, size_t size, int32_t *count) {
  void *const items = length ? new_array(load, length, size) : NULL;
  *count = items ? length : 0;
  return items;
}

/* If the load has failed, the list is left empty. */
#define NEW_LIST(load, list, length) \
  ((list).at = new_items(load, (int32_t)(length), sizeof *(list).at, &(list).count))

/* On a tensor's boundary. */
static char *copy_of(loading *load, const void *data, int64_t bytes) {
  rl_file *const file = load->file;
  char *const copy = add_to_chain(&file->memory, &file->allocator, bytes + 1, 0, &load->outcome);
  if (!copy) return NULL;
  memcpy(copy, data, (size_t)bytes);
  copy[bytes] = 0;
  return copy;
}

static const char *keep_text(loading *load, const char *text) {
  return copy_of(load, text, (int64_t)strlen(text));
}

/* For a file that cannot be read as the format says. */
PRINTS(2) SELDOM static int damaged(loading *load, const char *format, ...) {
  phrase problem = {0};
  va_list arguments;
  va_start(arguments, format);
  append_list(problem.text, sizeof problem.text, format, arguments);
  va_end(arguments);
  return fail(&load->outcome, RUSHLIGHT_DAMAGED_WEIGHTS,
              "%s is damaged: %s. Copy or compile it again.", load->label, problem.text);
}

/* For one that can be read, and contradicts itself. */
PRINTS(2) SELDOM static int malformed(loading *load, const char *format, ...) {
  phrase problem = {0}, place = {0};
  va_list arguments;
  va_start(arguments, format);
  append_list(problem.text, sizeof problem.text, format, arguments);
  va_end(arguments);
  load->place ? append(&place, "%s '%s'", load->place, load->place_name)
              : append(&place, "the program");
  return fail(&load->outcome, RUSHLIGHT_DAMAGED_WEIGHTS,
              "The model '%s' is malformed: in %s, %s. Copy or compile it again.",
              load->program->name->text, place.text, problem.text);
}

static void enter_place(loading *load, const char *place, const char *name) {
  load->place = place;
  load->place_name = name;
}

static int spend(loading *load, int64_t work) {
  return (load->allowance -= work) >= 0 ? is_well(load)
                                        : damaged(load, "its program repeats its parts too often");
}

static int too_new(loading *load, const char *what, int64_t found, int64_t supported,
                   const char *doubt) {
  return fail(&load->outcome, RUSHLIGHT_TOO_NEW,
              "%s has %s version %jd, and this release reads up to version %jd. Upgrade Rushlight "
              "here, or compile the model again with this release.%s",
              load->label, what, found, supported, doubt);
}
