/* What becomes of a template's sums. The plain epilogue is not interpreted. */

/* How much of it a kernel does in registers. */
typedef enum ability {
  ADDS,            /* a bias, a residual of floats and a clamp */
  SCALES,          /* and before those, a scale */
  ENCODES,         /* a bias and a clamp, and its results may be bytes */
  LEAVES_INTEGERS, /* none, and its sums are not yet floats */
} ability;

static const rl_plain NOT_PLAIN = {0,       0,       NOWHERE, NOWHERE, NOWHERE,
                                   NOWHERE, NOWHERE, NOWHERE, NOWHERE, RL_NO_ACTIVATION};

static int is_plain_place(const rl_routine *routine, const rl_line *line, int32_t dtype) {
  const uint16_t *const fields = fields_of(line);
  for (int32_t field = RL_LOAD_OFFSET; field <= RL_LOAD_COLUMN_STEP; field++)
    if (is_present(fields[field]) && fields[field] >= routine->first_column) return 0;
  return line->dtype == dtype && !is_present(fields[RL_LOAD_MASK]) && !line->run_up &&
         !routine->lines[fields[RL_LOAD_OFFSET]].varies;
}

/* If line `*at` clamps by a constant, gives that, and moves on to what is clamped. */
static int32_t peel_limit(const rl_routine *routine, int32_t opcode, int32_t *at) {
  const rl_line *const line = &routine->lines[*at];
  if (line->opcode != opcode || routine->lines[line->fields[0]].opcode != RL_CONSTANT)
    return NOWHERE;
  const int32_t bits = (int32_t)routine->lines[line->fields[0]].bits;
  if ((bits & 0x7fffffff) > 0x7f800000) return NOWHERE; /* NaN */
  *at = line->fields[1];
  return line->fields[0];
}

static int is_plain_load(const rl_routine *routine, int32_t at, int32_t dtype) {
  return routine->lines[at].opcode == RL_LOAD &&
         is_plain_place(routine, &routine->lines[at], dtype);
}

static float constant_at(const rl_routine *routine, int32_t at, float otherwise) {
  if (at != NOWHERE) memcpy(&otherwise, (const char *)&routine->lines[at] + 8, sizeof otherwise);
  return otherwise;
}

/* Whether it encodes or decodes by constants, of which the zero point is a byte. */
static int has_plain_grid(const rl_routine *routine, int32_t at, int32_t opcode) {
  const rl_line *const line = &routine->lines[at];
  if (line->opcode != opcode || routine->lines[line->fields[1]].opcode != RL_CONSTANT ||
      routine->lines[line->fields[2]].opcode != RL_CONSTANT)
    return 0;
  const float zero_point = constant_at(routine, line->fields[2], 0);
  return zero_point >= 0 && zero_point <= UINT8_MAX && zero_point == (float)(int32_t)zero_point;
}

/* Whether it loads floats, or else bytes that it decodes. */
static int is_plain_operand(const rl_routine *routine, int32_t at, int32_t dtype) {
  if (dtype == RL_FLOAT32) return is_plain_load(routine, at, dtype);
  return has_plain_grid(routine, at, RL_DECODE) &&
         is_plain_load(routine, routine->lines[at].fields[0], dtype);
}

/* If line `*at` is this operation on such an operand, gives that, and moves on to the other. */
static int32_t peel(const rl_routine *routine, int32_t opcode, int32_t dtype, int32_t *at) {
  const rl_line *const line = &routine->lines[*at];
  for (int32_t side = 0; line->opcode == opcode && side < 2; side++) {
    if (!is_plain_operand(routine, line->fields[side], dtype)) continue;
    *at = line->fields[1 - side];
    return line->fields[side];
  }
  return NOWHERE;
}

