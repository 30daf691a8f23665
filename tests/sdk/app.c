/* As C or C++: prints the backend and the outputs for an input that counts up.  app FILE... */

#include <stdio.h>
#include <stdlib.h>

#include "rushlight.h"

#ifdef WITH_KERNELS
#include "model.h"
static const rushlight_registry *const registries[] = {&model_registry, NULL};
#else
static const rushlight_registry *const registries[] = {NULL};
#endif

static int complain(const char *message) { return fprintf(stderr, "%s\n", message), 1; }

static int64_t count_of(const int64_t *shape, int32_t rank) {
  return rank ? shape[0] * count_of(shape + 1, rank - 1) : 1;
}

static int show(const char *path) {
  char error[RUSHLIGHT_ERROR_BYTES];
  rushlight_options options = RUSHLIGHT_OPTIONS;
  options.error = error;
  options.registries = registries;
  rushlight_model *model;
  if (rushlight_create(path, &options, &model)) return complain(error);

  const rushlight_value *results;
  if (rushlight_predict(model, NULL, 0, NULL, &results, NULL) == RUSHLIGHT_OK)
    return complain("These files have no task, which the library should have said.");

  const rushlight_port *const port = rushlight_find_method(model, NULL)->inputs;
  const int64_t count = count_of(port->shape, port->rank);
  float *const values = (float *)malloc(count * sizeof *values);
  for (int64_t n = 0; n < count; n++) values[n] = n % 251 / 251.0f;
  rushlight_tensor input = {values, port->shape, port->rank, RUSHLIGHT_FLOAT32}, output;
  if (rushlight_run(model, NULL, &input, 1, &output, 1))
    return complain(rushlight_last_error(model));

  printf("%s", rushlight_backend(model, NULL));
  for (int64_t n = 0; n < count_of(output.shape, output.rank); n++)
    printf(" %.9g", ((float *)output.data)[n]);
  puts("");
  free(values);
  rushlight_destroy(model);
  return 0;
}

int main(int count, char **words) {
  for (int n = 1; n < count; n++)
    if (show(words[n])) return 1;
  return 0;
}
