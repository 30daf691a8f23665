/* What the tasks share that run a model once over a stretch of sound. */

typedef struct listening {
  int64_t rate;
  int64_t shortest; /* the fewest samples that the model takes */
  int64_t length;   /* the most that it hears, if its features have a fixed size */
} listening;

static listening read_listening(const fields *settings) {
  return (listening){need_count(settings, "rate", RL_LOWEST_RATE, RL_HIGHEST_RATE),
                     need_count(settings, "shortest", 1, ALL_SAMPLES),
                     read_count(settings, "length", ALL_SAMPLES, 1, ALL_SAMPLES)};
}

static excerpt hear_whole(job *own, const listening *ears, const rushlight_input *input) {
  float_stream *const samples = open_recording(own, input, ears->rate, 0);
  excerpt heard = samples ? read_stream(samples, 0, ears->length + 1) : (excerpt){0};
  if (heard.count > ears->length)
    warn(own,
         NAME " is longer than the %.3g seconds that this model hears, and the rest is left out.",
         name_of_recording(input), (double)ears->length / (double)ears->rate);
  heard.count = rl_min(heard.count, ears->length);
  return heard;
}

typedef LIST(rushlight_tensor) feature_list;

/* As a batch of one, and then a mask if some frames are only padding. Empty on failure. */
static feature_list features_of(job *own, const listening *ears, const rushlight_input *input,
                                excerpt heard) {
  feature_list features = {own};
  if (heard.count < ears->shortest)
    refuse_input(own, NAME " is too short. This model needs at least %.3g milliseconds of sound.",
                 name_of_recording(input), (double)(1000 * ears->shortest) / (double)ears->rate);
  const rushlight_tensor samples = {heard.at, &heard.count, 1, RUSHLIGHT_FLOAT32};
  const rushlight_tensor *const made = run_for_output(own, "prepare", &samples, 1);
  if (made && (made->rank < 2 || made->shape[0] != 1)) refuse_method(own, "prepare");
  for (int32_t n = 0; is_well(own) && n < find_method(own, "prepare")->output_count; n++) {
    const rushlight_tensor copy = copy_tensor(own, &made[n]);
    EXTEND(&features, &copy, 1);
  }
  if (!is_well(own)) features.count = 0;
  return features;
}

/* Repeats fill its batch. A caller's own examples may have added a mask. */
static feature_list arguments_of(job *own, const rushlight_tensor *features, int64_t rows) {
  const rushlight_method *const forward = forward_of(own);
  feature_list arguments = {own};
  int64_t *const shape =
      is_well(own) ? copy_of(own, features->shape, features->rank * (int64_t)sizeof *shape) : NULL;
  if (shape) shape[0] = rows;
  for (int32_t n = 0; is_well(own) && n < forward->input_count; n++) {
    const rushlight_tensor made = n ? new_tensor(own, forward->inputs[n].dtype, shape, 2)
                                    : new_tensor(own, features->dtype, shape, features->rank);
    if (!EXTEND(&arguments, &made, 1)) break;
    const int64_t bytes = count_bytes(features);
    for (int64_t row = 0; !n && row < rows; row++)
      memcpy((char *)made.data + row * bytes, features->data, (size_t)bytes);
    for (int64_t place = 0; n && place < rows * shape[1]; place++) set_element(&made, place, 1);
  }
  return arguments;
}

static void blame_sizes(const job *own, const rushlight_input *input) {
  const outcome before = *own->outcome;
  if (before.status != RUSHLIGHT_BAD_INPUT) return;
  own->outcome->status = RUSHLIGHT_OK;
  refuse_input(own, NAME " does not fit the sizes that this file was compiled for. %s",
               name_of_recording(input), before.message);
}

/* A copy, as a batch of one. Its data is null on failure. */
static rushlight_tensor logits_of(job *own, const listening *ears, const rushlight_input *input,
                                  excerpt heard) {
  feature_list arguments = features_of(own, ears, input, heard);
  const int is_masked = arguments.count > 1; /* which `forward` lacks */
  const rushlight_method *const method = is_masked ? find_method(own, "masked") : forward_of(own);
  if (!method) refuse_method(own, "masked");
  if (!is_masked) arguments = arguments_of(own, arguments.at, axis_range(own, method, 0).low);
  const int32_t place = find_output(own, method, "logits", 0);
  if (!is_well(own)) return (rushlight_tensor){0};
  const rushlight_tensor *const outputs =
      run_method(own, method->name, arguments.at, (int32_t)arguments.count);
  blame_sizes(own, input);
  if (!outputs || !row_of(own, &outputs[place], 0).data) return (rushlight_tensor){0};
  rushlight_tensor first = outputs[place];
  int64_t *const shape = copy_of(own, first.shape, first.rank * (int64_t)sizeof *shape);
  if (!shape) return (rushlight_tensor){0};
  shape[0] = 1;
  first.shape = shape;
  return copy_tensor(own, &first);
}

static void give_sound_arguments(prediction *own) {
  const listening ears = read_listening(&own->settings);
  EACH_INPUT(input, own) {
    const excerpt heard = hear_whole(&own->scratch, &ears, input);
    const feature_list arguments =
        arguments_of(own->owner, features_of(&own->scratch, &ears, input, heard).at, 1);
    values tensors = {own->owner};
    EACH (each, arguments) put_tensor(&tensors, NULL, each);
    put_list(&own->results, NULL, &tensors);
  }
}

static void give_sound_logits(prediction *own) {
  const listening ears = read_listening(&own->settings);
  EACH_INPUT(input, own) {
    const rushlight_tensor logits =
        logits_of(own->owner, &ears, input, hear_whole(&own->scratch, &ears, input));
    put_tensor(&own->results, NULL, &logits);
  }
}
