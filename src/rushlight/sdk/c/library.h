/* What the files of one library share. */

#if defined(_WIN32)
#define RL_EXPORT __declspec(dllexport)
#else
#define RL_EXPORT __attribute__((visibility("default")))
#endif

void *rl_pool_create(int32_t threads);
void rl_pool_destroy(void *pool);
void rl_pool_parallel_for(void *pool, rl_task task, const void *arguments, int64_t count);
