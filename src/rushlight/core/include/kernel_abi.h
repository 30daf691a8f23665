/* The calling convention between a host and a library of generated kernels.
 *
 * It follows operator_abi.h. cffi parses both, so they hold no preprocessor lines. */

enum { RL_ABI_VERSION = 1 };

/* A kernel's result. A positive code k stands for entry k - 1 of its handle's failures. */
enum { RL_OK = 0, RL_WRONG_ABI = -1, RL_OUT_OF_MEMORY = -2, RL_CANCELLED = -3 };

/* An object's result when it leaves these inputs to its fallback. */
enum { RL_DECLINED = -0x7fffffff };

/* Runs task(arguments, i) for every i below count, and returns when all have finished. */
typedef void (*rl_task)(const void *arguments, int64_t index);
typedef void (*rl_parallel_for)(void *pool, rl_task task, const void *arguments, int64_t count);

/* Working memory that the host owns, aligned to 64 bytes. */
typedef struct rl_block {
  void *data;
  int64_t capacity;
} rl_block;

/* Hears as each step ends. A label is a backend, an operator and a module, or at first null. */
typedef void (*rl_observer)(const char *label, int64_t flops, int64_t bytes);

typedef struct rl_context rl_context;

/* One of a handle's objects. Its tensors are those of its own handle's signature, each laid out in
 * the order given there, and then an int64 for each of that signature's symbols. */
typedef struct rl_external {
  rl_operator run;
  void *state;
  rl_operator fallback; /* the object's bytecode, on the same tensors */
  void *fallback_state;
} rl_external;

/* All that one call may touch. Concurrent calls each need their own. */
struct rl_context {
  int32_t abi_version;
  int32_t threads;
  void *pool; /* null runs everything on the calling thread */
  rl_parallel_for parallel_for;
  const void *const *parameters; /* the handle's weights, as stored */
  void *const *inputs;           /* contiguous; state and mutated inputs are written in place */
  /* Contiguous, and allocated by the host. Where a shape holds a discovered symbol, the kernel
   * instead points the entry into one of the blocks. */
  void **outputs;
  int64_t *sizes;   /* the signature's symbols, then room for those that are discovered */
  rl_block *blocks; /* as many as the memory plan names; the first is the arena */
  /* Called when a block is too small. Its contents need not survive. Returns RL_OK on success.
   * A call takes no other memory, so a host caps it by refusing. */
  int32_t (*reserve)(rl_context *context, int32_t block, int64_t bytes);
  const rl_external *externals; /* the handle's objects */
  uint64_t seed;                /* random operators read and advance it */
  int64_t details[2];           /* on failure, the numbers for the message */
  void *host;                   /* for the host's own use */
  rl_observer observe;          /* null unless the call is being profiled */
  /* Null, or asked now and then on the calling thread whether to stop. */
  int32_t (*is_cancelled)(rl_context *context);
};

typedef struct rl_kernel {
  const char *id;    /* model@version/method#hash, in UTF-8 */
  const char *level; /* the CPU level that `run` needs, such as "avx2" */
  int32_t (*run)(rl_context *context);
} rl_kernel;

/* A library exports one of these, named rushlight_library. Kernels that share an id are listed
 * best level first. Beside it is rushlight_interfaces, as a rushlight_registry has them. */
typedef struct rl_library {
  int32_t abi_version;
  int32_t kernel_count;
  const rl_kernel *kernels;
} rl_library;
