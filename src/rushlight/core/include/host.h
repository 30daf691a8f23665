/* What our own layers, Python and bundles, ask of the core beyond rushlight.h. It may change.
 *
 * It follows rushlight.h and kernel_abi.h. cffi parses it, so it holds no preprocessor lines. */

/* A cap on memory. Only rl_budget_take changes `used`. */
typedef struct rl_budget {
  int64_t limit, used;
} rl_budget;

/* Says whether there was room. A negative amount is given back. */
RL_HOST_API int32_t rl_budget_take(rl_budget *budget, int64_t bytes);

typedef struct rl_gpu rl_gpu;

/* Loading has two halves, so that a host can look at a file before it decides whether to trust it.
 * Zero is every field's default. */
typedef struct rl_host {
  const char *label;              /* for the file, in messages */
  const void *header;             /* the first 64 bytes of the only file to accept */
  const char *const *levels;      /* that this CPU runs, best first. Ends with null */
  const char *distrust;           /* why the file's own code may not run */
  rl_budget *budget;              /* in place of max_memory */
  int32_t has_no_cap;             /* without that, though the file's code may not run */
  void (*relieve)(void *context); /* frees what it can of that budget */
  int32_t interprets;             /* the host has a fallback for an operator that the core lacks */
  int32_t keeps_state;            /* and so calls only regions */
  int32_t prefers_steps;          /* every region that has steps runs them */
  int32_t loads_no_code;          /* it only wants to know what would run */
  int32_t has_mapped;             /* the data that it gives is a mapped file */
  rl_gpu *gpu;                    /* in place of one of the file's own */
  /* Hears why a call leaves a backend for the CPU. Anything but 0 fails the call instead. */
  int32_t (*hear_fallback)(const char *backend, const char *reason);
} rl_host;

typedef struct rl_file rl_file;

/* Reads and verifies the file at `path`, or if that is null, in memory. */
RL_HOST_API rushlight_status rl_open(const char *path, const void *data, size_t bytes,
                                     const rushlight_options *options, const rl_host *host,
                                     rl_file **file);

/* At most once for a file, with the same allocator. The model has its own hold on the file. */
RL_HOST_API rushlight_status rl_bind(rl_file *file, const rushlight_options *options,
                                     const rl_host *host, rushlight_model **model);
RL_HOST_API void rl_close(rl_file *file);

typedef struct rl_span {
  const char *data;
  int64_t bytes;
} rl_span;

/* The program and the libraries are private copies, so they stay as they were verified. */
RL_HOST_API rl_span rl_program_of(const rl_file *file);
RL_HOST_API rl_span rl_segment_of(const rl_file *file, int32_t index);

/* For tests of the upgraders: the function that this instruction calls, or null. */
RL_HOST_API const char *rl_callee_at(const rl_file *file, int32_t function, int32_t position);

typedef enum rl_tier {
  RL_BYTECODE,
  RL_NATIVE,
  RL_PORTABLE,
  RL_CUSTOM,
  RL_XNNPACK,
  RL_VULKAN
} rl_tier;

/* Where a region runs, and if that is not on its own backend, why. */
RL_HOST_API int32_t rl_tier_of(const rushlight_model *model, int32_t function, const char **reason);

/* A bit for each tier that the last call used. */
RL_HOST_API int32_t rl_tiers_used(const rushlight_model *model);

/* Whether the core keeps the state, and has every operator that the methods need. */
RL_HOST_API int32_t rl_runs_whole(const rushlight_model *model);

/* Rows with a counter for each tier. The first has its calls, where bytecode counts custom
 * operators. Two have the objects handed to it, and the last has the calls that it declined. */
enum { RL_CUSTOM_LOANS = 6, RL_XNNPACK_LOANS = 12, RL_DECLINES = 18, RL_COUNTER_COUNT = 24 };
RL_HOST_API void rl_count_calls(rushlight_model *model, int64_t *counters);

/* Messages name the input so, and its port keeps its name. */
RL_HOST_API void rl_label_input(rushlight_model *model, int32_t method, int32_t input,
                                const char *label);

/* The method's symbols, as the last call of rushlight_output_shapes found them. */
RL_HOST_API const int64_t *rl_symbols_of(const rushlight_model *model);

/* The host may read or write it until the next run. */
RL_HOST_API int32_t rl_state_of(rushlight_model *model, int32_t index, void **data);

/* After a fork, which may have caught another thread inside it. */
RL_HOST_API void rl_abandon_run(rushlight_model *model);

/* A call of one region, for a host's own interpreter. */
typedef struct rl_region_call {
  int32_t function;
  const rushlight_tensor *inputs; /* each in its spec's order, and with its shape in that order */
  int64_t *symbols;               /* those given, then room for those discovered */
  rushlight_tensor *outputs;      /* likewise ordered, and the model's until its next run */
  const rl_external *externals;   /* null, or one for each object. A null `run` is the core's own */
} rl_region_call;
RL_HOST_API int32_t rl_call_region(rushlight_model *model, const rl_region_call *call);

/* For a .ptl file's layers. Before binding, a row-major tensor replaces one of a file's weights,
 * and must outlive it. A region that XNNPACK has taken is then called as a kernel would call it,
 * which gives a rushlight_status or RL_DECLINED. */
RL_HOST_API void rl_lend_weight(rl_file *file, int32_t index, const rushlight_tensor *tensor);
RL_HOST_API int32_t rl_call_object(rushlight_model *model, int32_t function,
                                   const rl_tensor *tensors);

/* Whether XNNPACK can be opened by this name, or for null by the system's. The text, which has
 * RUSHLIGHT_ERROR_BYTES, says which library it is and what that lacks, or else why not. */
RL_HOST_API int32_t rl_describe_xnnpack(const char *name, char *text);

/* For tests: rushlight_usable_cores, with /proc and /sys under this folder. */
RL_HOST_API int32_t rl_usable_cores_under(const char *root);
