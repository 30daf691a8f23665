/* The `sort` step. */

enum { MOVES_AT_A_TIME = 1 << 14 };

/* The heap's entries index the keys unchecked, so it lies where no other call can write. */
static void run_sort(rl_worker *worker, const void *shared, int64_t first, int64_t stop) {
  const rl_sort_arguments *const a = shared;
  const int64_t length = a->length.integer, kept = a->kept.integer;
  const int64_t moves = rl_sorting_moves(length, kept);
  int64_t *const heap = (int64_t *)worker->scratch;
  for (int64_t row = first; row < stop; row++) {
    const int64_t *const keys = (const int64_t *)a->keys.buffer->data + row * length;
    for (int64_t move = 0; move < moves; move += MOVES_AT_A_TIME) {
      const int64_t count = rl_min(moves - move, MOVES_AT_A_TIME);
      rl_sort_part(keys, length, heap, kept, move, move + count);
      if (!goes_on(worker, count * RL_COMPARISON_COST)) return;
    }
    memcpy((int64_t *)a->positions.buffer->data + row * kept, heap, (size_t)kept * sizeof *heap);
  }
}

static int32_t step_sort(rl_call *call, const void *given) {
  const rl_sort_arguments *const a = given;
  const int64_t rows = a->rows.integer, length = a->length.integer, kept = a->kept.integer;
  const int64_t count = times(rows, length), size = sizeof(int64_t);
  const rl_buffer *const positions = a->positions.buffer;
  if (!is_between(kept, 0, length) || !holds(a->keys.buffer, count, size) ||
      !holds(positions, times(rows, kept), size) || !positions->is_writable)
    return fail(call, RL_OUT_OF_RANGE);
  if (!rows || !kept) return RL_OK;
  if (give_scratch(call, kept * size)) return call->status;
  call->traffic = count * size;
  return share(call, run_sort, a, rows, (double)count * RL_COMPARISON_COST);
}
