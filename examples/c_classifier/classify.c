/* Prints the five best classes of a binary PPM picture:  classify WEIGHTS PICTURE.ppm */

#include <stdio.h>
#include <stdlib.h>

#include "classifier.h"

/* ImageNet's statistics, which most classifiers are trained with. */
static const float MEAN[] = {0.485f, 0.456f, 0.406f}, DEVIATION[] = {0.229f, 0.224f, 0.225f};

static int fail(const char *message) {
  fprintf(stderr, "classify: %s\n", message);
  return 1;
}

/* Gives three planes of normalised floats, or null. */
static float *read_picture(const char *path, int64_t height, int64_t width) {
  FILE *const file = fopen(path, "rb");
  if (!file) return NULL;
  int columns, rows, white;
  const int fits = fscanf(file, "P6 %9d %9d %9d%*c", &columns, &rows, &white) == 3 &&
                   columns == width && rows == height && white == 255;
  float *planes = fits ? malloc(3 * height * width * sizeof *planes) : NULL;
  for (int64_t n = 0; planes && n < 3 * height * width; n++) {
    const int byte = getc(file), colour = n % 3;
    planes[colour * height * width + n / 3] = (byte / 255.0f - MEAN[colour]) / DEVIATION[colour];
    if (byte == EOF) free(planes), planes = NULL;
  }
  fclose(file);
  return planes;
}

int main(int count, char **words) {
  if (count != 3) return fail("usage: classify WEIGHTS PICTURE.ppm");
  classifier_model *model;
  const rushlight_status status = classifier_create(words[1], 0, &model);
  if (status) return fail(classifier_status_message(status));

  const int64_t *const sizes = classifier_find_method(NULL)->inputs[0].shape;
  const int64_t shape[] = {1, 3, sizes[2], sizes[3]};
  rushlight_tensor pixels = {read_picture(words[2], shape[2], shape[3]), shape, 4, RUSHLIGHT_FLOAT32};
  if (!pixels.data) return fail("The picture must be a binary PPM of the model's size.");
  rushlight_tensor logits;
  if (classifier_run(model, NULL, &pixels, 1, &logits, 1)) return fail(classifier_last_error(model));

  float *const scores = logits.data;
  for (int64_t place = 0; place < 5 && place < logits.shape[1]; place++) {
    int best = 0;
    for (int n = 1; n < logits.shape[1]; n++)
      if (scores[n] > scores[best]) best = n;
    printf("class %d: %.5f\n", best, scores[best]);
    scores[best] = -1e30f;
  }
  free(pixels.data);
  classifier_destroy(model);
  return 0;
}
