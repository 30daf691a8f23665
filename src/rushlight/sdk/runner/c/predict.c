/* Runs the file's task on each input, as `rushlight run --json` does. One that fails does not stop
 * the rest. */

static const char *text_at(const rushlight_value *map, const char *key) {
  const rushlight_value *const found = rushlight_field(map, key);
  return found ? found->text : "";
}

static int takes(const rushlight_value *task, const char *what) {
  return !strcmp(text_at(task, "takes"), what);
}

/* The caller frees them. */
static option *options_of(const rushlight_value *task, int *count) {
  const rushlight_value *const map = rushlight_field(task, "options");
  option *const all = zeroed(*count = map->count / 2, sizeof *all);
  for (int n = 0; n < *count; n++) {
    const rushlight_value *const name = &map->items[2 * n], *const about = name + 1;
    all[n] = (option){name->text, text_at(about, "kind"), rushlight_field(about, "choices"),
                      rushlight_field(about, "nullable") != NULL};
  }
  return all;
}

static void describe_task(void) {
  const rushlight_value *task;
  if (rushlight_task(model, &task)) return;
  int count;
  option *const options = options_of(task, &count);
  printf("\nIts task is %s, from %s%s", text_at(task, "name"), text_at(task, "takes"),
         count ? ", with" : "");
  for (int n = 0; n < count; n++) {
    printf(" --");
    for (const char *at = options[n].name; *at; at++) putchar(*at == '_' ? '-' : *at);
  }
  puts("");
  free(options);
}

/* Whether `forward` is meant to have it. Pixels are integers, which no model of images takes. */
static int is_array(const char *word, const rushlight_value *task) {
  const rushlight_method *const forward = rushlight_find_method(model, NULL);
  const int takes_number = forward && forward->input_count && !forward->inputs->rank;
  if (parse_number(word, (element_type){'f', 8}, &(element_type){0}, &(number){0}))
    return takes_number || !task;
  const unsigned mode = mode_of(word);
  if (!mode) return has_suffix(word, ".npy .npz ");
  if (!S_ISREG(mode)) return !S_ISDIR(mode); /* a pipe can be read only once */
  char start[64] = {0};
  FILE *const stream = open_file(word, "rb");
  const int is_npy =
      stream && fread(start, 1, sizeof start - 1, stream) && *start == (char)NPY_START;
  if (stream) fclose(stream);
  const int holds_pixels = strstr(start + 12, "u1'") || strstr(start + 12, "u2'");
  return is_npy ? !(holds_pixels && takes(task, "image")) : has_suffix(word, ".npy .npz ");
}

static int is_for_task(const call *own) {
  const rushlight_value *task;
  rushlight_task(model, &task);
  if (own->query || own->rate || (task && (own->wants_json || first_flag(own)))) return 1;
  return own->input_count && !first_flag(own) && !is_array(*own->inputs, task);
}

/* Gives the place after it. The core's text is valid UTF-8, but a path need not be. */
static const unsigned char *print_escaped(const unsigned char *at) {
  const int more = *at < 0xc0 ? 0 : *at < 0xe0 ? 1 : *at < 0xf0 ? 2 : 3;
  unsigned code = *at++ & (more ? 0x3f >> more : 0xff);
  int found = 0;
  for (; found < more && (*at & 0xc0) == 0x80; found++) code = code << 6 | (*at++ & 0x3f);
  if (found < more || code > (more ? 0x10ffffu : 0x7fu)) code = 0xfffd;
  if (code > 0xffff) printf("\\u%04x", 0xd7c0 + (code >> 10));
  printf("\\u%04x", code > 0xffff ? 0xdc00 + (code & 0x3ff) : code);
  return at;
}

/* In ASCII, which cannot control a terminal, and with null for the numbers that JSON lacks. */
static void print_line_of_json(const char *json) {
  int is_in_text = 0;
  for (const unsigned char *at = (const unsigned char *)json; *at;) {
    if (!is_in_text && strchr("NI", at[*at == '-'])) {
      fputs("null", stdout);
      at += strcspn((const char *)at, ",]}");
    } else if (*at >= 127) {
      at = print_escaped(at);
    } else {
      is_in_text ^= *at == '"';
      if (*at == '\\') putchar(*at++);
      putchar(*at++);
    }
  }
  putchar('\n');
  flush_output();
}

