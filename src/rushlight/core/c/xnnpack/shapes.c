/* Each value's shape at some sizes. Older releases believe whatever shapes they are told, so every
 * node is shown to make the one that the graph states. A shape of no dimensions is a misfit. */

static int is_same_shape(const xnn_shape *a, const xnn_shape *b) {
  return a->rank == b->rank && !memcmp(a->sizes, b->sizes, (size_t)a->rank * sizeof *a->sizes);
}

static int64_t last_size(const xnn_shape *shape) { return shape->sizes[shape->rank - 1]; }

/* Of a convolution or a pool. Sizes have 31 bits and settings 24, so nothing overflows. */
static xnn_shape slide(const xnn_node *node, const xnn_shape *x, int64_t height, int64_t width,
                       int64_t channels) {
  xnn_shape result = {4, {x->sizes[0], height, width, channels}};
  for (int32_t n = 0; n < 2; n++) {
    int64_t *const size = &result.sizes[1 + n];
    const int64_t reach = node->dilation[n] * (*size - 1) + 1 - node->before[n] - node->after[n];
    *size = node->kind == RL_XNN_TRANSPOSED_CONVOLUTION
                ? (x->sizes[1 + n] - 1) * node->stride[n] + reach + node->output_padding[n]
                : rl_floor_divide(x->sizes[1 + n] - reach, node->stride[n]) + 1;
  }
  return result;
}

static xnn_shape shape_of_layer(const xnn_node *node, const xnn_shape *x, const xnn_shape *filter) {
  xnn_shape result = *x;
  if (node->kind == RL_XNN_FULLY_CONNECTED) {
    result.sizes[x->rank - 1] = filter->sizes[0];
    return filter->rank == 2 && filter->sizes[1] == last_size(x) ? result : (xnn_shape){0};
  }
  const int is_transposed = node->kind == RL_XNN_TRANSPOSED_CONVOLUTION;
  const int64_t channels[2] = {filter->sizes[0], filter->sizes[1] * node->groups};
  return filter->rank == 4 && channels[0] % node->groups == 0 &&
                 channels[!is_transposed] == x->sizes[3]
             ? slide(node, x, filter->sizes[2], filter->sizes[3], channels[is_transposed])
             : (xnn_shape){0};
}

static xnn_shape broadcast(const xnn_shape *a, const xnn_shape *b) {
  xnn_shape result = a->rank > b->rank ? *a : *b;
  const xnn_shape *const other = a->rank > b->rank ? b : a;
  for (int32_t axis = 0; axis < other->rank; axis++) {
    int64_t *const size = &result.sizes[axis + result.rank - other->rank];
    if (*size == 1) *size = other->sizes[axis];
    if (other->sizes[axis] != 1 && other->sizes[axis] != *size) return (xnn_shape){0};
  }
  return result;
}

static xnn_shape shape_made_by(const xnn_node *node, const xnn_shape *shapes) {
  const xnn_shape *const x = &shapes[node->inputs.at[0]], *const stated = &shapes[node->output];
  const xnn_shape *const y = &shapes[node->inputs.at[node->inputs.count > 1]];
  xnn_shape result = *x;
  int fits = 1;
  if (is_kind_of(node, RL_XNN_ON_IMAGES) && x->rank != 4) return (xnn_shape){0};
  if (is_kind_of(node, RL_XNN_BINARY)) return broadcast(x, y);
  switch (node->kind) {
    case RL_XNN_CONVOLUTION:
    case RL_XNN_TRANSPOSED_CONVOLUTION:
    case RL_XNN_FULLY_CONNECTED:
      result = shape_of_layer(node, x, y);
      for (int32_t n = 2; result.rank && n < node->inputs.count; n++)
        fits &= is_same_shape(&shapes[node->inputs.at[n]], &(xnn_shape){1, {last_size(&result)}});
      break;
    case RL_XNN_AVERAGE_POOL: fits = node->dilation[0] == 1 && node->dilation[1] == 1; /* and: */
    case RL_XNN_MAX_POOL:
      result = slide(node, x, node->kernel[0], node->kernel[1], x->sizes[3]);
      break;
    case RL_XNN_GLOBAL_AVERAGE_POOL: return (xnn_shape){2, {x->sizes[0], x->sizes[3]}};
    case RL_XNN_RESIZE: memcpy(result.sizes + 1, stated->sizes + 1, 2 * sizeof(int64_t)); break;
    case RL_XNN_RESHAPE: return count_in(x) == count_in(stated) ? *stated : (xnn_shape){0};
    case RL_XNN_PAD:
      fits = node->padded_rank == x->rank;
      for (int32_t axis = 0; axis < x->rank; axis++)
        result.sizes[axis] += node->before[axis] + node->after[axis];
      break;
    case RL_XNN_BATCH_MATMUL:
      fits =
          x->rank == 3 && is_same_shape(y, &(xnn_shape){3, {*x->sizes, x->sizes[2], y->sizes[2]}});
      result.sizes[2] = y->sizes[2];
      break;
    default: break;
  }
  return fits ? result : (xnn_shape){0};
}

