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
  char path[PATH_BYTES];
  spell_path(path, "%s/%d.npy", folder, index);
  FILE *const stream = begin_file(path);
  end_file(path, stream, write_npy(stream, type_of(port), tensor));
}

static int32_t should_stop(void *context, const rushlight_model *running) {
  (void)context, (void)running;
  return is_interrupted;
}

/* Gives the milliseconds that it took. */
static double run(const rushlight_method *method, const rushlight_tensor *inputs,
                  rushlight_tensor *outputs) {
  const double start = milliseconds();
  const rushlight_status status = rushlight_run(model, method->name, inputs, method->input_count,
                                                outputs, method->output_count);
  const double elapsed = milliseconds() - start;
  pass_on_warning();
  end_if_interrupted();
  if (status) fail("%s", rushlight_last_error(model));
  return elapsed;
}

typedef struct timed_run {
  double time;
  int number;
} timed_run;

static timed_run median_run(const rushlight_method *method, const rushlight_tensor *inputs,
                            rushlight_tensor *outputs, int runs) {
  timed_run *const all = zeroed(runs, sizeof *all);
  for (int n = 0; n < runs; n++) {
    heard.run = n;
    all[n] = (timed_run){run(method, inputs, outputs), n};
  }
  qsort(all, runs, sizeof *all, ascending);
  const timed_run median = all[runs / 2];
  free(all);
  return median;
}

static void profile_call(const call *call, const rushlight_method *method,
                         const rushlight_tensor *inputs, rushlight_tensor *outputs) {
  begin_profile(call->profiled_runs);
  const int typical = median_run(method, inputs, outputs, call->profiled_runs).number;
  end_profile();
  if (call->trace) write_trace(call->trace, method->name, typical);
  if (call->wants_json) print_json(method->name);
  if (!call->wants_json) print_table(method, inputs, call->top);
  forget_profile();
}

static const rushlight_method *method_of(const call *call) {
  check_method_options(call);
  const rushlight_method *const method = rushlight_find_method(model, call->method);
  if (!method && call->method) fail("There is no method %s. --help lists them.", call->method);
  if (!method) fail("Name a method with --method. --help lists them.");
  if (call->input_count != method->input_count)
    fail("%s takes %d input%s, but got %d. --help lists them.", method->name, method->input_count,
         method->input_count == 1 ? "" : "s", call->input_count);
  return method;
}

/* With no folder, a call that is not timed or profiled shows the start of each output. */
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
  if (!IS_BUNDLE && !call->profiled_runs)
    say(stdout, "%s ran on %s\n", method->name, rushlight_backend(model, method->name));
  for (int n = 0; n < method->output_count; n++) {
    if (folder) write_output(folder, n, &method->outputs[n], &outputs[n]);
    if (!folder && !call->timed_runs && !call->profiled_runs)
      show_output(&method->outputs[n], &outputs[n]);
  }
  if (call->timed_runs) {
    const double median = median_run(method, inputs, outputs, call->timed_runs).time;
    printf("first run %.3f ms, median of %d more %.3f ms\n", first, call->timed_runs, median);
  }
  if (call->profiled_runs) profile_call(call, method, inputs, outputs);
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
  read_settings(&options);
  if (RUNNER_CREATE(file, &options, &model)) fail("%s", error);
  pass_on_warning();
}

static void describe_model(void) {
#if !defined(RUNNER_IS_BUNDLE)
  describe_task();
#endif
  describe_methods();
}

/* Gives the exit status. */
static int carry_out(const command *given) {
#if !defined(RUNNER_IS_BUNDLE)
  call *const own = given->calls;
  if (!is_for_method(given) && (own->prompt || own->is_chat)) return generate(own), 0;
  if (!is_for_method(given) && is_for_task(own)) return answer_each(own);
#endif
  char folder[PATH_BYTES];
  for (int n = 0; n < given->call_count; n++) method_of(&given->calls[n]);
  for (int n = 0; n < given->call_count; n++)
    make_call(&given->calls[n], choose_folder(given, n, folder) ? folder : NULL);
  return 0;
}

int main(int count, char **words) {
  char weights[PATH_BYTES];
  words = in_utf8(words);
  whole_command = memcpy(zeroed(count, sizeof *words), words, count * sizeof *words);
  command given = read_command(words + (count > 0), count);
  if (IS_BUNDLE && !given.file) {
    find_beside(count ? words[0] : "", RUNNER_WEIGHTS, weights);
    given.file = weights;
  }
  if (given.wants_help) fputs(USAGE, stdout);
  if (!given.wants_help && !given.file) fail("Name a .rush file.\n%s", USAGE);
  if (given.file) open_model(given.file, given.options);
  if (given.wants_help && model) describe_model();
  const int status = given.wants_help ? 0 : carry_out(&given);
  free(whole_command), free(given.calls), free((void *)given.options.libraries);
  rushlight_destroy(model);
  return status;
}
