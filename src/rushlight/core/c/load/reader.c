/* Reads program.fbs's tables, in its order. What they say of each other is for the verifier. */

static rl_term *text_of(loading *load, table own, int32_t field) {
  return term_of(load, own, field, TEXTS);
}

static rl_indices indices_of(loading *load, table own, int32_t field) {
  const vector stored = vector_of(load, own, field, 4);
  rl_indices indices;
  NEW_LIST(load, indices, stored.count);
  EACH (index, indices) *index = uint_in(load, stored, index - indices.at);
  return indices;
}

static int32_t dtype_of(loading *load, table own, int32_t field) {
  const int32_t dtype = byte_of(load, own, field);
  if (!size_of(dtype)) damaged(load, "%d is not the code of an element type", dtype);
  return dtype;
}

static rushlight_tensor shape_of(loading *load, table own, int32_t field, int32_t dtype) {
  const int64_t index = uint_of(load, own, field);
  const rl_term *const tuple = term_at(load, index, TUPLES);
  if (tuple->count > RL_MOST_RANK) damaged(load, "term %jd is not a shape", index);
  int64_t *const shape = new_array(load, tuple->count, sizeof *shape);
  for (int32_t axis = 0; axis < tuple->count && is_well(load); axis++) {
    const rl_term *const size = tuple->parts[axis];
    if (size->kind != RL_TERM_SIGNED || size->value < 0)
      damaged(load, "term %jd is not a shape", index);
    shape[axis] = size->value;
  }
  return (rushlight_tensor){NULL, shape, shape ? tuple->count : 0, dtype};
}

static int64_t read_panels(loading *load, table own, const rl_weight *weight) {
  const int32_t layout = byte_of(load, own, RL_WEIGHT_LAYOUT_TYPE);
  if (!layout) return 0;
  const table panels = table_of(load, own, RL_WEIGHT_LAYOUT);
  const int64_t groups =
      layout == RL_LAYOUT_PANELS ? field_or(load, panels, RL_PANELS_GROUPS, 4, 1) : 0;
  if (groups && weight->tensor.rank >= 2 && weight->tensor.shape[0] % groups == 0) return groups;
  return damaged(load, "weight '%s' has an unknown layout, or one that does not fit its shape",
                 weight->name->text);
}

static int64_t stored_bytes(const rl_weight *weight) {
  const rushlight_tensor own = weight->tensor;
  if (!weight->groups || bytes_in(&own) <= 0) return bytes_in(&own);
  const int64_t row = bytes_of(own.shape + 1, own.rank - 1, own.dtype);
  const int64_t panels = (own.shape[0] / weight->groups - 1) / RL_PANEL + 1;
  return times(times(weight->groups * RL_PANEL, panels), row);
}

static void read_weight(loading *load, table own, rl_weight *weight) {
  weight->name = text_of(load, own, RL_WEIGHT_NAME);
  weight->tensor = shape_of(load, own, RL_WEIGHT_SHAPE, dtype_of(load, own, RL_WEIGHT_DTYPE));
  weight->groups = read_panels(load, own, weight);
  const int64_t offset = field_or(load, own, RL_WEIGHT_OFFSET, 8, 0);
  const rl_segment *const segment =
      segment_at(load, uint_of(load, own, RL_WEIGHT_SEGMENT), RL_HOLDS_WEIGHTS);
  if (!segment) return;
  const int64_t bytes = stored_bytes(weight);
  if (offset % RL_ALIGNMENT || bytes < 0 ||
      !is_between(offset, 0, segment->contents.bytes - bytes)) {
    damaged(load, "weight '%s' is misaligned or lies outside its segment", weight->name->text);
    return;
  }
  char *data = (char *)segment->contents.data + offset;
  const int is_misaligned =
      (uintptr_t)data % (uintptr_t)rl_min(size_of(weight->tensor.dtype), 8) != 0;
  if (is_misaligned && (load->copied_bytes += bytes) > load->file->source.bytes)
    damaged(load, "its weights overlap");
  weight->tensor.data = data = is_misaligned ? copy_of(load, data, bytes) : data;
  weight->buffer = (rl_buffer){data, bytes, 0};
}

