/* Runs, their memory, their state, and the app's operators. */

static float counting[] = {1, -2, 3, -4, 5, -6};

static rushlight_status join(rushlight_model *model, int64_t length, rushlight_tensor *outputs,
                             const size_t *room) {
  const rushlight_tensor inputs[] = {FLOATS(counting, 2), FLOATS(counting + 2, length), NUMBER(3)};
  return rushlight_run_into(model, "join", inputs, 3, outputs, room, 2);
}

static void test_outputs_go_to_the_models_memory_or_the_callers(void) {
  rushlight_model *const model = load("toolbox.rush");
  rushlight_tensor outputs[2];
  float joined[6];
  EXPECT(!join(model, 4, outputs, NULL));
  EXPECT(HOLDS(outputs[0], 3, -6) && HOLDS(outputs[1], 1, -2, 3, -4, 5, -6));
  outputs[0].data = NULL;
  outputs[1].data = joined;
  EXPECT(!join(model, 4, outputs, (size_t[]){0, sizeof joined}) && outputs[1].data == joined);
  EXPECT(HOLDS(outputs[0], 3, -6) && HOLDS(outputs[1], 1, -2, 3, -4, 5, -6));
  outputs[0].data = NULL;
  EXPECT(join(model, 4, outputs, (size_t[]){0, 23}) && says(model, "needs 24 bytes"));
  rushlight_destroy(model);
}

static void test_shapes_are_foretold_unless_they_depend_on_data(void) {
  rushlight_model *const model = load("toolbox.rush");
  const rushlight_tensor inputs[] = {FLOATS(NULL, 7), FLOATS(NULL, 14), NUMBER(3)};
  rushlight_tensor outputs[2];
  EXPECT(!rushlight_output_shapes(model, "join", inputs, 3, outputs, 2));
  EXPECT(outputs[0].shape[0] == 7 && outputs[1].shape[0] == 21 && !outputs[1].data);
  EXPECT(!rushlight_output_shapes(model, "select", inputs, 1, outputs, 1));
  EXPECT(outputs[0].shape[0] == -1 && HOLDS(run(model, "select", FLOATS(counting, 6)), 1, 3, 5));
  outputs[0].data = ones;
  EXPECT(rushlight_run_into(model, "select", &FLOATS(counting, 6), 1, outputs, (size_t[]){64}, 1));
  EXPECT(says(model, "not known before the run"));
  rushlight_destroy(model);
}

static void test_a_refused_call_names_its_fault_and_changes_nothing(void) {
  rushlight_model *const model = load("toolbox.rush");
  const struct {
    rushlight_tensor input;
    const char *words;
  } refused[] = {
      {FLOATS(ones, 4), "has shape (4,), but the model takes 2 dimensions"},
      {FLOATS(ones, 1, 5), "fixed at 4, but it is 5"},
      {FLOATS(ones, -1, 4), "cannot have the shape (-1, 4)"},
      {FLOATS(ones, 0, INT64_MAX), "cannot have the shape"},
      {FLOATS(NULL, 1, 4), "is null"},
      {FLOATS((char *)ones + 1, 1, 4), "not aligned"},
      {{ones, NULL, 2, RUSHLIGHT_FLOAT32}, "has no shape"},
      {{ones, SHAPE(1, 4), RUSHLIGHT_INT32}, "has dtype int32, but the model takes float32"},
      {{ones, SHAPE(1, 4), 99}, "no known dtype"},
  };
  const rushlight_tensor first = run(model, "add", FLOATS(ones, 1, 4));
  rushlight_tensor outputs[2];
  for (int32_t n = 0; n < COUNT_OF(refused); n++) {
    EXPECT(try_run(model, "add", refused[n].input, outputs) == RUSHLIGHT_BAD_INPUT);
    EXPECT(says(model, refused[n].words));
  }
  EXPECT(join(model, 3, outputs, NULL) == RUSHLIGHT_BAD_INPUT && says(model, "to equal 2 * n"));
  EXPECT(try_run(model, "absent", first, outputs) && says(model, "Name one of 'add'"));
  EXPECT(try_run(model, "join", first, outputs) && says(model, "takes 3 inputs and gives 2"));
  EXPECT(HOLDS(first, 1, 1, 1, 1) && add_one(model) == 2 && !*rushlight_last_error(model));
  rushlight_destroy(model);
}

