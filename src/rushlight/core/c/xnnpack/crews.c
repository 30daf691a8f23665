/* XNNPACK's own threads, and when to do without them.
 *
 * Each of its operators waits for every worker, and spins without yielding. Where two of them share
 * a core, that costs a time slice for each operator, and one thread would be many times faster. */

typedef struct xnn_crew {
  rl_guest guest; /* first, so that a list of guests is one of crews */
  int32_t number;
  void *pool;
  void (*parallelize)(void *, void (*)(void *, size_t), void *, size_t, uint32_t);
  void (*destroy)(void *);
} xnn_crew;

static void dismiss_crew(rl_guest *guest) {
  xnn_crew *const own = (xnn_crew *)guest;
  own->destroy(own->pool);
  rl_system_release(own);
}

/* Null if it cannot be made, and then the caller works alone. */
static xnn_crew *find_crew(rl_guests *list, const xnn_library *library, int32_t number,
                           int32_t threads) {
  rl_guest *first = atomic_load(list);
  for (xnn_crew *own = (xnn_crew *)first; own; own = (xnn_crew *)own->guest.next)
    if (own->number == number && own->destroy == library->pthreadpool_destroy) return own;
  xnn_crew *const own = rl_system_allocate(sizeof *own, 0);
  if (!own) return NULL;
  void *const pool = library->pthreadpool_create((size_t)threads);
  if (!pool) return rl_system_release(own), NULL;
  *own = (xnn_crew){{first, dismiss_crew},
                    number,
                    pool,
                    library->pthreadpool_parallelize_1d,
                    library->pthreadpool_destroy};
  while (!atomic_compare_exchange_weak(list, &own->guest.next, &own->guest)) continue;
  return own;
}

typedef struct xnn_job {
  rl_task task;
  const void *arguments;
} xnn_job;

static void run_xnn_task(void *job, size_t index) {
  const xnn_job *const own = job;
  if (own) own->task(own->arguments, (int64_t)index);
}

/* An rl_parallel_for. */
static void share_among_crew(void *crew, rl_task task, const void *arguments, int64_t count) {
  const xnn_crew *const own = crew;
  own->parallelize(own->pool, run_xnn_task, &(xnn_job){task, arguments}, (size_t)count, 0);
}

/* One file's account of what its crews cost it, in nanoseconds. A runtime is tied to its threads,
 * so a change means packing the weights again. That is done once waiting has cost as much. */
typedef struct xnn_account {
  _Atomic int64_t packing, lost, rest_end;
} xnn_account;

static int is_resting(const xnn_account *own) {
  return own->rest_end && rl_nanoseconds() < own->rest_end;
}

/* After a run of so many operators. An empty job shows what each of them spent in waiting, and
 * threads do not pay if that was half of the time. One slow job may be chance, but not three. */
static void review_crew(xnn_account *own, const xnn_crew *crew, int64_t operators, int64_t began) {
  enum { TRIES = 3, REST_FOR_EACH_LOSS = 32 };
  int64_t now = rl_nanoseconds();
  const int64_t elapsed = now - began;
  int64_t waited = elapsed;
  for (int tries = 0; tries < TRIES && 2 * waited > elapsed; tries++) {
    const int64_t start = now;
    crew->parallelize(crew->pool, run_xnn_task, NULL, 2, 0);
    now = rl_nanoseconds();
    waited = rl_min(waited, (now - start) * operators);
  }
  const int64_t lost = rl_max(own->lost + 2 * waited - elapsed, 0);
  if (lost > own->packing) own->rest_end = now + REST_FOR_EACH_LOSS * lost;
  own->lost = lost > own->packing ? 0 : lost;
}
