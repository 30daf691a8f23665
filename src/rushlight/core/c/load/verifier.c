/* Checks that a program is well formed, so that nothing later has to distrust it. It follows the
 * same rules as format/verifier.py. */

static int require(loading *load, int holds, const char *problem) {
  return holds ? is_well(load) : malformed(load, "%s", problem);
}

static int check_index(loading *load, int64_t index, int64_t count, const char *what) {
  return is_below(index, count) ? is_well(load)
                                : malformed(load, "%s %jd does not exist", what, index);
}

static void begin_distinct(loading *load) { load->last_mark++; }

static int check_distinct(loading *load, int32_t *mark, const char *what) {
  if (*mark == load->last_mark) return malformed(load, "%s is listed twice", what);
  *mark = load->last_mark;
  return 1;
}

static int check_size(loading *load, const rl_term *size) {
  const evaluation found = evaluate(&load->names, size);
  if (found.unknown)
    return malformed(load, "a size uses the undeclared symbol '%s'", found.unknown->text);
  return require(load, load->names.allowance >= 0, "its sizes are too intricate");
}

static void declare_given(loading *load, const rl_signature *signature) {
  open_scope(&load->names);
  EACH (symbol, signature->symbols) set_symbol(&load->names, symbol->name, 1);
}

static void declare_discovered(loading *load, const rl_signature *signature) {
  EACH (name, signature->discovered) set_symbol(&load->names, *name, 1);
}

static int lists_each_axis(const rl_spec *spec) {
  uint64_t listed = 0;
  EACH (axis, spec->order) {
    if (*axis >= spec->shape.count || listed >> *axis & 1) return 0;
    listed |= (uint64_t)1 << *axis;
  }
  return !spec->order.count || spec->order.count == spec->shape.count;
}

static int check_spec(loading *load, const rl_spec *spec) {
  const char *const name = spec->name->text;
  if (spec->shape.count > RL_MOST_RANK)
    return malformed(load, "'%s' has too many dimensions", name);
  if (spec->is_scalar && spec->shape.count)
    return malformed(load, "the scalar '%s' has a shape", name);
  if (!lists_each_axis(spec))
    return malformed(load, "the order of '%s' does not list its dimensions", name);
  EACH (size, spec->shape) check_size(load, *size);
  return is_well(load);
}

/* It leaves the given symbols declared. */
static int check_signature(loading *load, rl_signature *signature, const rl_function *function,
                           int64_t state_count) {
  begin_distinct(load);
  EACH (symbol, signature->symbols) check_distinct(load, &symbol->name->mark, "a symbol");
  EACH (name, signature->discovered) check_distinct(load, &(*name)->mark, "a symbol");
  declare_given(load, signature);
  EACH (spec, signature->inputs) check_spec(load, spec);
  EACH (spec, signature->outputs) {
    EACH (size, spec->shape) spec->is_placed |= evaluate(&load->names, *size).unknown != NULL;
    signature->placed_count += spec->is_placed;
  }
  declare_discovered(load, signature);
  EACH (spec, signature->outputs) check_spec(load, spec);
  declare_given(load, signature);
  const int64_t takes = state_count + signature->inputs.count + signature->symbols.count;
  const int64_t returns = (int64_t)signature->outputs.count + signature->discovered.count;
  if (takes == function->argument_count && returns == function->result_count) return is_well(load);
  return malformed(
      load,
      "the signature takes %jd values and returns %jd, but its function takes %jd and returns %jd",
      takes, returns, function->argument_count, function->result_count);
}

static int check_steps(loading *load, const rl_handle *handle) {
  const rl_signature *const signature = &handle->signature;
  if (handle->steps == ABSENT)
    return require(load, !is_spelled(handle->backend, "portable"), "it has no steps");
  if (!check_index(load, handle->steps, load->program->functions.count, "function")) return 0;
  const rl_function *const steps = &load->program->functions.at[handle->steps];
  const int64_t filled = signature->outputs.count - signature->placed_count;
  return require(
      load,
      steps->argument_count == filled + signature->inputs.count + signature->symbols.count &&
          steps->result_count == signature->placed_count + signature->discovered.count,
      "its steps do not fit its signature");
}

