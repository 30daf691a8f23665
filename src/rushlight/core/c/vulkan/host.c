/* The rest of gpu.h. */

static rushlight_status tell_host(const outcome *result, char *error) {
  if (result->status) strcpy(error, result->message);
  return result->status;
}

rushlight_status rl_open_gpu(const rushlight_options *options, rl_gpu **gpu) {
  outcome result = {0};
  *gpu = open_gpu(options, &result);
  return tell_host(&result, options->error);
}

rl_gpu_facts *rl_facts_of(rl_gpu *gpu) { return &gpu->facts; }

rushlight_status rl_upload(rl_gpu *gpu, const rushlight_tensor *tensor, rl_resident **made,
                           char *error) {
  const attempt own = {gpu, &gpu->allocator, &(outcome){0}};
  const host_data data = data_of(tensor);
  *made = is_usable_gpu(&own) ? new_resident(&own, data) : NULL;
  if (*made && !upload_values(&own, &(*made)->value, &data, 1, NULL))
    rl_drop_resident(*made), *made = NULL;
  return tell_host(own.outcome, error);
}

rushlight_status rl_download(const rl_resident *from, const rushlight_tensor *tensor, char *error) {
  outcome result = {0};
  download_resident(from, data_of(tensor), &result);
  return tell_host(&result, error);
}

rushlight_status rl_run_with_residents(rushlight_model *model, const char *method,
                                       const rushlight_tensor *inputs, int32_t input_count,
                                       rushlight_tensor *outputs, const size_t *room,
                                       int32_t output_count, rl_resident **residents) {
  model->residents = residents;
  model->fetch = fetch_from_gpu;
  const rushlight_status status =
      rushlight_run_into(model, method, inputs, input_count, outputs, room, output_count);
  for (rl_resident **each = residents + input_count; each < residents + input_count + output_count;
       each++)
    if (*each && status)
      *each = NULL;
    else if (*each)
      atomic_fetch_add(&(*each)->users, 1);
  for (rl_resident *made; (made = model->made_residents); rl_drop_resident(made))
    model->made_residents = made->next;
  model->residents = NULL;
  return status;
}
