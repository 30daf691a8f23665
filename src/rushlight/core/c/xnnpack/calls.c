/* One call of a region on XNNPACK, by bytecode or as an object of a kernel or of steps. */

typedef uint32_t xnn_words __attribute__((vector_size(64), aligned(4), may_alias));
typedef uint32_t xnn_word __attribute__((may_alias));

/* Adding 1 to an exponent of all ones carries into the sign. */
#define XNN_CARRY(bits) (((bits) & 0x7f800000) + 0x00800000)

/* XNNPACK clamps nearly every result, which turns NaN into a bound or an infinity. */
static int are_finite(const rl_tensor *tensor, const rl_tensor *end) {
  enum { LANES = sizeof(xnn_words) / sizeof(uint32_t) };
  xnn_words lanes = {0};
  uint32_t seen = 0;
  for (; tensor < end; tensor++) {
    const xnn_word *data = tensor->data;
    int64_t left = bytes_in((const rushlight_tensor *)tensor) / (int64_t)sizeof *data;
    for (; left >= LANES; left -= LANES, data += LANES)
      lanes |= XNN_CARRY(*(const xnn_words *)data);
    while (left-- > 0) seen |= XNN_CARRY(data[left]);
  }
  for (int lane = 0; lane < LANES; lane++) seen |= lanes[lane];
  return !(seen >> 31);
}

/* Null if the seat's calls are to run on their own thread alone. */
static xnn_crew *crew_of_seat(const xnn_object *object, int32_t seat) {
  const rushlight_options *const options = &object->file->binding->options;
  xnn_shared *const shared = object->shared;
  if (options->threads == 1 || is_resting(&shared->account)) return NULL;
  return find_crew(options->pool ? rl_guests_of(options->pool) : &shared->crews, &shared->library,
                   seat, options->threads);
}

/* The first with the fewest callers. A new seat must pack its own weights, if there is room. */
static xnn_seat *take_seat(const xnn_object *object) {
  const allocator *const from = &object->file->allocator;
  const int is_tight = from->budget && lacks_room(from, used_of(from->budget));
  xnn_seat *own = object->seats.at;
  EACH (other, object->seats)
    if (other->callers < own->callers && (other->is_used || !is_tight)) own = other;
  own->callers++;
  rl_acquire(&own->lock);
  own->is_used = 1;
  return own;
}

/* A node is named for the module of its weight, or of the last weight before it. */
SELDOM static void report_xnn_node(rl_context *context, const xnn_graph *graph,
                                   const xnn_node *node, const xnn_shape *shapes, const char **name,
                                   int64_t start) {
  const int64_t end = rl_nanoseconds(), results = count_in(&shapes[node->output]);
  int64_t elements = results, flops = rl_max(2 * depth_of(node, shapes), 1) * results;
  for (int32_t n = node->inputs.count; n--;) {
    const rl_weight *const weight = graph->values.at[node->inputs.at[n]].weight;
    if (weight) *name = weight->name->text;
    elements += count_in(&shapes[node->inputs.at[n]]);
  }
  if (node->kind == RL_XNN_TRANSPOSED_CONVOLUTION)
    flops /= (int64_t)node->stride[0] * node->stride[1];
  const char *const dot = strrchr(*name, '.');
  const int64_t bytes = elements * (graph->values.at[node->output].scale ? 1 : 4);
  phrase label = {0};
  append(&label, "%s%s%.*s", nth_text(RL_XNN_NODE_NAMES, node->kind), dot ? " " : "",
         dot ? (int)(dot - *name) : 0, *name);
  rl_report_timing(context,
                   (rushlight_timing){label.text, "xnnpack", start, end - start, flops, bytes});
}

