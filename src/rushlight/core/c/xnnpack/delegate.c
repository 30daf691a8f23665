/* Binds a file's regions to XNNPACK, and lets go of them. */

/* A search that fails is slow, so it is done once. Python's other packages may export an XNNPACK,
 * which is not the app's. */
static xnn_shared *share_xnnpack(loading *load, phrase *reason) {
  binding *const bound = load->file->binding;
  if (!bound->xnnpack && (bound->xnnpack = new_array(load, 1, sizeof(xnn_shared))) &&
      !open_xnn_library(&bound->xnnpack->library, load->options.xnnpack_library,
                        !load->host.interprets, reason))
    bound->xnnpack->problem = keep_text(load, reason->text);
  if (!is_well(load)) return NULL;
  if (!bound->xnnpack->problem) return bound->xnnpack;
  if (!reason->text[0]) append(reason, "%s", bound->xnnpack->problem);
  return NULL;
}

static int has_every_node(const xnn_object *own, phrase *reason) {
  const xnn_library *const library = &own->shared->library;
  EACH (node, own->graph.nodes)
    if (!library->define[node->kind])
      return append(reason,
                    NAME
                    " is too old to have xnn_define_%s. Install a newer XNNPACK, such as that "
                    "in executorch 1.5 or later from PyPI.",
                    library->name, nth_text(RL_XNN_NODE_NAMES, node->kind)),
             0;
  return 1;
}

/* As many calls may run side by side as there are cores for. An app's pool is one set of threads.
 */
static void make_seats(loading *load, xnn_object *own) {
  const rushlight_options *const options = &load->file->binding->options;
  const int shares_threads = options->pool && options->threads > 1;
  NEW_LIST(load, own->seats, shares_threads ? 1 : rl_max(rl_count_cores() / options->threads, 1));
  EACH (seat, own->seats) rl_make_lock(&seat->lock);
}

static int bind_xnnpack(loading *load, region *to, phrase *reason) {
  xnn_shared *const shared = share_xnnpack(load, reason);
  if (!shared || load->host.loads_no_code) return shared != NULL;
  xnn_object *const own = new_array(load, 1, sizeof *own);
  if (!own) return 0;
  *own = (xnn_object){load->file, shared, to->handle};
  if (!read_xnn_payload(load, to->handle, &own->graph, reason) || !has_every_node(own, reason))
    return 0;
  to->delegated = own;
  rl_make_lock(&own->making);
  make_seats(load, own);
  if (!is_well(load) || to->handle->signature.symbols.count) return is_well(load);
  const int32_t code = ready_xnn_runtime(&(xnn_request){own, own->seats.at, crew_of_seat(own, 0),
                                                        .names = &load->names, &load->outcome});
  if (code == RL_DECLINED)
    append(reason, NAME " cannot run one of its regions. Install a newer XNNPACK.",
           shared->library.name);
  return !code;
}

static void for_each_xnn_object(const rl_file *file, void (*visit)(xnn_object *)) {
  const region *const regions = file->binding->regions;
  for (int32_t n = 0; regions && n < file->program.functions.count; n++)
    if (regions[n].delegated && is_spelled(regions[n].handle->backend, "xnnpack"))
      visit(regions[n].delegated);
}

static void close_xnn_object(xnn_object *own) {
  EACH (seat, own->seats) {
    while (seat->runtimes) drop_xnn_runtime(own, &seat->runtimes);
    rl_destroy_lock(&seat->lock);
  }
  if (own->cache) own->shared->library.xnn_delete_weights_cache(own->cache);
  rl_destroy_lock(&own->making);
}

static void unbind_xnnpack(const rl_file *file) {
  for_each_xnn_object(file, close_xnn_object);
  if (file->binding->xnnpack) rl_dismiss_guests(&file->binding->xnnpack->crews);
}

/* A fork may have copied a seat in the middle of another thread's call. */
static void abandon_xnn_calls(xnn_object *own) {
  EACH (seat, own->seats) {
    if (!seat->callers) continue;
    *seat = (xnn_seat){0};
    rl_make_lock(&seat->lock);
    rl_make_lock(&own->making);
    own->cache = NULL;
  }
}

static void abandon_xnnpack(const rl_file *file) { for_each_xnn_object(file, abandon_xnn_calls); }

/* A model has nothing of its own here. */
static void release_xnnpack(rushlight_model *model) { (void)model; }

static const delegate XNNPACK = {
    .name = "xnnpack",
    .tier = RL_XNNPACK,
    .bind = bind_xnnpack,
    .run = run_xnnpack_region,
    .lend = lend_xnnpack,
    .abandon = abandon_xnnpack,
    .release = release_xnnpack,
    .unbind = unbind_xnnpack,
};

int32_t rl_describe_xnnpack(const char *name, char *text) {
  xnn_library library = {0};
  phrase words = {0};
  const int is_open = open_xnn_library(&library, name, 0, &words);
  if (is_open) append(&words, NAME, library.name);
  for (int32_t kind = 0, lacking = 0; is_open && kind < RL_XNN_KIND_COUNT; kind++)
    if (!library.define[kind])
      append(&words, ", %s%s", lacking++ ? "" : "too old for ", nth_text(RL_XNN_NODE_NAMES, kind));
  strcpy(text, words.text);
  return is_open;
}