/* PyTorch allows the first, which XNNPACK gets wrong. The second gives a window no pixels. */
static int has_odd_padding(const xnn_node *node) {
  for (int32_t n = 0; n < 2; n++)
    if (node->kind == RL_XNN_TRANSPOSED_CONVOLUTION
            ? node->output_padding[n] >= node->stride[n]
            : is_kind_of(node, RL_XNN_POOLS) &&
                  rl_max(node->before[n], node->after[n]) >= node->kernel[n])
      return 1;
  return 0;
}

static int is_of_usable_size(const xnn_shape *shape) {
  return is_between(count_in(shape), 1, INT32_MAX);
}

static xnn_shape input_of_layer(const xnn_graph *graph, const rl_spec *spec, scope *names) {
  int64_t sizes[RL_MOST_RANK], ordered[RL_MOST_RANK];
  const int64_t count = measure(names, spec, sizes) / (int64_t)sizeof(float);
  const int64_t depth = rl_max(graph->values.at[2].shape.sizes[1], 1);
  for (int32_t n = 0; n < spec->shape.count; n++) ordered[n] = sizes[axis_at(spec, n)];
  return graph->nodes.at->kind == RL_XNN_FULLY_CONNECTED ? (xnn_shape){2, {count / depth, depth}}
                                                         : as_image(ordered, spec->shape.count, 1);
}

/* By the symbols that are in scope. It gives RL_OK, RL_DECLINED or RL_MALFORMED. */
static int32_t find_xnn_shapes(const xnn_graph *graph, const rl_signature *signature, scope *names,
                               xnn_shape *shapes) {
  for (int32_t n = 0; n < graph->values.count; n++) {
    const xnn_value *const value = &graph->values.at[n];
    shapes[n] =
        graph->is_layer && !n ? input_of_layer(graph, signature->inputs.at, names) : value->shape;
    if (!shapes[n].rank)
      EACH (size, value->sizes) {
        const evaluation found = evaluate(names, *size);
        if (found.flaws & IS_UNKNOWN) return RL_MALFORMED;
        shapes[n].sizes[shapes[n].rank++] = found.flaws ? -1 : found.value;
      }
    if (!is_of_usable_size(&shapes[n])) return RL_DECLINED;
  }
  EACH (node, graph->nodes) {
    const xnn_shape made = shape_made_by(node, shapes);
    if (graph->is_layer) shapes[node->output] = made;
    if (!made.rank || !is_same_shape(&made, &shapes[node->output])) return RL_MALFORMED;
    if (!is_of_usable_size(&made) || has_odd_padding(node)) return RL_DECLINED;
  }
  for (int32_t n = 0; n < graph->ends.count; n++) {
    int64_t sizes[RL_MOST_RANK];
    if (measure(names, spec_at(signature, n), sizes) !=
        count_in(&shapes[graph->ends.at[n]]) * (int64_t)sizeof(float))
      return RL_MALFORMED;
  }
  return RL_OK;
}

/* How many elements lie in a node's window, or 0 if it has none. */
static int64_t window_of(const xnn_node *node, const xnn_shape *shapes) {
  enum { FOR_RESIZING = 5 }; /* four corners, and their weights */
  if (is_kind_of(node, RL_XNN_POOLS)) return (int64_t)node->kernel[0] * node->kernel[1];
  if (!is_kind_of(node, RL_XNN_CONVOLUTIONS)) return node->kind == RL_XNN_RESIZE ? FOR_RESIZING : 0;
  return shapes[node->inputs.at[1]].sizes[2] * shapes[node->inputs.at[1]].sizes[3];
}

/* How many products each of a node's results sums, at most. */
static int64_t depth_of(const xnn_node *node, const xnn_shape *shapes) {
  const int64_t inputs = last_size(&shapes[node->inputs.at[0]]);
  if (is_kind_of(node, RL_XNN_CONVOLUTIONS)) return inputs / node->groups * window_of(node, shapes);
  return node->kind == RL_XNN_FULLY_CONNECTED || node->kind == RL_XNN_BATCH_MATMUL ? inputs : 0;
}

/* An estimate, on the high side, since XNNPACK allocates for itself and reports nothing. */
static int64_t most_xnn_bytes(const xnn_graph *graph, const xnn_shape *shapes) {
  enum { WIDEST_TILE = 64 }; /* to which packing pads each group or matrix */
  double floats = 0, pointers = 0;
  for (int32_t n = 0; n < graph->values.count; n++) floats += (double)count_in(&shapes[n]);
  EACH (node, graph->nodes) {
    const xnn_shape *const result = &shapes[node->output];
    const int64_t pixels = count_in(result) / last_size(result);
    const int64_t packings = node->kind == RL_XNN_BATCH_MATMUL ? result->sizes[0] : node->groups;
    pointers += (double)pixels * (double)window_of(node, shapes);
    floats += (double)(WIDEST_TILE * packings) * (double)depth_of(node, shapes);
  }
  const double bytes = floats * sizeof(float) + pointers * sizeof(void *);
  return bytes < (double)RL_MOST_BYTES ? (int64_t)bytes : RL_MOST_BYTES;
}
