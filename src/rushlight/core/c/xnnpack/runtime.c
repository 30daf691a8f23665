/* The wrapper round XNNPACK's runtimes: a graph with its weights packed, ready at some sizes. */

enum { XNN_KEPT_RUNTIMES = 4 };

/* What all of a file's regions share. */
typedef struct xnn_shared {
  xnn_library library;
  const char *problem; /* with the library */
  rl_guests crews;     /* unless they belong to the app's pool */
  xnn_account account;
} xnn_shared;

typedef struct xnn_runtime {
  struct xnn_runtime *next;
  chain *memory;
  int64_t counted; /* against the cap, for what XNNPACK allocates */
  const xnn_crew *crew;
  int32_t is_split;
  int64_t *symbols;
  xnn_shape *shapes;
  void **data; /* by value */
  LIST(xnn_piece) pieces;
} xnn_runtime;

/* A runtime is not re-entrant, so calls that run side by side each take a seat. */
typedef struct xnn_seat {
  rl_lock lock;
  atomic_int callers, is_used;
  xnn_runtime *runtimes; /* the most recently used first */
} xnn_seat;

/* A region, for a model and all its clones. */
typedef struct xnn_object {
  const rl_file *file;
  xnn_shared *shared;
  const rl_handle *handle;
  xnn_graph graph;
  LIST(xnn_seat) seats;
  rl_lock making; /* guards the rest */
  void *cache;    /* of packed weights */
  int64_t packing;
} xnn_object;

/* What a runtime is wanted for. */
typedef struct xnn_request {
  xnn_object *object;
  xnn_seat *seat;
  const xnn_crew *crew;
  int32_t is_split;
  const int64_t *symbols;
  scope *names;
  outcome *outcome;
} xnn_request;

static void drop_xnn_runtime(const xnn_object *object, xnn_runtime **link) {
  xnn_runtime *const own = *link;
  const allocator *const from = &object->file->allocator;
  *link = own->next;
  EACH (piece, own->pieces)
    if (piece->runtime) object->shared->library.xnn_delete_runtime(piece->runtime);
  if (from->budget) rl_budget_take(from->budget, -own->counted);
  free_chain(own->memory, *from);
}

static void *xnn_array(const xnn_request *request, chain **first, int64_t count, size_t size) {
  return add_to_chain(first, &request->object->file->allocator, count * (int64_t)size, 1,
                      request->outcome);
}

static int can_resize(const xnn_object *object) {
  return object->shared->library.can_reshape && !object->graph.states_sizes;
}

/* A second runtime of a graph finds its weights in the cache, by their contents. It may
 * choose kernels that the cache has no packing for, and then it keeps its own. */
static int create_from_subgraph(const xnn_request *request, void *subgraph, void **runtime) {
  xnn_object *const object = request->object;
  const xnn_library *const library = &object->shared->library;
  void *const pool = request->crew ? request->crew->pool : NULL;
  const int is_one_of_many = request->seat != object->seats.at ||
                             (object->handle->signature.symbols.count && !can_resize(object));
  if (library->can_cache_weights && is_one_of_many && !request->is_split) {
    const int is_first = !object->cache;
    if (!is_first || !library->xnn_create_weights_cache(&object->cache)) {
      const int is_made =
          !library->xnn_create_runtime_v3(subgraph, object->cache, pool, 0, runtime);
      /* Nothing can run before this, since a cache that grows may move. */
      if (is_first) library->xnn_finalize_weights_cache(object->cache, XNN_FINALIZE_SOFTLY);
      if (is_made) return 1;
    }
  }
  return !library->xnn_create_runtime_v2(subgraph, pool, 0, runtime);
}

