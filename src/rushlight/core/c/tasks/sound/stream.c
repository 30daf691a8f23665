/* Floats that are made as they are asked for, and dropped once they have been passed. A chain of
 * these takes a recording of any length to a model in flat memory. */

/* The first member of each stage. */
typedef struct float_stream {
  LIST(float) held;
  int (*feed)(struct float_stream *own); /* holds some more, or gives 0 at the end */
  int64_t start;                         /* the place of the first that is held */
  int has_ended;
} float_stream;

typedef struct excerpt {
  float *at;
  int64_t count;
} excerpt;

/* It lasts until the next, which may not start earlier. Only at the end is it short. */
static excerpt read_stream(float_stream *own, int64_t start, int64_t stop) {
  while (!own->has_ended && own->start + own->held.count < stop) {
    const int64_t passed = rl_min(start - own->start, own->held.count);
    own->start += passed;
    own->held.count -= passed;
    if (passed)
      memmove(own->held.at, own->held.at + passed, (size_t)own->held.count * sizeof(float));
    own->has_ended = !may_go_on(own->held.owner) || !own->feed(own);
  }
  const int64_t count = rl_min(stop, own->start + own->held.count) - start;
  if (count <= 0 || !is_well(own->held.owner)) return (excerpt){0};
  return (excerpt){own->held.at + (start - own->start), count};
}

/* Zeros follow the floats, which must fit. */
static rushlight_tensor in_rows(job *own, excerpt floats, int64_t rows, int64_t columns) {
  const rushlight_tensor made = new_tensor(own, RUSHLIGHT_FLOAT32, (int64_t[]){rows, columns}, 2);
  if (made.data && floats.count) memcpy(made.data, floats.at, (size_t)floats.count * sizeof(float));
  return made;
}

/* The first output of a method, which lasts until the next run. Null on failure. */
static const rushlight_tensor *run_for_output(job *own, const char *name,
                                              const rushlight_tensor *inputs, int32_t count) {
  const rushlight_tensor *const outputs = run_method(own, name, inputs, count);
  return find_output(own, find_method(own, name), NULL, 0) == ABSENT ? NULL : outputs;
}

/* Holds the first `count` floats that a method gives. It ends the part that the inputs lie in. */
static int feed_from_method(float_stream *own, int64_t count, job *part, const char *method,
                            const rushlight_tensor *inputs, int32_t input_count) {
  const rushlight_tensor *const made = run_for_output(part, method, inputs, input_count);
  if (made && count_elements(made) < count) refuse_method(part, method);
  float *const added = EXTEND(&own->held, NULL, count);
  if (added) copy_floats(added, made, 0, count);
  end_part(part);
  return is_well(part);
}