static int check_handle(loading *load, const rl_function *function) {
  const rl_program *const program = load->program;
  rl_handle *const handle = function->handle;
  if (!check_signature(load, &handle->signature, function, 0)) return 0;
  EACH (index, handle->parameters) check_index(load, *index, program->weights.count, "weight");
  begin_distinct(load);
  EACH (code, function->instructions)
    if (code->opcode == RL_CODE_CALL) program->functions.at[code->x].mark = load->last_mark;
  EACH (index, handle->objects) {
    const rl_function *const object =
        *index < program->functions.count ? &program->functions.at[*index] : NULL;
    require(load, object && object->mark == load->last_mark && object->handle,
            "an object is not a region that the function calls");
  }
  return require(load, is_between(handle->block_count, 1, RL_MOST_COUNT),
                 "the count of memory blocks is bad") &&
         check_size(load, handle->arena_bytes) && check_steps(load, handle);
}

/* Loading follows these even in code that cannot be reached. */
static int check_references(loading *load, const rl_function *function) {
  const rl_program *const program = load->program;
  EACH (constant, function->constants)
    if ((*constant)->kind == RL_TERM_WEIGHT)
      check_index(load, (*constant)->value, program->weights.count, "weight");
  EACH (code, function->instructions) {
    if (code->opcode == RL_CODE_OP)
      check_index(load, code->x, function->operators.count, "operator");
    if (code->opcode == RL_CODE_LOADC)
      check_index(load, code->x, function->constants.count, "constant");
    if (code->opcode == RL_CODE_CALL)
      check_index(load, code->x, program->functions.count, "function");
  }
  return is_well(load);
}

static int check_function(loading *load, rl_function *function) {
  enter_place(load, "function", function->name);
  int64_t most =
      rl_max(function->register_count, rl_max(function->argument_count, function->result_count));
  EACH (row, function->operators)
    most = rl_max(most, rl_max(row->argument_count, row->result_count));
  const int32_t origins = function->origins.count;
  return require(load, most <= RL_MOST_COUNT, "a count is out of range") &&
         require(load, !origins || origins == function->instructions.count,
                 "origins are missing") &&
         check_references(load, function) && (!function->handle || check_handle(load, function)) &&
         check_flow(load, function);
}

/* `room` is how deep calls may go from here, this one included. */
static int check_calls(loading *load, rl_function *function, int64_t room) {
  enum { IS_OPEN = -1 };
  if (function->call_depth == IS_OPEN)
    return malformed(load, "functions call each other recursively");
  if (!function->call_depth && room) {
    int64_t deepest = 0;
    function->call_depth = IS_OPEN;
    EACH (code, function->instructions) {
      if (code->opcode != RL_CODE_CALL) continue;
      rl_function *const callee = &load->program->functions.at[code->x];
      if (!check_calls(load, callee, room - 1)) return 0;
      deepest = rl_max(deepest, callee->call_depth);
    }
    function->call_depth = deepest + 1;
  }
  return require(load, room && function->call_depth <= room, "calls nest too deeply");
}

static int has_same_shape(const rushlight_tensor *a, const int64_t *shape, int32_t rank) {
  if (a->rank != rank) return 0;
  for (int32_t axis = 0; axis < rank; axis++)
    if (a->shape[axis] != shape[axis]) return 0;
  return 1;
}

static int check_state(loading *load, const rl_state *state) {
  enter_place(load, "state", state->name->text);
  if (state->initial == ABSENT) return is_well(load);
  if (!check_index(load, state->initial, load->program->weights.count, "weight")) return 0;
  const rl_weight *const first = &load->program->weights.at[state->initial];
  return require(load,
                 first->tensor.dtype == state->tensor.dtype && !first->groups &&
                     has_same_shape(&first->tensor, state->tensor.shape, state->tensor.rank),
                 "the first value has another shape, layout or element type");
}

static int is_leaf(const rl_tree *tree) { return tree->kind <= RL_TREE_CONSTANT; }

static int has_keys(const rl_tree *tree) {
  return tree->kind == RL_TREE_DICT || tree->kind == RL_TREE_NAMED_TUPLE;
}

