/* Where the interpreter meets the step operators. The format's tables come before it. */

typedef struct rl_routine rl_routine;
typedef struct rl_worker rl_worker;
typedef struct rl_level rl_level;

typedef struct rl_buffer {
  char *data;
  int64_t bytes;
  int16_t is_writable, is_unwiped;
  int32_t quads; /* 0, or what products of bytes have found out about a weight */
} rl_buffer;

/* What the stack and the registers hold. */
typedef struct rl_value {
  int32_t kind;
  int32_t count; /* a list's length, or 1 for an integer that is a bool */
  union {
    int64_t integer;
    double real;
    const rl_buffer *buffer;
    const rl_routine *routine;
    const struct rl_value *items;
    const struct rl_term *term;
    struct rl_slot *slot;
  };
} rl_value;

/* The most that some routines ask of each worker. */
typedef struct rl_needs {
  int64_t lines, bytes;
} rl_needs;

/* The first blocks of a context. Memory that holds addresses is kept apart from any that a step
 * could read. */
enum {
  RL_WORKER_BLOCK,
  RL_HELD_BLOCK,
  RL_ROUTINE_BLOCK,
  RL_SHARED_BLOCK,
  RL_PRIVATE_BLOCK,
  RL_STEP_BLOCKS
};

/* A step may also fail in these ways. A failed check leaves numbers in the context's details. */
enum { RL_UNMET = 1, RL_MALFORMED = -4, RL_OUT_OF_RANGE = -5 };

/* One run of a step function. Its context's `reserve` must hand out new memory zeroed. */
typedef struct rl_call {
  const rl_level *level;
  rl_context *context;
  rl_worker *workers;
  int64_t threads;
  rl_value result;                /* of the last step, if it has one */
  int64_t flops, traffic;         /* its work, for an observer */
  const char *method;             /* null, or how it chose to do that */
  struct product_job *held;       /* the steps of a `band` that have yet to run */
  int32_t held_steps, band_steps; /* how many they are, and how many have yet to come */
  _Atomic int32_t status;         /* the first failure, on any thread */
} rl_call;

/* The built-in kernels for a level of CPU, or null if this build has none. */
const rl_level *rl_find_level(const char *name);

/* Verifies a routine, in zeroed memory of this size. It gives null, or the problem. */
int64_t rl_routine_bytes(int32_t lines);
const char *rl_prepare_routine(const rl_level *level, const char *code, int32_t lines,
                               rl_routine *routine, rl_needs *needs);

/* These return RL_OK, or how the call failed. Arguments are of the kinds that the table gives. */
int32_t rl_begin_steps(rl_call *call, rl_needs needs);
int32_t rl_take_step(rl_call *call, int32_t step, const rl_value *arguments);
