/* Reads the command line. A bundle's runner has RUNNER_WEIGHTS, and the other takes any file. */

#if defined(RUNNER_WEIGHTS)
#define RUNNER_IS_BUNDLE
#define FILE_USAGE ""
#define TASK_USAGE ""
#define LOAD_USAGE "  --weights FILE   By default, " RUNNER_WEIGHTS " beside this program.\n"
enum { IS_BUNDLE = 1 };
#else
#define RUNNER_WEIGHTS ""
#define FILE_USAGE " FILE"
#define TASK_USAGE                                                                                 \
  "\nFor the file's task, which prints a JSON value for each input:\n"                             \
  "  INPUT            A text, a file of lines, a PPM, PGM or WAV file, or - for standard input.\n" \
  "                   A .npy file holds pixels if it is uint8 or uint16.\n"                        \
  "  --rate N         A .npy file holds samples, this many a second.\n"                            \
  "  --query TEXT     Pair this with each input. --help lists the task's other options.\n"         \
  "\nFor a language model, in place of inputs:\n"                                                  \
  "  --prompt TEXT    The text, its file, or - for standard input.\n"                              \
  "  --chat           Reply to each line of standard input in turn.\n"                             \
  "  --system TEXT    A system message, or its file.\n"                                            \
  "  --raw            Skip the chat template.\n"                                                   \
  "  --schema FILE    A JSON Schema that the output must fit.\n"                                   \
  "  --stop TEXT      End before this text or token. May be repeated.\n"                           \
  "  --max-tokens N, --temperature T, --top-k K, --top-p P, --repetition-penalty R,\n"             \
  "  --num-beams N, --seed N    By default, the model's own. A temperature of 0 is greedy.\n"
#define LOAD_USAGE                                                               \
  "  --allow-native   Run the file's machine code. Only for a file you trust.\n" \
  "  --no-native      Run none of it, and do not warn of that.\n"                \
  "  --kernels PATH   Its machine code, if that was saved apart.\n"              \
  "  --strict         Fail rather than fall back to a slower backend.\n"         \
  "  --gpu WHEN       checked (the default), if-faster or unchecked.\n"
enum { IS_BUNDLE = 0 };
#endif

static const char USAGE[] =
    "usage: " RUNNER_NAME FILE_USAGE
    " INPUT... [OPTION]... [--then INPUT... [OPTION]...]...\n"
    "An input is a .npy file, or a number. --then begins another call on the same state.\n"
    "\nFor each call:\n"
    "  -o FOLDER        Write the outputs to FOLDER/0.npy and so on. If call N has no folder\n"
    "                   of its own, its outputs go to FOLDER/callN.\n"
    "  --method NAME    By default forward, or the only one.\n"
    "  --time RUNS      Print the median time of that many further runs.\n"
    "  --profile RUNS   List the slowest kernels, by their medians over that many further runs.\n"
    "  --top N          How many of them, by default 25. 0 is all.\n"
    "  --json           Print them all, as JSON.\n"
    "  --trace FILE     Write a Chrome trace of a typical one of those runs.\n" TASK_USAGE
    "\nFor the model:\n" LOAD_USAGE
    "  --max-memory N   The most that it may take, such as 512M or 8G.\n"
    "  --threads N      By default, every core that may be used.\n"
    "  --help           List its methods, with their inputs, outputs and backends.\n";

typedef struct call {
  char **inputs; /* and among them, any flags that only the file's task can explain */
  const char *method, *folder, *trace;
  int input_count, timed_runs, profiled_runs, top, wants_json;
  const char *prompt, *system, *schema, *query;
  int is_chat, rate;
} call;

enum { USUAL_TOP = 25 };

typedef struct command {
  const char *file;
  rushlight_options options;
  call *calls;
  int call_count, wants_help;
} command;

static const char *take_value(char ***word) {
  if (!(*word)[1] || !*(*word)[1]) fail("%s needs a value.", **word);
  return *++*word;
}

static int take_count(char ***word, int least) {
  const char *const option = **word, *const text = take_value(word);
  char *rest;
  const long count = strtol(text, &rest, 10);
  if (*rest || count < least || count > 1000000)
    fail("%s needs a whole number from %d, not %s.", option, least, text);
  return (int)count;
}

static uint64_t take_bytes(char ***word) {
  static const char units[] = "KkMmGgTt";
  const char *const option = **word, *const text = take_value(word);
  char *rest;
  double bytes = strtod(text, &rest);
  const char *const unit = *rest ? strchr(units, *rest) : NULL;
  if (unit) {
    bytes = ldexp(bytes, 10 + (int)(unit - units) / 2 * 10);
    rest += 1 + (rest[1] == 'i');
  }
  if (rest[*rest == 'B' || *rest == 'b'] || !(bytes >= 1 && bytes < 0x1p63))
    fail("%s needs a size, such as 500000000, 512M or 1.5G, not %s.", option, text);
  return (uint64_t)bytes;
}

static rushlight_gpu_use take_gpu_use(char ***word) {
  const char *const text = take_value(word);
  if (!strcmp(text, "checked")) return RUSHLIGHT_GPU_CHECKED;
  if (!strcmp(text, "if-faster")) return RUSHLIGHT_GPU_IF_FASTER;
  if (!strcmp(text, "unchecked")) return RUSHLIGHT_GPU_UNCHECKED;
  fail("--gpu needs checked, if-faster or unchecked, not %s.", text);
}

