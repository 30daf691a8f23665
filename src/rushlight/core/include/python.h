/* What only Python's copy of the core has. It follows host.h, and cffi parses it. */

typedef struct rl_array_call {
  rushlight_model *model;
  const char *method;
  rushlight_tensor *inputs, *outputs; /* the inputs have the shapes that it was prepared for */
  const size_t *room;
  int32_t input_count, output_count;
  const uintptr_t *dtypes; /* these are the addresses of objects, as `array_type` is */
  uintptr_t array_type;
  size_t object_bytes, tuple_bytes; /* of their headers */
} rl_array_call;

/* Takes the addresses of two tuples, of the right lengths: the arguments, and arrays for the
 * results. It gives RL_DECLINED, and does nothing, unless the arguments are exactly what was
 * prepared for. */
RL_HOST_API int32_t rl_run_arrays(const rl_array_call *call, uintptr_t arguments,
                                  uintptr_t results);
