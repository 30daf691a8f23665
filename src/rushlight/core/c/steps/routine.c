/* Runs a routine on an area of rows and columns, one instruction at a time.
 *
 * A value has only the elements that it needs: one, one for each row or column, or all of them.
 * Those that return an int give 0 once the call has failed. */

enum { BOTH = RL_BY_ROW | RL_BY_COLUMN, LINE_WORK = 64, MANY_LINES = 256 };

static void set_area(rl_worker *worker, rl_area area) {
  worker->area = area;
  worker->live = (area.rows > 1) * RL_BY_ROW | (area.columns > 1) * RL_BY_COLUMN;
}

static int64_t rows_for(const rl_worker *worker, int32_t varies) {
  return varies & RL_BY_ROW ? worker->area.rows : 1;
}

static int64_t columns_for(const rl_worker *worker, int32_t varies) {
  return varies & RL_BY_COLUMN ? worker->area.columns : 1;
}

static rl_view packed(const rl_worker *worker, int64_t home, int32_t varies, int64_t size) {
  const int has_rows = varies & worker->live & RL_BY_ROW;
  return (rl_view){worker->memory + home, has_rows ? columns_for(worker, varies) * size : 0};
}

static rl_view home_of(const rl_worker *worker, const rl_line *line) {
  return packed(worker, line->home, line->varies, line->size);
}

/* Copies each row's one element along it. */
static void spread(const rl_worker *worker, rl_view to, rl_view from, int64_t rows, int64_t columns,
                   int64_t size) {
  const int32_t number = RL_MAPPER_NUMBERS[RL_COPYING_FORMS[size]];
  worker->call->level->floats->map((rl_view[]){to, from}, rows, columns, 1, number);
}

static rl_view with_columns(const rl_worker *worker, int32_t at) {
  const rl_routine *const routine = worker->bound.routine;
  const rl_line *const line = &routine->lines[at];
  if (line->varies & RL_BY_COLUMN || worker->area.columns == 1) return worker->views[at];
  const rl_view to = packed(worker, routine->spare, line->varies | RL_BY_COLUMN, line->size);
  spread(worker, to, worker->views[at], rows_for(worker, line->varies), worker->area.columns,
         line->size);
  return to;
}

static __attribute__((noinline)) int32_t spread_operands(const rl_worker *worker,
                                                         const rl_line *line,
                                                         const uint16_t *operands, rl_view *views,
                                                         int64_t rows, int64_t columns,
                                                         int32_t repeated) {
  const rl_routine *const routine = worker->bound.routine;
  for (int32_t n = 0; !(line->mapper->variants >> repeated & 1); n++) {
    if (!(repeated >> n & 1)) continue;
    const int64_t size = routine->lines[operands[n]].size;
    const rl_view to = {worker->memory + routine->spare + n * REGISTER_BYTES, columns * size};
    spread(worker, to, views[n], rows, columns, size);
    views[n] = to;
    repeated ^= 1 << n;
  }
  return repeated;
}

/* Where every operand is a single element or lies as the result does, the rows make one line. */
RL_INLINE void apply(const rl_worker *worker, const rl_line *line, rl_view result,
                     const uint16_t *operands, int32_t arity) {
  const rl_line *const lines = worker->bound.routine->lines;
  int64_t rows = rows_for(worker, line->varies), columns = columns_for(worker, line->varies);
  const int32_t single = line->without_rows & (columns == 1 ? -1 : line->without_columns);
  int is_flat = result.stride == columns * line->size;
  rl_view views[1 + MOST_OPERANDS];
  views[0] = result;
#pragma clang loop unroll(full)
  for (int32_t n = 0; n < MOST_OPERANDS && n < arity; n++) {
    const rl_view *const own = &worker->views[operands[n]];
    views[1 + n].data = own->data;
    views[1 + n].stride =
        *(const volatile int64_t *)&own->stride; /* as one load, both would wait */
    is_flat &= single >> n & 1 || own->stride == columns * lines[operands[n]].size;
  }
  int32_t repeated = line->without_columns;
  if (columns == 1) repeated = 0;
  if (rows > 1 && is_flat && (columns == 1 || !line->unlike)) {
    columns *= rows;
    rows = 1;
    repeated = single;
  }
  if (!(line->mapper->variants >> repeated & 1))
    repeated = spread_operands(worker, line, operands, views + 1, rows, columns, repeated);
  line->map(views, rows, columns, repeated, line->mapper->number);
}

