/* What the files of one library share. */

#if defined(_WIN32)
#define RL_EXPORT __declspec(dllexport)
#else
#define RL_EXPORT __attribute__((visibility("default")))
#endif

void *rl_pool_create(int32_t threads);
void rl_pool_destroy(void *pool);
void rl_pool_parallel_for(void *pool, rl_task task, const void *arguments, int64_t count);

/* The same, but each thread's arguments lie `stride` bytes after the last one's, the caller's
 * first. The caller calls `waiting` now and then, once it has no task left of its own. */
void rl_pool_share(void *pool, rl_task task, const void *arguments, int64_t stride, int64_t count,
                   void (*waiting)(void *), void *waiter);
int32_t rl_pool_threads(const void *pool);
int64_t rl_nanoseconds(void);
