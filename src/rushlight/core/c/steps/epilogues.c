/* What becomes of a template's sums. Kernels do the plain epilogue themselves, in registers. */

static int is_plain_place(const rl_routine *routine, const rl_line *line) {
  const uint16_t *const fields = fields_of(line);
  for (int32_t field = RL_LOAD_OFFSET; field <= RL_LOAD_COLUMN_STEP; field++)
    if (is_present(fields[field]) && fields[field] >= routine->first_column) return 0;
  return line->dtype == RL_FLOAT32 && !is_present(fields[RL_LOAD_MASK]) && !line->run_up &&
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

/* Likewise, if it adds something that is loaded. */
static int32_t peel_addend(const rl_routine *routine, int32_t *at) {
  const rl_line *const line = &routine->lines[*at];
  for (int32_t side = 0; line->opcode == RL_ADD && side < 2; side++) {
    const rl_line *const addend = &routine->lines[line->fields[side]];
    if (addend->opcode != RL_LOAD || !is_plain_place(routine, addend)) continue;
    *at = line->fields[1 - side];
    return line->fields[side];
  }
  return NOWHERE;
}

/* A kernel can still add the bias of an epilogue that begins with nothing else. */
static rl_plain find_bias(const rl_routine *routine) {
  const rl_plain none = {0, 0, NOWHERE, NOWHERE, NOWHERE, NOWHERE};
  const int32_t first = routine->first_column, addition = first + 2;
  int32_t at = addition;
  if (addition >= routine->count - 1) return none;
  const int32_t bias = peel_addend(routine, &at);
  if (bias < first || at < first || routine->lines[at].opcode != RL_SUM) return none;
  const rl_line *const loaded = &routine->lines[bias];
  if (loaded->varies & RL_BY_ROW || loaded->uses != 1 || routine->lines[at].uses != 1) return none;
  return (rl_plain){0, addition + 1, bias, NOWHERE, NOWHERE, NOWHERE};
}

static rl_plain find_whole(const rl_routine *routine) {
  rl_plain plain = {0, 0, NOWHERE, NOWHERE, NOWHERE, NOWHERE};
  const rl_line *const last = last_line(routine);
  if (last->opcode != RL_STORE || !is_plain_place(routine, last)) return plain;
  int32_t at = last->fields[RL_STORE_VALUE];
  plain.high = peel_limit(routine, RL_MIN, &at);
  plain.low = peel_limit(routine, RL_MAX, &at);
  plain.residual = peel_addend(routine, &at);
  plain.bias = peel_addend(routine, &at);
  if (plain.bias == NOWHERE && plain.residual != NOWHERE &&
      !(routine->lines[plain.residual].varies & RL_BY_ROW))
    plain.bias = plain.residual, plain.residual = NOWHERE;
  const int is_bias_a_row =
      plain.bias == NOWHERE || !(routine->lines[plain.bias].varies & RL_BY_ROW);
  plain.is_plain = routine->lines[at].opcode == RL_SUM && is_bias_a_row;
  return plain;
}

static rl_plain find_plain(const rl_routine *routine) {
  const rl_plain whole = find_whole(routine);
  return whole.is_plain ? whole : find_bias(routine);
}

static int bind_epilogue(const void *arguments, rl_bound *bound) {
  return bind_routine(arguments, 1, 1, bound) && last_line(bound->routine)->opcode == RL_STORE;
}

/* The start of a place's rows, if all of them lie densely within its buffer. */
static float *dense_rows(const rl_worker *worker, int32_t at, int64_t rows, int64_t columns,
                         int64_t *step) {
  const rl_line *const line = &worker->bound.routine->lines[at];
  const rl_buffer *const buffer = worker->bound.buffers[line->fields[RL_LOAD_BUFFER]].buffer;
  const int64_t start = integer_at(worker, line->fields[RL_LOAD_OFFSET]);
  const int64_t row_step = step_at(worker, line->fields[RL_LOAD_ROW_STEP]);
  span range = span_from(start);
  extend(&range, rows, row_step), extend(&range, columns, 1);
  const int is_dense = columns == 1 || step_at(worker, line->fields[RL_LOAD_COLUMN_STEP]) == 1;
  if (!is_dense || !lies_in(range, buffer, sizeof(float))) return NULL;
  *step = row_step;
  return (float *)buffer->data + start;
}

static float limit_at(const rl_routine *routine, int32_t at, float otherwise) {
  if (at != NOWHERE) memcpy(&otherwise, (const char *)&routine->lines[at] + 8, sizeof otherwise);
  return otherwise;
}

/* Points a job at one batch's results. A staged one keeps what it can, to prefetch from. */
static int aim(rl_job *job, int64_t batch, int64_t rows, int64_t columns) {
  rl_worker *const worker = job->worker;
  const rl_routine *const routine = worker->bound.routine;
  const rl_plain plain = routine->plain;
  const int has_plain_store = is_plain_place(routine, last_line(routine));
  int64_t unused;
  worker->outer[0] = batch, worker->widest = RL_AREA;
  set_area(worker, (rl_area){0, 1, 0, 1});
  if ((has_plain_store || plain.after_bias) &&
      !run_lines(worker, routine->steady, routine->first_column))
    return 0;

  job->target_step = job->residual_step = 0;
  job->target = has_plain_store
                    ? dense_rows(worker, routine->count - 1, rows, columns, &job->target_step)
                    : NULL;
  job->bias = plain.bias == NOWHERE ? NULL : dense_rows(worker, plain.bias, 1, columns, &unused);
  job->residual = plain.residual == NOWHERE
                      ? NULL
                      : dense_rows(worker, plain.residual, rows, columns, &job->residual_step);
  const int is_plain = plain.is_plain && job->target && (job->bias || plain.bias == NOWHERE) &&
                       (job->residual || plain.residual == NOWHERE);
  job->is_staged = !is_plain;
  worker->has_bias = plain.after_bias && job->bias;
  job->has_bias = (is_plain || plain.after_bias) && job->bias,
  job->has_residual = is_plain && job->residual;
  job->limits[0] = limit_at(routine, is_plain ? plain.low : NOWHERE, -__builtin_inff());
  job->limits[1] = limit_at(routine, is_plain ? plain.high : NOWHERE, __builtin_inff());
  if (!job->target) job->target = (float *)job->scratch;
  if (!job->residual) job->residual = (float *)job->scratch;
  return 1;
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
