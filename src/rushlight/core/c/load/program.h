/* A file's contents, once read. docs/format.md gives their meaning. */

#define LIST(type) \
  struct {         \
    type *at;      \
    int32_t count; \
  }

enum { ABSENT = -1 };

/* Equal terms are one object, so addresses compare them. */
typedef struct rl_term rl_term;
typedef LIST(rl_term *) rl_terms;
struct rl_term {
  int32_t kind, count;
  union {
    int64_t value;
    double real;
    const char *text; /* followed by a zero */
    rl_term **parts;
  };
  int32_t depth, extent;
  int32_t operation; /* of a formula */
  int32_t cell;      /* of a formula or a symbol: its place in a scope, from 1 */
  int32_t mark;      /* the last list that the verifier met it in */
  rl_value prepared;
  rl_needs needs; /* of a prepared routine */
};

typedef struct rl_weight {
  rl_buffer buffer;
  rl_term *name;
  rushlight_tensor tensor; /* its shape is the one that bytecode sees */
  int64_t groups;          /* of its panels, or 0 if it is row-major */
} rl_weight;

typedef struct rl_state {
  rl_term *name;
  rushlight_tensor tensor; /* with no data */
  int64_t initial;
  int32_t is_on_device, mark;
} rl_state;

typedef struct rl_spec {
  rl_term *name;
  rl_terms shape;
  LIST(int64_t) order;
  int32_t dtype, is_scalar, is_mutated, is_on_device;
  int32_t is_placed; /* whether its shape holds a discovered symbol */
  int32_t uses;      /* by a method's arguments */
} rl_spec;

typedef struct rl_symbol {
  rl_term *name;
  int64_t low, high;
  int32_t has_low, has_high;
} rl_symbol;

typedef struct rl_signature {
  LIST(rl_spec) inputs, outputs;
  LIST(rl_symbol) symbols;
  rl_terms discovered;
  int32_t placed_count;
} rl_signature;

typedef LIST(int64_t) rl_indices;

typedef struct rl_handle {
  rl_term *backend, *model, *version, *method, *content_hash;
  uint64_t code_hash;
  rl_signature signature;
  rl_indices parameters, objects;
  rl_term *arena_bytes;
  int64_t block_count, steps;
  rl_terms failures;
  rl_span payload;
} rl_handle;

typedef struct rl_instruction {
  int32_t opcode, x, n;
} rl_instruction;

typedef struct rl_operator_row {
  const char *name;
  int64_t argument_count, result_count;
  int32_t upgrader; /* the function that stands for it, or 0 */
} rl_operator_row;

typedef struct rl_function {
  const char *name;
  int64_t argument_count, result_count, register_count;
  LIST(rl_instruction) instructions;
  LIST(rl_operator_row) operators;
  rl_terms constants, origins;
  rl_handle *handle;
  int64_t stack_depth, call_depth; /* as the verifier finds them */
  int32_t mark;
} rl_function;

typedef struct rl_tree {
  int64_t kind, index;
  LIST(struct rl_tree) children;
  rl_term *keys, *size, *value;
} rl_tree;

typedef struct rl_method {
  rl_term *name;
  int64_t function;
  rl_indices states;
  rl_signature signature;
  rl_tree arguments, result;
  rl_terms guards;
} rl_method;

typedef struct rl_segment {
  int32_t kind, version;
  int64_t start;
  uint32_t checksum;
  rl_span contents;
} rl_segment;

typedef struct rl_stored_library {
  rl_term *platform;
  rl_terms levels;
  const rl_segment *segment; /* null if it was saved apart */
} rl_stored_library;

typedef struct rl_asset {
  rl_term *name;
  const rl_segment *segment;
} rl_asset;

typedef struct rl_program {
  int64_t format_version, versions[RL_COUNTER_KINDS];
  rl_term *name, *version;
  LIST(rl_segment) segments;
  LIST(rl_method) methods;
  LIST(rl_function) functions;
  LIST(rl_weight) weights;
  LIST(rl_state) states;
  int64_t write_flag;
  LIST(rl_stored_library) libraries;
  LIST(rl_asset) assets;
  int32_t cell_count;
} rl_program;

/* An upgrader has a row for each count of arguments. Those of ATen come first. A name is an offset
 * in the text. From `start` among the numbers come the offset of its instructions, which have a
 * byte for each field, its operators, and for each constant a kind and the offset of its text or
 * bits. */
typedef struct rl_upgrader {
  int16_t operator_name, counter, first_version, stop_version;
  int16_t name, argument_count, result_count, register_count;
  int16_t instruction_count, operator_count, constant_count, start;
} rl_upgrader;

typedef struct rl_upgraders {
  LIST(const rl_upgrader) rows;
  const int16_t *numbers;
  const char *text;
} rl_upgraders;

rl_upgraders rl_list_upgraders(void);