/* The node's values are its ends, and those that are not the graph's get memory here. */
static void split_off(const xnn_request *request, xnn_runtime *own, const xnn_node *node,
                      xnn_piece *piece) {
  const xnn_value *const values = request->object->graph.values.at;
  const xnn_memory memory = {request->object->file, request->outcome, &own->memory};
  int64_t *const ends = xnn_array(request, &own->memory, XNN_MOST_INPUTS, sizeof *ends);
  int32_t count = 0;
  if (!ends) return;
  EACH (input, node->inputs)
    if (!values[*input].weight && !(count && ends[0] == *input)) ends[count++] = *input;
  ends[count] = node->output;
  *piece = (xnn_piece){{node, 1}, {ends, count + 1}, count};
  if (!values[node->output].is_given)
    own->data[node->output] = padded_words(memory, count_in(&own->shapes[node->output]));
}

static int pack_xnn_runtime(const xnn_request *request, xnn_runtime *own) {
  xnn_object *const object = request->object;
  const xnn_graph *const graph = &object->graph;
  const int32_t count = own->is_split ? graph->nodes.count : 1;
  const int64_t start = rl_nanoseconds();
  chain *unpacked = NULL;
  xnn_builder builder = {&object->shared->library,
                         graph,
                         own->shapes,
                         {object->file, request->outcome, &own->memory},
                         {object->file, request->outcome, &unpacked},
                         xnn_array(request, &own->memory, graph->values.count, sizeof(uint32_t))};
  own->pieces.at = xnn_array(request, &own->memory, count, sizeof(xnn_piece));
  rl_acquire(&object->making);
  while (is_building(&builder) && own->pieces.count < count) {
    xnn_piece *const piece = &own->pieces.at[own->pieces.count];
    *piece = (xnn_piece){{graph->nodes.at, graph->nodes.count}, graph->ends, graph->input_count};
    if (own->is_split) split_off(request, own, &graph->nodes.at[own->pieces.count], piece);
    own->pieces.count++;
    piece->bindings = xnn_array(request, &own->memory, piece->ends.count, sizeof(xnn_binding));
    if (build_subgraph(&builder, piece))
      builder.is_refused = !create_from_subgraph(request, builder.subgraph, &piece->runtime);
    if (builder.subgraph) builder.library->xnn_delete_subgraph(builder.subgraph);
    free_chain(unpacked, object->file->allocator);
    unpacked = NULL;
  }
  const int64_t packing = rl_nanoseconds() - start;
  object->shared->account.packing += packing - object->packing;
  object->packing = packing;
  rl_release(&object->making);
  return is_building(&builder);
}

/* A library that can reshape works out the shapes for itself, and must agree. */
static int reshape_piece(const xnn_library *library, xnn_piece *piece, const xnn_shape *shapes) {
  int status = piece->is_set_up = 0;
  if (!library->can_reshape) return 1;
  for (int32_t n = 0; !status && n < piece->input_count; n++) {
    const xnn_shape *const shape = &shapes[piece->ends.at[n]];
    status = library->xnn_reshape_external_value(piece->runtime, (uint32_t)n, (size_t)shape->rank,
                                                 dimensions_of(shape).of);
  }
  if (status || library->xnn_reshape_runtime(piece->runtime)) return 0;
  for (int32_t n = 0; n < piece->ends.count; n++) {
    size_t rank = 0, sizes[RL_MOST_RANK], count = 1;
    if (library->xnn_get_external_value_shape(piece->runtime, (uint32_t)n, &rank, sizes)) return 0;
    while (rank) count *= sizes[--rank];
    if (count != (size_t)count_in(&shapes[piece->ends.at[n]])) return 0;
  }
  return 1;
}

static xnn_runtime *new_xnn_runtime(const xnn_request *request) {
  const xnn_object *const object = request->object;
  const int32_t values = object->graph.values.count;
  chain *memory = NULL;
  xnn_runtime *const own = xnn_array(request, &memory, 1, sizeof *own);
  if (!own) return NULL;
  *own = (xnn_runtime){request->seat->runtimes, memory, 0, request->crew, request->is_split};
  own->symbols =
      xnn_array(request, &own->memory, object->handle->signature.symbols.count, sizeof(int64_t));
  own->shapes = xnn_array(request, &own->memory, values, sizeof(xnn_shape));
  own->data = xnn_array(request, &own->memory, values, sizeof(void *));
  return request->seat->runtimes = own;
}

