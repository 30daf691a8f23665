/* The interface of api.h. A model is the core's own, opened on this library's kernels. */

static rushlight_status open_weights(const char *path, const void *data, size_t bytes,
                                     rushlight_options options, rushlight_model **model) {
  static const rushlight_registry *const registries[] = {&MODEL_registry, NULL};
  const rl_host host = {.header = WEIGHTS_HEADER, .has_no_cap = 1};
  options.registries = registries;
  options.strict = 1;
  rl_file *file;
  rushlight_status status = rl_open(path, data, bytes, &options, &host, &file);
  if (status) return status;
  status = rl_bind(file, &options, &host, model);
  rl_close(file);
  if (status != RUSHLIGHT_CANNOT_BIND) return status;
  /* The header showed these to be the right weights, so only the CPU can be at fault. */
  if (options.error) strcpy(options.error, rushlight_status_message(RUSHLIGHT_UNSUPPORTED_CPU));
  return RUSHLIGHT_UNSUPPORTED_CPU;
}

/* The runner's rushlight_create. */
rushlight_status MODEL_rl_create(const char *path, const rushlight_options *options,
                                 rushlight_model **model) {
  return open_weights(path, NULL, 0, *options, model);
}

static rushlight_status create(const char *path, const void *data, size_t bytes, int32_t threads,
                               MODEL_model **model) {
  if (model) *model = NULL;
  if (!model || !(path || data) || threads < 0) return RUSHLIGHT_BAD_ARGUMENT;
  rushlight_options options = RUSHLIGHT_OPTIONS;
  options.threads = (int32_t)rl_min(threads, RL_MOST_THREADS);
  return open_weights(path, data, bytes, options, (rushlight_model **)model);
}

rushlight_status MODEL_create(const char *weights_path, int32_t threads, MODEL_model **model) {
  return create(weights_path, NULL, 0, threads, model);
}

rushlight_status MODEL_create_from_memory(const void *weights, size_t bytes, int32_t threads,
                                          MODEL_model **model) {
  return create(NULL, weights, bytes, threads, model);
}

rushlight_status MODEL_clone(MODEL_model *model, MODEL_model **clone) {
  return rushlight_clone((rushlight_model *)model, (rushlight_model **)clone);
}

void MODEL_destroy(MODEL_model *model) { rushlight_destroy((rushlight_model *)model); }

rushlight_status MODEL_run(MODEL_model *model, const char *method, const rushlight_tensor *inputs,
                           int32_t input_count, rushlight_tensor *outputs, int32_t output_count) {
  return rushlight_run((rushlight_model *)model, method, inputs, input_count, outputs,
                       output_count);
}

rushlight_status MODEL_reset(MODEL_model *model) {
  return rushlight_reset((rushlight_model *)model);
}

rushlight_status MODEL_use_arena(MODEL_model *model, void *memory, size_t bytes) {
  return rushlight_use_arena((rushlight_model *)model, memory, bytes);
}

size_t MODEL_arena_bytes(const MODEL_model *model) {
  return rushlight_arena_bytes((const rushlight_model *)model);
}

int32_t MODEL_method_count(void) { return sizeof METHODS / sizeof *METHODS; }

const rushlight_method *MODEL_method(int32_t index) {
  return index >= 0 && index < MODEL_method_count() ? &METHODS[index] : NULL;
}

const rushlight_method *MODEL_find_method(const char *name) {
  if (!name && MODEL_method_count() == 1) return METHODS;
  for (int32_t index = 0; index < MODEL_method_count(); index++)
    if (!strcmp(METHODS[index].name, name ? name : "forward")) return &METHODS[index];
  return NULL;
}

const char *MODEL_status_message(rushlight_status status) {
  return rushlight_status_message(status);
}

const char *MODEL_last_error(const MODEL_model *model) {
  return rushlight_last_error((const rushlight_model *)model);
}
