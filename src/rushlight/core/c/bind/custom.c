/* The operators that the app supplies. */

static int is_built_in(const char *name) {
  for (size_t n = 0; n < sizeof RL_BUILT_IN_NAMESPACES / sizeof *RL_BUILT_IN_NAMESPACES; n++) {
    const char *const rest = after(name, RL_BUILT_IN_NAMESPACES[n], "");
    if (rest && (!*rest || after(rest, "::", ""))) return 1;
  }
  return 0;
}

/* A name may end in ".default", or not. */
static int is_same_operator(const char *a, const char *b) {
  for (; *a && *a == *b; a++) b++;
  return (!*a || !strcmp(a, ".default")) && (!*b || !strcmp(b, ".default"));
}

static const rushlight_operator *find_operator(const binding *bound, const char *name,
                                               int is_object) {
  EACH (own, bound->operators)
    if ((is_object ? !!own->open : !!own->call) && is_same_operator(own->name, name))
      return is_built_in(name) ? NULL : own;
  return NULL;
}

static int keep_operators(loading *load) {
  binding *const bound = load->file->binding;
  const rushlight_operator *given = load->options.operators;
  int32_t count = 0;
  while (given && given[count].name) count++;
  NEW_LIST(load, bound->operators, count);
  for (int32_t n = 0; given && n < bound->operators.count; n++) {
    bound->operators.at[n] = given[n];
    bound->operators.at[n].name = keep_text(load, given[n].name);
  }
  return is_well(load);
}

/* An opaque parameter's bytecode calls the operator that it stands for. */
static const char *operator_of(const rl_function *function) {
  EACH (row, function->operators)
    if (!is_built_in(row->name)) return row->name;
  return "its operator";
}

static int open_object(loading *load, region *to, const char *name) {
  const rl_handle *const handle = to->handle;
  rushlight_tensor *const arrays = new_array(load, handle->parameters.count, sizeof *arrays);
  const rushlight_saved saved = {copy_of(load, handle->payload.data, handle->payload.bytes),
                                 (size_t)handle->payload.bytes, arrays, handle->parameters.count};
  for (int32_t n = 0; arrays && n < saved.array_count; n++) {
    const rl_weight *const weight = &load->program->weights.at[handle->parameters.at[n]];
    if (weight->groups) malformed(load, "an operator's state is stored in panels");
    arrays[n] = weight->tensor;
  }
  if (!is_well(load)) return 0;
  const char *const complaint = to->maker->open(to->maker->context, &saved, &to->object);
  if (complaint)
    return fail(&load->outcome, RUSHLIGHT_CANNOT_BIND, "The C operator %s could not be set up. %s",
                name, complaint);
  to->tier = RL_CUSTOM;
  return to->object.run || fail(&load->outcome, RUSHLIGHT_CANNOT_BIND,
                                "The C operator %s has no `function` to run. Set one.", name);
}

/* If the region is left unbound, `reason` says why. */
static int bind_custom(loading *load, const rl_function *function, region *to, phrase *reason) {
  const rl_signature *const signature = &to->handle->signature;
  const char *const name = operator_of(function);
  const rushlight_operator *const maker = find_operator(load->file->binding, name, 1);
  if (load->host.loads_no_code) return to->tier = RL_CUSTOM, 1;
  if (!maker)
    return append(reason,
                  "no C operator is registered as " NAME
                  ". Register it before loading: from Python, give its class to "
                  "rushlight.register_op.",
                  name),
           1;
  /* The operator can check each tensor, but is not told how many there are. */
  if (signature->inputs.count != maker->input_count ||
      signature->outputs.count < maker->output_count)
    return fail(&load->outcome, RUSHLIGHT_CANNOT_BIND,
                "The C operator %s has %d input(s) and %d output(s), but the file gives it %d and "
                "%d. Compile the model again.",
                name, maker->input_count, maker->output_count, signature->inputs.count,
                signature->outputs.count);
  if (signature->discovered.count) return malformed(load, "a C operator's shapes depend on data");
  to->maker = maker;
  return open_object(load, to, name);
}
