/* What one model has to itself: its state, its threads and its working memory. */

/* The memory behind a block. A block's capacity is 0 at the start of each run, so that it shows
 * what that run has asked for. */
typedef struct holding {
  rl_block *block;
  void *memory;
  int64_t bytes;
  int64_t needed;       /* the most that a recent run has asked for */
  struct holding *next; /* among those that have ever been used */
  int32_t is_listed;
  const struct workplace *owner; /* if only a call of that region needs what it holds */
} holding;

typedef struct own_block {
  rl_block block;
  holding holding;
} own_block;

/* A tensor's copy in a GPU's memory. */
typedef struct mirror {
  struct rl_resident *resident; /* or null, until it is needed */
  int32_t is_state;
  int32_t is_on_gpu; /* whether that copy is up to date */
  int32_t is_ahead;  /* whether the host's is not */
} mirror;

/* A tensor between regions. No two share memory that either may write. */
typedef struct rl_slot {
  rushlight_tensor tensor;
  int64_t bytes;
  const rl_spec *layout; /* whose order it is in, or null for row-major */
  int32_t uses, is_own, is_writable;
  uint64_t mark;
  struct rl_slot *next_free;
  mirror *mirror, passing; /* null, a state's, or the second of these */
  own_block memory;        /* if it is its own: the shape, and then the data */
} slot;

/* A region's calls. */
typedef struct workplace {
  rushlight_model *model;
  const region *region;
  holding *holdings; /* of the context's blocks */
  void **inputs;
  rl_external *externals;
  slot **tensors;     /* the inputs, and then the outputs */
  rl_context context; /* its `host` points back here */
  own_block frame, arguments, operands;
  void *delegated; /* what the region's delegate keeps for this model */
  sharing sharing;
  int32_t is_running;
  int32_t has_timings; /* whether a profiler has heard of this call's kernels */
} workplace;

struct rushlight_model {
  rl_file *file;
  const binding *bound;
  chain *memory;
  rushlight_pool *pool;
  int32_t owns_pool;
  atomic_int is_busy, is_cancelled;
  int64_t next_look;
  watch watch;
  rushlight_tensor *states;
  workplace **workplaces; /* by function */
  scope names;
  int64_t *symbols, *shapes, *port_bytes, *counters;
  const observation **sources; /* by cell: where a symbol's value came from */
  void **destinations;         /* by output of the signature */
  uint64_t seed, last_mark;
  int32_t depth; /* of regions within regions */
  const rl_region_call *loans;
  int32_t tiers_used;     /* a bit for each, in this run */
  atomic_int *last_tiers; /* by method: the same for its last run, or 0 */
  rushlight_profiler profiler;
  int64_t profiled_since;

  slot *slots, *free_slots;
  int64_t slot_count, slots_used;
  own_block frame, arguments, operands;
  holding *holdings;
  char *arena;
  int64_t arena_bytes, taken, most_taken;
  int32_t runs_since_review;

  mirror *mirrors; /* by state */
  int32_t is_state_ahead;
  struct journal *journal;
  struct rl_resident **residents, *made_residents; /* of this run: by port, and all that it made */
  /* Set along with any mirror that is ahead. It brings the host's copy of the slot up to date, or
   * for null, of the state. */
  int (*fetch)(rushlight_model *model, const slot *own);

  int64_t revision; /* counts the calls that may have changed the state */
  rl_lodger lodger;

  atomic_int has_warning;
  outcome warning; /* the first that a run has given */
  outcome outcome;
};