typedef struct asking {
  text options, line;
  int failures;
} asking;

static void report_failure(asking *own, const char *name, const char *message) {
  const int is_named = strstr(message, name) != NULL;
  say(stderr, RUNNER_NAME ": %.200s%s%s\n", is_named ? "" : name, is_named ? "" : ": ", message);
  own->failures++;
  own->line.length = 0;
  add(&own->line, "{\"input\": ");
  add_quoted(&own->line, name, strlen(name));
  add(&own->line, ", \"error\": ");
  add_quoted(&own->line, message, strlen(message));
  add(&own->line, "}");
  print_line_of_json(own->line.at);
}

/* Says whether it was answered. If not, the input is at fault. */
static int answer(asking *own, const rushlight_input *input) {
  const rushlight_value *results, *warnings;
  defer_interrupts();
  const rushlight_status status =
      rushlight_predict(model, input, 1, own->options.at, &results, &warnings);
  allow_interrupts();
  pass_on_warning();
  end_if_interrupted();
  if (status == RUSHLIGHT_BAD_INPUT) return 0;
  if (status) fail("%s", rushlight_last_error(model));
  for (int32_t n = 0; n < warnings->count; n++) warn("%s", warnings->items[n].text);
  own->line.length = 0;
  add_json(&own->line, results->items);
  print_line_of_json(own->line.at);
  return 1;
}

static void answer_text(asking *own, const char *name, const char *words) {
  if (!answer(own, &(rushlight_input){.text = words}))
    report_failure(own, name, rushlight_last_error(model));
}

static void answer_lines(asking *own, const char *source) {
  if (has_suffix(source, ".csv .tsv .json .jsonl "))
    fail("%s may have fields and a header. Give a file with one text on each line.", source);
  text line = {0};
  lines from = open_lines(source);
  int count = 0;
  for (char name[PATH_BYTES]; next_filled_line(&line, &from); count = 1) {
    spell_path(name, "%s:%lld", from.name, from.number);
    answer_text(own, name, line.at);
  }
  if (!count) report_failure(own, from.name, "There is no text in it. Give one on each line.");
  fclose(from.stream), free(line.at);
}

static void answer_medium(asking *own, const char *source, int is_sound, int rate) {
  medium opened;
  const char *problem = open_medium(&opened, source, is_sound, rate);
  if (problem || !answer(own, &opened.input)) {
    char message[PATH_BYTES];
    problem = problem ? problem : opened.flaw;
    if (problem) spell_path(message, "Cannot read %.1000s: %s.", opened.input.name, problem);
    report_failure(own, opened.input.name, problem ? message : rushlight_last_error(model));
  }
  close_medium(&opened);
}

static void add_query(text *options, const char *word) {
  char *const whole = read_text(word);
  const char *const start = is_source(word) ? whole + strspn(whole, BLANKS) : whole;
  size_t length = strlen(start);
  while (is_source(word) && length && strchr(BLANKS, start[length - 1])) length--;
  begin_field(options, "query");
  add_quoted(options, start, length);
  free(whole);
}

/* Gives the exit status. */
static int answer_each(call *own) {
  const rushlight_value *task;
  if (rushlight_task(model, &task)) fail("%s", rushlight_last_error(model));
  if (own->rate && !takes(task, "sound")) fail("--rate is for sound. Leave it out.");
  int count;
  option *const known = options_of(task, &count);
  asking asked = {take_flags(own, known, count)};
  if (own->query) add_query(&asked.options, own->query);
  add(&asked.options, "}");
  if (!own->input_count) fail("Give the %s to run on.", text_at(task, "takes"));
  for (char **word = own->inputs; word < own->inputs + own->input_count; word++) {
    if (!takes(task, "text"))
      answer_medium(&asked, *word, takes(task, "sound"), own->rate);
    else if (is_source(*word))
      answer_lines(&asked, *word);
    else
      answer_text(&asked, *word, *word);
  }
  free(known), free(asked.options.at), free(asked.line.at);
  return asked.failures ? FAILED : 0;
}
