/* Arithmetic on sizes that a file gives, and the ranges of memory that they come to. */

/* Python's meaning. Says whether the result exists, and fits. */
static int calculate(int32_t operation, int64_t a, int64_t b, int64_t *result) {
  switch (operation) {
    case RL_SIZE_ADD: return !__builtin_add_overflow(a, b, result);
    case RL_SIZE_MUL: return !__builtin_mul_overflow(a, b, result);
    case RL_SIZE_MIN: *result = rl_min(a, b); return 1;
    case RL_SIZE_MAX: *result = rl_max(a, b); return 1;
    /* An empty tensor can make the divisor zero, and then the result is unused. */
    case RL_SIZE_REMAINDER: *result = rl_modulo(a, b); return 1;
    default: *result = rl_floor_divide(a, b); return a != INT64_MIN || b != -1;
  }
}

/* A product of sizes. It is -1, and stays so, if one is negative or the whole is too large. */
static int64_t times(int64_t a, int64_t b) {
  int64_t product;
  if (a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product)) return -1;
  return product <= RL_MOST_BYTES ? product : -1;
}

static int is_between(int64_t number, int64_t low, int64_t high) {
  return low <= number && number <= high;
}

static int is_flag(rl_value value) { return is_between(value.integer, 0, 1); }

static int is_below(int64_t index, int64_t count) { return 0 <= index && index < count; }

static int64_t count_tensors(const rl_signature *signature) {
  return (int64_t)signature->input_count + signature->output_count;
}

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
