/* How work is shared among a pool's threads. A null pool is the calling thread alone. */

int32_t rl_pool_threads(const void *pool);
void rl_pool_parallel_for(void *pool, rl_task task, const void *arguments, int64_t count);

/* The same, but each thread's arguments lie `stride` bytes after the last one's, the caller's
 * first. The caller calls `waiting` now and then, once it has no task left of its own. */
void rl_pool_share(void *pool, rl_task task, const void *arguments, int64_t stride, int64_t count,
                   void (*waiting)(void *), void *waiter);