/* A field that only Python uses must still lie within the program. */
static void pass_over(loading *load, table own, int32_t field, int32_t bytes) {
  field_or(load, own, field, bytes, 0);
}

static void read_state(loading *load, table own, rl_state *state) {
  state->name = text_of(load, own, RL_STATE_NAME);
  state->tensor = shape_of(load, own, RL_STATE_SHAPE, dtype_of(load, own, RL_STATE_DTYPE));
  state->initial = field_or(load, own, RL_STATE_INITIAL, 4, ABSENT);
  state->is_on_device = byte_of(load, own, RL_STATE_IS_ON_DEVICE) != 0;
}

static void read_spec(loading *load, table own, rl_spec *spec) {
  const rl_indices order = indices_of(load, own, RL_TENSOR_SPEC_ORDER);
  *spec = (rl_spec){
      .name = text_of(load, own, RL_TENSOR_SPEC_NAME),
      .shape = terms_of(load, own, RL_TENSOR_SPEC_SHAPE, SIZES),
      .order = {order.at, order.count},
      .dtype = dtype_of(load, own, RL_TENSOR_SPEC_DTYPE),
      .is_scalar = byte_of(load, own, RL_TENSOR_SPEC_IS_SCALAR) != 0,
      .is_mutated = byte_of(load, own, RL_TENSOR_SPEC_IS_MUTATED) != 0,
      .is_on_device = byte_of(load, own, RL_TENSOR_SPEC_IS_ON_DEVICE) != 0,
  };
}

static void read_symbol(loading *load, table own, rl_symbol *symbol) {
  *symbol = (rl_symbol){
      .name = symbol_at(load, uint_of(load, own, RL_SYMBOL_SPEC_NAME)),
      .low = field_or(load, own, RL_SYMBOL_SPEC_LOW, 8, INT64_MIN),
      .high = field_or(load, own, RL_SYMBOL_SPEC_HIGH, 8, INT64_MAX),
      .has_low = field_at(load, own, RL_SYMBOL_SPEC_LOW) != 0,
      .has_high = field_at(load, own, RL_SYMBOL_SPEC_HIGH) != 0,
  };
}

static void read_signature(loading *load, table own, rl_signature *signature) {
  READ_TABLES(load, signature->inputs, own, RL_SIGNATURE_INPUTS, read_spec);
  READ_TABLES(load, signature->symbols, own, RL_SIGNATURE_SYMBOLS, read_symbol);
  READ_TABLES(load, signature->outputs, own, RL_SIGNATURE_OUTPUTS, read_spec);
  const vector names = vector_of(load, own, RL_SIGNATURE_DISCOVERED, 4);
  NEW_LIST(load, signature->discovered, names.count);
  EACH (name, signature->discovered)
    *name = symbol_at(load, uint_in(load, names, name - signature->discovered.at));
}

/* The allocations are only for a reader's information. */
static void read_memory_plan(loading *load, table own, rl_handle *handle) {
  handle->arena_bytes = term_of(load, own, RL_MEMORY_PLAN_ARENA_BYTES, SIZES);
  handle->block_count = uint_of(load, own, RL_MEMORY_PLAN_BLOCK_COUNT);
  const vector allocations = vector_of(load, own, RL_MEMORY_PLAN_ALLOCATIONS, RL_ALLOCATION_BYTES);
  for (int64_t n = 0; n < allocations.count; n++) {
    const int64_t at = allocations.at + n * RL_ALLOCATION_BYTES;
    term_at(load, number_at(load, at + RL_ALLOCATION_SIZE, 4), SIZES);
  }
}

