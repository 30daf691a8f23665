/* Stable sorting and selection, in a heap of positions that needs no other memory. */

RL_INLINE int rl_precedes(const int64_t *keys, int64_t a, int64_t b) {
  return keys[a] < keys[b] || (keys[a] == keys[b] && a < b);
}

/* Puts `position` at or below `hole`, in a heap whose root is the last in order. */
static __attribute__((unused)) void rl_sift(const int64_t *keys, int64_t *heap, int64_t size,
                                            int64_t hole, int64_t position) {
  for (int64_t child; (child = 2 * hole + 1) < size; hole = child) {
    child += child + 1 < size && rl_precedes(keys, heap[child], heap[child + 1]);
    if (!rl_precedes(keys, position, heap[child])) break;
    heap[hole] = heap[child];
  }
  heap[hole] = position;
}

/* A sort builds the heap, offers it the other keys, and then empties it, a position at a time. */
RL_INLINE int64_t rl_sorting_moves(int64_t length, int64_t kept) { return length + kept - 1; }

static __attribute__((unused)) void rl_sort_part(const int64_t *keys, int64_t length,
                                                 int64_t *order, int64_t kept, int64_t move,
                                                 int64_t stop) {
  for (; move < rl_min(stop, kept); move++)
    rl_sift(keys, order, kept, kept - 1 - move, kept - 1 - move);
  for (; move < rl_min(stop, length); move++)
    if (rl_precedes(keys, move, order[0])) rl_sift(keys, order, kept, 0, move);
  for (; move < stop; move++) {
    const int64_t size = rl_sorting_moves(length, kept) - move, displaced = order[size];
    order[size] = order[0];
    rl_sift(keys, order, size, 0, displaced);
  }
}

/* Fills `order` with the positions of the `kept` least of `length` keys, least first. */
RL_INLINE void rl_sort(const int64_t *keys, int64_t length, int64_t *order, int64_t kept) {
  if (kept) rl_sort_part(keys, length, order, kept, 0, rl_sorting_moves(length, kept));
}
