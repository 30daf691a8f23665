/* Each allocation fails in turn, and then each call of the system. */

/* Takes a model through its life, and gives its first failure. */
typedef rushlight_status life(const rushlight_options *options);

static const char *subject;

static rushlight_status end_life(rushlight_model *model, rushlight_status status) {
  EXPECT(!status || *(model ? rushlight_last_error(model) : error));
  rushlight_destroy(model);
  return status;
}

/* After any failure the state is as it was, unless the model says that it needs a reset. */
static rushlight_status count_and_clone(const rushlight_options *options) {
  rushlight_model *model, *clone = NULL;
  rushlight_tensor total;
  rushlight_status status = rushlight_create("toolbox.rush", options, &model);
  if (status) return end_life(NULL, status);
  const rushlight_status adding = status = try_run(model, "add", FLOATS(ones, 1, 4), &total);
  if (!status) status = try_square(model);
  if (!status) status = rushlight_clone(model, &clone);
  EXPECT(!status || (!clone && *rushlight_last_error(model)));
  own_heap.refused = failing_call = 0;
  const rushlight_status again = try_run(model, "add", FLOATS(ones, 1, 4), &total);
  EXPECT(again ? adding && again == RUSHLIGHT_NEEDS_RESET
               : *(float *)total.data == (adding ? 1 : 2));
  rushlight_destroy(clone);
  rushlight_destroy(model);
  return status;
}

static rushlight_status run_subject(const rushlight_options *options) {
  rushlight_model *model;
  rushlight_tensor output;
  rushlight_status status = rushlight_create(subject, options, &model);
  if (status) return end_life(NULL, status);
  const int is_row = rushlight_find_method(model, NULL)->inputs->rank == 1;
  status = try_run(model, NULL, is_row ? FLOATS(ones, 4) : FLOATS(ones, 1, 4), &output);
  EXPECT(status || *(float *)output.data == (is_row ? 11 : 1));
  return end_life(model, status);
}

static rushlight_status run_from_archive(const rushlight_options *options) {
  const int archive = open("scaled.rush", O_RDONLY);
  rushlight_model *model;
  rushlight_tensor output;
  rushlight_status status =
      rushlight_create_from_descriptor(archive, 0, length_of("scaled.rush"), options, &model);
  EXPECT(archive >= 0 && !close(archive));
  if (!status) status = try_run(model, NULL, FLOATS(ones, 1, 4), &output);
  return end_life(model, status);
}

static rushlight_status load_code(const rushlight_options *given, const char *const *libraries) {
  rushlight_options options = *given;
  rushlight_model *model;
  options.allow_native = libraries ? RUSHLIGHT_DOUBT_NATIVE : RUSHLIGHT_ALLOW_NATIVE;
  options.libraries = libraries;
  const rushlight_status status = rushlight_create("format-1.rush", &options, &model);
  return end_life(model, status);
}

static rushlight_status load_own_code(const rushlight_options *options) {
  return load_code(options, NULL);
}

static rushlight_status load_library(const rushlight_options *options) {
  return load_code(options, (const char *[]){"kernels.so", NULL});
}

/* On zeros, at the least sizes that it takes. */
static rushlight_status run_on_xnnpack(const rushlight_options *options) {
  enum { MOST = 4, LEAST_SIZE = 2 };
  static float zeros[1 << 12];
  rushlight_model *model;
  rushlight_tensor inputs[MOST], outputs[MOST];
  int64_t shapes[MOST][MOST];
  rushlight_status status = rushlight_create(subject, options, &model);
  if (status) return end_life(NULL, status);
  const rushlight_method *const method = rushlight_find_method(model, NULL);
  for (int32_t n = 0; n < method->input_count; n++) {
    inputs[n] =
        (rushlight_tensor){zeros, shapes[n], method->inputs[n].rank, method->inputs[n].dtype};
    for (int32_t axis = 0; axis < inputs[n].rank; axis++)
      shapes[n][axis] = method->inputs[n].shape[axis] > 0
                            ? method->inputs[n].shape[axis]
                            : rl_max(rushlight_input_bounds(model, NULL, n, axis)->low, LEAST_SIZE);
  }
  status = rushlight_run(model, NULL, inputs, method->input_count, outputs, method->output_count);
  EXPECT(status || has(rushlight_backend(model, NULL), "xnnpack"));
  return end_life(model, status);
}

static rushlight_status make_pool(const rushlight_options *options) {
  rushlight_pool *const pool = rushlight_pool_create(options->threads);
  rushlight_pool_destroy(pool);
  return pool ? RUSHLIGHT_OK : RUSHLIGHT_OUT_OF_MEMORY;
}

static void starve(life *live) {
  rushlight_options options = usual_options();
  options.threads = 2;
  for (int64_t refused = 1;; refused++) {
    own_heap.requests = 0;
    own_heap.refused = refused;
    const rushlight_status status = live(&options);
    expect_nothing_held();
    if (!status) return EXPECT(refused > 50 && (!own_heap.refused || own_heap.requests < refused));
    EXPECT(status == RUSHLIGHT_OUT_OF_MEMORY);
  }
}

/* The core can do without some things, such as a mapping or a thread. */
static void thwart(life *live) {
  const rushlight_options options = {
      .bytes = sizeof options, .error = error, .threads = 2, .operators = OPERATORS};
  int64_t failures = 0;
  system_calls = failing_call = 0;
  EXPECT(!live(&options));
  for (int64_t failing = system_calls; failing > 0; failing--) {
    system_calls = 0;
    failing_call = failing;
    failures += live(&options) != RUSHLIGHT_OK;
    expect_nothing_held();
  }
  EXPECT(failures);
}

static void try_each_life(void (*strain)(life *)) {
  life *const lives[] = {count_and_clone, run_from_archive, load_own_code, load_library};
  const char *const subjects[] = {"large.rush", "echoed.rush", "shifted.rush",
                                  "shifted_alone.rush"};
  for (int32_t n = 0; n < COUNT_OF(lives); n++) strain(lives[n]);
  for (int32_t n = 0; n < COUNT_OF(subjects); n++) {
    subject = subjects[n];
    strain(run_subject);
  }
}

static void test_any_allocation_may_fail(void) { try_each_life(starve); }

static void test_any_call_of_the_system_may_fail(void) {
  try_each_life(thwart);
  thwart(make_pool);
}

static void test_any_allocation_or_call_may_fail_round_xnnpack(void) {
  const char *const subjects[] = {"scaled_on_xnnpack.rush", "mixed.rush",
                                  "xnnpack-int8-static.rush"};
  for (int32_t n = 0; n < COUNT_OF(subjects); n++) {
    subject = subjects[n];
    starve(run_on_xnnpack);
    if (!n) thwart(run_on_xnnpack);
  }
}