static void set_number(rl_worker *worker, int32_t at, int64_t number) {
  char *const home = worker->memory + worker->bound.routine->lines[at].home;
  *(int64_t *)home = number;
  worker->views[at] = (rl_view){home, 0};
}

static void count_from(rl_worker *worker, int32_t at, int64_t first, int64_t count) {
  const rl_line *const line = &worker->bound.routine->lines[at];
  int64_t *const numbers = (int64_t *)(worker->views[at] = home_of(worker, line)).data;
  for (int64_t n = 0; n < count; n++) numbers[n] = first + n;
}

/* The least or the greatest of an index's elements, which are packed. */
static int64_t extreme(const rl_worker *worker, int32_t at, int is_greatest) {
  const int32_t varies = varies_now(worker, at);
  const int64_t *const numbers = (const int64_t *)worker->views[at].data;
  int64_t found = numbers[0];
  for (int64_t n = rows_for(worker, varies) * columns_for(worker, varies); --n > 0;)
    found = is_greatest ? rl_max(found, numbers[n]) : rl_min(found, numbers[n]);
  return found;
}

static int run_lines(rl_worker *worker, int32_t first, int32_t stop);

static int run_body(rl_worker *worker, int32_t at, int32_t end) {
  const int64_t elements = worker->area.rows * worker->area.columns;
  return run_lines(worker, at + 1, end) && goes_on(worker, (end - at) * (elements + LINE_WORK));
}

/* The terms take the place of the columns. */
static int reduce_along(rl_worker *worker, int32_t at, int64_t start, int64_t stop) {
  const rl_line *const loop = &worker->bound.routine->lines[at];
  const rl_line *const line = &worker->bound.routine->lines[loop->partner];
  const rl_area outer = worker->area;
  const int64_t rows = rows_for(worker, line->varies), widest = worker->widest;
  char *const totals = worker->views[loop->partner].data;
  for (int64_t k = start, count; k < stop; k += count) {
    const uint64_t left = (uint64_t)stop - (uint64_t)k;
    count = left <= (uint64_t)widest ? (int64_t)left
            : widest < RL_GROUP      ? widest
                                     : widest & -RL_GROUP;
    set_area(worker, (rl_area){outer.first_row, outer.rows, k, count});
    if (loop->uses) count_from(worker, at, k, count);
    if (!run_body(worker, at, loop->partner)) return 0;
    const rl_view terms = with_columns(worker, line->fields[RL_REDUCE_TERM]);
    worker->call->level->floats->fold(totals, terms, rows, count, line->combiner);
  }
  set_area(worker, outer);
  return 1;
}

static __attribute__((noinline)) int reduce(rl_worker *worker, int32_t at) {
  const rl_line *const loop = &worker->bound.routine->lines[at];
  const rl_line *const line = &worker->bound.routine->lines[loop->partner];
  const int64_t start = extreme(worker, loop->fields[RL_LOOP_START], 0);
  const int64_t stop = extreme(worker, loop->fields[RL_LOOP_STOP], 1);
  const int64_t count = rows_for(worker, line->varies) * columns_for(worker, line->varies);
  const rl_view totals = worker->views[loop->partner] = home_of(worker, line);
  spread(worker, totals, worker->views[line->fields[RL_REDUCE_INITIAL]], 1, count, line->size);
  if (loop->fields[RL_LOOP_IS_ALONG]) return reduce_along(worker, at, start, stop);
  for (int64_t k = start; k < stop; k++) {
    set_number(worker, at, k);
    if (!run_body(worker, at, loop->partner)) return 0;
    apply(worker, line, totals, (uint16_t[]){(uint16_t)loop->partner, line->fields[RL_REDUCE_TERM]},
          2);
  }
  return 1;
}

static __attribute__((noinline)) void scan(rl_worker *worker, const rl_line *line, rl_view totals) {
  const rl_view carry = {worker->memory + worker->bound.routine->carry, 0};
  const rl_view terms = with_columns(worker, line->fields[RL_SCAN_TERM]);
  const int64_t rows = rows_for(worker, line->varies);
  if (worker->area.first_column == 0)
    spread(worker, carry, worker->views[line->fields[RL_SCAN_INITIAL]], 1, rows, line->size);
  for (int64_t row = 0; row < rows; row++)
    line->run_up(carry.data + row * line->size, terms.data + row * terms.stride,
                 totals.data + row * totals.stride, worker->area.columns);
}

