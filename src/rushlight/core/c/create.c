/* From a file to a model: open, verify, upgrade and bind. */

/* A caller's struct may be from an earlier release, and shorter, or from a later one. */
static int take_options(loading *load, const rushlight_options *given, const rl_host *host) {
  rushlight_options *const own = &load->options;
  *load = (loading){.label = "The data given", .no_term = {.text = ""}};
  if (host) load->host = *host;
  if (!given) return 1;
  const size_t shared = given->bytes < sizeof *own ? given->bytes : sizeof *own;
  memcpy(own, given, shared);
  if (shared < offsetof(rushlight_options, threads))
    return fail(&load->outcome, RUSHLIGHT_BAD_ARGUMENT,
                "The options must start from RUSHLIGHT_OPTIONS.");
  if (!is_zero((const char *)given + shared, (int64_t)(given->bytes - shared)))
    return fail(&load->outcome, RUSHLIGHT_BAD_ARGUMENT,
                "The options set a field that this library lacks. Link a later one.");
  if (!is_between(own->threads, 0, RL_MOST_THREADS) ||
      !is_between(own->allow_native, 0, RUSHLIGHT_FORBID_NATIVE) ||
      !is_between(own->gpu_use, 0, RUSHLIGHT_GPU_UNCHECKED) || !own->allocate != !own->release)
    return fail(&load->outcome, RUSHLIGHT_BAD_ARGUMENT,
                "The options need `threads` from 0 to %d, a rushlight_trust in `allow_native`, "
                "a rushlight_gpu_use in `gpu_use`, and both `allocate` and `release` or neither.",
                RL_MOST_THREADS);
  return 1;
}

static rushlight_status report(const loading *load) {
  if (load->options.error)
    strcpy(load->options.error, load->outcome.status ? load->outcome.message : "");
  return load->outcome.status;
}

static int begin_file(loading *load, const char *label) {
  const rushlight_options *const options = &load->options;
  const allocator own = {options->allocate, options->release, NULL, options->context};
  chain *first = NULL;
  if (!(load->file = add_to_chain(&first, &own, sizeof(rl_file), 1, &load->outcome))) return 0;
  *load->file =
      (rl_file){.users = 1, .allocator = own, .memory = first, .source.descriptor = ABSENT};
  load->program = &load->file->program;
  if (load->host.label || label) load->label = load->host.label ? load->host.label : label;
  return 1;
}

static int32_t count_threads(const rushlight_options *options) {
  if (options->pool) return rl_pool_threads(options->pool);
  return options->threads ? options->threads : rushlight_usable_cores();
}

/* From here on, memory counts. What is read from a file can be many times its size. */
static void impose_cap(loading *load) {
  rl_file *const file = load->file;
  const uint64_t given = load->options.max_memory;
  file->own_budget.limit = !given                  ? RL_DEFAULT_MEMORY
                           : given < INT64_MAX / 2 ? (int64_t)given
                                                   : INT64_MAX / 2;
  file->allocator.relieve = load->host.relieve;
  file->allocator.context = load->options.context;
  file->allocator.budget = load->host.budget ? load->host.budget
                           : given || !(is_trusted(load) || load->host.has_no_cap)
                               ? &file->own_budget
                               : NULL;
}

/* A large file is worth a pool of its own, for its checksums. */
static int read_file(loading *load) {
  enum { LEAST_SHARED_BYTES = 16 << 20 };
  impose_cap(load);
  const int32_t threads =
      load->file->source.bytes < LEAST_SHARED_BYTES ? 1 : count_threads(&load->options);
  void *const memory =
      threads > 1 && !load->options.pool ? new_array(load, 1, rl_pool_bytes(threads)) : NULL;
  load->pool = memory ? rl_make_pool(memory, threads) : threads > 1 ? load->options.pool : NULL;
  const int is_read = is_well(load) && read_program(load);
  if (memory) rl_stop_pool(load->pool);
  return is_read && verify(load) && upgrade(load);
}

