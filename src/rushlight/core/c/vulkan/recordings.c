/* Makes a plan into a compute graph, with memory of its own, for sizes up to some capacities.
 * Shaders read the call's own sizes from a uniform buffer, so one recording serves many calls. */

enum {
  STATUS_BYTES = RL_GPU_STATUS_WORDS * WORD_BYTES,
  SOFTWARE_TRIPS = 50000, /* Mesa's driver silently leaves a shader's loops after 65,535 in all */
};

/* Stands for the mirror of a tensor that a host passes between models. */
static const mirror PASSING;

typedef struct recording {
  chain *memory; /* of itself and its key */
  struct recording *next;
  int64_t *capacities;  /* of the region's varying sizes */
  const mirror **homes; /* by tensor: a state's mirror, &PASSING, or null for the host's memory */
  outcome refusal;      /* if it has one, it has none of the rest */

  estate estate;
  gpu_value *ends; /* where each tensor is put or found, and then the status */
  gpu_value sizes;
  compute_graph graph;
  replay plain, timed;

  uint64_t rightness_key, speed_key;
  int32_t is_right, is_right_on_blanks, is_fast;
  int32_t doubts, rounds, refused_calls;
  int64_t gpu_nanoseconds, cpu_nanoseconds;
} recording;

/* Sizes. With no scope, only those that are constant have values. */

static int64_t size_in(scope *names, const rl_term *size) {
  if (size->kind == RL_TERM_SIGNED) return size->value;
  const evaluation found = names ? evaluate(names, size) : (evaluation){.flaws = IS_UNKNOWN};
  return found.flaws ? INT64_MAX : found.value;
}

/* The next power of two, or of a finer series where that would waste much memory. */
static int64_t capacity_for(scope *names, const rl_term *size) {
  const int64_t now = rl_max(rl_min(size_in(names, size), RL_MOST_BYTES), 0);
  if (size->kind == RL_TERM_SIGNED || now <= 1) return now;
  const int64_t step =
      INT64_C(1) << (64 - __builtin_clzll((uint64_t)now - 1) - 3 * (now > 1 << 24));
  return divide_up(now, step) * step;
}

static const char *why_beyond_shaders(const gpu_region *region, scope *names) {
  EACH (size, region->payload.magnitudes)
    if (size_in(names, *size) > INT32_MAX) return "a size does not fit 32 bits";
  EACH (size, region->payload.trips)
    if (is_software(region->gpu) && size_in(names, *size) > SOFTWARE_TRIPS)
      return "a shader's loops are too long for a software driver";
  return NULL;
}

SELDOM static int cannot_run(const attempt *own, const char *problem) {
  return fail(own->outcome, GPU_UNSUITED, "%s cannot run it: %s.", own->gpu->facts.name, problem);
}

/* How a dispatch is to run. */
typedef struct launch {
  rl_tile tile;
  int64_t workgroups, work;
  int32_t is_sliced;
} launch;

static int64_t bytes_used_by(const gpu_plan *plan, const gpu_dispatch *dispatch, scope *names,
                             int64_t (*measure_size)(scope *, const rl_term *)) {
  int64_t bytes = 0;
  for (int32_t n = 0; n <= dispatch->groups.count; n++) {
    const rl_indices used =
        n < dispatch->groups.count ? dispatch->groups.at[n].values : dispatch->gathered;
    EACH (value, used)
      bytes += rl_max(rl_min(measure_size(names, plan->values.at[*value].size), RL_MOST_BYTES), 0);
  }
  return bytes;
}

static launch plan_launch(const gpu_region *region, const gpu_dispatch *dispatch, scope *names) {
  const rl_gpu_limits *const limits = &region->gpu->facts.limits;
  int64_t extents[PRODUCT_EXTENTS] = {0};
  for (int32_t n = 0; n < dispatch->extents.count; n++)
    extents[n] = rl_min(capacity_for(names, dispatch->extents.at[n]), INT32_MAX);
  launch own = {.workgroups = extents[0]};
  if (dispatch->tiling != RL_GPU_FIXED) {
    own.tile = rl_choose_tile(dispatch->tiling, limits, extents);
    own.workgroups = workgroups_of(own.tile, extents);
  }
  own.workgroups = dispatch->groups.count ? rl_min(own.workgroups, limits->workgroups) : 0;
  own.work = capacity_for(names, dispatch->flops) +
             WORK_A_BYTE * bytes_used_by(region->plan, dispatch, names, capacity_for);
  own.is_sliced = dispatch->is_divisible && count_slices(region->gpu, own.work, own.workgroups) > 1;
  return own;
}

