/* What all tasks of images share: a photograph goes through `prepare`, `forward` and `finish`. */

typedef struct sight {
  job *scratch;
  const rushlight_input *input;
  int64_t height, width; /* of the photograph */
  const rushlight_method *forward;
  rushlight_tensor *arguments;     /* of `forward`, or null on failure */
  const rushlight_tensor *outputs; /* the same */
} sight;

/* `prepare` may have refused its size, or found that nothing would be left of it. */
static void explain_misshapen(const sight *own) {
  outcome *const result = own->scratch->outcome;
  if (result->status != RUSHLIGHT_BAD_INPUT &&
      (result->status != RUSHLIGHT_FAILED_CHECK || !strstr(result->message, RL_MISSHAPEN)))
    return;
  result->status = RUSHLIGHT_OK;
  refuse_input(own->scratch, "At %jd by %jd pixels, " NAME " " RL_MISSHAPEN ".", own->width,
               own->height, name_of_image(own->input));
}

/* A batch of this many copies of one row. */
static rushlight_tensor batch_of(job *own, const rushlight_tensor *rows, int64_t count) {
  const rushlight_tensor row = row_of(own, rows, 0);
  int64_t *const shape = copy_of(own, rows->shape, rows->rank * (int64_t)sizeof *shape);
  if (!shape) return (rushlight_tensor){0};
  shape[0] = count;
  const rushlight_tensor batch = new_tensor(own, rows->dtype, shape, rows->rank);
  const size_t bytes = (size_t)count_bytes(&row);
  for (int64_t n = 0; batch.data && row.data && bytes && n < count; n++)
    memcpy((char *)batch.data + (size_t)n * bytes, row.data, bytes);
  return batch;
}

/* `prepare` gives all of them, or else a batch of one image. Of that, `forward` takes as few copies
 * as it can, in a batch or in a list. */
static rushlight_tensor *arguments_from(const sight *own, const rushlight_tensor *prepared,
                                        int32_t count) {
  job *const scratch = own->scratch;
  const rushlight_method *const forward = own->forward;
  if (count != 1 && count != forward->input_count) refuse_method(scratch, "prepare");
  rushlight_tensor *const all = NEW(scratch, rushlight_tensor, forward->input_count);
  for (int32_t n = 0; n < forward->input_count && all && is_well(scratch); n++) {
    if (count == 1 && forward->inputs[n].rank == prepared->rank) {
      all[n] = batch_of(scratch, prepared, axis_range(scratch, forward, 0).low);
    } else {
      const rushlight_tensor given = count == 1 ? row_of(scratch, prepared, 0) : prepared[n];
      all[n] = copy_tensor(scratch, &given);
    }
  }
  return is_well(scratch) ? all : NULL;
}

static sight prepare_image(job *scratch, const rushlight_input *input) {
  sight own = {scratch, input, .forward = forward_of(scratch)};
  const rushlight_method *const prepare = find_method(scratch, "prepare");
  if (!prepare) refuse_method(scratch, "prepare");
  const int is_grey = axis_range(scratch, prepare, 2).low == 1;
  const rushlight_tensor pixels = shown_pixels(scratch, input, is_grey);
  if (!pixels.data || !prepare || !own.forward) return own;
  own.height = pixels.shape[0], own.width = pixels.shape[1];
  const rushlight_tensor *const prepared = run_method(scratch, "prepare", &pixels, 1);
  explain_misshapen(&own);
  if (prepared) own.arguments = arguments_from(&own, prepared, prepare->output_count);
  return own;
}

/* A detector that takes a list, and has no part in `prepare`, is given the photograph as it is. */
static int fits_its_list(const sight *own) {
  const rushlight_port *const port = own->forward->inputs;
  const rushlight_tensor *const given = own->arguments;
  if (port->rank != 3 || given->rank != 3 || port->shape[1] < 0 || port->shape[2] < 0 ||
      (port->shape[1] == given->shape[1] && port->shape[2] == given->shape[2]))
    return 1;
  return refuse_input(own->scratch,
                      "This file was compiled for images of %jd by %jd pixels, and " NAME
                      " has %jd by %jd. Resize it, or compile again: one of torchvision's "
                      "detectors with no example, and any other with `dynamic_shapes`.",
                      port->shape[2], port->shape[1], name_of_image(own->input), own->width,
                      own->height);
}

static sight look_at(prediction *asked, const rushlight_input *input) {
  sight own = prepare_image(&asked->scratch, input);
  if (!own.arguments || !fits_its_list(&own)) return own;
  own.outputs = run_method(own.scratch, own.forward->name, own.arguments, own.forward->input_count);
  if (!own.outputs) explain_misshapen(&own);
  return own;
}

/* Empty on failure. */
static rushlight_tensor output_of(const sight *own, const char *name, int32_t position) {
  const int32_t found = find_output(own->scratch, own->forward, name, position);
  return found == ABSENT ? (rushlight_tensor){0} : own->outputs[found];
}

/* A copy of an output, as a batch of one. */
static rushlight_tensor pick(const sight *own, const char *name, int32_t position) {
  const rushlight_tensor rows = output_of(own, name, position);
  return batch_of(own->scratch, &rows, 1);
}

/* It must give this many outputs. Null on failure. */
static const rushlight_tensor *finish_sight(const sight *own, const char *name,
                                            const rushlight_tensor *inputs, int32_t input_count,
                                            int32_t output_count) {
  const rushlight_method *const method = find_method(own->scratch, name);
  if (!method || method->output_count != output_count) refuse_method(own->scratch, name);
  return run_method(own->scratch, name, inputs, input_count);
}

/* Methods compare in float32. */
static float share_option(const prediction *own, const char *name) {
  return (float)read_number(&own->options, name, 0, 0, 1, "from 0 to 1");
}

static void list_image_arguments(prediction *own) {
  EACH_INPUT(input, own) {
    const sight seen = prepare_image(own->owner, input);
    values all = {own->owner};
    for (int32_t n = 0; seen.arguments && n < seen.forward->input_count; n++)
      put_tensor(&all, NULL, &seen.arguments[n]);
    put_list(&own->results, NULL, &all);
  }
}
