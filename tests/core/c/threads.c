/* Models that are used from several threads. */

enum { CALLERS = 3 };

static atomic_int looks, last_look;

static int32_t count_looks(void *context, const rushlight_model *model) {
  EXPECT(context == &own_heap && model);
  return ++looks == last_look;
}

static rushlight_model *load_watched(void) {
  rushlight_options options = usual_options();
  options.should_stop = count_looks;
  return load_with("toolbox.rush", options);
}

static void *halve_for_ever(void *model) {
  rushlight_tensor output;
  EXPECT(try_run(model, "halve", FLOATS(&(float){__builtin_inff()}, 1), &output) ==
         RUSHLIGHT_CANCELLED);
  return NULL;
}

static void test_should_stop_cancels_a_run(void) {
  rushlight_model *const model = load_watched();
  last_look = 2;
  halve_for_ever(model);
  EXPECT(looks == 2 && HOLDS(run(model, "halve", FLOATS(&(float){3}, 1)), 0.75F));
  rushlight_destroy(model);
}

static void test_another_thread_finds_a_model_busy_and_can_cancel_it(void) {
  rushlight_model *const model = load_watched(), *clone;
  rushlight_tensor output;
  pthread_t runner;
  rushlight_cancel(model); /* with no run to stop */
  EXPECT(!pthread_create(&runner, NULL, halve_for_ever, model));
  while (!looks) usleep(1000);
  EXPECT(try_run(model, "add", FLOATS(ones, 1, 4), &output) == RUSHLIGHT_BUSY);
  EXPECT(rushlight_reset(model) == RUSHLIGHT_BUSY &&
         rushlight_clone(model, &clone) == RUSHLIGHT_BUSY);
  EXPECT(rushlight_find_method(model, "add") && rushlight_input_bounds(model, "add", 0, 0));
  rushlight_cancel(model);
  EXPECT(!pthread_join(runner, NULL) && says(model, "cancel") && add_one(model) == 1);
  rushlight_destroy(model);
}

static void *use_and_destroy(void *model) {
  for (int32_t round = 1; round <= 8; round++) {
    call_all(model);
    EXPECT(add_one(model) == (float)(2 * round));
  }
  rushlight_destroy(model);
  return NULL;
}

static void call_at_once(void *(*call)(void *), rushlight_model **models) {
  pthread_t callers[CALLERS];
  for (int32_t n = 0; n < CALLERS; n++) EXPECT(!pthread_create(&callers[n], NULL, call, models[n]));
  for (int32_t n = 0; n < CALLERS; n++) EXPECT(!pthread_join(callers[n], NULL));
}

static void test_clones_run_at_once_on_threads_of_their_own(void) {
  rushlight_options options = usual_options();
  options.threads = 2;
  rushlight_model *const model = load_with("toolbox.rush", options);
  call_at_once(use_and_destroy, (rushlight_model *[]){model, clone_of(model), clone_of(model)});
}

static void test_models_run_at_once_on_a_shared_pool(void) {
  rushlight_options options = usual_options();
  options.pool = rushlight_pool_create(3);
  rushlight_model *const model = load_with("toolbox.rush", options);
  rushlight_model *const other = load_with("toolbox.rush", options);
  call_at_once(use_and_destroy, (rushlight_model *[]){model, clone_of(model), other});
  EXPECT(threads == 2 && !rushlight_pool_create(-1));
  rushlight_pool_destroy(options.pool);
}

static void *scale_and_destroy(void *model) {
  for (int32_t round = 0; round < 20; round++) EXPECT(scales(model));
  rushlight_destroy(model);
  return NULL;
}

static void test_clones_watch_a_mapped_file_at_once(void) {
  rushlight_options options = usual_options();
  options.threads = 3;
  rushlight_model *const model = load_with("large.rush", options);
  call_at_once(scale_and_destroy, (rushlight_model *[]){model, clone_of(model), clone_of(model)});
}

/* Each input ends where its memory does, and there are more sizes than runtimes are kept for. */
static void *scale_on_xnnpack(void *model) {
  for (int64_t round = 0; round < 60; round++) {
    const int64_t rows = 1 + round % 6, last = 4 * rows - 1;
    const int is_finite = round % 7 != 0;
    float *const x = memset(aligned_memory((size_t)rows * 16), 0, (size_t)rows * 16);
    x[last] = is_finite ? (float)round : __builtin_inff();
    EXPECT(((float *)run(model, NULL, FLOATS(x, rows, 4)).data)[last] == 4 * x[last]);
    EXPECT(is_text(rushlight_backend(model, NULL), is_finite ? "xnnpack" : "portable"));
    free(x);
  }
  rushlight_destroy(model);
  return NULL;
}

static void test_clones_run_at_once_on_xnnpack(void) {
  rushlight_model *const model = load("scaled_on_xnnpack.rush");
  call_at_once(scale_on_xnnpack, (rushlight_model *[]){model, clone_of(model), clone_of(model)});
}