static void test_memory_that_is_written_may_overlap_no_other(void) {
  rushlight_model *const model = load("toolbox.rush");
  float x[] = {1, 2, 3, 4};
  rushlight_tensor inputs[] = {FLOATS(x, 2), FLOATS(x + 1, 2)}, outputs[2];
  EXPECT(rushlight_run(model, "scale", inputs, 2, outputs, 1) && says(model, "shares memory"));
  inputs[1].data = x + 2;
  EXPECT(!rushlight_run(model, "scale", inputs, 2, outputs, 1) && HOLDS(FLOATS(x, 4), 3, 8, 3, 4));
  EXPECT(try_run(model, "select", run(model, "select", FLOATS(x, 4)), outputs));
  EXPECT(says(model, "is an earlier output"));
  float buffer[8];
  float *const targets[][2] = {{buffer, buffer + 1}, {counting + 4, buffer}};
  for (int32_t n = 0; n < COUNT_OF(targets); n++) {
    outputs[0].data = targets[n][0];
    outputs[1].data = targets[n][1];
    EXPECT(join(model, 4, outputs, (size_t[]){8, 24}) && says(model, "a buffer of its own"));
  }
  rushlight_destroy(model);
}

static void call_all(rushlight_model *model) {
  rushlight_tensor outputs[2];
  add_one(model);
  EXPECT(!join(model, 4, outputs, NULL) && !try_square(model));
  EXPECT(HOLDS(run(model, "select", FLOATS(counting, 4)), 1, 3));
}

static void test_a_steady_call_allocates_nothing(void) {
  rushlight_options options = usual_options();
  options.threads = 2;
  rushlight_model *const models[] = {load_with("toolbox.rush", options), load("scaled.rush"),
                                     load("echoed.rush"), load("shifted.rush")};
  int64_t requests = 0;
  for (int32_t round = 0; round < 12; round++) {
    call_all(models[0]);
    EXPECT(scales(models[1]));
    run(models[2], NULL, FLOATS(ones, round ? 1 + round % 4 : 4, 4));
    run(models[3], NULL, FLOATS(ones, 4));
    if (!round) requests = own_heap.requests + system_calls;
  }
  EXPECT(own_heap.requests + system_calls == requests);
  for (int32_t n = 0; n < COUNT_OF(models); n++) rushlight_destroy(models[n]);
}

static void test_an_arena_takes_the_place_of_the_heap(void) {
  rushlight_model *const model = load("toolbox.rush");
  const int64_t idle_bytes = own_heap.bytes;
  call_all(model);
  const int64_t requests = own_heap.requests;
  const size_t bytes = rushlight_arena_bytes(model);
  char *const arena = aligned_memory(1 + bytes);
  EXPECT(!rushlight_use_arena(model, arena + 1, bytes) && own_heap.bytes == idle_bytes);
  call_all(model);
  EXPECT(!rushlight_use_arena(model, arena, bytes / 2));
  EXPECT(try_square(model) == RUSHLIGHT_OUT_OF_MEMORY && own_heap.requests == requests);
  EXPECT(!rushlight_use_arena(model, NULL, 0));
  free(arena);
  call_all(model);
  rushlight_destroy(model);
}

static void test_a_clone_has_its_own_state_and_outlives_the_model(void) {
  rushlight_model *const model = load("toolbox.rush");
  EXPECT(add_one(model) == 1);
  rushlight_model *const clone = clone_of(model);
  EXPECT(add_one(model) == 2 && !rushlight_reset(model) && add_one(model) == 1);
  EXPECT(rushlight_clone(model, NULL) == RUSHLIGHT_BAD_ARGUMENT && says(model, "null"));
  rushlight_destroy(model);
  EXPECT(add_one(clone) == 2);
  rushlight_destroy(clone);
}

static void test_a_failure_after_a_write_needs_a_reset(void) {
  rushlight_model *const model = load("fragile.rush");
  rushlight_tensor output;
  EXPECT(try_run(model, NULL, NUMBER(0), &output) && says(model, "division by zero"));
  EXPECT(try_run(model, NULL, NUMBER(4), &output) == RUSHLIGHT_NEEDS_RESET);
  EXPECT(!rushlight_reset(model) && *(int64_t *)run(model, NULL, NUMBER(4)).data == 3);
  rushlight_destroy(model);
}

static float draw(rushlight_model *model) {
  return *(float *)run(model, "draw", FLOATS(ones, 4)).data;
}

static void test_a_seed_makes_draws_repeatable(void) {
  rushlight_model *const model = load("toolbox.rush"), *const clone = clone_of(model);
  EXPECT(!rushlight_seed(model, 0) && !rushlight_seed(clone, 0));
  const float first = draw(model), second = draw(model);
  EXPECT(first != second && draw(clone) == first && draw(clone) == second);
  EXPECT(!rushlight_seed(model, 1) && draw(model) != first);
  rushlight_destroy(model);
  rushlight_destroy(clone);
}

