/* A tone curve: a piecewise linear function of each element, through evenly spaced knots. */

#include <stdint.h>
#include <stdlib.h>

#include "operator_abi.h"

enum { FLOAT32 = 6, WRONG_DTYPE = 1, WRONG_SHAPE = 2 };

typedef struct curve {
  float low, per_unit;
  int64_t count;
  struct { float start, slope; } pieces[];
} curve;

/* Packing: the file holds the knots, and the operator wants each piece's slope beside them. */
curve *curve_pack(const float *knots, int64_t count, float low, float high) {
  curve *packed = malloc(sizeof(curve) + (count - 1) * sizeof(packed->pieces[0]));
  if (!packed) return NULL;
  *packed = (curve){low, (count - 1) / (high - low), count - 1};
  for (int64_t i = 0; i < count - 1; i++) {
    packed->pieces[i].start = knots[i];
    packed->pieces[i].slope = knots[i + 1] - knots[i];
  }
  return packed;
}

void curve_free(curve *packed) { free(packed); }

static int64_t elements(rl_tensor tensor) {
  int64_t count = 1;
  for (int32_t axis = 0; axis < tensor.rank; axis++) count *= tensor.shape[axis];
  return count;
}

int32_t curve_run(void *state, const rl_tensor *tensors) {
  const curve *packed = state;
  const rl_tensor input = tensors[0], output = tensors[1];
  /* The file chooses the tensors, and may be anyone's. */
  if (input.dtype != FLOAT32 || output.dtype != FLOAT32) return WRONG_DTYPE;
  const int64_t count = elements(input);
  if (elements(output) != count) return WRONG_SHAPE;
  for (int64_t i = 0; i < count; i++) {
    const float place = (((const float *)input.data)[i] - packed->low) * packed->per_unit;
    const int64_t piece = place >= packed->count ? packed->count - 1 : place > 0 ? (int64_t)place : 0;
    ((float *)output.data)[i] =
        packed->pieces[piece].start + (place - piece) * packed->pieces[piece].slope;
  }
  return 0;
}
