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

static void keep_least(int64_t *least, int64_t taken) {
  if (!*least || taken < *least) *least = taken;
}

static int agree_on_all(gpu_call *own, const gpu_value *exposed) {
  for (int32_t n = 0; n < count_tensors(own->signature); n++)
    if (is_written(own->signature, n) &&
        !agrees(&own->region->payload, exposed[n], data_at_end(own, n),
                n >= own->signature->inputs.count))
      return 0;
  return !read_status(own, exposed);
}

/* What a trial knows of its inputs, from before the steps could change them. */
typedef struct evidence {
  int32_t is_blank;
  uint64_t checksum;
} evidence;

/* Blank inputs neither clear a GPU for good, nor count against it. */
static void judge_rightness(gpu_call *own, int is_agreed, evidence inputs) {
  recording *const recorded = own->recording;
  if (inputs.is_blank) {
    recorded->is_right_on_blanks = is_agreed;
  } else if (is_agreed) {
    if (!recorded->is_right)
      remember(&own->attempt, own->region, recorded->rightness_key, (verdict){1});
    recorded->is_right = 1;
  } else if (++recorded->doubts >= (own->region->payload.has_ties ? MOST_DOUBTS : 1)) {
    const int32_t strikes = recall(&own->attempt, own->region, recorded->rightness_key).strikes + 1;
    remember(&own->attempt, own->region, recorded->rightness_key,
             (verdict){0, strikes, inputs.checksum});
    find_wrong(&own->attempt);
  }
}

static void judge_speed(gpu_call *own) {
  recording *const recorded = own->recording;
  if (recorded->is_fast || ++recorded->rounds < TIMED_ROUNDS) return;
  recorded->is_fast = recorded->gpu_nanoseconds < recorded->cpu_nanoseconds;
  remember(&own->attempt, own->region, recorded->speed_key,
           (verdict){recorded->is_fast, !recorded->is_fast});
  if (!recorded->is_fast) find_slower(&own->attempt);
}

/* The steps run in place, so their answer stands unless the GPU's, which agrees, replaces it.
 * A cap that leaves room for the GPU alone is kept, and then the GPU goes untried. */
static int32_t run_on_both(gpu_call *own, evidence inputs) {
  recording *const recorded = own->recording;
  const int64_t began = rl_nanoseconds();
  if (!play(own)) return RL_DECLINED;
  const int64_t playing = rl_nanoseconds() - began;
  const gpu_value *const exposed = expose_results(own);
  if (!exposed) return RL_DECLINED;
  int64_t start = rl_nanoseconds();
  if (run_steps_aside(own->place)) {
    keep_least(&recorded->cpu_nanoseconds, rl_nanoseconds() - start);
    const int is_agreed = agree_on_all(own, exposed);
    judge_rightness(own, is_agreed, inputs);
    if (!is_agreed) return RL_RAN_STEPS;
  } else if (own->model->outcome.status == RUSHLIGHT_OUT_OF_MEMORY) {
    own->model->outcome = (outcome){0};
    recorded->is_right = recorded->is_fast = 1;
  } else {
    return RL_MALFORMED; /* and the steps have said why */
  }
  start = rl_nanoseconds();
  deliver(own, exposed, 0);
  keep_least(&recorded->gpu_nanoseconds, playing + rl_nanoseconds() - start);
  deliver(own, exposed, 1);
  judge_speed(own);
  return read_status(own, exposed);
}

static void give_back_steps_memory(workplace *place, int64_t taken_before) {
  for (holding *each = place->model->holdings; each; each = each->next)
    if (each->owner == place || each == &place->frame.holding) let_go(place->model, each);
  place->model->taken = taken_before;
}

/* A call that changes its inputs cannot be repeated, so it is timed over several. */
static int32_t hold_trial(gpu_call *own) {
  const evidence inputs = {is_blank(own->place), checksum_of_inputs(own->place)};
  const int64_t taken = own->model->taken;
  int32_t code;
  do code = run_on_both(own, inputs);
  while (code == RL_OK && is_going(&own->attempt) && !own->recording->is_fast &&
         !own->writes_inputs);
  if (is_gpus_answer(code)) give_back_steps_memory(own->place, taken);
  return code;
}
