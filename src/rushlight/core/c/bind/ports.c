/* A method as its caller sees it: its arguments and results, flattened into tensors. */

static int32_t dtype_of_number(const rl_term *number) {
  switch (number->kind) {
    case RL_TERM_BOOL: return RL_BOOL;
    case RL_TERM_SIGNED: return RL_INT64;
    case RL_TERM_UNSIGNED: return RL_UINT64;
    case RL_TERM_FLOAT: return RL_FLOAT64;
    default: return ABSENT;
  }
}

/* An argument that is fixed is not passed, nor is a result that is not made of numbers. */
static int is_port(const rl_tree *tree, int is_result) {
  if (tree->kind != RL_TREE_CONSTANT) return is_leaf(tree);
  return is_result && dtype_of_number(tree->value) != ABSENT;
}

static int32_t count_ports(const rl_tree *tree, int is_result) {
  int32_t count = is_port(tree, is_result);
  EACH (child, tree->children) count += count_ports(child, is_result);
  return count;
}

typedef struct flattening {
  loading *load;
  const rl_spec *specs;
  int is_result;
  rushlight_port *next_port;
  const rl_tree **next_leaf;
  phrase name;
} flattening;

static void add_port(flattening *own, const rl_tree *leaf) {
  const rl_spec *const spec = leaf->kind == RL_TREE_TENSOR ? &own->specs[leaf->index] : NULL;
  const int32_t rank = spec ? spec->shape.count : 0;
  const int32_t dtype = spec                         ? spec->dtype
                        : leaf->kind == RL_TREE_SIZE ? RL_INT64
                                                     : dtype_of_number(leaf->value);
  int64_t *const shape = new_array(own->load, rank, sizeof *shape);
  for (int32_t axis = 0; shape && axis < rank; axis++)
    shape[axis] = spec->shape.at[axis]->kind == RL_TERM_SIGNED ? spec->shape.at[axis]->value : -1;
  const char *const name = keep_text(own->load, own->name.text[0] ? own->name.text : "0");
  *own->next_leaf++ = leaf;
  *own->next_port++ = (rushlight_port){
      name, shape, rank, dtype, size_of(dtype), spec && spec->is_mutated && !own->is_result};
}

static void flatten(flattening *own, const rl_tree *tree) {
  const size_t length = strlen(own->name.text);
  if (is_port(tree, own->is_result)) add_port(own, tree);
  for (int32_t n = 0; n < tree->children.count && is_well(own->load); n++) {
    const rl_term *const key = has_keys(tree) ? tree->keys->parts[n] : NULL;
    if (key && key->kind == RL_TERM_TEXT)
      append(&own->name, "%s" NAME, length ? "." : "", key->text);
    else
      append(&own->name, "%s%jd", length ? "." : "",
             key && key->kind == RL_TERM_SIGNED ? key->value : n);
    flatten(own, &tree->children.at[n]);
    own->name.text[length] = 0;
  }
}

static const rushlight_port *list_ports(loading *load, const rl_method *method, int is_result,
                                        const rl_tree ***leaves, int32_t *count) {
  const rl_tree *const tree = is_result ? &method->result : &method->arguments;
  *count = count_ports(tree, is_result);
  *leaves = new_array(load, *count, sizeof **leaves);
  rushlight_port *const ports = new_array(load, *count, sizeof *ports);
  const rl_spec *const specs =
      is_result ? method->signature.outputs.at : method->signature.inputs.at;
  if (ports) flatten(&(flattening){load, specs, is_result, ports, *leaves}, tree);
  return ports;
}

/* A size that is `slope` times its one unknown symbol, plus `start`. The slope is otherwise 0. */
typedef struct line {
  const rl_term *symbol;
  int64_t start, slope;
} line;

static line as_line(scope *names, const rl_term *size) {
  const evaluation open = evaluate(names, size);
  if (!open.unknown || open.flaws & HAS_MANY_UNKNOWNS) return (line){0};
  if (open.unknown == size) return (line){size, 0, 1};
  int64_t at[3], flaws = 0;
  for (int64_t trial = 0; trial < 3; trial++) {
    set_symbol(names, open.unknown, trial);
    const evaluation found = evaluate(names, size);
    at[trial] = found.value;
    flaws |= found.flaws || !is_between(found.value, INT64_MIN / 4, INT64_MAX / 4);
  }
  unset_symbol(names, open.unknown);
  return (line){open.unknown, at[0], !flaws && at[2] - at[1] == at[1] - at[0] ? at[1] - at[0] : 0};
}