/* If line `at` is this operation on this number, gives its other operand. */
static int32_t beside(const rl_routine *routine, int32_t at, int32_t opcode, float number) {
  if (at == NOWHERE || routine->lines[at].opcode != opcode) return NOWHERE;
  const uint16_t *const fields = fields_of(&routine->lines[at]);
  for (int32_t side = opcode == RL_DIV; side < 2; side++)
    if (routine->lines[fields[side]].opcode == RL_CONSTANT &&
        constant_at(routine, fields[side], 0) == number)
      return fields[1 - side];
  return NOWHERE;
}

/* If line `*at` is an activation, moves on to its operand. */
static rl_activation peel_activation(const rl_routine *routine, int32_t *at) {
  if (routine->lines[*at].opcode == RL_SILU) {
    *at = routine->lines[*at].fields[0];
    return RL_SILU_FIRST;
  }
  int32_t gated = beside(routine, *at, RL_DIV, 6);
  if (gated == NOWHERE) gated = beside(routine, *at, RL_MUL, 1.0f / 6);
  if (gated == NOWHERE || routine->lines[gated].opcode != RL_MUL) return RL_NO_ACTIVATION;
  const uint16_t *const factors = fields_of(&routine->lines[gated]);
  const int32_t shifted = beside(routine, beside(routine, factors[1], RL_MIN, 6), RL_MAX, 0);
  if (beside(routine, shifted, RL_ADD, 3) != factors[0]) return RL_NO_ACTIVATION;
  *at = factors[0];
  return RL_HARD_SWISH_FIRST;
}

static int suits_every_row(const rl_routine *routine, int32_t at) {
  return at == NOWHERE || !(routine->lines[at].varies & RL_BY_ROW);
}

/* A kernel can still scale, and add the bias, in an epilogue that begins with nothing else. */
static rl_plain find_bias(const rl_routine *routine, int is_scaled) {
  rl_plain plain = NOT_PLAIN;
  const int32_t first = routine->first_column, addition = first + (is_scaled ? 4 : 2);
  int32_t at = addition;
  if (addition >= routine->count - 1) return NOT_PLAIN;
  plain.bias = peel(routine, RL_ADD, RL_FLOAT32, &at);
  if (is_scaled) plain.scale = peel(routine, RL_MUL, RL_FLOAT32, &at);
  if (plain.bias < first || (is_scaled && plain.scale < first) || at < first ||
      routine->lines[at].opcode != RL_SUM || !suits_every_row(routine, plain.bias) ||
      !suits_every_row(routine, plain.scale))
    return NOT_PLAIN;
  for (at = first; at < addition; at++)
    if (routine->lines[at].uses != 1) return NOT_PLAIN;
  plain.after_bias = addition + 1;
  return plain;
}

static rl_plain find_whole(const rl_routine *routine) {
  rl_plain plain = NOT_PLAIN;
  const rl_line *const last = last_line(routine);
  if (last->opcode != RL_STORE) return plain;
  int32_t at = last->fields[RL_STORE_VALUE];
  if (has_plain_grid(routine, at, RL_ENCODE)) plain.encode = at, at = routine->lines[at].fields[0];
  if (!is_plain_place(routine, last, plain.encode == NOWHERE ? RL_FLOAT32 : RL_UINT8)) return plain;
  plain.high = peel_limit(routine, RL_MIN, &at);
  plain.low = peel_limit(routine, RL_MAX, &at);
  plain.decode = peel(routine, RL_ADD, RL_UINT8, &at);
  if (plain.decode == NOWHERE) plain.residual = peel(routine, RL_ADD, RL_FLOAT32, &at);
  plain.activation = peel_activation(routine, &at);
  plain.bias = peel(routine, RL_ADD, RL_FLOAT32, &at);
  plain.scale = peel(routine, RL_MUL, RL_FLOAT32, &at);
  if (plain.bias == NOWHERE && !plain.activation && suits_every_row(routine, plain.residual))
    plain.bias = plain.residual, plain.residual = NOWHERE;
  plain.is_plain = routine->lines[at].opcode == RL_SUM && suits_every_row(routine, plain.bias) &&
                   suits_every_row(routine, plain.scale);
  return plain;
}

