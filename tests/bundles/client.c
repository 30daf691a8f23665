/* Uses two bundles as an application would. */

#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "counter.h"
#include "table.h"

static _Thread_local int allocations;
void *__real_calloc(size_t count, size_t bytes), *__real_malloc(size_t bytes);
void *__wrap_calloc(size_t count, size_t bytes) { return allocations++, __real_calloc(count, bytes); }
void *__wrap_malloc(size_t bytes) { return allocations++, __real_malloc(bytes); }

static float ones[5 * 4] = {[0 ... 19] = 1};

static float add(counter_model *model, int64_t rows) {
  rushlight_tensor input = {ones, (int64_t[]){rows, 4}, 2, RUSHLIGHT_FLOAT32}, output;
  assert(counter_run(model, NULL, &input, 1, &output, 1) == RUSHLIGHT_OK);
  assert(output.rank == 2 && output.shape[0] == rows && output.dtype == RUSHLIGHT_FLOAT32);
  return *(float *)output.data;
}

static rushlight_status look_up(table_model *model, int64_t index, float *first) {
  rushlight_tensor input = {&index, (int64_t[]){1}, 1, RUSHLIGHT_INT64}, output;
  const rushlight_status status = table_run(model, "forward", &input, 1, &output, 1);
  if (!status) *first = *(float *)output.data;
  return status;
}

static void *count_often(void *model) {
  for (int n = 1; n <= 2000; n++) assert(add(model, 2) == 10 + 2 * n);
  return NULL;
}

static void check_state(counter_model *model) {
  counter_model *twin;
  assert(add(model, 5) == 15 && counter_clone(model, &twin) == RUSHLIGHT_OK);
  assert(add(twin, 3) == 18);
  counter_destroy(twin);
  allocations = 0;
  assert(add(model, 2) == 17 && add(model, 5) == 22 && allocations == 0);
  assert(counter_reset(model) == RUSHLIGHT_OK && add(model, 1) == 11);
}

static void check_refusals(counter_model *model) {
  rushlight_tensor output, narrow = {ones, (int64_t[]){2, 3}, 2, RUSHLIGHT_FLOAT32};
  rushlight_tensor tall = {ones, (int64_t[]){9, 4}, 2, RUSHLIGHT_FLOAT32};
  assert(counter_run(model, NULL, &narrow, 1, &output, 1) == RUSHLIGHT_BAD_INPUT);
  assert(strstr(counter_last_error(model), "dimension 1 of argument x fixed at 4, but it is 3"));
  assert(counter_run(model, NULL, &tall, 1, &output, 1) == RUSHLIGHT_BAD_INPUT);
  assert(strstr(counter_last_error(model), "rows <= 8"));
  assert(counter_run(model, "backward", &tall, 1, &output, 1) == RUSHLIGHT_BAD_ARGUMENT);
  assert(add(model, 1) == 12);
  rushlight_tensor shorts = {ones, (int64_t[]){2, 4}, 2, RUSHLIGHT_INT16};
  assert(counter_run(model, NULL, &shorts, 1, &output, 1) == RUSHLIGHT_BAD_INPUT);
  assert(strstr(counter_last_error(model), "int16") && strstr(counter_last_error(model), "float32"));
  for (int status = RUSHLIGHT_OK; status <= RUSHLIGHT_CHANGED_WEIGHTS; status++)
    assert(strcmp(counter_status_message(status), counter_status_message(99)));
}

static void check_arena(counter_model *model) {
  static char arena[1 << 16];
  rushlight_tensor input = {ones, (int64_t[]){5, 4}, 2, RUSHLIGHT_FLOAT32}, output;
  assert(counter_use_arena(model, arena + 1, 8) == RUSHLIGHT_OK);
  assert(counter_run(model, NULL, &input, 1, &output, 1) == RUSHLIGHT_OUT_OF_MEMORY);
  assert(counter_use_arena(model, arena + 1, counter_arena_bytes(model)) == RUSHLIGHT_OK);
  allocations = 0;
  assert(counter_run(model, NULL, &input, 1, &output, 1) == RUSHLIGHT_OK && allocations == 0);
  assert((size_t)((char *)output.data - arena) < sizeof arena && *(float *)output.data == 17);
}

int main(void) {
  static char weights[1 << 16];
  FILE *const file = fopen("table/table.weights", "rb");
  const size_t bytes = fread(weights + 1, 1, sizeof weights - 1, file);
  fclose(file);
  counter_model *counter;
  table_model *table;
  assert(counter_create("table/table.weights", 1, &counter) == RUSHLIGHT_WRONG_WEIGHTS && !counter);
  assert(counter_create("absent", 1, &counter) == RUSHLIGHT_CANNOT_READ);
  assert(table_create_from_memory(weights + 1, bytes - 1, 1, &table) == RUSHLIGHT_DAMAGED_WEIGHTS);
  assert(table_create_from_memory(weights + 1, bytes, 2, &table) == RUSHLIGHT_OK);
  assert(counter_create("counter/counter.weights", 2, &counter) == RUSHLIGHT_OK);

  const rushlight_port *const port = counter_method(0)->inputs;
  assert(counter_method_count() == 1 && !strcmp(port->name, "x") && port->shape[0] == -1);
  assert(strstr(counter_kernels[0].id, "/forward#") && strcmp(counter_kernels[0].id, table_kernels[0].id));
  check_state(counter);
  check_refusals(counter);
  check_arena(counter);

  pthread_t other;
  float first;
  assert(counter_reset(counter) == RUSHLIGHT_OK && !pthread_create(&other, NULL, count_often, counter));
  for (int n = 0; n < 2000; n++) assert(look_up(table, n % 7, &first) == RUSHLIGHT_OK && first == n % 7 * 3);
  pthread_join(other, NULL);
  assert(look_up(table, 7, &first) == RUSHLIGHT_FAILED_CHECK && strstr(table_last_error(table), "7"));
  counter_destroy(counter);
  table_destroy(table);
  puts("done");
  return 0;
}