/* `otherwise` if it does not fit. */
static int64_t point_on(line own, int64_t x, int64_t otherwise) {
  int64_t y;
  return __builtin_mul_overflow(own.slope, x, &y) || __builtin_add_overflow(y, own.start, &y)
             ? otherwise
             : y;
}

static rushlight_bounds bounds_of(loading *load, const rl_signature *signature, observation seen) {
  const int64_t least = seen.axis < 0 ? INT64_MIN : 0;
  rushlight_bounds bounds = {keep_text(load, spell_size(seen.size).text), least, INT64_MAX};
  open_scope(&load->names);
  const evaluation fixed = evaluate(&load->names, seen.size);
  if (!fixed.flaws) bounds.low = bounds.high = fixed.value;
  const line own = as_line(&load->names, seen.size);
  if (own.slope <= 0) return bounds;
  const rl_symbol *const symbol = &signature->symbols.at[own.symbol->mark];
  if (symbol->has_low) bounds.low = rl_max(point_on(own, symbol->low, least), least);
  if (symbol->has_high) bounds.high = point_on(own, symbol->high, INT64_MAX);
  return bounds;
}

/* The tensors' dimensions come first, and then the ints. */
static void list_observations(loading *load, method_plan *plan) {
  const rl_signature *const signature = &plan->method->signature;
  const int32_t inputs = plan->ports.input_count;
  int64_t count = 0;
  for (int32_t n = 0; n < inputs; n++)
    count += plan->ports.inputs[n].rank + (plan->inputs[n]->kind == RL_TREE_SIZE);
  NEW_LIST(load, plan->observations, count);
  plan->bounds = new_array(load, inputs, sizeof *plan->bounds);
  rushlight_bounds *const bounds = new_array(load, count, sizeof *bounds);
  if (!is_well(load)) return;
  observation *next = plan->observations.at;
  for (int64_t kind = RL_TREE_TENSOR; kind <= RL_TREE_SIZE; kind++)
    for (int32_t n = 0; n < inputs; n++) {
      const rl_tree *const leaf = plan->inputs[n];
      if (leaf->kind != kind) continue;
      plan->bounds[n] = bounds + (next - plan->observations.at);
      if (kind == RL_TREE_SIZE) *next++ = (observation){n, -1, leaf->size};
      for (int32_t axis = 0; axis < plan->ports.inputs[n].rank; axis++)
        *next++ = (observation){n, axis, signature->inputs.at[leaf->index].shape.at[axis]};
    }
  /* The verifier has finished with the marks. */
  EACH (symbol, signature->symbols) symbol->name->mark = (int32_t)(symbol - signature->symbols.at);
  EACH (seen, plan->observations)
    bounds[seen - plan->observations.at] = bounds_of(load, signature, *seen);
}

/* For two signatures of one function, whose symbols are then its last arguments in both. */
static int has_same_outputs(const rl_signature *a, const rl_signature *b) {
  if (a->symbols.count != b->symbols.count || a->outputs.count != b->outputs.count) return 0;
  for (int32_t n = 0; n < a->symbols.count; n++)
    if (a->symbols.at[n].name != b->symbols.at[n].name) return 0;
  for (int32_t n = 0; n < a->outputs.count; n++) {
    const rl_spec *const x = &a->outputs.at[n], *const y = &b->outputs.at[n];
    if (x->dtype != y->dtype || x->shape.count != y->shape.count) return 0;
    for (int32_t axis = 0; axis < x->shape.count; axis++)
      if (x->shape.at[axis] != y->shape.at[axis]) return 0;
  }
  return 1;
}

static int plan_method(loading *load, const rl_method *method, method_plan *plan) {
  rushlight_method *const ports = &plan->ports;
  plan->method = method;
  ports->name = method->name->text;
  ports->inputs = list_ports(load, method, 0, &plan->inputs, &ports->input_count);
  ports->outputs = list_ports(load, method, 1, &plan->outputs, &ports->output_count);
  if (!(plan->labels = new_array(load, ports->input_count, sizeof *plan->labels))) return 0;
  for (int32_t n = 0; n < ports->input_count; n++) plan->labels[n] = ports->inputs[n].name;
  for (int32_t n = 0; n < ports->output_count; n++) plan->output_sizes += ports->outputs[n].rank;
  list_observations(load, plan);
  const rl_handle *const whole = load->program->functions.at[method->function].handle;
  if (whole) {
    plan->tiers = need_region(load, method->function);
    plan->writes_in_place = has_same_outputs(&method->signature, &whole->signature);
  } else if ((plan->code = prepare(load, METHODS, method->function))) {
    plan->tiers = plan->code->tiers;
  }
  return is_well(load);
}