/* Making one */

typedef struct layout {
  attempt attempt;
  gpu_region *region;
  const rl_signature *signature;
  scope *names;
  recording *made;
  gpu_value *values; /* by their numbers in the plan */
  gpu_value scratch; /* for what is gathered */
} layout;

/* One of the arena's. A state that is in the host's memory gets one too, before the others. */
static int64_t slot_of(const layout *own, const planned_value *value) {
  if (value->place == RL_GPU_ARENA) return own->signature->inputs.count + value->index;
  const mirror *const home = value->place == RL_GPU_STATE ? own->made->homes[value->index] : NULL;
  return value->place == RL_GPU_STATE && !(home && home->is_state) ? value->index : ABSENT;
}

/* Equal images with one index are one. */
static gpu_value find_image(layout *own, int32_t number) {
  const planned_value *const planned = own->region->plan->values.at, *const value =
                                                                         planned + number;
  const int64_t height = image_height(value, own->values[number].bytes);
  for (int32_t n = 0; n < number; n++)
    if (planned[n].place == RL_GPU_IMAGE && planned[n].index == value->index &&
        planned[n].width == value->width && planned[n].is_half == value->is_half &&
        image_height(&planned[n], own->values[n].bytes) == height)
      return part_of(own->values[n], 0, own->values[number].bytes);
  compute_graph *const graph = &own->made->graph;
  const gpu_resource *const image = new_image(&own->attempt, value->width, height, value->is_half);
  return (gpu_value){graph->images.at[graph->images.count++] = image, 0, own->values[number].bytes};
}

static const gpu_value *make_slots(layout *own) {
  const gpu_plan *const plan = own->region->plan;
  int64_t count = 0;
  EACH (value, plan->values) count = rl_max(count, slot_of(own, value) + 1);
  gpu_value *const slots = gpu_array(&own->attempt, count, sizeof *slots);
  for (int32_t n = 0; n < plan->values.count && is_going(&own->attempt); n++) {
    const planned_value *const value = &plan->values.at[n];
    const int64_t bytes = bound_bytes(value, capacity_for(own->names, value->size));
    const int64_t number = slot_of(own, value);
    const char *const problem = why_too_large(value, bytes, &own->attempt.gpu->facts.limits);
    if (problem) cannot_run(&own->attempt, problem);
    if (number != ABSENT) slots[number].bytes = rl_max(slots[number].bytes, bytes);
    own->values[n].bytes = bytes;
  }
  return house_values(&own->attempt, slots, count, for_tensors(own->attempt.gpu)) ? slots : NULL;
}

static int place_values(layout *own) {
  const gpu_plan *const plan = own->region->plan;
  recording *const made = own->made;
  own->values = gpu_array(&own->attempt, plan->values.count, sizeof *own->values);
  made->graph.images.at = gpu_array(&own->attempt, plan->values.count, sizeof(gpu_resource *));
  const gpu_value *const slots = make_slots(own);
  for (int32_t n = 0; n < plan->values.count && slots && is_going(&own->attempt); n++) {
    const planned_value *const value = &plan->values.at[n];
    if (value->place == RL_GPU_SIZES && !made->sizes.resource)
      made->sizes =
          new_buffer(&own->attempt, in_quads((int64_t)WORD_BYTES * own->signature->symbols.count),
                     FOR_UNIFORMS);
    own->values[n] = slot_of(own, value) != ABSENT
                         ? part_of(slots[slot_of(own, value)], 0, own->values[n].bytes)
                     : value->place == RL_GPU_STATE  ? made->homes[value->index]->resident->value
                     : value->place == RL_GPU_WEIGHT ? own->region->weights[n]
                     : value->place == RL_GPU_SIZES  ? made->sizes
                                                     : find_image(own, n);
  }
  return is_going(&own->attempt);
}

static int make_scratch(layout *own) {
  int64_t most = 0;
  EACH (dispatch, own->region->plan->dispatches) {
    int64_t bytes = 0;
    EACH (value, dispatch->gathered) bytes += own->values[*value].bytes;
    most = rl_max(most, bytes);
  }
  if (most > own->attempt.gpu->facts.limits.binding_bytes)
    return cannot_run(&own->attempt, "the tensors of one shader are larger than it can bind");
  if (most) own->scratch = new_buffer(&own->attempt, most, FOR_DEVICE_ALONE);
  return is_going(&own->attempt);
}

