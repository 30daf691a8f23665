/* A routine's loads and stores. Every element is checked against its buffer, here and now. */

/* How a line is run. */
enum { BY_OPCODE, MAP, ADD_INDICES, MULTIPLY_INDICES, LOAD, LOAD_A_TERM, LOAD_AN_INDEX };

enum { PIECE = 16, LONG_LINE = 16 * PIECE }; /* bytes */

static int64_t integer_at(const rl_worker *worker, int32_t at) {
  return *(const int64_t *)worker->views[at].data;
}

static int64_t step_at(const rl_worker *worker, int32_t at) {
  return is_present(at) ? integer_at(worker, at) : 0;
}

static int32_t varies_now(const rl_worker *worker, int32_t at) {
  return worker->bound.routine->lines[at].varies & worker->live;
}

/* Where the elements of a value lie, in bytes. It is null if there is no such value. */
typedef struct lanes {
  char *data;
  int64_t line_stride, stride;
} lanes;

/* An area, as lines that are as long as may be: its rows, or its only column. */
typedef struct walk {
  int64_t lines, length, start, line_step, step;
  int is_downward;
  char *memory;
  uint64_t count;
  lanes offsets, mask, values;
} walk;

static lanes lanes_in(const walk *way, rl_view view, int64_t column_stride) {
  if (way->is_downward) return (lanes){view.data, 0, view.stride};
  return (lanes){view.data, view.stride, column_stride};
}

static lanes lanes_of(const rl_worker *worker, const walk *way, int32_t at) {
  if (!is_present(at)) return (lanes){0};
  const int64_t size = worker->bound.routine->lines[at].size;
  return lanes_in(way, worker->views[at], varies_now(worker, at) & RL_BY_COLUMN ? size : 0);
}

/* Steps are then so short that nothing can wrap round between the two ends of a line. */
RL_INLINE int plan_walk(const rl_worker *worker, const rl_line *line, walk *way) {
  const rl_area area = worker->area;
  const rl_buffer *const buffer = worker->bound.buffers[line->fields[RL_LOAD_BUFFER]].buffer;
  const int32_t varies = line->varies & worker->live, offset = line->fields[RL_LOAD_OFFSET];
  const int64_t down = step_at(worker, line->fields[RL_LOAD_ROW_STEP]);
  const int64_t across = step_at(worker, line->fields[RL_LOAD_COLUMN_STEP]);
  const int is_regular = !varies_now(worker, offset);
  int64_t top, left;
  way->memory = buffer->data, way->count = (uint64_t)count_in(buffer, line->size);
  way->is_downward = varies == RL_BY_ROW;
  way->lines = varies == (RL_BY_ROW | RL_BY_COLUMN) ? area.rows : 1;
  way->length = way->is_downward ? area.rows : varies ? area.columns : 1;
  way->line_step = down, way->step = way->is_downward ? down : across;
  way->offsets = is_regular ? (lanes){0} : lanes_of(worker, way, offset);
  return is_between(down, -RL_MOST_BYTES, RL_MOST_BYTES) &&
         is_between(across, -RL_MOST_BYTES, RL_MOST_BYTES) &&
         !__builtin_mul_overflow(down, area.first_row, &top) &&
         !__builtin_mul_overflow(across, area.first_column, &left) &&
         !__builtin_add_overflow(top, left, &way->start) &&
         !__builtin_add_overflow(way->start, is_regular ? integer_at(worker, offset) : 0,
                                 &way->start);
}

static int is_line_inside(const walk *way, uint64_t first) {
  return first < way->count && first + (uint64_t)((way->length - 1) * way->step) < way->count;
}

/* Whether it is all in the buffer, as are `beyond` elements after each line. */
RL_INLINE int is_block_inside(const walk *way, int64_t beyond) {
  const int64_t down = (way->lines - 1) * way->line_step;
  const int64_t across = (way->length - 1) * way->step;
  const uint64_t first = (uint64_t)way->start + (uint64_t)(rl_min(down, 0) + rl_min(across, 0));
  const uint64_t last =
      (uint64_t)way->start + (uint64_t)(rl_max(down, 0) + rl_max(across, 0) + beyond);
  return !way->offsets.data && first < way->count && last < way->count;
}

/* Whether kernels can write to the memory itself. */
RL_INLINE int is_in_groups(const walk *way) {
  return !way->is_downward && way->step == 1 && way->length % RL_GROUP == 0 &&
         is_block_inside(way, 0);
}

