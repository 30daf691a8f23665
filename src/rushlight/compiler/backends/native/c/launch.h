/* What a region's entry point needs: memory, launches, failures and a means of stopping. */

typedef union rl_argument {
  void *pointer;
  int64_t number;
} rl_argument;

static __attribute__((noinline, unused)) void rl_launch(const rl_context *context, rl_task task,
                                                        int64_t count, const rl_argument *arguments) {
  if (count > 1 && context->pool)
    context->parallel_for(context->pool, task, arguments, count);
  else
    for (int64_t index = 0; index < count; index++) task(arguments, index);
}

RL_INLINE int rl_has_room(rl_context *context, int32_t block, int64_t bytes) {
  return bytes <= context->blocks[block].capacity || context->reserve(context, block, bytes) == RL_OK;
}

RL_INLINE int32_t rl_fail(rl_context *context, int32_t code, int64_t first, int64_t second) {
  context->details[0] = first;
  context->details[1] = second;
  return code;
}

enum {
  RL_LOOK_WORK = 1 << 24, /* in flops and bytes, between two questions to the host */
  RL_TRIP_WORK = 1 << 10,
};

RL_INLINE int rl_is_cancelled(rl_context *context) {
  return context->is_cancelled && context->is_cancelled(context);
}

typedef struct rl_watch {
  uint64_t work;
} rl_watch;

RL_INLINE int rl_must_stop(rl_context *context, rl_watch *watch, uint64_t work) {
  if (__builtin_expect((watch->work += work) < RL_LOOK_WORK, 1)) return 0;
  watch->work = 0;
  return rl_is_cancelled(context);
}

/* Tells an observer, and says whether the call must stop. */
static __attribute__((noinline, unused)) int rl_end_step(rl_context *context, rl_watch *watch,
                                                         const char *label, int64_t flops,
                                                         int64_t bytes) {
  if (context->observe) context->observe(label, flops, bytes);
  return rl_must_stop(context, watch, (uint64_t)flops + (uint64_t)bytes);
}
