/* MODEL, compiled by Rushlight. docs/bundles.md describes this interface. */

#ifndef MODEL_H_INCLUDED
#define MODEL_H_INCLUDED

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

SHARED_TYPES

#ifndef MODEL_API
#define MODEL_API
#endif

/* One thread at a time may use a model. Give each of the others a clone. */
typedef struct MODEL_model MODEL_model;

/* `threads` counts the caller's. 0 is one for each core. */
MODEL_API rushlight_status MODEL_create(const char *weights_path, int32_t threads,
                                        MODEL_model **model);

/* Weights on a 64-byte boundary are used in place, and must outlive the model. Others are copied.
 */
MODEL_API rushlight_status MODEL_create_from_memory(const void *weights, size_t bytes,
                                                    int32_t threads, MODEL_model **model);

/* A clone shares the weights, and has its own threads and a copy of the state. */
MODEL_API rushlight_status MODEL_clone(MODEL_model *model, MODEL_model **clone);
MODEL_API void MODEL_destroy(MODEL_model *model);

/* A null `method` is "forward", or the only one. It fills in `outputs`, whose data and shapes are
 * the model's, and last until its next run. Copy one to make it an input. */
MODEL_API rushlight_status MODEL_run(MODEL_model *model, const char *method,
                                     const rushlight_tensor *inputs, int32_t input_count,
                                     rushlight_tensor *outputs, int32_t output_count);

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

/* For the `registries` of rushlight.h, so that this model retrained can run on these kernels. */
MODEL_API extern const rushlight_registry MODEL_registry;

#ifdef __cplusplus
}
#endif

#endif
