/* The first calls at some sizes run on both the GPU and the CPU, to see which should have the rest.
 */

enum {
  TIMED_ROUNDS = 3,
  MOST_DOUBTS = 3, /* disagreements in a row, where a tie could explain each */
};

static int is_on_trial(const gpu_call *own) {
  const recording *const recorded = own->recording;
  return !recorded->is_fast ||
         !(recorded->is_right || (recorded->is_right_on_blanks && is_blank(own->place)));
}

static void note_time(int64_t *least, int64_t start) {
  const int64_t taken = rl_nanoseconds() - start;
  if (!*least || taken < *least) *least = taken;
}

static int agree_on_all(gpu_call *own, const gpu_value *exposed) {
  for (int32_t n = 0; n < count_tensors(own->signature); n++)
    if (is_written(own->signature, n) &&
        !agrees(&own->region->payload, exposed[n], data_at_end(own, n)))
      return 0;
  return !read_status(own, exposed);
}

static void judge_rightness(gpu_call *own, int is_agreed, int is_on_blanks) {
  recording *const recorded = own->recording;
  recorded->doubts = is_agreed ? 0 : recorded->doubts + 1;
  if (recorded->doubts >= (own->region->payload.has_ties ? MOST_DOUBTS : 1)) {
    remember(&own->attempt, own->region, recorded->rightness_key, AGAINST);
    find_wrong(&own->attempt);
  } else if (is_agreed && is_on_blanks) {
    recorded->is_right_on_blanks = 1;
  } else if (is_agreed && !recorded->is_right) {
    remember(&own->attempt, own->region, recorded->rightness_key, IN_FAVOUR);
    recorded->is_right = 1;
  }
}

static void judge_speed(gpu_call *own) {
  recording *const recorded = own->recording;
  if (recorded->is_fast || ++recorded->rounds < TIMED_ROUNDS) return;
  recorded->is_fast = recorded->gpu_nanoseconds < recorded->cpu_nanoseconds;
  remember(&own->attempt, own->region, recorded->speed_key,
           recorded->is_fast ? IN_FAVOUR : AGAINST);
  if (!recorded->is_fast) find_slower(&own->attempt);
}

/* The steps run in place, so their answer stands unless the GPU's, which agrees, replaces it. */
static int32_t run_on_both(gpu_call *own, int is_on_blanks) {
  recording *const recorded = own->recording;
  int64_t start = rl_nanoseconds();
  if (!play(own)) return RL_DECLINED;
  note_time(&recorded->gpu_nanoseconds, start);
  const gpu_value *const exposed = expose_results(own);
  if (!exposed) return RL_DECLINED;
  start = rl_nanoseconds();
  if (!run_steps_aside(own->place)) return RL_MALFORMED; /* and the steps have said why */
  note_time(&recorded->cpu_nanoseconds, start);
  const int is_agreed = agree_on_all(own, exposed);
  judge_rightness(own, is_agreed, is_on_blanks);
  if (is_agreed) judge_speed(own);
  if (!is_agreed || !is_going(&own->attempt)) return RL_RAN_STEPS;
  deliver(own, exposed, 1);
  return RL_OK;
}

/* A call that changes its inputs cannot be repeated, so it is timed over several. */
static int32_t hold_trial(gpu_call *own) {
  const int is_on_blanks = is_blank(own->place);
  int32_t code;
  do code = run_on_both(own, is_on_blanks);
  while (code == RL_OK && !own->recording->is_fast && !own->writes_inputs);
  return code;
}
