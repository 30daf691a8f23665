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

/* Fills `order` with the positions of the `kept` least of `length` keys, least first. */
static __attribute__((unused)) void rl_sort(const int64_t *keys, int64_t length, int64_t *order,
                                            int64_t kept) {
  if (kept == 0) return;
  for (int64_t i = kept - 1; i >= 0; i--) rl_sift(keys, order, kept, i, i);
  for (int64_t i = kept; i < length; i++)
    if (rl_precedes(keys, i, order[0])) rl_sift(keys, order, kept, 0, i);
  for (int64_t size = kept - 1; size > 0; size--) {
    const int64_t displaced = order[size];
    order[size] = order[0];
    rl_sift(keys, order, size, 0, displaced);
  }
}