/* Or read it. A total is updated in place, which lines that end within a group would overrun. */
RL_INLINE int can_be_read_in_place(const walk *way, const rl_line *line) {
  const int64_t beyond = -way->length & (RL_GROUP - 1);
  const int is_packed = way->lines == 1 || way->line_step == way->length;
  return line->action != LOAD_AN_INDEX && way->step == 1 && way->length > 1 &&
         (!beyond || is_packed || line->action != LOAD_A_TERM) &&
         is_block_inside(way, beyond ? RL_GROUP - 1 : 0);
}

static int is_one_line(const walk *way) {
  return !way->offsets.data && !way->mask.data && way->line_step == way->length * way->step;
}

static void join_lines(walk *way) {
  way->length *= way->lines;
  way->lines = 1;
}

static int transpose(const rl_worker *worker, const char *from, int64_t from_step, char *to,
                     int64_t to_step, int64_t rows, int64_t columns) {
  const float *const source = (const float *)from;
  return worker->call->level->floats->transpose(source, from_step, (float *)to, to_step, rows,
                                                columns) ||
         rl_transpose_all(source, from_step, (float *)to, to_step, rows, columns);
}

static rl_view view_of_memory(const walk *way, int64_t size) {
  return (rl_view){way->memory + way->start * size, way->line_step * size};
}

RL_INLINE void copy_line(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                         int64_t length, int64_t size) {
  if (to_stride == size && from_stride == size && length * size >= PIECE) {
    memmove(to, from, (size_t)(length * size));
    return;
  }
#pragma clang loop vectorize(disable) unroll_count(4)
  for (int64_t n = 0; n < length; n++, to += to_stride, from += from_stride)
    memmove(to, from, (size_t)size);
}

/* Of at least one piece. The last may overlap the one before it. */
RL_INLINE void copy_in_pieces(char *to, const char *from, int64_t bytes) {
  memmove(to, from, PIECE);
#pragma clang loop vectorize(disable) unroll(disable)
  for (int64_t done = PIECE; done < bytes - PIECE; done += PIECE)
    memmove(to + done, from + done, PIECE);
  memmove(to + bytes - PIECE, from + bytes - PIECE, PIECE);
}

static int has_short_lines(const walk *way, int64_t size) {
  return way->step == 1 && !way->offsets.stride && way->count >= (uint64_t)way->length &&
         is_between(way->length * size, PIECE, LONG_LINE);
}

/* Says whether each line was inside, or else masked and wholly before the buffer. Which it is
 * follows the data, so it does not branch on that. */
RL_INLINE int choose_lines(const walk *given, int64_t size, int has_two_pieces) {
  static const char nothing[LONG_LINE];
  const walk way = *given;
  const uint64_t *const offsets = (const uint64_t *)way.offsets.data;
  const uint64_t latest = way.count - (uint64_t)way.length;
  const int64_t bytes = way.length * size;
  uint64_t start = (uint64_t)way.start, are_sound = ~UINT64_C(0); /* in its top bit */
  char *to = way.values.data;
  for (int64_t line = 0; line < way.lines; line++, start += (uint64_t)way.line_step, to += bytes) {
    const uint64_t position = start + offsets[line], inside = -(uint64_t)(position <= latest);
    const uint64_t last = position + (uint64_t)way.length - 1;
    are_sound &= inside | (last & ((uint64_t)(uint8_t)way.mask.data[line] - 1));
    const uintptr_t own = (uintptr_t)way.memory + position * (uint64_t)size;
    const char *const from =
        (const char *)(uintptr_t)((own & inside) | ((uintptr_t)nothing & ~inside));
    if (has_two_pieces)
      memcpy(to, from, PIECE), memcpy(to + bytes - PIECE, from + bytes - PIECE, PIECE);
    else
      copy_in_pieces(to, from, bytes);
  }
  return (int)(are_sound >> 63);
}

static __attribute__((noinline)) int load_chosen_lines(const walk *way, int64_t size) {
  const int is_few_floats = size == sizeof(float) && way->length * size <= 2 * PIECE;
  return is_few_floats ? choose_lines(way, sizeof(float), 1) : choose_lines(way, size, 0);
}

