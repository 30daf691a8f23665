/* The steps that are only a routine: `nest`, `check` and `evaluate`. */

typedef struct nest_job {
  rl_bound bound;
  int32_t loops;
  int64_t rows, columns, height, width; /* the last two extents, and those of an area */
  int64_t areas_in_a_unit;
  int64_t counts[RL_MOST_LOOPS]; /* of the outer loops' steps, and then of areas down and across */
} nest_job;

/* For one row, roughly. It also finds the longest reduction that runs along the columns. */
static double work_of(const rl_worker *worker, int32_t first, int32_t stop, double columns,
                      int64_t *widest) {
  double work = 0;
  for (int32_t at = first; at < stop; at++) {
    const rl_line *const line = &worker->bound.routine->lines[at];
    if (line->opcode == RL_LOOP) {
      const int64_t terms = rl_max(integer_at(worker, line->fields[RL_LOOP_TERMS]), 1);
      const int is_along = line->fields[RL_LOOP_IS_ALONG];
      if (is_along) *widest = rl_max(*widest, terms);
      const double body =
          work_of(worker, at + 1, line->partner, is_along ? (double)terms : columns, widest);
      work += is_along ? body : (double)terms * body;
      at = line->partner;
    } else {
      work += (line->mapper ? line->mapper->cost : 1) * (line->varies & RL_BY_COLUMN ? columns : 1);
    }
  }
  return work;
}

static void run_nest(rl_worker *worker, const void *shared, int64_t first, int64_t stop) {
  const nest_job *const job = shared;
  const int32_t row = job->loops - 2, column = job->loops - 1;
  int64_t *const position = worker->outer, rest = first * job->areas_in_a_unit;
  if (worker != worker->call->workers) begin_routine(worker, job->bound);
  worker->widest = RL_AREA / job->height;
  for (int32_t loop = column; loop >= 0; loop--) {
    position[loop] = rest ? rest % job->counts[loop] : 0;
    rest = rest ? rest / job->counts[loop] : 0;
  }
  for (int64_t done = 0; done < (stop - first) * job->areas_in_a_unit; done++) {
    const int64_t top = position[row] * job->height, left = position[column] * job->width;
    const rl_area area = {top, rl_min(job->height, job->rows - top), left,
                          rl_min(job->width, job->columns - left)};
    if (!run_area(worker, area, !done || !left)) return;
    for (int32_t loop = column; loop >= 0 && ++position[loop] == job->counts[loop]; loop--)
      position[loop] = 0;
  }
}

static int64_t parts_of(int64_t total, int64_t part) {
  return total <= part ? 1 : (total + part - 1) / part;
}

static int32_t run_loops(rl_call *call, const rl_value *routine, rl_value extents, int32_t ending,
                         int64_t independent) {
  nest_job job;
  int64_t elements = 1, units = 1;
  job.loops = extents.count, job.areas_in_a_unit = 1;
  if (!is_between(job.loops, 2, RL_MOST_LOOPS) ||
      !bind_routine(routine, job.loops - 2, 0, &job.bound) ||
      last_line(job.bound.routine)->opcode != ending)
    return fail(call, RL_MALFORMED);
  for (int32_t loop = 0; loop < job.loops; loop++) {
    if ((job.counts[loop] = extents.items[loop].integer) <= 0) return RL_OK;
    elements = times(elements, job.counts[loop]);
  }
  if (elements < 0) return fail(call, RL_MALFORMED);

  const rl_routine *const own = job.bound.routine;
  job.rows = job.counts[job.loops - 2], job.columns = job.counts[job.loops - 1];
  int64_t widest = job.width = rl_min(job.columns, RL_AREA);
  begin_routine(call->workers, job.bound);
  const double row_work =
      work_of(call->workers, own->steady, own->count, (double)job.columns, &widest);
  const double work = row_work * (double)elements / (double)job.columns;
  job.height = rl_max(RL_AREA / widest, 1);
  job.counts[job.loops - 2] = parts_of(job.rows, job.height);
  job.counts[job.loops - 1] = parts_of(job.columns, job.width);
  for (int32_t loop = 0; loop < job.loops; loop++) {
    const int is_shared = loop < independent && !(own->keeps_rows_whole && loop == job.loops - 1);
    *(is_shared ? &units : &job.areas_in_a_unit) *= job.counts[loop];
  }
  call->flops = saturated(work),
  call->traffic = elements * last_line(own)->size * own->buffer_count;
  return share(call, run_nest, &job, units, work);
}

static int32_t step_nest(rl_call *call, const void *given) {
  const rl_nest_arguments *const a = given;
  return run_loops(call, given, a->extents, RL_STORE, a->independent.integer);
}

/* On one thread, so that the failure that it reports is the first. */
static int32_t step_check(rl_call *call, const void *given) {
  const rl_check_arguments *const a = given;
  return run_loops(call, given, a->extents, RL_REQUIRE, 0);
}

static int32_t step_evaluate(rl_call *call, const void *given) {
  rl_worker *const worker = call->workers;
  rl_bound bound;
  if (!bind_routine(given, 0, 0, &bound)) return fail(call, RL_MALFORMED);
  const rl_line *const last = last_line(bound.routine);
  if (last->dtype != RL_INT64 || last->opcode == RL_STORE) return fail(call, RL_MALFORMED);
  begin_routine(worker, bound);
  if (!run_area(worker, worker->area, 1)) return call->status;
  call->result =
      (rl_value){.kind = RL_INTEGER, .integer = integer_at(worker, bound.routine->count - 1)};
  return RL_OK;
}
