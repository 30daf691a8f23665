/* What a region's entry point needs: memory, launches and failures. */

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