static int64_t detail(const rl_worker *worker, int32_t at, int64_t row, int64_t column) {
  const lanes numbers = lanes_of(worker, &(walk){0}, at);
  return numbers.data ? *(const int64_t *)lane(numbers, row, column) : 0;
}

static __attribute__((noinline)) int require(rl_worker *worker, const rl_line *line) {
  const int32_t at = line->fields[RL_REQUIRE_HOLDS], varies = varies_now(worker, at);
  for (int64_t row = 0; row < rows_for(worker, varies); row++) {
    const char *const flags = worker->views[at].data + row * worker->views[at].stride;
    const char *const broken = memchr(flags, 0, (size_t)columns_for(worker, varies));
    if (!broken) continue;
    fail_with(worker->call, RL_UNMET,
              detail(worker, line->fields[RL_REQUIRE_FIRST], row, broken - flags),
              detail(worker, line->fields[RL_REQUIRE_SECOND], row, broken - flags));
    return 0;
  }
  return 1;
}

/* Whether the routine's last operation can leave its result where that is bound for. */
static __attribute__((noinline)) int find_destination(const rl_worker *worker, const rl_line *line,
                                                      rl_view *destination) {
  const rl_routine *const routine = worker->bound.routine;
  const rl_line *const last = &routine->lines[routine->count - 1];
  walk way;
  if ((line->varies & worker->live) != worker->live || worker->area.columns % RL_GROUP) return 0;
  if (last->opcode != RL_STORE) return (*destination = worker->sums).data != NULL;
  if (!plan_walk(worker, last, &way) || !is_in_groups(&way)) return 0;
  *destination = view_of_memory(&way, line->size);
  return 1;
}

static const uint16_t *fields_of(const rl_line *line) {
  return (const uint16_t *)((const char *)line + offsetof(rl_line, fields));
}

static int or_out_of_range(rl_worker *worker, int is_inside) {
  if (!is_inside) fail(worker->call, RL_OUT_OF_RANGE);
  return is_inside;
}

static int run_structure(rl_worker *worker, int32_t at, const rl_line *line) {
  const rl_area *const area = &worker->area;
  switch (line->opcode) {
    case RL_CONSTANT: set_number(worker, at, line->bits); return 1;
    case RL_SIZE: set_number(worker, at, worker->bound.sizes[line->fields[0]].integer); return 1;
    case RL_OUTER: set_number(worker, at, worker->outer[line->fields[0]]); return 1;
    case RL_ROW: count_from(worker, at, area->first_row, area->rows); return 1;
    case RL_COLUMN: count_from(worker, at, area->first_column, area->columns); return 1;
    case RL_SUM: worker->views[at] = worker->sums; return 1;
    case RL_SCAN: scan(worker, line, worker->views[at] = home_of(worker, line)); return 1;
    case RL_REQUIRE: return require(worker, line);
    case RL_LOOP: return reduce(worker, at);
    default: break;
  }
  return or_out_of_range(worker,
                         store(worker, line, with_columns(worker, line->fields[RL_STORE_VALUE])));
}

static int run_lines(rl_worker *worker, int32_t first, int32_t stop) {
  const rl_routine *const routine = worker->bound.routine;
  for (int32_t at = first; at < stop; at++) {
    const rl_line *const line = &routine->lines[at];
    const uint16_t *const fields = fields_of(line);
    rl_view *const result = &worker->views[at];
    if (at >= routine->steady + MANY_LINES && !goes_on(worker, RL_AREA)) return 0;
    switch (line->action) {
      case ADD_INDICES:
        set_number(worker, at, integer_at(worker, fields[0]) + integer_at(worker, fields[1]));
        break;
      case MULTIPLY_INDICES:
        set_number(worker, at, integer_at(worker, fields[0]) * integer_at(worker, fields[1]));
        break;
      case MAP: {
        const int is_direct = at == routine->direct && find_destination(worker, line, result);
        const rl_view home =
            is_direct ? (rl_view){result->data, result->stride} : home_of(worker, line);
        *result = home;
        apply(worker, line, home, fields, line->arity);
        if (is_direct) return 1;
        break;
      }
      case LOAD:
      case LOAD_A_TERM:
      case LOAD_AN_INDEX:
        if (!or_out_of_range(worker, load(worker, line, result))) return 0;
        break;
      default:
        if (!run_structure(worker, at, line)) return 0;
        if (line->opcode == RL_LOOP) at = line->partner;
    }
  }
  return 1;
}

