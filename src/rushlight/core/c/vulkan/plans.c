/* Reads vulkan.fbs's tables, checks their indices, and takes the first plan that the device can
 * run. What the shaders do with their bindings is on trust, as machine code is. */

typedef struct planned_value {
  int32_t place, is_half;
  int64_t index, offset, width;
  const rl_term *size;
} planned_value;

typedef struct planned_group {
  int32_t access;
  rl_indices values;
} planned_group;

typedef struct gpu_dispatch {
  int64_t shader;
  LIST(planned_group) groups;
  rl_indices gathered;
  int32_t tiling, is_divisible;
  int32_t binding_count;
  rl_terms extents;
  const rl_term *label, *flops;
} gpu_dispatch;

typedef struct gpu_plan {
  LIST(planned_value) values;
  LIST(gpu_dispatch) dispatches;
  rl_indices inputs, outputs;
  int64_t status;
} gpu_plan;

typedef struct gpu_payload {
  LIST(rl_span) shaders;
  LIST(gpu_plan) plans;
  rl_terms magnitudes, trips;
  float tolerance;
  int32_t has_ties;
} gpu_payload;

static void read_planned_value(loading *load, table own, planned_value *value) {
  *value = (planned_value){
      .place = byte_of(load, own, RL_GPU_VALUE_PLACE),
      .index = uint_of(load, own, RL_GPU_VALUE_INDEX),
      .size = term_of(load, own, RL_GPU_VALUE_SIZE, SIZES),
      .offset = field_or(load, own, RL_GPU_VALUE_OFFSET, 8, 0),
      .width = uint_of(load, own, RL_GPU_VALUE_WIDTH),
      .is_half = byte_of(load, own, RL_GPU_VALUE_IS_HALF) != 0,
  };
}

static void read_group(loading *load, table own, planned_group *group) {
  group->access = byte_of(load, own, RL_GPU_ARG_GROUP_ACCESS);
  group->values = indices_of(load, own, RL_GPU_ARG_GROUP_VALUES);
}

static void read_dispatch(loading *load, table own, gpu_dispatch *dispatch) {
  dispatch->shader = uint_of(load, own, RL_GPU_DISPATCH_SHADER);
  READ_TABLES(load, dispatch->groups, own, RL_GPU_DISPATCH_ARGS, read_group);
  dispatch->gathered = indices_of(load, own, RL_GPU_DISPATCH_GATHERED);
  dispatch->tiling = byte_of(load, own, RL_GPU_DISPATCH_TILING);
  dispatch->extents = terms_of(load, own, RL_GPU_DISPATCH_EXTENTS, SIZES);
  dispatch->label = text_of(load, own, RL_GPU_DISPATCH_LABEL);
  dispatch->flops = term_of(load, own, RL_GPU_DISPATCH_FLOPS, SIZES);
  dispatch->is_divisible = byte_of(load, own, RL_GPU_DISPATCH_IS_DIVISIBLE) != 0;
  dispatch->binding_count = dispatch->gathered.count > 0;
  EACH (group, dispatch->groups) dispatch->binding_count += group->values.count;
}

static void read_gpu_plan(loading *load, table own, gpu_plan *plan) {
  READ_TABLES(load, plan->values, own, RL_GPU_PLAN_VALUES, read_planned_value);
  READ_TABLES(load, plan->dispatches, own, RL_GPU_PLAN_DISPATCHES, read_dispatch);
  plan->inputs = indices_of(load, own, RL_GPU_PLAN_INPUTS);
  plan->outputs = indices_of(load, own, RL_GPU_PLAN_OUTPUTS);
  plan->status = field_or(load, own, RL_GPU_PLAN_STATUS, 4, ABSENT);
}

static void read_shader(loading *load, table own, rl_span *code) {
  *code = bytes_of_field(load, own, RL_GPU_SHADER_SPIRV);
  if (code->bytes % WORD_BYTES || code->bytes < 20 || little_endian(code->data, 4) != 0x07230203)
    damaged(load, "a shader is not SPIR-V");
}

/* Checks, which give null or the problem */

static int is_in(const gpu_plan *plan, int64_t value, int32_t places) {
  return is_below(value, plan->values.count) && places >> plan->values.at[value].place & 1;
}

static int are_in(const gpu_plan *plan, rl_indices values, int32_t places) {
  EACH (value, values)
    if (!is_in(plan, *value, places)) return 0;
  return 1;
}

enum {
  IN_TENSORS = 1 << RL_GPU_ARENA | 1 << RL_GPU_STATE,
  IN_BUFFERS = IN_TENSORS | 1 << RL_GPU_WEIGHT,
  ANYWHERE = IN_BUFFERS | 1 << RL_GPU_IMAGE | 1 << RL_GPU_SIZES,
};

static const char *check_planned_value(const loading *load, const rl_handle *handle,
                                       const gpu_plan *plan, const planned_value *own) {
  switch (own->place) {
    case RL_GPU_SIZES: return NULL;
    case RL_GPU_IMAGE:
      if (!own->width) return "an image has no width";
      __attribute__((fallthrough));
    case RL_GPU_ARENA: return own->index < RL_MOST_COUNT ? NULL : "a slot does not exist";
    case RL_GPU_STATE:
      return own->index < plan->inputs.count && plan->inputs.at[own->index] == own - plan->values.at
                 ? NULL
                 : "a state is not its input";
    case RL_GPU_WEIGHT: {
      const int64_t held =
          own->index < handle->parameters.count
              ? load->program->weights.at[handle->parameters.at[own->index]].buffer.bytes
              : -1;
      return own->size->kind == RL_TERM_SIGNED && is_between(own->size->value, 0, RL_MOST_BYTES) &&
                     is_between(own->offset, 0, held)
                 ? NULL
                 : "a weight does not exist";
    }
    default: return "a value is in no known place";
  }
}