/* Copies short dense lines from `first` on, and gives the first that is not wholly inside. */
RL_INLINE int64_t copy_short_lines(const walk *way, int64_t first, int64_t size, int is_store) {
  static const uint64_t none = 0;
  const int64_t bytes = way->length * size, lines = way->lines, line_step = way->line_step;
  if (!has_short_lines(way, size)) return first;
  const int64_t pace = way->offsets.line_stride, stride = way->values.line_stride;
  const char *offset = way->offsets.data ? way->offsets.data + first * pace : (const char *)&none;
  const uint64_t latest = way->count - (uint64_t)way->length;
  uint64_t start = (uint64_t)way->start + (uint64_t)(first * line_step);
  char *const memory = way->memory, *values = way->values.data + first * stride;
  for (; first < lines; first++, start += (uint64_t)line_step, offset += pace, values += stride) {
    const uint64_t position = start + *(const uint64_t *)offset;
    if (position > latest) break;
    char *const own = memory + position * (uint64_t)size;
    copy_in_pieces(is_store ? own : values, is_store ? values : own, bytes);
  }
  return first;
}

static __attribute__((noinline)) int64_t load_short_lines(const walk *way, int64_t first,
                                                          int64_t size) {
  return copy_short_lines(way, first, size, 0);
}

static __attribute__((noinline)) int64_t store_short_lines(const walk *way, int64_t size) {
  return copy_short_lines(way, 0, size, 1);
}

/* One part of each complex number, say. A constant stride lets it be vectorised. */
static void copy_every_other(uint32_t *restrict to, const char *restrict from, int64_t length) {
  for (int64_t n = 0; n < length; n++)
    memcpy(to + n, from + 2 * n * (int64_t)sizeof *to, sizeof *to);
}

/* Where neighbouring lines share cache lines, a few columns of them all are taken at a time. */
static void copy_across(const walk *way, char *to) {
  enum { COLUMNS = 32, SIZE = 4 };
  const char *const from = way->memory + way->start * SIZE;
  for (int64_t left = 0; left < way->length; left += COLUMNS) {
    for (int64_t line = 0; line < way->lines; line++)
      copy_line(to + (line * way->length + left) * SIZE, SIZE,
                from + (line * way->line_step + left * way->step) * SIZE, way->step * SIZE,
                rl_min(COLUMNS, way->length - left), SIZE);
  }
}

static char *lane(lanes all, int64_t line, int64_t n) {
  return all.data + line * all.line_stride + n * all.stride;
}

/* The position of a line's first element, but for offsets that vary along it. */
RL_INLINE uint64_t line_start(const walk *way, int64_t line) {
  const int has_own = way->offsets.data && !way->offsets.stride;
  const uint64_t own = has_own ? *(const uint64_t *)lane(way->offsets, line, 0) : 0;
  return (uint64_t)way->start + (uint64_t)(line * way->line_step) + own;
}

RL_INLINE uint64_t position_in(const walk *way, uint64_t start, int64_t line, int64_t n) {
  const uint64_t own = way->offsets.stride ? *(const uint64_t *)lane(way->offsets, line, n) : 0;
  return start + (uint64_t)(n * way->step) + own;
}

RL_INLINE int is_masked(const walk *way, int64_t line, int64_t n) {
  return way->mask.data && !*lane(way->mask, line, n);
}

RL_INLINE int gather(const walk *given, int64_t size) {
  const walk way = *given;
  for (int64_t line = 0; line < way.lines; line++) {
    if (way.step == 1 && way.lines > 1 && (line = load_short_lines(given, line, size)) == way.lines)
      break;
    const uint64_t start = line_start(&way, line);
    char *const to = way.values.data + line * way.length * size;
    if (!way.offsets.stride && is_line_inside(&way, start)) {
      const char *const from = way.memory + start * (uint64_t)size;
      if (size == 4 && way.step == 2)
        copy_every_other((uint32_t *)to, from, way.length);
      else
        copy_line(to, size, from, way.step * size, way.length, size);
      continue;
    }
    int64_t n = 0;
    if (way.offsets.stride == sizeof(int64_t)) {
      const uint64_t *const offsets = (const uint64_t *)lane(way.offsets, line, 0);
      for (uint64_t base = start; n < way.length && base + offsets[n] < way.count;
           base += (uint64_t)way.step, n++)
        memcpy(to + n * size, way.memory + (base + offsets[n]) * (uint64_t)size, (size_t)size);
    }
    for (; n < way.length; n++) {
      const uint64_t position = position_in(&way, start, line, n);
      if (__builtin_expect(position < way.count, 1))
        memcpy(to + n * size, way.memory + position * (uint64_t)size, (size_t)size);
      else if (is_masked(&way, line, n))
        memset(to + n * size, 0, (size_t)size);
      else
        return 0;
    }
  }
  return 1;
}