static void mark_index(rl_routine *routine, int32_t at) {
  if (routine->lines[at].opcode == RL_LOAD) routine->lines[at].action = LOAD_AN_INDEX;
}

/* Works out once what running a verified routine would ask each time. */
static void plan_actions(rl_routine *routine) {
  for (rl_line *line = routine->lines; line < routine->lines + routine->count; line++) {
    for (int32_t n = 0; n < line->arity; n++) {
      const int32_t own = routine->lines[line->fields[n]].varies;
      line->without_rows |= !(own & RL_BY_ROW) << n;
      line->without_columns |= !(own & RL_BY_COLUMN) << n;
      line->unlike |= (own && own != line->varies) << n;
    }
    if (line->opcode == RL_LOAD) line->action = LOAD;
    if (line->opcode >= RL_FIRST_OPERATION) line->action = MAP;
    if (!line->varies && line->dtype == RL_INT64 && line->opcode == RL_ADD)
      line->action = ADD_INDICES;
    if (!line->varies && line->dtype == RL_INT64 && line->opcode == RL_MUL)
      line->action = MULTIPLY_INDICES;
    if (line->opcode == RL_LOAD || line->opcode == RL_STORE)
      mark_index(routine, line->fields[RL_LOAD_OFFSET]);
    if (line->opcode == RL_LOOP) {
      mark_index(routine, line->fields[RL_LOOP_START]);
      mark_index(routine, line->fields[RL_LOOP_STOP]);
    }
    if (line->opcode != RL_REDUCE || routine->lines[line->partner].fields[RL_LOOP_IS_ALONG])
      continue;
    rl_line *const term = &routine->lines[line->fields[RL_REDUCE_TERM]];
    if (term->action == LOAD) term->action = LOAD_A_TERM;
  }
}

/* Says whether these are all that the routine needs. Every step's arguments begin with them. */
static int bind_routine(const rl_value *arguments, int32_t outer_count, int has_sums,
                        rl_bound *bound) {
  const rl_routine *const routine = arguments[0].routine;
  *bound = (rl_bound){routine, arguments[1].items, arguments[2].items};
  if (routine->buffer_count > arguments[1].count || routine->size_count > arguments[2].count ||
      routine->outer_count > outer_count || (has_sums ? routine->carry : routine->reads_sum))
    return 0;
  for (const rl_line *line = routine->lines + routine->steady;
       line < routine->lines + routine->count; line++) {
    if (line->opcode != RL_LOAD && line->opcode != RL_STORE) continue;
    const rl_buffer *const buffer = bound->buffers[line->fields[RL_LOAD_BUFFER]].buffer;
    if (!is_aligned(buffer, line->size) || (line->opcode == RL_STORE && !buffer->is_writable))
      return 0;
  }
  return 1;
}

static const rl_line *last_line(const rl_routine *routine) {
  return &routine->lines[routine->count - 1];
}

/* Makes the routine this worker's, and computes what holds for the whole step. */
static void begin_routine(rl_worker *worker, rl_bound bound) {
  worker->bound = bound, worker->widest = RL_AREA, worker->sums = (rl_view){0};
  worker->has_bias = 0;
  set_area(worker, (rl_area){0, 1, 0, 1});
  run_lines(worker, 0, bound.routine->steady);
}

/* The area has at most RL_AREA elements. If its rows are the last one's, their values are kept. */
static int run_area(rl_worker *worker, rl_area area, int has_new_rows) {
  const rl_routine *const routine = worker->bound.routine;
  set_area(worker, area);
  int32_t first = has_new_rows ? routine->steady : routine->first_column;
  if (worker->has_bias) {
    if (!run_lines(worker, first, routine->first_column)) return 0;
    first = routine->plain.after_bias;
    worker->views[first - 1] = worker->sums;
  }
  return run_lines(worker, first, routine->count) &&
         goes_on(worker, routine->count * (area.rows * area.columns + LINE_WORK));
}
