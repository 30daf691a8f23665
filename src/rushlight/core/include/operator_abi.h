/* How a generated kernel calls an operator that is written elsewhere. Include <stdint.h> first. */

/* Dense, with its dimensions listed outermost first. */
typedef struct rl_tensor {
  void *data;
  const int64_t *shape;
  int32_t rank;
  int32_t dtype; /* ATen's ScalarType code: 6 is float32, and 4 is int64 */
} rl_tensor;

/* `tensors` holds the inputs, and then the outputs to fill. Any result but 0 fails the call. */
typedef int32_t (*rl_operator)(void *state, const rl_tensor *tensors);