static int32_t invoke_xnn_runtime(workplace *place, const xnn_object *object, xnn_runtime *own,
                                  const rl_tensor *tensors) {
  const xnn_library *const library = &object->shared->library;
  const xnn_graph *const graph = &object->graph;
  const char *name = "";
  for (int32_t n = 0; n < graph->ends.count; n++) own->data[graph->ends.at[n]] = tensors[n].data;
  EACH (piece, own->pieces) {
    if (!set_up_piece(library, piece, own->data)) return RL_DECLINED;
    const int64_t start = rl_nanoseconds();
    if (library->xnn_invoke_runtime(piece->runtime)) return RL_DECLINED;
    if (own->is_split)
      report_xnn_node(&place->context, graph, piece->nodes.at, own->shapes, &name, start);
    else if (own->crew)
      review_crew(&object->shared->account, own->crew, graph->nodes.count, start);
  }
  return RL_OK;
}

/* The tensors are as an rl_operator's, and XNNPACK may read a little beyond each. The releases of
 * 2022 cannot report on their nodes, so for a profile each node has a runtime of its own. */
static int32_t call_xnnpack(workplace *place, const rl_tensor *tensors, int is_profiled) {
  xnn_object *const object = place->region->delegated;
  const rl_tensor *const outputs = tensors + object->graph.input_count;
  if (!are_finite(tensors, outputs)) return RL_DECLINED;
  xnn_seat *const seat = take_seat(object);
  int32_t code = ready_xnn_runtime(&(xnn_request){
      object, seat, crew_of_seat(object, (int32_t)(seat - object->seats.at)), is_profiled,
      place->context.sizes, &place->model->names, &place->model->outcome});
  if (!code) code = invoke_xnn_runtime(place, object, seat->runtimes, tensors);
  rl_release(&seat->lock);
  seat->callers--;
  return code || are_finite(outputs, tensors + object->graph.ends.count) ? code : RL_DECLINED;
}

/* An rl_operator. Its caller leaves room after each tensor, so nothing is copied. */
static int32_t run_xnnpack_object(void *state, const rl_tensor *tensors) {
  workplace *const place = state;
  const rl_signature *const signature = &place->region->handle->signature;
  for (int32_t n = 0; n < signature->symbols.count; n++)
    place->context.sizes[n] = *(const int64_t *)tensors[count_tensors(signature) + n].data;
  const int32_t code = call_xnnpack(place, tensors, 0);
  if (!code) mark_tier(place->model, RL_XNNPACK);
  return code;
}

static int64_t padded_bytes(const slot *own) {
  return (own->bytes + RL_OVER_READ_BYTES + RL_ALIGNMENT - 1) / RL_ALIGNMENT * RL_ALIGNMENT;
}

/* A region's tensors may be the app's, with nothing after them, so XNNPACK works on copies. */
static int32_t run_xnnpack_region(workplace *place) {
  const rl_signature *const signature = &place->region->handle->signature;
  const int64_t count = count_tensors(signature);
  const int64_t head = (count * (int64_t)sizeof(rl_tensor) / RL_ALIGNMENT + 1) * RL_ALIGNMENT;
  int64_t bytes = head;
  for (int64_t n = 0; n < count; n++) bytes += padded_bytes(place->tensors[n]);
  rl_tensor *const copies = room_in(place->model, &place->arguments, bytes);
  if (!copies) return RL_OUT_OF_MEMORY;
  char *next = (char *)copies + head;
  for (int64_t n = 0; n < count; next += padded_bytes(place->tensors[n++])) {
    const slot *const own = place->tensors[n];
    copies[n] = (rl_tensor){next, own->tensor.shape, own->tensor.rank, RL_FLOAT32};
    if (n < signature->inputs.count) copy_out(own, next, own->layout);
  }
  const int32_t code = call_xnnpack(place, copies, place->context.observe != NULL);
  for (int64_t n = signature->inputs.count; !code && n < count; n++)
    memcpy(place->tensors[n]->tensor.data, copies[n].data, (size_t)place->tensors[n]->bytes);
  return code;
}

/* Two pools would spin on each other's cores, so a kernel runs its own tasks on XNNPACK's. */
static rl_operator lend_xnnpack(workplace *caller, const region *object) {
  const xnn_object *const own = object->delegated;
  xnn_crew *const crew =
      caller->region->tier == RL_NATIVE && own->seats.count == 1 ? crew_of_seat(own, 0) : NULL;
  if (crew) caller->context.pool = crew, caller->context.parallel_for = share_among_crew;
  return run_xnnpack_object;
}
