/* The tasks, for a host that runs the model itself. It follows host.h, and cffi parses it. */

/* How a task reaches its model. A result below -1, or a status, says that one has failed. */
typedef struct rl_services {
  /* Gives the asset's size, or -1 if there is none. It is copied unless `buffer` is null. */
  int64_t (*read_asset)(void *context, const char *name, void *buffer);
  /* The outputs last until the next run. */
  int32_t (*run)(void *context, const rushlight_method *method, const rushlight_tensor *inputs,
                 rushlight_tensor *outputs);
  int32_t (*reset)(void *context);
  /* Counts the runs and the resets. */
  int64_t (*revision)(void *context);
  int32_t (*must_stop)(void *context);
  /* May be null. Answers for what a file's tables cannot express, or gives null on failure.
   * The answer lasts until the next. */
  const rushlight_value *(*ask)(void *context, const char *question,
                                const rushlight_value *arguments);
} rl_services;

/* A model as the tasks see it, with what they have read of it. Threads may share one. */
typedef struct rl_session rl_session;

/* The model only describes its methods and lends its allocator. Without one there are only assets.
 * Both arguments must outlive the session. Null on failure. */
RL_HOST_API rl_session *rl_open_session(rushlight_model *model, const rl_services *services);
RL_HOST_API void rl_close_session(rl_session *session);

/* One call of a task. All that it makes lasts until it ends. `context` goes to the services. */
typedef struct rl_job rl_job;
RL_HOST_API rl_job *rl_begin_job(rl_session *session, void *context);
RL_HOST_API void rl_end_job(rl_job *job);

/* For a service, which then gives this status, to say why. */
RL_HOST_API void rl_fail_job(rl_job *job, rushlight_status status, const char *message);
/* Gives the job's first failure, and forgets it. The message lasts until the next. */
RL_HOST_API rushlight_status rl_take_failure(rl_job *job, const char **message);
/* A list of texts. */
RL_HOST_API const rushlight_value *rl_warnings_of(rl_job *job);

/* The file's tokenizer. The first two give an array of text/tokenizer.h's structs. */
RL_HOST_API rl_span rl_encode_text(rl_job *job, rl_span text, const int64_t *plain_edges,
                                   int64_t edge_count);
RL_HOST_API rl_span rl_text_layout(rl_job *job, int32_t is_pair);
RL_HOST_API rl_span rl_decode_tokens(rl_job *job, const int32_t *ids, int64_t count,
                                     int32_t shows_special);
RL_HOST_API rl_span rl_join_names(rl_job *job, const rl_span *names, int64_t count);
RL_HOST_API rl_span rl_token_bytes(rl_job *job, int32_t id);
RL_HOST_API rl_span rl_token_name(rl_job *job, int32_t id);
RL_HOST_API int32_t rl_token_named(rl_job *job, rl_span name);

typedef struct rl_request {
  const char *task;                /* a key of tasks/signatures.py, or null for the file's own */
  const rushlight_value *settings; /* in place of task.json, or null */
  const rushlight_value *options;
  const rushlight_input *inputs;
  int32_t count;
  int64_t place; /* how many of the caller's inputs came before these */

  /* These say more of a failure. */
  int32_t at_fault; /* the input, or -1 */
  int32_t is_unfit; /* it is sound, but the file was compiled for other sizes or arguments */
} rl_request;

/* Gives the list of results. */
RL_HOST_API const rushlight_value *rl_predict(rl_job *job, rl_request *request);

/* rushlight_generate and rushlight_next_piece. All is in the job's memory, so a generation ends
 * with its job. */
RL_HOST_API rushlight_generation *rl_generate(rl_job *job, const rushlight_request *request);
RL_HOST_API const char *rl_next_piece(rl_job *job, rushlight_generation *generation, size_t *bytes);

/* For tests: under a recipe's settings, sets the weight of each token that could be drawn. */
RL_HOST_API void rl_weigh_tokens(rl_job *job, const rushlight_value *settings, const float *scores,
                                 int64_t count, double *weights);

/* For the compiler to check a chat template's table with. Gives a list of the text, and of where
 * each range of the messages' own text starts and stops. */
RL_HOST_API const rushlight_value *rl_render_by_table(rl_job *job, const rushlight_value *messages);