static void trust(rushlight_options *options, rushlight_trust choice) {
  if (options->allow_native && options->allow_native != (int32_t)choice)
    fail("Give --allow-native or --no-native, not both.");
  options->allow_native = choice;
}

static int is_flag(const char *word) { return !strncmp(word, "--", 2); }

static _Noreturn void refuse_flag(const char *flag) {
  fail("There is no option %s. --help lists them.", flag);
}

/* Says whether the word was one. */
static int take_flag_of_task(call *now, char ***word) {
#define IS(option) !strcmp(**word, option)
  if (IS("--prompt"))
    now->prompt = take_value(word);
  else if (IS("--system"))
    now->system = take_value(word);
  else if (IS("--schema"))
    now->schema = take_value(word);
  else if (IS("--query"))
    now->query = take_value(word);
  else if (IS("--chat"))
    now->is_chat = 1;
  else if (IS("--rate"))
    now->rate = take_count(word, 1);
  else if (is_flag(**word)) {
    const int has_any_value = IS("--stop") && (*word)[1];
    now->inputs[now->input_count++] = **word;
    if (has_any_value) now->inputs[now->input_count++] = *++*word;
  } else
    return 0;
#undef IS
  return 1;
}

/* `words` ends with null, and each call's inputs are gathered at the start of its own. */
static command read_command(char **words, int count) {
  command given = {.options = RUSHLIGHT_OPTIONS, .calls = zeroed(count, sizeof(call))};
  rushlight_options *const options = &given.options;
  const char **libraries = zeroed(count, sizeof *libraries);
  options->libraries = libraries;
  call *now = given.calls;
  *now = (call){words, .top = USUAL_TOP};
  for (char **word = words; *word; word++) {
#define IS(option) !strcmp(*word, option)
    if (IS("--help") || IS("-h"))
      given.wants_help = 1;
    else if (IS("--then"))
      *++now = (call){word, .top = USUAL_TOP};
    else if (IS("-o"))
      now->folder = take_value(&word);
    else if (IS("--method"))
      now->method = take_value(&word);
    else if (IS("--time"))
      now->timed_runs = take_count(&word, 1);
    else if (IS("--profile"))
      now->profiled_runs = take_count(&word, 1);
    else if (IS("--top"))
      now->top = take_count(&word, 0);
    else if (IS("--json"))
      now->wants_json = 1;
    else if (IS("--trace"))
      now->trace = take_value(&word);
    else if (IS("--threads"))
      options->threads = take_count(&word, 1);
    else if (IS("--max-memory"))
      options->max_memory = take_bytes(&word);
    else if (IS_BUNDLE && IS("--weights"))
      given.file = take_value(&word);
    else if (!IS_BUNDLE && IS("--allow-native"))
      trust(options, RUSHLIGHT_ALLOW_NATIVE);
    else if (!IS_BUNDLE && IS("--no-native"))
      trust(options, RUSHLIGHT_FORBID_NATIVE);
    else if (!IS_BUNDLE && IS("--kernels"))
      *libraries++ = take_value(&word);
    else if (!IS_BUNDLE && IS("--strict"))
      options->strict = 1;
    else if (!IS_BUNDLE && IS("--gpu"))
      options->gpu_use = take_gpu_use(&word);
    else if (!IS_BUNDLE && given.file && take_flag_of_task(now, &word))
      continue;
    else if (IS_BUNDLE && is_flag(*word))
      refuse_flag(*word);
    else if (is_flag(*word))
      fail("There is no option %s, or it must follow the file. --help lists them.", *word);
    else if (!IS_BUNDLE && !given.file)
      given.file = *word;
    else
      now->inputs[now->input_count++] = *word;
#undef IS
  }
  given.call_count = (int)(now - given.calls) + 1;
  for (const call *each = given.calls; each <= now; each++)
    if ((each->system || each->schema) && !each->prompt && !each->is_chat)
      fail("--system and --schema need --prompt or --chat.");
  return given;
}

static const char *first_flag(const call *own) {
  for (int n = 0; n < own->input_count; n++)
    if (is_flag(own->inputs[n])) return own->inputs[n];
  return NULL;
}

/* Whether it has options that only a method's call takes. */
static int is_for_method(const command *given) {
  const call *const own = given->calls;
  return given->call_count > 1 || own->method || own->folder || own->trace || own->timed_runs ||
         own->profiled_runs || own->top != USUAL_TOP;
}

static void check_method_options(const call *own) {
  if (own->prompt || own->is_chat || own->query || own->rate)
    fail("--prompt, --chat, --query and --rate do not go with the options of a call, such as -o.");
  if (first_flag(own)) refuse_flag(first_flag(own));
  if (!own->profiled_runs && (own->trace || own->wants_json || own->top != USUAL_TOP))
    fail("--top, --json and --trace show a profile. Add --profile RUNS to that call.");
}

/* Says whether any call names a folder. Of those that name the same one, the last has it. */
static int choose_folder(const command *given, int index, char *path) {
  const char *const own = given->calls[index].folder, *folder = own;
  int is_shared = !own;
  for (int n = index + 1; n < given->call_count; n++) {
    const char *const other = given->calls[n].folder;
    is_shared |= own && other && !strcmp(own, other);
    if (!folder) folder = other;
  }
  for (int n = index; !folder && n--;) folder = given->calls[n].folder;
  if (folder && is_shared) spell_path(path, "%s/call%d", folder, index + 1);
  if (folder && !is_shared) spell_path(path, "%s", folder);
  return folder != NULL;
}
