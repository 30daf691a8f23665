/* Rebuilds some nodes as an XNNPACK subgraph. Its first refusal is sticky. */

/* What one of XNNPACK's runtimes runs: a whole graph, or for a profile, one node. */
typedef struct xnn_piece {
  LIST(const xnn_node) nodes;
  rl_indices ends; /* the inputs, and then the outputs */
  int32_t input_count, is_set_up;
  void *runtime;
  xnn_binding *bindings; /* of the ends, where it was last set up */
} xnn_piece;

typedef struct xnn_builder {
  const xnn_library *library;
  const xnn_graph *graph;
  const xnn_shape *shapes;
  xnn_memory kept;     /* for what a runtime reads in place */
  xnn_memory unpacked; /* for filters and biases, which it packs and then does not need */
  uint32_t *ids;       /* by value */
  void *subgraph;
  int is_refused;
} xnn_builder;

static int is_building(const xnn_builder *own) {
  return !own->is_refused && !own->kept.outcome->status;
}

typedef struct xnn_dimensions {
  size_t of[RL_XNN_MOST_RANK];
} xnn_dimensions;

static xnn_dimensions dimensions_of(const xnn_shape *shape) {
  xnn_dimensions sizes;
  for (int32_t axis = 0; axis < RL_XNN_MOST_RANK; axis++)
    sizes.of[axis] = (size_t)shape->sizes[axis];
  return sizes;
}

static void define_value(xnn_builder *own, int64_t index, const xnn_shape *shape, const void *data,
                         uint32_t external, uint32_t flags) {
  const xnn_value *const value = &own->graph->values.at[index];
  const xnn_dimensions sizes = dimensions_of(shape);
  const size_t rank = (size_t)shape->rank;
  if (!is_building(own)) return;
  own->is_refused =
      value->scale ? own->library->xnn_define_quantized_tensor_value(
                         own->subgraph, XNN_INT8, value->zero_point + INT8_MIN, value->scale, rank,
                         sizes.of, data, external, flags, &own->ids[index])
                   : own->library->xnn_define_tensor_value(own->subgraph, XNN_FP32, rank, sizes.of,
                                                           data, external, flags, &own->ids[index]);
}

static void define_channelwise(xnn_builder *own, int64_t index, int type, const float *scales,
                               const xnn_shape *shape, const void *data) {
  if (is_building(own))
    own->is_refused = own->library->xnn_define_channelwise_quantized_tensor_value(
        own->subgraph, type, scales, (size_t)shape->rank, 0, dimensions_of(shape).of, data,
        XNN_NO_ID, 0, &own->ids[index]);
}

/* The file has a filter, its scales and a bias of floats. XNNPACK adds integers to its sums. */
static void define_integer_weights(xnn_builder *own, const xnn_node *node) {
  const int64_t *const inputs = node->inputs.at;
  const xnn_value *const values = own->graph->values.at;
  xnn_shape shape;
  const void *const filter = copy_filter(own->unpacked, node, &values[inputs[1]], &shape);
  const uint32_t *const scales = copy_weight(own->kept, &values[inputs[2]], NULL);
  uint32_t *const bias = copy_weight(own->unpacked, &values[inputs[3]], NULL);
  float *const units = padded_words(own->kept, shape.sizes[0]);
  for (int64_t n = 0; n < shape.sizes[0] && is_building(own); n++) {
    units[n] = as_float(scales[n]) * values[inputs[0]].scale;
    const double offset = __builtin_rint(as_float(bias[n]) / (double)units[n]);
    if (!(own->is_refused = !(__builtin_fabs(offset) < 1 << 30)))
      bias[n] = (uint32_t)(int32_t)offset;
  }
  define_channelwise(own, inputs[1], XNN_CHANNELWISE_INT8, (const float *)scales, &shape, filter);
  define_channelwise(own, inputs[3], XNN_CHANNELWISE_INT32, units, &own->shapes[inputs[3]], bias);
}

static void define_weights(xnn_builder *own, const xnn_node *node) {
  if (node->inputs.count == XNN_MOST_INPUTS) return define_integer_weights(own, node);
  const xnn_memory memory = is_kind_of(node, RL_XNN_LAYERS) ? own->unpacked : own->kept;
  for (int32_t n = 0; n < node->inputs.count; n++) {
    const xnn_value *const value = &own->graph->values.at[node->inputs.at[n]];
    xnn_shape shape = value->shape;
    if (!value->weight) continue;
    const void *const data = n == 1 && is_kind_of(node, RL_XNN_CONVOLUTIONS)
                                 ? copy_filter(memory, node, value, &shape)
                                 : copy_weight(memory, value, NULL);
    define_value(own, node->inputs.at[n], &shape, data, XNN_NO_ID, 0);
  }
}

/* Every node's function takes the subgraph first, and its result and flags last. */
#define XNN_DEFINE(types, ...)                                                               \
  ((int (*)(void *, XNN_UNWRAP types, uint32_t, uint32_t))own->library->define[node->kind])( \
      own->subgraph, __VA_ARGS__, own->ids[node->output], flags)
