/* The ranges of memory that a file's sizes come to. */

static int is_flag(rl_value value) { return is_between(value.integer, 0, 1); }

/* The first and last element that some nested loops touch. */
typedef struct span {
  int64_t first, last;
  int is_empty, overflows;
} span;

static span span_from(int64_t start) { return (span){.first = start, .last = start}; }

static void extend(span *range, int64_t count, int64_t step) {
  int64_t *const end = step < 0 ? &range->first : &range->last;
  int64_t reach;
  range->is_empty |= count == 0;
  range->overflows |= count < 0 || !is_between(step, -RL_MOST_BYTES, RL_MOST_BYTES) ||
                      __builtin_mul_overflow(rl_max(count, 1) - 1, step, &reach) ||
                      __builtin_add_overflow(*end, reach, end);
}

static int is_aligned(const rl_buffer *buffer, int64_t size) {
  return ((uintptr_t)buffer->data & (uintptr_t)(size - 1)) == 0;
}

/* Of elements of this size, which is a power of two. */
static int64_t count_in(const rl_buffer *buffer, int64_t size) {
  return buffer->bytes >> __builtin_ctzll((uint64_t)size);
}

static int lies_in(span range, const rl_buffer *buffer, int64_t size) {
  if (range.overflows || !is_aligned(buffer, size)) return 0;
  return range.is_empty || (range.first >= 0 && range.last < count_in(buffer, size));
}

static int holds(const rl_buffer *buffer, int64_t count, int64_t size) {
  return is_aligned(buffer, size) && is_between(count, 0, count_in(buffer, size));
}

/* A list of batches has, for each of its axes, a count and then a step for each operand. */
static int64_t count_batches(rl_value batches, int32_t operands, span *ranges) {
  if (batches.count % (1 + operands) || batches.count > RL_MOST_LOOPS) return -1;
  int64_t count = 1;
  for (int32_t at = 0; count >= 0 && at < batches.count; at += 1 + operands) {
    const rl_value *const axis = batches.items + at;
    count = times(count, axis[0].integer);
    for (int32_t n = 0; n < operands; n++) extend(&ranges[n], axis[0].integer, axis[1 + n].integer);
  }
  return count;
}

static void add_batch_offsets(rl_value batches, int32_t operands, int64_t batch, int64_t *offsets) {
  for (int32_t at = batches.count - 1 - operands; batch && at >= 0; at -= 1 + operands) {
    const rl_value *const axis = batches.items + at;
    const int64_t position = batch % axis[0].integer;
    batch /= axis[0].integer;
    for (int32_t n = 0; n < operands; n++) offsets[n] += position * axis[1 + n].integer;
  }
}
