/* MODEL-run: runs the model on .npy files. */

static const char USAGE[] =
    "usage: MODEL-run INPUT... [-o FOLDER] [--method NAME] [--time RUNS] [--then INPUT... ]...\n"
    "                 [--weights FILE] [--threads N]\n"
    "An input is a .npy file, or a number. Outputs go to FOLDER/0.npy and so on.\n"
    "--time prints the median of that many further runs. --then begins another call on the same state.\n";

enum { PATH_BYTES = 4096 };

static _Noreturn __attribute__((format(printf, 1, 2))) void fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("MODEL-run: ", stderr);
  vfprintf(stderr, format, arguments);
  fputs("\n", stderr);
  va_end(arguments);
  fflush(NULL);
  _Exit(1);
}

static void describe(void) {
  fputs(USAGE, stdout);
  for (int index = 0; index < MODEL_method_count(); index++) {
    const rushlight_method *const method = MODEL_method(index);
    printf("\n%s\n", method->name);
    for (int n = 0; n < method->input_count + method->output_count; n++) {
      const int is_input = n < method->input_count;
      const rushlight_port *const port = is_input ? &method->inputs[n] : &method->outputs[n - method->input_count];
      printf("  %s %s: %c%d [", is_input ? "input" : "output", port->name, type_of(port).kind, port->element_bytes);
      for (int axis = 0; axis < port->rank; axis++) printf(axis ? ", %lld" : "%lld", (long long)port->shape[axis]);
      puts("]");
    }
  }
}

static int is_option(const char *word) { return !strcmp(word, "-o") || !strncmp(word, "--", 2); }

static const char *option(char **words, char **end, const char *name) {
  for (; words < end; words++)
    if (!strcmp(*words, name)) return words + 1 < end ? words[1] : (fail("%s needs a value.", name), NULL);
  return NULL;
}

static int count_option(char **words, char **end, const char *name) {
  const char *const text = option(words, end, name);
  char *rest = "";
  const long count = text ? strtol(text, &rest, 10) : 0;
  if (text && (*rest || count < 1 || count > 1000000)) fail("%s needs a whole number from 1, not %s.", name, text);
  return count;
}

static void find_weights(const char *program, char *path) {
  snprintf(path, PATH_BYTES / 2, "%s", program);
#if defined(__linux__)
  const ssize_t length = readlink("/proc/self/exe", path, PATH_BYTES / 2);
  if (length > 0) path[length] = 0;
#elif defined(_WIN32)
  GetModuleFileNameA(NULL, path, PATH_BYTES / 2);
#endif
  char *name = path + strlen(path);
  while (name > path && name[-1] != '/' && name[-1] != '\\') name--;
  strcpy(name, "MODEL.weights");
}

static void read_input(const char *word, const rushlight_port *port, rushlight_tensor *tensor, int64_t *shape) {
  *tensor = (rushlight_tensor){.shape = shape, .dtype = port->dtype};
  const element_type to = type_of(port), from = {to.kind == 'f' ? 'f' : 'i', 8};
  union {
    double real;
    int64_t whole;
  } number;
  char *rest;
  errno = 0;
  if (to.kind == 'f') number.real = strtod(word, &rest);
  if (to.kind != 'f') number.whole = strtoll(word, &rest, 10);
  const char *problem;
  if (*word && !*rest && !errno) {
    problem = (tensor->data = malloc(8)) ? convert(number.whole, from, to, tensor->data) : "there is no memory";
  } else {
    FILE *const stream = fopen(word, "rb");
    problem = stream ? read_npy(stream, port, tensor, shape) : strerror(errno);
    if (stream) fclose(stream);
  }
  if (problem) fail("Cannot use %s as %s: %s.", word, port->name, problem);
}

static void make_folders(const char *folder) {
  char path[PATH_BYTES] = {0};
  for (size_t n = 0; folder[n] && n + 1 < sizeof path; n++) {
    path[n] = folder[n];
#if defined(_WIN32)
    if (!folder[n + 1] || strchr("/\\", folder[n + 1])) mkdir(path);
#else
    if (!folder[n + 1] || folder[n + 1] == '/') mkdir(path, 0777);
#endif
  }
}

