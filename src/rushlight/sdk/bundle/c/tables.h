/* What the compiler writes about a model, for model.c to read. */

typedef union rl_number {
  int64_t whole;
  double real;
  uint8_t truth;
} rl_number;

typedef struct state_plan {
  int64_t bytes;
  int64_t initial; /* its first value's offset in the weights, or 0 for zeros */
} state_plan;

/* One run. */
typedef struct call {
  const rushlight_tensor *inputs;
  void *const *states;
  int64_t *symbols; /* the method's, and then those that its kernel discovers */
  void **kernel_inputs, **kernel_outputs;
  int64_t *kernel_sizes;
} call;

typedef struct method_plan {
  /* Finds the symbols and points the kernel at its inputs. Returns null, or the rule that was broken. */
  const char *(*bind)(const call *call);
  /* The bytes of each kernel output, or 0 where the kernel places it itself. */
  void (*measure)(const call *call, double *bytes);
  /* Gives each result its data and its sizes. `numbers` holds those that no kernel makes. */
  void (*finish)(const call *call, rushlight_tensor *results, int64_t *sizes, rl_number *numbers);
  int32_t first_kernel, kernel_output_count;
  const int64_t *parameters; /* offsets in the weights, which end with 0 */
  const char *const *failures;
} method_plan;

/* Unlike a kernel's, this leaves `a` for a divisor of 0, so that a check that `b` divides it fails. */
RL_INLINE int64_t modulo(int64_t a, int64_t b) { return a - rl_floor_divide(a, b) * b; }
