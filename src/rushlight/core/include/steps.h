/* Runs a region's step function, whatever it says. It follows kernel_abi.h, and cffi parses it.
 *
 * The tables that it takes are laid out as a file's are, and must outlive what is made of them. */

typedef struct rl_term {
  uint32_t kind, count;
  int64_t value;
} rl_term;

typedef struct rl_bytecode {
  uint32_t opcode;
  int32_t x, n;
} rl_bytecode;

typedef struct rl_operator_row {
  uint32_t name, argument_count, result_count;
} rl_operator_row;

/* The operand of a CALL counts among these. */
typedef struct rl_function {
  uint32_t argument_count, result_count, register_count;
  uint32_t instruction_count, operator_count, constant_count;
  const rl_bytecode *instructions;
  const rl_operator_row *operators;
  const uint32_t *constants;
  const uint32_t *origins; /* null, or one for each instruction */
} rl_function;

typedef struct rl_tensor_spec {
  const uint32_t *shape; /* in the order of its memory */
  uint32_t rank, dtype;
  uint32_t is_written;
  uint32_t is_placed; /* an output whose shape holds a discovered symbol */
} rl_tensor_spec;

typedef struct rl_signature {
  uint32_t input_count, output_count, symbol_count, discovered_count;
  const rl_tensor_spec *tensors; /* the inputs, then the outputs */
  const uint32_t *symbols;       /* those given, then those discovered */
} rl_signature;

typedef struct rl_weight {
  const void *data;
  int64_t bytes;
} rl_weight;

/* Terms are verified already, and equal ones are stored once. All else is checked here. */
typedef struct rl_region {
  uint32_t term_count, weight_count, function_count, object_count;
  const rl_term *terms;
  const uint32_t *operands;
  const char *text;
  const rl_weight *weights;
  const rl_function *functions; /* the step function, then those that it may call */
  const rl_signature *signature, *objects;
} rl_region;

/* Why a region was refused. */
typedef struct rl_complaint {
  const char *problem;
  int64_t function, position;
} rl_complaint;

typedef struct rl_steps rl_steps;

/* Null if it complains. `level` names the kernels to use, and null the best that this CPU runs. */
rl_steps *rl_steps_prepare(const rl_region *region, const char *level, rl_complaint *complaint);
void rl_steps_free(rl_steps *steps);

/* How many blocks a context needs. It must then serve no other steps. */
int32_t rl_steps_block_count(const rl_steps *steps);

/* The memory that they hold, apart from the tables and from any context. */
int64_t rl_steps_bytes(const rl_steps *steps);

/* As a kernel's `run`, but its pool comes from below, and a positive k stands for term k - 1. */
int32_t rl_steps_run(const rl_steps *steps, rl_context *context);

void *rl_steps_create_pool(int32_t threads);
void rl_steps_destroy_pool(void *pool);