static void write_output(const char *folder, int index, const rushlight_port *port, const rushlight_tensor *tensor) {
  char path[PATH_BYTES], partial[PATH_BYTES + 8];
  if (snprintf(path, sizeof path, "%s/%d.npy", folder, index) >= PATH_BYTES) fail("The output's path is too long.");
  sprintf(partial, "%s.part", path);
  FILE *const stream = fopen(partial, "wb");
  const int is_whole = stream && (write_npy(stream, port, tensor) & !fclose(stream));
#if defined(_WIN32)
  if (is_whole && MoveFileExA(partial, path, MOVEFILE_REPLACE_EXISTING)) return;
#else
  if (is_whole && !rename(partial, path)) return;
#endif
  const int cause = errno;
  remove(partial);
  fail("Cannot write %s: %s.", path, strerror(cause));
}

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void *zeroed(size_t count, size_t bytes) {
  void *const memory = calloc(count + 1, bytes);
  return memory ? memory : (fail("There is not enough memory."), NULL);
}

static void make_call(MODEL_model *model, char **words, char **end) {
  const char *const name = option(words, end, "--method"), *const folder = option(words, end, "-o");
  const rushlight_method *const method = MODEL_find_method(name);
  if (!method) fail("Name a method with --method. --help lists them.");
  const int wanted = method->input_count, runs = count_option(words, end, "--time");
  rushlight_tensor *const inputs = zeroed(wanted + method->output_count, sizeof *inputs), *const outputs = inputs + wanted;
  int64_t *const shapes = zeroed(wanted, MOST_RANK * sizeof *shapes);
  double *const times = zeroed(runs, sizeof *times);
  int given = 0;
  for (char **word = words; word < end; word++) {
    if (is_option(*word)) {
      word++;
    } else if (given++ < wanted) {
      read_input(*word, &method->inputs[given - 1], &inputs[given - 1], shapes + (given - 1) * MOST_RANK);
    }
  }
  if (given != wanted) fail("%s takes %d inputs, but got %d. --help lists them.", method->name, wanted, given);
  for (int run = 0; run <= runs; run++) {
    times[run] = -milliseconds();
    if (MODEL_run(model, name, inputs, wanted, outputs, method->output_count)) fail("%s", MODEL_last_error(model));
    times[run] += milliseconds();
    if (run || !folder) continue;
    make_folders(folder);
    for (int index = 0; index < method->output_count; index++)
      write_output(folder, index, &method->outputs[index], &outputs[index]);
  }
  qsort(times + 1, runs, sizeof *times, ascending);
  if (runs) printf("first run %.3f ms, median of %d more %.3f ms\n", times[0], runs, times[1 + runs / 2]);
  for (int index = 0; index < wanted; index++) free(inputs[index].data);
  free(inputs), free(shapes), free(times);
}

int main(int count, char **words) {
  static const char *const known[] = {"-o", "--method", "--time", "--then", "--weights", "--threads", NULL};
  char **const end = words + count, path[PATH_BYTES];
  for (char **word = words + 1; word < end; word++) {
    if (!strcmp(*word, "--help") || !strcmp(*word, "-h")) return describe(), 0;
    const char *const *match = known;
    while (*match && strcmp(*match, *word)) match++;
    if (is_option(*word) && !*match) fail("There is no option %s.\n%s", *word, USAGE);
  }
  find_weights(words[0], path);
  const char *const chosen = option(words, end, "--weights"), *const weights = chosen ? chosen : path;
  MODEL_model *model;
  const rushlight_status status = MODEL_create(weights, count_option(words, end, "--threads"), &model);
  if (status) fail("%s: %s", weights, MODEL_status_message(status));
  for (char **first = words + 1, **word = first; word <= end; word++) {
    if (word < end && strcmp(*word, "--then")) continue;
    make_call(model, first, word);
    first = word + 1;
  }
  MODEL_destroy(model);
  return 0;
}
