/* Opens the model with RUNNER_CREATE, and makes each call. */

static _Noreturn void refuse(const char *word, const rushlight_port *port, const char *why) {
  fail("Cannot use %s as %s: %s.", word, port->name, why);
}

static _Noreturn void refuse_type(const char *word, const rushlight_port *port, element_type type) {
  char bits[8] = "";
  if (type.kind != 'b') sprintf(bits, "%d", 8 * type.bytes);
  fail("Cannot use %s as %s: it is %s%s, and the model takes %s. Convert it with astype.", word,
       port->name, kind_name(type), bits, rushlight_dtype_name(port->dtype));
}

/* The tensor's shape lies in `array`, and the caller frees its data. */
static rushlight_tensor read_input(const char *word, const rushlight_port *port, npy_array *array) {
  const element_type type = type_of(port);
  number value;
  char *file = NULL;
  if (parse_number(word, type, &array->type, &value)) {
    if (!converts(array->type, type)) refuse(word, port, "it must be a whole number of 64 bits");
    array->count = 1;
  } else {
    size_t bytes;
    file = read_whole(word, &bytes);
    const char *const problem = file ? parse_npy(file, bytes, array) : strerror(errno);
    if (problem) refuse(word, port, problem);
    if (!converts(array->type, type)) refuse_type(word, port, array->type);
  }
  char *const data = need(malloc(array->count * type.bytes + 1));
  if (!(file ? copy_elements(array, type, data) : store_number(value, type, data)))
    fail("Cannot use %s as %s: a value does not fit in %s.", word, port->name,
         rushlight_dtype_name(port->dtype));
  free(file);
  return (rushlight_tensor){data, array->shape, array->rank, port->dtype};
}

static void write_output(const char *folder, int index, const rushlight_port *port,
                         const rushlight_tensor *tensor) {
  char path[PATH_BYTES], partial[PATH_BYTES];
  spell_path(path, "%s/%d.npy", folder, index);
  spell_path(partial, "%s.part", path);
  FILE *const stream = fopen(partial, "wb");
  const int is_written = stream && write_npy(stream, type_of(port), tensor);
  if (stream && !fclose(stream) && is_written && !replace_file(partial, path)) return;
  const int cause = errno;
  remove(partial);
  fail("Cannot write %s: %s.", path, strerror(cause));
}

static int32_t should_stop(void *context, const rushlight_model *running) {
  (void)context, (void)running;
  return is_interrupted;
}

static void end_if_interrupted(void) {
  if (!is_interrupted) return;
  fputs(RUNNER_NAME ": Interrupted.\n", stderr);
  end(INTERRUPTED);
}

/* Gives the milliseconds that it took. */
static double run(const rushlight_method *method, const rushlight_tensor *inputs,
                  rushlight_tensor *outputs) {
  const double start = milliseconds();
  const rushlight_status status = rushlight_run(model, method->name, inputs, method->input_count,
                                                outputs, method->output_count);
  const double elapsed = milliseconds() - start;
  end_if_interrupted();
  if (status) fail("%s", rushlight_last_error(model));
  return elapsed;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_time(const rushlight_method *method, const rushlight_tensor *inputs,
                          rushlight_tensor *outputs, int runs) {
  double *const times = zeroed(runs, sizeof *times);
  for (int n = 0; n < runs; n++) times[n] = run(method, inputs, outputs);
  qsort(times, runs, sizeof *times, ascending);
  const double median = times[runs / 2];
  free(times);
  return median;
}

static const rushlight_method *method_of(const call *call) {
  const rushlight_method *const method = rushlight_find_method(model, call->method);
  if (!method && call->method) fail("There is no method %s. --help lists them.", call->method);
  if (!method) fail("Name a method with --method. --help lists them.");
  if (call->input_count != method->input_count)
    fail("%s takes %d input%s, but got %d. --help lists them.", method->name, method->input_count,
         method->input_count == 1 ? "" : "s", call->input_count);
  return method;
}

/* With no folder, a call that is not timed shows the start of each output. */
static void make_call(const call *call, const char *folder) {
  const rushlight_method *const method = method_of(call);
  rushlight_tensor *const inputs = zeroed(method->input_count, sizeof *inputs);
  rushlight_tensor *const outputs = zeroed(method->output_count, sizeof *outputs);
  npy_array *const arrays = zeroed(method->input_count, sizeof *arrays);
  for (int n = 0; n < method->input_count; n++)
    inputs[n] = read_input(call->inputs[n], &method->inputs[n], &arrays[n]);

  defer_interrupts();
  const double first = run(method, inputs, outputs);
  if (folder) make_folders(folder);
  for (int n = 0; n < method->output_count; n++) {
    if (folder) write_output(folder, n, &method->outputs[n], &outputs[n]);
    if (!folder && !call->timed_runs) show_output(&method->outputs[n], &outputs[n]);
  }
  if (call->timed_runs) {
    const double median = median_time(method, inputs, outputs, call->timed_runs);
    printf("first run %.3f ms, median of %d more %.3f ms\n", first, call->timed_runs, median);
  }
  fflush(stdout);
  allow_interrupts();
  end_if_interrupted();

  for (int n = 0; n < method->input_count; n++) free(inputs[n].data);
  free(inputs), free(outputs), free(arrays);
}

static void open_model(const char *file, rushlight_options options) {
  char error[RUSHLIGHT_ERROR_BYTES];
  options.error = error;
  options.should_stop = should_stop;
  if (RUNNER_CREATE(file, &options, &model)) fail("%s", error);
  const char *const warning = rushlight_warning(model);
  if (warning) say(stderr, RUNNER_NAME ": warning: %s\n", warning);
}

int main(int count, char **words) {
  char weights[PATH_BYTES], folder[PATH_BYTES];
  words = in_utf8(words);
  command given = read_command(words + (count > 0), count);
  if (IS_BUNDLE && !given.file) {
    find_beside(count ? words[0] : "", RUNNER_WEIGHTS, weights);
    given.file = weights;
  }
  if (given.wants_help) fputs(USAGE, stdout);
  if (!given.wants_help && !given.file) fail("Name a .rush file.\n%s", USAGE);
  if (given.file) open_model(given.file, given.options);
  if (given.wants_help) {
    if (model) describe_methods();
  } else {
    for (int n = 0; n < given.call_count; n++) method_of(&given.calls[n]);
    for (int n = 0; n < given.call_count; n++)
      make_call(&given.calls[n], choose_folder(&given, n, folder) ? folder : NULL);
  }
  free(given.calls), free((void *)given.options.libraries);
  rushlight_destroy(model);
  return 0;
}
