/* bridge.h: the model's side. */

rl_lodger *rl_lodger_of(rushlight_model *model) { return &model->lodger; }
const allocator *rl_allocator_of(const rushlight_model *model) { return &model->file->allocator; }

int rl_gives_dict(const rushlight_model *model, const rushlight_method *method) {
  return find_plan(model, method->name)->method->result.kind == RL_TREE_DICT;
}

rushlight_status rl_enter(rushlight_model *model, outcome **result) {
  const rushlight_status status = enter(model);
  if (!status) *result = &model->outcome;
  return status;
}

rushlight_status rl_leave(rushlight_model *model) { return leave(model); }

static int64_t serve_asset(void *context, const char *name, void *buffer) {
  const rl_span *const asset = find_asset(context, name);
  if (asset && buffer && begin_use(context)) {
    memcpy(buffer, asset->data, (size_t)asset->bytes);
    end_use(context);
  }
  return asset ? asset->bytes : ABSENT;
}

static int32_t serve_run(void *context, const rushlight_method *method,
                         const rushlight_tensor *inputs, rushlight_tensor *outputs) {
  request own = {context, find_plan(context, method->name), inputs, outputs};
  run_request(&own);
  return (int32_t)own.model->outcome.status;
}

static int32_t serve_reset(void *context) {
  rushlight_model *const model = context;
  reset_state(model);
  return (int32_t)model->outcome.status;
}

static int64_t serve_revision(void *context) { return ((rushlight_model *)context)->revision; }
static int32_t serve_stop(void *context) { return must_stop(context); }

const rl_services *rl_own_services(void) {
  static const rl_services own = {serve_asset, serve_run, serve_reset, serve_revision, serve_stop};
  return &own;
}
