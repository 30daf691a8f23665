/* Reads xnnpack.fbs, and checks all that does not depend on sizes. XNNPACK checks little. */

enum { XNN_MOST_INPUTS = 4 };

typedef struct xnn_shape {
  int32_t rank;
  int64_t sizes[RL_XNN_MOST_RANK];
} xnn_shape;

typedef struct xnn_value {
  rl_terms sizes;
  int64_t parameter;
  rl_indices axes;
  float scale; /* 0 unless it holds bytes */
  int32_t zero_point;
  const rl_weight *weight;
  xnn_shape shape; /* of a weight */
  int32_t is_defined, is_read, is_given;
} xnn_value;

/* A pair is height, then width. */
typedef struct xnn_node {
  int32_t kind;
  rl_indices inputs;
  int64_t output;
  union {
    uint32_t lists[RL_XNN_SETTINGS_GROUPS][RL_XNN_MOST_RANK];
    struct {
      uint32_t kernel[RL_XNN_MOST_RANK], stride[RL_XNN_MOST_RANK], dilation[RL_XNN_MOST_RANK];
      uint32_t before[RL_XNN_MOST_RANK], after[RL_XNN_MOST_RANK], output_padding[RL_XNN_MOST_RANK];
    };
  };
  int32_t padded_rank;
  uint32_t groups;
  float low, high, scalar;
  int32_t aligns_corners;
} xnn_node;

/* A prepacked layer is a graph of one node, whose shapes follow from its input's. */
typedef struct xnn_graph {
  LIST(xnn_value) values;
  LIST(xnn_node) nodes;
  rl_indices ends; /* the inputs, and then the outputs */
  int32_t input_count, is_layer;
  int32_t states_sizes; /* whether some node is told a size that varies */
} xnn_graph;

static int is_kind_of(const xnn_node *node, uint64_t kinds) {
  return (kinds >> node->kind & 1) != 0;
}

static int insist(loading *load, int holds, const char *problem) {
  return holds ? is_well(load) : damaged(load, "%s", problem);
}

static int64_t count_in(const xnn_shape *shape) {
  int64_t count = 1;
  for (int32_t axis = 0; axis < shape->rank; axis++) count = times(count, shape->sizes[axis]);
  return count;
}

static void read_xnn_value(loading *load, table own, xnn_value *value) {
  value->sizes = terms_of(load, own, RL_XNN_VALUE_SHAPE, SIZES);
  value->parameter = field_or(load, own, RL_XNN_VALUE_WEIGHT, 4, ABSENT);
  value->axes = indices_of(load, own, RL_XNN_VALUE_AXES);
  value->scale = as_float(uint_of(load, own, RL_XNN_VALUE_SCALE));
  value->zero_point = byte_of(load, own, RL_XNN_VALUE_ZERO_POINT);
  insist(load, is_between(value->sizes.count, 1, RL_XNN_MOST_RANK),
         "a value has too few or too many dimensions");
}

static void read_xnn_settings(loading *load, int64_t kind, table own, xnn_node *node) {
  enum { INFINITE = 0x7f800000 };
  if (!insist(load, kind < RL_XNN_KIND_COUNT, "a node is of no known kind")) return;
  node->kind = (int32_t)kind;
  node->padded_rank =
      kind == RL_XNN_PAD ? (int32_t)vector_of(load, own, RL_XNN_SETTINGS_BEFORE, 4).count : 2;
  for (int32_t field = 0; field < RL_XNN_SETTINGS_GROUPS; field++) {
    const vector list = vector_of(load, own, field, 4);
    const int is_padding = field == RL_XNN_SETTINGS_BEFORE || field == RL_XNN_SETTINGS_AFTER;
    insist(load,
           list.count == (is_padding ? node->padded_rank : 2) && list.count <= RL_XNN_MOST_RANK,
           "a setting has the wrong length");
    for (int32_t n = 0; n < list.count && is_well(load); n++) {
      node->lists[field][n] = (uint32_t)uint_in(load, list, n);
      insist(load,
             is_between(node->lists[field][n], field < RL_XNN_SETTINGS_BEFORE, RL_XNN_MOST_SETTING),
             "a setting is out of range");
    }
  }
  node->groups = (uint32_t)field_or(load, own, RL_XNN_SETTINGS_GROUPS, 4, 1);
  node->low = as_float(field_or(load, own, RL_XNN_SETTINGS_LOW, 4, INT32_MIN | INFINITE));
  node->high = as_float(field_or(load, own, RL_XNN_SETTINGS_HIGH, 4, INFINITE));
  node->scalar = as_float(uint_of(load, own, RL_XNN_SETTINGS_SCALAR));
  node->aligns_corners = byte_of(load, own, RL_XNN_SETTINGS_ALIGN_CORNERS);
  insist(load, is_between(node->groups, 1, RL_XNN_MOST_SETTING), "a setting is out of range");
  insist(load, node->low < node->high, "a clamp's range is empty");
}