static rl_handle *read_handle(loading *load, table own) {
  rl_handle *const handle = own.at ? new_array(load, 1, sizeof *handle) : NULL;
  if (!handle) return NULL;
  const table kernel = table_of(load, own, RL_HANDLE_KERNEL);
  handle->backend = text_of(load, own, RL_HANDLE_BACKEND);
  handle->model = text_of(load, kernel, RL_KERNEL_ID_MODEL);
  handle->version = text_of(load, kernel, RL_KERNEL_ID_VERSION);
  handle->method = text_of(load, kernel, RL_KERNEL_ID_METHOD);
  handle->content_hash = text_of(load, kernel, RL_KERNEL_ID_CONTENT_HASH);
  read_signature(load, table_of(load, own, RL_HANDLE_SIGNATURE), &handle->signature);
  handle->parameters = indices_of(load, own, RL_HANDLE_PARAMETERS);
  read_memory_plan(load, table_of(load, own, RL_HANDLE_MEMORY), handle);
  handle->failures = terms_of(load, own, RL_HANDLE_FAILURES, TEXTS);
  handle->payload = bytes_of_field(load, own, RL_HANDLE_PAYLOAD);
  handle->objects = indices_of(load, own, RL_HANDLE_OBJECTS);
  handle->steps = field_or(load, own, RL_HANDLE_STEPS, 4, ABSENT);
  handle->code_hash = (uint64_t)field_or(load, own, RL_HANDLE_CODE_HASH, 8, 0);
  return handle;
}

static void read_instructions(loading *load, table own, rl_function *function) {
  const vector stored = vector_of(load, own, RL_FUNCTION_INSTRUCTIONS, RL_INSTRUCTION_BYTES);
  NEW_LIST(load, function->instructions, stored.count);
  int64_t at = stored.at;
  EACH (instruction, function->instructions) {
    const int64_t opcode = number_at(load, at + RL_INSTRUCTION_OPCODE, 4);
    if (opcode >= RL_STORED_OPCODE_COUNT) undecodable(load);
    *instruction =
        (rl_instruction){(int32_t)opcode, (int32_t)number_at(load, at + RL_INSTRUCTION_X, 4),
                         (int32_t)number_at(load, at + RL_INSTRUCTION_N, 4)};
    at += RL_INSTRUCTION_BYTES;
  }
}

static void read_operators(loading *load, table own, rl_function *function) {
  const vector stored = vector_of(load, own, RL_FUNCTION_OPERATORS, RL_OPERATOR_BYTES);
  NEW_LIST(load, function->operators, stored.count);
  int64_t at = stored.at;
  EACH (row, function->operators) {
    row->name = term_at(load, number_at(load, at + RL_OPERATOR_NAME, 4), TEXTS)->text;
    row->argument_count = number_at(load, at + RL_OPERATOR_ARGUMENT_COUNT, 4);
    row->result_count = number_at(load, at + RL_OPERATOR_RESULT_COUNT, 4);
    at += RL_OPERATOR_BYTES;
  }
}

static void read_function(loading *load, table own, rl_function *function) {
  function->name = text_of(load, own, RL_FUNCTION_NAME)->text;
  function->argument_count = uint_of(load, own, RL_FUNCTION_ARGUMENT_COUNT);
  function->result_count = uint_of(load, own, RL_FUNCTION_RESULT_COUNT);
  function->register_count = uint_of(load, own, RL_FUNCTION_REGISTER_COUNT);
  read_instructions(load, own, function);
  read_operators(load, own, function);
  function->constants = terms_of(load, own, RL_FUNCTION_CONSTANTS, CONSTANTS);
  function->handle = read_handle(load, table_of(load, own, RL_FUNCTION_HANDLE));
  function->origins = terms_of(load, own, RL_FUNCTION_ORIGINS, TEXTS);
}