static int are_all_text(const rl_term *tuple) {
  for (int32_t n = 0; n < tuple->count; n++)
    if (tuple->parts[n]->kind != RL_TERM_TEXT) return 0;
  return 1;
}

static int check_keys(loading *load, const rl_tree *tree) {
  if (!require(load, tree->keys->count == tree->children.count, "keys and values do not pair up"))
    return 0;
  begin_distinct(load);
  for (int32_t n = 0; n < tree->keys->count; n++)
    check_distinct(load, &tree->keys->parts[n]->mark, "a key");
  const int has_names = tree->value->kind == RL_TERM_TEXT && are_all_text(tree->keys);
  return require(load, tree->kind == RL_TREE_DICT || has_names,
                 "a named tuple's names are not text");
}

/* Among arguments, it counts the uses of each input. */
static int check_tree(loading *load, const rl_tree *tree, const rl_signature *signature,
                      int is_result) {
  if (has_keys(tree) && !check_keys(load, tree)) return 0;
  if (!require(load, !is_leaf(tree) || !tree->children.count, "a leaf has children")) return 0;
  if (tree->kind == RL_TREE_TENSOR && is_result)
    check_index(load, tree->index, signature->outputs.count, "output");
  else if (tree->kind == RL_TREE_TENSOR && require(load, tree->index < signature->inputs.count,
                                                   "arguments and inputs do not pair up"))
    signature->inputs.at[tree->index].uses++;
  check_size(load, tree->size);
  EACH (child, tree->children) check_tree(load, child, signature, is_result);
  return is_well(load);
}

static int check_method(loading *load, rl_method *method) {
  const rl_program *const program = load->program;
  rl_signature *const signature = &method->signature;
  enter_place(load, "method", method->name->text);
  if (!check_index(load, method->function, program->functions.count, "function")) return 0;
  begin_distinct(load);
  EACH (index, method->states)
    if (check_index(load, *index, program->states.count, "state"))
      check_distinct(load, &program->states.at[*index].mark, "a state");
  if (!check_signature(load, signature, &program->functions.at[method->function],
                       method->states.count))
    return 0;
  EACH (guard, method->guards) check_size(load, *guard);
  const rl_tree *const arguments = &method->arguments;
  require(load, arguments->kind == RL_TREE_DICT && are_all_text(arguments->keys),
          "the arguments are not listed by name");
  check_tree(load, arguments, signature, 0);
  EACH (spec, signature->inputs)
    require(load, spec->uses == 1, "arguments and inputs do not pair up");
  declare_discovered(load, signature);
  return check_tree(load, &method->result, signature, 1);
}

static int check_tables(loading *load) {
  const rl_program *const program = load->program;
  require(load, program->methods.count, "there are no methods");
  begin_distinct(load);
  EACH (method, program->methods) check_distinct(load, &method->name->mark, "a method");
  if (program->write_flag == ABSENT ||
      !check_index(load, program->write_flag, program->states.count, "the write flag's state"))
    return is_well(load);
  const rushlight_tensor *const flag = &program->states.at[program->write_flag].tensor;
  return require(load, flag->dtype == RL_BOOL && bytes_in(flag) == 1,
                 "the write flag is not one bool");
}

static void open_names(loading *load) {
  load->names = (scope){new_array(load, (int64_t)load->program->cell_count + 1, sizeof(cell)),
                        .allowance = MOST_FORMULA_WORK};
}

static int verify(loading *load) {
  const rl_program *const program = load->program;
  open_names(load);
  load->flow_allowance = LEAST_FLOW_WORK + FLOW_WORK_A_BYTE * load->file->encoded.bytes;
  EACH (function, program->functions)
    if (!is_well(load) || !check_function(load, function)) return 0;
  enter_place(load, NULL, NULL);
  EACH (function, program->functions)
    if (!check_calls(load, function, RL_MOST_CALL_DEPTH)) return 0;
  if (!check_tables(load)) return 0;
  EACH (state, program->states)
    if (!check_state(load, state)) return 0;
  EACH (method, program->methods)
    if (!check_method(load, method)) return 0;
  return 1;
}
