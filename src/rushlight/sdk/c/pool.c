/* The thread pool.
 *
 * Each thread gets an equal run of a job's tasks, so that it tends to keep its data from one
 * kernel to the next. It takes from the front of its own run and then from the back of the others.
 * A job ends when its tasks are done, so a worker that is asleep or descheduled delays nobody.
 * Workers inherit the CPU affinity of the thread that creates the pool. */

#if defined(__wasm__)

void *rl_pool_create(int32_t threads) { return 0; }
void rl_pool_destroy(void *handle) {}
int64_t rl_nanoseconds(void) { return 0; }

void rl_pool_parallel_for(void *handle, rl_task task, const void *arguments, int64_t count) {
  for (int64_t index = 0; index < count; index++) task(arguments, index);
}

#else

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

enum {
  SPIN_NANOSECONDS = 300000, /* bridges the gaps within a call, and between back-to-back calls */
  SPINS_PER_LOOK = 128,
  STACK_BYTES = 2 << 20, /* kernels keep their tiles on the stack */
};

typedef struct pool pool;

typedef struct member {
  _Alignas(128) _Atomic uint64_t run; /* the next task in the high half, the end in the low */
  pool *owner;
  pthread_t thread;
} member;

struct pool {
  _Alignas(128) atomic_uint generation;
  atomic_int is_stopping;
  int32_t threads;
  void *memory; /* not every C library can allocate on a boundary */
  rl_task task;
  const char *arguments;
  int64_t stride;
  _Alignas(128) _Atomic int64_t unfinished;
  _Alignas(128) atomic_int is_busy;
  atomic_int sleepers;
  pthread_mutex_t lock;
  pthread_cond_t wake;
  member members[];
};

static inline void relax(void) {
#if defined(__x86_64__)
  __asm__ volatile("pause");
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

int64_t rl_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * (int64_t)1000000000 + now.tv_nsec;
}

/* Returns the task's index, or -1 if the run is empty. */
static int64_t claim(member *from, int is_own) {
  uint64_t run = atomic_load_explicit(&from->run, memory_order_relaxed);
  for (;;) {
    const uint32_t next = run >> 32, end = (uint32_t)run;
    if (next >= end) return -1;
    const uint64_t rest = is_own ? run + ((uint64_t)1 << 32) : run - 1;
    if (atomic_compare_exchange_weak(&from->run, &run, rest)) return is_own ? next : end - 1;
  }
}

static void work(pool *self, int32_t rank) {
  int64_t done = 0;
  for (int32_t distance = 0; distance < self->threads; distance++) {
    member *from = &self->members[(rank + distance) % self->threads];
    /* The job is read only after a claim, which stops it from ending and being replaced. */
    for (int64_t index; (index = claim(from, distance == 0)) >= 0; done++)
      self->task(self->arguments + rank * self->stride, index);
  }
  if (done) atomic_fetch_sub(&self->unfinished, done);
}

static void await_change(pool *self, unsigned seen) {
  for (int64_t deadline = 0;; sched_yield()) {
    for (int spin = 0; spin < SPINS_PER_LOOK; spin++, relax())
      if (atomic_load(&self->generation) != seen) return;
    if (!deadline) deadline = rl_nanoseconds() + SPIN_NANOSECONDS;
    if (rl_nanoseconds() > deadline) break;
  }
  pthread_mutex_lock(&self->lock);
  atomic_fetch_add(&self->sleepers, 1);
  while (atomic_load(&self->generation) == seen) pthread_cond_wait(&self->wake, &self->lock);
  atomic_fetch_sub(&self->sleepers, 1);
  pthread_mutex_unlock(&self->lock);
}

static void announce_change(pool *self) {
  atomic_fetch_add(&self->generation, 1);
  if (atomic_load(&self->sleepers) == 0) return;
  pthread_mutex_lock(&self->lock);
  pthread_cond_broadcast(&self->wake);
  pthread_mutex_unlock(&self->lock);
}

static void *serve(void *argument) {
  member *me = argument;
  pool *self = me->owner;
  for (unsigned seen = 0;;) {
    await_change(self, seen);
    seen = atomic_load(&self->generation);
    if (atomic_load(&self->is_stopping)) return NULL;
    work(self, (int32_t)(me - self->members));
  }
}

int32_t rl_pool_threads(const void *handle) { return handle ? ((const pool *)handle)->threads : 1; }

void rl_pool_share(void *handle, rl_task task, const void *arguments, int64_t stride, int64_t count,
                   void (*waiting)(void *), void *waiter) {
  pool *self = handle;
  /* If another call has the workers, the cores are in use anyway. */
  if (!self || count > UINT32_MAX || atomic_exchange(&self->is_busy, 1)) {
    for (int64_t index = 0; index < count; index++) task(arguments, index);
    return;
  }
  self->task = task;
  self->arguments = arguments;
  self->stride = stride;
  atomic_store_explicit(&self->unfinished, count, memory_order_relaxed);
  for (int32_t rank = 0; rank < self->threads; rank++) {
    const uint64_t first = count * rank / self->threads, end = count * (rank + 1) / self->threads;
    atomic_store_explicit(&self->members[rank].run, first << 32 | end, memory_order_release);
  }
  announce_change(self);
  work(self, 0);
  for (unsigned spin = 1; atomic_load(&self->unfinished) != 0; spin++, relax()) {
    if (spin % SPINS_PER_LOOK) continue;
    if (waiting) waiting(waiter);
    sched_yield();
  }
  atomic_store_explicit(&self->is_busy, 0, memory_order_release);
}

void rl_pool_parallel_for(void *handle, rl_task task, const void *arguments, int64_t count) {
  rl_pool_share(handle, task, arguments, 0, count, NULL, NULL);
}

void rl_pool_destroy(void *handle) {
  pool *self = handle;
  if (!self) return;
  atomic_store(&self->is_stopping, 1);
  announce_change(self);
  for (int32_t rank = 1; rank < self->threads; rank++) pthread_join(self->members[rank].thread, NULL);
  pthread_cond_destroy(&self->wake);
  pthread_mutex_destroy(&self->lock);
  free(self->memory);
}

/* If the system refuses a thread, the pool makes do with those that it has. */
void *rl_pool_create(int32_t threads) {
  if (threads < 1) return NULL;
  char *const memory = malloc(_Alignof(pool) + sizeof(pool) + threads * sizeof(member));
  if (!memory) return NULL;
  pool *self = (pool *)(memory + (-(uintptr_t)memory & (_Alignof(pool) - 1)));
  *self = (pool){.threads = 1, .memory = memory};
  for (int32_t rank = 0; rank < threads; rank++) self->members[rank] = (member){.owner = self};
  pthread_mutex_init(&self->lock, NULL);
  pthread_cond_init(&self->wake, NULL);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  for (; self->threads < threads; self->threads++) {
    member *next = &self->members[self->threads];
    if (pthread_create(&next->thread, &attributes, serve, next) != 0) break;
  }
  pthread_attr_destroy(&attributes);
  return self;
}

#endif
