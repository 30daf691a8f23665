/* Scratch for tasks. They do not know their threads, so each takes a free seat while it runs. */

typedef void (*rl_seated_task)(const void *arguments, int64_t index, char *scratch);

typedef struct rl_seat {
  int32_t is_taken;
  int64_t note; /* from one task to the next that sits here. A launch begins with 0 */
} rl_seat;

RL_INLINE rl_seat *rl_seat_of(char *scratch) { return (rl_seat *)(scratch - RL_ALIGNMENT); }

typedef struct rl_seating {
  rl_seated_task task;
  const rl_argument *arguments;
  int64_t tasks;
  int64_t seat_bytes; /* an rl_seat, padded to RL_ALIGNMENT, and then the scratch */
  int64_t seats;
  char *memory;
} rl_seating;

RL_INLINE rl_seating rl_plan_seats(const rl_context *context, rl_seated_task task, int64_t tasks,
                                   const rl_argument *arguments, int64_t scratch_bytes) {
  const int64_t seats = rl_min(tasks, context->pool ? rl_max(context->threads, 1) : 1);
  return (rl_seating){task, arguments, tasks, RL_ALIGNMENT + scratch_bytes, seats, 0};
}

RL_INLINE rl_seat *rl_seat_at(const rl_seating *seating, int64_t seat) {
  return (rl_seat *)(seating->memory + seat * seating->seat_bytes);
}

/* A thread mostly runs neighbouring tasks, so these try the same seat first and find it cached. */
static __attribute__((unused)) void rl_take_seat(const void *packed, int64_t index) {
  const rl_seating *const seating = packed;
  int64_t seat = index * seating->seats / seating->tasks;
  while (__atomic_exchange_n(&rl_seat_at(seating, seat)->is_taken, 1, __ATOMIC_ACQUIRE))
    seat = (seat + 1) % seating->seats;
  seating->task(seating->arguments, index, (char *)rl_seat_at(seating, seat) + RL_ALIGNMENT);
  __atomic_store_n(&rl_seat_at(seating, seat)->is_taken, 0, __ATOMIC_RELEASE);
}

static __attribute__((noinline, unused)) void rl_launch_seated(const rl_context *context,
                                                               const rl_seating *seating) {
  for (int64_t seat = 0; seat < seating->seats; seat++) *rl_seat_at(seating, seat) = (rl_seat){0};
  rl_launch(context, rl_take_seat, seating->tasks, (const void *)seating);
}
