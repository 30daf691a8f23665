/* The ways to load a model, the options, and what can be asked of one. */

enum { MEBIBYTE = 1 << 20 };

static void test_the_least_that_an_app_can_write(void) {
  rushlight_model *model;
  EXPECT(!rushlight_create("scaled.rush", NULL, &model) && scales(model));
  rushlight_destroy(model);
}

static void test_a_large_file_is_mapped_and_a_small_one_is_copied(void) {
  rushlight_model *const small = load("scaled.rush");
  EXPECT(!mappings && !descriptors);
  rushlight_model *const large = load("large.rush");
  EXPECT(mappings == 1 && own_heap.bytes < MEBIBYTE && scales(small) && scales(large));
  rushlight_destroy(small);
  rushlight_destroy(large);
}

static void test_what_is_not_a_model_is_refused(void) {
  const rushlight_options options = usual_options();
  EXPECT(refuses_file("absent.rush", options, RUSHLIGHT_CANNOT_READ, "Cannot read absent.rush"));
  EXPECT(refuses_file(".", options, RUSHLIGHT_CANNOT_READ, "it is a folder"));
  EXPECT(refuses_file("kernels.so", options, RUSHLIGHT_DAMAGED_WEIGHTS, "it is machine code"));
  EXPECT(refuses_file(NULL, options, RUSHLIGHT_BAD_ARGUMENT, "null"));
  EXPECT(rushlight_create("scaled.rush", &options, NULL) == RUSHLIGHT_BAD_ARGUMENT);
}

static void test_memory_is_used_in_place_only_if_it_is_aligned(void) {
  const rushlight_options options = usual_options();
  for (size_t lead = 0; lead < 2; lead++) {
    const contents file = read_file("large.rush", lead);
    rushlight_model *model;
    EXPECT(rushlight_create_from_memory(file.data, 99, &options, &model) && has(error, "damaged"));
    EXPECT(!rushlight_create_from_memory(file.data, file.bytes, &options, &model));
    EXPECT(lead ? own_heap.bytes > (int64_t)file.bytes : own_heap.bytes < MEBIBYTE);
    if (lead) memset(file.data, 0, file.bytes);
    EXPECT(scales(model));
    rushlight_destroy(model);
    free(file.data - lead);
  }
}

static void test_an_asset_in_an_archive_is_not_copied(void) {
  const rushlight_options options = usual_options();
  const int64_t offsets[] = {0, 4, 4100, 65536, 70016, 7}, bytes = length_of("large.rush");
  for (const int64_t *offset = offsets; offset < offsets + COUNT_OF(offsets); offset++) {
    const int archive = embed("large.rush", *offset, "archive");
    rushlight_model *model;
    EXPECT(pwrite(archive, "more", 4, *offset + bytes) == 4);
    EXPECT(rushlight_create_from_descriptor(archive, *offset + 5, bytes, &options, &model) ==
           RUSHLIGHT_CANNOT_READ);
    read_bytes = 0;
    EXPECT(!rushlight_create_from_descriptor(archive, *offset, bytes, &options, &model));
    EXPECT(*offset % 4 ? own_heap.bytes > bytes : own_heap.bytes < MEBIBYTE && !read_bytes);
    EXPECT(!close(archive) && scales(model));
    rushlight_destroy(model);
  }
  rushlight_model *model;
  EXPECT(rushlight_create_from_descriptor(-1, 0, 1, &options, &model) == RUSHLIGHT_BAD_ARGUMENT);
}

static void test_wide_weights_may_lie_off_their_boundaries(void) {
  const int archive = embed("sample-nest.rush", 4, "archive");
  rushlight_model *model;
  rushlight_tensor output;
  EXPECT(
      !rushlight_create_from_descriptor(archive, 4, length_of("sample-nest.rush"), NULL, &model));
  EXPECT(!close(archive) && !rushlight_run(model, NULL, NULL, 0, &output, 1));
  rushlight_destroy(model);
}

static void test_options_may_be_from_an_earlier_release(void) {
  const size_t bytes = offsetof(rushlight_options, max_memory);
  const rushlight_options whole = {.bytes = bytes, .error = error, .strict = 1};
  rushlight_options *const shorter = memcpy(aligned_memory(bytes), &whole, bytes);
  rushlight_model *model;
  EXPECT(rushlight_create("scaled.rush", shorter, &model) && has(error, "`strict` forbids"));
  free(shorter);
  EXPECT(rushlight_create("scaled.rush", &(rushlight_options){0}, &model) ==
         RUSHLIGHT_BAD_ARGUMENT);
}

