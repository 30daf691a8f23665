/* Gives each region to its own backend, or failing that to its steps, or to its bytecode. */

SELDOM static int tell_of_fallback(outcome *to, const rl_program *program, const region *own,
                                   const char *reason, int is_strict) {
  return fail(to, RUSHLIGHT_CANNOT_BIND, "The model '%s' cannot use its %s backend here, %s: %s",
              program->name->text, own->handle->backend->text,
              is_strict        ? "and `strict` forbids falling back"
              : has_steps(own) ? "so it falls back to the portable backend"
                               : "so it falls back to its bytecode",
              reason);
}

/* The first is kept, for the app to show. */
SELDOM static int warn(loading *load, const region *own) {
  binding *const bound = load->file->binding;
  const char *const backend = own->handle->backend->text;
  const int is_chosen = load->options.allow_native == RUSHLIGHT_FORBID_NATIVE &&
                        own->tier == RL_PORTABLE &&
                        (!strcmp(backend, "native") || !strcmp(backend, "vulkan"));
  if (is_chosen || bound->warning) return 1;
  outcome note = {0};
  tell_of_fallback(load->options.strict ? &load->outcome : &note, load->program, own, own->reason,
                   load->options.strict);
  bound->warning = keep_text(load, note.message);
  return is_well(load);
}

static int bind_steps(loading *load, region *own) {
  if (own->handle->steps == ABSENT || !load->file->binding->level) return 1;
  EACH (object, own->handle->objects)
    if (load->program->functions.at[*object].handle->signature.discovered.count)
      return malformed(load, "an object's shapes depend on data");
  own->tier = RL_PORTABLE;
  own->code = prepare(load, STEPS, own->handle->steps);
  return is_well(load);
}

static const delegate *find_delegate(const binding *bound, const rl_term *backend) {
  const delegate *const *each = bound->delegates;
  while (*each && !is_spelled(backend, (*each)->name)) each++;
  return *each;
}

/* Its steps are readied too, for the calls that the delegate declines. */
static void bind_delegate(loading *load, region *own, const delegate *taker, phrase *reason) {
  if (!taker->bind(load, own, reason) || !bind_steps(load, own)) return;
  own->delegate = taker;
  own->tier = taker->tier;
}

static int bind_region(native_search *search, const rl_function *function, region *own,
                       const char **last_reason) {
  loading *const load = search->load;
  const rl_handle *const handle = own->handle = function->handle;
  const delegate *const taker = find_delegate(load->file->binding, handle->backend);
  phrase reason = {0};
  enter_place(load, "function", function->name);
  if (is_spelled(handle->backend, "portable") ||
      (load->host.prefers_steps && handle->steps != ABSENT)) {
    if (!load->file->binding->level) append(&reason, "this library was built without it.");
  } else if (is_spelled(handle->backend, "native")) {
    bind_native(search, own, &reason);
  } else if (is_spelled(handle->backend, "custom")) {
    bind_custom(load, function, own, &reason);
  } else if (taker) {
    bind_delegate(load, own, taker, &reason);
  } else {
    append(&reason, "this library does not have that backend. %s",
           *load->file->binding->delegates ? "Upgrade Rushlight."
                                           : "For this platform, compile the model without it.");
  }
  if (!is_well(load) || (own->tier == RL_BYTECODE && !bind_steps(load, own))) return 0;
  if (!reason.text[0]) return 1;
  if (strcmp(*last_reason, reason.text) != 0) *last_reason = keep_text(load, reason.text);
  own->reason = *last_reason;
  return is_well(load) && warn(load, own);
}

static int refuse_missing(loading *load) {
  binding *const bound = load->file->binding;
  const int is_old = load->program->format_version == 1;
  bound->missing.text[strlen(bound->missing.text) - 1] = 0;
  return fail(
      &load->outcome, RUSHLIGHT_MISSING_OPERATOR,
      "The model '%s' needs operators that this library lacks:%s. %s", load->program->name->text,
      bound->missing.text,
      bound->misses_custom
          ? "Register each custom one in the options, or run the model from Python."
      : is_old
          ? "It is a format 1 file: give it steps with `rushlight upgrade`, or run it from Python."
          : "They run only on NumPy: run the model from Python, or move them out of it.");
}

static int bind(loading *load) {
  const rl_program *const program = load->program;
  binding *const bound = load->file->binding;
  native_search search = {load};
  const char *last_reason = "";
  find_levels(&search);
  for (const char *const *level = search.levels; *level && !bound->level; level++)
    bound->level = rl_find_level(*level);
  open_names(load);
  for (int speech = 0; speech < DIALECTS; speech++)
    bound->code[speech] = new_array(load, program->functions.count, sizeof(prepared));
  bound->regions = new_array(load, program->functions.count, sizeof(region));
  bound->plans = new_array(load, program->methods.count, sizeof(method_plan));
  if (!keep_operators(load)) return 0;
  EACH (function, program->functions)
    if (function->handle &&
        !bind_region(&search, function, &bound->regions[function - program->functions.at],
                     &last_reason))
      return 0;
  open_names(load); /* payloads have added cells */
  EACH (method, program->methods)
    if (!plan_method(load, method, &bound->plans[method - program->methods.at])) return 0;
  bound->keeps_state = !load->host.keeps_state && !bound->missing.text[0];
  return !bound->missing.text[0] || load->host.interprets || refuse_missing(load);
}

static void unbind(const rl_file *file) {
  const binding *const bound = file->binding;
  for (int32_t n = 0; bound->regions && n < file->program.functions.count; n++) {
    const region *const own = &bound->regions[n];
    if (own->tier == RL_CUSTOM && own->maker && own->maker->close)
      own->maker->close(own->maker->context, own->object.state);
  }
  for (const delegate *const *each = bound->delegates; *each; each++) (*each)->unbind(file);
  EACH (library, bound->libraries) unload_code(library);
}