static void add_dispatch(layout *own, const gpu_dispatch *dispatch) {
  const launch chosen = plan_launch(own->region, dispatch, own->names);
  compute_graph *const graph = &own->made->graph;
  int64_t gathered_bytes = 0;
  if (!chosen.workgroups) return;
  int32_t *const starts = gpu_array(&own->attempt, dispatch->gathered.count, sizeof *starts);
  for (int32_t n = 0; starts && n < dispatch->gathered.count; n++) {
    const gpu_value from = own->values[dispatch->gathered.at[n]];
    add_copy(&own->attempt, graph, from, part_of(own->scratch, gathered_bytes, from.bytes));
    starts[n] = (int32_t)(gathered_bytes / RL_GPU_QUAD_BYTES);
    gathered_bytes += from.bytes;
  }
  const gpu_pipeline *const pipeline =
      find_pipeline(&own->attempt, own->region, dispatch, chosen.tile, chosen.is_sliced);
  execute_node *const node = add_node(&own->attempt, graph, dispatch->binding_count);
  if (!node) return;
  gpu_argument *next = node->arguments.at;
  EACH (group, dispatch->groups)
    EACH (value, group->values)
      *next++ = (gpu_argument){own->values[*value], group->access,
                               descriptor_type_of(&own->region->plan->values.at[*value])};
  if (dispatch->gathered.count)
    *next = (gpu_argument){part_of(own->scratch, 0, gathered_bytes), RL_GPU_READ,
                           VK_DESCRIPTOR_TYPE_STORAGE_BUFFER};
  *node = (execute_node){pipeline,          node->arguments, {starts, dispatch->gathered.count},
                         chosen.workgroups, chosen.work,     dispatch};
  graph->dispatch_count++;
}

/* A region's ends are its inputs, its outputs, and then its status if it has one. */

static int32_t count_ends(const gpu_plan *plan) {
  return plan->inputs.count + plan->outputs.count + (plan->status != ABSENT);
}

static int64_t value_at_end(const gpu_plan *plan, int32_t n) {
  const int32_t output = n - plan->inputs.count;
  return output < 0                     ? plan->inputs.at[n]
         : output < plan->outputs.count ? plan->outputs.at[output]
                                        : plan->status;
}

static int is_given(const rl_signature *signature, int32_t n) {
  return n < signature->inputs.count || n == count_tensors(signature);
}

static int is_written(const rl_signature *signature, int32_t n) {
  return n >= signature->inputs.count || signature->inputs.at[n].is_mutated;
}

/* An end in the host's memory is staged, unless its own value is mapped. */
static int place_ends(layout *own) {
  const gpu_plan *const plan = own->region->plan;
  gpu_value *const ends = own->made->ends =
      gpu_array(&own->attempt, count_ends(plan), sizeof *ends);
  for (int32_t n = 0; ends && n < count_ends(plan); n++) {
    ends[n] = own->values[value_at_end(plan, n)];
    if (!own->made->homes[n] && !mapping_of(ends[n])) ends[n].resource = NULL;
  }
  return ends && house_values(&own->attempt, ends, count_ends(plan), FOR_STAGING);
}

static void add_staging(layout *own, int is_upward) {
  const gpu_plan *const plan = own->region->plan;
  for (int32_t n = 0; n < count_ends(plan); n++) {
    const gpu_value staged = own->made->ends[n], value = own->values[value_at_end(plan, n)];
    if (staged.resource != value.resource && (is_upward ? is_given : is_written)(own->signature, n))
      add_copy(&own->attempt, &own->made->graph, is_upward ? staged : value,
               is_upward ? value : staged);
  }
}

static int fill_recording(const attempt *given, gpu_region *region, const rl_signature *signature,
                          scope *names, recording *made) {
  layout own = {on_behalf_of(given, &made->estate), region, signature, names, made};
  if (!place_values(&own) || !make_scratch(&own) || !place_ends(&own)) return 0;
  add_staging(&own, 1);
  EACH (dispatch, region->plan->dispatches) add_dispatch(&own, dispatch);
  add_staging(&own, 0);
  save_pipelines(given, region);
  if (is_going(given)) describe_arguments(&own.attempt, &made->graph);
  made->plain = record_graph(&own.attempt, &made->graph, 0);
  return is_going(given);
}