RL_INLINE int scatter(const walk *given, const rl_line *store, int64_t size) {
  rl_run_up *const combine = store->run_up;
  const walk way = *given;
  const int is_plain = way.lines > 1 && !way.mask.data && !combine;
  for (int64_t line = is_plain ? store_short_lines(given, size) : 0; line < way.lines; line++) {
    const uint64_t start = line_start(&way, line);
    if (!way.offsets.stride && !way.mask.data && !combine && is_line_inside(&way, start)) {
      copy_line(way.memory + start * (uint64_t)size, way.step * size, lane(way.values, line, 0),
                way.values.stride, way.length, size);
      continue;
    }
    int64_t n = 0;
    if (combine && way.step == 1 && way.values.stride == size && way.length >= RL_GROUP &&
        !way.offsets.stride && !way.mask.data && is_line_inside(&way, start)) {
      const rl_view totals = {way.memory + start * (uint64_t)size, 0};
      n = way.length & -RL_GROUP;
      store->map((rl_view[]){totals, totals, {lane(way.values, line, 0), 0}}, 1, n, 0,
                 store->mapper->number);
    }
    for (; n < way.length; n++) {
      if (is_masked(&way, line, n)) continue;
      const uint64_t position = position_in(&way, start, line, n);
      if (position >= way.count) return 0;
      char *const to = way.memory + position * (uint64_t)size;
      int64_t total;
      if (combine)
        combine(to, lane(way.values, line, n), &total, 1);
      else
        memmove(to, lane(way.values, line, n), (size_t)size);
    }
  }
  return 1;
}

/* Indices are always copied, so that none can change between its check and its use. */
static __attribute__((noinline)) int load(rl_worker *worker, const rl_line *line, rl_view *result) {
  walk way;
  if (!plan_walk(worker, line, &way)) return 0;
  if (can_be_read_in_place(&way, line)) {
    *result = view_of_memory(&way, line->size);
    if (way.is_downward) result->stride = line->size;
    return 1;
  }
  const int64_t row = way.is_downward ? 1 : way.lines > 1 ? way.length : 0;
  *result = (rl_view){worker->memory + line->home, row * line->size};
  const int is_across =
      way.lines > 1 && is_between(way.line_step, 0, rl_min(way.step, RL_GROUP) - 1);
  if (line->size == 4 && is_across && way.step > 2 && is_block_inside(&way, 0)) {
    const char *const from = view_of_memory(&way, 4).data;
    if (way.line_step != 1 ||
        !transpose(worker, from, way.step, result->data, way.length, way.length, way.lines))
      copy_across(&way, result->data);
    return 1;
  }
  way.values = (lanes){result->data, way.length * line->size, line->size};
  way.mask = lanes_of(worker, &way, line->fields[RL_LOAD_MASK]);
  if (is_one_line(&way)) join_lines(&way);
  const int is_chosen =
      way.offsets.line_stride == sizeof(int64_t) && way.mask.line_stride == 1 && !way.mask.stride;
  if (is_chosen && has_short_lines(&way, line->size) && load_chosen_lines(&way, line->size))
    return 1;
  switch (line->size) {
    case 1: return gather(&way, 1);
    case 2: return gather(&way, 2);
    case 4: return gather(&way, 4);
    default: return gather(&way, 8);
  }
}

/* `values` has every column. */
static __attribute__((noinline)) int store(rl_worker *worker, const rl_line *line, rl_view values) {
  walk way;
  if (!plan_walk(worker, line, &way)) return 0;
  way.values = lanes_in(&way, values, line->size);
  way.mask = lanes_of(worker, &way, line->fields[RL_STORE_MASK]);
  if (way.lines > 1 && !way.mask.data && !line->run_up && is_block_inside(&way, 0)) {
    /* Either way, no two elements go to one place. */
    if (way.step > 0 && values.stride == way.length * line->size && is_one_line(&way))
      join_lines(&way);
    else if (line->size == 4 && way.line_step == 1 && way.step >= way.lines &&
             transpose(worker, values.data, values.stride / 4, view_of_memory(&way, 4).data,
                       way.step, way.lines, way.length))
      return 1;
  }
  switch (line->size) {
    case 1: return scatter(&way, line, 1);
    case 2: return scatter(&way, line, 2);
    case 4: return scatter(&way, line, 4);
    default: return scatter(&way, line, 8);
  }
}