#define XNN_UNWRAP(...) __VA_ARGS__
#define XNN_PAIR uint32_t, uint32_t
#define XNN_BOTH(pair) (pair)[0], (pair)[1]
#define XNN_WINDOW XNN_PAIR, XNN_PAIR, XNN_PAIR, XNN_PAIR /* padding, kernel and stride */
#define XNN_LAYER float, float, uint32_t, uint32_t, uint32_t
#define XNN_CLOCKWISE node->before[0], node->after[1], node->after[0], node->before[1]

static int call_definer(const xnn_builder *own, const xnn_node *node) {
  const int64_t *const inputs = node->inputs.at, count = node->inputs.count;
  const uint32_t x = own->ids[inputs[0]], y = own->ids[inputs[count > 1]];
  const uint32_t bias = count > 2 ? own->ids[inputs[count - 1]] : XNN_NO_ID, groups = node->groups;
  const uint32_t flags =
      node->kind == RL_XNN_RESIZE && node->aligns_corners ? XNN_ALIGN_CORNERS : 0;
  const float low = node->low, high = node->high;
  const xnn_dimensions result = dimensions_of(&own->shapes[node->output]);
  const int64_t *const filter = own->shapes[inputs[count > 1]].sizes;
  const uint32_t kernel[] = {(uint32_t)filter[2], (uint32_t)filter[3]};
  const size_t taken = (size_t)own->shapes[inputs[0]].sizes[3] / groups,
               given = result.of[3] / groups;
  xnn_dimensions before, after;
  if (is_kind_of(node, RL_XNN_ARITHMETIC))
    return XNN_DEFINE((float, float, XNN_PAIR), low, high, x, y);
  switch (node->kind) {
    case RL_XNN_CONVOLUTION: /* XNNPACK chooses its depthwise kernels by itself, from the groups */
      return XNN_DEFINE((XNN_WINDOW, XNN_PAIR, uint32_t, size_t, size_t, XNN_LAYER), XNN_CLOCKWISE,
                        XNN_BOTH(kernel), XNN_BOTH(node->stride), XNN_BOTH(node->dilation), groups,
                        taken, given, low, high, x, y, bias);
    case RL_XNN_TRANSPOSED_CONVOLUTION:
      return XNN_DEFINE((XNN_WINDOW, XNN_PAIR, XNN_PAIR, uint32_t, size_t, size_t, XNN_LAYER),
                        XNN_CLOCKWISE, XNN_BOTH(node->output_padding), XNN_BOTH(kernel),
                        XNN_BOTH(node->stride), XNN_BOTH(node->dilation), groups, taken, given, low,
                        high, x, y, bias);
    case RL_XNN_FULLY_CONNECTED: return XNN_DEFINE((XNN_LAYER), low, high, x, y, bias);
    case RL_XNN_MAX_POOL:
      return XNN_DEFINE((XNN_WINDOW, XNN_PAIR, float, float, uint32_t), XNN_CLOCKWISE,
                        XNN_BOTH(node->kernel), XNN_BOTH(node->stride), XNN_BOTH(node->dilation),
                        low, high, x);
    case RL_XNN_AVERAGE_POOL:
      return XNN_DEFINE((XNN_WINDOW, float, float, uint32_t), XNN_CLOCKWISE, XNN_BOTH(node->kernel),
                        XNN_BOTH(node->stride), low, high, x);
    case RL_XNN_GLOBAL_AVERAGE_POOL:
    case RL_XNN_CLAMP: return XNN_DEFINE((float, float, uint32_t), low, high, x);
    case RL_XNN_RESIZE: return XNN_DEFINE((size_t, size_t, uint32_t), XNN_BOTH(result.of + 1), x);
    case RL_XNN_RESHAPE:
      return XNN_DEFINE((size_t, const size_t *, uint32_t), (size_t)own->shapes[node->output].rank,
                        result.of, x);
    case RL_XNN_PAD:
      for (int32_t axis = 0; axis < RL_XNN_MOST_RANK; axis++)
        before.of[axis] = node->before[axis], after.of[axis] = node->after[axis];
      return XNN_DEFINE((const size_t *, const size_t *, float, uint32_t), before.of, after.of,
                        node->scalar, x);
    case RL_XNN_ELU:
    case RL_XNN_LEAKY_RELU: return XNN_DEFINE((float, uint32_t), node->scalar, x);
    default: return count == 2 ? XNN_DEFINE((XNN_PAIR), x, y) : XNN_DEFINE((uint32_t), x);
  }
}

/* The caller deletes `own->subgraph`, if there is one. */
static int build_subgraph(xnn_builder *own, const xnn_piece *piece) {
  own->subgraph = NULL;
  own->is_refused =
      own->library->xnn_create_subgraph((uint32_t)piece->ends.count, 0, &own->subgraph);
  EACH (node, piece->nodes) own->ids[node->output] = XNN_NO_ID;
  for (int32_t n = 0; n < piece->ends.count; n++)
    define_value(own, piece->ends.at[n], &own->shapes[piece->ends.at[n]], NULL, (uint32_t)n,
                 n < piece->input_count ? XNN_IS_INPUT : XNN_IS_OUTPUT);
  EACH (node, piece->nodes) {
    if (is_building(own)) define_weights(own, node);
    if (own->ids[node->output] == XNN_NO_ID)
      define_value(own, node->output, &own->shapes[node->output], NULL, XNN_NO_ID, 0);
    if (is_building(own)) own->is_refused = call_definer(own, node);
  }
  return is_building(own);
}