static void test_every_kind_of_step_runs(void) {
  for (int32_t n = 0; n < COUNT_OF(SAMPLES); n++) {
    rushlight_options options = usual_options();
    options.threads = 3;
    rushlight_model *const model = load_with(SAMPLES[n], options);
    rushlight_tensor output;
    EXPECT(!rushlight_run(model, NULL, NULL, 0, &output, 1));
    rushlight_destroy(model);
  }
}

static void test_the_deepest_file_fits_the_stack(void) {
  rushlight_model *const model = load("deepest.rush");
  EXPECT(HOLDS(run(model, NULL, FLOATS(counting, 2)), 1, -2));
  rushlight_destroy(model);
}

static void test_a_list_may_not_outlive_the_region_that_holds_its_tensors(void) {
  rushlight_model *const model = load("leaking.rush");
  rushlight_tensor output;
  EXPECT(try_run(model, NULL, FLOATS(ones, 4), &output) && says(model, "was stopped"));
  rushlight_destroy(model);
}

static const char *inspect(void *context, rushlight_call *call) {
  const rushlight_value *const given = call->arguments;
  EXPECT(is_text(context, "mine") && is_text(call->name, "tests::echo.default"));
  EXPECT(call->argument_count == 9 && call->result_count == 2);
  EXPECT(given[1].kind == RUSHLIGHT_INTEGER && given[1].integer == 3 && !given[2].kind);
  EXPECT(given[3].kind == RUSHLIGHT_TRUTH && given[4].real == 0.5 && given[5].imaginary == 2);
  EXPECT(is_text(given[6].text, "text") && given[7].items[1].items[0].real == 2);
  EXPECT(given[8].count == 2 && HOLDS(given[8].items[1].tensor, 1, 2, 3, 4));
  rushlight_value result = given[0];
  const int64_t rows = result.tensor.shape[0];
  result.tensor.data = NULL;
  if (rows == 4) result.tensor.dtype = RUSHLIGHT_INT8;
  EXPECT(!rushlight_give(call, &result));
  if (rows == 1) ((float *)result.tensor.data)[2] = 7;
  if (rows != 3) EXPECT(!rushlight_give(call, &(rushlight_value){RUSHLIGHT_NONE}));
  return rows == 2 ? "two are too many" : NULL;
}

static void test_a_function_operator_gets_its_arguments_and_is_held_to_its_results(void) {
  const char *const complaints[] = {"tests::echo failed: two are too many", "too few results",
                                    "Output 0 is int8 (4, 4)"};
  rushlight_options options = usual_options();
  options.operators = (rushlight_operator[]){{"tests::echo.default", "mine", .call = inspect}, {0}};
  rushlight_model *const model = load_with("echoed.rush", options);
  rushlight_tensor output;
  for (int32_t n = 0; n < COUNT_OF(complaints); n++) {
    EXPECT(try_run(model, NULL, FLOATS(ones, n + 2, 4), &output) == RUSHLIGHT_FAILED_CHECK);
    EXPECT(says(model, complaints[n]));
  }
  EXPECT(HOLDS(run(model, NULL, FLOATS(ones, 1, 4)), 0, 0, 7, 0));
  rushlight_destroy(model);
  options.operators = NULL;
  EXPECT(refuses_file("echoed.rush", options, RUSHLIGHT_MISSING_OPERATOR, "tests::echo. Register"));
}

static void test_an_opaque_parameter_is_opened_once_and_closed_with_the_last_clone(void) {
  const char *const paths[] = {"shifted.rush", "shifted_alone.rush"};
  for (int32_t n = 0; n < COUNT_OF(paths); n++) {
    rushlight_model *const model = load(paths[n]), *const clone = clone_of(model);
    rushlight_destroy(model);
    EXPECT(open_shifts == 1 && HOLDS(run(clone, NULL, FLOATS(counting, 4)), 11, 8, 13, 6));
    rushlight_destroy(clone);
  }
}

static const char *refuse_state(void *context, const rushlight_saved *saved,
                                rushlight_object *object) {
  (void)context, (void)object;
  EXPECT(is_text(saved->json, "{}") && saved->array_count == 1 && HOLDS(saved->arrays[0], 10));
  return "Ten is too much.";
}

static void test_an_opaque_parameter_that_does_not_fit_fails_the_load(void) {
  rushlight_operator operators[] = {OPERATORS[1], {0}};
  rushlight_options options = usual_options();
  options.operators = operators;
  operators->open = refuse_state;
  EXPECT(refuses_file("shifted.rush", options, RUSHLIGHT_CANNOT_BIND, "Ten is too much."));
  operators->input_count = 2;
  EXPECT(refuses_file("shifted.rush", options, RUSHLIGHT_CANNOT_BIND, "has 2 input(s)"));
}