/* Puts a runtime for these shapes first in its seat. It says whether it could. */
static int fit_xnn_runtime(const xnn_request *request, const xnn_shape *shapes) {
  const xnn_object *const object = request->object;
  const int64_t bytes = most_xnn_bytes(&object->graph, shapes);
  const int resizes = can_resize(object) && !request->is_split;
  xnn_runtime **const first = &request->seat->runtimes, **spare = first;
  if ((uint64_t)bytes > SIZE_MAX / 2) return 0;
  for (int32_t n = 1; *spare && n < XNN_KEPT_RUNTIMES; n++) spare = &(*spare)->next;
  if (*spare) drop_xnn_runtime(object, spare);
  xnn_runtime *const own = resizes && *first ? *first : new_xnn_runtime(request);
  if (!own) return 0;
  const int64_t more = rl_max(bytes - own->counted, 0);
  int is_ready =
      !request->outcome->status && count_memory(&object->file->allocator, more, request->outcome);
  if (is_ready) {
    own->counted += more;
    memcpy(own->shapes, shapes, (size_t)object->graph.values.count * sizeof *shapes);
    for (int32_t n = 0; n < object->handle->signature.symbols.count; n++)
      own->symbols[n] = request->symbols[n];
    is_ready = own->pieces.count || pack_xnn_runtime(request, own);
  }
  EACH (piece, own->pieces)
    is_ready = is_ready && reshape_piece(&object->shared->library, piece, shapes);
  if (!is_ready) drop_xnn_runtime(object, first);
  return is_ready;
}

/* One that was made for other threads, or for another kind of call, is dropped on the way. */
static int recall_xnn_runtime(const xnn_request *request) {
  const size_t bytes = (size_t)request->object->handle->signature.symbols.count * sizeof(int64_t);
  xnn_runtime **const first = &request->seat->runtimes;
  for (xnn_runtime **link = first, *own; (own = *link);) {
    if (own->crew != request->crew || own->is_split != request->is_split) {
      drop_xnn_runtime(request->object, link);
    } else if (bytes && memcmp(own->symbols, request->symbols, bytes) != 0) {
      link = &own->next;
    } else {
      *link = own->next;
      own->next = *first;
      *first = own;
      return 1;
    }
  }
  return 0;
}

/* With RL_OK, it is first in the seat. With anything else but RL_DECLINED, the outcome says why. */
static int32_t ready_xnn_runtime(const xnn_request *request) {
  const xnn_object *const object = request->object;
  if (recall_xnn_runtime(request)) return RL_OK;
  chain *memory = NULL;
  xnn_shape *const shapes = xnn_array(request, &memory, object->graph.values.count, sizeof *shapes);
  if (!shapes) return RL_OUT_OF_MEMORY;
  request->names->allowance = MOST_FORMULA_WORK;
  set_symbols(request->names, &object->handle->signature, request->symbols);
  int32_t code =
      find_xnn_shapes(&object->graph, &object->handle->signature, request->names, shapes);
  if (code == RL_MALFORMED)
    fail(request->outcome, RUSHLIGHT_DAMAGED_WEIGHTS,
         "The XNNPACK graph of %s is damaged: its shapes do not agree. Copy or compile it again.",
         spell_kernel(object->handle).text);
  if (!code && !fit_xnn_runtime(request, shapes))
    code = request->outcome->status ? RL_OUT_OF_MEMORY : RL_DECLINED;
  free_chain(memory, object->file->allocator);
  return code;
}

static int set_up_piece(const xnn_library *library, xnn_piece *piece, void *const *data) {
  for (int32_t n = 0; n < piece->ends.count; n++) {
    piece->is_set_up &= piece->bindings[n].data == data[piece->ends.at[n]];
    piece->bindings[n] = (xnn_binding){(uint32_t)n, data[piece->ends.at[n]]};
  }
  if (!piece->is_set_up)
    piece->is_set_up =
        !(library->can_reshape ? library->xnn_setup_runtime_v2 : library->xnn_setup_runtime)(
            piece->runtime, (size_t)piece->ends.count, piece->bindings);
  return piece->is_set_up;
}
