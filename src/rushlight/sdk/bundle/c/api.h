/* MODEL, compiled by Rushlight. docs/bundles.md describes this interface. */

#ifndef MODEL_H_INCLUDED
#define MODEL_H_INCLUDED

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Every bundle's header has these types, and a program may include several. */
#ifndef RUSHLIGHT_BUNDLE_TYPES
#define RUSHLIGHT_BUNDLE_TYPES

typedef enum rushlight_status {
  RUSHLIGHT_OK = 0,
  RUSHLIGHT_BAD_ARGUMENT = 1,
  RUSHLIGHT_CANNOT_READ = 2,
  RUSHLIGHT_DAMAGED_WEIGHTS = 3,
  RUSHLIGHT_WRONG_WEIGHTS = 4,
  RUSHLIGHT_UNSUPPORTED_CPU = 5,
  RUSHLIGHT_OUT_OF_MEMORY = 6,
  RUSHLIGHT_BAD_INPUT = 7,
  RUSHLIGHT_FAILED_CHECK = 8,
  RUSHLIGHT_NEEDS_RESET = 9,
  RUSHLIGHT_BUSY = 10,
  RUSHLIGHT_CHANGED_WEIGHTS = 11
} rushlight_status;

typedef enum rushlight_dtype {
  DTYPE_CODES
} rushlight_dtype;

/* Dense and row-major. A Python number is a tensor of rank 0. */
typedef struct rushlight_tensor {
  void *data;
  const int64_t *shape;
  int32_t rank;
  int32_t dtype;
} rushlight_tensor;

/* An input or an output of a method. */
typedef struct rushlight_port {
  const char *name;
  const int64_t *shape; /* -1 where a size varies */
  int32_t rank;
  int32_t dtype;
  int32_t element_bytes;
  int32_t is_mutated; /* whether the method writes to this input */
} rushlight_port;

typedef struct rushlight_method {
  const char *name;
  const rushlight_port *inputs, *outputs;
  int32_t input_count, output_count;
} rushlight_method;

/* The machine code of one method, for one CPU level. */
struct rl_context;
typedef struct rushlight_kernel {
  const char *id; /* model@version/method#hash */
  const char *level;
  int32_t (*run)(struct rl_context *context);
} rushlight_kernel;

#endif

#ifndef MODEL_API
#define MODEL_API
#endif

/* One thread at a time may use a model. Give each of the others a clone. */
typedef struct MODEL_model MODEL_model;

/* `threads` counts the caller's. 0 is one for each core. */
MODEL_API rushlight_status MODEL_create(const char *weights_path, int32_t threads, MODEL_model **model);

/* Weights on a 64-byte boundary are used in place, and must outlive the model. Others are copied. */
MODEL_API rushlight_status MODEL_create_from_memory(const void *weights, size_t bytes, int32_t threads,
                                                    MODEL_model **model);

/* A clone shares the weights, and has its own threads and a copy of the state. */
MODEL_API rushlight_status MODEL_clone(MODEL_model *model, MODEL_model **clone);
MODEL_API void MODEL_destroy(MODEL_model *model);

/* A null `method` is "forward", or the only one. It fills in `outputs`, whose data and shapes are
 * the model's, and last until its next run. Copy one to make it an input. */
MODEL_API rushlight_status MODEL_run(MODEL_model *model, const char *method, const rushlight_tensor *inputs,
                                     int32_t input_count, rushlight_tensor *outputs, int32_t output_count);

/* Gives the state its first values again. */
MODEL_API rushlight_status MODEL_reset(MODEL_model *model);

/* Later runs take working memory and outputs from here, and never the heap. Null undoes it. */
MODEL_API rushlight_status MODEL_use_arena(MODEL_model *model, void *memory, size_t bytes);

/* The size of an arena that would have served every run so far. */
MODEL_API size_t MODEL_arena_bytes(const MODEL_model *model);

MODEL_API int32_t MODEL_method_count(void);
MODEL_API const rushlight_method *MODEL_method(int32_t index);
/* Null if there is none. It takes a null name as MODEL_run does. */
MODEL_API const rushlight_method *MODEL_find_method(const char *name);

MODEL_API const char *MODEL_status_message(rushlight_status status);
/* Why the last run failed, with the input or the source line at fault. */
MODEL_API const char *MODEL_last_error(const MODEL_model *model);

/* Best level first within an id. The table ends with a null id. */
MODEL_API extern const rushlight_kernel MODEL_kernels[];

#ifdef __cplusplus
}
#endif

#endif