static void read_xnn_node(loading *load, table own, xnn_node *node) {
  node->inputs = indices_of(load, own, RL_XNN_NODE_INPUTS);
  node->output = uint_of(load, own, RL_XNN_NODE_OUTPUT);
  read_xnn_settings(load, field_or(load, own, RL_XNN_NODE_KIND, 2, 0),
                    table_of(load, own, RL_XNN_NODE_SETTINGS), node);
}

static void read_xnn_graph(loading *load, table own, const rl_handle *handle, xnn_graph *graph) {
  READ_TABLES(load, graph->values, own, RL_XNN_GRAPH_VALUES, read_xnn_value);
  READ_TABLES(load, graph->nodes, own, RL_XNN_GRAPH_NODES, read_xnn_node);
  const vector inputs = vector_of(load, own, RL_XNN_GRAPH_INPUTS, 4);
  const vector outputs = vector_of(load, own, RL_XNN_GRAPH_OUTPUTS, 4);
  graph->input_count = (int32_t)inputs.count;
  NEW_LIST(load, graph->ends, inputs.count + outputs.count);
  for (int32_t n = 0; n < graph->ends.count; n++)
    graph->ends.at[n] =
        n < inputs.count ? uint_in(load, inputs, n) : uint_in(load, outputs, n - inputs.count);
  EACH (value, graph->values) {
    const int is_fixed = value->parameter != ABSENT || !handle->signature.symbols.count;
    EACH (size, value->sizes) {
      insist(load, !is_fixed || (*size)->kind == RL_TERM_SIGNED, "a size cannot be worked out");
      if (is_fixed) value->shape.sizes[value->shape.rank++] = (*size)->value;
      if (!is_well(load)) return;
    }
  }
}

static const rl_weight *parameter_at(loading *load, const rl_handle *handle, int64_t number) {
  return insist(load, number < handle->parameters.count, "a weight does not exist")
             ? &load->program->weights.at[handle->parameters.at[number]]
             : NULL;
}

/* One dimension is the width of an image that has a single row. */
static xnn_shape as_image(const int64_t *sizes, int32_t rank, int32_t height_axis) {
  xnn_shape shape = {0};
  for (int32_t axis = 0; axis < rl_min(rank, RL_XNN_MOST_RANK); axis++) {
    if (rank == 3 && axis == height_axis) shape.sizes[shape.rank++] = 1;
    shape.sizes[shape.rank++] = sizes[axis];
  }
  return shape;
}

/* Its values are its input, its result, its filter and perhaps its bias. */
static void read_xnn_layer(loading *load, table own, const rl_handle *handle, xnn_graph *graph) {
  static const int64_t ends[] = {0, 1}, inputs[] = {0, 2, 3};
  const int32_t weights = handle->parameters.count;
  *graph = (xnn_graph){.ends = {(int64_t *)ends, 2}, .input_count = 1, .is_layer = 1};
  NEW_LIST(load, graph->nodes, 1);
  NEW_LIST(load, graph->values, 2 + weights);
  EACH (node, graph->nodes) {
    *node = (xnn_node){.inputs = {(int64_t *)inputs, 1 + weights}, .output = 1};
    read_xnn_settings(load, field_or(load, own, RL_XNN_LAYER_KIND, 2, 0),
                      table_of(load, own, RL_XNN_LAYER_SETTINGS), node);
    insist(load, is_kind_of(node, RL_XNN_LAYERS) && is_between(weights, 1, 2), "it is no layer");
  }
  for (int32_t n = 0; n < graph->values.count && is_well(load); n++) {
    xnn_value *const value = &graph->values.at[n];
    value->parameter = n < 2 ? ABSENT : n - 2;
    const rl_weight *const weight = n < 2 ? NULL : parameter_at(load, handle, n - 2);
    if (weight) value->shape = as_image(weight->tensor.shape, weight->tensor.rank, 2);
  }
}

/* A filter of bytes has four of its inputs in each word. */
static int check_xnn_weight(loading *load, const rl_handle *handle, xnn_value *value,
                            int is_words) {
  if (!(value->weight = parameter_at(load, handle, value->parameter))) return 0;
  const rushlight_tensor *const stored = &value->weight->tensor;
  xnn_shape shape = value->shape;
  int fits = count_in(&shape) > 0 && stored->rank <= RL_XNN_MOST_RANK;
  if (fits && is_words) shape.sizes[1] = (shape.sizes[1] + 3) / 4;
  fits &= is_words ? stored->dtype == RL_INT32
                   : stored->dtype == RL_FLOAT32 || stored->dtype == RL_FLOAT16;
  const rl_spec permuted = {.shape.count = stored->rank,
                            .order = {value->axes.at, value->axes.count}};
  return insist(load, fits && count_in(&shape) == bytes_in(stored) / size_of(stored->dtype),
                "a weight does not fit its value") &&
         insist(load, !value->axes.count || lists_each_axis(&permuted),
                "a weight's axes do not list its dimensions");
}