static const char *check_dispatch(const gpu_payload *payload, const gpu_plan *plan,
                                  const gpu_dispatch *own) {
  if (own->shader >= payload->shaders.count) return "a shader does not exist";
  if (own->tiling > RL_GPU_COOPERATIVE ||
      own->extents.count != (own->tiling == RL_GPU_FIXED ? 1 : PRODUCT_EXTENTS))
    return "an extent is missing";
  EACH (group, own->groups)
    if (!are_in(plan, group->values, ANYWHERE)) return "a value does not exist";
  return are_in(plan, own->gathered, IN_BUFFERS) && own->gathered.count <= RL_GPU_MOST_GATHERED
             ? NULL
             : "a value cannot be gathered";
}

static const char *check_gpu_plan(const loading *load, const rl_handle *handle,
                                  const gpu_payload *payload, const gpu_plan *own) {
  const rl_signature *const signature = &handle->signature;
  const char *problem = NULL;
  EACH (value, own->values)
    if ((problem = check_planned_value(load, handle, own, value))) return problem;
  EACH (dispatch, own->dispatches)
    if ((problem = check_dispatch(payload, own, dispatch))) return problem;
  return own->inputs.count == signature->inputs.count && are_in(own, own->inputs, IN_TENSORS) &&
                 own->outputs.count == signature->outputs.count &&
                 are_in(own, own->outputs, IN_TENSORS) && !signature->discovered.count &&
                 !handle->objects.count &&
                 (own->status == ABSENT || is_in(own, own->status, 1 << RL_GPU_ARENA))
             ? NULL
             : "it does not fit its handle";
}

/* Says whether it was read. If not, the load has failed or `reason` says why. */
static int read_gpu_payload(loading *load, const rl_handle *handle, gpu_payload *own,
                            phrase *reason) {
  const table root =
      open_payload(load, handle, "Vulkan plan", RL_GPU_IDENTIFIER, RL_GPU_VERSION, reason);
  if (!root.at) return 0;
  READ_TABLES(load, own->shaders, root, RL_GPU_PAYLOAD_SHADERS, read_shader);
  READ_TABLES(load, own->plans, root, RL_GPU_PAYLOAD_PLANS, read_gpu_plan);
  own->magnitudes = terms_of(load, root, RL_GPU_PAYLOAD_MAGNITUDES, SIZES);
  own->trips = terms_of(load, root, RL_GPU_PAYLOAD_TRIPS, SIZES);
  own->tolerance = as_float(
      field_or(load, root, RL_GPU_PAYLOAD_TOLERANCE, 4, bits_of_float(RL_GPU_LOOSEST_TOLERANCE)));
  own->has_ties = field_or(load, root, RL_GPU_PAYLOAD_HAS_TIES, 1, 1) != 0;
  if (!own->plans.count) damaged(load, "it has no plan");
  EACH (plan, own->plans) {
    const char *const problem = is_well(load) ? check_gpu_plan(load, handle, own, plan) : NULL;
    if (problem) damaged(load, "%s", problem);
  }
  return is_well(load);
}

/* Whether a device can run it: null, or what it lacks. */

static int64_t image_height(const planned_value *own, int64_t bytes) {
  return divide_up(bytes, own->width * (own->is_half ? 8 : 16));
}

static int64_t in_quads(int64_t bytes) {
  return divide_up(rl_max(bytes, 1), RL_GPU_QUAD_BYTES) * RL_GPU_QUAD_BYTES;
}

/* What a value of this size takes of a binding. */
static int64_t bound_bytes(const planned_value *own, int64_t size) {
  return in_quads(rl_min(size, RL_MOST_BYTES)) +
         (own->place == RL_GPU_WEIGHT ? RL_GPU_WEIGHT_SLACK : 0);
}

static const char *why_too_large(const planned_value *own, int64_t bytes,
                                 const rl_gpu_limits *limits) {
  if (own->place == RL_GPU_IMAGE)
    return rl_max(own->width, image_height(own, bytes)) > limits->image_side
               ? "an image is larger than it can make"
               : NULL;
  return bytes > limits->binding_bytes ? "a tensor is larger than it can bind" : NULL;
}

static const char *why_unfit(const gpu_plan *plan, const rl_gpu_limits *limits) {
  const char *problem = NULL;
  EACH (dispatch, plan->dispatches) {
    int64_t buffers = dispatch->gathered.count > 0, images = 0;
    EACH (group, dispatch->groups)
      EACH (value, group->values) {
        buffers += is_in(plan, *value, IN_BUFFERS);
        images += is_in(plan, *value, 1 << RL_GPU_IMAGE);
      }
    if (buffers > limits->storage_buffers || images > limits->storage_images ||
        dispatch->binding_count > rl_min(buffers + images + 1, RL_GPU_MOST_BINDINGS))
      return "it binds too few buffers or images to a shader";
    if (dispatch->tiling == RL_GPU_COOPERATIVE && !limits->matrix_side)
      return "it has no cooperative matrices";
  }
  EACH (value, plan->values)
    if (value->size->kind == RL_TERM_SIGNED &&
        (problem = why_too_large(value, bound_bytes(value, value->size->value), limits)))
      break;
  return problem;
}
