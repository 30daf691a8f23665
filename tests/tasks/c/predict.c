/* predict HOW FILE OPTIONS TEXT...: prints the task, the results and the warnings, or the error.
 * In place of a text, @PATH is a recording: its length and its rate as int64, and then its floats.
 * If HOW is "harshly", it then fails each allocation in turn, and tries each damaged asset of its
 * standard input, which has a line for the name and one for the content. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))

enum { MOST_INPUTS = 16, MOST_JSON = 1 << 18, RETRY_PERIOD = 16 };

static rushlight_input inputs[MOST_INPUTS];
static int32_t input_count;
static const char *options;
static char answer[MOST_JSON];

static int64_t held, until_failure = -1;

static void *allocate_counted(void *context, size_t bytes, int32_t must_be_zero) {
  (void)context;
  void *memory = NULL;
  if (until_failure-- == 0 || posix_memalign(&memory, RL_ALIGNMENT, bytes)) return NULL;
  held++;
  return memset(memory, must_be_zero ? 0 : 0xa5, bytes);
}

static void release_counted(void *context, void *memory) {
  (void)context;
  held--;
  free(memory);
}

static void print_value(const rushlight_value *tree) {
  static char json[MOST_JSON];
  CHECK(rushlight_write_json(tree, json, sizeof json) < sizeof json);
  puts(json);
}

/* Writing the results reads all of them. */
static rushlight_status predict_into(rushlight_model *model, char *json) {
  const rushlight_value *results;
  const rushlight_status status =
      rushlight_predict(model, inputs, input_count, options, &results, NULL);
  CHECK(status ? !results && *rushlight_last_error(model) : results->count == input_count);
  CHECK(rushlight_write_json(results, json, MOST_JSON) < MOST_JSON);
  return status;
}

/* Fails allocation n, and gives the number that were asked for. A later call must still be right.
 */
static int64_t predict_failing(rushlight_model *model, int64_t n) {
  static char json[MOST_JSON];
  until_failure = n;
  const rushlight_status status = predict_into(model, json);
  const int64_t asked = n - until_failure;
  until_failure = -1;
  CHECK(status ? asked > n && status == RUSHLIGHT_OUT_OF_MEMORY : strcmp(json, answer) == 0);
  if (n % RETRY_PERIOD == 0) CHECK(!predict_into(model, json) && strcmp(json, answer) == 0);
  return asked;
}

static int64_t predict_first_failing(rushlight_model *model, int64_t n) {
  rushlight_model *clone;
  CHECK(!rushlight_clone(model, &clone));
  const int64_t asked = predict_failing(clone, n);
  rushlight_destroy(clone);
  return asked;
}

/* A first call also reads what later ones keep. That is slow, so only its start is tried anew. */
static void fail_each_allocation(rushlight_model *model) {
  const int64_t usual = predict_failing(model, INT32_MAX);
  const int64_t extra = predict_first_failing(model, INT32_MAX) - usual;
  for (int64_t n = 0; n < 2 * extra; n++) predict_first_failing(model, n);
  for (int64_t n = 0; n < usual; n++) predict_failing(model, n);
}

static char damaged_name[MOST_JSON], damaged_text[MOST_JSON];

static int64_t read_damaged(void *context, const char *name, void *buffer) {
  if (strcmp(name, damaged_name) != 0) return rl_own_services()->read_asset(context, name, buffer);
  if (buffer) memcpy(buffer, damaged_text, strlen(damaged_text));
  return (int64_t)strlen(damaged_text);
}

static void try_damaged_assets(rushlight_model *model) {
  static char json[MOST_JSON];
  rl_services services = *rl_own_services();
  services.read_asset = read_damaged;
  int refusals = 0, answers = 0;
  while (fgets(damaged_name, MOST_JSON, stdin) && fgets(damaged_text, MOST_JSON, stdin)) {
    rushlight_model *clone;
    damaged_name[strlen(damaged_name) - 1] = 0;
    CHECK(!rushlight_clone(model, &clone));
    rl_lodger_of(clone)->session = rl_open_session(clone, &services);
    predict_into(clone, json) ? refusals++ : answers++;
    rushlight_destroy(clone);
  }
  CHECK(refusals && answers);
}

static rushlight_input input_for(const char *word, int64_t sizes[2]) {
  if (*word != '@') return (rushlight_input){.text = word};
  FILE *const file = fopen(word + 1, "rb");
  CHECK(file && fread(sizes, sizeof *sizes, 2, file) == 2);
  CHECK(0 <= sizes[0] && sizes[0] < 1 << 26);
  float *const samples = malloc((size_t)sizes[0] * sizeof *samples);
  CHECK(fread(samples, sizeof *samples, (size_t)sizes[0], file) == (size_t)sizes[0] &&
        !fclose(file));
  return (rushlight_input){.tensor = {samples, sizes, 1, RUSHLIGHT_FLOAT32},
                           .sample_rate = (int32_t)sizes[1]};
}

int main(int count, char **words) {
  CHECK(4 <= count && count <= 4 + MOST_INPUTS);
  options = words[3];
  static int64_t sizes[MOST_INPUTS][2];
  for (; input_count < count - 4; input_count++)
    inputs[input_count] = input_for(words[4 + input_count], sizes[input_count]);
  rushlight_options loading = RUSHLIGHT_OPTIONS;
  loading.threads = 1;
  loading.allocate = allocate_counted;
  loading.release = release_counted;
  rushlight_model *model;
  const rushlight_value *about, *results, *warnings;
  CHECK(!rushlight_create(words[2], &loading, &model));
  if (rushlight_task(model, &about) ||
      rushlight_predict(model, inputs, input_count, options, &results, &warnings)) {
    fputs(rushlight_last_error(model), stdout);
  } else {
    print_value(about);
    print_value(results);
    print_value(warnings);
  }
  if (strcmp(words[1], "harshly") == 0) {
    CHECK(!predict_into(model, answer));
    fail_each_allocation(model);
    try_damaged_assets(model);
  }
  rushlight_destroy(model);
  CHECK(!held);
  return 0;
}
