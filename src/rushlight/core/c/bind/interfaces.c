/* A kernel takes its file's word for the size of each buffer. So one that the app brings lists all
 * that it assumes, and serves only a file that says the same. The list ends with its guards, which
 * are checked at each call. format/interface.py writes it. */

typedef struct comparison {
  loading *load;
  const int64_t *next, *end;
  int is_same;
} comparison;

static void expect(comparison *own, int64_t number) {
  own->is_same = own->is_same && own->next < own->end && *own->next++ == number;
}

/* While a signature is compared, each of its symbols has its own position for a value. */
static void number_symbols(scope *names, const rl_signature *signature) {
  int64_t position = 0;
  open_scope(names);
  EACH (symbol, signature->symbols) set_symbol(names, symbol->name, position++);
  EACH (name, signature->discovered) set_symbol(names, *name, position++);
}

static void expect_symbol(comparison *own, const rl_term *name) {
  const evaluation position = evaluate(&own->load->names, name);
  expect(own, position.flaws ? ABSENT : position.value);
}

static void expect_size(comparison *own, const rl_term *size) {
  expect(own, size->kind);
  if (size->kind == RL_TERM_TEXT) return expect_symbol(own, size);
  if (size->kind != RL_TERM_FORMULA) return expect(own, size->value);
  expect(own, size->operation);
  expect(own, size->count - 1);
  for (int32_t n = 1; n < size->count && own->is_same; n++) expect_size(own, size->parts[n]);
}

static void expect_spec(comparison *own, const rl_spec *spec) {
  expect(own, spec->dtype);
  expect(own, spec->is_mutated);
  expect(own, spec->shape.count);
  for (int32_t depth = 0; depth < spec->shape.count; depth++) {
    expect(own, axis_at(spec, depth));
    expect_size(own, spec->shape.at[depth]);
  }
}

static void expect_signature(comparison *own, const rl_signature *signature) {
  number_symbols(&own->load->names, signature);
  expect(own, signature->symbols.count);
  expect(own, signature->discovered.count);
  EACH (symbol, signature->symbols) expect(own, symbol->low), expect(own, symbol->high);
  expect(own, signature->inputs.count);
  expect(own, signature->outputs.count);
  EACH (spec, signature->inputs) expect_spec(own, spec);
  EACH (spec, signature->outputs) expect_spec(own, spec);
}

static int fits_interface(loading *load, const rl_handle *handle, const int64_t *interface,
                          listed_sizes *guards) {
  const rl_program *const program = load->program;
  comparison own = {load, interface + 1, interface + 1 + interface[0], 1};
  expect(&own, (int64_t)handle->code_hash);
  if (!own.is_same) return 0;
  expect(&own, handle->block_count);
  expect_signature(&own, &handle->signature);
  expect(&own, handle->parameters.count);
  EACH (index, handle->parameters) {
    const rl_weight *const weight = &program->weights.at[*index];
    expect(&own, weight->tensor.dtype);
    expect(&own, weight->groups);
    expect(&own, weight->tensor.rank);
    for (int32_t axis = 0; axis < weight->tensor.rank; axis++)
      expect(&own, weight->tensor.shape[axis]);
  }
  expect(&own, handle->objects.count);
  EACH (index, handle->objects) {
    const rl_signature *const object = &program->functions.at[*index].handle->signature;
    if (!own.is_same) break;
    expect_signature(&own, object);
    number_symbols(&load->names, &handle->signature);
    EACH (symbol, object->symbols) expect_symbol(&own, symbol->name);
  }
  if (own.is_same) *guards = (listed_sizes){own.next, own.end};
  return own.is_same;
}

/* Of the next size in the list, which it passes over. */
static evaluation evaluate_listed(listed_sizes *list, const int64_t *symbols) {
  const int64_t kind = *list->next++, number = *list->next++;
  if (kind != RL_TERM_FORMULA)
    return (evaluation){.value = kind == RL_TERM_TEXT ? symbols[number] : number};
  int64_t count = *list->next++;
  evaluation total = evaluate_listed(list, symbols);
  while (--count) {
    const evaluation next = evaluate_listed(list, symbols);
    total.flaws |= next.flaws | calculate((int32_t)number, total.value, next.value, &total.value);
  }
  return total;
}

static int meets_guards(listed_sizes guards, const int64_t *symbols) {
  while (guards.next != guards.end) {
    const evaluation holds = evaluate_listed(&guards, symbols);
    if (holds.flaws || !holds.value) return 0;
  }
  return 1;
}