static xnn_value *xnn_value_at(loading *load, const xnn_graph *graph, int64_t index) {
  return insist(load, index < graph->values.count, "a value does not exist")
             ? &graph->values.at[index]
             : NULL;
}

static xnn_value *define_once(loading *load, const xnn_graph *graph, int64_t index) {
  xnn_value *const value = xnn_value_at(load, graph, index);
  return value && insist(load, value->parameter == ABSENT && !value->is_defined++,
                         "a value is not defined exactly once")
             ? value
             : NULL;
}

/* `weights` and `bytes` have a bit for each input that is such. */
static int takes_its_inputs(const xnn_node *node, int32_t weights, int32_t bytes, int gives_bytes) {
  const int32_t count = node->inputs.count, all = (1 << count) - 1;
  if (node->kind == RL_XNN_CONVERT) return count == 1 && !weights && bytes != gives_bytes;
  if (gives_bytes && !is_kind_of(node, RL_XNN_ON_BYTES)) return 0;
  if (is_kind_of(node, RL_XNN_LAYERS))
    return bytes == gives_bytes && weights == all - 1 &&
           (bytes ? count == XNN_MOST_INPUTS : is_between(count, 2, 3));
  if (bytes != gives_bytes * all) return 0;
  if (is_kind_of(node, RL_XNN_BINARY)) return count == 2 && weights != all;
  return count == 1 + (node->kind == RL_XNN_BATCH_MATMUL) && !weights;
}

static int check_xnn_node(loading *load, const rl_handle *handle, xnn_graph *graph,
                          const xnn_node *node) {
  int32_t weights = 0, bytes = 0;
  for (int32_t n = 0; n < rl_min(node->inputs.count, XNN_MOST_INPUTS); n++) {
    xnn_value *const value = xnn_value_at(load, graph, node->inputs.at[n]);
    if (!value) return 0;
    const int is_weight = value->parameter != ABSENT;
    insist(load, is_weight ? !value->is_read && !value->scale : value->is_defined,
           "a value is read before it is made, or a weight twice");
    if (is_weight) check_xnn_weight(load, handle, value, bytes && n == 1);
    value->is_read = 1;
    weights |= is_weight << n;
    bytes |= (value->scale != 0) << n;
  }
  const xnn_value *const result = define_once(load, graph, node->output);
  if (!result) return 0;
  if (node->kind == RL_XNN_RESHAPE || node->kind == RL_XNN_RESIZE)
    EACH (size, result->sizes) graph->states_sizes |= (*size)->kind != RL_TERM_SIGNED;
  return (node->inputs.count <= XNN_MOST_INPUTS &&
          takes_its_inputs(node, weights, bytes, result->scale != 0)) ||
         damaged(load, "%s has the wrong inputs", nth_text(RL_XNN_NODE_NAMES, node->kind));
}

static int fits_signature(const xnn_graph *graph, const rl_signature *signature) {
  for (int64_t n = 0; n < count_tensors(signature); n++) {
    const rl_spec *const spec = spec_at(signature, n);
    if (spec->dtype != RL_FLOAT32 || spec->is_scalar || spec->is_mutated) return 0;
  }
  return graph->input_count == signature->inputs.count && graph->nodes.count &&
         graph->ends.count == count_tensors(signature) && !signature->discovered.count;
}

static int check_xnn_graph(loading *load, const rl_handle *handle, xnn_graph *graph) {
  if (!insist(load, fits_signature(graph, &handle->signature), "it does not fit its handle"))
    return 0;
  for (int32_t n = 0; n < graph->input_count; n++) define_once(load, graph, graph->ends.at[n]);
  EACH (node, graph->nodes) check_xnn_node(load, handle, graph, node);
  EACH (index, graph->ends) {
    xnn_value *const value = xnn_value_at(load, graph, *index);
    if (!value) return 0;
    insist(load, value->is_defined && !value->scale && !value->is_given++,
           "an input or an output is a weight, holds bytes or is listed twice");
    value->is_read |= index - graph->ends.at >= graph->input_count;
  }
  EACH (value, graph->values) insist(load, value->is_read, "a value is never read");
  return is_well(load);
}

/* If it gives 0 and the load is well, `reason` says why. */
static int read_xnn_payload(loading *load, const rl_handle *handle, xnn_graph *graph,
                            phrase *reason) {
  const table root =
      open_payload(load, handle, "XNNPACK graph", RL_XNN_IDENTIFIER, RL_XNN_VERSION, reason);
  if (!root.at) return 0;
  const int32_t form = byte_of(load, root, RL_XNN_PAYLOAD_STATE_TYPE);
  const table state = table_of(load, root, RL_XNN_PAYLOAD_STATE);
  if (form == RL_XNN_STATE_GRAPH) read_xnn_graph(load, state, handle, graph);
  if (form == RL_XNN_STATE_LAYER) read_xnn_layer(load, state, handle, graph);
  return check_xnn_graph(load, handle, graph);
}