static int open_file(loading *load, const char *path, const void *data, size_t bytes) {
  int lease = ABSENT;
  if (!path && !data) return fail_plainly(&load->outcome, RUSHLIGHT_BAD_ARGUMENT);
  if (!begin_file(load, path)) return 0;
  if (path ? take_path(load, path, &lease) : take_bytes(load, data, (int64_t)bytes))
    read_file(load);
  if (lease >= 0) rl_end_lease(lease);
  return is_well(load);
}

static rushlight_model *bind_file(loading *load) {
  rl_file *const file = load->file;
  watch guard = {file->source.stamp};
  if (!(file->binding = new_array(load, 1, sizeof(binding)))) return NULL;
  file->binding->delegates = DELEGATES;
  file->binding->hear_fallback = load->host.hear_fallback;
  file->binding->options = (rushlight_options){.threads = count_threads(&load->options),
                                               .strict = load->options.strict,
                                               .gpu_use = load->options.gpu_use,
                                               .pool = load->options.pool,
                                               .should_stop = load->options.should_stop,
                                               .context = load->options.context};
  if (!begin_reading(file, &guard))
    return fail_plainly(&load->outcome, RUSHLIGHT_CHANGED_WEIGHTS), NULL;
  rushlight_model *const model = bind(load) ? make_model(file, &load->outcome) : NULL;
  if (model) set_first_state(model, 1);
  if (end_reading(file, &guard)) return model;
  rushlight_destroy(model);
  return fail_plainly(&load->outcome, RUSHLIGHT_CHANGED_WEIGHTS), NULL;
}

rushlight_status rl_open(const char *path, const void *data, size_t bytes,
                         const rushlight_options *options, const rl_host *host, rl_file **file) {
  loading load;
  *file =
      take_options(&load, options, host) && open_file(&load, path, data, bytes) ? load.file : NULL;
  if (!*file) rl_close(load.file);
  return report(&load);
}

rushlight_status rl_bind(rl_file *file, const rushlight_options *options, const rl_host *host,
                         rushlight_model **model) {
  loading load;
  const int has_options = take_options(&load, options, host);
  load.file = file;
  load.program = &file->program;
  /* The host has only now chosen a cap, so what was read is not held against it. */
  for (chain *link = file->memory; link; link = link->next) link->counted = 0;
  file->own_budget.used = 0;
  impose_cap(&load);
  *model = has_options ? bind_file(&load) : NULL;
  return report(&load);
}

static int begin_creating(loading *load, const rushlight_options *options,
                          rushlight_model **model) {
  if (model) *model = NULL;
  return take_options(load, options, NULL) &&
         (model || fail_plainly(&load->outcome, RUSHLIGHT_BAD_ARGUMENT));
}

static rushlight_status finish_creating(loading *load, rushlight_model **model) {
  if (is_well(load)) *model = bind_file(load);
  rl_close(load->file);
  return report(load);
}

rushlight_status rushlight_create(const char *path, const rushlight_options *options,
                                  rushlight_model **model) {
  loading load;
  if (begin_creating(&load, options, model)) open_file(&load, path, NULL, 0);
  return finish_creating(&load, model);
}

rushlight_status rushlight_create_from_memory(const void *file, size_t bytes,
                                              const rushlight_options *options,
                                              rushlight_model **model) {
  loading load;
  if (begin_creating(&load, options, model)) open_file(&load, NULL, file, bytes);
  return finish_creating(&load, model);
}

rushlight_status rushlight_create_from_descriptor(int descriptor, int64_t offset, int64_t bytes,
                                                  const rushlight_options *options,
                                                  rushlight_model **model) {
  loading load;
  if (begin_creating(&load, options, model) && (descriptor < 0 || offset < 0 || bytes < 0))
    fail_plainly(&load.outcome, RUSHLIGHT_BAD_ARGUMENT);
  if (begin_file(&load, "The descriptor's file") &&
      take_descriptor(&load, descriptor, offset, bytes))
    read_file(&load);
  return finish_creating(&load, model);
}