static rl_plain find_plain(const rl_routine *routine) {
  rl_plain whole = find_whole(routine), start = find_bias(routine, 0);
  if (!start.after_bias) start = find_bias(routine, 1);
  whole.after_bias = start.after_bias; /* for a kernel that cannot do the whole */
  return whole.is_plain ? whole : start;
}

static int bind_epilogue(const void *arguments, rl_bound *bound) {
  return bind_routine(arguments, 1, 1, bound) && last_line(bound->routine)->opcode == RL_STORE;
}

/* The rows of the place at line `at`, if there is one, and all lie densely within its buffer.
 * If they are bytes, line `coder` encodes or decodes them. */
static rl_rows dense_rows(const rl_worker *worker, int32_t at, int32_t coder, int64_t rows,
                          int64_t columns) {
  const rl_routine *const routine = worker->bound.routine;
  rl_rows found = {0};
  if (at == NOWHERE) return found;
  const rl_line *const line = &routine->lines[at];
  const rl_buffer *const buffer = worker->bound.buffers[line->fields[RL_LOAD_BUFFER]].buffer;
  const int64_t start = integer_at(worker, line->fields[RL_LOAD_OFFSET]), size = line->size;
  const int64_t row_step = step_at(worker, line->fields[RL_LOAD_ROW_STEP]);
  span range = span_from(start);
  extend(&range, rows, row_step), extend(&range, columns, 1);
  const int is_dense = columns == 1 || step_at(worker, line->fields[RL_LOAD_COLUMN_STEP]) == 1;
  if (!is_dense || !lies_in(range, buffer, size)) return found;
  found = (rl_rows){buffer->data + start * size, row_step * size, size, {0}};
  for (int n = 0; coder != NOWHERE && n < 2; n++)
    found.grid[n] = constant_at(routine, routine->lines[coder].fields[1 + n], 0);
  return found;
}

/* Finds as much as it can of the plain epilogue, for one batch's results. */
static int aim(rl_epilogue *own, rl_worker *worker, ability able, int64_t batch, int64_t rows,
               int64_t columns) {
  const rl_routine *const routine = worker->bound.routine;
  const rl_plain plain = routine->plain;
  *own = (rl_epilogue){.limits = {-__builtin_inff(), __builtin_inff()}};
  worker->outer[0] = batch, worker->widest = RL_AREA, worker->has_bias = 0;
  set_area(worker, (rl_area){0, 1, 0, 1});
  const int stores_floats = is_plain_place(routine, last_line(routine), RL_FLOAT32);
  if (!stores_floats && !plain.is_plain && !plain.after_bias) return 1;
  if (!run_lines(worker, routine->steady, routine->first_column)) return 0;
  own->target = dense_rows(worker, stores_floats || plain.is_plain ? routine->count - 1 : NOWHERE,
                           plain.encode, rows, columns);

  const float *const scales = (float *)dense_rows(worker, plain.scale, NOWHERE, 1, columns).data;
  const float *const bias = (float *)dense_rows(worker, plain.bias, NOWHERE, 1, columns).data;
  if ((!scales && plain.scale != NOWHERE) || (!bias && plain.bias != NOWHERE)) return 1;
  const int32_t added =
      plain.decode == NOWHERE ? plain.residual : routine->lines[plain.decode].fields[0];
  const rl_rows residual = dense_rows(worker, added, plain.decode, rows, columns);
  /* A language model's few rows would leave most of what goes abreast idle. */
  const int is_wasteful = able == SCALES && plain.activation;
  if (plain.is_plain && own->target.size && (residual.size || added == NOWHERE) && !is_wasteful) {
    own->is_whole = 1, own->residual = residual, own->activation = plain.activation;
    own->has_limits = plain.low != NOWHERE || plain.high != NOWHERE;
    own->limits[0] = constant_at(routine, plain.low, own->limits[0]);
    own->limits[1] = constant_at(routine, plain.high, own->limits[1]);
  } else {
    worker->has_bias = plain.after_bias && (able == SCALES || able == LEAVES_INTEGERS || !scales);
    if (!worker->has_bias) return 1;
  }
  own->scales = scales, own->bias = bias;
  return 1;
}