static void test_options_may_be_from_a_later_release_if_they_ask_nothing_new(void) {
  struct {
    rushlight_options known;
    int64_t unknown;
  } longer = {usual_options(), 0};
  rushlight_model *model;
  longer.known.bytes = sizeof longer;
  EXPECT(!rushlight_create("scaled.rush", &longer.known, &model) && scales(model));
  rushlight_destroy(model);
  longer.unknown = 1;
  EXPECT(rushlight_create("scaled.rush", &longer.known, &model) && has(error, "Link a later one"));
}

static void *allocate_askew(void *context, size_t bytes, int32_t must_be_zero) {
  return (char *)allocate(context, bytes + 16, must_be_zero) + 16;
}

static void release_askew(void *context, void *memory) { release(context, (char *)memory - 16); }

static void test_bad_options_are_refused(void) {
  rushlight_options bad[] = {usual_options(), usual_options(), usual_options(), usual_options()};
  bad[0].threads = -1;
  bad[1].allow_native = 3;
  bad[2].release = NULL;
  bad[3].allocate = allocate_askew;
  bad[3].release = release_askew;
  for (int32_t n = 0; n < COUNT_OF(bad); n++)
    EXPECT(refuses_file("scaled.rush", bad[n], RUSHLIGHT_BAD_ARGUMENT, "`allocate`"));
}

static void test_the_cap_covers_what_is_read_from_a_file(void) {
  rushlight_options options = usual_options();
  options.max_memory = 100000;
  rushlight_destroy(load_with("large.rush", options));
  own_heap.requests = 0;
  EXPECT(refuses_file("wordy.rush", options, RUSHLIGHT_OUT_OF_MEMORY, "may take 100,000"));
  EXPECT(own_heap.requests < 100);
}

static void test_a_message_that_is_cut_short_is_still_text(void) {
  EXPECT(refuses_file("wordy.rush", usual_options(), RUSHLIGHT_MISSING_OPERATOR, "\u20ac."));
}

static void test_a_file_that_needs_numpy_is_refused_by_name(void) {
  EXPECT(refuses_file("needing_numpy.rush", usual_options(), RUSHLIGHT_MISSING_OPERATOR,
                      "aten::linalg_qr. They run only on NumPy: run the model from Python"));
  EXPECT(refuses_file("format-1.rush", usual_options(), RUSHLIGHT_MISSING_OPERATOR,
                      "give it steps with `rushlight upgrade`"));
}

static void test_linked_kernels_need_no_trust_and_steps_stand_in_for_them(void) {
  rushlight_options options[] = {usual_options(), usual_options(), usual_options()};
  options[1].registries = NULL;
  options[2].allow_native = RUSHLIGHT_FORBID_NATIVE;
  for (int32_t n = 0; n < COUNT_OF(options); n++) {
    rushlight_model *const model = load_with("scaled.rush", options[n]);
    EXPECT(scales(model) && is_text(rushlight_backend(model, NULL), n ? "portable" : "native"));
    EXPECT(n == 1 ? has(rushlight_warning(model), "falls back") : !rushlight_warning(model));
    rushlight_destroy(model);
  }
}

static void test_a_linked_kernel_keeps_a_guard_that_the_file_leaves_out(void) {
  rushlight_model *const model = load("scaled.rush");
  rushlight_tensor output;
  EXPECT(try_run(model, NULL, FLOATS(ones, 3, 4), &output) == RUSHLIGHT_FAILED_CHECK);
  EXPECT(says(model, "stricter rules on sizes") && scales(model));
  rushlight_destroy(model);
}

static void test_a_files_own_code_runs_only_if_it_is_allowed(void) {
  rushlight_options options = usual_options();
  options.allow_native = RUSHLIGHT_ALLOW_NATIVE;
  options.registries = NULL;
  rushlight_model *const model = load_with("format-1.rush", options);
  EXPECT(mappings == 1 && is_text(rushlight_backend(model, NULL), "native"));
  rushlight_destroy(model);
  options.allow_native = RUSHLIGHT_DOUBT_NATIVE;
  options.strict = 1;
  EXPECT(refuses_file("format-1.rush", options, RUSHLIGHT_CANNOT_BIND, "the file is not trusted"));
}

static void test_a_model_lists_its_methods(void) {
  rushlight_model *const model = load("toolbox.rush");
  const int32_t count = rushlight_method_count(model);
  EXPECT(is_text(rushlight_name(model), "toolbox") && is_text(rushlight_version(model), "2.1"));
  EXPECT(count == 7 && !rushlight_method_at(model, count) && !rushlight_method_at(model, -1));
  for (int32_t n = 0; n < count; n++) {
    const rushlight_method *const method = rushlight_method_at(model, n);
    EXPECT(rushlight_find_method(model, method->name) == method);
  }
  EXPECT(!rushlight_find_method(model, NULL) && !rushlight_backend(model, "absent"));
  EXPECT(rushlight_find_method(model, "scale")->inputs[0].is_mutated);
  rushlight_destroy(model);
}

