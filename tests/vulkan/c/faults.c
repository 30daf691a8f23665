/* faults DRIVER FILE MEMORY GPU_USE IS_THOROUGH
 *
 * Takes a model with state through its life, while each of the driver's calls fails in turn, and
 * then while the device is lost at each that can say so, whether or not it does. To be thorough,
 * the validation layer watches, and each of the host's allocations fails too. */

#include <dlfcn.h>

enum { MOST_ROWS = 40, ROW = 64, TOTALS = 4, CALLS = 7 };

typedef struct history {
  float totals[CALLS][TOTALS];
  int32_t calls;
} history;

static controls *gpu;
static heap own_heap;
static const char *path;

static int add(rushlight_model *model, int64_t rows, history *own) {
  static float numbers[MOST_ROWS * ROW];
  for (int32_t n = 0; n < COUNT_OF(numbers); n++) numbers[n] = (float)((n + own->calls) % 7);
  const rushlight_tensor input = {numbers, (int64_t[]){rows, ROW}, 2, RUSHLIGHT_FLOAT32};
  rushlight_tensor output;
  const rushlight_status status = rushlight_run(model, NULL, &input, 1, &output, 1);
  if (status && !own_heap.refused) give_up(rushlight_last_error(model), __func__);
  if (!status) memcpy(own->totals[own->calls++], output.data, sizeof *own->totals);
  return !status;
}

/* Only a lack of the host's own memory may cut it short. */
static history live(const rushlight_options *options) {
  history own = {0};
  rushlight_model *model, *clone = NULL;
  (void)(!rushlight_create(path, options, &model) && add(model, 2, &own) && add(model, 2, &own) &&
         add(model, MOST_ROWS, &own) && !rushlight_clone(model, &clone) && add(clone, 2, &own) &&
         add(model, 2, &own) && !rushlight_reset(model) && add(model, 2, &own) &&
         add(model, 2, &own));
  rushlight_destroy(model);
  rushlight_destroy(clone);
  EXPECT(own.calls == CALLS || own_heap.refused);
  EXPECT(!own_heap.blocks && !gpu->objects && !gpu->complaints[0]);
  return own;
}

static void expect_life_like(const rushlight_options *options, const history *right) {
  gpu->calls = 0;
  own_heap.requests = 0;
  const history own = live(options);
  for (int32_t call = 0; call < own.calls; call++)
    for (int32_t n = 0; n < TOTALS; n++)
      EXPECT(own.totals[call][n] == right->totals[call][n]); /* the numbers are whole */
}

/* Gives the number of turns. The last line printed says which one went wrong. */
static int64_t fail_each(const rushlight_options *options, const history *right, int64_t *failing) {
  expect_life_like(options, right);
  const int64_t count = failing == &own_heap.refused ? own_heap.requests : gpu->calls;
  for (*failing = 1; *failing <= count; ++*failing) {
    (void)printf("%jd ", (intmax_t)*failing), (void)fflush(stdout);
    expect_life_like(options, right);
  }
  (void)puts("");
  *failing = 0;
  return count;
}

int main(int count, char **arguments) {
  /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the test names its own driver */
  EXPECT(count == 6 && (gpu = dlsym(dlopen(arguments[1], RTLD_NOW), "driver")));
  path = arguments[2];
  gpu->memory = (arrangement)strtol(arguments[3], NULL, 10);
  gpu->kinds[gpu->kind_count++] = gpu->memory == DISCRETE_MEMORY ? 2 : 1; /* or integrated */
  const int is_thorough = strtol(arguments[5], NULL, 10) != 0;
  gpu->skips_validation = !is_thorough;
  rushlight_options options = options_of_app(&own_heap);
  options.vulkan_library = arguments[1];
  options.gpu_use = (int32_t)strtol(arguments[4], NULL, 10);
  options.allow_native = RUSHLIGHT_FORBID_NATIVE;
  const history right = live(&options);
  EXPECT(!gpu->calls);

  options.allow_native = RUSHLIGHT_ALLOW_NATIVE;
  options.strict = 1; /* so with no failure, all of it is the GPU's own work */
  expect_life_like(&options, &right);
  options.strict = 0;
  EXPECT(fail_each(&options, &right, &gpu->failing_call) > 50);
  gpu->loses_device = 1;
  EXPECT(fail_each(&options, &right, &gpu->failing_call) >= 2 * CALLS);
  gpu->hides_loss = 1;
  EXPECT(fail_each(&options, &right, &gpu->failing_call) >= 2 * CALLS);
  EXPECT(!is_thorough || fail_each(&options, &right, &own_heap.refused) > 50);
  return 0;
}