/* Tells the kernel its share of the plain epilogue. What it has not got, it only prefetches. */
static void assign(rl_job *job, ability able) {
  const rl_epilogue *const own = &job->plain;
  const int64_t floats = sizeof(float);
  const int has_places =
      able == ENCODES ? !own->residual.size : own->target.size == floats && own->residual.size != 1;
  const int does_all = own->is_whole && able != LEAVES_INTEGERS && has_places && !own->activation &&
                       (able == SCALES || !own->scales);
  const int does_start = does_all || !own->is_whole;
  job->is_staged = !does_all;
  job->has_scales = does_start && own->scales, job->scales = own->scales;
  job->has_bias = does_start && own->bias, job->bias = own->bias;
  job->encodes = does_all && own->target.size == 1;
  job->has_residual = does_all && own->residual.size;
  job->target = (float *)(own->target.size == floats ? own->target.data : job->scratch);
  job->target_step = own->target.size == floats ? own->target.stride / floats : 0;
  job->residual = (float *)(own->residual.size == floats ? own->residual.data : job->scratch);
  job->residual_step = own->residual.size == floats ? own->residual.stride / floats : 0;
  job->limits[0] = does_all ? own->limits[0] : -__builtin_inff();
  job->limits[1] = does_all ? own->limits[1] : __builtin_inff();
}

/* The result of a routine that stores nothing replaces the sums. */
static void write_back(rl_worker *worker) {
  const rl_routine *const routine = worker->bound.routine;
  if (last_line(routine)->opcode == RL_STORE) return;
  const rl_view from = with_columns(worker, routine->count - 1), to = worker->sums;
  const int64_t rows = worker->area.rows, columns = worker->area.columns;
  if (from.data == to.data) return;
  if (columns == 1) copy_line(to.data, to.stride, from.data, from.stride, rows, sizeof(float));
  for (int64_t row = 0; columns > 1 && row < rows; row++)
    memmove(to.data + row * to.stride, from.data + row * from.stride,
            (size_t)columns * sizeof(float));
}

void rl_finish(const rl_job *job, rl_area area, float *staged, int64_t step) {
  rl_worker *const worker = job->worker;
  if (job->plain.is_whole || job->plain.totals)
    worker->call->level->floats->finish(&job->plain, &area, staged, step);
  if (job->plain.is_whole) return;
  const int is_small = area.rows * area.columns <= RL_AREA;
  const int64_t width = rl_min(area.columns, RL_AREA),
                height = is_small ? area.rows : RL_AREA / width;
  if (worker->bound.routine->keeps_rows_whole) worker->widest = RL_AREA / rl_max(height, 1);
  for (int64_t top = 0; top < area.rows; top += height) {
    for (int64_t left = 0; left < area.columns; left += width) {
      const rl_area part = {area.first_row + top, rl_min(height, area.rows - top),
                            area.first_column + left, rl_min(width, area.columns - left)};
      worker->sums = (rl_view){(char *)(staged + top * step + left), step * (int64_t)sizeof(float)};
      if (!run_area(worker, part, !left)) return;
      write_back(worker);
    }
  }
}

int rl_rescore(const rl_job *job, int64_t batch, rl_area area, float *scores, int64_t step) {
  job->worker->outer[0] = batch;
  if (job->is_staged) rl_finish(job, area, scores, step);
  return goes_on(job->worker, area.rows * area.columns * RL_GROUP);
}
