/* What binding adds to a file: all that a model and its clones share, and never change. */

/* The kinds of value that only a method's bytecode has. They follow the steps' own. */
enum { RL_SLOT = RL_KIND_COUNT, RL_LIST, RL_LITERAL };

/* A function means one thing as steps, and another between regions. */
typedef enum dialect { STEPS, METHODS, DIALECTS } dialect;

/* An instruction, with what it refers to. */
typedef struct order {
  int32_t opcode, x, n, pops, pushes;
  int32_t operation; /* of an OP, or RL_DO_REGION for such a CALL */
  int32_t place;     /* in the frame: of a list's items, or of a callee's frame */
  int32_t block;     /* of an allocation, or the first of a callee's */
} order;

/* Nothing recurses, so every place that calls it has a frame and blocks for it. */
typedef struct prepared {
  const rl_function *function;
  order *orders;
  rl_value *constants;
  int64_t frame_values, stack_depth, block_count;
  rl_needs needs;
  int32_t tiers; /* a bit for each that it may run on */
} prepared;

/* Part of a kernel's interface. */
typedef struct listed_sizes {
  const int64_t *next, *end;
} listed_sizes;

struct region;
struct workplace;

/* A delegate's result when it has run the region's steps itself, and their answer stands. */
enum { RL_RAN_STEPS = RL_DECLINED + 1 };

/* A backend that stands on a library which the device may lack. */
typedef struct delegate {
  const char *name;
  rl_tier tier;
  /* Says whether it took the region. If not, the load has failed or `reason` says why. */
  int (*bind)(loading *load, struct region *own, phrase *reason);
  /* Fills the outputs, as a kernel would. RL_DECLINED leaves the call to the region's steps. */
  int32_t (*run)(struct workplace *place);
  /* Null, or readies a caller for one of its objects. The operator takes that one's workplace. */
  rl_operator (*lend)(struct workplace *caller, const struct region *object);
  /* Null, or forgets the calls that a fork has caught. */
  void (*abandon)(const rl_file *file);
  /* These free what a model, and then what the file, has had of it, however little that was. */
  void (*release)(rushlight_model *model);
  void (*unbind)(const rl_file *file);
} delegate;

typedef struct region {
  const rl_handle *handle;
  rl_tier tier;
  const char *reason; /* why that is not its own backend */
  int32_t (*kernel)(rl_context *context);
  listed_sizes guards; /* that the kernel relies on, whatever the file says */
  const void **parameters;
  const prepared *code; /* its steps, or its bytecode */
  const delegate *delegate;
  void *delegated; /* what its delegate made of it */
  rushlight_object object;
  const rushlight_operator *maker;
  int32_t tiers; /* likewise, or 0 until some method has been found to need it */
} region;

static int has_steps(const region *own) { return own->code && own->tier != RL_BYTECODE; }

/* A number that a call shows, and what it must equal. */
typedef struct observation {
  int32_t input, axis; /* -1 for an int's own value */
  const rl_term *size;
} observation;

typedef struct method_plan {
  const rl_method *method;
  rushlight_method ports;
  const rl_tree **inputs, **outputs; /* the leaf of each port */
  const char **labels;               /* of the inputs, for messages */
  rushlight_bounds **bounds;
  LIST(observation) observations;
  const prepared *code; /* null if its function is a region */
  int64_t output_sizes;
  int32_t tiers;
  int32_t writes_in_place; /* whether that region can be given the caller's buffers */
} method_plan;

typedef struct kernel_library {
  const char *path; /* null if it is the file's own, or is linked */
  const rl_kernel *kernels;
  int32_t count;
  const int64_t *const *interfaces; /* null if it is from before there were any */
#if defined(RL_LOADS_ELF)
  char *image;
  size_t image_bytes;
#else
  rl_system_library system;
#endif
} kernel_library;

enum { MOST_LEVELS = 8 };

typedef struct binding {
  rushlight_options options; /* without what need not outlive the load */
  LIST(rushlight_operator) operators;
  LIST(kernel_library) libraries;
  const delegate *const *delegates; /* ends with null */
  struct xnn_shared *xnnpack;
  struct gpu_file *gpu_file;
  int32_t (*hear_fallback)(const char *backend, const char *reason);
  const rl_level *level;
  prepared *code[DIALECTS]; /* these and the regions go by function */
  region *regions;
  method_plan *plans;
  const char *warning;
  phrase missing; /* the operators that the methods need, and the core lacks */
  int32_t misses_custom, keeps_state;
} binding;
