/* What the host hands to the glue that lets a generated kernel run XNNPACK.
 *
 * cffi parses this too, so it holds no preprocessor lines. */

/* XNNPACK's struct xnn_external_value. */
typedef struct rl_xnn_binding {
  uint32_t id;
  void *data;
} rl_xnn_binding;

/* The state of rl_xnn_run, which is an rl_operator. */
typedef struct rl_xnn_runtime {
  void *runtime;
  int (*setup)(void *runtime, size_t count, const rl_xnn_binding *bindings);
  int (*invoke)(void *runtime);
  rl_xnn_binding *bindings; /* inputs, then outputs, where the runtime was last set up */
  int32_t input_count;
  int32_t count;
  int32_t is_set_up;
} rl_xnn_runtime;

/* The pool of rl_xnn_parallel_for, which is an rl_parallel_for. */
typedef struct rl_xnn_pool {
  void *pool;
  void (*parallelize_1d)(void *pool, void (*task)(void *, size_t), void *argument, size_t count,
                         uint32_t flags);
} rl_xnn_pool;