/* `nodes` are those that no tree has yet claimed room for, and `next` is where this one lies. */
static void read_subtree(loading *load, int64_t *next, int64_t *nodes, int32_t depth,
                         rl_tree *tree) {
  const int64_t at = *next, children = number_at(load, at + RL_TREE_NODE_CHILD_COUNT, 4);
  *next += RL_TREE_NODE_BYTES;
  if ((*nodes -= children) < 0 || depth > RL_MOST_DEPTH)
    damaged(load, "a method's arguments or result are cut short or nested too deeply");
  tree->kind = number_at(load, at + RL_TREE_NODE_KIND, 4);
  if (tree->kind > RL_TREE_NAMED_TUPLE) undecodable(load);
  tree->index = number_at(load, at + RL_TREE_NODE_INDEX, 4);
  tree->keys = term_at(load, number_at(load, at + RL_TREE_NODE_KEYS, 4), TUPLES);
  tree->size = term_at(load, number_at(load, at + RL_TREE_NODE_SIZE, 4), SIZES);
  tree->value = term_at(load, number_at(load, at + RL_TREE_NODE_VALUE, 4), LITERALS);
  NEW_LIST(load, tree->children, children);
  EACH (child, tree->children) read_subtree(load, next, nodes, depth + 1, child);
}

static void read_tree(loading *load, table own, int32_t field, rl_tree *tree) {
  vector nodes = vector_of(load, own, field, RL_TREE_NODE_BYTES);
  nodes.count--;
  read_subtree(load, &nodes.at, &nodes.count, 0, tree);
}

static void read_method(loading *load, table own, rl_method *method) {
  method->name = text_of(load, own, RL_METHOD_NAME);
  method->function = uint_of(load, own, RL_METHOD_FUNCTION);
  method->states = indices_of(load, own, RL_METHOD_STATES);
  read_signature(load, table_of(load, own, RL_METHOD_SIGNATURE), &method->signature);
  read_tree(load, own, RL_METHOD_ARGUMENTS, &method->arguments);
  read_tree(load, own, RL_METHOD_RESULT, &method->result);
  method->guards = terms_of(load, own, RL_METHOD_GUARDS, SIZES);
  const vector shares = vector_of(load, own, RL_METHOD_PLACEMENT, 4);
  for (int64_t n = 0; n < shares.count; n++) {
    const table share = table_in(load, shares, n);
    text_of(load, share, RL_PLACEMENT_BACKEND);
    pass_over(load, share, RL_PLACEMENT_OPS, 8);
    pass_over(load, share, RL_PLACEMENT_FLOPS, 8);
  }
}

static void read_library(loading *load, table own, rl_stored_library *library) {
  const int64_t segment = field_or(load, own, RL_LIBRARY_SEGMENT, 4, ABSENT);
  library->platform = text_of(load, own, RL_LIBRARY_PLATFORM);
  library->levels = terms_of(load, own, RL_LIBRARY_LEVELS, TEXTS);
  library->segment = segment == ABSENT ? NULL : segment_at(load, segment, RL_HOLDS_LIBRARY);
}

static void read_asset(loading *load, table own, rl_asset *asset) {
  asset->name = text_of(load, own, RL_ASSET_NAME);
  asset->segment = segment_at(load, uint_of(load, own, RL_ASSET_SEGMENT), RL_HOLDS_ASSET);
}

static int read_program(loading *load) {
  if (!read_header(load) || !read_encoded_program(load)) return 0;
  rl_program *const program = load->program;
  const table root = {follow(load, 0)};
  if (!read_terms(load, root, RL_PROGRAM_TERMS, &(rl_signature){0}) || !read_segments(load, root))
    return 0;
  program->name = text_of(load, root, RL_PROGRAM_NAME);
  program->version = text_of(load, root, RL_PROGRAM_VERSION);
  READ_TABLES(load, program->methods, root, RL_PROGRAM_METHODS, read_method);
  READ_TABLES(load, program->functions, root, RL_PROGRAM_FUNCTIONS, read_function);
  READ_TABLES(load, program->weights, root, RL_PROGRAM_WEIGHTS, read_weight);
  READ_TABLES(load, program->states, root, RL_PROGRAM_STATES, read_state);
  program->write_flag = field_or(load, root, RL_PROGRAM_WRITE_FLAG, 4, ABSENT);
  READ_TABLES(load, program->libraries, root, RL_PROGRAM_LIBRARIES, read_library);
  READ_TABLES(load, program->assets, root, RL_PROGRAM_ASSETS, read_asset);
  return is_well(load);
}