static int has_bounds(const rushlight_bounds *own, const char *formula, int64_t low, int64_t high) {
  return own && is_text(own->formula, formula) && own->low == low && own->high == high;
}

static void test_a_method_lists_its_ports_and_their_bounds(void) {
  rushlight_model *const model = load("toolbox.rush");
  const rushlight_method *const join = rushlight_find_method(model, "join");
  const rushlight_port *const x = &join->inputs[0], *const times = &join->inputs[2];
  EXPECT(join->input_count == 3 && join->output_count == 2);
  EXPECT(is_text(x->name, "x") && x->rank == 1 && x->shape[0] == -1 && !x->is_mutated);
  EXPECT(is_text(rushlight_dtype_name(x->dtype), "float32") && x->element_bytes == 4);
  EXPECT(is_text(times->name, "times") && times->rank == 0 && times->dtype == RUSHLIGHT_INT64);
  EXPECT(is_text(join->outputs[1].name, "1.joined") && !rushlight_dtype_name(8));
  EXPECT(has_bounds(rushlight_input_bounds(model, "join", 0, 0), "n", 2, 50));
  EXPECT(has_bounds(rushlight_input_bounds(model, "join", 1, 0), "2 * n", 4, 100));
  EXPECT(has_bounds(rushlight_input_bounds(model, "add", 0, 1), "4", 4, 4));
  EXPECT(rushlight_input_bounds(model, "join", 2, -1)->high == INT64_MAX);
  EXPECT(!rushlight_input_bounds(model, "join", 0, 1) &&
         !rushlight_input_bounds(model, "join", 3, 0));
  rushlight_destroy(model);
}

static void test_an_asset_is_copied_only_if_there_is_room(void) {
  rushlight_model *const model = load("scaled.rush");
  char labels[8] = "";
  size_t bytes;
  EXPECT(is_text(rushlight_asset_name(model, 0), "labels") && !rushlight_asset_name(model, 1));
  EXPECT(!rushlight_read_asset(model, "labels", labels, 6, &bytes) && bytes == 7 && !labels[0]);
  EXPECT(!rushlight_read_asset(model, "labels", labels, 7, &bytes) && is_text(labels, "cat\ndog"));
  EXPECT(rushlight_read_asset(model, "absent", NULL, 0, &bytes) &&
         says(model, "no asset 'absent'"));
  EXPECT(rushlight_read_asset(model, NULL, NULL, 0, &bytes) && says(model, "null"));
  rushlight_destroy(model);
}

/* A small file is the model's own copy. A large one is noticed, and gives no signal. */
static void test_a_file_may_be_overwritten_or_shortened_while_it_is_loaded(void) {
  for (int32_t trial = 0; trial < 4; trial++) {
    const int is_large = trial / 2, is_shortened = trial % 2;
    EXPECT(!close(embed(is_large ? "large.rush" : "scaled.rush", 0, "changing")));
    EXPECT(!utimensat(AT_FDCWD, "changing", (struct timespec[2]){0}, 0));
    rushlight_model *const model = load("changing");
    rushlight_tensor output;
    const int file = open("changing", O_WRONLY);
    EXPECT(file >= 0);
    EXPECT(is_shortened ? !ftruncate(file, 100) : pwrite(file, "!", 1, RL_PAGE_BYTES) == 1);
    EXPECT(!close(file));
    EXPECT(is_large ? try_run(model, NULL, FLOATS(ones, 1, 4), &output) == RUSHLIGHT_CHANGED_WEIGHTS
                    : scales(model));
    rushlight_destroy(model);
  }
}

static void test_a_file_may_be_replaced_by_renaming(void) {
  EXPECT(!close(embed("large.rush", 0, "changing")) && !close(embed("toolbox.rush", 0, "newer")));
  rushlight_model *const model = load("changing");
  EXPECT(!rename("newer", "changing") && scales(model));
  rushlight_destroy(model);
}

static void test_a_null_model_is_harmless(void) {
  rushlight_model *clone;
  rushlight_destroy(NULL);
  rushlight_cancel(NULL);
  rushlight_pool_destroy(NULL);
  EXPECT(!rushlight_name(NULL) && !rushlight_method_count(NULL) &&
         !rushlight_find_method(NULL, NULL));
  EXPECT(rushlight_reset(NULL) == RUSHLIGHT_BAD_ARGUMENT && rushlight_clone(NULL, &clone) &&
         !clone);
  EXPECT(rushlight_run(NULL, NULL, NULL, 0, NULL, 0) == RUSHLIGHT_BAD_ARGUMENT);
  EXPECT(has(rushlight_status_message(RUSHLIGHT_CANNOT_BIND), "does not fit"));
}
