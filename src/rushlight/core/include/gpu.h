/* What Python asks of the core about a GPU. It follows host.h, and cffi parses it. */

typedef struct rl_gpu_limits {
  int64_t invocations, shared_bytes, workgroups, storage_buffers, storage_images;
  int64_t binding_bytes, image_side;
  int64_t matrix_side, subgroup; /* of its cooperative matrices from float16 to float32, or 0 */
  int64_t allocation_bytes, allocations;
  int64_t cores, submission_work; /* which are guesses. Work is counted in operations */
  int64_t forced_tile;            /* for a benchmark: 1 more than a number of rl_tile_at's */
} rl_gpu_limits;

typedef struct rl_gpu_facts {
  char name[256];
  const char *kind;  /* "discrete", "integrated", "virtual", "other" or "software" */
  char devices[512]; /* all that could have been chosen, by number */
  int32_t device_count, is_lost;
  rl_gpu_limits limits; /* a test may lower them before a load */
} rl_gpu_facts;

/* A device that several files can share, by way of rl_host. It lasts until its last user goes. */
RL_HOST_API rushlight_status rl_open_gpu(const rushlight_options *options, rl_gpu **gpu);
RL_HOST_API void rl_close_gpu(rl_gpu *gpu);
RL_HOST_API rl_gpu_facts *rl_facts_of(rl_gpu *gpu);

/* A tensor in a GPU's memory. `error` has RUSHLIGHT_ERROR_BYTES. */
typedef struct rl_resident rl_resident;
RL_HOST_API rushlight_status rl_upload(rl_gpu *gpu, const rushlight_tensor *tensor,
                                       rl_resident **made, char *error);
RL_HOST_API rushlight_status rl_download(const rl_resident *from, const rushlight_tensor *tensor,
                                         char *error);
RL_HOST_API void rl_drop_resident(rl_resident *own);

/* As rushlight_run_into, with a resident or null for each input, and then a null for each output.
 * The data of an input that has one is only room for a download. An output that is left on the GPU
 * gets one, which the caller drops, and is itself left as it was. */
RL_HOST_API rushlight_status rl_run_with_residents(rushlight_model *model, const char *method,
                                                   const rushlight_tensor *inputs,
                                                   int32_t input_count, rushlight_tensor *outputs,
                                                   const size_t *room, int32_t output_count,
                                                   rl_resident **residents);

/* A product's tile: its shader's specialization constants, in order. Saved files rely on that. */
typedef struct rl_tile {
  int32_t threads, rows, columns;
  int32_t splits;   /* how many parts of the workgroup share each sum */
  int32_t unit;     /* the rows of one invocation, or the side of a cooperative matrix */
  int32_t subgroup; /* 0 without those */
} rl_tile;

/* For a Tiling of vulkan.fbs. It gives whether that candidate fits, or past the last, -1. */
RL_HOST_API int32_t rl_tile_at(int32_t tiling, const rl_gpu_limits *limits, int32_t number,
                               rl_tile *tile);
RL_HOST_API rl_tile rl_choose_tile(int32_t tiling, const rl_gpu_limits *limits,
                                   const int64_t *extents);
